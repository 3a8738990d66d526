"""Which of a table's columns plays each role, and whether it holds tags or spans."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from seqeval_cli.errors import InputError, warn
from seqeval_cli.files.formats import cells
from seqeval_cli.files.formats.columns import described, is_text, nesting
from seqeval_cli.files.formats.header import Header
from seqeval_cli.files.formats.spans import SPAN_HINT, hint_for, keys_by_part
from seqeval_cli.files.pieces import (
    JSON,
    ORDER,
    SPAN_NAMES,
    TAGS,
    USUAL_KINDS,
    USUAL_NAMES,
    Holding,
    Kind,
    Wanted,
    find_name,
    listed,
    one_for_both,
    records_hint,
    refuse_one_for_both,
)

_CONSUMED = (Kind.EMISSIONS, Kind.NUMBERS)
_PER_SEQUENCE = (Kind.FIELD, Kind.TEXT)
_ILLUSTRATING = (Kind.TOKENS, Kind.TEXT)


@dataclass(frozen=True)
class Choice:
    """The columns of a table that are to be read, and what for."""

    roles: dict[Wanted, str]
    keys: list[str]  # empty where a row is a sequence already
    carried: list[str] | None = None
    holding: dict[str, Holding] = field(default_factory=dict)  # by role; not where there are only empty lists
    spans: dict[Wanted, str | None] = field(default_factory=dict)  # None in a shard where no row has the column
    parts: list[str] = field(default_factory=list)  # where each row is a span, the columns of its start, end, ...

    def named(self, *kinds: Kind) -> list[str]:
        return [column for wanted, column in self.roles.items() if wanted.kind in kinds]


def group_keys(table: Header, required: bool) -> list[str]:
    label, columns = table.file.label, table.columns
    keys = [find_name(label, columns, key, None, required=required) for key in table.options.group_by]
    return [] if None in keys else list(dict.fromkeys(map(str, keys)))


def choose(table: Header, wanted: Sequence[Wanted], carry: bool = False) -> Choice:
    table.keys = [one.name for one in wanted if one.kind is Kind.FIELD and one.name and one.role != "weights"]
    table.carrying = carry
    label, columns = table.file.label, table.schema.names if carry else table.columns
    if {"command", "version", "device", "inputs"} <= set(columns):
        hint = "Give the file that it was computed from: a baseline, too, is a file of predictions."
        raise InputError("is a result of seqeval-cli, but predictions are needed here.", hint, file=label)
    if parts := _span_parts(table, wanted):
        return _row_choice(table, wanted, parts)
    found = {one: _column(table, one) for one in wanted}
    if one_for_both({one: column for one, column in found.items() if column}) and table.look_further():
        return choose(table, wanted, carry)
    holding = _holding(table, found)
    spans = {one: column for one, column in found.items() if _reads_spans(one, holding)}
    refuse_one_for_both(label, {one: column for one, column in spans.items() if column is not None})
    _warn_of_empty(table, [column for one, column in spans.items() if column and one.role not in holding], found)
    _warn_of_rival(table, [column for one, column in spans.items() if one.kind is Kind.PRED and not one.name], found)
    roles = {one: column for one, column in found.items() if column is not None and one not in spans}
    shapes = {one: _shape(table, one, column) for one, column in roles.items()}

    # --group-by is given once for all inputs, and some of them may have a row per sequence.
    per_token = [one for one in roles if one.kind not in (Kind.FIELD, *_ILLUSTRATING)]
    ready = bool(per_token) and all(_fits(one.kind, *shapes[one]) for one in per_token)
    either = all(one.kind is Kind.NUMBERS or (one.kind is Kind.PRED and _is_vector(*shapes[one])) for one in per_token)
    keys = [] if spans or (ready and not either) else group_keys(table, required=bool(per_token) and not ready)

    for one, (depth, element) in shapes.items():
        comparable = one.role != ORDER or element in (pa.string(), pa.large_string()) or pa.types.is_integer(element)
        if comparable and _fits(one.kind, depth + bool(keys and one.kind is not Kind.FIELD), element):
            continue
        if not _dispensable(one):
            raise _misfit(table, one, roles[one], grouped=bool(keys or spans))
        del roles[one]

    consumed = {column for one, column in roles.items() if one.kind in _CONSUMED and one.role != "mask"}
    consumed |= {column for column in spans.values() if column}
    carried = [column for column in columns if column and column not in consumed | table.unreadable] if carry else None
    for column in sorted(table.unreadable - consumed) if carry else ():
        warn(f"The column {column!r} mixes kinds of values, so it is left out of the output.")
    for column in carried or ():
        find_name(label, columns, column, None)  # refuses a name that is there twice
    return Choice(roles, keys, carried, holding, spans)


def _dispensable(one: Wanted) -> bool:
    """Whether a column that cannot play the role is passed over."""
    return not one.required and (one.kind in _ILLUSTRATING or one.role == ORDER)


def _column(table: Header, one: Wanted) -> str | None:
    """A usual name is passed over if its column cannot play the role, unless that leaves a needed role without one."""
    label = table.file.label
    while True:
        if one.name is None and (fitting := _fitting(table, one)):
            return fitting
        if one.name is not None and (named := find_name(label, table.columns, one.name, one.kind, required=False)):
            return named
        if not one.required or not table.look_further():
            break
    lacking = one.name is not None or not _called(table, (*USUAL_NAMES.get(one.kind, ())[:1], *SPAN_NAMES))
    if not one.required or (lacking and one.holding is Holding.SPANS and table.file.extension in JSON):
        return None
    if one.name is None and one.kind in TAGS and table.options.spans and not _called(table, USUAL_NAMES[one.kind]):
        _refuse_near_spans(table, one)
    return find_name(label, table.columns, one.name, one.kind, spans=table.options.spans)


def _refuse_near_spans(table: Header, one: Wanted) -> None:
    """Says more than that no column was found."""
    label = table.file.label
    if {"data", "annotations"} <= set(table.columns):
        raise InputError("seems to be Label Studio's full export.", "Export JSON-MIN.", file=label)
    for column in _called(table, SPAN_NAMES):
        depth, element = _shape(table, one, column)
        hint = f"If they are tags, name the column, as in {label}:{column}. " * (depth == 1) + SPAN_HINT
        if depth == 0 and is_text(element):
            hint = "Write each list itself, not its JSON as a string."
        message = f"column {column!r} holds {described(table.type_of(column, True))}, not lists of spans."
        raise InputError(message, hint, file=label)
    if len(lacks := list({"start", "end", "type"} - keys_by_part(table.columns).keys())) == 1:
        message = f"seems to have a row for each span, but no {lacks[0]}."
        raise InputError(message, hint_for(lacks[0], table.columns), file=label)


def _fitting(table: Header, one: Wanted) -> str | None:
    label = table.file.label
    usual = [column for column in _called(table, USUAL_NAMES.get(one.kind, ())) if _may_be(table, one, column)]
    if usual:
        return find_name(label, usual, None, one.kind, required=one.required)
    if one.kind is Kind.EMISSIONS:  # as Trainer.predict calls them
        others = [column for column in _called(table, USUAL_NAMES[Kind.PRED]) if _may_be(table, one, column)]
        others = [column for column in others if pa.types.is_floating(_shape(table, one, column)[1])]
    elif one.kind in TAGS and table.options.spans:
        others = [column for column in _called(table, SPAN_NAMES) if _may_be(table, one, column, named_so=True)]
        if sorted(others) == ["ents", "spans"] and pa.types.is_struct(table.type_of("spans", True)):
            return "ents"  # spaCy's `spans` are groups by name, and no list
    else:
        return None
    if len(others) > 1:
        message = f"any of {listed(others)} could be {one.kind.name.lower()}."
        raise InputError(message, f"Name one, as in {label}:{others[0]}.", file=label)
    return next(iter(others), None)


def _called(table: Header, names: Sequence[str]) -> list[str]:
    return [column for column in table.columns if column.strip().lower() in names]


def _may_be(table: Header, one: Wanted, column: str, named_so: bool = False) -> bool:
    if table.columns.count(column) > 1:
        return True  # and is then refused for that
    try:
        if one.kind in TAGS and table.options.spans and _holds(table, one, column) is Holding.SPANS:
            return True
        depth, element = _shape(table, one, column)
    except InputError:
        return True  # a damaged column is reported, not passed over
    if named_so:  # `ner` is a name for tags too, but no usual one
        return depth < 2 and bool(pa.types.is_null(element))
    grouped = one.kind not in _PER_SEQUENCE and bool(group_keys(table, required=False))
    return _fits(one.kind, depth, element) or (grouped and _fits(one.kind, depth + 1, element))


def _holds(table: Header, one: Wanted, column: str) -> Holding | None:
    """None where it has only empty lists and nulls."""
    if table.holds_spans(column):
        return Holding.SPANS
    depth, element = _shape(table, one, column)
    named_so = column.strip().lower() in SPAN_NAMES
    if pa.types.is_null(element) and depth < 2:
        return Holding.SPANS if named_so else None
    meant = named_so or one.kind is Kind.GOLD or one.holding is Holding.SPANS
    return Holding.SPANS if meant and _may_be_triples(depth, element) else Holding.TAGS


def _holding(table: Header, found: dict[Wanted, str | None]) -> dict[str, Holding]:
    chunks = {one: column for one, column in found.items() if one.kind in TAGS and column is not None}
    if not table.options.spans:
        return {one.role: Holding.TAGS for one in chunks}
    holding = {one.role: own for one, column in chunks.items() if (own := _holds(table, one, column))}
    untyped = [one for one, column in chunks.items() if not table.holds_spans(column)]
    triples = [one for one in untyped if _may_be_triples(*_shape(table, one, chunks[one]))]
    if any(holding.get(one.role) is Holding.SPANS for one in triples):
        holding |= {one.role: Holding.SPANS for one in triples}
    for one, column in chunks.items():
        if one.holding and (own := holding.get(one.role)) and own is not one.holding:
            message = f"column {column!r} holds {own.name.lower()}, unlike the other shards."
            raise InputError(message, "Do they belong together?", file=table.file.label)
    return holding


def _warn_of_empty(table: Header, empty: list[str], found: dict[Wanted, str | None]) -> None:
    """An annotation tool may export a `label` that nobody filled, beside the `entities`."""
    unread = [column for column in _called(table, SPAN_NAMES) if column not in found.values()] if empty else []
    if unread:
        label = table.file.label
        warn(f"{label}: column {empty[0]!r} is read, and is empty. Is {label}:{unread[0]} meant?")


def _warn_of_rival(table: Header, predicted: list[str | None], found: dict[Wanted, str | None]) -> None:
    """A script may add its output to the rows of gold, whose `entities` would then score 100."""
    if not (read := [column for column in _called(table, SPAN_NAMES) if column in predicted]):
        return
    label = table.file.label
    for column in table.columns:
        if column not in found.values() and column.strip().lower() not in USUAL_KINDS and _typed_spans(table, column):
            warn(
                f"{label}: column {read[0]!r} is read as the predictions, but {column!r} holds spans too. "
                f"Name the one that is meant, as in {label}:{column}."
            )


def _typed_spans(table: Header, column: str) -> bool:
    """Unlike spaCy's sentences and groups, or relations."""
    if table.columns.count(column) > 1 or not table.holds_spans(column):
        return False
    try:
        depth, element = nesting(table.type_of(column, True))
    except InputError:  # no one type holds JSON's triples
        return True
    if not pa.types.is_struct(element):
        return True
    parts = keys_by_part(key.name for key in element).keys()
    by_type = depth == 0 and any(is_text(nesting(key.type)[1]) for key in element)
    return by_type or ("type" in parts and bool(parts & {"start", "text", "word"}))


def _may_be_triples(depth: int, element: Any) -> bool:
    """Whose types are ids. They may also be logits."""
    return depth == 2 and bool(pa.types.is_integer(element))


def _reads_spans(one: Wanted, holding: dict[str, Holding]) -> bool:
    if one.kind not in TAGS or not (one.required or one.role in holding):
        return False
    beside_spans = Holding.SPANS if Holding.SPANS in holding.values() else None
    return (holding.get(one.role) or one.holding or beside_spans) is Holding.SPANS


def _span_parts(table: Header, wanted: Sequence[Wanted]) -> list[str]:
    """The columns of a table with a row per span; none if it is no such table."""
    chunks, parts = [one for one in wanted if one.kind in TAGS], keys_by_part(table.columns)
    if not table.options.spans or not chunks or not parts.keys() >= {"start", "end", "type"}:
        return []
    if any(one.name is not None for one in chunks) or group_keys(table, required=False):
        return []
    if any(nesting(table.type_of(column, True))[0] for column in parts["start"]):
        return []
    if table.rows != 0 and any(_fitting(table, one) for one in chunks):
        return []
    return [column for columns in parts.values() for column in columns]


def _row_choice(table: Header, wanted: Sequence[Wanted], parts: list[str]) -> Choice:
    label = table.file.label
    chunks = [one for one in wanted if one.kind in TAGS]
    refuse_one_for_both(label, dict.fromkeys(chunks, ""))
    fields = [one for one in wanted if one.kind is Kind.FIELD]
    found = {one: find_name(label, table.columns, one.name, None, required=False) for one in fields}
    roles = {one: column for one, column in found.items() if column is not None}
    ids = [column for one, column in roles.items() if one.role == "id"]
    key = ids[0] if ids else find_name(label, table.columns, "sequence", None, required=False)
    if key is not None:  # only reading needs it: a plan is made before --id is asked for
        roles[Wanted("key", Kind.FIELD, key)] = key
    return Choice(roles, [], None, {one.role: Holding.SPAN_ROWS for one in chunks}, dict.fromkeys(chunks), parts)


def _misfit(table: Header, one: Wanted, column: str, grouped: bool) -> InputError:
    label, (depth, element) = table.file.label, _shape(table, one, column)
    hint = f"Name another column, as in {label}:NAME."
    if not grouped and _fits(one.kind, depth + 1, element):
        hint = "If each row is a token, give --group-by with the column that tells the sequences apart."
        if one.kind in TAGS and table.options.spans and is_text(element):
            hint += " If each is a model's reply, parse it, and write the list itself."
    elif pa.types.is_struct(element) or depth > 1:
        hint += records_hint(label)
    expected = cells.EXPECTED[one.kind] + " or of spans" * (one.kind in TAGS and table.options.spans)
    found = described(table.type_of(column, one.kind in TAGS))
    return InputError(f"column {column!r} holds {found}, not {expected} for each sequence.", hint, file=label)


def _fits(kind: Kind, depth: int, element: Any) -> bool:
    """Whether values nested so deep can be one sequence's worth of `kind`."""
    return depth >= 0 and cells.fits(kind, element, depth)


def _shape(table: Header, wanted: Wanted, column: str) -> tuple[int, Any]:
    try:
        return nesting(table.type_of(column, wanted.kind in (*TAGS, *_ILLUSTRATING) or wanted.role == ORDER))
    except InputError:
        if _dispensable(wanted):
            return -2, pa.null()
        raise


def _is_vector(depth: int, element: Any) -> bool:
    return depth == 1 and bool(pa.types.is_floating(element))
