import csv
import json
import os
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from files.corpus import (
    FIGURES,
    GOLD,
    GOLD_IDS,
    LOGITS,
    PRED,
    PRED_IDS,
    TAGS,
    TOKENS,
    figures,
    flat,
    padded,
    per_token,
    save,
    write,
    write_parquet,
)

DECODE = f"crf-decode --transitions none {TAGS}"
FORMATS = ["parquet", "arrow", "feather", "jsonl", "json", "csv", "conll", "jsonl.gz", "csv.zst", "tsv.gz"]


@pytest.mark.parametrize("extension", FORMATS)
def test_what_is_written_is_read_back(cli, extension):
    tokens = [["word", "a b", "", "#"], ['"', "it's", "\\"], ["a\tb\n", ","]]
    write_parquet("a.parquet", tokens=tokens, labels=GOLD_IDS, emissions=LOGITS)
    assert cli(f"{DECODE} a.parquet -o b.{extension}").status == 0
    assert figures(cli(f"chunk-eval b.{extension} --json")) == FIGURES


def test_other_columns_are_carried_less_the_removed_positions(cli):
    write_parquet(
        "a.parquet",
        id=["x", "y", "z"],
        tokens=[["[CLS]", *row] for row in TOKENS],
        gold=[[-100, *row] for row in GOLD_IDS],
        emissions=[[[0.0] * 5, *row] for row in LOGITS],
        pred=["stale"] * 3,
    )
    assert cli(f"{DECODE} a.parquet -o b.parquet").status == 0
    expected = {"id": ["x", "y", "z"], "tokens": TOKENS, "gold": GOLD, "pred": PRED, "score": [4, 3, 2]}
    assert pq.read_table("b.parquet").to_pydict() == expected


def test_a_row_per_token_becomes_a_row_per_sequence(cli):
    write_parquet("a.parquet", **per_token(token=TOKENS, emissions=LOGITS))
    assert cli(f"{DECODE} a.parquet --group-by sentence -o b.parquet").status == 0
    expected = {"sentence": [0, 1, 2], "token": TOKENS, "pred": PRED, "score": [4, 3, 2]}
    assert pq.read_table("b.parquet").to_pydict() == expected


@pytest.mark.parametrize("extension", FORMATS[:6])
def test_columns_of_any_type_are_carried(cli, extension):
    others = {
        "day": pa.array([0, 1, None], pa.date32()),
        "time": pa.array([0, 1, None], pa.timestamp("ns", "UTC")),
        "span": pa.array([0, 1, None], pa.duration("ns")),
        "meta": [{"a": [1]}, None, {"a": []}],
        "map": pa.array([[("a", 1)], [], None], pa.map_(pa.string(), pa.int8())),
        "image": [b"\xff\x00", b"", None],
        "half": np.ones(3, np.float16),
        "nothing": [None] * 3,
    }
    write_parquet("a.parquet", **others, gold=GOLD, emissions=LOGITS)
    assert cli(f"{DECODE} a.parquet -o b.{extension}").stderr == ""
    assert figures(cli(f"chunk-eval b.{extension} --json")) == FIGURES


def test_arrays_are_flat_or_padded_as_the_input_was(cli):
    save(flat=flat(LOGITS), padded=padded(LOGITS, [np.nan] * 5), gold=padded(GOLD_IDS, -100))
    assert cli(f"{DECODE} flat.npy -o a.npy").status == 0
    assert cli(f"{DECODE} padded.npy gold.npy -o b.npy --marginals c.npy").status == 0
    assert np.load("a.npy").tolist() == flat(PRED_IDS)
    assert np.load("b.npy").tolist() == padded(PRED_IDS, -100)
    assert np.allclose(np.load("c.npy").sum(axis=2), np.load("gold.npy") != -100)


def test_rows_without_steps_keep_their_shape(cli):
    save(emissions=np.zeros((2, 0, 5)))
    assert cli(f"{DECODE} emissions.npy --no-padding -o a.npy").status == 0
    assert np.load("a.npy").shape == (2, 0)


def test_a_failed_run_leaves_the_old_output_and_nothing_else(cli):
    write_parquet("a.parquet", emissions=[*LOGITS * 5000, [[np.nan] * 5]])
    write("old.parquet", "old")
    assert "sequence 15000" in cli(f"{DECODE} a.parquet -o old.parquet --marginals new.npy --max-memory 8MB").error
    assert sorted(os.listdir()) == ["a.parquet", "old.parquet"] and Path("old.parquet").read_text() == "old"


@pytest.mark.parametrize(
    ("output", "words"),
    [
        ("nowhere/b.parquet", "its folder does not exist"),
        ("b.pt", "cannot have that extension"),
        ("b.parquet.gz", "cannot have that extension"),
        ("a.parquet", "input"),
        ("link.parquet", "input"),
    ],
)
def test_a_bad_output_is_found_before_the_input_is_read(cli, output, words):
    write("a.parquet", "not Parquet")
    os.symlink("a.parquet", "link.parquet")
    assert words in cli(f"{DECODE} a.parquet -o {output}").error


@pytest.mark.skipif(os.geteuid() == 0, reason="root may write anywhere")
def test_a_read_only_folder_is_found_before_the_input_is_read(cli):
    write("a.parquet", "not Parquet")
    os.mkdir("locked", 0o555)
    assert "locked/b.csv: cannot be written" in cli(f"{DECODE} a.parquet -o locked/b.csv").error


@pytest.mark.parametrize("name", ["conll.xz", "conll.bz2", "zip", "txt.gz.gz", "bin", "CKPT", "pickle", "ann", "xlsx"])
def test_conll_is_not_written_under_a_name_that_means_something_else(cli, name):
    write_parquet("a.parquet", emissions=LOGITS)
    assert "cannot have that extension" in cli(f"{DECODE} a.parquet -o b.{name}").error
    assert os.listdir() == ["a.parquet"]


@pytest.mark.parametrize("name", ["b", "b.txt", "b.TSV", "b.testb", "b.iob2.gz", "b.v2"])
def test_conll_is_written_under_any_other_name(cli, name):
    write_parquet("a.parquet", emissions=LOGITS)
    assert cli(f"{DECODE} a.parquet -o {name}").status == cli(f"{DECODE} a.parquet -o c.conll").status == 0
    assert pa.input_stream(name).read() == Path("c.conll").read_bytes()


def test_a_shard_of_conll_keeps_its_name_in_a_folder_whatever_that_is(cli):
    os.mkdir("in")
    write("in/a.odd", "Ann I-PER\n")
    assert cli("convert in --to IOB2 -o out/").status == 0
    assert Path("out/a.odd").read_text() == "Ann B-PER\n"


def test_csv_text_is_marked_so_that_no_spreadsheet_runs_it(cli):
    cells = ["=1+1", "+a", "-1", "@a", "\ta", "\ra", "''=a", "'a", "a=b", "a\n=b"]
    columns = {"=id": cells, "number": [-1] * len(cells), "emissions": LOGITS[:1] * len(cells)}
    write_parquet("a.parquet", **columns)
    assert cli(f"{DECODE} a.parquet -o b.csv").status == 0
    with open("b.csv", newline="") as file:
        found = [(row["'=id"], row["number"]) for row in csv.DictReader(file)]
    assert found == [(cell, "-1") for cell in ["'" + cell for cell in cells[:7]] + cells[7:]]


@pytest.mark.parametrize(
    ("kind", "wrapper"),
    [(pa.large_list(pa.int64()), {"_type": "LargeList"}), (pa.list_(pa.int64(), 4), {"_type": "List", "length": 4})],
)
def test_class_labels_are_described_in_the_type_that_is_written(cli, kind, wrapper):
    """`datasets` drops the names of a column that is described as another type than it has."""
    label = {"names": list("abcde"), "_type": "ClassLabel"}
    described = json.dumps({"info": {"features": {"labels": {"feature": label, **wrapper}}}})
    columns = {"labels": pa.array(GOLD_IDS[:1], kind), "emissions": LOGITS[:1]}
    pq.write_table(pa.table(columns, metadata={"huggingface": described}), "a.parquet")
    assert cli("crf-decode a.parquet --transitions none -o b.parquet").status == 0
    schema = pq.read_schema("b.parquet")
    assert schema.field("labels").type == pa.list_(pa.int64())
    features = json.loads(schema.metadata[b"huggingface"])["info"]["features"]
    assert features == {"labels": {"feature": label, "_type": "Sequence"}}
