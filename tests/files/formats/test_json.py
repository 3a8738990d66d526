import gzip
import json
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from files.corpus import (
    COLUMNS,
    FIGURES,
    GOLD,
    GOLD_IDS,
    LOGITS,
    PRED,
    TAGS,
    figures,
    json_lines,
    padded,
    records,
    write,
)

FORMS = {
    "a.jsonl": json_lines(),
    "lines.json": json_lines(),
    "array.json": json.dumps(records(**COLUMNS)),
    "indented.json": json.dumps(records(**COLUMNS), indent=2),
    "windows.JSONL": "\ufeff" + json_lines().replace("\n", "\r\n\r\n"),
    "a.jsonl.gz": gzip.compress(json_lines().encode()),
    "brackets.jsonl": json_lines(**COLUMNS, note=['"}]', "\\", '{[\\"']),
    "spans.jsonl": json_lines(**COLUMNS, spans=[[[0, 2, "PER"]], [], None]),
    "huge-id.jsonl": json_lines(**COLUMNS, hash=[2**100, 1, 2]),
    "logits.jsonl": json_lines(labels=padded(GOLD_IDS, -100), predictions=padded(LOGITS, [float("nan")] * 5)),
    "nulls.jsonl": json_lines(labels=padded(GOLD_IDS, -100), predictions=padded(PRED, None)),
}


@pytest.mark.parametrize("name", FORMS)
def test_every_form_gives_the_clean_result(cli, name):
    write(name, FORMS[name])
    run = cli(f"chunk-eval {name} {TAGS} --json")
    assert (figures(run), run.stderr) == (FIGURES, "")


def test_pythons_minus_infinity_forbids_a_tag(cli):
    write("a.jsonl", json_lines(emissions=[[[0, -float("inf")], [0, 0]]], gold=[[0, 1]]))
    assert cli("crf-score a.jsonl --transitions none --json").json["nll"] == pytest.approx(0.693147)


def test_types_that_show_late_are_read(cli):
    write("a.jsonl", '{"gold": [], "pred": []}\n' * 20_000 + json_lines())
    assert figures(cli("chunk-eval a.jsonl --json")) == FIGURES | {"sequences": 20_003}


def test_late_keys_and_fractions_are_carried(cli):
    write("a.jsonl", '{"logits": [[1, 0]], "day": "2020-01-01"}\n' * 10_000 + '{"logits": [[0, 0.5]], "note": "x"}')
    assert cli("crf-decode a.jsonl --transitions none -o b.parquet").status == 0
    rows = pq.read_table("b.parquet", columns=["day", "note", "pred"]).to_pylist()
    assert rows[-2:] == [{"day": "2020-01-01", "note": None, "pred": [0]}, {"day": None, "note": "x", "pred": [1]}]


def test_a_value_of_another_kind_is_found_however_late(cli):
    write("a.jsonl", '{"gold": [0], "pred": [0]}\n' * 20_000 + '{"gold": [0], "pred": [0.5]}')
    assert "line 20001: column 'pred' mixes" in cli(f"chunk-eval a.jsonl {TAGS}").error


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (json_lines()[:-9], "line 3: the JSON that starts here is never closed"),
        (json.dumps(records(**COLUMNS))[:-1], "never closed"),
        (json_lines() + "done\n", "line 4: this is not a JSON object"),
        (json_lines() + "{'gold': []}", "line 4: this is not valid JSON"),
        (json_lines() + '{"gold": [], "gold": [], "pred": []}', "line 4"),
        (json.dumps(GOLD), "If they are tags, name the column"),
        (json.dumps({name: dict(enumerate(rows)) for name, rows in COLUMNS.items()}), "orient='records'"),
        (json_lines() + '{"gold": []}', "sequence 3: column 'pred' is null"),
        ("{}", "no keys"),
    ],
    ids=range(9),
)
def test_a_refusal_gives_the_line_or_the_remedy(cli, content, words):
    write("a.json", content)
    error = cli("chunk-eval a.json").error
    assert "a.json" in error and words in error


@pytest.mark.parametrize("beside", ["", ', "loss": NaN'], ids=["alone", "beside NaN"])
@pytest.mark.parametrize("keys", [["1.10", "1.1", "1e2"], [str(2**64), str(2**64 + 1), "7"], ["1", '"a"', "1.50"]])
def test_ids_and_groups_keep_their_digits(cli, keys, beside):
    rows = [f'{{"n": {key}, "tags": ["B-T{at}"]{beside}}}\n' for at, key in enumerate(keys)]
    write("gold.jsonl", "".join(rows))
    write("pred.jsonl", "".join(reversed(rows)))
    result = cli("chunk-eval gold.jsonl pred.jsonl:tags --id n --join --by n --json").json
    assert result["f1"] == 1 and set(result["groups"]) == {key.strip('"') for key in keys}


def test_a_long_integer_is_carried_with_its_digits(cli):
    write("a.jsonl", '{"logits": [[1, 0]], "hash": 1}\n' * 10_000 + json_lines(logits=[[[0, 1]]], hash=[2**70 + 1]))
    assert cli("crf-decode a.jsonl --transitions none -o b.parquet").status == 0
    assert pq.read_table("b.parquet")["hash"].to_pylist()[-2:] == ["1", str(2**70 + 1)]


@pytest.mark.parametrize(
    ("row", "words"),
    [
        ('{"gold": [[0, 1, "A"]], "pred": [], "gold": []}', "line 2: this is not valid JSON"),
        ('{"gold": [[0, 1, "A"]], "pred": [{"start": 0, "start": 1}]}', "line 2: this is not valid JSON"),
        ('{"gold": [[0, 1, "A", 0.5]], "pred": []}', "sequence 1: span 0"),
    ],
    ids=["a repeated column", "a repeated key", "a fourth value"],
)
def test_nothing_is_dropped_from_a_row_of_triples(cli, row, words):
    write("a.jsonl", '{"gold": [[0, 1, "A"]], "pred": [[0, 1, "A"]]}\n' + row + "\n")
    assert words in cli("chunk-eval a.jsonl --offsets chars").error


@pytest.mark.parametrize(
    "late",
    [
        {},
        {"gold": None},
        {"gold": [[0, 3, 'a,"b"]\\']]},
        {"gold": [[0, 3, "P\x7f"]]},
        {"gold": [[0.0, 3, "PER"]]},
        {"gold": [[0, 3, "PER", 0.5]]},
        {"gold": [[0, 3, 0.5, "PER"]]},
        {"gold": [[0, "PER"]]},
        {"gold": [[0, 10**20, "PER"]]},
        {"gold": [None]},
        {"gold": ['0,3,"PER"']},
        {"text": [0, 3, "Ann"]},
        {"text": 'Ann [0, 3, "PER"]'},
        {"more": [[0, 3, "PER"]]},
    ],
)
def test_triples_parsed_as_strings_are_read_as_they_are_one_by_one(cli, monkeypatch, late):
    row = {"text": "Ann met Bob", "gold": [[0, 3, "PER"], [8, 11, "PÉR"]], "pred": [[0, 3, "PER"]]}
    lines = [json.dumps(one, ensure_ascii=False) for one in [row] * 3_000 + [row | late]]
    Path("a.jsonl").write_text("\n".join(lines) + "\n", encoding="utf-8")
    quick = cli("chunk-eval a.jsonl --json")

    def refuse(*_):
        raise pa.ArrowInvalid

    monkeypatch.setattr("seqeval_cli.files.formats.json.triples.parse_with_triples", refuse)
    assert quick == cli("chunk-eval a.jsonl --json")
    assert late or quick.json["correct"] == 3_001
