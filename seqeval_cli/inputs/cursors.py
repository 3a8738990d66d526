"""Cursors, which let streams that are cut differently be walked in step."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from seqeval_cli.errors import InputError
from seqeval_cli.files.pieces import Piece
from seqeval_cli.inputs.streams import Stream, row_bytes
from seqeval_cli.sequences import Array, Indices


class Cursor:
    def __init__(self, stream: Stream, pieces: Iterator[Piece]) -> None:
        self.stream = stream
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

    def __init__(self, stream: Stream) -> None:
        self.stream = stream
        shapes = [stream.array(shard).shape for shard in stream.shards]
        for shard, shape in zip(stream.shards, shapes, strict=True):
            if shape[1:] != shapes[0][1:]:
                raise InputError(f"has shape {list(shape)}, after a shard of {list(shapes[0])}.", file=shard.file.label)
        self.tokens: int = sum(shape[0] for shape in shapes)
        self.taken = 0
        self._shards = iter(stream.shards)
        self._array: Any = stream.array(next(self._shards))
        self._position = 0
        self.token_bytes = row_bytes(self._array)

    def take(self, offsets: Indices, first: int, cutter: str) -> Piece:
        label, wanted = self.stream.source.label, int(offsets[-1])
        if self.taken + wanted > self.tokens:
            beyond = int(np.searchsorted(offsets, self.tokens - self.taken, side="right"))
            message = f"{cutter} has it end at token {self.taken + offsets[beyond]}, but there are only {self.tokens}."
            raise InputError(message, "Do the two belong together?", file=label, sequence=first + beyond - 1)
        self.taken += wanted
        runs: list[Array] = []
        while True:
            stop = min(self._position + wanted, self._array.shape[0])
            runs.append(self.stream.read(self._array, self._position, stop))
            wanted -= stop - self._position
            self._position = stop
            if not wanted:
                return self.stream.piece_of(label, first, runs[0] if len(runs) == 1 else np.concatenate(runs), offsets)
            self._array, self._position = self.stream.array(next(self._shards)), 0

    def finish(self, cutter: str) -> None:
        if self.taken != self.tokens:
            message = f"has {self.tokens} tokens, but the sequences of {cutter} cover only {self.taken}."
            raise InputError(message, "Do the two belong together?", file=self.stream.source.label)
