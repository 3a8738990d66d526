"""What a planned einsum and a planned chain have in common, and computing either for a batch of tokens at a time."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from seqeval_cli.devices import Device
from seqeval_cli.sequences import Array
from seqeval_cli.tensors.chain import ChainPlan, multiply
from seqeval_cli.tensors.einsum import Contraction, EinsumPlan, contract, resized, run_steps
from seqeval_cli.tensors.operands import DType, Shape, evaluate, working_type


@dataclass(frozen=True)
class Einsum:
    plan: EinsumPlan

    def __call__(self, arrays: Sequence[Array]) -> list[Array]:
        return [contract(self.plan, arrays)]

    @property
    def steps(self) -> Sequence[Contraction]:
        return self.plan.steps

    @property
    def peak(self) -> int:
        return self.plan.peak

    @property
    def leading(self) -> list[int]:
        """The operands whose first axis is the result's."""
        label, terms = self.plan.equation.output[:1], self.plan.terms
        return [
            number
            for number, term in enumerate(self.plan.equation.inputs)
            if label and term[:1] == label and (label in terms[number] or self.plan.shape[0] == 1)
        ]

    @property
    def by_rows(self) -> bool:
        """Whether some rows of the `leading` operands give those rows of the result."""
        uses = "".join(self.plan.terms).count(self.plan.equation.output[:1])
        return 0 < len(self.leading) == uses

    def with_rows(self, count: int) -> "Einsum":
        """Keep the same order of steps, for so many rows."""
        return Einsum(resized(self.plan, self.plan.equation.output[0], count))


@dataclass(frozen=True)
class Chain:
    plan: ChainPlan
    has_rows: bool  # the first operand is 2-D

    def __call__(self, arrays: Sequence[Array]) -> list[Array]:
        return [multiply(self.plan, arrays)]

    @property
    def steps(self) -> Sequence[Contraction]:
        return self.plan.contractions()

    @property
    def peak(self) -> int:
        return self.plan.peak()

    @property
    def leading(self) -> list[int]:
        return [0] * self.has_rows

    @property
    def by_rows(self) -> bool:
        return self.has_rows

    def with_rows(self, count: int) -> "Chain":
        sizes, shape = (count, *self.plan.sizes[1:]), (count, *self.plan.shape[1:])
        return replace(self, plan=replace(self.plan, sizes=sizes, shape=shape))


Product: TypeAlias = Einsum | Chain


@dataclass(frozen=True, eq=False)
class PerToken:
    """A product whose first axis is the tokens', to be computed for a batch of them at a time."""

    steps: tuple[Contraction, ...]  # those that depend on the tokens
    constants: dict[int, Array]  # what they use besides, by number
    shape: Shape  # of the result for one token
    dtype: str

    def __call__(self, operands: Mapping[int, Array], device: Device) -> Array:
        """Compute the product for a batch. `operands` are [tokens, ...], `converted`, by number."""
        tokens = len(next(iter(operands.values())))
        arrays = self.constants | {
            number: array.reshape(tokens, *(size for size in array.shape[1:] if size != 1))
            for number, array in operands.items()
        }
        if any(array.size == 0 for array in arrays.values()):
            return np.zeros((tokens, *self.shape), self.dtype)
        (result,) = _evaluated(self.steps, arrays, np.dtype(self.dtype), device)
        return result.reshape(tokens, *self.shape)


def per_token(
    steps: Sequence[Contraction], constants: Mapping[int, Array], shape: Shape, dtype: DType, device: Device
) -> PerToken:
    """Take now, and once, the steps that use only `constants`: the other operands, `converted`, by number."""
    arrays = {number: array.squeeze() for number, array in constants.items()}
    known, early, late = set(arrays), [], []
    for step in steps:
        if known.issuperset(step.operands) and all(array.size for array in arrays.values()):
            known.add(step.number)
            early.append(step)
        else:
            late.append(step)
    if early:
        used = {number for step in early for number in step.operands}
        inputs = {number: arrays.pop(number) for number in sorted(used & arrays.keys())}
        numbers = [step.number for step in early if step.number not in used]
        arrays.update(zip(numbers, _evaluated(early, inputs, working_type(dtype), device), strict=True))
    return PerToken(tuple(late), arrays, shape, dtype.name)


def _evaluated(steps: Sequence[Contraction], arrays: Mapping[int, Array], dtype: DType, device: Device) -> list[Array]:
    def work(values: Sequence[Array]) -> list[Array]:
        return list(run_steps(steps, dict(zip(arrays, values, strict=True))).values())

    return evaluate(work, list(arrays.values()), dtype, device, sum(step.flops for step in steps))
