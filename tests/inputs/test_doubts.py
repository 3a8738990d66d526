"""The doubts about how inputs fit together, and the rows that are left out."""

import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from seqeval_cli import chunk_eval, crf_decode, crf_score, validate


def write(path, rows, size=None):
    """As JSON lines, or with `size` as a folder of shards of so many rows."""
    if size is None:
        Path(path).write_text("".join(json.dumps(row) + "\n" for row in rows))
        return
    Path(path).mkdir()
    for start in range(0, len(rows), size):
        write(f"{path}/{start}.jsonl", rows[start : start + size])


def counts(run):
    return [run.json[key] for key in ("sequences", "gold", "pred", "correct")]


@pytest.fixture(autouse=True)
def task_for_each_shard(monkeypatch):
    monkeypatch.setattr("seqeval_cli.run.tasks._TASK_SHARDS", 1)


@pytest.mark.parametrize(
    ("text", "same"),
    [
        ("ANN RAN STRASSE", True),
        ("Ann\u00a0ran\tStraße \n", True),
        (None, True),
        ("Ann  ran Straße", False),
        (" Ann ran Straße", False),
        ("Ann sat Straße", False),
        ("A", False),
    ],
)
@pytest.mark.parametrize("chunks", [{"spans": [[0, 3, "X"]]}, {"gold": ["B-X"], "pred": ["B-X"]}])
def test_texts_may_differ_only_in_case_and_in_the_kind_of_space(cli, text, same, chunks):
    write("gold.jsonl", [{"text": "Bob", **chunks}, {"text": "Ann ran Straße", **chunks}])
    write("pred.jsonl", [{"text": "Bob", **chunks}, {"text": text, **chunks}])
    run = cli("chunk-eval gold.jsonl pred.jsonl --json" + " --accept text" * (not same))
    assert (counts(run), run.stderr) == ([2, 2, 2, 2], "")
    if not same:
        assert all(part in cli("chunk-eval gold.jsonl pred.jsonl").error for part in ("sequence 1", "--accept text"))


@pytest.mark.parametrize("size", [1, 4])
@pytest.mark.parametrize(("words", "status"), [("ABCD", 0), ("xycd", 0), ("xyzd", 2)])
def test_over_half_of_all_tokens_must_differ(cli, size, words, status):
    write("gold", [{"tokens": [word], "gold": ["B-X"]} for word in "abcd"], size)
    write("pred", [{"tokens": [word], "pred": ["B-X"]} for word in words], size)
    for more in ("", "-o out/", "-o out/ --resume"):
        run = cli(f"chunk-eval gold pred {more}")
        assert (run.status, "--accept text" in run.stderr) == (status, bool(status))
        assert ("text differs" in run.stderr) == (words != "ABCD")
    assert cli("chunk-eval gold pred --accept text").stderr == ""


@pytest.mark.parametrize("size", [1, 3])
@pytest.mark.parametrize(
    ("ids", "status"), [([3, 2, 1], 2), (["2", "1", "3"], 2), ([1, 2, 3], 0), ([2, 3, 4], 0), (["a", "b", "c"], 0)]
)
def test_the_same_ids_in_another_order_are_a_doubt(cli, size, ids, status):
    write("gold", [{"id": id, "gold": ["B-X"]} for id in (1, 2, 3)], size)
    write("pred", [{"id": id, "pred": ["B-X"]} for id in ids], size)
    for more in ("", "-o out/", "-o out/ --resume"):
        run = cli(f"chunk-eval gold pred {more}")
        assert (run.status, "--accept ids" in run.stderr) == (status, bool(status))
    assert counts(cli("chunk-eval gold pred --accept ids --json")) == [3, 3, 3, 3]


@pytest.mark.parametrize(("name", "status"), [("doc_id", 2), ("guid", 2), ("intent_id", 0), ("valid", 0)])
def test_a_shared_id_of_another_name_shows_the_order_too(cli, name, status):
    write("gold.jsonl", [{name: id, "gold": ["B-X"]} for id in (1, 2)])
    write("pred.jsonl", [{name: id, "pred": ["B-X"]} for id in (2, 1)])
    run = cli("chunk-eval gold.jsonl pred.jsonl")
    assert (run.status, f"--id {name} --join" in run.stderr) == (status, bool(status))


@pytest.mark.parametrize("size", [1, 2])
def test_another_order_is_named_as_the_cause_of_other_errors(cli, size):
    rows = [{"id": "a", "text": "Al", "spans": [[0, 2, "X"]]}, {"id": "b", "text": "Ann", "spans": [[0, 3, "X"]]}]
    write("gold", rows, size)
    write("pred", rows[::-1], size)
    assert "--join" in (error := cli("chunk-eval gold pred").error) and "--accept ids" in error
    assert counts(cli("chunk-eval gold pred --id id --join --json")) == [2, 2, 2, 2]


def test_tables_of_spans_must_share_a_key(cli):
    for name, keys in {"gold": "ab", "some": "bc", "other": "cd", "none": ""}.items():
        Path(f"{name}.csv").write_text("id,start,end,type\n" + "".join(f"{key},0,1,X\n" for key in keys))
    assert "--accept ids" in cli("chunk-eval gold.csv other.csv --id id").error
    assert "--accept ids" in cli("chunk-eval gold.csv some.csv --baseline other.csv --id id").error
    assert counts(cli("chunk-eval gold.csv other.csv --id id --accept ids --json")) == [4, 2, 2, 0]
    assert counts(cli("chunk-eval gold.csv some.csv --id id --json")) == [3, 2, 2, 1]
    assert counts(cli("chunk-eval gold.csv none.csv --id id --json")) == [2, 2, 0, 0]


@pytest.mark.parametrize(
    ("line", "doubted"),
    [
        ("chunk-eval ids ids", True),
        ("chunk-eval ids ids --match token", False),
        ("chunk-eval ids/0.npy ids/0.npy", False),
        ("validate ids", True),
        ("convert ids --to IOBES -o out.jsonl", True),
        ("crf-decode scores.npy --transitions none", False),
        ("crf-decode scores.npy --transitions none --constrain --scheme IOB2", True),
        ("crf-score scores.npy ids --transitions steps.npy", True),
        ("crf-fit scores.npy ids", True),
    ],
)
def test_a_long_flat_array_needs_cuts_where_they_could_matter(cli, line, doubted):
    Path("ids").mkdir()
    np.save("ids/0.npy", np.ones(256, int))
    np.save("ids/1.npy", np.ones(1, int))
    np.save("scores.npy", np.full((257, 3), 2.0))
    np.save("steps.npy", np.zeros((3, 3)))
    run = cli(f"{line} --tags O,B-X,I-X")
    assert (run.status, "--accept sequences" in run.stderr) == (2 * doubted, doubted)
    assert "sequences end" not in cli(f"{line} --tags O,B-X,I-X --accept sequences").stderr


PADDED, FULL = ["B-X", "B-X"] + ["O"] * 8, ["O", "O", "B-X"] + ["O"] * 7


@pytest.mark.parametrize("size", [20, 100])
@pytest.mark.parametrize(
    ("rows", "doubted"),
    [
        ([FULL] * 24 + [PADDED] * 26, True),
        ([PADDED] * 25 + [FULL] * 25, False),
        ([PADDED] * 49, False),
        ([PADDED] * 60 + [[*PADDED, "O"]], False),
        ([PADDED] * 60 + [[*PADDED[:-1], "-100"]], False),
    ],
)
def test_rows_of_one_length_are_a_doubt_if_most_end_alike(cli, size, rows, doubted):
    write("rows", [{"gold": row, "pred": ["O"] * len(row)} for row in rows], size)
    for line in ("chunk-eval rows", "chunk-eval rows -o out/", "validate rows"):
        run = cli(line)
        assert (run.status, "--accept padding" in run.stderr, bool(run.stderr)) == (2 * doubted, doubted, doubted)
    assert cli("chunk-eval rows -o out/ --resume").status == 2 * doubted
    for cure in ("--no-padding", "--accept padding"):
        assert cli(f"chunk-eval rows {cure} --json").json["sequences"] == len(rows)


def test_no_short_cut_passes_over_padding():
    rows, ids = [PADDED] * 50, [[1, 1] + [0] * 8] * 50
    assert chunk_eval(rows[:2], rows[:2]).f1 == 1  # after which the tags are known to the short cut
    for call in (
        lambda: chunk_eval(rows, rows),
        lambda: validate(rows),
        lambda: crf_score([np.full((10, 2), 2.0)] * 50, ids, transitions=None),
    ):
        with pytest.raises(ValueError, match="accept='padding'"):
            call()


@pytest.mark.parametrize(
    ("mask", "doubted"),
    [
        ([[1, 1, 1], [1, 0, 1], [0, 0, 1]], True),
        ([[1, 1, 1], [0, 1, 1], [0, 0, 1]], False),
        ([[1, 1, 1], [1, 1, 0], [1, 0, 0]], False),
        ([[1, 1, 0], [0, 1, 0], [0, 1, 0]], False),
        ([[1, 1, 1], [1, 0, 1], [1, 1, 1]], False),
    ],
)
def test_a_mask_that_looks_steps_first_is_a_doubt(mask, doubted):
    scores, mask = np.full((3, 3, 2), 2.0), np.array(mask)
    assert crf_decode(scores, mask=mask, transitions=None, accept="padding").tokens == mask.sum()
    if doubted:
        with pytest.raises(ValueError, match=r"steps_first=True.*accept='padding'"):
            crf_decode(scores, mask=mask, transitions=None)
        assert crf_decode(scores, mask=mask, transitions=None, steps_first=True).tokens == mask.sum()
    else:
        assert crf_decode(scores, mask=mask, transitions=None).tokens == mask.sum()


ANSWERS = ["reject", "accept", "ignore", "ignore", None, "accept"]


@pytest.fixture
def answered(cli):
    """Each row has a type of its own, and no prediction of a row that counts is right but that of row 1."""
    gold = [{"id": at, "text": "Ann", "spans": [[0, 3, f"T{at}"]], "answer": one} for at, one in enumerate(ANSWERS)]
    pred = [{"id": at, "spans": [[0, 3, f"T{at}"]] if at < 4 else []} for at in range(6)]
    write("gold.jsonl", gold)
    write("shards", gold, 2)
    write("pred.jsonl", pred)
    write("accepted.jsonl", [pred[5], pred[1], pred[4]])
    Path("spans.csv").write_text("sequence,start,end,type\n0,0,3,T0\n1,0,3,T1\n")


@pytest.mark.parametrize("gold", ["gold.jsonl", "shards"])
@pytest.mark.parametrize("pred", ["pred.jsonl", "spans.csv", "accepted.jsonl --id id --join"])
def test_rejected_and_ignored_rows_are_left_out_of_every_input(cli, answered, gold, pred):
    for more in ("--errors errors.jsonl", "-o out/ --errors each/", "-o out/ --errors each/ --resume"):
        run = cli(f"chunk-eval {gold} {pred} {more} --json")
        assert (counts(run), run.json["skipped"], list(run.json["types"])) == ([3, 3, 1, 1], 3, ["T1", "T4", "T5"])
    assert [json.loads(line)["sequence"] for line in Path("errors.jsonl").read_text().splitlines()] == [4, 5]


def test_every_command_counts_the_skipped_rows(cli, answered):
    assert cli("validate shards --json").json["skipped"] == 3
    assert cli("convert shards --to spans -o out.jsonl --json").json["skipped"] == 3
    assert [json.loads(line)["id"] for line in Path("out.jsonl").read_text().splitlines()] == [1, 4, 5]
    write("tags.jsonl", [{"gold": [at % 2], "answer": one} for at, one in enumerate(ANSWERS)])
    np.save("flat.npy", np.arange(12.0).reshape(6, 2) ** 2)
    for command in ("crf-score --transitions none", "crf-fit", "crf-decode --transitions none"):
        result = cli(f"{command} flat.npy tags.jsonl --json").json
        assert (result["sequences"], result["skipped"]) == (3, 3)
    assert result["score"] == 3**2 + 9**2 + 11**2


def test_an_error_after_a_skipped_row_names_its_own_row(cli):
    write("gold.jsonl", [{"gold": ["O"], "pred": [], "answer": answer} for answer in ("reject", "accept")])
    assert "sequence 1:" in cli("chunk-eval gold.jsonl").error
    write("gold.jsonl", [{"gold": ["O"], "pred": ["O"], "answer": "reject"}])
    assert "Every row of gold is skipped" in cli("chunk-eval gold.jsonl").error


@pytest.mark.parametrize("answers", [[1, 2], [["reject"], []], [{"text": "x"}, None], ["yes", 3]])
def test_other_answers_skip_nothing(cli, answers):
    write("rows.jsonl", [{"gold": ["B-X"], "pred": ["B-X"], "answer": answer} for answer in answers])
    assert counts(cli("chunk-eval rows.jsonl --json")) == [2, 2, 2, 2]


@pytest.mark.parametrize("size", [1, 3, 4])
def test_only_the_best_of_several_paths_counts(cli, size):
    rows = [
        {"sequence": at // 2, "rank": at % 2, "gold": ["B-X"], "pred": ["O" if at % 2 else "B-X"]} for at in range(4)
    ]
    write("paths", rows, size)
    write("gold", [{"gold": ["B-X"]}] * 2, 1)
    for line in ("paths", "gold paths", "gold paths --errors out/"):
        run = cli(f"chunk-eval {line} --json")
        assert (counts(run), run.stderr) == ([2, 2, 2, 2], "")
    groups = cli("chunk-eval paths --by rank --json").json["groups"]
    assert {rank: group["correct"] for rank, group in groups.items()} == {"0": 2, "1": 0}


@pytest.mark.parametrize("old", [[0, 1, 2], [1, 2], [0]])
@pytest.mark.parametrize("unit", ["chars", "tokens"])
def test_missing_rows_of_tags_beside_span_gold_and_a_baseline(cli, old, unit):
    texts = ["a", "a b", "a b c"]
    write("gold.jsonl", [{"id": at, "text": text, "spans": [[0, 1, "X"]]} for at, text in enumerate(texts)])
    for name, ids in {"new": [0, 1], "old": old}.items():
        write(f"{name}.jsonl", [{"id": at, "tokens": texts[at].split(), "pred": ["B-X"] + ["O"] * at} for at in ids])
    line = f"chunk-eval gold.jsonl new.jsonl --baseline old.jsonl --id id --join --allow-missing --offsets {unit}"
    if unit == "tokens" and old == [0]:
        return  # no input has the tokens that the last span counts
    run = cli(f"{line} --json")
    assert (counts(run), run.json["missing"]) == ([3, 3, 2, 2], 1)
    assert run.json["baseline"]["f1"] == pytest.approx(2 * len(old) / (3 + len(old)))


def test_an_id_may_be_a_time_in_nanoseconds(cli):
    """With pandas, pyarrow has a type for these. The command keeps pandas out, as do the installs of .ci/ship."""
    columns = {"gold": [[1]], "pred": [[2]], "emissions": [[[0.0, 3.0, 1.0]]], "tokens": [["a"]]}
    pq.write_table(pa.table(columns | {"at": pa.array([1], pa.timestamp("ns"))}), "one.parquet")
    pq.write_table(pa.table(columns | {"at": pa.array([2], pa.timestamp("ns"))}), "other.parquet")
    for line in (
        "crf-score --transitions none --worst 1 --json",
        "crf-decode --transitions none --worst 1",
        "crf-decode --transitions none --per-sequence --json",
        "crf-decode --transitions none --chunks out.jsonl",
        "chunk-eval --errors out.csv",
        "chunk-eval --errors out.jsonl",
        "chunk-eval --report out.html",
        "chunk-eval --by at --json",
        "validate --scheme IOE2 --json",
        "convert --to spans -o out.jsonl",
    ):
        run = cli(f"{line} one.parquet --id at --tags O,B-X,I-Y")
        written = Path(line.split()[-1]).read_text() if "out." in line else run.stdout
        assert run.status < 2 and ("00:00:00.000000001" in written or "html" in line), line
    assert "00:00:00.000000002" in cli("chunk-eval one.parquet other.parquet --id at --tags O,B-X,I-Y").error


@pytest.mark.filterwarnings("ignore:The tags of")
def test_an_ignored_tag_may_have_a_probability():
    result = chunk_eval([["B-A/0.9", "X/0.5", "I-A/0.8"]], [["B-A", "B-A", "I-A"]], ignore_tag="X")
    assert (result.tokens, result.gold, result.pred, result.correct) == (2, 1, 1, 1)


def test_a_warning_after_a_skipped_row_names_its_own_row(cli):
    spans = {"text": "Anna ran", "tokens": ["Anna", "ran"], "gold": [[0, 4, "X"]], "pred": [[0, 2, "X"]]}
    write("rows.jsonl", [{**spans, "answer": answer} for answer in ("reject", "reject", "accept")])
    assert "sequence 2" in cli("chunk-eval rows.jsonl").stderr


def test_groups_are_gold_s_where_a_prediction_has_the_column_too(cli):
    write("gold.jsonl", [{"gold": ["B-X"], "intent": intent} for intent in ("fly", "stay")])
    write("pred.jsonl", [{"pred": ["B-X"], "intent": "fly"}] * 2)
    assert list(cli("chunk-eval gold.jsonl pred.jsonl --by intent --json").json["groups"]) == ["fly", "stay"]
