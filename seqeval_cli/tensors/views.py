"""Tensors seen in another shape, or without their padding, that are still read a box at a time."""

import math
from dataclasses import dataclass

import numpy as np

from seqeval_cli.errors import InputError, option, warn
from seqeval_cli.sequences import Array, Indices, offsets_of
from seqeval_cli.tensors.operands import Box, DType, Shape, Tensor, whole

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
        """View it as [sequences, steps, ...] where that can be, and otherwise as it is."""
        if self.offsets is None or (steps := self.steps) is None:
            return self.tensor
        return Stacked(self.tensor, (len(self.offsets) - 1, steps, *self.tensor.shape[1:]), self.tensor.dtype)


@dataclass(frozen=True, eq=False)
class Stacked:
    """A flat tensor whose sequences have one length, seen with an axis for each."""

    flat: Tensor
    shape: Shape
    dtype: DType

    def __getitem__(self, box: Box) -> Array:
        rows, steps = box[0], self.shape[1]
        block = self.flat[(slice(rows.start * steps, rows.stop * steps), *box[2:])]
        return block.reshape(rows.stop - rows.start, steps, *block.shape[1:])[:, box[1]]


class Masked:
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
    """Join arrays end to end, with their nulls."""
    if len(parts) == 1:
        return parts[0]
    array: Array = (np.ma if any(hasattr(part, "mask") for part in parts) else np).concatenate(parts)
    return array


@dataclass(frozen=True, eq=False)
class Lengths:
    lengths: Indices

    def __str__(self) -> str:
        longest, tokens = self.lengths.max(initial=0), self.lengths.sum()
        return f"{option('lengths')} ({len(self.lengths)} sequences of up to {longest} tokens, {tokens} in all)"

    def remove(self, side: Ragged, other_rank: int) -> Ragged | None:
        """Return `side` flat and without its padding, or None if these lengths are not of it."""
        shape, count, offsets = side.tensor.shape, len(self.lengths), offsets_of(self.lengths)
        if side.offsets is not None:
            spare = np.diff(side.offsets) - self.lengths if len(side.offsets) == count + 1 else None
            if spare is None or (spare < 0).any() or (spare.any() and side.inner):
                return None
            keep = np.repeat(np.tile([True, False], count), np.stack([self.lengths, spare], axis=1).ravel())
            return Ragged(Masked(side.tensor, keep), offsets) if spare.any() else side

        flat = shape[:1] == (offsets[-1],)
        padded = len(shape) > 1 and shape[0] == count and shape[1] >= self.lengths.max(initial=0)
        if padded and not (flat and len(shape) < other_rank):
            if flat and len(shape) == other_rank and shape[1] > 1:
                warn(
                    f"With {self}, the shape {list(shape)} may be padded or flat. It is read as padded. "
                    f"Leave {option('lengths')} out to compare all of it."
                )
            return Ragged(Masked(side.tensor, np.arange(shape[1]) < self.lengths[:, None]), offsets)
        return Ragged(side.tensor, offsets) if flat else None


@dataclass(frozen=True, eq=False)
class Mask:
    keep: Array  # over the leading axes of a padded tensor, or over the tokens of a flat one
    offsets: Indices | None  # the sequences of all its positions

    def __str__(self) -> str:
        return f"{option('mask')} (of shape {list(self.keep.shape)}, keeping {np.count_nonzero(self.keep)})"

    def remove(self, side: Ragged, other_rank: int) -> Ragged | None:
        shape = side.tensor.shape
        if side.offsets is None and shape[: self.keep.ndim] == self.keep.shape:
            return Ragged(Masked(side.tensor, self.keep), self._kept_offsets(self.offsets))
        same_cuts = side.offsets is None or self.offsets is None or np.array_equal(side.offsets, self.offsets)
        if shape[:1] == (self.keep.size,) and same_cuts and not side.inner:
            offsets = self.offsets if side.offsets is None else side.offsets
            return Ragged(Masked(side.tensor, self.keep.ravel()), self._kept_offsets(offsets))
        if shape[:1] == (int(np.count_nonzero(self.keep)),):
            return Ragged(side.tensor, self._kept_offsets(self.offsets)) if side.offsets is None else side
        return None

    def _kept_offsets(self, offsets: Indices | None) -> Indices | None:
        if offsets is None:
            return None
        if self.keep.ndim > 1 and offsets is self.offsets:
            return offsets_of(np.count_nonzero(self.keep, axis=tuple(range(1, self.keep.ndim))))
        return offsets_of(self.keep.ravel())[offsets]


def read_padding(lengths: Ragged | None, mask: Ragged | None) -> list[Lengths | Mask]:
    """Read --lengths and --mask as the padding to remove, in order."""
    padding: list[Lengths | Mask] = []
    if lengths:
        values = _whole_numbers(lengths, option("lengths"), 2**40)
        if values.size != np.prod(values.shape[:1]):
            raise InputError(
                f"{option('lengths')} has the shape {list(values.shape)}.", "Give one length for each sequence."
            )
        padding.append(Lengths(values.astype(np.int64).ravel()))
    if mask:
        if padding and not (mask := padding[0].remove(mask, 0)):
            raise InputError(f"{option('mask')} does not fit {padding[0]}.", "Give one of the two.")
        keep = _whole_numbers(mask if padding else Ragged(mask.stacked()), option("mask"), 1).astype(bool, copy=False)
        if not keep.ndim:
            raise InputError(f"{option('mask')} is a single number.", "Give a 0 or a 1 for each position.")
        offsets = np.arange(len(keep) + 1) * np.prod(keep.shape[1:]) if keep.ndim > 1 else mask.offsets
        padding.append(Mask(keep, offsets))
    return padding


def _whole_numbers(source: Ragged, name: str, most: int) -> Array:
    values = np.asanyarray(source.tensor[whole(source.tensor.shape)])
    if values.dtype.kind not in "biuf" or np.ma.is_masked(values):
        raise InputError(f"{name} holds something other than numbers.", "Name an array or a column without nulls.")
    wrong = ~((values >= 0) & (values <= np.float64(most)))
    if values.dtype.kind == "f":
        wrong |= values != np.round(values)
    if wrong.any():
        wanted = "only 0 and 1" if most == 1 else "whole numbers, 0 or more"
        raise InputError(f"{name} holds {values.flat[int(wrong.argmax())]}.", f"It takes {wanted}.")
    return np.asarray(values)
