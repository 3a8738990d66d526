"""What went wrong with each chunk that is not exactly right, and which types were taken for which."""

from dataclasses import dataclass, field

import numpy as np

from seqeval_cli.chunks.counts import added
from seqeval_cli.chunks.from_tags import Chunks, tally
from seqeval_cli.chunks.matching import Pairs, coinciding, overlapping
from seqeval_cli.chunks.rules import Side
from seqeval_cli.sequences import Array

KINDS = ("type", "boundary", "both", "missed", "spurious")
_RIGHT, _TYPE, _BOUNDARY, _BOTH, _MISSED, _SPURIOUS = range(-1, len(KINDS))
NO_CHUNK = "O"


@dataclass(frozen=True)
class MistakeCounts:
    kinds: dict[str, int] = field(default_factory=dict)
    confusion: dict[str, dict[str, int]] = field(default_factory=dict)  # gold type, predicted type; no zeros

    def __add__(self, other: "MistakeCounts") -> "MistakeCounts":
        rows = {gold: added(self.confusion.get(gold, {}), row) for gold, row in other.confusion.items()}
        return MistakeCounts(added(self.kinds, other.kinds), self.confusion | rows)


@dataclass(frozen=True, eq=False)
class Mistakes:
    """A batch's mistakes in the order of the text. They are on their way to a file or a page, so on the host."""

    types: tuple[str, ...]
    gold: Chunks
    pred: Chunks
    kinds: Array  # indices into KINDS
    chunks: Chunks  # gold's, but the prediction's where spurious
    opposite: Array  # indices into `pred`, or -1

    @classmethod
    def of(cls, gold_side: Side, pred_side: Side) -> "Mistakes":
        gold, pred = gold_side.chunks.on_host(), pred_side.chunks.on_host()
        overlaps, same_place = overlapping(gold, pred), coinciding(gold, pred)
        kinds, opposite = np.full(len(gold), _MISSED, np.int8), np.full(len(gold), -1)
        for kind, pairs in (  # each overrules those before it
            (_BOTH, overlaps),
            (_BOUNDARY, overlaps.of_one_type(gold, pred)),
            (_TYPE, same_place),
            (_RIGHT, same_place.of_one_type(gold, pred)),
        ):
            firsts = pairs.where(np.diff(pairs.gold, prepend=-1) != 0)
            kinds[firsts.gold], opposite[firsts.gold] = kind, firsts.pred
        wrong = kinds != _RIGHT
        of_gold, spurious = gold[wrong], pred[_unpaired(len(pred), overlaps.pred)]
        order = np.argsort(np.hstack([of_gold.starts, spurious.starts]), kind="stable")

        def merged(first: Array, second: Array | int) -> Array:
            return np.hstack([first, np.full(len(spurious), second, first.dtype)]).take(order)

        chunks = Chunks(
            merged(of_gold.starts, spurious.starts),
            merged(of_gold.ends, spurious.ends),
            merged(of_gold.types, spurious.types),
        )
        return cls(gold_side.types, gold, pred, merged(kinds[wrong], _SPURIOUS), chunks, merged(opposite[wrong], -1))

    def counts(self) -> MistakeCounts:
        kinds = {KINDS[kind]: count for kind, count in tally(self.kinds, len(KINDS)).items()}
        return MistakeCounts(kinds, _confusion(self.gold, self.pred, coinciding(self.gold, self.pred), self.types))


def _unpaired(chunks: int, paired: Array) -> Array:
    alone = np.ones(chunks, bool)
    alone[paired] = False
    return alone


def confusion_label(type_name: str) -> str:
    """The tag B-O makes a type that must not be taken for no chunk."""
    return "O (type)" if type_name == NO_CHUNK else type_name


def _confusion(gold: Chunks, pred: Chunks, same_place: Pairs, types: tuple[str, ...]) -> dict[str, dict[str, int]]:
    labels, none = [*map(confusion_label, types), NO_CHUNK], len(types)
    taken_for = np.full(len(gold), none)
    taken_for[same_place.gold] = pred.types.take(same_place.pred)
    unfounded = pred.types[_unpaired(len(pred), same_place.pred)].astype(np.int64)
    cells = np.hstack([gold.types.astype(np.int64) * len(labels) + taken_for, none * len(labels) + unfounded])
    confusion: dict[str, dict[str, int]] = {}
    for cell, count in tally(cells, len(labels) ** 2).items():
        confusion.setdefault(labels[cell // len(labels)], {})[labels[cell % len(labels)]] = count
    return confusion
