"""Overlaps among chunks that may nest. On the host."""

from collections.abc import Iterator

import numpy as np

from seqeval_cli.chunks.from_tags import Chunks, owners
from seqeval_cli.errors import InputError
from seqeval_cli.sequences import Array, Indices, first_of, offsets_of, runs

MAX_PAIRS = 1_000_000  # of a gold and a predicted chunk that overlap, in one cluster


def first_overlapping(chunks: Chunks, others: Chunks) -> Array:
    """For each chunk, the index of the first of the others that overlaps it, or -1."""
    first = np.maximum.accumulate(others.ends).searchsorted(chunks.starts, side="right")
    return np.where(np.append(others.starts, np.iinfo(np.int64).max)[first] < chunks.ends, first, -1)


def apart_by_type(*sides: Chunks) -> list[tuple[Chunks, Indices]]:
    """Each side with every type on its own stretch of the axis, and the index that each chunk had before."""
    length, apart = max(int(one.ends.max(initial=0)) for one in sides), []
    for one in sides:
        order = np.argsort(one.types.astype(np.min_scalar_type(one.types.max(initial=0))), kind="stable")
        chunks = one[order]
        shift = chunks.types.astype(np.int64) * length
        apart.append((Chunks(chunks.starts + shift, chunks.ends + shift, chunks.types, one.nested), order))
    return apart


def best_overlaps(gold: Chunks, pred: Chunks, offsets: Indices) -> Indices:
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
            "Are these all candidates, not the chosen spans? --match exact and untyped have no such limit.",
            sequence=int(owners(offsets, gold.starts[order[edges[0][cluster : cluster + 1]]])[0]),
        )
    matched = [np.zeros(0, np.int64)]
    for first, stop in _blocks(pairs):
        outer_gold, inner_pred = _pairs_in(in_gold, edges[0][first], edges[0][stop])
        outer_pred, inner_gold = _pairs_in(in_pred, edges[1][first], edges[1][stop])
        rows = np.hstack([outer_gold, inner_gold]) - edges[0][first]
        matched.append(_largest_matching(rows, np.hstack([inner_pred, outer_pred]) - edges[1][first]) + edges[0][first])
    return np.sort(order[np.hstack(matched)])


def _cluster_edges(gold: Chunks, pred: Chunks) -> list[Indices]:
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
