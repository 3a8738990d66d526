"""einsum, from sources to its result."""

from collections.abc import Sequence

from seqeval_cli.jobs.product import Output, run_product
from seqeval_cli.jobs.product_request import ProductRequest
from seqeval_cli.jobs.product_result import EinsumResult
from seqeval_cli.jobs.settings import Settings
from seqeval_cli.tensors.einsum_plan import plan_einsum
from seqeval_cli.tensors.equation import read_equation
from seqeval_cli.tensors.operands import Operand
from seqeval_cli.tensors.products import Einsum


def run_einsum(
    equation: str, request: ProductRequest, settings: Settings, output: Output = None, *, case: str | None = None
) -> EinsumResult:
    def planner(operands: Sequence[Operand]) -> Einsum:
        return Einsum(plan_einsum(read_equation(equation, operands, case), [one.shape for one in operands]))

    product, dtype, value = run_product(request, planner, settings, output)
    assert isinstance(product, Einsum)
    return EinsumResult.of(product.plan, dtype, value)
