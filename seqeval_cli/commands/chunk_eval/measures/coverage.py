"""How much of gold the prediction covers, whatever its types: what a team that redacts text gates on."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from seqeval_cli.chunks.counts import in_order, ratio
from seqeval_cli.chunks.cover import Cover, Sizes
from seqeval_cli.chunks.matching import distinct_keys
from seqeval_cli.commands.chunk_eval.measures import Measure
from seqeval_cli.commands.chunk_eval.measures.records import Coverage, TypeCoverage
from seqeval_cli.commands.chunk_eval.options import ChunkEvalSettings
from seqeval_cli.commands.chunk_eval.results import ChunkEvalResult
from seqeval_cli.commands.chunk_eval.scored_batch import ScoredBatch
from seqeval_cli.records import Sum
from seqeval_cli.sequences import Array

_ALL = ""  # in place of a type, which is never empty


@dataclass(frozen=True)
class Sums(Sum):
    """Each sum by its type and its name, for the whole input and for each group."""

    overall: dict[str, dict[str, int]] = field(default_factory=dict)
    by_group: dict[str, dict[str, dict[str, int]]] = field(default_factory=dict)

    @classmethod
    def of(cls, sizes: Sizes, groups: tuple[Array, list[str]] | None) -> "Sums":
        (overall,) = _summed(sizes, np.zeros(len(sizes.by_sequence["pred"]), np.int64), 1)
        if groups is None:
            return cls(overall)
        group_of, names = groups
        return cls(overall, dict(zip(names, _summed(sizes, group_of.astype(np.int64), len(names)), strict=True)))


def _summed(sizes: Sizes, group_of: Array, groups: int) -> list[dict[str, dict[str, int]]]:
    def rows(columns: Mapping[str, Array], keys: Array, count: int) -> list[dict[str, int]]:
        sums = [np.bincount(keys, own, count).astype(np.int64).tolist() for own in columns.values()]
        return [dict(zip(columns, row, strict=True)) for row in zip(*sums, strict=True)]

    found = [{_ALL: row} for row in rows(sizes.by_sequence, group_of, groups)]
    types, keys = sizes.gold.names, group_of.take(sizes.gold.sequences) * len(sizes.gold.names) + sizes.gold.types
    cells, keys = distinct_keys(keys, groups * len(types))
    for cell, row in zip(cells.tolist(), rows(sizes.by_piece, keys, len(cells)), strict=True):
        found[cell // len(types)][types[cell % len(types)]] = row
    return found


@dataclass(frozen=True)
class Covered(Measure):
    """Whether the strings of all tokens are known shows only at the end, so chunks of tokens are sized both ways."""

    needs_strings = per_group = True

    in_characters: Sums = field(default_factory=Sums)
    in_tokens: Sums = field(default_factory=Sums)
    unspelled: int = 0  # sequences of tokens whose strings are unknown

    @classmethod
    def of(cls, scored: ScoredBatch) -> Self:
        def sums(cover: Cover) -> Sums:
            return Sums.of(cover.sizes(), scored.groups)

        cover = scored.cover
        if scored.frame.unit == "chars":
            return cls(sums(cover))
        if scored.frame.text.tokens is None:
            return cls(Sums(), sums(cover), len(scored.batch))
        return cls(sums(cover), sums(cover.in_tokens()))

    @property
    def _sums(self) -> Sums:
        return self.in_tokens if self.unspelled else self.in_characters

    def keys(self, result: ChunkEvalResult, options: ChunkEvalSettings) -> Mapping[str, object]:
        return _figures(self._sums.overall)

    def group_keys(self, group: str) -> Mapping[str, object]:
        return _figures(self._sums.by_group[group])


def _figures(sums: Mapping[str, Mapping[str, int]]) -> dict[str, Coverage]:
    names = ("pred", "gold", "covered", "leaked", "clean", "sequences")
    pred, gold, covered, leaked, clean, sequences = (sums.get(_ALL, {}).get(name, 0) for name in names)
    types = {
        name: TypeCoverage(ratio(sums[name]["covered"], sums[name]["gold"]), sums[name]["leaked"])
        for name in in_order(sums.keys() - {_ALL})
    }
    return {"coverage": Coverage(ratio(covered, pred), ratio(covered, gold), leaked, ratio(clean, sequences), types)}
