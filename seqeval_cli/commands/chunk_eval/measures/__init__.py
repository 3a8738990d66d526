"""What chunk-eval adds up beside the counts. A measure's module is imported only if a run needs it."""

import importlib
from collections.abc import Callable, Mapping
from typing import ClassVar, Self

from seqeval_cli.commands.chunk_eval.options import ChunkEvalSettings
from seqeval_cli.commands.chunk_eval.results import ChunkEvalResult
from seqeval_cli.commands.chunk_eval.scored_batch import ScoredBatch
from seqeval_cli.files.sources import Source
from seqeval_cli.records import Sum

# Each measure's module and class, and whether a run needs it, given its options and whether its sides must be placed
# in their text. Their keys are set in this order.
MEASURES: dict[str, Callable[[ChunkEvalSettings, bool], object]] = {
    "offsets.Offsets": lambda options, framed: framed,
    "groups.ByGroup": lambda options, _: options.by,
    "strings.Replies": lambda options, _: options.parse or options.pred_parse,
    "strings.SwappedPairs": lambda options, framed: framed and options.seeks_strings,
    "strings.Absent": lambda options, _: options.seeks_strings,
    "changes.ChangeCounts": lambda options, _: options.baseline,
    "diagnosis.Diagnosis": lambda options, _: options.finds_mistakes,
    "diagnosis.TopErrors": lambda options, _: options.top_errors,
    "slices.ByLength": lambda options, _: options.by_length,
    "slices.ByFamiliarity": lambda options, _: options.train,
    "calibration.ByScore": lambda options, _: options.calibration,
    "links.LinkEvidence": lambda options, _: options.compares_links,
    "coverage.Covered": lambda options, _: options.coverage,
    "accuracy.Intent": lambda options, _: options.intent,
    "accuracy.IntentConfusion": lambda options, _: options.intent and options.report,
    "accuracy.Whole": lambda options, _: options.whole,
    "beta.FBeta": lambda options, _: options.beta is not None,  # after all that give an F1
}


class Measure(Sum):
    """A total beside the counts, with JSON keys or a doubt to judge. A line of `MEASURES` registers it.

    It is a frozen dataclass whose fields add, and whose defaults are the total of no sequences.
    """

    needs_strings: ClassVar[bool] = False  # whether the tokens must be read beside the tags
    needs_chunks: ClassVar[bool] = True  # or else the compiled counter, which lists none, may do the counting
    per_group: ClassVar[bool] = False  # whether each group of --by has its keys too

    @classmethod
    def of(cls, scored: ScoredBatch) -> Self:
        """Measure one batch. The rows of a listing go to `scored.rows`."""
        raise NotImplementedError

    def judge(self, options: ChunkEvalSettings, pred: Source) -> None:
        """Refuse, or warn of, what only the total of the whole input shows."""

    def require_memory(self, options: ChunkEvalSettings, most: int | None) -> None:
        """Refuse to make keys that would not fit in so many bytes."""

    def keys(self, result: ChunkEvalResult, options: ChunkEvalSettings) -> Mapping[str, object]:
        """Give the keys to set in a result that has the scores."""
        return {}

    def group_keys(self, group: str) -> Mapping[str, object]:
        """Give the keys of one group of --by, if the measure is `per_group`."""
        raise NotImplementedError


def measure_named(name: str) -> type[Measure]:
    module, _, own = name.partition(".")
    kind: type[Measure] = getattr(importlib.import_module(f"{__name__}.{module}"), own)
    return kind


def wanted_measures(options: ChunkEvalSettings, *, framed: bool = False) -> dict[str, type[Measure]]:
    """Import the measures that a run needs, and give them by their names."""
    return {name: measure_named(name) for name, wanted in MEASURES.items() if wanted(options, framed)}


class Measures(dict[str, Measure]):
    """The total of each measure that was taken, by its name in `MEASURES`. The class tells --resume how to read it."""

    @classmethod
    def restored(cls, stored: Mapping[str, object], convert: Callable[[object, type[Measure]], Measure]) -> Self:
        """Rebuild the totals from a shard's record, in which only their names tell their classes."""
        return cls({name: convert(stored[name], measure_named(name)) for name in MEASURES if name in stored})
