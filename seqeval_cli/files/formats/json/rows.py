"""Rows of JSON that are written again before they are parsed, so that every column is a key of an object.

A row may be a list in place of an object, and a name with dots may ask for a value that lies deeper.
"""

import contextlib
import json
import re
from collections.abc import Sequence

from seqeval_cli.files.formats.spans import ENTITY, PLAIN, keys_by_part
from seqeval_cli.files.formats.spans.forms import is_one_span

_STRING = rb'"(?:[^"\\]|\\.)*+"'
_PAIR = re.compile(rb"\[(\s*%s\s*),(\s*)\{" % _STRING)  # spaCy's [text, {"entities": [...]}]
_ITEM = re.compile(rb"\[\s*(\]|\[\s*([-0-9]|%s\s*,\s*[^\s{]))" % _STRING)  # no span, a triple or a pair


def starts_with_row(text: bytes, by_lines: bool) -> bool:
    """Tell whether the list that a file starts with is its first row, rather than the array of all its rows.

    A list that is alone in its file is a row only if the file's name promises a row on each line, `by_lines`.
    """
    line, _, rest = text.lstrip().partition(b"\n")
    if _PAIR.match(line) or (line.rstrip().endswith(b"]") and rest.lstrip().startswith(b"[")):
        return True
    return by_lines and not rest.strip() and bool(_ITEM.match(line) or _starts_with_span(line))


def _starts_with_span(line: bytes) -> bool:
    try:
        first, _ = json.JSONDecoder().raw_decode(line[1:].decode().lstrip())
    except (ValueError, RecursionError):
        return False
    if not isinstance(first, dict) or "sequence" in first:
        return False
    if len(first) == 1:  # {"Ann": "PER"}
        return all(isinstance(value, str) and not key.islower() for key, value in first.items())
    parts = keys_by_part(first).keys()
    if "type" not in parts and ENTITY not in first:
        return False
    flat = not any(isinstance(value, list) for value in first.values())
    return "start" in parts or (flat and is_one_span(first, PLAIN))


def as_object(row: bytes) -> bytes:
    """Make an object of a row that is a list, on the same lines. White space may follow the row."""
    if not row.startswith(b"["):
        return row
    end = row.rindex(b"]")
    if pair := _PAIR.match(row):
        rest = row[pair.end() : end]
        comma = b"" if rest.lstrip().startswith(b"}") else b","
        return b'{"text":' + pair[1] + comma + pair[2] + rest + row[end + 1 :]
    return b'{"spans":' + row[: end + 1] + b"}" + row[end + 1 :]


def with_paths(row: bytes, paths: Sequence[str]) -> bytes:
    """Give an object a key for each of these names whose dots lead to a value in it."""
    members, added = _members(row), b""
    for path in paths:
        *parents, last = path.split(".")
        inner = members
        for key in parents:
            inner = _members(inner.get(key, b""))
        if path not in members and last in inner:
            added += b",%s:%s" % (json.dumps(path).encode(), inner[last].replace(b"\n", b" "))
    end = row.rfind(b"}")
    return row[:end] + added + row[end:] if added else row


def _members(text: bytes) -> dict[str, bytes]:
    """Split an object into its keys and the JSON of their values. Anything else has none."""
    import msgspec

    if not text.startswith(b"{"):
        return {}
    with contextlib.suppress(msgspec.DecodeError, RecursionError):
        return {key: bytes(cell) for key, cell in msgspec.json.decode(text, type=dict[str, msgspec.Raw]).items()}
    with contextlib.suppress(ValueError, RecursionError):  # Python's parser takes NaN
        return {key: json.dumps(value).encode() for key, value in json.loads(text).items()}
    return {}  # parsing the row will say what is wrong with it
