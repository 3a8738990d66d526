"""A batch's counts. They are keyed by name and they add, so batches, threads and shards are one sum.

Array code counts under all settings, and the compiled counter gives the same counts for the usual ones.
"""

import functools
import importlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np

from seqeval_cli.chunks.from_tags import Chunks, tally
from seqeval_cli.chunks.matching import credits
from seqeval_cli.chunks.rules import Rules
from seqeval_cli.chunks.schemes import TagTable
from seqeval_cli.chunks.sides import Side
from seqeval_cli.devices import namespace, to_host
from seqeval_cli.errors import InputError
from seqeval_cli.sequences import Array, Sequences

Addable = TypeVar("Addable", bound=Any)


def added(one: Mapping[str, Addable], other: Mapping[str, Addable]) -> dict[str, Addable]:
    return {**one, **{key: one[key] + value if key in one else value for key, value in other.items()}}


@dataclass(frozen=True)
class Counts:
    sequences: int = 0
    tokens: int = 0
    right_tags: int = 0
    gold: dict[str, int] = field(default_factory=dict)  # chunks by type
    pred: dict[str, int] = field(default_factory=dict)
    halves: dict[str, int] = field(default_factory=dict)  # of credit: a right chunk earns two
    dropped_gold: int = 0
    dropped_pred: int = 0
    untagged: int = 0  # sequences whose two sides are not tags on the same tokens
    untokenised: int = 0  # sequences whose tokens are unknown

    def __add__(self, other: "Counts") -> "Counts":
        return Counts(
            self.sequences + other.sequences,
            self.tokens + other.tokens,
            self.right_tags + other.right_tags,
            added(self.gold, other.gold),
            added(self.pred, other.pred),
            added(self.halves, other.halves),
            self.dropped_gold + other.dropped_gold,
            self.dropped_pred + other.dropped_pred,
            self.untagged + other.untagged,
            self.untokenised + other.untokenised,
        )


@dataclass(frozen=True, eq=False)
class Counted:
    """One prediction of one batch."""

    counts: Counts
    seen: frozenset[str]  # the types of both sides' chunks, counted or not
    fractions: list[Array]  # as Matched.fractions, where they were asked for


@dataclass(frozen=True, eq=False)
class Matched:
    """A batch's gold and predicted chunks, and the credit earned."""

    gold: Side
    pred: Side
    credited: Chunks
    worth: int  # of each credited chunk, in halves

    @classmethod
    def of(cls, gold: Side, pred: Side, match: str, role: str = "pred") -> "Matched":
        """For `text` and `distinct`, the sides are already strings."""
        if match in ("untyped", "partial"):
            gold, pred = gold.untyped(), pred.untyped()
        elif match == "token":
            gold, pred = gold.by_token(), pred.by_token()
        try:
            credited = credits(gold.chunks, pred.chunks, match, gold.offsets)
        except InputError as error:
            error.role = role
            raise
        return cls(gold, pred, credited, 1 if match == "partial" else 2)

    def counted(self, by_sequence: bool) -> Counted:
        return Counted(self.counts(), self.gold.seen | self.pred.seen, self.fractions() if by_sequence else [])

    def wrong_tags(self) -> Array | None:
        """For each token, unless a side has no tags on these tokens."""
        gold, pred = self.gold.tags, self.pred.tags
        wrong: Array | None = None if gold is None or pred is None else gold != pred
        return wrong

    def counts(self) -> Counts:
        gold, types, wrong = self.gold, self.gold.types, self.wrong_tags()
        sequences, tokens = len(gold.offsets) - 1, 0 if gold.token_offsets is None else int(gold.token_offsets[-1])

        def by_type(chunks: Chunks, worth: int = 1) -> dict[str, int]:
            return {types[number]: worth * count for number, count in tally(chunks.types, len(types)).items()}

        return Counts(
            sequences,
            tokens,
            0 if wrong is None else tokens - int(namespace(wrong).count_nonzero(wrong)),
            by_type(gold.chunks),
            by_type(self.pred.chunks),
            by_type(self.credited, self.worth),
            len(gold.dropped),
            len(self.pred.dropped),
            sequences * (wrong is None),
            sequences * (gold.token_offsets is None),
        )

    def fractions(self) -> list[Array]:
        """Each sequence's share of F1's numerator, 2 × correct, and of its denominator, gold + pred. On the host."""
        offsets = namespace(self.credited.starts).asarray(self.gold.offsets)

        def in_each(chunks: Chunks) -> Array:
            return np.diff(to_host(chunks.starts.searchsorted(offsets)))

        return [self.worth * in_each(self.credited), in_each(self.gold.chunks) + in_each(self.pred.chunks)]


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
    table, *more = rules.tables(gold)
    if counter() is None or more or rules.strict or rules.rename or rules.match != "exact":
        return None
    if by_sequence and not all(map(rules.keeps, table.types)):
        return None
    by_slot = np.zeros((len(table.types) + 2, 3), np.int64)
    fractions = np.zeros((len(gold) if by_sequence else 0, 2), np.int64)
    counter().count(gold.values, pred.values, gold.offsets, _codes(table), by_slot, fractions)
    _, *rows, unreadable = by_slot.tolist()
    if any(unreadable):
        return None
    seen = {name: row for name, row in zip(table.types, rows, strict=True) if any(row)}
    kept = [(name, row) for name, row in seen.items() if rules.keeps(name)]

    def by_type(column: int, worth: int = 1) -> dict[str, int]:
        return {name: worth * row[column] for name, row in kept if row[column]}

    right_tags = int(np.count_nonzero(rules.as_read(gold) == rules.as_read(pred)))
    counts = Counts(len(gold), gold.tokens, right_tags, by_type(0), by_type(1), by_type(2, worth=2))
    return Counted(counts, frozenset(seen), list(fractions.T) if by_sequence else [])
