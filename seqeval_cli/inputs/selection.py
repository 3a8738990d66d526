"""The positions of one input that count, and where they lay before the others were removed."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from seqeval_cli.files.pieces import Piece
from seqeval_cli.sequences import Indices, Sequences, offsets_of, runs


@dataclass(frozen=True, eq=False)
class Selection:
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

    def within(self, offsets: Indices) -> Indices:
        """Those offsets, but with no tokens for the sequences that this input lacks."""
        absent = self.piece.absent
        return offsets if absent is None else offsets_of(np.where(absent, 0, np.diff(offsets)))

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
        lengths, stored = np.diff(column.offsets.to_numpy()), self.stored.lengths
        nulls = column.is_null().to_numpy(zero_copy_only=False)
        if (fits := (lengths == stored) & ~nulls).all():
            return pa.ListArray.from_arrays(pa.array(self.offsets, pa.int32()), column.flatten().take(self.kept))
        if not (fits | (vacant := nulls | (lengths == 0))).all() or vacant.all():
            return column
        # A null or empty row has no positions to remove, and must not keep the other rows from losing theirs.
        present = np.repeat(fits, stored)
        kept = (np.cumsum(present) - 1)[self.kept[present[self.kept]]]
        offsets = pa.array(offsets_of(np.where(fits, self.lengths, 0)), pa.int32())
        return pa.ListArray.from_arrays(offsets, column.flatten().take(kept), mask=pa.array(nulls))

    def line(self, sequence: int, token: int | None) -> int | None:
        position = int(self.offsets[sequence]) + (token or 0)
        if self.piece.lines is None or position >= self.offsets[sequence + 1]:
            return None
        return int(self.piece.lines.values[position if self.kept is None else self.kept[position]])
