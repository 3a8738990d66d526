"""How far apart two runs of elements are, and which pairs are too far. NumPy and CuPy run the same code."""

import math
import sys
from dataclasses import dataclass
from typing import Any

import numpy as np

from seqeval_cli.devices import Device, namespace
from seqeval_cli.errors import InputError
from seqeval_cli.sequences import Array
from seqeval_cli.tensors.arithmetic import DType, is_float


@dataclass(frozen=True)
class Tolerance:
    atol: float = 0.0
    rtol: float = 0.0
    ulps: int | None = None
    equal_nan: bool = False

    def __post_init__(self) -> None:
        for name, value in (("atol", self.atol), ("rtol", self.rtol), ("ulps", self.ulps or 0)):
            if not 0 <= value < math.inf:
                raise InputError(f"--{name} is {value}.", "A tolerance is a finite number, 0 or more.")


@dataclass(frozen=True, eq=False)
class Differences:
    gaps: Array  # |x - y|, which is 0 only where they are the same, and infinite where one is a NaN that differs
    worst: int  # the first of the largest
    largest: float | int
    relative: float  # the largest |x - y| / |y|
    mismatched: Array | None  # None where all are within the tolerance


def measure(x: Array, y: Array, tolerance: Tolerance, device: Device) -> Differences:
    """For two flat host arrays of numbers, of one length and any dtypes."""
    xp = device.arrays
    (wide_x, low_x), (wide_y, low_y) = _widen(x, device), _widen(y, device)
    if low_x is None and low_y is None:
        gaps, excess = _magnitude(wide_x - wide_y), None
    else:
        gaps, excess = _exact_gaps(wide_x, wide_y, (0 if low_x is None else low_x) - (0 if low_y is None else low_y))
    scale = abs(wide_y)
    ratios = gaps / scale
    worst = int(gaps.argmax())
    finite = math.isfinite(gaps[worst])
    if not finite:
        same = wide_x == wide_y
        if tolerance.equal_nan:
            same |= xp.isnan(wide_x) & xp.isnan(wide_y)
        gaps = xp.where(xp.isfinite(gaps), gaps, xp.where(same, 0, math.inf))
        # Two finite values can be further apart than float64 reaches, but their halves cannot.
        ratios = xp.where(xp.isinf(gaps), abs(wide_x / 2 - wide_y / 2) / (scale / 2), ratios)
        ratios = xp.where(gaps == 0, 0, xp.where(xp.isnan(ratios), math.inf, ratios))
        worst = int(gaps.argmax())
    relative = float(ratios.max())
    if math.isnan(relative):  # 0 / 0
        relative = float(xp.where(gaps == 0, 0, ratios).max())

    largest: float | int = float(gaps[worst])
    if x.dtype.kind in "biu" and y.dtype.kind in "biu":
        if excess is not None and largest >= 2**53:
            worst = int(xp.where(gaps == largest, excess, -math.inf).argmax())
        largest = abs(int(x[worst]) - int(y[worst]))
    if not gaps[worst] or largest < tolerance.atol or relative < tolerance.rtol * (1 - 1e-15):
        return Differences(gaps, worst, largest, relative, None)

    bounds = tolerance.atol + tolerance.rtol * scale if tolerance.rtol else tolerance.atol
    mismatched = gaps > bounds
    if excess is not None:
        mismatched |= (gaps == bounds) & (excess > 0)
    if tolerance.ulps is not None and (grid := _narrower(x.dtype, y.dtype)):
        mismatched &= ~_within_steps(x, y, grid, tolerance.ulps, xp)
    if not finite:
        mismatched = xp.where(xp.isinf(gaps), ratios > tolerance.rtol, mismatched)
    return Differences(gaps, worst, largest, relative, mismatched)


def _widen(values: Array, device: Device) -> tuple[Array, Array | None]:
    """The values on the device in double precision, and what that rounds off the 64-bit integers which need it."""
    if values.dtype.char in "gG" and device.kind == "cuda":
        raise InputError(f"A GPU cannot compare {values.dtype}.", "Use --device cpu.")
    # Widened on the host, because CuPy flushes float32 subnormals to zero, even in a cast.
    dtype = np.promote_types(values.dtype, np.float64) if values.dtype.kind in "fc" else np.dtype(np.float64)
    wide = device.arrays.asarray(values.astype(dtype, copy=False))
    if values.dtype.kind not in "iu" or values.dtype.itemsize < 8 or abs(wide).max() < 2.0**52:
        return wide, None
    integers = device.arrays.asarray(values.astype(values.dtype.newbyteorder("="), copy=False))
    low = integers & 0xFFFFFFFF
    return wide, ((integers - low).astype(np.float64) - wide) + low.astype(np.float64)


def _magnitude(values: Array) -> Array:
    magnitudes: Array = namespace(values).abs(values, out=None if values.dtype.kind == "c" else values)
    return magnitudes


def _two_sum(a: Array, b: Any) -> tuple[Array, Array]:
    """a + b rounded, and exactly what the rounding lost (Knuth)."""
    total = a + b
    part = total - a
    return total, (a - (total - part)) + (b - part)


def _exact_gaps(x: Array, y: Array, low: Any) -> tuple[Array, Array]:
    """|x - y + low| rounded, and by how much the true value exceeds that."""
    xp = namespace(x)
    rough, lost = _two_sum(x, -y)
    signed, lost = _two_sum(rough, lost + low)
    return abs(signed), xp.where(signed.real < 0, -lost.real, lost.real)


def _narrower(x: DType, y: DType) -> Any:
    """The `finfo` of the float type with the coarser steps; None unless both are floats."""
    if not all(is_float(dtype) or dtype.kind == "c" for dtype in (x, y)):
        return None
    # ml_dtypes is slow to import, and whoever made an array of one of its types has done so.
    finfo = sys.modules.get("ml_dtypes", np).finfo
    grid = min((finfo(dtype.newbyteorder("=")) for dtype in (x, y)), key=lambda info: info.nmant)
    if grid.nmant > 52:
        raise InputError(f"--ulps cannot count steps of {x}.", "Use --rtol.")
    return grid


def _within_steps(x: Array, y: Array, grid: Any, limit: int, xp: Any) -> Array:
    """Where both are finite once rounded to the grid, and at most `limit` steps apart there."""
    if x.dtype.kind == "c" or y.dtype.kind == "c":
        return _within_steps(x.real, y.real, grid, limit, xp) & _within_steps(x.imag, y.imag, grid, limit, xp)
    # Without its sign, a float's bits count its steps from zero.
    unsigned = np.dtype(f"u{grid.dtype.itemsize}")
    x_bits, y_bits = (xp.asarray(side.astype(grid.dtype, copy=False).view(unsigned)) for side in (x, y))
    sign, last = unsigned.type(1 << (grid.bits - 1)), np.array(grid.max, grid.dtype).view(unsigned)[()]
    from_x, from_y = x_bits & ~sign, y_bits & ~sign
    larger, smaller = xp.maximum(from_x, from_y), xp.minimum(from_x, from_y)
    apart = xp.where((x_bits ^ y_bits) < sign, larger - smaller, larger + smaller)
    within: Array = (apart <= unsigned.type(min(limit, np.iinfo(unsigned).max))) & (larger <= last)
    return within
