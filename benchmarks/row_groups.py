"""One Parquet file with several row groups: what a second thread gives, and what decoding costs at least."""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.corpora import emission_table, emissions_parquet, scratch, transitions_npy
from benchmarks.harness import Row, best_time
from benchmarks.processes import ours, side_by_side


def _decoding_time(table: pa.Table) -> float:
    """pyarrow alone, on one thread."""
    pq.write_table(table, path := scratch() / "decoding.parquet")
    file = pq.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False)
    return best_time(lambda: sum(map(len, file.iter_batches(len(table) // 10, use_threads=False))))


def rows() -> Iterator[Row]:
    command = ours("crf-score", emissions_parquet(37, 8), "--transitions", transitions_npy(37))
    two, one = side_by_side([*command, "--threads", "2"], [*command, "--threads", "1"], repeats=3)
    assert two.json == one.json
    case = "crf-score on two threads, 8 row groups of 1M tokens, K = 37"
    yield Row(
        case, f"{two}, {two.megabytes:.0f} MB", f"one, {one}, {one.megabytes:.0f} MB", one.seconds / two.seconds, 1.6
    )

    lists = emission_table(37, 250_000).select(["emissions"])
    numbers = pa.table({"emissions": lists[0].combine_chunks().flatten().flatten()})
    nested, flat = (f"{1e9 * _decoding_time(table) / len(numbers):.3g}" for table in (lists, numbers))
    case = "pyarrow decoding a number of a list of lists"
    yield Row(case, f"{nested} ns", f"of a plain column, {flat} ns", float(nested) / float(flat))
