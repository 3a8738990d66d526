"""seqeval_cli.multi_dot"""

from collections.abc import Mapping
from typing import Any

from seqeval_cli.api import keywords
from seqeval_cli.api.values import Values, array_source, as_array
from seqeval_cli.commands.multi_dot import Gradients, run_multi_dot
from seqeval_cli.commands.product import MultiDotResult, ProductRequest
from seqeval_cli.errors import Trouble
from seqeval_cli.files.sources import Source
from seqeval_cli.tensors.views import Ragged


def multi_dot(
    *operands: Values,
    grad: bool = False,
    upstream: Values = None,
    tangents: Mapping[str, Values] | None = None,
    grad_grad: bool = False,
    dtype: Any = None,
    explain: bool = False,
    device: str | None = None,
    threads: int | None = None,
    max_memory: int | str | None = None,
) -> MultiDotResult:
    """Multiply a chain of matrices in the cheapest order, as `seqeval-cli multi-dot` does.

    The operands come one by one, or in one list. `value` is the whole result. `grad` and, given `tangents`,
    `grad_grad` are dictionaries with the keys "x0", "x1", ...

    >>> result = multi_dot([[1, 2], [3, 4]], [[0, 1], [1, 0]], [1, 10], grad=True)
    >>> result.value.tolist(), result.order, result.grad["x2"].tolist()
    ([12, 34], '(0 (1 2))', [6, 4])
    """
    if grad_grad and tangents is None:
        raise Trouble("grad_grad needs tangents.", 'Give them by name: {"x0": ..., "x1": ...}.')
    chain = operands[0] if len(operands) == 1 and isinstance(operands[0], list | tuple) else operands
    sources = [array_source(f"operand {number}", operand) for number, operand in enumerate(chain)]
    moved = {name: Ragged(as_array(f"tangent {name}", one)) for name, one in (tangents or {}).items()}
    gradients = Gradients(
        None if upstream is None else array_source("upstream", upstream),
        None if tangents is None else Source("tangents", values=moved),
    )
    request = ProductRequest(sources, keywords.dtype_name(dtype), explain=explain)
    wanted = grad or gradients != Gradients()
    return run_multi_dot(request, keywords.resources(device, threads, max_memory), None, gradients if wanted else None)
