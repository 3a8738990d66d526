"""Typed tables whose columns hold more than their schema shows: parts that a name with dots asks for, and JSON.

Arrow's `json` extension type, in which `datasets` stores mixed values, is read as the values that it spells.
"""

import json
from collections.abc import Collection, Iterator, Sequence

import pyarrow as pa

from seqeval_cli.errors import InputError
from seqeval_cli.files.formats.columns import MIXED, has_json, member, nesting, with_json_parsed
from seqeval_cli.files.formats.json.parsing import as_column, widened
from seqeval_cli.files.formats.spans.values import rough_type, value_at
from seqeval_cli.files.formats.table import Table
from seqeval_cli.files.pieces import USUAL_KINDS


class TableWithPaths(Table):
    """A table with further columns, whose names have dots that lead into its objects."""

    def __init__(self, table: Table, paths: Sequence[str]) -> None:
        super().__init__(table.file, table.options)
        self._table, self.rows, self.metadata = table, table.rows, table.metadata
        self._schema = table.schema
        for path in paths:
            parent, *keys = path.split(".")
            objects = pa.nulls(0, table.type_of(parent) if table.columns.count(parent) == 1 else None)
            if (found := member(objects, keys)) is not None:
                self._schema = self._schema.append(pa.field(path, found.type))
        self.paths = self._schema.names[len(table.schema) :]

    @property
    def schema(self) -> pa.Schema:
        return self._schema

    def batches(
        self, columns: Sequence[str], *, tags: Collection[str] = (), text: Collection[str] = (), skip: int = 0
    ) -> Iterator[pa.RecordBatch]:
        steps = [column.split(".") if column in self.paths else [column] for column in columns]
        stored = list(dict.fromkeys(parent for parent, *_ in steps))
        for batch in self._table.batches(stored, tags=tags, text=text, skip=skip):
            yield pa.record_batch([member(batch[parent], keys) for parent, *keys in steps], list(columns))


class JsonTypeTable(Table):
    """A table with columns of JSON. Each has the type of its values, or stays JSON if no one type holds them."""

    def __init__(self, table: Table) -> None:
        super().__init__(table.file, table.options)
        self._table, self.rows, self.metadata = table, table.rows, table.metadata
        self._steps = {column.name: [column.name] for column in table.schema if has_json(column.type)}
        self._types: dict[str, pa.DataType | None] = {}
        self._inner: list[str] = []
        for path in self.options.paths_beside(table.columns):
            if (steps := path.split("."))[0] in self._steps:
                self._steps[path] = steps
                self._inner += [path] * any(value is not None for value in self._all_values(path))
        self.paths = [*table.paths, *self._inner]

    @property
    def columns(self) -> list[str]:
        return [*self._table.columns, *self._inner]

    @property
    def schema(self) -> pa.Schema:
        stored = [*self._table.schema, *(pa.field(path, pa.null()) for path in self._inner)]
        found = {name: None if self._only_carried(name) else self._type(name) for name in self._steps}
        kinds = {name: MIXED if kind is None else kind for name, kind in found.items()}
        return pa.schema(own.with_type(kinds[own.name]) if own.name in kinds else own for own in stored)

    def type_of(self, column: str, as_tags: bool = False) -> pa.DataType:
        if column not in self._steps:
            return self._table.type_of(column, as_tags)
        if (kind := self._type(column)) is None:
            raise InputError(
                f"column {column!r} mixes kinds of values, such as strings and numbers.", file=self.file.label
            )
        return kind

    def rough_type(self, column: str) -> pa.DataType:
        if column not in self._steps:
            return self._table.rough_type(column)
        return rough_type(self._all_values(column))

    def batches(
        self, columns: Sequence[str], *, tags: Collection[str] = (), text: Collection[str] = (), skip: int = 0
    ) -> Iterator[pa.RecordBatch]:
        return self.span_batches(columns, (), tags=tags, text=text, skip=skip)

    def span_batches(
        self, columns: Sequence[str], spans: Collection[str], *, tags: Collection[str], text: Collection[str], skip: int
    ) -> Iterator[pa.RecordBatch]:
        parsed = (name for name in columns if name in self._steps and not self._only_carried(name))
        kinds = {name: self._type(name) for name in parsed if name not in spans}
        stored = list(dict.fromkeys(self._steps.get(name, [name])[0] for name in columns))
        plain = [name for name in tags if name not in self._steps]

        def column(batch: pa.RecordBatch, name: str) -> pa.Array:
            if name in spans and (name in self._steps or self.style_of(name).annotations):
                return self.laid_out(self._values(batch, name), name, skip)
            if name not in self._steps or (kinds.get(name) is None and name in stored and batch[name].type == MIXED):
                return batch[name]
            if kinds.get(name) is None:
                values = self._values(batch, name)
                return pa.array([None if own is None else json.dumps(own, ensure_ascii=False) for own in values], MIXED)
            if kinds[name] == pa.string() and self._is_written_key(name):
                written = zip(self._values(batch, name), batch[name].to_pylist(), strict=True)
                return pa.array([own if isinstance(own, str | None) else cell for own, cell in written], pa.string())
            return as_column(self._values(batch, name), kinds[name])

        for batch in self._table.batches(stored, tags=plain, text=text, skip=skip):
            yield pa.record_batch([column(batch, name) for name in columns], list(columns))
            skip += len(batch)

    def _values(self, batch: pa.RecordBatch, column: str) -> list[object]:
        parent, *keys = self._steps.get(column, [column])
        kind = batch[parent].type
        try:
            return [value_at(with_json_parsed(cell, kind), keys) for cell in batch[parent].to_pylist()]
        except InputError as error:
            raise InputError(f"in column {parent!r}, {error.message}", file=self.file.label) from None

    def _all_values(self, column: str) -> Iterator[object]:
        return (
            value for batch in self._table.batches(self._steps[column][:1]) for value in self._values(batch, column)
        )

    def _only_carried(self, column: str) -> bool:
        """Tell whether a column only goes into the output. It then stays JSON, which loses nothing."""
        read = (*USUAL_KINDS, "text", "mask", self.options.text_column or "", *self.options.names, *self._inner)
        return self.carrying and not self.is_key(column) and column.lower() not in map(str.lower, read)

    def _is_written_key(self, column: str) -> bool:
        """Tell whether a column has ids or groups, which are text as written: 1.10 is not 1.1."""
        return column not in self._inner and self.is_key(column) and nesting(self._table.type_of(column))[0] == 0

    def _type(self, column: str) -> pa.DataType | None:
        if column not in self._types:
            kind = pa.null()
            for batch in self._table.batches(self._steps[column][:1]):
                values = as_column(self._values(batch, column))
                if (kind := widened(kind, None if values is None else values.type)) is None:
                    break
            self._types[column] = kind
        kind = self._types[column]
        return pa.string() if (kind is None or kind == pa.float64()) and self._is_written_key(column) else kind
