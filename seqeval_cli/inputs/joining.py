"""Join small batches into one, since a job has a cost for each batch whatever its size."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import reduce
from typing import TYPE_CHECKING

import numpy as np

from seqeval_cli.errors import InputError
from seqeval_cli.files.outputs.rows import Positions
from seqeval_cli.inputs.batch import Batch, combined, sharing_names
from seqeval_cli.lazy import lazy
from seqeval_cli.sequences import Indices, Sequences, SpanLists, offsets_of

if TYPE_CHECKING:
    import pyarrow as pa


class _Joined(Batch):
    """Small batches end to end. Each member keeps its pieces, and so places its own errors."""

    def __init__(self, members: Sequence[Batch]) -> None:
        super().__init__(members[0].plan, members[0].first, sum(map(len, members)))
        self._members, self.pieces = members, members[0].pieces
        self._offsets = offsets_of(np.concatenate([np.diff(member.offsets) for member in members]))
        self.rows_read = sum(member.rows_read for member in members)
        self.evidence = reduce(combined, (member.evidence for member in members))
        if any(member.unskipped is not None for member in members):
            self.unskipped = np.concatenate([member.numbers for member in members]) - self.first

    @property
    def offsets(self) -> Indices:
        return self._offsets

    @property
    def has_tokens(self) -> bool:
        return self._members[0].has_tokens

    @property
    def nbytes(self) -> int:
        return sum(member.nbytes for member in self._members)

    @lazy
    def columns(self) -> dict[str, Sequences]:
        named = sharing_names([member.named() for member in self._members], self.plan)
        return {role: Sequences.end_to_end([own[role] for own in named]) for role in named[0]}

    @lazy
    def spans(self) -> dict[str, SpanLists]:
        return {
            role: SpanLists.end_to_end([one.spans[role] for one in self._members]) for role in self._members[0].spans
        }

    @lazy
    def extents(self) -> dict[str, Sequences]:
        each = [member.extents for member in self._members]
        return {role: Sequences.end_to_end([own[role] for own in each]) for role in each[0]}

    @property
    def missing(self) -> dict[str, int]:
        each = [member.missing for member in self._members]
        return {role: sum(own[role] for own in each) for role in each[0]}

    @lazy
    def text(self) -> pa.Array | None:
        return _end_to_end([member.text for member in self._members])

    def tokens_of(self, role: str) -> pa.Array | None:
        return _end_to_end([member.tokens_of(role) for member in self._members])

    @lazy
    def fields(self) -> dict[str, pa.Array]:
        return {role: _end_to_end([one.fields[role] for one in self._members]) for role in self._members[0].fields}

    @lazy
    def tokens(self) -> pa.Array | None:
        return _end_to_end([member.tokens for member in self._members])

    @lazy
    def carried(self) -> pa.Table | None:
        return _end_to_end([member.carried for member in self._members])

    @property
    def positions(self) -> Positions:
        each = [member.positions for member in self._members]
        starts = offsets_of(np.array([one.size for one in each]))
        if all(one.kept is None for one in each):
            return replace(each[0], size=int(starts[-1]))
        kept = [np.arange(one.size) if one.kept is None else one.kept for one in each]
        return replace(each[0], size=int(starts[-1]), kept=np.concatenate(list(map(np.add, starts, kept))))

    def place(self, error: InputError, role: str, index: int) -> None:
        starts = offsets_of(np.array([len(member) for member in self._members[:-1]]))
        at = int(starts.searchsorted(index, side="right")) - 1
        self._members[at].place(error, role, index - int(starts[at]))


def gathered(batches: Iterable[Batch], enough: int) -> Iterator[Batch]:
    """Join neighbours until they have `enough` bytes. A batch of that size stays alone, which saves copying it."""
    group: list[Batch] = []
    size = 0

    def joined() -> Batch:
        return group[0] if len(group) == 1 else _Joined(group)

    for batch in batches:
        if group and (batch.nbytes >= enough or _likeness(batch) != _likeness(group[0])):
            yield joined()
            group, size = [], 0
        group.append(batch)
        size += batch.nbytes
        if size >= enough or batch.plan.inputs.apart:
            yield joined()
            group, size = [], 0
    if group:
        yield joined()


def _likeness(batch: Batch) -> list[object]:
    """List what batches must share to be joined. An error without a sequence then holds for each of them."""
    likeness: list[object] = [
        (role, stored.values.shape[1:], stored.values.dtype, one.padded and stored.offsets[1], naming)
        for role, one in batch.selections.items()
        for stored, naming in [(one.stored, role in one.piece.spelled or one.stored.names)]
    ]
    for piece in batch.pieces:
        carried = None if piece.carried is None else (piece.carried.schema, piece.carried.schema.metadata)
        likeness.append([(role, one.spans.located) for role, one in piece.spans.items()])
        likeness.append((carried, [(role, getattr(one, "type", None)) for role, one in piece.fields.items()]))
    return likeness


def _end_to_end(parts: list[pa.Array]) -> pa.Array:
    if any(part is None for part in parts):
        return None
    if isinstance(parts[0], np.ndarray):
        return np.concatenate(parts)
    import pyarrow as pa

    return pa.concat_tables(parts) if isinstance(parts[0], pa.Table) else pa.concat_arrays(parts)
