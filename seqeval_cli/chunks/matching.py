"""Pairing gold chunks with predicted ones."""

from dataclasses import dataclass

from seqeval_cli.chunks.from_tags import Chunks, owners
from seqeval_cli.devices import namespace
from seqeval_cli.sequences import Array


@dataclass(frozen=True, eq=False)
class Pairs:
    """Indices of gold and predicted chunks. Each side's chunks are disjoint, so neither index ever falls."""

    gold: Array
    pred: Array

    def __len__(self) -> int:
        return len(self.gold)

    def where(self, mask: Array) -> "Pairs":
        kept = mask.nonzero()[0]
        return Pairs(self.gold.take(kept), self.pred.take(kept))

    def of_one_type(self, gold: Chunks, pred: Chunks) -> "Pairs":
        return self.where(gold.types.take(self.gold) == pred.types.take(self.pred))


def _no_pairs(chunks: Chunks) -> Pairs:
    return Pairs(chunks.starts[:0], chunks.starts[:0])


def coinciding(gold: Chunks, pred: Chunks) -> Pairs:
    """The pairs with the same boundaries."""
    if not len(gold) or not len(pred):
        return _no_pairs(gold)
    xp = namespace(gold.starts)
    opening_at = xp.zeros(int(max(gold.ends[-1], pred.ends[-1])), xp.int32)  # thrice as fast as a binary search
    opening_at[pred.starts] = xp.arange(len(pred), dtype=xp.int32)
    candidates = opening_at.take(gold.starts).astype(xp.int64)
    same = (pred.starts.take(candidates) == gold.starts) & (pred.ends.take(candidates) == gold.ends)
    found = same.nonzero()[0]
    return Pairs(found, candidates.take(found))


def overlapping(gold: Chunks, pred: Chunks) -> Pairs:
    """The pairs that share a token: fewer than there are chunks."""
    if not len(gold) or not len(pred):
        return _no_pairs(gold)
    xp = namespace(gold.starts)
    first = pred.ends.searchsorted(gold.starts, side="right")
    offsets = xp.zeros(len(gold) + 1, xp.int64)
    offsets[1:] = (pred.starts.searchsorted(gold.ends) - first).cumsum()
    numbers = xp.arange(int(offsets[-1]))
    owner = owners(offsets, numbers)
    return Pairs(owner, (first - offsets[:-1]).take(owner) + numbers)


def one_to_one(pairs: Pairs) -> Pairs:
    """As many of the pairs as can be had with no chunk in two.

    Taking the leftmost free pair each time is best, since it blocks the fewest of those to its right. That walk
    starts at once in every knot of pairs, and doubles its stride, so a chain of n overlaps takes log n rounds.
    """
    if not len(pairs):
        return pairs
    xp = namespace(pairs.gold)
    taken = xp.ones(len(pairs) + 1, bool)  # the last entry is where every walk ends
    taken[1:-1] = (pairs.gold[1:] != pairs.gold[:-1]) & (pairs.pred[1:] != pairs.pred[:-1])
    stride = xp.full(len(pairs) + 1, len(pairs), xp.int64)
    stride[:-1] = xp.maximum(*(side.searchsorted(side, side="right") for side in (pairs.gold, pairs.pred)))
    while not taken.take(reached := stride[taken]).all():
        taken[reached] = True
        stride = stride.take(stride)
    return pairs.where(taken[:-1])


def credits(gold: Chunks, pred: Chunks, match: str) -> Chunks:
    """The gold chunks that earn credit, in order. Under `partial` each entry is worth a half, and may come twice.

    Chunks for `untyped` and `partial` have already lost their types.
    """
    if match in ("exact", "untyped"):
        return gold[coinciding(gold, pred).of_one_type(gold, pred).gold]
    earned = one_to_one(overlapping(gold, pred).of_one_type(gold, pred)).gold
    if match == "partial":  # chunks that coincide overlap no others, so they are among those matched
        xp = namespace(earned)
        earned = xp.sort(xp.concatenate([earned, coinciding(gold, pred).gold]))
    return gold[earned]
