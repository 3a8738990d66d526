import functools
import itertools
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from seqeval_cli.devices import to_host
from seqeval_cli.errors import InputError
from seqeval_cli.tensors.chain import differentiate, multiply, plan_chain
from seqeval_cli.tensors.operands import Operand


def planned(shapes):
    return plan_chain([Operand(f"operand {index}", shape, np.dtype(float)) for index, shape in enumerate(shapes)])


def matrices(sizes):
    return list(itertools.pairwise(sizes))


def every_order(sizes, start, stop):
    if stop - start == 1:
        return {str(start): 0}
    return {
        f"({left} {right})": left_cost + right_cost + sizes[start] * sizes[split] * sizes[stop]
        for split in range(start + 1, stop)
        for left, left_cost in every_order(sizes, start, split).items()
        for right, right_cost in every_order(sizes, split, stop).items()
    }


@given(st.lists(st.integers(0, 40) | st.integers(1, 2**40), min_size=3, max_size=8))
def test_the_order_is_the_cheapest_of_all(sizes):
    plan, costs = planned(matrices(sizes)), every_order(sizes, 0, len(sizes) - 1)
    assert plan.multiplications == costs[plan.orders()[-1]] == min(costs.values())
    assert plan.naive_multiplications == costs[functools.reduce("({} {})".format, range(len(sizes) - 1))]


def test_the_textbook_chain():
    plan = planned(matrices([30, 35, 15, 5, 10, 20, 25]))
    assert (plan.orders()[-1], plan.multiplications) == ("((0 (1 2)) ((3 4) 5))", 15125)


def test_the_longest_chain_needs_no_recursion():
    step = np.array([[1.0, 1], [0, 1]])
    assert multiply(planned([(2, 2)] * 1000), [step] * 1000).tolist() == [[1, 1000], [0, 1]]


@pytest.mark.parametrize(
    ("shapes", "words"),
    [
        ([(2, 2)], "at least two"),
        ([(2, 2), (2,), (2, 2)], r"operand 1 is \[2\]"),
        ([(), (2, 2)], r"operand 0 is \[\]"),
        ([(2, 2), (2, 2, 2)], "use einsum"),
        ([(2, 3), (4,)], "3 columns in operand 0, but 4 rows in operand 1"),
        ([(2, 1), (4, 2)], "1 columns"),
        ([(1, 1)] * 1001, "limit is 1,000"),
    ],
)
def test_what_is_no_chain_is_refused(shapes, words):
    with pytest.raises(InputError, match=words):
        planned(shapes)


def finite_differences(function, array):
    """Exact but for rounding, since these functions are linear in each element."""
    slopes = np.zeros_like(array)
    for index in np.ndindex(array.shape):
        array[index] += 1
        above = function()
        array[index] -= 1
        slopes[index] = above - function()
    return slopes


@pytest.mark.parametrize("seed", range(12))
def test_both_orders_of_gradient_match_finite_differences(device, seed):
    random = np.random.default_rng(seed)
    shapes = matrices(random.integers(seed > 1, 5, 3 + seed % 5).tolist())
    shapes[0], shapes[-1] = shapes[0][seed % 2 :], shapes[-1][: 2 - (seed % 3 == 0)]
    operands, plan = [random.normal(size=shape) for shape in shapes], planned(shapes)
    upstream = np.asarray(random.normal(size=plan.shape))
    tangents = {index: random.normal(size=shape) for index, shape in enumerate(shapes) if random.random() < 0.7}

    def loss(chain=operands):
        return (upstream * functools.reduce(np.matmul, chain)).sum()

    def along_tangents():
        return sum(loss([*operands[:index], moved, *operands[index + 1 :]]) for index, moved in tangents.items())

    send = device.arrays.asarray
    with device.active():
        sent = list(map(send, operands))
        results = differentiate(plan, sent, send(upstream), {index: send(moved) for index, moved in tangents.items()})
        results.append(multiply(plan, sent))
    expected = [
        functools.reduce(np.matmul, operands),
        *(finite_differences(loss, operand) for operand in operands),
        *(finite_differences(along_tangents, array) for array in (*operands, upstream)),
        functools.reduce(np.matmul, operands),
    ]
    for result, wanted in zip(results, expected, strict=True):
        np.testing.assert_allclose(to_host(result), wanted, atol=1e-9, strict=True)


def test_gradients_reuse_the_partial_products():
    work = []

    class Counted(np.ndarray):
        def __matmul__(self, other):
            work.append(math.prod(self.shape) * other.shape[1])
            return super().__matmul__(other)

    shapes = matrices([5, 2, 9, 3, 8, 4, 7, 6])
    operands, plan = [np.ones(shape).view(Counted) for shape in shapes], planned(shapes)
    differentiate(plan, operands, None, None)
    assert sum(work) == 3 * plan.multiplications
