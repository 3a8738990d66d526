"""The schemes that `seqeval_cli.metrics` takes, in place of `seqeval.scheme`.

As in seqeval, a scheme is a class, and an instance is one tag that can be asked about the tag before it.
"""

from typing import ClassVar

from seqeval_cli.chunks.schemes import SCHEMES, Scheme, split_tag
from seqeval_cli.errors import Trouble

__all__ = ["BILOU", "IOB1", "IOB2", "IOBES", "IOE1", "IOE2"]


class _Token:
    _rules: ClassVar[Scheme]

    def __init__(self, token: str, suffix: bool = False, delimiter: str = "-") -> None:
        self.token = token
        self._prefix, self.tag = split_tag(token.replace(delimiter, "-"), suffix)
        if self._prefix not in tuple("OBIESLU"):
            raise KeyError(token)

    def __repr__(self) -> str:
        return self.token

    def is_valid(self) -> bool:
        if self._prefix not in f"{self._rules.prefixes}O":
            raise Trouble(f"The tag {self.token!r} is outside the scheme {type(self).__name__}.")
        return True

    def is_inside(self, prev: "_Token") -> bool:
        """Whether this tag continues the chunk of `prev`."""
        return self._shares_type(prev) and prev._prefix in "BI" and self._prefix in "IEL"

    def is_start(self, prev: "_Token") -> bool:
        """Whether a well-formed chunk begins with this tag."""
        if self.is_inside(prev) or self._prefix in f"{self._rules.cannot_open}O":
            return False
        return self._prefix not in self._rules.only_after_its_type or self._shares_type(prev)

    def is_end(self, prev: "_Token") -> bool:
        """Whether a well-formed chunk ends with `prev`."""
        if self.is_inside(prev) or prev._prefix in f"{self._rules.cannot_close}O":
            return False
        return prev._prefix not in self._rules.only_before_its_type or self._shares_type(prev)

    def _shares_type(self, prev: "_Token") -> bool:
        return self.tag == prev.tag and "O" not in (self._prefix, prev._prefix)


class IOB1(_Token):
    """I for every token of a chunk; B only to part it from one of its type."""

    _rules = SCHEMES["IOB1"]

    def is_start(self, prev: _Token) -> bool:
        return super().is_start(prev) or (prev._prefix, self._prefix) == ("B", "I")  # in case that B was ill formed

    def is_end(self, prev: _Token) -> bool:
        return super().is_end(prev) and (self._shares_type(prev) or (prev._prefix, self._prefix) != ("B", "B"))


class IOB2(_Token):
    """B, then I."""

    _rules = SCHEMES["IOB2"]


class IOE1(_Token):
    """I for every token of a chunk; E only to part it from one of its type."""

    _rules = SCHEMES["IOE1"]

    def is_start(self, prev: _Token) -> bool:
        # A lone E is well formed if its type follows. The scores look ahead for that; two tags cannot tell.
        return super().is_start(prev) and (self._prefix == "I" or self._shares_type(prev))


class IOE2(_Token):
    """I, then E."""

    _rules = SCHEMES["IOE2"]


class IOBES(_Token):
    """B, I and E; S for a single token."""

    _rules = SCHEMES["IOBES"]


class BILOU(_Token):
    """B, I and L; U for a single token."""

    _rules = SCHEMES["BILOU"]
