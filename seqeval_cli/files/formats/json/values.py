"""From JSON text to Arrow, for JSON files and for the lists in CSV cells."""

import json
from typing import Any

import pyarrow as pa
import pyarrow.json

from seqeval_cli.files.formats.column_types import retyped

_SHARE = 1 << 19  # bytes that one thread parses


def parse(text: bytes, schema: Any = None, others: str = "ignore", by_lines: bool = False) -> Any:
    """Objects as a table. Given a schema, `others` says what becomes of other keys: ignore, infer or error."""
    threads = by_lines and schema is not None and others != "infer" and pa.cpu_count() > 1
    reading = pyarrow.json.ReadOptions(use_threads=threads, block_size=_SHARE if threads else len(text) + 1)
    parsing = pyarrow.json.ParseOptions(
        explicit_schema=schema,
        newlines_in_values=not by_lines,
        unexpected_field_behavior="infer" if schema is None else others,
    )
    try:
        return pyarrow.json.read_json(pa.BufferReader(text), reading, parsing)
    except pa.ArrowInvalid:
        if not threads:
            raise
    return parse(text, schema, others)  # a line may be longer than a share


def decoded(text: bytes) -> Any:
    return json.loads(text.decode(), object_pairs_hook=_without_repeats)


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(found := dict(pairs)) < len(pairs):
        raise ValueError("an object has the same key twice")
    "".join(found).encode()  # refuses half a surrogate pair, which no column can be called
    return found


def as_column(values: list[Any], kind: Any = None) -> Any:
    """Python values as an Arrow array, or None if they are not all of one type, or of `kind`."""
    try:
        column = pa.array(values)
        if kind is None or column.type == kind:
            return column
        wider = widened(column.type, kind)
        return None if wider is None else column.cast(kind, safe=wider != kind)
    except (pa.ArrowException, OverflowError, UnicodeError):
        return None


def undated(kind: Any) -> Any:
    """pyarrow takes strings that look like dates for dates."""
    return retyped(kind, lambda element: pa.string() if pa.types.is_timestamp(element) else element)


def widened(one: Any, other: Any) -> Any:
    """A type that holds both, or None."""
    if one is None or other is None:
        return None
    try:
        return pa.unify_schemas([pa.schema({"": one}), pa.schema({"": other})], promote_options="permissive")[0].type
    except pa.ArrowException:
        return None
