"""Cutting a job into parts, each worth a task: a run of shards, with what it needs of the other inputs."""

import math
import sys
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from seqeval_cli.errors import Trouble, listening
from seqeval_cli.files.shards import Shard
from seqeval_cli.jobs.feeds import Feed, Form, whole_numbers
from seqeval_cli.jobs.plan import Plan

_PART_BYTES, _PART_SHARDS = 8 << 20, 64  # enough to fill a few batches

Counter = Callable[[list[Feed]], Iterable[list[int]]]  # maps `count_shards` over these, wherever work is done


@dataclass(frozen=True)
class Part:
    plan: Plan
    stop: int | None = None  # the number of the sequence after its last, where that has been counted
    last: bool = True

    @property
    def shards(self) -> tuple[Shard, ...]:
        return self.plan.leader.shards

    @property
    def first(self) -> int:
        """Where nothing has been counted, each part numbers its sequences from 0."""
        return self.shards[0].first or 0

    def between(self, start: int, stop: int) -> "Part":
        """Of these of its shards. It can be run on its own only if any flat arrays are `paired`."""
        plan, shards = self.plan, self.shards
        if stop - start == len(shards):
            return self
        first, end = shards[start].first, self.stop if stop == len(shards) else shards[stop].first
        last = self.last and stop == len(shards)
        narrow = replace(
            plan,
            leader=_with_shards(plan.leader, shards[start:stop]),
            companions=tuple(_covering(feed, first, None if last else end) for feed in plan.companions),
            flats=tuple(_with_shards(feed, feed.shards[start:stop] or feed.shards) for feed in plan.flats),
        )
        return Part(narrow, end, last)


def _with_shards(feed: Feed, shards: Sequence[Shard]) -> Feed:
    return replace(feed, source=replace(feed.source, shards=tuple(shards)))


def _covering(feed: Feed, first: int | None, stop: int | None) -> Feed:
    """With only the shards that may hold these sequences."""
    if len(feed.shards) == 1 or first is None:
        return feed

    def begins(shard: Shard) -> int:
        return sys.maxsize if shard.first is None else shard.first

    start = max(0, bisect_right(feed.shards, first, key=begins) - 1)
    end = len(feed.shards) if stop is None else max(start + 1, bisect_left(feed.shards, stop, key=begins))
    counted = end < len(feed.shards) and feed.shards[end].first is not None
    return _with_shards(feed, feed.shards[start : end if counted else None])


def cut_into_parts(plan: Plan, count: int, *, numbered: bool) -> list[Part]:
    """About `count` parts, of similar cost. If `numbered`, each begins at a shard whose `first` is known."""
    shards = plan.leader.shards
    cuts = (cut for cut in _edges(shards, count)[1:-1] if not numbered or shards[cut].first is not None)
    return [Part(plan).between(start, stop) for start, stop in pairwise([0, *cuts, len(shards)])]


def _edges(shards: Sequence[Shard], count: int) -> list[int]:
    costs = np.cumsum([_cost(shard) for shard in shards])
    # By their middles, so that shards of nearly one size never share a part while there are parts to spare.
    middles = costs - np.diff(costs, prepend=0) / 2
    return [0, *(np.flatnonzero(np.diff(middles * count // costs[-1])) + 1).tolist(), len(shards)]


def _cost(shard: Shard) -> int:
    return max(shard.size, _PART_BYTES // _PART_SHARDS)


def usual_part_count(shards: Sequence[Shard]) -> int:
    """It never depends on the threads, so that sums repeat exactly."""
    return math.ceil(sum(map(_cost, shards)) / _PART_BYTES)


def with_numbers(plan: Plan, counter: Counter) -> Plan:
    """With `first` set in the shards of the leader and its companions, as far as they can be counted."""
    return replace(
        plan,
        leader=_numbered(plan.leader, counter),
        companions=tuple(_numbered(feed, counter) for feed in plan.companions),
    )


def _numbered(feed: Feed, counter: Counter) -> Feed:
    if len(feed.shards) == 1 or feed.shards[-1].first is not None:
        return feed
    earlier, firsts = feed.shards[:-1], [0]
    edges = _edges(earlier, usual_part_count(earlier))
    runs = [_with_shards(feed, earlier[start:stop]) for start, stop in pairwise(edges)]
    for run, counts in zip(runs, counter(runs), strict=True):
        firsts += (firsts[-1] + np.cumsum(counts, dtype=np.int64)).tolist()
        if len(counts) < len(run.shards):
            break
    known = [replace(shard, first=first) for shard, first in zip(feed.shards, firsts, strict=False)]
    return _with_shards(feed, [*known, *feed.shards[len(known) :]])


def count_shards(feed: Feed) -> list[int]:
    """The sequences in each, up to a bad one. That is reported when it is read, after those before it are done."""
    counts = []
    try:
        with listening(lambda _: None):
            for shard in feed.shards:
                counts.append(feed.count(shard))
    except Trouble:
        pass
    return counts


def paired(plan: Plan) -> bool:
    """Whether each shard of the flat arrays holds just the tokens of the leader's shard in the same place."""
    leader = plan.leader
    if plan.companions or leader.form is Form.PADDED or any(len(f.shards) != len(leader.shards) for f in plan.flats):
        return False
    if len(leader.shards) == 1:
        return True
    try:
        with listening(lambda _: None):
            return all(
                {flat.array(flat.shards[index]).shape[0] for flat in plan.flats} == {sum(_token_counts(leader, shard))}
                for index, shard in enumerate(leader.shards)
            )
    except Trouble:  # reported when the shard is read
        return False


def _token_counts(feed: Feed, shard: Shard) -> Iterator[int]:
    for piece in replace(feed, carry=False).pieces(shard):
        if "lengths" in piece.fields:
            yield int(whole_numbers(piece, "lengths").sum())
        else:
            yield next(iter(piece.tokens.values())).tokens
