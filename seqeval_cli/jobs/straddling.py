"""Under --group-by, a sequence's rows may run on from one shard into the next. Such shards are read as one."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby
from typing import Any

from seqeval_cli.errors import Trouble
from seqeval_cli.files.grouping import beginnings
from seqeval_cli.files.pieces import ReadOptions
from seqeval_cli.files.roles import group_keys
from seqeval_cli.files.shards import Shard
from seqeval_cli.files.storage import File
from seqeval_cli.files.tables import open_table
from seqeval_cli.jobs.feeds import Feed, within_partition


def with_whole_sequences(feed: Feed) -> Feed:
    """Reads the keys of all shards, which also finds one that returns in a later shard."""
    shards: list[Shard] = []
    for _, partition in groupby(feed.shards, lambda shard: shard.partitions):
        members = list(partition)
        continuing = _continuing(members, within_partition(feed.options, members[0]))
        start = len(shards)
        for index, shard in enumerate(members):
            if continuing.get(index) and len(shards) > start:
                first = shards[-1]
                label = (
                    f"{first.file.label.partition(' to ')[0] if first.more else first.file.label} to {shard.file.label}"
                )
                file = File(first.file.path, label) if first.file.extension == shard.file.extension else first.file
                shards[-1] = replace(first, file=file, size=first.size + shard.size, more=(*first.more, shard.file))
            else:
                shards.append(shard)
    return replace(feed, source=replace(feed.source, shards=tuple(shards)))


def _continuing(shards: list[Shard], options: ReadOptions) -> dict[int, bool]:
    """For each shard, whether it goes on with an earlier one's last sequence."""
    import pyarrow as pa

    tables = (open_table(shard.file, options) for shard in shards)
    keyed = ((index, table, group_keys(table, required=False)) for index, table in enumerate(tables))
    names = [f"--group-by {key}" for key in options.group_by]
    current = 0

    def batches() -> Iterator[Any]:
        nonlocal current
        for current, table, keys in keyed:  # noqa: B007 - the loop below reads it
            for batch in table.batches(keys, text=keys) if keys else ():
                yield pa.record_batch([column.cast(pa.string()) for column in batch.columns], names[: len(keys)])

    continuing: dict[int, bool] = {}
    try:
        for _, rows in beginnings(batches(), list(dict.fromkeys(names))):
            if current not in continuing:
                goes_on = not len(rows) or bool(rows[0])
                # Empty shards between the two belong to the run as well.
                continuing |= dict.fromkeys(range(len(continuing), current + 1), goes_on)
    except Trouble as trouble:
        if trouble.file is None and shards[current].file.label not in trouble.message:
            trouble.file = shards[current].file.label
        raise
    return continuing
