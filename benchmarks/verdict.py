"""How often `check` fails a release by chance, and how often it catches a fall: python -m benchmarks.verdict [TRIALS]

A release has five sets and three runs of each model. Only counts are simulated, and the package's own test and
correction judge them. A gold chunk is easy, hard or uncertain for every run alike, and a run finds it or predicts a
wrong chunk in its place. F1 is near 90. Each run also has a luck of its own on each set, which no number of sequences
averages out: that is the seeds' spread. A fall is in the first set alone.
"""

import sys

import numpy as np

from seqeval_cli.chunks.bootstrap import SIGNIFICANT, Frequencies, holm, paired_test

SETS, RUNS, DRAWS = 5, 3, 1_000
CHUNKS = 1.6  # in a sequence, as in CoNLL-2003
SHARES, FOUND = np.array([0.84, 0.10, 0.06]), np.array([1.0, 0.6, 0.0])  # of easy, uncertain and hard chunks
CASES = [(sequences, spread) for sequences in (500, 3_500) for spread in (0.0, 0.003, 0.01)]


def compared(chance: np.random.Generator, sequences: int, spread: float, fall: float) -> tuple[float, float]:
    """Simulate one set, and return the change of F1 and its p-value."""
    gold = chance.poisson(CHUNKS * SHARES[:, None], (len(SHARES), sequences))
    luck = chance.normal(0, spread, 2 * RUNS) - np.repeat([fall, 0], RUNS)
    correct = gold[0] + chance.binomial(gold[1], (FOUND[1] + luck / SHARES[1]).clip(0, 1)[:, None])
    columns = [column for own in correct for column in (2 * own, 2 * gold.sum(axis=0))]
    f1 = correct.sum(axis=1) / gold.sum()
    *_, p_value = paired_test(Frequencies.of(columns), DRAWS, int(chance.integers(1 << 32)), RUNS)
    return f1[:RUNS].mean() - f1[RUNS:].mean(), p_value


def fails(sets: list[tuple[float, float]]) -> list[bool]:
    """Return the verdict of fail-if-worse on each set."""
    deltas, p_values = zip(*sets, strict=True)
    return [delta < 0 and adjusted < SIGNIFICANT for delta, adjusted in zip(deltas, holm(p_values), strict=True)]


def rates(sequences: int, spread: float, trials: int) -> list[float]:
    """Return how often equal models fail, and how often a set that fell by one point and by two does."""
    chance, failures = np.random.default_rng(0), []
    for _ in range(trials):
        equal = [compared(chance, sequences, spread, 0) for _ in range(SETS)]
        fallen = (compared(chance, sequences, spread, fall) for fall in (0.01, 0.02))
        failures.append([any(fails(equal)), *(fails([one, *equal[1:]])[0] for one in fallen)])
    return list(np.mean(failures, axis=0))


if __name__ == "__main__":
    print("| Sequences in a set | Seeds' spread | Equal models fail | 1 point is caught | 2 points are caught |")
    print("|--:|--:|--:|--:|--:|")
    for sequences, spread in CASES:
        found = rates(sequences, spread, int(sys.argv[1]) if sys.argv[1:] else 2_000)
        print(f"| {sequences:,} | {100 * spread:.1f} | {' | '.join(f'{rate:.1%}' for rate in found)} |", flush=True)
