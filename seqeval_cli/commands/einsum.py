"""einsum: its request and its result."""

from collections.abc import Sequence
from dataclasses import dataclass

from seqeval_cli.commands.products import ProductRequest, ProductResult
from seqeval_cli.options.tensors import EinsumOptions
from seqeval_cli.records import Record
from seqeval_cli.resources import Resources
from seqeval_cli.sequences import Array
from seqeval_cli.tensors.einsum import EinsumPlan, plan_einsum
from seqeval_cli.tensors.equation import read_equation
from seqeval_cli.tensors.operands import DType, Operand
from seqeval_cli.tensors.products import Einsum


@dataclass(frozen=True)
class Step(Record):
    operands: Sequence[int]  # numbered from 0; each step's result takes the next number
    equation: str  # without size-1 axes
    shape: tuple[int, ...]
    flops: int


@dataclass(frozen=True, eq=False)
class EinsumResult(ProductResult):
    flops: int
    naive_flops: int
    steps: Sequence[Step]

    @classmethod
    def of(cls, plan: EinsumPlan, dtype: DType, value: Array | None) -> "EinsumResult":
        steps = [
            Step(step.operands, f"{','.join(step.inputs)}->{step.output}", plan.equation.shape(step.output), step.flops)
            for step in plan.steps
        ]
        return cls(plan.shape, dtype.name, value, plan.flops, plan.naive_flops, steps)


class EinsumRequest(EinsumOptions, ProductRequest[EinsumResult]):
    def plan(self, operands: Sequence[Operand]) -> Einsum:
        return Einsum(plan_einsum(read_equation(self.equation, operands, self.case), [one.shape for one in operands]))

    def compute(self, resources: Resources) -> EinsumResult:
        product, dtype, value = self.multiply(resources, self.opened(self.output))
        assert isinstance(product, Einsum)
        return EinsumResult.of(product.plan, dtype, value)
