"""Text whose chunks are marked with XML elements, with brackets, or as a user's pattern says.

Models leave elements open and write a bare & or <, which an XML parser refuses or drops. So marks are found one by
one, in time that grows with the text, and the standard library reads their attributes and entities.
"""

import functools
import html
import re
from collections.abc import Callable, Iterator
from html.parser import HTMLParser
from itertools import accumulate
from typing import TypeAlias

from seqeval_cli.chunks.schemes import UNTYPED
from seqeval_cli.files.formats.replies.reply import MAX_DEPTH, too_deep

Chunk: TypeAlias = tuple[int, int, str]  # start, end and type


class Unmarked:
    """A reply less its marks, with the chunks that they marked. It is built from left to right."""

    def __init__(self) -> None:
        self.chunks: list[Chunk] = []
        self.flaw: str | None = None  # about the first mark that was passed over; it completes "The reply ..."
        self.length = 0
        self._parts: list[str] = []

    @property
    def text(self) -> str:
        return "".join(self._parts)

    def write(self, text: str) -> None:
        self._parts.append(text)
        self.length += len(text)

    def pass_over(self, mark: str, why: str) -> None:
        self.flaw = self.flaw or f"has the mark {mark[:60]!r}, which {why}"

    def whole_chunks(self, text: str) -> list[Chunk]:
        """List the chunks that have both a string and a type, in order, without white space at their edges."""
        if len(self.chunks) > MAX_DEPTH:
            steps = sorted(step for start, end, _ in self.chunks for step in ((start, 1), (end, -1)))
            if max(accumulate(step for _, step in steps)) > MAX_DEPTH:
                raise too_deep()
        whole = []
        for start, end, name in sorted(self.chunks):
            string = text[start:end]
            if not string.strip() or not name.strip():
                self.pass_over(name.strip() or string, "has no string" if name.strip() else "has no type")
            else:
                whole.append((end - len(string.lstrip()), start + len(string.rstrip()), name.strip()))
        return whole


def unmarker(form: str) -> Callable[[str], Unmarked]:
    """Give the function that takes the marks of this form off an answer."""
    return {"xml": _without_elements, "brackets": _without_brackets}.get(form) or functools.partial(
        _without_matches, _compiled(form)
    )


_TYPE_ATTRIBUTES = ("type", "label", "class")
_LAYOUT = frozenset({"html", "body", "p", "div", "span", "br", "b", "i", "answer"})
_XML = re.compile(
    r"""<(?P<closing>/)?(?P<name>[^\W\d][\w.:-]*+)
        (?P<attributes>(?:\s++[\w.:-]++\s*+=\s*+(?:"[^"<]*+"|'[^'<]*+'|[^\s<>"']++))*+)\s*+(?P<empty>/)?>
      | (?P<entity>&\#?\w{1,32};)
      | <!\[CDATA\[(?P<data>[^<\]]*+)\]\]>
      | <[!?][^<>]*+>""",
    re.VERBOSE,
)


class _Attributes(HTMLParser):
    def __init__(self, written: str) -> None:
        super().__init__()
        self.values: dict[str, str | None] = {}
        self.feed(f"<a{written}>")

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self.values = dict(attrs)


@functools.lru_cache(256)
def _type_of(name: str, attributes: str) -> str | None:
    """Give the type of an element's chunk, or None if it only lays the text out."""
    values = _Attributes(attributes).values if attributes else {}
    return next((values[key] or "" for key in _TYPE_ATTRIBUTES if key in values), None if name in _LAYOUT else name)


def _without_elements(answer: str) -> Unmarked:
    plain, at = Unmarked(), 0
    opened: dict[str, list[tuple[int, str | None, str]]] = {}  # by name: each one's start, type and tag
    for found in _XML.finditer(answer):
        plain.write(answer[at : found.start()])
        at, name = found.end(), found["name"]
        if name is None:
            plain.write(html.unescape(found["entity"]) if found["entity"] else found["data"] or "")
            continue
        if not found["closing"]:
            opened.setdefault(name, []).append((plain.length, _type_of(name, found["attributes"]), found[0]))
        if not (found["closing"] or found["empty"]):
            continue
        if opened.get(name):
            start, chunk_type, _ = opened[name].pop()
            if chunk_type is not None:
                plain.chunks.append((start, plain.length, chunk_type))
        elif name not in _LAYOUT:
            plain.pass_over(found[0], "closes nothing")
    plain.write(answer[at:])
    for elements in opened.values():
        for _, chunk_type, tag in elements:
            if chunk_type is not None:
                plain.pass_over(tag, "is never closed")
    return plain


# Without a space before its colon a type is one word, so that [10:30] and [http://host] stay text.
_BRACKET = re.compile(
    r"\[(?:(?P<slot>[^\[\]:\n]*+(?<=\s)|[^\W\d][\w.-]*+(?!://)):\s*+)?|\](?:\((?P<link>[^()\[\]\n]*+)(?P<shut>\))?)?"
)


def _without_brackets(answer: str) -> Unmarked:
    plain = Unmarked()
    opened: list[re.Match[str]] = []
    marks: list[tuple[int, int, int, str | None]] = []  # its start and end, its chunk's number, and the type if it ends
    for found in _BRACKET.finditer(answer):
        if found[0][0] == "[":
            opened.append(found)
        elif opened:
            start, slot_end, slot = *opened[-1].span(), opened.pop()["slot"]
            if found["shut"]:
                marks += [(start, start + 1, start, None), (*found.span(), start, found["link"])]
            elif slot is not None:
                marks += [(start, slot_end, start, None), (found.start(), found.start() + 1, start, slot)]
            elif found["link"] is not None:
                plain.pass_over(found[0], "is never closed")
    for found in opened:
        if found["slot"] is not None:
            plain.pass_over(found[0], "is never closed")
            marks.append((*found.span(), found.start(), None))
    starts, at = {}, 0
    for start, end, number, chunk_type in sorted(marks):
        plain.write(answer[at:start])
        at = end
        if chunk_type is None:
            starts[number] = plain.length
        else:
            plain.chunks.append((starts[number], plain.length, chunk_type))
    plain.write(answer[at:])
    return plain


Matches: TypeAlias = Callable[[str], Iterator[re.Match[str]]]

# RE2's \w, \d and \s know only ASCII, and Python's all scripts.
_CLASSES = {"w": r"\pL\pN_", "d": r"\p{Nd}", "s": r"\t-\r\x1c-\x1f\x85\pZ"}
_PATTERN_PART = re.compile(r"\\.|\[\^?\]?(?:\\.|[^\]\\])*\]|\{,|.", re.DOTALL)


def _for_re2(pattern: str) -> str | None:
    """Spell a pattern so that RE2 reads it as Python does, or give None."""
    parts = []
    for part in _PATTERN_PART.findall(pattern):
        if part in (r"[\s\S]", r"[\S\s]"):
            part = "(?s:.)"
        elif part in (r"\b", r"\B", "$", "{,") or (part[0] == "[" and re.search(r"\\[WDS]|.\[:", part)):
            return None
        elif part[0] == "[":
            part = re.sub(r"\\(.)", lambda escape: _CLASSES.get(escape[1], escape[0]), part)
        elif part[0] == "\\" and part[1].lower() in _CLASSES:
            part = f"[{'^' * part[1].isupper()}{_CLASSES[part[1].lower()]}]"
        parts.append(part)
    return "".join(parts)


@functools.lru_cache(8)
def _compiled(pattern: str) -> Matches:
    """Compile for RE2, which never backtracks. Python takes what RE2 lacks, such as back-references."""
    import re2

    options = re2.Options()
    options.log_errors = False
    try:
        linear: Matches | None = (
            None if (spelled := _for_re2(pattern)) is None else re2.compile(spelled, options).finditer
        )
    except re2.error:
        linear = None
    return linear or re.compile(pattern).finditer


def _without_matches(matches: Matches, answer: str) -> Unmarked:
    plain, at = Unmarked(), 0
    for found in matches(answer):
        groups, (start, end) = found.groupdict(), found.span()
        if start == end:
            continue
        plain.write(answer[at:start])
        at, start = end, plain.length
        plain.write(groups["text"] or "")
        plain.chunks.append((start, plain.length, groups.get("type", UNTYPED) or ""))
    plain.write(answer[at:])
    return plain
