"""Read a side that has one string for each sequence: a model's reply, or marked-up text.

A reply is untrusted text. One that cannot be read predicts nothing and is counted, but in gold it is an error.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np
import pyarrow as pa

from seqeval_cli.files.formats.columns import UNNAMED, Place, to_text
from seqeval_cli.files.formats.replies.reply import Unparsed, answer_of
from seqeval_cli.files.formats.spans import SPAN_HINT
from seqeval_cli.files.formats.spans.values import spans_of
from seqeval_cli.files.pieces import SpanStyle
from seqeval_cli.sequences import SpanLists, Spans, offsets_of

Parsed = TypeVar("Parsed")


def decode_replies(cells: pa.Array, form: str, place: Place, style: SpanStyle, carry: bool = False) -> SpanLists:
    """Parse a string for each sequence. With `carry`, the spans of JSON keep their other keys."""
    if pa.types.is_nested(cells.type) and cells.null_count < len(cells):
        raise place.error(None, "holds lists or objects here, and strings in other shards.", "Do they belong together?")
    column = pa.nulls(len(cells), pa.string()) if cells.null_count == len(cells) else to_text(cells, place)
    replies = column.to_numpy(zero_copy_only=False).tolist()
    lists, parts = _json(replies, place, style, carry) if form == "json" else _marked_up(replies, form, place, style)
    columns = [column.cast(pa.large_string()), *(pa.array(part, pa.large_string()) for part in parts.values())]
    return replace(lists, lacking=None, replies=pa.StructArray.from_arrays(columns, ["reply", *parts]))


def replies_of(values: Sequence[object], form: str, style: SpanStyle, carry: bool) -> SpanLists:
    """Parse a Python caller's strings. None and pandas' NaN are null, and half a surrogate pair is a question mark."""
    strings = []
    for row, value in enumerate(values):
        if not isinstance(value, str) and value is not None and value == value:
            raise UNNAMED.error(row, f"holds {value!r:.60} among strings.", "Give a string or None for each sequence.")
        strings.append(value.encode(errors="replace") if isinstance(value, str) else None)
    return decode_replies(pa.array(strings, pa.large_string()), form, UNNAMED, style, carry)


def _each(
    parse: Callable[[str], Parsed], replies: Sequence[str | None], place: Place, style: SpanStyle, hint: str
) -> tuple[list[Parsed | None], list[str | None]]:
    """Parse each reply's answer, and say what is wrong with those that give None."""
    found: list[Parsed | None] = []
    failures: list[str | None] = [None] * len(replies)
    for reply in replies:
        try:
            found.append(parse(answer_of(reply)))
        except Unparsed as failure:
            if not style.predicted:
                shown = "" if reply is None else f": {reply[:80]!r}"
                message = f"is read as gold, and its string {failure}{shown}."
                raise place.error(len(found), message, hint) from None
            failures[len(found)] = str(failure)
            found.append(None)
    return found, failures


def _json(
    replies: Sequence[str | None], place: Place, style: SpanStyle, carry: bool
) -> tuple[SpanLists, dict[str, list[str | None]]]:
    from seqeval_cli.files.formats.replies.literals import JsonReader

    reader = JsonReader(style := style._replace(reply=True))
    cells, failures = _each(reader.first_spans, replies, place, style, SPAN_HINT)
    return spans_of(reader.column(cells), carry, style, place), {"failure": failures}


def _marked_up(
    replies: Sequence[str | None], form: str, place: Place, style: SpanStyle
) -> tuple[SpanLists, dict[str, list[str | None]]]:
    from seqeval_cli.files.formats.replies.markup import Chunk, unmarker

    unmark = unmarker(form)

    def parse(answer: str) -> tuple[str, list[Chunk]]:
        plain = unmark(answer)
        chunks = plain.whole_chunks(text := plain.text)
        if plain.flaw and not style.predicted:
            raise Unparsed(plain.flaw)
        return text, chunks

    found, failures = _each(parse, replies, place, style, "Only a prediction may be malformed.")
    rows = [(*chunk, text[chunk[0] : chunk[1]]) for text, chunks in filter(None, found) for chunk in chunks]
    starts, ends, types, strings = zip(*rows, strict=True) if rows else [()] * 4
    coded = pa.array(types, pa.string()).dictionary_encode()
    spans = Spans.of(
        tuple(coded.dictionary.to_pylist()),
        type=coded.indices.to_numpy(),
        start=np.array(starts, np.int64),
        end=np.array(ends, np.int64),
        string=pa.array(strings, pa.string()),
    )
    spans = spans.without("start", "end") if style.strings_only else spans
    offsets = offsets_of(np.array([len(one[1]) if one else 0 for one in found], np.int64))
    return SpanLists(spans, offsets, "chars"), {"failure": failures, "unmarked": [one and one[0] for one in found]}
