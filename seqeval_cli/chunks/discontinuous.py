"""Spans in pieces, as brat has them.

Such a span is one row, whose `start` and `end` are its extent. Its column `gaps` lists where each gap begins and ends,
counted from the span's start, so it holds on any axis. It is null for a span in one piece.
"""

from collections.abc import Callable, Sequence
from typing import cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqeval_cli.chunks.tags import entangled
from seqeval_cli.sequences import Array, Indices, Spans, offsets_of, runs


def pieces_of(spans: Spans) -> Spans:
    """Give a row for each piece, span by span. Its column `span` is the row that it is a piece of."""
    gaps = spans.columns["gaps"] if spans.in_pieces else pa.nulls(len(spans), pa.list_(pa.int64()))
    counts = pc.list_value_length(gaps).fill_null(0).to_numpy() // 2 + 1
    rows, edges = np.repeat(np.arange(len(spans)), counts), offsets_of(counts)
    pieces = spans.select(*(name for name in ("start", "end", "type", "sequence") if name in spans.columns)).take(rows)
    inner, before_gap = pc.list_flatten(gaps).to_numpy(), np.delete(np.arange(len(rows)), edges[1:] - 1)
    pieces.ends[before_gap] = pieces.starts[before_gap] + inner[::2]
    pieces.starts[before_gap + 1] += inner[1::2]
    return pieces.with_columns(span=rows)


def rejoined(pieces: Spans) -> Spans:
    """Give the `start`, `end`, `sequence` and `gaps` of spans whose pieces have moved, and may have merged."""
    rows, starts, ends = pieces.columns["span"], pieces.starts, pieces.ends
    first = np.diff(rows, prepend=-1) != 0
    after_gap = np.flatnonzero(~first & (starts >= np.roll(ends, 1)))
    inner = np.stack([ends[after_gap - 1], starts[after_gap]], axis=1) - starts[first][rows[after_gap], None]
    counts = 2 * np.bincount(rows[after_gap], minlength=first.sum())
    gaps = pa.ListArray.from_arrays(offsets_of(counts).astype(np.int32), inner.ravel(), mask=pa.array(counts == 0))
    return pieces.take(first).without("span").with_columns(end=ends[np.roll(first, -1)], gaps=gaps)


def _edges(pieces: Spans, count: int) -> Indices:
    """Give each span's first piece, and then the number of pieces."""
    return np.searchsorted(pieces.columns["span"], np.arange(count + 1))


def _in_order(pieces: Spans) -> Spans:
    return pieces.take(np.argsort(pieces.starts, kind="stable"))


def shapes(sides: Sequence[Spans]) -> list[Indices]:
    """Number the spans of each side by their gaps, in an order that holds among any spans. No gap is 0."""
    gaps = [cast("pa.Array", one.columns["gaps"]).to_pylist() if one.in_pieces else [None] * len(one) for one in sides]
    keys = [[tuple(one or ()) for one in own] for own in gaps]
    numbers = {key: number for number, key in enumerate(sorted({()}.union(*keys)))}
    return [np.fromiter(map(numbers.__getitem__, own), np.int64, len(own)) for own in keys]


def joined_strings(spans: Spans, strings_of: Callable[[Spans], pa.Array]) -> pa.Array:
    """Join the strings of each span's pieces by spaces. It is null if they are unknown."""
    pieces = pieces_of(spans)
    lists = pa.LargeListArray.from_arrays(_edges(pieces, len(spans)), strings_of(pieces))
    return pc.binary_join(lists, pa.scalar(" ", lists.type.value_type))


def count_touched(spans: Spans, touched: Callable[[Spans], tuple[Indices, Indices]]) -> Indices:
    """Count the words or tokens that each span's pieces reach into, given the range of them for each piece."""
    pieces = pieces_of(spans)
    rows, (first, stop) = pieces.columns["span"], touched(pieces)
    first = np.where(np.diff(rows, prepend=-1) == 0, np.maximum(first, np.roll(stop, 1)), first)
    return np.bincount(rows, stop - first, len(spans)).astype(np.int64)


def first_sharing(chunks: Spans, others: Spans, first_overlapping: Callable[[Spans, Spans], Array]) -> Array:
    """For each chunk, give the index of the first of the others that a piece of it overlaps, or -1."""
    ours, theirs = pieces_of(chunks), _in_order(pieces_of(others))
    met = np.append(theirs.columns["span"], len(others))[first_overlapping(ours, theirs)]
    found = np.full(len(chunks), len(others))
    np.minimum.at(found, ours.columns["span"], met)
    return np.where(found < len(others), found, -1)


def sharing(gold: Spans, pred: Spans, rows: Indices, columns: Indices) -> Array:
    """Tell for these pairs of a gold and a predicted span whether they share a position."""
    ours, theirs = pieces_of(gold), pieces_of(pred)
    edges = _edges(ours, len(gold))
    counts = np.diff(edges)[rows]
    pair, own = np.repeat(np.arange(len(rows)), counts), runs(edges[rows], offsets_of(counts))
    # With each predicted span on its own stretch of an axis, one search finds its first piece that ends late enough.
    base, width = pred.starts.astype(np.int64), pred.ends - pred.starts
    shift = offsets_of(width)[:-1] - base
    moved, other = shift[theirs.columns["span"]], columns[pair]
    start, end = (edge[own].clip(base[other], pred.ends[other]) + shift[other] for edge in (ours.starts, ours.ends))
    after = (theirs.ends + moved).searchsorted(start, side="right")
    met = (start < end) & (np.append(theirs.starts + moved, np.iinfo(np.int64).max)[after] < end)
    return np.bincount(pair[met], minlength=len(rows)) > 0


def count_entangled(spans: Spans) -> int:
    """Count the spans that share a position with another."""
    pieces = _in_order(pieces_of(spans))
    return len(np.unique(pieces.columns["span"][entangled(pieces.starts, pieces.ends)]))
