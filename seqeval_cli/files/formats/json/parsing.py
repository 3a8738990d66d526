"""Cut JSON text into blocks of whole objects, and parse those. The lists in CSV cells are parsed here too."""

import contextlib
import functools
import json
import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain, pairwise
from operator import attrgetter
from typing import IO, TYPE_CHECKING, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.json

from seqeval_cli.errors import InputError
from seqeval_cli.files.formats.columns import from_numpy, retyped
from seqeval_cli.files.formats.text import MAX_RECORD, open_text, refuse_binary
from seqeval_cli.files.storage import File
from seqeval_cli.sequences import Indices, offsets_of

if TYPE_CHECKING:
    import msgspec  # a file that pyarrow parses whole never loads it

MAX_DEPTH = 64  # pyarrow recurses where it infers types
UNPARSED = (pa.ArrowException, UnicodeError)
_SHARE = 1 << 19  # bytes that one thread parses
_FORMS = "A JSON table is an array of objects, or an object on each line. A row may also be a list of spans."
_KEY_OF_STRING = re.compile(rb'"([^"]*+)"\s*:\s*"')

Cell: TypeAlias = "bytes | msgspec.Raw"  # one value's JSON


@dataclass(frozen=True, eq=False)
class Block:
    """Some consecutive objects of a file."""

    text: bytes  # the objects, with only white space around them
    starts: Indices
    first_line: int
    label: str
    by_lines: bool = False  # each line looks like one object, and nothing more has been checked

    def line(self, row: int) -> int:
        return self.first_line + self.text.count(b"\n", 0, self.starts[min(row, len(self.starts) - 1)])

    def scanned(self) -> "Block":
        """Check the block's depth, and find its objects by their brackets unless those are broken."""
        if not self.by_lines:
            return self
        block = _whole_objects(self.text, self.first_line, False, self.label)
        return block if block and not self.text[len(block.text) :].strip() else self

    def rewritten(self, change: Callable[[bytes], bytes]) -> "Block":
        """Change the text of each row, with the white space after it, but none of its line ends."""
        block = self.scanned()
        rows = [change(block.text[start:end]) for start, end in pairwise([*block.starts.tolist(), None])]
        starts = offsets_of(np.array(list(map(len, rows))))[:-1] + block.starts[0]
        return replace(block, text=block.text[: block.starts[0]] + b"".join(rows), starts=starts)

    def rows(self) -> Sequence[Mapping[str, Cell]]:
        """Split each object into its keys and the JSON of their values, as it is written."""
        import msgspec

        with contextlib.suppress(msgspec.DecodeError, RecursionError):
            rows = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode_lines(self.text)
            # msgspec keeps the last of a repeated key, which leaves a colon over.
            colons = b"".join(chain.from_iterable(map(dict.values, rows))).count(b":")
            colons += ":".join(chain([""], *rows)).count(":")
            if colons == self.text.count(b":"):
                return rows
        block = self.scanned()  # Python's parser takes NaN, and says where an error is
        texts = (block.text[start:end].rstrip() for start, end in pairwise([*block.starts, None]))
        return [_cells_of(block.value(text, row), text) for row, text in enumerate(texts)]

    def value(self, text: bytes, row: int) -> object:
        """Decode one object or cell of this row as a Python value."""
        try:
            return decoded(text)
        except ValueError as error:
            line = self.line(row) + getattr(error, "lineno", 1) - 1
            message = f"this is not valid JSON: {getattr(error, 'msg', error)}."
            raise InputError(message, file=self.label, line=line) from error


def _cells_of(row: object, text: bytes) -> dict[str, Cell]:
    """Write each value of a decoded object again. A fraction keeps the digits that it has in `text`."""
    assert isinstance(row, dict)
    cells = {key: json.dumps(value) for key, value in row.items()}
    if fractions := [key for key, value in row.items() if isinstance(value, float) and math.isfinite(value)]:
        written = json.loads(text, parse_float=str)
        cells |= {key: written[key] for key in fractions}
    return {key: cell.encode() for key, cell in cells.items()}


def read_blocks(file: File, encoding: str, size: int, grouped: bool = False) -> Iterator[Block]:
    """Read an array of rows, or a row on each line, about `size` characters at a time. `grouped` rows are tokens."""
    with open_text(file, encoding) as stream:
        text, line = _read(stream, max(size, 4096)), 1
        refuse_binary(file, text)
        if in_array := text.lstrip().startswith(b"["):
            from seqeval_cli.files.formats.json.rows import starts_with_row

            text += _read(stream, 64)  # to see what follows a long first line
            in_array = not starts_with_row(text, file.extension == ".jsonl" and not grouped)
        text = text.replace(b"[", b" ", in_array)
        while True:
            block = None if in_array else _whole_lines(text, line, file.label)
            block = block or _whole_objects(text, line, in_array, file.label)
            if block is not None:
                yield _as_objects(block)
                line += len(block.starts) if block.by_lines else block.text.count(b"\n")
                text = text[len(block.text) :]
            if len(text) > MAX_RECORD:
                raise InputError(f"this object has over {MAX_RECORD:,} bytes.", _FORMS, file=file.label, line=line)
            if not (more := _read(stream, max(size, min(len(text), MAX_RECORD + 1 - len(text))))):
                break
            text += more
    if text.strip() != b"]" * in_array:
        line += text.count(b"\n", 0, len(text) - len(text.lstrip(b", \t\n")))
        cut_off = text.lstrip(b", \t\n")[:1] in (b"", b"{", b"[")
        message = "the JSON that starts here is never closed." if cut_off else "this is not a JSON object."
        raise InputError(message, "Was the file cut off?" if cut_off else _FORMS, file=file.label, line=line)


def _as_objects(block: Block) -> Block:
    if (np.frombuffer(block.text, np.uint8)[block.starts] == ord("{")).all():
        return block
    from seqeval_cli.files.formats.json.rows import as_object

    return block.rewritten(as_object)


def _read(stream: IO[str], size: int) -> bytes:
    """Read on to the end of a line, unless that is far."""
    return (stream.read(size) + stream.readline(size)).encode()


def _whole_lines(text: bytes, line: int, label: str) -> Block | None:
    """Take all of `text` if each line is in braces. Within one value, } and { would have a comma between them."""
    if not (text.startswith(b"{") and text.endswith(b"}\n")):
        return None
    data = np.frombuffer(text, np.uint8)
    ends = np.flatnonzero(data == ord("\n"))
    starts = np.append(0, ends[:-1] + 1)
    whole = len(ends) > 1 and (data[starts] == ord("{")).all() and (data[ends - 1] == ord("}")).all()
    last = text[starts[-1] :]  # which may still go on
    return Block(text, starts, line, label, True) if whole and not _brackets(last)[1].sum() else None


def _whole_objects(text: bytes, line: int, in_array: bool, label: str) -> Block | None:
    def refused(position: int, message: str, hint: str = _FORMS) -> InputError:
        return InputError(message, hint, file=label, line=line + text.count(b"\n", 0, position))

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
    if len(strays := between[data[between] > ord(" ")]):
        raise refused(strays.min(), "this is not a JSON object.")
    return Block(data.tobytes(), starts, line, label)


def brackets_and_quotes(text: bytes) -> tuple[Indices, Indices]:
    """Find the brackets and the quotes that are not escaped, and tell which of those are brackets outside strings."""
    if b"\\" in text:
        text = text.replace(b"\\\\", b"  ").replace(b'\\"', b"  ")
    data = np.frombuffer(text, np.uint8)
    folded = data | 0x20  # makes braces of square brackets
    marks = np.flatnonzero((folded == ord("{")) | (folded == ord("}")) | (data == ord('"')))
    brackets = np.flatnonzero(data.take(marks) != ord('"'))
    quotes_before = brackets - np.arange(len(brackets))
    return marks, brackets[quotes_before & 1 == 0]


def _brackets(text: bytes) -> tuple[Indices, Indices]:
    """Find the brackets outside strings, and give +1 for each that opens and -1 for each that closes."""
    positions = np.take(*brackets_and_quotes(text))
    return positions, np.where(np.frombuffer(text, np.uint8).take(positions) | 0x20 == ord("{"), 1, -1)


def deepest(text: bytes) -> int:
    return int(np.cumsum(_brackets(text)[1]).max(initial=0))


def has_many_keys(text: bytes, most: int = 64) -> bool:
    """Tell whether keys are data, as in {"Ann": "PER"}. pyarrow would make a column of each, in quadratic memory."""
    return len(set(_KEY_OF_STRING.findall(text, 0, most << 10))) > most


# From JSON to Arrow.


def parse(text: bytes, schema: pa.Schema | None = None, others: str = "ignore", by_lines: bool = False) -> pa.Table:
    """Parse objects as a table. Given a schema, `others` says what becomes of other keys: ignore, infer or error."""
    threads = by_lines and schema is not None and others != "infer" and pa.cpu_count() > 1
    reading = pyarrow.json.ReadOptions(use_threads=threads, block_size=_SHARE if threads else len(text) + 1)
    parsing = pyarrow.json.ParseOptions(
        explicit_schema=schema,
        newlines_in_values=not by_lines,
        unexpected_field_behavior="infer" if schema is None else others,
    )
    try:
        table = pyarrow.json.read_json(pa.BufferReader(text), reading, parsing)
    except pa.ArrowInvalid:
        if not threads:
            raise
        return parse(text, schema, others)  # a line may be longer than a share
    if schema is None or others == "infer":  # pyarrow takes strings that look like dates for dates
        undated = retyped(pa.struct(table.schema), lambda kind: pa.string() if pa.types.is_timestamp(kind) else kind)
        if pa.schema(undated) != table.schema:
            return parse(text, pa.schema(undated))
    return table


def parse_cells(cells: Sequence[Cell], kind: pa.DataType | None = None) -> pa.Array | None:
    """Parse cells as one column, of this type or of the type that they show. Give None if pyarrow cannot."""
    with contextlib.suppress(*UNPARSED):
        objects = b'{"":' + b'}\n{"":'.join(cells) + b"}"
        table = parse(objects, None if kind is None else pa.schema({"": kind}), "error")
        if table.shape == (len(cells), 1):  # or a cell of a CSV file has closed its object
            return table[0].combine_chunks()
    return None


def as_written(cell: Cell) -> Cell:
    """Make a string of a number or a boolean, with the same characters."""
    cell = bytes(cell)
    if cell in (b"null", b"NaN"):
        return b"null"
    return cell if cell.startswith((b'"', b"[", b"{")) else b'"' + cell + b'"'


@functools.cache
def _triples_decoder() -> "msgspec.json.Decoder[list[list[msgspec.Struct] | None]]":
    import msgspec

    class Triple(msgspec.Struct, array_like=True, forbid_unknown_fields=True, gc=False):
        start: int
        end: int
        type: str

    return msgspec.json.Decoder(list[list[Triple] | None])


def parse_triples(cells: Sequence[Cell]) -> pa.Array | None:
    """Parse lists of [0, 4, "PER"], which pyarrow refuses for mixing types, as span objects. Give None for all else."""
    import msgspec

    try:
        rows = _triples_decoder().decode(b"[" + b",".join(cells) + b"]")
        triples = list(chain.from_iterable(filter(None, rows)))
        starts, ends = (
            np.fromiter(map(attrgetter(part), triples), np.int64, len(triples)) for part in ("start", "end")
        )
    except (msgspec.DecodeError, OverflowError):
        return None
    types = pa.array(list(map(attrgetter("type"), triples)), pa.string())
    spans = pa.StructArray.from_arrays([from_numpy(starts), from_numpy(ends), types], ["start", "end", "type"])
    offsets = offsets_of(np.array([len(row or ()) for row in rows], np.int64))
    mask = pa.array([row is None for row in rows]) if None in rows else None
    return pa.LargeListArray.from_arrays(from_numpy(offsets), spans, mask=mask)


def decoded(text: bytes) -> object:
    """Decode JSON as Python writes it, with NaN and Infinity, but refuse an object that repeats a key."""
    return json.loads(text.decode(), object_pairs_hook=_without_repeats)


def _without_repeats(pairs: list[tuple[str, object]]) -> dict[str, object]:
    if len(found := dict(pairs)) < len(pairs):
        raise ValueError("an object has the same key twice")
    "".join(found).encode()  # refuses half a surrogate pair, which no column can be called
    return found


def as_column(values: list[object], kind: pa.DataType | None = None) -> pa.Array | None:
    """Make a column of Python values. Give None if they are not all of one type, or of `kind`."""
    # A reply that is cut off may end in half a surrogate pair, which becomes a question mark.
    values = [value.encode(errors="replace").decode() if isinstance(value, str) else value for value in values]
    try:
        column = pa.array(values)
        if kind is None or column.type == kind:
            return column
        wider = widened(column.type, kind)
        return None if wider is None else column.cast(kind, safe=wider != kind)
    except (*UNPARSED, OverflowError):
        return None


def widened(one: pa.DataType | None, other: pa.DataType | None) -> pa.DataType | None:
    """Find a type that holds both. None stands for values that no one type holds."""
    if one is None or other is None:
        return None
    try:
        return pa.unify_schemas([pa.schema({"": one}), pa.schema({"": other})], promote_options="permissive")[0].type
    except pa.ArrowException:
        return None
