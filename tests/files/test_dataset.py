"""A source is opened once: its format, its columns and their types hold for every shard."""

import json
import pickle
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from files.corpus import GOLD, PRED, opened, write

from seqeval_cli.files import dataset
from seqeval_cli.files.pieces import Kind, ReadOptions, Wanted

ANN, BO = ({"start": start, "end": end, "type": "PER"} for start, end in ((0, 3), (4, 6)))
TEXT = "Ann Bo"
FORMATS = ["parquet", "jsonl"]


def save(name, rows):
    """JSON leaves out its nulls, as Spark does."""
    Path(name).parent.mkdir(exist_ok=True)
    if name.endswith(".parquet"):
        pq.write_table(pa.Table.from_pylist(rows), name)
    else:
        filled = [{key: value for key, value in row.items() if value is not None} for row in rows]
        write(name, "".join(json.dumps(row) + "\n" for row in filled))


def counts(run):
    return [run.json[key] for key in ("gold", "pred", "correct")]


@pytest.mark.parametrize("extension", FORMATS)
@pytest.mark.parametrize("blank", [0, 1])
def test_a_shard_of_null_predictions_is_not_scored_with_the_spans_beside_them(cli, extension, blank):
    save("gold.jsonl", [{"text": TEXT, "spans": [ANN]}] * 2)
    for number in range(2):
        save(f"pred/{number}.{extension}", [{"spans": [ANN], "pred": None if number == blank else [BO]}])
    assert counts(cli("chunk-eval gold.jsonl pred --json")) == [2, 1, 0]


def test_predictions_that_are_null_throughout_are_none(cli):
    save("gold.jsonl", [{"text": TEXT, "spans": [ANN]}])
    save("pred.parquet", [{"spans": [ANN], "pred": None}])
    assert counts(cli("chunk-eval gold.jsonl pred.parquet --accept column --json")) == [1, 0, 0]


@pytest.mark.parametrize("later", [{"spans": [ANN], "pred": [BO]}, {"predictions": [BO]}])
def test_a_shard_in_which_another_column_would_be_chosen_is_refused(cli, later):
    save("gold.jsonl", [{"text": TEXT, "spans": [ANN]}] * 2)
    save("pred/0.parquet", [{"spans": [ANN]}])
    save("pred/1.parquet", [later])
    error = cli("chunk-eval gold.jsonl pred").error
    assert "1.parquet" in error and repr(list(later)[-1]) in error and "'spans'" in error


def test_a_conll_shard_without_its_predictions_is_not_scored_with_gold(cli):
    write("gold.conll", "Ann B-PER\n\nBo B-PER\n")
    write("pred/0.conll", "Ann B-PER O\n")
    write("pred/1.conll", "Bo B-PER\n")
    assert "1.conll: its last tags are in column 2" in cli("chunk-eval gold.conll pred").error
    assert counts(cli("chunk-eval gold.conll pred:-1 --json")) == [2, 1, 1]


@pytest.mark.parametrize("names", [("pred", "predictions"), ("predictions", "pred")])
def test_json_shards_that_name_their_predictions_differently_are_refused(cli, names):
    for number, name in enumerate(names):
        save(f"in/{number}.jsonl", [{"text": TEXT, "gold": [ANN], name: [ANN]}])
    assert "has the column 'predictions', but pred is read from 'pred'" in cli("chunk-eval in").error


@pytest.mark.parametrize("extension", FORMATS)
@pytest.mark.parametrize("blank", [0, 1])
def test_convert_keeps_a_column_that_is_blank_in_one_shard(cli, extension, blank):
    rows = [{"tags": ["O"], "note": "kept", "links": [7], "meta": {"by": "Bo"}} for _ in range(2)]
    rows[blank] |= {"note": None, "links": [], "meta": None}
    for number, row in enumerate(rows):
        save(f"in/{number}.{extension}", [row])
    assert cli("convert in --to IOBES -o out.parquet").status == 0
    assert pq.read_table("out.parquet").to_pylist() == rows


def test_convert_widens_the_types_that_text_shards_show(cli):
    for number, (code, share) in enumerate([("1.10", "1"), ("b", "0.5")]):
        write(f"in/{number}.csv", f"tags,code,share\n['O'],{code},{share}\n")
    assert cli("convert in --to IOBES -o out.parquet").status == 0
    assert pq.read_table("out.parquet", columns=["code", "share"]).to_pydict() == {
        "code": ["1.10", "b"],
        "share": [1, 0.5],
    }


@pytest.mark.parametrize("extension", FORMATS)
@pytest.mark.parametrize("blank", [0, 1])
def test_rows_are_joined_past_a_shard_of_empty_sequences(cli, extension, blank):
    rows = [{"id": "a", "tokens": [], "tags": []}, {"id": "b", "tokens": ["Ann"], "tags": ["B-PER"]}]
    save("gold.jsonl", rows)
    for number, row in enumerate(rows[::-1] if blank else rows):
        save(f"pred/{number}.{extension}", [row])
    assert counts(cli("chunk-eval gold.jsonl pred:tags --id id --join --json")) == [1, 1, 1]


def test_a_group_that_one_shard_leaves_out_is_null_there(cli):
    for number, site in enumerate([None, "web", None]):
        save(f"in/{number}.jsonl", [{"gold": ["B-PER"], "pred": ["B-PER"], "site": site}])
    groups = cli("chunk-eval in --by site --json").json["groups"]
    assert {name: own["gold"] for name, own in groups.items()} == {"web": 1, "(null)": 2}


def test_offsets_stop_between_shards_only_where_strings_are_compared(cli):
    save("in/0.parquet", [{"text": TEXT, "gold": [ANN], "pred": [ANN]}])
    save("in/1.parquet", [{"text": TEXT, "gold": [ANN], "pred": [{"text": "Ann", "type": "PER"}]}])
    assert "1.parquet, sequence 1 (0 in this file): has spans without offsets" in cli("chunk-eval in").error
    assert cli("chunk-eval in --match text --json").json["correct"] == 2


@pytest.mark.parametrize("blank", [0, 3])
def test_opening_looks_at_no_more_shards_than_it_takes(cli, monkeypatch, blank):
    for number in range(9):
        save(f"in/{number}.parquet", [{"gold": GOLD[0], "pred": None if number < blank else PRED[0]}])
    seen, open_table = [], dataset.open_table
    monkeypatch.setattr(dataset, "open_table", lambda file, options: seen.append(file) or open_table(file, options))
    found = opened("in", [Wanted("pred", Kind.PRED)], ReadOptions(spans=True))
    assert len(seen) == blank + 1
    copy = pickle.loads(pickle.dumps(found))  # as a worker gets it
    assert (copy.wanted[0].column, copy.schema["pred"].value_type) == ("pred", pa.string())


@pytest.mark.parametrize("other", ["a.jsonl", "a.npy", "a.conll"])
def test_a_folder_cannot_mix_brat_with_other_shards(cli, other):
    write(f"in/{other}", "")
    write("in/stray.ann", "T1\tPER 0 3\tAnn\n")
    error = cli("validate in").error
    assert "stray.ann" in error and other in error


@pytest.mark.parametrize("name", ["pubtator", "lines"])
def test_a_table_s_column_may_have_the_name_of_a_format(cli, name):
    write("gold.pubtator", "7|t|Ann Bo\n7\t0\t3\tAnn\tPER\n")
    save("pred.jsonl", [{name: [ANN, BO]}])
    assert counts(cli(f"chunk-eval gold.pubtator pred.jsonl:{name} --json")) == [1, 2, 1]
    save("pred.jsonl", [{name: [ANN]}] * 2)
    assert "Under :lines" not in cli(f"chunk-eval gold.pubtator pred.jsonl:{name}").error


def test_a_title_may_hold_the_name_of_its_format(cli):
    write("a.txt", "7|t|Ann uses PubTator daily\n7\t0\t3\tAnn\tPER\n")
    assert counts(cli("chunk-eval a.txt:pubtator a.txt:pubtator --json")) == [1, 1, 1]


@pytest.mark.parametrize(
    ("name", "content"), [("pubtator", "7|t|Ann Bo\n7\t0\t3\tAnn\tPER\n"), ("lines", "B-PER O\nO\nO O O\n")]
)
def test_a_named_format_holds_for_every_look_at_the_file(cli, name, content):
    for number in range(2):
        write(f"in/{number}.txt", content.replace("7", str(number)))
    run = cli(f"validate in:{name} --group-by sentence --json")
    assert f":{name}." not in run.stderr and run.status == 0, run.stderr
