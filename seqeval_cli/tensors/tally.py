"""What a comparison has found so far. Tallies of blocks add, in any order, to the same whole."""

import bisect
import math
from collections import Counter
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from seqeval_cli.devices import Device, namespace, to_host
from seqeval_cli.sequences import Array
from seqeval_cli.tensors.arithmetic import is_number
from seqeval_cli.tensors.differences import Differences, Tolerance, measure
from seqeval_cli.tensors.operands import Box, Shape

LISTED = 8  # mismatches that are kept, to be shown
EDGES = (*(float(f"1e{power}") for power in range(-20, 21)), math.inf)  # bin n is EDGES[n - 1] up to EDGES[n]
CACHED = 1 << 16  # elements whose float64 temporaries stay in a core's cache


class Pair(NamedTuple):
    place: Shape
    x: Any
    y: Any
    gap: float | int | None  # None between things that are not both numbers


@dataclass
class Tally:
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


def tally_block(block: tuple[Box, Array, Array], tolerance: Tolerance, device: Device) -> Tally:
    box, x, y = block
    shape = tuple(part.stop - part.start for part in box)
    nulls = [
        np.broadcast_to(np.ma.getmaskarray(side) if hasattr(side, "mask") else False, shape).ravel()
        for side in ((x, y) if hasattr(x, "mask") or hasattr(y, "mask") else ())
    ]
    x, y = (np.broadcast_to(side, shape).ravel() for side in (x, y))
    numbers = is_number(x.dtype) and is_number(y.dtype)

    def pair(position: int, gap: Any) -> Pair:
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
