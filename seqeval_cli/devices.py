"""Where the arithmetic runs: compiled CPU kernels, NumPy alone, or an NVIDIA GPU through CuPy."""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from seqeval_cli.errors import InputError, option

_CPU_BATCH_BYTES = 4 << 20
_GPU_BATCH_BYTES = 32 << 20  # enough to fill a large GPU; more would only cost host memory
_GPU_INTEGER_ROWS = 65_535 * 128  # the blocks on a grid's second axis, and the rows in each
# As CuPy's pool, the runtime, the driver and cuBLAS each put it.
_OUT_OF_GPU_MEMORY = "OutOfMemoryError|cudaErrorMemoryAllocation|CUDA_ERROR_OUT_OF_MEMORY|_ALLOC_FAILED"
# CuPy looks for these only when it first needs them, and says so thus.
_MISSING_PARTS = {
    "the CUDA headers": r'Failed to find CUDA headers|cannot open source file "(cuda|vector_)\w*\.h"',
    "cuBLAS": r"(?is)^(ImportError|DynamicLib\w+) .*cublas",
}


@dataclass(frozen=True)
class Device:
    kind: str = "cpu"  # "cpu", "numpy" or "cuda"
    index: int = 0  # which GPU

    def __str__(self) -> str:
        return f"cuda:{self.index}" if self.kind == "cuda" else self.kind

    @property
    def arrays(self) -> Any:
        """The array module: NumPy or CuPy."""
        if self.kind != "cuda":
            return np
        import cupy

        return cupy

    @property
    def batch_bytes(self) -> int:
        """How much input makes a batch. It never depends on the threads, so that sums repeat exactly."""
        return _gpu_batch_bytes(self) if self.kind == "cuda" else _CPU_BATCH_BYTES

    @contextmanager
    def active(self) -> Iterator[None]:
        """Make this the calling thread's device, and report a lack of memory or of a library as an InputError."""
        if self.kind != "cuda":
            yield
            return
        try:
            with self.arrays.cuda.Device(self.index):
                yield
        except InputError:
            raise
        except Exception as error:  # CuPy's errors have no base of their own
            told = f"{type(error).__name__} {error}"
            if re.search(_OUT_OF_GPU_MEMORY, told):
                advice = f"free the GPU, lower {option('max_memory')}, or use {option('device', 'cpu')}"
                raise InputError(f"{self} is out of memory: {advice}.") from error
            for part, pattern in _MISSING_PARTS.items():
                if re.search(pattern, told):
                    raise _lacking(self, part) from error
            raise


def _lacking(device: Device, part: str) -> InputError:
    return InputError(f"{option('device', str(device))} finds CuPy but not {part}: install the extra cuda12 or cuda13.")


def parse_device(name: str) -> Device:
    match = re.fullmatch(r"(cpu|numpy)|cuda(?::(\d{1,4}))?", name.strip().lower())
    if not match:
        raise InputError(f"There is no device {name!r}.", f"{option('device')} takes cpu, numpy, cuda or cuda:N.")
    return Device(match[1]) if match[1] else Device("cuda", int(match[2] or 0))


def open_device(name: str) -> Device:
    """The device of that name, once it is known to be there."""
    device = parse_device(name)
    if device.kind == "cuda":
        _require_gpu(device)
    return device


def _require_gpu(device: Device) -> None:
    try:
        import cupy
    except ImportError as error:
        raise InputError(
            f"{option('device', str(device))} needs CuPy: install the extra cuda12 or cuda13, to suit the driver."
        ) from error
    try:
        count = cupy.cuda.runtime.getDeviceCount()
    except cupy.cuda.runtime.CUDARuntimeError as error:
        found = "no GPU, or no NVIDIA driver that suits this CuPy"
        advice = f"check nvidia-smi, or use {option('device', 'cpu')}"
        raise InputError(f"{option('device', str(device))} finds {found}: {advice}.") from error
    if device.index >= count:
        there = "the only GPU here is cuda:0" if count == 1 else f"the GPUs here are cuda:0 to cuda:{count - 1}"
        raise InputError(f"There is no {device}: {there}.")
    try:
        cupy.cuda.nvrtc.getVersion()
    except (OSError, RuntimeError) as error:
        raise _lacking(device, "NVRTC") from error


@cache
def _gpu_batch_bytes(device: Device) -> int:
    """Three batches are under way at once, each in up to 20 times its size. A power of two, so that runs repeat."""
    try:
        _require_gpu(device)
    except InputError:  # a Dask client needs no GPU of its own
        return _GPU_BATCH_BYTES
    with device.active():
        free = int(device.arrays.cuda.runtime.memGetInfo()[0])
    return min(_GPU_BATCH_BYTES, 1 << max(free.bit_length() - 7, 16))


def namespace(array: Any) -> Any:
    """The module that `array` belongs to, so that one piece of array code serves NumPy and CuPy."""
    cupy = sys.modules.get("cupy")
    return cupy if cupy is not None and isinstance(array, cupy.ndarray) else np


def matmul(left: Any, right: Any) -> Any:
    """`left @ right`, for matrices or stacks of them."""
    if (xp := namespace(left)) is np or left.dtype.kind not in "iu":
        return left @ right
    # CuPy's own kernel for integers has a limited grid, and counts a matrix's elements in 32 bits.
    rows = max(1, min(_GPU_INTEGER_ROWS, (2**31 - 1) // max(1, *right.shape[-2:])))
    parts = [left[..., first : first + rows, :] @ right for first in range(0, max(left.shape[-2], 1), rows)]
    return parts[0] if len(parts) == 1 else xp.concatenate(parts, axis=-2)


def to_host(array: Any) -> NDArray[Any]:
    return np.asarray(array if namespace(array) is np else array.get())
