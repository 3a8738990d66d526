"""Arrow's json extension type is read as the values that it spells."""

import json
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from files.corpus import FIGURES, GOLD, PRED, figures, write, write_arrow


def whole(values):
    return pa.array([json.dumps(value) for value in values], pa.json_())


def leaves(rows):
    """As `datasets` stores triples: a list of lists of JSON."""
    spans = [span for row in rows for span in row]
    inner = pa.ListArray.from_arrays(range(0, 3 * len(spans) + 1, 3), whole(part for span in spans for part in span))
    return pa.ListArray.from_arrays([sum(map(len, rows[:at])) for at in range(len(rows) + 1)], inner)


def save(name, **columns):
    Path(name).parent.mkdir(exist_ok=True)
    (write_arrow if name.endswith("arrow") else lambda name, table: pq.write_table(table, name))(
        name, pa.table(columns)
    )


SPANS = [[], [[0, 3, "PER"], [4, 7, "7"]]]


@pytest.mark.parametrize("name", ["a.parquet", "a.arrow"])
@pytest.mark.parametrize("stored", [whole, leaves])
def test_triples_equal_those_of_a_json_file(cli, name, stored):
    write("gold.jsonl", "".join(json.dumps({"spans": row}) + "\n" for row in SPANS * 2))
    save(f"shards/0{name}", spans=stored(SPANS))
    save(f"shards/1{name}", spans=stored(SPANS))
    found = cli("chunk-eval gold.jsonl shards --json").json
    assert (found["correct"], found["pred"], sorted(found["types"])) == (4, 4, ["7", "PER"])


def test_tags_and_groups_are_read_and_dots_lead_into_it(cli):
    versions = pa.array(["1.10", "1.1", '"x"'], pa.json_())
    save("a.parquet", gold=whole(GOLD), out=whole({"tags": row} for row in PRED), version=versions)
    run = cli("chunk-eval a.parquet a.parquet:out.tags --by version --json")
    assert figures(run) == FIGURES and sorted(run.json["groups"]) == ["1.1", "1.10", "x"]


def test_convert_keeps_mixed_values(cli):
    notes = [{"a": 1}, "b", [2]]
    save("a.parquet", gold=pa.array(GOLD), note=whole(notes), nested=leaves([*SPANS, []]))
    assert cli("convert a.parquet --to IOBES -o b.jsonl").status == 0
    rows = list(map(json.loads, Path("b.jsonl").read_text().splitlines()))
    assert [row["note"] for row in rows] == notes and [row["nested"] for row in rows] == [*SPANS, []]
