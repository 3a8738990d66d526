"""The keys under which tools write the parts of a span, and the table of spans that is made of those parts.

`forms.py` splits each form of cell into an Arrow array for each key, and `from_parts` checks those. `values.py` takes
a whole column that way, from Arrow or from Python values.
"""

import functools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from seqeval_cli.errors import InputError, option
from seqeval_cli.files.formats.columns import (
    MIXED,
    UNNAMED,
    Place,
    as_lists,
    is_list,
    is_text,
    member,
    nesting,
    nulls,
    plain,
    to_codes,
    to_numpy,
    unmixed,
    unnest,
)
from seqeval_cli.files.pieces import SpanStyle, listed
from seqeval_cli.sequences import MISSING, NOWHERE, Array, Indices, SpanLists, Spans, first_of, offsets_of

MAX_SPANS = 1_000_000  # in one sequence
MAX_OFFSET = 2**31 - 1
WHOLE_OFFSETS = f"Offsets are whole numbers from 0 to {MAX_OFFSET:,}."
SPAN_HINT = (
    'A span is [start, end, type], or an object such as {"start": 0, "end": 3, "label": "PER"}. '
    'Strings without offsets are [{"text": "Ann", "type": "PER"}], [["Ann", "PER"]] or {"PER": ["Ann"]}.'
)
KEYS = {
    "start": ("start", "start_offset", "start_char", "begin", "begin_offset", "start_position"),
    "end": ("end", "end_offset", "end_char", "end_position"),
    "type": ("type", "label", "entity_group", "entity_type", "labels", "extraction_class"),
    "score": ("score", "probability", "confidence", "confidence_entity"),
    "text": ("text", "entity_value", "extraction_text"),
    "word": ("word",),
    "link": ("kb_id", "link", "concept_id"),
}
# These are read only in a span that lacks a part, since elsewhere they mean something else.
INTERVAL = {"start": "char_interval.start_pos", "end": "char_interval.end_pos"}
ENTITY = "entity"  # the type, or the string where another key is the type
LAST_STRINGS = ("filler", "mention", "name", "value")  # of a span with no offsets and no other string

_PARTS = {key.replace("_", ""): part for part, keys in KEYS.items() for key in keys}
_REWRITTEN = ("start", "end", "type", "text")  # the parts that an output writes itself, and so are not carried
PLAIN = SpanStyle()


def part_of(key: str) -> str | None:
    """Name the part of a span that goes under this key, whatever its case and underscores."""
    return _PARTS.get(key.strip().lower().replace("_", ""))


def keys_by_part(keys: Iterable[str], style: SpanStyle = PLAIN) -> dict[str, list[str]]:
    """Sort keys by the part of a span that goes under each. One that --key names has only the part that it is given."""
    found: dict[str, list[str]] = {}
    for key in keys:
        for part in [part for part, own in style.keys if own == key] or filter(None, [part_of(key)]):
            found.setdefault(part, []).append(key)
    return found


def is_span_key(key: str, style: SpanStyle = PLAIN) -> bool:
    """Tell whether some part of a span may be read from under this key."""
    if part_of(key) or key.lower() in (ENTITY, *LAST_STRINGS):
        return True
    return any(key in (path, path.partition(".")[0]) for path in paths_in(style))


def paths_in(style: SpanStyle) -> list[str]:
    """List the keys that are spelled exactly, and whose dots lead into objects."""
    return [*INTERVAL.values(), *(key for _, key in style.keys)]


def hint_for(part: str, keys: Sequence[str]) -> str:
    """Say what to do about a span that lacks this part, among objects that have these keys."""
    if part == "type" and _are_word_pieces(keys):
        return "These are word pieces: give the transformers pipeline an aggregation_strategy, such as 'first'."
    if part in keys_by_part(keys):
        return SPAN_HINT
    bare = " A string without offsets goes under text." * (part == "start" and "end" not in keys_by_part(keys))
    usual = f"The keys are {listed(keys)}, and a span's {part} goes under one of {', '.join(KEYS[part])}."
    return f"{usual}{bare} Name another with {option('key', f'{part}=KEY')}."


def _are_word_pieces(keys: Iterable[str]) -> bool:
    """Tell whether these are the keys of a transformers pipeline's tokens, whose `entity` is a tag."""
    return {ENTITY, "index"} <= set(keys)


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


def from_parts(
    parts: SpanParts, place: Place, class_names: Sequence[str] = (), carry: bool = False, style: SpanStyle = PLAIN
) -> SpanLists:
    """Check and convert the parts. `class_names` name the types that are ids, and `carry` keeps the other keys."""
    where = SpanPlace(place, parts.offsets)
    offsets = np.arange(len(next(iter(parts.columns.values()))) + 1) if parts.offsets is None else parts.offsets
    if not offsets[-1]:
        return SpanLists.empty(len(offsets) - 1)
    if (lengths := np.diff(offsets)).max() > MAX_SPANS:
        raise too_many_spans(place, row := first_of(lengths > MAX_SPANS), int(lengths[row]))
    keys = _Keys(parts.columns, int(offsets[-1]), where, style)
    starts, ends = keys.edges()
    bare = starts == NOWHERE
    types, text, word = keys.type_and_strings(bare)
    codes, names = _types(types, where)
    by_id = {str(number): name for number, name in enumerate(class_names)}
    spans = Spans.of(
        tuple(by_id.get(name, name) for name in names),
        type=codes,
        start=starts,
        end=ends,
        score=keys.scores(),
        string=text,
        word=word,
        link=keys.links() if style.links else None,
        carried=keys.others() if carry else None,
    )
    if (incomplete := _incomplete(spans, keys)).any():
        spans, offsets, bare = spans.take(~incomplete), offsets_of(~incomplete)[offsets], bare[~incomplete]
    if not len(spans):
        return SpanLists.empty(len(offsets) - 1)
    return SpanLists(_with_used_types(spans.without("start", "end") if bare.all() else spans), offsets)


class _Keys:
    """The keys of a batch's spans. Each span is judged by its own, so that no other span changes how it is read."""

    def __init__(self, columns: Mapping[str, pa.Array], count: int, where: SpanPlace, style: SpanStyle) -> None:
        self.columns, self.count, self.where, self.style = columns, count, where, style
        self.forgiving = style.reply and style.predicted
        self._given = {key for _, key in style.keys}
        self._usual = keys_by_part(key for key in columns if key not in self._given)
        self._taken: dict[str, Array] = {}  # by key, the spans in which it stood in for a part that they lack

    def edges(self) -> tuple[Indices, Indices]:
        """Give the starts and the ends, which are NOWHERE in a span without offsets."""
        found: dict[str, Indices] = {}
        for part, path in () if self.style.strings_only else INTERVAL.items():
            if (values := self._filled(self._part(part), self._at(path))) is not None:
                found[part] = _offsets(values, part, self.where, self.forgiving)
        starts, ends = (found[part] if part in found else np.full(self.count, NOWHERE) for part in INTERVAL)
        half = (starts == NOWHERE) != (ends == NOWHERE)
        if self.where.offsets is None:  # a row for each span
            half |= starts == NOWHERE
        if not half.any():
            return starts, ends
        if not self.forgiving:
            raise self.lacks(at := first_of(half), "start" if starts[at] == NOWHERE else "end")
        return np.where(half, NOWHERE, starts), np.where(half, NOWHERE, ends)

    def type_and_strings(self, bare: Array) -> "tuple[pa.Array, pa.Array | None, pa.Array | None]":
        """Give each span's type, its own text, and its word if it has no text. `bare` marks those without offsets."""
        types, text, word = self._part("type"), self._part("text"), None
        if "word" in self._usual:
            word = self._merged(self._usual["word"], self._lacking(text))
        typed, wordless = ~self._lacking(types), self._lacking(word)
        if self.style.reply or not _are_word_pieces(self.columns):
            types = self._standing_in(types, ENTITY, ~typed)
        elif not typed.all():
            raise self.lacks(first_of(~typed), "type")
        text = self._standing_in(text, ENTITY, typed & wordless)
        for key in LAST_STRINGS if bare.any() else ():
            text = self._standing_in(text, key, bare & wordless)
        text, word = (None if one is None else _strings(one, self.where) for one in (text, word))
        return pa.nulls(self.count) if types is None else types, text, word

    def scores(self) -> Array | None:
        """Read the scores. One that is no number, such as a model's "high", stops only an option that needs it."""
        spellings = [*self._named("score"), *(self.columns[key] for key in self._usual.get("score", ()))]
        found = [
            _numbers(unmixed(one)).astype(np.float64, copy=False) for one in spellings if one.null_count < len(one)
        ]
        return functools.reduce(lambda one, later: np.where(np.isnan(one), later, one), found) if found else None

    def links(self) -> "pa.Array | None":
        """Give each span's link as it is written, or None if no key is for links."""
        links = self._part("link")
        return None if links is None else _strings(links, self.where)

    def others(self) -> dict[str, pa.Array]:
        """Give the keys from which no part was read that an output writes itself."""
        read = {key for part, key in self.style.keys if part in _REWRITTEN} | {*INTERVAL.values(), "char_interval"}
        found = {}
        for key, values in self.columns.items():
            if key in read or part_of(key) in _REWRITTEN:
                continue
            if (taken := self._taken.get(key)) is None:
                found[key] = values if values.type == MIXED else plain(values)
            elif not (taken | nulls(values)).all():
                found[key] = _only(values if values.type == MIXED else plain(values), ~taken)
        return found

    def lacks(self, index: int, part: str) -> InputError:
        if part == "start" and self.style.strings_only:
            hint = "Its offsets are dropped, as the unit none asks, so it needs a string."
            return self.where.error(index, "has no text.", f"{hint} {hint_for('text', list(self.columns))}")
        return self.where.error(index, f"has no {part}.", hint_for(part, list(self.columns)))

    def may_have_elsewhere(self, part: str) -> bool:
        """Tell whether these spans' lack of a part seems to come of how they are read, and not of a model's slips."""
        if part == "type" and "start" in self._usual:
            return "type" not in self._usual
        if part == "start" and (self.style.strings_only or "text" in self._usual):
            return "text" not in self._usual
        return part not in self._usual and not all(is_span_key(key, self.style) for key in self.columns if key)

    def _part(self, part: str) -> "pa.Array | None":
        """Gather a part from the keys that --key gives it, and from the usual ones in a span that has none of those."""
        found = None
        for values in self._named(part):
            found = self._filled(found, self._single(values, part, part))
        if part not in self._usual or (found is not None and not found.null_count):
            return found
        return self._filled(found, self._merged(self._usual[part], None if found is None else nulls(found)))

    def _named(self, part: str) -> list[pa.Array]:
        found = (self._at(key) for own, key in self.style.keys if own == part)
        return [values for values in found if values is not None]

    def _at(self, path: str) -> "pa.Array | None":
        if path in self.columns:
            return self.columns[path]
        first, *rest = path.split(".")
        return member(self.columns[first], rest) if first in self.columns else None

    def _single(self, values: pa.Array, key: str, part: str | None) -> pa.Array:
        if not is_list(values.type):
            return values
        return _joined_links(values, self.where) if part == "link" else _only_label(values, key, self.where)

    def _merged(self, keys: Sequence[str], wanted: Array | None) -> pa.Array:
        """Gather one part of the wanted spans, under whichever key each uses. Two that disagree are two readings."""
        columns = (self.columns[key] if wanted is None else _only(self.columns[key], wanted) for key in keys)
        spellings = [self._single(values, key, part_of(key)) for key, values in zip(keys, columns, strict=True)]
        merged, first = spellings[0], keys[0]
        for key, values in zip(keys[1:], spellings[1:], strict=True):
            if merged.null_count == len(merged):
                merged, first = values, key
            elif values.null_count < len(values):
                import pyarrow.compute as pc

                merged, values = (_strings(each, self.where) for each in (merged, values))
                differ = to_numpy(pc.not_equal(merged, values)) == 1
                if differ.any() and not self.forgiving:
                    at = first_of(differ)
                    message = f"has both {first!r} ({merged[at]}) and {key!r} ({values[at]})."
                    choice = option("key", f"{part_of(key)}={key}")
                    raise self.where.error(at, message, f"Keep only the one that is meant, or name it, as in {choice}.")
                merged = _only(pc.coalesce(merged, values), ~differ)
        return merged

    def _standing_in(self, found: "pa.Array | None", name: str, wanted: Array) -> "pa.Array | None":
        """Fill the gaps of a part from the key of this name, in the wanted spans."""
        for key, values in self.columns.items():
            is_meant = key.lower() == name and key not in self._given
            if is_meant and (taken := wanted & self._lacking(found) & ~nulls(values)).any():
                self._taken[key] = taken | self._taken.get(key, False)
                found = self._filled(found, self._single(unmixed(_only(values, taken)), key, None))
        return found

    def _lacking(self, values: "pa.Array | None") -> Array:
        return np.ones(self.count, bool) if values is None else nulls(values)

    def _filled(self, found: "pa.Array | None", other: "pa.Array | None") -> "pa.Array | None":
        if found is None or (other is not None and found.null_count == len(found)):
            return other
        if other is None or not found.null_count or other.null_count == len(other):
            return found
        import pyarrow.compute as pc

        return pc.coalesce(_strings(found, self.where), _strings(_only(other, nulls(found)), self.where))


def _only(values: pa.Array, kept: Array) -> pa.Array:
    """Put nulls in place of the values that are not kept."""
    return values if kept.all() else values.take(pa.array(np.arange(len(values)), mask=~kept))


def _incomplete(spans: Spans, keys: _Keys) -> Array:
    """Mark the items without a type, or with neither a string nor a place. In gold, the first is an error."""
    style, blank_types = keys.style, np.array([not name.strip() for name in spans.names] + [False])
    untyped, bare = spans.types == MISSING, spans.starts == NOWHERE
    faults = {"start": bare, "type": untyped}
    if blank_types.any():
        faults["empty type"] = blank_types[spans.types.clip(-1)]
    if (strings := spans.strings) is not None and (placeless := spans.starts == spans.ends).any():
        import pyarrow.compute as pc

        blank = to_numpy(pc.binary_length(pc.utf8_trim_whitespace(strings))) == 0
        faults |= {"start": bare & nulls(strings), "empty string": placeless & blank}
    incomplete: Array = functools.reduce(np.logical_or, faults.values())
    for fault, found in faults.items() if incomplete.any() else ():
        if fault in KEYS:
            hopeless = style.whole and incomplete.all() and found.all() and keys.may_have_elsewhere(fault)
            if found.any() and (hopeless or not style.predicted):
                raise keys.lacks(first_of(found), fault)
        elif found.any() and not style.predicted:
            raise keys.where.error(first_of(found), f"has an {fault}.")
    return incomplete


def _with_used_types(spans: Spans) -> Spans:
    """Drop the names that no span has. A Parquet dictionary lists the types of a whole row group."""
    used = np.zeros(len(spans.names), bool)
    for types in (spans.types[:1000], spans.types):  # the first few mostly show them all
        used[types] = True
        if used.all():
            return spans
    codes = (np.cumsum(used, dtype=np.int32) - 1)[spans.types]
    return Spans({**spans.columns, "type": codes}, tuple(np.array(spans.names, object)[used]))


def _joined_links(lists: pa.Array, where: SpanPlace) -> pa.Array:
    import pyarrow.compute as pc

    ids, offsets = unnest(lists)
    return _only(pc.binary_join(as_lists(_strings(ids, where).fill_null(""), offsets), "|"), ~nulls(lists))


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


def _offsets(values: pa.Array, part: str, where: SpanPlace, forgiving: bool) -> Indices:
    """Read offsets, with NOWHERE for a null; and if `forgiving`, for anything else that is no offset."""
    numbers = _numbers(values)
    if numbers.dtype.kind == "f" or numbers.min() < 0 or int(numbers.max()) > MAX_OFFSET:
        numbers = numbers.astype(np.float64, copy=False)
        odd = (numbers < 0) | (numbers > MAX_OFFSET) | (numbers != np.floor(numbers))
        if not forgiving and (wrong := odd & ~nulls(plain(values))).any():
            at = first_of(wrong)
            shown = f"{values[at].as_py()!r:.60}, which is no number" if np.isnan(numbers[at]) else values[at].as_py()
            raise where.error(at, f"has the {part} {shown}.", WHOLE_OFFSETS)
        numbers = np.where(odd, NOWHERE, numbers)
    return numbers.astype(np.int64, copy=False)


def _types(values: pa.Array, where: SpanPlace) -> tuple[Array, tuple[str, ...]]:
    try:
        return to_codes(values if is_text(nesting(values.type)[1]) else _strings(values, where), UNNAMED)
    except InputError as error:
        if error.sequence is None or error.message.startswith("span"):
            raise
        message = error.message.replace("has more", "brings more").replace("tag", "type")
        hint = f"Is that the span's text? Pairs that start with the type need {option('type_first', True)}."
        raise where.error(error.sequence, message, hint) from None


def _strings(values: pa.Array, where: SpanPlace) -> pa.Array:
    """Read strings, and numbers too: a year may be written without quotes, and a type may be an id."""
    values = plain(values)
    if pa.types.is_floating(values.type):  # where pandas has NaN for a null
        values = _only(values, ~np.isnan(values.to_numpy(zero_copy_only=False)))
    if values.null_count == len(values):
        return pa.nulls(len(values), pa.string())
    if pa.types.is_nested(values.type) or pa.types.is_boolean(values.type):
        at = first_of(~nulls(values))
        raise where.error(at, f"has {values[at].as_py()!r:.60} where a string belongs.")
    try:
        return values if values.type == pa.string() else values.cast(pa.string())
    except pa.ArrowException:
        raise where.place.error(None, "holds bytes that are not UTF-8 text.") from None
