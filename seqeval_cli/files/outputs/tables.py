"""Rows as an Arrow table, and the writers of tables: Parquet, Arrow, JSON and CSV."""

import contextlib
import functools
import json
import zlib
from typing import IO

import numpy as np
import pyarrow as pa

from seqeval_cli.errors import InputError
from seqeval_cli.files.formats.columns import has_json, in_usual_type, retyped, with_json_parsed
from seqeval_cli.files.outputs.rows import FileWriter, OutputColumn, Rows, Writer
from seqeval_cli.files.outputs.staging import Staged
from seqeval_cli.files.storage import File
from seqeval_cli.files.uris import is_remote
from seqeval_cli.sequences import Sequences

_BLANK_CHECKSUM = b"\ncrc32 00000000"


def to_arrow(column: OutputColumn) -> pa.Array:
    if isinstance(column, Sequences):
        if column.names is not None:
            values = pa.array(column.names, pa.string()).take(pa.array(column.values))
        else:
            values = to_arrow(column.values.astype(np.int64) if column.values.dtype.kind == "i" else column.values)
        return pa.ListArray.from_arrays(pa.array(column.offsets, pa.int32()), values)
    if not isinstance(column, np.ndarray):
        return column
    array = pa.array(column.reshape(-1))
    for axis in range(column.ndim - 1, 0, -1):  # plain lists, which every Parquet reader knows
        offsets = np.arange(np.prod(column.shape[:axis]) + 1) * column.shape[axis]
        array = pa.ListArray.from_arrays(pa.array(offsets, pa.int32()), array)
    return array


def to_python(column: pa.Array) -> list[object]:
    try:
        values: list[object] = column.to_pylist()
    except (ValueError, OverflowError):  # Python's dates stop at microseconds, and at the year 9999
        values = column.cast(dates_as_text(column.type)).to_pylist()
    return [with_json_parsed(value, column.type) for value in values] if has_json(column.type) else values


def dates_as_text(kind: pa.DataType) -> pa.DataType:
    return retyped(kind, lambda own: pa.string() if pa.types.is_temporal(own) else own)


def usual_table(batch: pa.RecordBatch | pa.Table, names: list[str]) -> pa.Table:
    columns = {name: in_usual_type(batch[name]) for name in names}
    return pa.table(columns, metadata=merged_metadata(dict.fromkeys(names, batch.schema)))


def to_table(rows: Rows) -> pa.Table:
    results = {name: to_arrow(column) for name, column in rows.columns.items()}
    if rows.carried is None:
        return pa.table(results)
    replaced = {name.lower() for name in results}  # columns are found in any case
    carried = {name: rows.carried[name] for name in rows.carried.column_names if name.lower() not in replaced}
    places = {name: None for name in rows.carried.column_names if rows.in_place and name in carried | results}
    return pa.table(places | carried | results, metadata=merged_metadata(dict.fromkeys(carried, rows.carried.schema)))


def merged_metadata(schemas: dict[str, pa.Schema]) -> dict[str, str] | None:
    """Gather Hugging Face's ClassLabel names, each column's from its own schema: ids mean nothing without them."""
    features = {}
    for name, schema in schemas.items():
        feature = _features((schema.metadata or {}).get(b"huggingface", b"")).get(name)
        if "ClassLabel" in str(feature):
            features[name] = _as_written(feature)
    return {"huggingface": json.dumps({"info": {"features": features}}, sort_keys=True)} if features else None


def _as_written(feature: object) -> object:
    """Lists are written in their usual type, and `datasets` ignores a description that names another."""
    if isinstance(feature, list):
        return list(map(_as_written, feature))
    if not isinstance(feature, dict):
        return feature
    own = {key: _as_written(value) for key, value in feature.items()}
    if "feature" in own and (own.get("_type") == "LargeList" or own.get("length", -1) != -1):
        # A Sequence of objects would mean an object of lists. Every version of `datasets` reads both of these.
        inner = own["feature"]
        return {"feature": inner, "_type": "Sequence"} if isinstance(inner, dict) and "_type" in inner else [inner]
    return own


@functools.lru_cache(maxsize=8)
def _features(metadata: bytes) -> dict[str, object]:
    try:
        return dict(json.loads(metadata)["info"]["features"])
    except (TypeError, KeyError, ValueError):
        return {}


class TableWriter(FileWriter):
    """Holds every batch to the first one's columns."""

    def __init__(self, staged: Staged) -> None:
        super().__init__(staged)
        self.schema: pa.Schema = None

    def write(self, rows: Rows) -> None:
        table = to_table(rows)
        with self.staged.blamed():
            if self.schema is None:
                self.schema = table.schema
                self.begin()
            self.append(self._conformed(table))

    def _conformed(self, table: pa.Table) -> pa.Table:
        def refused(reason: str) -> InputError:
            hint = "Write an output per shard instead, with FOLDER/."
            return InputError(f"the shards cannot share one table: {reason}.", hint, file=self.staged.target.label)

        if uneven := set(table.column_names) ^ set(self.schema.names):
            raise refused(f"only some have the column {min(uneven)!r}")
        if table.schema.metadata != self.schema.metadata:
            raise refused("their ClassLabel names differ")
        try:
            return table if table.schema == self.schema else table.select(self.schema.names).cast(self.schema)
        except pa.ArrowException as error:
            raise refused(f"their column types differ ({error})") from error

    def begin(self) -> None:
        """Start the file, once the schema is known."""

    def append(self, table: pa.Table) -> None:
        raise NotImplementedError


class ArrowWriter(TableWriter):
    _writer: pa.RecordBatchFileWriter = None

    def begin(self) -> None:
        self._writer = pa.ipc.new_file(self.staged.file, self.schema)

    def append(self, table: pa.Table) -> None:
        self._writer.write_table(table)

    def close(self) -> None:
        if self._writer is not None:
            with self.staged.blamed():
                self._writer.close()
            self._writer = None

    def __exit__(self, *_: object) -> None:
        with contextlib.suppress(InputError):  # or pyarrow would try when it is collected, and print why it could not
            self.close()


class ParquetWriter(ArrowWriter):
    def begin(self) -> None:
        import pyarrow.parquet as pq

        # Floats neither repeat nor compress, and trying makes them twice as slow to read.
        leaves = dict(leaf for field in self.schema for leaf in _leaves(field.name, field.type))
        others = [path for path, kind in leaves.items() if not pa.types.is_floating(kind)]
        compression = {path: "snappy" if path in others else "none" for path in leaves}
        self._writer = pq.ParquetWriter(self.staged.file, self.schema, use_dictionary=others, compression=compression)

    def annotate(self, key: bytes, value: bytes) -> None:
        """Add to the footer, but not to the schema, so that a copy of the table does not take it along."""
        self._writer.add_key_value_metadata({key: value})


def _leaves(path: str, kind: pa.DataType) -> list[tuple[str, pa.DataType]]:
    if pa.types.is_list(kind):
        return _leaves(f"{path}.list.element", kind.value_type)
    if pa.types.is_struct(kind):
        return [leaf for field in kind for leaf in _leaves(f"{path}.{field.name}", field.type)]
    return [(path, kind)]


def close_with_note(writer: Writer, key: bytes, note: str) -> None:
    """Finish a Parquet file, with one line of text and a checksum of the file in its footer."""
    assert isinstance(writer, ParquetWriter)
    staged, value = writer.staged, note.encode() + _BLANK_CHECKSUM
    writer.annotate(key, value)
    writer.close()
    staged.close()
    with staged.blamed(), open(staged.file.name, "r+b") as file:
        file.write(_checksum_line(file, value))


def read_note(file: File, key: bytes) -> bytes:
    """Return a Parquet file's note, or nothing if the file has changed. In a store, the footer alone is read."""
    import pyarrow.parquet as pq

    try:
        with file.open_arrow() as source:
            value: bytes = (pq.read_metadata(source).metadata or {}).get(key, b"")
        if value and not is_remote(file.path):
            with file.open() as stream:
                if not value.endswith(_checksum_line(stream, value)):
                    return b""
        return value[: -len(_BLANK_CHECKSUM)]
    except (OSError, ValueError, pa.ArrowException):
        return b""


def _checksum_line(file: IO[bytes], value: bytes) -> bytes:
    """Compute the note's last line from all the bytes before it. The file is left at the place of that line."""
    file.seek(-8, 2)  # it ends with the footer, the footer's length, and PAR1
    start = file.seek(-8 - int.from_bytes(file.read(4), "little"), 2)
    left, checksum = start + file.read().rindex(value) + len(value) - len(_BLANK_CHECKSUM), 0
    file.seek(0)
    while left and (block := file.read(min(left, 1 << 20))):
        left, checksum = left - len(block), zlib.crc32(block, checksum)
    return b"\ncrc32 %08x" % checksum


def _with_text_dates(table: pa.Table) -> pa.Table:
    """Spell dates and times as text, since Python's own types stop at microseconds."""
    return table.cast(pa.schema(dates_as_text(pa.struct(table.schema))))


def _is_text(kind: pa.DataType) -> bool:
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def _json_lines(table: pa.Table) -> bytes:
    import msgspec

    rows = _with_text_dates(table).to_pylist()
    for name, kind in ((field.name, field.type) for field in table.schema if has_json(field.type)):
        for row in rows:
            if isinstance(kind, pa.JsonType):
                row[name] = row[name] and msgspec.Raw(" ".join(row[name].split("\n")))
            else:
                row[name] = with_json_parsed(row[name], kind)
    return bytes(msgspec.json.Encoder(enc_hook=str).encode_lines(rows))


class JsonLinesWriter(TableWriter):
    def append(self, table: pa.Table) -> None:
        self.staged.write_text(_json_lines(table))


class JsonWriter(TableWriter):
    _opened = False

    def append(self, table: pa.Table) -> None:
        if len(table):
            lines = _json_lines(table)[:-1].replace(b"\n", b",\n")
            self.staged.write_text((b",\n" if self._opened else b"[\n") + lines)
            self._opened = True

    def close(self) -> None:
        self.staged.write_text(b"\n]\n" if self._opened else b"[]\n")


class CsvWriter(TableWriter):
    """A cell cannot hold a list or raw bytes, so those are written as JSON.

    Text that a spreadsheet would run as a formula gains a leading quote, which our reader takes off again.
    """

    _opened = False

    def append(self, table: pa.Table) -> None:
        import msgspec
        import pyarrow.compute as pc
        import pyarrow.csv

        def marked(cells: pa.Array) -> pa.Array:
            quoted = pc.replace_substring_regex(cells, r"^('*[=+\-@\t\r])", r"'\1", max_replacements=1)
            decimal = pc.match_substring_regex(cells, r"(?i)^-\d+(\.\d+|(\.\d+)?e[-+]?\d+)$")  # -1.10, kept as written
            return pc.if_else(decimal, cells, quoted)

        for index, field in enumerate(table.schema):  # before dates become text, since a duration may be negative
            if _is_text(field.type):
                table = table.set_column(index, field.name, marked(table.column(index).cast(pa.large_string())))
        table = table.rename_columns(marked(pa.array(table.column_names, pa.string())).to_pylist())
        encode, table = msgspec.json.Encoder(enc_hook=str).encode, _with_text_dates(table)
        for index, field in enumerate(table.schema):
            binary = "binary" in str(field.type)
            if isinstance(field.type, pa.JsonType):
                table = table.set_column(index, field.name, table.column(index).cast(pa.string()))
            elif binary or pa.types.is_nested(field.type) or isinstance(field.type, pa.BaseExtensionType):
                cells = pa.array(map(encode, to_python(table.column(index))), pa.string())
                table = table.set_column(index, field.name, cells)
        buffer = pa.BufferOutputStream()
        pyarrow.csv.write_csv(table, buffer, pyarrow.csv.WriteOptions(include_header=not self._opened))
        self.staged.write_text(memoryview(buffer.getvalue()))
        self._opened = True
