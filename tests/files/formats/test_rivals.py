"""The doubt `column` in tables."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from files.corpus import write

ANN = [{"start": 0, "end": 3, "label": "PER"}]
RAN = [{"start": 4, "end": 7, "label": "PER"}]


def rows(name, *rows):
    write(name, "".join(json.dumps({"text": "Ann ran"} | row) + "\n" for row in rows))


@pytest.fixture(autouse=True)
def gold(cli):
    rows("gold.jsonl", {"spans": ANN}, {"spans": ANN})


@pytest.mark.parametrize(
    "rival",
    [
        {"answers": RAN},
        {"answers": [[4, 7, "PER"]]},
        {"answers": [{"start": -1, "end": 7, "type": "PER"}]},
        {"answers": [["ran", "PER"]]},
        {"answers": {"PER": ["ran"]}},
        {"answers": [{"name": "ran", "type": "PER"}]},
        {"answers": {"ran": "PER"}},
        {"answers": [{"ran": "PER"}]},
        {"gold": RAN},
        {"pred_tags": ["O", "O"]},
    ],
)
@pytest.mark.parametrize("source", ["p.jsonl", "shards"])
def test_gold_s_spans_beside_a_model_s_answer_are_not_scored(cli, rival, source):
    rows("p.jsonl", {"spans": ANN}, {"spans": ANN} | rival)
    rows("shards/0.jsonl", {"spans": ANN})
    rows("shards/1.jsonl", {"spans": ANN} | rival)
    error = cli(f"chunk-eval gold.jsonl {source}").error
    assert f"{source}:{next(iter(rival))}" in error and error.endswith("--accept column.")
    for cure in (":spans", " --accept column"):
        run = cli(f"chunk-eval gold.jsonl {source}{cure} --json")
        assert (run.json["correct"], run.stderr) == (2, "")


def test_a_rival_is_found_far_down_a_file(cli):
    plain = [{"spans": ANN, "note": "x" * 1000}] * 400
    rows("gold.jsonl", *plain, {"spans": ANN})
    rows("p.jsonl", *plain, {"spans": ANN, "predicted": "ran"})
    assert "'predicted'" in cli("chunk-eval gold.jsonl p.jsonl").error


@pytest.mark.parametrize(
    "other",
    [
        {"meta": {"source": "news"}},
        {"tokens": [{"text": "Ann", "start": 0, "end": 3, "id": 0}]},
        {"relations": [[0, 3, 4, 7, "AGENT"]]},
        {"sents": [{"start": 0, "end": 7}]},
        {"spans": {"sc": RAN}},
        {"notes": []},
        {"people": [{"name": "Ann"}], "history": [{"by": "Bo"}], "links": [{"head": 0, "child": 1, "label": "X"}]},
    ],
)
def test_other_columns_are_no_rivals(cli, other):
    rows("p.jsonl", *[{"ents": ANN} | other] * 2)
    run = cli("chunk-eval gold.jsonl p.jsonl --json")
    assert (run.json["correct"], run.stderr) == (2, "")


def test_a_column_that_an_option_reads_is_no_rival(cli):
    rows("gold.jsonl", {"spans": ANN, "pred_lang": "en"})
    assert cli("chunk-eval gold.jsonl gold.jsonl --by pred_lang --json").json["correct"] == 1


@pytest.mark.parametrize("source", ["p.jsonl", "p.parquet"])
def test_predictions_that_are_null_in_every_row_are_a_doubt(cli, source):
    rows("p.jsonl", *[{"spans": ANN, "pred": None}] * 2)
    pq.write_table(pa.table({"pred": pa.nulls(2, pa.array([ANN]).type)}), "p.parquet")
    assert "null in every row" in cli(f"chunk-eval gold.jsonl {source}").error
    assert cli(f"chunk-eval gold.jsonl {source} --accept column --json").json["pred"] == 0


def test_a_model_may_predict_nothing(cli):
    rows("p.jsonl", {"spans": ANN, "pred": None}, {"spans": ANN, "pred": []})
    assert cli("chunk-eval gold.jsonl p.jsonl --json").json["pred"] == 0


def test_empty_ents_beside_spacy_s_groups_are_a_doubt(cli):
    rows("p.jsonl", {"ents": [], "spans": {}}, {"ents": [], "spans": {"sc": ANN}})
    assert "p.jsonl:spans.sc" in cli("chunk-eval gold.jsonl p.jsonl").error
    assert "p.jsonl:spans.sc" in cli("chunk-eval p.jsonl gold.jsonl").error
    assert cli("chunk-eval gold.jsonl p.jsonl:ents --json").json["pred"] == 0
