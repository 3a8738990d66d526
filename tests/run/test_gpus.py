"""Each worker takes a GPU of its own. CuPy is played by a module that has two, and computes with NumPy."""

import re
import sys
from pathlib import Path

import pytest
from run.corpus import figures
from run.servers import logged

pytestmark = pytest.mark.usefixtures("dask")

CUPY = """
import contextlib, os, pathlib, time, types
from numpy import asarray
class ndarray: ...
visible = os.environ["CUDA_VISIBLE_DEVICES"].split(",")
class Device(contextlib.nullcontext):
    def __init__(self, index):
        self.pci_bus_id = f"0000:0{visible[index]}:00.0"
    def __enter__(self):
        print("computing on", self.pci_bus_id, flush=True)
        if meeting := os.environ.get("MEETING"):  # wait for a second worker, or one might do all the work
            pathlib.Path(meeting, str(os.getpid())).touch()
            deadline = time.monotonic() + 30
            while len(os.listdir(meeting)) < 2 and time.monotonic() < deadline:
                time.sleep(0.02)
cuda = types.SimpleNamespace(
    Device=Device,
    runtime=types.SimpleNamespace(getDeviceCount=lambda: len(visible)),
    nvrtc=types.SimpleNamespace(getVersion=lambda: (13, 0)),
)
"""
CLAIM = """
import threading
from seqeval_cli.devices import parse_device
from seqeval_cli.run.cluster import own_gpu
with own_gpu(parse_device("cuda")).active():
    threading.Event().wait()
"""


@pytest.fixture
def seeing(processes):
    """The environment of a process that sees these GPUs."""
    (folder := processes.folder / "modules").mkdir()
    Path(folder, "cupy.py").write_text(CUPY)
    return lambda visible: {"PYTHONPATH": str(folder), "TMPDIR": str(folder), "CUDA_VISIBLE_DEVICES": visible}


def test_gpus_are_shared_out_evenly_however_they_are_numbered_and_a_dead_worker_s_is_free(processes, seeing):
    def claim(visible):
        process = processes.start(sys.executable, "-c", CLAIM, env=seeing(visible))
        return process, logged(process, r"computing on 0000:0(\d)")[1]

    (_, first), (second_process, second) = claim("1,0"), claim("1,0")
    assert (first, second) == ("1", "0")
    second_process.kill()
    second_process.wait()
    assert [claim(visible)[1] for visible in ("1,0", "0,1", "0,1")] == ["0", "0", "1"]


def test_two_workers_never_compute_on_one_gpu(cli, table, processes, seeing, monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)  # the client needs none
    scheduler = processes.scheduler()
    workers = processes.workers(scheduler, 2, env=seeing("0,1") | {"MEETING": str(Path("meeting").absolute())})
    Path("meeting").mkdir()
    found = figures(cli(f"chunk-eval shards --device cuda --scheduler {scheduler.address} --json"))
    assert found == figures(cli("chunk-eval whole.parquet --json")) | {"device": "cuda:0"}
    used = [sorted(set(re.findall(r"computing on 0000:0(\d)", one.log.read_text()))) for one in workers]
    assert sorted(used) == [["0"], ["1"]]
