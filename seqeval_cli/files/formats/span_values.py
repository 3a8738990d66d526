"""Spans as Python values: a caller's lists, and the JSON or CSV cells that pyarrow cannot type.

This is the slow way. It only lays the values out as an Arrow column of span objects, which is then decoded like any
other. The forms that it knows are those of `cells.FORMS`.
"""

import json
import numbers
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import pyarrow as pa

from seqeval_cli.errors import InputError
from seqeval_cli.files.formats import spans
from seqeval_cli.files.formats.cells import SPAN_FORMS, decode_spans, holds_spans
from seqeval_cli.files.formats.columns import UNNAMED, Place, from_numpy, nesting
from seqeval_cli.files.formats.spans import PYTHON_LISTS, SpanObject, SpanPlace, part_of
from seqeval_cli.sequences import SpanLists, offsets_of

_FROM_CELL = [form.from_cell for form in SPAN_FORMS if form.from_cell]
_FROM_ITEM = [form.from_item for form in SPAN_FORMS if form.from_item]
_UNTYPED = (pa.ArrowException, OverflowError, UnicodeError)


def spans_of(cells: Iterable[object], carry: bool = False) -> SpanLists:
    """Decode an Arrow array, or a Python value for each sequence."""
    column = cells if isinstance(cells, pa.Array | pa.ChunkedArray) else span_column(list(cells), carry=carry)
    return decode_spans(column, UNNAMED, carry=carry)


def look_like_spans(cells: Iterable[object]) -> bool | None:
    """Judge by the first cell that has anything in it, or give None. Lists of three numbers may be logits."""
    for cell in cells:
        if isinstance(cell, (Mapping, *PYTHON_LISTS)) and not pa.types.is_null(nesting(kind := _rough_type(cell))[1]):
            return holds_spans(kind)
    return None


def _rough_type(value: object, depth: int = 3) -> pa.DataType:
    """Give the type that a table would have for this value. A list with a string in it is a list of strings."""
    if isinstance(value, Mapping) and depth:
        return pa.struct([("key", _rough_type(own, depth - 1)) for own in value.values()])
    if isinstance(value, PYTHON_LISTS) and depth:
        if depth < 3 and any(isinstance(_only_label(item), str) for item in value):
            return pa.list_(pa.string())
        return pa.list_(_rough_type(next((item for item in value if item is not None), None), depth - 1))
    return pa.null() if value is None else pa.string() if isinstance(value, str) else pa.float64()


def span_column(cells: Sequence[object], place: Place = UNNAMED, carry: bool = False) -> pa.Array:
    """Lay the cells out as lists of objects, with null for None. With `carry`, keys that are no part keep values."""
    objects: list[SpanObject] = []
    lengths, lacking = [], np.zeros(len(cells), bool)
    for row, cell in enumerate(cells):
        if cell is None or (isinstance(cell, float) and cell != cell):  # as pandas has it
            lacking[row], cell = True, ()
        items = cell if isinstance(cell, PYTHON_LISTS) else _cell_as_list(cell, row, place)
        if len(items) > spans.MAX_SPANS:
            raise spans.too_many_spans(place, row, len(items))
        lengths.append(len(items))
        for at, item in enumerate(items):
            for from_item in _FROM_ITEM:
                if (found := from_item(item)) is not None:
                    objects.append(found)
                    break
            else:
                raise spans.span_error(place, row, at, f"is {'null' if item is None else repr(item):.80}.")
    offsets = offsets_of(np.array(lengths, np.int64))
    where = SpanPlace(place, offsets)
    keys = [key for key in dict.fromkeys(key for span in objects for key in span) if isinstance(key, str)]
    columns = {key: _part([span.get(key) for span in objects], where) for key in keys if part_of(key)}
    for key in keys if carry else keys[:20]:  # without `carry`, only for a message to list
        if key not in columns:
            values = _carried([span.get(key) for span in objects]) if carry else pa.nulls(len(objects))
            columns[_encodable(key)] = values
    structs = pa.StructArray.from_arrays(list(columns.values()) or [pa.nulls(len(objects))], list(columns) or [""])
    mask = from_numpy(lacking.view(np.uint8)).cast(pa.bool_()) if lacking.any() else None
    return pa.LargeListArray.from_arrays(from_numpy(offsets), structs, mask=mask)


def _cell_as_list(cell: object, row: int, place: Place) -> list[SpanObject]:
    for from_cell in _FROM_CELL:
        try:
            if (found := from_cell(cell)) is not None:
                return found
        except InputError as error:
            raise place.error(row, error.message, error.hint) from None
    raise spans.not_a_list(place, row, cell)


def _part(values: list[object], where: SpanPlace) -> pa.Array:
    """Lay out one part of each span. Values of several kinds become strings, in which numerals count as numbers."""
    kinds = set(map(type, values)) - {type(None)}
    try:
        if kinds <= {str} or kinds <= {int, float}:
            return pa.array(values)
    except _UNTYPED:
        pass
    return pa.array([_string(value, index, where) for index, value in enumerate(values)], pa.string())


def _carried(values: list[object]) -> pa.Array:
    """Lay out a key that is no part. Values that no one type holds become strings, as JSON spells them."""
    kinds = set(map(type, values)) - {type(None)}
    try:
        if len(kinds) < 2 or kinds == {int, float}:
            return pa.array(values)
    except _UNTYPED:
        pass
    spelled = (own if isinstance(own, str | None) else json.dumps(own, default=str) for own in values)
    return pa.array([own and _encodable(own) for own in spelled], pa.string())


def _encodable(text: str) -> str:
    return text.encode(errors="replace").decode()  # a model may write half a surrogate pair


def _only_label(value: object) -> object:
    """Take a type out of the list in which Label Studio's `labels` has it."""
    if isinstance(value, list | tuple | np.ndarray) and getattr(value, "ndim", None) != 0 and len(value) < 2:
        return value[0] if len(value) else None
    return value


def _string(value: object, index: int, where: SpanPlace) -> str | None:
    if getattr(value, "ndim", None) == 0 and hasattr(value, "item"):  # one number of NumPy or PyTorch
        value = value.item()
    if (value := _only_label(value)) is None:
        return None
    if isinstance(value, str):
        return _encodable(value)
    if isinstance(value, numbers.Real) and not isinstance(value, bool):
        return str(value) if isinstance(value, numbers.Integral) else repr(float(value))
    raise where.error(index, f"has {value!r:.60} where one number or string belongs.")
