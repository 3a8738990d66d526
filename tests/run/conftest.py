import pytest

from seqeval_cli.run import tasks


@pytest.fixture(autouse=True)
def small_tasks(monkeypatch):
    """So that a dozen shards make several tasks."""
    monkeypatch.setattr(tasks, "_TASK_SHARDS", 4)
