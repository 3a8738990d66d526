"""Many tags, many sequences and long ones, against plain loops."""

import functools

import numpy as np
import pytest
from crf_cases import assert_close, draw_case, pieces

from crf import plain_loops
from seqeval_cli.crf.decode import decode
from seqeval_cli.crf.score import score
from seqeval_cli.devices import Device

# Tags, lengths and type. The rows end at every kind of vector and block, and the teams come in every size.
SHAPES = {
    "long": (5, (1500, 3, 70), "float32"),
    "many": (9, (*range(1, 12),) * 4 + (40,), "float32"),
    "a sequence in each lane": (9, (*range(17, 28),) * 4, "float32"),
    "full vectors": (16, (9, 9, 9, 9, 8, 2), "float32"),
    "37 tags": (37, (20, 11, 11, 10, 3, 1), "float32"),
    "37 tags in float64": (37, (12, 11, 11, 10, 3, 1), "float64"),
    "133 tags": (133, (10, 4, 4, 2, 1), "float32"),
    "200 tags": (200, (5, 3, 2), "float32"),
    "401 tags": (401, (4, 2, 1), "float32"),
}
AWKWARD = ("softmax", "ties", "spread 25", "offset")

pytestmark = [
    pytest.mark.parametrize("shape", SHAPES),
    pytest.mark.parametrize("kind", ["plain", *(pytest.param(kind, marks=pytest.mark.slow) for kind in AWKWARD)]),
]


@functools.cache
def case(kind, shape):
    model, emissions, gold = draw_case(kind, *SHAPES[shape])
    return model, emissions, gold, pieces(emissions.values.astype(np.float64), emissions.offsets)


@functools.cache
def posteriors(kind, shape):
    model, _, _, rows = case(kind, shape)
    # Moving every score alike changes no probability, and keeps the plain loops from rounding.
    shift = 1e6 * (kind == "offset")
    model = type(model)(model.start + shift, model.end + shift, plain_loops.steps_of(model) + shift)
    found = [plain_loops.posterior(model, row - shift / 10) for row in rows]
    return [(total - shift * (0.9 * len(row) + 1), *rest) for row, (total, *rest) in zip(rows, found, strict=True)]


def test_likelihoods_marginals_and_gradients(kernel, kind, shape):
    (model, emissions, gold, rows), (tag_count, _, dtype) = case(kind, shape), SHAPES[shape]
    totals, marginals, expected = zip(*posteriors(kind, shape), strict=True)
    golds = pieces(gold, emissions.offsets)
    scores = score(model, emissions, gold, kernel, marginals=True, grad_emissions=True, grad_transitions=True)

    gold_scores = [plain_loops.path_score(model, row, path) for row, path in zip(rows, golds, strict=True)]
    assert_close(scores.log_partition, totals, dtype)
    assert_close(scores.log_likelihood, np.subtract(gold_scores, totals), dtype)
    assert_close(scores.marginals, np.concatenate(marginals), dtype)
    assert_close(scores.grad_emissions, np.concatenate(marginals) - np.eye(tag_count)[gold], dtype)
    observed = sum(plain_loops.counts_of(path, tag_count) for path in golds)
    assert_close(scores.grad_transitions, sum(expected) - observed, dtype, scale=10)


@pytest.mark.parametrize("top_k", [1, 4])
def test_best_paths_score_highest_and_are_those_of_numpy(kernel, kind, shape, top_k):
    (model, emissions, _, rows), dtype = case(kind, shape), SHAPES[shape][2]
    decoded = decode(model, emissions, kernel, top_k=top_k)
    paths = pieces(decoded.paths.values, decoded.paths.offsets)

    best = np.concatenate([plain_loops.best_scores(model, row, top_k) for row in rows])
    own = [plain_loops.path_score(model, rows[n], path) for n, path in zip(decoded.sequence, paths, strict=True)]
    np.testing.assert_allclose(own, best, rtol=1e-13, atol=1e-3 if dtype == "float32" else 1e-9)
    assert_close(decoded.score, own, "float64")
    assert decoded.paths.values.tolist() == decode(model, emissions, Device("numpy"), top_k=top_k).paths.values.tolist()
