"""One suite, on every kernel."""

import importlib.util
import os
import sys

import numpy as np
import pytest
from crf.native.host_cupy import HostCupy
from crf.native.toolchain import SANITIZED, library, missing

from seqeval_cli.crf import kernels
from seqeval_cli.crf.kernels import simd, tables
from seqeval_cli.devices import Device, open_device
from seqeval_cli.errors import Trouble

_SETS = [found.name for found in simd.instruction_sets()] or ["baseline"]
_FLAGS = {"baseline": (), "avx2": ("-mavx2", "-mfma"), "avx512": ("-mavx512f", "-mavx512dq", "-mfma")}
_KERNELS = [_SETS[0], "host_gpu"] if SANITIZED else ["numpy", *_SETS, "host_gpu", "cuda"]


@pytest.fixture(scope="session")
def builds(tmp_path_factory):
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "builds"
    folder.mkdir(exist_ok=True)
    return folder


@pytest.fixture
def host_gpu(builds, monkeypatch):
    """Puts the host in CuPy's place, under a channel.py of its own, whose pieces are small so that there are many."""
    cupy, found = HostCupy(builds), importlib.util.find_spec("seqeval_cli.crf.kernels.channel")
    channel = importlib.util.module_from_spec(found)
    monkeypatch.setitem(sys.modules, "cupy", cupy)
    monkeypatch.setitem(sys.modules, found.name, channel)
    found.loader.exec_module(channel)
    channel._PIECE_BYTES = 500
    return cupy


@pytest.fixture(params=_KERNELS)
def kernel(request, builds, monkeypatch):
    """The device to pass, which leads to the kernel of this name."""
    if request.param in ("numpy", "cuda"):
        try:
            return open_device(request.param)
        except Trouble as trouble:
            pytest.skip(str(trouble))
    if request.param == "host_gpu":
        request.getfixturevalue("host_gpu")
        return Device("cuda")
    chosen = [found for found in simd.instruction_sets() if found.name == request.param]
    if not chosen:
        missing("the compiled kernels")
    if SANITIZED:
        built = library(builds, '#include "cpu.cpp"', "-DENTRY=entry", *_FLAGS[request.param])
        chosen = [chosen[0]._replace(run=built.entry)]
        for module in (simd, tables):  # room for alignment would hide a small overrun
            monkeypatch.setattr(module, "aligned_bytes", lambda size: np.empty(size, np.uint8))
    monkeypatch.setattr(kernels, "instruction_sets", lambda: chosen)
    return Device("cpu")
