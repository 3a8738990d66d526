"""A CRF's answers by listing every path, with scores added as exact fractions."""

import itertools
import math
from collections import Counter
from fractions import Fraction

import numpy as np


class AllPaths:
    def __init__(self, model, emissions):
        self.length, self.tag_count = emissions.shape
        steps = np.zeros((self.tag_count,) * 2) if model.transitions is None else model.transitions
        self.scores = {}
        for path in itertools.product(range(self.tag_count), repeat=self.length):
            terms = [emissions[t, tag] for t, tag in enumerate(path)] + [
                steps[pair] for pair in itertools.pairwise(path)
            ]
            terms += [model.start[path[0]], model.end[path[-1]]] if path else []
            if -math.inf not in terms:
                self.scores[path] = sum(Fraction(float(term)) for term in terms)
        self.ranked = sorted(self.scores, key=lambda path: (-self.scores[path], path[::-1]))
        best = self.scores[self.ranked[0]] if self.ranked else 0
        behind = {path: as_float(score - best) for path, score in self.scores.items()}
        total = math.log(math.fsum(map(math.exp, behind.values()))) if behind else -math.inf
        self.log_partition = as_float(best) + total
        self.log_probability = {path: gap - total for path, gap in behind.items()}
        self.probability = {path: math.exp(value) for path, value in self.log_probability.items()}

    def log_likelihood(self, gold):
        return self.log_probability.get(tuple(gold), -math.inf)

    def entropy(self):
        return -sum(share * math.log(share) for share in self.probability.values() if share)

    def marginals(self):
        marginals = np.zeros((self.length, self.tag_count))
        for path, share in self.probability.items():
            marginals[range(self.length), path] += share
        return marginals

    def gradients(self, gold):
        """Of the nll, by the emissions and by [start, end, transitions]: expected counts less gold's."""
        by_emissions, by_model = np.zeros((self.length, self.tag_count)), np.zeros((self.tag_count + 2, self.tag_count))
        if self.length and self.log_likelihood(gold) > -math.inf:
            for path, share in [*self.probability.items(), (tuple(gold), -1)]:
                by_emissions[range(self.length), path] += share
                by_model[0, path[0]] += share
                by_model[1, path[-1]] += share
                for source, target in itertools.pairwise(path):
                    by_model[source + 2, target] += share
        return by_emissions, by_model

    def chunk_probabilities(self, names):
        totals = Counter()
        for path, share in self.probability.items():
            totals.update(dict.fromkeys(chunks_of([names[tag] for tag in path]), share))
        return totals


def as_float(fraction):
    try:
        return float(fraction)
    except OverflowError:
        return math.inf if fraction > 0 else -math.inf


def chunks_of(tags):
    """(start, end, type) in the lenient reading."""
    chunks, previous = [], "O"
    for position, tag in enumerate(tags):
        if tag != "O" and previous[0] in "BI" and tag[0] in "IE" and previous[2:] == tag[2:]:
            chunks[-1] = (chunks[-1][0], position + 1, tag[2:])
        elif tag != "O":
            chunks.append((position, position + 1, tag[2:]))
        previous = tag
    return chunks
