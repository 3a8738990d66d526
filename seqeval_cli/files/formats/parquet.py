"""Parquet files: one a row group at a time, or many small ones as one table."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from seqeval_cli.files.formats.table import Table, evened, skipping
from seqeval_cli.files.pieces import Origin, ReadOptions
from seqeval_cli.files.shards import Shard
from seqeval_cli.files.storage import File, read_small, reading

_WIDTHS = {"BOOLEAN": 1, "INT32": 4, "FLOAT": 4}  # bytes a value; 8 for the others


class ParquetTable(Table):
    def __init__(self, file: File, options: ReadOptions) -> None:
        super().__init__(file, options)
        with self._reading():
            self._source = file.open_arrow()
            if self._source.size() <= 1 << 16:  # no more than is read to find the footer
                with self._source as source:
                    self._source = pa.BufferReader(source.read_buffer())
            self._reader = self._open()
            self._footer = self._reader.metadata
            self._schema = self._reader.schema_arrow
            self.rows = self._footer.num_rows
            self.metadata = (self._schema.metadata or {}).get(b"huggingface")

    @property
    def schema(self) -> Any:
        return self._schema

    def batches(
        self, columns: Sequence[str], *, tags: Collection[str] = (), text: Collection[str] = (), skip: int = 0
    ) -> Iterator[Any]:
        with self._reading():
            yield from evened(self._row_groups(columns, tags, skip), self.options.batch_bytes)

    def _reading(self) -> AbstractContextManager[None]:
        return reading(self.file, "Parquet", pa.ArrowException)

    def _open(self, **options: Any) -> Any:
        reader = pq.ParquetReader()
        # Without these, whole row groups are fetched at once.
        reader.open(self._source, buffer_size=1 << 20, pre_buffer=False, page_checksum_verification=True, **options)
        return reader

    def _row_groups(self, columns: Sequence[str], tags: Collection[str], skip: int) -> Iterator[Any]:
        leaves, coded = leaves_of(self._reader, columns, tags)
        described = {leaf: self._footer.schema.column(leaf).physical_type for leaf in leaves}
        reader = self._open(metadata=self._footer, read_dictionary=coded) if coded else self._reader
        for index in range(self._footer.num_row_groups):
            group = self._footer.row_group(index)
            if skip < group.num_rows:
                size = 1
                for leaf, physical_type in described.items():
                    chunk = group.column(leaf)
                    size += max(chunk.total_uncompressed_size, chunk.num_values * _WIDTHS.get(physical_type, 8))
                rows = max(1, min(group.num_rows, group.num_rows * self.options.batch_bytes // size))
                threads = size > 1 << 18 and len(leaves) > 1 and pa.cpu_count() > 1
                batches = reader.iter_batches(rows, [index], leaves, threads)
                yield from skipping(_checked(batches, group.num_rows), skip)
            skip = max(0, skip - group.num_rows)


def leaves_of(reader: Any, columns: Sequence[str], tags: Collection[str]) -> tuple[list[int], list[int]]:
    """The leaves that store these columns, and those of them that are tags to be read as dictionaries."""
    layout, owners = reader.metadata.schema, [path[0] for path in reader.column_paths]
    leaves = [leaf for column in columns for leaf, owner in enumerate(owners) if owner == column]
    coded = [leaf for leaf in leaves if owners[leaf] in tags and layout.column(leaf).physical_type == "BYTE_ARRAY"]
    return leaves, coded


def _checked(batches: Iterator[Any], rows: int) -> Iterator[Any]:
    """A damaged page can end a row group early, without a word from pyarrow."""
    found = 0
    for batch in batches:
        found += len(batch)
        yield batch
    if found != rows:
        raise ValueError(f"a row group has {found:,} rows, where the footer says {rows:,}")


class JoinedTable(ParquetTable):
    """A small shard and those like it that follow, which spares each the work of finding and converting its columns.

    Reading adds to `origins` each further shard that it takes.
    """

    def __init__(self, shards: Sequence[Shard], options: ReadOptions, origins: list[Origin]) -> None:
        super().__init__(shards[0].file, options)
        # Keys would run on into the next shard, and the warning about ranked paths names its own.
        alone = options.group_by or {"sequence", "rank"} <= set(self.columns)
        self._others, self._origins = () if alone else shards[1:], origins

    def batches(
        self, columns: Sequence[str], *, tags: Collection[str] = (), text: Collection[str] = (), skip: int = 0
    ) -> Iterator[Any]:
        batches = list(super().batches(columns, tags=tags, text=text))
        if batches and (others := list(self._alike(batches[0].schema, columns, tags))):
            batches = pa.concat_tables([pa.Table.from_batches(batches), *others]).combine_chunks().to_batches()
        return skipping(evened(batches, self.options.batch_bytes), skip)

    def _alike(self, schema: Any, columns: Sequence[str], tags: Collection[str]) -> Iterator[Any]:
        layout, description = self._footer.schema, _description(self._footer)
        leaves, coded = leaves_of(self._reader, columns, tags)
        room = 8 * self.options.batch_bytes - _unpacked_size(self._footer, leaves)
        start = self._footer.num_rows
        for shard in self._others:
            try:
                reader = _opened(shard, coded)
                footer = reader.metadata
                if not footer.schema.equals(layout) or _description(footer) != description:
                    return
                if (room := room - _unpacked_size(footer, leaves)) < 0:
                    return
                table = reader.read_all(leaves, use_threads=False)
            except (OSError, ValueError, pa.ArrowException):
                return  # it will be the first of the next call, which says what is wrong with it
            if len(table) != footer.num_rows or not table.schema.equals(schema):
                return
            self._origins.append((shard.file.label, start))
            start += len(table)
            yield table


def _unpacked_size(footer: Any, leaves: Sequence[int]) -> int:
    """A small file can unpack to any size."""
    groups = map(footer.row_group, range(footer.num_row_groups))
    return sum(group.total_byte_size + 4 * sum(group.column(leaf).num_values for leaf in leaves) for group in groups)


def _opened(shard: Shard, coded: list[int]) -> Any:
    content = pa.BufferReader(read_small(shard.file.path, shard.size))
    reader = pq.ParquetReader()
    reader.open(content, read_dictionary=coded, page_checksum_verification=True)
    return reader


def _description(footer: Any) -> bytes | None:
    return (footer.metadata or {}).get(b"huggingface")
