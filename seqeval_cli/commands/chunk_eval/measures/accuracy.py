"""The sequences that are right: in their intent, or as a whole. The page also shows which intents are confused."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqeval_cli.chunks.counts import ratio
from seqeval_cli.commands.chunk_eval.measures import Measure
from seqeval_cli.commands.chunk_eval.measures.records import Accuracy
from seqeval_cli.commands.chunk_eval.measures.tally import Tally
from seqeval_cli.commands.chunk_eval.options import ChunkEvalSettings
from seqeval_cli.commands.chunk_eval.results import ChunkEvalResult
from seqeval_cli.commands.chunk_eval.scored_batch import NO_VALUE, ScoredBatch
from seqeval_cli.errors import InputError, option, warn
from seqeval_cli.files.pieces import INTENT, NAMED
from seqeval_cli.files.sources import Source
from seqeval_cli.sequences import Array

_ENOUGH_TO_TELL = 10  # sequences, of which even a poor model gets one right


class Whole(Tally):
    """How many sequences have every chunk right, and with --intent their intent too."""

    per_group = True

    @staticmethod
    def count(scored: ScoredBatch) -> Mapping[str, Array]:
        credit, chunks = scored.matched[0].fractions()[:2]
        right = credit == chunks  # twice `correct` reaches gold + pred only where all three are equal
        if scored.options.intent:
            right &= _intents_agree(scored)
        return {"correct": right, "sequences": np.ones_like(right)}

    @staticmethod
    def figures(sums: Mapping[str, int]) -> Mapping[str, object]:
        return {"whole": _accuracy(sums)}


class Intent(Tally):
    """How many sequences have the same intent in gold and in the prediction."""

    needs_chunks, per_group = False, True

    @staticmethod
    def count(scored: ScoredBatch) -> Mapping[str, Array]:
        return {"correct": _intents_agree(scored), "sequences": np.ones(len(scored.batch), bool)}

    @staticmethod
    def figures(sums: Mapping[str, int]) -> Mapping[str, object]:
        return {"intent": _accuracy(sums)}

    def judge(self, options: ChunkEvalSettings, pred: Source) -> None:
        sequences = self.sums["sequences"]
        for name, given in zip(("intent", "pred_intent"), options.given_intents or (), strict=False):
            if len(given) != sequences:
                raise InputError(f"{name} has {len(given)} values, but there are {sequences} sequences.")
        if sequences >= _ENOUGH_TO_TELL and not self.sums["correct"]:
            warn("No intent is right. Do both sides spell them alike, and not as names on one and ids on the other?")


@dataclass(frozen=True)
class IntentConfusion(Measure):
    """How often each intent of gold is taken for each predicted one, for the page."""

    counts: dict[str, dict[str, int]] = field(default_factory=dict)

    @classmethod
    def of(cls, scored: ScoredBatch) -> Self:
        pairs = pa.table(_intent_labels(scored), names=["gold", "pred"]).group_by(["gold", "pred"], use_threads=False)
        counts: dict[str, dict[str, int]] = {}
        for row in pairs.aggregate([([], "count_all")]).to_pylist():
            counts.setdefault(row["gold"], {})[row["pred"]] = row["count_all"]
        return cls(counts)

    def keys(self, result: ChunkEvalResult, options: ChunkEvalSettings) -> Mapping[str, object]:
        return {"intent_confusion": {gold: dict(sorted(own.items())) for gold, own in sorted(self.counts.items())}}


def _accuracy(sums: Mapping[str, int]) -> Accuracy:
    correct = sums.get("correct", 0)
    return Accuracy(correct, ratio(correct, sums.get("sequences", 0)))


def _intents_agree(scored: ScoredBatch) -> Array:
    """Tell for each sequence whether gold and the prediction agree in every column of intents."""
    same = [pc.equal(*pair).to_numpy(zero_copy_only=False) for pair in _columns(scored)]
    return np.asarray(np.logical_and.reduce(same))


def _intent_labels(scored: ScoredBatch) -> list[pa.Array]:
    """Spell each sequence's intent, in gold and then in the prediction, with its columns joined."""
    return [
        pc.binary_join_element_wise(*(pc.if_else(pc.equal(one, ""), NO_VALUE, one) for one in side), " / ")
        for side in zip(*_columns(scored), strict=True)
    ]


def _columns(scored: ScoredBatch) -> list[list[pa.Array]]:
    """Give each pair of columns as text, so that 7 is "7". No intent is the empty string, as a CSV file has it."""
    batch, options = scored.batch, scored.options
    if given := options.given_intents:
        if (fewest := min(map(len, given))) < batch.first + len(batch):
            name = "intent" if len(given[0]) == fewest else "pred_intent"
            raise InputError(f"{name} has {fewest} values, but there are more sequences.")
        return [[pa.array(side[batch.first : batch.first + len(batch)], pa.string()) for side in given]]
    return [_pair(scored, number) for number in range(len(options.intent or ()))]


def _pair(scored: ScoredBatch, number: int) -> list[pa.Array]:
    fields, roles = scored.batch.fields, [f"{INTENT}{side} {number}" for side in ("gold", "pred")]
    nothing = pa.nulls(len(scored.batch), pa.string())  # a file of no rows has no columns
    stored = [fields.get(role, nothing) for role in roles]
    # Ids are compared by the names that their file gives them, unless the other side has only ids.
    named = [fields.get(role + NAMED, own) for role, own in zip(roles, stored, strict=True)]
    columns = stored if any(pa.types.is_integer(one.type) for one in named) else named
    for side, column in zip(("gold", "pred"), columns, strict=True):
        if pa.types.is_nested(column.type):
            name = scored.options.intent_columns[side][number]
            hint = f"Name a part of it, as in {option('intent', f'{name}.name')}."
            raise InputError(f"column {name!r} holds objects, not one intent for each sequence.", hint, role=side)
    return [column.cast(pa.string()).fill_null("") for column in columns]
