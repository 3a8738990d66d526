"""Row groups that are read side by side, and footers that are damaged."""

import math
import threading
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from run.corpus import MODEL, figures, rows_in
from run.servers import wait_for

from seqeval_cli.files.formats.parquet import read_ahead
from seqeval_cli.resources import task_threads

BATCH_BYTES = 8


@pytest.fixture(params=[1, 2, 5])
def threads(request):
    token = task_threads.set(request.param)
    yield request.param
    task_threads.reset(token)


def part(numbers, read=None):
    for number in numbers:
        if number < 0:
            raise ValueError(number)
        if read is not None:
            read.append(number)
        yield pa.record_batch({"n": [number]})


def test_batches_and_errors_keep_their_order(threads):
    parts, found = map(part, [[], range(9), [], [9], range(10, 30), [30, -1], [-2]]), []
    with pytest.raises(ValueError, match="-1"):
        for batch in read_ahead(parts, 4 * 3 * BATCH_BYTES):
            found.append(batch["n"][0].as_py())
    assert found == list(range(31))


def test_reading_ahead_stops_at_a_quarter_of_the_memory_and_when_left(threads):
    read, running = [], threading.active_count()
    batches = read_ahead((part(range(100), read) for _ in range(9)), 4 * 12 * BATCH_BYTES)
    next(batches)
    expected = 1 + (threads - 1) * math.ceil(12 / threads)  # one share is left for the part in use
    wait_for(lambda: len(read) >= expected)
    batches.close()
    wait_for(lambda: threading.active_count() <= running)
    assert len(read) == expected


def test_threads_change_no_result(cli, table, monkeypatch):
    monkeypatch.setattr("seqeval_cli.resources.Resources.batch_bytes", 1000)
    pq.write_table(table, "groups.parquet", row_group_size=11)
    line = f"crf-score groups.parquet {MODEL} --json -o {{0}}.parquet --threads {{0}}"
    assert figures(cli(line.format(1))) == figures(cli(line.format(3)))
    assert rows_in("1.parquet") == rows_in("3.parquet")
    assert [row["id"] for row in rows_in("3.parquet")] == table["id"].to_pylist()


@pytest.mark.parametrize("source", ["shards/1.parquet", "shards"])
def test_a_footer_that_would_abort_the_process_is_an_error(cli, source):
    Path("shards").mkdir()
    for name in "01":
        pq.write_table(pa.table({"gold": [["O"]], "pred": [["O"]]}), f"shards/{name}.parquet")
    content = Path("shards/1.parquet").read_bytes()
    # Make the lists required, so that the levels no longer fit their histogram. pyarrow's `column` aborts on that.
    optional, required = b"\x35\x02\x18\x04gold", b"\x35\x00\x18\x04gold"
    assert content.count(optional) == 1
    Path("shards/1.parquet").write_bytes(content.replace(optional, required))
    assert "shards/1.parquet: cannot be read as Parquet" in cli(f"chunk-eval {source}").error
