"""JSON Lines and JSON arrays. Any object may add a key or widen a type, so a first pass learns the columns."""

import contextlib
import json
import re
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.json

from seqeval_cli.errors import Trouble
from seqeval_cli.files.json_records import Records, record_blocks
from seqeval_cli.files.pieces import ReadOptions
from seqeval_cli.files.storage import File
from seqeval_cli.files.table import Table, skipping


def parse(text: bytes, schema: Any = None) -> Any:
    """Objects as a table: with a schema, only its columns."""
    reading = pyarrow.json.ReadOptions(use_threads=False, block_size=len(text) + 1)
    parsing = pyarrow.json.ParseOptions(
        explicit_schema=schema,
        newlines_in_values=True,
        unexpected_field_behavior="infer" if schema is None else "ignore",
    )
    return pyarrow.json.read_json(pa.BufferReader(text), reading, parsing)


def undated(kind: Any) -> Any:
    """pyarrow takes strings that look like dates for dates."""
    if pa.types.is_list(kind):
        return pa.list_(undated(kind.value_type))
    if pa.types.is_struct(kind):
        return pa.struct([(field.name, undated(field.type)) for field in kind])
    return pa.string() if pa.types.is_timestamp(kind) else kind


def widened(one: Any, other: Any) -> Any:
    """A type that holds both, or None."""
    if one is None or other is None or one == other:
        return one and other
    with contextlib.suppress(pa.ArrowException):
        return pa.unify_schemas([pa.schema({"": one}), pa.schema({"": other})], promote_options="permissive")[0].type
    return None


class JsonTable(Table):
    def __init__(self, file: File, options: ReadOptions) -> None:
        super().__init__(file, options)
        types: dict[str, Any] = {}
        self.rows = 0
        for records in self._blocks():
            self.rows += len(records.starts)
            for name, kind in self._types(records).items():
                types[name] = widened(types.get(name, kind), kind)
        self.unreadable = frozenset(name for name, kind in types.items() if kind is None)
        self._schema = pa.schema([(name, pa.null() if kind is None else kind) for name, kind in types.items()])

    @property
    def schema(self) -> Any:
        return self._schema

    def batches(
        self, columns: Sequence[str], *, tags: Collection[str] = (), text: Collection[str] = (), skip: int = 0
    ) -> Iterator[Any]:
        for column in columns:
            self.type_of(column)
        schema = pa.schema([self._schema.field(column) for column in columns])
        tables = (self._parse(records, schema) for records in self._blocks())
        return skipping((batch for table in tables for batch in table.to_batches()), skip)

    def type_of(self, column: str, as_tags: bool = False) -> Any:
        if column in self.unreadable:
            raise Trouble(
                f"column {column!r} mixes kinds of values, such as strings and numbers.", file=self.file.label
            )
        return super().type_of(column)

    def _blocks(self) -> Iterator[Records]:
        return record_blocks(self.file, self.options.encoding, self.options.batch_bytes)

    def _parse(self, records: Records, schema: Any = None) -> Any:
        try:
            return parse(records.text, schema)
        except pa.ArrowException as error:
            reason, _, row = str(error).removeprefix("JSON parse error: ").partition(" in row ")
            line = records.line(int(row)) if row.isdecimal() else None
            message = f"this object cannot be read: {reason[:200].rstrip('.')}."
            raise Trouble(message, file=self.file.label, line=line) from error

    def _types(self, records: Records) -> dict[str, Any]:
        try:
            return {field.name: undated(field.type) for field in self._parse(records).schema}
        except Trouble as trouble:
            if not re.search(r"Column\(.*\) changed from", trouble.message):
                raise
        # Spans such as [0, 4, "PER"] must not bar the columns beside them.
        self._parse(records, pa.schema([]))
        decoder, ends = json.JSONDecoder(), [*records.starts[1:], None]
        rows = [
            decoder.decode(records.text[start:end].decode()) for start, end in zip(records.starts, ends, strict=True)
        ]
        types: dict[str, Any] = dict.fromkeys(name for row in rows for name in row)
        for name in types:
            with contextlib.suppress(pa.ArrowException):
                alone = json.dumps({"": [row.get(name) for row in rows]}).encode()
                types[name] = undated(parse(alone).schema[0].type.value_type)
        return types
