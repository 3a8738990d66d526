"""Cutting a job's shards into parts, each worth a task."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from seqeval_cli.files.shards import Shard
from seqeval_cli.jobs.parts import Part
from seqeval_cli.jobs.plan import Plan

_PART_BYTES, _PART_SHARDS = 8 << 20, 64  # enough to fill a few batches


def cut_into_parts(shards: Sequence[Shard], count: int) -> list[Part]:
    """About `count` runs of shards, of similar cost."""
    costs = np.cumsum([_cost(shard) for shard in shards])
    cuts = np.searchsorted(costs, np.linspace(0, costs[-1], count + 1)[1:-1], side="right")
    edges = sorted({0, len(shards), *cuts.tolist()})
    return [Part(tuple(shards[start:stop]), last=stop == len(shards)) for start, stop in pairwise(edges)]


def _cost(shard: Shard) -> int:
    return max(shard.size, _PART_BYTES // _PART_SHARDS)


def usual_part_count(shards: Sequence[Shard]) -> int:
    """It never depends on the threads, so that sums repeat exactly."""
    return math.ceil(sum(map(_cost, shards)) / _PART_BYTES)


def numbered(parts: list[Part], counts: Iterator[int]) -> list[Part]:
    """The parts, told where they start, from the sizes of all but the last."""
    firsts = np.cumsum([0, *counts]).tolist()
    return [replace(part, first=first) for part, first in zip(parts, firsts, strict=True)]


def count_part(plan: Plan, part: Part) -> int:
    return sum(map(plan.leader.count, part.shards))
