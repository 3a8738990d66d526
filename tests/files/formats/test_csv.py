import csv
import json

import numpy as np
import pyarrow.parquet as pq
import pytest
from files.corpus import FIGURES, GOLD, GOLD_IDS, LOGITS, PRED, PRED_IDS, TAGS, delimited, figures, per_token, write

FORMS = {
    "commas": delimited(),
    "semicolons": delimited(";"),
    "tabs": delimited("\t"),
    "spaces after commas": delimited(", "),
    "Excel": "\ufeffsep=;\r\n" + delimited(";").replace("\n", "\r\n"),
    "a title": "Predictions,,,\n\nRun 3, on the test set\n" + delimited(),
    "blank rows": delimited().replace("\n", "\n\n,,,\n"),
    "upper case": delimited().replace("sentence,token,gold,pred", "Sentence,TOKEN,Gold,PRED"),
    "merged cells": delimited().replace("0,saw", ",saw").replace("1,NA", ",NA"),
    "quoted tokens": delimited().replace("saw", '","').replace("NA", '""""').replace("York", '"New\nYork"'),
    "an inch mark": delimited().replace("saw", '5"'),
}


def write_csv(name, **columns):
    with open(name, "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([columns, *zip(*columns.values(), strict=True)])


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_clean_result(cli, form):
    write("a.csv", FORMS[form])
    run = cli("chunk-eval a.csv --group-by sentence --json")
    assert (figures(run), run.stderr) == (FIGURES, "")


@pytest.mark.parametrize("spell", [json.dumps, repr, lambda row: str(np.array(row))], ids=["JSON", "Python", "NumPy"])
def test_cells_may_hold_lists(cli, spell):
    tokens = [["it's", '"', "\\", "None"], ["a b", "nan", "]"], ["é", "'"]]
    write_csv("a.csv", tokens=map(spell, tokens), gold=map(spell, GOLD), pred=map(spell, PRED_IDS))
    assert figures(cli(f"chunk-eval a.csv {TAGS} --errors e.parquet --json")) == FIGURES
    assert pq.read_table("e.parquet")["text"].to_pylist() == ["None", "]"]


def test_blocks_are_cut_between_rows_whatever_the_quotes(cli):
    rows = (f'{n},5",O,O\n' + f"{n},a,O,O\n" * 20 + f'{n},"a""\nb",B-X,B-X\n' for n in range(3))
    write("a.csv", "sentence,token,gold,pred\n" + "".join(rows))
    for size in (20, 50, 100, 1000):
        run = cli(f"chunk-eval a.csv --group-by sentence --max-memory {size}KB --json")
        assert (run.json["tokens"], run.json["correct"]) == (66, 3)


def test_a_list_that_numpy_shortened_is_refused(cli):
    write_csv("a.csv", gold=["[0]", np.zeros(2000, int)], pred=["[0]", "[0 0 0 0 0 0]"])
    assert "row 2 has '[0 0 0 ... 0 0 0]'" in cli(f"chunk-eval a.csv {TAGS}").error


def test_ids_that_pandas_made_floats_are_ids(cli):
    columns = per_token(gold=[map(float, row) for row in GOLD_IDS], pred=PRED)
    write_csv("a.csv", **{name: [*cells, cells[-1] if name != "gold" else -100.0] for name, cells in columns.items()})
    assert figures(cli(f"chunk-eval a.csv --group-by sentence {TAGS} --json")) == FIGURES


def test_carried_cells_stay_what_they_were(cli):
    columns = {"id": ["007", "8", "9"], "note": ["NA", "[1]", "[citation]"], "year": [1999, "", 2001]}
    write_csv("a.csv", **columns, logits=LOGITS)
    assert cli("crf-decode a.csv --transitions none -o b.parquet").status == 0
    assert pq.read_table("b.parquet", columns=list(columns)).to_pydict() == columns | {"year": [1999, None, 2001]}


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (delimited().replace("saw", ","), "line 4: '0,,,O,O' has 5 cells"),
        (delimited().replace("saw,O", "saw"), "line 4: '0,saw,O' has 3 cells"),
        (delimited().replace("saw", '"').replace("NA", '"'), "line 4: a lone quote"),
        (delimited().replace("saw", '"saw').replace("NA", 'NA"'), "line 4: a lone quote"),
        (delimited().replace("saw,O,O", 'saw,O,"O'), "line 4"),
        (delimited().replace("saw,O", "saw,"), "sequence 0, token 2: the gold tag is null"),
    ],
    ids=["too many cells", "too few", "two quote tokens", "a quotation", "a quote that never closes", "an empty tag"],
)
def test_a_refusal_gives_the_place(cli, content, words):
    write("a.csv", content)
    error = cli("chunk-eval a.csv --group-by sentence").error
    assert "a.csv" in error and words in error


@pytest.mark.parametrize("keys", [["1.10", "1.1", "1e2"], [str(2**64), str(2**64 + 1), "7"], ["TRUE", "true", "False"]])
def test_ids_and_groups_stay_as_they_are_written(cli, keys):
    rows = [f"{key},['B-T{at}']\n" for at, key in enumerate(keys)]
    write("gold.csv", "n,tags\n" + "".join(rows))
    write("pred.csv", "n,pred\n" + "".join(reversed(rows)))
    result = cli("chunk-eval gold.csv pred.csv --id n --join --by n --json").json
    assert result["f1"] == 1 and set(result["groups"]) == set(keys)
