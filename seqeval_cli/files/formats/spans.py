"""Arrow columns as `SpanLists`, without a Python object per span: objects, triples, strings by type, a row per span."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from seqeval_cli.errors import InputError
from seqeval_cli.files.formats.column_types import is_list, is_text, nesting
from seqeval_cli.files.formats.columns import UNNAMED, Place, from_numpy, nulls, plain, to_codes, to_numpy, unnest
from seqeval_cli.files.formats.span_keys import FORMS, hint_for, keys_by_part
from seqeval_cli.sequences import MISSING, Array, Indices, SpanLists, Spans, first_of, offsets_of

MAX_SPANS = 1_000_000  # in one sequence
MAX_OFFSET = 2**31 - 1
WHOLE_OFFSETS = f"Offsets are whole numbers from 0 to {MAX_OFFSET:,}."


@dataclass(frozen=True, eq=False)
class SpanPlace:
    """Where the spans of a batch lie, so that an error can name the sequence and the span."""

    place: Place
    offsets: Indices | None  # None where each span is a row

    def error(self, index: int, message: str, hint: str = FORMS) -> InputError:
        if self.offsets is None:
            return InputError(f"the span in row {self.place.first + index + 1} {message}", hint * (hint != FORMS))
        row = int(np.searchsorted(self.offsets, index, side="right")) - 1
        return span_trouble(self.place, row, index - int(self.offsets[row]), message, hint)


def span_trouble(place: Place, row: int, span: int, message: str, hint: str = FORMS) -> InputError:
    column = "" if place.column is None else f" of column {place.column!r}"
    return InputError(f"span {span}{column} {message}", hint, sequence=place.first + row)


def not_a_list(place: Place, row: int, value: Any) -> InputError:
    hint = "Write the list itself, not its JSON as a string." if isinstance(value, str) else FORMS
    return place.error(row, f"holds {value!r:.60}, not a list of spans.", hint)


def refuse_crowds(lengths: Array, place: Place) -> None:
    if len(lengths) and lengths.max() > MAX_SPANS:
        row = first_of(lengths > MAX_SPANS)
        message = f"has {lengths[row]:,} spans in one sequence, and the limit is {MAX_SPANS:,}."
        raise place.error(row, message, "Give each document a sequence of its own.")


def is_span_type(kind: Any) -> bool:
    """Whether a column of this type can hold nothing else. Triples of numbers may be logits."""
    depth, element = nesting(kind)
    if pa.types.is_struct(element):
        by_row = len(element) > 0 and all(field.name.isdecimal() for field in element)  # as pandas writes a column
        return depth == 1 or (depth == 0 and not by_row and all(_may_be_list(field.type) for field in element))
    return (depth == 2 and is_text(element)) or pa.types.is_map(element)


def _may_be_list(kind: Any) -> bool:
    return is_list(kind) or bool(pa.types.is_null(kind))


def to_spans(column: Any, place: Place = UNNAMED) -> SpanLists:
    """A column with the spans of a sequence in each row. Where it has no span at all, `starts` is empty, not None."""
    column = plain(column)
    lacking = nulls(column) if column.null_count else None
    if pa.types.is_map(column.type):
        spans = _from_map(column, place)
    elif pa.types.is_struct(column.type):
        spans = _from_lists(column, place)
    elif _may_be_list(column.type):
        spans = _from_elements(*unnest(column), place)
    elif column.null_count == len(column):
        spans = SpanLists.empty(len(column))
    else:
        raise not_a_list(place, row := first_of(~nulls(column)), column[row].as_py())
    return replace(spans if len(spans.spans) else SpanLists.empty(len(column)), lacking=lacking)


def rows_to_spans(columns: Mapping[str, Any], first: int) -> SpanLists:
    """Plain columns with a span in each row, as sequences of one span."""
    count = len(next(iter(columns.values())))
    return _from_parts(columns, np.arange(count + 1), SpanPlace(Place(None, first), None))


def _from_elements(elements: Any, offsets: Indices, place: Place) -> SpanLists:
    refuse_crowds(np.diff(offsets), place)
    elements, where = plain(elements), SpanPlace(place, offsets)
    if not len(elements):
        return SpanLists.empty(len(offsets) - 1)
    if elements.null_count:
        raise where.error(first_of(nulls(elements)), "is null.")
    if pa.types.is_struct(elements.type):
        return _from_parts(_children(elements), offsets, where)
    if not is_list(elements.type):
        raise where.error(0, f"is {elements[0].as_py()!r:.60}.")
    values, inner = unnest(elements)
    if (odd := np.diff(inner) != 3).any():
        raise where.error(index := first_of(odd), f"is {elements[index].as_py()!r:.80}.")
    parts = {part: values.take(from_numpy(inner[:-1] + at)) for at, part in enumerate(("start", "end", "type"))}
    return _from_parts(parts, offsets, where)


def _children(objects: Any) -> dict[str, Any]:
    return {field.name: child for field, child in zip(objects.type, objects.flatten(), strict=True)}


def _from_lists(column: Any, place: Place) -> SpanLists:
    """An object of lists: strings by type, or the parts of spans side by side, as `datasets` stores objects."""
    children = _children(column)
    for name, child in children.items():
        if not is_list(child.type) and child.null_count < len(child):
            row = first_of(~nulls(child))
            raise not_a_list(place, row, {name: child[row].as_py()})
    lists = {name: unnest(child) for name, child in children.items() if is_list(child.type)}
    if not lists:
        return SpanLists.empty(len(column))
    if not are_parts(list(lists)):
        rows = np.concatenate([np.repeat(np.arange(len(column)), np.diff(offsets)) for _, offsets in lists.values()])
        types = np.repeat(np.arange(len(lists), dtype=np.int32), [len(values) for values, _ in lists.values()])
        strings = [_listed_strings(values, offsets, name, place) for name, (values, offsets) in lists.items()]
        order, offsets = np.argsort(rows, kind="stable"), offsets_of(np.bincount(rows, minlength=len(column)))
        names = pa.DictionaryArray.from_arrays(from_numpy(types[order]), pa.array(list(lists), pa.string()))
        parts = {"type": names, "text": pa.concat_arrays(strings).take(from_numpy(order))}
    else:
        parts, offsets = {name: values for name, (values, _) in lists.items()}, next(iter(lists.values()))[1]
        for name, (_, own) in lists.items():
            if (own != offsets).any():
                raise place.error(first_of(own != offsets) - 1, f"has a list of {name!r} of another length.")
    refuse_crowds(np.diff(offsets), place)
    return _from_parts(parts, offsets, SpanPlace(place, offsets))


def are_parts(keys: list[str]) -> bool:
    """Whether an object's keys name the parts of spans, rather than types."""
    found = keys_by_part(key for key in keys if not key.isupper()).keys()
    return found >= {"start", "end"} or found >= {"type", "text"}


def _listed_strings(values: Any, offsets: Indices, name: str, place: Place) -> Any:
    values = plain(values)
    if values.null_count or (len(values) and pa.types.is_nested(values.type)):
        index = first_of(nulls(values))
        row = int(np.searchsorted(offsets, index, side="right")) - 1
        hint = "If those are the spans, write that list as a column of its own." * pa.types.is_struct(values.type)
        raise place.error(row, f"lists {values[index].as_py()!r:.60} under {name!r}, where a string belongs.", hint)
    return values.cast(pa.string()) if len(values) else pa.nulls(0, pa.string())


def _from_map(column: Any, place: Place) -> SpanLists:
    entry = pa.struct([column.type.key_field, column.type.item_field])
    entries, by_row = unnest(column.cast(pa.list_(entry)))
    names, lists = entries.flatten()
    if len(lists) and not _may_be_list(lists.type):
        raise not_a_list(place, first_of(by_row > 0) - 1, lists[0].as_py())
    strings, by_type = unnest(lists)
    offsets = by_type[by_row]
    refuse_crowds(np.diff(offsets), place)
    types = names.take(from_numpy(np.repeat(np.arange(len(names)), np.diff(by_type))))
    return _from_parts({"type": types, "text": strings}, offsets, SpanPlace(place, offsets))


def _from_parts(columns: Mapping[str, Any], offsets: Indices, where: SpanPlace) -> SpanLists:
    """From an array for each key, with a value for each span."""
    if not offsets[-1]:
        return SpanLists.empty(len(offsets) - 1)
    keys = keys_by_part(columns)

    def merged(part: str) -> Any:
        return _merged({key: columns[key] for key in keys.get(part, ())}, where)

    def whole(part: str) -> Any:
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
    strings = None if own is None else _strings(whole(own) if starts is None else merged(own), where)
    scores = _scores([columns[key] for key in keys.get("score", ())])
    string, word = (None, strings) if own == "word" else (strings, None)
    return SpanLists(
        Spans.of(names, type=types, start=starts, end=ends, score=scores, string=string, word=word), offsets
    )


def _merged(spellings: dict[str, Any], where: SpanPlace) -> Any:
    """One part of each span, under whichever of its keys the span uses. Two that disagree are two readings."""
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


def _only_label(lists: Any, key: str, where: SpanPlace) -> Any:
    values, offsets = unnest(lists)
    lengths = np.diff(offsets)
    if lengths.max() > 1:
        at = first_of(lengths > 1)
        message = f"has {lengths[at]} values under {key!r}: {lists[at].as_py()!r:.60}."
        raise where.error(at, message, "Write a span for each.")
    return values if lengths.all() else values.take(pa.array(offsets[:-1], mask=lengths == 0))


def _numbers(values: Any) -> Array:
    """NaN for all else. Triples in a typed table can only be strings, so numerals are numbers too."""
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


def _scores(spellings: list[Any]) -> Array | None:
    """One that is no number, such as a language model's "high", is in the way only of an option that needs it."""
    found = [_numbers(values).astype(np.float64, copy=False) for values in spellings if values.null_count < len(values)]
    return functools.reduce(lambda first, later: np.where(np.isnan(first), later, first), found) if found else None


def _offsets(values: Any, part: str, where: SpanPlace) -> Indices:
    numbers = _numbers(values)
    if numbers.dtype.kind == "f" or numbers.min() < 0 or int(numbers.max()) > MAX_OFFSET:
        numbers = numbers.astype(np.float64, copy=False)
        if (odd := (numbers < 0) | (numbers > MAX_OFFSET) | (numbers != np.floor(numbers))).any():
            at = first_of(odd)
            shown = f"{values[at].as_py()!r:.60}, which is no number" if np.isnan(numbers[at]) else values[at].as_py()
            raise where.error(at, f"has the {part} {shown}.", WHOLE_OFFSETS)
    return numbers.astype(np.int64, copy=False)


def _types(values: Any, where: SpanPlace) -> tuple[Array, tuple[str, ...]]:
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


def _strings(values: Any, where: SpanPlace) -> Any:
    """Numbers too: a year may be written without quotes, and a type may be an id."""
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
