"""The order in which an equation's operands are contracted, and what that costs."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from seqeval_cli.tensors.equation import Equation
from seqeval_cli.tensors.operands import Shape

# Positions in a list from which each pair is taken, and to whose end its product is added.
Pairs = Sequence[tuple[int, ...]]


@dataclass(frozen=True)
class Contraction:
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
    """The same steps, had `label` another size."""
    equation = replace(plan.equation, sizes=plan.equation.sizes | {label: size})
    return _costed(equation, plan.terms, plan.steps[-1].output, plan.pairs)


def _costed(equation: Equation, terms: tuple[str, ...], output: str, pairs: Pairs) -> EinsumPlan:
    steps = _steps(terms, output, equation.sizes, pairs)
    naive_flops = _loop_flops(terms, output, equation.sizes)
    return EinsumPlan(equation, terms, pairs, steps, naive_flops, _peak(steps, equation.sizes))


def _size(labels: Iterable[str], sizes: dict[str, int]) -> int:
    return math.prod(sizes[label] for label in set(labels))


def _loop_flops(terms: Sequence[str], output: str, sizes: dict[str, int]) -> int:
    """Multiplications and additions in one loop over all the labels of `terms`."""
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
