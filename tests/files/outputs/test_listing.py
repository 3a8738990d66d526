"""--per-sequence, whose rows wait on disk."""

import json
import tracemalloc
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from run.corpus import MODEL, rows_in, write

from seqeval_cli.cli import run
from seqeval_cli.files.outputs import targets


def test_pages_change_neither_json_nor_markdown(cli, table, monkeypatch):
    line = f"crf-decode shards {MODEL} --per-sequence --min tokens=1 -o out.parquet --format "
    whole = {format: cli(line + format).stdout for format in ("json", "markdown", "table")}
    monkeypatch.setattr(targets, "_PAGE_ROWS", 7)
    assert cli(line + "json").stdout == whole["json"] == json.dumps(json.loads(whole["json"])) + "\n"
    assert json.loads(whole["json"])["rows"] == rows_in("out.parquet")
    assert cli(line + "markdown").stdout == whole["markdown"]

    def words(text):
        return sorted(word for word in text.split() if word in table["id"].cast(pa.string()).to_pylist())

    assert words(cli(line + "table").stdout) == words(whole["table"]) != []


def test_a_gate_can_name_a_row(cli, table):
    found = cli(f"crf-score whole.parquet {MODEL} --per-sequence --max rows.3.length=-1 --json")
    assert (found.status, found.json["gates"][0]["value"]) == (1, len(table["gold"][3]))


def test_a_late_error_prints_no_row(cli, table):
    Path("shards/part-99.parquet").write_text("damaged")
    assert "part-99" in cli(f"crf-decode shards {MODEL} --per-sequence --json").error


def test_a_column_of_a_later_shard_is_null_before_it(cli, table):
    write(table[:2].append_column("late", pa.array([1, 2])), "shards/part-99.parquet")
    rows = cli(f"crf-score shards {MODEL} --per-sequence --json").json["rows"]
    assert [row["late"] for row in rows] == [None] * len(table) + [1, 2]


def test_nanoseconds_are_kept(cli, table):
    stamps = pa.array([1_000_000_001], pa.timestamp("ns"))
    write(
        table[1:2].append_column("at", stamps).append_column("all", pa.ListArray.from_arrays([0, 1], stamps)),
        "a.parquet",
    )
    (row,) = cli(f"crf-score a.parquet {MODEL} --per-sequence --json").json["rows"]
    assert row["all"] == [row["at"]] == ["1970-01-01 00:00:01.000000001"]


@pytest.mark.slow
@pytest.mark.parametrize("format", ["json", "markdown", "table"])
def test_memory_does_not_grow_with_the_rows(tmp_path, monkeypatch, format):
    monkeypatch.setattr(targets, "_PAGE_BYTES", 20_000)

    def peak(rows):
        emissions = pa.array(np.zeros((rows, 50, 2)).tolist())
        pq.write_table(pa.table({"emissions": emissions}), path := tmp_path / "a.parquet")
        with open(tmp_path / "printed", "w") as printed, monkeypatch.context() as patch:
            patch.setattr("sys.stdout", printed)
            tracemalloc.start()
            options = f"--transitions none --confidence --per-sequence --max-memory 5MB --threads 1 --format {format}"
            assert run(["crf-decode", str(path), *options.split()]) == 0
            most = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
        return most

    peak(10)  # imports
    assert peak(600) < peak(150) + 40 * 450 * 50  # bytes for each further token; holding them takes over 100
