"""Outputs for shards without sequences. They borrow a neighbour's columns, so that the folder reads as one table."""

from collections.abc import Sequence
from typing import Any

from seqeval_cli.files.seals import seal
from seqeval_cli.files.shards import Shard
from seqeval_cli.files.storage import File
from seqeval_cli.files.writers import open_writer
from seqeval_cli.files.writers.rows import Rows
from seqeval_cli.jobs.folders import Folder
from seqeval_cli.jobs.parts import Work, shard_result
from seqeval_cli.jobs.resume import Records


def write_empty_outputs(
    work: Work[Any], records: Records, shards: Sequence[Shard], empty: list[tuple[Shard, int]]
) -> None:
    unwritten = {shard for shard, _ in empty}
    written = [shard for shard in shards if shard not in unwritten]
    nothing = work.job.nothing()
    for shard, first in empty:
        for folder in records.folders.values():
            with folder.stage(shard) as staged:
                if folder.formats:
                    with open_writer(staged, folder.formats) as writer:
                        if rows := _no_rows(folder, written, staged.target.extension):
                            writer.write(rows)
                        writer.close()
                else:
                    staged.write(shard_result(work, shard, nothing))
                staged.commit()
        records.save(shard, seal(shard.file.path), (first, 0, 0), [], nothing)


def _no_rows(folder: Folder, written: list[Shard], extension: str) -> Rows | None:
    if extension not in (".parquet", ".arrow", ".feather"):
        return None
    import pyarrow as pa
    import pyarrow.parquet as pq

    files = (File(folder.path_for(shard), folder.name_for(shard)) for shard in written)
    neighbour = next((file for file in files if file.extension == extension), None)
    if neighbour is None:
        return Rows({})
    with neighbour.open_arrow() as file:
        schema = pq.read_schema(file) if extension == ".parquet" else pa.ipc.open_file(file).schema
    return Rows({}, carried=schema.empty_table())
