"""A chain of matrices: the cheapest order in which to multiply it, its product, and its gradients."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from seqeval_cli.devices import matmul, namespace
from seqeval_cli.errors import InputError
from seqeval_cli.sequences import Array
from seqeval_cli.tensors.einsum import Contraction
from seqeval_cli.tensors.operands import Operand, Shape, require_few_operands


class Split(NamedTuple):
    """One product: operands `start` up to `split`, times operands `split` up to `stop`."""

    start: int
    split: int
    stop: int

    @property
    def left(self) -> tuple[int, int]:
        return self.start, self.split

    @property
    def right(self) -> tuple[int, int]:
        return self.split, self.stop

    @property
    def span(self) -> tuple[int, int]:
        return self.start, self.stop


@dataclass(frozen=True)
class ChainPlan:
    sizes: tuple[int, ...]  # operand i is sizes[i] by sizes[i + 1], with 1 for the axis that a 1-D end lacks
    shape: Shape  # of the result
    products: tuple[Split, ...]  # each after the two that it uses

    def cost(self, product: Split) -> int:
        return math.prod(self.sizes[edge] for edge in product)

    @property
    def multiplications(self) -> int:
        return sum(map(self.cost, self.products))

    @property
    def naive_multiplications(self) -> int:
        return sum(self.cost(Split(0, split, split + 1)) for split in range(1, len(self.sizes) - 1))

    def orders(self) -> list[str]:
        """Spell each product in parentheses; the last is the whole chain, such as "((0 1) 2)"."""
        texts = {(index, index + 1): str(index) for index in range(len(self.sizes) - 1)}
        for product in self.products:
            texts[product.span] = f"({texts[product.left]} {texts[product.right]})"
        return [texts[product.span] for product in self.products]

    def contractions(self) -> list[Contraction]:
        """Return the products as einsum's steps. The first operand keeps its rows even if there is but one."""

        def labels(start: int, stop: int) -> str:
            return "".join(chr(0x4E00 + edge) for edge in (start, stop) if self.sizes[edge] != 1 or not edge)

        numbers = {(index, index + 1): index for index in range(len(self.sizes) - 1)}
        steps = []
        for product in self.products:
            numbers[product.span] = len(numbers)
            operands = numbers[product.left], numbers[product.right]
            inputs = labels(*product.left), labels(*product.right)
            flops = 2 * self.cost(product)
            steps.append(Contraction(numbers[product.span], operands, inputs, labels(*product.span), flops))
        return steps

    def peak(self, derivatives: int = 0) -> int:
        """Count the most elements held at once besides the operands, with that many orders of gradient."""
        elements = {product.span: self.sizes[product.start] * self.sizes[product.stop] for product in self.products}
        if derivatives:  # every partial product is kept, with its gradient; the second order doubles both
            operands = sum(rows * columns for rows, columns in zip(self.sizes, self.sizes[1:], strict=False))
            return derivatives * (2 * sum(elements.values()) + operands)
        held = peak = 0
        for product in self.products:
            held += elements[product.span]
            peak = max(peak, held)
            held -= elements.get(product.left, 0) + elements.get(product.right, 0)
        return peak


def plan_chain(operands: Sequence[Operand]) -> ChainPlan:
    sizes = _sizes(operands)
    splits = _cheapest_splits(sizes)
    products, spans = [], [(0, len(operands))]
    while spans:
        start, stop = spans.pop()
        if stop - start > 1:
            products.append(Split(start, start + int(splits[stop - start, start]), stop))
            spans += [products[-1].left, products[-1].right]
    return ChainPlan(sizes, operands[0].shape[:-1] + operands[-1].shape[1:], tuple(reversed(products)))


def _sizes(operands: Sequence[Operand]) -> tuple[int, ...]:
    require_few_operands(len(operands))
    if len(operands) < 2:
        raise InputError(f"A chain needs at least two operands, but is given {len(operands)}.")
    for index, operand in enumerate(operands):
        if len(operand.shape) not in ((1, 2) if index in (0, len(operands) - 1) else (2,)):
            raise InputError(
                f"The shape of {operand.name} is {list(operand.shape)}, which is no matrix.",
                "Operands are 2-D, and only the first and the last may be 1-D. For stacks, use einsum.",
            )
        before = operands[index - 1]
        if index and before.shape[-1] != operand.shape[0]:
            raise InputError(
                f"There are {before.shape[-1]} columns in {before.name}, but {operand.shape[0]} rows in "
                f"{operand.name}: the shapes are {list(before.shape)} and {list(operand.shape)}.",
                "Check their order. To transpose one, use einsum.",
            )
    rows, columns = math.prod(operands[0].shape[:-1]), math.prod(operands[-1].shape[1:])
    return rows, *(operand.shape[0] for operand in operands[1:]), columns


def _cheapest_splits(sizes: tuple[int, ...]) -> Array:
    """Find, by [length, start], how many of those operands go to the left. Ties go to the fewest, as in NumPy."""
    count = len(sizes) - 1
    dtype = np.int64 if count * math.prod(sorted(sizes)[-3:]) < 2**63 else object
    edges = np.array(sizes, dtype)
    # cost[i, j] = min over k of cost[i, k] + cost[k, j] + size[i] × size[k] × size[j].
    # It is kept by [length, start] and by [length, stop], so that each length is one operation on slices.
    by_start, by_stop = np.zeros((2, count + 1, count + 1), dtype)
    splits = np.zeros((count + 1, count + 1), np.int64)
    for length in range(2, count + 1):
        starts = count - length + 1
        costs = sliding_window_view(edges, starts)[1:length] * (edges[:starts] * edges[length:])
        costs += by_start[1:length, :starts] + by_stop[length - 1 : 0 : -1, length:]
        splits[length, :starts] = costs.argmin(axis=0) + 1
        by_start[length, :starts] = by_stop[length, length:] = costs.min(axis=0)
    return splits


def multiply(plan: ChainPlan, operands: Sequence[Array]) -> Array:
    parts = {(index, index + 1): _matrix(plan, index, operand) for index, operand in enumerate(operands)}
    for product in plan.products:
        parts[product.span] = matmul(parts.pop(product.left), parts.pop(product.right))
    return parts[0, len(operands)].reshape(plan.shape)


@dataclass(frozen=True, eq=False)
class Dual:
    """A matrix, and its derivative as the operands move along their tangents. None stands for zeros."""

    value: Array
    tangent: Array | None = None

    def __matmul__(self, other: "Dual") -> "Dual":
        tangent = None if self.tangent is None else matmul(self.tangent, other.value)
        if other.tangent is not None:
            moved = matmul(self.value, other.tangent)
            tangent = moved if tangent is None else tangent + moved
        return Dual(matmul(self.value, other.value), tangent)

    def transposed(self) -> "Dual":
        return Dual(self.value.T, None if self.tangent is None else self.tangent.T)

    def dense_tangent(self) -> Array:
        return namespace(self.value).zeros_like(self.value) if self.tangent is None else self.tangent


def differentiate(
    plan: ChainPlan, operands: Sequence[Array], upstream: Array | None, tangents: Mapping[int, Array] | None
) -> list[Array]:
    """Return the product, each operand's gradient, and with `tangents` the second order by each and by `upstream`.

    One pass up the plan's tree keeps the partial products, and one pass down turns each into two gradients.
    Σᵢ ⟨gradᵢ, tangentᵢ⟩ is the derivative of Σ upstream × product along the tangents. So its gradients are the
    derivatives of the first-order gradients, and by `upstream` that of the product, which the same passes carry.
    """
    moved = {index: _matrix(plan, index, tangent) for index, tangent in (tangents or {}).items()}
    parts = {
        (index, index + 1): Dual(_matrix(plan, index, operand), moved.get(index))
        for index, operand in enumerate(operands)
    }
    for product in plan.products:
        parts[product.span] = parts[product.left] @ parts[product.right]

    result = parts[0, len(operands)]
    seed = namespace(result.value).ones_like(result.value) if upstream is None else upstream
    gradients = {(0, len(operands)): Dual(seed.reshape(result.value.shape))}
    for product in reversed(plan.products):
        gradient = gradients.pop(product.span)
        gradients[product.left] = gradient @ parts.pop(product.right).transposed()
        gradients[product.right] = parts.pop(product.left).transposed() @ gradient

    by_operand = [(gradients[index, index + 1], operand.shape) for index, operand in enumerate(operands)]
    results = [result.value.reshape(plan.shape), *(gradient.value.reshape(shape) for gradient, shape in by_operand)]
    if tangents is not None:
        results += [gradient.dense_tangent().reshape(shape) for gradient, shape in by_operand]
        results.append(result.dense_tangent().reshape(plan.shape))
    return results


def _matrix(plan: ChainPlan, index: int, operand: Array) -> Array:
    return operand.reshape(plan.sizes[index : index + 2])
