"""The figures that the measures add to a result, whose fields are their JSON keys."""

from dataclasses import dataclass, field

from seqeval_cli.chunks.counts import Scores
from seqeval_cli.records import NULLABLE, Record


@dataclass(frozen=True)
class Slices(Record):
    length: dict[str, Scores] | None = None
    train: dict[str, Scores] | None = None


@dataclass(frozen=True)
class TopError(Record):
    text: str
    type: str
    kind: str
    count: float  # whole, unless it is a mean over runs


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
class Accuracy(Record):
    correct: int  # sequences
    accuracy: float


@dataclass(frozen=True)
class TypeCoverage(Record):
    recall: float
    leaked: int


@dataclass(frozen=True)
class Coverage(Record):
    precision: float  # of characters, or of tokens where their strings are unknown
    recall: float
    leaked: int  # gold chunks that are not wholly covered
    clean: float  # the share of sequences with none
    types: dict[str, TypeCoverage]
