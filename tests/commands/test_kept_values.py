"""What is only carried, or is left out, neither changes nor stops a run."""

import csv
import json
from pathlib import Path

import pytest

ANN = {"text": "Ann ran", "spans": [{"start": 0, "end": 3, "label": "PER"}]}
LARGE = 2**53 + 1


def write(name, rows):
    Path(name).parent.mkdir(exist_ok=True)
    with open(name, "w", newline="") as file:
        if name.endswith(".csv"):
            writer = csv.DictWriter(file, list(rows[0]))
            writer.writeheader()
            writer.writerows(row | {"spans": json.dumps(row["spans"])} for row in rows)
        else:
            file.writelines(json.dumps(row) + "\n" for row in rows)


def converted(cli, rows, extension, sharded, output):
    for at, part in enumerate([[row] for row in rows] if sharded else [rows]):
        write(f"in/{at}.{extension}", part)
    run = cli(f"convert in --to spans -o {output}")
    assert run.status == 0, run
    lines = Path(output).read_text().splitlines()
    return list(csv.DictReader(lines) if output.endswith(".csv") else map(json.loads, lines))


@pytest.mark.parametrize("sharded", [False, True])
def test_carried_csv_cells_keep_their_text(cli, sharded):
    odd = ["1.10", "-1.10", "007", "1e3", "TRUE", "true", "NA", "nan", "2020-01-02", "", "1.0", " a ", str(LARGE)]
    rows = [ANN | {f"c{at}": cell for at, cell in enumerate(cells)} for cells in (["0.5"] * len(odd), odd)]
    found = converted(cli, rows, "csv", sharded, "out.csv")
    assert [[row[f"c{at}"] for at in range(len(odd))] for row in found] == [["0.5"] * len(odd), odd]


def test_a_carried_csv_column_is_numbers_where_that_loses_nothing(cli):
    rows = [ANN | {"n": "3", "x": "0.5", "v": "1.10"}, ANN | {"n": "", "x": "-2.25", "v": "2"}]
    found = converted(cli, rows, "csv", False, "out.jsonl")
    assert [(row["n"], row["x"], row["v"]) for row in found] == [(3, 0.5, "1.10"), (None, -2.25, "2")]


@pytest.mark.parametrize("sharded", [False, True])
def test_large_integers_among_fractions_and_scores_among_words_are_kept(cli, sharded):
    rows = [
        {"text": "Ann ran", "n": n, "deep": {"n": [n]}, "spans": [ANN["spans"][0] | {"score": score, "n": n}]}
        for n, score in [(LARGE, 0.5), (0.5, "high")]
    ]
    for row, own in zip(converted(cli, rows, "jsonl", sharded, "out.jsonl"), rows, strict=True):
        assert (row["n"], row["deep"]) == (own["n"], own["deep"])
        assert [row["spans"][0][key] for key in ("score", "n")] == [own["spans"][0][key] for key in ("score", "n")]


@pytest.mark.parametrize(("other", "status"), [({"authors": ["x"]}, 0), ({"PER": ["x"]}, 2), ({"name": ["Ann"]}, 2)])
def test_an_object_of_lists_is_a_rival_only_on_evidence(cli, other, status):
    write("gold.jsonl", [ANN])
    write("pred.jsonl", [ANN | {"meta": other}])
    assert cli("chunk-eval gold.jsonl pred.jsonl").status == status


@pytest.mark.parametrize("answer", ["reject", "accept"])
@pytest.mark.parametrize(
    ("good", "bad", "options"),
    [
        (ANN["spans"], [{"start": -1, "end": 3, "label": "PER"}], ""),
        (ANN["spans"], [{"start": 0, "label": "PER"}], ""),
        (ANN["spans"], [{"start": 5, "end": 99, "label": "PER"}], ""),
        ("<PER>Ann</PER> ran", "<PER>Ann ran", "--parse xml"),
        (json.dumps(ANN["spans"]), "[{", "--parse json"),
    ],
)
def test_malformed_gold_is_an_error_only_in_a_row_that_counts(cli, good, bad, options, answer):
    rows = [(bad, answer), (good, "accept")]
    write("gold.jsonl", [{"text": "Ann ran", "gold": gold, "answer": own} for gold, own in rows])
    write("pred.jsonl", [ANN, ANN])
    run = cli(f"chunk-eval gold.jsonl pred.jsonl --json {options}")
    assert run.status == (0 if answer == "reject" else 2), run
    assert answer == "accept" or (run.json["f1"], run.json["skipped"]) == (1, 1)


@pytest.mark.parametrize(("label", "status"), [("positive", 2), ("<PER>Ann</PER> ran", 0)])
def test_a_class_in_label_is_not_parsed_as_gold_without_chunks(cli, label, status):
    write("both.jsonl", [{"label": label, "reply": "<PER>Ann</PER> ran"}])
    run = cli("chunk-eval both.jsonl --parse xml")
    assert (run.status, "may hold classes" in run.stderr) == (status, bool(status))
