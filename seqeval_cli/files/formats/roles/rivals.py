"""The doubt `column` in a table: the column that is read has a rival, or has nothing in it."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

import pyarrow as pa

from seqeval_cli.doubts import doubt
from seqeval_cli.errors import InputError, warn
from seqeval_cli.files.formats.columns import is_list, is_text, nesting
from seqeval_cli.files.formats.spans import is_span_key, keys_by_part
from seqeval_cli.files.formats.table import Table
from seqeval_cli.files.pieces import REPLY_NAMES, SPAN_NAMES, USUAL_NAMES, Holding, Kind, Wanted, parse_hint

_ENOUGH_STRINGS = 100  # of a column, to tell whether they come from the text


def doubt_rivals(table: Table, wanted: Sequence[Wanted], predicted: str, source: str) -> None:
    """Stop if a shard has an unread column that may be the predictions, which are taken from the column `predicted`.

    A script may add its output to the rows of gold, whose `entities` would then score 100.
    """
    for column in _unread(table, wanted):
        cure = f"Name the one to read, as {source}:{column} or {source}:{predicted}."
        if column.strip().lower() in (*REPLY_NAMES, *USUAL_NAMES[Kind.PRED]) and _has_strings(table, column):
            reason, cure = "may be meant, by its name", f"{cure} {parse_hint()}"
        elif column.strip().lower().startswith("pred"):
            reason = "may be meant, by its name"
        elif _has_spans(table, column) or _has_typed_strings(table, column, predicted) or _quotes_text(table, column):
            reason = "holds spans too"
        else:
            continue
        doubt(
            "column",
            f"column {predicted!r} would be read as the predictions, but {column!r} {reason}.",
            cure,
            file=table.file.label,
        )


def doubt_empty(tables: Callable[[], Iterator[Table]], one: Wanted, wanted: Sequence[Wanted], source: str) -> None:
    """Stop if a role's column, in which no shard has a span, is null throughout or stands beside spaCy's groups."""
    column = str(one.column)
    if not any(_has_values(table, column) for table in tables()):
        cure = f"Did the step that fills it run? A row without chunks has []. To read another, give {source}:NAME."
        doubt("column", f"column {column!r} is null in every row.", cure, file=source)
        return
    if one.name is not None:
        return
    beside = None
    for table in tables():
        table.look_further()
        for other in _unread(table, wanted):
            if other.strip().lower() not in SPAN_NAMES:
                continue
            if group := _span_group(table, other):
                finding = f"column {column!r} would be read, and is empty, but {other!r} has spaCy's groups of spans."
                doubt("column", finding, f"Name the group to read, as in {source}:{other}.{group}.", file=source)
                return
            beside = beside or other
    if beside and column.strip().lower() not in SPAN_NAMES:  # a tool may export a `label` that nobody filled
        warn(f"{source}: column {column!r} is read, and is empty. Is {source}:{beside} meant?")


def _unread(table: Table, wanted: Sequence[Wanted]) -> list[str]:
    names = (*(one.column or one.name for one in wanted), *table.options.names)
    read = {name.strip().lower() for name in names if name}
    return [column for column in table.columns if column.strip().lower() not in read and not table.is_key(column)]


def _has_strings(table: Table, column: str) -> bool:
    with suppress(InputError):
        depth, element = nesting(table.type_of(column, True))
        return depth == 0 and is_text(element)
    return False


def _has_values(table: Table, column: str) -> bool:
    if column not in table.columns and not (table.look_further() and column in table.columns):
        return False
    batches = table.span_batches([column], [column], tags=(), text=(), skip=0)
    return any(batch[column].null_count < len(batch) for batch in batches)


def _span_group(table: Table, column: str) -> str | None:
    """Name a group of spans in a column such as spaCy's `spans`, if it has one."""
    with suppress(InputError):
        if pa.types.is_struct(kind := table.type_of(column, True)):
            groups = (group for group in kind if is_list(group.type) and pa.types.is_struct(group.type.value_type))
            return next((str(group.name) for group in groups), None)
    return None


def _has_spans(table: Table, column: str) -> bool:
    """Tell whether a column has some spans with types, unlike spaCy's sentences and groups, or relations."""
    if table.columns.count(column) > 1 or not table.holds_spans(column):
        return False
    style, (depth, element) = table.options.style, nesting(table.rough_type(column))
    keys = list(element) if pa.types.is_struct(element) else []
    parts = keys_by_part((key.name for key in keys), style).keys()
    by_keys = "type" in parts and len(parts - {"end", "score", "link"}) > 1
    # A row's metadata would pass for {"Ann": "PER"} or {"PER": ["Ann"]}.
    if keys and not (by_keys or (depth and any(is_span_key(key.name, style) for key in keys))):
        return False
    try:
        return any(_types_in(table, column))
    except InputError:
        return by_keys  # spans with a fault are spans still


def _has_typed_strings(table: Table, column: str, predicted: str) -> bool:
    """Tell strings with types from a row's metadata, by their having types that the column `predicted` has too."""
    if table.columns.count(column) > 1 or not table.holds_spans(column):
        return False
    with suppress(InputError):  # the first batch with spans will do, since metadata may have countless values
        own = next(filter(None, _types_in(table, column)), ())
        return bool(own) and not set(own).isdisjoint(next(filter(None, _types_in(table, predicted)), ()))
    return False


def _quotes_text(table: Table, column: str) -> bool:
    """Tell {"PER": ["Ann"]} from a row's metadata, by most of its first strings standing as words in their text."""
    if table.columns.count(column) > 1 or not table.holds_spans(column):
        return False
    if not pa.types.is_struct(kind := table.rough_type(column)) or not any(is_list(key.type) for key in kind):
        return False
    wanted = [
        Wanted("rival", Kind.PRED, column, holding=Holding.SPANS),
        Wanted("text", Kind.TEXT, table.options.text_column, required=False),
        Wanted("tokens", Kind.TOKENS, required=False),
    ]
    with suppress(InputError):
        for piece in table.pieces(wanted):
            lists, texts = piece.spans["rival"], piece.fields.get("text", piece.fields.get("tokens"))
            if texts is None or (strings := lists.spans.strings) is None or not len(strings):
                continue
            rows = lists.offsets.searchsorted(range(min(len(strings), _ENOUGH_STRINGS)), side="right") - 1
            found = list(map(_stands_in, strings[: len(rows)].to_pylist(), texts.take(rows).to_pylist()))
            return 2 * sum(found) > len(found)
    return False


def _stands_in(string: str | None, text: str | list[str | None] | None) -> bool:
    text = text if isinstance(text, str) else " ".join(filter(None, text or ()))
    return bool(string and re.search(rf"(?ai)(?<!\w){re.escape(string)}(?!\w)", text))


def _types_in(table: Table, column: str) -> Iterator[tuple[str, ...]]:
    """Read a column as predicted spans, and give each batch's types."""
    pieces = table.pieces([Wanted("rival", Kind.PRED, column, holding=Holding.SPANS)])
    return (piece.spans["rival"].spans.names for piece in pieces)
