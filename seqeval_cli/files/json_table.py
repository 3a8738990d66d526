"""JSON Lines and JSON arrays.

Any object may add a key or widen a type. The first block settles what most jobs read, and only a job that needs
more pays for a survey of the whole file.
"""

import functools
from bisect import bisect_left
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import pyarrow as pa

from seqeval_cli.errors import Trouble
from seqeval_cli.files.columns import nesting
from seqeval_cli.files.json_records import Records, record_blocks
from seqeval_cli.files.json_values import as_column, decoded, parse, undated, widened
from seqeval_cli.files.pieces import ReadOptions
from seqeval_cli.files.storage import File
from seqeval_cli.files.table import Table, skipping

_SAMPLE = 1 << 18  # characters


class JsonTable(Table):
    def __init__(self, file: File, options: ReadOptions) -> None:
        super().__init__(file, options)
        first = next(record_blocks(file, options.encoding, _SAMPLE), None)
        self._sampled = {} if first is None else self._types(first)
        if first is not None and not self._sampled:
            raise Trouble("its objects have no keys.", file=file.label, line=first.line(0))

    @property
    def columns(self) -> list[str]:
        return list(self._sampled)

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

    def batches(
        self, columns: Sequence[str], *, tags: Collection[str] = (), text: Collection[str] = (), skip: int = 0
    ) -> Iterator[Any]:
        schema = pa.schema([(column, self.type_of(column, column in tags)) for column in columns])
        return skipping((batch for records in self._blocks() for batch in self._read(records, schema)), skip)

    @functools.cached_property
    def _surveyed(self) -> dict[str, Any]:
        types: dict[str, Any] = {}
        for records in self._blocks():
            for name, kind in self._types(records).items():
                types[name] = widened(types.get(name, kind), kind)
        return types

    def _blocks(self) -> Iterator[Records]:
        return record_blocks(self.file, self.options.encoding, self.options.batch_bytes)

    def _types(self, records: Records) -> dict[str, Any]:
        """None for a column that no one type holds: spans such as [0, 4, "PER"] must not bar the others."""
        try:
            return {field.name: undated(field.type) for field in parse(records.text).schema}
        except (pa.ArrowException, UnicodeError):
            rows = self._objects(records)
        names = dict.fromkeys(name for row in rows for name in row)
        return {name: getattr(as_column([row.get(name) for row in rows]), "type", None) for name in names}

    def _read(self, records: Records, schema: Any) -> list[Any]:
        try:
            return list(parse(records.text, schema).to_batches())
        except pa.ArrowException:
            rows = self._objects(records)
        columns = [self._column(records, [row.get(field.name) for row in rows], field) for field in schema]
        return [pa.RecordBatch.from_arrays(columns, schema=schema)]

    def _column(self, records: Records, values: list[Any], field: Any) -> Any:
        if (column := as_column(values, field.type)) is None:
            odd = bisect_left(
                range(len(values)), True, key=lambda row: as_column(values[: row + 1], field.type) is None
            )
            raise self._mixed(field.name, records.line(odd))
        return column

    def _objects(self, records: Records) -> list[dict[str, Any]]:
        rows = []
        for start, end in zip(records.starts, [*records.starts[1:], None], strict=True):
            try:
                rows.append(decoded(records.text[start:end]))
            except ValueError as error:
                line = records.line(len(rows)) + getattr(error, "lineno", 1) - 1
                message = f"this is not valid JSON: {getattr(error, 'msg', error)}."
                raise Trouble(message, file=self.file.label, line=line) from error
        return rows

    def _mixed(self, column: str, line: int | None = None) -> Trouble:
        message = f"column {column!r} mixes kinds of values, such as strings and numbers."
        return Trouble(message, file=self.file.label, line=line)


def _is_final(kind: Any, as_tags: bool) -> bool:
    """Whether later objects can only agree with this type or be wrong. Whole numbers may be followed by fractions."""
    depth, element = nesting(kind)
    return element in (pa.string(), pa.float64(), pa.bool_()) or (as_tags and depth < 2 and element == pa.int64())
