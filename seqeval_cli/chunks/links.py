"""Read the links of spans as sets of ids, and give equal sets equal numbers."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqeval_cli.chunks.rules import Side
from seqeval_cli.sequences import Array, Indices, Sequences, Spans, offsets_of

_NO_ID = ("NIL", "-1", "")


def links_as_written(spans: Spans) -> pa.Array:
    """Give each span's link as a string, which is null where it has none."""
    return spans.columns["link"] if "link" in spans.columns else pa.nulls(len(spans), pa.string())


class Links:
    """The links of one batch's sides. The empty set is number 0, each id alone follows, and then the larger sets."""

    def __init__(self, sides: Mapping[str, Spans], prefixes: Sequence[str] = ()) -> None:
        columns = list(map(links_as_written, sides.values()))
        written = pa.concat_arrays([pa.array([], pa.string()), *columns]).fill_null("").dictionary_encode()
        ids, owners = _split(written.dictionary, prefixes)
        coded = ids.dictionary_encode()
        self.ids: pa.Array = coded.dictionary
        numbers, self._larger = _numbered(coded.indices.to_numpy(), owners, len(written.dictionary), len(self.ids))
        by_side = np.split(numbers.take(written.indices.to_numpy()), np.cumsum(list(map(len, columns)))[:-1])
        self.numbers = dict(zip(sides, by_side, strict=False))  # by role, for each span

    def ids_of(self, chunks: Spans) -> tuple[Indices, Indices]:
        """List the ids of all these chunks: the row of each one's chunk, and its index into `ids`."""
        numbers = chunks.link_numbers
        assert numbers is not None
        alone, several = (
            np.flatnonzero(own) for own in ((numbers > 0) & (numbers <= len(self.ids)), numbers > len(self.ids))
        )
        sets = self._larger.take(numbers[several] - len(self.ids) - 1)
        return np.append(alone, np.repeat(several, sets.lengths)), np.append(numbers.take(alone) - 1, sets.values)

    def as_ids(self, side: Side) -> Side:
        """Move the chunks to an axis on which each sequence has a position for every id. A type counts once there."""
        placed, names = side.in_text(), side.chunks.names
        rows, ids = self.ids_of(placed)
        keys = (placed.sequences.take(rows) * len(self.ids) + ids) * len(names) + placed.types.take(rows)
        starts, types = np.divmod(_distinct(keys), max(1, len(names)))
        chunks = Spans.of(names, start=starts, end=starts + 1, type=types)
        return replace(side, offsets=np.arange(len(side.offsets)) * len(self.ids), chunks=chunks, placed=None)


def _distinct(keys: Array) -> Array:
    """Sort the keys and drop repeats. np.unique hashes them, which is slower on keys that are nearly in order."""
    keys = np.sort(keys)
    return np.asarray(keys[np.diff(keys, prepend=-1) != 0])


def _split(links: pa.Array, prefixes: Sequence[str]) -> tuple[pa.Array, Indices]:
    """Give all the ids of these links, less their prefixes, and for each the index of its link."""
    lists = pc.split_pattern(pc.replace_substring(pc.replace_substring(links, ";", "|"), ",", "|"), "|")
    ids = pc.utf8_trim_whitespace(lists.flatten())
    if prefixes:
        longest_first = "|".join(map(re.escape, sorted(prefixes, key=len, reverse=True)))
        ids = pc.replace_substring_regex(ids, f"^(?:{longest_first})", "")
    real = pc.invert(pc.is_in(ids, pa.array(_NO_ID)))
    return ids.filter(real), pc.list_parent_indices(lists).filter(real).to_numpy().astype(np.int64)


def _numbered(ids: Array, owners: Indices, links: int, distinct_ids: int) -> tuple[Indices, Sequences]:
    """Give each link the number of its set, and list the sets that have several ids."""
    owners, ids = np.divmod(_distinct(owners * distinct_ids + ids), max(1, distinct_ids))
    sizes = np.bincount(owners, minlength=links)
    numbers, edges = np.zeros(links, np.int64), offsets_of(sizes)
    numbers[owners] = ids + 1
    larger: dict[tuple[int, ...], int] = {}
    for link in np.flatnonzero(sizes > 1).tolist():
        members = tuple(ids[edges[link] : edges[link + 1]].tolist())
        numbers[link] = larger.setdefault(members, 1 + distinct_ids + len(larger))
    values = np.array([one for members in larger for one in members], np.int64)
    return numbers, Sequences(values, offsets_of(np.array(list(map(len, larger)), np.int64)))
