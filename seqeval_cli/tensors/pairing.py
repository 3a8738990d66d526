"""Which element of Y meets which element of X, and reading the two a block at a time."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from seqeval_cli.sequences import Array
from seqeval_cli.tensors.operands import Box, Shape, Tensor


@dataclass(frozen=True)
class Pairing:
    shape: Shape  # of the comparison
    x_axes: dict[int, int]  # from a tensor's own axis to the comparison's; those of size 1 are left out
    y_axes: dict[int, int]
    broadcast: bool


def pair_axes(x: Shape, y: Shape, axis: int, broadcast: str, squeeze: bool) -> Pairing | str:
    """How the shapes fit, or the reason why they do not."""
    x_kept, y_kept = ([axis for axis, size in enumerate(side) if size != 1 or not squeeze] for side in (x, y))
    x_sizes, y_sizes = [x[axis] for axis in x_kept], [y[axis] for axis in y_kept]
    shapes = f"X is {list(x)} and Y is {list(y)}"
    if x_sizes != y_sizes:
        squeezes = [size for size in x if size != 1] == [size for size in y if size != 1]
        shapes += " (--squeeze drops size-1 axes)" if squeezes else ""
        if 0 in x + y:
            return f"{shapes}: an empty tensor equals only its own shape"
        if broadcast == "none":
            return f"{shapes}: --broadcast none demands one shape"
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
                return f"{shapes}: axis {place} is 1 against {size}, and only --broadcast both stretches X"
            shape[place] = size
    return Pairing(
        tuple(shape),
        {own: place for place, own in enumerate(x_kept) if x[own] != 1},
        {own: place for place, own in enumerate(y_kept, first) if y[own] != 1},
        x_sizes != y_sizes,
    )


def blocks(x: Tensor, y: Tensor, pairing: Pairing, elements: int) -> Iterator[tuple[Box, Array, Array]]:
    """Boxes that cover the comparison, each with what X and Y hold there. Their size-1 axes are not yet stretched."""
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
    """A box of at most `elements` that lies in long runs in both tensors: a tile, where their orders differ."""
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
