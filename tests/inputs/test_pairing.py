"""Rows that are paired by id, by name or by number give what the same rows in gold's order give."""

import csv
import json
import random
from pathlib import Path

import numpy as np
import pytest

KEYS = ("sequences", "gold", "pred", "correct")
SMALL = "--max-memory 300KB"  # several batches


def write(path, rows):
    Path(path).parent.mkdir(exist_ok=True)
    Path(path).write_text("".join(json.dumps(row) + "\n" for row in rows))


def counts(run):
    return [run.json[key] for key in KEYS]


@pytest.fixture(params=["tags", "spans"])
def rows(cli, request):
    """The predictions of gold.jsonl and gold/, in order; and a prediction of nothing for a row."""
    draw, gold, pred = random.Random(0), [], []
    for number in range(60):
        length = draw.randrange(9)
        for side, name in ((gold, "gold"), (pred, "pred")):
            tags = draw.choices(["O", "B-X", "B-Y"], k=length)
            spans = [[2 * at, 2 * at + 1, tag[2:]] for at, tag in enumerate(tags) if tag != "O"]
            side.append({"id": f"d{number}", "text": "a " * length, name: tags if request.param == "tags" else spans})
    write("gold.jsonl", gold)
    for start in (0, 25, 50):
        write(f"gold/{start}.jsonl", gold[start : start + 25])
    return pred, lambda row: row | {"pred": ["O"] * len(row["pred"]) if request.param == "tags" else []}


@pytest.mark.parametrize("line", ["gold.jsonl pred/0.jsonl", f"gold.jsonl pred {SMALL}", "gold pred -o out/"])
def test_rows_in_any_order_and_missing_ones_that_predict_nothing(cli, rows, line):
    pred, nothing = rows
    write("ordered.jsonl", [nothing(row) if number % 7 == 0 else row for number, row in enumerate(pred)])
    some = random.Random(1).sample([row for number, row in enumerate(pred) if number % 7], 51)
    for start in [0] if "0.jsonl" in line else [0, 30]:
        write(f"pred/{start}.jsonl", some if "0.jsonl" in line else some[start : start + 30])
    assert "'d0'" in (error := cli(f"chunk-eval {line} --id id --join").error) and "--allow-missing" in error
    found = cli(f"chunk-eval {line} --id id --join --allow-missing --errors found.csv --json").json
    expected = cli("chunk-eval gold.jsonl ordered.jsonl --id id --errors expected.csv --json").json
    assert found["missing"] == 9
    assert [found[key] for key in (*KEYS, "accuracy")] == [expected[key] for key in (*KEYS, "accuracy")]
    assert Path("found.csv").read_text() == Path("expected.csv").read_text()


def test_ids_that_cannot_pair_are_named(cli, rows):
    pred, _ = rows
    for changed, words in [
        (pred[::-1], "--join"),
        ([*pred, pred[3]], "'d3' repeats"),
        ([*pred, pred[3] | {"id": "new"}], "'new', which gold.jsonl does not have"),
        ([*pred[:-1], pred[-1] | {"id": None}], "sequence 59: its id is null"),
    ]:
        write("pred.jsonl", changed)
        assert words in cli("chunk-eval gold.jsonl pred.jsonl --id id" + " --join" * (words != "--join")).error
    assert "--id" in cli("chunk-eval gold.jsonl pred.jsonl --join").error
    assert "--join" in cli("chunk-eval gold.jsonl gold.jsonl:gold --allow-missing").error


def test_a_resumed_run_sees_a_change_in_any_shard_of_the_predictions(cli, rows):
    pred, nothing = rows
    write("pred/0.jsonl", pred[30:])
    write("pred/1.jsonl", pred[:30])
    line = "chunk-eval gold pred --id id --join --json"
    before, stored = counts(cli(f"{line} -o out/")), Path("out/0.json").stat().st_ino
    assert (counts(cli(f"{line} -o out/ --resume")), Path("out/0.json").stat().st_ino) == (before, stored)
    write("pred/1.jsonl", map(nothing, pred[:30]))
    assert counts(cli(f"{line} -o out/ --resume")) == counts(cli(line)) != before


def test_a_bad_row_is_placed_in_its_own_file(cli):
    write("gold.jsonl", [{"id": number, "gold": ["O"]} for number in range(3)])
    write("pred/0.jsonl", [{"id": "2", "pred": ["O"]}])
    write("pred/1.jsonl", [{"id": "1", "pred": ["O"]}, {"id": "0", "pred": ["?"]}])
    assert "pred/1.jsonl, sequence 0 (1 in this file)" in cli("chunk-eval gold.jsonl pred --id id --join").error


@pytest.mark.parametrize("pred", [[9, 1, 9, 1], [1, 1]], ids=["padded", "bare"])
def test_a_missing_row_beside_ignored_positions(cli, pred):
    write("gold.jsonl", [{"id": number, "gold": [-100, 1, -100, 0]} for number in range(2)])
    write("pred.jsonl", [{"id": 1, "pred": pred}])
    run = cli("chunk-eval gold.jsonl pred.jsonl --tags O,B-X --id id --join --allow-missing --json")
    assert (counts(run), run.json["accuracy"]) == ([2, 2, 2, 1], 0.5)


@pytest.mark.parametrize("unit", ["chars", "tokens"])
def test_a_missing_row_of_tags_has_the_tokens_of_gold_s_spans(cli, unit):
    write("gold.jsonl", [{"id": number, "tokens": ["a", "b"], "spans": [[0, 1, "X"]]} for number in range(2)])
    write("pred.jsonl", [{"id": 1, "pred": ["B-X", "O"]}])
    run = cli(f"chunk-eval gold.jsonl pred.jsonl --offsets {unit} --id id --join --allow-missing --json")
    assert (counts(run), run.json["tokens"]) == ([2, 2, 1, 1], 4)


def write_spans(path, rows):
    with open(path, "w", newline="") as file:
        csv.writer(file).writerows([("sequence", "start", "end", "type"), *rows])


def test_a_row_for_each_span_goes_to_its_sequence(cli):
    Path("gold.conll").write_text("a B-X\n\nb O\n\nc B-X\nd B-Y\n")
    write_spans("pred.csv", [(2, 1, 2, "Y"), (0, 0, 1, "X"), (2, 0, 2, "X")])
    assert counts(cli("chunk-eval gold.conll pred.csv --offsets tokens --json")) == [3, 3, 3, 2]
    assert counts(cli("chunk-eval pred.csv gold.conll --offsets tokens --json")) == [3, 3, 3, 2]
    write_spans("other.csv", [(7, 0, 1, "X"), (2, 1, 2, "Y")])
    assert counts(cli("chunk-eval pred.csv other.csv --json")) == [3, 3, 2, 1]
    assert "sequence 7, which gold.conll does not have" in cli("chunk-eval gold.conll other.csv --offsets tokens").error
    write_spans("none.csv", [])
    assert counts(cli("chunk-eval gold.conll none.csv --offsets tokens --json")) == [3, 3, 0, 0]


@pytest.mark.parametrize("more", ["", "--join", "--baseline ids.csv"])
def test_a_sequence_s_number_is_never_taken_for_an_id(cli, more):
    write("gold.jsonl", [{"id": 1, "spans": []}, {"id": 2, "spans": [[0, 1, "X"]]}])
    write_spans("pred.csv", [(1, 0, 1, "X")])
    Path("ids.csv").write_text("id,start,end,type\n2,0,1,X\n")
    assert counts(cli(f"chunk-eval gold.jsonl pred.csv --id id --json {more}")) == [2, 1, 1, 1]
    assert "another input has ids" in cli("chunk-eval ids.csv pred.csv --id id").error


def test_rows_of_spans_are_counted_from_one_and_limited(cli, monkeypatch):
    write("gold.jsonl", [{"spans": []}])
    write_spans("pred.csv", [(0, 0, 1, "X"), (3, 0, 1, "X")])
    assert "pred.csv, row 2: is for sequence 3" in cli("chunk-eval gold.jsonl pred.csv").error
    monkeypatch.setattr("seqeval_cli.inputs.pairing.MAX_SPANS", 1)
    write_spans("pred.csv", [(0, 0, 1, "X"), (0, 1, 2, "X")])
    assert "sequence 0: has 2 spans" in cli("chunk-eval gold.jsonl pred.csv").error


def test_gold_with_a_row_for_each_span_is_grouped_by_its_shards(cli):
    Path("gold").mkdir()
    write_spans("gold/a.csv", [(2, 0, 1, "X")])
    write_spans("gold/b.csv", [(0, 0, 1, "X"), (1, 0, 1, "X")])
    write("pred.jsonl", [{"spans": [[0, 1, name]]} for name in "XYX"])
    groups = cli("chunk-eval gold pred.jsonl --by shard --json").json["groups"]
    assert {name: group["f1"] for name, group in groups.items()} == {"a.csv": 1, "b.csv": 0.5}


def test_decoded_chunks_are_a_prediction(cli, sample):
    model = f"{sample}/test.parquet --transitions none --tags {sample}/tags.txt"
    cli(f"crf-decode {model} -o pred.parquet --chunks chunks.parquet")
    as_spans = cli("chunk-eval pred.parquet:gold chunks.parquet --offsets tokens --json")
    assert counts(as_spans) == counts(cli("chunk-eval pred.parquet --json"))
    flat = f"chunk-eval {sample}/gold.npy chunks.parquet --offsets tokens --tags {sample}/tags.txt --json"
    assert counts(cli(f"{flat} --lod {sample}/lod.npy")) == counts(as_spans)
    assert "--lod" in cli(flat).error


def test_brat_documents_pair_by_their_paths_and_a_changed_text_is_redone(cli):
    for path, span in [("gold/a/1", "0 3"), ("gold/b/1", "4 7"), ("gold/c", "0 3"), ("pred/b/1", "4 7")]:
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Path(f"{path}.ann").write_text(f"T1\tX {span}\tAnn\n")
        Path(f"{path}.txt").write_text("Ann Ann")
    assert "'a/1'" in cli("chunk-eval gold pred").error
    line = "chunk-eval gold pred --allow-missing -o out/ --resume --json"
    assert counts(cli(line)) == [3, 3, 1, 1]
    Path("gold/c.txt").write_text("A")
    assert "gold/c.ann" in cli(line).error


def test_a_prediction_without_blank_lines_is_cut_beside_spans_too(cli):
    Path("gold.conll").write_text("a B-X\n\nb B-X\n")
    Path("pred.conll").write_text("a B-X\nb I-X\n")
    write_spans("old.csv", [(1, 0, 1, "X")])
    assert counts(cli("chunk-eval gold.conll pred.conll --baseline old.csv --offsets tokens --json")) == [2, 2, 2, 2]


@pytest.mark.parametrize("line", ["shards", "shards shards:pred", "shards whole.parquet", "shards -o out/"])
def test_each_shard_of_gold_is_a_group(cli, table, line):
    groups = cli(f"chunk-eval {line} --by shard --json").json["groups"]
    assert sum(group["sequences"] for group in groups.values()) == len(table)
    for name, group in groups.items():
        assert [group[key] for key in KEYS] == counts(cli(f"chunk-eval shards/{name} --json"))


def test_shards_of_arrays_are_groups_too(cli):
    Path("runs").mkdir()
    for name, pred in (("a", [1, 0]), ("b", [0, 0])):
        np.savez(f"runs/{name}.npz", labels=[1, 0], pred=pred, lengths=[2])
    groups = cli("chunk-eval runs --lengths runs --tags O,B-X --by shard --json").json["groups"]
    assert {name: group["f1"] for name, group in groups.items()} == {"a.npz": 1, "b.npz": 0}
