"""What each measure adds to a plain run of chunk-eval, on a million nested spans a side with their text."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from benchmarks.corpora import MILLION, scratch
from benchmarks.harness import Row
from benchmarks.processes import ours, side_by_side
from benchmarks.spans import GROUP_ROWS, span_table

CONCEPTS, INTENTS = 30_000, 60  # about as many as MeSH and SLURP have
WORD = "name "  # one for each position of the spans in `span_table`
CASES = ("--coverage", "--beta 2", "--whole", "--intent intent --pred-intent guess", "--links", "--match link")


def measured_table(spans: int) -> pa.Table:
    """Give the spans a text and links, and the sentences intents. A tenth of the predicted ones are wrong."""
    table, rng = span_table(spans), np.random.default_rng(0)

    def labels(prefix: str, kinds: int, count: int) -> list[pa.Array]:
        names, gold = pa.array([f"{prefix}{number:06}" for number in range(kinds)]), rng.integers(0, kinds, count)
        return [names.take(gold), names.take((gold + (rng.random(count) < 0.1)) % kinds)]

    sides = {role: table[role].combine_chunks() for role in ("gold", "pred")}
    columns = dict(zip(("intent", "guess"), labels("intent_", INTENTS, len(table)), strict=True))
    columns["text"] = pc.binary_repeat(WORD, 4 * np.diff(sides["gold"].offsets.to_numpy()) + 1)
    for (role, lists), links in zip(sides.items(), labels("D", CONCEPTS, len(sides["gold"].values)), strict=True):
        starts, ends, types = lists.values.flatten()
        parts = len(WORD) * starts.to_numpy(), len(WORD) * (ends.to_numpy() + 1) - 1, types, links
        objects = pa.StructArray.from_arrays(parts, ["start", "end", "label", "kb_id"])
        columns[role] = pa.ListArray.from_arrays(lists.offsets, objects)
    return pa.table(columns)


def rows(spans: int = MILLION) -> Iterator[Row]:
    path = scratch() / "measures.parquet"
    pq.write_table(measured_table(spans), path, GROUP_ROWS)
    plain, *others = side_by_side(*(ours("chunk-eval", path, *case.split()) for case in ("", *CASES)))
    for case, run in zip(CASES, others, strict=True):
        yield Row(f"`{case}`", str(run), f"without, {plain}", run.seconds / plain.seconds, 2, at_most=True)
