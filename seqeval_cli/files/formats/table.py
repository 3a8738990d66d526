"""What every format of rows shares: how its batches become pieces."""

import itertools
from abc import abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from seqeval_cli.errors import InputError, warn
from seqeval_cli.files.formats import CSV
from seqeval_cli.files.formats.cells import Decoder, class_labels
from seqeval_cli.files.formats.columns import Place, is_text, joined
from seqeval_cli.files.formats.grouping import grouped
from seqeval_cli.files.formats.roles import ColumnRoles, column_roles, group_by_hint, group_keys
from seqeval_cli.files.formats.schema import Header, has_blanks, in_type
from seqeval_cli.files.pieces import (
    ANSWER,
    INTENT,
    NAMED,
    OFFSET_MAPPING,
    SKIPPED,
    SPARE,
    TAGS,
    WORD_IDS,
    ConllColumns,
    Holding,
    Kind,
    Piece,
    SpanStyle,
    Wanted,
    rejected,
)
from seqeval_cli.files.storage import Excerpt, File
from seqeval_cli.sequences import Array, Sequences, SpanLists

_GAPPED = ("mask", OFFSET_MAPPING, WORD_IDS)  # the roles of numbers that may have nulls


class Table(Header):
    """A file of rows, of which only the header has been read.

    A format gives `schema` and `batches`. One that finds its columns in its own way, as CoNLL does, gives `holding`
    and `pieces` too.
    """

    spare: Collection[str] = ()  # columns that only serve a warning: where their values mix kinds, they may be null
    unread: Collection[str] = ()  # columns that are only carried into an output
    on_new_column: Callable[[], None] | None = None  # to call if a row has one that the first rows did not show
    replies: Collection[str] = ()  # the columns that are being read for --parse, whose strings stay as they are
    styles: Mapping[str, SpanStyle] = {}  # of the columns of spans that are being read
    unbroken = False  # its first lines show no end of a sequence, in a format that has such ends
    last_column: int | None = None  # of those that may hold tags, where no header names the columns

    @abstractmethod
    def batches(
        self, columns: Sequence[str], *, tags: Collection[str] = (), text: Collection[str] = (), skip: int = 0
    ) -> Iterator[pa.RecordBatch]:
        """These columns, in this order, from row `skip`, as record batches of about `batch_bytes`, none empty.

        Strings among `tags` may come as dictionaries. A format without types leaves `tags` and `text` as strings.
        """

    def span_batches(
        self, columns: Sequence[str], spans: Collection[str], *, tags: Collection[str], text: Collection[str], skip: int
    ) -> Iterator[pa.RecordBatch]:
        """As `batches`, where some columns are for `decode_spans`. Their types may change from batch to batch."""
        first = skip
        for batch in self.batches(columns, tags=[*tags, *spans], text=text, skip=skip):
            for name in (name for name in spans if self.style_of(name).annotations):
                batch = batch.set_column(columns.index(name), name, self.laid_out(batch[name].to_pylist(), name, first))
            yield batch
            first += len(batch)

    def style_of(self, column: str) -> SpanStyle:
        return self.styles.get(column, self.options.style)

    def laid_out(self, cells: Sequence[object], column: str, first: int) -> pa.Array:
        """Make a column for `decode_spans` of the Python values in its cells, from row `first` on."""
        from seqeval_cli.files.formats.spans.values import span_column

        return span_column(cells, Place(column, first), self.carrying, self.style_of(column))

    def holding(self, wanted: Sequence[Wanted]) -> dict[str, Holding] | None:
        """Say how a format with columns of its own gives each role's chunks, or None if the file is empty."""
        return {one.role: Holding.TAGS for one in wanted if one.kind in TAGS}

    def settled(self, files: Sequence[File], wanted: Sequence[Wanted], source: str) -> ConllColumns:
        """Settle CoNLL's columns for all the `files` of a source, of which this is the first with tokens."""
        return ConllColumns()

    def missing_keys(self) -> InputError | None:
        """Return an error if it lacks the columns of --group-by, and would go by its blank lines."""
        return None

    def key_batches(self, wanted: Sequence[Wanted]) -> Iterator[list[pa.Array]]:
        """Give the key columns of each batch of rows; none where the file knows its sequences without them."""
        if self.rows != 0 and self.columns:
            keys = column_roles(self, wanted).keys if self.format.any_columns else []
            for batch in self.batches(keys or self.columns[:1], text=keys or self.columns[:1]):
                yield batch.columns if keys else []

    def pieces(
        self, wanted: Sequence[Wanted], carry: bool = False, skip: int = 0, more: Iterable["Table"] = ()
    ) -> Iterator[Piece]:
        """Pieces from sequence `skip` or earlier. The rows of `more` tables are read as this one's."""
        return _table_pieces(itertools.chain([self], more), wanted, carry, skip)

    def count_sequences(self, more: Sequence["Table"] = ()) -> int:
        if more or group_keys(self, required=False) or _rank_column(self):
            return sum(piece.count for piece in self.pieces([], more=more))
        first = self.columns[:1]
        return sum(map(len, self.batches(first, text=first))) if self.rows is None else self.rows


def skipping(batches: Iterable[pa.RecordBatch], rows: int) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        if rows < len(batch):
            yield batch.slice(rows) if rows else batch
        rows = max(0, rows - len(batch))


def evened(batches: Iterable[pa.RecordBatch], size: int) -> Iterator[pa.RecordBatch]:
    """Join small batches and cut large ones, so that the cost of a batch does not depend on the file's writer."""
    small: list[pa.RecordBatch] = []
    total = 0
    for batch in batches:
        if not len(batch):
            continue
        own = batch.get_total_buffer_size()
        if own > size // 4:
            own = batch.nbytes  # dearer, but not misled by buffers that are shared
        if small and (own > size // 4 or total + own > size):
            yield joined(small)
            small, total = [], 0
        if own <= size // 4:
            small.append(batch)
            total += own
        elif own <= 2 * size:
            yield batch
        else:
            step = max(1, len(batch) * size // own)
            yield from (batch.slice(start, step) for start in range(0, len(batch), step))
    if small:
        yield joined(small)


def _batches(table: Table, chosen: ColumnRoles, skip: int) -> Iterator[pa.RecordBatch]:
    """Read the chosen columns, in the types that they have in the whole source."""
    spans, carried = [column for column in chosen.spans.values() if column], chosen.carried or []
    columns = list(
        dict.fromkeys([*carried, *chosen.roles.values(), *chosen.keys, *spans, *chosen.parts, *chosen.span_keys])
    )
    table.replies = [column for one, column in chosen.spans.items() if one.parse]
    if (rank := _rank_column(table)) and rank not in columns:
        columns.append(rank)
    present = set(table.schema.names if carried or chosen.span_keys else table.columns)
    stored = [column for column in columns if column in present] or table.columns[:1]
    known = {column: kind for column, kind in table.known_types.items() if column in columns and column not in spans}
    text = [*chosen.named(*TAGS, Kind.TOKENS, Kind.TEXT), *chosen.parts, *table.replies]
    spans = [column for column in spans if column not in table.replies]
    text += [key for key in chosen.keys if key not in chosen.named(Kind.FIELD)]
    text += [column for column, kind in known.items() if kind == pa.string()]
    table.spare = set(chosen.roles.values()) - {name for one, name in chosen.roles.items() if one.role not in SPARE}
    table.unread = set(carried) - {*chosen.roles.values(), *chosen.keys}
    # The whole numbers of a spare column are trusted, without a pass over the file.
    tags = [*(column for column in chosen.named(*TAGS) if column not in carried), *table.spare]
    tags, text, spans = ([column for column in own if column in present] for own in (tags, text, spans))
    start, stop = (table.file.start, table.file.stop) if isinstance(table.file, Excerpt) else (0, None)
    if spans:
        from seqeval_cli.files.formats.roles.exports import lists_annotations

        # Where two roles read one column, it must do for gold.
        for one, column in sorted(chosen.spans.items(), key=lambda pair: pair[0].kind is Kind.GOLD):
            style = table.options.style_of(one)._replace(annotations=not one.parse and lists_annotations(table, column))
            if style.annotations and one.kind is Kind.GOLD:  # a task that nobody annotated is skipped, whatever else
                style = style._replace(predicted=False)
            table.styles = {**table.styles, column: style}
        batches = table.span_batches(stored, spans, tags=tags, text=text, skip=start + skip)
    else:
        batches = table.batches(stored, tags=tags, text=text, skip=start + skip)
    widened = () if table.format.typed else carried
    for batch in batches if stop is None else _first_rows(batches, stop - start - skip):
        for index, column in enumerate(columns):
            if column not in present:
                batch = batch.add_column(index, column, pa.nulls(len(batch), known.get(column)))
            elif column in known and (column in widened or has_blanks(batch.schema.field(column).type)):
                at = batch.schema.get_field_index(column)
                batch = batch.set_column(at, column, in_type(batch[column], known[column]))
        yield batch


def _first_rows(batches: Iterator[pa.RecordBatch], rows: int) -> Iterator[pa.RecordBatch]:
    while rows > 0 and (batch := next(batches, None)) is not None:
        yield batch.slice(0, rows)
        rows -= len(batch)


def _rank_column(table: Table) -> str | None:
    """Find the column that ranks several paths for one sequence, if only the best are to be read."""
    ranked = table.options.best_paths and table.format.any_columns and {"sequence", "rank"} <= set(table.columns)
    return "rank" if ranked and pa.types.is_integer(table.type_of("rank")) else None


def _best_paths(batches: Iterable[pa.RecordBatch], rank: str) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        if len(best := np.flatnonzero(batch[rank].cast(pa.int64()).fill_null(0).to_numpy() == 0)):
            yield batch.take(best)


def _table_pieces(tables: Iterable[Table], wanted: Sequence[Wanted], carry: bool, skip: int) -> Iterator[Piece]:
    filled = ((table, column_roles(table, wanted, carry)) for table in tables if table.rows != 0 and table.columns)
    if (leading := next(filled, None)) is None:
        return
    table, chosen = leading
    rank = _rank_column(table)
    first = 0 if chosen.keys or rank else skip
    batches = _chained(table, chosen, filled, first)
    if rank:
        batches = _best_paths(batches, rank)
    if chosen.keys:
        options, fields = table.options, chosen.named(Kind.FIELD)
        batches = grouped(batches, chosen.keys, fields, table.file.label, options.batch_bytes, options.max_memory)
    yield from _of_one_width(_pieces(table, chosen, batches, first))


def _chained(
    table: Table, chosen: ColumnRoles, others: Iterator[tuple[Table, ColumnRoles]], skip: int
) -> Iterator[pa.RecordBatch]:
    schema = None
    for each, own in itertools.chain([(table, chosen)], others):
        for batch in _batches(each, own, skip if each is table else 0):
            schema = schema or batch.schema
            if each is not table and not batch.schema.equals(schema):
                try:
                    batch = batch.select(schema.names).cast(schema)
                except (KeyError, pa.ArrowException) as error:
                    message = f"its columns do not match those of {table.file.label}: {error}."
                    raise InputError(message, file=each.file.label) from error
            yield batch


def _pieces(table: Table, chosen: ColumnRoles, batches: Iterator[pa.RecordBatch], first: int) -> Iterator[Piece]:
    labels, label = class_labels(table.metadata), table.file.label
    decoders = {
        one: Decoder(
            name, one.kind, label, labels.get(name, ()), complete=one.kind is Kind.NUMBERS and one.role not in _GAPPED
        )
        for one, name in chosen.roles.items()
    }
    for batch in batches:
        tokens, fields = {}, {}
        for one, name in chosen.roles.items():
            if isinstance(decoded := decoders[one](batch[name], first), Sequences):
                tokens[one.role] = decoded
            else:
                fields[one.role] = decoded
                if one.role.startswith(INTENT) and name in labels and pa.types.is_integer(decoded.type):
                    fields[one.role + NAMED] = _class_names(decoded, labels[name])
        if table.format == CSV and "gold" in {one.role for one in (*chosen.roles, *chosen.spans)} and "text" in fields:
            fields["text"] = fields["text"].cast(pa.large_string()).fill_null("")  # CSV writes it as it writes a null
        spelled = [one.role for one, decoder in decoders.items() if decoder.spelled]
        carried = None
        if chosen.carried is not None:
            described = {b"huggingface": table.metadata} if table.metadata and not chosen.keys else None
            carried = batch.select(chosen.carried).replace_schema_metadata(described)
        if chosen.spans and ANSWER in fields and is_text(fields[ANSWER].type):
            batch = _without_spans(batch, chosen, rejected(fields[ANSWER]))
        spans = {one.role: _spans(table, batch, one, chosen, labels, first) for one in chosen.spans}
        for one, name in chosen.spans.items():
            if one.role == "gold" and table.style_of(name).annotations:  # null where a task has no annotation
                fields[SKIPPED], spans[one.role] = batch[name].is_null(), replace(spans[one.role], lacking=None)
        _warn_of_tags(table, [name for own in spans.values() for name in own.spans.names], bool(chosen.parts))
        yield Piece(table.file.label, first, len(batch), tokens, frozenset(spelled), fields, carried, spans=spans)
        first += len(batch)


def _without_spans(batch: pa.RecordBatch, chosen: ColumnRoles, rows: Array) -> pa.RecordBatch:
    """Empty the cells of spans in rows that will be left out, so that a fault in them is no error."""
    for one, name in chosen.spans.items() if rows.any() and not chosen.parts else ():
        cells = batch[name].take(pa.array(np.arange(len(rows)), mask=rows))
        if one.parse and not pa.types.is_nested(cells.type):
            import pyarrow.compute as pc

            cells = pc.if_else(rows, "[]" if one.parse == "json" else "", cells.cast(pa.large_string()))
        batch = batch.set_column(batch.schema.get_field_index(name), name, cells)
    return batch


def _class_names(ids: pa.Array, names: Sequence[str]) -> pa.Array:
    """Spell the ids of a ClassLabel. One without a name, as -1 is in a row that nobody labelled, becomes null."""
    import pyarrow.compute as pc

    return pa.array(names, pa.string()).take(pc.index_in(ids.cast(pa.int64()), pa.array(range(len(names)))))


def _spans(
    table: Table,
    batch: pa.RecordBatch,
    one: Wanted,
    chosen: ColumnRoles,
    labels: Mapping[str, Sequence[str]],
    first: int,
) -> SpanLists:
    from seqeval_cli.files.formats.spans.values import decode_span_rows, decode_spans

    name, options = chosen.spans[one], table.options
    if chosen.parts:
        columns = {key: batch[key] for key in (*chosen.parts, *chosen.span_keys)}
        return decode_span_rows(columns, first, labels, options.style, table.carrying)
    carry = chosen.carried is not None
    if one.parse:
        from seqeval_cli.files.formats.replies import decode_replies

        return decode_replies(batch[name], one.parse, Place(name, first), options.style_of(one), carry)
    try:
        return decode_spans(batch[name], Place(name, first), labels.get(name, ()), carry, options.style_of(one))
    except InputError as error:
        if one.name is None and one.role in dict(options.forms):  # a corpus may have both, as SLURP has
            error.hint = f"To parse a column of strings instead, name it, as in {table.file.label}:NAME. {error.hint}"
        raise


def _warn_of_tags(table: Table, types: list[str], in_rows: bool) -> None:
    """A table of tokens may have their offsets too."""
    if ("O" in types) + any(name[:2] == "B-" for name in types) + any(name[:2] == "I-" for name in types) > 1:
        hint = f" {group_by_hint()}" * in_rows
        warn(f"{table.file.label} is read as spans, but their types look like tags (O, B-, I-).{hint}")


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
