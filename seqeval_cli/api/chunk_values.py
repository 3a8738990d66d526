"""A caller's chunks, which may be tags or spans, and the tokens and texts that go with them."""

import re
from collections.abc import Container, Iterator, Mapping
from dataclasses import replace
from numbers import Integral

from seqeval_cli.api import fields_from
from seqeval_cli.api.values import Values, as_arrow, as_list, is_list, token_source
from seqeval_cli.commands.request import span_style
from seqeval_cli.errors import InputError
from seqeval_cli.files.pieces import SpanStyle, parse_hint
from seqeval_cli.files.sources import Source
from seqeval_cli.options.chunks import ChunkOptions
from seqeval_cli.sequences import Sequences


def chunk_sources(
    sides: Mapping[str, Values],
    *,
    flat: bool = False,
    scores: Container[str] = (),
    expect_spans: bool = False,
    carry: bool = False,
    keywords: Mapping[str, Values],
) -> dict[str, Source]:
    """Make a source of each argument, by its name. Those in `scores` are predictions, and may be logits.

    Empty lists alone are spans if another side is, or if the caller has reason to `expect_spans`. With `carry`, spans
    keep their other keys. The call's `keywords` say how spans are read.
    """
    sides = {name: _repeatable(values) for name, values in sides.items()}
    rows = {name: as_list(values) for name, values in sides.items() if is_list(values)}
    forms = {name: _form(keywords, name in scores, own) for name, own in rows.items()}
    found = {name: bool(forms[name]) or _are_spans(name, own) for name, own in rows.items()}
    undecided = expect_spans or any(found.values())

    def source(name: str, values: Values) -> Source:
        if name in found and (undecided if found[name] is None else found[name]):
            predicted = name in scores or (name == "source" and keywords.get("locate") is not None)
            return _span_source(name, rows[name], carry, _style(keywords, predicted), forms[name])
        if not flat and _are_replies(rows.get(name, []), keywords):
            raise InputError(f"{name} has one string for each sequence, and no tags or spans.", parse_hint())
        # A data set's column may have the names of its ids.
        values = values if hasattr(values, "features") else rows.get(name, values)
        return token_source(name, values, flat=flat, scores=name in scores)

    return {name: source(name, values) for name, values in sides.items()}


def _are_strings(rows: list[Values]) -> bool:
    return isinstance(next((row for row in rows if row is not None and not isinstance(row, float)), None), str)


def _are_replies(rows: list[Values], keywords: Mapping[str, Values]) -> bool:
    """Tell replies from a flat list of tags, which have white space or JSON's brackets only after a prefix."""
    if not _are_strings(rows) or any(keywords.get(name) is not None for name in ("lengths", "scheme")):
        return False
    first = (row.strip() for row in rows[:100] if isinstance(row, str))
    return not keywords.get("suffix") and any(map(re.compile(r'(?![A-Z][-_]).*?[\s{"]', re.DOTALL).match, first))


def _form(keywords: Mapping[str, Values], predicted: bool, rows: list[Values]) -> str | None:
    """Give the form in which a side is parsed, if it is."""
    form = (predicted and keywords.get("pred_parse")) or keywords.get("parse")
    if form is None or not (_are_strings(rows) or all(row is None for row in rows)):
        return None
    return ChunkOptions(parse=form).parse


def _repeatable(values: Values) -> Values:
    values = list(values) if isinstance(values, Iterator) else values
    if isinstance(values, list | tuple) and any(issubclass(kind, Iterator) for kind in set(map(type, values))):
        return [list(row) if isinstance(row, Iterator) else row for row in values]
    return values


def _are_spans(name: str, rows: list[Values]) -> bool | None:
    """Judge by the first row that has anything in it, or give None."""
    for row in rows:
        if _is_one_span(row):
            raise InputError(f"{name} is one list of spans.", "Give a list for each sequence, as in [[(0, 3, 'PER')]].")
        if isinstance(row, Mapping) or _training_text(row) is not None:
            return True
        if row is not None and not is_list(row) and not getattr(row, "shape", ()):
            return False
        for first in () if row is None else row:
            if not isinstance(first, list | tuple | Mapping) and getattr(first, "dtype", None) != "O":
                return False  # tags need no pyarrow
            from seqeval_cli.files.formats.spans.values import look_like_spans

            # Three whole numbers are a span whose type is an id if they are a tuple, and logits if they are a list.
            numbered = isinstance(first, tuple) and len(first) == 3 and all(isinstance(one, Integral) for one in first)
            return numbered or bool(look_like_spans([[first]]))
    return None


def _is_one_span(row: Values) -> bool:
    if isinstance(row, list | tuple) or getattr(row, "dtype", None) == "O":
        return {isinstance(part, str) for part in row} == {True, False} and not isinstance(row[0], str)
    if not isinstance(row, Mapping):
        return False
    from seqeval_cli.files.formats.spans.forms import is_one_span

    return "entities" not in row and is_one_span(row, SpanStyle())


def _training_text(row: Values) -> str | None:
    """Give the text of spaCy's `(text, {"entities": [...]})`, and None for any other row."""
    is_pair = isinstance(row, list | tuple) and len(row) == 2 and isinstance(row[1], Mapping)
    return row[0] if is_pair and isinstance(row[0], str) else None


def _is_task(row: Values) -> bool:
    """Tell whether a row is a task of Label Studio's full export."""
    has_data = isinstance(row, Mapping) and isinstance(row.get("data"), Mapping)
    return has_data and ("annotations" in row or "predictions" in row)


def _own_text(row: Values) -> Values:
    return row["data"].get("text") if _is_task(row) else _training_text(row)


def with_own_texts(keywords: Mapping[str, Values], *sides: Values) -> Mapping[str, Values]:
    """Where no texts are given, take them from a side that is spaCy's training pairs or Label Studio's tasks."""
    for rows in sides if keywords.get("text") is None else ():
        if isinstance(rows, list | tuple) and rows and _own_text(rows[0]) is not None:
            return {**keywords, "text": list(map(_own_text, rows))}
    return keywords


def _style(keywords: Mapping[str, Values], predicted: bool) -> SpanStyle:
    given = ChunkOptions(**fields_from(ChunkOptions, {name: keywords.get(name) for name in ("key", "type_first")}))
    unit = (predicted and keywords.get("pred_offsets")) or keywords.get("offsets")
    return span_style(given.key, given.type_first)._replace(
        links=bool(keywords.get("links")) or str(keywords.get("match")).lower() == "link",
        predicted=predicted,
        strings_only=str(unit).lower() == "none" and unit is not None,
        whole=True,
    )


def _span_source(name: str, rows: list[Values], carry: bool, style: SpanStyle, form: str | None) -> Source:
    from seqeval_cli.files.formats.spans.values import spans_of

    if rows and _is_task(rows[0]):
        style = style._replace(annotations=True, predicted=style.predicted and name != "source")
        rows = [row.get("predictions" if style.predicted else "annotations") if _is_task(row) else row for row in rows]
    try:
        if form:
            from seqeval_cli.files.formats.replies import replies_of

            # These may be one batch of an untrained model, whose odd keys must not end its training.
            return Source(name, values=replies_of(rows, form, style._replace(whole=False), carry))
        lists = spans_of(rows, carry, style)
    except InputError as error:
        error.file = name
        raise
    if style.annotations and not style.predicted:
        return Source(name, values=replace(lists, lacking=None), skipped=lists.lacking)
    return Source(name, values=lists)


def tokens_source(name: str, tokens: Values) -> Source:
    """Make a source of a list of strings for each sequence."""
    import pyarrow as pa

    column = as_arrow(name, [as_list(row) if hasattr(row, "shape") else row for row in one_each(name, tokens)])
    if column.null_count or column.type not in (pa.list_(pa.string()), pa.list_(pa.null())):
        raise InputError(f"{name} must have a list of strings for each sequence.", "Whole strings go in text=.")
    return Source(name, values=column.cast(pa.list_(pa.string())))


def with_tokens(source: Source, tokens: Source) -> Source | None:
    """Put lists of tags beside their own tokens, as in a table. Give None for other input."""
    fits = isinstance(source.values, Sequences) and len(source.values) == len(tokens.values)
    return replace(source, tokens=tokens.values) if fits else None


def text_source(name: str, text: Values) -> Source:
    """Make a source of a string for each sequence, which is None where it is unknown."""
    import pyarrow as pa

    if (column := as_arrow(name, one_each(name, text))).type not in (pa.string(), pa.null()):
        raise InputError(f"{name} must have a string for each sequence.", "Lists of strings go in tokens=.")
    return Source(name, values=column.cast(pa.string()))


def one_each(name: str, values: Values) -> list[Values]:
    if isinstance(values, str | bytes | Mapping) or not hasattr(values, "__iter__"):
        raise InputError(f"{name} is of type {type(values).__name__}.", "Give a list, with an entry for each sequence.")
    return as_list(values)
