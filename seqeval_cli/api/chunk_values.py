"""A caller's chunks, which may be tags or spans, and the tokens and texts that go with them."""

from collections.abc import Container, Iterator, Mapping
from dataclasses import replace
from numbers import Integral

from seqeval_cli.api.values import Values, as_arrow, as_list, is_list, token_source
from seqeval_cli.errors import InputError
from seqeval_cli.files.sources import Source
from seqeval_cli.sequences import Sequences


def chunk_sources(
    sides: Mapping[str, Values],
    *,
    flat: bool = False,
    scores: Container[str] = (),
    expect_spans: bool = False,
    carry: bool = False,
) -> dict[str, Source]:
    """Make a source of each argument, by its name. Those in `scores` may be logits.

    Empty lists alone are spans if another side is, or if the caller has reason to `expect_spans`. With `carry`, spans
    keep their other keys.
    """
    sides = {name: _repeatable(values) for name, values in sides.items()}
    rows = {name: as_list(values) for name, values in sides.items() if is_list(values)}
    found = {name: _are_spans(name, own) for name, own in rows.items()}
    undecided = expect_spans or any(found.values())

    def source(name: str, values: Values) -> Source:
        if name in found and (undecided if found[name] is None else found[name]):
            return _span_source(name, rows[name], carry)
        # A data set's column may have the names of its ids.
        values = values if hasattr(values, "features") else rows.get(name, values)
        return token_source(name, values, flat=flat, scores=name in scores)

    return {name: source(name, values) for name, values in sides.items()}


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
        if isinstance(row, Mapping):
            return True
        if row is not None and not is_list(row) and not getattr(row, "shape", ()):
            return False
        for first in () if row is None else row:
            if not isinstance(first, list | tuple | Mapping) and getattr(first, "dtype", None) != "O":
                return False  # tags need no pyarrow
            from seqeval_cli.files.formats.span_values import look_like_spans

            # Three whole numbers are a span whose type is an id if they are a tuple, and logits if they are a list.
            numbered = isinstance(first, tuple) and len(first) == 3 and all(isinstance(one, Integral) for one in first)
            return numbered or bool(look_like_spans([[first]]))
    return None


def _is_one_span(row: Values) -> bool:
    if isinstance(row, list | tuple) or getattr(row, "dtype", None) == "O":
        return {isinstance(part, str) for part in row} == {True, False} and not isinstance(row[0], str)
    return isinstance(row, Mapping) and any(isinstance(part, str) for part in row.values())


def _span_source(name: str, rows: list[Values], carry: bool) -> Source:
    from seqeval_cli.files.formats.span_values import spans_of

    try:
        return Source(name, values=spans_of(rows, carry))
    except InputError as error:
        error.file = name
        raise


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
