"""The counts and figures of --by. There may be tens of thousands of groups, so both are kept as columns."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import count, filterfalse, pairwise
from typing import Any

import numpy as np

from seqeval_cli.chunks.counts import (
    Change,
    Counts,
    Matched,
    MeasuredFigures,
    figures,
    in_order,
    mean_ratio,
)
from seqeval_cli.chunks.matching import distinct_keys
from seqeval_cli.devices import namespace, to_host
from seqeval_cli.errors import InputError, option
from seqeval_cli.lazy import lazy
from seqeval_cli.records import Columnar, plain
from seqeval_cli.sequences import Array, Indices, Spans

MAX_GROUPS = 100_000
MOST_ON_PAGE = 10_000
_BLOCK = 500  # groups that are dictionaries at one time
_SIZES = ("sequences", "tokens", "right_tags", "dropped_gold", "dropped_pred", "untagged", "untokenised")


@dataclass(frozen=True, eq=False)
class GroupCounts:
    names: list[str]
    types: list[str]
    sizes: Array  # [_SIZES, groups]
    cells: Array  # [group, type, gold, pred, halves; cells]: sorted, for each type that a group has

    @classmethod
    def of(cls, matched: Matched, group_of: Indices, names: list[str]) -> "GroupCounts":
        """`group_of` gives each sequence's index into `names`."""
        gold, pred, wrong = matched.gold, matched.pred, matched.wrong_tags()
        group_of = group_of.astype(np.int64)

        def summed(by_sequence: Array) -> Array:
            return np.bincount(group_of, by_sequence, len(names)).astype(np.int64)

        def in_each(positions: Array, offsets: Indices) -> Array:
            return np.diff(to_host(positions.searchsorted(namespace(positions).asarray(offsets))))

        def keys(chunks: Spans) -> Array:
            keys: Array = np.repeat(group_of * len(gold.chunks.names), in_each(chunks.starts, gold.offsets))
            keys += to_host(chunks.types)
            return keys

        sequences = np.bincount(group_of, minlength=len(names))
        tokens = right = 0 * sequences
        if gold.token_offsets is not None:
            tokens = summed(np.diff(gold.token_offsets))
            if wrong is not None:
                right = tokens - summed(in_each(wrong.nonzero()[0], gold.token_offsets))
        dropped = (np.bincount(group_of[side.dropped], minlength=len(names)) for side in (gold, pred))
        unknown = sequences * (wrong is None), sequences * (gold.token_offsets is None)
        parts = [keys(chunks) for chunks in (gold.chunks, pred.chunks, matched.credited)]
        found, numbers = distinct_keys(np.hstack(parts), len(names) * len(gold.chunks.names))
        own = np.split(numbers, np.cumsum([len(part) for part in parts[:-1]]))
        counts = np.array([np.bincount(one, minlength=len(found)) for one in own]) * [[1], [1], [matched.worth]]
        cells = np.vstack([*np.divmod(found, max(1, len(gold.chunks.names))), counts])
        return cls(names, list(gold.chunks.names), np.array([sequences, tokens, right, *dropped, *unknown]), cells)

    def __add__(self, other: "GroupCounts") -> "GroupCounts":
        new = list(filterfalse(self.numbers.__contains__, other.names))
        names, types = self.names + new, list(dict.fromkeys(self.types + other.types))
        numbers = self.numbers | dict(zip(new, count(len(self.names)))) if new else self.numbers
        if len(names) > MAX_GROUPS:
            message = f"{option('by')} finds more than {MAX_GROUPS:,} values."
            raise InputError(message, "Name a column such as a domain, not an id.")
        groups = _places(numbers, other.names)
        sizes = np.pad(self.sizes, ((0, 0), (0, len(new))))
        sizes[:, groups] += other.sizes
        total = GroupCounts(names, types, sizes, _merged(self.cells, other._cells_among(groups, types), len(types)))
        vars(total)["numbers"] = numbers  # numbering them again would cost more than the rest of the sum
        return total

    @lazy
    def numbers(self) -> dict[str, int]:
        return _numbers(self.names)

    def _cells_among(self, groups: Indices, types: list[str]) -> Array:
        """Renumbered, given each group's new number and the new list of types."""
        return np.vstack([groups[self.cells[0]], _places(_numbers(types), self.types)[self.cells[1]], self.cells[2:]])

    def result_bytes(self, listed: int) -> int:
        """Roughly what the figures and their JSON take, with so many types listed in every group."""
        return 400 * (2 * len(self.names) + max(len(self.cells[0]), len(self.names) * listed))

    def arranged(self, names: list[str], listed: Sequence[str]) -> "GroupCounts":
        """With the groups in this order and the types in theirs, and a cell in each group for each listed type."""
        types = in_order([*self.types, *listed])
        groups = _places(_numbers(names), self.names)
        always = np.unique(_places(_numbers(types), listed))
        empty = np.zeros((5, len(names), len(always)), np.int64)
        empty[0], empty[1] = np.arange(len(names))[:, None], always
        cells = _merged(empty.reshape(5, -1), self._cells_among(groups, types), len(types))
        sizes = self.sizes[:, np.argsort(groups)]
        sizes[-2:] = sizes[-2:].any(axis=1, keepdims=True)  # known by the batch, so no group may depend on them
        return GroupCounts(names, types, sizes, cells)

    def between(self, first: int, stop: int) -> "GroupCounts":
        cells = self.cells[:, slice(*self.cells[0].searchsorted([first, stop]))].copy()
        cells[0] -= first
        return GroupCounts(self.names[first:stop], self.types, self.sizes[:, first:stop], cells)

    def counts(self, group: int) -> Counts:
        cells = self.between(group, group + 1).cells[1:].tolist()
        gold, pred, halves = (
            {self.types[at]: n for at, n in zip(cells[0], row, strict=True) if n} for row in cells[1:]
        )
        sizes = dict(zip(_SIZES, self.sizes[:, group].tolist(), strict=True))
        return Counts(gold=gold, pred=pred, halves=halves, **sizes)

    @property
    def edges(self) -> Indices:
        """Where each group's cells begin, and where the last one's end."""
        return np.searchsorted(self.cells[0], np.arange(len(self.names) + 1))

    def by_group(self, values: Array) -> Array:
        """The sums of something that each cell has."""
        totals: Array = np.append(0, values.cumsum())[self.edges]
        return totals[1:] - totals[:-1]

    def f1(self) -> Array:
        gold, pred, halves = map(self.by_group, self.cells[2:])
        return _ratios(halves, gold + pred)


def _places(numbers: Mapping[str, int], names: Sequence[str]) -> Indices:
    return np.fromiter(map(numbers.__getitem__, names), np.int64, len(names))


def _numbers(names: Iterable[str]) -> dict[str, int]:
    return dict(zip(names, count()))


def _merged(ours: Array, theirs: Array, types: int) -> Array:
    """The sum of two sets of cells, of which ours are sorted. They may be far more, so they are only copied."""
    keys, other = ours[0] * types + ours[1], theirs[0] * types + theirs[1]
    order = np.argsort(other)
    theirs, other = theirs.take(order, axis=1), other[order]
    places = keys.searchsorted(other)
    known = np.append(keys, -1)[places] == other
    cells = ours.copy()
    for row, more in zip(cells[2:], theirs[2:], strict=True):
        row[places[known]] += more[known]
    return cells if known.all() else np.insert(cells, places[~known], theirs[:, ~known], axis=1)


def _ratios(parts: Array, wholes: Array) -> Array:
    return np.asarray(parts / np.maximum(wholes, 1))


@dataclass(frozen=True)
class Group(MeasuredFigures):
    baseline: Change | None = None


class Groups(Columnar, Mapping[str, Group]):
    """Each group's figures, made when they are asked for."""

    fbeta: Callable[[int, int, float], float] | None = None  # of gold, pred and correct, where --beta asks for it

    def __init__(self, counts: GroupCounts, baseline: GroupCounts | None, listed: Sequence[str], strict: bool) -> None:
        names = in_order(counts.names)
        self._measures: list[Callable[[str], Mapping[str, object]]] = []
        self._counts, self._listed, self._strict = counts.arranged(names, listed), listed, strict
        self._before = None if baseline is None else baseline.arranged(names, ()).f1()

    def __iter__(self) -> Iterator[str]:
        return iter(self._counts.names)

    def __len__(self) -> int:
        return len(self._counts.names)

    def __repr__(self) -> str:
        return repr(dict(self))

    def __getitem__(self, name: str) -> Group:
        number = self._counts.numbers[name]
        own = figures(self._counts.counts(number), self._listed, self._strict)
        if self.fbeta:
            types = {name: scores.with_fbeta(self.fbeta) for name, scores in own.types.items()}
            own = replace(own, fbeta=self.fbeta(own.gold, own.pred, own.correct), types=types)
        before = None if self._before is None else float(self._before[number])
        change = None if before is None else Change(before, own.f1 - before)
        return Group(**vars(own), baseline=change, measures=self._measured(name))

    def add_keys(self, keys: Callable[[str], Mapping[str, object]]) -> None:
        """Give every group the further keys that a function makes for its name."""
        self._measures.append(keys)

    def _measured(self, name: str) -> dict[str, object]:
        return {key: value for measure in self._measures for key, value in measure(name).items()}

    def lowest(self, most: int) -> list[str]:
        """The groups with the lowest F1, the larger first. Those without chunks have no score, and come last."""
        counts = self._counts
        gold, pred = map(counts.by_group, counts.cells[2:4])
        return [counts.names[at] for at in np.lexsort((-gold, counts.f1(), gold + pred == 0))[:most]]

    def blocks(self) -> Iterator[dict[str, Any]]:
        for first in range(0, len(self), _BLOCK):
            counts = self._counts.between(first, first + _BLOCK)
            rows = _figures(counts)
            if self.fbeta:
                for scores in (one for row in rows for one in (row, *row["types"].values())):
                    scores["fbeta"] = self.fbeta(scores["gold"], scores["pred"], scores["correct"])
            if self._strict:
                for row, (gold, pred) in zip(rows, counts.sizes[3:5].T.tolist(), strict=True):
                    row["dropped"] = {"gold": gold, "pred": pred}
            if self._before is not None:
                for row, before in zip(rows, self._before[first : first + _BLOCK].tolist(), strict=True):
                    row["baseline"] = {"f1": before, "delta": row["f1"] - before}
            if self._measures:
                for row, name in zip(rows, counts.names, strict=True):
                    row |= plain(self._measured(name))
            yield dict(zip(counts.names, rows, strict=True))


def greatest_fall(groups: Mapping[str, Any]) -> str | None:
    """Return the group whose F1 fell most since the baseline, if any fell."""
    blocks = groups.blocks() if isinstance(groups, Groups) else [groups]
    changes = ((own["baseline"]["delta"], name) for block in blocks for name, own in block.items() if "baseline" in own)
    delta, name = min(changes, default=(0, None))
    return name if delta < 0 else None


def _figures(counts: GroupCounts) -> list[dict[str, Any]]:
    """What `figures` gives for each group, as dictionaries."""
    _, numbers, gold, pred, halves = counts.cells
    sequences, tokens, right, *_, untagged, untokenised = counts.sizes
    edges, unknown = counts.edges, np.array(None)
    names, scores = np.array(counts.types, object)[numbers].tolist(), _scores(gold, pred, halves)
    columns = zip(
        sequences.tolist(),
        np.where(untokenised, unknown, tokens).tolist(),
        np.where(untagged, unknown, _ratios(right, tokens)).tolist(),
        _scores(*map(counts.by_group, (gold, pred, halves))),
        _averages(counts, np.ones_like(gold), edges),
        _averages(counts, gold, edges),
        [dict(zip(names[first:stop], scores[first:stop], strict=True)) for first, stop in pairwise(edges.tolist())],
        strict=True,
    )
    return [
        {
            "sequences": size,
            "tokens": tokens,
            "accuracy": accuracy,
            **own,
            "macro": macro,
            "weighted": weighted,
            "types": types,
        }
        for size, tokens, accuracy, own, macro, weighted, types in columns
    ]


def _scores(gold: Array, pred: Array, halves: Array) -> list[dict[str, float]]:
    correct, odd = (halves // 2).astype(object), halves % 2 == 1
    correct[odd] = halves[odd] / 2
    columns = gold, pred, correct, *(_ratios(halves, wholes) for wholes in (2 * pred, 2 * gold, gold + pred))
    return [
        {"gold": gold, "pred": pred, "correct": correct, "precision": precision, "recall": recall, "f1": f1}
        for gold, pred, correct, precision, recall, f1 in zip(*(one.tolist() for one in columns), strict=True)
    ]


def _averages(counts: GroupCounts, weights: Array, edges: Indices) -> list[dict[str, float]]:
    """As `mean_ratio`, for all groups at once where a common denominator fits a float."""
    groups, _, gold, pred, halves = counts.cells
    parts, total, filled, columns = weights * halves, counts.by_group(weights), np.flatnonzero(np.diff(edges)), []
    for wholes in (2 * pred, 2 * gold, gold + pred):
        wholes = np.where(parts, wholes, 1)
        fits = np.bincount(groups, np.log2(wholes), len(total)) + np.log2(total + 1) < 52
        common = np.ones(len(total), np.int64)
        common[filled] = np.lcm.reduceat(np.where(fits[groups], wholes, 1), edges[filled])
        means = _ratios(counts.by_group(parts * (common[groups] // wholes)), common * total)
        for group in np.flatnonzero(~fits).tolist():
            own = slice(edges[group], edges[group + 1])
            means[group] = mean_ratio(parts[own].tolist(), wholes[own].tolist(), int(total[group]))
        columns.append(means.tolist())
    return [
        {"precision": precision, "recall": recall, "f1": f1} for precision, recall, f1 in zip(*columns, strict=True)
    ]
