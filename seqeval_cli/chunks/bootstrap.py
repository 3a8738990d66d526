"""Resampling sequences, without keeping them.

F1 is a ratio of two sums over sequences, so all that matters of a sequence is its share of each. Few such rows are
distinct; how often each occurs adds across batches, and a resample is one multinomial draw over them.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from seqeval_cli.errors import option, warn
from seqeval_cli.sequences import Array

_FEW_SEQUENCES, _FEW_DRAWS = 10, 40
_BLOCK = 1 << 18  # entries drawn at once


@dataclass(frozen=True, eq=False)
class Frequencies:
    """Distinct rows, sorted, so that the table is the same however the input was cut."""

    columns: Array  # [numerator and denominator, and then the baseline's; rows]
    counts: Array  # [rows]

    @classmethod
    def of(cls, columns: Sequence[Array] | Array, counts: Array | None = None) -> "Frequencies":
        table = np.asarray(columns, np.int64)
        narrow = table.astype(np.min_scalar_type(table.max(initial=0)))  # NumPy radix-sorts 8 and 16 bits
        order = np.lexsort(narrow)
        narrow = narrow.take(order, axis=1)
        new = np.ones(len(order), bool)
        new[1:] = (narrow[:, 1:] != narrow[:, :-1]).any(axis=0)
        firsts = np.flatnonzero(new)
        counts = np.ones(len(order), np.int64) if counts is None else counts.take(order)
        return cls(narrow[:, firsts].astype(np.int64), np.add.reduceat(counts, firsts))

    def __add__(self, other: "Frequencies") -> "Frequencies":
        return Frequencies.of(np.hstack([self.columns, other.columns]), np.hstack([self.counts, other.counts]))


def warn_if_few(sequences: int, draws: int) -> None:
    if sequences < _FEW_SEQUENCES:
        warn(f"Resampling needs many sequences, and there are {sequences}: do not trust its interval or p-value.")
    if draws < _FEW_DRAWS:
        warn(f"{option('bootstrap', draws)} is too few for a 95% interval; 1,000 is usual.")


def _resampled_f1(table: Frequencies, draws: int, seed: int) -> Array:
    """[draws, predictions]"""
    generator = np.random.default_rng(seed)
    sequences = int(table.counts.sum())
    block = max(1, _BLOCK // len(table.counts))
    sums = np.vstack(
        [
            generator.multinomial(sequences, table.counts / sequences, min(block, draws - done)) @ table.columns.T
            for done in range(0, draws, block)
        ]
    )
    return np.asarray(sums[:, 0::2] / np.maximum(sums[:, 1::2], 1))


def _middle_95(values: Array) -> tuple[float, float]:
    """The 2.5th and 97.5th percentiles. np.percentile gives the same, but first imports numpy.ma."""
    low, high = np.interp(np.array([0.025, 0.975]) * (len(values) - 1), np.arange(len(values)), np.sort(values))
    return float(low), float(high)


def interval(table: Frequencies, draws: int, seed: int) -> tuple[float, float]:
    """The 95% percentile interval of F1. A baseline's columns do not change it."""
    return _middle_95(_resampled_f1(Frequencies.of(table.columns[:2], table.counts), draws, seed)[:, 0])


def paired_test(table: Frequencies, draws: int, seed: int) -> tuple[float, float, float]:
    """The 95% interval of F1 less the baseline's, both on the same resamples, and the two-sided p-value."""
    scores = _resampled_f1(table, draws, seed)
    deltas = scores[:, 0] - scores[:, 1]
    beyond_zero = min(int(np.count_nonzero(deltas <= 0)), int(np.count_nonzero(deltas >= 0)))
    return *_middle_95(deltas), min(1.0, 2 * (beyond_zero + 1) / (draws + 1))  # finitely many draws never show p = 0
