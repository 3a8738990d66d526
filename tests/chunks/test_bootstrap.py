import tracemalloc
from functools import reduce
from operator import add

import numpy as np
import pytest

from seqeval_cli.chunks.bootstrap import Frequencies, holm, interval, paired_test


def corpus(chance, sequences, recalls=(0.7,)):
    """Rows of F1's numerator and denominator. Sequences differ in difficulty, so chunks are not independent."""
    gold, ease, columns = chance.poisson(1.5, sequences), chance.uniform(-0.2, 0.2, sequences), []
    for recall in recalls:
        correct = chance.binomial(gold, recall + ease)
        columns += [2 * correct, gold + correct + chance.poisson(0.3, sequences)]
    return np.array(columns)


def test_the_interval_covers_the_true_f1_about_95_times_in_100():
    chance, true_f1 = np.random.default_rng(0), 2 * 1.5 * 0.7 / (1.5 + 1.5 * 0.7 + 0.3)
    intervals = [interval(Frequencies.of(corpus(chance, 400)), 500, seed) for seed in range(600)]
    assert 0.92 <= np.mean([low <= true_f1 <= high for low, high in intervals]) <= 0.975


def test_the_paired_test_rarely_cries_wolf_and_finds_a_real_drop():
    chance = np.random.default_rng(1)

    def tests(recalls, trials):
        return np.array([paired_test(Frequencies.of(corpus(chance, 300, recalls)), 300, n) for n in range(trials)]).T

    low, high, p_value = tests((0.7, 0.7), 400)
    assert 0.02 <= np.mean(p_value < 0.05) <= 0.08
    assert 0.02 <= np.mean((low > 0) | (high < 0)) <= 0.085
    low, high, p_value = tests((0.55, 0.7), 40)
    assert np.mean((p_value < 0.05) & (high < 0)) >= 0.9


def test_drawing_rows_by_frequency_agrees_with_drawing_sequences():
    chance = np.random.default_rng(2)
    columns = corpus(chance, 200, (0.68, 0.7))
    sums = columns[:, chance.integers(0, 200, (10_000, 200))].sum(axis=2)
    f1, deltas = sums[0] / sums[1], sums[0] / sums[1] - sums[2] / sums[3]
    table = Frequencies.of(columns)
    low, high, p_value = paired_test(table, 10_000, 0)
    assert interval(table, 10_000, 0) == pytest.approx(np.percentile(f1, [2.5, 97.5]), abs=0.003)
    assert (low, high) == pytest.approx(np.percentile(deltas, [2.5, 97.5]), abs=0.003)
    assert p_value == pytest.approx(2 * min(np.mean(deltas <= 0), np.mean(deltas >= 0)), abs=0.04)


def test_a_prediction_does_not_differ_from_itself():
    columns = corpus(np.random.default_rng(3), 100)
    assert paired_test(Frequencies.of([*columns, *columns]), 200, 0) == (0, 0, 1)


def test_draws_depend_on_the_seed_and_not_on_batches_order_or_a_baseline():
    columns = corpus(np.random.default_rng(4), 500, (0.6, 0.7))
    columns[:, 17] *= 400  # only one batch needs wider integers
    whole = Frequencies.of(columns)
    parts = reduce(add, map(Frequencies.of, np.array_split(columns[:, ::-1], 13, axis=1)))
    assert paired_test(parts, 100, 5) == paired_test(whole, 100, 5) != paired_test(whole, 100, 6)
    assert interval(parts, 100, 5) == interval(Frequencies.of(columns[:2]), 100, 5)


def test_memory_does_not_grow_with_draws_times_rows():
    table = Frequencies.of([np.arange(2_000), np.arange(2_000) + 9])
    tracemalloc.start()
    interval(table, 2_000, 0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2_000 * 2_000 * 8 / 4


def test_holm_multiplies_each_p_value_by_the_number_left_and_keeps_their_order():
    assert holm([0.04, 0.005, 0.01, 0.6, 0.03]) == pytest.approx([0.09, 0.025, 0.04, 0.6, 0.09])
    assert holm([0.7, 0.8]) == [1, 1] and holm([]) == []


def test_where_only_the_runs_vary_the_interval_is_near_student_s():
    """One sequence leaves nothing else to resample. With three runs a side, t has 4 degrees of freedom."""
    ours, theirs = np.array([800, 810, 820]), np.array([780, 790, 800])
    low, high, _ = paired_test(Frequencies.of([[one] for run in [*ours, *theirs] for one in (run, 1000)]), 20_000, 0, 3)
    margin = 2.776 * np.sqrt((ours.var(ddof=1) + theirs.var(ddof=1)) / 3) / 1000
    assert (low, high) == pytest.approx((0.02 - margin, 0.02 + margin), abs=0.05 * margin)


def test_equal_models_with_lucky_and_unlucky_runs_rarely_differ():
    chance = np.random.default_rng(5)
    tables = ([[one] for run in chance.normal(8_000, 100, 6).round() for one in (int(run), 10_000)] for _ in range(800))
    p_values = np.array([paired_test(Frequencies.of(table), 400, 0, 3)[2] for table in tables])
    assert 0.025 <= np.mean(p_values < 0.05) <= 0.075


def test_memory_does_not_grow_with_draws_times_runs():
    table = Frequencies.of(corpus(np.random.default_rng(6), 20, [0.7] * 200))
    tracemalloc.start()
    paired_test(table, 20_000, 0, 100)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20_000 * 200 * 8 / 3
