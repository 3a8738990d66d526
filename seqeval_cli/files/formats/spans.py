"""The forms in which tools write spans, and the keys under which they write a span's parts.

Each form is split into an Arrow array for each key, with no Python object for a span, and `from_parts` checks those.
`cells.FORMS` lists the forms.
"""

import functools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa

from seqeval_cli.errors import InputError
from seqeval_cli.files.formats.columns import (
    UNNAMED,
    Place,
    from_numpy,
    is_list,
    is_text,
    nesting,
    nulls,
    plain,
    to_codes,
    to_numpy,
    unnest,
)
from seqeval_cli.files.pieces import listed
from seqeval_cli.sequences import MISSING, Array, Indices, SpanLists, Spans, first_of, offsets_of

SpanObject: TypeAlias = Mapping[str, object]
PYTHON_LISTS = (list, tuple, set, frozenset, np.ndarray)

MAX_SPANS = 1_000_000  # in one sequence
MAX_OFFSET = 2**31 - 1
WHOLE_OFFSETS = f"Offsets are whole numbers from 0 to {MAX_OFFSET:,}."
SPAN_HINT = (
    'A span is [start, end, type], or an object such as {"start": 0, "end": 3, "label": "PER"}. '
    'Strings without offsets are [{"text": "Ann", "type": "PER"}] or {"PER": ["Ann"]}.'
)
KEYS = {
    "start": ("start", "start_offset", "start_char", "begin", "begin_offset"),
    "end": ("end", "end_offset", "end_char"),
    "type": ("type", "label", "entity_group", "entity_type", "labels"),
    "score": ("score", "probability", "confidence"),
    "text": ("text",),
    "word": ("word",),
}
_PARTS = {key.replace("_", ""): part for part, keys in KEYS.items() for key in keys}
_REWRITTEN = ("start", "end", "type", "text")  # the parts that an output writes itself, and so are not carried


def part_of(key: str) -> str | None:
    """Name the part of a span that goes under this key, whatever its case and underscores."""
    return _PARTS.get(key.strip().lower().replace("_", ""))


def keys_by_part(keys: Iterable[str]) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for key in keys:
        if part := part_of(key):
            found.setdefault(part, []).append(key)
    return found


def hint_for(part: str, keys: Sequence[str]) -> str:
    """Say what to do about a span that lacks this part, among objects that have these keys."""
    if part == "type" and "entity" in keys and "index" in keys:
        return "These are word pieces: give the transformers pipeline an aggregation_strategy, such as 'first'."
    if "result" in keys or "value" in keys:
        return "From Label Studio, export JSON-MIN."
    if part in keys_by_part(keys):
        slow = part != "type" and "entity_group" in keys
        return "The transformers pipeline gives offsets only with a fast tokenizer." if slow else SPAN_HINT
    bare = " A string without offsets goes under text." * (part == "start" and "end" not in keys_by_part(keys))
    return f"The keys are {listed(keys)}, and a span's {part} goes under one of {', '.join(KEYS[part])}.{bare}"


class SpanParts(NamedTuple):
    """A batch's spans as they were written: an array for each key, with a value for each span."""

    columns: Mapping[str, pa.Array]
    offsets: Indices | None  # which cut the spans into sequences; None where each span is a row


@dataclass(frozen=True, eq=False)
class SpanPlace:
    """Where the spans of a batch lie, so that an error can name the sequence and the span."""

    place: Place
    offsets: Indices | None

    def error(self, index: int, message: str, hint: str = SPAN_HINT) -> InputError:
        if self.offsets is None:
            return InputError(f"the span in row {self.place.first + index + 1} {message}", hint * (hint != SPAN_HINT))
        row = int(np.searchsorted(self.offsets, index, side="right")) - 1
        return span_error(self.place, row, index - int(self.offsets[row]), message, hint)


def span_error(place: Place, row: int, span: int, message: str, hint: str = SPAN_HINT) -> InputError:
    column = "" if place.column is None else f" of column {place.column!r}"
    return InputError(f"span {span}{column} {message}", hint, sequence=place.first + row)


def not_a_list(place: Place, row: int, value: object) -> InputError:
    hint = "Write the list itself, not its JSON as a string." if isinstance(value, str) else SPAN_HINT
    return place.error(row, f"holds {value!r:.60}, not a list of spans.", hint)


def too_many_spans(place: Place, row: int, count: int) -> InputError:
    message = f"has {count:,} spans in one sequence, and the limit is {MAX_SPANS:,}."
    return place.error(row, message, "Give each document a sequence of its own.")


# The forms.


def split_objects(column: pa.Array, place: Place) -> SpanParts:
    """Split lists of objects such as {"start": 0, "end": 3, "label": "PER"}."""
    objects, offsets = _items(column, place)
    return SpanParts(_children(objects), offsets)


def from_object(item: object) -> SpanObject | None:
    return item if isinstance(item, dict | Mapping) else None


def split_triples(column: pa.Array, place: Place) -> SpanParts:
    """Split lists of triples such as [0, 3, "PER"], which in a typed table are all strings or all numbers."""
    triples, offsets = _items(column, place)
    values, inner = unnest(triples)
    if (odd := np.diff(inner) != 3).any():
        raise SpanPlace(place, offsets).error(index := first_of(odd), f"is {triples[index].as_py()!r:.80}.")
    parts = {part: values.take(from_numpy(inner[:-1] + at)) for at, part in enumerate(("start", "end", "type"))}
    return SpanParts(parts, offsets)


def from_triple(item: object) -> SpanObject | None:
    if isinstance(item, (list, tuple, np.ndarray)) and len(item) == 3:
        return {"start": item[0], "end": item[1], "type": item[2]}
    return None


def is_object_of_lists(kind: pa.DataType) -> bool:
    depth, element = nesting(kind)
    if depth or not pa.types.is_struct(element):
        return False
    by_row = len(element) > 0 and all(field.name.isdecimal() for field in element)  # as pandas writes a column
    return not by_row and all(_may_be_list(field.type) for field in element)


def split_lists(column: pa.Array, place: Place) -> SpanParts:
    """Split objects of lists: strings by type, or the parts of spans side by side, as `datasets` stores objects."""
    children = _children(column)
    for name, child in children.items():
        if not is_list(child.type) and child.null_count < len(child):
            row = first_of(~nulls(child))
            raise not_a_list(place, row, {name: child[row].as_py()})
    lists = {name: unnest(child) for name, child in children.items() if is_list(child.type)}
    if not lists:
        return _no_spans(column)
    if _are_parts(lists):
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


def from_lists(cell: object) -> list[SpanObject] | None:
    if not isinstance(cell, Mapping):
        return None
    lists = {str(key): values for key, values in cell.items() if values is not None}
    if not all(isinstance(values, PYTHON_LISTS) for values in lists.values()):
        return None
    if not _are_parts(lists):
        return [{"type": key, "text": string} for key, strings in lists.items() for string in strings]
    if len(set(map(len, lists.values()))) > 1:
        raise InputError("has lists of different lengths.")
    return [dict(zip(lists, values, strict=True)) for values in zip(*lists.values(), strict=True)]


def split_map(column: pa.Array, place: Place) -> SpanParts:
    """Split Arrow's maps from a type to its strings."""
    entry = pa.struct([column.type.key_field, column.type.item_field])
    entries, by_row = unnest(column.cast(pa.list_(entry)))
    names, lists = entries.flatten()
    if len(lists) and not _may_be_list(lists.type):
        raise not_a_list(place, first_of(by_row > 0) - 1, lists[0].as_py())
    strings, by_type = unnest(lists)
    types = names.take(from_numpy(np.repeat(np.arange(len(names)), np.diff(by_type))))
    return SpanParts({"type": types, "text": strings}, by_type[by_row])


def split_unrecognised(column: pa.Array, place: Place) -> SpanParts:
    """Accept a column of any other type only if it has nothing in it."""
    if pa.types.is_struct(column.type):  # its odd keys may be null throughout
        return split_lists(column, place)
    if is_list(column.type):
        items, offsets = _items(column, place)
        if len(items):
            raise SpanPlace(place, offsets).error(0, f"is {items[0].as_py()!r:.80}.")
    elif column.null_count < len(column):
        raise not_a_list(place, row := first_of(~nulls(column)), column[row].as_py())
    return _no_spans(column)


def _no_spans(column: pa.Array) -> SpanParts:
    return SpanParts({}, np.zeros(len(column) + 1, np.int64))


def _may_be_list(kind: pa.DataType) -> bool:
    return is_list(kind) or bool(pa.types.is_null(kind))


def _items(lists: pa.Array, place: Place) -> tuple[pa.Array, Indices]:
    items, offsets = unnest(lists)
    if (items := plain(items)).null_count:
        raise SpanPlace(place, offsets).error(first_of(nulls(items)), "is null.")
    return items, offsets


def _children(objects: pa.Array) -> dict[str, pa.Array]:
    return {field.name: child for field, child in zip(objects.type, objects.flatten(), strict=True)}


def _are_parts(keys: Iterable[str]) -> bool:
    """Tell whether an object's keys name the parts of spans, rather than types."""
    found = keys_by_part(key for key in keys if not key.isupper()).keys()
    return found >= {"start", "end"} or found >= {"type", "text"}


def _listed_strings(values: pa.Array, offsets: Indices, name: str, place: Place) -> pa.Array:
    values = plain(values)
    if values.null_count or (len(values) and pa.types.is_nested(values.type)):
        index = first_of(nulls(values))
        row = int(np.searchsorted(offsets, index, side="right")) - 1
        hint = "If those are the spans, write that list as a column of its own." * pa.types.is_struct(values.type)
        raise place.error(row, f"lists {values[index].as_py()!r:.60} under {name!r}, where a string belongs.", hint)
    return values.cast(pa.string()) if len(values) else pa.nulls(0, pa.string())


# From any form's parts to the table of spans.


def from_parts(parts: SpanParts, place: Place, class_names: Sequence[str] = (), carry: bool = False) -> SpanLists:
    """Check and convert the parts. `class_names` name the types that are ids, and `carry` keeps the other keys."""
    columns, where = parts.columns, SpanPlace(place, parts.offsets)
    offsets = np.arange(len(next(iter(columns.values()))) + 1) if parts.offsets is None else parts.offsets
    if not offsets[-1]:
        return SpanLists.empty(len(offsets) - 1)
    if (lengths := np.diff(offsets)).max() > MAX_SPANS:
        raise too_many_spans(place, row := first_of(lengths > MAX_SPANS), int(lengths[row]))
    keys = keys_by_part(columns)

    def merged(part: str) -> "pa.Array | None":
        return _merged({key: columns[key] for key in keys.get(part, ())}, where)

    def whole(part: str) -> pa.Array:
        if (values := merged(part)) is None or values.null_count:
            index = 0 if values is None else first_of(nulls(values))
            raise where.error(index, f"has no {part}.", hint_for(part, list(columns)))
        return values

    filled = keys_by_part(key for key, values in columns.items() if values.null_count < len(values))
    own = next((part for found in (filled, keys) for part in ("text", "word") if part in found), None)
    starts = ends = None
    if "start" in keys or "end" in keys or own is None:
        starts, ends = _offsets(whole("start"), "start", where), _offsets(whole("end"), "end", where)
    types, names = _types(whole("type"), where)
    by_id = {str(number): name for number, name in enumerate(class_names)}
    strings = None if own is None else _strings(whole(own) if starts is None else merged(own), where)
    spans = Spans.of(
        tuple(by_id.get(name, name) for name in names),
        type=types,
        start=starts,
        end=ends,
        score=_scores([columns[key] for key in keys.get("score", ())]),
        string=strings if own == "text" else None,
        word=strings if own == "word" else None,
        carried={key: plain(values) for key, values in columns.items() if carry and part_of(key) not in _REWRITTEN},
    )
    return SpanLists(spans, offsets)


def _merged(spellings: dict[str, pa.Array], where: SpanPlace) -> "pa.Array | None":
    """Gather one part of each span, under whichever of its keys the span uses. Two that disagree are two readings."""
    merged, first = None, ""
    for key, values in spellings.items():
        values = _only_label(values, key, where) if is_list(values.type) else values
        if merged is None or merged.null_count == len(merged):
            merged, first = values, key
        elif values.null_count < len(values):
            import pyarrow.compute as pc

            merged, values = (_strings(each, where) for each in (merged, values))
            if (differ := to_numpy(pc.not_equal(merged, values)) == 1).any():
                at = first_of(differ)
                message = f"has both {first!r} ({merged[at]}) and {key!r} ({values[at]})."
                raise where.error(at, message, "Keep only the one that is meant.")
            merged = pc.coalesce(merged, values)
    return merged


def _only_label(lists: pa.Array, key: str, where: SpanPlace) -> pa.Array:
    values, offsets = unnest(lists)
    lengths = np.diff(offsets)
    if lengths.max() > 1:
        at = first_of(lengths > 1)
        message = f"has {lengths[at]} values under {key!r}: {lists[at].as_py()!r:.60}."
        raise where.error(at, message, "Write a span for each.")
    return values if lengths.all() else values.take(pa.array(offsets[:-1], mask=lengths == 0))


def _numbers(values: pa.Array) -> Array:
    """Read numbers, with NaN for all else. Triples in a typed table can only be strings, so numerals count too."""
    values = plain(values)
    if is_text(values.type):
        import pyarrow.compute as pc

        numeral = pc.match_substring_regex(values, r"^(?i:[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?)$")
        return to_numpy((pc.if_else(numeral, values, None) if numeral.false_count else values).cast(pa.float64()))
    if pa.types.is_integer(values.type):
        return np.where(nulls(values), np.nan, to_numpy(values)) if values.null_count else to_numpy(values)
    if pa.types.is_floating(values.type) or pa.types.is_decimal(values.type):
        return to_numpy(values)
    return np.full(len(values), np.nan)


def _scores(spellings: list[pa.Array]) -> Array | None:
    """Read the scores. One that is no number, such as a model's "high", stops only an option that needs it."""
    found = [_numbers(values).astype(np.float64, copy=False) for values in spellings if values.null_count < len(values)]
    return functools.reduce(lambda first, later: np.where(np.isnan(first), later, first), found) if found else None


def _offsets(values: pa.Array, part: str, where: SpanPlace) -> Indices:
    numbers = _numbers(values)
    if numbers.dtype.kind == "f" or numbers.min() < 0 or int(numbers.max()) > MAX_OFFSET:
        numbers = numbers.astype(np.float64, copy=False)
        if (odd := (numbers < 0) | (numbers > MAX_OFFSET) | (numbers != np.floor(numbers))).any():
            at = first_of(odd)
            shown = f"{values[at].as_py()!r:.60}, which is no number" if np.isnan(numbers[at]) else values[at].as_py()
            raise where.error(at, f"has the {part} {shown}.", WHOLE_OFFSETS)
    return numbers.astype(np.int64, copy=False)


def _types(values: pa.Array, where: SpanPlace) -> tuple[Array, tuple[str, ...]]:
    try:
        codes, names = to_codes(values if is_text(nesting(values.type)[1]) else _strings(values, where), UNNAMED)
    except InputError as error:
        if error.sequence is None:
            raise
        message = error.message.replace("has more", "brings more").replace("tag", "type")
        raise where.error(error.sequence, message, "Is that the span's text?") from None
    # A Parquet dictionary lists the types of a whole row group, and a mapping those without strings.
    used = np.zeros(len(names), bool)
    if codes.min() == MISSING:
        raise where.error(first_of(codes == MISSING), "has no type.")
    used[codes] = True
    for code, name in enumerate(names):
        if used[code] and not name.strip():
            raise where.error(first_of(codes == code), "has an empty type.")
    if used.all():
        return codes, names
    return (np.cumsum(used, dtype=np.int32) - 1)[codes], tuple(np.array(names, object)[used])


def _strings(values: pa.Array, where: SpanPlace) -> pa.Array:
    """Read strings, and numbers too: a year may be written without quotes, and a type may be an id."""
    values = plain(values)
    if values.null_count == len(values):
        return pa.nulls(len(values), pa.string())
    if pa.types.is_nested(values.type) or pa.types.is_boolean(values.type):
        at = first_of(~nulls(values))
        raise where.error(at, f"has {values[at].as_py()!r:.60} where a string belongs.")
    try:
        return values if values.type == pa.string() else values.cast(pa.string())
    except pa.ArrowException:
        raise where.place.error(None, "holds bytes that are not UTF-8 text.") from None
