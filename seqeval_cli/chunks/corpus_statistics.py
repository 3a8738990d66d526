"""How long a corpus's chunks are, and its commonest strings."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from seqeval_cli.chunks.counts import added
from seqeval_cli.chunks.diagnosis.slices import LENGTHS
from seqeval_cli.chunks.text import Frame, Placed

_MOST_STRINGS = 2_000  # kept in a total, so that memory stays flat


@dataclass(frozen=True)
class Census:
    """Counts by type, of the chunks' lengths and strings. Only tables show them."""

    lengths: dict[str, dict[str, int]] = field(default_factory=dict)
    strings: dict[str, dict[str, int]] = field(default_factory=dict)
    pruned: bool = False  # rare strings were dropped on the way, so a string's count may be too low

    @classmethod
    def of(cls, frame: Frame, chunks: Placed) -> "Census":
        strings = frame.strings(chunks)
        measurable = not strings.null_count or (frame.unit == "tokens" and chunks.starts is not None)
        unaligned = any(side.unaligned.count for side in frame.doubts.sides.values())  # which is warned of
        if not measurable or unaligned or not len(chunks):
            return cls()

        def by_type(codes: Any, values: Any, most: int | None = None) -> tuple[dict[str, dict[str, int]], int]:
            keys, counts = np.unique(chunks.types * len(values) + codes, return_counts=True)
            top = np.argsort(-counts, kind="stable")[:most]
            types, codes = np.divmod(keys[top], len(values))
            found: dict[str, dict[str, int]] = {}
            for number, value, count in zip(
                types.tolist(), values.take(codes).tolist(), counts[top].tolist(), strict=True
            ):
                found.setdefault(frame.types[number], {})[value] = count
            return found, len(keys)

        lengths, _ = by_type(np.minimum(frame.lengths(chunks), len(LENGTHS)) - 1, pa.array(LENGTHS))
        if strings.null_count:
            return cls(lengths)
        coded = strings.dictionary_encode()
        commonest, distinct = by_type(coded.indices.to_numpy(), coded.dictionary, _MOST_STRINGS)
        return cls(lengths, commonest, distinct > _MOST_STRINGS)

    def __add__(self, later: "Census") -> "Census":
        lengths, strings = _merged(self.lengths, later.lengths), _merged(self.strings, later.strings)
        if crowded := sum(map(len, strings.values())) > 2 * _MOST_STRINGS:
            each = max(_MOST_STRINGS // len(strings), 3)
            strings = {name: dict(Counter(own).most_common(each)) for name, own in strings.items()}
        return Census(lengths, strings, self.pruned or later.pruned or crowded)


def _merged(one: dict[str, dict[str, int]], other: dict[str, dict[str, int]]) -> dict[str, dict[str, int]]:
    return one | {name: added(one.get(name, {}), counts) for name, counts in other.items()}
