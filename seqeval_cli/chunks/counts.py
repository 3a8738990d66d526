"""Count a batch's chunks, and make figures of the final counts.

Counts are keyed by name and they add, so batches, threads and shards are one sum. Array code counts under all
settings, and the compiled counter gives the same counts for the usual ones. Each figure is one division of exact
numbers, so a gate that is just met passes.
"""

import functools
import importlib
import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from types import ModuleType
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from seqeval_cli.chunks.matching import credits, tally
from seqeval_cli.chunks.rules import Rules, Side
from seqeval_cli.chunks.schemes import TagTable
from seqeval_cli.devices import namespace, to_host
from seqeval_cli.errors import InputError
from seqeval_cli.records import HIDDEN, NULLABLE, Record, Sum
from seqeval_cli.sequences import Array, Sequences, Spans

LENGTHS = ("1", "2", "3", "4+")  # of chunks, in tokens or words, as they are counted
_NUMBER = re.compile("([0-9]+)")


@dataclass(frozen=True)
class Counts(Sum):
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


class Counted(NamedTuple):
    """One prediction of one batch."""

    counts: Counts
    seen: frozenset[str]  # the types of both sides' chunks, counted or not
    fractions: list[Array]  # as Matched.fractions, where they were asked for


class Matched(NamedTuple):
    """A batch's gold and predicted chunks, and the credit earned."""

    gold: Side
    pred: Side
    credited: Spans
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
        gold, types, wrong = self.gold, self.gold.chunks.names, self.wrong_tags()
        sequences, tokens = len(gold.offsets) - 1, 0 if gold.token_offsets is None else int(gold.token_offsets[-1])

        def by_type(chunks: Spans, worth: int = 1) -> dict[str, int]:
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
        correct, gold, pred = map(self.in_each, (self.credited, self.gold.chunks, self.pred.chunks))
        return [self.worth * correct, gold + pred]

    def in_each(self, chunks: Spans) -> Array:
        """Count these chunks in each sequence, on the host."""
        return np.diff(to_host(chunks.starts.searchsorted(namespace(chunks.starts).asarray(self.gold.offsets))))


@functools.cache
def counter() -> ModuleType | None:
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
    if (compiled := counter()) is None or more or rules.strict or rules.rename or rules.match != "exact":
        return None
    if by_sequence and not all(map(rules.keeps, table.types)):
        return None
    by_slot = np.zeros((len(table.types) + 2, 3), np.int64)
    fractions = np.zeros((len(gold) if by_sequence else 0, 2), np.int64)
    compiled.count(gold.values, pred.values, gold.offsets, _codes(table), by_slot, fractions)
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


@dataclass(frozen=True)
class Scores(Record):
    gold: int
    pred: int
    correct: float  # whole, unless matching is partial
    precision: float
    recall: float
    f1: float
    fbeta: float | None = field(default=None, kw_only=True)

    @classmethod
    def of(cls, gold: int, pred: int, halves: int) -> "Scores":
        correct = halves / 2 if halves % 2 else halves // 2
        return cls(gold, pred, correct, ratio(halves, 2 * pred), ratio(halves, 2 * gold), ratio(halves, gold + pred))

    def with_fbeta(self, fbeta: Callable[[int, int, float], float]) -> "Scores":
        """Add F-beta, given as a function of gold, pred and correct."""
        return replace(self, fbeta=fbeta(self.gold, self.pred, self.correct))


@dataclass(frozen=True)
class Average(Record):
    precision: float
    recall: float
    f1: float


@dataclass(frozen=True)
class Change(Record):
    f1: float  # the baseline's
    delta: float  # pred − baseline


@dataclass(frozen=True)
class Dropped(Record):
    gold: int
    pred: int


@dataclass(frozen=True)
class Figures(Record):
    """The scores of a whole input, or of one group."""

    sequences: int
    tokens: int | None = field(metadata=NULLABLE)  # spans may come without any
    accuracy: float | None = field(metadata=NULLABLE)  # of tags on the same tokens
    gold: int
    pred: int
    correct: float
    precision: float
    recall: float
    f1: float
    fbeta: float | None = field(default=None, kw_only=True)
    macro: Average
    weighted: Average
    types: dict[str, Scores]
    dropped: Dropped | None


@dataclass(frozen=True)
class MeasuredFigures(Figures):
    """Figures that also have the keys of those measures for which no field is declared."""

    measures: Mapping[str, object] = field(default_factory=dict, kw_only=True, metadata=HIDDEN, repr=False)

    def __iter__(self) -> Iterator[str]:
        yield from super().__iter__()
        yield from self.measures

    def with_keys(self, keys: Mapping[str, Any]) -> Self:
        declared = {key: value for key, value in keys.items() if key in vars(self)}
        others = {key: value for key, value in keys.items() if key not in declared}
        return replace(self, measures={**self.measures, **others}, **declared)

    if not TYPE_CHECKING:  # or any misspelt field would pass

        def __getattr__(self, name: str) -> object:
            if name in vars(self).get("measures", ()):
                return self.measures[name]
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")


def ratio(part: int, whole: int) -> float:
    return part / whole if whole else 0.0


def mean_ratio(parts: Sequence[int], wholes: Sequence[int], count: int) -> float:
    """The sum of the ratios over `count`. Over a common denominator, it too is one division."""
    common = math.lcm(*filter(None, wholes))
    return ratio(
        sum([part * (common // whole) for part, whole in zip(parts, wholes, strict=True) if part]), common * count
    )


def in_order(names: Iterable[str]) -> list[str]:
    """Each once, alphabetically, but with 2 before 10."""
    distinct = list(set(names))
    parts = _NUMBER.split("\ud800".join(distinct).casefold())  # all at once, apart by what no text has
    parts[1::2] = [number.zfill(20) for number in parts[1::2]]
    return [name for _, name in sorted(zip("".join(parts).split("\ud800"), distinct, strict=False))]


def figures(counts: Counts, listed: Iterable[str] = (), strict: bool = False) -> Figures:
    names = in_order([*counts.gold, *counts.pred, *listed])
    gold, pred, halves = ([side.get(name, 0) for name in names] for side in (counts.gold, counts.pred, counts.halves))
    wholes = [2 * one for one in pred], [2 * one for one in gold], list(map(int.__add__, gold, pred))
    weighted = list(map(int.__mul__, halves, gold))
    return Figures(
        sequences=counts.sequences,
        tokens=None if counts.untokenised else counts.tokens,
        accuracy=None if counts.untagged else ratio(counts.right_tags, counts.tokens),
        **vars(Scores.of(sum(gold), sum(pred), sum(halves))),
        macro=Average(*[mean_ratio(halves, own, len(names)) for own in wholes]),
        weighted=Average(*[mean_ratio(weighted, own, sum(gold)) for own in wholes]),
        types=dict(zip(names, map(Scores.of, gold, pred, halves), strict=True)),
        dropped=Dropped(counts.dropped_gold, counts.dropped_pred) if strict else None,
    )
