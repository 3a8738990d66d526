import pytest

from seqeval_cli import api


@pytest.fixture(params=["short cuts", "the general way"])
def either_way(request, monkeypatch):
    if request.param != "short cuts":
        monkeypatch.setattr(api, "may_run", lambda device, threads: False)
