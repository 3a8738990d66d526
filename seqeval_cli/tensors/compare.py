"""Comparing a tensor with a reference, block by block."""

import functools
import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from seqeval_cli.devices import Device
from seqeval_cli.errors import InputError, option
from seqeval_cli.records import HIDDEN, NULLABLE, Record
from seqeval_cli.sequences import Array, Indices
from seqeval_cli.tensors.differences import Block, Tally, Tolerance, tally_block
from seqeval_cli.tensors.operands import Box, Shape, Tensor, is_number
from seqeval_cli.tensors.views import Lengths, Mask, Ragged

BLOCK = 1 << 20  # elements read at once

Mapper = Callable[[Callable[[Block], Tally], Iterable[Block]], Iterable[Tally]]


@dataclass(frozen=True)
class Criteria:
    tolerance: Tolerance = field(default_factory=Tolerance)
    axis: int = -1
    broadcast: str = "y"
    squeeze: bool = False
    allow: int = 0


@dataclass(frozen=True)
class Comparison(Record):
    """The verdict on two tensors, or on two collections of them. Where a `reason` stopped it, the figures are None."""

    equal: bool
    size: int | None = field(default=None, metadata=NULLABLE)
    mismatches: int | None = field(default=None, metadata=NULLABLE)
    max_abs_diff: float | int | None = field(default=None, metadata=NULLABLE)  # tolerated differences count too
    max_rel_diff: float | None = field(default=None, metadata=NULLABLE)
    worst: list[int] | None = field(default=None, metadata=NULLABLE)
    broadcast: bool = False
    reason: str | None = None
    tensors: "dict[str, Comparison] | None" = None
    allow: int = field(default=0, metadata=HIDDEN, repr=False)
    shape: Shape | None = field(default=None, metadata=HIDDEN)
    tally: Tally = field(default_factory=Tally, metadata=HIDDEN, repr=False)
    offsets: Indices | None = field(default=None, metadata=HIDDEN, repr=False, compare=False)  # that cut axis 0

    def __bool__(self) -> bool:
        """Return True if it passes, so that `assert compare(x, y)` cannot pass merely because a result has keys."""
        return self.reason is None and (self.mismatches or 0) <= self.allow


def compare_tensors(
    x: Tensor, y: Tensor, criteria: Criteria, device: Device, mapper: Mapper = map, block: int | None = None
) -> Comparison:
    """Compare two plain tensors. `mapper` may spread the blocks over threads, if it takes them singly and in order."""
    pairing = pair_axes(x.shape, y.shape, criteria.axis, criteria.broadcast, criteria.squeeze)
    if isinstance(pairing, str):
        return Comparison(False, reason=pairing)
    work = functools.partial(tally_block, tolerance=criteria.tolerance, device=device)
    tally = Tally()
    block = block or BLOCK
    spread = mapper if math.prod(pairing.shape) > block else map  # threads would cost more than one block does
    for part in spread(work, blocks(x, y, pairing, block)):
        tally.add(part)
    zero = 0 if x.dtype.kind in "biu" and y.dtype.kind in "biu" else 0.0
    reason = None
    if tally.mismatches and is_number(x.dtype) != is_number(y.dtype):
        reason = f"{'X' if is_number(x.dtype) else 'Y'} holds numbers, and the other does not"
    return Comparison(
        equal=not tally.mismatches,
        size=math.prod(pairing.shape),
        mismatches=tally.mismatches,
        max_abs_diff=tally.largest or zero,
        max_rel_diff=tally.relative,
        worst=list(tally.worst.place) if tally.worst else None,
        broadcast=pairing.broadcast,
        reason=reason,
        shape=pairing.shape,
        tally=tally,
    )


@dataclass
class Comparer:
    """Compares tensors that may have sequences and padding, alone or name by name."""

    criteria: Criteria
    device: Device
    padding: Sequence[Lengths | Mask] = ()
    mapper: Mapper = map
    block: int = BLOCK
    _unused: list[Lengths | Mask] = field(init=False)

    def __call__(self, x: Ragged | Mapping[str, Ragged], y: Ragged | Mapping[str, Ragged]) -> Comparison:
        self._unused = list(self.padding)
        if isinstance(x, Ragged) and isinstance(y, Ragged):
            found = self._pair(x, y)
            what = f"neither X, {list(x.tensor.shape)}, nor Y, {list(y.tensor.shape)}"
        elif isinstance(x, Mapping) and isinstance(y, Mapping):
            found, what = self._by_name(x, y), "no tensor that both have"
        else:
            raise InputError("One side is a single tensor, and the other holds several.", "Name one of them.")
        if self._unused:
            raise InputError(f"{self._unused[0]} fits {what}.", "Is it from the same run?")
        return replace(found, allow=self.criteria.allow)

    def _pair(self, x: Ragged, y: Ragged) -> Comparison:
        unpadded = False
        for padding in self.padding:
            flat_x, flat_y = padding.remove(x, _rank(y)), padding.remove(y, _rank(x))
            if flat_x or flat_y:
                self._unused = [other for other in self._unused if other is not padding]
                if not flat_x:
                    return Comparison(False, reason=f"X is {list(x.tensor.shape)}, which does not fit {padding}")
                x, y, unpadded = flat_x, flat_y or y, True  # a Y without tokens may yet be broadcast
        if reason := _structural_difference(x, y):
            return Comparison(False, reason=reason)
        sides = (x.tensor, y.tensor) if unpadded else (_facing(x, y), _facing(y, x))
        found = compare_tensors(*sides, self.criteria, self.device, self.mapper, self.block)
        cut = sides[0] is x.tensor and found.shape is not None and found.shape[:1] == x.tensor.shape[:1]
        return replace(found, offsets=x.offsets) if cut and all(depth == 0 for depth, _ in x.inner) else found

    def _named_pair(self, x: Ragged, y: Ragged) -> Comparison:
        if None not in (x.rows, y.rows) and x.rows != y.rows:  # or a table cut to one row would be broadcast
            return Comparison(False, reason=f"X has {x.rows} rows, and Y has {y.rows}")
        return self._pair(x, y)

    def _by_name(self, x: Mapping[str, Ragged], y: Mapping[str, Ragged]) -> Comparison:
        """Add up over the names, in the reference's order. `worst` is the index within the tensor that has it."""
        tensors = {
            name: self._named_pair(x[name], y[name])
            if name in x and name in y
            else Comparison(False, reason=f"missing from {'Y' if name in x else 'X'}")
            for name in dict.fromkeys([*y, *x])
        }
        compared = [found for found in tensors.values() if found.size is not None]
        worst = max(compared, key=lambda found: found.tally.largest, default=Comparison(True))
        reasons = [f"{name}: {found.reason}" for name, found in tensors.items() if found.reason]
        return Comparison(
            equal=all(tensors.values()),
            size=sum(found.size or 0 for found in compared),
            mismatches=sum(found.tally.mismatches for found in compared),
            max_abs_diff=worst.max_abs_diff,
            max_rel_diff=max((found.tally.relative for found in compared), default=None),
            worst=worst.worst,
            broadcast=any(found.broadcast for found in compared),
            reason=(reasons[0] + (f" (and {len(reasons) - 1} more)" if reasons[1:] else "")) if reasons else None,
            tensors=tensors,
        )


def _rank(side: Ragged) -> int:
    """Count its axes, as those of a padded tensor if it knows its sequences."""
    return len(side.tensor.shape) + (side.offsets is not None)


def _facing(side: Ragged, other: Ragged) -> Tensor:
    """Take lists of one length as the rows of a matrix, unless the other side holds their tokens flat."""
    shape, opposite = side.tensor.shape, other.tensor.shape
    if other.offsets is not None:
        return side.stacked() if len(shape) == len(opposite) == 1 else side.tensor
    stacked = side.stacked()
    flat = opposite[:1] == shape[:1] or 1 < len(shape) >= len(opposite)
    return side.tensor if flat and opposite != stacked.shape else stacked


def _structural_difference(x: Ragged, y: Ragged) -> str | None:
    if x.offsets is not None and y.offsets is not None:
        if len(x.offsets) != len(y.offsets):
            return f"X has {len(x.offsets) - 1} sequences, and Y has {len(y.offsets) - 1}"
        if (x.offsets != y.offsets).any():
            first = int((x.offsets != y.offsets).argmax()) - 1
            one, other = (side.offsets[first + 1] - side.offsets[first] for side in (x, y))  # type: ignore[index]
            return f"sequence {first} has {one} tokens in X, and {other} in Y"
    if len(x.inner) != len(y.inner) or not all(
        one[0] == other[0] and np.array_equal(one[1], other[1]) for one, other in zip(x.inner, y.inner, strict=True)
    ):
        return "their lists are null in different places, or nested in different lengths"
    return None


class Pairing(NamedTuple):
    """Which element of Y meets which element of X."""

    shape: Shape  # of the comparison
    x_axes: dict[int, int]  # from a tensor's own axis to the comparison's; those of size 1 are left out
    y_axes: dict[int, int]
    broadcast: bool


def pair_axes(x: Shape, y: Shape, axis: int, broadcast: str, squeeze: bool) -> Pairing | str:
    """Return how the shapes fit, or the reason why they do not."""
    x_kept, y_kept = ([axis for axis, size in enumerate(side) if size != 1 or not squeeze] for side in (x, y))
    x_sizes, y_sizes = [x[axis] for axis in x_kept], [y[axis] for axis in y_kept]
    shapes = f"X is {list(x)} and Y is {list(y)}"
    if x_sizes != y_sizes:
        squeezes = [size for size in x if size != 1] == [size for size in y if size != 1]
        shapes += f" ({option('squeeze', True)} drops size-1 axes)" if squeezes else ""
        if 0 in x + y:
            return f"{shapes}: an empty tensor equals only its own shape"
        if broadcast == "none":
            return f"{shapes}: {option('broadcast', 'none')} demands one shape"
    if len(y_sizes) > len(x_sizes):
        return f"{shapes}: Y has more axes than X"
    first = len(x_sizes) - len(y_sizes) if axis == -1 else axis
    if first + len(y_sizes) > len(x_sizes):
        return f"{shapes}: Y's axes do not fit from axis {axis}"

    shape = list(x_sizes)
    for place, size in enumerate(y_sizes, first):
        if size not in (1, shape[place]):
            if shape[place] != 1:
                return f"{shapes}: axis {place} is {shape[place]} against {size}"
            if broadcast != "both":
                return f"{shapes}: axis {place} is 1 against {size}, and only {option('broadcast', 'both')} stretches X"
            shape[place] = size
    return Pairing(
        tuple(shape),
        {own: place for place, own in enumerate(x_kept) if x[own] != 1},
        {own: place for place, own in enumerate(y_kept, first) if y[own] != 1},
        x_sizes != y_sizes,
    )


def blocks(x: Tensor, y: Tensor, pairing: Pairing, elements: int) -> Iterator[Block]:
    """Yield the blocks that cover the comparison."""
    if 0 in pairing.shape:
        return
    orders = {_is_fortran(side) for side, axes in ((x, pairing.x_axes), (y, pairing.y_axes)) if len(axes) > 1}
    extents = _extents(pairing.shape, elements, orders)
    flip = -1 if orders == {True} else 1  # visit the boxes in the order of the files
    cuts = [
        [slice(start, min(start + extent, size)) for start in range(0, size, extent)]
        for size, extent in zip(pairing.shape, extents, strict=True)
    ]
    for corner in itertools.product(*cuts[::flip]):
        box = corner[::flip]
        yield box, _read(x, pairing.x_axes, box), _read(y, pairing.y_axes, box)


def _is_fortran(tensor: Tensor) -> bool:
    return bool(np.isfortran(tensor) if isinstance(tensor, np.ndarray) else getattr(tensor, "fortran_order", False))


def _extents(shape: Shape, elements: int, fortran: set[bool]) -> list[int]:
    """Size a box of at most `elements` that lies in long runs in both tensors: a tile, where their orders differ."""
    extents = [1] * len(shape)

    def grow(axes: range, budget: int) -> None:
        for axis in axes:
            others = math.prod(extents) // extents[axis]
            extents[axis] = max(extents[axis], min(shape[axis], budget // others))

    leading, trailing = range(len(shape)), range(len(shape) - 1, -1, -1)
    if True in fortran:
        grow(leading, math.isqrt(elements) if False in fortran else elements)
    grow(trailing, elements)
    return extents


def _read(tensor: Tensor, axes: dict[int, int], box: Box) -> Array:
    own = tuple(box[axes[axis]] if axis in axes else slice(0, 1) for axis in range(len(tensor.shape)))
    sizes = [part.stop - part.start if place in axes.values() else 1 for place, part in enumerate(box)]
    return np.asanyarray(tensor[own]).reshape(sizes)
