"""What looks wrong with the offsets of spans. It has no keys, and is only judged."""

from dataclasses import dataclass, field
from typing import Self

from seqeval_cli.chunks.doubts.offsets import SuspiciousOffsets
from seqeval_cli.commands.chunk_eval.measures import Measure
from seqeval_cli.commands.chunk_eval.options import ChunkEvalSettings
from seqeval_cli.commands.chunk_eval.scored_batch import ScoredBatch
from seqeval_cli.files.sources import Source


@dataclass(frozen=True)
class Offsets(Measure):
    suspicions: SuspiciousOffsets = field(default_factory=SuspiciousOffsets)

    @classmethod
    def of(cls, scored: ScoredBatch) -> Self:
        return cls(scored.frame.suspicions)

    def judge(self, options: ChunkEvalSettings, pred: Source) -> None:
        self.suspicions.judge(options.named_sides(pred))
