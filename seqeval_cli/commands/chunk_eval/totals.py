"""What chunk-eval adds up over the batches, and the result that it makes of the sum."""

from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from seqeval_cli.chunks.bad_offsets import Doubts
from seqeval_cli.chunks.bootstrap import DEFAULT_DRAWS, Frequencies, interval
from seqeval_cli.chunks.counts import Counts, added
from seqeval_cli.chunks.diagnosis.calibration import ScoreCounts
from seqeval_cli.chunks.diagnosis.examples import Examples
from seqeval_cli.chunks.diagnosis.mistakes import CHANGES, KINDS, MistakeCounts
from seqeval_cli.chunks.diagnosis.slices import FAMILIARITY, LENGTHS, slice_scores
from seqeval_cli.chunks.groups import GroupCounts, Groups
from seqeval_cli.chunks.scores import figures
from seqeval_cli.commands.chunk_eval.options import ChunkEvalOptions
from seqeval_cli.commands.chunk_eval.results import (
    Changes,
    ChunkEvalResult,
    Interval,
    Slices,
    commonest,
    compared,
    confusion_matrix,
)

Part = TypeVar("Part", bound=Any)


def _either(one: Part | None, other: Part | None) -> Part | None:
    return other if one is None else one if other is None else one + other


@dataclass(frozen=True)
class ChunkTotal:
    """Its fields, by name, are what a finished shard stores. One that no option asks for is None or empty."""

    counts: Counts = field(default_factory=Counts)
    seen: list[str] = field(default_factory=list)  # every type as it is written, counted or not
    baseline: Counts | None = None
    frequencies: Frequencies | None = None
    mistakes: MistakeCounts | None = None
    examples: Examples | None = None
    by_group: GroupCounts | None = None
    baseline_by_group: GroupCounts | None = None
    changes: dict[str, int] = field(default_factory=dict)
    missing: int = 0
    absent: int | None = None
    doubts: Doubts | None = None
    by_length: Counts | None = None
    by_familiarity: Counts | None = None
    by_score: ScoreCounts | None = None
    mistaken: dict[str, int] = field(default_factory=dict)  # by text, type and kind

    def __add__(self, later: "ChunkTotal") -> "ChunkTotal":
        if not self.counts.sequences:
            return later
        sums: dict[str, Any] = {"seen": sorted({*self.seen, *later.seen})}
        for name, ours in vars(self).items():
            if name not in sums:
                theirs = getattr(later, name)
                sums[name] = added(ours, theirs) if isinstance(ours, dict) else _either(ours, theirs)
        return ChunkTotal(**sums)

    def renumbered(self, shift: int) -> "ChunkTotal":
        examples, doubts = self.examples and self.examples.shifted(shift), self.doubts and self.doubts.renumbered(shift)
        return replace(self, examples=examples, doubts=doubts)

    def result(self, options: ChunkEvalOptions, signature: str) -> ChunkEvalResult:
        listed, strict, draws = options.rules.listed, options.rules.strict, options.draws
        overall = figures(self.counts, listed, strict)
        more: dict[str, Any] = {"absent": self.absent, "missing": self.missing if options.allow_missing else None}
        if options.by:
            more["groups"] = Groups(self.by_group, self.baseline_by_group, listed, strict) if self.by_group else {}
        if draws and self.frequencies is not None:  # an empty shard has nothing to draw
            more["interval"] = Interval(*interval(self.frequencies, draws, options.seed))
            if options.baseline and self.baseline:
                baseline = compared(overall, figures(self.baseline, listed), self.frequencies, draws, options.seed)
                changes = Changes(*(self.changes[change] for change in CHANGES))
                more["baseline"] = replace(baseline, changes=changes)
        elif self.frequencies is not None:
            more["page_interval"] = Interval(*interval(self.frequencies, DEFAULT_DRAWS, options.seed))
        if options.finds_mistakes:
            mistakes = self.mistakes or MistakeCounts()
            more["errors"] = {kind: mistakes.kinds.get(kind, 0) for kind in KINDS}
            more["confusion"] = confusion_matrix(mistakes, list(overall.types))
            more["examples"] = self.examples or Examples()
        if options.by_length or options.train:
            more["slices"] = Slices(
                slice_scores(LENGTHS, self.by_length or Counts()) if options.by_length else None,
                slice_scores(FAMILIARITY, self.by_familiarity or Counts()) if options.train else None,
            )
        if options.top_errors:
            more["top_errors"] = commonest(self.mistaken, options.top_errors)
        if self.by_score is not None:
            more["calibration"] = self.by_score.calibration()
        return ChunkEvalResult(**vars(overall), signature=signature, **more)
