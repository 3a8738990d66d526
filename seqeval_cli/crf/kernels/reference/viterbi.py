"""The max-plus recursion and its best paths, with the compiled kernels' operations in order, so that ties fall alike.

The trellis knows the best way to reach every tag, so a suffix's loss against the best path is known exactly, and
keeping the N best suffixes at each step back finds the N best paths. With N = 1 this is Viterbi's backtrace.
"""

import numpy as np

from seqeval_cli.crf.kernels.reference.exact import ExactTrellis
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
        inexact = (timeline.totals(huge) > 0) | ~(losses[:, -1] < np.inf) | tables.has_huge_score
        return np.minimum.accumulate(scores, axis=1), inexact


def write_paths(trellis: ViterbiTrellis | ExactTrellis, timeline: Timeline) -> Array:
    """Write the paths and their scores into the problem, and return which sequences need the rescue."""
    problem = timeline.problem
    assert problem.path_scores is not None and problem.path_losses is not None
    tag_count, ranks = problem.model.tag_count, problem.ranks
    losses = np.full((len(timeline.sequences), ranks), np.inf)
    losses[:, 0] = 0
    following = np.zeros(losses.shape, np.intp)
    paths, parents = np.empty((2, len(timeline.step), ranks), np.intp)

    for step in reversed(range(timeline.steps)):
        live, here = timeline.live[step], timeline.at(step)
        candidates = (losses[:live, :, None] + trellis.gaps(step, following[:live])).reshape(live, -1)
        candidates[np.isnan(candidates)] = np.inf
        # Suffixes stay in the order of their tags from the end, so the lower index wins a tie.
        if ranks == 1:
            kept = candidates.argmin(axis=1, keepdims=True)
        else:
            kept = np.sort(np.argsort(candidates, axis=1, kind="stable")[:, :ranks], axis=1)
        losses[:live] = candidates[np.arange(live)[:, None], kept]
        parents[here], following[:live] = np.divmod(kept, tag_count)
        paths[here] = following[:live]

    if ranks > 1:
        slots = np.argsort(losses, axis=1, kind="stable")
        losses = np.take_along_axis(losses, slots, axis=1)
        for step in range(timeline.steps):
            live, here = timeline.live[step], timeline.at(step)
            paths[here] = np.take_along_axis(paths[here], slots[:live], axis=1)
            slots = np.take_along_axis(parents[here], slots[:live], axis=1)

    problem.tags[timeline.on_path(np.arange(ranks)[:, None])] = paths.T
    problem.path_losses[timeline.sequences] = losses
    problem.path_scores[timeline.sequences], inexact = trellis.scores(paths, losses)
    return inexact
