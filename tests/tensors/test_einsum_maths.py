import string

import numpy as np
import opt_einsum
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from seqeval_cli.devices import Device
from seqeval_cli.errors import InputError
from seqeval_cli.tensors.einsum import contract, plan_einsum
from seqeval_cli.tensors.equation import read_equation
from seqeval_cli.tensors.operands import Operand, converted, evaluate, result_type


def described(*shapes, dtype="float64"):
    return [Operand(f"operand {index}", shape, np.dtype(dtype)) for index, shape in enumerate(shapes)]


def planned(equation, *shapes):
    return plan_einsum(read_equation(equation, described(*shapes), "keep"), shapes)


def einsum(equation, *arrays, device=Device(), dtype=None):  # noqa: B008
    plan = planned(equation, *(array.shape for array in arrays))
    dtype = result_type([Operand("an operand", array.shape, array.dtype) for array in arrays], dtype)
    arrays = [converted(array, dtype, "an operand") for array in arrays]
    return evaluate(lambda operands: [contract(plan, operands)], arrays, dtype, device, plan.flops)[0]


def random_case(random):
    """An equation with diagonals, ellipses, size-1 and empty axes, and operands in any memory order."""
    sizes = {letter: random.choice(5, p=[0.02, 0.14, 0.28, 0.28, 0.28]) for letter in "abcDE"}
    hidden = list(random.integers(1, 4, 2))
    terms, arrays = [], []
    for _ in range(random.integers(1, 6)):
        letters = list(random.choice(list(sizes), random.integers(0, 5)))
        own = {letter: 1 if random.random() < 0.15 else size for letter, size in sizes.items()}
        shape = [own[letter] for letter in letters]
        if random.random() < 0.3:
            at = random.integers(len(letters) + 1)
            shape[at:at] = [1 if random.random() < 0.2 else size for size in hidden[random.integers(3) :]]
            letters.insert(at, "...")
        order = random.permutation(len(shape))
        stored = np.asarray(random.integers(-3, 4, [shape[axis] for axis in order]))
        terms.append("".join(letters))
        arrays.append(stored.transpose(np.argsort(order)))
    equation = ",".join(terms)
    if random.random() < 0.7:
        output = [letter for letter in sizes if letter in equation and random.random() < 0.5]
        equation += "->" + "".join(random.permutation([*output, "..."]))
    return equation, arrays


@pytest.mark.parametrize("dtype", ["int64", "float32", "complex128"])
def test_random_equations_agree_with_numpy(device, dtype):
    random = np.random.default_rng(3)
    for _ in range(400 if device.kind == "cpu" else 60):
        equation, arrays = random_case(random)
        arrays = [np.asarray(array.astype(dtype) * (1 + 2j if dtype == "complex128" else 1)) for array in arrays]
        result = einsum(equation, *arrays, device=device)
        np.testing.assert_array_equal(result, np.einsum(equation, *arrays), equation, strict=True)
        assert result.flags.c_contiguous


def test_an_ellipsis_that_the_output_lacks_is_summed(device):
    x = np.arange(24.0).reshape(2, 3, 4)
    assert einsum("...j,j->j", x, x[0, 0], device=device).tolist() == (x * x[0, 0]).sum((0, 1)).tolist()


def test_a_sum_over_nothing_is_zero_even_beside_infinity(device):
    assert einsum("i,j->i", np.array([np.inf]), np.zeros(0), device=device).tolist() == [0]


def test_a_long_float32_sum_keeps_growing(device):
    ones = np.broadcast_to(np.float32(1), (2**24 + 1000, 2))
    assert einsum("ij->j", ones, device=device).tolist() == [2**24 + 1000] * 2


@pytest.mark.parametrize(
    ("dtypes", "expected"),
    [
        ("bool bool", "int64"),
        ("uint8 int8", "int64"),
        ("uint64 uint8", "int64"),
        ("uint64 int8", "float64"),
        ("float16 float16", "float32"),
        ("bfloat16 float16", "float32"),
        ("float16 int8", "float32"),
        ("float32 int64", "float64"),
        (">f4 complex64", "complex64"),
    ],
)
def test_types_promote_and_widen(device, dtypes, expected):
    import ml_dtypes  # noqa: F401

    result = einsum("i,i", *(np.ones(3001, dtype) for dtype in dtypes.split()), device=device)
    assert (result.dtype, result.item()) == (expected, 3001)


@given(st.lists(st.tuples(*[st.integers(-(2**33), 2**33)] * 2), min_size=1, max_size=4))
def test_integers_are_exact_or_refused(device, pairs):
    exact = sum(x * y for x, y in pairs)
    x, y = np.array(pairs).T
    if -(2**63) <= exact < 2**63:
        assert einsum("i,i", x, y, device=device).item() == exact
    else:
        with pytest.raises(InputError, match="overflows int64"):
            einsum("i,i", x, y, device=device)


def test_the_edge_of_int64(device):
    assert einsum("i->", np.array([2**62, 2**62 - 1]), device=device).item() == 2**63 - 1
    assert einsum("i,i", np.array([2**62 + 1, -(2**62)]), np.array([9, 9]), device=device).item() == 9
    with pytest.raises(InputError, match="overflows int64"):
        einsum("i->", np.array([2**62, 2**62]), device=device)


@pytest.mark.parametrize(
    ("values", "dtype", "words"),
    [
        (np.array([2**63], "uint64"), None, "9223372036854775808 in an operand, which int64"),
        (np.array([0.5]), "int64", "0.5 in an operand"),
        (np.array([np.nan]), "int32", "nan in an operand"),
        (np.array([1e300]), "float32", "which float32 cannot"),
        (np.array([100, 100]), "int8", "200 in the result"),
        (np.array([-1]), "uint64", "-1 in the result"),
        (np.array([6e4, 6e4]), "float16", "in the result"),
        (np.array([1j]), "float64", "imaginary"),
        (np.array(["1"]), None, "not numbers"),
        (np.array([1]), "object", "no dtype"),
    ],
)
def test_a_type_that_would_lose_a_value_is_refused(device, values, dtype, words):
    with pytest.raises(InputError, match=words):
        einsum("i->", values, device=device, dtype=dtype)


def test_costs_are_counted_as_opt_einsum_counts_them():
    shapes = (10, 20), (20, 30), (30, 4), (4, 50)
    _, info = opt_einsum.contract_path("ab,bc,cd,de->ae", *shapes, shapes=True)
    plan = planned("ab,bc,cd,de->ae", *shapes)
    assert (plan.flops, plan.naive_flops) == (info.opt_cost, info.naive_cost)
    assert [step.operands for step in plan.steps] == [(1, 2), (0, 4), (3, 5)]


def test_size_one_axes_cost_nothing():
    broadcast = planned("bij,bjk,bkl->bil", (1, 50, 50), (1, 50, 50), (1000, 50, 1))
    assert broadcast.flops == planned("ij,jk,bk->bi", (50, 50), (50, 50), (1000, 50)).flops


@pytest.mark.parametrize(
    ("equation", "shapes", "read_as", "ambiguous"),
    [
        ("i,I", [(4,), (4,)], "i,i->", True),
        ("Ba", [(2, 3)], "ba->ab", True),  # NumPy sorts capitals first
        ("IJ,jk->ik", [(2, 3), (3, 4)], "ij,jk->ik", False),
        ("BTH, HK -> BTK", [(2, 3, 4), (4, 5)], "bth,hk->btk", False),
        ("Ab...", [(2, 3, 4)], "abA->Aab", False),
        ("b a", [(2, 3)], "ba->ab", False),
    ],
)
def test_letters_are_uncased_and_a_second_reading_is_refused(equation, shapes, read_as, ambiguous):
    assert str(read_equation(equation, described(*shapes), "fold")) == read_as
    if ambiguous:
        with pytest.raises(InputError, match=r"two readings.*--case fold.*--case keep"):
            read_equation(equation, described(*shapes))
    else:
        assert str(read_equation(equation, described(*shapes))) == read_as


@pytest.mark.parametrize(
    ("equation", "shapes", "words"),
    [
        ("i,ji", [(4,), (1, 2)], "'i' has size 4 in operand 0, but 2 in operand 1"),
        ("...i,...i", [(2, 5, 1), (3, 1)], "Axis -1 of the ellipsis has size 5 in operand 0, but 3"),
        ("ii", [(1, 3)], "diagonal of operand 0.* 1 and 3"),
        ("i,I", [(2,), (3,)], "--case keep"),
        ("i,i", [(2,)], "names 2 operands, but is given 1"),
        ("ij", [(2,)], "names 2 axes, but operand 0 has 1"),
        ("i->z", [(2,)], "'z', which no operand"),
        ("i->ii", [(2,)], "'i' 2 times"),
        ("i->i->i", [(2,)], "more than one '->'"),
        ("i->i,i", [(2,)], "comma"),
        ("i-", [(2,)], "quotes"),
        ("i..", [(2,)], "has '.' in its term for operand 0"),
        ("i->é", [(2,)], "for the output"),
        ("...i...", [(2,)], "more than one '...'"),
        ("i" * 10_001, [(2,)], "limit is 10,000"),
        ("," * 1000, [()] * 1001, "limit is 1,000"),
        (f"...,{string.ascii_lowercase}", [(1,) * 50, (1,) * 26], "76 axes"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_fault_is_pointed_at(equation, shapes, words):
    with pytest.raises(InputError, match=words):
        read_equation(equation, described(*shapes))


@settings(max_examples=max(500, settings().max_examples))
@given(
    st.lists(st.sampled_from([*"iijjI,,. ->1İ", "...", "->"]), max_size=8).map("".join),
    st.lists(st.lists(st.integers(0, 2), max_size=3).map(tuple), min_size=1, max_size=3),
)
def test_any_text_is_refused_or_read_as_numpy_reads_it(text, shapes):
    arrays = [np.arange(np.prod(shape, dtype=int)).reshape(shape) + 1 for shape in shapes]
    try:
        expected = np.einsum(text.replace(" ", ""), *arrays)
    except ValueError as error:
        expected = error
    try:
        result = einsum(text, *arrays)
    except InputError:
        assert isinstance(expected, ValueError)
    else:
        summed_ellipsis = isinstance(expected, ValueError) and "no '...' ellipsis provided" in str(expected)
        assert summed_ellipsis or np.array_equal(result, expected)


def test_the_most_operands_are_contracted():
    pairs = [string.ascii_lowercase[index % 25 :][:2] for index in range(1000)]
    assert einsum(",".join(pairs) + "->", *[np.eye(2)] * 1000).item() == 2
