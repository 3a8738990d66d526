import pytest

from seqeval_cli.api import short_cuts


@pytest.fixture(params=["short cuts", "the general way"])
def either_way(request, monkeypatch):
    if request.param != "short cuts":
        monkeypatch.setattr(short_cuts, "may_run", lambda device, threads: False)
