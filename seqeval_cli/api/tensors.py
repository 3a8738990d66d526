"""seqeval_cli.einsum, seqeval_cli.multi_dot and seqeval_cli.compare"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import TypeVar

import numpy as np

from seqeval_cli.api import InMemory, fields_from, printable, public
from seqeval_cli.api.values import Values, array_source, as_array, as_arrow, as_list, as_sequences, is_list
from seqeval_cli.commands.compare import CompareRequest
from seqeval_cli.commands.products import (
    EinsumRequest,
    EinsumResult,
    MultiDotRequest,
    MultiDotResult,
    ProductRequest,
    ProductResult,
)
from seqeval_cli.errors import InputError
from seqeval_cli.files.sources import Source
from seqeval_cli.sequences import Sequences
from seqeval_cli.tensors.compare import Comparison
from seqeval_cli.tensors.views import Ragged

Product = TypeVar("Product", bound=ProductResult)


@public(EinsumRequest)
def einsum(equation: str, *operands: Values, **keywords: Values) -> EinsumResult:
    """Sum products of tensors by an equation, as `seqeval-cli einsum` does. `value` is the whole result.

    With `lod` or `lengths`, which cut the first operand, `result` has an array for each sequence.

    >>> einsum("ij,j->i", [[1, 2], [3, 4]], [10, 1]).value.tolist()
    [12, 34]
    """
    request = EinsumRequest(**fields_from(EinsumRequest, keywords, equation=equation, operands=_operands(operands)))
    return printable(_multiplied(request), request)


@public(MultiDotRequest)
def multi_dot(*operands: Values, **keywords: Values) -> MultiDotResult:
    """Multiply a chain of matrices in the cheapest order, as `seqeval-cli multi-dot` does.

    The operands come one by one, or in one list. `value` is the whole result. `grad` and, given `tangents`,
    `grad_grad` are dictionaries with the keys "x0", "x1", ... `lod` and `lengths` are as for `einsum`.

    >>> result = multi_dot([[1, 2], [3, 4]], [[0, 1], [1, 0]], [1, 10], grad=True)
    >>> result.value.tolist(), result.order, result.grad["x2"].tolist()
    ([12, 34], '(0 (1 2))', [6, 4])
    """
    chain = operands[0] if len(operands) == 1 and isinstance(operands[0], list | tuple) else operands
    own: dict[str, object] = {"operands": _operands(chain)}
    # The gradients need no file's name, so to give their inputs is to ask for them.
    if (upstream := keywords.get("upstream")) is not None:
        own |= {"upstream": array_source("upstream", upstream), "grad": InMemory("grad")}
    if (tangents := keywords.get("tangents")) is not None:
        arrays = {name: Ragged(as_array(f"tangent {name}", one)) for name, one in tangents.items()}
        own |= {"tangents": Source("tangents", values=arrays), "grad_grad": InMemory("grad_grad")}
    request = MultiDotRequest(**fields_from(MultiDotRequest, keywords, **own))
    return printable(_multiplied(request), request)


@public(CompareRequest)
def compare(x: Values, y: Values, **keywords: Values) -> Comparison:
    """Whether `x` equals the reference `y`, as `seqeval-cli compare` says. Dictionaries and frames go name by name.

    The result is true exactly where the command would exit 0, so `assert compare(x, y)` works.

    >>> result = compare([1.0, 2.0, 3.5], [1, 2, 3], atol=0.1)
    >>> bool(result), result.mismatches, result.worst
    (False, 1, [2])
    """
    cuts = {name: _tensors(name, keywords[name]) for name in ("lengths", "mask") if keywords.get(name) is not None}
    request = CompareRequest(**fields_from(CompareRequest, keywords, x=_tensors("x", x), y=_tensors("y", y), **cuts))
    return printable(request.run(), request)


def _operands(operands: Iterable[Values]) -> list[Source]:
    return [array_source(f"operand {number}", operand) for number, operand in enumerate(operands)]


def _multiplied(request: ProductRequest[Product]) -> Product:
    if request.explain or not (request.lod or request.lengths):
        return request.run()
    output = InMemory("output")
    found = replace(request, output=output).run()
    columns = [batch.columns[request.column] for batch in output.rows.batches]
    if not all(isinstance(one, Sequences) for one in columns):  # the tokens' axis does not lead the result
        return found
    return replace(found, result=[part for one in columns for part in np.split(one.values, one.offsets[1:-1])])


def _tensors(name: str, values: Values) -> Source:
    columns = getattr(values, "column_names", None) or getattr(values, "columns", None)  # of a table or a data frame
    if columns is None and not isinstance(values, Mapping):
        return Source(name, values=_tensor(name, values))
    rows = None if columns is None else len(values)
    keys = values if columns is None else columns
    return Source(name, values={str(key): replace(_tensor(f"{name}[{key!r}]", values[key]), rows=rows) for key in keys})


def _tensor(name: str, values: Values) -> Ragged:
    """Lists may be of different lengths, and may hold None."""
    if not is_list(values):
        return Ragged(as_array(name, values))
    rows = as_list(values)
    try:
        array = as_array(name, rows)
        if array.dtype.kind != "U":  # among strings, NumPy would make strings of numbers
            return Ragged(array)
    except InputError:
        if any(len(getattr(row, "shape", ())) > 1 for row in rows):
            found = as_sequences(name, rows)
            return Ragged(found.values, found.offsets)
    import pyarrow as pa

    from seqeval_cli.files.table_tensors import table_tensors

    batch = pa.record_batch([as_arrow(name, rows)], [name])
    if name not in (columns := table_tensors(name, lambda _: [batch])):
        raise InputError(f"{name} holds dictionaries, not numbers or strings.")
    return replace(columns[name], rows=None)
