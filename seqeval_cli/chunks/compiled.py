"""The compiled counter, for the settings that it covers. The array code gives the same counts for all settings."""

import functools
import importlib
from typing import Any

import numpy as np

from seqeval_cli.chunks.counts import Counted, Counts
from seqeval_cli.chunks.rules import Rules
from seqeval_cli.chunks.schemes import TagTable
from seqeval_cli.sequences import Array, Sequences


@functools.cache
def counter() -> Any:
    """The extension module, or None where the package was installed without a compiler."""
    try:
        return importlib.import_module("seqeval_cli.chunks._counter")
    except ModuleNotFoundError:
        return None


@functools.lru_cache(maxsize=16)
def _codes(table: TagTable) -> Array:
    """Slot 0 is O, the types follow, and the last slot catches the tags that cannot be read."""
    slots = table.type_of.astype(np.int64) + 1
    slots[list(table.unreadable)] = len(table.types) + 1
    return np.asarray(slots << 2 | (table.leaves_open >= 0) << 1 | (table.continues >= 0), np.uint16)


def count_compiled(gold: Sequences, pred: Sequences, rules: Rules, by_sequence: bool) -> Counted | None:
    """The counts of 16-bit ids on the host, or None if the array code must do it, be it only to word an error."""
    table = rules.table(gold)
    filtered = not rules.kept(table).all()
    if counter() is None or rules.strict or rules.match != "exact" or (by_sequence and filtered):
        return None
    by_slot = np.zeros((len(table.types) + 2, 3), np.int64)
    fractions = np.zeros((len(gold) if by_sequence else 0, 2), np.int64)
    counter().count(gold.values, pred.values, gold.offsets, _codes(table), by_slot, fractions)
    if by_slot[-1].any():
        return None
    seen = {name: row for name, row in zip(table.types, by_slot[1:-1].tolist(), strict=True) if any(row)}

    def by_type(column: int, worth: int = 1) -> dict[str, int]:
        return {name: worth * row[column] for name, row in seen.items() if row[column] and rules.keeps(name)}

    right_tags = int(np.count_nonzero(gold.values == pred.values))
    counts = Counts(len(gold), gold.tokens, right_tags, by_type(0), by_type(1), by_type(2, worth=2))
    return Counted(counts, frozenset(seen), list(fractions.T) if by_sequence else [])
