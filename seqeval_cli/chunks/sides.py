"""One side of a batch, whether it was written as tags or as spans. All that follows counts from this."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from seqeval_cli.chunks.from_tags import Chunks, merged
from seqeval_cli.chunks.schemes import UNTYPED
from seqeval_cli.devices import namespace
from seqeval_cli.sequences import Array, Indices, offsets_of, runs

if TYPE_CHECKING:
    from seqeval_cli.chunks.text import Placed


@dataclass(frozen=True, eq=False)
class Side:
    """The sides of one batch have the same `offsets` and `types`."""

    offsets: Indices  # where each sequence lies on the axis
    types: tuple[str, ...]  # the names of `chunks.types`
    chunks: Chunks  # those that count
    seen: frozenset[str]  # the types of all chunks as they are written, counted or not
    dropped: Indices  # the sequence of each chunk that would count, were it well formed
    token_offsets: Indices | None = None  # None: the tokens are unknown
    tags: Array | None = None  # an id for each of those tokens
    placed: "Placed | None" = None  # the same chunks in their text, with scores; None for tags, until it is needed

    def only(self, which: Array) -> "Side":
        """With the chunks that a mask keeps."""
        return replace(self, chunks=self.chunks[which], placed=None if self.placed is None else self.placed[which])

    def on_host(self) -> "Side":
        return replace(self, chunks=self.chunks.on_host())

    def untyped(self) -> "Side":
        """Two chunks in one place stay two."""
        types = namespace(self.chunks.types).zeros_like(self.chunks.types)
        return replace(self, types=(UNTYPED,), chunks=replace(self.chunks, types=types))

    def by_token(self) -> "Side":
        """With each token of a chunk as a chunk of its own, on the host."""
        chunks = self.chunks.on_host()
        lengths = chunks.ends - chunks.starts
        starts = runs(chunks.starts, offsets_of(lengths))
        tokens = Chunks(starts, starts + 1, np.repeat(chunks.types, lengths))
        return replace(self, chunks=merged([tokens], once=True)[0] if chunks.nested else tokens, placed=None)
