"""What Arrow's types say of a column: how deep its lists nest, and what they hold."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa

_LISTS = (pa.ListType, pa.LargeListType, pa.FixedSizeListType, pa.ListViewType, pa.LargeListViewType)
TENSOR = "arrow.fixed_shape_tensor"


def is_text(kind: Any) -> bool:
    return kind in (pa.string(), pa.large_string(), pa.string_view(), pa.binary(), pa.large_binary(), pa.binary_view())


def is_list(kind: Any) -> bool:
    return isinstance(kind, _LISTS)


def dtype_of(kind: Any) -> np.dtype[Any]:
    """Whatever is no number is held as objects."""
    if pa.types.is_floating(kind):
        return np.dtype(f"f{kind.byte_width}")
    if pa.types.is_integer(kind):
        return np.dtype(f"{'i' if pa.types.is_signed_integer(kind) else 'u'}{kind.byte_width}")
    return np.dtype(bool if pa.types.is_boolean(kind) else object)


def nesting(kind: Any) -> tuple[int, Any]:
    """How many axes one value of this type has, and the type of its elements."""
    if isinstance(kind, pa.BaseExtensionType):
        if kind.extension_name == TENSOR:
            return len(kind.shape), kind.value_type
        return nesting(kind.storage_type)
    if isinstance(kind, pa.DictionaryType):
        return nesting(kind.value_type)
    if isinstance(kind, _LISTS):
        depth, element = nesting(kind.value_type)
        return depth + 1, element
    return 0, kind


def described(kind: Any) -> str:
    """A column's type in plain words."""
    depth, element = nesting(kind)
    if pa.types.is_struct(element):
        values = f"objects with the keys {', '.join(field.name for field in element):.80}"
    elif dtype_of(element).kind != "O":
        values = {"b": "booleans", "f": "numbers"}.get(dtype_of(element).kind, "whole numbers")
    else:
        values = "strings" if is_text(element) else "nulls" if pa.types.is_null(element) else f"{element!s:.60} values"
    return "lists of " * depth + values


def retyped(kind: Any, change: Callable[[Any], Any]) -> Any:
    """The same nesting, with `change` applied to each type at the bottom."""

    def own(field: Any) -> Any:
        return field.with_type(retyped(field.type, change))

    if pa.types.is_dictionary(kind):
        return pa.dictionary(kind.index_type, retyped(kind.value_type, change), kind.ordered)
    if pa.types.is_large_list(kind):
        return pa.large_list(own(kind.value_field))
    if pa.types.is_list(kind) or pa.types.is_fixed_size_list(kind):
        return pa.list_(own(kind.value_field), getattr(kind, "list_size", -1))
    return pa.struct(map(own, kind)) if pa.types.is_struct(kind) else change(kind)
