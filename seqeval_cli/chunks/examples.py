"""A bounded choice of mistakes, each with the words around it."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from seqeval_cli.chunks.from_tags import Chunks
from seqeval_cli.chunks.mistakes import KINDS, Mistakes
from seqeval_cli.sequences import Array, Indices

BUDGET = 1_200  # examples, shared equally among the pairs of kind and type
_CONTEXT = 14  # tokens on either side
_WIDEST = 80  # tokens in all
_LONGEST_WORD = 60


@dataclass(frozen=True)
class Mark:
    """A chunk. Positions count from the start of its sequence."""

    start: int
    end: int
    type: str


@dataclass(frozen=True)
class Example:
    sequence: int
    id: str | None
    kind: str
    chunk: Mark
    length: int  # of the sequence
    first: int  # the position of words[0]
    words: list[str]
    gold: list[Mark]  # those that touch the words
    pred: list[Mark]


def _share(strata: int) -> int:
    """It only shrinks as batches bring new strata, so no batch has dropped an example that the whole would keep."""
    return max(1, BUDGET // max(1, strata))


@dataclass(frozen=True)
class Examples:
    """The first few mistakes of each kind and type, so that every filter has something to show."""

    found: list[Example] = field(default_factory=list)

    def __add__(self, later: "Examples") -> "Examples":
        every = self.found + later.found
        share = _share(len({(example.kind, example.chunk.type) for example in every}))
        met: Counter[tuple[str, str]] = Counter()
        kept = []
        for example in every:
            met[example.kind, example.chunk.type] += 1
            if met[example.kind, example.chunk.type] <= share:
                kept.append(example)
        return Examples(kept)


def choose_examples(
    mistakes: Mistakes,
    offsets: Indices,
    first_sequence: int,
    words: Callable[[int, int], Sequence[str]] | None,
    id_of: Callable[[int], str] | None,
) -> Examples:
    """`words` gives the text between two positions of the batch. Without it, tokens are shown by their numbers."""
    chosen = _first_of_each(mistakes.chunks.types.astype(np.int64) * len(KINDS) + mistakes.kinds)
    chunks, examples = mistakes.chunks[chosen], []
    columns = (chunks.sequences(offsets), mistakes.kinds.take(chosen), chunks.starts, chunks.ends, chunks.types)
    for sequence, kind, start, end, number in zip(*(column.tolist() for column in columns), strict=True):
        origin, limit = offsets[sequence : sequence + 2].tolist()
        low = max(origin, start - _CONTEXT)
        high = min(limit, end + _CONTEXT, low + _WIDEST)
        text = words(low, high) if words else [f"#{position - origin}" for position in range(low, high)]
        examples.append(
            Example(
                first_sequence + sequence,
                id_of(sequence) if id_of else None,
                KINDS[kind],
                Mark(start - origin, end - origin, mistakes.types[number]),
                limit - origin,
                low - origin,
                [word if len(word) <= _LONGEST_WORD else f"{word[:_LONGEST_WORD]}…" for word in text],
                _marks(mistakes.gold, mistakes.types, low, high, origin),
                _marks(mistakes.pred, mistakes.types, low, high, origin),
            )
        )
    return Examples(examples)


def _first_of_each(strata: Array) -> Array:
    order = np.argsort(strata, kind="stable")
    in_order = strata.take(order)
    ranks = np.arange(len(order)) - in_order.searchsorted(in_order)
    return np.sort(order[ranks < _share(int(np.count_nonzero(ranks == 0)))])


def _marks(chunks: Chunks, types: tuple[str, ...], low: int, high: int, origin: int) -> list[Mark]:
    touching = range(chunks.ends.searchsorted(low, side="right"), chunks.starts.searchsorted(high))
    return [
        Mark(int(chunks.starts[at]) - origin, int(chunks.ends[at]) - origin, types[chunks.types[at]]) for at in touching
    ]
