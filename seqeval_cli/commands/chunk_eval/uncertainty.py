"""How sure the scores are: their interval, their test against a baseline, and their spread over several predictions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from seqeval_cli.chunks.bootstrap import Frequencies, paired_test
from seqeval_cli.chunks.counts import Change, Figures, in_order
from seqeval_cli.records import NULLABLE, Record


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
class Tested(Record):
    """The change of precision or of recall since the baseline."""

    value: float  # the baseline's
    delta: float
    low: float
    high: float
    p_value: float


@dataclass(frozen=True)
class Baseline(Change):
    low: float
    high: float
    p_value: float
    p_adjusted: float | None = field(default=None, kw_only=True)  # for the number of sets that check tests
    precision: Tested
    recall: Tested
    types: dict[str, Change]
    changes: Changes | None = None
    runs: int | None = None  # where there are several
    std: float | None = None  # of their F1


@dataclass(frozen=True)
class Spread(Record):
    mean: float | None = field(metadata=NULLABLE)  # spans have no accuracy
    std: float | None = field(metadata=NULLABLE)  # one prediction has no sample deviation


def tested_against(
    pred: Figures,
    before: Mapping[str, float],
    before_by_type: Mapping[str, float],
    table: Frequencies,
    draws: int,
    seed: int,
    runs: int = 1,
) -> Baseline:
    """Test the mean of so many runs against a baseline, given its precision, recall and F1, and its F1 by type."""
    tested = {
        name: Tested(before[name], pred[name] - before[name], *paired_test(own, draws, seed, runs))
        for name, own in table.by_ratio().items()
    }

    def change(name: str) -> Change:
        f1 = before_by_type.get(name, 0.0)
        return Change(f1, (pred.types[name].f1 if name in pred.types else 0.0) - f1)

    f1, types = tested["f1"], {name: change(name) for name in in_order([*pred.types, *before_by_type])}
    return Baseline(f1.value, f1.delta, f1.low, f1.high, f1.p_value, tested["precision"], tested["recall"], types)


def summary_of(results: Sequence[Figures]) -> dict[str, Any]:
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
