"""How likely the gold tags are, and the gradients of their loss."""

from dataclasses import dataclass

import numpy as np

from seqeval_cli.chunks.schemes import TagTable
from seqeval_cli.crf.chunks import ask_for_chunks, likely_chunks
from seqeval_cli.crf.kernels import solve
from seqeval_cli.crf.kernels.problem import Problem, plain, require_known_tags
from seqeval_cli.crf.model import Model
from seqeval_cli.devices import Device
from seqeval_cli.errors import InputError
from seqeval_cli.sequences import Array, Sequences, Spans


@dataclass(frozen=True, eq=False)
class Likelihoods:
    log_likelihood: Array  # [sequences]; -inf where gold is impossible
    log_partition: Array  # [sequences]; -inf where no path exists
    marginals: Array | None  # [tokens, K]; zeros where no path exists
    grad_emissions: Array | None  # [tokens, K]
    grad_transitions: Array | None  # [K + 2, K]: start, end, then [from, to]
    chunks: Spans | None  # gold's


def score(
    model: Model,
    emissions: Sequences,
    gold: Array,
    device: Device,
    *,
    weights: Array | None = None,
    marginals: bool = False,
    grad_emissions: bool = False,
    grad_transitions: bool = False,
    chunks: TagTable | None = None,
) -> Likelihoods:
    """The gradients are those of Σ weight × nll, to which impossible sequences add nothing."""
    problem = Problem.of(model, emissions)
    problem.tags = gold_ids(gold, problem)
    problem.weights = None if weights is None else _weights(weights, len(emissions))
    problem.log_likelihood, problem.log_partition = np.zeros(len(emissions)), np.zeros(len(emissions))
    if marginals:
        problem.marginals = np.empty_like(problem.emissions)
    if grad_emissions:
        problem.grad_emissions = np.empty_like(problem.emissions)
    if grad_transitions:
        problem.grad_transitions = np.zeros((model.tag_count + 2, model.tag_count))
    if chunks is not None:
        ask_for_chunks(problem, chunks)
    solve(problem, device)
    return Likelihoods(
        problem.log_likelihood,
        problem.log_partition,
        problem.marginals,
        problem.grad_emissions,
        problem.grad_transitions,
        None if chunks is None else likely_chunks(problem, problem.tags, "gold"),
    )


def gold_ids(gold: Array, problem: Problem) -> Array:
    if gold.shape != (len(problem.emissions),) or (gold.size and gold.dtype.kind not in "iu"):
        raise InputError(
            f"Gold is {gold.dtype} {list(gold.shape)}, for {len(problem.emissions):,} tokens.",
            "It needs an integer id per token.",
            role="gold",
        )
    if not np.can_cast(gold.dtype, np.int32):  # the kernels check ids, but narrowing could wrap one into range
        require_known_tags(gold, problem)
    return plain(gold, np.int32)


def _weights(weights: Array, sequences: int) -> Array:
    weights = plain(weights, np.float64)
    if weights.shape != (sequences,):
        raise InputError(
            f"The weights are {list(weights.shape)}, for {sequences:,} sequences.",
            "Give one per sequence.",
            role="weights",
        )
    if not np.isfinite(weights).all():
        first = int(np.isfinite(weights).argmin())
        raise InputError(f"The weight is {weights[first]}.", "Weights must be finite.", role="weights", sequence=first)
    return weights
