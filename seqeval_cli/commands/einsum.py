"""einsum, from sources to its result."""

from collections.abc import Sequence

from seqeval_cli.commands.product import EinsumResult, Output, ProductRequest, run_product
from seqeval_cli.resources import Resources
from seqeval_cli.tensors.einsum_plan import plan_einsum
from seqeval_cli.tensors.equation import read_equation
from seqeval_cli.tensors.operands import Operand
from seqeval_cli.tensors.products import Einsum


def run_einsum(
    equation: str, request: ProductRequest, resources: Resources, output: Output = None, *, case: str | None = None
) -> EinsumResult:
    def planner(operands: Sequence[Operand]) -> Einsum:
        return Einsum(plan_einsum(read_equation(equation, operands, case), [one.shape for one in operands]))

    product, dtype, value = run_product(request, planner, resources, output)
    assert isinstance(product, Einsum)
    return EinsumResult.of(product.plan, dtype, value)
