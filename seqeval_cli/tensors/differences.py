"""How far apart two blocks of elements are, and the tally of those too far. NumPy and CuPy run the same code."""

import bisect
import math
import sys
from collections import Counter
from dataclasses import dataclass, field
from types import ModuleType
from typing import NamedTuple, TypeAlias

import numpy as np

from seqeval_cli.devices import Device, namespace, to_host
from seqeval_cli.errors import InputError, option
from seqeval_cli.sequences import Array
from seqeval_cli.tensors.operands import Box, DType, Shape, is_float, is_number

Block: TypeAlias = tuple[Box, Array, Array]  # with what X and Y hold there; size-1 axes are not yet stretched

LISTED = 8  # mismatches that are kept, to be shown
EDGES = (*(float(f"1e{power}") for power in range(-20, 21)), math.inf)  # bin n is EDGES[n - 1] up to EDGES[n]
CACHED = 1 << 16  # elements whose float64 temporaries stay in a core's cache


class Tolerance(NamedTuple):
    atol: float = 0.0
    rtol: float = 0.0
    ulps: int | None = None
    equal_nan: bool = False


class Differences(NamedTuple):
    gaps: Array  # |x - y|, which is 0 only where they are the same, and infinite where one is a NaN that differs
    worst: int  # the first of the largest
    largest: float | int
    relative: float  # the largest |x - y| / |y|
    mismatched: Array | None  # None where all are within the tolerance


def measure(x: Array, y: Array, tolerance: Tolerance, device: Device) -> Differences:
    """Find the differences between two flat host arrays of numbers, of one length and any dtypes."""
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
    """Return the values on the device in double precision, and what that rounds off large 64-bit integers."""
    if values.dtype.char in "gG" and device.kind == "cuda":
        raise InputError(f"A GPU cannot compare {values.dtype}.", f"Use {option('device', 'cpu')}.")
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


def _two_sum(a: Array, b: Array) -> tuple[Array, Array]:
    """Return a + b rounded, and exactly what the rounding lost (Knuth)."""
    total = a + b
    part = total - a
    return total, (a - (total - part)) + (b - part)


def _exact_gaps(x: Array, y: Array, low: Array | int) -> tuple[Array, Array]:
    """Return |x - y + low| rounded, and by how much the true value exceeds that."""
    xp = namespace(x)
    rough, lost = _two_sum(x, -y)
    signed, lost = _two_sum(rough, lost + low)
    return abs(signed), xp.where(signed.real < 0, -lost.real, lost.real)


def _narrower(x: DType, y: DType) -> "np.finfo[np.floating] | None":
    """Return the `finfo` of the float type with the coarser steps, or None unless both are floats."""
    if not all(is_float(dtype) or dtype.kind == "c" for dtype in (x, y)):
        return None
    # ml_dtypes is slow to import, and whoever made an array of one of its types has done so.
    finfo = sys.modules.get("ml_dtypes", np).finfo
    grid: np.finfo[np.floating] = min((finfo(dtype.newbyteorder("=")) for dtype in (x, y)), key=lambda info: info.nmant)
    if grid.nmant > 52:
        raise InputError(f"{option('ulps')} cannot count steps of {x}.", f"Use {option('rtol')}.")
    return grid


def _within_steps(x: Array, y: Array, grid: "np.finfo[np.floating]", limit: int, xp: ModuleType) -> Array:
    """Mark where both are finite once rounded to the grid, and at most `limit` steps apart there."""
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


class Pair(NamedTuple):
    place: Shape
    x: object
    y: object
    gap: float | int | None  # None between things that are not both numbers


@dataclass
class Tally:
    """What a comparison has found so far. Tallies of blocks add, in any order, to the same whole."""

    mismatches: int = 0
    largest: float | int = 0
    relative: float = 0.0
    worst: Pair | None = None
    first: list[Pair] = field(default_factory=list)  # in C order
    histogram: Counter[int] = field(default_factory=Counter)  # mismatched numbers, by their bin among EDGES

    def add(self, other: "Tally") -> None:
        self.mismatches += other.mismatches
        if other.worst and (not self.worst or (-other.largest, other.worst.place) < (-self.largest, self.worst.place)):
            self.largest, self.worst = other.largest, other.worst
        self.relative = max(self.relative, other.relative)
        self.first = sorted(self.first + other.first, key=lambda pair: pair.place)[:LISTED]
        self.histogram.update(other.histogram)


def tally_block(block: Block, tolerance: Tolerance, device: Device) -> Tally:
    box, x, y = block
    shape = tuple(part.stop - part.start for part in box)
    nulls = [
        np.broadcast_to(np.ma.getmaskarray(side) if hasattr(side, "mask") else False, shape).ravel()
        for side in ((x, y) if hasattr(x, "mask") or hasattr(y, "mask") else ())
    ]
    x, y = (np.broadcast_to(side, shape).ravel() for side in (x, y))
    numbers = is_number(x.dtype) and is_number(y.dtype)

    def pair(position: int, gap: float | int) -> Pair:
        place = (int(index) + part.start for index, part in zip(np.unravel_index(position, shape), box, strict=True))
        one, other = (None if nulls and nulls[at][position] else side[position] for at, side in enumerate((x, y)))
        return Pair(tuple(place), one, other, gap if numbers and one is not None and other is not None else None)

    tally, worst = Tally(), None
    run = len(x) if device.kind == "cuda" else CACHED
    with device.active(), np.errstate(all="ignore"):
        for start in range(0, len(x), run):
            part = slice(start, start + run)
            found = _differences(x[part], y[part], [null[part] for null in nulls], tolerance, device)
            if found is None:
                continue
            tally.relative = max(tally.relative, found.relative)
            if found.largest > tally.largest:
                tally.largest, worst = found.largest, start + found.worst
            if found.mismatched is None or not (count := int(namespace(found.gaps).count_nonzero(found.mismatched))):
                continue
            tally.mismatches += count
            if len(tally.first) < LISTED:
                positions = namespace(found.gaps).flatnonzero(found.mismatched)[: LISTED - len(tally.first)]
                gaps = to_host(found.gaps[positions]).tolist()
                tally.first += map(pair, (to_host(positions) + start).tolist(), gaps)
            if numbers:
                _count_by_size(found, count, tally.histogram)
    tally.worst = None if worst is None else pair(worst, tally.largest)
    return tally


def _differences(x: Array, y: Array, nulls: list[Array], tolerance: Tolerance, device: Device) -> Differences | None:
    """A null equals only a null, and text only itself. Where they differ, they are infinitely far apart."""
    if not (is_number(x.dtype) and is_number(y.dtype)):
        unequal = x != y if x.dtype.kind == y.dtype.kind != "M" else x.astype(object) != y.astype(object)
        if nulls:
            unequal = np.where(nulls[0] | nulls[1], nulls[0] != nulls[1], unequal)
        gaps = np.where(unequal, math.inf, 0)
        return Differences(gaps, int(unequal.argmax()), math.inf, math.inf, unequal) if unequal.any() else None
    if not nulls:
        return None if _identical(x, y) else measure(x, y, tolerance, device)

    absent = nulls[0] | nulls[1]
    x, y = x.copy(), y.copy()
    x[absent], y[absent] = 0, 0
    found = measure(x, y, tolerance, device)
    lone = device.arrays.asarray(nulls[0] != nulls[1])
    if not lone.any():
        return found
    gaps = device.arrays.where(lone, math.inf, found.gaps)
    mismatched = lone if found.mismatched is None else lone | found.mismatched
    return Differences(gaps, int(gaps.argmax()), math.inf, math.inf, mismatched)


def _identical(x: Array, y: Array) -> bool:
    return x.dtype == y.dtype and bool((x == y).all())


def _count_by_size(found: Differences, count: int, histogram: Counter[int]) -> None:
    xp = namespace(found.gaps)
    # Picking the mismatches out pays only where they are few.
    gaps = found.gaps[found.mismatched] if count * 16 < len(found.gaps) else xp.where(found.mismatched, found.gaps, 0)
    counted, top = 0, float(gaps.max())
    while counted < count:
        number = bisect.bisect_right(EDGES, top)
        at_least = int(xp.count_nonzero(gaps >= EDGES[number - 1])) if number else count
        histogram[number] += at_least - counted
        if number > 1 and at_least == counted:  # skip a run of empty bins
            top = float(xp.where(gaps < EDGES[number - 1], gaps, 0).max())
        else:
            top = EDGES[number - 2] if number > 1 else 0.0
        counted = at_least
