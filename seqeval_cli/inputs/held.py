"""An input that is read whole when the plan is made, and then streams in another order, or cut in other places."""

import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
import pyarrow as pa

from seqeval_cli.errors import InputError
from seqeval_cli.files.outputs.tables import in_usual_type
from seqeval_cli.files.pieces import Holding, Piece
from seqeval_cli.files.shards import Shard
from seqeval_cli.inputs.streams import Stream, cuts
from seqeval_cli.inputs.tags import with_shared_names
from seqeval_cli.resources import require_memory
from seqeval_cli.sequences import Indices, Sequences, SpanLists, offsets_of


def has_span_rows(stream: Stream) -> bool:
    return Holding.SPAN_ROWS in stream.holdings.values()


@dataclass(frozen=True, eq=False, kw_only=True)
class _Rearranged(Piece):
    """It remembers the row that each of its sequences came from."""

    whole: Piece
    rows: Indices  # or -1

    def place(self, index: int) -> tuple[str, int]:
        row = int(self.rows[index])
        return (self.label, self.first + index) if row < 0 else self.whole.place(row)

    def between(self, start: int, stop: int) -> Piece:
        return _remembering(super().between(start, stop), self.whole, self.rows[start:stop])


def _remembering(piece: Piece, whole: Piece, rows: Indices) -> Piece:
    return _Rearranged(**{one.name: getattr(piece, one.name) for one in fields(Piece)}, whole=whole, rows=rows)


class Whole:
    """All of a stream as one piece. A worker reads it for itself."""

    def __init__(self, stream: Stream) -> None:
        self.stream = stream
        self._piece: Piece | None = None
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return Whole, (self.stream,)

    @property
    def piece(self) -> Piece:
        with self._lock:
            self._piece = self._piece or self._read()
            return self._piece

    def _read(self) -> Piece:
        pieces, size, label = list[Piece](), 0, self.stream.source.label
        shards = {shard.file.label: shard for shard in self.stream.shards}
        for piece in self.stream.pieces_from(0):
            pieces.append(_with_shard(piece, self.stream, shards[piece.label]))
            size += _bytes_of(piece)
            what = f"Pairing the rows of {label}, which holds them all at once,"
            require_memory(2 * size, self.stream.options.max_memory, what, "Put them in gold's order instead.")
        return _end_to_end(pieces) if pieces else _nothing(self.stream)


@dataclass(frozen=True, kw_only=True)
class Held(Stream):
    """To tasks and resume records it is one shard, which needs all of its files."""

    whole: Whole
    offsets: Indices  # cut `rows` into sequences; without those, the tokens
    rows: Indices | None = None
    keys: Any = None  # the sequences' ids, where no other input has them

    @classmethod
    def of(cls, whole: Whole, **arrangement: Any) -> "Held":
        stream, (first, *others) = whole.stream, whole.stream.shards
        more = (*first.more, *(file for shard in others for file in (shard.file, *shard.more)))
        shard = replace(first, size=sum(one.size for one in stream.shards), more=more, first=0)
        own = {one.name: getattr(stream.with_shards([shard]), one.name) for one in fields(Stream)}
        return cls(**own, whole=whole, **arrangement)

    def with_shards(self, shards: Sequence[Shard]) -> Stream:
        return self

    def count(self, shard: Shard) -> int:
        return len(self.offsets) - 1

    def pieces(self, shard: Shard, first: int = 0, skip: int = 0) -> Iterator[Piece]:
        whole, size = self.whole.piece, self.options.batch_bytes
        units = self.offsets + np.arange(len(self.offsets))  # an empty sequence counts too
        for start, stop in cuts(units, size * int(units[-1]) // max(1, _bytes_of(whole)), skip):
            edges = self.offsets[start : stop + 1]
            if self.rows is None:
                yield _recut(whole, edges, start)
            else:
                yield self._gathered(whole, self.rows[edges[0] : edges[-1]], edges - edges[0], start)

    def _gathered(self, whole: Piece, rows: Indices, edges: Indices, first: int) -> Piece:
        """Sequences that each consist of some rows: one, none, or one for each span."""
        lacking, count = edges[1:] == edges[:-1], len(edges) - 1
        heads = np.where(lacking, -1, np.append(rows, -1)[edges[:-1]])

        def taken(column: Any) -> Any:
            found = column.take(rows)
            return replace(found, offsets=found.offsets[edges])

        spans = {role: taken(column) for role, column in whole.spans.items()}
        for role, column in whole.spans.items():
            nulls = None if column.lacking is None else column.lacking[heads] & ~lacking
            spans[role] = replace(spans[role], lacking=nulls)
        indices = pa.array(heads, mask=lacking)
        own = {role: one.take(indices) for role, one in whole.fields.items() if role not in ("id", "key")}
        piece = Piece(
            self.source.label if has_span_rows(self) and whole.origins[1:] else whole.label,
            first,
            count,
            {role: taken(column) for role, column in whole.tokens.items()},
            whole.spelled,
            own if self.keys is None else own | {"id": self.keys[first : first + count]},
            lines=None if whole.lines is None else taken(whole.lines),
            spans=spans,
            absent=lacking if lacking.any() and not has_span_rows(self) else None,
        )
        return piece if has_span_rows(self) else _remembering(piece, whole, heads)


def _recut(whole: Piece, edges: Indices, first: int) -> Piece:
    """Its one sequence, cut at these offsets."""
    offsets, span = edges - edges[0], slice(int(edges[0]), int(edges[-1]))

    def cut(column: Sequences) -> Sequences:
        return replace(column, values=column.values[span], offsets=offsets)

    own = {}
    if "tokens" in whole.fields:
        own["tokens"] = pa.ListArray.from_arrays(pa.array(offsets, pa.int32()), whole.fields["tokens"].flatten()[span])
    tokens = {role: cut(column) for role, column in whole.tokens.items()}
    return Piece(
        whole.label, first, len(offsets) - 1, tokens, whole.spelled, own, lines=whole.lines and cut(whole.lines)
    )


def _with_shard(piece: Piece, stream: Stream, shard: Shard) -> Piece:
    """For --by shard: once gold's rows are gathered into sequences, their files are no longer known."""
    asked = any(one.role == "by" and str(one.name).lower() == "shard" for one in stream.wanted)
    if not asked or "gold" not in stream.roles or "by" in piece.fields or len(stream.shards) == 1:
        return piece
    return replace(piece, fields=piece.fields | {"by": pa.repeat(shard.relative, piece.count)})


def _bytes_of(piece: Piece) -> int:
    columns: list[Any] = [*(one.values for one in piece.tokens.values()), *piece.spans.values(), *piece.fields.values()]
    return 8 * piece.count + sum(int(column.nbytes) for column in columns)


def _nothing(stream: Stream) -> Piece:
    """An extractor that found nothing may write no rows at all."""
    none, edge = np.zeros(0, np.int64), np.zeros(1, np.int64)
    spans = {role: SpanLists.empty(0) for role in stream.holdings}
    tokens = {role: Sequences(none, edge, ()) for role in stream.roles if role not in spans}
    return Piece(stream.source.label, 0, 0, tokens, frozenset(tokens), {"key": pa.array([], pa.string())}, spans=spans)


def _end_to_end(pieces: list[Piece]) -> Piece:
    first, starts = pieces[0], offsets_of(np.array([piece.count for piece in pieces]))
    if len(pieces) == 1:
        return first
    for piece in pieces:
        if piece.spelled != first.spelled or _numbering(piece) != _numbering(first):
            message = f"does not write its tags as {first.label} does, so their rows cannot be paired together."
            raise InputError(message, file=piece.label)

    def joined(columns: list[Sequences]) -> Sequences:
        return Sequences.end_to_end(with_shared_names(columns))

    def column(role: str) -> Any:
        own = [in_usual_type(piece.fields[role]) for piece in pieces]
        return pa.concat_arrays(own if len({one.type for one in own}) == 1 else [one.cast(pa.string()) for one in own])

    lines = [piece.lines for piece in pieces if piece.lines is not None]
    return Piece(
        first.label,
        0,
        int(starts[-1]),
        {role: joined([piece.tokens[role] for piece in pieces]) for role in first.tokens},
        first.spelled,
        {role: column(role) for role in first.fields if all(role in piece.fields for piece in pieces)},
        lines=joined(lines) if len(lines) == len(pieces) else None,
        origins=tuple((one.label, int(at)) for one, at in zip(pieces, starts, strict=False) if not one.first),
        spans={role: SpanLists.end_to_end([piece.spans[role] for piece in pieces]) for role in first.spans},
    )


def _numbering(piece: Piece) -> list[Any]:
    return [column.names for role, column in piece.tokens.items() if role not in piece.spelled]
