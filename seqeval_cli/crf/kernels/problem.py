"""What every kernel is given: the inputs, and an array to fill for each result that is wanted."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

import numpy as np

from seqeval_cli.chunks.schemes import TagTable
from seqeval_cli.crf.model import Model
from seqeval_cli.errors import InputError, option
from seqeval_cli.sequences import Array, Indices, Sequences, error_at

# "paths" finds the best paths; "posterior" runs forward, and backward if anything needs it.
Stage: TypeAlias = Literal["paths", "posterior"]
# Runs a stage, fast or exact, on some sequences, longest first, and returns those that it cannot vouch for.
Run: TypeAlias = Callable[[Stage, bool, Indices], Indices]
_FLOATS = np.dtype(np.float32), np.dtype(np.float64)


@dataclass(eq=False)
class Problem:
    model: Model
    emissions: Array  # [tokens, K], in the type to compute in
    offsets: Indices
    lengths: Indices
    ranks: int = 1  # paths per sequence
    # int32 [tokens × ranks]: gold, or the paths found. Those of a sequence lie end to end from its offset × ranks.
    tags: Array = field(default_factory=lambda: np.empty(0, np.int32))
    weights: Array | None = None
    chunk_table: TagTable | None = None

    path_scores: Array | None = None  # [sequences, ranks]
    path_losses: Array | None = None  # [sequences, ranks]: how far behind the best; inf where there is no such path

    log_likelihood: Array | None = None  # [sequences], of the first path in `tags`
    log_partition: Array | None = None  # [sequences]
    entropy: Array | None = None  # [sequences]
    marginals: Array | None = None  # like emissions
    grad_emissions: Array | None = None  # like emissions
    grad_transitions: Array | None = None  # [K + 2, K], added to
    confidence: Array | None = None  # like tags
    chunk_probability: Array | None = None  # [tokens], at the first token of each chunk

    @classmethod
    def of(cls, model: Model, emissions: Sequences) -> "Problem":
        """Checks everything that the kernels use to compute an address, but for the tags."""
        values, offsets = emissions.values, plain(emissions.offsets, np.int64)
        if values.dtype not in _FLOATS or values.shape[1:] != (model.tag_count,):
            raise InputError(
                f"The emissions are {values.dtype} {list(values.shape)}, for a model of {model.tag_count} tags.",
                "They need a row per token and a column per tag, in float32 or float64.",
                role="emissions",
            )
        spanning = offsets.ndim == 1 and len(offsets) and offsets[0] == 0 and offsets[-1] == len(values)
        if not spanning or np.count_nonzero(offsets[1:] < offsets[:-1]):
            raise InputError(
                f"The offsets do not rise from 0 to {len(values):,}, the number of tokens.", role="emissions"
            )
        return cls(model, plain(values, values.dtype), offsets, offsets[1:] - offsets[:-1])

    @property
    def stages(self) -> list[Stage]:
        paths: list[Stage] = [] if self.path_scores is None else ["paths"]
        return paths if self.log_partition is None else [*paths, "posterior"]

    @property
    def needs_backward(self) -> bool:
        outputs = self.entropy, self.marginals, self.grad_emissions, self.grad_transitions, self.chunk_probability
        return any(output is not None for output in outputs)

    def longest_first(self) -> Indices:
        """The sequences that have tokens. Neighbours in this order run side by side and end at about the same step."""
        key = -self.lengths
        if len(key) > 256:  # 8 and 16 bits get a radix sort
            key -= key.min()
            key = key.astype(np.min_scalar_type(key.max()))
        return key.argsort(kind="stable")[: np.count_nonzero(self.lengths)]


def plain(array: Array, dtype: np.dtype[Any] | type) -> Array:
    """Contiguous and aligned, as the kernels read it."""
    array = np.asarray(array, dtype, order="C")
    return array if array.flags.aligned else array.copy()


def path_limit(top_k: int, tag_count: int, length: int) -> int:
    """No more than `top_k`, nor than the paths that a sequence of this length has."""
    return int(min(top_k, tag_count ** min(length, 64)))


def require_known_tags(tags: Array, problem: Problem) -> None:
    tag_count = problem.model.tag_count
    unknown = tags.astype(np.uint64) >= tag_count  # negative ones wrap to the top
    if np.count_nonzero(unknown):
        position = int(unknown.argmax())
        raise error_at(
            problem.offsets,
            position,
            "gold",
            f"The gold id is {tags[position]}, but the emissions' {tag_count} tags are 0 to {tag_count - 1}.",
            f"If it marks padding, give it as {option('ignore_id')}.",
        )


def require_scores(problem: Problem) -> None:
    if not problem.emissions.max(initial=0) < np.inf:
        position, tag = divmod(int((problem.emissions < np.inf).argmin()), problem.model.tag_count)
        found = "NaN" if np.isnan(problem.emissions[position, tag]) else "+inf"
        raise error_at(
            problem.offsets,
            position,
            "emissions",
            f"The emission of tag {tag} is {found}.",
            "Emissions must be finite, or -inf to forbid a tag. "
            f"If this is padding, give {option('lengths')} or {option('mask')}.",
        )
