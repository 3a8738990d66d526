"""chunk-eval on a million nested spans a side, against nervaluate and against only reading the file."""

import functools
from collections.abc import Iterator
from pathlib import Path

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.corpora import MILLION, scratch
from benchmarks.harness import Row
from benchmarks.processes import measure, memory_row, ours, script, side_by_side
from seqeval_cli.sequences import offsets_of

TYPES = ("PER", "LOC", "ORG", "MISC")
GROUP_ROWS = 50_000  # several row groups at either size, so that both runs hold one that is read ahead
UNIT = ("--offsets", "tokens-inclusive")  # as nervaluate counts
NERVALUATE = f"""
import sys, pyarrow.parquet as pq
from nervaluate import Evaluator
table = pq.read_table(sys.argv[1])
found = Evaluator(table["gold"].to_pylist(), table["pred"].to_pylist(), {list(TYPES)}, "dict").evaluate()
print(found["overall"]["strict"].possible)
"""
READ_JSON = "import sys, pyarrow.json; print(len(pyarrow.json.read_json(sys.argv[1])))"


@functools.cache
def span_table(spans: int) -> pa.Table:
    """About five spans a sentence, every other one within the one before. A fifth of the predictions are wrong."""
    rng = np.random.default_rng(0)
    pairs = rng.integers(0, 6, spans // 5)
    offsets = offsets_of(pairs)
    places = 8 * (np.arange(offsets[-1]) - np.repeat(offsets[:-1], pairs)) + rng.integers(0, 2, offsets[-1])
    starts = np.stack([places, places + 1], axis=1).ravel()
    ends = starts + np.tile([3, 0], offsets[-1]) + rng.integers(0, 2, len(starts))
    types, fate = rng.integers(0, len(TYPES), len(starts)), rng.random(len(starts))

    def column(ends: np.ndarray, types: np.ndarray) -> pa.Array:
        objects = pa.StructArray.from_arrays([starts, ends, pa.array(TYPES).take(types)], ["start", "end", "label"])
        return pa.ListArray.from_arrays(pa.array(2 * offsets, pa.int32()), objects)

    pred = column(ends + (fate < 0.1), (types + (fate > 0.9)) % len(TYPES))
    return pa.table({"gold": column(ends, types), "pred": pred})


def _files(spans: int, times: int) -> tuple[Path, Path]:
    table, path = span_table(spans), scratch() / f"spans-{times}.parquet"
    lines = msgspec.json.Encoder().encode_lines(table.to_pylist())
    with pq.ParquetWriter(path, table.schema) as writer, path.with_suffix(".jsonl").open("wb") as file:
        for _ in range(times):
            writer.write_table(table, GROUP_ROWS)
            file.write(lines)
    return path, path.with_suffix(".jsonl")


def rows(peer_share: int = 1) -> Iterator[Row]:
    """With a `peer_share` of 10, nervaluate reads a tenth of the spans and its time is scaled up."""
    (parquet, lines), tenfold = _files(MILLION, 1), _files(MILLION, 10)
    exact, overlap = side_by_side(
        ours("chunk-eval", parquet, *UNIT), ours("chunk-eval", parquet, *UNIT, "--match", "overlap")
    )
    table, share = span_table(MILLION), scratch() / "share.parquet"
    pq.write_table(table.slice(0, len(table) // peer_share), share)
    peer = measure(script(NERVALUATE, share))
    assert peer_share > 1 or exact.json["gold"] == int(peer.stdout)
    seconds = peer.seconds * peer_share
    yield Row(
        "1M nested spans a side, Parquet", str(exact), f"nervaluate, {seconds:.3g} s", seconds / exact.seconds, 50
    )
    yield Row("with --match overlap", str(overlap), f"exact, {exact}", overlap.seconds / exact.seconds)

    text, peer = side_by_side(ours("chunk-eval", lines, *UNIT), script(READ_JSON, lines))
    assert (text.json["correct"], text.json["sequences"]) == (exact.json["correct"], int(peer.stdout))
    ratio = text.seconds / peer.seconds
    yield Row("as JSON Lines", str(text), f"only pyarrow's read_json, {peer}", ratio, 1.4, at_most=True)

    for name, path, once in zip(("Parquet", "JSON Lines"), tenfold, (exact, text), strict=True):
        yield memory_row(f"Memory, 10M against 1M spans, {name}", measure(ours("chunk-eval", path, *UNIT)), once)
