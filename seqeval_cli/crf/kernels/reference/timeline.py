"""Tokens in time-major order, so that each step of a recursion is one slice."""

import numpy as np

from seqeval_cli.crf.kernels.problem import Problem
from seqeval_cli.crf.kernels.tables import Tables
from seqeval_cli.sequences import Array, Indices, offsets_of


class Timeline:
    """The sequences come longest first, so those that reach step t are the first `live[t]`."""

    def __init__(self, problem: Problem, sequences: Indices) -> None:
        self.problem, self.sequences = problem, sequences
        self.lengths = problem.lengths[sequences]
        self.steps = int(self.lengths[0])
        live = np.searchsorted(-self.lengths, -np.arange(self.steps + 1))
        starts = offsets_of(live)
        self.live: list[int] = live.tolist()
        self._starts: list[int] = starts.tolist()

        # For each position on the timeline:
        self.step = np.repeat(np.arange(self.steps + 1), live)
        self.member = np.arange(len(self.step)) - starts[self.step]  # which of `sequences`
        self.token = problem.offsets[sequences][self.member] + self.step
        self.emissions = np.ascontiguousarray(problem.emissions.take(self.token, axis=0).T)  # [K, positions]

        self.first, self.later = self.at(0), slice(len(sequences), None)
        self.last = starts[self.lengths - 1] + np.arange(len(sequences))
        self.before = starts[self.step[self.later] - 1] + self.member[self.later]  # of each position in `later`

    def at(self, step: int) -> slice:
        return slice(self._starts[step], self._starts[step + 1])

    def leading_to(self, step: int) -> slice:
        """The positions of the step before, in the sequences that reach `step`."""
        return slice(self._starts[step - 1], self._starts[step - 1] + self.live[step])

    def on_path(self, rank: int | Array) -> Array:
        """Where each position lies in `Problem.tags`, on the path of that rank."""
        first = self.token - self.step
        return np.asarray(first * self.problem.ranks + rank * self.lengths[self.member] + self.step)

    def totals(self, values: Array) -> Array:
        """The sum over each sequence, in float64."""
        return np.bincount(self.member, values, len(self.sequences))

    def terms(self, tags: Array, tables: Tables) -> tuple[Array, Array, Array]:
        """The scores of a path: each position's emission, its start or transition, and each sequence's end."""
        sources = 0 if tables.uniform else tags[self.before]
        entering = np.concatenate([tables.start[tags[self.first]], tables.transitions[sources, tags[self.later]]])
        return self.emissions[tags, np.arange(len(tags))].astype(np.float64), entering, tables.end[tags[self.last]]
