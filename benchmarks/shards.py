"""Many shards against one file, and two Dask workers against one."""

import json
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.corpora import MILLION, emission_table, scratch, tag_table, transitions_npy
from benchmarks.harness import Row
from benchmarks.processes import measure, ours, script, side_by_side

SHARDS = 2_000
LINKED = ("--accept", "repeats")  # large folders are made of links to a few shards

# What no reader of many files can avoid. It prints its own time, so that Python's start does not count twice.
_OPEN_EACH = """
import os, sys, time, pyarrow.parquet as pq
start = time.perf_counter()
for name in os.listdir(sys.argv[1]):
    with pq.ParquetFile(os.path.join(sys.argv[1], name)) as file:
        file.schema_arrow
print(time.perf_counter() - start)
"""


def _cut(table: pa.Table, count: int, name: str) -> Path:
    (folder := scratch() / name).mkdir()
    edges = np.linspace(0, len(table), count + 1).astype(int)
    for index in range(count):
        pq.write_table(table[edges[index] : edges[index + 1]], folder / f"part-{index}.parquet")
    return folder


def _linked(folder: Path, count: int) -> Path:
    """So many shards, each one of `folder`'s under another name."""
    (larger := folder.with_name(f"{folder.name}-{count}")).mkdir()
    files = sorted(folder.iterdir())
    for index in range(count):
        (larger / f"part-{index}.parquet").hardlink_to(files[index % len(files)])
    return larger


def _small_shards(command: str, table: pa.Table, *options: object) -> Iterator[Row]:
    pq.write_table(table, whole := scratch() / f"{command}.parquet")
    folder = _cut(table, SHARDS, command)
    many, one = side_by_side(ours(command, folder, *options), ours(command, whole, *options))
    assert many.json["tokens"] == one.json["tokens"]
    opening = min(measure(script(_OPEN_EACH, folder)).json for _ in range(5))
    yield Row(
        f"{command}, {SHARDS:,} Parquet shards of {many.json['tokens'] / SHARDS:,.0f} tokens",
        str(many),
        f"one file {one}, and pyarrow's opening {opening:.3g} s",
        many.seconds / (one.seconds + opening),
        1.5,
        at_most=True,
        note=f"{(many.seconds - one.seconds) / SHARDS * 1e3:.2f} ms more a shard",
    )

    writing = ours(command, folder, *options, "-o", f"{folder}-out/")
    written, resumed = side_by_side(writing, [*writing, "--resume"], repeats=2)
    note = f"{written.seconds / SHARDS * 1e3:.2f} ms and {resumed.seconds / SHARDS * 1e3:.2f} ms a shard"
    case = f"{command} -o FOLDER/, the same shards, all finished: --resume"
    yield Row(case, str(resumed), f"the first run {written}", written.seconds / resumed.seconds, note=note)

    more = measure(ours(command, _linked(folder, 10 * SHARDS), *options, *LINKED))
    case = f"{command}, memory for {10 * SHARDS:,} shards"
    peer = f"{SHARDS:,} shards {many.megabytes:.0f} MB"
    yield Row(case, f"{more.megabytes:.0f} MB", peer, more.megabytes / many.megabytes, 1.25, at_most=True)


def _dask(stack: ExitStack, *arguments: object) -> None:
    private = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    command = [sys.executable, "-m", "dask", *map(str, arguments), *private]
    process = stack.enter_context(subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL))
    stack.callback(process.kill)


def _cluster(stack: ExitStack, workers: int) -> str:
    """The address of a running cluster, whose workers have a thread each."""
    from distributed import Client

    file = scratch() / f"scheduler-{workers}.json"
    _dask(stack, "scheduler", "--port", 0, "--scheduler-file", file)
    for _ in range(workers):
        _dask(stack, "worker", "--scheduler-file", file, "--nthreads", 1, "--no-nanny", "--local-directory", scratch())
    deadline = time.monotonic() + 60
    while not (file.exists() and file.read_text().rstrip().endswith("}")):
        if time.monotonic() > deadline:
            raise RuntimeError("dask scheduler did not start")
        time.sleep(0.1)
    address: str = json.loads(file.read_text())["address"]
    with Client(address, set_as_default=False) as client:
        client.wait_for_workers(workers, timeout=60)
    return address


def _two_workers() -> Row:
    folder = _linked(_cut(emission_table(133, MILLION // 10), 4, "wide"), 160)
    job = ("crf-score", folder, "--transitions", transitions_npy(133), "--grad-transitions", scratch() / "sum.npy")
    with ExitStack() as stack:
        commands = [ours(*job, *LINKED, "--scheduler", _cluster(stack, workers)) for workers in (2, 1)]
        two, one = side_by_side(*commands, repeats=2, patience=25)
    case = f"crf-score with gradients, 133 tags, {two.json['tokens'] / MILLION:.1f} million tokens: two Dask workers"
    return Row(case, str(two), f"one worker {one}", one.seconds / two.seconds, 1.7)


def rows() -> Iterator[Row]:
    yield from _small_shards("chunk-eval", tag_table(2 * MILLION).drop_columns("baseline"))
    yield from _small_shards("crf-score", emission_table(9, 2 * MILLION), "--transitions", transitions_npy(9))
    yield _two_workers()
