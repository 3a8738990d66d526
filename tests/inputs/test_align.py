"""Lengths, offsets, masks and ignored ids: every way to say which positions count."""

import numpy as np
import pytest
from files.corpus import (
    FIGURES,
    GOLD,
    GOLD_IDS,
    LENGTHS,
    LOGITS,
    PRED,
    PRED_IDS,
    TAGS,
    figures,
    flat,
    padded,
    save,
    write_parquet,
)

NAN = [float("nan")] * 5
ONES = [[1] * length for length in LENGTHS]


def with_holes(rows, fill):
    """As a tokenizer leaves them: a special token first, and a second subword after the first word."""
    return [[fill, row[0], fill, *row[1:]] for row in rows]


@pytest.fixture
def score(cli):
    save(lengths=LENGTHS, lod=np.cumsum([0, *LENGTHS]), lod_row=[np.cumsum([0, *LENGTHS])])
    for name, rows, fill in [
        ("gold", GOLD_IDS, 1),
        ("ignoring", GOLD_IDS, -100),
        ("pred", PRED_IDS, 99),
        ("logits", LOGITS, NAN),
        ("mask", ONES, 0),
    ]:
        holed = with_holes(rows, fill)
        forms = {"flat": flat(rows), "column": np.c_[flat(rows)], "padded": padded(rows, fill)}
        forms |= {"holed": padded(holed, fill, 8), "holed_flat": flat(holed)}
        save(**{f"{name}_{form}": values for form, values in forms.items()})
        write_parquet(f"{name}.parquet", x=rows, holed=holed)
    save(attention=padded(with_holes(ONES, 1), 0, 8))
    return lambda arguments: cli(f"chunk-eval {arguments} {TAGS} --json")


@pytest.mark.parametrize(
    "arguments",
    [
        "gold_flat.npy pred_flat.npy --lod lod.npy",
        "gold_column.npy pred_column.npy --lod lod_row.npy",
        "gold_flat.npy logits_flat.npy --lengths lengths.npy",
        "gold.parquet:x pred_flat.npy",
        "gold_column.npy logits.parquet:x",
        "gold_padded.npy pred_padded.npy --lengths lengths.npy",
        "gold_flat.npy logits_padded.npy --lod lod.npy",
        "gold.parquet:x pred_padded.npy --lengths lengths.npy",
        "gold_padded.npy logits_padded.npy --mask mask_padded.npy",
        "gold_flat.npy pred_padded.npy --mask mask_padded.npy",
        "gold_padded.npy pred_padded.npy --mask mask.parquet:x",
        "gold.parquet:x pred_padded.npy --mask mask_flat.npy",
        "gold_holed.npy logits_holed.npy --mask mask_holed.npy",
        "ignoring_padded.npy logits_padded.npy",
        "ignoring_holed.npy pred_holed.npy",
        "ignoring_holed.npy pred_flat.npy",
        "ignoring_holed.npy pred.parquet:x",
        "ignoring.parquet:holed logits.parquet:holed",
        "ignoring.parquet:holed logits_holed.npy",
        "ignoring.parquet:holed pred_holed_flat.npy",
        "ignoring_holed.npy logits_holed.npy --mask attention.npy",
        "ignoring_holed.npy logits_holed_flat.npy --mask attention.npy",
        "ignoring_holed_flat.npy logits_holed.npy --mask attention.npy",
    ],
)
def test_every_layout_gives_the_same_figures(score, arguments):
    run = score(arguments)
    assert (figures(run), run.stderr) == (FIGURES, "")


@pytest.mark.parametrize("gold", ["gold_padded.npy", "gold.parquet:x"])
def test_padding_that_nothing_marks_is_refused(score, gold):
    assert "--no-padding" in score(f"{gold} pred_padded.npy").error


def test_full_rows_are_read_when_told_or_when_there_is_one(score):
    save(rows=[[1, 2], [2, 0]], row=[[1, 2]], cell=[[1]])
    assert score("rows.npy rows.npy --no-padding").json["gold"] == 2
    assert score("row.npy row.npy").json["tokens"] == 2
    assert score("cell.npy cell.npy").json["f1"] == 1


def test_flat_arrays_alone_are_one_sequence_and_a_warning(score):
    run = score("gold_flat.npy pred_flat.npy")
    assert run.json["sequences"] == 1 and "--lod or --lengths" in run.stderr


def test_another_id_may_mark_padding(score):
    save(minus_one=padded(GOLD_IDS, -1))
    assert figures(score("minus_one.npy pred_padded.npy --ignore-id -1")) == FIGURES


def test_places_count_the_tokens_kept(score):
    save(odd=padded(with_holes([*PRED_IDS[:2], [0, 7]], 99), 99, 8))
    assert "odd.npy, sequence 2, token 1: the pred id 7" in score("ignoring_holed.npy odd.npy").error


def test_sequences_may_be_empty_but_not_absent(score):
    save(gaps=[0, 4, 0, 3, 2, 0], nothing=np.zeros(0, int), start=[0])
    assert figures(score("gold_flat.npy pred_flat.npy --lengths gaps.npy")) == FIGURES | {"sequences": 6}
    assert "no sequences" in score("nothing.npy nothing.npy --lod start.npy").error


@pytest.mark.parametrize(
    ("pred", "place"),
    [(PRED[:2], "sequence 2"), ([*PRED, []], "sequence 3"), ([PRED[0], PRED[1][:2], [*PRED[2], "O"]], "sequence 1")],
)
def test_nothing_is_truncated(cli, pred, place):
    write_parquet("gold.parquet", gold=GOLD)
    write_parquet("pred.parquet", pred=pred)
    assert place in cli("chunk-eval gold.parquet pred.parquet").error


@pytest.mark.parametrize(
    ("option", "values", "words"),
    [
        ("lod", [4, 3, 2], "for lengths, use --lengths"),
        ("lod", [0, 7, 4, 9], "fall from 7 to 4"),
        ("lod", [0, 4, 7], "cover only 7"),
        ("lengths", [4, 3, 3], "there are only 9"),
        ("lengths", [4, -1, 6], "entry 1"),
        ("lengths", [2**62] * 4 + [9], "entry 0"),
        ("lengths", [4.0, 3.0, 2.0], "integers"),
        ("mask", [0.0] * 8 + [-1e9], "additive mask"),
    ],
)
def test_bounds_that_do_not_fit_are_refused(score, option, values, words):
    save(bad=values)
    assert words in score(f"gold_flat.npy pred_flat.npy --{option} bad.npy").error
