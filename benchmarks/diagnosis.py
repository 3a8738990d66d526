"""What chunk-eval's slices, listings and groups cost, beside a run without them."""

import functools
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from benchmarks.corpora import repeated, scratch, tag_table, tags_parquet
from benchmarks.harness import Row
from benchmarks.processes import measure, memory_row, ours, side_by_side

GROUPS = 20_000


@functools.cache
def _tags() -> pa.Table:
    """A million tokens, with a `domain` of 10 values and a `user` of GROUPS."""
    table, rng = tag_table(), np.random.default_rng(2)
    for name, count in (("domain", 10), ("user", GROUPS)):
        numbers = pa.array(rng.permutation(len(table)) % count).cast(pa.string())
        table = table.append_column(name, pc.binary_join_element_wise(name, numbers, "-"))
    return table


@functools.cache
def _spans() -> pa.Table:
    """The same chunks, as scored spans of characters in a text."""
    columns, rng, path = {"domain": _tags()["domain"]}, np.random.default_rng(3), scratch() / "converted.parquet"
    for side in ("gold", "pred", "baseline"):
        measure(ours("convert", f"{tags_parquet(1)}:{side}", "--to", "spans", "-o", path))
        table = pq.read_table(path)
        spans = table["spans"].combine_chunks()
        fields = {name: spans.values.field(name) for name in ("start", "end", "type")}
        scores = {} if side == "gold" else {"score": rng.beta(5, 1, len(spans.values))}
        objects = pa.record_batch(fields | scores).to_struct_array()
        columns |= {"text": table["text"], side: pa.ListArray.from_arrays(spans.offsets, objects)}
    return pa.table(columns)


def _parquet(kind: str, millions: int) -> Path:
    return repeated(_tags() if kind == "tags" else _spans(), millions, f"diagnosis-{kind}-{millions}.parquet")


def _everything(kind: str, path: Path) -> list[str]:
    listings = "--errors", scratch() / "errors.parquet", "--changes", scratch() / "changes.parquet"
    slices = "--by", "domain", "--by-length", "--train", tags_parquet(1), "--top-errors", 20
    of_scores = () if kind == "tags" else ("--threshold", 0.3, "--calibration")
    return ours("chunk-eval", path, "--baseline", f"{path}:baseline", *listings, *slices, *of_scores)


def rows(most: int = 50) -> Iterator[Row]:
    """Memory is measured on `most` million tokens."""
    for kind in ("tags", "spans"):
        medium = _parquet(kind, 5)
        plain = ours("chunk-eval", medium, "--errors", scratch() / "errors.parquet")
        errors, everything = side_by_side(plain, _everything(kind, medium))
        assert sum(one["gold"] for one in everything.json["slices"]["length"].values()) == errors.json["gold"]
        case, ratio = f"5M tokens as {kind}, every diagnosis", everything.seconds / errors.seconds
        yield Row(case, str(everything), f"only --errors, {errors}", ratio, 3, at_most=True)
        large = measure(_everything(kind, _parquet(kind, most)))
        yield memory_row(f"Memory, {most}M against 5M tokens as {kind}", large, everything)

    medium = _parquet("tags", 5)
    plain, grouped = side_by_side(ours("chunk-eval", medium), ours("chunk-eval", medium, "--by", "user"))
    assert sum(group["correct"] for group in grouped.json["groups"].values()) == plain.json["correct"]
    ratio = grouped.seconds / plain.seconds
    yield Row(f"--by with {GROUPS:,} groups", str(grouped), f"without, {plain}", ratio, 3, at_most=True)
