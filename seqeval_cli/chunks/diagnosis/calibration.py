"""How far the spans' scores can be taken as probabilities, and F1 at each threshold."""

from dataclasses import dataclass, field

import numpy as np

from seqeval_cli.chunks.scores import ratio
from seqeval_cli.records import NULLABLE, Record
from seqeval_cli.sequences import Array, Indices

_THRESHOLDS = np.arange(100) / 100
_BINS = 10


@dataclass(frozen=True)
class Bin(Record):
    count: int
    score: float | None = field(metadata=NULLABLE)  # the mean
    precision: float | None = field(metadata=NULLABLE)


@dataclass(frozen=True)
class CurvePoint(Record):
    threshold: float
    precision: float
    recall: float
    f1: float


@dataclass(frozen=True)
class Calibration(Record):
    bins: list[Bin]
    ece: float  # the expected calibration error
    curve: list[CurvePoint]
    best: CurvePoint


@dataclass(frozen=True, eq=False)
class ScoreCounts:
    """Predicted chunks, by the highest threshold that they reach."""

    gold: int
    pred: Array
    correct: Array
    sums: Array  # of their scores

    @classmethod
    def of(cls, gold: int, scores: Array, right: Indices) -> "ScoreCounts":
        levels, size = _THRESHOLDS.searchsorted(scores, side="right") - 1, len(_THRESHOLDS)
        sums = np.bincount(levels, scores, size).astype(np.float64)
        return cls(gold, np.bincount(levels, minlength=size), np.bincount(levels[right], minlength=size), sums)

    def __add__(self, other: "ScoreCounts") -> "ScoreCounts":
        return ScoreCounts(
            self.gold + other.gold, self.pred + other.pred, self.correct + other.correct, self.sums + other.sums
        )

    def calibration(self) -> Calibration:
        binned = (column.reshape(_BINS, -1).sum(axis=1).tolist() for column in (self.pred, self.sums, self.correct))
        rows = list(zip(*binned, strict=True))
        bins = [
            Bin(count, total / count, right / count) if count else Bin(0, None, None) for count, total, right in rows
        ]
        ece = sum(abs(total - right) for _, total, right in rows) / max(1, int(self.pred.sum()))
        kept, correct = (column[::-1].cumsum()[::-1].tolist() for column in (self.pred, self.correct))
        curve = [
            CurvePoint(threshold, ratio(right, pred), ratio(right, self.gold), ratio(2 * right, self.gold + pred))
            for threshold, pred, right in zip(_THRESHOLDS.tolist(), kept, correct, strict=True)
        ]
        return Calibration(bins, ece, curve, max(curve, key=lambda point: point.f1))
