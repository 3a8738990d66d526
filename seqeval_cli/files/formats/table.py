"""What every format of rows shares: which column plays each role, and how its batches become pieces."""

import functools
import itertools
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from seqeval_cli.errors import Trouble, warn
from seqeval_cli.files.formats.columns import (
    Place,
    class_labels,
    first_null,
    is_text,
    joined,
    nesting,
    plain,
    to_sequences,
    to_text,
)
from seqeval_cli.files.formats.grouping import grouped
from seqeval_cli.files.pieces import TAGS, Kind, Piece, ReadOptions, Wanted, find_name, records_hint
from seqeval_cli.files.storage import File
from seqeval_cli.sequences import MISSING, Sequences

_CONSUMED = (Kind.EMISSIONS, Kind.NUMBERS)
_EXPECTED = {
    Kind.GOLD: "a list of tags",
    Kind.PRED: "a list of tags or of logits",
    Kind.EMISSIONS: "a list of score vectors",
    Kind.NUMBERS: "a list of numbers",
    Kind.TEXT: "a list of strings",
    Kind.FIELD: "one value",
}
_class_labels = functools.lru_cache(16)(class_labels)  # shards repeat their metadata


class Table(ABC):
    """A file of rows, of which only the header has been read.

    A format gives `schema` and `batches`. One that finds its columns in its own way, as CoNLL does, gives `pieces` too.
    """

    rows: int | None = None  # None where only reading would tell
    metadata: bytes | None = None  # Hugging Face's description of the columns

    def __init__(self, file: File, options: ReadOptions) -> None:
        self.file, self.options = file, options

    @property
    @abstractmethod
    def schema(self) -> Any: ...

    @property
    def columns(self) -> list[str]:
        """Those that the start of the file shows. `schema` has all, and may cost a pass over a text file."""
        return list(self.schema.names)

    @property
    def unreadable(self) -> frozenset[str]:
        """The columns that no one type can hold."""
        return frozenset()

    def type_of(self, column: str, as_tags: bool = False) -> Any:
        """A column's type, at least as far as its nesting goes."""
        return self.schema.field(column).type

    @abstractmethod
    def batches(
        self, columns: Sequence[str], *, tags: Collection[str] = (), text: Collection[str] = (), skip: int = 0
    ) -> Iterator[Any]:
        """These columns, in this order, from row `skip`, as record batches of about `batch_bytes`, none empty.

        Strings among `tags` may come as dictionaries. A format without types leaves `tags` and `text` as strings.
        """

    def pieces(
        self, wanted: Sequence[Wanted], carry: bool = False, skip: int = 0, more: Iterable["Table"] = ()
    ) -> Iterator[Piece]:
        """Pieces from sequence `skip` or earlier. The rows of `more` tables are read as this one's."""
        return _table_pieces(itertools.chain([self], more), wanted, carry, skip)

    def count_sequences(self, more: Sequence["Table"] = ()) -> int:
        if more or group_keys(self, required=False):
            return sum(piece.count for piece in self.pieces([], more=more))
        first = self.columns[:1]
        return sum(map(len, self.batches(first, text=first))) if self.rows is None else self.rows


def skipping(batches: Iterable[Any], rows: int) -> Iterator[Any]:
    for batch in batches:
        if rows < len(batch):
            yield batch.slice(rows) if rows else batch
        rows = max(0, rows - len(batch))


def evened(batches: Iterable[Any], size: int) -> Iterator[Any]:
    """Join small batches and cut large ones, so that the cost of a batch does not depend on the file's writer."""
    small: list[Any] = []
    held = 0
    for batch in batches:
        if not len(batch):
            continue
        own = batch.get_total_buffer_size()
        if own > size // 4:
            own = batch.nbytes  # dearer, but not misled by buffers that are shared
        if small and (own > size // 4 or held + own > size):
            yield joined(small)
            small, held = [], 0
        if own <= size // 4:
            small.append(batch)
            held += own
        elif own <= 2 * size:
            yield batch
        else:
            step = max(1, len(batch) * size // own)
            yield from (batch.slice(start, step) for start in range(0, len(batch), step))
    if small:
        yield joined(small)


@dataclass(frozen=True)
class _Choice:
    """The columns of a table that are to be read, and what for."""

    table: Table
    roles: dict[Wanted, str]
    keys: list[str]  # empty where a row is a sequence already
    carried: list[str] | None

    def named(self, *kinds: Kind) -> list[str]:
        return [column for wanted, column in self.roles.items() if wanted.kind in kinds]

    def batches(self, skip: int = 0) -> Iterator[Any]:
        columns = list(dict.fromkeys([*(self.carried or ()), *self.roles.values(), *self.keys]))
        text = [*self.named(*TAGS, Kind.TEXT), *(key for key in self.keys if key not in self.named(Kind.FIELD))]
        tags = [column for column in self.named(*TAGS) if column not in (self.carried or ())]
        return self.table.batches(columns or self.table.columns[:1], tags=tags, text=text, skip=skip)


def group_keys(table: Table, required: bool) -> list[str]:
    label, columns = table.file.label, table.columns
    keys = [find_name(label, columns, key, None, required=required) for key in table.options.group_by]
    return [] if None in keys else list(dict.fromkeys(map(str, keys)))


def _fits(kind: Kind, depth: int, element: Any) -> bool:
    """Whether values nested so deep can be one sequence's worth of `kind`."""
    unknown = pa.types.is_null(element)
    number = pa.types.is_floating(element) or pa.types.is_integer(element) or pa.types.is_decimal(element)
    match kind:
        case Kind.FIELD:
            return depth == 0
        case Kind.TEXT:
            return depth == 1 and (unknown or number or is_text(element))
        case Kind.NUMBERS:
            return depth >= 1 and (unknown or number or element == pa.bool_())
        case Kind.EMISSIONS:
            return (depth == 2 and number) or (depth in (1, 2) and unknown)
    logits = kind is Kind.PRED and depth == 2 and (number or unknown)
    return logits or (depth == 1 and (unknown or number or is_text(element)))


def _shape(table: Table, wanted: Wanted, column: str) -> tuple[int, Any]:
    try:
        return nesting(table.type_of(column, wanted.kind in (*TAGS, Kind.TEXT)))
    except Trouble:
        if wanted.kind is Kind.TEXT and not wanted.required:  # it only illustrates
            return -2, pa.null()
        raise


def _choose(table: Table, wanted: Sequence[Wanted], carry: bool) -> _Choice:
    label, columns = table.file.label, table.schema.names if carry else table.columns
    found = {one: find_name(label, columns, one.name, one.kind, required=one.required) for one in wanted}
    roles = {one: column for one, column in found.items() if column is not None}
    shapes = {one: _shape(table, one, column) for one, column in roles.items()}

    # --group-by is given once for all inputs, and some of them may have a row per sequence.
    per_token = [one for one in roles if one.kind not in (Kind.FIELD, Kind.TEXT)]
    ready = bool(per_token) and all(_fits(one.kind, *shapes[one]) for one in per_token)
    either = all(one.kind is Kind.NUMBERS or (one.kind is Kind.PRED and _is_vector(*shapes[one])) for one in per_token)
    keys = [] if ready and not either else group_keys(table, required=bool(per_token) and not ready)

    for one, (depth, element) in shapes.items():
        if _fits(one.kind, depth + bool(keys and one.kind is not Kind.FIELD), element):
            continue
        if one.kind is Kind.TEXT and not one.required:
            del roles[one]
            continue
        hint = f"Name another column, as in {label}:NAME."
        if not keys and _fits(one.kind, depth + 1, element):
            hint = "If each row is a token, give --group-by with the column that tells the sequences apart."
        elif pa.types.is_struct(element) or depth > 1:
            hint += records_hint(label)
        kind = table.type_of(roles[one], one.kind in TAGS)
        message = f"column {roles[one]!r} holds {kind!s:.80}, not {_EXPECTED[one.kind]} for each sequence."
        raise Trouble(message, hint, file=label)

    consumed = [column for one, column in roles.items() if one.kind in _CONSUMED and one.role != "mask"]
    carried = (
        [column for column in columns if column and column not in {*consumed, *table.unreadable}] if carry else None
    )
    for column in sorted(table.unreadable) if carry else ():
        warn(f"The column {column!r} mixes kinds of values, so it is left out of the output.")
    for column in carried or ():
        find_name(label, columns, column, None)  # refuses a name that is there twice
    return _Choice(table, roles, keys, carried)


def sequence_keys(table: Table, wanted: Sequence[Wanted]) -> list[str]:
    """The columns that group its rows into sequences; none where each row is one."""
    return _choose(table, wanted, carry=False).keys


def _warn_of_alternatives(table: Table) -> None:
    if len(next(table.batches(["rank"]))[0].unique()) > 1:
        warn(
            f"{table.file.label} has several paths for a sequence, as --top-k writes, and each counts as a "
            "sequence. For the best paths' score, decode without --top-k, or give --by rank."
        )


def _is_vector(depth: int, element: Any) -> bool:
    return depth == 1 and bool(pa.types.is_floating(element))


def _table_pieces(tables: Iterable[Table], wanted: Sequence[Wanted], carry: bool, skip: int) -> Iterator[Piece]:
    choices = (_choose(table, wanted, carry) for table in tables if table.rows != 0 and table.columns)
    if (choice := next(choices, None)) is None:
        return
    first = 0 if choice.keys else skip
    batches = _chained(choice, choices, first)
    if choice.keys:
        options, fields = choice.table.options, choice.named(Kind.FIELD)
        batches = grouped(
            batches, choice.keys, fields, choice.table.file.label, options.batch_bytes, options.max_memory
        )
    if choice.named(Kind.PRED) and {"sequence", "rank"} <= set(choice.table.columns):
        _warn_of_alternatives(choice.table)
    yield from _of_one_width(_pieces(choice, batches, first))


def _chained(choice: _Choice, others: Iterator[_Choice], skip: int) -> Iterator[Any]:
    schema = None
    for each in itertools.chain([choice], others):
        for batch in each.batches(skip if each is choice else 0):
            schema = schema or batch.schema
            if each is not choice and not batch.schema.equals(schema):
                try:
                    batch = batch.select(schema.names).cast(schema)
                except (KeyError, pa.ArrowException) as error:
                    message = f"its columns do not match those of {choice.table.file.label}: {error}."
                    raise Trouble(message, file=each.table.file.label) from error
            yield batch


def _suggests_padding(choice: _Choice) -> bool:
    types = [choice.table.type_of(name, True) for name in choice.named(*TAGS) if not choice.keys]
    fixed = any(isinstance(kind, pa.FixedSizeListType | pa.FixedShapeTensorType) for kind in types)
    return fixed or any(name.lower().endswith("mask") for name in choice.table.columns)


def _pieces(choice: _Choice, batches: Iterator[Any], first: int) -> Iterator[Piece]:
    table = choice.table
    labels, suggests_padding = _class_labels(table.metadata), _suggests_padding(choice)
    for batch in batches:
        tokens, fields, spelled = {}, {}, set()
        for one, name in choice.roles.items():
            place = Place(name, first)
            if one.kind is Kind.NUMBERS and one.role != "mask" and (row := first_null(batch[name])) is not None:
                raise place.trouble(row, "has a null.", "Fill it or drop its row.")
            if one.kind is Kind.FIELD:
                fields[one.role] = plain(batch[name])
            elif one.kind is Kind.TEXT:
                fields[one.role] = to_text(batch[name], place)
            elif (column := to_sequences(batch[name], place)).names is not None:
                tokens[one.role] = column
                spelled.add(one.role)
            else:
                tokens[one.role] = _numbers(column, one.kind, labels.get(name), place)
        carried = None
        if choice.carried is not None:
            described = {b"huggingface": table.metadata} if table.metadata and not choice.keys else None
            carried = batch.select(choice.carried).replace_schema_metadata(described)
        yield Piece(
            table.file.label, first, len(batch), tokens, frozenset(spelled), fields, carried, None, suggests_padding
        )
        first += len(batch)


def _numbers(column: Sequences, kind: Kind, labels: tuple[str, ...] | None, place: Place) -> Sequences:
    values = column.values
    if kind in TAGS and values.ndim == 1 and values.dtype.kind == "f":  # pandas makes floats of ids beside a null
        gaps = np.isnan(values)
        if len(odd := np.flatnonzero(~gaps & ((values != np.rint(values)) | (np.abs(values) >= np.float32(2**31))))):
            raise place.inside(column.offsets).trouble(int(odd[0]), f"has {values[odd[0]]}, which is no id.")
        values = np.where(gaps, MISSING, np.nan_to_num(values).astype(np.int64))
    elif kind is Kind.EMISSIONS and values.ndim == 1:  # of no type, since it has only nulls or nothing
        values = np.empty((len(values), 0), np.float32)
    elif kind is Kind.EMISSIONS and values.dtype.kind != "f":  # as JSON writes whole numbers
        values = np.where(values == MISSING, np.nan, values)
    return Sequences(values, column.offsets, labels if kind in TAGS and values.ndim == 1 else None)


def _of_one_width(pieces: Iterator[Piece]) -> Iterator[Piece]:
    """Lists say how wide their vectors are only by having some, so a piece with none waits for one that has."""
    shapes: dict[str, tuple[int, ...]] = {}
    waiting: list[Piece] = []
    for piece in pieces:
        vectors = {role: column for role, column in piece.tokens.items() if column.values.ndim > 1}
        for role, column in vectors.items():
            shape = column.values.shape[1:]
            if all(shape) and shapes.setdefault(role, shape) != shape:
                sequence = piece.first + int(np.argmax(column.lengths > 0))
                message = f"has vectors of {list(shape)} numbers after vectors of {list(shapes[role])}."
                raise Trouble(message, sequence=sequence)
        waiting.append(piece)
        if vectors.keys() <= shapes.keys() or any(column.tokens for column in vectors.values()):
            yield from (_widened(each, shapes) for each in waiting)
            waiting = []
    yield from waiting


def _widened(piece: Piece, shapes: dict[str, tuple[int, ...]]) -> Piece:
    for role, shape in shapes.items():
        column = piece.tokens[role]
        if column.values.shape[1:] != shape:
            dtype = column.values.dtype if column.values.dtype.kind == "f" or not column.tokens else np.float32
            filled = replace(column, values=np.full((column.tokens, *shape), np.nan if column.tokens else 0, dtype))
            piece = replace(piece, tokens=piece.tokens | {role: filled})
    return piece
