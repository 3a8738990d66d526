"""The JSON keys of chunk-eval, and the figures that only some options ask for."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from seqeval_cli.chunks.bootstrap import Frequencies, paired_test
from seqeval_cli.chunks.counts import Change, Figures, MeasuredFigures, Scores, in_order
from seqeval_cli.records import HIDDEN, NULLABLE, Record

if TYPE_CHECKING:
    from seqeval_cli.chunks.examples import Examples
    from seqeval_cli.chunks.groups import Group


@dataclass(frozen=True)
class Interval(Record):
    low: float
    high: float


@dataclass(frozen=True)
class Changes(Record):
    fixed: int  # gold chunks that only the prediction has
    broken: int  # and only the baseline
    new_false: int  # wrong chunks that only the prediction has
    gone_false: int  # and only the baseline


@dataclass(frozen=True)
class Baseline(Change):
    low: float
    high: float
    p_value: float
    types: dict[str, Change]
    changes: Changes | None = None


@dataclass(frozen=True)
class Slices(Record):
    length: dict[str, Scores] | None = None
    train: dict[str, Scores] | None = None


@dataclass(frozen=True)
class TopError(Record):
    text: str
    type: str
    kind: str
    count: int


@dataclass(frozen=True)
class Bin(Record):
    count: int
    score: float | None = field(metadata=NULLABLE)  # the mean
    precision: float | None = field(metadata=NULLABLE)


@dataclass(frozen=True)
class CurvePoint(Record):
    threshold: float
    precision: float
    recall: float
    f1: float


@dataclass(frozen=True)
class Calibration(Record):
    bins: list[Bin]
    ece: float  # the expected calibration error
    curve: list[CurvePoint]
    best: CurvePoint


@dataclass(frozen=True)
class ChunkEvalResult(MeasuredFigures):
    """The JSON keys of chunk-eval. One that was not asked for is None, and absent from the mapping."""

    signature: str
    groups: "Mapping[str, Group] | None" = None
    interval: Interval | None = None
    baseline: Baseline | None = None
    errors: dict[str, int] | None = None
    confusion: dict[str, dict[str, int]] | None = None
    missing: int | None = None
    skipped: int | None = None
    absent: int | None = None
    slices: Slices | None = None
    top_errors: list[TopError] | None = None
    calibration: Calibration | None = None
    examples: "Examples | None" = field(default=None, metadata=HIDDEN, repr=False)  # for --report
    page_interval: Interval | None = field(default=None, metadata=HIDDEN, repr=False)  # and without --bootstrap
    mistakes: list[dict[str, Any]] | None = field(default=None, metadata=HIDDEN, repr=False)  # the rows of --errors
    changes: list[dict[str, Any]] | None = field(default=None, metadata=HIDDEN, repr=False)  # and of --changes


@dataclass(frozen=True)
class Spread(Record):
    mean: float | None = field(metadata=NULLABLE)  # spans have no accuracy
    std: float | None = field(metadata=NULLABLE)  # one prediction has no sample deviation


def compared(pred: Figures, baseline: Figures, table: Frequencies, draws: int, seed: int) -> Baseline:
    def change(name: str) -> Change:
        now, before = (side.types[name].f1 if name in side.types else 0.0 for side in (pred, baseline))
        return Change(before, now - before)

    types = {name: change(name) for name in in_order([*pred.types, *baseline.types])}
    return Baseline(baseline.f1, pred.f1 - baseline.f1, *paired_test(table, draws, seed), types)


def summary_of(results: Sequence[ChunkEvalResult]) -> dict[str, Any]:
    """The mean and sample deviation of each score, over several predictions."""

    def spreads(parts: Sequence[Mapping[str, Any]], keys: Sequence[str]) -> dict[str, Spread]:
        columns = {key: np.array([part[key] for part in parts]) for key in keys}
        return {
            key: Spread(None, None)
            if values.dtype == object
            else Spread(float(values.mean()), float(values.std(ddof=1)) if len(values) > 1 else None)
            for key, values in columns.items()
        }

    ratios = ("precision", "recall", "f1")
    unseen = dict.fromkeys(ratios, 0.0)
    types = in_order(name for result in results for name in result.types)
    return {
        "n": len(results),
        **spreads(results, (*ratios, "accuracy")),
        "macro": spreads([result.macro for result in results], ratios),
        "weighted": spreads([result.weighted for result in results], ratios),
        "types": {name: spreads([result.types.get(name, unseen) for result in results], ratios) for name in types},
    }
