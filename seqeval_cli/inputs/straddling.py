"""Under --group-by, a sequence's rows may run on into later shards. It belongs to the shard in which it begins."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any

from seqeval_cli.errors import InputError
from seqeval_cli.files.formats import is_conll, open_table, with_names
from seqeval_cli.files.formats.grouping import as_key, beginnings
from seqeval_cli.files.formats.table import sequence_keys
from seqeval_cli.files.pieces import ReadOptions
from seqeval_cli.files.sources import Shard
from seqeval_cli.files.storage import Excerpt, File
from seqeval_cli.inputs.streams import Stream, within_partition


@dataclass
class _Extent:
    rows: int = 0
    sequences: int = 0  # that begin in the shard
    borrowed: int = 0  # the rows before the first of those


class _NoKeys(Exception):
    """The shards know their sequences, so --group-by is meant for another input."""


def with_whole_sequences(stream: Stream) -> Stream:
    """Reads the keys of all shards, which also numbers them, and finds a key that returns in a later shard."""
    shards: list[Shard] = []
    first = owner = 0
    for _, partition in groupby(stream.shards, lambda shard: shard.partitions):
        members = list(partition)
        try:
            extents = _extents(stream, members, first)
        except _NoKeys:
            return replace(stream, options=replace(stream.options, group_by=()))
        for shard, extent in zip(members, extents, strict=True):
            if extent.borrowed:
                path, label = shard.file.path, shard.file.label
                if is_conll(shard.file) or is_conll(shards[owner].file):
                    message = f"its first rows go on with the last sequence of {shards[owner].file.label}."
                    raise InputError(message, "Cut text files between sequences, or use CSV or Parquet.", file=label)
                tail = Excerpt(path, label, 0, extent.borrowed)
                shards[owner] = replace(shards[owner], more=(*shards[owner].more, tail))
                shard = replace(shard, file=Excerpt(path, label, extent.borrowed, extent.rows))
            owner = len(shards) if extent.sequences else owner
            shards.append(replace(shard, first=first))
            first += extent.sequences
    return replace(stream, source=replace(stream.source, shards=tuple(shards)))


def _extents(stream: Stream, shards: list[Shard], first: int) -> list[_Extent]:
    import pyarrow as pa

    options, extents = within_partition(stream.options, shards[0]), list[_Extent]()
    names = [f"--group-by {key}" for key in dict.fromkeys(key.lower() for key in options.group_by)]

    def batches() -> Iterator[Any]:
        for shard in shards:
            extents.append(_Extent())
            for columns in _keys(shard.file, stream, options):
                if not columns and not first and not any(extent.rows for extent in extents):
                    raise _NoKeys
                if not columns:
                    raise InputError("is not cut by --group-by, as the shards before it are.", "Has it those columns?")
                yield pa.record_batch(list(map(as_key, columns)), names)

    try:
        for batch, begins in beginnings(batches(), names):
            extent = extents[-1]
            if not extent.sequences:
                extent.borrowed += int(begins[0]) if len(begins) else len(batch)
            extent.rows += len(batch)
            extent.sequences += len(begins)
    except InputError as error:
        label = shards[len(extents) - 1].file.label
        if error.file is None:
            error.file = label
        if error.sequence is not None:
            error.row = error.sequence - sum(extent.sequences for extent in extents[:-1])
            error.sequence += first
        raise
    return extents


def _keys(file: File, stream: Stream, options: ReadOptions) -> Iterator[list[Any]]:
    """For each batch of rows, its key columns; none where the file knows its sequences without them."""
    if is_conll(file):
        from seqeval_cli.files.formats.conll import token_batches
        from seqeval_cli.files.formats.conll.layout import read_layout

        if layout := read_layout(file, with_names(options, stream.wanted)):
            columns = list(layout.keys(options.group_by).values())
            for batch, _ in token_batches(file, replace(options, group_by=()), layout, (), columns):
                yield [batch[f"string {column}"] for column in dict.fromkeys(columns)]
    elif (table := open_table(file, options, stream.wanted)).rows != 0 and table.columns:
        keys = sequence_keys(table, stream.wanted)
        for batch in table.batches(keys or table.columns[:1], text=keys or table.columns[:1]):
            yield batch.columns if keys else []
