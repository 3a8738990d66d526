"""Outputs for shards without sequences. They borrow a neighbour's columns, so that the folder reads as one table."""

from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

import numpy as np

from seqeval_cli.files.outputs import open_writer
from seqeval_cli.files.outputs.rows import Rows
from seqeval_cli.files.outputs.targets import Folder
from seqeval_cli.files.pieces import ReadOptions
from seqeval_cli.files.shards import Shard
from seqeval_cli.files.storage import File
from seqeval_cli.run.resume import Records
from seqeval_cli.run.tasks import Outcome, Part, Work, shard_result


def write_empty_outputs(
    work: Work[Any], records: Records, shards: Sequence[Shard], empty: list[tuple[Part, int]]
) -> None:
    unwritten = {part.shards[0].relative for part, _ in empty}
    written = [shard for shard in shards if shard.relative not in unwritten]
    ledger, nothing = records.ledger(work.job), Outcome(work.job.nothing())
    patterns: dict[tuple[str, str], Rows | None] = {}
    for part, first in empty:
        (shard,), writers = part.shards, {}
        with ExitStack() as stack:
            staged = {name: stack.enter_context(folder.stage(shard)) for name, folder in records.folders.items()}
            for name, folder in records.folders.items():
                if not folder.formats:
                    staged[name].write(shard_result(work, part, nothing.total))
                    continue
                writers[name] = stack.enter_context(open_writer(staged[name], folder.formats))
                if (key := (name, staged[name].target.extension)) not in patterns:
                    patterns[key] = _no_rows(folder, written, key[1])
                if rows := patterns[key]:
                    writers[name].write(rows)
            read = ledger.sealed_inputs(part, first) if work.divisible else []
            ledger.commit(shard, staged, writers, ledger.record(read, first, nothing, []))


def _no_rows(folder: Folder, written: list[Shard], extension: str) -> Rows | None:
    if extension not in (".parquet", ".arrow", ".feather", ".csv", ".npy"):
        return None
    files = (File(folder.path_for(shard), folder.name_for(shard)) for shard in written)
    if (neighbour := next((file for file in files if file.extension == extension), None)) is None:
        return Rows({}) if extension not in (".csv", ".npy") else None
    if extension == ".npy":
        from seqeval_cli.files.formats.arrays import open_array

        array = open_array(neighbour, None)
        return Rows({"values": np.empty((0, *array.shape[1:]), array.dtype)}, "values")
    import pyarrow as pa

    from seqeval_cli.files.formats import open_table

    table = open_table(neighbour, ReadOptions())
    schema = pa.schema(dict.fromkeys(table.columns, pa.string())) if extension == ".csv" else table.schema
    return Rows({}, carried=schema.empty_table())
