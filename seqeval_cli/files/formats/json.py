"""JSON Lines and JSON arrays, cut into blocks of whole objects that pyarrow parses.

Any object may add a key or widen a type. The first block settles what most jobs read, and only a job that needs
more pays for a survey of the whole file.
"""

import functools
import json
from bisect import bisect_left
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.json

from seqeval_cli.errors import Trouble
from seqeval_cli.files.formats.columns import Place, nesting, retyped
from seqeval_cli.files.formats.span_values import look_like_spans, span_column
from seqeval_cli.files.formats.spans import is_span_type
from seqeval_cli.files.formats.table import Table, skipping
from seqeval_cli.files.formats.text import MAX_RECORD, open_text, refuse_binary
from seqeval_cli.files.pieces import ReadOptions
from seqeval_cli.files.storage import File
from seqeval_cli.sequences import Indices

MAX_DEPTH = 64  # pyarrow's parser recurses
_FORMS = "A JSON table is an array of objects, or an object on each line."
_SAMPLE = 1 << 18  # characters


@dataclass(frozen=True, eq=False)
class _Block:
    text: bytes  # objects, with only white space around them
    starts: Indices
    first_line: int

    def line(self, row: int) -> int:
        return self.first_line + self.text.count(b"\n", 0, self.starts[min(row, len(self.starts) - 1)])


class JsonTable(Table):
    def __init__(self, file: File, options: ReadOptions) -> None:
        super().__init__(file, options)
        first = next(_read_blocks(file, options.encoding, _SAMPLE), None)
        self._sampled = {} if first is None else self._types(first)
        self._spans: dict[str, bool] = {}
        if first is not None and not self._sampled and not self.look_further():
            raise Trouble("its objects have no keys.", file=file.label, line=first.line(0))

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
            return is_span_type(kind)
        if column not in self._spans:  # no type holds it, or none is known yet: its first value tells
            rows = (row.get(column) for block in self._blocks(_SAMPLE) for row in self._objects(block))
            self._spans[column] = bool(look_like_spans(rows))
        return self._spans[column]

    def span_batches(
        self, columns: Sequence[str], spans: Collection[str], *, tags: Collection[str], text: Collection[str], skip: int
    ) -> Iterator[Any]:
        others = pa.schema([(name, self.type_of(name, name in tags)) for name in columns if name not in spans])
        first = 0
        for block in self._blocks():
            if first + len(block.starts) > skip:
                batch = self._read_spans(block, others, spans, first).select(list(columns))
                yield batch.slice(max(0, skip - first))
            first += len(block.starts)

    def batches(
        self, columns: Sequence[str], *, tags: Collection[str] = (), text: Collection[str] = (), skip: int = 0
    ) -> Iterator[Any]:
        schema = pa.schema([(column, self.type_of(column, column in tags)) for column in columns])
        return skipping((batch for block in self._blocks() for batch in self._read(block, schema)), skip)

    @functools.cached_property
    def _surveyed(self) -> dict[str, Any]:
        types: dict[str, Any] = {}
        for block in self._blocks():
            for name, kind in self._types(block).items():
                types[name] = widened(types.get(name, kind), kind)
        return types

    def _blocks(self, size: int | None = None) -> Iterator[_Block]:
        return _read_blocks(self.file, self.options.encoding, size or self.options.batch_bytes)

    def _types(self, block: _Block) -> dict[str, Any]:
        """None for a column that no one type holds: spans such as [0, 4, "PER"] must not bar the others."""
        try:
            return {field.name: undated(field.type) for field in parse(block.text).schema}
        except (pa.ArrowException, UnicodeError):
            rows = self._objects(block)
        names = dict.fromkeys(name for row in rows for name in row)
        return {name: getattr(as_column([row.get(name) for row in rows]), "type", None) for name in names}

    def _read(self, block: _Block, schema: Any) -> list[Any]:
        try:
            return list(parse(block.text, schema).to_batches())
        except pa.ArrowException:
            rows = self._objects(block)
        columns = [self._column(block, [row.get(field.name) for row in rows], field) for field in schema]
        return [pa.RecordBatch.from_arrays(columns, schema=schema)]

    def _read_spans(self, block: _Block, others: Any, spans: Collection[str], first: int) -> Any:
        """Any span may bring a new key, so the types of those columns are found anew in each block."""
        try:
            table = parse(block.text, others, infer=True)
            if (schema := pa.schema(undated(pa.struct(table.schema)))) != table.schema:
                table = parse(block.text, schema)
            columns = {name: table[name].combine_chunks() for name in table.schema.names}
        except (pa.ArrowException, UnicodeError):
            rows = self._objects(block)
            columns = {each.name: self._column(block, [row.get(each.name) for row in rows], each) for each in others}
            columns |= {name: span_column([row.get(name) for row in rows], Place(name, first)) for name in spans}
        columns = dict.fromkeys(spans, pa.nulls(len(block.starts))) | columns
        return pa.RecordBatch.from_arrays(list(columns.values()), list(columns))

    def _column(self, block: _Block, values: list[Any], field: Any) -> Any:
        if (column := as_column(values, field.type)) is None:
            odd = bisect_left(
                range(len(values)), True, key=lambda row: as_column(values[: row + 1], field.type) is None
            )
            raise self._mixed(field.name, block.line(odd))
        return column

    def _objects(self, block: _Block) -> list[dict[str, Any]]:
        rows = []
        for start, end in zip(block.starts, [*block.starts[1:], None], strict=True):
            try:
                rows.append(decoded(block.text[start:end]))
            except ValueError as error:
                line = block.line(len(rows)) + getattr(error, "lineno", 1) - 1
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


# Cutting the text into blocks.


def _read_blocks(file: File, encoding: str, size: int) -> Iterator[_Block]:
    with open_text(file, encoding) as stream:
        text, line = stream.read(max(size, 4096)).encode(), 1
        refuse_binary(file, text)
        in_array = text.lstrip().startswith(b"[")
        text = text.replace(b"[", b" ", in_array)
        while True:
            block = _whole_objects(text, line, in_array, file.label)
            if block is not None:
                yield block
                text, line = text[len(block.text) :], line + block.text.count(b"\n")
            if len(text) > MAX_RECORD:
                raise Trouble(f"this object has over {MAX_RECORD:,} bytes.", _FORMS, file=file.label, line=line)
            if not (more := stream.read(max(size, min(len(text), MAX_RECORD + 1 - len(text))))):
                break
            text += more.encode()
    if text.strip() != b"]" * in_array:
        line += text.count(b"\n", 0, len(text) - len(text.lstrip(b", \t\n")))
        cut_off = text.lstrip(b", \t\n")[:1] in (b"", b"{")
        message = "the JSON that starts here is never closed." if cut_off else "this is not a JSON object."
        raise Trouble(message, "Was the file cut off?" if cut_off else _FORMS, file=file.label, line=line)


def _whole_objects(text: bytes, line: int, in_array: bool, label: str) -> _Block | None:
    def refused(position: int, message: str, hint: str = _FORMS) -> Trouble:
        return Trouble(message, hint, file=label, line=line + text.count(b"\n", 0, position))

    positions, steps = _brackets(text)
    depths = np.cumsum(steps)
    if depths.max(initial=0) > MAX_DEPTH:
        raise refused(positions[np.argmax(depths > MAX_DEPTH)], f"the JSON is nested over {MAX_DEPTH} deep.", "")
    if len(past := np.flatnonzero(depths < 0)):  # the array's end
        positions, steps, depths = positions[: past[0]], steps[: past[0]], depths[: past[0]]
    if not len(ends := positions[depths == 0] + 1):
        return None
    starts = positions[(depths == 1) & (steps == 1)][: len(ends)]
    data = np.frombuffer(text, np.uint8, ends[-1]).copy()
    edges = np.stack([np.append(0, ends[:-1]), starts, ends], axis=1)
    between = np.flatnonzero(np.repeat(np.tile([True, False], len(ends)), np.diff(edges).ravel()))
    data[between[(data[between] == ord(",")) & in_array]] = ord(" ")
    if len(strays := np.append(between[data[between] > ord(" ")], starts[data[starts] != ord("{")])):
        raise refused(strays.min(), "this is not a JSON object.")
    return _Block(data.tobytes(), starts, line)


def _brackets(text: bytes) -> tuple[Indices, Indices]:
    """The positions of the brackets outside strings, and +1 or -1 for each."""
    if b"\\" in text:
        text = text.replace(b"\\\\", b"  ").replace(b'\\"', b"  ")
    data = np.frombuffer(text, np.uint8)
    folded = data | 0x20  # makes braces of square brackets
    positions = np.flatnonzero((folded == ord("{")) | (folded == ord("}")))
    positions = positions[np.flatnonzero(data == ord('"')).searchsorted(positions) % 2 == 0]
    return positions, np.where(folded[positions] == ord("{"), 1, -1)


def deepest(text: bytes) -> int:
    return int(np.cumsum(_brackets(text)[1]).max(initial=0))


# From text to Arrow, here and for the lists in CSV cells.


def parse(text: bytes, schema: Any = None, infer: bool = False) -> Any:
    """Objects as a table: with a schema, only its columns, unless the others are to be inferred."""
    reading = pyarrow.json.ReadOptions(use_threads=False, block_size=len(text) + 1)
    others = "infer" if infer or schema is None else "ignore"
    parsing = pyarrow.json.ParseOptions(
        explicit_schema=schema, newlines_in_values=True, unexpected_field_behavior=others
    )
    return pyarrow.json.read_json(pa.BufferReader(text), reading, parsing)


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
