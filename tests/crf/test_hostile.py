"""Offsets, ids and scores that would lead a kernel out of its arrays. test_sanitizers.py watches these too."""

import numpy as np
import pytest
from crf_cases import NAMES, draw_case

from seqeval_cli.chunks.schemes import tag_table
from seqeval_cli.crf.decode import decode
from seqeval_cli.crf.score import score
from seqeval_cli.errors import InputError
from seqeval_cli.sequences import Sequences

EVERYTHING = {"marginals": True, "grad_emissions": True, "grad_transitions": True}
OFFSETS = [[], [1, 8], [0, 7], [0, 9], [0, -1, 8], [0, 9, 8], [0, 2**62, 8], [0, 2**63 - 1, -(2**63), 8], [[0, 8]]]


@pytest.mark.parametrize("offsets", OFFSETS, ids=str)
def test_offsets_that_do_not_cut_the_tokens_are_refused(kernel, offsets):
    model, emissions, gold = draw_case("plain", 5, [8], "float32")
    hostile = Sequences(emissions.values, np.array(offsets, np.int64))
    with pytest.raises(InputError, match="offsets do not rise"):
        score(model, hostile, gold, kernel, **EVERYTHING)
    with pytest.raises(InputError, match="offsets do not rise"):
        decode(model, hostile, kernel)


@pytest.mark.parametrize(("tag", "dtype"), [(5, "i1"), (-1, "i2"), (2**31 - 1, "i4"), (-(2**31), "i4"), (2**32, "i8")])
@pytest.mark.parametrize("token", [0, 2, 5])
def test_a_gold_id_out_of_range_is_named(kernel, tag, dtype, token):
    model, emissions, gold = draw_case("plain", 5, [3, 0, 6], "float32")
    gold = gold.astype(dtype)
    gold[3 + token] = tag
    with pytest.raises(InputError, match=f"sequence 2, token {token}: The gold id is {tag},"):
        score(model, emissions, gold, kernel, **EVERYTHING)


@pytest.mark.parametrize(("value", "word"), [(np.nan, "NaN"), (np.inf, r"\+inf")])
@pytest.mark.parametrize("kind", ["plain", "softmax", "forbidden"])
@pytest.mark.parametrize(("token", "tag"), [(0, 0), (8, 2), (10, 4)])
def test_nan_and_plus_infinity_are_named(kernel, value, word, kind, token, tag):
    model, emissions, gold = draw_case(kind, 5, [3, 11], "float32")
    emissions.values[3 + token, tag] = value
    message = f"sequence 1, token {token}: The emission of tag {tag} is {word}"
    with pytest.raises(InputError, match=message):
        score(model, emissions, gold, kernel, **EVERYTHING)
    for top_k in (1, 3):
        with pytest.raises(InputError, match=message):
            decode(model, emissions, kernel, top_k=top_k, confidence=True, chunks=tag_table(NAMES, None))


def test_arrays_of_the_wrong_shape_are_refused(kernel):
    model, emissions, gold = draw_case("plain", 5, [3, 2], "float32")
    with pytest.raises(InputError, match="for a model of 5 tags"):
        score(model, Sequences(emissions.values[:, :4], emissions.offsets), gold, kernel)
    with pytest.raises(InputError, match="for 5 tokens"):
        score(model, emissions, gold[:4], kernel)
    with pytest.raises(InputError, match="for 2 sequences"):
        score(model, emissions, gold, kernel, weights=np.ones(1))
    with pytest.raises(InputError, match="3 tag names"):
        decode(model, emissions, kernel, chunks=tag_table(NAMES[:3], None))


def test_strided_and_misaligned_emissions_read_as_their_copy(kernel):
    model, emissions, gold = draw_case("plain", 5, [3, 2], "float32")
    shifted = np.frombuffer(b"\0" + emissions.values.tobytes(), np.float32, offset=1).reshape(-1, 5)
    want = score(model, emissions, gold, kernel).log_likelihood.tolist()
    for values in (np.asfortranarray(emissions.values), shifted):
        assert score(model, Sequences(values, emissions.offsets), gold, kernel).log_likelihood.tolist() == want
