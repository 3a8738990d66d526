"""Reading positions in feeds, so that inputs that are cut differently can be walked in step."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from seqeval_cli.errors import Trouble
from seqeval_cli.files.pieces import Piece
from seqeval_cli.files.shards import Shard
from seqeval_cli.jobs.feeds import Feed, row_bytes
from seqeval_cli.sequences import Array, Indices


def numbered_pieces(feed: Feed, shard: Shard, first: int, skip: int = 0) -> Iterator[Piece]:
    """The pieces of a shard that starts at sequence `first`, its errors numbered across the whole input."""
    try:
        yield from feed.pieces(shard, skip)
    except Trouble as trouble:
        if trouble.sequence is not None:
            trouble.row, trouble.sequence = trouble.sequence, first + trouble.sequence
        raise


def pieces_from(feed: Feed, start: int) -> Iterator[Piece]:
    """The pieces of all shards, from sequence `start` on."""
    first = feed.shards[0].first or 0  # a task is given only the shards that it needs
    for shard in feed.shards:
        if first < start and shard is not feed.shards[-1] and first + (count := feed.count(shard)) <= start:
            first += count
            continue
        read = skip = max(0, start - first)
        for piece in numbered_pieces(feed, shard, first, skip):
            read += piece.count
            yield piece
        first += read


class Cursor:
    def __init__(self, feed: Feed, pieces: Iterator[Piece]) -> None:
        self.feed = feed
        self._pieces = pieces
        self._piece = Piece("", 0, 0, {})
        self._position = 0

    def ready(self) -> int:
        """How many sequences can be taken at once; 0 at the end."""
        while self._position == self._piece.count:
            if (piece := next(self._pieces, None)) is None:
                return 0
            self._piece, self._position = piece, 0
        return self._piece.count - self._position

    def peek(self, count: int) -> Piece:
        return self._piece.between(self._position, self._position + count)

    def take(self, count: int) -> Piece:
        piece = self.peek(count)
        self._position += count
        return piece


class FlatCursor:
    """A flat array, of one file or many, from which sequences are cut."""

    def __init__(self, feed: Feed) -> None:
        self.feed = feed
        shapes = [feed.array(shard).shape for shard in feed.shards]
        for shard, shape in zip(feed.shards, shapes, strict=True):
            if shape[1:] != shapes[0][1:]:
                raise Trouble(f"has shape {list(shape)}, after a shard of {list(shapes[0])}.", file=shard.file.label)
        self.tokens: int = sum(shape[0] for shape in shapes)
        self.taken = 0
        self._shards = iter(feed.shards)
        self._array: Any = feed.array(next(self._shards))
        self._position = 0
        self.token_bytes = row_bytes(self._array)

    def take(self, offsets: Indices, first: int, cutter: str) -> Piece:
        label, wanted = self.feed.source.label, int(offsets[-1])
        if self.taken + wanted > self.tokens:
            beyond = int(np.searchsorted(offsets, self.tokens - self.taken, side="right"))
            message = f"{cutter} has it end at token {self.taken + offsets[beyond]}, but there are only {self.tokens}."
            raise Trouble(message, "Do the two belong together?", file=label, sequence=first + beyond - 1)
        self.taken += wanted
        runs: list[Array] = []
        while True:
            stop = min(self._position + wanted, self._array.shape[0])
            runs.append(self.feed.read(self._array, self._position, stop))
            wanted -= stop - self._position
            self._position = stop
            if not wanted:
                return self.feed.piece_of(label, first, runs[0] if len(runs) == 1 else np.concatenate(runs), offsets)
            self._array, self._position = self.feed.array(next(self._shards)), 0

    def finish(self, cutter: str) -> None:
        if self.taken != self.tokens:
            message = f"has {self.tokens} tokens, but the sequences of {cutter} cover only {self.taken}."
            raise Trouble(message, "Do the two belong together?", file=self.feed.source.label)
