"""Why a score is what it is: what changed since a baseline, slices of the chunks, and how far their scores hold.

All of it judges a chunk by exact match, on the host.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from seqeval_cli.chunks.counts import Counts
from seqeval_cli.chunks.from_tags import Chunks, tally
from seqeval_cli.chunks.matching import equal, unpaired
from seqeval_cli.chunks.scores import Scores, ratio
from seqeval_cli.records import NULLABLE, Record
from seqeval_cli.sequences import Array, Indices

CHANGES = {"fixed": "gold", "broken": "gold", "new_false": "pred", "gone_false": "baseline"}  # whose chunks they are
LENGTHS = ("1", "2", "3", "4+")
FAMILIARITY = ("seen", "unseen")
_THRESHOLDS = np.arange(100) / 100
_BINS = 10


def changed(gold: Chunks, pred: Chunks, baseline: Chunks) -> dict[str, Indices]:
    """For each of CHANGES, the indices of its chunks."""
    now, before = equal(gold, pred), equal(gold, baseline)
    found = np.zeros(len(gold), np.int8)
    found[now.gold] = 1
    found[before.gold] -= 1
    wrong_now, wrong_before = unpaired(pred, now.pred), unpaired(baseline, before.pred)
    still = equal(pred[wrong_now], baseline[wrong_before])
    return {
        "fixed": np.flatnonzero(found > 0),
        "broken": np.flatnonzero(found < 0),
        "new_false": np.delete(wrong_now, still.gold),
        "gone_false": np.delete(wrong_before, still.pred),
    }


def sliced(names: Sequence[str], gold: Array, pred: Array, right: Indices) -> Counts:
    """Counts by slice in place of type, given each chunk's index into `names`, and the gold chunks that are right."""

    def by_name(slices: Array, worth: int = 1) -> dict[str, int]:
        return {names[number]: worth * count for number, count in tally(slices, len(names)).items()}

    return Counts(gold=by_name(gold), pred=by_name(pred), halves=by_name(gold[right], worth=2))


def slice_scores(names: Sequence[str], counts: Counts) -> dict[str, Scores]:
    sides = counts.gold, counts.pred, counts.halves
    return {name: Scores.of(*(side.get(name, 0) for side in sides)) for name in names}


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
