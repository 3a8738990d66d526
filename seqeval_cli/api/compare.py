"""seqeval_cli.compare"""

from collections.abc import Mapping
from dataclasses import replace

from seqeval_cli.api.keywords import options_of
from seqeval_cli.api.messages import naming_keywords
from seqeval_cli.api.printing import printable
from seqeval_cli.api.values import (
    Values,
    as_array,
    as_arrow,
    as_list,
    as_sequences,
    is_list,
)
from seqeval_cli.commands.compare import CompareRequest
from seqeval_cli.errors import InputError
from seqeval_cli.files.sources import Source
from seqeval_cli.tensors.compare import Comparison
from seqeval_cli.tensors.views import Ragged


@naming_keywords
def compare(
    x: Values,
    y: Values,
    *,
    atol: float = 0.0,
    rtol: float = 0.0,
    ulps: int | None = None,
    equal_nan: bool = False,
    allow: int = 0,
    axis: int = -1,
    broadcast: str = "y",
    squeeze: bool = False,
    lengths: Values = None,
    mask: Values = None,
    device: str | None = None,
    threads: int | None = None,
    max_memory: int | str | None = None,
) -> Comparison:
    """Whether `x` equals the reference `y`, as `seqeval-cli compare` says. Dictionaries and frames go name by name.

    The result is true exactly where the command would exit 0, so `assert compare(x, y)` works.

    >>> result = compare([1.0, 2.0, 3.5], [1, 2, 3], atol=0.1)
    >>> bool(result), result.mismatches, result.worst
    (False, 1, [2])
    """
    options = options_of(
        dict(locals()),
        x=_source("x", x),
        y=_source("y", y),
        lengths=None if lengths is None else _source("lengths", lengths),
        mask=None if mask is None else _source("mask", mask),
    )
    request = CompareRequest(**options)
    return printable(request.run(), request, "compare:report")


def _source(name: str, values: Values) -> Source:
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
