"""The NumPy kernels: the readable reference, and what runs where nothing was compiled.

Each step of a recursion works on all the sequences still running, as an array [K, sequences].
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import numpy as np

from seqeval_cli.crf.kernels.problem import Problem, Run, Stage
from seqeval_cli.crf.kernels.reference.exact import ExactLattice, ExactTrellis
from seqeval_cli.crf.kernels.reference.posterior import ScaledLattice, write_posterior
from seqeval_cli.crf.kernels.reference.timeline import Timeline
from seqeval_cli.crf.kernels.reference.viterbi import ViterbiTrellis, write_paths
from seqeval_cli.crf.kernels.tables import tables_of
from seqeval_cli.sequences import Indices

_STEP_ELEMENTS = 1 << 19  # the most that one step's temporaries should hold, to stay in the cache


@contextmanager
def kernels(problem: Problem) -> Iterator[Run]:
    with np.errstate(all="ignore"):  # what overflows or is not a number is marked inexact
        yield partial(_run, problem)


def _run(problem: Problem, stage: Stage, exact: bool, order: Indices) -> Indices:
    tag_count = problem.model.tag_count
    tables = tables_of(problem.model, problem.emissions.dtype, tag_count)
    per_tag = len(tables.transitions) if exact or stage == "paths" else 1
    together = max(_STEP_ELEMENTS // (tag_count * max(per_tag, problem.ranks)), 1)
    inexact = []
    for first in range(0, len(order), together):
        timeline = Timeline(problem, order[first : first + together])
        if stage == "paths":
            marked = write_paths((ExactTrellis if exact else ViterbiTrellis)(timeline, tables), timeline)
        else:
            marked = write_posterior((ExactLattice if exact else ScaledLattice)(timeline, tables), timeline)
        inexact.append(timeline.sequences[marked])
    return np.concatenate(inexact)
