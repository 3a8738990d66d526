"""The chunks that a batch of tags spells."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from seqeval_cli.chunks.schemes import TagTable
from seqeval_cli.devices import namespace, to_host
from seqeval_cli.sequences import Array, Sequences, error_at


@dataclass(frozen=True, eq=False)
class Chunks:
    """Sorted by start, end and type. Positions lie on one axis, on which a batch's sequences follow each other."""

    starts: Array
    ends: Array  # exclusive
    types: Array  # indices into a list of names
    nested: bool = False  # they may overlap and repeat, and are on the host; one layer of tags never does

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, which: Array) -> "Chunks":
        """Those that a mask keeps, or those at some indices."""
        which = which.nonzero()[0] if which.dtype == bool else which
        return Chunks(self.starts.take(which), self.ends.take(which), self.types.take(which), self.nested)

    def on_host(self) -> "Chunks":
        return Chunks(to_host(self.starts), to_host(self.ends), to_host(self.types), self.nested)

    def sequences(self, offsets: Array) -> Array:
        """The sequence that each chunk is in."""
        return owners(offsets, self.starts)


def sort_keys(*sides: Chunks, typed: bool = True) -> list[Array]:
    """A number for each chunk of each side, which compares as (start, end, type) does. On the host."""
    columns = [[one.starts, one.ends - one.starts, *[one.types] * typed] for one in sides]
    sizes = [max(int(own.max(initial=0)) for own in column) + 1 for column in zip(*columns, strict=True)]
    if math.prod(sizes) >= 2**63:
        ranks = np.unique(np.hstack(columns), axis=1, return_inverse=True)[1].reshape(-1)
        return np.split(ranks, np.cumsum([len(one) for one in sides[:-1]], dtype=np.int64))
    places = [own[0].astype(np.int64) * sizes[1] + own[1] for own in columns]
    return [keys * sizes[2] + one.types for keys, one in zip(places, sides, strict=True)] if typed else places


def merged(parts: Sequence[Chunks], *, once: bool = False) -> tuple[Chunks, Array]:
    """The chunks of all parts in order, and where each was among the parts end to end. `once` drops repeats."""
    columns = zip(*((one.starts, one.ends, one.types) for one in map(Chunks.on_host, parts)), strict=True)
    starts, ends, types = map(np.concatenate, columns)
    every = Chunks(starts, ends, types, nested=True)
    (keys,) = sort_keys(every)
    order = np.argsort(keys, kind="stable")
    order = order[np.diff(keys.take(order), prepend=-1) != 0] if once else order
    return every[order], order


def owners(offsets: Array, positions: Array) -> Array:
    """The run that each position is in: under offsets [0, 2, 2, 3], positions 1 and 2 are in runs 0 and 2."""
    runs: Array = namespace(positions).asarray(offsets).searchsorted(positions, side="right") - 1
    return runs


def tally(keys: Array, size: int) -> dict[int, int]:
    """How often each key that occurs does, on the host. The keys are below `size`, which may be huge."""
    xp = namespace(keys)
    if not len(keys):
        return {}
    if size > 1 << 14:  # more bins cost a GPU much memory, and most would be empty
        found, counts = xp.unique(keys, return_counts=True)
    else:
        counts = xp.bincount(keys)
        found = xp.flatnonzero(counts)
        counts = counts.take(found)
    return dict(zip(to_host(found).tolist(), to_host(counts).tolist(), strict=True))


def require_readable(tags: Sequences, table: TagTable, role: str) -> None:
    """Refuse the first token whose tag is outside the scheme. A name that no token has does no harm."""
    if not table.unreadable:
        return
    xp = namespace(tags.values)
    unreadable = np.zeros(len(table.names), bool)
    unreadable[list(table.unreadable)] = True
    found = xp.asarray(unreadable).take(tags.values)
    if found.any():
        position = int(found.argmax())
        raise error_at(tags.offsets, position, role, *table.unreadable[int(tags.values[position])])


def _edges(tags: Sequences) -> Array:
    """For each gap between tokens, and both ends: whether a sequence begins or ends there."""
    xp = namespace(tags.values)
    edges: Array = xp.zeros(tags.tokens + 1, bool)
    edges[xp.asarray(tags.offsets)] = True
    return edges


def lenient_chunks(tags: Sequences, table: TagTable, role: str = "pred") -> Chunks:
    """Every token but O is in a chunk, which goes on while neighbouring tags of one sequence join."""
    require_readable(tags, table, role)
    xp = namespace(tags.values)
    type_of = xp.asarray(table.type_of)
    inside = xp.flatnonzero((type_of >= 0).take(tags.values))  # most tokens are O, and need no second look
    ids = tags.values.take(inside)
    boundary = xp.ones(len(inside) + 1, bool)
    boundary[1:-1] = (
        (xp.asarray(table.leaves_open).take(ids[:-1]) != xp.asarray(table.continues).take(ids[1:]))
        | (inside[1:] - inside[:-1] != 1)
        | _edges(tags).take(inside[1:])
    )
    cuts = xp.flatnonzero(boundary)
    return Chunks(inside.take(cuts[:-1]), inside.take(cuts[1:] - 1) + 1, type_of.take(ids.take(cuts[:-1])))


def well_formed(chunks: Chunks, tags: Sequences, table: TagTable) -> Array:
    """Which of the lenient chunks have the tags that the scheme would write for them.

    The tags within a lenient chunk can only be I, so its first and last tag decide.
    """
    xp = namespace(tags.values)
    first, last = tags.values.take(chunks.starts), tags.values.take(chunks.ends - 1)
    touching = xp.zeros(len(chunks) + 1, bool)  # whether chunk i follows one of its type, with no gap
    touching[1:-1] = (
        (chunks.ends[:-1] == chunks.starts[1:])
        & (chunks.types[:-1] == chunks.types[1:])
        & ~_edges(tags).take(chunks.starts[1:])
    )
    broken: Array = (
        xp.asarray(table.cannot_open).take(first)
        | xp.asarray(table.cannot_close).take(last)
        | (xp.asarray(table.only_after_its_type).take(first) & ~touching[:-1])
        | (xp.asarray(table.only_before_its_type).take(last) & ~touching[1:])
    )
    return ~broken
