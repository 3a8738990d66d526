"""Find the spans amid a reply's prose, be they JSON or a Python literal. Nothing is repaired or run."""

import ast
import json
import re
import threading
from collections.abc import Iterator
from contextlib import suppress

import msgspec

from seqeval_cli.files.formats.replies.reply import MAX_DEPTH, Unparsed, too_deep
from seqeval_cli.files.formats.span_forms import Items
from seqeval_cli.files.formats.span_values import as_spans
from seqeval_cli.files.pieces import SpanStyle

FENCE = "```"

_OPENING = re.compile(r"[\[{]|```")
# A quote opens a string only where a value may start, so that an apostrophe in bracketed prose opens none.
_STRUCTURE = re.compile(r"""([\[{])|([\]}])|(```)|(?<=[\[{(,:])\s*+(?:"(?:[^"\\\n]|\\.)*+"|'(?:[^'\\\n]|\\.)*+')""")
# Python's parser recurses on chains of operators, calls and subscripts, and warns of unknown escapes. It gets none.
_ESCAPE = r"""\\[\\'"abfnrtvxuUN0-3]"""
_ATOM = rf""""(?:[^"\\\n]|{_ESCAPE})*+"|'(?:[^'\\\n]|{_ESCAPE})*+'|-?[\d.]++(?:[eE][-+]?\d++)?|True|False|None"""
_PLAIN_LITERAL = re.compile(rf"(?:[\s\[{{(,:]|(?:{_ATOM}|[\]}})])(?=\s*+(?:[,:\]}})]|\Z)))*+")
_PARSING = threading.Lock()  # Python 3.11's parser keeps one count of its depth for all threads


_Scalar = str | int | float | bool | None
_Item = _Scalar | list[_Scalar] | dict[str, _Scalar]
# No deeper than the usual forms are, so what it accepts needs no scan.
_decode_usual = msgspec.json.Decoder(list[_Item] | dict[str, _Scalar | list[_Item]]).decode


def first_spans(style: SpanStyle, answer: str) -> Items:
    """Give the items of the first outermost value that is in a form of spans."""
    parts = answer.split(FENCE, 2)
    try:  # most answers, or their fences, hold nothing else
        spans = as_spans(_decode_usual(parts[1].removeprefix("json") if len(parts) > 1 else answer), style)
    except msgspec.DecodeError:
        spans = None
    if spans is not None and not (len(parts) > 1 and parts[0].lstrip().startswith(("[", "{"))):
        return spans
    for value in _outermost_values(answer):
        if (spans := as_spans(value, style)) is not None:
            return spans
    raise Unparsed("has no JSON in a form of spans")


def _outermost_values(answer: str) -> Iterator[object]:
    """Give each outermost array or object of the first code fence, or else of the whole answer."""
    fenced = answer.partition(FENCE)[2]
    text, at = fenced if fenced.strip() else answer, 0  # a prompt may have opened the fence that an answer closes
    if text is fenced and answer.lstrip().startswith(("[", "{")):
        with suppress(ValueError, RecursionError):
            json.loads(answer)
            text = answer  # its backticks are inside strings
    while (opening := _OPENING.search(text, at)) and opening[0] != FENCE:
        at = _end_of_bracket(text, opening.start())
        yield _value(text[opening.start() : at])


def _end_of_bracket(text: str, start: int) -> int:
    depth = 0
    for found in _STRUCTURE.finditer(text, start):
        if found.lastindex == 1 and (depth := depth + 1) > MAX_DEPTH:
            raise too_deep()
        if found.lastindex == 2 and not (depth := depth - 1):
            return found.end()
        if found.lastindex == 3:
            break
    raise Unparsed("has a bracket that never closes")


def _value(text: str) -> object:
    """Decode JSON or a Python literal, or give None."""
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        if not _PLAIN_LITERAL.fullmatch(text):
            return None
    try:
        with _PARSING:
            return ast.literal_eval(text)
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        return None
