"""seqeval's strict functions, under the name of its module."""

from collections.abc import Collection, Sequence
from typing import Any

from seqeval_cli.metrics import reading, sequence_labeling
from seqeval_cli.metrics.reading import ALL_RATIOS, averaged
from seqeval_cli.metrics.sequence_labeling import Tags


def precision_recall_fscore_support(
    y_true: Tags,
    y_pred: Tags,
    *,
    average: str | None = None,
    warn_for: Collection[str] = ALL_RATIOS,
    beta: float = 1.0,
    sample_weight: Sequence[float] | None = None,
    zero_division: str | int = "warn",
    scheme: type | None = None,
    suffix: bool = False,
) -> tuple[Any, ...]:
    """Precision, recall, F-beta and the number of gold chunks, of those that are well formed in `scheme`."""
    by_type = reading.counts_by_type(*reading.paired_tags(y_true, y_pred), reading.rules_of(scheme), bool(suffix))
    return averaged(by_type.values(), average, zero_division, warn_for, beta)


def classification_report(
    y_true: Tags,
    y_pred: Tags,
    *,
    sample_weight: Sequence[float] | None = None,
    digits: int = 2,
    output_dict: bool = False,
    zero_division: str | int = "warn",
    suffix: bool = False,
    scheme: type | None = None,
) -> Any:
    """The report of `seqeval_cli.metrics`, with `mode="strict"`."""
    return sequence_labeling.classification_report(
        y_true, y_pred, digits, suffix, output_dict, "strict", sample_weight, zero_division, scheme
    )


def unique_labels(y_true: Tags, y_pred: Tags, scheme: type, suffix: bool = False) -> list[str]:
    """The types that have a well-formed chunk on either side, in alphabetical order."""
    (tags,) = reading.numbered_tags(tags=[*y_true, *y_pred])
    return sorted(set(reading.named_chunks(tags, reading.rules_of(scheme), "y_true + y_pred", bool(suffix))[1]))


def check_consistent_length(y_true: Tags, y_pred: Tags) -> None:
    """Raise an error unless both are lists of lists of tags, of the same lengths."""
    reading.paired_tags(y_true, y_pred)
