"""The compiled chunk counter on hostile offsets and ids, built so that test_sanitizers.py can watch it."""

import ctypes

import numpy as np
import pytest
from all_paths import chunks_of
from crf_cases import pieces

from crf.native.toolchain import PACKAGE, library

NAMES = np.array(["O", "B-A", "I-A", "I-B"])
CODES = np.array([0, 1 << 2 | 2, 1 << 2 | 3, 2 << 2 | 3], np.uint16)
_CALLER = """
#include "%s"
struct Any {
    void* values;
    size_t rows, elements;
    template <class T, class Shape> operator Array<T, Shape>() const { return {(T*)values, rows, elements}; }
};
extern "C" int accepts(const Any* a) {
    try { count(a[0], a[1], a[2], a[3], a[4], a[5]); } catch (const std::invalid_argument&) { return 0; }
    return 1;
}
"""


@pytest.fixture
def count(builds):
    """The counts by type and by sequence, or None if the counter refuses."""
    accepts = library(builds, _CALLER % (PACKAGE / "chunks" / "counter.cpp")).accepts

    def call(gold=(1, 2, 0), pred=(1, 2, 3), offsets=(0, 2, 3), codes=CODES, sequences=2):
        counts = np.zeros((3, 3), np.int64), np.zeros((sequences, 2), np.int64)
        arrays = np.array(gold, np.int16), np.array(pred, np.int16), np.array(offsets, np.int64), codes, *counts
        described = np.array([(array.ctypes.data, len(array), array.size) for array in arrays], np.uintp)
        return counts if accepts(ctypes.c_void_p(described.ctypes.data)) else None

    return call


@pytest.mark.parametrize("tokens", [0, 1, 63, 64, 2047, 2048, 2049, 4096, 5000])
def test_counts_hold_at_the_edges_of_words_and_blocks(count, tokens):
    rng = np.random.default_rng(tokens)
    gold, pred = rng.integers(0, len(NAMES), (2, tokens))
    offsets = np.sort([0, 0, *rng.integers(0, tokens + 1, 30), min(2048, tokens), tokens, tokens])
    by_type, by_sequence = count(gold, pred, offsets, sequences=len(offsets) - 1)
    sides = ([set(chunks_of(tags)) for tags in pieces(NAMES[ids], offsets)] for ids in (gold, pred))
    want = np.array([(len(ours), len(theirs), len(ours & theirs)) for ours, theirs in zip(*sides, strict=True)])
    assert by_type[1:].sum(axis=0).tolist() == want.sum(axis=0).tolist()
    assert by_sequence.tolist() == [[2 * correct, ours + theirs] for ours, theirs, correct in want]


@pytest.mark.parametrize(
    "fault",
    [
        *({"offsets": offsets} for offsets in ([], [1, 2, 3], [0, 2, 4], [0, -1, 3], [0, 2**62, 3], [0, 1, 2, 3])),
        *({side: [1, tag, 0]} for side in ("gold", "pred") for tag in (-1, 4, 32767, -32768)),
        {"pred": [1, 2]},
        {"codes": CODES[:0]},
        {"codes": CODES + 4},
    ],
    ids=str,
)
def test_hostile_offsets_and_ids_are_refused(count, fault):
    assert count() is not None
    assert count(**fault) is None
