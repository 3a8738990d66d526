"""Resample sequences without keeping them, and the runs of a model beside them.

F1 is a ratio of two sums over sequences, so all that matters of a sequence is its share of each. Few such rows are
distinct; how often each occurs adds across batches, and a resample is one multinomial draw over them.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from seqeval_cli.errors import option, warn
from seqeval_cli.sequences import Array

SIGNIFICANT = 0.05  # a p-value under this
_FEW_SEQUENCES, _FEW_DRAWS = 10, 40
_BLOCK = 1 << 18  # entries drawn at once
# That of three runs a side. With less, a second run would let nearly any fall pass, where one run lets none.
_LEAST_FREEDOM = 4


@dataclass(frozen=True, eq=False)
class Frequencies:
    """The distinct rows of counts, sorted, so that the table is the same however the input was cut."""

    columns: Array  # [a numerator and a denominator for each run, the baseline's last; rows]
    counts: Array  # [rows]

    @classmethod
    def of(cls, columns: Sequence[Array] | Array, counts: Array | None = None) -> "Frequencies":
        narrow = narrowed(columns)  # NumPy radix-sorts 8 and 16 bits
        order = np.lexsort(narrow)
        narrow = narrow.take(order, axis=1)
        new = np.ones(len(order), bool)
        new[1:] = (narrow[:, 1:] != narrow[:, :-1]).any(axis=0)
        firsts = np.flatnonzero(new)
        counts = np.ones(len(order), np.int64) if counts is None else counts.take(order)
        return cls(narrow[:, firsts], np.add.reduceat(counts, firsts))

    def __add__(self, other: "Frequencies") -> "Frequencies":
        return Frequencies.of(np.hstack([self.columns, other.columns]), np.hstack([self.counts, other.counts]))

    def by_ratio(self) -> dict[str, "Frequencies"]:
        """Make the tables of F1, precision and recall, from F1's columns and a last one that counts gold's chunks."""
        f1, gold = self.columns[:-1], self.columns[-1]
        precision = f1.astype(np.promote_types(f1.dtype, np.int16))
        recall = precision.copy()
        precision[1::2] -= gold
        recall[1::2] = gold
        precision[1::2] *= 2  # as the numerators count halves
        recall[1::2] *= 2
        tables = {"f1": f1, "precision": precision, "recall": recall}
        return {name: Frequencies.of(columns, self.counts) for name, columns in tables.items()}


def narrowed(columns: Sequence[Array] | Array) -> Array:
    """Stack columns of counts in the smallest type that holds them."""
    table = np.asarray(columns)
    return table.astype(np.min_scalar_type(table.max(initial=0)), copy=False)


def warn_if_few(sequences: int, draws: int) -> None:
    if sequences < _FEW_SEQUENCES:
        warn(f"Resampling needs many sequences, and there are {sequences}: do not trust its interval or p-value.")
    if draws < _FEW_DRAWS:
        warn(f"{option('bootstrap', draws)} is too few for a 95% interval; 1,000 is usual.")


def interval(table: Frequencies, draws: int, seed: int, runs: int = 1) -> tuple[float, float]:
    """Return the 95% percentile interval of the mean ratio of the first runs. Further columns do not change it."""
    (means,) = _resampled_means(Frequencies.of(table.columns[: 2 * runs], table.counts), [runs], draws, seed)
    return _middle_95(means.clip(0, 1))


def paired_test(table: Frequencies, draws: int, seed: int, runs: int = 1) -> tuple[float, float, float]:
    """Return the 95% interval of the first runs' mean ratio less that of the others, and the two-sided p-value."""
    ours, theirs = _resampled_means(table, [runs, len(table.columns) // 2 - runs], draws, seed)
    deltas = (ours - theirs).clip(-1, 1)
    beyond_zero = min(int(np.count_nonzero(deltas <= 0)), int(np.count_nonzero(deltas >= 0)))
    return *_middle_95(deltas), min(1.0, 2 * (beyond_zero + 1) / (draws + 1))  # finitely many draws never show p = 0


def holm(p_values: Sequence[float]) -> list[float]:
    """Adjust p-values by Holm's method, so that a bound on them bounds the chance of any false finding among them."""
    adjusted, highest = list(p_values), 0.0
    for rank, at in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        adjusted[at] = highest = max(highest, min(1.0, (len(p_values) - rank) * p_values[at]))
    return adjusted


def _resampled_means(table: Frequencies, sizes: Sequence[int], draws: int, seed: int) -> list[Array]:
    """Return each side's mean ratio in each draw, given how many runs it has. All sides meet the same sequences."""
    if max(sizes) == 1:
        return list(np.vstack(list(_resampled_ratios(table, draws, seed))).T)
    generator, edges = np.random.default_rng([seed, 1]), np.cumsum(sizes)[:-1]
    observed = _ratios(np.array([column @ table.counts for column in table.columns]))
    sides = [_Runs(own) for own in np.split(observed, edges)]
    for ratios in _resampled_ratios(table, draws, seed):
        for side, own in zip(sides, np.split(ratios, edges, axis=1), strict=True):
            side.draw(own, generator)
    freedom = max(_LEAST_FREEDOM, sum(sizes) - len(sizes))
    excess = freedom / generator.chisquare(freedom, draws)
    return [side.means(excess, bounded=min(sizes) == 1) for side in sides]


class _Runs:
    """Resamples the runs of one side, for a block of draws at a time.

    A draw is the mean of all runs on the drawn sequences, plus the luck of the drawn runs on all sequences. To score
    the drawn runs on the drawn sequences would count their chance disagreements once more, and hide real falls.

    A few runs, resampled, vary less than their model does, and their spread may be small by chance. Left at that, equal
    models would differ "significantly" several times too often. So the part of the spread that the choice of sequences
    does not explain is widened, as Student's t widens the normal distribution.
    """

    def __init__(self, observed: Array) -> None:
        self._observed = observed  # each run's ratio on all sequences
        self._means: list[Array] = []
        self._luck: list[Array] = []
        self._noise: list[Array] = []  # the variance among the runs that the choice of sequences adds

    def draw(self, ratios: Array, generator: "np.random.Generator") -> None:
        """Add a block of draws, given each run's ratio on their sequences."""
        chosen = generator.integers(len(self._observed), size=ratios.shape)
        self._means.append(ratios[:, 0] + (ratios - ratios[:, :1]).mean(axis=1))  # exact where the runs are equal
        self._luck.append(self._observed[chosen].mean(axis=1) - self._observed.mean())
        self._noise.append((ratios - self._observed).var(axis=1))

    def means(self, excess: Array, *, bounded: bool) -> Array:
        """Return the mean in each draw, given by what factor the true variance exceeds the estimate there.

        Against a single run, the luck is `bounded` by the best run and the worst. Otherwise runs that each fall
        significantly could pass together, just because one of them fell much further.
        """
        means, runs = np.concatenate(self._means), len(self._observed)
        if not np.ptp(self._observed):
            return means
        unexplained = max(0.0, 1 - np.concatenate(self._noise).mean() / self._observed.var())
        widening = np.sqrt(1 - unexplained + unexplained * excess * runs / (runs - 1))
        luck, lucks = widening * np.concatenate(self._luck), self._observed - self._observed.mean()
        return np.asarray(means + (luck.clip(lucks.min(), lucks.max()) if bounded else luck))


def _resampled_ratios(table: Frequencies, draws: int, seed: int) -> Iterator[Array]:
    """Yield each run's ratio on resampled sequences, in blocks of [draws, runs]."""
    generator, sequences = np.random.default_rng(seed), int(table.counts.sum())
    columns = table.columns.T.astype(np.float64)  # for BLAS; sums of whole numbers are still exact
    block = max(1, _BLOCK // max(columns.shape))
    for done in range(0, draws, block):
        yield _ratios(generator.multinomial(sequences, table.counts / sequences, min(block, draws - done)) @ columns)


def _ratios(sums: Array) -> Array:
    return np.asarray(sums[..., 0::2] / np.maximum(sums[..., 1::2], 1))


def _middle_95(values: Array) -> tuple[float, float]:
    """Return the 2.5th and 97.5th percentiles. np.percentile gives the same, but first imports numpy.ma."""
    low, high = np.interp(np.array([0.025, 0.975]) * (len(values) - 1), np.arange(len(values)), np.sort(values))
    return float(low), float(high)
