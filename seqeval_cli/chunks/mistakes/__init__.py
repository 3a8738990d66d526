"""What went wrong with each chunk that is not exactly right, which types were confused, and what changed."""

from dataclasses import dataclass, field

import numpy as np

from seqeval_cli.chunks.matching import (
    apart_by_type,
    coinciding,
    equal,
    first_overlapping,
    merged,
    sort_keys,
    tally,
    unpaired,
)
from seqeval_cli.chunks.rules import Side
from seqeval_cli.records import Sum
from seqeval_cli.sequences import Array, Indices, Spans

KINDS = ("type", "boundary", "both", "missed", "spurious", "link")
_TYPE, _BOUNDARY, _BOTH, _MISSED, _SPURIOUS, _LINK = range(len(KINDS))
NO_CHUNK = "O"
CHANGES = {"fixed": "gold", "broken": "gold", "new_false": "pred", "gone_false": "baseline"}  # whose chunks they are


@dataclass(frozen=True)
class MistakeCounts(Sum):
    kinds: dict[str, int] = field(default_factory=dict)
    confusion: dict[str, dict[str, int]] = field(default_factory=dict)  # gold type, predicted type; no zeros


@dataclass(frozen=True, eq=False)
class Mistakes:
    """A batch's mistakes in the order of the text. They are on their way to a file or a page, so on the host."""

    gold: Spans
    pred: Spans
    kinds: Array  # indices into KINDS
    chunks: Spans  # gold's, but the prediction's where spurious
    opposite: Array  # indices into `pred`, or -1
    of_gold: Array  # the indices of the wrong chunks in `gold`,
    of_pred: Array  # those of the spurious ones in `pred`,
    order: Array  # and the order that makes `chunks` of the two, end to end

    @classmethod
    def of(cls, gold_side: Side, pred_side: Side) -> "Mistakes":
        """Set aside the chunks that are exactly right, and give each other its kind by all that lie opposite it."""
        gold, pred = gold_side.chunks.on_host(), pred_side.chunks.on_host()
        same = equal(gold, pred)
        of_gold, left = unpaired(gold, same.gold), unpaired(pred, same.pred)
        wrong, others = gold.take(of_gold), pred.take(left)
        of_pred = left[first_overlapping(others, wrong) < 0]
        kinds = np.repeat(np.array([_MISSED, _SPURIOUS], np.int8), [len(of_gold), len(of_pred)])
        opposite = np.full(len(kinds), -1)
        for kind, facing in (  # each overrules those before it
            (_BOTH, first_overlapping(wrong, others)),
            (_BOUNDARY, _first_of_its_type(wrong, others)),
            (_TYPE, _first_in_its_place(wrong, others)),
            (_LINK, _first_but_for_its_link(wrong, others)),
        ):
            found = np.flatnonzero(facing >= 0)
            kinds[found], opposite[found] = kind, left[facing[found]]
        chunks, order = merged([wrong, pred.take(of_pred)])
        return cls(gold, pred, kinds[order], chunks, opposite[order], of_gold, of_pred, order)

    def counts(self) -> MistakeCounts:
        kinds = {KINDS[kind]: count for kind, count in tally(self.kinds, len(KINDS)).items()}
        return MistakeCounts(kinds, _confusion(self.gold.without("link_number"), self.pred.without("link_number")))


def _first_of_its_type(chunks: Spans, others: Spans) -> Array:
    (chunks, own), (others, order) = apart_by_type(chunks, others)
    found = np.empty(len(chunks), np.int64)
    found[own] = np.append(order, -1)[first_overlapping(chunks, others)]
    return found


def _first_but_for_its_link(chunks: Spans, others: Spans) -> Array:
    if chunks.link_numbers is None:
        return np.zeros(0, np.int64)
    return _first_in_its_place(chunks.without("link_number"), others.without("link_number"), typed=True)


def _first_in_its_place(chunks: Spans, others: Spans, *, typed: bool = False) -> Array:
    places, other_places = sort_keys(chunks, others, typed=typed)
    first = other_places.searchsorted(places)
    return np.where(np.append(other_places, -1)[first] == places, first, -1)


def confusion_label(type_name: str) -> str:
    """The tag B-O makes a type that must not be taken for no chunk."""
    return "O (type)" if type_name == NO_CHUNK else type_name


def _confusion(gold: Spans, pred: Spans) -> dict[str, dict[str, int]]:
    same_place = coinciding(gold, pred)
    labels, none = [*map(confusion_label, gold.names), NO_CHUNK], len(gold.names)
    taken_for = np.full(len(gold), none)
    taken_for[same_place.gold] = pred.types.take(same_place.pred)
    unfounded = pred.types[unpaired(pred, same_place.pred)].astype(np.int64)
    cells = np.hstack([gold.types.astype(np.int64) * len(labels) + taken_for, none * len(labels) + unfounded])
    confusion: dict[str, dict[str, int]] = {}
    for cell, count in tally(cells, len(labels) ** 2).items():
        confusion.setdefault(labels[cell // len(labels)], {})[labels[cell % len(labels)]] = count
    return confusion


def changed(gold: Spans, pred: Spans, baseline: Spans) -> dict[str, Indices]:
    """For each of CHANGES since the baseline, the indices of its chunks."""
    now, before = equal(gold, pred), equal(gold, baseline)
    found = np.zeros(len(gold), np.int8)
    found[now.gold] = 1
    found[before.gold] -= 1
    wrong_now, wrong_before = unpaired(pred, now.pred), unpaired(baseline, before.pred)
    still = equal(pred.take(wrong_now), baseline.take(wrong_before))
    return {
        "fixed": np.flatnonzero(found > 0),
        "broken": np.flatnonzero(found < 0),
        "new_false": np.delete(wrong_now, still.gold),
        "gone_false": np.delete(wrong_before, still.pred),
    }
