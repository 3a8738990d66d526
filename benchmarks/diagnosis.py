"""What chunk-eval's slices, listings and groups cost, beside a run without them."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from benchmarks.corpora import scratch, tag_table, tags_parquet
from benchmarks.harness import Row
from benchmarks.processes import measure, memory_row, ours, side_by_side

GROUPS = 20_000


def grouped_parquet(millions: int) -> Path:
    """The tags, with a `domain` of 10 values and a `user` of GROUPS."""
    table, rng, path = tag_table(), np.random.default_rng(2), scratch() / f"grouped-{millions}.parquet"
    for name, count in (("domain", 10), ("user", GROUPS)):
        numbers = pa.array(rng.permutation(len(table)) % count).cast(pa.string())
        table = table.append_column(name, pc.binary_join_element_wise(name, numbers, "-"))
    with pq.ParquetWriter(path, table.schema) as writer:
        for _ in range(millions):
            writer.write_table(table)
    return path


def _everything(path: Path) -> list[str]:
    """All that tags can have; a threshold and calibration need scored spans."""
    listings = "--errors", scratch() / "errors.parquet", "--changes", scratch() / "changes.parquet"
    slices = "--by", "domain", "--by-length", "--train", tags_parquet(1), "--top-errors", 20
    return ours("chunk-eval", path, "--baseline", f"{path}:baseline", *listings, *slices)


def rows() -> Iterator[Row]:
    medium = grouped_parquet(5)
    errors, everything = side_by_side(
        ours("chunk-eval", medium, "--errors", scratch() / "errors.parquet"), _everything(medium)
    )
    assert everything.json["errors"] == errors.json["errors"]
    ratio = everything.seconds / errors.seconds
    yield Row("5M tokens, every diagnosis", str(everything), f"only --errors, {errors}", ratio, 3, at_most=True)
    yield memory_row("Memory, 50M against 5M tokens", measure(_everything(grouped_parquet(50))), everything)

    plain, grouped = side_by_side(ours("chunk-eval", medium), ours("chunk-eval", medium, "--by", "user"))
    assert sum(group["correct"] for group in grouped.json["groups"].values()) == plain.json["correct"]
    ratio = grouped.seconds / plain.seconds
    yield Row(f"--by with {GROUPS:,} groups", str(grouped), f"without, {plain}", ratio, 3, at_most=True)
