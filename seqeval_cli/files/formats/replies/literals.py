"""Find the spans amid a reply's prose, be they JSON or a Python literal. Nothing is repaired or run."""

import ast
import json
import re
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import chain
from operator import attrgetter

import msgspec
import numpy as np
import pyarrow as pa

from seqeval_cli.files.formats.replies.reply import MAX_DEPTH, Unparsed, too_deep
from seqeval_cli.files.formats.spans import is_span_key
from seqeval_cli.files.formats.spans.forms import Items
from seqeval_cli.files.formats.spans.values import as_spans
from seqeval_cli.files.pieces import SpanStyle
from seqeval_cli.sequences import offsets_of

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
_decode_shallow = msgspec.json.Decoder(list[_Item] | dict[str, _Scalar | list[_Item]]).decode


class JsonReader:
    """Reads one batch of replies. Most list objects with the same few keys, for which it makes no dictionaries."""

    def __init__(self, style: SpanStyle) -> None:
        self._style = style
        self._keys: list[str] | None = None  # those of the batch's first object
        self._decode_alike: Callable[[str], Items] | None = None

    def first_spans(self, answer: str) -> Items:
        """Give the items of the first outermost value that is in a form of spans."""
        parts = answer.split(FENCE, 2)
        # Most answers, or their fences, hold nothing else. Backticks after a bracket may be inside a string.
        if len(parts) == 1 or ("[" not in parts[0] and "{" not in parts[0]):
            body = parts[1].removeprefix("json") if len(parts) > 1 else answer
            try:
                if self._decode_alike:
                    return self._decode_alike(body)
            except msgspec.DecodeError:
                pass
            with suppress(msgspec.DecodeError):
                if (spans := as_spans(_decode_shallow(body), self._style)) is not None:
                    return self._learnt_from(spans, body) if spans and self._keys is None else spans
        for value in _outermost_values(answer):
            if (spans := as_spans(value, self._style)) is not None:
                return spans
        raise Unparsed("has no JSON in a form of spans")

    def _learnt_from(self, spans: Items, body: str) -> Items:
        first = spans[0] if isinstance(spans[0], dict) else {}
        self._keys = [key for key in first if key.isidentifier() and is_span_key(key, self._style)]
        if self._keys and len(self._keys) == len(first):
            fields = [(key, str) for key in self._keys]
            item = msgspec.defstruct("Item", fields, forbid_unknown_fields=True, gc=False)
            decode = msgspec.json.Decoder(list[item]).decode  # type: ignore[valid-type]
            with suppress(msgspec.DecodeError):
                spans, self._decode_alike = decode(body), decode
        return spans

    def column(self, cells: list[Items | None]) -> "pa.Array | list[Items | None]":
        """Lay out what `first_spans` gave, as `spans_of` takes it."""
        if not (self._decode_alike and self._keys):
            return cells
        items = list(chain.from_iterable(filter(None, cells)))
        if len(set(map(type, items))) > 1:
            return [msgspec.to_builtins(own) if own and isinstance(own[0], msgspec.Struct) else own for own in cells]
        values = [pa.array(list(map(attrgetter(key), items)), pa.string()) for key in self._keys]
        offsets = offsets_of(np.array([len(own) if own else 0 for own in cells], np.int64))
        return pa.LargeListArray.from_arrays(offsets, pa.StructArray.from_arrays(values, self._keys))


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
