"""Spans as Python values: a caller's lists, and the JSON or CSV cells that pyarrow cannot type.

This is the slow way. It only lays the values out as an Arrow column, which `to_spans` then judges like any other.
"""

import numbers
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from seqeval_cli.files.formats.columns import UNNAMED, Place, from_numpy
from seqeval_cli.files.formats.span_keys import part_of
from seqeval_cli.files.formats.spans import SpanPlace, are_parts, not_a_list, refuse_crowds, span_trouble, to_spans
from seqeval_cli.sequences import SpanLists, offsets_of

_LISTS = (list, tuple, set, frozenset, np.ndarray)


def spans_of(rows: Any) -> SpanLists:
    """From an Arrow array, or from a list for each sequence: of tuples, of dictionaries, or of strings by type."""
    return to_spans(rows if isinstance(rows, pa.Array | pa.ChunkedArray) else span_column(list(rows)))


def look_like_spans(rows: Iterable[Any]) -> bool | None:
    """By the first that has anything in it; None if none has. Lists of three numbers may be logits."""
    for row in rows:
        if isinstance(row, Mapping):
            return any(value is None or isinstance(value, _LISTS) for value in row.values()) or not row
        for value in row if isinstance(row, _LISTS) else ():
            if value is not None:
                listed = isinstance(value, list | tuple) and any(isinstance(part, str) for part in value)
                return listed or isinstance(value, Mapping)
    return None


def span_column(rows: Sequence[Any], place: Place = UNNAMED) -> Any:
    """A list of objects for each row, and null for None."""
    objects: list[Mapping[Any, Any]] = []
    lengths, lacking = np.zeros(len(rows), np.int64), np.zeros(len(rows), bool)
    for index, row in enumerate(rows):
        if row is None or (isinstance(row, float) and row != row):  # as pandas has it
            lacking[index] = True
            continue
        spans = _of_mapping(row, index, place) if isinstance(row, Mapping) else row
        if not isinstance(spans, _LISTS):
            raise not_a_list(place, index, row)
        lengths[index] = len(spans)
        refuse_crowds(lengths[index : index + 1], Place(place.column, place.first + index))
        for at, span in enumerate(spans):
            if isinstance(span, dict | Mapping):
                objects.append(span)
            elif isinstance(span, list | tuple | np.ndarray) and len(span) == 3:
                objects.append({"start": span[0], "end": span[1], "type": span[2]})
            else:
                raise span_trouble(place, index, at, f"is {'null' if span is None else repr(span):.80}.")
    offsets = offsets_of(lengths)
    where = SpanPlace(place, offsets)
    keys = [key for key in dict.fromkeys(key for span in objects for key in span) if isinstance(key, str)]
    parts = {key: _array([span.get(key) for span in objects], where) for key in keys if part_of(key)}
    others = [key.encode(errors="replace").decode() for key in keys[:20] if key not in parts] or [""]
    parts |= dict.fromkeys(others, pa.nulls(len(objects)))  # only for a message to list
    elements = pa.StructArray.from_arrays(list(parts.values()), list(parts))
    mask = from_numpy(lacking.view(np.uint8)).cast(pa.bool_()) if lacking.any() else None
    return pa.LargeListArray.from_arrays(from_numpy(offsets), elements, mask=mask)


def _of_mapping(row: Mapping[Any, Any], index: int, place: Place) -> list[dict[str, Any]]:
    lists = {str(key): values for key, values in row.items() if values is not None}
    if not all(isinstance(values, _LISTS) for values in lists.values()):
        raise not_a_list(place, index, row)
    if not are_parts(list(lists)):
        return [{"type": key, "text": string} for key, strings in lists.items() for string in strings]
    if len(set(map(len, lists.values()))) > 1:
        raise place.error(index, "has lists of different lengths.")
    return [dict(zip(lists, values, strict=True)) for values in zip(*lists.values(), strict=True)]


def _array(values: list[Any], where: SpanPlace) -> Any:
    """Of one part of each span. Values of several kinds become strings, in which numerals still count as numbers."""
    kinds = set(map(type, values)) - {type(None)}
    try:
        if kinds <= {str} or kinds <= {int, float}:
            return pa.array(values)
    except (pa.ArrowException, OverflowError, UnicodeError):
        pass
    return pa.array([_string(value, index, where) for index, value in enumerate(values)], pa.string())


def _string(value: Any, index: int, where: SpanPlace) -> str | None:
    if getattr(value, "ndim", None) == 0:  # one number of NumPy or PyTorch
        value = value.item()
    if isinstance(value, list | tuple | np.ndarray) and len(value) < 2:  # `labels`
        value = value[0] if len(value) else None
    if value is None:
        return None
    if isinstance(value, str):
        return value.encode(errors="replace").decode()  # a model may write half a surrogate pair
    if isinstance(value, numbers.Real) and not isinstance(value, bool):
        return str(value) if isinstance(value, numbers.Integral) else repr(float(value))
    raise where.error(index, f"has {value!r:.60} where one number or string belongs.")
