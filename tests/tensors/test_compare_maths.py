import itertools
import math
from collections import Counter
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from seqeval_cli.devices import Device
from seqeval_cli.tensors import compare as compare_module
from seqeval_cli.tensors import differences
from seqeval_cli.tensors.compare import Criteria, compare_tensors
from seqeval_cli.tensors.differences import Tolerance

CPU = Device()
FLOATS = [np.float16, ml_dtypes.bfloat16, np.float32, np.float64]
DTYPES = [np.bool_, np.int8, np.uint32, np.int64, np.uint64, *FLOATS]


def compare(x, y, device=CPU, axis=-1, broadcast="y", squeeze=False, **tolerance):
    criteria = Criteria(Tolerance(**tolerance), axis, broadcast, squeeze)
    return compare_tensors(np.asanyarray(x), np.asanyarray(y), criteria, device)


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(compare_module, "BLOCK", 12)
    monkeypatch.setattr(differences, "CACHED", 5)


def awkward(dtype):
    """Values of a dtype that lie at the edges of it or of another."""
    if dtype is np.bool_:
        return np.array([False, True])
    whole = [sign * (2**power + step) for power in (0, 24, 32, 53, 63, 64) for step in (-1, 0, 1) for sign in (1, -1)]
    if dtype not in FLOATS:
        return np.array([value for value in whole if np.iinfo(dtype).min <= value <= np.iinfo(dtype).max], dtype)
    info = ml_dtypes.finfo(dtype)
    others = [-0.0, 0.1, -1 - float(info.eps), float(info.smallest_subnormal), float(info.max), -float(info.max)]
    with np.errstate(over="ignore"):
        return np.array([*map(float, whole), *others, math.inf, -math.inf, math.nan]).astype(dtype)


def exact_gap(x, y):
    if x == y:
        return 0
    return abs(Fraction(x) - Fraction(y)) if math.isfinite(x) and math.isfinite(y) else math.inf


@pytest.mark.parametrize(("first", "second"), list(itertools.product(DTYPES, DTYPES)))
def test_any_two_dtypes_compare_as_fractions_do(device, first, second):
    x, y = awkward(first)[:, None], awkward(second)
    gaps = [exact_gap(one, other) for one in x.ravel().tolist() for other in y.tolist()]
    assert compare(x, y, device, broadcast="both").mismatches == sum(gap > 0 for gap in gaps)
    assert compare(x, y, device, broadcast="both", atol=1.5).mismatches == sum(gap > 1.5 for gap in gaps)


@given(
    st.lists(st.tuples(st.integers(-(2**63), 2**63 - 1), st.integers(-3, 3)), min_size=1, max_size=5),
    st.sampled_from([0, 1, 2**53, 2**63]),
)
def test_large_integers_are_measured_exactly(device, pairs, atol):
    x = [value for value, _ in pairs]
    y = [min(max(value + atol + step, 0), 2**64 - 1) for value, step in pairs]
    gaps = [abs(one - other) for one, other in zip(x, y, strict=True)]
    found = compare(np.array(x, np.int64), np.array(y, np.uint64), device, atol=float(atol))
    assert (found.mismatches, found.max_abs_diff) == (sum(gap > atol for gap in gaps), max(gaps))
    assert found.worst == ([gaps.index(max(gaps))] if max(gaps) else None)


@pytest.mark.parametrize("tolerance", [{}, {"atol": 0.5}, {"rtol": 0.25}, {"atol": 0.1, "rtol": 2, "equal_nan": True}])
@pytest.mark.parametrize("unit", [1, 1 + 1j])
def test_tolerances_are_numpys(device, tolerance, unit):
    finite = np.array([0, -0.0, 0.1, 0.5, 0.6, 1, 1.25, -1, 4, 5, 1e-30]) * unit
    values = np.concatenate([finite, [np.inf, -np.inf, np.nan]])
    x, y = np.meshgrid(values, values)
    close = np.isclose(x, y, **{"atol": 0, "rtol": 0} | tolerance)
    found = compare(x, y, device, **tolerance)
    assert found.mismatches == (~close).sum() == found.tally.histogram.total()


def test_the_largest_differences(device):
    found = compare([1.0, 100, 0, np.inf], [1.5, 101, 0, np.inf], device, atol=2)
    assert (found.equal, found.max_abs_diff, found.max_rel_diff, found.worst) == (True, 1, 1 / 3, [1])
    assert compare([1.0], [0.0], device).max_rel_diff == math.inf
    lost = compare([5.0, np.nan], [1.0, 1.0], device)
    assert (lost.max_abs_diff, lost.worst) == (math.inf, [1])
    far = compare([1e308], [-1e308], device, rtol=1.9)
    assert (far.equal, far.max_rel_diff) == (False, 2)
    assert compare([1e308], [-1e308], device, rtol=2).equal


@pytest.mark.parametrize("dtype", FLOATS)
def test_ulps_are_steps_of_nextafter(device, dtype):
    info = ml_dtypes.finfo(dtype)
    tiny = float(info.smallest_subnormal)
    starts = [-2 * tiny, 0, float(info.smallest_normal) - tiny, 1 - float(info.eps), -2 - 2 * float(info.eps), 1000]
    x = y = np.array(starts).astype(dtype)
    for steps in range(1, 5):
        y = np.nextafter(y, np.array(np.inf, dtype))
        for reference in y, y.astype(np.float64):
            assert compare(x, reference, device, ulps=steps).equal
            assert compare(reference, x, device, ulps=steps - 1).mismatches == len(x)


def test_ulps_count_in_the_narrower_type_and_never_reach_infinity(device):
    wide = np.random.default_rng(0).normal(size=1000)
    assert compare(wide.astype(np.float32), wide, device, ulps=0).equal
    assert not compare(wide.astype(np.float32), wide, device).equal
    assert compare(wide.astype(np.float16), wide.astype(ml_dtypes.bfloat16), device, ulps=1).equal
    assert compare(np.float16([65504] * 3), [np.inf, 7e4, np.nan], device, ulps=10**30).mismatches == 3
    assert not compare([1], [2], device, ulps=5).equal
    assert compare(np.float32([1e-9, 1e9]), np.float32([2e-9, 1e9 + 64]), device, ulps=1, atol=1e-6).equal


@pytest.mark.parametrize("seed", range(30))
def test_blocks_orders_and_broadcasts_change_nothing(device, small_blocks, seed):
    random = np.random.default_rng(seed)
    shape = random.integers(1, 6, random.integers(1, 5))
    axis = int(random.integers(len(shape)))
    part = shape[axis : random.integers(axis, len(shape)) + 1]
    x, y = (
        np.asarray(10.0 ** random.integers(-2, 3, np.where(random.random(len(sizes)) < 0.2, 1, sizes)), order=order)
        for sizes, order in zip((shape, part), random.choice(["C", "F"], 2), strict=True)
    )
    gaps = abs(x - y.reshape(y.shape + (1,) * (x.ndim - axis - y.ndim)))
    found = compare(x, y, device, axis=axis, broadcast="both", atol=0.5)
    assert (found.size, found.mismatches, found.max_abs_diff) == (gaps.size, (gaps > 0.5).sum(), gaps.max())
    assert found.worst == (list(np.unravel_index(gaps.argmax(), gaps.shape)) if gaps.any() else None)
    assert [list(pair.place) for pair in found.tally.first] == np.argwhere(gaps > 0.5)[: differences.LISTED].tolist()
    assert found.tally.histogram == Counter(np.digitize(gaps[gaps > 0.5], differences.EDGES).tolist())


@pytest.mark.parametrize(
    ("x", "y", "options", "expected"),
    [
        ((2, 3), (3,), {}, 6),
        ((2, 3), (), {}, 6),
        ((), (), {}, 1),
        ((2, 3, 4), (3, 1), {"axis": 1}, 24),
        ((2, 1), (1, 3), {"broadcast": "both"}, 6),
        ((3, 1), (1, 1, 3), {"squeeze": True, "broadcast": "none"}, 3),
        ((0, 3), (0, 3), {}, 0),
        ((2, 3), (2,), {}, "3 against 2"),
        ((3, 1), (3,), {}, "--squeeze"),
        ((3,), (1, 3), {"broadcast": "both"}, "more axes"),
        ((2, 3), (3,), {"broadcast": "none"}, "one shape"),
        ((2, 3), (3,), {"axis": 2}, "from axis 2"),
        ((0, 3), (3,), {}, "empty"),
        ((1,), (0,), {"broadcast": "both"}, "empty"),
    ],
)
def test_shapes_fit_or_give_a_reason(x, y, options, expected):
    found = compare(np.ones(x), np.ones(y), **options)
    if isinstance(expected, str):
        assert not found.equal and expected in found.reason and found.mismatches is None
    else:
        assert (found.equal, found.size) == (True, expected)


def test_a_null_equals_only_a_null(device):
    x = np.ma.array([1, 2, 3, 2**53 + 1], mask=[1, 1, 0, 0])
    y = np.ma.array([7, 2, 3, 2**53], mask=[1, 0, 0, 0], dtype=float)
    assert [pair[:3] for pair in compare(x, y, device, atol=5).tally.first] == [((1,), None, 2)]
    assert compare(x, y, device).mismatches == 2


def test_text_is_compared_exactly_and_is_no_number(device):
    assert compare(["a", "b ", "C"], np.array(["a", "b", "c"], object), device, atol=9).mismatches == 2
    assert "Y holds numbers" in compare(["1"], [1], device).reason
