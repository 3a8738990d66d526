"""From the final counts to ratios. Each is one division of exact numbers, so a gate that is just met passes."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from fractions import Fraction

from seqeval_cli.chunks.counts import Counts
from seqeval_cli.records import Record


@dataclass(frozen=True)
class Scores(Record):
    gold: int
    pred: int
    correct: float  # whole, unless matching is partial
    precision: float
    recall: float
    f1: float

    @classmethod
    def of(cls, gold: int, pred: int, halves: int) -> "Scores":
        correct = halves / 2 if halves % 2 else halves // 2
        return cls(gold, pred, correct, *map(float, _ratios(gold, pred, halves)))


@dataclass(frozen=True)
class Average(Record):
    precision: float
    recall: float
    f1: float


@dataclass(frozen=True)
class Dropped(Record):
    gold: int
    pred: int


@dataclass(frozen=True)
class Figures(Record):
    """The scores of a whole input, or of one group."""

    sequences: int
    tokens: int
    accuracy: float
    gold: int
    pred: int
    correct: float
    precision: float
    recall: float
    f1: float
    macro: Average
    weighted: Average
    types: dict[str, Scores]
    dropped: Dropped | None


def _ratio(part: int | Fraction, whole: int) -> Fraction:
    return Fraction(part, whole) if whole else Fraction(0)


def _ratios(gold: int, pred: int, halves: int) -> tuple[Fraction, Fraction, Fraction]:
    return _ratio(halves, 2 * pred), _ratio(halves, 2 * gold), _ratio(halves, gold + pred)


def _average(ratios: Sequence[tuple[Fraction, Fraction, Fraction]], weights: Sequence[int]) -> Average:
    sums = (sum(weight * row[column] for row, weight in zip(ratios, weights, strict=True)) for column in range(3))
    return Average(*(float(_ratio(total, sum(weights))) for total in sums))


def in_order(names: Iterable[str]) -> list[str]:
    """Each once, alphabetically, but with 2 before 10."""
    return sorted(set(names), key=lambda name: (re.sub(r"[0-9]+", lambda run: run[0].zfill(20), name.casefold()), name))


def figures(counts: Counts, listed: Iterable[str] = (), strict: bool = False) -> Figures:
    sides = (counts.gold, counts.pred, counts.halves)
    rows = {name: [side.get(name, 0) for side in sides] for name in in_order([*counts.gold, *counts.pred, *listed])}
    ratios = [_ratios(*row) for row in rows.values()]
    return Figures(
        sequences=counts.sequences,
        tokens=counts.tokens,
        accuracy=float(_ratio(counts.right_tags, counts.tokens)),
        **vars(Scores.of(*(sum(side.values()) for side in sides))),
        macro=_average(ratios, [1] * len(rows)),
        weighted=_average(ratios, [gold for gold, _, _ in rows.values()]),
        types={name: Scores.of(*row) for name, row in rows.items()},
        dropped=Dropped(counts.dropped_gold, counts.dropped_pred) if strict else None,
    )
