"""The chunks of every side on one axis, and what the text says of them."""

import operator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqeval_cli.chunks.bad_offsets import Doubts
from seqeval_cli.chunks.text.characters import Characters, comparable
from seqeval_cli.chunks.text.tokens import Text
from seqeval_cli.errors import InputError
from seqeval_cli.sequences import Array, Indices, first_of

NEIGHBOURS = 5  # words of context on each side
_MOST_CONTEXT = 60  # characters on each side, for scripts without spaces


@dataclass(frozen=True, eq=False)
class Placed:
    """Chunks on a frame's axis. They may nest."""

    starts: Indices | None  # None for strings without offsets
    ends: Indices | None  # exclusive
    types: Indices  # indices into Frame.types
    sequences: Indices
    scores: Array | None = None
    strings: Any = None  # their own, which may be null

    def __len__(self) -> int:
        return len(self.types)

    @property
    def edges(self) -> tuple[Indices, Indices]:
        """The starts and ends of chunks that have them."""
        assert self.starts is not None and self.ends is not None
        return self.starts, self.ends

    def __getitem__(self, which: Array) -> "Placed":
        """Those that a mask keeps, or those at some indices."""
        which = np.flatnonzero(which) if which.dtype == bool else which
        columns: list[Any] = [self.starts, self.ends, self.types, self.sequences, self.scores, self.strings]
        taken: list[Any] = [None if column is None else column.take(which) for column in columns]
        return Placed(*taken)


def touched(extents: tuple[Indices, Indices], starts: Indices, ends: Indices) -> tuple[Indices, Indices]:
    """For each range, the first token or word that it reaches into, and one past the last."""
    first = extents[1].searchsorted(starts, side="right")
    return first, np.maximum(first, extents[0].searchsorted(ends))


@dataclass(frozen=True, eq=False)
class Frame:
    unit: str  # "tokens" or "chars"
    offsets: Indices  # where each sequence lies on the axis
    types: tuple[str, ...]
    sides: dict[str, Placed]  # each by start, end and type, with no two equal
    text: Text
    doubts: Doubts

    @property
    def has_text(self) -> bool:
        return self.text.tokens is not None or bool(self.text.given.any())

    @property
    def documents(self) -> Any:
        return self.text.documents

    def strings(self, chunks: Placed) -> Any:
        """The text at each chunk's offsets where it can be had, or else its own, or else null."""
        own = pa.nulls(len(chunks), pa.string()) if chunks.strings is None else chunks.strings.cast(pa.string())
        if chunks.starts is None or chunks.ends is None:
            return own
        if self.unit == "tokens":
            tokens = self.text.tokens
            return own if tokens is None else tokens.phrases(chunks.starts, chunks.ends).cast(pa.string())
        found = self.text.characters.slices(*self.among_characters(chunks)).cast(pa.string())
        return self._where_known(chunks, found, own)

    def absent(self, chunks: Placed) -> Array:
        """Which strings are nowhere in their sequence. Of a sequence whose text is unknown, none is."""
        absent = np.zeros(len(chunks), bool)
        if self.has_text and (chunks.starts is None or (self.unit == "tokens" and self.text.tokens is None)):
            strings = comparable(self.strings(chunks)).fill_null("").to_numpy(zero_copy_only=False)
            documents = comparable(self.text.characters.strings).to_numpy(zero_copy_only=False)
            # Neither Arrow nor NumPy searches each string for a pattern of its own without copying the document.
            found = np.fromiter(map(operator.contains, documents[chunks.sequences], strings), bool, len(chunks))
            absent = ~found & self.text.known[chunks.sequences]
        return absent

    def context(self, chunks: Placed) -> Any:
        """Each chunk in square brackets among its neighbours, on one line; null where they are unknown."""
        unknown, text, sequences = pa.nulls(len(chunks), pa.string()), self.text, chunks.sequences
        if chunks.starts is None or chunks.ends is None or not self.has_text:
            return unknown
        if self.unit == "tokens":
            if text.tokens is None:
                return unknown
            starts, ends, cut, gap = chunks.starts, chunks.ends, text.tokens.phrases, " "
            left = np.maximum(starts - NEIGHBOURS, self.offsets[sequences])
            right = np.minimum(ends + NEIGHBOURS, self.offsets[sequences + 1])
        else:
            (starts, ends), cut, gap = self.among_characters(chunks), text.characters.slices, ""
            words, edges = text.characters.words, text.characters.offsets
            first, stop = touched(words, starts, ends)
            left = np.append(0, words[0]).take(first + 1 - NEIGHBOURS, mode="clip")
            right = np.append(words[1], edges[-1]).take(stop - 1 + NEIGHBOURS, mode="clip")
            left = left.clip(np.maximum(starts - _MOST_CONTEXT, edges[sequences]), starts)
            right = right.clip(ends, np.minimum(ends + _MOST_CONTEXT, edges[sequences + 1]))
        before, chunk, after = (
            cut(*pair).cast(pa.string()) for pair in ((left, starts), (starts, ends), (ends, right))
        )
        line = pc.utf8_trim_whitespace(pc.binary_join_element_wise(before, f"{gap}[", chunk, f"]{gap}", after, ""))
        return self._where_known(chunks, pc.replace_substring_regex(line, r"[\t-\r]+", " "), unknown)

    def lengths(self, chunks: Placed) -> Indices:
        """How many tokens each chunk touches, or words where there are no tokens; at least one."""
        if chunks.starts is not None and (self.unit == "tokens" or self.text.tokens is not None):
            first, stop = self.in_tokens(chunks)
            tokens: Indices = stop - first
            return tokens.clip(1)
        strings = self.strings(chunks)
        if strings.null_count:
            raise InputError(
                "A span's length in words is unknown, as there is no text.",
                "--by-length needs a column of text or of tokens.",
                role="gold",
                sequence=int(chunks.sequences[first_of(strings.is_null().to_numpy(zero_copy_only=False))]),
            )
        characters = Characters(strings)
        words: Indices = np.diff(characters.words[0].searchsorted(characters.offsets))
        return words.clip(1)

    def in_tokens(self, chunks: Placed) -> tuple[Indices, Indices]:
        """The first token that each chunk touches and one past the last, among all tokens of the batch."""
        if self.unit == "tokens":
            return chunks.edges
        return touched(self.text.extents("gold"), *self.among_characters(chunks))

    def in_chars(self, chunks: Placed) -> tuple[Indices, Indices]:
        """Each chunk's start and end within its own one of `documents`."""
        first, stop = chunks.edges
        if self.unit == "chars":
            base = self.offsets[chunks.sequences]
            return first - base, stop - base
        starts, ends = self.text.extents("gold")
        base = self.text.characters.offsets[chunks.sequences]
        return starts[first] - base, ends[stop - 1] - base

    def among_characters(self, chunks: Placed) -> tuple[Indices, Indices]:
        """Positions in `text.characters`, where a chunk of a sequence without text is empty."""
        edges = self.text.characters.offsets
        base, limit = edges[chunks.sequences], edges[chunks.sequences + 1]
        starts, ends = self.in_chars(chunks)
        return np.minimum(starts + base, limit), np.minimum(ends + base, limit)

    def _where_known(self, chunks: Placed, strings: Any, otherwise: Any) -> Any:
        known = self.text.known
        return strings if known.all() else pc.if_else(known[chunks.sequences], strings, otherwise)
