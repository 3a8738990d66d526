"""Arrow columns: what their types say, and their values as NumPy arrays, without a Python object for each."""

import json
from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np
import pyarrow as pa

from seqeval_cli.errors import InputError
from seqeval_cli.sequences import MAX_TAGS, MISSING, Array, Indices, Sequences, offsets_of

TypeTest: TypeAlias = Callable[[pa.DataType], bool]

_LISTS = (pa.ListType, pa.LargeListType, pa.FixedSizeListType, pa.ListViewType, pa.LargeListViewType)
_TEXTS = {
    kind.id
    for kind in (pa.string(), pa.large_string(), pa.string_view(), pa.binary(), pa.large_binary(), pa.binary_view())
}
TENSOR, JSON_TYPE = "arrow.fixed_shape_tensor", "arrow.json"
MIXED = pa.json_()  # the type of a carried column whose values no other type holds: each is its JSON text


def is_text(kind: pa.DataType) -> bool:
    return kind.id in _TEXTS


def is_number(kind: pa.DataType) -> bool:
    return bool(pa.types.is_floating(kind) or pa.types.is_integer(kind) or pa.types.is_decimal(kind))


def is_list(kind: pa.DataType) -> bool:
    return isinstance(kind, _LISTS)


def has_json(kind: pa.DataType) -> bool:
    """Tell whether a type is, or has at any depth, Arrow's extension type for JSON."""
    return f"extension<{JSON_TYPE}" in str(kind)


def with_json_parsed(value: object, kind: pa.DataType) -> object:
    """Parse the parts of a Python value that its Arrow type marks as JSON."""
    if isinstance(value, str) and getattr(kind, "extension_name", None) == JSON_TYPE:
        try:
            return json.loads(value)
        except (ValueError, RecursionError):
            raise InputError(f"{value[:80]!r} has Arrow's type json, but is not JSON.") from None
    if isinstance(value, list) and is_list(kind):
        return [with_json_parsed(item, kind.value_type) for item in value]
    if isinstance(value, dict) and pa.types.is_struct(kind):
        return {member.name: with_json_parsed(value[member.name], member.type) for member in kind}
    return value


def unmixed(cells: pa.Array) -> pa.Array:
    """Make strings of mixed values, as a part of spans has them: a string is itself, and all else is its JSON."""
    if cells.type != MIXED:
        return cells
    return pa.array([json.loads(text) if text and text[0] == '"' else text for text in cells.to_pylist()], pa.string())


def lists_of(depth: int, *elements: TypeTest) -> TypeTest:
    """Make a test for lists that nest this deep, and whose elements pass one of these tests."""

    def fits(kind: pa.DataType) -> bool:
        own_depth, element = nesting(kind)
        return own_depth == depth and any(test(element) for test in elements)

    return fits


def dtype_of(kind: pa.DataType) -> np.dtype[np.generic]:
    """Give NumPy's type for an Arrow type. Whatever is no number is held as objects."""
    if pa.types.is_floating(kind):
        return np.dtype(f"f{kind.byte_width}")
    if pa.types.is_integer(kind):
        return np.dtype(f"{'i' if pa.types.is_signed_integer(kind) else 'u'}{kind.byte_width}")
    return np.dtype(bool if pa.types.is_boolean(kind) else object)


def nesting(kind: pa.DataType) -> tuple[int, pa.DataType]:
    """Count the axes of one value of this type, and give the type of its elements."""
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


def described(kind: pa.DataType) -> str:
    """Describe a column's type in plain words."""
    depth, element = nesting(kind)
    if pa.types.is_struct(element):
        values = f"objects with the keys {', '.join(field.name for field in element):.80}"
    elif dtype_of(element).kind != "O":
        values = {"b": "booleans", "f": "numbers"}.get(dtype_of(element).kind, "whole numbers")
    else:
        values = "strings" if is_text(element) else "nulls" if pa.types.is_null(element) else f"{element!s:.60} values"
    return "lists of " * depth + values


def retyped(kind: pa.DataType, change: Callable[[pa.DataType], pa.DataType]) -> pa.DataType:
    """Keep a type's nesting, and apply `change` to each type at the bottom."""

    def own(field: pa.Field) -> pa.Field:
        return field.with_type(retyped(field.type, change))

    if pa.types.is_dictionary(kind):
        return pa.dictionary(kind.index_type, retyped(kind.value_type, change), kind.ordered)
    if pa.types.is_large_list(kind):
        return pa.large_list(own(kind.value_field))
    if pa.types.is_list(kind) or pa.types.is_fixed_size_list(kind):
        return pa.list_(own(kind.value_field), getattr(kind, "list_size", -1))
    return pa.struct(map(own, kind)) if pa.types.is_struct(kind) else change(kind)


def _usual(kind: pa.DataType) -> pa.DataType:
    """Choose one type for the many ways in which writers store the same values, so that shards agree."""
    if pa.types.is_dictionary(kind):
        return _usual(kind.value_type)
    if pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind):
        return pa.list_(_usual(kind.value_type))
    return pa.string() if pa.types.is_large_string(kind) or pa.types.is_string_view(kind) else kind


def in_usual_type(array: pa.Array) -> pa.Array:
    if pa.types.is_list_view(array.type) or pa.types.is_large_list_view(array.type):
        lengths = array.value_lengths().fill_null(0).to_numpy()
        offsets = pa.array(np.concatenate([[0], np.cumsum(lengths)]), pa.int32())
        array = pa.ListArray.from_arrays(offsets, array.flatten(), mask=array.is_null())
    kind = _usual(array.type)
    return array if array.type == kind else array.cast(kind)


@dataclass(frozen=True, eq=False)
class Place:
    """Where an array lies within a column, so that an error about one of its values can name a sequence and a token."""

    column: str | None = None
    first: int = 0  # the number of the column's first sequence
    levels: tuple[Indices | int, ...] = ()  # the lists around the array, outermost first: their offsets, or one length

    def inside(self, level: Indices | int) -> "Place":
        return replace(self, levels=(*self.levels, level))

    def error(self, index: int | None, message: str, hint: str = "") -> InputError:
        message = message if self.column is None else f"column {self.column!r} {message}"
        if index is None:
            return InputError(message, hint)
        token = None
        for level in reversed(self.levels):
            if isinstance(level, int):
                index, token = divmod(index, level)
            else:
                row = int(np.searchsorted(level, index, side="right")) - 1
                index, token = row, index - int(level[row])
        return InputError(message, hint, sequence=self.first + index, token=token)


UNNAMED = Place()


def plain(array: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Undo any extension type or dictionary at the top of an array. A tensor becomes nested lists."""
    if isinstance(array, pa.ChunkedArray):
        array = array.combine_chunks()
    if isinstance(array.type, pa.BaseExtensionType):
        return _tensor_as_lists(array) if array.type.extension_name == TENSOR else plain(array.storage)
    return plain(array.dictionary_decode()) if isinstance(array.type, pa.DictionaryType) else array


def member(objects: pa.Array, keys: Sequence[str]) -> "pa.Array | None":
    """Follow these keys into a column of objects. Give None if its type lacks one of them."""
    for key in keys:
        objects = plain(objects)
        if not pa.types.is_struct(objects.type) or (at := objects.type.get_field_index(key)) < 0:
            return None
        objects = objects.flatten()[at]
    return objects


def _tensor_as_lists(array: pa.Array) -> pa.Array:
    shape, size, storage = list(array.type.shape), array.storage.type.list_size, array.storage
    values = storage.values.slice(storage.offset * size, len(storage) * size)
    if permutation := array.type.permutation:  # logical axis i is stored axis permutation[i]
        order = np.arange(len(values)).reshape(len(array), *shape).transpose(0, *(axis + 1 for axis in permutation))
        values, shape = values.take(from_numpy(order.ravel())), list(order.shape[1:])
    for axis in reversed(range(len(shape))):
        mask = storage.is_null() if axis == 0 and storage.null_count else None
        values = pa.FixedSizeListArray.from_arrays(values, shape[axis], mask=mask)
    return values


def joined(batches: Sequence[pa.RecordBatch]) -> pa.RecordBatch:
    return batches[0] if len(batches) == 1 else pa.concat_batches(batches)


def from_numpy(values: Array) -> pa.Array:
    """View numbers as an Arrow array over the same memory. Unlike `pyarrow.array`, this never imports pandas."""
    values = np.ascontiguousarray(values)
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [None, pa.py_buffer(values)])


def as_lists(values: pa.Array, offsets: Indices) -> pa.Array:
    return pa.ListArray.from_arrays(from_numpy(offsets.astype(np.int32)), values)


def _stored(array: pa.Array) -> Array:
    """View numbers or booleans as they lie in memory, with anything at all under the nulls."""
    if not len(array):
        return np.empty(0, dtype_of(array.type))
    if array.type == pa.bool_():
        return _bits(array.buffers()[1], array)
    dtype = dtype_of(array.type)
    return np.frombuffer(array.buffers()[1], dtype, len(array), array.offset * dtype.itemsize)


def _bits(buffer: pa.Buffer, array: pa.Array) -> Array:
    first, stop = array.offset // 8, (array.offset + len(array) + 7) // 8
    bits = np.unpackbits(np.frombuffer(buffer, np.uint8)[first:stop], bitorder="little")
    return bits[array.offset % 8 :][: len(array)].view(np.bool_)


def nulls(array: pa.Array) -> Array:
    if array.null_count in (0, len(array)):
        return np.full(len(array), array.null_count > 0)
    return ~_bits(array.buffers()[0], array)


def unnest(array: pa.Array) -> tuple[pa.Array, Indices]:
    """Give the elements of any kind of lists end to end, and their offsets from 0. A null list is empty."""
    array = plain(array)
    if not len(array) or pa.types.is_null(array.type):
        element = array.type.value_type if is_list(array.type) else pa.null()
        return pa.nulls(0, element), np.zeros(len(array) + 1, np.int64)
    if array.null_count or isinstance(array.type, pa.ListViewType | pa.LargeListViewType):
        return array.flatten(), offsets_of(np.where(nulls(array), 0, _stored(array.value_lengths())))
    if isinstance(array.type, pa.FixedSizeListType):
        size = array.type.list_size
        return array.values.slice(array.offset * size, len(array) * size), np.arange(len(array) + 1) * size
    offsets = _stored(array.offsets)
    first, last = int(offsets[0]), int(offsets[-1])
    return array.values.slice(first, last - first), np.subtract(offsets, first, dtype=np.int64)


def to_numpy(array: pa.Array | pa.ChunkedArray, place: Place = UNNAMED) -> Array:
    """Convert numbers, or lists of them that are of one length at each depth, as `[len(array), ...]`.

    A null is NaN among floats, and MISSING among integers and booleans, which then become int64.
    """
    array = plain(array)
    if is_list(array.type):
        return _rectangle(array, place)
    if pa.types.is_null(array.type):
        return np.full(len(array), MISSING)
    if pa.types.is_decimal(array.type):
        array = array.cast(pa.float64())
    if not (is_number(array.type) or array.type == pa.bool_()):
        raise place.error(None, f"holds {array.type}, not numbers.")
    return _with_gaps(_stored(array), nulls(array)) if array.null_count else _stored(array)


def to_masked(values: pa.Array, dtype: np.dtype[np.generic]) -> Array:
    """Convert a flat array to `dtype` and mask its nulls. This is for comparing, where no value can stand for one."""
    if values.null_count == len(values):
        array = np.zeros(len(values), dtype)
    elif dtype.kind == "O":
        if pa.types.is_timestamp(values.type):  # one instant has one text, whatever its unit and zone
            values = values.cast(pa.timestamp("ns", values.type.tz and "UTC"), safe=False).cast(pa.string())
        coded = values if pa.types.is_dictionary(values.type) else values.dictionary_encode()
        array = np.array(coded.dictionary.to_pylist(), object)[_zero_filled(coded.indices)]
    else:
        array = _zero_filled(values).astype(dtype, copy=False)
    return np.ma.array(array, mask=nulls(values)) if values.null_count else array


def _zero_filled(array: pa.Array) -> Array:
    values = _stored(array)
    return np.where(nulls(array), np.zeros((), values.dtype), values) if array.null_count else values


def _with_gaps(values: Array, gaps: Array) -> Array:
    values = values.copy() if values.dtype.kind == "f" else values.astype(np.int64)
    values[gaps] = np.nan if values.dtype.kind == "f" else MISSING
    return values


def _rectangle(array: pa.Array, place: Place) -> Array:
    if isinstance(array.type, pa.FixedSizeListType) and not array.null_count:
        width = array.type.list_size
        values = to_numpy(array.values.slice(array.offset * width, len(array) * width), place.inside(width))
        return values.reshape(len(array), width, *values.shape[1:])
    elements, offsets = unnest(array)
    lengths, present = np.diff(offsets), np.flatnonzero(~nulls(array)) if array.null_count else None
    lengths = lengths if present is None else lengths[present]
    width = int(lengths[0]) if len(lengths) else getattr(array.type, "list_size", 0)
    if (lengths != width).any():
        odd = int(np.argmax(lengths != width))
        row = odd if present is None else int(present[odd])
        raise place.error(row, f"has a list of {lengths[odd]} numbers after lists of {width}.")
    values = to_numpy(elements, place.inside(offsets))
    values = values.reshape(len(lengths), width, *values.shape[1:])
    if present is None:
        return values
    whole = np.zeros((len(array), *values.shape[1:]), values.dtype)
    whole[present] = values
    return _with_gaps(whole, nulls(array))


def to_codes(strings: pa.Array, place: Place) -> tuple[Array, tuple[str, ...]]:
    """Number strings, plain or in a dictionary, and give the codes and their names. A null is MISSING."""
    if not isinstance(strings.type, pa.DictionaryType):
        strings = plain(strings).dictionary_encode()
    elif len(strings.dictionary) > MAX_TAGS:  # perhaps of a whole file, with few of them in use
        strings = strings.dictionary_decode().dictionary_encode()
    if len(strings.dictionary) > MAX_TAGS:
        hint = "Is it a column of words? Name the right one."
        raise place.error(_first_use(strings, MAX_TAGS), f"has more than {MAX_TAGS:,} different tags.", hint)
    try:
        names = [name.decode() if isinstance(name, bytes) else name for name in strings.dictionary.to_pylist()]
    except UnicodeDecodeError:
        index = _first_use(strings, _first_undecodable(strings.dictionary))
        raise place.error(index, "has a tag that is not UTF-8 text.") from None
    names = [name and (name.strip() or name) for name in names]  # as in text formats; "O\n" is a common slip
    codes = _stored(strings.indices)
    if strings.null_count:
        codes = np.where(nulls(strings), len(names), codes.astype(np.int32))
        names.append(None)
    distinct = {name: code for code, name in enumerate(dict.fromkeys(name for name in names if name is not None))}
    if len(distinct) < len(names):
        codes = np.array([distinct.get(name, MISSING) for name in names], np.int32)[codes]
    return codes, tuple(distinct)


def _first_use(strings: pa.Array, code: int) -> int | None:
    uses = np.flatnonzero((_stored(strings.indices) == code) & ~nulls(strings))
    return int(uses[0]) if len(uses) else None


def _first_undecodable(strings: pa.Array) -> int:
    def is_spoilt(last: int) -> bool:
        try:
            strings[: last + 1].cast(pa.large_string()).validate(full=True)
        except pa.ArrowInvalid:
            return True
        return False

    return bisect_left(range(len(strings)), True, key=is_spoilt)


def to_sequences(
    column: pa.Array, place: Place = UNNAMED, clean: Callable[[pa.Array, Place], pa.Array] | None = None
) -> Sequences:
    """Convert a column of lists. Strings go through `clean` and become codes; numbers become `[tokens, ...]`."""
    if column.null_count:
        raise place.error(int(np.argmax(nulls(column))), "is null.", "A sequence without tokens is an empty list.")
    elements, offsets = unnest(column)
    depth, element = nesting(elements.type)
    if depth == 0 and is_text(element):
        place = place.inside(offsets)
        codes, names = to_codes(clean(elements, place) if clean else elements, place)
        return Sequences(codes, offsets, names)
    return Sequences(to_numpy(elements, place.inside(offsets)), offsets)


def to_tokens(column: pa.Array, place: Place) -> pa.Array:
    """Convert a column of lists to `list<string>`. A null becomes an empty list."""
    if column.type == pa.list_(pa.string()) and not column.null_count:
        return column
    elements, offsets = unnest(column)
    try:
        return as_lists(plain(elements).cast(pa.string()), offsets)
    except pa.ArrowInvalid:
        raise place.inside(offsets).error(_first_undecodable(plain(elements)), "is not UTF-8 text.") from None


def to_text(column: pa.Array, place: Place) -> pa.Array:
    column = plain(column)
    try:
        return column if column.type in (pa.string(), pa.large_string()) else column.cast(pa.large_string())
    except pa.ArrowInvalid:
        raise place.error(_first_undecodable(column), "is not UTF-8 text.") from None


def first_null(column: pa.Array) -> int | None:
    """Find the first row that has a null at any depth."""
    column = plain(column)
    rows = [int(np.argmax(nulls(column)))] if column.null_count else []
    if is_list(column.type):
        elements, offsets = unnest(column)
        if (element := first_null(elements)) is not None:
            rows.append(int(np.searchsorted(offsets, element, side="right")) - 1)
    return min(rows, default=None)
