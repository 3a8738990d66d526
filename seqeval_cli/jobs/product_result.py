"""What einsum and multi-dot report."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from seqeval_cli.records import HIDDEN, Record
from seqeval_cli.sequences import Array
from seqeval_cli.tensors.arithmetic import DType
from seqeval_cli.tensors.chain import ChainPlan
from seqeval_cli.tensors.einsum_plan import EinsumPlan

SHOWN = 1_000  # elements; a larger `value` is no JSON key


@dataclass(frozen=True, eq=False)
class ProductResult(Record):
    shape: tuple[int, ...]
    dtype: str
    value: Array | None  # None where only the plan was asked for

    def __iter__(self) -> Iterator[str]:
        large = self.value is not None and self.value.size > SHOWN
        return (key for key in super().__iter__() if key != "value" or not large)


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


@dataclass(frozen=True, eq=False)
class MultiDotResult(ProductResult):
    order: str
    multiplications: int
    naive_multiplications: int
    plan: ChainPlan = field(metadata=HIDDEN, repr=False)
    grad: dict[str, Array] | None = field(default=None, metadata=HIDDEN, repr=False)
    grad_grad: dict[str, Array] | None = field(default=None, metadata=HIDDEN, repr=False)

    @classmethod
    def of(cls, plan: ChainPlan, dtype: DType, value: Array | None) -> "MultiDotResult":
        counts = plan.multiplications, plan.naive_multiplications
        return cls(plan.shape, dtype.name, value, plan.orders()[-1], *counts, plan)
