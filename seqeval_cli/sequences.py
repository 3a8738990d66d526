"""How a batch is held: its tokens' values end to end, its spans as a table, and the offsets that cut both up."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, TypeAlias, cast

import numpy as np
from numpy.typing import NDArray

from seqeval_cli.devices import namespace, to_host
from seqeval_cli.errors import InputError

if TYPE_CHECKING:
    import pyarrow as pa

Array: TypeAlias = NDArray[Any]  # NumPy's, or CuPy's where a function says so
Indices: TypeAlias = NDArray[np.int64]
Column: TypeAlias = "Array | pa.Array"

MISSING = -(2**31)  # a null among integers: an error, unless its position is removed
NOWHERE = -1  # the start and the end of a span without offsets, among spans that have some
SPAN_BYTES = 32  # about, without its text
MAX_TAGS = 10_000  # distinct tags in one input; more is a column of words, not of tags
IGNORED_ID = -100  # the tag of a position that does not count, as in Hugging Face
_CARRIED = "carried "  # leads the name of a column that holds one of a span's other keys


def offsets_of(lengths: Array) -> Indices:
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def runs(starts: Indices, offsets: Indices) -> Indices:
    """Consecutive positions from each of `starts`, as many as the matching sequence of `offsets` has, end to end."""
    return np.arange(offsets[-1]) + np.repeat(starts - offsets[:-1], np.diff(offsets))


def owners(offsets: Array, positions: Array) -> Array:
    """The run that each position is in: under offsets [0, 2, 2, 3], positions 1 and 2 are in runs 0 and 2."""
    found: Array = namespace(positions).asarray(offsets).searchsorted(positions, side="right") - 1
    return found


def shared_start(one: Sequence[object], other: Sequence[object]) -> int:
    """How many items two strings or lists have in common at their start, for a message about where they part."""
    return next((at for at, (a, b) in enumerate(zip(one, other, strict=False)) if a != b), min(len(one), len(other)))


def first_of(wrong: Array) -> int:
    return int(np.argmax(wrong))


def error_at(offsets: Indices, position: int, role: str, message: str, hint: str = "") -> InputError:
    """An error at a position among all tokens, placed by its sequence and token."""
    sequence = int(np.searchsorted(offsets, position, side="right")) - 1
    return InputError(message, hint, role=role, sequence=sequence, token=position - int(offsets[sequence]))


@dataclass(frozen=True, eq=False)
class Sequences:
    """Paddle's LoD tensor and Arrow's list array at once. Sequences may be empty."""

    values: Array  # [tokens] or [tokens, ...]
    offsets: Indices  # [sequences + 1], from 0 to tokens
    names: tuple[str, ...] | None = None  # of tags, by id

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def tokens(self) -> int:
        return int(self.offsets[-1])

    @property
    def lengths(self) -> Indices:
        return np.diff(self.offsets)

    def take(self, indices: Indices) -> "Sequences":
        """These sequences, in this order."""
        offsets = offsets_of(self.offsets[1:][indices] - self.offsets[indices])
        return replace(self, values=self.values[runs(self.offsets[indices], offsets)], offsets=offsets)

    def between(self, start: int, stop: int) -> "Sequences":
        """Sequences `start` up to `stop`, sharing these values."""
        offsets = self.offsets[start : stop + 1]
        return replace(self, values=self.values[offsets[0] : offsets[-1]], offsets=offsets - offsets[0])

    @classmethod
    def end_to_end(cls, parts: "Sequence[Sequences]") -> "Sequences":
        """The sequences of all, which share their names."""
        values = np.concatenate([part.values for part in parts if part.tokens] or [parts[0].values])
        return cls(values, offsets_of(np.concatenate([part.lengths for part in parts])), parts[0].names)


def coded(values: Array, offsets: Indices) -> Sequences:
    """Numbers as they are, and NumPy's strings as codes with names."""
    if values.dtype.kind != "U":
        return Sequences(values, offsets)
    names, codes = np.unique(values, return_inverse=True)
    return Sequences(codes, offsets, tuple(names.tolist()))


class NamedIds(Sequences):
    """Ids that a caller gave with their names, as opposed to strings that we numbered."""


@dataclass(frozen=True, eq=False)
class Spans:
    """A table with a row for each span, whether an extractor wrote it or tags spell it.

    Only `type` is always there. A new property of spans is a new column, which `take` and `concat` pass on.

    type        an index into `names`
    start, end  the end is exclusive; strings without offsets have neither, or among other spans NOWHERE
    sequence    the span's sequence in the batch
    score       float64, and NaN where a span has none
    string      its own text, which should stand at its offsets; Arrow strings that may be null
    gaps        of a span in pieces, whose start and end are its extent; see chunks/discontinuous.py
    link        its ids in a knowledge base, as they were written; Arrow strings that may be null
    link_number the same in all spans of a batch whose links are the same set of ids; see chunks/links.py
    word        the same as a tokeniser spells it, which need not stand there

    In `SpanLists`, positions count within each sequence. Everywhere else they lie on the axis on which a batch's
    sequences follow each other, and the rows are sorted by start, end and type.
    """

    columns: Mapping[str, Column]
    names: tuple[str, ...]
    disjoint: bool = False  # no two overlap, as in one layer of tags; only such spans may be on a GPU

    @classmethod
    def of(
        cls, names: tuple[str, ...], carried: "Mapping[str, pa.Array] | None" = None, **columns: "Column | None"
    ) -> "Spans":
        """Make a table of the columns that are not None. `carried` has a span's other keys, as they were written."""
        present = {name: column for name, column in columns.items() if column is not None}
        return cls(present | {_CARRIED + key: column for key, column in (carried or {}).items()}, names)

    @classmethod
    def none(cls) -> "Spans":
        nothing = np.zeros(0, np.int64)
        return cls.of((), start=nothing, end=nothing, type=nothing)

    def __len__(self) -> int:
        return len(self.columns["type"])

    @property
    def located(self) -> bool:
        """Whether the spans have offsets."""
        return "start" in self.columns

    @property
    def bare(self) -> Array:
        """Which of the spans are strings without offsets."""
        return self.starts == NOWHERE if self.located else np.ones(len(self), bool)

    @property
    def in_pieces(self) -> bool:
        """Whether some of the spans may have gaps."""
        return "gaps" in self.columns

    @property
    def starts(self) -> Array:
        return cast(Array, self.columns["start"])

    @property
    def ends(self) -> Array:
        return cast(Array, self.columns["end"])

    @property
    def types(self) -> Array:
        return cast(Array, self.columns["type"])

    @property
    def sequences(self) -> Array:
        return cast(Array, self.columns["sequence"])

    @property
    def scores(self) -> Array | None:
        return cast("Array | None", self.columns.get("score"))

    @property
    def link_numbers(self) -> Array | None:
        """Each span's link as a number, where links are compared."""
        return cast("Array | None", self.columns.get("link_number"))

    @property
    def strings(self) -> "pa.Array | None":
        """Each span's own text, or else its word."""
        string, word = self.columns.get("string"), self.columns.get("word")
        if string is None or word is None:
            return word if string is None else string
        import pyarrow.compute as pc

        return pc.coalesce(string, word)

    @property
    def carried(self) -> "dict[str, pa.Array]":
        """The keys that no score needs, which convert writes again."""
        return {name.removeprefix(_CARRIED): one for name, one in self.columns.items() if name.startswith(_CARRIED)}

    @property
    def nbytes(self) -> int:
        return sum(int(column.nbytes) for column in self.columns.values())

    def with_columns(self, **columns: Column) -> "Spans":
        return Spans({**self.columns, **columns}, self.names, self.disjoint)

    def select(self, *names: str) -> "Spans":
        """Keep only these columns, so that `take` has less to copy."""
        return Spans({name: self.columns[name] for name in names}, self.names, self.disjoint)

    def without(self, *names: str) -> "Spans":
        return self.select(*(name for name in self.columns if name not in names))

    def on_host(self) -> "Spans":
        if namespace(self.types) is np:
            return self
        return Spans({name: to_host(column) for name, column in self.columns.items()}, self.names, self.disjoint)

    def with_sequences(self, offsets: Indices) -> "Spans":
        """Add the column `sequence`, given where each sequence lies on the axis."""
        return self.with_columns(sequence=owners(offsets, self.starts))

    def renamed(self, names: Sequence[str], among: tuple[str, ...] | None = None) -> "Spans":
        """Give each type a new name, and number the types as `among` does. By default equal names become one."""
        among = tuple(dict.fromkeys(names)) if among is None else among
        if among == tuple(names):
            return Spans(self.columns, among, self.disjoint)
        numbers = {name: number for number, name in enumerate(among)}
        types = namespace(self.types).asarray(np.array([numbers[name] for name in names], np.int32)).take(self.types)
        return Spans({**self.columns, "type": types}, among, self.disjoint)

    def take(self, which: Array | slice) -> "Spans":
        """Keep the rows of a mask, of a slice, or at some indices."""
        if isinstance(which, slice):
            return Spans({name: column[which] for name, column in self.columns.items()}, self.names, self.disjoint)
        which = which.nonzero()[0] if which.dtype == bool else which
        return Spans({name: column.take(which) for name, column in self.columns.items()}, self.names, self.disjoint)

    def of_types(self, keeps: Callable[[str], bool]) -> "Spans":
        """Keep the rows, on the host, whose type passes a test."""
        kept = np.array([keeps(name) for name in self.names], bool)
        return self if kept.all() else self.take(kept[self.types])

    @classmethod
    def concat(cls, parts: "Sequence[Spans]") -> "Spans":
        """Put tables on the host end to end. A column that only some have is blank in the rows of the others."""
        names = tuple(dict.fromkeys(name for part in parts for name in part.names))
        filled = [part.renamed(part.names, names) for part in [one for one in parts if len(one)] or parts[:1]]
        if len({part.located for part in filled}) > 1:
            filled = [part if part.located else part._nowhere() for part in filled]
        keys = dict.fromkeys(key for part in filled for key in part.columns)
        return cls({key: _concatenated(filled, key) for key in keys}, names)

    def _nowhere(self) -> "Spans":
        return self.with_columns(start=np.full(len(self), NOWHERE), end=np.full(len(self), NOWHERE))


def _concatenated(parts: Sequence[Spans], key: str) -> Column:
    if any(isinstance(part.columns.get(key), np.ndarray) for part in parts):
        return np.concatenate([part.columns.get(key, np.broadcast_to(np.nan, len(part))) for part in parts])
    import pyarrow as pa

    tables = [pa.table({key: part.columns[key] if key in part.columns else pa.nulls(len(part))}) for part in parts]
    try:
        return pa.concat_tables(tables, promote_options="permissive")[key].combine_chunks()
    except pa.ArrowException:  # such as ids that are numbers here and strings there
        return pa.concat_arrays([json_column(table[key].combine_chunks()) for table in tables])


def json_column(values: "pa.Array | Sequence[object]") -> "pa.Array":
    """Spell each value as JSON, in Arrow's type for that, which holds values of mixed kinds."""
    import pyarrow as pa

    if isinstance(values, pa.Array):
        return values if values.type == pa.json_() else json_column(values.to_pylist())
    return pa.array([None if one is None else json.dumps(one, default=str) for one in values], pa.json_())


@dataclass(frozen=True, eq=False)
class SpanLists:
    """The spans of each sequence as they were read: in any order, perhaps nested, and not checked against any text."""

    spans: Spans
    offsets: Indices  # [sequences + 1], from 0 to the number of spans
    unit: str | None = None  # what the spans' positions count, where the format fixes it
    lacking: Array | None = None  # for each sequence, whether its row had null in place of a list
    # Where the spans were parsed, a struct for each sequence: the `reply`, its `failure` if it is unparsed, and of
    # marked-up text the `unmarked` rest, in which the spans' positions count. It is null where there is no row.
    replies: "pa.Array | None" = None

    @classmethod
    def empty(cls, sequences: int) -> "SpanLists":
        return cls(Spans.none(), np.zeros(sequences + 1, np.int64))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def lengths(self) -> Indices:
        """How many spans each sequence has."""
        return np.diff(self.offsets)

    @property
    def sequences(self) -> Indices:
        """The sequence of each span."""
        return np.repeat(np.arange(len(self)), self.lengths)

    @property
    def unmarked(self) -> "pa.Array | None":
        """Each reply less its marks, if the spans were marked up."""
        parts = [] if self.replies is None else self.replies.flatten()
        return parts[2] if len(parts) > 2 else None

    @property
    def nbytes(self) -> int:
        return self.spans.nbytes + self.offsets.nbytes + (0 if self.replies is None else int(self.replies.nbytes))

    def take(self, indices: Indices) -> "SpanLists":
        """These sequences, in this order."""
        offsets = offsets_of(self.offsets[1:][indices] - self.offsets[indices])
        lacking = None if self.lacking is None else self.lacking[indices]
        replies = None if self.replies is None else self.replies.take(indices)
        return SpanLists(self.spans.take(runs(self.offsets[indices], offsets)), offsets, self.unit, lacking, replies)

    def between(self, start: int, stop: int) -> "SpanLists":
        """Sequences `start` up to `stop`, sharing these columns."""
        offsets = self.offsets[start : stop + 1]
        spans = self.spans.take(slice(int(offsets[0]), int(offsets[-1])))
        lacking = None if self.lacking is None else self.lacking[start:stop]
        replies = None if self.replies is None else self.replies[start:stop]
        return SpanLists(spans, offsets - offsets[0], self.unit, lacking, replies)

    @classmethod
    def end_to_end(cls, parts: "Sequence[SpanLists]") -> "SpanLists":
        """The sequences of all."""
        if len(parts) == 1:
            return parts[0]
        offsets = offsets_of(np.concatenate([part.lengths for part in parts]))
        lacking = np.concatenate(
            [np.zeros(len(part), bool) if part.lacking is None else part.lacking for part in parts]
        )
        unit = next((part.unit for part in parts if part.unit), None)
        spans, replies = Spans.concat([part.spans for part in parts]), None
        if parsed := [part.replies for part in parts if part.replies is not None]:
            import pyarrow as pa

            each = (pa.nulls(len(part), parsed[0].type) if part.replies is None else part.replies for part in parts)
            replies = pa.concat_arrays(list(each))
        return cls(spans, offsets, unit, lacking if lacking.any() else None, replies)
