"""Counts as seqeval's ratios: its order of operations, so that the last digit agrees, and its rules for 0 / 0."""

import sys
import warnings
from collections.abc import Collection
from typing import Any

import numpy as np

from seqeval_cli.errors import stack_level
from seqeval_cli.metrics.reading import ChunkCounts

AVERAGES = (None, "micro", "macro", "weighted")
MEASURES = ("precision", "recall", "f1-score")


class UndefinedMetricWarning(UserWarning):
    """A ratio is 0 / 0."""


def averaged(
    rows: Collection[ChunkCounts], average: str | None, zero_division: Any, measures: Collection[str]
) -> list[Any]:
    """Of these measures: an array by type where `average` is None, and otherwise a number."""
    if average == "micro":
        rows = [ChunkCounts(*map(sum, zip((0, 0, 0), *rows, strict=True)))]
    if zero_division == "warn":
        _warn_of_zeros(rows, measures)
    undefined = 0.0 if zero_division in ("warn", 0) else 1.0
    precision = [row.correct / row.pred if row.pred else undefined for row in rows]
    recall = [row.correct / row.gold if row.gold else undefined for row in rows]
    f1 = [2 * one * other / (one + other or 1) for one, other in zip(precision, recall, strict=True)]
    columns = dict(zip(MEASURES, (precision, recall, f1), strict=True))
    if average == "micro":
        return [np.float64(columns[name][0]) for name in measures]
    if average is None:
        return [np.array(columns[name], np.float64) for name in measures]
    weights = [row.gold for row in rows] if average == "weighted" else None
    if weights is not None and not any(weights):
        return [0.0 if rows and name != "recall" else undefined for name in measures]
    return [np.average(columns[name], weights=weights) for name in measures]


def _warn_of_zeros(rows: Collection[ChunkCounts], measures: Collection[str]) -> None:
    """In scikit-learn's words and, where that has been imported, its category: callers filter by both."""
    with_f1 = "and F-score are" if "f1-score" in measures else "is"
    found = []
    if "precision" in measures and not all(row.pred for row in rows):
        found.append((f"Precision {with_f1}", "predicted"))
    if "recall" in measures and not all(row.gold for row in rows):
        found.append((f"Recall {with_f1}", "true"))
    if len(measures) == 1 and "f1-score" in measures and not all(map(any, rows)):
        found.append(("F-score is", "true nor predicted"))
    for subject, lacking in found:
        where = "due to" if len(rows) == 1 else "in labels with"
        warnings.warn(
            f"{subject} ill-defined and being set to 0.0 {where} no {lacking} samples. "
            "Use `zero_division` parameter to control this behavior.",
            getattr(sys.modules.get("sklearn.exceptions"), "UndefinedMetricWarning", UndefinedMetricWarning),
            stacklevel=stack_level(),
        )
