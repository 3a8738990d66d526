"""Any source as a stream of pieces, and what the shape of an array says of its sequences and its padding."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Any, Protocol, cast

import numpy as np

from seqeval_cli.errors import InputError, option, warn
from seqeval_cli.files.dataset import Dataset
from seqeval_cli.files.formats.arrays import open_array, open_arrays
from seqeval_cli.files.pieces import ANSWER, SKIPPED, Kind, Piece, Wanted, rejected
from seqeval_cli.files.sources import Shard
from seqeval_cli.files.storage import File
from seqeval_cli.inputs import Inputs, Reading
from seqeval_cli.inputs.tags import Names, ignored_positions
from seqeval_cli.resources import require_memory
from seqeval_cli.sequences import SPAN_BYTES, Array, Indices, NamedIds, Sequences, SpanLists, coded

PER_TOKEN = (Kind.GOLD, Kind.PRED, Kind.EMISSIONS, Kind.NUMBERS)
LONGEST = 1 << 40  # tokens in a sequence; beyond any memory, and sums of lengths cannot overflow
BOUNDS = ("lod", "lengths", "mask")  # found under the name of their option


class Sliceable(Protocol):
    """An array whose rows are read when they are sliced: a stored one, or a Python caller's."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def dtype(self) -> np.dtype[np.generic]: ...

    def __getitem__(self, rows: Any, /) -> Array: ...


class Form(Enum):
    TABLE = auto()  # anything that knows its sequences
    PADDED = auto()
    FLAT = auto()  # takes its sequences from another stream
    VECTOR = auto()  # an array of one value per sequence
    WHOLE = auto()  # the length of each file of a flat array, for want of anything else to cut it


@dataclass(frozen=True)
class Stream(Dataset):
    """A dataset of tables, or else arrays or a Python caller's values, of which one role is wanted."""

    form: Form = Form.TABLE
    steps_first: bool = False  # a padded array that is stored as [steps, sequences, ...]

    @property
    def role(self) -> str:
        return self.wanted[0].role

    @property
    def roles(self) -> list[str]:
        """Those with a value for each token, or with spans."""
        return [wanted.role for wanted in self.wanted if wanted.kind in PER_TOKEN]

    @property
    def shards(self) -> tuple[Shard, ...]:
        label = self.source.label
        return self.source.shards if self.source.values is None else (Shard(File("", label), label, 0),)

    def column_names(self) -> list[str]:
        """List the columns that the first filled shard shows, or the arrays of an archive or a Python mapping."""
        if self.first_columns:
            return list(self.first_columns)
        if (shard := next((shard for shard in self.source.shards if shard.size), None)) is None:
            return list(self.source.beside)
        format = self.format_of(shard)
        if format.is_archive:
            return list(open_arrays(shard.file))
        return self._table(shard).columns if format.any_columns else []

    def array(self, shard: Shard) -> Sliceable:
        """An array that can be sliced: a stored one, or a Python caller's."""
        if self.source.values is not None:
            return cast(Sliceable, self.source.values)
        array = open_array(shard.file, self.source.name, self.wanted[0].kind, self.role if self.role in BOUNDS else "")
        if not array.shape:
            raise InputError("holds a single number, not an array.", file=shard.file.label)
        return array

    def count(self, shard: Shard) -> int:
        """The sequences in a shard."""
        if self.form is not Form.TABLE:
            return 1 if self.form is Form.WHOLE else max(0, int(self._rows(shard).shape[0]) - (self.role == "lod"))
        if self.source.values is not None:
            return len(self.source.values)
        return super().count(shard) - (self.role == "lod")

    def pieces(self, shard: Shard, first: int = 0, skip: int = 0) -> Iterator[Piece]:
        """Of a shard whose sequences are numbered from `first`, less the first `skip` of them."""
        if self.form is Form.TABLE:
            values = self.source.values
            pieces = super().pieces(shard, first, skip) if values is None else self._pieces_in_memory(values)
        elif self.form is Form.WHOLE:
            pieces = iter(
                [Piece(shard.file.label, 0, 1, {}, fields={"lengths": np.array(self.array(shard).shape[:1])})]
            )
        else:
            pieces = self._array_pieces(shard, skip)
        return _lengths_from_offsets(pieces, first) if self.role == "lod" else pieces

    def pieces_from(self, start: int) -> Iterator[Piece]:
        """Of all shards, from sequence `start` on."""
        shards = self.shards
        first = shards[0].first or 0  # a task is given only the shards that it needs
        index = 0
        while index < len(shards):
            shard = shards[index]
            if first < start and shard is not shards[-1] and first + (count := self.count(shard)) <= start:
                first, index = first + count, index + 1
                continue
            read = skip = max(0, start - first)
            together = not skip and self.format_of(shard).one_document
            pieces, taken = self.pieces_together(index, first) if together else (self.pieces(shard, first, skip), 1)
            for piece in pieces:
                read += piece.count
                yield piece
            first, index = first + read, index + taken

    def piece_of(self, label: str, first: int, values: Array, offsets: Indices) -> Piece:
        column = coded(values, offsets)
        spelled = frozenset([] if column.names is None else [self.role])
        return Piece(label, first, len(column), {self.role: column}, spelled)

    def read(self, array: Sliceable, start: int, stop: int) -> Array:
        require_memory(
            (stop - start) * row_bytes(array), self.options.max_memory, f"Reading a sequence of {self.source}"
        )
        return np.asarray(array[start:stop])

    def _rows(self, shard: Shard) -> Sliceable:
        array = self.array(shard)
        if self.form is Form.PADDED:
            if len(array.shape) < 2:
                raise InputError(
                    f"has shape {list(array.shape)}, where other shards are padded.", file=shard.file.label
                )
            return _Swapped(array) if self.steps_first else array
        if len(array.shape) != 1:
            if sorted(array.shape)[:-1] != [1]:  # Paddle keeps these as a column, or as one row
                message = f"has shape {list(array.shape)}, but {option(self.role)} takes a vector."
                raise InputError(message, file=shard.file.label)
            return self.read(array, 0, array.shape[0]).reshape(-1)
        return array

    def _array_pieces(self, shard: Shard, skip: int) -> Iterator[Piece]:
        array, label = self._rows(shard), shard.file.label
        step = max(1, self.options.batch_bytes // max(8, row_bytes(array)))
        for start in range(skip, array.shape[0], step):
            rows = self.read(array, start, min(start + step, array.shape[0]))
            if self.form is Form.VECTOR:
                yield Piece(label, start, len(rows), {}, fields={self.role: rows})
            else:
                values = rows.reshape(len(rows) * rows.shape[1], *rows.shape[2:])
                yield self.piece_of(label, start, values, np.arange(len(rows) + 1) * rows.shape[1])

    def _pieces_in_memory(self, values: Any) -> Iterator[Piece]:
        label, size = self.source.label, self.options.batch_bytes
        if isinstance(values, Sequences):
            spelled = frozenset([] if values.names is None or isinstance(values, NamedIds) else [self.role])
            fields = {} if self.source.tokens is None else {"tokens": self.source.tokens}
            whole, each = (
                Piece(label, 0, len(values), {self.role: values}, spelled, fields),
                max(1, row_bytes(values.values)),
            )
        elif isinstance(values, SpanLists):
            import pyarrow as pa

            fields = {} if self.source.skipped is None else {SKIPPED: pa.array(self.source.skipped)}
            whole, each = Piece(label, 0, len(values), {}, fields=fields, spans={self.role: values}), SPAN_BYTES
        else:
            yield Piece(label, 0, len(values), {}, fields={self.role: values})
            return
        whole = self._in_one_form(whole)
        yield from (whole.between(*edges) for edges in cuts(values.offsets, size // each))


class Cursor:
    """Takes any number of sequences at a time from a stream's pieces."""

    def __init__(self, stream: Stream, pieces: Iterator[Piece]) -> None:
        self.stream = stream
        self._pieces = pieces
        self._piece = Piece("", 0, 0, {})
        self._position = 0

    def ready(self) -> int:
        """How many sequences can be taken at once; 0 at the end."""
        while self._position == self._piece.count:
            if (piece := next(self._pieces, None)) is None:
                return 0
            self._piece, self._position = piece, 0
        return self._piece.count - self._position

    def peek(self, count: int) -> Piece:
        return self._piece.between(self._position, self._position + count)

    def take(self, count: int) -> Piece:
        piece = self.peek(count)
        self._position += count
        return piece


class _Swapped:
    """[steps, sequences, ...], seen as [sequences, steps, ...]."""

    def __init__(self, array: Sliceable) -> None:
        self._array, self.dtype = array, array.dtype
        self.shape = (array.shape[1], array.shape[0], *array.shape[2:])

    def __getitem__(self, sequences: slice) -> Array:
        return np.ascontiguousarray(np.swapaxes(self._array[:, sequences], 0, 1))


def row_bytes(array: Sliceable) -> int:
    return int(math.prod(array.shape[1:]) * array.dtype.itemsize)


def fitting(offsets: Indices, tokens: int) -> int:
    """How many of these sequences fit in so many tokens, and at least one."""
    return max(1, int(np.searchsorted(offsets, offsets[0] + tokens, side="right")) - 1)


def cuts(offsets: Indices, tokens: int, start: int = 0) -> Iterator[tuple[int, int]]:
    """The first and the end of each run of sequences that fits in so many tokens."""
    while start < len(offsets) - 1:
        stop = start + fitting(offsets[start:], tokens)
        yield start, stop
        start = stop


def skipped_rows(gold: Piece) -> Array | None:
    """Mark the rows that a reader skips, or that Prodigy's annotator did not accept. None if gold has no such marks."""
    if (marks := gold.fields.get(SKIPPED)) is not None:
        return np.asarray(marks.fill_null(False))
    if (answers := gold.fields.get(ANSWER)) is None:
        return None
    from seqeval_cli.files.formats.columns import is_text

    if not is_text(answers.type):
        return None
    return rejected(answers)


def whole_numbers(piece: Piece, role: str) -> Indices:
    """Lengths or offsets, checked."""
    found = np.asarray(piece.fields[role])
    if found.dtype.kind not in "iu":
        raise InputError(f"{option(role)} must hold integers without nulls, not {found.dtype}.", file=piece.label)
    if len(wrong := np.flatnonzero((found < 0) | (found > LONGEST))):
        raise InputError(f"entry {piece.first + wrong[0]} of {option(role)} is {found[wrong[0]]}.", file=piece.label)
    return found.astype(np.int64, copy=False)


def _lengths_from_offsets(pieces: Iterator[Piece], before: int) -> Iterator[Piece]:
    hint = f"Offsets start at 0 and never fall, as in [0, 3, 5]; for lengths, use {option('lengths')}."
    last: Indices | None = None
    for piece in pieces:
        offsets, first = whole_numbers(piece, "lod"), piece.first
        if last is not None:
            offsets, first = np.concatenate([last, offsets]), first - 1
        elif first == 0 and offsets[0] != 0:
            raise InputError(f"the offsets start at {offsets[0]}.", hint, file=piece.label)
        lengths, last = np.diff(offsets), offsets[-1:]
        if len(wrong := np.flatnonzero(lengths < 0)):
            message = f"the offsets fall from {offsets[wrong[0]]} to {offsets[wrong[0] + 1]}."
            raise InputError(message, hint, file=piece.label, sequence=before + first + int(wrong[0]))
        yield Piece(piece.label, first, len(lengths), {}, fields={"lengths": lengths})


LABEL_IDS = "label_ids of "  # with a role: the stream that marks the padding of that role's archive

EXTENTS = "offsets of "  # with a role: the start and the end of each of its tokens in the text


def with_form(stream: Stream) -> Stream:
    source, column = stream.source, stream.wanted[0]
    array = stream.array(stream.shards[0])
    shape, floating = tuple(array.shape), array.dtype.kind in "fV"  # bfloat16 is of kind V
    if column.kind is Kind.EMISSIONS or (column.kind is Kind.PRED and floating):
        forms, expected = {2: Form.FLAT, 3: Form.PADDED}, "floats are scores: [tokens, K] or [sequences, steps, K]"
    elif column.kind is Kind.NUMBERS and column.role != "mask":
        forms, expected = {len(shape): Form.FLAT}, ""
    else:
        forms, expected = {1: Form.FLAT, 2: Form.PADDED}, f"{column.role} is [tokens] or [sequences, steps]"
        shape = shape[:-1] if len(shape) > 1 and shape[-1] == 1 else shape
    if len(shape) not in forms:
        raise InputError(f"has shape {list(array.shape)} and type {array.dtype}, but {expected}.", file=str(source))
    return replace(stream, form=forms[len(shape)])


def with_padding(streams: list[Stream], inputs: Inputs) -> tuple[list[Stream], bool]:
    """With any streams that mark padding; and whether it is a table that marks it."""
    reading = inputs.reading
    bounded = reading.lod or reading.lengths or reading.no_padding
    streams = _with_single_steps(streams, reading)
    streams += _label_ids(streams, reading)
    if reading.steps_first:
        if not any(stream.form is Form.PADDED for stream in streams):
            warn(f"{option('steps_first', True)} changes nothing, since no input is a padded array.")
        streams = [replace(stream, steps_first=stream.form is Form.PADDED) for stream in streams]
    return streams, not bounded and _padding_is_marked(streams, inputs)


def _with_single_steps(streams: list[Stream], reading: Reading) -> list[Stream]:
    """Ids of shape [N, 1] are flat, unless they stand beside something padded to one step or the steps come first."""

    def shape(stream: Stream) -> tuple[int, ...]:
        return tuple(stream.array(stream.shards[0]).shape)

    single = {shape(stream)[:2] for stream in streams if stream.form is Form.PADDED and shape(stream)[1] == 1}
    if reading.steps_first and not reading.lod:
        flats = (one for one in streams if one.form is Form.FLAT)
        ids = (one for one in flats if one.array(one.shards[0]).dtype.kind not in "fV")
        single |= {shape(stream) for stream in ids if shape(stream)[1:] == (1,)}
    return [
        replace(stream, form=Form.PADDED) if single and stream.form is Form.FLAT and shape(stream) in single else stream
        for stream in streams
    ]


def _label_ids(streams: list[Stream], reading: Reading) -> list[Stream]:
    """An archive's own label_ids mark the padding of its logits, wherever gold comes from."""
    gold = next((stream for stream in streams if "gold" in stream.roles), None)
    if gold is None or reading.no_padding or (reading.mask and gold.form is Form.FLAT):
        return []
    by_id, found = replace(reading, ignore_tags=()), []
    for stream in streams:
        file = stream.shards[0].file
        if stream is gold or stream.role == "mask" or stream.form is not Form.PADDED or not stream.format.is_archive:
            continue
        if gold.shards[0].file == file and _has_ignored(gold, "gold", None, by_id):
            continue  # gold is those ids, or does as well
        labels = open_arrays(file).get("label_ids")
        if labels is not None and labels.shape == stream.array(stream.shards[0]).shape[:2]:
            wanted = (Wanted(LABEL_IDS + stream.role, Kind.NUMBERS),)
            found.append(replace(stream, source=replace(stream.source, name="label_ids"), wanted=wanted))
    return [stream for stream in found if _has_ignored(stream, stream.role, None, by_id)]


def _padding_is_marked(streams: list[Stream], inputs: Inputs) -> bool:
    """Whether a table marks the padding of arrays. Refuses padded arrays whose padding nothing marks."""
    padded = next((stream for stream in streams if stream.form is Form.PADDED), None)
    if padded is None:
        return False
    by_role = {wanted.role: stream for stream in streams for wanted in stream.wanted}
    if "mask" in by_role:
        cut_by_table = by_role["mask"].form is Form.FLAT and any(stream.form is Form.TABLE for stream in streams)
        return by_role["mask"].form is Form.TABLE or cut_by_table
    given = next((column.tags for column in inputs.columns if column.role == "gold"), None)
    if (gold := by_role.get("gold")) and _has_ignored(gold, "gold", given, inputs.reading):
        return gold.form is Form.TABLE
    if any(role.startswith(LABEL_IDS) for role in by_role):
        return False
    if len(padded.shards) == 1 and padded.count(padded.shards[0]) <= 1:
        return False
    ignored = inputs.reading.ignore_ids[0]
    hint = (
        f"Give {option('lengths')} or {option('mask')}, "
        f"put {ignored} in gold, or pass {option('no_padding', True)} if every row is full."
    )
    raise InputError(
        f"has shape {list(padded.array(padded.shards[0]).shape)}, and nothing says which positions are padding.",
        hint + f" If the prediction has the {ignored}, the two are swapped: gold comes first." * ("pred" in by_role),
        file=str(padded.source),
    )


def _has_ignored(stream: Stream, role: str, given: Names, reading: Reading) -> bool:
    if stream.holdings:
        return False
    if stream.form is Form.FLAT:
        arrays = (np.asarray(stream.array(shard)[:]) for shard in stream.shards)
        pieces = (stream.piece_of("", 0, array, np.array([0, len(array)])) for array in arrays)
    else:
        alone = replace(stream, wanted=tuple(one for one in stream.wanted if one.kind in PER_TOKEN), carry=False)
        pieces = (piece for piece in alone.pieces_from(0) if role in piece.tokens)
    return any(ignored_positions(one.tokens[role], role in one.spelled, given, reading).any() for one in pieces)
