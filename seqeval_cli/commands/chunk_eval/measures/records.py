"""The figures of --coverage, --whole and --intent, whose fields are their JSON keys."""

from dataclasses import dataclass

from seqeval_cli.records import Record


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
