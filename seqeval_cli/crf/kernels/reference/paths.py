"""The best paths through a trellis.

The trellis knows the best way to reach every tag, so a suffix's loss against the best path is known exactly, and
keeping the N best suffixes at each step back finds the N best paths. With N = 1 this is Viterbi's backtrace.
"""

import numpy as np

from seqeval_cli.crf.kernels.reference.exact import ExactTrellis
from seqeval_cli.crf.kernels.reference.timeline import Timeline
from seqeval_cli.crf.kernels.reference.viterbi import ViterbiTrellis
from seqeval_cli.sequences import Array


def write_paths(trellis: ViterbiTrellis | ExactTrellis, timeline: Timeline) -> Array:
    """Returns which sequences are in doubt."""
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
    problem.path_scores[timeline.sequences], doubtful = trellis.scores(paths, losses)
    return doubtful
