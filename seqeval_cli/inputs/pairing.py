"""Put an input's rows in gold's order where their own does not tell: by id, name or number, or by gold's lengths.

Such an input is read into memory when the plan is made, and streams from there.
"""

import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, fields, replace
from typing import Self, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqeval_cli.doubts import doubt
from seqeval_cli.errors import InputError, option, warn
from seqeval_cli.files.dataset import document_keys
from seqeval_cli.files.formats.columns import in_usual_type
from seqeval_cli.files.formats.spans import MAX_SPANS
from seqeval_cli.files.pieces import Holding, Kind, Piece
from seqeval_cli.files.sources import Shard
from seqeval_cli.inputs import Inputs
from seqeval_cli.inputs.streams import Form, Stream, cuts, skipped_rows, whole_numbers
from seqeval_cli.inputs.tags import ignored_positions, with_shared_names
from seqeval_cli.resources import require_memory
from seqeval_cli.sequences import Array, Indices, Sequences, SpanLists, first_of, offsets_of

Ragged = TypeVar("Ragged", Sequences, SpanLists)


def has_span_rows(stream: Stream) -> bool:
    return Holding.SPAN_ROWS in stream.holdings.values()


class Whole:
    """All of a stream as one piece. A worker reads it for itself."""

    def __init__(self, stream: Stream) -> None:
        self.stream = stream
        self._piece: Piece | None = None
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[type["Whole"], tuple[Stream]]:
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
        return end_to_end(pieces) if pieces else _nothing(self.stream)


@dataclass(frozen=True, kw_only=True)
class InMemory(Stream):
    """To tasks and resume records it is one shard, which needs all of its files."""

    whole: Whole
    offsets: Indices  # cut `rows` into sequences; without those, the tokens
    rows: Indices | None = None
    keys: pa.Array | None = None  # the sequences' ids, where no other input has them
    order: pa.Array | None = None  # the keys by which its rows were put in order

    @classmethod
    def of(cls, whole: Whole, offsets: Indices, rows: Indices | None = None) -> "InMemory":
        stream, (first, *others) = whole.stream, whole.stream.shards
        more = (*first.more, *(file for shard in others for file in (shard.file, *shard.more)))
        shard = replace(first, size=sum(one.size for one in stream.shards), more=more, first=0)
        own = {one.name: getattr(stream.with_shards([shard]), one.name) for one in fields(Stream)}
        return cls(**own, whole=whole, offsets=offsets, rows=rows)

    def with_shards(self, shards: Sequence[Shard]) -> Self:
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

        def taken(column: Ragged) -> Ragged:
            found = column.take(rows)
            return replace(found, offsets=found.offsets[edges])

        spans = {role: taken(column) for role, column in whole.spans.items()}
        indices = pa.array(heads, mask=lacking)
        for role, column in whole.spans.items():
            nulls = None if column.lacking is None else column.lacking[heads] & ~lacking
            replies = None if column.replies is None else column.replies.take(indices)
            spans[role] = replace(spans[role], lacking=nulls, replies=replies)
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
        return piece if has_span_rows(self) else replace(piece, taken_from=(whole, heads))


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
    columns: list[pa.Array] = [
        *(one.values for one in piece.tokens.values()),
        *piece.spans.values(),
        *piece.fields.values(),
    ]
    return 8 * piece.count + sum(int(column.nbytes) for column in columns)


def _nothing(stream: Stream) -> Piece:
    """An extractor that found nothing may write no rows at all."""
    none, edge = np.zeros(0, np.int64), np.zeros(1, np.int64)
    spans = {role: SpanLists.empty(0) for role in stream.holdings}
    tokens = {role: Sequences(none, edge, ()) for role in stream.roles if role not in spans}
    return Piece(stream.source.label, 0, 0, tokens, frozenset(tokens), {"key": pa.array([], pa.string())}, spans=spans)


def end_to_end(pieces: list[Piece]) -> Piece:
    """Join pieces of one source."""
    first, starts = pieces[0], offsets_of(np.array([piece.count for piece in pieces]))
    if len(pieces) == 1:
        return first
    # A shard of empty sequences may not say how it would write tags.
    first, *others = [piece for piece in pieces if any(one.tokens for one in piece.tokens.values())] or [first]
    for piece in others:
        if piece.spelled != first.spelled or _numbering(piece) != _numbering(first):
            message = f"does not write its tags as {first.label} does, so their rows cannot be taken together."
            raise InputError(message, file=piece.label)

    def joined(columns: list[Sequences]) -> Sequences:
        return Sequences.end_to_end(with_shared_names(columns))

    def column(role: str) -> pa.Array:
        own = [in_usual_type(piece.fields[role]) for piece in pieces]
        return pa.concat_arrays(own if len({one.type for one in own}) == 1 else [one.cast(pa.string()) for one in own])

    lines = [piece.lines for piece in pieces if piece.lines is not None]
    return Piece(
        pieces[0].label,
        0,
        int(starts[-1]),
        {role: joined([piece.tokens[role] for piece in pieces]) for role in first.tokens},
        first.spelled,
        {role: column(role) for role in first.fields if all(role in piece.fields for piece in pieces)},
        None if first.carried is None else pa.concat_batches([piece.carried for piece in pieces]),
        lines=joined(lines) if len(lines) == len(pieces) else None,
        origins=tuple(
            (label, int(at) + row)
            for one, at in zip(pieces, starts, strict=False)
            if not one.first
            for label, row in one.origins or [(one.label, 0)]
        ),
        spans={role: SpanLists.end_to_end([piece.spans[role] for piece in pieces]) for role in first.spans},
    )


def _numbering(piece: Piece) -> list[tuple[str, ...] | None]:
    return [column.names for role, column in piece.tokens.items() if role not in piece.spelled]


def paired(streams: list[Stream], inputs: Inputs) -> list[Stream]:
    """The same streams, all in the order of gold's sequences. The one that gives that order comes first."""
    sides = sorted((one for one in streams if _is_side(one, inputs)), key=lambda one: "gold" not in one.roles)
    bounds = [one for one in streams if one.role in ("lod", "lengths")]
    reference = next((one for one in sides + bounds if not has_span_rows(one) and one.form is not Form.FLAT), None)
    by_key = [one for one in sides if one is not reference and _needs_pairing(one, reference, inputs)]
    if inputs.allow_missing and not inputs.join and not by_key:
        hint = f"Give {option('id', 'COLUMN')} and {option('join', True)}."
        raise InputError(f"{option('allow_missing', True)} is for rows that are paired by id or name.", hint)
    if not by_key and not inputs.join:
        return streams
    if reference is None and (flat := next((one for one in sides if one.form is Form.FLAT), None)):
        raise InputError(
            "is a flat array, whose sequences are unknown.",
            f"Give {option('lod')} or {option('lengths')}.",
            file=str(flat.source),
        )
    wholes = [Whole(one) for one in by_key]
    keys, skipped = (_keys_seen(wholes), None) if reference is None else _keys_of(reference, inputs, wholes)
    ordered = {id(whole.stream): _in_order(whole, keys, skipped, reference, inputs) for whole in wholes}
    first = reference or replace(ordered[id(by_key[0])], keys=keys if inputs.reading.id or inputs.carry else None)
    return [first, *(ordered.get(id(one), one) for one in streams if one is not (reference or by_key[0]))]


def _is_side(stream: Stream, inputs: Inputs) -> bool:
    return any(column.role in stream.roles for column in inputs.columns)


def _is_numbered(whole: Whole) -> bool:
    """Whether it has a row for each span, whose key is the number of the sequence."""
    return has_span_rows(whole.stream) and "id" not in whole.piece.fields


def _needs_pairing(stream: Stream, reference: Stream | None, inputs: Inputs) -> bool:
    if inputs.join or has_span_rows(stream) or reference is None:
        return True
    lone_documents = all(one.format.one_document and not one.source.folder for one in (stream, reference))
    return stream.format.names_rows and reference.format.names_rows and not lone_documents


def _require_table(stream: Stream) -> None:
    if stream.form is not Form.TABLE:
        raise InputError("is an array, which has no ids to pair rows by.", file=str(stream.source))


def _keys_in(piece: Piece, stream: Stream) -> pa.Array:
    """As text, so that 7 and "7" are one id."""
    if (keys := piece.fields.get("key", piece.fields.get("id"))) is None:
        hint = f"Pairing rows by id needs {option('id', 'COLUMN')}, and that column in gold and in every prediction."
        raise InputError("has no ids.", hint, file=str(stream.source))
    if keys.null_count:
        index = first_of(keys.is_null().to_numpy(zero_copy_only=False))
        raise _error(piece, stream, index, "its id is null.", "A row can be paired only by an id of its own.")
    return keys.cast(pa.large_string())


def _error(piece: Piece, stream: Stream, index: int, message: str, hint: str) -> InputError:
    """About one row, which is a sequence or a span."""
    label, row = piece.place(index)
    if has_span_rows(stream):
        return InputError(message, hint, file=f"{label}, row {row + 1}")
    return InputError(message, hint, file=label, sequence=row)


def _numbers(count: int) -> pa.Array:
    return pa.array(np.arange(count)).cast(pa.large_string())


def _keys_of(reference: Stream, inputs: Inputs, wholes: list[Whole]) -> tuple[pa.Array, Array | None]:
    """Give each row's key, and mark the rows that are skipped, which need no prediction and may repeat an id."""
    if not inputs.join and all(map(_is_numbered, wholes)):
        return _numbers(sum(map(reference.count, reference.shards))), None
    _require_table(reference)
    if all(reference.format_of(shard).one_document for shard in reference.shards):
        keys = document_keys(reference.shards).cast(pa.large_string())  # without reading them
        _require_once(keys, lambda index: (str(reference.source), index))
        return keys, None
    needed = tuple(one for one in reference.wanted if one.kind not in (Kind.TOKENS, Kind.TEXT))
    found, marks = [pa.array([], pa.large_string())], [np.zeros(0, bool)]
    for piece in replace(reference, wanted=needed, carry=False).pieces_from(0):
        found.append(_keys_in(piece, reference))
        marks.append(np.zeros(piece.count, bool) if (own := skipped_rows(piece)) is None else own)
    keys, skipped = pa.concat_arrays(found), np.concatenate(marks)
    rows = np.flatnonzero(~skipped)
    _require_once(keys.take(rows), lambda index: (str(reference.source), int(rows[index])))
    if skipped.any():
        keys = pc.if_else(pc.and_(skipped, pc.is_in(keys, keys.take(rows))), None, keys)
    return keys, skipped


def _keys_seen(wholes: list[Whole]) -> pa.Array:
    """Where every side has a row for each span."""
    filled = [whole for whole in wholes if whole.piece.count]
    if (numbered := list(filter(_is_numbered, filled))) and len(numbered) < len(filled):
        hint = f"Give every table the column of {option('id')}, or leave out {option('id')}."
        raise InputError("numbers its sequences, and another input has ids.", hint, file=str(numbered[0].stream.source))
    each = [_keys_in(whole.piece, whole.stream) for whole in wholes]
    for whole, own in zip(wholes[1:], each[1:], strict=True):
        if len(own) and len(each[0]) and not pc.is_in(own, each[0]).true_count:
            finding = (
                f"shares no key with {wholes[0].stream.source}: its first is {own[0].as_py()!r}, "
                f"and that one's is {each[0][0].as_py()!r}. So no span could be right."
            )
            cure = f"Write the keys alike, or name the right column with {option('id')}."
            doubt("ids", finding, cure, file=str(whole.stream.source))
    keys = pa.concat_arrays(each).unique()
    if all(pa.types.is_integer(whole.piece.fields["key"].type) for whole in filled):
        return keys.take(pc.sort_indices(keys.cast(pa.int64())))
    return keys


def _require_once(keys: pa.Array, place: Callable[[int], tuple[str, int]]) -> None:
    codes = keys.dictionary_encode().indices.to_numpy()
    if (again := codes != np.arange(len(codes))).any():
        index = first_of(again)
        (label, row), (other, before) = place(index), place(int(codes[index]))
        where = "" if other == label else f"{other}, "
        message = f"the id {keys[index].as_py()!r} repeats that of {where}sequence {before}."
        raise InputError(message, "Rows can be paired only by ids that occur once.", file=label, sequence=row)


def _in_order(
    whole: Whole, keys: pa.Array, skipped: Array | None, reference: Stream | None, inputs: Inputs
) -> InMemory:
    stream, against = whole.stream, reference and reference.source
    _require_table(stream)
    own = _keys_in(whole.piece, stream)
    if not has_span_rows(stream):
        _require_once(own, whole.piece.place)
    numbered = reference is not None and _is_numbered(whole)  # a number is no id, even where ids are numbers
    found = pc.index_in(own, value_set=_numbers(len(keys)) if numbered else keys)
    if found.null_count:
        index = first_of(found.is_null().to_numpy(zero_copy_only=False))
        key = f"sequence {own[index].as_py()}" if numbered else f"the id {own[index].as_py()!r}"
        hint = f"Its {len(keys):,} sequences are numbered from 0." if numbered else "Are they of the same corpus?"
        raise _error(whole.piece, stream, index, f"is for {key}, which {against} does not have.", hint)
    sequences = found.to_numpy()
    counts = np.bincount(sequences, minlength=len(keys))
    if counts.max(initial=0) > MAX_SPANS:
        message = f"has {counts.max():,} spans in one sequence, and the limit is {MAX_SPANS:,}."
        raise InputError(message, file=str(stream.source), sequence=int(counts.argmax()))
    lacking = counts == 0 if skipped is None else (counts == 0) & ~skipped
    if not (has_span_rows(stream) or inputs.allow_missing) and lacking.any():
        more = f", nor for {others:,} more" if (others := int(lacking.sum()) - 1) else ""
        message = f"has nothing for the id {keys[first_of(lacking)].as_py()!r} of {against}{more}."
        hint = f"To count those as predicting nothing, give {option('allow_missing', True)}."
        raise InputError(message, hint, file=str(stream.source))
    return replace(InMemory.of(whole, offsets_of(counts), np.argsort(sequences, kind="stable")), order=keys)


def with_sequences_of(gold: Stream, pred: Stream, bounds: Stream | None, inputs: Inputs) -> Stream:
    """Cut a CoNLL prediction without blank lines as gold is cut, if it has as many tokens."""
    first = next(pred.pieces_from(0), None)
    if first is None or first.count > 1 or pred.count(pred.shards[0]) > 1:
        return pred
    tokens = next(iter(first.tokens.values())).tokens
    fitting = (lengths for lengths in _gold_lengths(gold, bounds, inputs) if lengths.sum() == tokens)
    if (lengths := next(fitting, None)) is None or len(lengths) < 2:
        return pred
    warn(f"{pred.source} has no blank lines, so it is cut into the {len(lengths):,} sequences of {gold.source}.")
    return InMemory.of(Whole(pred), offsets=offsets_of(lengths))


def _gold_lengths(gold: Stream, bounds: Stream | None, inputs: Inputs) -> list[Indices]:
    """As they are stored, and less the ignored positions."""
    if bounds:
        return [np.concatenate([whole_numbers(piece, "lengths") for piece in bounds.pieces_from(0)])]
    if gold.form is Form.FLAT or gold.holdings:
        return []
    given = next(column.tags for column in inputs.columns if column.role == "gold")
    stored, kept = [np.zeros(0, np.int64)], [np.zeros(0, np.int64)]
    for piece in replace(gold, carry=False).pieces_from(0):
        column = piece.tokens["gold"]
        ignored = ignored_positions(column, "gold" in piece.spelled, given, inputs.reading)
        stored.append(column.lengths)
        kept.append(column.lengths - np.diff(np.flatnonzero(ignored).searchsorted(column.offsets)))
    return [np.concatenate(stored), np.concatenate(kept)]
