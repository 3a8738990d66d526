"""How long a corpus's chunks are, and its commonest strings."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from seqeval_cli.chunks.counts import added
from seqeval_cli.chunks.diagnosis.slices import LENGTHS
from seqeval_cli.chunks.text import Frame, Placed
from seqeval_cli.sequences import Array

_MOST_STRINGS = 2_000  # kept in a total, so that memory stays flat


@dataclass(frozen=True)
class Census:
    """Counts by type, of the chunks' lengths and strings. Only tables show them."""

    lengths: dict[str, dict[str, int]] = field(default_factory=dict)
    strings: dict[str, dict[str, int]] = field(default_factory=dict)
    pruned: bool = False  # rare strings were dropped
    inexact: bool = False  # and more were counted afterwards, so a string's count may be too low

    @classmethod
    def of(cls, frame: Frame, chunks: Placed) -> "Census":
        strings = frame.strings(chunks)
        measurable = not strings.null_count or (frame.unit == "tokens" and chunks.starts is not None)
        unaligned = any(side.unaligned.count for side in frame.doubts.sides.values())  # which is warned of
        if not measurable or unaligned or not len(chunks):
            return cls()
        bins = np.minimum(frame.lengths(chunks), len(LENGTHS)) - 1
        lengths, _ = _commonest(frame.types, chunks.types, bins, pa.array(LENGTHS))
        if strings.null_count:
            return cls(lengths)
        coded = strings.dictionary_encode()
        return cls(lengths, *_commonest(frame.types, chunks.types, coded.indices.to_numpy(), coded.dictionary))

    def __add__(self, later: "Census") -> "Census":
        if not (self.lengths and later.lengths):
            return self if self.lengths else later
        lengths, strings = _merged(self.lengths, later.lengths), _merged(self.strings, later.strings)
        if crowded := sum(map(len, strings.values())) > 2 * _MOST_STRINGS:
            strings = {name: dict(Counter(own).most_common(_share(len(strings)))) for name, own in strings.items()}
        inexact = self.pruned or later.pruned
        return Census(lengths, strings, inexact or crowded, inexact)


def _share(types: int) -> int:
    """Each type has its own, so that a rare one keeps some strings too."""
    return max(_MOST_STRINGS // types, 3)


def _commonest(names: Sequence[str], types: Array, codes: Array, values: Any) -> tuple[dict[str, dict[str, int]], bool]:
    """By type, the counts of its commonest `values[codes]`; and whether any were left out."""
    keys, counts = np.unique(types * len(values) + codes, return_counts=True)
    types, codes = np.divmod(keys, len(values))
    ranks = np.arange(len(types)) - types.searchsorted(types)
    top = np.lexsort((-counts, types))[ranks < _share(len(np.unique(types)))]
    found: dict[str, dict[str, int]] = {}
    for number, value, count in zip(
        types[top].tolist(), values.take(codes[top]).tolist(), counts[top].tolist(), strict=True
    ):
        found.setdefault(names[number], {})[value] = count
    return found, len(top) < len(keys)


def _merged(one: dict[str, dict[str, int]], other: dict[str, dict[str, int]]) -> dict[str, dict[str, int]]:
    return one | {name: added(one.get(name, {}), counts) for name, counts in other.items()}
