"""The forms in which tools write a sequence's spans. `SPAN_FORMS`, at the end, lists them.

The common ones are split into an Arrow array for each key, with no Python object for a span. Every form can also be
read from Python values, which is the way that a `split_` function asks for by giving None.
"""

import functools
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any, NamedTuple, TypeAlias, TypeGuard

import numpy as np
import pyarrow as pa

from seqeval_cli.doubts import doubt
from seqeval_cli.errors import InputError
from seqeval_cli.files.formats.columns import (
    Place,
    TypeTest,
    from_numpy,
    is_list,
    is_number,
    is_text,
    lists_of,
    nesting,
    nulls,
    plain,
    unnest,
)
from seqeval_cli.files.formats.spans import SpanParts, is_span_key, keys_by_part, part_of
from seqeval_cli.files.pieces import SpanStyle
from seqeval_cli.sequences import Indices, first_of, offsets_of

SpanObject: TypeAlias = Mapping[str, object]
Items: TypeAlias = list[object]  # of a cell's list
ORDERED = (list, tuple, np.ndarray)


def is_python_list(value: object) -> TypeGuard[Collection[Any]]:
    """Tell whether a caller's value is a list of any kind. `datasets` gives a number as an array without axes."""
    return isinstance(value, list | tuple | set | frozenset) or (isinstance(value, np.ndarray) and value.ndim > 0)


class SpanForm(NamedTuple):
    """One way to write a sequence's spans, which can serve as gold or as predictions."""

    name: str
    fits: TypeTest
    # Where there is none, or it gives None, the column is read as Python values.
    split: Callable[[pa.Array, Place, SpanStyle], SpanParts | None] | None = None
    # The same form among Python values: a whole cell, or one item of a cell's list. Each gives None for other forms.
    from_cell: Callable[[object, SpanStyle], Items | None] | None = None
    from_item: Callable[[object, SpanStyle], list[SpanObject] | None] | None = None


class NoAnnotation(Exception):
    """A cell says that nobody has annotated its text, which is not to say that the text has no spans."""


# Lists of objects: [{"start": 0, "end": 3, "label": "PER"}] and [{"Ann": "PER"}].


def split_objects(column: pa.Array, place: Place, style: SpanStyle) -> SpanParts | None:
    objects, offsets = unnest(column)
    children = _children(objects := plain(objects))
    known = [nulls(child) for key, child in children.items() if is_span_key(key, style)]
    if len(objects) and (not known or functools.reduce(np.logical_and, known).any()):
        return None
    return SpanParts(children, offsets)


def from_object(item: object, style: SpanStyle) -> list[SpanObject] | None:
    if not isinstance(item, dict | Mapping):
        return None
    keys = [str(key) for key, value in item.items() if value is not None]
    # Several keys that look like the names of fields are a span's, for which --key is wanted.
    fields = len(keys) > 1 and all(key.isidentifier() and key[0].islower() for key in keys)
    if not keys or fields or any(is_span_key(key, style) for key in keys) or not _has_only_strings(item):
        return [item]
    return [_pair(key, value, style) for key, value in item.items() if value is not None]


# Lists of lists: [[0, 3, "PER"]] and [["Ann", "PER"]].


def split_triples(column: pa.Array, place: Place, style: SpanStyle) -> SpanParts | None:
    """Split triples or pairs, which in a typed table are all strings or all numbers."""
    items, offsets = unnest(column)
    values, inner = unnest(items)
    if (np.diff(inner) == 3).all():
        names = ["start", "end", "type"]
    elif (np.diff(inner) == 2).all() and is_text(nesting(values.type)[1]):
        names = list(_pair(None, None, style))
    else:
        return None
    return SpanParts({name: values.take(from_numpy(inner[:-1] + at)) for at, name in enumerate(names)}, offsets)


def from_triple(item: object, style: SpanStyle) -> list[SpanObject] | None:
    if isinstance(item, ORDERED) and len(item) == 3:
        return [{"start": item[0], "end": item[1], "type": item[2]}]
    return None


def from_pair(item: object, style: SpanStyle) -> list[SpanObject] | None:
    """Read a string and its type, or a list that falls short of them. Two numbers are offsets, and no pair."""
    if not isinstance(item, ORDERED) or len(item) > 2:
        return None
    first, second = (*item, None, None)[:2]
    if isinstance(first, str) or isinstance(second, str) or (first is None and second is None):
        return [_pair(first, second, style)]
    return None


def _pair(first: object, second: object, style: SpanStyle) -> SpanObject:
    return {"type": first, "text": second} if style.type_first else {"text": first, "type": second}


# Objects of lists: {"PER": ["Ann"]}, and {"start": [0], "end": [3], "label": ["PER"]} as `datasets` stores objects.


def is_object_of_lists(kind: pa.DataType) -> bool:
    return (members := _members(kind)) is not None and all(map(_may_be_list, members.values()))


def split_lists(column: pa.Array, place: Place, style: SpanStyle) -> SpanParts | None:
    lists = {name: unnest(child) for name, child in _children(column).items() if is_list(child.type)}
    if not lists:
        return SpanParts({}, np.zeros(len(column) + 1, np.int64))
    if _are_parts(lists, style):
        offsets = next(iter(lists.values()))[1]
        for name, (_, own) in lists.items():
            if (own != offsets).any():
                raise place.error(first_of(own != offsets) - 1, f"has a list of {name!r} of another length.")
        return SpanParts({name: values for name, (values, _) in lists.items()}, offsets)
    rows = np.concatenate([np.repeat(np.arange(len(column)), np.diff(own)) for _, own in lists.values()])
    types = np.repeat(np.arange(len(lists), dtype=np.int32), [len(values) for values, _ in lists.values()])
    strings = [_listed_strings(values, own, name, place) for name, (values, own) in lists.items()]
    order = np.argsort(rows, kind="stable")
    names = pa.DictionaryArray.from_arrays(from_numpy(types[order]), pa.array(list(lists), pa.string()))
    parts = {"type": names, "text": pa.concat_arrays(strings).take(from_numpy(order))}
    return SpanParts(parts, offsets_of(np.bincount(rows, minlength=len(column))))


def from_lists(cell: object, style: SpanStyle) -> Items | None:
    if not isinstance(cell, Mapping):
        return None
    lists = {str(key): values for key, values in cell.items() if values is not None}
    if not all(is_python_list(values) for values in lists.values()):
        return None
    if not _are_parts(lists, style):
        if any(isinstance(value, Mapping) for values in lists.values() for value in values):
            return None
        return [{"type": key, "text": string} for key, strings in lists.items() for string in strings]
    if len(set(map(len, lists.values()))) > 1:
        raise InputError("has lists of different lengths.")
    return [dict(zip(lists, values, strict=True)) for values in zip(*lists.values(), strict=True)]


def _are_parts(keys: Iterable[str], style: SpanStyle) -> bool:
    """Tell whether an object's keys name the parts of spans, rather than types."""
    found = keys_by_part((key for key in keys if not key.isupper()), style).keys()
    return found >= {"start", "end"} or found >= {"type", "text"}


def _listed_strings(values: pa.Array, offsets: Indices, name: str, place: Place) -> pa.Array:
    values = plain(values)
    if len(values) and pa.types.is_nested(values.type):
        row = first_of(offsets > 0) - 1
        hint = f"If those are the spans, name their list, as PATH:{place.column or 'COLUMN'}.{name}."
        raise place.error(row, f"lists {values[0].as_py()!r:.60} under {name!r}, where a string belongs.", hint)
    return values.cast(pa.string()) if len(values) else pa.nulls(0, pa.string())


def split_map(column: pa.Array, place: Place, style: SpanStyle) -> SpanParts | None:
    """Split Arrow's maps from a type to its strings. One from a string to its type is a list of pairs in Python."""
    entry = pa.struct([column.type.key_field, column.type.item_field])
    entries, by_row = unnest(column.cast(pa.list_(entry)))
    names, lists = entries.flatten()
    if not is_list(lists.type):
        return None
    strings, by_type = unnest(lists)
    types = names.take(from_numpy(np.repeat(np.arange(len(names)), np.diff(by_type))))
    return SpanParts({"type": types, "text": strings}, by_type[by_row])


# Objects of strings: {"Ann": "PER", "Oslo": "LOC"}.


def is_object_of_strings(kind: pa.DataType) -> bool:
    if not (members := _members(kind)) or _name_one_span(members, SpanStyle()):
        return False
    return all(is_text(own) or pa.types.is_null(own) for own in members.values())


def from_strings(cell: object, style: SpanStyle) -> Items | None:
    if not isinstance(cell, Mapping) or is_one_span(cell, style) or not _has_only_strings(cell):
        return None
    return [_pair(key, value, style) for key, value in cell.items() if value is not None]


def is_one_span(value: Mapping[object, object], style: SpanStyle) -> bool:
    """Tell whether an object is a single span, rather than a sequence's strings or lists."""
    return _name_one_span((str(key) for key, own in value.items() if not is_python_list(own)), style)


def _name_one_span(keys: Iterable[str], style: SpanStyle) -> bool:
    known = [key for key in keys if is_span_key(key, style)]
    return len(known) > 1 or any(key.islower() and part_of(key) in ("start", "text", "type") for key in known)


def _has_only_strings(value: Mapping[object, object]) -> bool:
    return all(isinstance(own, str | None) for own in value.values())


# spaCy's training data: {"entities": [...]}, perhaps as the second of a pair whose first is the text.


def has_entities(kind: pa.DataType) -> bool:
    own = (_members(kind) or {}).get("entities")
    return own is not None and pa.types.is_nested(own) and not _is_list_of_strings(own)


def from_entities(cell: object, style: SpanStyle) -> Items | None:
    """Take the spans from under `entities`. A list of strings there is the strings of a type of that name."""
    if is_training_pair(cell):
        cell = cell[1]  # type: ignore[index]
    if not isinstance(cell, Mapping) or (inner := cell.get("entities")) is None:
        return None
    if not is_python_list(inner):
        found = from_lists(inner, style)
        return from_strings(inner, style) if found is None else found
    return None if len(inner) and all(isinstance(item, str) for item in inner) else list(inner)


def is_training_pair(cell: object) -> bool:
    if not isinstance(cell, list | tuple) or len(cell) != 2:
        return False
    return isinstance(cell[0], str) and isinstance(cell[1], Mapping) and "entities" in cell[1]


# Label Studio's full export: [{"result": [{"value": {"start": 0, "end": 3, "labels": ["PER"]}}]}].


def are_annotations(kind: pa.DataType) -> bool:
    depth, element = nesting(kind)
    result = (_members(element) or {}).get("result")
    return depth == 1 and result is not None and is_list(result)


def from_annotations(cell: object, style: SpanStyle) -> Items | None:
    """Read the first annotation or prediction that is not cancelled."""
    if not isinstance(cell, ORDERED):
        return None
    listed = [one for one in cell if isinstance(one, Mapping) and isinstance(one.get("result"), ORDERED)]
    if not listed and (len(cell) or not style.annotations):
        return None
    if not (made := [one for one in listed if not one.get("was_cancelled")]):
        raise NoAnnotation
    if len(made) > 1:
        finding = f"has {len(made)} annotations or predictions for one task, and only the first would count."
        doubt("column", finding, "Keep one for each task.")
    results = [one for one in made[0]["result"] if isinstance(one, Mapping) and isinstance(one.get("value"), Mapping)]
    regions = [{"score": one.get("score"), **one["value"]} for one in results if one["value"].get("start") is not None]
    # A choice or a comment on a region is a result of its own, with the same offsets.
    labelled = {repr((one["start"], one.get("end"))) for one in regions if one.get("labels") is not None}
    return [
        {key: value for key, value in one.items() if value is not None}
        for one in regions
        if one.get("labels") is not None or repr((one["start"], one.get("end"))) not in labelled
    ]


def _members(kind: pa.DataType) -> dict[str, pa.DataType] | None:
    """Give the types of an object's keys. An object keyed by row numbers is a whole column, as pandas writes it."""
    depth, element = nesting(kind)
    if depth or not pa.types.is_struct(element):
        return None
    members = {field.name: field.type for field in element}
    return None if "0" in members and all(map(str.isdecimal, members)) else members


def _may_be_list(kind: pa.DataType) -> bool:
    return is_list(kind) or bool(pa.types.is_null(kind))


def _is_list_of_strings(kind: pa.DataType) -> bool:
    depth, element = nesting(kind)
    return depth == 1 and is_text(element)


def _children(objects: pa.Array) -> dict[str, pa.Array]:
    return {field.name: child for field, child in zip(objects.type, objects.flatten(), strict=True)}


# The first that fits is taken.
SPAN_FORMS = (
    SpanForm("a map", pa.types.is_map, split_map),
    SpanForm("Label Studio's annotations", are_annotations, from_cell=from_annotations),
    SpanForm("objects", lists_of(1, pa.types.is_struct), split_objects, from_item=from_object),
    SpanForm("triples", lists_of(2, is_text, is_number), split_triples, from_item=from_triple),
    SpanForm("pairs", lists_of(2, is_text), split_triples, from_item=from_pair),
    SpanForm("spans under entities", has_entities, from_cell=from_entities),
    SpanForm("an object of lists", is_object_of_lists, split_lists, from_lists),
    SpanForm("an object of strings", is_object_of_strings, from_cell=from_strings),
)
