"""The table of spans passes on columns of which it knows nothing."""

import numpy as np
import pyarrow as pa
import pytest

from seqeval_cli.sequences import SpanLists, Spans


def table(types, carried=None, **columns):
    names, starts = tuple(dict.fromkeys(types)), np.arange(len(types))
    codes = np.array([names.index(name) for name in types], np.int32)
    return Spans.of(names, carried, type=codes, start=starts, end=starts + 1, **columns)


def rows(spans):
    columns = {**spans.columns, "type": pa.array(spans.names).take(spans.types)}
    return pa.table({name: pa.array(column, from_pandas=True) for name, column in columns.items()}).to_pylist()


@pytest.mark.parametrize("which", [np.array([2, 0]), np.array([False, True, True]), slice(1, 3)])
def test_take_keeps_every_column(which):
    spans = table("ABA", {"id": pa.array([7, 8, 9])}, link=pa.array([["Q1"], None, []]))
    assert rows(spans.take(which)) == np.array(rows(spans))[which].tolist()


def test_concat_renumbers_types_and_leaves_blank_what_a_part_lacks():
    parts = [table("AB", score=np.array([0.5, 1.0])), Spans.none(), table("CA", link=pa.array(["Q1", None]))]
    expected = [{"score": None, "link": None} | row for part in (parts[0], parts[2]) for row in rows(part)]
    assert rows(Spans.concat(parts)) == expected


def test_a_key_of_several_kinds_becomes_json():
    parts = [table("A", {"id": pa.array([value])}) for value in (1, "T2", ["a"], None)]
    assert Spans.concat(parts).carried["id"].to_pylist() == ["1", '"T2"', '["a"]', None]


def test_spans_without_offsets_stay_bare_among_spans_that_have_some():
    both = Spans.concat([table("AA"), table("A").without("start", "end")])
    assert both.bare.tolist() == [False, False, True] and both.starts[:2].tolist() == [0, 1]


def test_lists_are_cut_and_joined_by_sequence():
    lists = SpanLists(table("ABC"), np.array([0, 2, 2, 3]), lacking=np.array([False, True, False]))
    joined = SpanLists.end_to_end([lists.take(np.array([2, 0])), SpanLists.empty(1), lists.between(1, 3)])
    assert [row["type"] for row in rows(joined.spans)] == list("CABC")
    assert (joined.lengths.tolist(), np.flatnonzero(joined.lacking).tolist()) == ([1, 2, 0, 0, 1], [3])
