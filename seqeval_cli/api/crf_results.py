"""What crf_score and crf_decode return: the command's result, and its outputs."""

from dataclasses import dataclass, field
from typing import Any

from seqeval_cli.commands.crf_decode import DecodeResult
from seqeval_cli.commands.crf_score import ScoreResult
from seqeval_cli.records import HIDDEN
from seqeval_cli.sequences import Array


def column() -> Any:
    """A field that is an output column, and no JSON key."""
    return field(default=None, metadata=HIDDEN, repr=False, compare=False)


@dataclass(frozen=True)
class Scored(ScoreResult):
    columns: dict[str, Array] = column()  # all of them, those named as a total is too
    length: Array = column()
    log_partition: Array = column()
    marginals: Array | list[Array] | None = column()
    grad_emissions: Array | list[Array] | None = column()
    chunks: list[dict[str, Any]] | None = column()


@dataclass(frozen=True)
class Decoding(DecodeResult):
    columns: dict[str, Any] = column()  # all of them, each path's `score` too
    pred: list[list[Any]] = column()  # names where they are known, and otherwise ids
    gold: list[list[Any]] | None = column()
    sequence: Array | None = column()
    rank: Array | None = column()
    probability: Array | None = column()
    entropy: Array | None = column()
    confidence: list[list[float]] | None = column()
    marginals: Array | list[Array] | None = column()
    chunks: list[dict[str, Any]] | None = column()
