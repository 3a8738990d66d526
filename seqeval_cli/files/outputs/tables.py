"""Rows as a table: Parquet, Arrow, JSON or CSV."""

import contextlib
from typing import Any

import pyarrow as pa

from seqeval_cli.errors import InputError
from seqeval_cli.files.outputs.arrow import dates_as_text, to_table
from seqeval_cli.files.outputs.rows import FileWriter, Rows
from seqeval_cli.files.outputs.staging import Staged


class TableWriter(FileWriter):
    """Holds every batch to the first one's columns."""

    def __init__(self, staged: Staged) -> None:
        super().__init__(staged)
        self.schema: Any = None

    def write(self, rows: Rows) -> None:
        table = to_table(rows)
        with self.staged.blamed():
            if self.schema is None:
                self.schema = table.schema
                self.begin()
            self.append(self._conformed(table))

    def _conformed(self, table: Any) -> Any:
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
        """Called once the schema is known."""

    def append(self, table: Any) -> None:
        raise NotImplementedError


class ArrowWriter(TableWriter):
    _writer: Any = None

    def begin(self) -> None:
        self._writer = pa.ipc.new_file(self.staged.file, self.schema)

    def append(self, table: Any) -> None:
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
        """In the footer, but not in the schema, so that a copy of the table does not take it along."""
        self._writer.add_key_value_metadata({key: value})


def _leaves(path: str, kind: Any) -> list[tuple[str, Any]]:
    if pa.types.is_list(kind):
        return _leaves(f"{path}.list.element", kind.value_type)
    if pa.types.is_struct(kind):
        return [leaf for field in kind for leaf in _leaves(f"{path}.{field.name}", field.type)]
    return [(path, kind)]


def _json_encoder() -> Any:
    import msgspec

    return msgspec.json.Encoder(enc_hook=str)


def _with_text_dates(table: Any) -> Any:
    """Python's own types stop at microseconds."""
    return table.cast(pa.schema(dates_as_text(pa.struct(table.schema))))


def _is_text(kind: Any) -> bool:
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def _json_lines(table: Any) -> bytes:
    return bytes(_json_encoder().encode_lines(_with_text_dates(table).to_pylist()))


class JsonLinesWriter(TableWriter):
    def append(self, table: Any) -> None:
        self.staged.write_text(_json_lines(table))


class JsonWriter(TableWriter):
    _opened = False

    def append(self, table: Any) -> None:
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

    def append(self, table: Any) -> None:
        import pyarrow.compute as pc
        import pyarrow.csv

        def marked(cells: Any) -> Any:
            return pc.replace_substring_regex(cells, r"^('*[=+\-@\t\r])", r"'\1", max_replacements=1)

        for index, field in enumerate(table.schema):  # before dates become text, since a duration may be negative
            if _is_text(field.type):
                table = table.set_column(index, field.name, marked(table.column(index).cast(pa.large_string())))
        table = table.rename_columns(marked(pa.array(table.column_names, pa.string())).to_pylist())
        encode, table = _json_encoder().encode, _with_text_dates(table)
        for index, field in enumerate(table.schema):
            binary = "binary" in str(field.type)
            if binary or pa.types.is_nested(field.type) or isinstance(field.type, pa.BaseExtensionType):
                cells = pa.array(map(encode, table.column(index).to_pylist()), pa.string())
                table = table.set_column(index, field.name, cells)
        buffer = pa.BufferOutputStream()
        pyarrow.csv.write_csv(table, buffer, pyarrow.csv.WriteOptions(include_header=not self._opened))
        self.staged.write_text(memoryview(buffer.getvalue()))
        self._opened = True
