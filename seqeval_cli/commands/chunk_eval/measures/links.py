"""Whether the sides have links that can be compared at all. It has no keys, and is only judged."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np

from seqeval_cli.commands.chunk_eval.measures import Measure
from seqeval_cli.commands.chunk_eval.options import ChunkEvalSettings
from seqeval_cli.commands.chunk_eval.scored_batch import ScoredBatch
from seqeval_cli.doubts import accepted_doubts, doubt
from seqeval_cli.errors import InputError, called_from_python, option
from seqeval_cli.files.sources import Source


@dataclass(frozen=True)
class SharedIds:
    """Whether gold and one prediction have an id in common. Their ids are kept only until one is found."""

    found: bool = False
    gold: frozenset[str] = frozenset()
    pred: frozenset[str] = frozenset()

    def __add__(self, later: "SharedIds") -> "SharedIds":
        if self.found or later.found or self.gold & later.pred or self.pred & later.gold:
            return SharedIds(found=True)
        return SharedIds(False, self.gold | later.gold, self.pred | later.pred)


@dataclass(frozen=True)
class LinkEvidence(Measure):
    with_chunks: frozenset[str] = frozenset()  # roles
    with_key: frozenset[str] = frozenset()
    shared: dict[str, SharedIds] = field(default_factory=dict)  # by the prediction's role

    @classmethod
    def of(cls, scored: ScoredBatch) -> Self:
        spans = {role: lists.spans for role, lists in scored.batch.spans.items()}
        with_chunks = frozenset(role for role, side in scored.kept.items() if len(side.chunks))
        with_key = frozenset(role for role, own in spans.items() if "link" in own.columns)
        return cls(with_chunks, with_key, _shared(scored) if with_key and "links" not in accepted_doubts() else {})

    def judge(self, options: ChunkEvalSettings, pred: Source) -> None:
        named = options.named_sides(pred)
        # A Python call may be one batch, in which gold happens to have no span.
        needing = self.with_chunks | (set() if called_from_python() else {"gold"})
        if role := next((role for role in named if role in needing - self.with_key), None):
            needed_by = option("links", True) if options.links else option("match", "link")
            hint = (
                f"A link is a span's kb_id, link or concept_id. Name another key with {option('key', {'link': 'KEY'})}."
            )
            raise InputError(f"has no links, which {needed_by} needs.", hint, file=named[role])
        for role, ids in self.shared.items():
            if ids.gold and ids.pred:
                ours, theirs = min(ids.gold), min(ids.pred)
                doubt(
                    "links",
                    f"shares no id with gold: it has ids such as {theirs!r}, and gold such as {ours!r}.",
                    f"Give {option('link_prefix', _namespace(theirs, ours))} to drop a namespace from them.",
                    file=named[role],
                )


def _shared(scored: ScoredBatch) -> dict[str, SharedIds]:
    links, used = scored.links, {}
    for role, side in scored.kept.items():
        used[role] = np.zeros(len(links.ids), bool)
        used[role][links.ids_of(side.chunks)[1]] = True
    gold = used.pop("gold")
    return {
        role: SharedIds(found=True)
        if (gold & own).any()
        else SharedIds(False, *(frozenset(links.ids.filter(side).to_pylist()) for side in (gold, own)))
        for role, own in used.items()
    }


def _namespace(*ids: str) -> str:
    """Guess the prefix that is meant, for the message."""
    return max((one[: max(one.rfind(":"), one.rfind("/")) + 1] for one in ids), key=len) or "PREFIX"
