"""check on several sets, against a run of chunk-eval for each. benchmarks/verdict.py tests what it concludes."""

import json
from collections.abc import Iterator

import pyarrow.parquet as pq

from benchmarks.corpora import scratch, tag_table
from benchmarks.harness import Row
from benchmarks.processes import ours, side_by_side

SETS = 5


def rows(sizes: tuple[int, ...] = (3_500, 50_000)) -> Iterator[Row]:
    table, tiny, path, config = tag_table(), *(scratch() / name for name in ("1.parquet", "set.parquet", "sets.toml"))
    pq.write_table(table.slice(0, 10), tiny)
    sides = f"gold = {json.dumps(str(path))}\nbaseline = {json.dumps(f'{path}:gold')}\n"
    config.write_text(sides + "".join(f"[sets.s{at}]\n" for at in range(SETS)), "utf-8")
    for size in sizes:
        pq.write_table(own := table.slice(0, size), path)
        whole, one, start_up = side_by_side(
            ours("check", config),
            *(ours("chunk-eval", file, "--baseline", f"{file}:gold") for file in (path, tiny)),
            repeats=9,
        )
        assert all(found["baseline"] == one.json["baseline"] for found in whole.json["sets"].values())
        apart = SETS * one.seconds - (SETS - 1) * start_up.seconds
        peer = f"{SETS} chunk-evals less {SETS - 1} start-ups, {apart:.3g} s"
        yield Row(f"{SETS} sets of {len(own):,} sentences", str(whole), peer, whole.seconds / apart, 1, at_most=True)
