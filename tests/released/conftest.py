"""What the releases promised. Later ones may add to it, so nothing here is changed just to make a test pass."""

import shutil

import pytest


@pytest.fixture
def in_sample(cli, sample, tmp_path):
    """`cli` runs beside a copy of the sample data."""
    shutil.copytree(sample, tmp_path, dirs_exist_ok=True)
