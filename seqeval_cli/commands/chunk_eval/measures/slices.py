"""Scores by the length of a chunk, and by whether training saw its string."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from seqeval_cli.chunks.counts import LENGTHS, Counts, Scores
from seqeval_cli.chunks.matching import tally
from seqeval_cli.commands.chunk_eval.measures import Measure
from seqeval_cli.commands.chunk_eval.measures.records import Slices
from seqeval_cli.commands.chunk_eval.options import ChunkEvalSettings
from seqeval_cli.commands.chunk_eval.results import ChunkEvalResult
from seqeval_cli.commands.chunk_eval.scored_batch import ScoredBatch
from seqeval_cli.errors import option
from seqeval_cli.sequences import Array

FAMILIARITY = ("seen", "unseen")


@dataclass(frozen=True)
class ByLength(Measure):
    """The counts of exact matches, with a chunk's length in place of its type."""

    counts: Counts = field(default_factory=Counts)

    @classmethod
    def of(cls, scored: ScoredBatch) -> Self:
        lengths = map(scored.frame.lengths, scored.exact_in_text.values())
        return cls(_sliced(scored, LENGTHS, *(np.minimum(own, len(LENGTHS)) - 1 for own in lengths)))

    def keys(self, result: ChunkEvalResult, options: ChunkEvalSettings) -> Mapping[str, object]:
        return {"slices": replace(result.slices or Slices(), length=_slice_scores(LENGTHS, self.counts))}


@dataclass(frozen=True)
class ByFamiliarity(Measure):
    """The counts of exact matches, by whether a chunk's string is a chunk in the training data."""

    needs_strings = True

    counts: Counts = field(default_factory=Counts)

    @classmethod
    def of(cls, scored: ScoredBatch) -> Self:
        def unseen(role: str) -> Array:
            # A set, since Arrow would hash all the training data again for each batch.
            keys = scored.frame.keys(scored.exact_in_text[role], role, option("train")).dictionary_encode()
            seen = map(scored.trained.__contains__, keys.dictionary.to_numpy(zero_copy_only=False))
            return np.where(np.fromiter(seen, bool, len(keys.dictionary))[keys.indices.to_numpy()], 0, 1)

        return cls(_sliced(scored, FAMILIARITY, unseen("gold"), unseen("pred")))

    def keys(self, result: ChunkEvalResult, options: ChunkEvalSettings) -> Mapping[str, object]:
        return {"slices": replace(result.slices or Slices(), train=_slice_scores(FAMILIARITY, self.counts))}


def _sliced(scored: ScoredBatch, names: Sequence[str], gold: Array, pred: Array) -> Counts:
    """Count by slice, given each chunk's index into `names`. A right chunk is in the slice of its gold chunk."""
    right, pred = scored.right, pred.copy()
    pred[right.pred] = gold[right.gold]  # strings that are equal may differ in their white space

    def by_name(slices: Array, worth: int = 1) -> dict[str, int]:
        return {names[number]: worth * count for number, count in tally(slices, len(names)).items()}

    return Counts(gold=by_name(gold), pred=by_name(pred), halves=by_name(gold[right.gold], worth=2))


def _slice_scores(names: Sequence[str], counts: Counts) -> dict[str, Scores]:
    sides = counts.gold, counts.pred, counts.halves
    return {name: Scores.of(*(side.get(name, 0) for side in sides)) for name in names}
