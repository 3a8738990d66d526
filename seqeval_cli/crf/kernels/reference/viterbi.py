"""The max-plus recursion, with the compiled kernels' operations in their order, so that ties fall alike."""

import numpy as np

from seqeval_cli.crf.kernels.reference.timeline import Timeline
from seqeval_cli.crf.kernels.tables import Tables
from seqeval_cli.sequences import Array

_CENTRE_EVERY = 8  # steps; as in viterbi.h


class ViterbiTrellis:
    """best[t, j] = maxᵢ (best[t−1, i] + transition[i, j]) + emission[t, j]"""

    def __init__(self, timeline: Timeline, tables: Tables) -> None:
        self.timeline, self.tables = timeline, tables
        self._best = timeline.emissions.copy()
        self._best[:, timeline.first] += tables.edge_scores[0, :, None]
        for step in range(1, timeline.steps):
            best = self._best[:, timeline.at(step)]
            if not tables.uniform:
                best += (self._best[:, None, timeline.leading_to(step)] + tables.scores_from[:, :, None]).max(axis=0)
            if step % _CENTRE_EVERY == 0:
                best -= best.max(axis=0)

    def gaps(self, step: int, following: Array) -> Array:
        """[sequences, ranks, K]: what each tag at `step` loses against the best, on the way to the tag `following`."""
        tables, going_on = self.tables, self.timeline.live[step + 1]
        scores = np.empty((*following.shape, tables.width), tables.dtype)
        scores[:going_on] = 0 if tables.uniform else tables.scores_into[following[:going_on]]
        scores[going_on:] = tables.edge_scores[1]
        scores += self._best[:, self.timeline.at(step)].T[:, None]
        return np.asarray(np.subtract(scores.max(axis=2, keepdims=True), scores, dtype=np.float64))

    def scores(self, paths: Array, losses: Array) -> tuple[Array, Array]:
        """Each path's score, added up in float64, and the sequences whose paths rounding may have chosen."""
        timeline, tables = self.timeline, self.tables
        huge = ~(timeline.emissions.max(axis=0) < tables.moderate)
        scores = np.empty_like(losses)
        for rank, tags in enumerate(paths.T):
            emitted, entering, ending = timeline.terms(tags, tables)
            scores[:, rank] = timeline.totals(emitted + entering) + ending
            huge |= np.minimum(emitted, entering) <= -tables.moderate
            huge[timeline.last] |= ending <= -tables.moderate
        doubtful = (timeline.totals(huge) > 0) | ~(losses[:, -1] < np.inf) | tables.has_huge_score
        return np.minimum.accumulate(scores, axis=1), doubtful
