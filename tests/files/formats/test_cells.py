import pyarrow as pa
import pytest

from seqeval_cli.files.formats import cells
from seqeval_cli.files.formats.columns import UNNAMED
from seqeval_cli.files.formats.spans.values import decode_spans, look_like_spans, span_column

OBJECT = {"start": 0, "end": 3, "label": "PER", "text": "Ann"}


@pytest.mark.parametrize(
    ("cell", "are_spans"),
    [
        (["B-PER", "O"], False),
        ([1, 0], False),
        ([[0.5, 0.25, 0.25]], False),
        ([[0, 3, 1]], False),
        ([["0", "3", "PER"]], True),
        ([OBJECT], True),
        ({"PER": ["Ann"], "LOC": None}, True),
        ({"start": [0], "end": [3], "label": ["PER"]}, True),
        ({"Ann": "PER"}, True),
        ({"text": "Ann", "type": "PER"}, False),
    ],
    ids=str,
)
def test_a_cell_is_recognised_alike_as_a_value_and_in_a_table(cell, are_spans):
    assert look_like_spans([None, [], cell]) is cells.holds_spans(pa.array([cell]).type) is are_spans


@pytest.mark.parametrize("lay_out", [pa.array, lambda rows: span_column(rows, carry=True)], ids=["Arrow", "values"])
def test_a_span_keeps_its_other_keys_only_on_request(lay_out):
    others = [{"confidence": 0.5, "kb_id": "Q1", "meta": {"by": "x"}}, {"confidence": 1.0, "kb_id": None, "meta": None}]
    column = lay_out([[OBJECT | others[0]], [], [OBJECT | others[1]]])
    assert pa.table(decode_spans(column, UNNAMED, carry=True).spans.carried).to_pylist() == others
    assert not decode_spans(column, UNNAMED).spans.carried


def test_a_carried_key_of_mixed_kinds_keeps_its_values_as_json():
    column = span_column([[OBJECT | {"id": value} for value in (1, "a", 2**70, None)]], carry=True)
    carried = decode_spans(column, UNNAMED, carry=True).spans.carried
    assert carried["id"].to_pylist() == ["1", '"a"', str(2**70), None]
    assert carried["id"].type.extension_name == "arrow.json"


@pytest.mark.parametrize("triple", [[0, 3, "PER"], (0, 3, ["PER"])])
def test_a_triple_that_no_type_holds_is_recognised(triple):
    assert look_like_spans([[triple]])
