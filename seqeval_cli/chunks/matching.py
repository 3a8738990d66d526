"""Pair gold chunks with predicted ones. One layer of tags is paired on its device, and nested chunks on the host."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from seqeval_cli.devices import namespace, to_host
from seqeval_cli.errors import InputError, option
from seqeval_cli.sequences import Array, Indices, Spans, first_of, offsets_of, owners, runs

MAX_PAIRS = 1_000_000  # of a gold and a predicted chunk that overlap, in one cluster
COMPARED = ("start", "end", "type")  # the columns in which equal chunks agree


def compared(chunks: Spans) -> Spans:
    """Keep only the columns that matching reads."""
    return chunks.select(*COMPARED, *(name for name in ("gaps", "link_number") if name in chunks.columns))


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


def distinct_keys(keys: Indices, size: int) -> tuple[Indices, Indices]:
    """The distinct keys, all below `size`, and each key's index among them. Where it can, without a sort."""
    if size > 4 * len(keys):
        return np.unique(keys, return_inverse=True)
    present = np.zeros(size, bool)
    present[keys] = True
    return np.flatnonzero(present), (present.cumsum() - 1).take(keys)


def typed_by_link(*sides: Spans) -> Sequence[Spans]:
    """Where links are compared, number each pair of a type and a link as if it were a type, which has no name."""
    links = [one.link_numbers for one in sides if one.link_numbers is not None]
    if len(links) < len(sides):
        return sides
    count = max(int(own.max(initial=0)) for own in links) + 1
    return [
        one.without("link_number").with_columns(type=one.types.astype(np.int64) * count + own)
        for one, own in zip(sides, links, strict=True)
    ]


def sort_keys(*sides: Spans, typed: bool = True) -> list[Array]:
    """Give each chunk of each side a number, on the host, that compares as (start, end, gaps, type, link) does."""
    columns = [[one.starts, one.ends - one.starts, *[one.types] * typed] for one in typed_by_link(*sides)]
    if any(one.in_pieces for one in sides):
        from seqeval_cli.chunks.discontinuous import shapes

        numbers = shapes(sides)
        kinds = max(int(own.max(initial=0)) for own in numbers) + 1
        for own, shape in zip(columns, numbers, strict=True):
            own[1] = own[1].astype(np.int64) * kinds + shape
    sizes = [max(int(own.max(initial=0)) for own in column) + 1 for column in zip(*columns, strict=True)]
    if math.prod(sizes) >= 2**63:
        ranks = np.unique(np.hstack(columns), axis=1, return_inverse=True)[1].reshape(-1)
        return np.split(ranks, np.cumsum([len(one) for one in sides[:-1]], dtype=np.int64))
    places = [own[0].astype(np.int64) * sizes[1] + own[1] for own in columns]
    return [keys * sizes[2] + own[2] for keys, own in zip(places, columns, strict=True)] if typed else places


def merged(parts: Sequence[Spans], *, once: bool = False) -> tuple[Spans, Array]:
    """Put the chunks of all parts in order, and give the row that each had among them. `once` drops repeats."""
    every = Spans.concat([part.on_host() for part in parts])
    (keys,) = sort_keys(every)
    order = np.argsort(keys, kind="stable")
    order = order[np.diff(keys.take(order), prepend=-1) != 0] if once else order
    return every.take(order), order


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

    def of_one_type(self, gold: Spans, pred: Spans) -> "Pairs":
        return self.where(gold.types.take(self.gold) == pred.types.take(self.pred))


def unpaired(chunks: Spans, paired: Array) -> Array:
    """The indices of the other chunks."""
    alone = np.ones(len(chunks), bool)
    alone[paired] = False
    return np.flatnonzero(alone)


def _no_pairs(chunks: Spans) -> Pairs:
    return Pairs(chunks.starts[:0], chunks.starts[:0])


def occurrences(keys: Array) -> Array:
    """For sorted keys, how many equal ones come before each."""
    if (keys[1:] != keys[:-1]).all():
        return np.zeros(len(keys), np.int64)
    places = np.arange(len(keys))
    return np.asarray(places - np.maximum.accumulate(np.where(np.diff(keys, prepend=-1) != 0, places, 0)))


def _same_keys(gold: Array, pred: Array) -> Pairs:
    """A merge of sorted keys, in which the nth of equal ones meets the nth."""
    candidates = pred.searchsorted(gold) + occurrences(gold)
    found = np.flatnonzero(np.append(pred, -1).take(candidates, mode="clip") == gold)
    return Pairs(found, candidates.take(found))


def equal(gold: Spans, pred: Spans) -> Pairs:
    """The pairs with the same boundaries and type, one to one."""
    if not (gold.disjoint and pred.disjoint):
        return _same_keys(*sort_keys(gold, pred))
    return coinciding(gold, pred).of_one_type(gold, pred)


def coinciding(gold: Spans, pred: Spans) -> Pairs:
    """The pairs with the same boundaries, one to one. Where several share them, those of one type are paired first."""
    if not len(gold) or not len(pred):
        return _no_pairs(gold)
    if not (gold.disjoint and pred.disjoint):
        same = equal(gold, pred)
        left = Pairs(unpaired(gold, same.gold), unpaired(pred, same.pred))
        more = _same_keys(*sort_keys(gold.take(left.gold), pred.take(left.pred), typed=False))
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


def _overlapping(gold: Spans, pred: Spans) -> Pairs:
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


def _overlaps(gold: Spans, pred: Spans, offsets: Indices) -> Array:
    """The gold chunks of a largest one-to-one matching of overlapping chunks of one type, in order."""
    if not (gold.disjoint and pred.disjoint):
        gold, pred = typed_by_link(gold, pred)
        return best_overlaps(gold, pred, offsets)
    return _one_to_one(_overlapping(gold, pred).of_one_type(gold, pred)).gold


def credits(gold: Spans, pred: Spans, match: str, offsets: Indices) -> Spans:
    """The gold chunks that earn credit, in order. Under `partial` each entry is worth a half, and may come twice.

    Every rule but `overlap` and `partial` is equality, once chunks have lost their types or become strings or tokens.
    """
    if match == "overlap":
        return gold.take(_overlaps(gold, pred, offsets))
    same = equal(gold, pred)
    if match != "partial":
        return gold.take(same.gold)
    # An equal pair earns what its two chunks could earn apart, so a best matching has them all.
    if not (gold.disjoint and pred.disjoint):
        left = unpaired(gold, same.gold)
        earned = [same.gold, left[_overlaps(gold.take(left), pred.take(unpaired(pred, same.pred)), offsets)]]
    else:
        earned = [_overlaps(gold, pred, offsets)]  # equal chunks overlap no others, and so are among these
    xp = namespace(same.gold)
    return gold.take(xp.sort(xp.concatenate([same.gold, *earned])))


def first_overlapping(chunks: Spans, others: Spans) -> Array:
    """For each chunk, the index of the first of the others that overlaps it, or -1."""
    if chunks.in_pieces or others.in_pieces:
        from seqeval_cli.chunks.discontinuous import first_sharing

        return first_sharing(chunks, others, first_overlapping)
    first = np.maximum.accumulate(others.ends).searchsorted(chunks.starts, side="right")
    return np.where(np.append(others.starts, np.iinfo(np.int64).max)[first] < chunks.ends, first, -1)


def apart_by_type(*sides: Spans) -> list[tuple[Spans, Indices]]:
    """Each side with every type on its own stretch of the axis, and the index that each chunk had before."""
    length, apart = max(int(one.ends.max(initial=0)) for one in sides), []
    for one in sides:
        order = np.argsort(one.types.astype(np.min_scalar_type(one.types.max(initial=0))), kind="stable")
        chunks = one.take(order)
        shift = chunks.types.astype(np.int64) * length
        apart.append((chunks.with_columns(start=chunks.starts + shift, end=chunks.ends + shift), order))
    return apart


def best_overlaps(gold: Spans, pred: Spans, offsets: Indices) -> Indices:
    """The gold chunks of a largest one-to-one matching of overlapping chunks of one type, in order."""
    (ours, order), (theirs, _) = apart_by_type(gold, pred)
    # Of two chunks that overlap, one starts within the other. So each pair is in exactly one of these ranges.
    in_gold = theirs.starts.searchsorted(ours.starts), theirs.starts.searchsorted(ours.ends)
    in_pred = ours.starts.searchsorted(theirs.starts, side="right"), ours.starts.searchsorted(theirs.ends)
    before = [offsets_of(stop - first) for first, stop in (in_gold, in_pred)]
    edges = [np.array([0, len(ours)]), np.array([0, len(theirs)])]
    if before[0][-1] + before[1][-1] > MAX_PAIRS:
        edges = _cluster_edges(ours, theirs)
    pairs = before[0][edges[0]] + before[1][edges[1]]
    if (crowded := np.diff(pairs) > MAX_PAIRS).any():
        cluster = first_of(crowded)
        raise InputError(
            f"One cluster of overlapping spans has {np.diff(pairs)[cluster]:,} pairs of a gold and a predicted span, "
            f"and the limit is {MAX_PAIRS:,}.",
            f"Are these all candidates, not the chosen spans? {option('match', 'exact')} has no such limit.",
            sequence=int(owners(offsets, gold.starts[order[edges[0][cluster : cluster + 1]]])[0]),
        )
    matched = [np.zeros(0, np.int64)]
    for first, stop in _blocks(pairs):
        outer_gold, inner_pred = _pairs_in(in_gold, edges[0][first], edges[0][stop])
        outer_pred, inner_gold = _pairs_in(in_pred, edges[1][first], edges[1][stop])
        rows, columns = np.hstack([outer_gold, inner_gold]), np.hstack([inner_pred, outer_pred])
        if gold.in_pieces or pred.in_pieces:
            from seqeval_cli.chunks.discontinuous import sharing

            shared = sharing(ours, theirs, rows, columns)
            rows, columns = rows[shared], columns[shared]
        matched.append(_largest_matching(rows - edges[0][first], columns - edges[1][first]) + edges[0][first])
    return np.sort(order[np.hstack(matched)])


def _cluster_edges(gold: Spans, pred: Spans) -> list[Indices]:
    """For each side, the index of its first chunk in each cluster, and then its length."""
    starts, ends = np.hstack([gold.starts, pred.starts]), np.hstack([gold.ends, pred.ends])
    order = np.argsort(starts, kind="stable")
    starts, reach = starts[order], np.maximum.accumulate(ends[order])
    cuts = np.hstack([starts[:1], starts[1:][starts[1:] >= reach[:-1]], reach[-1:]])
    return [gold.starts.searchsorted(cuts), pred.starts.searchsorted(cuts)]


def _blocks(pairs_before: Indices) -> Iterator[tuple[int, int]]:
    """Runs of whole clusters with at most MAX_PAIRS, so that many large clusters take the memory of one."""
    first = 0
    while first < len(pairs_before) - 1:
        stop = int(pairs_before.searchsorted(pairs_before[first] + MAX_PAIRS, side="right")) - 1
        yield first, stop
        first = stop


def _pairs_in(ranges: tuple[Indices, Indices], low: int, high: int) -> tuple[Indices, Indices]:
    first, stop = ranges[0][low:high], ranges[1][low:high]
    return np.repeat(np.arange(low, high), stop - first), runs(first, offsets_of(stop - first))


def _largest_matching(rows: Indices, columns: Indices) -> Indices:
    """The rows that it has. Most pairs are alone, and need no solver."""
    alone = (np.bincount(rows).take(rows) == 1) & (np.bincount(columns).take(columns) == 1)
    if alone.all():
        return rows
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import maximum_flow

    # As a flow from a source through the rows and the columns to a sink. maximum_bipartite_matching walks the same
    # dead ends again and again, and takes many seconds over one cluster of a thousand spans.
    (ours, tails), (theirs, heads) = (np.unique(side[~alone], return_inverse=True) for side in (rows, columns))
    source, sink = len(ours) + len(theirs), len(ours) + len(theirs) + 1
    tails = np.hstack([tails, np.arange(len(ours), source), np.full(len(ours), source)]).astype(np.int32)
    heads = np.hstack([heads + len(ours), np.full(len(theirs), sink), np.arange(len(ours))]).astype(np.int32)
    network = csr_array((np.ones(len(tails), np.int32), (tails, heads)), shape=(sink + 1, sink + 1))
    flow = maximum_flow(network, source, sink, method="dinic").flow[[source], :].toarray()[0]
    return np.hstack([rows[alone], ours[flow[: len(ours)] > 0]])
