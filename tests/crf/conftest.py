"""One suite, on every kernel."""

import pytest

from crf.native.host_cupy import HostCupy
from crf.native.toolchain import SANITIZED, library, missing
from seqeval_cli.crf import kernels
from seqeval_cli.crf.kernels import simd, tables
from seqeval_cli.devices import Device, open_device
from seqeval_cli.errors import InputError


def _gpu():
    """Asked once, since finding that there is none takes longer than most of these tests."""
    try:
        open_device("cuda")
    except InputError as error:
        return pytest.param("cuda", marks=pytest.mark.skip(reason=str(error)))
    return "cuda"


_SETS = [found.name for found in simd.instruction_sets()] or ["baseline"]
_FLAGS = {"baseline": (), "avx2": ("-mavx2", "-mfma"), "avx512": ("-mavx512f", "-mavx512dq", "-mfma")}
# The host's stand-in for a GPU is compiled for each K and type. test_short_cuts.py meets every instruction set anyway.
_SLOW = [pytest.param(name, marks=pytest.mark.slow) for name in (*_SETS[1:], "host_gpu")]
_KERNELS = [_SETS[0], "host_gpu"] if SANITIZED else ["numpy", _SETS[0], *_SLOW, _gpu()]


@pytest.fixture
def host_gpu(builds, monkeypatch):
    return HostCupy(builds).install(monkeypatch)


@pytest.fixture(params=_KERNELS)
def kernel(request, builds, monkeypatch):
    """The device to pass, which leads to the kernel of this name."""
    if request.param in ("numpy", "cuda"):
        return open_device(request.param)
    if request.param == "host_gpu":
        request.getfixturevalue("host_gpu")
        return Device("cuda")
    return _on_instruction_set(request.param, builds, monkeypatch)


@pytest.fixture(params=_SETS[:1] if SANITIZED else _SETS)
def simd_kernel(request, builds, monkeypatch):
    """The same, for the CPU's compiled kernels alone."""
    return _on_instruction_set(request.param, builds, monkeypatch)


def _on_instruction_set(name, builds, monkeypatch):
    chosen = [found for found in simd.instruction_sets() if found.name == name]
    if not chosen:
        missing("the compiled kernels")
    if SANITIZED:
        built = library(builds, '#include "cpu.cpp"', "-DENTRY=entry", *_FLAGS[name])
        chosen = [chosen[0]._replace(run=built.entry)]
        for module in (simd, tables):  # room for alignment would hide a small overrun
            monkeypatch.setattr(module, "LINE", 1)
    monkeypatch.setattr(kernels, "instruction_sets", lambda: chosen)
    return Device("cpu")
