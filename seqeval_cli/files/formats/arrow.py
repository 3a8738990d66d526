"""Arrow's own files: the file format, which Feather is, and the stream format, which `datasets` saves."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import AbstractContextManager

import pyarrow as pa

from seqeval_cli.files.formats.columns import retyped
from seqeval_cli.files.formats.table import Table, evened, skipping
from seqeval_cli.files.pieces import ReadOptions
from seqeval_cli.files.storage import File, reading

_MARK = b"\xff" * 4  # before each message of a stream


class ArrowTable(Table):
    def __init__(self, file: File, options: ReadOptions) -> None:
        super().__init__(file, options)
        with self._reading(), file.open_arrow() as source:
            self._indexed = source.read(6) == b"ARROW1"
            stored = self._open(source).schema
            self.metadata = (stored.metadata or {}).get(b"huggingface")
            self._schema = _without_views(stored)
            self._names = self._schema.names  # here, since they may not be text

    @property
    def schema(self) -> pa.Schema:
        return self._schema

    @property
    def columns(self) -> list[str]:
        return list(self._names)

    def batches(
        self, columns: Sequence[str], *, tags: Collection[str] = (), text: Collection[str] = (), skip: int = 0
    ) -> Iterator[pa.RecordBatch]:
        with self._reading():
            yield from evened(skipping(self._stored_batches(columns), skip), self.options.batch_bytes)

    def _reading(self) -> AbstractContextManager[None]:
        return reading(self.file, "Arrow", pa.ArrowException, KeyError)  # a damaged file can lose a column midway

    def _open(self, source: pa.NativeFile, options: pa.ipc.IpcReadOptions | None = None) -> pa.RecordBatchReader:
        source.seek(0)
        if self._indexed:
            return pa.ipc.open_file(source, options=options)
        # A stream has no footer: the length that it opens with is all that tells it from another kind of file.
        start = source.read(8)
        if not 0 < int.from_bytes(start.removeprefix(_MARK)[:4], "little") <= source.size():
            raise ValueError("it starts like neither an Arrow file nor an Arrow stream")
        # A writer that was killed leaves whole batches, which pyarrow reads without complaint.
        if start.startswith(_MARK) and source.read_at(8, source.size() - 8) != _MARK + bytes(4):
            raise ValueError("the stream lacks the end mark that closing its writer adds")
        source.seek(0)
        return pa.ipc.open_stream(source, options=options)

    def _stored_batches(self, columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
        fields = [index for index, name in enumerate(self.columns) if name in columns]
        with self.file.open_arrow() as source:
            reader = self._open(source, pa.ipc.IpcReadOptions(included_fields=fields))
            for batch in map(reader.get_batch, range(reader.num_record_batches)) if self._indexed else reader:
                batch.validate(full=True)  # offsets are used as they are stored
                batch = batch.select(list(columns))
                yield batch if (schema := _without_views(batch.schema)) == batch.schema else batch.cast(schema)


def _without_views(schema: pa.Schema) -> pa.Schema:
    """polars writes its strings as views, which few of pyarrow's functions take."""
    plain = {"string_view": pa.large_string(), "binary_view": pa.large_binary()}
    return pa.schema(retyped(pa.struct(schema), lambda kind: plain.get(str(kind), kind)))
