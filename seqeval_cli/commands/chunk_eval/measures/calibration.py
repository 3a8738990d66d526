"""How far the scores of spans are probabilities, and F1 at each threshold."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from seqeval_cli.chunks.counts import ratio
from seqeval_cli.chunks.matching import equal
from seqeval_cli.commands.chunk_eval.measures import Measure
from seqeval_cli.commands.chunk_eval.measures.records import Bin, Calibration, CurvePoint
from seqeval_cli.commands.chunk_eval.options import ChunkEvalSettings
from seqeval_cli.commands.chunk_eval.results import ChunkEvalResult
from seqeval_cli.commands.chunk_eval.scored_batch import ScoredBatch, scores_of
from seqeval_cli.errors import InputError, option
from seqeval_cli.sequences import Array, owners

_THRESHOLDS = np.arange(100) / 100
_BINS = 10


@dataclass(frozen=True, eq=False)
class ByScore(Measure):
    """The predicted chunks by the highest threshold that they reach, which shows how far scores are probabilities."""

    gold: int = 0
    levels: Array | None = None  # [chunks, the sum of their scores, right chunks; thresholds]

    @classmethod
    def of(cls, scored: ScoredBatch) -> Self:
        sides, needed_by = scored.unthresholded, option("calibration", True)
        gold, pred, scores = sides["gold"].chunks, sides["pred"].chunks, scores_of(sides["pred"], "pred", needed_by)
        lists = scored.batch.spans.get("pred")  # as written, since of equal spans only the highest score is left
        if lists and (written := lists.spans.scores) is not None and (outside := (written < 0) | (written > 1)).any():
            message = f"A span has the score {written[outside][0]}, and {needed_by} takes probabilities from 0 to 1."
            raise InputError(message, role="pred", sequence=int(owners(lists.offsets, np.flatnonzero(outside))[0]))
        levels, size = _THRESHOLDS.searchsorted(scores, side="right") - 1, len(_THRESHOLDS)
        counted = (levels, None), (levels, scores), (levels[equal(gold, pred).pred], None)
        return cls(len(gold), np.array([np.bincount(own, weights, size) for own, weights in counted], np.float64))

    def keys(self, result: ChunkEvalResult, options: ChunkEvalSettings) -> Mapping[str, object]:
        if self.levels is None:
            return {}
        rows = self.levels.reshape(3, _BINS, -1).sum(axis=2).T.tolist()
        bins = [
            Bin(int(size), total / size, right / size) if size else Bin(0, None, None) for size, total, right in rows
        ]
        ece = sum(abs(total - right) for _, total, right in rows) / max(1, int(self.levels[0].sum()))
        kept, _, correct = self.levels[:, ::-1].cumsum(axis=1)[:, ::-1].astype(np.int64).tolist()
        curve = [
            CurvePoint(threshold, ratio(right, pred), ratio(right, self.gold), ratio(2 * right, self.gold + pred))
            for threshold, pred, right in zip(_THRESHOLDS.tolist(), kept, correct, strict=True)
        ]
        return {"calibration": Calibration(bins, ece, curve, max(curve, key=lambda point: point.f1))}
