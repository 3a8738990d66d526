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
    """The links of one batch's sides. The number 0 stands for the empty set."""

    def __init__(self, sides: Mapping[str, Spans], prefixes: Sequence[str] = ()) -> None:
        columns = list(map(links_as_written, sides.values()))
        written = pa.concat_arrays([pa.array([], pa.string()), *columns]).fill_null("").dictionary_encode()
        ids, owners = _split(written.dictionary, prefixes)
        coded = ids.dictionary_encode()
        self.ids: pa.Array = coded.dictionary
        numbers, self._sets = _numbered(coded.indices.to_numpy(), owners, len(written.dictionary), len(self.ids))
        by_side = np.split(numbers.take(written.indices.to_numpy()), np.cumsum(list(map(len, columns)))[:-1])
        self.numbers = dict(zip(sides, by_side, strict=False))  # by role, for each span

    def ids_of(self, chunks: Spans) -> Sequences:
        """List each chunk's ids, as indices into `ids`."""
        assert chunks.link_numbers is not None
        return self._sets.take(chunks.link_numbers)

    def as_ids(self, sides: Mapping[str, Side]) -> dict[str, Side]:
        """Move the chunks to an axis with a position for each id of a sequence, where each type counts once."""
        placed = {role: side.in_text() for role, side in sides.items()}
        ids = {role: self.ids_of(chunks) for role, chunks in placed.items()}
        mentions = {role: np.repeat(np.arange(len(own)), own.lengths) for role, own in ids.items()}
        keys = [placed[role].sequences.take(mentions[role]) * len(self.ids) + ids[role].values for role in sides]
        axis, positions = np.unique(np.hstack(keys), return_inverse=True)
        offsets = axis.searchsorted(np.arange(len(sides["gold"].offsets)) * len(self.ids))
        found = {}
        for (role, side), own in zip(
            sides.items(), np.split(positions, np.cumsum(list(map(len, keys)))[:-1]), strict=True
        ):
            names = side.chunks.names
            distinct = _distinct(own * len(names) + placed[role].types.take(mentions[role]))
            starts, types = np.divmod(distinct, max(1, len(names)))
            chunks = Spans.of(names, start=starts, end=starts + 1, type=types)
            found[role] = replace(side, offsets=offsets, chunks=chunks, placed=None)
        return found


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
    """Give each link the number of its set, and list the sets: the empty one, each id alone, and then the rest."""
    owners, ids = np.divmod(_distinct(owners * distinct_ids + ids), max(1, distinct_ids))
    sizes = np.bincount(owners, minlength=links)
    numbers, edges = np.zeros(links, np.int64), offsets_of(sizes)
    numbers[owners] = ids + 1
    larger: dict[tuple[int, ...], int] = {}
    for link in np.flatnonzero(sizes > 1).tolist():
        members = tuple(ids[edges[link] : edges[link + 1]].tolist())
        numbers[link] = larger.setdefault(members, 1 + distinct_ids + len(larger))
    values = np.hstack([np.arange(distinct_ids), np.array([one for members in larger for one in members], np.int64)])
    lengths = np.hstack([0, np.ones(distinct_ids, np.int64), np.array(list(map(len, larger)), np.int64)])
    return numbers, Sequences(values, offsets_of(lengths))
