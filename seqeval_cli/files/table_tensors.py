"""A table's columns as tensors: one pass learns their shapes, and later ones give up their rows in order."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from seqeval_cli.errors import InputError
from seqeval_cli.files.dataset import named_format, open_table
from seqeval_cli.files.formats.columns import dtype_of, is_list, nesting, nulls, plain, to_masked, unnest
from seqeval_cli.files.formats.grouping import grouped
from seqeval_cli.files.formats.roles import group_keys
from seqeval_cli.files.formats.table import Table
from seqeval_cli.files.pieces import ReadOptions, find_name
from seqeval_cli.files.sources import Shard, Source
from seqeval_cli.sequences import Array, offsets_of
from seqeval_cli.tensors.operands import Box, Shape
from seqeval_cli.tensors.views import Ragged, joined


def _column(table: Table, name: str | None) -> str:
    columns, label = table.columns, table.file.label
    if name is None and len(columns) == 1:
        return columns[0]
    if table.format.positional and name and name.removeprefix("-").isdecimal() and 0 < abs(int(name)) <= len(columns):
        return columns[int(name) - (int(name) > 0)]
    return str(find_name(label, columns, name, None))


def _tables(source: Source, options: ReadOptions) -> Iterator[tuple[Shard, Table]]:
    """Those with rows, since an empty shard may have any columns; or else the first."""
    names = (source.name,) if source.name else ()
    text_format = named_format((shard.file for shard in source.shards), names, options.encoding)
    options, found = replace(options, text_format=text_format), False
    for shard in source.shards:
        table = open_table(shard.file, options)
        if table.columns and table.rows != 0:
            found = True
            yield shard, table
    if not found and (table := open_table(source.shards[0].file, options)).columns:
        yield source.shards[0], table


def describe_column(source: Source, options: ReadOptions) -> tuple[str, int]:
    """The name of the source's column, or of its only one, and the axes of one sequence's value."""
    for _, table in _tables(source, options):
        column, keys = _column(table, source.name), group_keys(table, required=False)
        return column, nesting(table.type_of(column))[0] + bool(keys and column not in keys)
    raise InputError("holds nothing.", "Did the step that writes it finish?", file=str(source))


def column_batches(source: Source, options: ReadOptions, name: str | None = None) -> Iterator[pa.RecordBatch]:
    """Record batches of the column of that name, or of all. Under --group-by, a row is a sequence."""
    first = next(_tables(source, options), None)
    keys = group_keys(first[1], required=False) if first else []
    batches = (batch for shard, table in _tables(source, options) for batch in _stored(shard, table, name, keys))
    for batch in grouped(batches, keys, (), source.label, options.batch_bytes) if keys else batches:
        yield batch if name is None else batch.select([0])


def _stored(shard: Shard, table: Table, name: str | None, keys: list[str]) -> Iterator[pa.RecordBatch]:
    constants = {key: value for key, value in shard.partitions if key not in table.columns and name in (None, key)}
    if len(set(table.columns)) < len(table.columns) and name is None:
        raise InputError("has two columns of one name.", "Give each a name of its own.", file=table.file.label)
    # The schema's names, since a key of JSON may first appear far into the file.
    chosen = table.schema.names if name is None else [name if constants else _column(table, name)]
    chosen = list(dict.fromkeys([*chosen, *constants, *(_column(table, key) for key in keys)]))
    stored = [column for column in chosen if column not in constants] or table.columns[:1]
    nothing = [pa.record_batch([[]] * len(table.columns), table.schema)] if table.rows == 0 and not keys else []
    for batch in nothing or table.batches(stored):
        columns = [pa.repeat(constants[one], len(batch)) if one in constants else batch[one] for one in chosen]
        metadata = {b"huggingface": table.metadata} if table.metadata else None
        yield pa.record_batch(columns, chosen, metadata=metadata)


_KEPT_BYTES = 32 << 20  # a table up to this size is read but once

Batches = Callable[[str | None], Iterable[pa.RecordBatch]]  # record batches of the column of that name, or of all


class Leaf(NamedTuple):
    name: str  # a struct's fields are "column.field"
    levels: tuple[Array, ...]  # the lists' lengths, outermost first; -1 for a null
    values: pa.Array  # a flat Arrow array


def leaves(name: str, array: pa.Array, levels: tuple[Array, ...] = ()) -> Iterator[Leaf]:
    """A column taken apart: the lengths of its lists at each depth, and the values at the bottom."""
    kind = array.type
    if isinstance(kind, pa.BaseExtensionType):
        yield from leaves(name, plain(array), levels)
    elif pa.types.is_map(kind):
        yield from leaves(name, array.cast(pa.list_(pa.struct([kind.key_field, kind.item_field]))), levels)
    elif pa.types.is_struct(kind):
        for member, values in zip(kind, array.flatten(), strict=True):
            yield from leaves(f"{name}.{member.name}", values, levels)
    elif is_list(kind):
        elements, offsets = unnest(array)
        yield from leaves(name, elements, (*levels, np.where(nulls(array), -1, np.diff(offsets))))
    else:
        numbers = pa.types.is_dictionary(kind) and dtype_of(kind.value_type).kind != "O"
        yield Leaf(name, levels, array.dictionary_decode() if numbers else array)


@dataclass
class _Survey:
    column: str
    values: int = 0
    nulls: int = 0
    levels: list[list[Array]] = field(default_factory=list)
    dtypes: set[np.dtype[np.generic]] = field(default_factory=set)

    def add(self, leaf: Leaf) -> None:
        self.values += len(leaf.values)
        self.nulls += leaf.values.null_count
        if not pa.types.is_null(leaf.values.type) and len(leaf.values):
            self.dtypes.add(dtype_of(leaf.values.type))
        self.levels += [[] for _ in leaf.levels[len(self.levels) :]]
        for level, lengths in zip(self.levels, leaf.levels, strict=False):
            if len(lengths):  # the vectors of a billion tokens have one length, which takes no memory
                level.append(lengths if np.ptp(lengths) else np.broadcast_to(int(lengths[0]), len(lengths)))

    def ragged(self, label: str, rows: int, parts: Callable[[], Iterator[pa.Array]]) -> Ragged:
        counts = [sum(map(len, level)) for level in self.levels] + [self.values]
        held = [rows] + [sum(int(np.maximum(part, 0).sum()) for part in level) for level in self.levels]
        if counts != held or len({dtype.kind == "O" for dtype in self.dtypes}) > 1:
            raise InputError("does not hold the same kind of value in every row.", "Do its shards agree?", file=label)
        sizes = [{int(edge) for part in level for edge in (part.min(), part.max())} or {0} for level in self.levels]
        uneven = [depth for depth, found in enumerate(sizes) if -1 in found or (depth and len(found) > 1)]
        merged = max([*uneven, 0]) + 1 if self.levels else 0  # levels whose items all lie along axis 0
        shape = (counts[merged], *(min(found) for found in sizes[merged:]))
        dtype = np.result_type(*self.dtypes) if self.dtypes else np.dtype(np.float64)
        lengths = [np.concatenate([np.zeros(0, np.int64), *level]) for level in self.levels[:merged]]
        offsets = offsets_of(np.maximum(lengths[0], 0)) if lengths else None
        inner = tuple((depth, level) for depth, level in enumerate(lengths) if depth or depth in uneven)
        return Ragged(Column(shape, dtype, self.nulls, parts), offsets, inner, rows)


class Column:
    """Reads forwards, holding only the rows last asked for. To go back it starts again."""

    def __init__(
        self, shape: Shape, dtype: np.dtype[np.generic], nulls: int, parts: Callable[[], Iterator[pa.Array]]
    ) -> None:
        self.shape, self.dtype, self.nulls, self._parts = shape, dtype, nulls, parts
        self._unread: Iterator[pa.Array] | None = None
        self._held: Array = np.zeros(0, dtype)
        self._start = 0  # of the values held

    def __getitem__(self, box: Box | slice) -> Array:
        rows, *rest = box if isinstance(box, tuple) else (box,)
        width = math.prod(self.shape[1:])
        start, stop = rows.start * width, rows.stop * width
        if self._unread is None or start < self._start:
            self._unread, self._held, self._start = self._parts(), np.zeros(0, self.dtype), 0
        end = self._start + len(self._held)
        if end < stop:
            parts = [self._held[start - self._start :]]
            while end < stop:
                if (part := next(self._unread, None)) is None:
                    raise InputError("A table changed while it was being read.")
                parts.append(to_masked(part[max(0, start - end) :], self.dtype))
                end += len(part)
            self._held, self._start = joined(parts), start
        values = self._held[start - self._start : stop - self._start]
        return values.reshape(rows.stop - rows.start, *self.shape[1:])[(slice(None), *rest)]


def table_tensors(label: str, batches: Batches, name: str | None = None) -> dict[str, Ragged]:
    """Every column by name, or just the one; a struct is a tensor for each of its fields."""
    surveys: dict[str, _Survey] = {}
    kept: list[dict[str, pa.Array]] = []
    rows = size = 0
    for batch in batches(name):
        found = [(column, leaf) for column in batch.schema.names for leaf in leaves(column, batch[column])]
        if len({leaf.name for _, leaf in found}) < len(found):
            raise InputError("has two columns of one name.", "Give each a name of its own.", file=label)
        for column, leaf in found:
            surveys.setdefault(leaf.name, _Survey(column)).add(leaf)
        rows, size = rows + len(batch), size + batch.get_total_buffer_size()
        kept = [*kept, {leaf.name: leaf.values for _, leaf in found}] if size <= _KEPT_BYTES else []

    def parts_of(path: str, column: str) -> Callable[[], Iterator[pa.Array]]:
        if size <= _KEPT_BYTES:
            return lambda: (part[path] for part in kept if path in part)
        return lambda: (
            leaf.values for batch in batches(column) for leaf in leaves(column, batch[0]) if leaf.name == path
        )

    return {
        path: survey.ragged(f"{label}:{path}", rows, parts_of(path, survey.column)) for path, survey in surveys.items()
    }
