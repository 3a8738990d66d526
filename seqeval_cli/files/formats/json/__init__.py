"""JSON Lines and JSON arrays as tables.

Any object may add a key or widen a type. The first block settles what most jobs read, and only a job that needs
more pays for a survey of the whole file.
"""

import contextlib
import functools
import itertools
import re
from bisect import bisect_left
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import TypeAlias

import numpy as np
import pyarrow as pa

from seqeval_cli.errors import InputError
from seqeval_cli.files.formats.columns import MIXED, is_list, nesting, to_numpy, unnest
from seqeval_cli.files.formats.json.parsing import (
    UNPARSED,
    Block,
    Cell,
    as_column,
    as_written,
    has_many_keys,
    parse,
    parse_cells,
    parse_triples,
    read_blocks,
    widened,
)
from seqeval_cli.files.formats.schema import large_paths
from seqeval_cli.files.formats.table import Table, skipping
from seqeval_cli.files.pieces import SPAN_NAMES, TAGS, USUAL_KINDS, ReadOptions
from seqeval_cli.files.storage import File
from seqeval_cli.resources import on_threads, task_threads

_SAMPLE = 1 << 18  # characters
_LONG_INTEGER = re.compile(rb"-?[0-9]{19,}")  # which pyarrow may round to a float
_LARGE_INTEGER = re.compile(rb"[\s:,\[-][0-9]{16,}[\s,\]}]")  # which may be past 2^53
_MOST_KEYS = 1000  # in the objects of a column that has a type

Types: TypeAlias = dict[str, pa.DataType | None]  # by column; None where no one type holds its values


class JsonTable(Table):
    """pyarrow parses each block whole. Where it cannot, the block is split into cells, a column at a time."""

    def __init__(self, file: File, options: ReadOptions) -> None:
        super().__init__(file, options)
        self._long_integers: set[str] = set()  # the columns that have some
        first = next(self._blocks(_SAMPLE), None)
        self._sampled = {} if first is None else self._types(first)
        self.paths = options.paths_beside(self._sampled)
        if first is not None and self.paths:
            self._sampled = self._types(self._with_paths(first))
        self._rough: dict[str, pa.DataType] = {}
        if first is not None and not self._sampled and not self.look_further():
            raise InputError("its objects have no keys.", file=file.label, line=first.line(0))

    @property
    def columns(self) -> list[str]:
        return list(self._sampled)

    def look_further(self) -> bool:
        before, self._sampled = len(self._sampled), self._surveyed
        return len(self._sampled) > before

    @property
    def schema(self) -> pa.Schema:
        return pa.schema({name: self._whole_type(name) for name in self._surveyed})

    def _whole_type(self, column: str) -> pa.DataType:
        """Give a type that holds every value of a column as it is."""
        kind = self._read_as(column, self._surveyed.get(column, pa.null()))
        return (
            MIXED if kind is None or (column.lower() not in self.numbers and self.would_round(column, kind)) else kind
        )

    def type_of(self, column: str, as_tags: bool = False) -> pa.DataType:
        kind = self._sampled.get(column, pa.null())
        if kind is not None and not _is_final(kind, as_tags):
            kind = self._surveyed[column]
        if (kind := self._read_as(column, kind)) is None:
            raise self._mixed(column)
        return kind

    def _type_to_read(self, column: str, as_tags: bool) -> pa.DataType:
        """A column that is only carried into an output may mix kinds of values."""
        if self.carrying and not as_tags and self._whole_type(column) == MIXED:
            return MIXED
        return self.type_of(column, as_tags)

    def rough_type(self, column: str) -> pa.DataType:
        kind = self._sampled.get(column, pa.null())
        if kind is not None and not pa.types.is_null(nesting(kind)[1]):
            return kind
        if column not in self._rough:  # no type holds it, or none is known yet: its first value tells
            from seqeval_cli.files.formats.spans.values import rough_type

            blocks = (block for block in self._blocks(_SAMPLE) if self._may_fill(block, column))
            values = (_values(block, _cells(block.rows(), column)) for block in blocks)
            self._rough[column] = rough_type(itertools.chain.from_iterable(values))
        return self._rough[column]

    def span_batches(
        self, columns: Sequence[str], spans: Collection[str], *, tags: Collection[str], text: Collection[str], skip: int
    ) -> Iterator[pa.RecordBatch]:
        others = pa.schema([(name, self._type_to_read(name, name in tags)) for name in columns if name not in spans])
        return skipping(self._span_batches(list(columns), others, spans), skip)

    def batches(
        self, columns: Sequence[str], *, tags: Collection[str] = (), text: Collection[str] = (), skip: int = 0
    ) -> Iterator[pa.RecordBatch]:
        schema = pa.schema([(column, self._type_to_read(column, column in tags)) for column in columns])
        return skipping((batch for block in self._blocks() for batch in self._read(block, schema)), skip)

    def count_sequences(self, more: Sequence[Table] = ()) -> int:
        """Count by no column, since the first may be one that no type holds."""
        return super().count_sequences(more) if more or self.options.group_by else sum(map(_count, self._blocks()))

    @functools.cached_property
    def _surveyed(self) -> Types:
        types: Types = {}
        for block in self._blocks():
            for name, kind in self._types(block).items():
                types[name] = widened(types.get(name, kind), kind)
        return types

    def _blocks(self, size: int | None = None) -> Iterator[Block]:
        options = self.options
        blocks = read_blocks(self.file, options.encoding, size or options.batch_bytes, bool(options.group_by))
        return map(self._with_paths, blocks) if self.paths else blocks

    def _with_paths(self, block: Block) -> Block:
        from seqeval_cli.files.formats.json.rows import with_paths

        return block.rewritten(lambda row: with_paths(row, self.paths))

    def _may_fill(self, block: Block, column: str) -> bool:
        """Give False if the column surely has only empty lists in this block, which pyarrow can tell quickly."""
        try:
            parse(block.text, pa.schema({column: pa.list_(pa.null())}))
        except UNPARSED:
            return True
        return False

    def _types(self, block: Block) -> Types:
        """Find each column's type on its own, since spans such as [0, 4, "PER"] must not bar the others."""
        block = block.scanned()
        with contextlib.suppress(*UNPARSED):
            table = None if has_many_keys(block.text) else parse(block.text)
            if table is not None and not any(map(_may_be_rounded, table.columns)):
                for name, cells in zip(table.schema.names, table.columns, strict=True):
                    self._note_large(block, name, cells)
                return dict(zip(table.schema.names, table.schema.types, strict=True))
        rows, types = block.rows(), Types()
        for name in dict.fromkeys(itertools.chain.from_iterable(rows)):
            if has_many_keys(b"".join(cells := _cells(rows, name)), _MOST_KEYS):
                types[name] = None
                continue
            column = parse_cells(cells)
            if column is None and parse_triples(cells) is None:
                column = as_column(list(_values(block, cells)))
            if any(map(_LONG_INTEGER.fullmatch, cells)):
                self._long_integers.add(name)
            types[name] = None if column is None else column.type
            if column is not None:
                self._note_large(block, name, column)
        return types

    def _note_large(self, block: Block, name: str, column: pa.Array | pa.ChunkedArray) -> None:
        if (paths := set(large_paths(column, name)) - self.large) and _LARGE_INTEGER.search(block.text):
            self.large |= paths

    def _is_verbatim(self, column: str) -> bool:
        return self.is_key(column) or column in self._long_integers

    def _read_as(self, column: str, kind: pa.DataType | None) -> pa.DataType | None:
        """Read ids and groups as strings where a float would change them: 1.10 is not 1.1."""
        return pa.string() if (kind is None or kind == pa.float64()) and self._is_verbatim(column) else kind

    def _read(self, block: Block, schema: pa.Schema) -> list[pa.RecordBatch]:
        with contextlib.suppress(pa.ArrowException):
            return list(parse(block.text, schema, by_lines=block.by_lines).combine_chunks().to_batches())
        rows = block.rows()
        return [pa.RecordBatch.from_arrays([self._column(block, rows, field) for field in schema], schema=schema)]

    def _span_batches(self, columns: list[str], others: pa.Schema, spans: Collection[str]) -> Iterator[pa.RecordBatch]:
        """Any span may bring a new key or a new type, so each block is first held to the types of the one before."""
        types = self._sampled | {field.name: field.type for field in others}
        by_values = any(map(self._needs_values, spans))
        known = sampled = None if by_values or any(kind is None for kind in types.values()) else pa.schema(types)
        triples = not by_values and any(types.get(name, pa.null()) is None for name in spans)

        def ahead(block: Block) -> tuple[Block, pa.Table | None]:
            """While the sample's types hold, as they mostly do, no block need wait for the one before."""
            with contextlib.suppress(*UNPARSED):
                if known is sampled is not None:
                    return block, parse(block.text, sampled, "error", block.by_lines)
                if triples:
                    from seqeval_cli.files.formats.json.triples import parse_with_triples

                    return block, parse_with_triples(block, types)
            return block, None

        first = 0
        for block, table in on_threads(ahead, self._blocks(), min(2, task_threads.get())):
            if table is None or known is not sampled:
                table = None if known is None else _parse_like(block, known, others)
                known = None if table is None else table.schema
            if table is None or any(_has_rounded(table[name]) for name in spans if name in table.schema.names):
                rows = block.rows()
                count, found = len(rows), {field.name: self._column(block, rows, field) for field in others}
                found |= {name: self._span_column(block, _cells(rows, name), name, first) for name in spans}
                new = set(itertools.chain.from_iterable(rows)) - self._sampled.keys()
                late = {name for name in new if any(bytes(cell)[0] in b"[{" for cell in _cells(rows, name))}
            else:
                count = len(table)
                found = {name: table[name].combine_chunks() for name in columns if name in table.schema.names}
                new = set(table.schema.names) - self._sampled.keys()
                late = {name for name in new if pa.types.is_nested(table[name].type)}
            self._refuse_latecomers(late, spans)
            if new and self.on_new_column:
                self.on_new_column()
            yield pa.RecordBatch.from_arrays([found.get(name, pa.nulls(count)) for name in columns], columns)
            first += count

    def _refuse_latecomers(self, late: set[str], spans: Collection[str]) -> None:
        """Refuse a column such as `pred`, which would have been chosen over `spans` had the first rows shown it."""
        chosen = [name for name in spans if name.lower() in SPAN_NAMES and name not in self.options.names]
        rivals = sorted(name for name in late if name.lower() in SPAN_NAMES or USUAL_KINDS.get(name.lower()) in TAGS)
        if chosen and rivals:
            message = f"its first rows have the column {chosen[0]!r}, and later ones also {rivals[0]!r}."
            raise InputError(
                message, f"Name the one to read, as in {self.file.label}:{rivals[0]}.", file=self.file.label
            )

    def _column(self, block: Block, rows: Sequence[Mapping[str, Cell]], field: pa.Field) -> pa.Array:
        cells = _cells(rows, field.name)
        if field.type == MIXED:
            return pa.array([None if text == b"null" else text for text in map(bytes, cells)], pa.string()).cast(MIXED)
        if field.type == pa.string() and self._is_verbatim(field.name):
            cells = list(map(as_written, cells))
        if (column := parse_cells(cells, field.type)) is not None:
            return column
        values = list(_values(block, cells))
        if (column := as_column(values, field.type)) is not None:
            return column
        if field.name in self.spare:
            return pa.nulls(len(values), field.type)
        odd = bisect_left(range(len(values)), True, key=lambda row: as_column(values[: row + 1], field.type) is None)
        raise self._mixed(field.name, block.scanned().line(odd))

    def _needs_values(self, column: str) -> bool:
        from seqeval_cli.files.formats.spans.values import needs_values

        return needs_values(self.rough_type(column), self.style_of(column))

    def _span_column(self, block: Block, cells: list[Cell], name: str, first: int) -> pa.Array:
        """Take the quickest way that can read these cells."""
        sampled, column = self._sampled.get(name), None
        if not self._needs_values(name):
            column = parse_triples(cells) if sampled is None else parse_cells(cells, sampled)
            if column is None and not has_many_keys(b"".join(cells)):
                block = block.scanned()  # refuses what is too deep
                column = parse_triples(cells) if (column := parse_cells(cells)) is None else column
        if column is None or _has_rounded(column):
            return self.laid_out(list(_values(block, cells)), name, first)
        return column

    def _mixed(self, column: str, line: int | None = None) -> InputError:
        message = f"column {column!r} mixes kinds of values, such as strings and numbers."
        return InputError(message, file=self.file.label, line=line)


def _cells(rows: Sequence[Mapping[str, Cell]], column: str) -> list[Cell]:
    return [row.get(column, b"null") for row in rows]


def _values(block: Block, cells: list[Cell]) -> Iterator[object]:
    block = block.scanned()
    return (block.value(bytes(cell), row) for row, cell in enumerate(cells))


def _may_be_rounded(column: pa.Array | pa.ChunkedArray) -> bool:
    return bool(column.type == pa.float64() and (np.abs(to_numpy(column)) >= 2.0**53).any())


def _has_rounded(column: pa.Array | pa.ChunkedArray) -> bool:
    """Tell whether a column has, at any depth, a float that may have been written as a long integer."""
    if isinstance(column, pa.ChunkedArray):
        return any(map(_has_rounded, column.chunks))
    if is_list(column.type):
        return _has_rounded(unnest(column)[0])
    return any(map(_has_rounded, column.flatten())) if pa.types.is_struct(column.type) else _may_be_rounded(column)


def _count(block: Block) -> int:
    with contextlib.suppress(*UNPARSED):
        return len(parse(block.text, pa.schema([]), by_lines=block.by_lines))
    return len(block.scanned().starts)


def _is_final(kind: pa.DataType, as_tags: bool) -> bool:
    """Tell whether later objects can only agree with this type or be wrong. Fractions may follow whole numbers."""
    depth, element = nesting(kind)
    if as_tags and (pa.types.is_struct(element) or (depth < 2 and element == pa.int64())):
        return True
    return element in (pa.string(), pa.float64(), pa.bool_())


def _parse_like(block: Block, known: pa.Schema, fixed: pa.Schema) -> pa.Table | None:
    """Parse with the `known` types if they fit, or else with the `fixed` ones and those that the block shows."""
    with contextlib.suppress(*UNPARSED):
        return parse(block.text, known, "error", block.by_lines)
    with contextlib.suppress(*UNPARSED):
        if not has_many_keys(block.text):
            return parse(block.scanned().text, fixed, "infer")  # scanning refuses what is too deep
    return None
