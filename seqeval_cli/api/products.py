"""seqeval_cli.einsum and seqeval_cli.multi_dot"""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from seqeval_cli.api.keywords import InMemory, options_of
from seqeval_cli.api.messages import naming_keywords
from seqeval_cli.api.printing import printable
from seqeval_cli.api.values import (
    Values,
    array_source,
    as_array,
)
from seqeval_cli.commands.einsum import EinsumRequest, EinsumResult
from seqeval_cli.commands.multi_dot import MultiDotRequest, MultiDotResult
from seqeval_cli.commands.products import ProductRequest, ProductResult
from seqeval_cli.files.sources import Source
from seqeval_cli.sequences import Sequences
from seqeval_cli.tensors.views import Ragged

Product = TypeVar("Product", bound=ProductResult)


@naming_keywords
def einsum(
    equation: str,
    *operands: Values,
    case: str | None = None,
    dtype: Any = None,
    explain: bool = False,
    lod: Values = None,
    lengths: Values = None,
    device: str | None = None,
    threads: int | None = None,
    max_memory: int | str | None = None,
) -> EinsumResult:
    """Sum products of tensors by an equation, as `seqeval-cli einsum` does. `value` is the whole result.

    With `lod` or `lengths`, which cut the first operand, `result` has an array for each sequence.

    >>> einsum("ij,j->i", [[1, 2], [3, 4]], [10, 1]).value.tolist()
    [12, 34]
    """
    request = EinsumRequest(**options_of(dict(locals()), operands=_sources(operands)))
    return printable(_run(request), request, "products:einsum_report")


@naming_keywords
def multi_dot(
    *operands: Values,
    grad: bool = False,
    upstream: Values = None,
    tangents: Mapping[str, Values] | None = None,
    grad_grad: bool = False,
    dtype: Any = None,
    explain: bool = False,
    lod: Values = None,
    lengths: Values = None,
    device: str | None = None,
    threads: int | None = None,
    max_memory: int | str | None = None,
) -> MultiDotResult:
    """Multiply a chain of matrices in the cheapest order, as `seqeval-cli multi-dot` does.

    The operands come one by one, or in one list. `value` is the whole result. `grad` and, given `tangents`,
    `grad_grad` are dictionaries with the keys "x0", "x1", ... `lod` and `lengths` are as for `einsum`.

    >>> result = multi_dot([[1, 2], [3, 4]], [[0, 1], [1, 0]], [1, 10], grad=True)
    >>> result.value.tolist(), result.order, result.grad["x2"].tolist()
    ([12, 34], '(0 (1 2))', [6, 4])
    """
    keywords = dict(locals())
    chain = operands[0] if len(operands) == 1 and isinstance(operands[0], list | tuple) else operands
    moved = {name: Ragged(as_array(f"tangent {name}", one)) for name, one in (tangents or {}).items()}
    options = options_of(
        keywords,
        operands=_sources(chain),
        tangents=None if tangents is None else Source("tangents", values=moved),
        # These outputs need no file's name, so to give their inputs is to ask for them.
        grad=InMemory("grad") if grad or upstream is not None else None,
        grad_grad=InMemory("grad_grad") if grad_grad or tangents is not None else None,
    )
    request = MultiDotRequest(**options)
    return printable(_run(request), request, "products:multi_dot_report")


def _sources(operands: Iterable[Values]) -> list[Source]:
    return [array_source(f"operand {number}", operand) for number, operand in enumerate(operands)]


def _run(request: ProductRequest[Product]) -> Product:
    if request.explain or not (request.lod or request.lengths):
        return request.run()
    output = InMemory("output")
    found = replace(request, output=output).run()
    columns = [batch.columns[request.column] for batch in output.rows.batches]
    if not all(isinstance(one, Sequences) for one in columns):  # the tokens' axis does not lead the result
        return found
    return replace(found, result=[part for one in columns for part in np.split(one.values, one.offsets[1:-1])])
