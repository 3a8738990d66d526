"""JSON Lines and JSON arrays as tables.

Any object may add a key or widen a type. The first block settles what most jobs read, and only a job that needs
more pays for a survey of the whole file.
"""

import contextlib
import functools
from bisect import bisect_left
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import pyarrow as pa

from seqeval_cli.errors import InputError
from seqeval_cli.files.formats.cells import holds_spans
from seqeval_cli.files.formats.columns import Place, nesting
from seqeval_cli.files.formats.json import triples
from seqeval_cli.files.formats.json.parsing import Block, as_column, decoded, parse, read_blocks, undated, widened
from seqeval_cli.files.formats.span_values import look_like_spans, span_column
from seqeval_cli.files.formats.table import Table, skipping
from seqeval_cli.files.pieces import SPAN_NAMES, TAGS, USUAL_KINDS, ReadOptions
from seqeval_cli.files.storage import File
from seqeval_cli.resources import on_threads, task_threads

_SAMPLE = 1 << 18  # characters
_UNPARSED = (pa.ArrowException, UnicodeError)


class JsonTable(Table):
    def __init__(self, file: File, options: ReadOptions) -> None:
        super().__init__(file, options)
        first = next(read_blocks(file, options.encoding, _SAMPLE), None)
        self._sampled = {} if first is None else self._types(first)
        self._spans: dict[str, bool] = {}
        if first is not None and not self._sampled and not self.look_further():
            raise InputError("its objects have no keys.", file=file.label, line=first.line(0))

    @property
    def columns(self) -> list[str]:
        return list(self._sampled)

    def look_further(self) -> bool:
        before, self._sampled = len(self._sampled), self._surveyed
        return len(self._sampled) > before

    @property
    def schema(self) -> Any:
        return pa.schema([(name, pa.null() if kind is None else kind) for name, kind in self._surveyed.items()])

    @property
    def unreadable(self) -> frozenset[str]:
        return frozenset(name for name, kind in self._surveyed.items() if kind is None)

    def type_of(self, column: str, as_tags: bool = False) -> Any:
        kind = self._sampled.get(column, pa.null())
        if kind is not None and not _is_final(kind, as_tags):
            kind = self._surveyed[column]
        if kind is None:
            raise self._mixed(column)
        return kind

    def holds_spans(self, column: str) -> bool:
        kind = self._sampled.get(column, pa.null())
        if kind is not None and not pa.types.is_null(nesting(kind)[1]):
            return holds_spans(kind)
        if column not in self._spans:  # no type holds it, or none is known yet: its first value tells
            blocks = (block for block in self._blocks(_SAMPLE) if self._may_fill(block, column))
            self._spans[column] = bool(look_like_spans(row.get(column) for each in blocks for row in self._rows(each)))
        return self._spans[column]

    def span_batches(
        self, columns: Sequence[str], spans: Collection[str], *, tags: Collection[str], text: Collection[str], skip: int
    ) -> Iterator[Any]:
        others = pa.schema([(name, self.type_of(name, name in tags)) for name in columns if name not in spans])
        return skipping(self._span_batches(list(columns), others, spans), skip)

    def batches(
        self, columns: Sequence[str], *, tags: Collection[str] = (), text: Collection[str] = (), skip: int = 0
    ) -> Iterator[Any]:
        schema = pa.schema([(column, self.type_of(column, column in tags)) for column in columns])
        return skipping((batch for block in self._blocks() for batch in self._read(block, schema)), skip)

    def count_sequences(self, more: Sequence[Table] = ()) -> int:
        """By no column, since the first may be one that no type holds."""
        return super().count_sequences(more) if more or self.options.group_by else sum(map(_count, self._blocks()))

    @functools.cached_property
    def _surveyed(self) -> dict[str, Any]:
        types: dict[str, Any] = {}
        for block in self._blocks():
            for name, kind in self._types(block).items():
                types[name] = widened(types.get(name, kind), kind)
        return types

    def _blocks(self, size: int | None = None) -> Iterator[Block]:
        return read_blocks(self.file, self.options.encoding, size or self.options.batch_bytes)

    def _may_fill(self, block: Block, column: str) -> bool:
        """False if it surely has only empty lists there, which pyarrow can tell quickly."""
        try:
            parse(block.text, pa.schema({column: pa.list_(pa.null())}))
        except _UNPARSED:
            return True
        return False

    def _types(self, block: Block) -> dict[str, Any]:
        """None for a column that no one type holds: spans such as [0, 4, "PER"] must not bar the others."""
        block = block.scanned()
        with contextlib.suppress(*_UNPARSED):
            return {field.name: undated(field.type) for field in parse(block.text).schema}
        with contextlib.suppress(*_UNPARSED):
            text, count = triples.as_strings(block.text)
            table = parse(text)
            listing = triples.columns_with(table, count)
            return {field.name: None if field.name in listing else undated(field.type) for field in table.schema}
        rows = list(self._rows(block))
        names = dict.fromkeys(name for row in rows for name in row)
        return {name: getattr(as_column([row.get(name) for row in rows]), "type", None) for name in names}

    def _read(self, block: Block, schema: Any) -> list[Any]:
        with contextlib.suppress(pa.ArrowException):
            return list(parse(block.text, schema, by_lines=block.by_lines).combine_chunks().to_batches())
        block = block.scanned()
        rows = list(self._rows(block))
        columns = [self._column(block, [row.get(field.name) for row in rows], field) for field in schema]
        return [pa.RecordBatch.from_arrays(columns, schema=schema)]

    def _span_batches(self, columns: list[str], others: Any, spans: Collection[str]) -> Iterator[Any]:
        """Any span may bring a new key or a new type. Each block is first held to the types of the one before."""
        first, mixed = 0, any(self._sampled.get(name, pa.null()) is None for name in spans)
        types = self._sampled | {field.name: field.type for field in others}
        known = sampled = None if any(kind is None for kind in types.values()) else pa.schema(types)

        def ahead(block: Block) -> tuple[Block, Any]:
            """While the sample's types hold, as they mostly do, no block need wait for the one before."""
            with contextlib.suppress(*_UNPARSED):
                if known is sampled is not None:
                    return block, parse(block.text, sampled, "error", block.by_lines)
            return block, None

        for block, table in on_threads(ahead, self._blocks(), min(2, task_threads.get())):
            try:
                count = 0
                if table is None or known is not sampled:
                    text, count = triples.as_strings(block.text) if mixed else (block.text, 0)
                    table = _parse_like(text, known, others, block)
                    known = table.schema
                rows = len(table)
                listing = triples.columns_with(table, count)
                if not listing.isdisjoint(others.names):
                    raise pa.ArrowInvalid("triples among tokens or tags")
                found = {name: table[name].combine_chunks() for name in columns if name in table.schema.names}
                found |= {name: triples.as_objects(found[name]) for name in listing.intersection(spans)}
                lists = {field.name for field in table.schema if pa.types.is_nested(field.type)}
            except _UNPARSED:
                block, mixed = block.scanned(), True
                objects = list(self._rows(block))
                rows, cells = len(objects), {name: [row.get(name) for row in objects] for name in columns}
                found = {field.name: self._column(block, cells[field.name], field) for field in others}
                found |= {name: span_column(cells[name], Place(name, first), self.carrying) for name in spans}
                lists = {name for row in objects for name, value in row.items() if isinstance(value, list | dict)}
            self._refuse_latecomers(lists - self._sampled.keys(), spans)
            yield pa.RecordBatch.from_arrays([found.get(name, pa.nulls(rows)) for name in columns], columns)
            first += rows

    def _refuse_latecomers(self, late: set[str], spans: Collection[str]) -> None:
        """A column such as `pred` would have been chosen before `spans`, had the first rows shown it."""
        chosen = [name for name in spans if name.lower() in SPAN_NAMES and name not in self.options.names]
        rivals = sorted(name for name in late if name.lower() in SPAN_NAMES or USUAL_KINDS.get(name.lower()) in TAGS)
        if chosen and rivals:
            message = f"its first rows have the column {chosen[0]!r}, and later ones also {rivals[0]!r}."
            raise InputError(
                message, f"Name the one to read, as in {self.file.label}:{rivals[0]}.", file=self.file.label
            )

    def _column(self, block: Block, values: list[Any], field: Any) -> Any:
        if (column := as_column(values, field.type)) is None:
            if field.name in self.spare:
                return pa.nulls(len(values), field.type)
            odd = bisect_left(
                range(len(values)), True, key=lambda row: as_column(values[: row + 1], field.type) is None
            )
            raise self._mixed(field.name, block.line(odd))
        return column

    def _rows(self, block: Block) -> Iterator[dict[str, Any]]:
        block = block.scanned()
        for row, (start, end) in enumerate(zip(block.starts, [*block.starts[1:], None], strict=True)):
            try:
                yield decoded(block.text[start:end].rstrip())
            except ValueError as error:
                line = block.line(row) + getattr(error, "lineno", 1) - 1
                message = f"this is not valid JSON: {getattr(error, 'msg', error)}."
                raise InputError(message, file=self.file.label, line=line) from error

    def _mixed(self, column: str, line: int | None = None) -> InputError:
        message = f"column {column!r} mixes kinds of values, such as strings and numbers."
        return InputError(message, file=self.file.label, line=line)


def _count(block: Block) -> int:
    with contextlib.suppress(*_UNPARSED):
        return len(parse(block.text, pa.schema([]), by_lines=block.by_lines))
    return len(block.scanned().starts)


def _is_final(kind: Any, as_tags: bool) -> bool:
    """Whether later objects can only agree with this type or be wrong. Whole numbers may be followed by fractions."""
    depth, element = nesting(kind)
    if as_tags and (pa.types.is_struct(element) or (depth < 2 and element == pa.int64())):
        return True
    return element in (pa.string(), pa.float64(), pa.bool_())


def _parse_like(text: bytes, known: Any, fixed: Any, block: Block) -> Any:
    """With the `known` types if they fit; otherwise with those that it shows, but for the `fixed` ones."""
    if known is not None:
        with contextlib.suppress(pa.ArrowException):
            return parse(text, known, "error", block.by_lines)
    block.scanned()  # refuses what is too deep
    table = parse(text, fixed, "infer")
    schema = pa.schema(undated(pa.struct(table.schema)))
    return table if schema == table.schema else parse(text, schema)
