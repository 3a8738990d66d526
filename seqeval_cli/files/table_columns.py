"""A table's columns just as they are stored, through all of its shards."""

from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from seqeval_cli.errors import Trouble
from seqeval_cli.files.columns import nesting
from seqeval_cli.files.formats import find_name, is_conll
from seqeval_cli.files.grouping import grouped
from seqeval_cli.files.pieces import ReadOptions
from seqeval_cli.files.roles import group_keys
from seqeval_cli.files.shards import Shard
from seqeval_cli.files.sources import Source
from seqeval_cli.files.table import Table
from seqeval_cli.files.tables import open_table


def _column(table: Table, name: str | None) -> str:
    columns, label = table.columns, table.file.label
    if name is None and len(columns) == 1:
        return columns[0]
    if is_conll(table.file) and name and name.removeprefix("-").isdecimal() and 0 < abs(int(name)) <= len(columns):
        return columns[int(name) - (int(name) > 0)]
    return str(find_name(label, columns, name, None))


def _tables(source: Source, options: ReadOptions) -> Iterator[tuple[Shard, Table]]:
    """Those with rows, since an empty shard may have any columns; or else the first."""
    found = False
    for shard in source.shards:
        table = open_table(shard.file, options)
        if table.columns and table.rows != 0:
            found = True
            yield shard, table
    if not found and (table := open_table(source.shards[0].file, options)).columns:
        yield source.shards[0], table


def describe_column(source: Source, options: ReadOptions) -> tuple[str, int]:
    """The name of the source's column, or of its only one, and the axes of one sequence's value."""
    for _, table in _tables(source, options):
        column, keys = _column(table, source.name), group_keys(table, required=False)
        return column, nesting(table.type_of(column))[0] + bool(keys and column not in keys)
    raise Trouble("holds nothing.", "Did the step that writes it finish?", file=str(source))


def column_batches(source: Source, options: ReadOptions, name: str | None = None) -> Iterator[Any]:
    """Record batches of the column of that name, or of all. Under --group-by, a row is a sequence."""
    first = next(_tables(source, options), None)
    keys = group_keys(first[1], required=False) if first else []
    batches = (batch for shard, table in _tables(source, options) for batch in _stored(shard, table, name, keys))
    try:
        for batch in grouped(batches, keys, (), options.batch_bytes) if keys else batches:
            yield batch if name is None else batch.select([0])
    except Trouble as trouble:
        if trouble.file is None and source.label not in trouble.message:
            trouble.file = source.label
        raise


def _stored(shard: Shard, table: Table, name: str | None, keys: list[str]) -> Iterator[Any]:
    constants = {key: value for key, value in shard.partitions if key not in table.columns and name in (None, key)}
    if len(set(table.columns)) < len(table.columns) and name is None:
        raise Trouble("has two columns of one name.", "Give each a name of its own.", file=table.file.label)
    # The schema's names, since a key of JSON may first appear far into the file.
    chosen = table.schema.names if name is None else [name if constants else _column(table, name)]
    chosen = list(dict.fromkeys([*chosen, *constants, *(_column(table, key) for key in keys)]))
    stored = [column for column in chosen if column not in constants] or table.columns[:1]
    nothing = [pa.record_batch([[]] * len(table.columns), table.schema)] if table.rows == 0 and not keys else []
    for batch in nothing or table.batches(stored):
        columns = [pa.repeat(constants[one], len(batch)) if one in constants else batch[one] for one in chosen]
        metadata = {b"huggingface": table.metadata} if table.metadata else None
        yield pa.record_batch(columns, chosen, metadata=metadata)
