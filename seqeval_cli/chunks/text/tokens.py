"""A batch's documents and tokens, and where the tokens lie in the documents."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqeval_cli.chunks.bad_offsets import quoted
from seqeval_cli.chunks.text.characters import Characters
from seqeval_cli.errors import InputError
from seqeval_cli.lazy import lazy
from seqeval_cli.sequences import Array, Indices, first_of, offsets_of, runs, shared_start


class Tokens:
    """One tokenisation of a batch."""

    def __init__(self, lists: Any) -> None:
        self.offsets = offsets_of(pc.list_value_length(lists).fill_null(0).to_numpy())
        self.characters = Characters(lists.flatten())

    @property
    def solid_offsets(self) -> Indices:
        """Where each sequence lies among the bytes that are not white space."""
        return self.characters.solid_offsets[self.offsets]

    @lazy
    def sequences(self) -> Indices:
        """Of each token."""
        return np.repeat(np.arange(len(self.offsets) - 1), np.diff(self.offsets))

    def phrases(self, starts: Indices, ends: Indices) -> Any:
        """These runs of tokens, joined by spaces."""
        offsets = offsets_of(ends - starts)
        return _joined(self.characters.strings.take(runs(starts, offsets)), offsets)

    def joined(self) -> Any:
        """Each sequence's tokens, joined by spaces."""
        return _joined(self.characters.strings, self.offsets)

    def strays(self, solid: Array, offsets: Indices) -> Array:
        """For each token, whether it differs from what stands in its place in other sequences without white space."""
        ours, edges = self.solid_offsets, self.characters.solid_offsets
        strays: Array = edges[1:] + (offsets[:-1] - ours[:-1])[self.sequences] > offsets[1:][self.sequences]
        if len(solid):
            theirs = solid if np.array_equal(offsets, ours) else solid.take(runs(offsets[:-1], ours), mode="clip")
            strays[edges.searchsorted(np.flatnonzero(theirs != self.characters.solid), side="right") - 1] = True
        return strays


def _joined(strings: Any, offsets: Indices) -> Any:
    return pc.binary_join(pa.LargeListArray.from_arrays(offsets, strings), pa.scalar(" ", pa.large_string()))


class Text:
    """What is known of the words of a batch: its documents, its tokens, or only how many tokens there are."""

    def __init__(
        self, count: int, documents: Any = None, tokens: Any = None, token_offsets: Indices | None = None
    ) -> None:
        self.count, self._documents = count, documents
        self.tokens = None if tokens is None else Tokens(tokens)
        self.token_offsets = token_offsets if self.tokens is None else self.tokens.offsets

    @lazy
    def given(self) -> Array:
        """Which sequences came with a document."""
        if self._documents is None:
            return np.zeros(self.count, bool)
        return np.asarray(self._documents.is_valid().to_numpy(zero_copy_only=False))

    @property
    def known(self) -> Array:
        """Which sequences have a document, or tokens to make one of."""
        return self.given if self.tokens is None else np.ones(self.count, bool)

    @lazy
    def documents(self) -> Any:
        """Each sequence's document, or else its tokens joined by spaces, or else null. None where neither can be."""
        given = None if self._documents is None else self._documents.cast(pa.large_string())
        if self.tokens is None or self.given.all():
            return given
        return self.tokens.joined() if given is None else pc.coalesce(given, self.tokens.joined())

    @lazy
    def characters(self) -> Characters:
        return Characters(pa.nulls(self.count, pa.string()) if self.documents is None else self.documents)

    @lazy
    def lost(self) -> Array:
        """For each token, whether it is not found in its document, going from left to right over white space."""
        assert self.tokens is not None
        own, text = self.tokens.characters, self.characters
        if not self.given.any():
            return np.zeros(len(own.strings), bool)
        solid = np.diff(own.solid_offsets)
        starts, ends = self._token_bytes
        parted = (ends - starts > solid) & (np.diff(own.byte_offsets) == solid) & (solid > 0)  # "ab" is not in "a b"
        return np.asarray(self.tokens.strays(text.solid, text.solid_offsets) | parted)

    def extents(self, role: str) -> tuple[Indices, Indices]:
        """The start and end of each token among `characters`."""
        if self.lost.any():
            raise self.lost_token(role)
        return self.found

    @lazy
    def found(self) -> tuple[Indices, Indices]:
        """As `extents`, but meaningless in a sequence with a lost token."""
        starts, ends = self._token_bytes
        return self.characters.positions_of(starts), self.characters.positions_of(ends)

    def extents_of(self, other: Tokens, role: str) -> tuple[Indices, Indices]:
        """As `extents`, for another tokenisation, which must spell the same."""
        assert self.tokens is not None
        self.extents(role)
        ours, theirs = self.tokens.solid_offsets, other.solid_offsets
        differs = np.diff(ours) != np.diff(theirs)
        differs[other.sequences[other.strays(self.tokens.characters.solid, ours)]] = True
        if differs.any():
            raise _misspelt(self.tokens, other, first_of(differs), role)
        starts, ends = self._bytes_of(other)
        return self.characters.positions_of(starts), self.characters.positions_of(ends)

    @lazy
    def _token_bytes(self) -> tuple[Indices, Indices]:
        assert self.tokens is not None
        return self._bytes_of(self.tokens)

    def _bytes_of(self, tokens: Tokens) -> tuple[Indices, Indices]:
        # Without white space the tokens are the document's start, so counting the other bytes finds them.
        text, edges, sequences = self.characters, tokens.characters.solid_offsets, tokens.sequences
        shift = (text.solid_offsets - tokens.solid_offsets)[sequences]
        starts, ends = text.solid_byte(edges[:-1] + shift), text.solid_byte(edges[1:] + shift - 1) + 1
        low, high = text.byte_offsets[sequences], text.byte_offsets[sequences + 1]
        # A token of white space alone comes out reversed, and takes the whole gap between its neighbours.
        return np.minimum(starts, ends).clip(low, high), np.maximum(starts, ends).clip(low, high)

    def lost_token(self, role: str) -> InputError:
        assert self.tokens is not None
        token = first_of(self.lost)
        sequence = int(self.tokens.sequences[token])
        at = int(self.found[0][token] - self.characters.offsets[sequence])
        rest = self.documents[sequence].as_py()[at:]
        there = f"has {quoted(rest)} at character {at}" if rest else f"ends at character {at}"
        return InputError(
            f"Token {token - self.tokens.offsets[sequence]}, {quoted(self.tokens.characters.strings[token].as_py())}, "
            f"is not in the text, which {there}.",
            "Tokens must spell their text, white space aside. Are the rows in one order, and the tokens unaltered?",
            role=role,
            sequence=sequence,
        )


def _misspelt(ours: Tokens, theirs: Tokens, sequence: int, role: str) -> InputError:
    gold, own = ("".join(side.joined()[sequence].as_py().split()) for side in (ours, theirs))
    at = shared_start(gold, own)
    start = max(at - 10, 0)
    hint = "--align text needs both sides to spell the same, white space aside."
    if own[at : at + 1] in ("#", "▁", "Ġ", "@"):
        hint += " Take the marks of subwords off the tokens."
    return InputError(
        f"The tokens spell {quoted(own[start:])} where gold's spell {quoted(gold[start:])}.",
        hint,
        role=role,
        sequence=sequence,
    )
