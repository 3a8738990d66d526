"""Which column plays each role, and whether it holds tags or spans.

`settle` chooses once for a source. `column_roles` then holds each shard to that choice.
"""

from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

import pyarrow as pa

from seqeval_cli.errors import InputError, option
from seqeval_cli.files.formats import CSV, cells
from seqeval_cli.files.formats.columns import described, is_text, nesting
from seqeval_cli.files.formats.schema import Header, SharedHeader
from seqeval_cli.files.formats.spans import SPAN_HINT, hint_for, keys_by_part
from seqeval_cli.files.pieces import (
    REPLY_NAMES,
    SPAN_NAMES,
    SPARE,
    TAGS,
    USUAL_NAMES,
    Holding,
    Kind,
    Wanted,
    find_name,
    listed,
    one_for_both,
    parse_hint,
    records_hint,
    refuse_one_for_both,
)

_CONSUMED = (Kind.EMISSIONS, Kind.NUMBERS)
_EXPORTS = {"data", "documents", "passages", "sentences"}  # each is a column of some tool in exports.py
_PER_SEQUENCE = (Kind.FIELD, Kind.TEXT)
_ILLUSTRATING = (Kind.TOKENS, Kind.TEXT)
# Rows may leave out a column, so the first shards are all looked at, as the first rows of one file are.
_SAMPLE_SHARDS, _SAMPLE_BYTES = 16, 1 << 18
_SURVEY_BYTES = 64 << 20  # of text, in which the types of carried columns are sought before anything is written


@dataclass(frozen=True)
class ColumnRoles:
    """The columns of a table that are to be read, and what for."""

    roles: dict[Wanted, str]
    keys: list[str]  # empty where a row is a sequence already
    carried: list[str] | None = None
    spans: dict[Wanted, str] = field(default_factory=dict)  # the roles that are not in `roles`, since they hold spans
    parts: list[str] = field(default_factory=list)  # where each row is a span, the columns of its start, end, ...
    span_keys: list[str] = field(default_factory=list)  # and its other columns, if an output keeps them

    def named(self, *kinds: Kind) -> list[str]:
        return [column for wanted, column in self.roles.items() if wanted.kind in kinds]


def group_keys(table: Header, required: bool) -> list[str]:
    label, columns = table.file.label, table.columns
    keys = [find_name(label, columns, key, None, required=required) for key in table.options.group_by]
    return [] if None in keys else list(dict.fromkeys(map(str, keys)))


def group_by_hint() -> str:
    return f"If each row is a token, give {option('group_by')} with the column that tells the sequences apart."


def settle(
    tables: Iterable[tuple[Header, int]], wanted: Sequence[Wanted], carry: bool = False
) -> tuple[dict[Wanted, Wanted], dict[str, pa.DataType]]:
    """Choose each role's column from a source's shards, given with their sizes, and find the types that they share.

    No more shards are opened than it takes to learn the type of every column that may be read.
    """
    names = {name for one in wanted for name in _names_for(one)}
    header, seen = None, 0
    found: dict[Wanted, str | None] | InputError = {}
    for count, (table, size) in enumerate(tables, 1):
        _prepare(table, wanted, carry)
        if table.rows == 0 or not table.columns:  # it need have no useful columns, but no spans are a prediction
            with suppress(InputError):
                if header is None and _span_parts(table, wanted):
                    return _as_span_rows(table, wanted), {}
            continue
        header, seen = header or SharedHeader(table, names), seen + size
        header.add(table)
        if _span_parts(header, wanted):
            return _as_span_rows(table, wanted), {}
        try:
            found = _find_columns(header, wanted)
        except InputError as error:  # a later shard may have what is missing
            found = error
        sampling = count < _SAMPLE_SHARDS and seen < _SAMPLE_BYTES
        may_gain = table.format.sparse and (isinstance(found, InputError) or (sampling and _may_improve(found)))
        may_widen = carry and not table.format.typed and seen < _SURVEY_BYTES
        if not (header.lacks_types or may_gain or may_widen):
            break
    if isinstance(found, InputError):
        raise found
    if header is None:
        return {}, {}
    settled, types = _settled(header, found), header.carried_types
    for one in settled.values():
        if one.column and one.column not in types and one.holding is not Holding.SPANS:
            types[one.column] = _type(header, one, one.column)
    return settled, types


def _may_improve(found: dict[Wanted, str | None]) -> bool:
    """Tell whether some role that matters lacks the column that it would take before any other."""
    chosen = ((one, (column or "").strip().lower()) for one, column in found.items() if not _dispensable(one))
    return any(_names_for(one)[:1] != (name,) for one, name in chosen)


def _prepare(table: Header, wanted: Sequence[Wanted], carry: bool) -> None:
    """Tell a table what decides the types of its columns."""
    table.keys = [one.name for one in wanted if one.kind is Kind.FIELD and one.name and one.role != "weights"]
    computed = [one for one in wanted if one.kind in _CONSUMED or one.role in ("weights", "lengths", "lod")]
    table.numbers = {name for one in computed for name in _names_for(one)}
    table.carrying = carry


def _names_for(one: Wanted) -> tuple[str, ...]:
    """List the names, in lower case, of the columns that could play a role."""
    if one.name is not None:
        return (one.name.strip().lower(),)
    others = SPAN_NAMES if one.kind in TAGS else USUAL_NAMES[Kind.PRED] if one.kind is Kind.EMISSIONS else ()
    logits = USUAL_NAMES[Kind.EMISSIONS] if one.kind is Kind.PRED else ()
    return (*USUAL_NAMES.get(one.kind, ()), *logits, *others, *REPLY_NAMES * bool(one.parse))


def _as_span_rows(table: Header, wanted: Sequence[Wanted]) -> dict[Wanted, Wanted]:
    chunks = [one for one in wanted if one.kind in TAGS]
    refuse_one_for_both(table.file.label, dict.fromkeys(chunks, ""))
    return {one: replace(one, holding=Holding.SPAN_ROWS, parse=None) for one in chunks}


def _settled(header: SharedHeader, found: dict[Wanted, str | None]) -> dict[Wanted, Wanted]:
    holding = _holding(header, found)
    spans = {one: column for one, column in found.items() if column and _reads_spans(one, holding)}
    refuse_one_for_both(header.file.label, spans)
    settled = {}
    for one, column in found.items():
        if column is not None:
            seen = tuple(name.strip().lower() for name in _called(header.witness(column), _names_for(one)))
            own = Holding.SPANS if one in spans else holding.get(one.role)
            parse = one.parse if one.parse and _holds_replies(header, one, column) else None
            settled[one] = replace(one, holding=own, column=column, candidates=seen, parse=parse)
    return settled


def _find_columns(table: Header, wanted: Sequence[Wanted]) -> dict[Wanted, str | None]:
    if {"command", "version", "device", "inputs"} <= set(table.columns):
        hint = "Give the file that it was computed from: a baseline, too, is a file of predictions."
        raise InputError("is a result of seqeval-cli, but predictions are needed here.", hint, file=table.file.label)
    found = {one: _column(table, one) if one.column is None else _in_shard(table, one, one.column) for one in wanted}
    unsettled = {one: column for one, column in found.items() if column and one.column is None}
    return _find_columns(table, wanted) if one_for_both(unsettled) and table.look_further() else found


def _in_shard(table: Header, one: Wanted, column: str) -> str | None:
    """Find the column that was chosen for the source. Refuse a shard in which another would have been."""
    label = table.file.label
    own = find_name(label, table.columns, column, None, required=False)
    if own is None and table.look_further():
        return _in_shard(table, one, column)
    if own is None and not one.required and (other := _column(table, one)):
        return other
    new = [name for name in _called(table, _names_for(one)) if name.strip().lower() not in one.candidates]
    if new and one.required and (best := _fitting(table, one)) in new and not table.is_blank(best):
        message = f"has the column {best!r}, but {one.role} is read from {column!r}, as in other shards."
        raise InputError(message, "Give the shards the same columns, or name the one to read as PATH:NAME.", file=label)
    if own is None and table.format.sparse and (one.holding is Holding.SPANS or one.kind in _PER_SEQUENCE):
        return column  # which is null in all its rows
    if own is None and one.required:
        hint = f"Its columns are {listed(table.columns)}."
        raise InputError(f"has no {one.role} column {column!r}, which other shards have.", hint, file=label)
    return own or (column if table.format.sparse and one.kind is Kind.TOKENS else None)


def column_roles(table: Header, wanted: Sequence[Wanted], carry: bool = False) -> ColumnRoles:
    """Say which columns of one shard are read, having checked that each can play its role."""
    _prepare(table, wanted, carry)
    has_chunks = all(one.column in table.columns for one in wanted if one.kind in TAGS)
    if not has_chunks and (parts := _span_parts(table, wanted)):
        return _span_row_roles(table, wanted, parts)
    found = _find_columns(table, wanted)
    holding = _holding(table, {one: column for one, column in found.items() if column in table.columns})
    spans = {one: column for one, column in found.items() if column and _reads_spans(one, holding)}
    roles = {one: column for one, column in found.items() if column is not None and one not in spans}
    marked = [column for one, column in spans.items() if one.parse]  # even if it is called `text`, it is no text
    roles = {one: column for one, column in roles.items() if not (one.kind is Kind.TEXT and column in marked)}
    types = {one: _type(table, one, column) for one, column in roles.items()}

    # --group-by is given once for all inputs, and some of them may have a row per sequence.
    per_token = [one for one in roles if one.kind not in (Kind.FIELD, *_ILLUSTRATING)]
    ready = bool(per_token) and all(cells.fits(one.kind, types[one]) for one in per_token)
    either = all(one.kind is Kind.NUMBERS or (one.kind is Kind.PRED and _is_vector(types[one])) for one in per_token)
    keys = [] if spans or (ready and not either) else group_keys(table, required=bool(per_token) and not ready)

    for one, kind in types.items():
        element = nesting(kind)[1]
        comparable = (
            one.role not in SPARE or element in (pa.string(), pa.large_string()) or pa.types.is_integer(element)
        )
        if comparable and cells.fits(one.kind, kind, bool(keys and one.kind is not Kind.FIELD)):
            continue
        if not _dispensable(one):
            raise _misfit(table, one, roles[one], grouped=bool(keys or spans))
        del roles[one]

    consumed = {column for one, column in roles.items() if one.kind in _CONSUMED and one.role != "mask"}
    carried = _carried(table, consumed | set(spans.values())) if carry else None
    return ColumnRoles(roles, keys, carried, spans)


def _carried(table: Header, consumed: set[str]) -> list[str]:
    own = table.schema.names
    columns = dict.fromkeys([*(table.known_types if table.format.sparse else ()), *own])
    carried = [column for column in columns if column and column not in {*consumed, *table.paths}]
    for column in carried:
        find_name(table.file.label, own, column, None, required=False)  # refuses a name that is there twice
    return carried


def _dispensable(one: Wanted) -> bool:
    """Tell whether a column that cannot play the role is passed over."""
    return not one.required and (one.kind in _ILLUSTRATING or one.role in SPARE)


def _column(table: Header, one: Wanted) -> str | None:
    """A usual name is passed over if its column cannot play the role, unless that leaves a needed role without one."""
    label = table.file.label
    while True:
        if one.name is None and (fitting := _fitting(table, one)):
            return fitting
        if one.name is not None and (named := find_name(label, table.columns, one.name, one.kind, required=False)):
            return named
        if not one.required:
            return None
        if not table.look_further():
            break
    if one.name is None and one.kind in TAGS and table.options.spans and not _called(table, USUAL_NAMES[one.kind]):
        for column in _called(table, REPLY_NAMES * (one.kind is Kind.PRED)):
            if table.holds_spans(column):  # such as plain JSON in the cells of a CSV file
                return column
            message = f"has no column of predicted tags or spans, but it has {column!r}."
            raise InputError(message, parse_hint(), file=label)
        _refuse_near_spans(table, one)
    return find_name(label, table.columns, one.name, one.kind, spans=table.options.spans)


def _refuse_near_spans(table: Header, one: Wanted) -> None:
    """Raise a more helpful error if the table seems to hold spans in a form that is not read."""
    label = table.file.label
    for column in _called(table, SPAN_NAMES):
        depth, element = nesting(_type(table, one, column))
        hint = f"If they are tags, name the column, as in {label}:{column}. " * (depth == 1) + SPAN_HINT
        if depth == 0 and is_text(element):
            hint = parse_hint()
        message = f"column {column!r} holds {described(table.type_of(column, True))}, not lists of spans."
        raise InputError(message, hint, file=label)
    if len(lacks := list({"start", "end", "type"} - keys_by_part(table.columns, table.options.style).keys())) == 1:
        message = f"seems to have a row for each span, but no {lacks[0]}."
        raise InputError(message, hint_for(lacks[0], table.columns), file=label)


def _fitting(table: Header, one: Wanted) -> str | None:
    label = table.file.label
    if one.kind in TAGS and table.options.spans and not _EXPORTS.isdisjoint(table.columns):
        from seqeval_cli.files.formats.roles.exports import exported_column

        if exported := exported_column(table, one.kind):
            return exported
    usual = [column for column in _called(table, USUAL_NAMES.get(one.kind, ())) if _may_be(table, one, column)]
    replies = []
    if one.parse:
        predicted = table.options.style_of(one).predicted
        replies = [column for column in _called(table, REPLY_NAMES * predicted) if _may_be(table, one, column)]
    if one.parse and one.kind is Kind.GOLD:  # a string called `label` may be a class, beside the spans
        strings = [name for name in usual if name.strip().lower() != "gold" and _holds_replies(table, one, name)]
        usual, replies = [column for column in usual if column not in strings], replies or strings
    if usual and (not replies or one.kind is Kind.GOLD or "pred" in map(str.lower, usual)):
        return find_name(label, usual, None, one.kind, required=one.required)
    if replies and (one.kind is Kind.PRED or not _called(table, SPAN_NAMES)):
        others = usual + replies
    elif one.kind is Kind.EMISSIONS:  # as Trainer.predict calls them
        others = [column for column in _called(table, USUAL_NAMES[Kind.PRED]) if _may_be(table, one, column)]
        others = [column for column in others if pa.types.is_floating(nesting(_type(table, one, column))[1])]
    elif one.kind in TAGS and table.options.spans:
        # Predictions that are null throughout are none, and not the spans beside them, which may be gold's.
        sure = USUAL_NAMES[one.kind] if one.kind is Kind.PRED else USUAL_NAMES[one.kind][:1]
        if blank := [column for column in _called(table, sure) if table.is_blank(column)]:
            return blank[0]
        logits = _called(table, USUAL_NAMES[Kind.EMISSIONS]) if one.kind is Kind.PRED else []
        if logits := [column for column in logits if _may_be(table, one, column)]:  # their argmax
            return find_name(label, logits, None, Kind.EMISSIONS)
        others = [column for column in _called(table, SPAN_NAMES) if _may_be(table, one, column, named_so=True)]
        if sorted(others) == ["ents", "spans"] and pa.types.is_struct(table.type_of("spans", True)):
            return "ents"  # spaCy's `spans` are groups by name, and no list
    else:
        return None
    if len(others) > 1:
        message = f"any of {listed(others)} could be {one.kind.name.lower()}."
        raise InputError(message, f"Name one, as in {label}:{others[0]}.", file=label)
    return next(iter(others), None)


def _called(table: Header, names: Collection[str]) -> list[str]:
    return [column for column in table.columns if column.strip().lower() in names]


def _may_be(table: Header, one: Wanted, column: str, named_so: bool = False) -> bool:
    if table.columns.count(column) > 1:
        return True  # and is then refused for that
    try:
        if one.kind in TAGS and table.options.spans and _holds(table, one, column) is Holding.SPANS:
            return True
        kind = _type(table, one, column)
    except InputError:
        return True  # a damaged column is reported, not passed over
    if named_so:  # `ner` is a name for tags too, but no usual one
        return table.is_blank(column)
    grouped = one.kind not in _PER_SEQUENCE and bool(group_keys(table, required=False))
    return cells.fits(one.kind, kind) or (grouped and cells.fits(one.kind, kind, 1))


def _holds(table: Header, one: Wanted, column: str) -> Holding | None:
    """Say whether a column holds tags or spans, or None if it has only empty lists and nulls."""
    if (one.parse and _holds_replies(table, one, column)) or table.holds_spans(column):
        return Holding.SPANS
    depth, element = nesting(kind := table.type_of(column, True))
    named_so = column.strip().lower() in (*SPAN_NAMES, "annotations")
    if pa.types.is_null(element) and depth < 2:
        return Holding.SPANS if named_so and not one.holding else None
    meant = named_so or one.kind is Kind.GOLD or one.holding is Holding.SPANS
    return Holding.SPANS if meant and cells.may_hold_spans(kind) else Holding.TAGS


def _holds_replies(table: Header, one: Wanted, column: str) -> bool:
    """Tell whether --parse is for this column, which then has one string for each sequence."""
    if one.column is not None:
        return True  # as was settled for the whole source
    if group_keys(table, required=False):
        return False
    # The cells of a CSV file are all strings, and the first replies may be plain JSON or start with a bracket.
    spelled = table.format == CSV
    if spelled and table.holds_spans(column):
        return one.parse == "json"
    try:
        depth, element = nesting(table.type_of(column, True))
    except InputError:
        return spelled
    blank = pa.types.is_null(element) and table.options.style_of(one).predicted
    return (depth == 0 and is_text(element)) or (blank and (depth == 0 or (spelled and one.parse == "json")))


def _holding(table: Header, found: dict[Wanted, str | None]) -> dict[str, Holding]:
    chunks = {one: column for one, column in found.items() if one.kind in TAGS and column is not None}
    if not table.options.spans:
        return {one.role: Holding.TAGS for one in chunks}
    holding = {one.role: own for one, column in chunks.items() if (own := _holds(table, one, column))}
    parsed = [one for one, column in chunks.items() if one.parse and _holds_replies(table, one, column)]
    untyped = [one for one, column in chunks.items() if one not in parsed and not table.holds_spans(column)]
    triples = [one for one in untyped if cells.may_hold_spans(table.type_of(chunks[one], True))]
    if any(holding.get(one.role) is Holding.SPANS for one in triples):
        holding |= {one.role: Holding.SPANS for one in triples}
    for one, column in chunks.items():
        if one.holding and (own := holding.get(one.role)) and own is not one.holding:
            message = f"column {column!r} holds {own.name.lower()}, unlike the other shards."
            raise InputError(message, "Do they belong together?", file=table.file.label)
    return holding


def _reads_spans(one: Wanted, holding: dict[str, Holding]) -> bool:
    if one.kind not in TAGS or not (one.required or one.role in holding):
        return False
    beside_spans = Holding.SPANS if Holding.SPANS in holding.values() else None
    return (holding.get(one.role) or one.holding or beside_spans) is Holding.SPANS


def _span_parts(table: Header, wanted: Sequence[Wanted]) -> list[str]:
    """List the columns of a table with a row for each span, or none if it is no such table."""
    chunks, parts = [one for one in wanted if one.kind in TAGS], keys_by_part(table.columns, table.options.style)
    if not table.options.spans or not chunks or not parts.keys() >= {"start", "end", "type"}:
        return []
    if any(one.name is not None for one in chunks) or group_keys(table, required=False):
        return []
    if any(nesting(table.type_of(column, True))[0] for column in parts["start"]):
        return []
    for one in chunks if table.rows != 0 else ():
        # Under --parse, the strings in `label` would pass for marked-up text.
        if (column := _fitting(table, one)) and not (one.parse and column in parts["type"]):
            return []
    return [column for columns in parts.values() for column in columns]


def _span_row_roles(table: Header, wanted: Sequence[Wanted], parts: list[str]) -> ColumnRoles:
    label = table.file.label
    chunks = [one for one in wanted if one.kind in TAGS]
    if any(one.holding not in (None, Holding.SPAN_ROWS) for one in chunks):
        raise InputError("has a row for each span, unlike the other shards.", "Do they belong together?", file=label)
    fields = [one for one in wanted if one.kind is Kind.FIELD]
    found = {one: find_name(label, table.columns, one.name, None, required=False) for one in fields}
    roles = {one: column for one, column in found.items() if column is not None}
    ids = [column for one, column in roles.items() if one.role == "id"]
    key = ids[0] if ids else find_name(label, table.columns, "sequence", None, required=False)
    if key is None:
        hint = (
            f"Give {option('id')} with the column that says whose span it is: there are {listed(table.columns)}. "
            f"If each row is a token, give {option('group_by')} with that column."
        )
        raise InputError("has a row for each span, but no column 'sequence'.", hint, file=label)
    roles[Wanted("key", Kind.FIELD, key)] = key
    others = [name for name in table.schema.names if name and name != key] if table.carrying else []
    scores = keys_by_part(parts, table.options.style).get("score", ())
    others = [name for name in others if name not in parts or name in scores]
    return ColumnRoles(roles, [], None, dict.fromkeys(chunks, ""), [one for one in parts if one not in others], others)


def _misfit(table: Header, one: Wanted, column: str, grouped: bool) -> InputError:
    label, kind = table.file.label, _type(table, one, column)
    depth, element = nesting(kind)
    hint = f"Name another column, as in {label}:NAME."
    if not grouped and cells.fits(one.kind, kind, 1):
        hint = group_by_hint()
        if one.kind in TAGS and table.options.spans and is_text(element):
            hint = f"{parse_hint()} {hint}"
    elif pa.types.is_struct(element) or depth > 1:
        hint += records_hint(label)
    expected = cells.EXPECTED[one.kind] + " or of spans" * (one.kind in TAGS and table.options.spans)
    return InputError(f"column {column!r} holds {described(kind)}, not {expected} for each sequence.", hint, file=label)


def _type(table: Header, one: Wanted, column: str) -> pa.DataType:
    """Return a column's type. One that is blank or left out here has the type that it has in the other shards."""
    known = table.known_types.get(column, pa.null())
    if column not in table.columns:
        return known
    try:
        kind = table.type_of(column, one.kind in (*TAGS, *_ILLUSTRATING) or one.role in SPARE)
    except InputError:
        if _dispensable(one):
            return pa.struct([])  # which fits no such role
        raise
    return known if column in table.known_types and pa.types.is_null(nesting(kind)[1]) else kind


def _is_vector(kind: pa.DataType) -> bool:
    depth, element = nesting(kind)
    return depth == 1 and bool(pa.types.is_floating(element))
