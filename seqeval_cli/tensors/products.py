"""What an einsum and a chain have in common, once they are planned."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

from seqeval_cli.sequences import Array
from seqeval_cli.tensors.chain import ChainPlan
from seqeval_cli.tensors.einsum import contract
from seqeval_cli.tensors.einsum_plan import Contraction, EinsumPlan, resized
from seqeval_cli.tensors.multi_dot import multiply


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
        """The same order of steps, for so many rows."""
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
