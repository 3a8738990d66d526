"""F-beta, which follows from the counts that stand beside each F1."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import partial
from typing import TYPE_CHECKING, Self, cast

from seqeval_cli.chunks.counts import Scores, ratio
from seqeval_cli.commands.chunk_eval.measures import Measure
from seqeval_cli.commands.chunk_eval.options import ChunkEvalSettings
from seqeval_cli.commands.chunk_eval.results import ChunkEvalResult
from seqeval_cli.commands.chunk_eval.scored_batch import ScoredBatch

if TYPE_CHECKING:
    from seqeval_cli.chunks.groups import Groups


@dataclass(frozen=True)
class FBeta(Measure):
    needs_chunks = False

    @classmethod
    def of(cls, scored: ScoredBatch) -> Self:
        return cls()

    def keys(self, result: ChunkEvalResult, options: ChunkEvalSettings) -> Mapping[str, object]:
        # In whole numbers, so that this figure too is one division, and a gate that is just met passes.
        fbeta = partial(_fbeta, *(Fraction(repr(options.beta)) ** 2).as_integer_ratio())

        def added(scores: Mapping[str, Scores]) -> dict[str, Scores]:
            return {name: one.with_fbeta(fbeta) for name, one in scores.items()}

        if result.groups:
            cast("Groups", result.groups).fbeta = fbeta
        slices = result.slices and replace(result.slices, **{key: added(own) for key, own in result.slices.items()})
        return {
            "fbeta": fbeta(result.gold, result.pred, result.correct),
            "types": added(result.types),
            "slices": slices,
        }


def _fbeta(of_gold: int, of_pred: int, gold: int, pred: int, correct: float) -> float:
    """Compute F-beta from the counts, where the square of beta is `of_gold` over `of_pred`."""
    return ratio((of_gold + of_pred) * int(2 * correct), 2 * (of_gold * gold + of_pred * pred))
