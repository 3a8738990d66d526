"""The best paths, and how sure the model is of them."""

from dataclasses import dataclass

import numpy as np

from seqeval_cli.chunks.schemes import TagTable
from seqeval_cli.crf.chunks import ask_for_chunks, likely_chunks
from seqeval_cli.crf.kernels import solve
from seqeval_cli.crf.kernels.problem import Problem, path_limit
from seqeval_cli.crf.model import Model
from seqeval_cli.devices import Device
from seqeval_cli.errors import InputError, option
from seqeval_cli.sequences import Array, Sequences, Spans, offsets_of


@dataclass(frozen=True, eq=False)
class Decoded:
    """An entry per path: by sequence, then best first."""

    paths: Sequences
    score: Array
    sequence: Array
    rank: Array
    log_probability: Array | None = None
    entropy: Array | None = None  # of all the sequence's paths, in nats
    confidence: Array | None = None  # aligned with paths.values
    marginals: Array | None = None  # [tokens, K]
    chunks: Spans | None = None

    @property
    def probability(self) -> Array | None:
        return None if self.log_probability is None else np.exp(self.log_probability)


def decode(
    model: Model,
    emissions: Sequences,
    device: Device,
    *,
    top_k: int | None = None,
    confidence: bool = False,
    marginals: bool = False,
    chunks: TagTable | None = None,
) -> Decoded:
    """Equal scores go to the lowest last tag, then the lowest tag at each step back."""
    if top_k is not None and top_k < 1:
        raise InputError(f"{option('top_k')} is {top_k}.", "It must be at least 1.")
    problem = Problem.of(model, emissions)
    count, (tokens, tag_count) = len(emissions), problem.emissions.shape
    ranks = path_limit(top_k, tag_count, int(problem.lengths.max(initial=0))) if top_k else 1
    problem.ranks, problem.tags = ranks, np.empty(tokens * ranks, np.int32)
    problem.path_scores, problem.path_losses = np.zeros((count, ranks)), np.zeros((count, ranks))
    if ranks > 1:
        problem.path_losses[:, 1:] = np.inf  # an empty sequence has one path, and no kernel sees it
    if confidence or marginals or chunks is not None:
        problem.log_likelihood, problem.log_partition = np.zeros((2, count))
    if marginals:
        problem.marginals = np.empty_like(problem.emissions)
    if confidence:
        problem.entropy, problem.confidence = np.zeros(count), np.empty(tokens * ranks, problem.emissions.dtype)
    if chunks is not None:
        ask_for_chunks(problem, chunks)
    solve(problem, device)

    found = problem.path_losses < np.inf
    if np.count_nonzero(found[:, 0]) < count:
        raise InputError(
            "No path is legal: every one has a score of -inf.",
            "Check the -inf among the emissions and transitions, "
            f"and that {option('constrain', True)} has the right {option('scheme')}.",
            role="emissions",
            sequence=int(found[:, 0].argmin()),
        )
    if ranks == 1:
        sequence, rank, offsets = np.arange(count), np.zeros(count, np.int64), problem.offsets
    else:
        sequence, rank = np.nonzero(found)
        offsets = offsets_of(problem.lengths[sequence])
    listed, log_probability = slice(None) if ranks == 1 else found.ravel(), None
    if confidence and problem.log_likelihood is not None:
        log_probability = (problem.log_likelihood[:, None] - problem.path_losses).ravel()[listed]
    return Decoded(
        Sequences(_of_paths(problem.tags, found, problem), offsets, emissions.names),
        problem.path_scores.ravel()[listed],
        sequence,
        rank,
        log_probability,
        entropy=None if problem.entropy is None else problem.entropy[sequence],
        confidence=None if problem.confidence is None else _of_paths(problem.confidence, found, problem),
        marginals=problem.marginals,
        chunks=None if chunks is None else likely_chunks(problem, _best_paths(problem), "emissions"),
    )


def _of_paths(values: Array, wanted: Array, problem: Problem) -> Array:
    """Per-token values, less those of the [sequence, rank] pairs that are not `wanted`."""
    if np.count_nonzero(wanted) == wanted.size:
        return values
    return np.asarray(values[np.repeat(wanted.ravel(), np.repeat(problem.lengths, problem.ranks))])


def _best_paths(problem: Problem) -> Array:
    return _of_paths(problem.tags, np.tile(np.arange(problem.ranks) == 0, len(problem.lengths)), problem)
