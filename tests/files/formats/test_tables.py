"""Parquet and Arrow in the types that datasets, pandas, polars and Spark write, and the columns of any table."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from files.corpus import (
    COLUMNS,
    FIGURES,
    GOLD,
    GOLD_IDS,
    LOGITS,
    NAMES,
    PRED,
    PRED_IDS,
    TAGS,
    TOKENS,
    figures,
    flat,
    padded,
    per_token,
    write_arrow,
    write_parquet,
)

WRITERS = {
    "a.parquet": lambda name, table: pq.write_table(table, name, row_group_size=2),
    "spark.parquet": lambda name, table: pq.write_table(
        table, name, flavor="spark", store_schema=False, use_compliant_nested_type=False
    ),
    "a.FEATHER": write_arrow,
    "stream.arrow": lambda name, table: write_arrow(name, table, pa.ipc.new_stream),
}
TAG_TYPES = {
    "strings": pa.list_(pa.string()),
    "large": pa.large_list(pa.large_string()),
    "dictionary": pa.list_(pa.dictionary(pa.int8(), pa.string())),
    "bytes": pa.list_(pa.binary()),
    "ids": pa.list_(pa.int64()),
    "small ids": pa.large_list(pa.uint8()),
    "ids as floats": pa.list_(pa.float64()),
}


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize("kind", TAG_TYPES)
def test_every_kind_of_list_in_every_container(cli, name, kind):
    gold, pred = (GOLD_IDS, PRED_IDS) if "ids" in kind else (GOLD, PRED)
    WRITERS[name](name, pa.table({"gold": pa.array(gold, TAG_TYPES[kind]), "pred": pa.array(pred, TAG_TYPES[kind])}))
    assert figures(cli(f"chunk-eval {name} {TAGS} --json")) == FIGURES


def test_views_are_read_and_carried(cli):
    codes = pa.DictionaryArray.from_arrays(pa.array(flat(GOLD_IDS), pa.uint32()), pa.array(NAMES, pa.string_view()))
    columns = {
        "tokens": pa.array(TOKENS, pa.large_list(pa.string_view())),
        "gold": pa.LargeListArray.from_arrays([0, 4, 7, 9], codes),
        "logits": pa.array(LOGITS, pa.list_view(pa.list_(pa.float32(), 5))),
    }
    write_arrow("a.arrow", pa.table(columns))
    assert cli(f"crf-decode a.arrow --transitions none {TAGS} -o b.parquet").status == 0
    assert pq.read_table("b.parquet", columns=list(COLUMNS)).to_pydict() == COLUMNS


@pytest.mark.parametrize("axes", [(0, 1, 2), (0, 2, 1)], ids=["plain", "permuted"])
def test_tensor_columns(cli, axes):
    logits = np.array(padded(LOGITS, [0.0] * 5)).transpose(axes).copy().transpose(axes)
    write_parquet("a.parquet", labels=padded(GOLD_IDS, -100), pred=pa.FixedShapeTensorArray.from_numpy_ndarray(logits))
    assert figures(cli(f"chunk-eval a.parquet {TAGS} --json")) == FIGURES


def write_labelled(name, wrap, **columns):
    features = {"ner_tags": wrap({"names": NAMES, "_type": "ClassLabel"})}
    pq.write_table(pa.table(columns, metadata={"huggingface": json.dumps({"info": {"features": features}})}), name)


@pytest.mark.parametrize("wrap", [lambda label: [label], lambda label: {"feature": label, "_type": "List"}])
def test_unnamed_predictions_share_golds_class_labels(cli, wrap):
    write_labelled("a.parquet", wrap, ner_tags=GOLD_IDS, predictions=PRED_IDS)
    assert figures(cli("chunk-eval a.parquet --json")) == FIGURES


def test_sides_are_matched_by_name_not_by_id(cli):
    write_labelled("a.parquet", lambda label: [label], ner_tags=GOLD_IDS, pred=[[4 - n for n in r] for r in PRED_IDS])
    assert figures(cli(f"chunk-eval a.parquet --tags {','.join(NAMES[::-1])} --json")) == FIGURES


def test_a_mask_beside_the_tags_is_found_by_its_name(cli):
    mask = [[tag is not None for tag in row] for row in padded(GOLD, None)]
    write_parquet("a.parquet", gold=padded(GOLD, "B-PER"), pred=padded(PRED, None), mask=mask)
    assert figures(cli("chunk-eval a.parquet --mask a.parquet --json")) == FIGURES


def test_rows_of_one_length_are_a_warning_only_beside_an_unread_mask(cli):
    write_parquet("masked.parquet", gold=padded(GOLD, "O"), pred=padded(PRED, "O"), attention_mask=padded(GOLD_IDS, 0))
    write_parquet("alike.parquet", gold=padded(GOLD, "O") * 20, pred=padded(PRED, "O") * 20)
    assert "'attention_mask' is not read" in cli("chunk-eval masked.parquet").stderr
    assert cli("chunk-eval masked.parquet --no-padding").stderr == cli("chunk-eval alike.parquet").stderr == ""


def test_lengths_trim_only_rows_that_are_all_alike(cli):
    np.save("lengths.npy", [4, 3, 2])
    write_parquet("padded.parquet", gold=padded(GOLD, "B-PER"), pred=padded(PRED, "B-PER"))
    write_parquet("ragged.parquet", gold=[*GOLD[:2], ["O"] * 3], pred=[*PRED[:2], ["O"] * 3])
    assert figures(cli("chunk-eval padded.parquet --lengths lengths.npy --json")) == FIGURES
    assert "sequence 2" in cli("chunk-eval ragged.parquet --lengths lengths.npy --max-memory 10KB").error


def test_white_space_around_a_tag_is_not_part_of_its_type(cli):
    write_parquet("a.parquet", gold=[[f"{tag}\n" for tag in row] for row in GOLD], pred=PRED)
    assert figures(cli("chunk-eval a.parquet --json")) == FIGURES


def test_tags_joined_into_one_string_are_a_warning(cli):
    write_parquet("a.parquet", id=[1], gold=["B-PER I-PER O"], pred=["B-PER O O"])
    assert "as a list" in cli("chunk-eval a.parquet --group-by id").stderr


def test_the_splits_of_a_saved_data_set_are_not_mixed(cli, tmp_path):
    (tmp_path / "dataset_dict.json").write_text('{"splits": ["train", "test"]}')
    assert "one split" in cli("chunk-eval .").error


def test_ids_need_names(cli):
    write_parquet("a.parquet", gold=GOLD, pred=PRED_IDS)
    assert "--tags" in cli("chunk-eval a.parquet").error


def test_gold_and_pred_win_outright_in_any_case(cli):
    write_parquet("a.parquet", labels=PRED, GOLD=GOLD, predictions=GOLD, Pred=PRED)
    assert figures(cli("chunk-eval a.parquet --json")) == FIGURES


def test_a_doubt_about_columns_lists_them(cli):
    write_parquet("a.parquet", labels=GOLD, ner_tags=GOLD, pred=PRED)
    assert "'labels', 'ner_tags'" in cli("chunk-eval a.parquet").error
    assert "'labels', 'ner_tags', 'pred'" in cli("chunk-eval a.parquet:lables a.parquet").error
    assert figures(cli("chunk-eval a.parquet:ner_tags a.parquet --json")) == FIGURES


@pytest.mark.parametrize(
    ("gold", "place"),
    [
        ([GOLD[0], None, GOLD[2]], "sequence 1"),
        ([*GOLD[:2], ["O", None]], "sequence 2, token 1"),
        ([*GOLD_IDS[:2], [0, None]], "sequence 2, token 1"),
    ],
)
def test_a_null_is_an_error_with_its_place(cli, gold, place):
    write_parquet("a.parquet", gold=gold, pred=PRED)
    error = cli(f"chunk-eval a.parquet {TAGS}").error
    assert f"a.parquet, {place}:" in error and "null" in error


def test_vectors_of_two_widths_are_refused(cli):
    write_parquet("a.parquet", gold=GOLD, pred=[LOGITS[0], [[1.0], *LOGITS[1][1:]], LOGITS[2]])
    assert "sequence 1, token 0" in cli(f"chunk-eval a.parquet {TAGS}").error


def test_ids_must_agree_between_inputs(cli):
    write_parquet("gold.parquet", id=[7, 8, 9], gold=GOLD)
    write_parquet("same.parquet", id=["7", "8", "9"], pred=PRED)
    write_parquet("other.parquet", id=[7, 8, 10], pred=PRED)
    assert figures(cli("chunk-eval gold.parquet same.parquet --id id --json")) == FIGURES
    assert "sequence 2" in cli("chunk-eval gold.parquet other.parquet --id id").error


@pytest.mark.parametrize(
    "keys",
    [[5, 5, 5, 5, 2, 2, 2, 9, 9], ["a", None, "", None, "b", "", "b", "c", None], [1.0, *[np.nan] * 3, 2, 2, 2, 3, 3]],
    ids=["filled", "empty keys continue", "NaN is empty"],
)
def test_a_row_per_token_is_grouped_across_row_groups(cli, keys):
    write_parquet("a.parquet", **per_token(gold=GOLD, pred=LOGITS) | {"sentence": keys})
    assert figures(cli(f"chunk-eval a.parquet --group-by sentence {TAGS} --json")) == FIGURES


def test_a_key_that_returns_needs_a_second_one(cli):
    keys = {"sentence": [1, 1, 1, 1, 2, 2, 2, 1, 1], "document": [1] * 7 + [2] * 2}
    write_parquet("a.parquet", **per_token(gold=GOLD, pred=PRED) | keys)
    assert "--group-by" in cli("chunk-eval a.parquet").error
    assert "sequence 2: sentence 1 returns" in cli("chunk-eval a.parquet --group-by sentence").error
    assert figures(cli("chunk-eval a.parquet --group-by document --group-by sentence --json")) == FIGURES


def test_a_row_per_token_may_meet_a_row_per_sequence(cli):
    write_parquet("gold.parquet", gold=GOLD)
    write_parquet("pred.parquet", **per_token(pred=PRED))
    assert figures(cli("chunk-eval gold.parquet pred.parquet --group-by sentence --json")) == FIGURES
