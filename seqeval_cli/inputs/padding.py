"""Removing padding and ignored positions from an input, while remembering where the rest lay."""

import re
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from seqeval_cli.files.pieces import Piece
from seqeval_cli.sequences import Array, Indices, Sequences, offsets_of, runs


def spelled_id(name: str) -> int | None:
    """The id that a text format writes so. pandas adds .0 in a column that has a gap."""
    found = re.fullmatch(r"(-?[0-9]{1,9})(\.0)?", name)
    return int(found[1]) if found else None


def ignored_positions(gold: Sequences, spelled: bool, ignore_id: int) -> Array:
    if spelled:  # text formats spell ids too
        codes = [code for code, name in enumerate(gold.names or ()) if spelled_id(name) == ignore_id]
        return np.isin(gold.values, codes).reshape(-1) if codes else np.zeros(0, bool)
    return np.asarray(gold.values == ignore_id).reshape(-1)


@dataclass(frozen=True, eq=False)
class Selection:
    """The positions of one input that count."""

    piece: Piece
    role: str
    offsets: Indices
    kept: Indices | None = None  # among the piece's own positions; None for all
    padded: bool = False

    @property
    def stored(self) -> Sequences:
        return self.piece.tokens[self.role]

    @property
    def lengths(self) -> Indices:
        return np.diff(self.offsets)

    def sequences(self) -> Sequences:
        if self.kept is None:
            return self.stored
        return Sequences(self.stored.values.take(self.kept, axis=0), self.offsets, self.stored.names)

    def keeping(self, positions: Indices, offsets: Indices) -> "Selection":
        return replace(self, offsets=offsets, kept=positions if self.kept is None else self.kept[positions])

    def trimmed(self, offsets: Indices) -> "Selection":
        """Only the start of each sequence."""
        return self.keeping(runs(self.offsets[:-1], offsets), offsets)

    def applied_to(self, column: Any) -> Any:
        """An Arrow column of the same piece, less the removed positions if it has a value for each token."""
        import pyarrow as pa

        if self.kept is None or not pa.types.is_list(column.type):
            return column
        if not np.array_equal(np.diff(column.offsets.to_numpy()), self.stored.lengths) or column.null_count:
            return column
        return pa.ListArray.from_arrays(pa.array(self.offsets, pa.int32()), column.flatten().take(self.kept))

    def line(self, sequence: int, token: int | None) -> int | None:
        position = int(self.offsets[sequence]) + (token or 0)
        if self.piece.lines is None or position >= self.offsets[sequence + 1]:
            return None
        return int(self.piece.lines.values[position if self.kept is None else self.kept[position]])


@dataclass(frozen=True, eq=False)
class Removal:
    """The positions that a mask, or gold's ignored ids, take out of every input."""

    keep: Array
    offsets: Indices

    @cached_property
    def positions(self) -> Indices:
        return np.flatnonzero(self.keep)

    @cached_property
    def kept_offsets(self) -> Indices:
        return np.searchsorted(self.positions, self.offsets)

    @cached_property
    def reach(self) -> Indices:
        """How long each sequence must be to hold its last kept position."""
        lengths = np.diff(self.kept_offsets)
        last = np.concatenate([[0], self.positions + 1])[self.kept_offsets[1:]]
        return np.where(lengths > 0, last - self.offsets[:-1], 0)

    @property
    def has_holes(self) -> bool:
        return not np.array_equal(offsets_of(self.reach), self.kept_offsets)

    def misfits(self, selection: Selection, *, may_overhang: bool) -> Array:
        """For each sequence, whether its positions cannot be these. Trailing padding need not be there."""
        lengths = selection.lengths
        return np.asarray((lengths < self.reach) | ((lengths > np.diff(self.offsets)) & (not may_overhang)))

    def applied_to(self, selection: Selection) -> Selection:
        positions = self.positions
        if not np.array_equal(selection.offsets, self.offsets):
            positions = positions + np.repeat(selection.offsets[:-1] - self.offsets[:-1], np.diff(self.kept_offsets))
        return selection.keeping(positions, self.kept_offsets)
