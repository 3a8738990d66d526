"""The recursions in log space and float64, for the sequences that the fast ones leave inexact.

A score is held as two numbers that add separately: `large`, for masks such as -1e30, and `small`. Masks that all the
surviving paths share then cancel, and do not round away what tells those paths apart.
"""

import numpy as np

from seqeval_cli.crf.kernels.reference.timeline import Timeline
from seqeval_cli.crf.kernels.tables import UNIT, Tables, split
from seqeval_cli.sequences import Array


def _top(large: Array) -> Array:
    """The maximum over the first axis, where something is possible."""
    top = large.max(axis=0)
    return np.where(top > -np.inf, top, 0)


def _relative(large: Array, small: Array) -> tuple[Array, Array, Array]:
    """The best along the first axis, in two parts, and every score less that best."""
    relative = (large - _top(large)) * UNIT + small
    best = _top(relative)
    return large.max(axis=0), best, relative - best


class _Forward:
    """Each position's scores, less the best of them. `summing` adds up the paths; otherwise the best one counts."""

    def __init__(self, timeline: Timeline, tables: Tables, *, summing: bool) -> None:
        self.timeline, self.tables = timeline, tables
        self._transitions = split(tables.transitions[:, :1, None] if tables.uniform else tables.transitions[:, :, None])
        self._end = split(tables.end[:, None])
        self._large, self._small = split(timeline.emissions)
        self._peaks = _top(self._large)
        self._large -= self._peaks
        self._centres = np.empty((2, len(timeline.step)))

        incoming = split(tables.start[:, None])
        for step in range(timeline.steps):
            here = timeline.at(step)
            if step:
                incoming = self._total(*self._ways_into(step), summing)
            large, small = self._large[:, here], self._small[:, here]
            large += incoming[0]
            small += incoming[1]
            self._centres[:, here] = _top(large), _relative(large, small)[1]
            large -= self._centres[0, here]
            small -= self._centres[1, here]

        self._final = self._total(*self._ways_out(timeline.last), summing)
        large = timeline.totals(self._peaks + self._centres[0]) + self._final[0]
        self.total = large * UNIT + (timeline.totals(self._centres[1]) + self._final[1])
        self.possible = self._final[0] > -np.inf

    def _ways_into(self, step: int) -> tuple[Array, Array, Array]:
        """`_relative` of [from, to, sequences]."""
        before = self.timeline.leading_to(step)
        large, small = self._transitions
        return _relative(self._large[:, None, before] + large, self._small[:, None, before] + small)

    def _ways_out(self, positions: Array) -> tuple[Array, Array, Array]:
        return _relative(self._large[:, positions] + self._end[0], self._small[:, positions] + self._end[1])

    @staticmethod
    def _total(large: Array, best: Array, relative: Array, summing: bool) -> tuple[Array, Array]:
        return large, best + np.log(np.maximum(np.exp(relative).sum(axis=0), 1)) if summing else best


class ExactLattice(_Forward):
    """What ScaledLattice offers, for any scores."""

    def __init__(self, timeline: Timeline, tables: Tables) -> None:
        super().__init__(timeline, tables, summing=True)
        self.log_partition = self.total
        self.last_marginals = _shares(self._ways_out(timeline.last)[2])
        self.inexact = np.zeros(len(timeline.sequences), bool)

    def log_likelihood(self, tags: Array) -> Array:
        timeline = self.timeline
        emitted, entering, ending = map(split, timeline.terms(tags, self.tables))
        large = timeline.totals(entering[0] + (emitted[0] - self._peaks) - self._centres[0]) + ending[0]
        small = timeline.totals(entering[1] + emitted[1] - self._centres[1]) + ending[1]
        return np.where(self.possible, (large - self._final[0]) * UNIT + (small - self._final[1]), -np.inf)

    def step_back(self, step: int, mass: Array, pairs: Array | None = None) -> Array:
        joint = _shares(self._ways_into(step)[2]) * mass
        return np.asarray((joint if pairs is None else joint * pairs[:, :, None]).sum(axis=1))

    def pair_counts(self, marginals: Array, weights: Array) -> Array:
        timeline = self.timeline
        counts = np.zeros((len(marginals), len(marginals)))
        for step in range(1, timeline.steps):
            joint = _shares(self._ways_into(step)[2]) * marginals[:, timeline.at(step)]
            counts += joint @ weights[: timeline.live[step]]
        return counts

    def entropy(self, marginals: Array) -> Array:
        """That of the last tag, and of each tag given the next."""
        timeline = self.timeline
        entropy = _entropy(self.last_marginals)
        for step in range(1, timeline.steps):
            given_next = _entropy(_shares(self._ways_into(step)[2]))
            entropy[: timeline.live[step]] += (given_next * marginals[:, timeline.at(step)]).sum(axis=0)
        return entropy


class ExactTrellis(_Forward):
    """What ViterbiTrellis offers, for any scores."""

    def __init__(self, timeline: Timeline, tables: Tables) -> None:
        super().__init__(timeline, tables, summing=False)

    def gaps(self, step: int, following: Array) -> Array:
        tables, going_on, here = self.tables, self.timeline.live[step + 1], self.timeline.at(step)
        scores = np.empty((tables.width, *following.shape))
        scores[:, :going_on] = 0 if tables.uniform else tables.transitions[:, following[:going_on]]
        scores[:, going_on:] = tables.end[:, None, None]
        large, small = split(scores)
        relative = _relative(self._large[:, here, None] + large, self._small[:, here, None] + small)[2]
        return np.asarray(0 - relative.transpose(1, 2, 0))

    def scores(self, paths: Array, losses: Array) -> tuple[Array, Array]:
        timeline, scores = self.timeline, np.empty_like(losses)
        for rank, tags in enumerate(paths.T):
            parts = zip(*map(split, timeline.terms(tags, self.tables)), strict=True)
            large, small = (timeline.totals(emitted + entering) + ending for emitted, entering, ending in parts)
            scores[:, rank] = large * UNIT + small
        return scores, np.zeros(len(losses), bool)


def _shares(relative: Array) -> Array:
    """The softmax over the first axis; zeros where nothing is possible."""
    factors = np.exp(relative)
    return np.asarray(factors / np.maximum(factors.sum(axis=0), 1))


def _entropy(shares: Array) -> Array:
    return np.asarray(-(shares * np.log(np.where(shares > 0, shares, 1))).sum(axis=0))
