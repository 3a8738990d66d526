"""Every kernel against the list of all paths."""

import functools

import numpy as np
import pytest
from all_paths import AllPaths, as_float, chunks_of
from crf_cases import KINDS, NAMES, assert_close, draw_case, joined, pieces

from seqeval_cli.chunks.schemes import tag_table
from seqeval_cli.crf.decode import decode
from seqeval_cli.crf.score import score

LENGTHS = {1: [3, 0, 1], 2: [9, 1, 0, 5, 5, 2, 7], 3: [4, 5, 0, 1, 2, 3, 3, 4, 2], 5: [3, 1, 2, 3, 0, 3]}

pytestmark = [pytest.mark.parametrize("kind", KINDS), pytest.mark.parametrize("dtype", ["float32", "float64"])]


@functools.cache
def cases(kind, dtype):
    drawn = [draw_case(kind, tag_count, lengths, dtype) for tag_count, lengths in LENGTHS.items()]
    return [
        (model, emissions, gold, [AllPaths(model, rows) for rows in pieces(emissions.values, emissions.offsets)])
        for model, emissions, gold in drawn
    ]


def decodable(kind, dtype):
    """The cases, less the sequences that have no path."""
    for model, emissions, _, truths in cases(kind, dtype):
        rows = [
            row for row, truth in zip(pieces(emissions.values, emissions.offsets), truths, strict=True) if truth.ranked
        ]
        yield model, joined(rows, model.tag_count, dtype), [truth for truth in truths if truth.ranked]


def test_likelihoods_marginals_and_weighted_gradients(kernel, kind, dtype):
    for model, emissions, random_gold, truths in cases(kind, dtype):
        golds = pieces(random_gold.copy(), emissions.offsets)
        for gold, truth in zip(golds[::2], truths[::2], strict=True):  # random gold is seldom possible under masks
            gold[:] = truth.ranked[:2][-1] if truth.ranked else gold
        weights = np.linspace(-1, 2, len(truths))
        wanted = {"marginals": True, "grad_emissions": True, "grad_transitions": True}
        scores = score(model, emissions, np.concatenate(golds), kernel, weights=weights, **wanted)

        gradients = [truth.gradients(gold) for truth, gold in zip(truths, golds, strict=True)]
        by_emissions, by_model = zip(
            *((w * e, w * m) for w, (e, m) in zip(weights, gradients, strict=True)), strict=True
        )
        likelihoods = [truth.log_likelihood(gold) for truth, gold in zip(truths, golds, strict=True)]
        assert_close(scores.log_likelihood, likelihoods, dtype)
        assert_close(scores.log_partition, [truth.log_partition for truth in truths], dtype)
        assert_close(scores.marginals, np.concatenate([truth.marginals() for truth in truths]), dtype)
        assert_close(scores.grad_emissions, np.concatenate(by_emissions), dtype)
        assert_close(scores.grad_transitions, sum(by_model), dtype)
        assert_close(score(model, emissions, np.concatenate(golds), kernel).log_likelihood, likelihoods, dtype)


def test_best_path_its_confidence_and_its_chunks(kernel, kind, dtype):
    for model, emissions, truths in decodable(kind, dtype):
        names = NAMES[: model.tag_count]
        table = tag_table(names, None)
        decoded = decode(model, emissions, kernel, confidence=True, marginals=True, chunks=table)

        best = [truth.ranked[0] for truth in truths]
        marginals = np.concatenate([truth.marginals() for truth in truths])
        assert decoded.paths.values.tolist() == [tag for path in best for tag in path]
        assert_close(decoded.score, [as_float(truth.scores[truth.ranked[0]]) for truth in truths], "float64")
        assert_close(decoded.probability, [truth.probability[truth.ranked[0]] for truth in truths], dtype)
        assert_close(decoded.entropy, [truth.entropy() for truth in truths], dtype)
        assert_close(decoded.marginals, marginals, dtype)
        assert_close(decoded.confidence, marginals[range(emissions.tokens), decoded.paths.values], dtype)

        spans = [(number, chunk) for number, path in enumerate(best) for chunk in chunks_of([names[t] for t in path])]
        found, totals = decoded.chunks, [truth.chunk_probabilities(names) for truth in truths]
        first = emissions.offsets[found.sequences]
        listed = zip(found.sequences, found.starts - first, found.ends - first, found.types, strict=True)
        assert [(number, (start, end, table.types[type_])) for number, start, end, type_ in listed] == spans
        assert_close(found.scores, [totals[number][chunk] for number, chunk in spans], dtype)


def test_gold_chunks_have_the_probability_of_all_paths_that_hold_them(kernel, kind, dtype):
    """Also where gold itself is forbidden, or every path is."""
    for model, emissions, gold, truths in cases(kind, dtype):
        names = NAMES[: model.tag_count]
        table, paths = tag_table(names, None), pieces(gold, emissions.offsets)
        found = score(model, emissions, gold, kernel, chunks=table).chunks

        spans = [(number, chunk) for number, path in enumerate(paths) for chunk in chunks_of([names[t] for t in path])]
        totals = [truth.chunk_probabilities(names) for truth in truths]
        first = emissions.offsets[found.sequences]
        listed = zip(found.sequences, found.starts - first, found.ends - first, found.types, strict=True)
        assert [(number, (start, end, table.types[type_])) for number, start, end, type_ in listed] == spans
        assert_close(found.scores, [totals[number][chunk] for number, chunk in spans], dtype)


@pytest.mark.parametrize("top_k", [7, *(pytest.param(top_k, marks=pytest.mark.slow) for top_k in (2, 10**9))])
def test_top_paths_come_best_first_and_fewer_where_fewer_exist(kernel, kind, dtype, top_k):
    for model, emissions, truths in decodable(kind, dtype):
        decoded = decode(model, emissions, kernel, top_k=top_k, confidence=True)
        paths = [tuple(path.tolist()) for path in pieces(decoded.paths.values, decoded.paths.offsets)]
        confidences = pieces(decoded.confidence, decoded.paths.offsets)
        for number, truth in enumerate(truths):
            rows = np.flatnonzero(decoded.sequence == number)
            found = [paths[row] for row in rows]
            # float64 cannot hold how far behind a path is that crosses its lowest value twice.
            want = [path for path in truth.ranked if truth.log_probability[path] > -np.inf][:top_k]
            assert decoded.rank[rows].tolist() == list(range(len(want)))
            assert len(set(found)) == len(want)
            if kind == "ties":
                assert found == want
            assert_close([truth.log_probability[p] for p in found], [truth.log_probability[p] for p in want], dtype)
            assert_close(decoded.probability[rows], [truth.probability[path] for path in found], dtype)
            assert_close(confidences[rows[-1]], truth.marginals()[range(truth.length), found[-1]], dtype)
            assert_close(decoded.score[rows], [as_float(truth.scores[path]) for path in found], "float64")
