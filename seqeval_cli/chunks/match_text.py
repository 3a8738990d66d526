"""Chunks as strings, wherever they stand: for --match text and distinct, and for strings without offsets.

Each string of a sequence gets one position on a new axis, and another for each time that it is repeated with one type.
Equal strings are then equal chunks, and are counted and listed as any others.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqeval_cli.chunks.from_tags import Chunks
from seqeval_cli.chunks.matching import occurrences
from seqeval_cli.chunks.sides import Side
from seqeval_cli.chunks.text import Frame, Placed, comparable
from seqeval_cli.errors import InputError
from seqeval_cli.sequences import Array, Indices, first_of, offsets_of


def known_strings(frame: Frame, chunks: Placed, role: str, option: str) -> Any:
    """The chunks' strings, which `option` cannot do without."""
    strings = frame.strings(chunks)
    if strings.null_count:
        sequence = int(chunks.sequences[first_of(strings.is_null().to_numpy(zero_copy_only=False))])
        hint = "Add a column of text or of tokens."
        raise InputError(f"{option} needs each chunk's string, and one is unknown.", hint, role=role, sequence=sequence)
    return strings


def as_strings(frame: Frame, sides: Mapping[str, Side], *, distinct: bool) -> dict[str, Side]:
    """Of equal strings, the one with the highest score comes first."""
    placed = {role: side.placed for role, side in sides.items() if side.placed is not None}
    option = "--match distinct" if distinct else "--match text"
    coded = comparable(pa.concat_arrays([known_strings(frame, one, role, option) for role, one in placed.items()]))
    coded = coded.dictionary_encode()
    codes = pc.rank(coded.dictionary).to_numpy().astype(np.int64)[coded.indices.to_numpy()]  # whatever the batch
    sequences = np.hstack([one.sequences for one in placed.values()])
    strings, numbers = np.unique(sequences * (len(coded.dictionary) + 1) + codes, return_inverse=True)

    ranked, widths = {}, np.ones(len(strings), np.int64)
    for (role, one), own in zip(placed.items(), _by_side(numbers, placed), strict=True):
        keys = own * len(frame.types) + one.types
        order = np.argsort(keys, kind="stable") if one.scores is None else np.lexsort((-one.scores, keys))
        repeats = occurrences(keys[order])
        if distinct:
            order, repeats = order[repeats == 0], repeats[repeats == 0]
        again = np.flatnonzero(repeats)
        np.maximum.at(widths, own[order[again]], repeats[again] + 1)
        ranked[role] = order, own[order], repeats

    edges, found = offsets_of(widths), {}
    offsets = edges[(strings // (len(coded.dictionary) + 1)).searchsorted(np.arange(len(frame.offsets)))]
    for role, (order, own, repeats) in ranked.items():
        by_position = np.argsort(edges[own] + repeats, kind="stable")
        starts, one = (edges[own] + repeats)[by_position], placed[role][order[by_position]]
        chunks = Chunks(starts, starts + 1, one.types, nested=True)
        found[role] = replace(sides[role], offsets=offsets, chunks=chunks, placed=one)
    return found


def _by_side(values: Array, placed: Mapping[str, Placed]) -> list[Indices]:
    return np.split(values, np.cumsum([len(one) for one in placed.values()])[:-1])


def strings_on_axis(frame: Frame, sides: Mapping[str, Side]) -> Any:
    """For each sequence, the list of the strings at its positions, which stand in for its tokens."""
    strings = pa.concat_arrays([frame.strings(side.placed) for side in sides.values() if side.placed is not None])
    _, first = np.unique(np.hstack([side.chunks.starts for side in sides.values()]), return_index=True)
    return pa.ListArray.from_arrays(pa.array(sides["gold"].offsets, pa.int32()), strings.take(first))
