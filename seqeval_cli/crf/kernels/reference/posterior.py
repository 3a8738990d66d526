"""The backward recursion, and all that follows from it.

It passes probability back through P(tag before | tag), which the forward pass fixed. Every number is then a
probability, and nothing can be lost that the forward pass has not already accounted for.
"""

from typing import TypeAlias

import numpy as np

from seqeval_cli.chunks.schemes import TagTable
from seqeval_cli.crf.kernels.reference.exact import ExactLattice
from seqeval_cli.crf.kernels.reference.scaled import ScaledLattice
from seqeval_cli.crf.kernels.reference.timeline import Timeline
from seqeval_cli.sequences import Array

Lattice: TypeAlias = ScaledLattice | ExactLattice


def write_posterior(lattice: Lattice, timeline: Timeline) -> Array:
    """Returns which sequences are in doubt."""
    problem, sequences = timeline.problem, timeline.sequences
    assert problem.log_likelihood is not None and problem.log_partition is not None
    given = problem.tags[timeline.on_path(0)]
    tags = given.clip(0, problem.model.tag_count - 1)
    doubtful: Array = lattice.doubtful | (timeline.totals(tags != given) > 0)
    problem.log_likelihood[sequences] = log_likelihood = np.minimum(lattice.log_likelihood(tags), 0)
    problem.log_partition[sequences] = lattice.log_partition
    if not problem.needs_backward:
        return doubtful

    marginals = _marginals(lattice, timeline)
    positions = np.arange(len(tags))
    weights = np.where(
        ~doubtful & (log_likelihood > -np.inf), 1 if problem.weights is None else problem.weights[sequences], 0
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
    return doubtful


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
