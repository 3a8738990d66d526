"""Cut JSON text into blocks of whole objects, and parse those. The lists in CSV cells are parsed here too."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.json

from seqeval_cli.errors import InputError
from seqeval_cli.files.formats.columns import retyped
from seqeval_cli.files.formats.text import MAX_RECORD, open_text, refuse_binary
from seqeval_cli.files.storage import File
from seqeval_cli.sequences import Indices

MAX_DEPTH = 64  # pyarrow recurses where it infers types
_FORMS = "A JSON table is an array of objects, or an object on each line."


@dataclass(frozen=True, eq=False)
class Block:
    text: bytes  # objects, with only white space around them
    starts: Indices
    first_line: int
    label: str
    by_lines: bool = False  # each line looks like one object, and nothing more has been checked

    def line(self, row: int) -> int:
        return self.first_line + self.text.count(b"\n", 0, self.starts[min(row, len(self.starts) - 1)])

    def scanned(self) -> "Block":
        """With its depth checked, and its objects found by their brackets unless those are broken."""
        if not self.by_lines:
            return self
        block = _whole_objects(self.text, self.first_line, False, self.label)
        return block if block and not self.text[len(block.text) :].strip() else self


def read_blocks(file: File, encoding: str, size: int) -> Iterator[Block]:
    with open_text(file, encoding) as stream:
        text, line = _read(stream, max(size, 4096)), 1
        refuse_binary(file, text)
        in_array = text.lstrip().startswith(b"[")
        text = text.replace(b"[", b" ", in_array)
        while True:
            block = None if in_array else _whole_lines(text, line, file.label)
            block = block or _whole_objects(text, line, in_array, file.label)
            if block is not None:
                yield block
                line += len(block.starts) if block.by_lines else block.text.count(b"\n")
                text = text[len(block.text) :]
            if len(text) > MAX_RECORD:
                raise InputError(f"this object has over {MAX_RECORD:,} bytes.", _FORMS, file=file.label, line=line)
            if not (more := _read(stream, max(size, min(len(text), MAX_RECORD + 1 - len(text))))):
                break
            text += more
    if text.strip() != b"]" * in_array:
        line += text.count(b"\n", 0, len(text) - len(text.lstrip(b", \t\n")))
        cut_off = text.lstrip(b", \t\n")[:1] in (b"", b"{")
        message = "the JSON that starts here is never closed." if cut_off else "this is not a JSON object."
        raise InputError(message, "Was the file cut off?" if cut_off else _FORMS, file=file.label, line=line)


def _read(stream: IO[str], size: int) -> bytes:
    """To the end of a line, unless that is far."""
    return (stream.read(size) + stream.readline(size)).encode()


def _whole_lines(text: bytes, line: int, label: str) -> Block | None:
    """All of `text`, if each line is in braces: within one value, } and { have a comma between them."""
    if not (text.startswith(b"{") and text.endswith(b"}\n")):
        return None
    data = np.frombuffer(text, np.uint8)
    ends = np.flatnonzero(data == ord("\n"))
    starts = np.append(0, ends[:-1] + 1)
    whole = len(ends) > 1 and (data[starts] == ord("{")).all() and (data[ends - 1] == ord("}")).all()
    last = text[starts[-1] :]  # which may still go on
    return Block(text, starts, line, label, True) if whole and not brackets(last)[1].sum() else None


def _whole_objects(text: bytes, line: int, in_array: bool, label: str) -> Block | None:
    def refused(position: int, message: str, hint: str = _FORMS) -> InputError:
        return InputError(message, hint, file=label, line=line + text.count(b"\n", 0, position))

    positions, steps = brackets(text)
    depths = np.cumsum(steps)
    if depths.max(initial=0) > MAX_DEPTH:
        raise refused(positions[np.argmax(depths > MAX_DEPTH)], f"the JSON is nested over {MAX_DEPTH} deep.", "")
    if len(past := np.flatnonzero(depths < 0)):  # the array's end
        positions, steps, depths = positions[: past[0]], steps[: past[0]], depths[: past[0]]
    if not len(ends := positions[depths == 0] + 1):
        return None
    starts = positions[(depths == 1) & (steps == 1)][: len(ends)]
    data = np.frombuffer(text, np.uint8, ends[-1]).copy()
    edges = np.stack([np.append(0, ends[:-1]), starts, ends], axis=1)
    between = np.flatnonzero(np.repeat(np.tile([True, False], len(ends)), np.diff(edges).ravel()))
    data[between[(data[between] == ord(",")) & in_array]] = ord(" ")
    if len(strays := np.append(between[data[between] > ord(" ")], starts[data[starts] != ord("{")])):
        raise refused(strays.min(), "this is not a JSON object.")
    return Block(data.tobytes(), starts, line, label)


def brackets(text: bytes) -> tuple[Indices, Indices]:
    """The positions of the brackets outside strings, and +1 or -1 for each."""
    positions, _, _ = brackets_and_quotes(text)
    return positions, np.where(np.frombuffer(text, np.uint8)[positions] | 0x20 == ord("{"), 1, -1)


def brackets_and_quotes(text: bytes) -> tuple[Indices, Indices, Indices]:
    """The positions of those brackets, the number of quotes before each, and the positions of the quotes."""
    if b"\\" in text:
        text = text.replace(b"\\\\", b"  ").replace(b'\\"', b"  ")
    data = np.frombuffer(text, np.uint8)
    folded = data | 0x20  # makes braces of square brackets
    marks = np.flatnonzero((folded == ord("{")) | (folded == ord("}")) | (data == ord('"')))
    is_quote = data.take(marks) == ord('"')
    others = np.flatnonzero(~is_quote)
    before = others - np.arange(len(others))
    outside = before & 1 == 0
    return marks.take(others[outside]), before[outside], marks[is_quote]


def deepest(text: bytes) -> int:
    return int(np.cumsum(brackets(text)[1]).max(initial=0))


_SHARE = 1 << 19  # bytes that one thread parses


def parse(text: bytes, schema: Any = None, others: str = "ignore", by_lines: bool = False) -> Any:
    """Objects as a table. Given a schema, `others` says what becomes of other keys: ignore, infer or error."""
    threads = by_lines and schema is not None and others != "infer" and pa.cpu_count() > 1
    reading = pyarrow.json.ReadOptions(use_threads=threads, block_size=_SHARE if threads else len(text) + 1)
    parsing = pyarrow.json.ParseOptions(
        explicit_schema=schema,
        newlines_in_values=not by_lines,
        unexpected_field_behavior="infer" if schema is None else others,
    )
    try:
        return pyarrow.json.read_json(pa.BufferReader(text), reading, parsing)
    except pa.ArrowInvalid:
        if not threads:
            raise
    return parse(text, schema, others)  # a line may be longer than a share


def decoded(text: bytes) -> Any:
    return json.loads(text.decode(), object_pairs_hook=_without_repeats)


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(found := dict(pairs)) < len(pairs):
        raise ValueError("an object has the same key twice")
    "".join(found).encode()  # refuses half a surrogate pair, which no column can be called
    return found


def as_column(values: list[Any], kind: Any = None) -> Any:
    """Python values as an Arrow array, or None if they are not all of one type, or of `kind`."""
    try:
        column = pa.array(values)
        if kind is None or column.type == kind:
            return column
        wider = widened(column.type, kind)
        return None if wider is None else column.cast(kind, safe=wider != kind)
    except (pa.ArrowException, OverflowError, UnicodeError):
        return None


def undated(kind: Any) -> Any:
    """pyarrow takes strings that look like dates for dates."""
    return retyped(kind, lambda element: pa.string() if pa.types.is_timestamp(element) else element)


def widened(one: Any, other: Any) -> Any:
    """A type that holds both, or None."""
    if one is None or other is None:
        return None
    try:
        return pa.unify_schemas([pa.schema({"": one}), pa.schema({"": other})], promote_options="permissive")[0].type
    except pa.ArrowException:
        return None
