"""A caller's lists, arrays, tensors and columns as sources."""

import sys
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from seqeval_cli.chunks.numbering import numbered
from seqeval_cli.errors import InputError
from seqeval_cli.files.pieces import OFFSET_MAPPING, SAMPLE_MAPPING, USUAL_NAMES, WORD_IDS, Kind, listed
from seqeval_cli.files.sources import Source
from seqeval_cli.sequences import Array, NamedIds, Sequences, coded, offsets_of

if TYPE_CHECKING:
    import pyarrow as pa

Values: TypeAlias = Any  # nested lists, or whatever NumPy makes an array of
_ARCHIVED_KINDS = {"gold": (Kind.GOLD,), "emissions": (Kind.EMISSIONS, Kind.PRED)}


def as_array(name: str, values: Values) -> Array:
    if type(values) is np.ndarray and values.dtype.kind in "fiub":
        return values
    if hasattr(values, "detach"):
        return from_tensor(values)
    if isinstance(values, Mapping) and "offset_mapping" in values:
        raise InputError(f"{name} is a mapping of a tokenizer's windows.", "To join them, give windows=True.")
    if isinstance(values, str | Mapping):
        raise InputError(f"{name} is of type {type(values).__name__}, where a list or an array is needed.")
    if hasattr(values, "mask") and np.ma.is_masked(values):  # asked only then, since np.ma is slow to import
        raise InputError(f"{name} is a masked array.", "Fill it, and say what to leave out with mask.")
    values = list(values) if isinstance(values, Iterator) else values
    try:
        array = np.asarray(values)
        if array.dtype.kind == "O":
            array = np.asarray(values := array.tolist())
    except ValueError as error:
        raise InputError(f"{name} has rows of different lengths.") from error
    if array.dtype.kind == "O" and not array.ndim:
        raise InputError(f"{name} is of type {type(values).__name__}, where a list or an array is needed.")
    if array.dtype.kind in "OS":
        raise InputError(f"{name} holds values that are neither all numbers nor all strings.", "Is one of them None?")
    large = abs(array) >= 2**53 if isinstance(values, list | tuple) and array.dtype == np.float64 else np.False_
    if large.any() and (np.array(values, object)[large] != array[large].astype(object)).any():
        raise InputError(f"{name} holds numbers that no one type holds exactly.", "Give an array of the type meant.")
    return array


def from_tensor(tensor: Values) -> Array:
    """Convert a tensor of PyTorch or Paddle, on any device."""
    torch = sys.modules.get("torch")
    if torch is None or not isinstance(tensor, torch.Tensor):
        return np.asarray(tensor.detach().cpu())
    if tensor.dtype is not torch.bfloat16:
        return np.asarray(tensor.numpy(force=True))
    import ml_dtypes

    return np.asarray(tensor.float().numpy(force=True)).astype(ml_dtypes.bfloat16)


def is_archive(values: Values) -> bool:
    """Tell whether it has arrays or columns by name: a mapping, an Arrow table, a data set or a data frame."""
    return isinstance(values, Mapping) or hasattr(values, "column_names") or hasattr(values, "columns")


def array_source(name: str, values: Values) -> Source:
    return Source(name, values=as_array(name, values))


def optional_array(name: str, values: Values) -> Source | None:
    if values is None:
        return None
    if not (source := array_source(name, values)).values.ndim:
        raise InputError(f"{name} is a single value, where a list or an array is needed.")
    return source


def is_list(values: Values) -> bool:
    """Tell whether it is a list, or a data frame's or a data set's column of anything but plain numbers."""
    if not hasattr(values, "shape"):
        return hasattr(values, "__iter__") and not isinstance(values, str | bytes | Mapping)
    if len(values.shape) != 1 or hasattr(values, "detach"):
        return False
    if hasattr(values, "has_nulls"):  # polars
        return bool(values.has_nulls() or not values.dtype.is_numeric())
    return not isinstance(values.dtype, np.dtype) or values.dtype.kind == "O"


def as_list(values: Values) -> list[Values]:
    """Convert to a list, with None for a column's nulls."""
    if hasattr(values, "isna"):  # pandas marks them with NaN or NA
        return [None if gap else value for value, gap in zip(values, values.isna(), strict=True)]
    method = next(filter(None, (getattr(values, one, None) for one in ("to_pylist", "to_list", "tolist"))), None)
    return list(method() if method else values)


def as_arrow(name: str, rows: list[Values]) -> "pa.Array":
    import pyarrow as pa

    try:
        return pa.array(rows)
    except (pa.ArrowException, OverflowError, UnicodeError) as error:
        raise InputError(f"mixes kinds of values: {str(error)[:200]}.", file=name) from error


def as_sequences(name: str, rows: list[Values]) -> Sequences:
    if not rows:
        return Sequences(np.zeros(0, np.int64), np.zeros(1, np.int64))
    for tags in numbered([rows]) or ():
        if tags.names and all(name == name.strip() for name in tags.names):  # others are tidied as a table's are
            return tags
    if any(hasattr(row, "shape") or (len(row) and hasattr(row[0], "detach")) for row in rows):
        arrays = [as_array(name, row) for row in rows]
        filled = [array for array in arrays if len(array)] or arrays[:1]
        if len({(array.shape[1:], array.dtype.kind == "U") for array in filled}) > 1:
            raise InputError(f"The sequences of {name} do not all hold the same kind of token.")
        return coded(np.concatenate(filled), offsets_of(np.array([len(array) for array in arrays])))
    from seqeval_cli.files.formats.columns import to_sequences

    try:
        return to_sequences(as_arrow(name, rows))
    except InputError as error:
        error.file = name
        raise


def token_source(name: str, values: Values, *, flat: bool = False, scores: bool = False) -> Source:
    """A list of sequences knows its sequences, as a table does. Anything else is flat or padded, as a .npy is.

    `flat`: offsets will cut it. `scores`: a list of lists of floats is a row of scores for each token.
    """
    labels = getattr(getattr(getattr(values, "features", None), "feature", None), "names", None)  # a ClassLabel's
    if is_list(values):
        values = as_list(values)
        if not (nested := set(map(type, values)) <= {list}):
            values = [list(row) if isinstance(row, Iterator | range | tuple) else row for row in values]
        if not flat and (nested or all(is_list(row) or len(getattr(row, "shape", ())) for row in values)):
            found = as_sequences(name, values)
            if not (scores and found.values.ndim == 1 and found.values.dtype.kind == "f" and found.tokens):
                return Source(name, values=NamedIds(found.values, found.offsets, tuple(labels)) if labels else found)
    if (source := optional_array(name, values)) is None:
        raise InputError(f"{name} is None.")
    return source


def archive_sources(sides: dict[str, Values]) -> dict[str, Source]:
    """Under windows=, make a source of each argument that has arrays by name, as an archive would."""
    return {role: _archive_source(role, values) for role, values in sides.items() if is_archive(values)}


def _archive_source(role: str, archive: Values) -> Source:
    """Make a source of the role's own array, with the tokenizer's beside it."""
    columns = [getattr(archive, one) for one in ("column_names", "columns") if hasattr(archive, one)]
    names = list(columns[0] if columns else archive)
    usual = [name for kind in _ARCHIVED_KINDS.get(role, (Kind.PRED, Kind.EMISSIONS)) for name in USUAL_NAMES[kind]]
    if (own := next((name for name in usual if name in names), None)) is None:
        raise InputError(f"has none of {listed(usual)}.", f"It has {listed(list(map(str, names)))}.", file=role)
    per_token = (name for name in (OFFSET_MAPPING, WORD_IDS, "label_ids") if name in names)
    beside = {name: token_source(name, archive[name]) for name in per_token}
    if SAMPLE_MAPPING in names:
        beside[SAMPLE_MAPPING] = array_source(SAMPLE_MAPPING, archive[SAMPLE_MAPPING])
    return replace(token_source(role, archive[own]), beside=beside)
