"""chunk-eval as a whole process, against seqeval and against only reading the file."""

import math
from collections.abc import Iterator

import pyarrow.parquet as pq

from benchmarks.corpora import scratch, tag_table, tags_parquet
from benchmarks.harness import Row
from benchmarks.processes import memory_row, ours, script, side_by_side

SEQEVAL = """
import sys, pyarrow.parquet as pq
from seqeval.metrics import f1_score
table = pq.read_table(sys.argv[1], columns=["gold", "pred"])
print(f1_score(table["gold"].to_pylist(), table["pred"].to_pylist()))
"""
# Not read_table, which also imports pyarrow.dataset and pandas, and would be an easier peer.
READ = """
import sys, pyarrow.parquet as pq
leaves = ["gold.list.element", "pred.list.element"]
print(len(pq.ParquetFile(sys.argv[1], read_dictionary=leaves).read(["gold", "pred"])))
"""


def rows() -> Iterator[Row]:
    medium, large, small = tags_parquet(5), tags_parquet(50), scratch() / "small.parquet"
    plain, peer, resampled = side_by_side(
        ours("chunk-eval", medium), script(SEQEVAL, medium), ours("chunk-eval", medium, "--bootstrap", 1000), repeats=9
    )
    assert math.isclose(plain.json["f1"], float(peer.stdout))
    yield Row("5M tokens of Parquet", str(plain), f"seqeval's f1_score, {peer}", peer.seconds / plain.seconds, 25)
    ratio = resampled.seconds / plain.seconds
    yield Row("with 1,000 resamples", str(resampled), f"without, {plain}", ratio, 1.5, at_most=True)

    big, peer = side_by_side(ours("chunk-eval", large), script(READ, large))
    assert big.json["sequences"] == int(peer.stdout)
    ratio = big.seconds / peer.seconds
    yield Row("50M tokens of Parquet", str(big), f"only reading the columns, {peer}", ratio, 1.25, at_most=True)
    yield memory_row("Memory, 50M against 5M tokens", big, plain)

    pq.write_table(tag_table().slice(0, 1000), small)
    quick, peer = side_by_side(
        ours("chunk-eval", small)[:-1], script("import pyarrow.parquet, pyarrow.compute"), repeats=15
    )
    ratio = quick.seconds / peer.seconds
    yield Row("1,000 sentences, as a table", str(quick), f"importing pyarrow, {peer}", ratio, 2, at_most=True)
