"""Counts as seqeval's ratios: its order of operations, so that the last digit agrees, and its rules for 0 / 0."""

import math
import sys
import warnings
from collections.abc import Collection
from typing import Any

import numpy as np

from seqeval_cli.errors import InputError, stack_level
from seqeval_cli.metrics.reading import ChunkCounts

AVERAGES = (None, "micro", "macro", "weighted")
ALL_RATIOS = ("precision", "recall", "f-score")


class UndefinedMetricWarning(UserWarning):
    """A ratio is 0 / 0."""


def averaged(
    rows: Collection[ChunkCounts],
    average: str | None,
    zero_division: Any,
    warn_for: Collection[str] = ALL_RATIOS,
    beta: float = 1,
) -> tuple[Any, ...]:
    """Precision, recall, F and the number of gold chunks: arrays by type where `average` is None, or else numbers."""
    if beta < 0:
        raise InputError("beta should be >=0 in the F-beta score.")
    if average not in AVERAGES:
        raise InputError(f"average has to be one of {AVERAGES}.")
    if average == "micro":
        rows = [ChunkCounts(*map(sum, zip((0, 0, 0), *rows, strict=True)))]
    if zero_division == "warn":
        _warn_of_zeros(rows, warn_for)
    undefined, square = 0.0 if zero_division in ("warn", 0) else 1.0, beta**2
    precision = [row.correct / row.pred if row.pred else undefined for row in rows]
    recall = [row.correct / row.gold if row.gold else undefined for row in rows]
    f_score = [
        r if beta == math.inf else (1 + square) * p * r / (square * p + r or 1)
        for p, r in zip(precision, recall, strict=True)
    ]
    ratios, gold = (precision, recall, f_score), [row.gold for row in rows]
    if average is None:
        return *(np.array(one, np.float64) for one in ratios), np.array(gold, np.int64 if rows else np.int32)
    support = np.int64(sum(gold)) if rows else 0
    if average == "micro":
        return *(np.float64(one[0]) for one in ratios), support
    if average == "weighted" and not support:
        return 0.0 if rows else undefined, undefined, 0.0 if rows else undefined, support
    return *(np.average(one, weights=gold if average == "weighted" else None) for one in ratios), support


def _warn_of_zeros(rows: Collection[ChunkCounts], warn_for: Collection[str]) -> None:
    """In scikit-learn's words and, where that has been imported, its category: callers filter by both."""
    with_f = "and F-score are" if "f-score" in warn_for else "is"
    found = []
    if "precision" in warn_for and not all(row.pred for row in rows):
        found.append((f"Precision {with_f}", "predicted"))
    if "recall" in warn_for and not all(row.gold for row in rows):
        found.append((f"Recall {with_f}", "true"))
    if warn_for == ("f-score",) and not all(map(any, rows)):
        found.append(("F-score is", "true nor predicted"))
    for subject, lacking in found:
        where = "due to" if len(rows) == 1 else "in labels with"
        warnings.warn(
            f"{subject} ill-defined and being set to 0.0 {where} no {lacking} samples. "
            "Use `zero_division` parameter to control this behavior.",
            getattr(sys.modules.get("sklearn.exceptions"), "UndefinedMetricWarning", UndefinedMetricWarning),
            stacklevel=stack_level(),
        )
