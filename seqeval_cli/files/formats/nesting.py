"""An Arrow column taken apart: the lengths of its lists at each depth, and the values at the bottom."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from seqeval_cli.sequences import Array


class Leaf(NamedTuple):
    name: str  # a struct's fields are "column.field"
    levels: tuple[Array, ...]  # the lists' lengths, outermost first; -1 for a null
    values: Any  # a flat Arrow array


def leaves(name: str, array: Any, levels: tuple[Array, ...] = ()) -> Iterator[Leaf]:
    kind = array.type
    if isinstance(kind, pa.FixedShapeTensorType) and len(array) and not array.null_count:
        tensors = array.to_numpy_ndarray()  # which undoes a permutation
        levels += tuple(np.full(np.prod(tensors.shape[:axis]), tensors.shape[axis]) for axis in range(1, tensors.ndim))
        yield Leaf(name, levels, pa.array(tensors.ravel()))
    elif isinstance(kind, pa.BaseExtensionType):
        yield from leaves(name, array.storage, levels)
    elif pa.types.is_map(kind):
        yield from leaves(name, array.cast(pa.list_(pa.struct([kind.key_field, kind.item_field]))), levels)
    elif pa.types.is_struct(kind):
        for field, values in zip(kind, array.flatten(), strict=True):
            yield from leaves(f"{name}.{field.name}", values, levels)
    elif hasattr(array, "value_lengths") or pa.types.is_fixed_size_list(kind):
        import pyarrow.compute as pc

        lengths = pc.list_value_length(array).fill_null(-1).to_numpy()
        yield from leaves(name, array.flatten(), (*levels, lengths))
    else:
        numbers = pa.types.is_dictionary(kind) and dtype_of(kind.value_type).kind != "O"
        yield Leaf(name, levels, array.dictionary_decode() if numbers else array)


def dtype_of(kind: Any) -> np.dtype[Any]:
    """Whatever is no number is held as objects."""
    if pa.types.is_floating(kind):
        return np.dtype(f"f{kind.byte_width}")
    if pa.types.is_integer(kind):
        return np.dtype(f"{'i' if pa.types.is_signed_integer(kind) else 'u'}{kind.byte_width}")
    return np.dtype(bool if pa.types.is_boolean(kind) else object)


def to_numpy(values: Any, dtype: np.dtype[Any]) -> Array:
    """A flat Arrow array as `dtype`, masked where it is null."""
    if values.null_count == len(values):
        array = np.zeros(len(values), dtype)
    elif dtype.kind == "O":
        if pa.types.is_timestamp(values.type):  # one instant has one text, whatever its unit and zone
            values = values.cast(pa.timestamp("ns", values.type.tz and "UTC"), safe=False).cast(pa.string())
        coded = values if pa.types.is_dictionary(values.type) else values.dictionary_encode()
        array = np.array(coded.dictionary.to_pylist(), object)[coded.indices.fill_null(0).to_numpy()]
    else:
        filled = values.fill_null(pa.array(np.zeros(1, dtype_of(values.type)))[0]) if values.null_count else values
        array = filled.to_numpy(zero_copy_only=False).astype(dtype, copy=False)
    return np.ma.array(array, mask=values.is_null().to_numpy(zero_copy_only=False)) if values.null_count else array
