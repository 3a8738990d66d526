import pytest


@pytest.fixture
def kernel(device):
    return device
