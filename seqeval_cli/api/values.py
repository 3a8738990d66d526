"""A caller's lists and arrays as sources."""

from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np

from seqeval_cli.errors import Trouble
from seqeval_cli.files.sources import Source
from seqeval_cli.sequences import Array, Sequences, offsets_of
from seqeval_cli.tensors.views import Ragged

Values: TypeAlias = Any  # nested lists, or whatever NumPy makes an array of


def as_array(name: str, values: Values) -> Array:
    if hasattr(values, "detach"):  # PyTorch's tensors may have a gradient or lie on a GPU, and NumPy lacks bfloat16
        values = values.detach().cpu()
        values = values.float() if "bfloat" in str(values.dtype) else values
    if np.ma.is_masked(values):
        raise Trouble(f"{name} is a masked array.", "Fill it, and say what to leave out with mask.")
    try:
        array = np.asarray(values)
        array = np.asarray(array.tolist()) if array.dtype.kind == "O" else array
    except ValueError as error:
        raise Trouble(f"{name} has rows of different lengths.") from error
    if array.dtype.kind in "OS":
        raise Trouble(f"{name} holds values that are neither all numbers nor all strings.", "Is one of them None?")
    return array


def array_source(name: str, values: Values) -> Source:
    return Source(name, values=as_array(name, values))


def optional_array(name: str, values: Values) -> Source | None:
    if values is None:
        return None
    if not (source := array_source(name, values)).values.ndim:
        raise Trouble(f"{name} is a single value, where a list or an array is needed.")
    return source


def _is_list(values: Values) -> bool:
    """A list, or a data frame's or a data set's column of lists."""
    if hasattr(values, "shape"):
        return len(values.shape) == 1 and not hasattr(values, "detach") and np.asarray(values).dtype.kind == "O"
    return hasattr(values, "__iter__") and not isinstance(values, str | bytes | Mapping)


def _sequences(name: str, rows: list[Any]) -> Sequences:
    if not rows:
        return Sequences(np.zeros(0, np.int64), np.zeros(1, np.int64))
    if any(hasattr(row, "shape") for row in rows):
        arrays = [as_array(name, row) for row in rows]
        filled = [array for array in arrays if len(array)] or arrays[:1]
        if len({(array.shape[1:], array.dtype.kind == "U") for array in filled}) > 1:
            raise Trouble(f"The sequences of {name} do not all hold the same kind of token.")
        values, offsets = np.concatenate(filled), offsets_of(np.array([len(array) for array in arrays]))
        if values.dtype.kind != "U":
            return Sequences(values, offsets)
        names, codes = np.unique(values, return_inverse=True)
        return Sequences(codes, offsets, tuple(names.tolist()))
    from seqeval_cli.files.columns import to_sequences

    try:
        return to_sequences(_arrow(name, rows))
    except Trouble as trouble:
        trouble.file = name
        raise


def _arrow(name: str, rows: list[Any]) -> Any:
    import pyarrow as pa

    try:
        return pa.array(rows)
    except (pa.ArrowException, OverflowError) as error:
        raise Trouble(f"mixes kinds of values: {error}.", file=name) from error


def _are_sequences(rows: list[Any]) -> bool:
    return all(_is_list(row) or len(getattr(row, "shape", ())) for row in rows)


def token_source(name: str, values: Values, *, flat: bool = False, scores: bool = False) -> Source:
    """A list of sequences knows its sequences, as a table does. Anything else is flat or padded, as a .npy is.

    `flat`: offsets will cut it. `scores`: a list of lists of floats is a row of scores for each token.
    """
    if _is_list(values):
        values = values.to_pylist() if hasattr(values, "to_pylist") else list(values)
        if not flat and _are_sequences(values):
            found = _sequences(name, values)
            if not (scores and found.values.ndim == 1 and found.values.dtype.kind == "f" and found.tokens):
                return Source(name, values=found)
    if (source := optional_array(name, values)) is None:
        raise Trouble(f"{name} is None.")
    return source


def tensor(name: str, values: Values) -> Ragged:
    """Lists may be of different lengths, and may hold None."""
    if not _is_list(values):
        return Ragged(as_array(name, values))
    rows = list(values)
    try:
        array = as_array(name, rows)
        if array.dtype.kind != "U":  # among strings, NumPy would make strings of numbers
            return Ragged(array)
    except Trouble:
        if any(len(getattr(row, "shape", ())) > 1 for row in rows):
            found = _sequences(name, rows)
            return Ragged(found.values, found.offsets)
    import pyarrow as pa

    from seqeval_cli.files.table_tensors import table_tensors

    batch = pa.record_batch([_arrow(name, rows)], [name])
    if name not in (columns := table_tensors(name, lambda _: [batch])):
        raise Trouble(f"{name} holds dictionaries, not numbers or strings.")
    return columns[name]
