"""The schemes that `seqeval_cli.metrics` takes, in place of `seqeval.scheme`.

As in seqeval, a scheme is a class, and an instance is one tag that can be asked about the tag before it.
"""

import enum
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import chain, pairwise
from typing import ClassVar

import numpy as np

from seqeval_cli.chunks.schemes import SCHEMES, Scheme, split_tag
from seqeval_cli.errors import InputError
from seqeval_cli.metrics import reading
from seqeval_cli.sequences import Sequences

__all__ = ["BILOU", "IOB1", "IOB2", "IOBES", "IOE1", "IOE2"]
__all__ += ["Entities", "Entity", "Prefix", "Token", "Tokens", "auto_detect"]

Prefix = enum.Flag("Prefix", "I O B E S U L")


class Token:
    """One tag. Its `tag` is what the rest of this package calls a type."""

    _rules: ClassVar[Scheme]

    def __init__(self, token: str, suffix: bool = False, delimiter: str = "-") -> None:
        self.token, self.prefix = token, Prefix[token[-1 if suffix else 0]]
        self._prefix, self.tag = split_tag(_hyphenated(token, suffix, delimiter), suffix)
        if self._prefix != self.prefix.name:
            raise KeyError(token)

    def __repr__(self) -> str:
        return self.token

    def is_valid(self) -> bool:
        if self._prefix not in f"{self._rules.prefixes}O":
            raise InputError(f"The tag {self.token!r} is outside the scheme {type(self).__name__}.")
        return True

    def is_inside(self, prev: "Token") -> bool:
        """Whether this tag continues the chunk of `prev`."""
        return self._shares_type(prev) and prev._prefix in "BI" and self._prefix in "IEL"

    def is_start(self, prev: "Token") -> bool:
        """Whether a well-formed chunk begins with this tag."""
        if self.is_inside(prev) or self._prefix in f"{self._rules.cannot_open}O":
            return False
        return self._prefix not in self._rules.only_after_its_type or self._shares_type(prev)

    def is_end(self, prev: "Token") -> bool:
        """Whether a well-formed chunk ends with `prev`."""
        if self.is_inside(prev) or prev._prefix in f"{self._rules.cannot_close}O":
            return False
        return prev._prefix not in self._rules.only_before_its_type or self._shares_type(prev)

    def _shares_type(self, prev: "Token") -> bool:
        return self.tag == prev.tag and "O" not in (self._prefix, prev._prefix)


class IOB1(Token):
    """I for every token of a chunk; B only to part it from one of its type."""

    _rules = SCHEMES["IOB1"]

    def is_start(self, prev: Token) -> bool:
        return super().is_start(prev) or (prev._prefix, self._prefix) == ("B", "I")  # in case that B was ill formed

    def is_end(self, prev: Token) -> bool:
        return super().is_end(prev) and (self._shares_type(prev) or (prev._prefix, self._prefix) != ("B", "B"))


class IOB2(Token):
    """B, then I."""

    _rules = SCHEMES["IOB2"]


class IOE1(Token):
    """I for every token of a chunk; E only to part it from one of its type."""

    _rules = SCHEMES["IOE1"]

    def is_start(self, prev: Token) -> bool:
        # A lone E is well formed if its type follows. The scores look ahead for that; two tags cannot tell.
        return super().is_start(prev) and (self._prefix == "I" or self._shares_type(prev))


class IOE2(Token):
    """I, then E."""

    _rules = SCHEMES["IOE2"]


class IOBES(Token):
    """B, I and E; S for a single token."""

    _rules = SCHEMES["IOBES"]


class BILOU(Token):
    """B, I and L; U for a single token."""

    _rules = SCHEMES["BILOU"]


@dataclass(frozen=True, repr=False)
class Entity:
    """A chunk of the sequence `sent_id`. Its `end` is exclusive."""

    sent_id: int | None
    start: int
    end: int
    tag: str

    def __repr__(self) -> str:
        return "({}, {}, {}, {})".format(*self.to_tuple())

    def to_tuple(self) -> tuple[int | None, str, int, int]:
        return self.sent_id, self.tag, self.start, self.end


class Entities:
    """The well-formed chunks of several sequences: `entities` has a list for each."""

    def __init__(
        self, sequences: Iterable[Iterable[str]], scheme: type[Token], suffix: bool = False, delimiter: str = "-"
    ) -> None:
        tags = _numbered(sequences, suffix, delimiter)
        chunks, types = reading.named_chunks(tags, reading.name_of(scheme), "sequences", bool(suffix))
        owners = chunks.with_sequences(tags.offsets).sequences
        starts, ends = chunks.starts - tags.offsets[owners], chunks.ends - tags.offsets[owners]
        found = list(map(Entity, owners.tolist(), starts.tolist(), ends.tolist(), types))
        self.entities = [found[first:stop] for first, stop in pairwise(owners.searchsorted(np.arange(len(tags) + 1)))]

    def filter(self, tag_name: str) -> set[Entity]:
        return {entity for entity in chain.from_iterable(self.entities) if entity.tag == tag_name}

    @property
    def unique_tags(self) -> set[str]:
        return {entity.tag for entity in chain.from_iterable(self.entities)}


class Tokens:
    """The tags of one sequence, whose well-formed chunks are `entities`."""

    def __init__(
        self,
        tokens: Iterable[str],
        scheme: type[Token],
        suffix: bool = False,
        delimiter: str = "-",
        sent_id: int | None = None,
    ) -> None:
        self._arguments, self.sent_id = ([list(tokens)], scheme, suffix, delimiter), sent_id

    @property
    def entities(self) -> list[Entity]:
        return [replace(entity, sent_id=self.sent_id) for entity in Entities(*self._arguments).entities[0]]


def auto_detect(sequences: Iterable[Iterable[str]], suffix: bool = False, delimiter: str = "-") -> type[Token]:
    """IOB2, IOE2, IOBES or BILOU, by the prefixes that the tags have."""
    name = reading.guessed_scheme(_numbered(sequences, suffix, delimiter), "sequences", bool(suffix))
    return next(scheme for scheme in (IOB2, IOE2, IOBES, BILOU) if scheme.__name__ == name)


def _numbered(sequences: Iterable[Iterable[str]], suffix: bool, delimiter: str) -> Sequences:
    (tags,) = reading.numbered_tags(sequences=list(map(list, sequences)))
    return replace(tags, names=tuple(_hyphenated(name, suffix, delimiter) for name in tags.names or ()))


def _hyphenated(tag: str, suffix: bool, delimiter: str) -> str:
    """Only the delimiter beside the prefix: the type may hold others."""
    if suffix:
        return _hyphenated(tag[::-1], False, delimiter[::-1])[::-1]
    return tag.replace(delimiter, "-", 1) if tag[1:].startswith(delimiter) else tag
