"""Pairing gold chunks with predicted ones. One layer of tags is paired on its device, and nested chunks on the host."""

from dataclasses import dataclass

import numpy as np

from seqeval_cli.chunks.from_tags import Chunks, owners, sort_keys
from seqeval_cli.chunks.overlaps import best_overlaps
from seqeval_cli.devices import namespace
from seqeval_cli.sequences import Array, Indices


@dataclass(frozen=True, eq=False)
class Pairs:
    """Indices of gold and predicted chunks, in gold's order."""

    gold: Array
    pred: Array

    def __len__(self) -> int:
        return len(self.gold)

    def where(self, mask: Array) -> "Pairs":
        kept = mask.nonzero()[0]
        return Pairs(self.gold.take(kept), self.pred.take(kept))

    def of_one_type(self, gold: Chunks, pred: Chunks) -> "Pairs":
        return self.where(gold.types.take(self.gold) == pred.types.take(self.pred))


def unpaired(chunks: Chunks, paired: Array) -> Array:
    """The indices of the other chunks."""
    alone = np.ones(len(chunks), bool)
    alone[paired] = False
    return np.flatnonzero(alone)


def _no_pairs(chunks: Chunks) -> Pairs:
    return Pairs(chunks.starts[:0], chunks.starts[:0])


def occurrences(keys: Array) -> Array:
    """For sorted keys, how many equal ones come before each."""
    places = np.arange(len(keys))
    return np.asarray(places - np.maximum.accumulate(np.where(np.diff(keys, prepend=-1) != 0, places, 0)))


def _same_keys(gold: Array, pred: Array) -> Pairs:
    """A merge of sorted keys, in which the nth of equal ones meets the nth."""
    candidates = pred.searchsorted(gold) + occurrences(gold)
    found = np.flatnonzero(np.append(pred, -1).take(candidates, mode="clip") == gold)
    return Pairs(found, candidates.take(found))


def equal(gold: Chunks, pred: Chunks) -> Pairs:
    """The pairs with the same boundaries and type, one to one."""
    if gold.nested or pred.nested:
        return _same_keys(*sort_keys(gold, pred))
    return coinciding(gold, pred).of_one_type(gold, pred)


def coinciding(gold: Chunks, pred: Chunks) -> Pairs:
    """The pairs with the same boundaries, one to one. Where several share them, those of one type are paired first."""
    if not len(gold) or not len(pred):
        return _no_pairs(gold)
    if gold.nested or pred.nested:
        same = equal(gold, pred)
        left = Pairs(unpaired(gold, same.gold), unpaired(pred, same.pred))
        more = _same_keys(*sort_keys(gold[left.gold], pred[left.pred], typed=False))
        partner = np.full(len(gold), -1)
        partner[same.gold], partner[left.gold[more.gold]] = same.pred, left.pred[more.pred]
        return Pairs(np.arange(len(gold)), partner).where(partner >= 0)
    xp = namespace(gold.starts)
    opening_at = xp.zeros(int(max(gold.ends[-1], pred.ends[-1])), xp.int32)  # thrice as fast as a binary search
    opening_at[pred.starts] = xp.arange(len(pred), dtype=xp.int32)
    candidates = opening_at.take(gold.starts).astype(xp.int64)
    same = (pred.starts.take(candidates) == gold.starts) & (pred.ends.take(candidates) == gold.ends)
    found = same.nonzero()[0]
    return Pairs(found, candidates.take(found))


def _overlapping(gold: Chunks, pred: Chunks) -> Pairs:
    """The pairs that share a token. Neither side is nested, so they are fewer than the chunks, and no index falls."""
    if not len(gold) or not len(pred):
        return _no_pairs(gold)
    xp = namespace(gold.starts)
    first = pred.ends.searchsorted(gold.starts, side="right")
    offsets = xp.zeros(len(gold) + 1, xp.int64)
    offsets[1:] = (pred.starts.searchsorted(gold.ends) - first).cumsum()
    numbers = xp.arange(int(offsets[-1]))
    owner = owners(offsets, numbers)
    return Pairs(owner, (first - offsets[:-1]).take(owner) + numbers)


def _one_to_one(pairs: Pairs) -> Pairs:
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


def _overlaps(gold: Chunks, pred: Chunks, offsets: Indices) -> Array:
    """The gold chunks of a largest one-to-one matching of overlapping chunks of one type, in order."""
    if gold.nested or pred.nested:
        return best_overlaps(gold, pred, offsets)
    return _one_to_one(_overlapping(gold, pred).of_one_type(gold, pred)).gold


def credits(gold: Chunks, pred: Chunks, match: str, offsets: Indices) -> Chunks:
    """The gold chunks that earn credit, in order. Under `partial` each entry is worth a half, and may come twice.

    Every rule but `overlap` and `partial` is equality, once chunks have lost their types or become strings or tokens.
    """
    if match == "overlap":
        return gold[_overlaps(gold, pred, offsets)]
    same = equal(gold, pred)
    if match != "partial":
        return gold[same.gold]
    # An equal pair earns what its two chunks could earn apart, so a best matching has them all.
    if gold.nested or pred.nested:
        left = unpaired(gold, same.gold)
        earned = [same.gold, left[_overlaps(gold[left], pred[unpaired(pred, same.pred)], offsets)]]
    else:
        earned = [_overlaps(gold, pred, offsets)]  # equal chunks overlap no others, and so are among these
    xp = namespace(same.gold)
    return gold[xp.sort(xp.concatenate([same.gold, *earned]))]
