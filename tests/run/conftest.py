import importlib.util

import pytest
from run.corpus import cut, make_table, write, write_weights
from run.servers import Processes

from seqeval_cli.run import tasks


@pytest.fixture(autouse=True)
def small_tasks(monkeypatch):
    """So that a dozen shards make several tasks."""
    monkeypatch.setattr(tasks, "_TASK_SHARDS", 4)


@pytest.fixture
def table(cli):
    """It lies in the current folder as whole.parquet and as shards/, beside the weights."""
    table = make_table()
    write(table, "whole.parquet")
    cut(table, "shards")
    write_weights()
    return table


@pytest.fixture
def processes(tmp_path_factory):
    with Processes(tmp_path_factory.mktemp("processes")) as started:
        yield started


@pytest.fixture(scope="session")
def dask(unavailable):
    if not importlib.util.find_spec("distributed"):
        unavailable("needs the extra dask")
