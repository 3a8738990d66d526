"""The functions and the commands build one request, and so take, refuse and warn of the same things."""

import inspect
import pydoc

import numpy as np
import pytest
from api import stub

from seqeval_cli import chunk_eval, compare, crf_decode, crf_score, einsum, multi_dot

EMISSIONS, GOLD, TAGS = [[[0.0, 1.0, 2.0], [0.0, 0.0, 3.0]]], [[1, 2]], "O,B-X,I-X"


def test_the_stub_for_editors_is_up_to_date():
    assert stub.PATH.read_text("utf-8") == stub.stub(), "Run: python tests/api/stub.py"


def test_help_shows_each_keyword_with_its_type_and_default():
    text = pydoc.render_doc(crf_decode, renderer=pydoc.plaintext)
    assert "top_k: int | None = None" in text.replace("'", "") and "**keywords" not in text


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"transitions": None, "topk": 2}, r"crf_decode\(\) got an unexpected keyword argument 'topk'.*'top_k'"),
        ({"transitions": None, "resume": True}, "unexpected keyword argument 'resume'"),
        ({}, "missing the keyword argument 'transitions'"),
    ],
)
def test_a_keyword_that_is_unknown_or_missing_is_named(keywords, message):
    with pytest.raises(TypeError, match=message):
        crf_decode(np.array(EMISSIONS), **keywords)


def test_to_give_every_default_is_to_give_none():
    parameters = inspect.signature(chunk_eval).parameters.values()
    defaults = {one.name: one.default for one in parameters if one.kind is one.KEYWORD_ONLY}
    sides = [["B-X", "O", "B-Y"]], [["B-X", "B-X", "O"]]
    assert chunk_eval(*sides, **defaults).to_dict() == chunk_eval(*sides).to_dict()


@pytest.mark.parametrize(
    ("call", "warning"),
    [
        (lambda: crf_score(EMISSIONS, GOLD, transitions=None, tags=TAGS, scheme="IOB2"), "alone changes no score"),
        (lambda: crf_decode(EMISSIONS, transitions=None, tags=TAGS, scheme="IOB2"), "alone changes no path"),
        (lambda: crf_score(EMISSIONS, GOLD, transitions=None, weights=[2.0]), "changes only the gradients"),
        (lambda: multi_dot([[1]], [[2]], grad=True, explain=True), "computes nothing"),
        (lambda: einsum("ij->j", [[1, 2], [3, 4]], lod=[0, 1, 2]), "nothing to cut"),
    ],
)
def test_a_keyword_that_does_nothing_is_a_warning(call, warning):
    with pytest.warns(UserWarning, match=warning):
        call()


def test_broadcast_is_read_in_any_case():
    assert compare([[1], [1]], [[1, 1]], broadcast="BOTH")


@pytest.mark.parametrize("cut", [{"lod": [0, 2, 2, 3]}, {"lengths": [2, 0, 1]}])
def test_products_keep_sequences(cut):
    tokens, head = np.arange(6).reshape(3, 2), np.array([[1, 0, 2], [1, 1, 0]])
    whole = (tokens @ head).tolist()
    for found in (einsum("th,hk->tk", tokens, head, **cut), multi_dot(tokens, head, grad=True, **cut)):
        assert found.value.tolist() == whole and "result" not in found
        assert [part.tolist() for part in found.result] == [whole[:2], [], whole[2:]]
    with pytest.raises(ValueError):
        einsum("th,hk->tk", tokens[:2], head, **cut)


def test_an_emission_too_large_for_float32_is_placed():
    emissions = [[[0.0, -np.inf]], [[0.0, 0.0], [0.0, 0.0], [0.0, 1e300]]]
    with pytest.raises(ValueError, match="sequence 1, token 2: some emissions are too large for float32"):
        crf_decode(emissions, transitions=None, dtype="float32")
