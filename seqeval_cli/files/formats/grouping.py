"""From a row per token to a row per sequence."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from seqeval_cli.errors import InputError, option
from seqeval_cli.files.formats.columns import Place, as_lists, from_numpy, is_text, joined, nesting, plain, to_numpy
from seqeval_cli.sequences import Array, Indices


def whole_sequences(
    batches: Iterable[tuple[pa.RecordBatch, Indices]], label: str, size: int, max_memory: int | None = None
) -> Iterator[tuple[pa.RecordBatch, Indices]]:
    """Given batches of tokens with the rows at which sequences begin, give batches of whole ones with offsets."""
    waiting: list[pa.RecordBatch] = []
    begins: list[Indices] = []
    rows = weight = 0
    for batch, own in batches:
        waiting.append(batch)
        begins.append(own + rows)
        rows += len(batch)
        weight += batch.nbytes
        if not len(own) and max_memory and 2 * weight > max_memory:  # joining them doubles it
            message = f"has a sequence that does not fit in {option('max_memory')}."
            hint = f"Are its blank lines missing, or is {option('group_by')} too coarse?"
            raise InputError(message, hint, file=label)
        if weight >= size * 3 // 4 and len(own) and begins[-1][-1] > 0:
            cut, rest = int(own[-1]), len(batch) - int(own[-1])
            yield joined([*waiting[:-1], batch.slice(0, cut)]), np.concatenate(begins)
            waiting, begins, rows = [batch.slice(cut)], [np.zeros(1, np.int64)], rest
            weight = waiting[0].nbytes
    if rows:
        yield joined(waiting), np.concatenate([*begins, [rows]])


def _empty(values: pa.Array) -> Array:
    import pyarrow.compute as pc

    empty = to_numpy(values.is_null(nan_is_null=True))
    if is_text(values.type):
        empty = empty | (to_numpy(pc.binary_length(values)) == 0)
    return empty


def _comparable(column: pa.Array) -> pa.Array:
    column = plain(column)
    return column.cast(pa.string()) if column.type == pa.string_view() else column


def _as_key(column: pa.Array) -> pa.Array:
    """As strings, so that shards whose keys have different types can be compared. NaN is empty, as null is."""
    column = _comparable(column)
    if pa.types.is_floating(column.type):
        import pyarrow.compute as pc

        column = pc.if_else(column.is_null(nan_is_null=True), pa.nulls(len(column), column.type), column)
    return column.cast(pa.string())


def _changes(values: pa.Array) -> Array:
    """Whether each value but the first differs from the one before. None is null."""
    import pyarrow.compute as pc

    return to_numpy(pc.not_equal(values[1:], values[:-1])) if len(values) > 1 else np.zeros(0, bool)


def one_per_sequence(
    column: pa.Array, offsets: Indices, error: Callable[[int | None, str, str], InputError]
) -> pa.Array:
    """The value that each sequence's rows share. Empty cells, as under a merged one, do not count.

    `error` makes an error from a sequence's index, a message and a hint.
    """
    column = _comparable(column)
    if nesting(column.type)[0] or pa.types.is_nested(column.type):
        raise error(None, f"holds {column.type}, not one value for each sequence.", "")
    rows = np.flatnonzero(~_empty(column))
    owners = np.searchsorted(offsets, rows, side="right") - 1
    within = owners[1:] == owners[:-1]
    if len(odd := np.flatnonzero(_changes(column.take(from_numpy(rows))) & within)):
        before, after = (column[int(row)].as_py() for row in rows[odd[0] : odd[0] + 2])
        message = f"changes from {before!r} to {after!r} within the sequence."
        raise error(int(owners[odd[0]]), message, "It must have one value for each.")
    chosen = offsets[:-1].copy()
    chosen[owners] = rows
    return column.take(from_numpy(chosen))


class _Seen:
    """A set of hashes at 8 bytes each: sorted runs that merge as they grow."""

    def __init__(self) -> None:
        self._runs: list[Array] = []

    def add(self, hashes: Array) -> int | None:
        """The index of the first that has been added before."""
        run, firsts = np.unique(hashes, return_index=True)
        repeated = np.ones(len(hashes), bool)
        repeated[firsts] = False
        for old in self._runs:
            repeated[firsts] |= old.take(np.searchsorted(old, run), mode="clip") == run
        while self._runs and len(self._runs[-1]) <= len(run):
            run = np.sort(np.concatenate([self._runs.pop(), run]), kind="stable")
        self._runs += [run] if len(run) else []
        return int(np.argmax(repeated)) if repeated.any() else None


def beginnings(
    batches: Iterable[pa.RecordBatch], keys: Sequence[str], label: str | None = None
) -> Iterator[tuple[pa.RecordBatch, Indices]]:
    """Each batch with its empty keys filled from above, and the rows at which a key changes."""
    last: dict[str, pa.Array] = {}
    seen, count = _Seen(), 0
    for batch in batches:
        begins = np.zeros(len(batch), bool)
        for key in keys:
            column = _comparable(batch[key])
            if pa.types.is_nested(column.type):
                raise InputError(
                    f"column {key!r} holds {column.type}, which cannot be a key for {option('group_by')}.", file=label
                )
            empty = _empty(column)
            if key not in last and empty[0]:
                raise InputError(
                    f"the first row has no {key!r}.", "An empty key continues a sequence; none has begun.", file=label
                )
            column = pa.concat_arrays([last.get(key, column[:1]), column])
            if empty.any():
                above = np.maximum.accumulate(np.where(empty, 0, np.arange(1, len(column))))
                column = column.take(from_numpy(np.concatenate([[0], above])))
            begins |= _changes(column)
            begins[0] |= key not in last
            last[key] = column[-1:]
            batch = batch.set_column(batch.schema.get_field_index(key), key, column[1:])
        rows = np.flatnonzero(begins)
        found = list(zip(*(batch[key].take(from_numpy(rows)).to_pylist() for key in keys), strict=True))
        if (again := seen.add(np.array([hash(repr(each)) for each in found], np.int64))) is not None:
            shown = ", ".join(f"{key} {value!r}" for key, value in zip(keys, found[again], strict=True))
            cure = f"sort them, or add a {option('group_by')}, such as the document"
            hint = f"A sequence's rows must be consecutive: {cure}."
            raise InputError(f"{shown} returns after other rows.", hint, file=label, sequence=count + again)
        count += len(rows)
        yield batch, rows


def grouped(
    batches: Iterable[pa.RecordBatch],
    keys: Sequence[str],
    single: Collection[str],
    label: str,
    size: int,
    max_memory: int | None = None,
) -> Iterator[pa.RecordBatch]:
    """A row per sequence: one value of each key and of the `single` columns, and a list of each other column."""
    count = 0
    for batch, offsets in whole_sequences(beginnings(batches, keys, label), label, size, max_memory):
        columns = []
        for name, column in zip(batch.schema.names, batch.columns, strict=True):
            if name in keys:
                columns.append(column.take(from_numpy(offsets[:-1])))
            elif name in single:
                columns.append(one_per_sequence(column, offsets, Place(name, count).error))
            else:
                columns.append(as_lists(column, offsets))
        count += len(offsets) - 1
        yield pa.RecordBatch.from_arrays(columns, batch.schema.names)


@dataclass
class Extent:
    """How the rows of one shard fall into sequences."""

    rows: int = 0
    sequences: int = 0  # that begin in the shard
    borrowed: int = 0  # the rows before the first of those, which end a sequence of an earlier shard


def extents_of(
    shards: Iterable[Iterator[list[pa.Array]]], keys: Sequence[str], labels: Sequence[str], first: int
) -> list[Extent] | None:
    """Follow the key columns through consecutive shards. Return None if the source's first rows have no keys."""
    names, extents = [option("group_by", key) for key in dict.fromkeys(map(str.lower, keys))], list[Extent]()
    keyless = False

    def batches() -> Iterator[pa.RecordBatch]:
        nonlocal keyless
        for shard in shards:
            extents.append(Extent())
            for columns in shard:
                if keyless := not columns and not first and not any(extent.rows for extent in extents):
                    return
                if not columns:
                    message = f"is not cut by {option('group_by')}, as the shards before it are."
                    raise InputError(message, "Has it those columns?")
                yield pa.record_batch(list(map(_as_key, columns)), names)

    try:
        for batch, begins in beginnings(batches(), names):
            extent = extents[-1]
            if not extent.sequences:
                extent.borrowed += int(begins[0]) if len(begins) else len(batch)
            extent.rows += len(batch)
            extent.sequences += len(begins)
    except InputError as error:
        error.file = error.file or labels[len(extents) - 1]
        if error.sequence is not None:
            error.row = error.sequence - sum(extent.sequences for extent in extents[:-1])
            error.sequence += first
        raise
    return None if keyless else extents
