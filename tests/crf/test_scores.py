"""Gradients, and the scores on which a plain forward pass in probability space goes wrong."""

import numpy as np
import pytest
from crf_cases import assert_close, draw_case, joined

from crf import plain_loops
from seqeval_cli.crf.decode import decode
from seqeval_cli.crf.model import build_model
from seqeval_cli.crf.score import score
from seqeval_cli.errors import InputError
from seqeval_cli.sequences import Sequences


def finite_differences(loss, values, step=1e-5):
    nudges = np.eye(values.size).reshape(-1, *values.shape) * step
    return np.reshape([(loss(values + nudge) - loss(values - nudge)) / (2 * step) for nudge in nudges], values.shape)


def test_gradients_are_the_slopes_of_the_weighted_loss(kernel):
    model, emissions, gold = draw_case("plain", 3, [4, 0, 1, 3], "float64")
    matrix, weights = np.vstack([model.start, model.end, model.transitions]), np.array([0.5, 3, -1, 2])

    def loss(matrix, values):
        scores = score(build_model(matrix, 3), Sequences(values, emissions.offsets), gold, kernel)
        return -scores.log_likelihood @ weights

    scores = score(model, emissions, gold, kernel, weights=weights, grad_emissions=True, grad_transitions=True)
    by_model = finite_differences(lambda moved: loss(moved, emissions.values), matrix)
    by_emissions = finite_differences(lambda moved: loss(matrix, moved), emissions.values)
    np.testing.assert_allclose(scores.grad_transitions, by_model, atol=1e-7)
    np.testing.assert_allclose(scores.grad_emissions, by_emissions, atol=1e-7)


@pytest.mark.parametrize(("dtype", "steps"), [("float32", 1), ("float32", 40), ("float64", 300)])
def test_a_path_that_fades_out_and_then_wins_is_not_lost(kernel, dtype, steps):
    model = build_model(np.array([[0, -1e4], [-1e4, 0]]), 2)
    loss = 90 if steps == 1 else 3
    rows = np.array([[0, -loss]] * steps + [[-loss, 0]] * (steps + 1), float)
    scores = score(model, joined([rows], 2, dtype), np.ones(len(rows), int), kernel, marginals=True)
    assert_close(scores.log_likelihood, [-np.log1p(np.exp(-loss))], dtype)
    assert_close(scores.marginals, plain_loops.posterior(model, rows)[1], dtype)


def test_a_sequence_scores_the_same_in_any_company(kernel):
    model, emissions, gold = draw_case("plain", 9, [7, 12, 3, 12, 1, 9, 7, 20, 5], "float32")
    together = score(model, emissions, gold, kernel).log_likelihood
    golds = Sequences(gold, emissions.offsets)
    for number in range(len(emissions)):
        alone = score(model, emissions.between(number, number + 1), golds.between(number, number + 1).values, kernel)
        # NumPy's matrix products round by their shape.
        np.testing.assert_allclose(alone.log_likelihood, together[number], rtol=1e-6 * (kernel.kind == "numpy"))


@pytest.mark.parametrize("lengths", [[], [0, 0]])
def test_no_tokens_score_nothing(kernel, lengths):
    model, emissions, gold = draw_case("plain", 3, lengths, "float32")
    assert score(model, emissions, gold, kernel).log_likelihood.tolist() == [0] * len(lengths)
    assert decode(model, emissions, kernel, top_k=3, confidence=True).probability.tolist() == [1] * len(lengths)


def test_a_sequence_with_no_legal_path_is_named(kernel):
    model, emissions, _ = draw_case("plain", 3, [2, 0, 11, 3], "float32")
    emissions.values[5] = -np.inf
    with pytest.raises(InputError, match="sequence 2: No path is legal"):
        decode(model, emissions, kernel, top_k=2, confidence=True)
