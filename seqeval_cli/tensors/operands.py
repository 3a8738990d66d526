"""What is known of a tensor before it is read, the type in which a product is computed, and exact integers."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np

from seqeval_cli.devices import Device, to_host
from seqeval_cli.errors import InputError, option
from seqeval_cli.sequences import Array

Shape: TypeAlias = tuple[int, ...]
Box: TypeAlias = tuple[slice, ...]  # a slice per axis, with start and stop given and no step

MAX_OPERANDS = 1_000
DType: TypeAlias = np.dtype[Any]
Polynomial: TypeAlias = Callable[[Sequence[Array]], list[Array]]  # only adds and multiplies its arguments' elements

DTYPES = (
    *("float16", "float32", "float64", "complex64", "complex128"),
    *("int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"),
)


class Tensor(Protocol):
    """An ndarray, or anything that reads a box of itself into one. Nulls come as a masked array."""

    @property
    def shape(self) -> Shape: ...

    @property
    def dtype(self) -> DType: ...

    def __getitem__(self, box: Box, /) -> Array: ...


class Operand(NamedTuple):
    name: str  # for messages: "operand 1 (head.npy)"
    shape: Shape
    dtype: DType


def whole(shape: Shape) -> Box:
    return tuple(slice(0, size) for size in shape)


def require_few_operands(count: int) -> None:
    if count > MAX_OPERANDS:
        raise InputError(f"There are {count:,} operands, and the limit is {MAX_OPERANDS:,}.", "Multiply them in parts.")


def is_float(dtype: DType) -> bool:
    """Return True for any float, even bfloat16 and the 8-bit ones, which NumPy itself does not know."""
    return dtype.kind == "f" or dtype.name.startswith(("bfloat", "float"))


def is_number(dtype: DType) -> bool:
    return dtype.kind in "biuc" or is_float(dtype)


def result_type(operands: Sequence[Operand], wanted: str | None = None) -> DType:
    """Return `wanted`, or else NumPy's promotion with integers and booleans as int64 and half floats as float32."""
    if wanted is not None and wanted not in DTYPES:
        raise InputError(f"There is no dtype {wanted!r} here.", f"{option('dtype')} takes {', '.join(DTYPES)}.")
    for operand in operands:
        if not is_number(operand.dtype):
            raise InputError(f"The values of {operand.name} are not numbers.", "Name an array or a column of numbers.")
        if operand.dtype.kind == "c" and wanted and not wanted.startswith("complex"):
            message = f"{option('dtype', wanted)} would drop the imaginary part of {operand.name}."
            raise InputError(message, "Use complex128.")
    if wanted:
        return np.dtype(wanted)
    promoted = np.result_type(*{_at_least_single(operand.dtype) for operand in operands})
    return np.dtype(np.int64) if promoted.kind in "biu" else promoted


def _at_least_single(dtype: DType) -> DType:
    return np.dtype(np.float32) if is_float(dtype) and dtype.itemsize < 4 else dtype.newbyteorder("=")


def working_type(dtype: DType) -> DType:
    return np.dtype(np.int64) if dtype.kind in "iu" else _at_least_single(dtype)


def bytes_needed(operands: Sequence[Operand], elements: int, dtype: DType) -> int:
    """Estimate the memory that `evaluate` takes, where the work holds `elements` at once besides the operands."""
    working = working_type(dtype)
    sizes = [int(np.prod(operand.shape, dtype=object)) for operand in operands]
    unconverted = sum(
        size * operand.dtype.itemsize for size, operand in zip(sizes, operands, strict=True) if operand.dtype != working
    )
    copies = 2 if working.kind == "i" else 1  # integers are held as floats too
    return unconverted + (sum(sizes) + elements) * working.itemsize * copies


def converted(array: Array, dtype: DType, name: str) -> Array:
    """Cast a host array to the type in which a `dtype` result is computed. Floats may round, but no value is lost."""
    return _cast(array, working_type(dtype), name)


def _cast(array: Array, dtype: DType, name: str) -> Array:
    with np.errstate(all="ignore"):
        cast = array.astype(dtype, copy=False)
        if np.can_cast(array.dtype, dtype):
            return cast
        if dtype.kind in "iu":
            lost = (cast.astype(array.dtype) != array) | ((cast < 0) != (array < 0))
        else:
            lost = np.isinf(cast) & ~np.isinf(array)
    if lost.any():
        value = array.flat[int(lost.argmax())]
        hint = f"Use {option('dtype', 'float64')}."
        raise InputError(f"There is a value of {value} in {name}, which {dtype} cannot hold.", hint)
    return cast


def evaluate(work: Polynomial, arrays: Sequence[Array], dtype: DType, device: Device, flops: int) -> list[Array]:
    """Do `work` on the device, for host arrays that have been `converted`, and bring its results back as `dtype`."""
    if device.kind == "cuda" and dtype.char in "gG":
        hint = f"Use {option('dtype', 'float64')}, or {option('device', 'cpu')}."
        raise InputError(f"A GPU cannot compute in {dtype}.", hint)
    with device.active(), np.errstate(all="ignore"):
        arrays = [device.arrays.asarray(array) for array in arrays]
        results = _exactly(work, arrays, flops) if dtype.kind in "iu" else work(arrays)
        return [_cast(to_host(result), dtype, "the result") for result in results]


def _exactly(work: Polynomial, integers: Sequence[Array], flops: int) -> list[Array]:
    """Compute the int64 results, and refuse those that do not fit."""

    def in_floats() -> list[Array]:
        return work([array.astype(np.float64) for array in integers])

    # The same work on magnitudes bounds every partial sum. Under 2**53 float64 is exact, and it has BLAS.
    bounds = work([abs(array.astype(np.float64)) for array in integers])
    largest = float(np.max([float(bound.max()) for bound in bounds if bound.size], initial=0))
    if largest < 2**53:
        if any(bool((array < 0).any()) for array in integers):
            bounds.clear()
        return [result.astype(np.int64) for result in bounds or in_floats()]

    # Wrapping is out by a multiple of 2**64, which an estimate in floats shows, given a bound on its rounding.
    bounds.clear()
    rounding = largest * (flops + len(integers)) * 2.0**-52
    results = work(integers)
    for result, estimate in zip(results, in_floats(), strict=True):
        if result.size and not float(abs(estimate - result).max()) + rounding < 2**63:
            raise InputError(
                f"The integers in this product reach {largest:.3g}, which overflows int64.",
                f"Use {option('dtype', 'float64')} for a rounded result.",
            )
    return results
