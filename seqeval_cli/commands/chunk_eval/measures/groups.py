"""The scores of each group of --by."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

from seqeval_cli.chunks.groups import MOST_ON_PAGE, GroupCounts, Groups
from seqeval_cli.commands.chunk_eval.measures import Measure
from seqeval_cli.commands.chunk_eval.options import ChunkEvalSettings
from seqeval_cli.commands.chunk_eval.results import ChunkEvalResult
from seqeval_cli.commands.chunk_eval.scored_batch import ScoredBatch
from seqeval_cli.errors import option
from seqeval_cli.resources import require_memory

_PAGE_BYTES = 8000  # that drawing a group takes


@dataclass(frozen=True)
class ByGroup(Measure):
    pred: GroupCounts | None = None
    baseline: GroupCounts | None = None

    @classmethod
    def of(cls, scored: ScoredBatch) -> Self:
        assert scored.groups is not None
        return cls(*(GroupCounts.of(matched, *scored.groups) for matched in scored.matched))

    def keys(self, result: ChunkEvalResult, options: ChunkEvalSettings) -> Mapping[str, object]:
        rules = options.rules
        return {"groups": Groups(self.pred, self.baseline, rules.listed, rules.strict) if self.pred else {}}

    def require_memory(self, options: ChunkEvalSettings, most: int | None) -> None:
        if groups := self.pred:
            what = f"The result for {len(groups.names):,} groups"
            needed = groups.result_bytes(len(options.rules.listed))
            needed += _PAGE_BYTES * min(len(groups.names), MOST_ON_PAGE) * bool(options.report)
            require_memory(needed, most, what, f"Give {option('by')} a column with fewer values.")
