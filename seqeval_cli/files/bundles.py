"""Small Parquet files read as one table, which spares each the work of finding and converting its columns."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from seqeval_cli.errors import Trouble
from seqeval_cli.files.parquet import leaves_of
from seqeval_cli.files.pieces import ReadOptions
from seqeval_cli.files.storage import Bundle, read_small
from seqeval_cli.files.table import Table, evened


class BundleTable(Table):
    """Whatever is amiss, its error says only that the files must be read one by one. That finds the true one."""

    def __init__(self, bundle: Bundle, options: ReadOptions) -> None:
        super().__init__(bundle, options)
        self._members = bundle.members
        try:
            self._first = _opened(bundle.members[0], [])
            self._schema = self._first.schema_arrow
        except (OSError, ValueError, pa.ArrowException) as error:
            raise self._apart() from error
        if not self._schema.names:  # an empty shard, which the others would be taken to be like
            raise self._apart()
        self.metadata = _description(self._first.metadata)

    @property
    def schema(self) -> Any:
        return self._schema

    def batches(
        self, columns: Sequence[str], *, tags: Collection[str] = (), text: Collection[str] = (), skip: int = 0
    ) -> Iterator[Any]:
        try:
            table = pa.concat_tables(self._tables(columns, tags)).slice(skip).combine_chunks()
        except (OSError, ValueError, pa.ArrowException) as error:
            raise self._apart() from error
        return evened(table.to_batches(), self.options.batch_bytes)

    def _tables(self, columns: Sequence[str], tags: Collection[str]) -> Iterator[Any]:
        layout, (leaves, coded) = self._first.metadata.schema, leaves_of(self._first, columns, tags)
        room = 8 * self.options.batch_bytes
        for member in self._members:
            reader = _opened(member, coded)
            footer = reader.metadata
            if not footer.schema.equals(layout) or _description(footer) != self.metadata:
                raise self._apart()
            for group in map(footer.row_group, range(footer.num_row_groups)):  # a small file can unpack to any size
                room -= group.total_byte_size + 4 * sum(group.column(leaf).num_values for leaf in leaves)
            if room < 0 or len(table := reader.read_all(leaves, use_threads=False)) != footer.num_rows:
                raise self._apart()
            yield table

    def _apart(self) -> Trouble:
        return Trouble("cannot be read together with the shards after it.", file=self.file.label)


def _opened(member: tuple[str, int], coded: list[int]) -> Any:
    content = pa.BufferReader(read_small(*member))
    reader = pq.ParquetReader()
    reader.open(content, read_dictionary=coded, page_checksum_verification=True)
    return reader


def _description(footer: Any) -> bytes | None:
    return (footer.metadata or {}).get(b"huggingface")
