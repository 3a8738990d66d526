"""The base of the measures that are sums over sequences."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from seqeval_cli.commands.chunk_eval.measures import Measure
from seqeval_cli.commands.chunk_eval.options import ChunkEvalSettings
from seqeval_cli.commands.chunk_eval.results import ChunkEvalResult
from seqeval_cli.commands.chunk_eval.scored_batch import ScoredBatch
from seqeval_cli.sequences import Array


@dataclass(frozen=True)
class Tally(Measure):
    """A measure made of numbers that each sequence has. It gives `count` and `figures`, and they are summed for it."""

    sums: dict[str, int] = field(default_factory=dict)
    by_group: dict[str, dict[str, int]] = field(default_factory=dict)  # by the name of the sum, and then by group

    @staticmethod
    def count(scored: ScoredBatch) -> Mapping[str, Array]:
        """Give each sum's whole number for every sequence."""
        raise NotImplementedError

    @staticmethod
    def figures(sums: Mapping[str, int]) -> Mapping[str, object]:
        """Make the JSON keys, of the whole input or of one group."""
        raise NotImplementedError

    @classmethod
    def of(cls, scored: ScoredBatch) -> Self:
        counts, by_group = cls.count(scored), {}
        if cls.per_group and scored.groups:
            group_of, names = scored.groups
            for name, own in counts.items():
                by_group[name] = dict(zip(names, np.bincount(group_of, own).astype(np.int64).tolist(), strict=True))
        return cls({name: int(own.sum()) for name, own in counts.items()}, by_group)

    def keys(self, result: ChunkEvalResult, options: ChunkEvalSettings) -> Mapping[str, object]:
        return self.figures(self.sums)

    def group_keys(self, group: str) -> Mapping[str, object]:
        return self.figures({name: own[group] for name, own in self.by_group.items() if group in own})
