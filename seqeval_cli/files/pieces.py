"""What a job asks of a table or a CoNLL file, and what it is given."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any

from seqeval_cli.sequences import Sequences


class Kind(Enum):
    """What a column is to hold, which also says under what usual names it is found."""

    GOLD = auto()  # tags, as ids or strings
    PRED = auto()  # tags, or logits
    EMISSIONS = auto()  # [tokens, K]
    NUMBERS = auto()  # any numbers or booleans per token, [tokens, ...]: a mask, an operand
    TEXT = auto()  # the tokens' text, as an Arrow list of strings
    FIELD = auto()  # one value per sequence, as an Arrow array: an id, a domain, a weight


TAGS = (Kind.GOLD, Kind.PRED)


@dataclass(frozen=True)
class Wanted:
    role: str  # its key in the piece: "gold", "pred", "baseline", "id", ...
    kind: Kind
    name: str | None = None  # the NAME of PATH:NAME
    required: bool = True  # otherwise a file without it leaves the role out


@dataclass(frozen=True)
class ReadOptions:
    group_by: tuple[str, ...] = ()
    encoding: str = "utf-8"
    suffix: bool = False  # tags are written PER-B
    batch_bytes: int = 4 << 20  # about the decoded size of a piece, unless one sequence is larger
    max_memory: int | None = None
    prefixed: bool = True  # false where any word may be a tag


Origin = tuple[str, int]  # a file's label, and the number of its first sequence among files that are read together


def place_among(origins: Sequence[Origin], sequence: int) -> tuple[str, int]:
    """The label of the file that holds this sequence, and its row there."""
    label, start = origins[bisect_right(origins, sequence, key=lambda origin: origin[1]) - 1]
    return label, sequence - start


@dataclass(frozen=True, eq=False)
class Piece:
    """Consecutive whole sequences of one file, or of small ones that were read together.

    Arrow values are typed `Any`, so that .npy runs never import it.
    """

    label: str  # of the file, or of the first of those read together: `place` gives a sequence's own
    first: int  # the number of its first sequence, counted from the start of that file
    count: int
    # GOLD, PRED, EMISSIONS and NUMBERS by role, each with its own offsets, not yet checked against each other.
    # Strings come as codes with names; ids as they are, with their ClassLabel names if the file has any.
    # A null among ids or strings is MISSING, and among floats NaN.
    tokens: dict[str, Sequences]
    spelled: frozenset[str] = frozenset()  # the roles that the file holds as strings
    fields: dict[str, Any] = field(default_factory=dict)  # TEXT and FIELD by role: a pyarrow.Array each
    carried: Any = None  # on request, a pyarrow.RecordBatch of the columns that no per-token role consumed
    lines: Sequences | None = None  # CoNLL: each token's line, from 1
    suggests_padding: bool = False  # the table has a column of masks, or one whose type fixes the sequences' length
    origins: tuple[Origin, ...] = ()  # only where files were read together

    def place(self, index: int) -> tuple[str, int]:
        """The label of the file that holds this piece's sequence `index`, and its row there."""
        return place_among(self.origins or [(self.label, 0)], self.first + index)

    def between(self, start: int, stop: int) -> "Piece":
        if stop - start == self.count:
            return self
        return Piece(
            self.label,
            self.first + start,
            stop - start,
            {role: column.between(start, stop) for role, column in self.tokens.items()},
            self.spelled,
            {role: column[start:stop] for role, column in self.fields.items()},
            None if self.carried is None else self.carried[start:stop],
            None if self.lines is None else self.lines.between(start, stop),
            self.suggests_padding,
            self.origins,
        )
