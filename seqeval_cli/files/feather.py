"""Arrow's own files: the file format, which Feather is, and the stream format, which `datasets` saves."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any

import pyarrow as pa

from seqeval_cli.files.formats import reading
from seqeval_cli.files.pieces import ReadOptions
from seqeval_cli.files.storage import File
from seqeval_cli.files.table import Table, evened, skipping


class ArrowTable(Table):
    def __init__(self, file: File, options: ReadOptions) -> None:
        super().__init__(file, options)
        with self._reading(), file.open_arrow() as source:
            self._indexed = source.read(6) == b"ARROW1"
            self._schema = self._open(source).schema
            self._schema.to_string()  # fails on names that are not text
            self.metadata = (self._schema.metadata or {}).get(b"huggingface")

    @property
    def schema(self) -> Any:
        return self._schema

    def batches(
        self, columns: Sequence[str], *, tags: Collection[str] = (), text: Collection[str] = (), skip: int = 0
    ) -> Iterator[Any]:
        with self._reading():
            yield from evened(skipping(self._stored_batches(columns), skip), self.options.batch_bytes)

    def _reading(self) -> AbstractContextManager[None]:
        return reading(self.file, "Arrow", pa.ArrowException)

    def _open(self, source: Any, options: Any = None) -> Any:
        source.seek(0)
        if self._indexed:
            return pa.ipc.open_file(source, options=options)
        # A stream has no footer: the length that it opens with is all that tells it from another kind of file.
        start = source.read(8).removeprefix(b"\xff" * 4)
        if not 0 < int.from_bytes(start[:4], "little") <= source.size():
            raise ValueError("it starts like neither an Arrow file nor an Arrow stream")
        source.seek(0)
        return pa.ipc.open_stream(source, options=options)

    def _stored_batches(self, columns: Sequence[str]) -> Iterator[Any]:
        fields = [index for index, name in enumerate(self.columns) if name in columns]
        with self.file.open_arrow() as source:
            reader = self._open(source, pa.ipc.IpcReadOptions(included_fields=fields))
            for batch in map(reader.get_batch, range(reader.num_record_batches)) if self._indexed else reader:
                batch.validate(full=True)  # offsets are used as they are stored
                yield batch.select(list(columns))
