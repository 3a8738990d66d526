"""In place of `seqeval.metrics`, with the arguments, return types and printed layout of seqeval 1.2.2."""

from seqeval_cli.metrics.sequence_labeling import (
    accuracy_score,
    classification_report,
    f1_score,
    get_entities,
    performance_measure,
    precision_score,
    recall_score,
)

__all__ = [
    "accuracy_score",
    "classification_report",
    "f1_score",
    "get_entities",
    "performance_measure",
    "precision_score",
    "recall_score",
]
