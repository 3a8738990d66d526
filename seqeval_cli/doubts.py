"""A doubt is input that has two readings with different results. It stops the run, unless the user has accepted it."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Literal, TypeAlias, get_args

from seqeval_cli.errors import InputError, option

DoubtName: TypeAlias = Literal[
    "text",
    "ids",
    "column",
    "types",
    "offsets",
    "sequences",
    "padding",
    "scheme",
    "comment",
    "repeats",
    "probabilities",
    "empty",
    "gate",
    "replies",
    "links",
]
DOUBTS: tuple[DoubtName, ...] = get_args(DoubtName)

_accepted = ContextVar[frozenset[str]]("accepted doubts", default=frozenset())


class Doubt(InputError):
    """The error that a doubt raises. Code that tries another reading after an `InputError` must let this one pass."""


@contextmanager
def accepting(names: Iterable[str]) -> Iterator[None]:
    """Take the input as it stands wherever one of these doubts arises meanwhile."""
    token = _accepted.set(frozenset(names))
    try:
        yield
    finally:
        _accepted.reset(token)


def accepted_doubts() -> frozenset[str]:
    """Return the doubts that are accepted here, so that a worker can be told, or a costly check be spared."""
    return _accepted.get()


def doubt(
    name: DoubtName,
    finding: str,
    cure: str,
    *,
    role: str | None = None,
    sequence: int | None = None,
    token: int | None = None,
    file: str | None = None,
    line: int | None = None,
) -> None:
    """Stop the run with what was found and its cure. If the doubt is accepted, return without a word."""
    if name not in _accepted.get():
        hint = f"{cure} If it is meant, give {option('accept', name)}.".lstrip()
        raise Doubt(finding, hint, role=role, sequence=sequence, token=token, file=file, line=line)
