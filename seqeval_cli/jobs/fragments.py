"""The same run of sequences in every input, and the place in the files of an error among them."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np

from seqeval_cli.errors import Trouble
from seqeval_cli.files.pieces import Piece
from seqeval_cli.jobs.selection import Selection
from seqeval_cli.sequences import Indices


@dataclass(eq=False)
class Fragment:
    first: int  # the number of its first sequence in the whole input
    count: int
    pieces: list[Piece]
    selections: dict[str, Selection] = field(default_factory=dict)

    @property
    def offsets(self) -> Indices:
        return next(iter(self.selections.values())).offsets

    @property
    def size(self) -> int:
        """In bytes, roughly."""
        return 8 * self.count + sum(one.stored.values.nbytes for one in self.selections.values())

    def add(self, piece: Piece, *, padded: bool = False) -> None:
        self.pieces.append(piece)
        for role, column in piece.tokens.items():
            self.selections[role] = Selection(piece, role, column.offsets, padded=padded)

    def holding(self, role: str) -> list[Piece]:
        """The pieces that have this per-sequence field."""
        return [piece for piece in self.pieces if role in piece.fields]

    def selection_in(self, piece: Piece) -> Selection:
        return self.selections[next(iter(piece.tokens))]


def first_of(wrong: np.ndarray) -> int:
    return int(np.argmax(wrong))


@contextmanager
def placing(fragments: Sequence[Fragment]) -> Iterator[None]:
    """Give an error that counts sequences from the first of these its file, its line and its true number."""
    try:
        yield
    except Trouble as trouble:
        if trouble.file is None and trouble.role is not None:
            _place(trouble, fragments)
        raise


def _place(trouble: Trouble, fragments: Sequence[Fragment]) -> None:
    number = fragments[0].first + (trouble.sequence or 0)
    fragment = next(fragment for fragment in reversed(fragments) if fragment.first <= number)
    selection = fragment.selections.get(trouble.role or "")
    piece = selection.piece if selection else next(iter(fragment.holding(trouble.role or "")), fragment.pieces[0])
    trouble.file = piece.label
    if trouble.sequence is not None:
        within = number - fragment.first
        trouble.sequence, trouble.row = number, piece.first + within
        trouble.line = selection.line(within, trouble.token) if selection else None
