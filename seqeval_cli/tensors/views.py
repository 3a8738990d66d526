"""Tensors seen in another shape, or without some positions, that are still read a box at a time."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from seqeval_cli.sequences import Array, Indices, offsets_of
from seqeval_cli.tensors.operands import Box, Shape, Tensor, whole

RUN = 1 << 18  # elements read at once from a tensor that is being filtered


@dataclass(frozen=True, eq=False)
class Ragged:
    """A tensor, and the sequences that its first axis is cut into where it knows them."""

    tensor: Tensor
    offsets: Indices | None = None
    inner: tuple[tuple[int, Array], ...] = ()  # depth and lengths (-1: null) of nested lists that no shape describes
    rows: int | None = None  # of the table that it is a column of

    @property
    def steps(self) -> int | None:
        """The length of every sequence, if they have but one."""
        if self.offsets is None or self.inner:
            return None
        lengths = np.diff(self.offsets)
        return int(lengths[0]) if len(lengths) and np.ptp(lengths) == 0 else None

    def stacked(self) -> Tensor:
        """As [sequences, steps, ...] where that can be; otherwise as it is."""
        if self.offsets is None or (steps := self.steps) is None:
            return self.tensor
        return Stacked(self.tensor, (len(self.offsets) - 1, steps, *self.tensor.shape[1:]), self.tensor.dtype)


@dataclass(frozen=True, eq=False)
class Stacked:
    flat: Tensor
    shape: Shape
    dtype: np.dtype[Any]

    def __getitem__(self, box: Box) -> Array:
        rows, steps = box[0], self.shape[1]
        block = self.flat[(slice(rows.start * steps, rows.stop * steps), *box[2:])]
        return block.reshape(rows.stop - rows.start, steps, *block.shape[1:])[:, box[1]]


class Kept:
    """The positions of a tensor's leading axes at which `keep` is true, end to end."""

    def __init__(self, tensor: Tensor, keep: Array) -> None:
        self._tensor, self._keep = tensor, keep
        self._rows = max(1, RUN // max(1, math.prod(tensor.shape[1:])))  # in each run
        counts = [np.count_nonzero(keep[start : start + self._rows]) for start in range(0, len(keep), self._rows)]
        self._starts = offsets_of(np.array(counts, np.int64))
        self._last: tuple[int, Array] | None = None  # neighbouring boxes share a run
        self.shape: Shape = (int(self._starts[-1]), *tensor.shape[keep.ndim :])
        self.dtype = tensor.dtype

    def __getitem__(self, box: Box) -> Array:
        start, stop = box[0].start, box[0].stop
        runs = range(np.searchsorted(self._starts, start, "right") - 1, np.searchsorted(self._starts, stop))
        parts = [
            self._run(run)[(slice(max(0, start - self._starts[run]), stop - self._starts[run]), *box[1:])]
            for run in runs
        ]
        return joined(parts)

    def _run(self, run: int) -> Array:
        if self._last is None or self._last[0] != run:
            rows = slice(run * self._rows, min((run + 1) * self._rows, len(self._keep)))
            self._last = run, self._tensor[(rows, *whole(self._tensor.shape[1:]))][self._keep[rows]]
        return self._last[1]


def joined(parts: list[Array]) -> Array:
    """End to end, with their nulls."""
    if len(parts) == 1:
        return parts[0]
    array: Array = (np.ma if any(hasattr(part, "mask") for part in parts) else np).concatenate(parts)
    return array
