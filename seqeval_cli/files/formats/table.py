"""What every format of rows shares: how its batches become pieces."""

import itertools
from abc import abstractmethod
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from seqeval_cli.errors import InputError, warn
from seqeval_cli.files.formats.cells import Decoder, class_labels, decode_span_rows, decode_spans
from seqeval_cli.files.formats.choice import Choice, choose, group_keys
from seqeval_cli.files.formats.columns import Place, joined
from seqeval_cli.files.formats.grouping import grouped
from seqeval_cli.files.formats.header import Header
from seqeval_cli.files.pieces import ORDER, TAGS, Holding, Kind, Piece, Wanted, listed
from seqeval_cli.sequences import Sequences, SpanLists, first_of


class Table(Header):
    """A file of rows, of which only the header has been read.

    A format gives `schema` and `batches`. One that finds its columns in its own way, as CoNLL does, gives `holding`
    and `pieces` too.
    """

    spare: Collection[str] = ()  # columns that only serve a warning: where their values mix kinds, they may be null

    @abstractmethod
    def batches(
        self, columns: Sequence[str], *, tags: Collection[str] = (), text: Collection[str] = (), skip: int = 0
    ) -> Iterator[Any]:
        """These columns, in this order, from row `skip`, as record batches of about `batch_bytes`, none empty.

        Strings among `tags` may come as dictionaries. A format without types leaves `tags` and `text` as strings.
        """

    def span_batches(
        self, columns: Sequence[str], spans: Collection[str], *, tags: Collection[str], text: Collection[str], skip: int
    ) -> Iterator[Any]:
        """As `batches`, where some columns are for `decode_spans`. Their types may change from batch to batch."""
        return self.batches(columns, tags=[*tags, *spans], text=text, skip=skip)

    def holding(self, wanted: Sequence[Wanted]) -> dict[str, Holding] | None:
        if not self.columns:
            return None
        if self.rows != 0:
            return choose(self, wanted).holding
        try:  # an empty shard need have no useful columns, but a table of no spans is a prediction
            found = choose(self, wanted).holding
        except InputError:
            return None
        return found if Holding.SPAN_ROWS in found.values() else None

    def pieces(
        self, wanted: Sequence[Wanted], carry: bool = False, skip: int = 0, more: Iterable["Table"] = ()
    ) -> Iterator[Piece]:
        """Pieces from sequence `skip` or earlier. The rows of `more` tables are read as this one's."""
        return _table_pieces(itertools.chain([self], more), wanted, carry, skip)

    def count_sequences(self, more: Sequence["Table"] = ()) -> int:
        if more or group_keys(self, required=False):
            return sum(piece.count for piece in self.pieces([], more=more))
        first = self.columns[:1]
        return sum(map(len, self.batches(first, text=first))) if self.rows is None else self.rows


def skipping(batches: Iterable[Any], rows: int) -> Iterator[Any]:
    for batch in batches:
        if rows < len(batch):
            yield batch.slice(rows) if rows else batch
        rows = max(0, rows - len(batch))


def evened(batches: Iterable[Any], size: int) -> Iterator[Any]:
    """Join small batches and cut large ones, so that the cost of a batch does not depend on the file's writer."""
    small: list[Any] = []
    held = 0
    for batch in batches:
        if not len(batch):
            continue
        own = batch.get_total_buffer_size()
        if own > size // 4:
            own = batch.nbytes  # dearer, but not misled by buffers that are shared
        if small and (own > size // 4 or held + own > size):
            yield joined(small)
            small, held = [], 0
        if own <= size // 4:
            small.append(batch)
            held += own
        elif own <= 2 * size:
            yield batch
        else:
            step = max(1, len(batch) * size // own)
            yield from (batch.slice(start, step) for start in range(0, len(batch), step))
    if small:
        yield joined(small)


def _batches(table: Table, choice: Choice, skip: int) -> Iterator[Any]:
    spans = [column for column in choice.spans.values() if column]
    columns = list(
        dict.fromkeys([*(choice.carried or ()), *choice.roles.values(), *choice.keys, *spans, *choice.parts])
    )
    text = [*choice.named(*TAGS, Kind.TOKENS, Kind.TEXT), *choice.parts]
    text += [key for key in choice.keys if key not in choice.named(Kind.FIELD)]
    tags = [column for column in choice.named(*TAGS) if column not in (choice.carried or ())]
    needed = {name for one, name in choice.roles.items() if one.role != ORDER}
    table.spare = set(choice.roles.values()) - needed
    tags += table.spare  # whose whole numbers are trusted without a pass over the file
    if spans:
        return table.span_batches(columns, spans, tags=tags, text=text, skip=skip)
    return table.batches(columns or table.columns[:1], tags=tags, text=text, skip=skip)


def sequence_keys(table: Table, wanted: Sequence[Wanted]) -> list[str]:
    """The columns that group its rows into sequences; none where each row is one."""
    return choose(table, wanted).keys


def _warn_of_alternatives(table: Table) -> None:
    if len(next(table.batches(["rank"]))[0].unique()) > 1:
        warn(
            f"{table.file.label} has several paths for a sequence, as --top-k writes, and each counts as a "
            "sequence. For the best paths' score, decode without --top-k, or give --by rank."
        )


def _table_pieces(tables: Iterable[Table], wanted: Sequence[Wanted], carry: bool, skip: int) -> Iterator[Piece]:
    choices = ((table, choose(table, wanted, carry)) for table in tables if table.rows != 0 and table.columns)
    if (leading := next(choices, None)) is None:
        return
    table, choice = leading
    if choice.parts and not any(one.role == "key" for one in choice.roles):
        hint = (
            f"Give --id with the column that says whose span it is: there are {listed(table.columns)}. "
            "If each row is a token, give --group-by with that column."
        )
        raise InputError("has a row for each span, but no column 'sequence'.", hint)
    first = 0 if choice.keys else skip
    batches = _chained(table, choice, choices, first)
    if choice.keys:
        options, fields = table.options, choice.named(Kind.FIELD)
        batches = grouped(batches, choice.keys, fields, table.file.label, options.batch_bytes, options.max_memory)
    if choice.named(Kind.PRED) and {"sequence", "rank"} <= set(table.columns):
        _warn_of_alternatives(table)
    yield from _of_one_form(_of_one_width(_pieces(table, choice, batches, first)))


def _chained(table: Table, choice: Choice, others: Iterator[tuple[Table, Choice]], skip: int) -> Iterator[Any]:
    schema = None
    for each, own in itertools.chain([(table, choice)], others):
        for batch in _batches(each, own, skip if each is table else 0):
            schema = schema or batch.schema
            if each is not table and not batch.schema.equals(schema):
                try:
                    batch = batch.select(schema.names).cast(schema)
                except (KeyError, pa.ArrowException) as error:
                    message = f"its columns do not match those of {table.file.label}: {error}."
                    raise InputError(message, file=each.file.label) from error
            yield batch


def _suggests_padding(table: Table, choice: Choice) -> bool:
    types = [table.type_of(name, True) for name in choice.named(*TAGS) if not choice.keys]
    fixed = any(isinstance(kind, pa.FixedSizeListType | pa.FixedShapeTensorType) for kind in types)
    return fixed or any(name.lower().endswith("mask") for name in table.columns)


def _pieces(table: Table, choice: Choice, batches: Iterator[Any], first: int) -> Iterator[Piece]:
    labels, suggests_padding = class_labels(table.metadata), _suggests_padding(table, choice)
    label = table.file.label
    decoders = {
        one: Decoder(
            name, one.kind, label, labels.get(name, ()), complete=one.kind is Kind.NUMBERS and one.role != "mask"
        )
        for one, name in choice.roles.items()
    }
    for batch in batches:
        tokens, fields = {}, {}
        for one, name in choice.roles.items():
            if isinstance(decoded := decoders[one](batch[name], first), Sequences):
                tokens[one.role] = decoded
            else:
                fields[one.role] = decoded
        spelled = [one.role for one, decoder in decoders.items() if decoder.spelled]
        carried = None
        if choice.carried is not None:
            described = {b"huggingface": table.metadata} if table.metadata and not choice.keys else None
            carried = batch.select(choice.carried).replace_schema_metadata(described)
        spans = {one.role: _spans(batch, name, choice, labels, first) for one, name in choice.spans.items()}
        _warn_of_tags(table, [name for own in spans.values() for name in own.spans.names], bool(choice.parts))
        piece = Piece(table.file.label, first, len(batch), tokens, frozenset(spelled), fields, carried, spans=spans)
        yield replace(piece, suggests_padding=True) if suggests_padding else piece
        first += len(batch)


def _spans(batch: Any, name: str | None, choice: Choice, labels: dict[str, tuple[str, ...]], first: int) -> SpanLists:
    if choice.parts:
        return decode_span_rows({part: batch[part] for part in choice.parts}, first, labels)
    column = pa.nulls(len(batch)) if name is None else batch[name]
    return decode_spans(column, Place(name, first), labels.get(name or "", ()), choice.carried is not None)


def _warn_of_tags(table: Table, types: list[str], in_rows: bool) -> None:
    """A table of tokens may have their offsets too."""
    if ("O" in types) + any(name[:2] == "B-" for name in types) + any(name[:2] == "I-" for name in types) > 1:
        hint = " If each row is a token, give --group-by with the column that tells the sequences apart." * in_rows
        warn(f"{table.file.label} is read as spans, but their types look like tags (O, B-, I-).{hint}")


def _of_one_form(pieces: Iterator[Piece]) -> Iterator[Piece]:
    """Spans have offsets or none do, wherever the batches are cut."""
    placed: dict[str, bool] = {}
    for piece in pieces:
        for role, spans in piece.spans.items():
            own = spans.spans.located
            if len(spans.spans) and placed.setdefault(role, own) != own:
                message = f"has spans {'with' if own else 'without'} offsets, unlike the sequences before it."
                sequence = piece.first + first_of(spans.lengths > 0)
                raise InputError(message, "Give every span a start and an end, or none.", sequence=sequence)
        yield piece


def _of_one_width(pieces: Iterator[Piece]) -> Iterator[Piece]:
    """Lists say how wide their vectors are only by having some, so a piece with none waits for one that has."""
    shapes: dict[str, tuple[int, ...]] = {}
    waiting: list[Piece] = []
    for piece in pieces:
        vectors = {role: column for role, column in piece.tokens.items() if column.values.ndim > 1}
        for role, column in vectors.items():
            shape = column.values.shape[1:]
            if all(shape) and shapes.setdefault(role, shape) != shape:
                sequence = piece.first + int(np.argmax(column.lengths > 0))
                message = f"has vectors of {list(shape)} numbers after vectors of {list(shapes[role])}."
                raise InputError(message, sequence=sequence)
        waiting.append(piece)
        if vectors.keys() <= shapes.keys() or any(column.tokens for column in vectors.values()):
            yield from (_widened(each, shapes) for each in waiting)
            waiting = []
    yield from waiting


def _widened(piece: Piece, shapes: dict[str, tuple[int, ...]]) -> Piece:
    for role, shape in shapes.items():
        column = piece.tokens[role]
        if column.values.shape[1:] != shape:
            dtype = column.values.dtype if column.values.dtype.kind == "f" or not column.tokens else np.float32
            filled = replace(column, values=np.full((column.tokens, *shape), np.nan if column.tokens else 0, dtype))
            piece = replace(piece, tokens=piece.tokens | {role: filled})
    return piece
