import shutil

import pytest


@pytest.fixture
def cli(cli, sample, tmp_path):
    """In a folder that holds a copy of the sample data."""
    shutil.copytree(sample, tmp_path, dirs_exist_ok=True)
    return cli
