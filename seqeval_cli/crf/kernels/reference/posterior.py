"""Forward and backward in probability space, and all that follows from them.

The forward pass keeps a bound on what underflow may have cost. The backward pass hands probability back through
P(tag before | tag), so every number is a probability, and nothing is lost that the bound has not accounted for.
"""

from typing import TypeAlias

import numpy as np

from seqeval_cli.chunks.schemes import TagTable
from seqeval_cli.crf.kernels.reference.exact import ExactLattice
from seqeval_cli.crf.kernels.reference.timeline import Timeline
from seqeval_cli.crf.kernels.tables import Tables, surprises
from seqeval_cli.sequences import Array


class ScaledLattice:
    """incoming[t, j] = Σᵢ alpha[t−1, i] × factor[i, j];  alpha[t, j] ∝ incoming[t, j] × exp(emission[t, j])"""

    def __init__(self, timeline: Timeline, tables: Tables) -> None:
        self.timeline, self.tables = timeline, tables
        self._peaks = timeline.emissions.max(axis=0)
        self._alpha = np.exp(timeline.emissions - self._peaks)
        self._incoming = np.empty_like(self._alpha)
        scales, unsure = self._forward()

        self.last_marginals = self._alpha[:, timeline.last] * tables.edge_factors[1, :, None]
        final = self.last_marginals.sum(axis=0)
        self.last_marginals /= final
        self._relative_partition = timeline.totals(np.log(scales, dtype=np.float64)) + np.log(final, dtype=np.float64)
        shifts = tables.start_shift + tables.end_shift + tables.step_shift * (timeline.lengths - 1)
        self.log_partition = self._relative_partition + timeline.totals(self._peaks) + shifts
        trusted = (final > unsure[timeline.last] * len(self._alpha)) & (timeline.totals(~(unsure < 1)) == 0)
        self.inexact = ~trusted
        if not trusted.all():  # keep their NaNs out of the sums over sequences
            self._alpha[:, self.inexact[timeline.member]] = self._incoming[:, self.inexact[timeline.member]] = 0
            self.last_marginals[:, self.inexact] = 0

    def _forward(self) -> tuple[Array, Array]:
        """For each position, what alpha was divided by, and the mass under which an alpha may be inexact."""
        timeline, tables = self.timeline, self.tables
        scales, unsure = np.empty((2, len(self._peaks)), self._alpha.dtype)
        incoming, bound = tables.edge_factors[0, :, None], np.full(1, tables.floor, scales.dtype)
        for step in range(timeline.steps):
            here = timeline.at(step)
            if step:
                before = timeline.leading_to(step)
                incoming = _product(tables.factors_into, self._alpha[:, before], tables.uniform)
                bound = tables.edge_factors[4, :, None] * unsure[before] + tables.floor
            self._incoming[:, here] = incoming
            alpha = self._alpha[:, here]
            inherited = (alpha * bound * (incoming < bound)).max(axis=0, initial=tables.floor)
            alpha *= incoming
            scales[here] = alpha.max(axis=0)
            alpha /= scales[here]
            unsure[here] = inherited / scales[here]
        return scales, unsure

    def log_likelihood(self, tags: Array) -> Array:
        timeline, tables = self.timeline, self.tables
        emitted, entering, ending = timeline.terms(tags, tables)
        entering -= np.where(timeline.step, tables.step_shift, tables.start_shift)
        relative = timeline.totals(emitted - self._peaks + entering) + (ending - tables.end_shift)
        return np.asarray(relative - self._relative_partition)

    def step_back(self, step: int, mass: Array, pairs: Array | None = None) -> Array:
        """Where the probability `mass` on the tags of `step` came from, over all pairs of tags or those in a mask."""
        factors = self.tables.factors_from if pairs is None else self.tables.factors_from * pairs
        ratios = self._ratios(self.timeline.at(step), mass)
        sources = _product(factors, ratios, self.tables.uniform and pairs is None)
        return np.asarray(self._alpha[:, self.timeline.leading_to(step)] * sources)

    def pair_counts(self, marginals: Array, weights: Array) -> Array:
        """Σ weight × P(from, to) over all steps."""
        timeline = self.timeline
        ratios = self._ratios(timeline.later, marginals[:, timeline.later]).astype(np.float64)
        sources = self._alpha[:, timeline.before] * weights[timeline.member[timeline.later]]
        return np.asarray(sources @ ratios.T * self.tables.factors_from)

    def entropy(self, marginals: Array) -> Array:
        """log Z less the expected score, both relative to the maxima."""
        timeline, tables = self.timeline, self.tables
        expected = (marginals * surprises(timeline.emissions - self._peaks)).sum(axis=0, dtype=np.float64)
        expected[timeline.first] += tables.edge_factors[2] @ marginals[:, timeline.first]
        expected[timeline.last] += tables.edge_factors[3] @ marginals[:, timeline.last]
        if not tables.uniform:
            ratios = self._ratios(timeline.later, marginals[:, timeline.later])
            expected[timeline.later] += (tables.surprises_into @ self._alpha[:, timeline.before] * ratios).sum(axis=0)
        return np.asarray(self._relative_partition + timeline.totals(expected))

    def _ratios(self, positions: slice, mass: Array) -> Array:
        return np.asarray(mass / np.maximum(self._incoming[:, positions], np.finfo(mass.dtype).tiny))


def _product(factors: Array, columns: Array, all_ones: bool) -> Array:
    return np.asarray(columns.sum(axis=0, keepdims=True) if all_ones else factors @ columns)


Lattice: TypeAlias = ScaledLattice | ExactLattice


def write_posterior(lattice: Lattice, timeline: Timeline) -> Array:
    """Write all that is wanted into the problem, and return which sequences need the rescue."""
    problem, sequences = timeline.problem, timeline.sequences
    assert problem.log_likelihood is not None and problem.log_partition is not None
    given = problem.tags[timeline.on_path(0)]
    tags = given.clip(0, problem.model.tag_count - 1)
    inexact: Array = lattice.inexact | (timeline.totals(tags != given) > 0)
    problem.log_likelihood[sequences] = log_likelihood = np.minimum(lattice.log_likelihood(tags), 0)
    problem.log_partition[sequences] = lattice.log_partition
    if not problem.needs_backward:
        return inexact

    marginals = _marginals(lattice, timeline)
    positions = np.arange(len(tags))
    weights = np.where(
        ~inexact & (log_likelihood > -np.inf), 1 if problem.weights is None else problem.weights[sequences], 0
    )
    if problem.marginals is not None:
        problem.marginals[timeline.token] = marginals.T
    if problem.grad_emissions is not None:
        gradient = marginals.copy()
        gradient[tags, positions] -= 1
        gradient *= weights.astype(gradient.dtype)[timeline.member]
        problem.grad_emissions[timeline.token] = gradient.T
    if problem.grad_transitions is not None:
        problem.grad_transitions += _transition_gradient(lattice, timeline, marginals, tags, weights)
    if problem.entropy is not None:
        problem.entropy[sequences] = np.maximum(lattice.entropy(marginals), 0)
    if problem.confidence is not None:
        places = timeline.on_path(np.arange(problem.ranks)[:, None])
        problem.confidence[places] = marginals[problem.tags[places], positions]
    if problem.chunk_table is not None and problem.chunk_probability is not None:
        problem.chunk_probability[timeline.token] = _chunks(lattice, timeline, marginals, tags, problem.chunk_table)
    return inexact


def _marginals(lattice: Lattice, timeline: Timeline) -> Array:
    marginals = np.empty(timeline.emissions.shape, lattice.last_marginals.dtype)
    marginals[:, timeline.last] = lattice.last_marginals
    for step in range(timeline.steps - 1, 0, -1):
        mass = lattice.step_back(step, marginals[:, timeline.at(step)])
        marginals[:, timeline.leading_to(step)] = mass / np.maximum(mass.sum(axis=0), 1e-30)  # lest rounding build up
    return marginals


def _transition_gradient(lattice: Lattice, timeline: Timeline, marginals: Array, tags: Array, weights: Array) -> Array:
    """Expected counts less gold's."""
    starts, ends = marginals[:, timeline.first] @ weights, marginals[:, timeline.last] @ weights
    gradient = np.vstack([starts, ends, lattice.pair_counts(marginals, weights)])
    rows = np.concatenate([np.zeros(len(weights), np.intp), tags[timeline.before] + 2])
    np.subtract.at(gradient, (rows, tags), weights[timeline.member])
    np.subtract.at(gradient[1], tags[timeline.last], weights)
    return gradient


def _chunks(lattice: Lattice, timeline: Timeline, marginals: Array, tags: Array, table: TagTable) -> Array:
    """At each position, the probability that a chunk runs from there to the end of the path's chunk, with its type."""
    every = np.arange(len(marginals))
    joined = table.joins(every[:, None], every)
    of_type = table.type_of[:, None] == table.type_of[tags]
    reaching = marginals * of_type  # by tag: the probability of staying in one chunk exactly to that end
    probability = np.empty(len(tags))
    for step in range(timeline.steps - 1, 0, -1):
        here, before = timeline.at(step), timeline.leading_to(step)
        begun_earlier = lattice.step_back(step, reaching[:, here], joined)
        probability[here] = reaching[:, here].sum(axis=0) - begun_earlier.sum(axis=0)
        ending = reaching[:, before] - of_type[:, before] * lattice.step_back(step, marginals[:, here], joined)
        reaching[:, before] = np.where(joined[tags[before], tags[here]], begun_earlier, ending)
    probability[timeline.first] = reaching[:, timeline.first].sum(axis=0)
    return probability.clip(0, 1)
