"""seqeval_cli.einsum"""

from typing import Any

from seqeval_cli.api import keywords
from seqeval_cli.api.values import Values, array_source
from seqeval_cli.commands.einsum import run_einsum
from seqeval_cli.commands.product import EinsumResult, ProductRequest


def einsum(
    equation: str,
    *operands: Values,
    case: str | None = None,
    dtype: Any = None,
    explain: bool = False,
    device: str | None = None,
    threads: int | None = None,
    max_memory: int | str | None = None,
) -> EinsumResult:
    """Sum products of tensors by an equation, as `seqeval-cli einsum` does. `value` is the whole result.

    >>> einsum("ij,j->i", [[1, 2], [3, 4]], [10, 1]).value.tolist()
    [12, 34]
    """
    sources = [array_source(f"operand {number}", operand) for number, operand in enumerate(operands)]
    request = ProductRequest(sources, keywords.dtype_name(dtype), explain=explain)
    return run_einsum(equation, request, keywords.resources(device, threads, max_memory), case=case)
