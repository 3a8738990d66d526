"""From the final counts to ratios. Each is one division of exact numbers, so a gate that is just met passes."""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from seqeval_cli.chunks.counts import Counts
from seqeval_cli.records import NULLABLE, Record

_NUMBER = re.compile("([0-9]+)")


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
        return cls(gold, pred, correct, ratio(halves, 2 * pred), ratio(halves, 2 * gold), ratio(halves, gold + pred))


@dataclass(frozen=True)
class Average(Record):
    precision: float
    recall: float
    f1: float


@dataclass(frozen=True)
class Change(Record):
    f1: float  # the baseline's
    delta: float  # pred − baseline


@dataclass(frozen=True)
class Dropped(Record):
    gold: int
    pred: int


@dataclass(frozen=True)
class Figures(Record):
    """The scores of a whole input, or of one group."""

    sequences: int
    tokens: int | None = field(metadata=NULLABLE)  # spans may come without any
    accuracy: float | None = field(metadata=NULLABLE)  # of tags on the same tokens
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


def ratio(part: int, whole: int) -> float:
    return part / whole if whole else 0.0


def mean_ratio(parts: Sequence[int], wholes: Sequence[int], count: int) -> float:
    """The sum of the ratios over `count`. Over a common denominator, it too is one division."""
    common = math.lcm(*filter(None, wholes))
    return ratio(
        sum([part * (common // whole) for part, whole in zip(parts, wholes, strict=True) if part]), common * count
    )


def in_order(names: Iterable[str]) -> list[str]:
    """Each once, alphabetically, but with 2 before 10."""
    distinct = list(set(names))
    parts = _NUMBER.split("\ud800".join(distinct).casefold())  # all at once, apart by what no text has
    parts[1::2] = [number.zfill(20) for number in parts[1::2]]
    return [name for _, name in sorted(zip("".join(parts).split("\ud800"), distinct, strict=False))]


def figures(counts: Counts, listed: Iterable[str] = (), strict: bool = False) -> Figures:
    names = in_order([*counts.gold, *counts.pred, *listed])
    gold, pred, halves = ([side.get(name, 0) for name in names] for side in (counts.gold, counts.pred, counts.halves))
    wholes = [2 * one for one in pred], [2 * one for one in gold], list(map(int.__add__, gold, pred))
    weighted = list(map(int.__mul__, halves, gold))
    return Figures(
        sequences=counts.sequences,
        tokens=None if counts.untokenised else counts.tokens,
        accuracy=None if counts.untagged else ratio(counts.right_tags, counts.tokens),
        **vars(Scores.of(sum(gold), sum(pred), sum(halves))),
        macro=Average(*[mean_ratio(halves, own, len(names)) for own in wholes]),
        weighted=Average(*[mean_ratio(weighted, own, sum(gold)) for own in wholes]),
        types=dict(zip(names, map(Scores.of, gold, pred, halves), strict=True)),
        dropped=Dropped(counts.dropped_gold, counts.dropped_pred) if strict else None,
    )
