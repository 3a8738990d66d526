import functools
import importlib.util
import json
import os
import shlex
import sys
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from run.corpus import cut, make_table, write, write_weights
from run.servers import Processes

from seqeval_cli.devices import open_device
from seqeval_cli.errors import InputError

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=60, suppress_health_check=list(HealthCheck)
)
settings.register_profile("fuzz", deadline=None, max_examples=20_000, suppress_health_check=list(HealthCheck))
settings.load_profile("seeded")


@functools.cache
def device_or_reason(name):
    try:
        return open_device(name)
    except InputError as error:
        return str(error)


@pytest.fixture(scope="session")
def builds(tmp_path_factory):
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "builds"
    folder.mkdir(exist_ok=True)
    return folder


@pytest.fixture
def stand_in(builds, monkeypatch, unavailable):
    """A device that leads to the strict stand-in for CuPy."""
    if "cupy" not in sys.modules and not importlib.util.find_spec("cupy"):
        unavailable("needs CuPy, whose names and signatures the stand-in takes")
    from cupy_stand_in import StandIn

    monkeypatch.delitem(sys.modules, "cupyx", raising=False)  # it loads lazily, and only beside the real CuPy
    StandIn(builds).install(monkeypatch)
    return open_device("cuda:1")


@pytest.fixture(params=["cpu", "numpy", "cuda", pytest.param("stand_in", marks=pytest.mark.slow)])
def device(request):
    found = request.getfixturevalue("stand_in") if request.param == "stand_in" else device_or_reason(request.param)
    if isinstance(found, str):
        pytest.skip(found)
    with nullcontext() if "cli" in request.fixturenames else found.active():  # a command must see to that itself
        yield found


@pytest.fixture(scope="session")
def sample():
    return Path(__file__).parent.parent / "sample_data"


@dataclass
class Run:
    status: int
    stdout: str
    stderr: str

    @property
    def json(self):
        assert self.status in (0, 1), self.stderr
        return json.loads(self.stdout)

    @property
    def error(self):
        """The message of a run that was refused, on one line."""
        assert (self.status, self.stdout) == (2, "")
        assert "Traceback" not in self.stderr and "bug" not in self.stderr.split(), self.stderr
        return " ".join(self.stderr.split())


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Run a command line in this process, in an empty folder: `cli("chunk-eval a.conll --json").json`."""
    from seqeval_cli.cli import run

    monkeypatch.chdir(tmp_path)

    def call(line):
        status = run(shlex.split(line))
        return Run(status, *capsys.readouterr())

    return call


@pytest.fixture(scope="session")
def unavailable():
    """Skip for want of a tool. CI has them all, so there it fails instead."""
    return pytest.fail if os.environ.get("SEQEVAL_REQUIRE_EVERYTHING") else pytest.skip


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
