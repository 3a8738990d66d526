"""The JSON keys of chunk-eval. The figures that only some options ask for are defined where only those import them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from seqeval_cli.chunks.counts import MeasuredFigures
from seqeval_cli.records import HIDDEN

if TYPE_CHECKING:
    from seqeval_cli.chunks.groups import Group
    from seqeval_cli.chunks.mistakes.examples import Examples
    from seqeval_cli.commands.chunk_eval.measures.records import Accuracy, Calibration, Coverage, Slices, TopError
    from seqeval_cli.commands.chunk_eval.uncertainty import Baseline, Interval


@dataclass(frozen=True)
class ChunkEvalResult(MeasuredFigures):
    """The JSON keys of chunk-eval. One that was not asked for is None, and absent from the mapping."""

    signature: str
    groups: "Mapping[str, Group] | None" = None
    interval: "Interval | None" = None
    baseline: "Baseline | None" = None
    errors: dict[str, int] | None = None
    confusion: dict[str, dict[str, int]] | None = None
    missing: int | None = None
    skipped: int | None = None
    absent: int | None = None
    slices: "Slices | None" = None
    top_errors: "list[TopError] | None" = None
    calibration: "Calibration | None" = None
    coverage: "Coverage | None" = None
    intent: "Accuracy | None" = None
    whole: "Accuracy | None" = None
    intent_confusion: dict[str, dict[str, int]] | None = field(
        default=None, metadata=HIDDEN, repr=False
    )  # for --report
    examples: "Examples | None" = field(default=None, metadata=HIDDEN, repr=False)  # for --report
    page_interval: "Interval | None" = field(default=None, metadata=HIDDEN, repr=False)  # and without --bootstrap
    mistakes: list[dict[str, Any]] | None = field(default=None, metadata=HIDDEN, repr=False)  # the rows of --errors
    changes: list[dict[str, Any]] | None = field(default=None, metadata=HIDDEN, repr=False)  # and of --changes
