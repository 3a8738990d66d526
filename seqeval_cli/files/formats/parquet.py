"""Parquet files: a large one by its row groups, which spare threads read ahead, or many small ones as one table."""

import itertools
import threading
from collections import deque
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, suppress
from itertools import islice
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from seqeval_cli.files.formats.table import Table, evened, skipping
from seqeval_cli.files.pieces import Origin, ReadOptions
from seqeval_cli.files.sources import Shard
from seqeval_cli.files.storage import File, read_small, reading
from seqeval_cli.files.uris import is_remote
from seqeval_cli.resources import available_memory, task_threads

_WIDTHS = {"BOOLEAN": 1, "INT32": 4, "FLOAT": 4}  # bytes a value; 8 for the others


class _Group(NamedTuple):
    number: int
    rows: int
    size: int  # roughly, of the columns to be read, once decoded
    skip: int  # rows


class ParquetTable(Table):
    def __init__(self, file: File, options: ReadOptions) -> None:
        super().__init__(file, options)
        self._is_remote = is_remote(file.path)
        with self._reading():
            self._source = file.open_arrow()
            if self._source.size() <= 1 << 16:  # no more than is read to find the footer
                with self._source as source:
                    self._source = pa.BufferReader(source.read_buffer())
            self._reader = self._open()
            self._footer = self._reader.metadata
            self._schema = self._reader.schema_arrow
            self._names = self._schema.names  # here, since they may not be text
            self.rows = self._footer.num_rows
            self.metadata = (self._schema.metadata or {}).get(b"huggingface")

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
            yield from evened(self._row_groups(columns, tags, skip), self.options.batch_bytes)

    def _reading(self) -> AbstractContextManager[None]:
        return reading(self.file, "Parquet", pa.ArrowException)

    def _open(self, **options: object) -> pq.ParquetReader:
        reader = pq.ParquetReader()
        # Without these, whole row groups are fetched at once.
        reader.open(self._source, buffer_size=1 << 20, pre_buffer=False, page_checksum_verification=True, **options)
        return reader

    def _row_groups(self, columns: Sequence[str], tags: Collection[str], skip: int) -> Iterator[pa.RecordBatch]:
        leaves, coded = leaves_of(self._reader, columns, tags)
        parts = (self._read(groups, leaves, coded) for groups in self._parts(leaves, skip))
        if self._footer.num_row_groups < 2 or self._is_remote:
            return itertools.chain.from_iterable(parts)
        return read_ahead(parts, self.options.max_memory)

    def _parts(self, leaves: list[int], skip: int) -> Iterator[list[_Group]]:
        """Runs of row groups, each large enough to be worth a thread."""
        widths = [_WIDTHS.get(self._footer.schema.column(leaf).physical_type, 8) for leaf in leaves]
        part, total = list[_Group](), 0
        for index in range(self._footer.num_row_groups):
            group = self._footer.row_group(index)
            if skip < group.num_rows:
                chunks = zip(_chunks(self._reader, index, leaves), widths, strict=True)
                size = 1 + sum(max(chunk.total_uncompressed_size, chunk.num_values * width) for chunk, width in chunks)
                part.append(_Group(index, group.num_rows, size, skip))
                if (total := total + size) >= 2 * self.options.batch_bytes:
                    yield part
                    part, total = [], 0
            skip = max(0, skip - group.num_rows)
        if part:
            yield part

    def _read(self, groups: list[_Group], leaves: list[int], coded: list[int]) -> Iterator[pa.RecordBatch]:
        reader = self._open(metadata=self._footer, read_dictionary=coded)  # each serves one thread
        for group in groups:
            rows = max(1, min(group.rows, group.rows * self.options.batch_bytes // group.size))
            # Ctrl-C could not end the wait of pyarrow's own threads for a store.
            threads = group.size > 1 << 18 and len(leaves) > 1 and pa.cpu_count() > 1 and not self._is_remote
            batches = reader.iter_batches(rows, [group.number], leaves, threads)
            yield from skipping(_checked(batches, group.rows), group.skip)


def leaves_of(reader: pq.ParquetReader, columns: Sequence[str], tags: Collection[str]) -> tuple[list[int], list[int]]:
    """The leaves that store these columns, and those of them that are tags to be read as dictionaries."""
    layout, owners = reader.metadata.schema, [path[0] for path in reader.column_paths]
    leaves = [leaf for column in columns for leaf, owner in enumerate(owners) if owner == column]
    coded = [leaf for leaf in leaves if owners[leaf] in tags and layout.column(leaf).physical_type == "BYTE_ARRAY"]
    return leaves, coded


def _chunks(reader: pq.ParquetReader, index: int, leaves: list[int]) -> list[pq.ColumnChunkMetaData]:
    """What the footer says of these leaves in one row group.

    Where that is damaged, `column` aborts the process. Reading no rows first makes the same fault an OSError.
    """
    with suppress(pa.ArrowInvalid):
        next(reader.iter_batches(0, [index], leaves, False), None)
    return list(map(reader.metadata.row_group(index).column, leaves))


def _checked(batches: Iterator[pa.RecordBatch], rows: int) -> Iterator[pa.RecordBatch]:
    """A damaged page can end a row group early, without a word from pyarrow."""
    found = 0
    for batch in batches:
        found += len(batch)
        yield batch
    if found != rows:
        raise ValueError(f"a row group has {found:,} rows, where the footer says {rows:,}")


class JoinedTable(ParquetTable):
    """A small shard and those like it that follow, which spares each the work of finding and converting its columns.

    Reading adds to `origins` each further shard that it takes, before the first batch. A shard that unpacks to much is
    read alone, a batch at a time.
    """

    def __init__(self, shards: Sequence[Shard], options: ReadOptions, origins: list[Origin]) -> None:
        super().__init__(shards[0].file, options)
        # Keys would run on into the next shard, and the warning about ranked paths names its own.
        alone = options.group_by or {"sequence", "rank"} <= set(self.columns)
        self._others, self._origins = () if alone else shards[1:], origins

    def batches(
        self, columns: Sequence[str], *, tags: Collection[str] = (), text: Collection[str] = (), skip: int = 0
    ) -> Iterator[pa.RecordBatch]:
        del self._origins[1:]  # of an earlier look
        with self._reading():
            leaves, coded = leaves_of(self._reader, columns, tags)
            room = 8 * self.options.batch_bytes - _unpacked_size(self._reader, leaves)
        if room < 0:
            return super().batches(columns, tags=tags, text=text, skip=skip)
        batches = list(super().batches(columns, tags=tags, text=text))
        if batches and (others := list(self._alike(batches[0].schema, leaves, coded, room))):
            batches = pa.concat_tables([pa.Table.from_batches(batches), *others]).combine_chunks().to_batches()
        return skipping(evened(batches, self.options.batch_bytes), skip)

    def _alike(self, schema: pa.Schema, leaves: list[int], coded: list[int], room: int) -> Iterator[pa.Table]:
        layout, description = self._footer.schema, _description(self._footer)
        start = self._footer.num_rows
        for shard in self._others:
            try:
                reader = _opened(shard, coded)
                footer = reader.metadata
                if not footer.schema.equals(layout) or _description(footer) != description:
                    return
                if (room := room - _unpacked_size(reader, leaves)) < 0:
                    return
                # Group by group, since pyarrow 19 cannot join lists of dictionaries.
                tables = [reader.read_row_group(index, leaves, False) for index in range(footer.num_row_groups)]
            except (OSError, ValueError, pa.ArrowException):
                return  # it will be the first of the next call, which says what is wrong with it
            if sum(map(len, tables)) != footer.num_rows or any(table.schema != schema for table in tables):
                return
            self._origins.append((shard.file.label, start))
            start += footer.num_rows
            yield from tables


def _unpacked_size(reader: pq.ParquetReader, leaves: list[int]) -> int:
    """A small file can unpack to any size."""
    footer, size = reader.metadata, 0
    for index in range(footer.num_row_groups):
        values = sum(chunk.num_values for chunk in _chunks(reader, index, leaves))
        size += footer.row_group(index).total_byte_size + 4 * values
    return size


def _opened(shard: Shard, coded: list[int]) -> pq.ParquetReader:
    content = pa.BufferReader(read_small(shard.file.path, shard.size))
    reader = pq.ParquetReader()
    reader.open(content, read_dictionary=coded, page_checksum_verification=True)
    return reader


def _description(footer: pq.FileMetaData) -> bytes | None:
    return (footer.metadata or {}).get(b"huggingface")


_MOST_AHEAD = 256 << 20  # bytes; enough for a row group of a million tokens and some dozens of tags


def read_ahead(parts: Iterable[Iterator[pa.RecordBatch]], max_memory: int | None) -> Iterator[pa.RecordBatch]:
    """The record batches of these parts, and any error, in the same order whatever the threads."""
    waiting, begun = iter(parts), deque[_Prefetch]()
    try:
        while (part := begun[0] if begun else next(waiting, None)) is not None:
            for batch in part:
                # Asked each time, since a job looks at its first batch before it has threads.
                spare = task_threads.get() - 1
                for later in islice(waiting, max(0, spare - len(begun) + isinstance(part, _Prefetch))):
                    share = (max_memory or available_memory()) // 4 // (spare + 1)  # the part in use reads on too
                    begun.append(_Prefetch(later, min(_MOST_AHEAD // spare, share)))
                yield batch
            if isinstance(part, _Prefetch):
                begun.popleft()
    finally:
        for unused in begun:
            unused.stop()


class _Prefetch:
    """A part that a thread of its own reads, as long as what waits to be taken fits in `room` bytes."""

    def __init__(self, batches: Iterator[pa.RecordBatch], room: int) -> None:
        self._ready, self._room = deque[tuple[pa.RecordBatch, int]](), room
        self._changed = threading.Condition()
        self._over = False
        self._error: BaseException | None = None
        threading.Thread(target=self._read, args=(batches,), daemon=True).start()

    def __iter__(self) -> Iterator[pa.RecordBatch]:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._ready or self._over)
                if not self._ready:
                    break
                batch, size = self._ready.popleft()
                self._room += size
                self._changed.notify_all()
            yield batch
        if self._error:
            raise self._error

    def stop(self) -> None:
        with self._changed:
            self._over = True
            self._changed.notify_all()

    def _read(self, batches: Iterator[pa.RecordBatch]) -> None:
        try:
            for batch in batches:
                with self._changed:
                    self._ready.append((batch, size := batch.get_total_buffer_size()))
                    self._room -= size
                    self._changed.notify_all()
                    self._changed.wait_for(lambda: self._room > 0 or not self._ready or self._over)
                    if self._over:
                        return
        except BaseException as error:
            self._error = error
        finally:
            self.stop()
