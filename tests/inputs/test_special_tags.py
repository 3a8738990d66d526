"""Tags and layouts as models leave them: special tags, steps first, an archive's own padding, no blank lines."""

import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from seqeval_cli import chunk_eval, crf_decode, crf_score

BERT = "PAD,O,B-PER,I-PER,X,[SEP]"


def counts(run):
    return [run.json[key] for key in ("sequences", "tokens", "gold", "pred", "correct")]


def test_an_outside_tag_is_o_on_both_sides_for_accuracy_too(cli):
    Path("a.conll").write_text("a B-X B-X\nb _ <PAD>\nc O <PAD>\nd B-X <PAD>\n")
    assert "--outside" in cli("chunk-eval a.conll").error
    run = cli("chunk-eval a.conll --outside _ --outside <PAD> --json")
    assert (counts(run), run.json["accuracy"]) == ([1, 4, 2, 1, 1], 0.75)
    assert "outside:<PAD>,_" in run.json["signature"]


@pytest.mark.parametrize("form", ["names", "ids", "ids as text"])
def test_an_ignored_tag_takes_its_position_from_every_input_and_is_o_where_it_is_predicted(cli, form):
    names, gold, pred = BERT.split(","), [2, 4, 3, 1, 2], [2, 2, 3, 4, 4]
    spell = {"names": names.__getitem__, "ids": int, "ids as text": str}[form]
    Path("a.jsonl").write_text(json.dumps({"gold": list(map(spell, gold)), "pred": list(map(spell, pred))}))
    run = cli(f"chunk-eval a.jsonl --tags {BERT} --ignore-tag X --json")
    assert (counts(run), run.json["accuracy"]) == ([1, 4, 2, 1, 1], 0.75)


def test_a_tag_cannot_be_both_outside_and_ignored():
    with pytest.raises(ValueError, match="both name 'X'"):
        chunk_eval([["O"]], [["O"]], outside="X", ignore_tag=["X"])


def test_an_ignored_tag_among_nameless_ids_is_not_passed_over():
    with pytest.raises(ValueError, match="needs their names"):
        crf_score([[[0.0, 1.0]]], [[1]], transitions=None, ignore_tag="X")


def test_a_predicted_ignored_id_keeps_its_name_only_if_that_is_a_tag():
    gold, pred = np.array([[5, 2, 2, 1, 1, 0, 3]]), np.array([[2, 2, 0, 3, 5, 2, 2]])
    result = chunk_eval(gold, pred, tags=BERT, ignore_id=[0, 5, 3])  # pred is B-PER O I-PER O
    assert (result.tokens, result.gold, result.pred, result.correct, result.accuracy) == (4, 2, 2, 1, 0.5)


def test_padding_that_only_the_prediction_marks_is_o_with_a_warning():
    with pytest.warns(UserWarning, match="same padding"):
        result = chunk_eval([[1, 0, 1]], [[1, 0, -100]], tags="O,B-X")
    assert (result.gold, result.pred, result.correct) == (2, 1, 1)


@pytest.fixture
def batch():
    """Emissions, gold and mask as [sequences, steps, ...]."""
    random, lengths = np.random.default_rng(0), np.array([2, 5, 3, 1])
    return random.normal(size=(4, 5, 3)), random.integers(0, 3, (4, 5)), np.arange(5) < lengths[:, None]


@pytest.mark.parametrize("memory", ["", "--max-memory 60KB"])
def test_steps_first_arrays_give_the_same_figures_and_outputs_in_their_own_layout(cli, batch, memory, monkeypatch):
    monkeypatch.setattr("seqeval_cli.files.outputs.arrays._TURNED_BYTES", 250)
    named = dict(zip(("emissions", "labels", "mask"), batch, strict=True))
    np.savez("usual.npz", **named)
    np.savez("turned.npz", **{name: array.swapaxes(0, 1).copy() for name, array in named.items()})
    line = "crf-decode {0}.npz --mask {0}.npz --transitions none -o {0}-path.npy --marginals {0}-p.npy --json " + memory
    usual, turned = cli(line.format("usual")), cli(line.format("turned") + " --steps-first")
    assert (turned.json["score"], turned.json["tokens"], turned.stderr) == (pytest.approx(usual.json["score"]), 11, "")
    for output in ("path", "p"):
        np.testing.assert_array_equal(np.load(f"turned-{output}.npy"), np.load(f"usual-{output}.npy").swapaxes(0, 1))
    assert "--steps-first" in cli(f"crf-score turned.npz --mask turned.npz --transitions none {memory}").stderr
    assert cli("crf-score usual.npz --mask usual.npz --transitions none").stderr == ""


def test_steps_first_in_python_with_lengths_and_with_one_sequence(batch):
    emissions, gold, mask = batch
    options = {"transitions": None, "lengths": mask.sum(axis=1), "marginals": True}
    usual = crf_score(emissions, gold, **options)
    turned = crf_score(emissions.swapaxes(0, 1), gold.T, steps_first=True, **options)
    assert turned.nll == usual.nll
    np.testing.assert_array_equal(turned.marginals, usual.marginals.swapaxes(0, 1))
    with pytest.raises(ValueError, match=r"steps.first"):
        crf_decode(emissions.swapaxes(0, 1), **options)
    alone = crf_score(emissions[1][:, None], gold[1][:, None], transitions=None, steps_first=True)
    assert (alone.sequences, alone.nll) == (1, pytest.approx(usual.columns["nll"][1]))


def test_ignored_ids_that_look_steps_first_are_a_doubt():
    gold = np.array([[1, 1, 1], [0, -100, 0]])
    with pytest.raises(ValueError, match=r"steps.first"):
        chunk_eval(gold, np.abs(gold) % 2, tags="O,B-X")


@pytest.fixture
def archives(cli):
    """Two models with their own word pieces, for the words of words.conll."""
    Path("words.conll").write_text("Ann B-X\nran O\n\nBo B-X\n")
    for name, labels, best in [
        ("new", [[-100, 1, -100, 0], [-100, 1, -100, -100]], [[1, 1, 1, 0], [1, 1, 1, 1]]),
        ("old", [[1, 0, -100], [-100, -100, 1]], [[0, 1, 1], [0, 0, 1]]),
    ]:
        np.savez(f"{name}.npz", predictions=np.eye(2)[best], label_ids=labels)
    np.save("flat.npy", [1, 0, 1])
    np.save("unmarked.npy", [[0, 1, 1, 0], [0, 1, 1, 1]])


@pytest.mark.parametrize("gold", ["words.conll", "flat.npy", "unmarked.npy"])
def test_an_archive_s_label_ids_mark_its_padding_wherever_gold_comes_from(cli, archives, gold):
    assert counts(cli(f"chunk-eval {gold} new.npz --tags O,B-X --json")) == [2, 3, 2, 2, 2]
    assert cli(f"crf-score new.npz {gold} --tags O,B-X --transitions none --json").json["tokens"] == 3


@pytest.mark.parametrize(
    ("gold", "options"),
    [
        ("flat.npy", "--lengths words.npy"),
        ("words.conll", "--lengths words.npy"),
        ("unmarked.npy", "--lengths pieces.npy"),
        ("words.conll", "--mask mask.npy"),
        ("narrow.npy", ""),
        ("wide.npy", ""),
        ("wide.npy", "--lengths words.npy"),
        ("new.npz", "--lengths pieces.npy"),
        ("pieces.jsonl", ""),
        ("pieces.jsonl", "--mask mask.npy"),
    ],
)
def test_label_ids_hold_beside_other_marks_of_padding(cli, archives, gold, options):
    np.savez("new.npz", predictions=np.eye(2)[[[0, 1, 1, 0], [0, 1, 0, 0]]], label_ids=np.load("new.npz")["label_ids"])
    np.save("words.npy", [2, 1])
    np.save("pieces.npy", [4, 3])
    np.save("mask.npy", [[1, 1, 1, 1], [1, 1, 1, 0]])
    np.save("narrow.npy", [[1, 0], [1, -100]])
    np.save("wide.npy", [[1, 0, -100, -100], [1, -100, -100, -100]])
    Path("pieces.jsonl").write_text('{"gold": [-100, 1, -100, 0]}\n{"gold": [-100, 1, -100]}')
    assert counts(cli(f"chunk-eval {gold} new.npz --tags O,B-X --json {options}")) == [2, 3, 2, 2, 2]


def test_gold_of_words_may_ignore_some(cli, archives):
    np.savez("new.npz", predictions=np.eye(2)[[[0, 1, 1, 0], [0, 1, 0, 0]]], label_ids=np.load("new.npz")["label_ids"])
    Path("gold.jsonl").write_text('{"gold": [1, -100]}\n{"gold": [1]}')
    assert counts(cli("chunk-eval gold.jsonl new.npz --tags O,B-X --json")) == [2, 2, 2, 2, 2]


def test_each_archive_marks_its_own(cli, archives):
    found = cli("chunk-eval words.conll new.npz --baseline old.npz --tags O,B-X --json").json
    assert (found["f1"], found["baseline"]["f1"]) == (1, 0.5)


@pytest.mark.parametrize("options", ["", "--max-memory 20KB", "-o out/"])
def test_a_prediction_without_blank_lines_takes_gold_s_sequences(cli, options):
    Path("gold.conll").write_text("Ann B-X\n\nLee I-X\nran O\n\n" * 40)
    Path("pred.conll").write_text("Ann B-X\nLee I-X\nran O\n" * 40)
    run = cli(f"chunk-eval gold.conll pred.conll --json {options}")
    assert counts(run) == [80, 120, 80, 80, 80]
    assert "pred.conll has no blank lines" in run.stderr


def test_one_with_another_number_of_tokens_is_refused_and_a_bad_tag_keeps_its_line(cli):
    Path("gold.conll").write_text("Ann B-X\n\nLee I-X\nran O\n")
    Path("pred.conll").write_text("Ann B-X\nLee I-X\n")
    assert "pred.conll" in cli("chunk-eval gold.conll pred.conll").error
    Path("pred.conll").write_text("Ann B-X\nLee I-X\nran ?\n")
    assert "pred.conll, line 3, sequence 1" in cli("chunk-eval gold.conll pred.conll").error


def test_a_null_row_keeps_no_other_from_losing_its_ignored_positions(cli):
    gold = [[-100, 1, 0], [-100, 0], [1, -100, 0]]
    words = [["[CLS]", "Ada", "ran"], None, ["Bo", "##b", "sat"]]
    emissions = [[[0.0, 1.0]] * len(row) for row in gold]
    pq.write_table(pa.table({"gold": gold, "emissions": emissions, "tokens": words}), "a.parquet")
    assert cli("crf-decode a.parquet --transitions none -o p.parquet").status == 0
    assert pq.read_table("p.parquet")["tokens"].to_pylist() == [["Ada", "ran"], None, ["Bo", "sat"]]


@pytest.mark.parametrize(("lines", "tag"), [("a X O\nb O Y\n", "'X'"), ("a O Y\nb X O\n", "'Y'"), ("a X Y\n", "'X'")])
def test_the_earliest_bad_tag_is_reported(cli, lines, tag):
    Path("a.conll").write_text(f"z B-X B-X\n{lines}")
    error = cli("chunk-eval a.conll").error
    assert "line 2" in error and tag in error


def test_gold_s_tags_find_a_model_s_that_have_underscores():
    emissions = [np.log([[0.1, 0.7, 0.2]])]
    assert crf_score(emissions, [["B-X"]], transitions=None, tags="O,B_X,I_X").nll == pytest.approx(-np.log(0.7))


def test_an_ignored_id_that_replaced_the_default_is_blamed(cli):
    Path("a.jsonl").write_text('{"gold": [1, -100], "pred": [1, -100]}')
    assert "add --ignore-id -100" in cli("chunk-eval a.jsonl --tags PAD,B-X --ignore-id 0").error


def test_a_prediction_without_blank_lines_is_cut_for_align_text_too(cli):
    Path("gold.conll").write_text("Ann B-X\n\nLee I-X\nran O\n")
    Path("pred.conll").write_text("Ann B-X\nLee I-X\nran O\n")
    assert counts(cli("chunk-eval gold.conll pred.conll --align text --json")) == [2, 3, 2, 2, 2]


def test_a_row_without_tokens_does_not_shift_those_of_the_others(cli):
    row = {"emissions": [[0, 1], [1, 0]], "gold": [-100, 0]}
    Path("a.jsonl").write_text("\n".join(json.dumps(row | {"tokens": own}) for own in ([], ["[CLS]", "ran"], None)))
    assert cli("crf-decode a.jsonl --transitions none -o b.parquet").status == 0
    assert pq.read_table("b.parquet")["tokens"].to_pylist() == [[], ["ran"], None]


def test_an_empty_last_line_is_blamed_for_a_sequence_too_many(cli):
    Path("gold.out").write_text("B-X O\nO\n")
    Path("pred.out").write_text("B-X O\nO\n\n")
    error = cli("chunk-eval gold.out:lines pred.out:lines").error
    assert "empty line" in error and "--allow-missing" not in error
