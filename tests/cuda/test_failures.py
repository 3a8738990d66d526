"""A GPU that cannot be used is an error of one line, with what to do."""

import sys
from contextlib import nullcontext
from types import SimpleNamespace

import pytest

from seqeval_cli import devices
from seqeval_cli.devices import Device, open_device, parse_device
from seqeval_cli.errors import InputError


class CUDARuntimeError(RuntimeError):
    pass


class OutOfMemoryError(MemoryError):
    pass


def raising(error):
    def fail():
        raise error

    return fail


@pytest.fixture
def cuda(monkeypatch):
    """`cupy.cuda` of a machine with two GPUs, for a test to break."""
    runtime = SimpleNamespace(CUDARuntimeError=CUDARuntimeError, getDeviceCount=lambda: 2)
    cuda = SimpleNamespace(runtime=runtime, nvrtc=SimpleNamespace(getVersion=lambda: (13, 0)), Device=nullcontext)
    monkeypatch.setitem(sys.modules, "cupy", SimpleNamespace(cuda=cuda))
    return cuda


def refusal(name):
    with pytest.raises(InputError) as caught:
        open_device(name)
    assert "\n" not in str(caught.value) and not caught.value.hint
    return str(caught.value)


def test_names_of_devices():
    assert [str(parse_device(name)) for name in ("CPU", "cuda", "cuda:3")] == ["cpu", "cuda:0", "cuda:3"]
    for name in ("gpu", "cuda:", "cuda:-1", "cpu:0", ""):
        with pytest.raises(InputError, match="There is no device"):
            parse_device(name)


def test_no_cupy(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    assert "install the extra cuda12 or cuda13" in refusal("cuda")


def test_no_driver(cuda):
    cuda.runtime.getDeviceCount = raising(CUDARuntimeError("cudaErrorInsufficientDriver"))
    assert "check nvidia-smi" in refusal("cuda")


def test_no_such_gpu(cuda):
    assert open_device("cuda:1") == Device("cuda", 1)
    assert refusal("cuda:2") == "There is no cuda:2: the GPUs here are cuda:0 to cuda:1."


def test_no_compiler_for_the_kernels(cuda):
    cuda.nvrtc.getVersion = raising(RuntimeError("CuPy failed to load libnvrtc.so.13"))
    assert "not NVRTC" in refusal("cuda")


def test_the_installed_cupy_refuses_a_gpu_that_no_machine_has(unavailable):
    try:
        import cupy
    except ImportError:
        unavailable("CuPy is not installed")
    try:
        cupy.cuda.runtime.getDeviceCount()
        expected = "There is no cuda:9999: the "
    except cupy.cuda.runtime.CUDARuntimeError:
        expected = "--device cuda:9999 finds no GPU, or no NVIDIA driver"
    assert refusal("cuda:9999").startswith(expected)


@pytest.mark.parametrize("error", [OutOfMemoryError("allocating"), CUDARuntimeError("cudaErrorMemoryAllocation")])
def test_out_of_memory(cuda, error):
    with pytest.raises(InputError, match=r"cuda:1 is out of memory: .*--max-memory"), Device("cuda", 1).active():
        raise error


class CompileException(Exception):
    pass


@pytest.mark.parametrize(
    ("error", "part"),
    [
        (RuntimeError("Failed to find CUDA headers. Please install CUDA toolkit headers"), "the CUDA headers"),
        (CompileException('error: cannot open source file "cuda_fp16.h"'), "the CUDA headers"),
        (ImportError('Failure finding "libcublasLt.so.13 or libcublasLt.so.12": No such file'), "cuBLAS"),
    ],
)
def test_a_part_of_the_toolkit_that_is_missed_on_first_use(cuda, error, part):
    with pytest.raises(InputError) as caught, Device("cuda").active():
        raise error
    assert str(caught.value) == f"--device cuda:0 finds CuPy but not {part}: install the extra cuda12 or cuda13."


@pytest.mark.parametrize("error", [CUDARuntimeError("cudaErrorIllegalAddress"), RuntimeError("CUBLAS_STATUS_INTERNAL")])
def test_another_failure_is_not_blamed_on_memory_or_the_toolkit(cuda, error):
    with pytest.raises(RuntimeError), Device("cuda").active():
        raise error


@pytest.mark.parametrize("free", [5 << 20, 300 << 20, 80 << 30])
def test_batches_fit_the_free_memory_many_times_over(cuda, free):
    cuda.runtime.memGetInfo = lambda: (free, 80 << 30)
    size = devices._gpu_batch_bytes.__wrapped__(Device("cuda"))
    assert min(free // 128, 32 << 20) <= size <= free // 60
