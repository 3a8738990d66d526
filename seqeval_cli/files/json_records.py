"""Cutting JSON into blocks of whole objects, whether they stand on lines or in one array."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from seqeval_cli.errors import Trouble
from seqeval_cli.files.storage import File
from seqeval_cli.files.text import MAX_RECORD, open_text, refuse_binary
from seqeval_cli.sequences import Indices

MAX_DEPTH = 64  # pyarrow's parser recurses
_FORMS = "A JSON table is an array of objects, or an object on each line."


@dataclass(frozen=True, eq=False)
class Records:
    text: bytes  # objects, with only white space around them
    starts: Indices
    first_line: int

    def line(self, record: int) -> int:
        return self.first_line + self.text.count(b"\n", 0, self.starts[min(record, len(self.starts) - 1)])


def _brackets(text: bytes) -> tuple[Indices, Indices]:
    """The positions of the brackets outside strings, and +1 or -1 for each."""
    if b"\\" in text:
        text = text.replace(b"\\\\", b"  ").replace(b'\\"', b"  ")
    data = np.frombuffer(text, np.uint8)
    folded = data | 0x20  # makes braces of square brackets
    positions = np.flatnonzero((folded == ord("{")) | (folded == ord("}")))
    positions = positions[np.flatnonzero(data == ord('"')).searchsorted(positions) % 2 == 0]
    return positions, np.where(folded[positions] == ord("{"), 1, -1)


def deepest(text: bytes) -> int:
    return int(np.cumsum(_brackets(text)[1]).max(initial=0))


def record_blocks(file: File, encoding: str, size: int) -> Iterator[Records]:
    with open_text(file, encoding) as stream:
        text, line = stream.read(max(size, 4096)).encode(), 1
        refuse_binary(file, text)
        in_array = text.lstrip().startswith(b"[")
        text = text.replace(b"[", b" ", in_array)
        while True:
            records = _whole_records(text, line, in_array, file.label)
            if records is not None:
                yield records
                text, line = text[len(records.text) :], line + records.text.count(b"\n")
            if len(text) > MAX_RECORD:
                raise Trouble(f"this object has over {MAX_RECORD:,} bytes.", _FORMS, file=file.label, line=line)
            if not (more := stream.read(max(size, min(len(text), MAX_RECORD + 1 - len(text))))):
                break
            text += more.encode()
    if text.strip() != b"]" * in_array:
        line += text.count(b"\n", 0, len(text) - len(text.lstrip(b", \t\n")))
        cut_off = text.lstrip(b", \t\n")[:1] in (b"", b"{")
        message = "the JSON that starts here is never closed." if cut_off else "this is not a JSON object."
        raise Trouble(message, "Was the file cut off?" if cut_off else _FORMS, file=file.label, line=line)


def _whole_records(text: bytes, line: int, in_array: bool, label: str) -> Records | None:
    def refused(position: int, message: str, hint: str = _FORMS) -> Trouble:
        return Trouble(message, hint, file=label, line=line + text.count(b"\n", 0, position))

    positions, steps = _brackets(text)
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
    return Records(data.tobytes(), starts, line)
