"""The schemes that `seqeval_cli.metrics` takes, in place of `seqeval.scheme`.

As in seqeval, a scheme is a class, and an instance is one tag that can be asked about the tag before it.
"""

import enum
import functools
import operator
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import chain, pairwise, product
from typing import ClassVar, TypeAlias

import numpy as np

from seqeval_cli.chunks.schemes import SCHEMES, hyphenated
from seqeval_cli.errors import InputError
from seqeval_cli.metrics import reading
from seqeval_cli.sequences import Sequences

__all__ = ["BILOU", "IOB1", "IOB2", "IOBES", "IOE1", "IOE2"]
__all__ += ["Entities", "Entity", "Prefix", "Tag", "Token", "Tokens", "auto_detect"]


class Prefix(enum.Flag):
    """The prefix of a tag, or in a scheme's patterns any of several."""

    I, O, B, E, S, U, L = 1, 2, 4, 8, 16, 32, 64  # noqa: E741
    ANY = 127


class Tag(enum.Flag):
    """Whether two neighbouring tags have one type, as a scheme's patterns ask."""

    SAME, DIFF, ANY = 1, 2, 3


# Each has the prefix before, the tag's own prefix, and how their types compare.
Patterns: TypeAlias = set[tuple[Prefix, Prefix, Tag]]


class Token:
    """One tag. Its `tag` is what the rest of this package calls a type.

    A subclass is a scheme. It may set any of the patterns, or answer the questions itself.
    """

    allowed_prefix: ClassVar[Prefix]
    start_patterns: ClassVar[Patterns]
    inside_patterns: ClassVar[Patterns]
    end_patterns: ClassVar[Patterns]

    def __init__(self, token: str, suffix: bool = False, delimiter: str = "-") -> None:
        self.token, self.prefix = token, Prefix[token[-1 if suffix else 0]]
        written = hyphenated(_hyphenated(token, suffix, delimiter), suffix)
        hyphen, name = (written[-2:-1], written[:-2]) if suffix else (written[1:2], written[2:])
        if hyphen not in ("", "-"):
            raise KeyError(token)
        self.tag = name or "_"

    def __repr__(self) -> str:
        return self.token

    def is_valid(self) -> bool:
        """Return True if the scheme has this tag's prefix, and otherwise raise an error."""
        if self.prefix not in self.allowed_prefix:
            raise InputError(f"The tag {self.token!r} is outside the scheme {type(self).__name__}.")
        return True

    def is_start(self, prev: "Token") -> bool:
        """Tell whether a well-formed chunk begins with this tag."""
        return self.check_patterns(prev, self.start_patterns)

    def is_inside(self, prev: "Token") -> bool:
        """Tell whether this tag continues the chunk of `prev`."""
        return self.check_patterns(prev, self.inside_patterns)

    def is_end(self, prev: "Token") -> bool:
        """Tell whether a well-formed chunk ends with `prev`."""
        return self.check_patterns(prev, self.end_patterns)

    def check_tag(self, prev: "Token", cond: Tag) -> bool:
        """Tell whether this tag's type and that of `prev` compare as `cond` asks."""
        return (Tag.SAME if self.tag == prev.tag else Tag.DIFF) in cond

    def check_patterns(self, prev: "Token", patterns: Patterns) -> bool:
        """Tell whether `prev` and this tag fit any of the patterns."""
        fitting = (types for before, own, types in patterns if prev.prefix in before and self.prefix in own)
        return any(self.check_tag(prev, types) for types in fitting)


def _answers(name: str, before: str, own: str, same: bool) -> tuple[bool, bool, bool]:
    """Say whether a chunk of a scheme starts, goes on and ends, where one prefix follows another."""
    rules, same = SCHEMES[name], same and "O" not in (before, own)
    if same and before in "BI" and own in "IEL":
        return (name, before, own) == ("IOB1", "B", "I"), True, False  # it starts one, in case that B was ill formed
    starts = own not in f"{rules.cannot_open}O" and (same or own not in rules.only_after_its_type)
    ends = before not in f"{rules.cannot_close}O" and (same or before not in rules.only_before_its_type)
    if name == "IOB1":
        ends = ends and (same or (before, own) != ("B", "B"))
    elif name == "IOE1":  # A lone E is well formed if its type follows. The scores look ahead; two tags cannot tell.
        starts = starts and (same or own == "I")
    return starts, False, ends


def _by_its_rules(scheme: type[Token]) -> type[Token]:
    """Give one of the usual schemes its prefixes and patterns, which follow from the rules that the commands use."""
    prefixes = [one for one in f"{SCHEMES[scheme.__name__].prefixes}O" if one in Prefix.__members__]
    scheme.allowed_prefix = functools.reduce(operator.or_, map(Prefix.__getitem__, prefixes))
    answers = {
        (Prefix[before], Prefix[own], types): _answers(scheme.__name__, before, own, types is Tag.SAME)
        for before, own, types in product(prefixes, prefixes, (Tag.SAME, Tag.DIFF))
    }
    patterns = ({pattern for pattern, own in answers.items() if own[question]} for question in range(3))
    scheme.start_patterns, scheme.inside_patterns, scheme.end_patterns = patterns
    return scheme


@_by_its_rules
class IOB1(Token):
    """I for every token of a chunk; B only to part it from one of its type."""


@_by_its_rules
class IOB2(Token):
    """B, then I."""


@_by_its_rules
class IOE1(Token):
    """I for every token of a chunk; E only to part it from one of its type."""


@_by_its_rules
class IOE2(Token):
    """I, then E."""


@_by_its_rules
class IOBES(Token):
    """B, I and E; S for a single token."""


@_by_its_rules
class BILOU(Token):
    """B, I and L; U for a single token."""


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
        chunks, types = reading.named_chunks(tags, reading.rules_of(scheme), "sequences", bool(suffix))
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
        self.outside_token = scheme("O", suffix=suffix, delimiter=delimiter)

    @functools.cached_property
    def tokens(self) -> list[Token]:
        (tags,), scheme, suffix, delimiter = self._arguments
        return [scheme(tag, suffix=suffix, delimiter=delimiter) for tag in tags]

    @property
    def extended_tokens(self) -> list[Token]:
        """The tags, and an O after them that closes the last chunk."""
        return [*self.tokens, self.outside_token]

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
