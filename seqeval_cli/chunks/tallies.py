"""Counting, in the ways that NumPy and CuPy share."""

from collections.abc import Mapping
from typing import Any, TypeVar

from seqeval_cli.devices import namespace, to_host
from seqeval_cli.sequences import Array

Addable = TypeVar("Addable", bound=Any)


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


def owners(offsets: Array, positions: Array) -> Array:
    """The run that each position is in: under offsets [0, 2, 2, 3], positions 1 and 2 are in runs 0 and 2."""
    runs: Array = namespace(positions).asarray(offsets).searchsorted(positions, side="right") - 1
    return runs


def added(one: Mapping[str, Addable], other: Mapping[str, Addable]) -> dict[str, Addable]:
    return {**one, **{key: one[key] + value if key in one else value for key, value in other.items()}}
