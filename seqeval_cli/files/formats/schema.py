"""What a table says of its columns before its rows are read, and one schema for the shards of a source."""

import json
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa

from seqeval_cli.errors import InputError
from seqeval_cli.files.formats import CSV, Format, file_format
from seqeval_cli.files.formats.cells import holds_spans
from seqeval_cli.files.formats.columns import MIXED, is_list, is_number, nesting, to_numpy, unnest
from seqeval_cli.files.pieces import ReadOptions
from seqeval_cli.files.storage import File


class Header(ABC):
    """The columns of a table."""

    rows: int | None = None  # None where only reading would tell
    metadata: bytes | None = None  # Hugging Face's description of the columns
    keys: Collection[str] = ()  # the names of the columns that an option reads as ids or groups
    numbers: Collection[str] = ()  # the names, in lower case, of the columns that may be computed with
    carrying: bool = False  # the output keeps what is not read, and so a span's other keys too
    paths: Sequence[str] = ()  # the columns that are not stored, but that dots lead to within those that are
    known_types: Mapping[str, pa.DataType] = {}  # those of the whole source, where it has several shards

    def __init__(self, file: File, options: ReadOptions) -> None:
        self.file, self.options = file, options
        self.large: set[tuple[str, ...]] = set()  # the columns, with the keys in them, whose integers no float holds

    @property
    def format(self) -> Format:
        return file_format(self.file, self.options.text_format)

    @property
    @abstractmethod
    def schema(self) -> pa.Schema: ...

    @property
    def columns(self) -> list[str]:
        """Those that the start of the file shows. `schema` has all, and may cost a pass over a text file."""
        return list(self.schema.names)

    def is_key(self, column: str) -> bool:
        """Tell whether a column holds ids or groups, which a format without types must leave as they are written."""
        return column.strip().lower() in {key.strip().lower() for key in ("id", *self.keys, *self.options.group_by)}

    def would_round(self, column: str, kind: pa.DataType) -> bool:
        """Tell whether this type has a float where the column has been seen to have a large integer."""
        return not self.large.isdisjoint(_float_paths(kind, column))

    def look_further(self) -> bool:
        """Look for `columns` in the rest of the file, and return True if that found more."""
        return False

    def type_of(self, column: str, as_tags: bool = False) -> pa.DataType:
        """A column's type, at least as far as its nesting goes."""
        return self.schema.field(column).type

    def rough_type(self, column: str) -> pa.DataType:
        """Give a column's type or, in a format without types, one that its first list or object would have."""
        return self.type_of(column, True)

    def holds_spans(self, column: str) -> bool:
        """Tell whether a column can hold spans and nothing else."""
        return holds_spans(self.rough_type(column))

    def is_blank(self, column: str) -> bool:
        """Tell whether a column has only nulls and empty lists, of no stated type."""
        try:
            return not self.holds_spans(column) and bool(pa.types.is_null(nesting(self.type_of(column, True))[1]))
        except InputError:  # no one type holds its values, so it has some
            return False


class SharedHeader(Header):
    """The columns of several shards, as one file of all their rows would show them.

    Each column is described by the first shard in which it is not blank. Only those called one of `names` are followed
    from shard to shard, so that few files stay open.
    """

    def __init__(self, first: Header, names: Collection[str]) -> None:
        super().__init__(first.file, first.options)
        self._names, self._latest = names, first
        self._columns = list(first.columns)
        self._witnesses = dict.fromkeys(first.columns, first)
        self._carried: dict[str, pa.DataType | None] = {}  # None where no one type holds a column

    def add(self, table: Header) -> None:
        self._latest = table
        for column in table.schema if table.carrying else ():
            known = self._carried.get(column.name, column.type)
            self.large |= table.large
            common = None if known is None else _common_type(known, column.type)
            if not table.format.typed and common is not None and self.would_round(column.name, common):
                common = pa.string() if table.format == CSV else MIXED
            elif table.format == CSV and common is None and not pa.types.is_nested(column.type):
                common = None if known is None or pa.types.is_nested(known) else pa.string()
            self._carried[column.name] = common
        for column in table.columns:
            if (witness := self._witnesses.get(column)) is None:
                self._columns.append(column)
                self._witnesses[column] = table
            elif column.strip().lower() in self._names and witness.is_blank(column):
                says_more = not table.is_blank(column) or nesting(table.type_of(column, True))[0] > 0
                self._witnesses[column] = table if says_more else witness

    def witness(self, column: str) -> Header:
        """Return the shard that describes this column."""
        return self._witnesses[column]

    @property
    def carried_types(self) -> dict[str, pa.DataType]:
        return {column: kind for column, kind in self._carried.items() if kind is not None}

    @property
    def lacks_types(self) -> bool:
        """Whether a column that may be read has been blank, wholly or in part, in every shard so far."""
        followed = (column for column in self._columns if column.strip().lower() in self._names)
        return any(map(self.is_blank, followed)) or any(map(has_blanks, self.carried_types.values()))

    @property
    def schema(self) -> pa.Schema:
        return pa.schema([(column, self.type_of(column)) for column in self._columns])

    @property
    def columns(self) -> list[str]:
        return self._columns

    def look_further(self) -> bool:
        if found := self._latest.look_further():
            self.add(self._latest)
        return found

    def type_of(self, column: str, as_tags: bool = False) -> pa.DataType:
        return self._witnesses[column].type_of(column, as_tags)

    def rough_type(self, column: str) -> pa.DataType:
        return self._witnesses[column].rough_type(column)

    def holds_spans(self, column: str) -> bool:
        return self._witnesses[column].holds_spans(column)


def has_blanks(kind: pa.DataType) -> bool:
    """Tell whether a type, or some part of it, is null for want of values."""
    if pa.types.is_struct(kind):
        return any(has_blanks(member.type) for member in kind)
    return has_blanks(kind.value_type) if is_list(kind) else bool(pa.types.is_null(kind))


def large_paths(cells: pa.Array | pa.ChunkedArray, *path: str) -> Iterator[tuple[str, ...]]:
    """Give the keys, after `path`, under which a column has numbers from 2^53 on, where floats skip integers."""
    if isinstance(cells, pa.ChunkedArray):
        for chunk in cells.chunks:
            yield from large_paths(chunk, *path)
    elif is_list(cells.type):
        yield from large_paths(unnest(cells)[0], *path)
    elif pa.types.is_struct(cells.type):
        for member, values in zip(cells.type, cells.flatten(), strict=True):
            yield from large_paths(values, *path, member.name)
    elif is_number(cells.type) and (np.abs(to_numpy(cells.drop_null() if cells.null_count else cells)) >= 2**53).any():
        yield path


def _float_paths(kind: pa.DataType, *path: str) -> Iterator[tuple[str, ...]]:
    if pa.types.is_floating(element := nesting(kind)[1]):
        yield path
    for member in element if pa.types.is_struct(element) else ():
        yield from _float_paths(member.type, *path, member.name)


def _common_type(one: pa.DataType, other: pa.DataType) -> pa.DataType | None:
    """Return a type that holds the values of both, if there is one."""
    if one == other:
        return one
    if MIXED in (one, other):
        return MIXED
    with suppress(pa.ArrowException):
        return pa.unify_schemas([pa.schema({"": one}), pa.schema({"": other})], promote_options="permissive")[0].type
    # Text formats take ids for numbers in a shard where all of them look so.
    return pa.string() if pa.string() in (one, other) and not any(map(pa.types.is_nested, (one, other))) else None


def in_type(cells: pa.Array, kind: pa.DataType) -> pa.Array:
    """Give a shard's column the type that it has in the whole source, where that loses nothing."""
    if cells.type == kind:
        return cells
    if cells.null_count == len(cells):
        return pa.nulls(len(cells), kind)
    if kind == MIXED:
        texts = [None if value is None else json.dumps(value, default=str) for value in cells.to_pylist()]
        return pa.array(texts, pa.string()).cast(MIXED)
    if _common_type(cells.type, kind) == kind:
        with suppress(pa.ArrowException):
            return cells.cast(kind)
    return cells
