"""Decode a column of spans in any form of `SPAN_FORMS`, from Arrow or from Python values.

Python values are a caller's lists, a model's parsed replies, and the cells that pyarrow cannot type or split. They are
only laid out as an Arrow column of span objects, which is then decoded like any other.
"""

import json
import numbers
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import chain, islice
from typing import cast

import numpy as np
import pyarrow as pa

from seqeval_cli.errors import InputError
from seqeval_cli.files.formats import spans
from seqeval_cli.files.formats.cells import holds_spans
from seqeval_cli.files.formats.columns import UNNAMED, Place, from_numpy, nesting, nulls, plain, unnest
from seqeval_cli.files.formats.spans import PLAIN, SpanParts, SpanPlace, is_span_key, keys_by_part, paths_in
from seqeval_cli.files.formats.spans.forms import (
    SPAN_FORMS,
    Items,
    NoAnnotation,
    SpanObject,
    is_one_span,
    is_python_list,
)
from seqeval_cli.files.pieces import SpanStyle
from seqeval_cli.sequences import SpanLists, json_column, offsets_of

_FROM_CELL = [form.from_cell for form in SPAN_FORMS if form.from_cell]
_FROM_ITEM = [form.from_item for form in SPAN_FORMS if form.from_item]
_UNTYPED = (pa.ArrowException, OverflowError, UnicodeError)
_LISTED_KEYS = 20  # of those that are not read, for a message to list


def decode_spans(
    column: pa.Array | pa.ChunkedArray,
    place: Place,
    class_names: Sequence[str] = (),
    carry: bool = False,
    style: SpanStyle = PLAIN,
) -> SpanLists:
    """Decode a column with a sequence's spans in each row. With `carry`, they keep their other keys."""
    column = plain(column)
    split = next((form.split for form in SPAN_FORMS if form.fits(column.type)), None)
    if (parts := split(column, place, style) if split else None) is None:
        column = span_column(column.to_pylist(), place, carry, style)
        parts = _parts_of(column)
    return _decoded(column, parts, place, class_names, carry, style)


def decode_span_rows(
    columns: Mapping[str, pa.Array],
    first: int,
    labels: Mapping[str, Sequence[str]],
    style: SpanStyle = PLAIN,
    carry: bool = False,
) -> SpanLists:
    """Decode the columns of a table with a row for each span, as sequences of one span."""
    class_names = next((labels[name] for name in keys_by_part(columns, style)["type"] if name in labels), ())
    return spans.from_parts(SpanParts(columns, None), Place(None, first), class_names, carry, style)


def spans_of(
    cells: Iterable[object], carry: bool = False, style: SpanStyle = PLAIN, place: Place = UNNAMED
) -> SpanLists:
    """Decode an Arrow array, or a Python value for each sequence."""
    if isinstance(cells, pa.Array | pa.ChunkedArray):
        return decode_spans(cells, place, (), carry, style)
    column = span_column(list(cells), place, carry, style)
    return _decoded(column, _parts_of(column), place, (), carry, style)


def _parts_of(column: pa.Array) -> SpanParts:
    objects, offsets = unnest(column)
    return SpanParts(dict(zip((key.name for key in objects.type), objects.flatten(), strict=True)), offsets)


def _decoded(
    column: pa.Array, parts: SpanParts, place: Place, class_names: Sequence[str], carry: bool, style: SpanStyle
) -> SpanLists:
    found = spans.from_parts(parts, place, class_names, carry, style)
    return replace(found, lacking=nulls(column)) if column.null_count else found


def as_spans(value: object, style: SpanStyle = PLAIN) -> Items | None:
    """Give the list of spans that a value in a model's reply stands for, or None if it is in no form of spans."""
    if isinstance(value, dict):
        try:
            found = _from_cell(value, style)
        except InputError:
            return None
        value = [value] if found is None and is_one_span(value, style) else found
    if not isinstance(value, list | tuple) or len(value) > spans.MAX_SPANS:
        return None
    return list(value) if not value or any(_may_be_span(item, style) for item in value) else None


def _may_be_span(item: object, style: SpanStyle) -> bool:
    """Tell whether an item of a reply's list is a span, even one that lacks a part or has keys of its own."""
    if isinstance(item, dict):
        return not item or any(isinstance(own, str) or is_span_key(str(key), style) for key, own in item.items())
    if not isinstance(item, list | tuple) or not any(isinstance(part, str) for part in item):
        return False
    return len(item) < 3 or (len(item) == 3 and all(str(edge).lstrip("-")[:1].isdecimal() for edge in item[:2]))


def needs_values(kind: pa.DataType, style: SpanStyle) -> bool:
    """Tell whether cells of this type would only be turned into Python values, so that parsing them to it is waste."""
    form = next((form for form in SPAN_FORMS if form.fits(kind)), None)
    if style.annotations or form is None or form.split is None:
        return style.annotations or form is not None
    depth, element = nesting(kind)
    return depth == 1 and pa.types.is_struct(element) and not any(is_span_key(key.name, style) for key in element)


def look_like_spans(cells: Iterable[object]) -> bool:
    """Judge by the first cell that has anything in it. Lists of three numbers may be logits."""
    return holds_spans(rough_type(cells))


def rough_type(cells: Iterable[object]) -> pa.DataType:
    """Give the type of the first list or object that has anything in it, or else the type null."""
    kinds = (_rough_type(cell) for cell in cells if isinstance(cell, Mapping) or is_python_list(cell))
    return next((kind for kind in kinds if not pa.types.is_null(nesting(kind)[1])), pa.null())


def _rough_type(value: object, depth: int = 4) -> pa.DataType:
    """Give the type that a table would have for this value. A list with a string in it is a list of strings."""
    if isinstance(value, Mapping) and depth:
        members = ((_encodable(str(key)), _rough_type(own, depth - 1)) for key, own in value.items())
        return pa.struct(islice(members, 100))
    if is_python_list(value) and depth:
        if depth < 4 and any(isinstance(_only_label(item), str) for item in value):
            return pa.list_(pa.string())
        items = (item for item in value if item is not None and not (isinstance(item, list) and not item))
        return pa.list_(_rough_type(next(items, None), depth - 1))
    return pa.null() if value is None else pa.string() if isinstance(value, str) else pa.float64()


def span_column(
    cells: Sequence[object], place: Place = UNNAMED, carry: bool = False, style: SpanStyle = PLAIN
) -> pa.Array:
    """Lay the cells out as lists of objects, with null for None. With `carry`, keys that are no part keep values."""
    lists = [_objects_in(cell, row, place, style) for row, cell in enumerate(cells)] if _vary(cells, style) else cells
    objects: list[SpanObject] = list(chain.from_iterable(filter(None, lists)))  # type: ignore[arg-type]
    offsets = offsets_of(np.fromiter((len(own or ()) for own in lists), np.int64, len(lists)))  # type: ignore[arg-type]
    columns = _columns(objects, SpanPlace(place, offsets), carry, style)
    structs = pa.StructArray.from_arrays(list(columns.values()) or [pa.nulls(len(objects))], list(columns) or [""])
    mask = pa.array([own is None for own in lists]) if None in lists else None
    return pa.LargeListArray.from_arrays(from_numpy(offsets), structs, mask=mask)


def _vary(cells: Sequence[object], style: SpanStyle) -> bool:
    """Give False if the cells are plain lists of span objects, which most are, and need not be looked at one by one."""
    if style.annotations or not set(map(type, cells)) <= {list, type(None)}:
        return True
    items: list[SpanObject] = list(chain.from_iterable(filter(None, cells)))  # type: ignore[arg-type]
    if not set(map(type, items)) <= {dict}:
        return True
    keys = set(chain.from_iterable(items))
    known = {key for key in keys if isinstance(key, str) and is_span_key(key, style)}
    return "result" in keys or (known != keys and any(map(known.isdisjoint, items)))


def _objects_in(cell: object, row: int, place: Place, style: SpanStyle) -> list[SpanObject] | None:
    if cell is None or (isinstance(cell, float) and cell != cell):  # as pandas has it
        return None
    try:
        of_lists = type(cell) is list and cell and isinstance(cell[0], list | tuple)  # which no other form is
        items = None if of_lists else _from_cell(cell, style)
    except NoAnnotation:
        return [] if style.predicted else None
    except InputError as error:
        if style.reply and style.predicted:
            return []
        placed = place.error(row, error.message, error.hint)
        raise type(error)(placed.message, placed.hint, sequence=placed.sequence) from None
    if items is None and not is_python_list(cell):
        raise spans.not_a_list(place, row, cell)
    objects = []
    for at, item in enumerate(cast(Items, cell) if items is None else items):
        if (found := _from_item(item, style)) is not None:
            objects += found
        elif not (style.predicted and (style.reply or item is None)):
            raise spans.span_error(place, row, at, f"is {'null' if item is None else repr(item):.80}.")
    return objects


def _from_cell(cell: object, style: SpanStyle) -> Items | None:
    for from_cell in _FROM_CELL:
        if (found := from_cell(cell, style)) is not None:
            return found
    return None


def _from_item(item: object, style: SpanStyle) -> list[SpanObject] | None:
    for from_item in _FROM_ITEM:
        if (found := from_item(item, style)) is not None:
            return found
    return None


def _columns(objects: list[SpanObject], where: SpanPlace, carry: bool, style: SpanStyle) -> dict[str, pa.Array]:
    """Lay out the keys that a part may be read from; and the others too, if they are to be carried."""
    keys = [key for key in dict.fromkeys(chain.from_iterable(objects)) if isinstance(key, str)]
    parts = {key: part for part, own in keys_by_part(keys, style).items() for key in own}
    unread = ["link"] * (not style.links) + ["start", "end"] * style.strings_only
    forgiving, columns = style.reply and style.predicted, dict[str, pa.Array]()
    for key in keys:
        part = parts.get(key)
        if carry and part == "score" and {type(span.get(key)) for span in objects} - {type(None)} > {str}:
            columns[key] = json_column([span.get(key) for span in objects])  # numbers among words stay numbers
        elif part and part not in unread:
            columns[key] = _part([span.get(key) for span in objects], part, None if forgiving else where)
        elif carry:
            columns[_encodable(key)] = _carried([span.get(key) for span in objects], forgiving and is_span_key(key))
        elif is_span_key(key):
            columns[key] = _part([span.get(key) for span in objects], "text", None)
        elif len(columns) < len(parts) + _LISTED_KEYS:
            columns[_encodable(key)] = pa.nulls(len(objects))
    for path in paths_in(style):
        if path not in columns and (steps := path.split("."))[0] in keys:
            part = next((part for part, own in style.keys if own == path), "start")
            columns[path] = _part([value_at(span, steps) for span in objects], part, None if forgiving else where)
    return columns


def value_at(value: object, keys: Sequence[str]) -> object:
    """Follow these keys into nested objects, and give None where one is missing."""
    for key in keys:
        value = value.get(key) if isinstance(value, Mapping) else None
    return value


def _part(values: list[object], part: str, where: SpanPlace | None) -> pa.Array:
    """Lay out one part of each span. Values of several kinds become strings, in which numerals count as numbers.

    A value that is neither a string nor a number is an error at `where`, and without that is null.
    """
    kinds = set(map(type, values)) - {type(None)}
    try:
        if kinds <= {str}:
            return pa.array(values, pa.string())
        if kinds <= ({int, float} if part in ("start", "end", "score") else {int}):
            return pa.array(values)
    except _UNTYPED:
        pass
    if part == "link":
        values = ["|".join(map(str, own)) if is_python_list(own) else own for own in values]
    return pa.array([_string(value, index, where) for index, value in enumerate(values)], pa.string())


def _carried(values: list[object], as_strings: bool) -> pa.Array:
    """Lay out a key that is no part. Values that no one type holds stay JSON, and long integers become strings."""
    kinds = set(map(type, values)) - {type(None)}
    try:
        if not as_strings and (len(kinds) < 2 or kinds == {int, float}):
            return pa.array(values)
    except _UNTYPED:
        pass
    if not (as_strings or kinds <= {int} or kinds <= {str}):
        return json_column(values)
    spelled = (own if isinstance(own, str | None) else json.dumps(own, default=str) for own in values)
    return pa.array([own and _encodable(own) for own in spelled], pa.string())


def _encodable(text: str) -> str:
    return text.encode(errors="replace").decode()  # a model may write half a surrogate pair


def _only_label(value: object) -> object:
    """Take a type out of the list in which Label Studio's `labels` has it."""
    if isinstance(value, list | tuple | np.ndarray) and getattr(value, "ndim", None) != 0 and len(value) < 2:
        return value[0] if len(value) else None
    return value


def _string(value: object, index: int, where: SpanPlace | None) -> str | None:
    if getattr(value, "ndim", None) == 0 and hasattr(value, "item"):  # one number of NumPy or PyTorch
        value = value.item()
    if (value := _only_label(value)) is None or (isinstance(value, float) and value != value):  # pandas' null
        return None
    if isinstance(value, str):
        return _encodable(value)
    if isinstance(value, numbers.Real) and not isinstance(value, bool):
        return str(value) if isinstance(value, numbers.Integral) else repr(float(value))
    if where is None:
        return None
    raise where.error(index, f"has {value!r:.60} where one number or string belongs.")
