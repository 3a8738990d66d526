"""Planning the order of an einsum from its shapes, and running each pair as one batched matrix product."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from seqeval_cli.devices import matmul, namespace
from seqeval_cli.sequences import Array
from seqeval_cli.tensors.equation import Equation
from seqeval_cli.tensors.operands import Shape

# Positions in a list from which each pair is taken, and to whose end its product is added.
Pairs = Sequence[tuple[int, ...]]


class Contraction(NamedTuple):
    """One step. The operands are numbered from 0, and each step's result takes the next number."""

    number: int
    operands: tuple[int, ...]  # two; or one, where the equation has no more
    inputs: tuple[str, ...]  # their labels, without size-1 axes
    output: str
    flops: int


@dataclass(frozen=True)
class EinsumPlan:
    equation: Equation
    terms: tuple[str, ...]  # each operand's labels, without size-1 axes
    pairs: Pairs
    steps: tuple[Contraction, ...]
    naive_flops: int  # of one loop over all labels
    peak: int  # the most elements held at once, besides the operands

    @property
    def shape(self) -> Shape:
        return self.equation.shape(self.equation.output)

    @property
    def flops(self) -> int:
        return sum(step.flops for step in self.steps)


def plan_einsum(equation: Equation, shapes: Sequence[Shape]) -> EinsumPlan:
    # A size-1 axis that is broadcast would otherwise be costed at its label's full size.
    terms = tuple(
        "".join(label for label, size in zip(term, shape, strict=True) if size != 1)
        for term, shape in zip(equation.inputs, shapes, strict=True)
    )
    output = "".join(label for label in equation.output if equation.sizes[label] != 1)
    return _costed(equation, terms, output, _pairs(terms, output, equation.sizes))


def resized(plan: EinsumPlan, label: str, size: int) -> EinsumPlan:
    """Cost the same steps again, with another size for `label`."""
    equation = replace(plan.equation, sizes=plan.equation.sizes | {label: size})
    return _costed(equation, plan.terms, plan.steps[-1].output, plan.pairs)


def _costed(equation: Equation, terms: tuple[str, ...], output: str, pairs: Pairs) -> EinsumPlan:
    steps = _steps(terms, output, equation.sizes, pairs)
    naive_flops = _loop_flops(terms, output, equation.sizes)
    return EinsumPlan(equation, terms, pairs, steps, naive_flops, _peak(steps, equation.sizes))


def _size(labels: Iterable[str], sizes: dict[str, int]) -> int:
    return math.prod(sizes[label] for label in set(labels))


def _loop_flops(terms: Sequence[str], output: str, sizes: dict[str, int]) -> int:
    """Count the multiplications and additions in one loop over all the labels of `terms`."""
    labels = set("".join(terms))
    return _size(labels, sizes) * (len(terms) - 1 + bool(labels - set(output)))


def _only(term: str, wanted: Iterable[str]) -> str:
    wanted = set(wanted)
    return "".join(label for label in dict.fromkeys(term) if label in wanted)


def _steps(terms: Sequence[str], output: str, sizes: dict[str, int], pairs: Pairs) -> tuple[Contraction, ...]:
    if len(terms) == 1:
        return (Contraction(1, (0,), tuple(terms), output, _loop_flops(terms, output, sizes)),)
    uses = Counter(label for term in (*terms, output) for label in set(term))
    live = list(enumerate(terms))
    steps: list[Contraction] = []
    for positions in pairs:
        (first, left), (second, right) = sorted(live.pop(position) for position in sorted(positions, reverse=True))
        uses.subtract([*set(left), *set(right)])
        result = _only(left + right, +uses) if live else output
        uses.update(result)
        # A label that neither the other side nor the result has is summed before the product.
        reduced = [_only(left, right + result), _only(right, left + result)]
        flops = sum(_loop_flops([term], kept, sizes) for term, kept in zip((left, right), reduced, strict=True))
        flops += _loop_flops(reduced, result, sizes)
        steps.append(Contraction(len(terms) + len(steps), (first, second), (left, right), result, flops))
        live.append((steps[-1].number, result))
    return tuple(steps)


def _pairs(terms: Sequence[str], output: str, sizes: dict[str, int]) -> Pairs:
    if len(terms) <= 2 or 0 in sizes.values():
        return [(0, 1)] * (len(terms) - 1)
    from opt_einsum import paths

    uses = Counter(label for term in (*terms, output) for label in set(term))
    shared = [frozenset(label for label in term if uses[label] > 1) for term in terms]
    return list(paths.auto(shared, frozenset(output), sizes))


def _peak(steps: Sequence[Contraction], sizes: dict[str, int]) -> int:
    held: dict[int, int] = {}
    peak = 0
    for step in steps:
        result = _size(step.output, sizes)
        # A matrix product reads a matrix where it lies, but may need a reordered copy of anything larger.
        copies = sum(_size(term, sizes) for term in step.inputs if len(term) > 2 and len(step.inputs) == 2)
        peak = max(peak, sum(held.values()) + copies + result)
        held = {key: size for key, size in held.items() if key not in step.operands} | {step.number: result}
    last = steps[-1]
    peak = max(peak, result * (1 + (len(last.output) > 2)))  # its axes may have to be put in order
    return result if 0 in sizes.values() else peak


class Labelled(NamedTuple):
    array: Array
    labels: str  # one for each axis

    def size(self, labels: str) -> int:
        return math.prod(self.array.shape[self.labels.index(label)] for label in labels)

    def transposed(self, labels: str) -> Array:
        return self.array.transpose([self.labels.index(label) for label in labels])

    def memory_order(self) -> str:
        """Order the labels from the slowest axis to the fastest: in this order, axes merge without a copy."""
        return "".join(sorted(self.labels, key=lambda label: -self.array.strides[self.labels.index(label)]))


def contract(plan: EinsumPlan, operands: Sequence[Array]) -> Array:
    """Compute the result, in C order. The operands have one dtype, and the shapes that the plan was made for."""
    if any(operand.size == 0 for operand in operands):
        zeros: Array = namespace(operands[0]).zeros(plan.shape, operands[0].dtype)
        return zeros
    squeezed = {number: operand.squeeze() for number, operand in enumerate(operands)}
    return run_steps(plan.steps, squeezed)[plan.steps[-1].number].reshape(plan.shape)


def run_steps(steps: Sequence[Contraction], operands: Mapping[int, Array]) -> dict[int, Array]:
    """Return the results that no step uses, by number, each in C order with the axes of its step's output."""
    live: dict[int, Labelled] = {}
    for step in steps:
        sides = [
            live.pop(number) if number in live else _diagonal(Labelled(operands[number], labels))
            for number, labels in zip(step.operands, step.inputs, strict=True)
        ]
        live[step.number] = _product(sides[0], sides[1], step.output) if sides[1:] else _sum_to(sides[0], step.output)
        del sides
    ordered = {step.number: live[step.number].transposed(step.output) for step in steps if step.number in live}
    return {number: namespace(array).asarray(array, order="C") for number, array in ordered.items()}


def _diagonal(tensor: Labelled) -> Labelled:
    array, labels = tensor
    for label in tensor.labels:
        if labels.count(label) > 1:
            array = array.diagonal(0, labels.index(label), labels.rindex(label))  # which becomes the last axis
            before, _, after = labels.rpartition(label)
            labels = before.replace(label, "", 1) + after + label
    return Labelled(array, labels)


def _sum_to(tensor: Labelled, wanted: str) -> Labelled:
    array, labels = tensor
    axes = tuple(axis for axis, label in enumerate(labels) if label not in wanted)
    if not axes:
        return tensor
    # Along a slow axis NumPy adds one by one, and a float32 sum of ones would stop growing at 2**24.
    wide = np.promote_types(array.dtype, np.float64) if array.dtype.kind in "fc" else array.dtype
    total = namespace(array).asarray(array.sum(axes, wide), array.dtype)
    return Labelled(total, "".join(label for label in labels if label in wanted))


def _product(left: Labelled, right: Labelled, output: str) -> Labelled:
    """Contract two tensors. The result has the labels of `output` in whatever order comes cheapest."""
    left, right = _sum_to(left, right.labels + output), _sum_to(right, left.labels + output)
    larger = max(left, right, key=lambda tensor: tensor.array.size)
    inner = "".join(label for label in larger.memory_order() if label not in output)
    if not inner:
        product = _spread(left, output) * _spread(right, output)
        return Labelled(namespace(left.array).asarray(product), output)

    batch = "".join(label for label in output if label in left.labels and label in right.labels)
    if next((label not in left.labels for label in output if label not in batch), False):
        left, right = right, left  # the rows then come first in the output too
    rows, columns = (
        "".join(label for label in side.memory_order() if label not in batch + inner) for side in (left, right)
    )
    product = matmul(_matrices(left, batch, rows, inner), _matrices(right, batch, inner, columns))
    shape = [*map(left.size, batch + rows), *map(right.size, columns)]
    return Labelled(product.reshape(shape), batch + rows + columns)


def _spread(tensor: Labelled, output: str) -> Array:
    """Make a view that broadcasts over the axes of `output`."""
    array = tensor.transposed("".join(label for label in output if label in tensor.labels))
    return array.reshape([tensor.size(label) if label in tensor.labels else 1 for label in output])


def _matrices(tensor: Labelled, batch: str, rows: str, columns: str) -> Array:
    """Reshape to [*batch, rows, columns], in a layout that BLAS takes: a view where there is one."""
    shape = [*map(tensor.size, batch), tensor.size(rows), tensor.size(columns)]
    order = tensor.memory_order()
    if rows and order[-1] in rows and rows + columns not in order:
        # Keeping the fastest axis last makes a copy needless or cheap, and BLAS transposes for free.
        array = tensor.transposed(batch + columns + rows).reshape([*shape[:-2], shape[-1], shape[-2]]).swapaxes(-1, -2)
    else:
        array = tensor.transposed(batch + rows + columns).reshape(shape)
    if array.itemsize not in array.strides[-2:] or min(array.strides[-2:]) <= 0:
        array = namespace(array).ascontiguousarray(array)
    return array
