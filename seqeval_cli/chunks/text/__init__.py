"""A batch's texts and tokens, and where the tokens lie in the texts.

Arrow's strings are UTF-8, and offsets count code points. `Characters` goes between the two with no Python string.
"""

import unicodedata
from collections.abc import Callable
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqeval_cli.errors import InputError, option, quoted
from seqeval_cli.lazy import lazy
from seqeval_cli.sequences import Array, Indices, first_of, offsets_of, runs, shared_start

# What str.isspace() accepts beyond ASCII, by its width in UTF-8, as big-endian numbers.
_WIDE_SPACES = {
    2: [0xC285, 0xC2A0],
    3: [0xE19A80, *range(0xE28080, 0xE2808B), 0xE280A8, 0xE280A9, 0xE280AF, 0xE2819F, 0xE38080],
}

_LONG_RANGE = 64  # bytes, on average, from which copying range by range beats an index for each byte


def strings_from(data: Array, offsets: Indices) -> pa.Array:
    """UTF-8 bytes, cut at these offsets, as Arrow strings."""
    return pa.LargeStringArray.from_buffers(len(offsets) - 1, pa.py_buffer(offsets), pa.py_buffer(data))


class Characters:
    """Strings end to end, with a null as an empty one. Positions count code points, unless they are called bytes."""

    def __init__(self, strings: pa.Array) -> None:
        self.strings = strings.cast(pa.large_string()).fill_null("")
        _, offsets, data = self.strings.buffers()
        edges = np.frombuffer(offsets, np.int64)[self.strings.offset :][: len(strings) + 1] if len(strings) else [0]
        self.data = np.frombuffer(data or b"", np.uint8)[edges[0] : edges[-1]]
        self.byte_offsets: Indices = np.subtract(edges, edges[0])

    @lazy
    def _ascii(self) -> bool:
        return bool(self.data.max(initial=0) < 0x80)

    @lazy
    def composed(self) -> bool:
        """Whether all the strings are in NFC."""
        return bool(_composed(self.strings).equals(self.strings))

    @lazy
    def _leads(self) -> Indices:
        """The byte at which each character begins, and the end."""
        return np.flatnonzero(np.append(self.data.view(np.int8) >= -64, True))

    @lazy
    def offsets(self) -> Indices:
        return self.positions_of(self.byte_offsets)

    def positions_of(self, at: Indices) -> Indices:
        return at if self._ascii else self._leads.searchsorted(at)

    def bytes_of(self, positions: Indices) -> Indices:
        return positions if self._ascii else self._leads.take(positions)

    @lazy
    def beyond_ffff(self) -> Indices:
        """The positions of the characters that take two units of UTF-16. Only they take four bytes of UTF-8."""
        return np.zeros(0, np.int64) if self._ascii else self.positions_of(np.flatnonzero(self.data >= 0xF0))

    @lazy
    def blank(self) -> Array:
        """For each byte, whether it is part of white space."""
        data = self.data
        blank: Array = (data - np.uint8(9) < 5) | (data - np.uint8(28) < 5)  # \t to \r, and \x1c to the space
        if not self._ascii:
            for width, leads in ((2, data == 0xC2), (3, data - np.uint8(0xE1) < 3)):
                at = np.flatnonzero(leads)
                numbers = sum(data[at + byte].astype(np.int32) << 8 * (width - 1 - byte) for byte in range(width))
                blank[at[np.isin(numbers, _WIDE_SPACES[width]), None] + np.arange(width)] = True
        return blank

    @lazy
    def _blanks(self) -> Indices:
        return np.flatnonzero(self.blank)

    def solid_before(self, at: Indices) -> Indices:
        """How many bytes that are not white space come before these."""
        return at - self._blanks.searchsorted(at) if len(self._blanks) else at

    @lazy
    def _solids(self) -> Indices:
        return np.flatnonzero(np.concatenate([[True], ~self.blank, [True]])) - 1

    def solid_byte(self, numbers: Indices) -> Indices:
        """Where the nth byte that is not white space is: -1 before the first, and the end after the last."""
        return self._solids.take(numbers + 1, mode="clip")

    @lazy
    def solid(self) -> Array:
        """The bytes without white space."""
        return self.data[~self.blank] if len(self._blanks) else self.data

    @lazy
    def solid_offsets(self) -> Indices:
        return self.solid_before(self.byte_offsets)

    @lazy
    def words(self) -> tuple[Indices, Indices]:
        """The starts and ends of the runs between white space."""
        parted = np.ones(len(self.data) + 1, bool)
        parted[1:-1] = self.blank[1:] | self.blank[:-1]
        parted[self.byte_offsets] = True
        starts, ends = np.flatnonzero(parted[:-1] & ~self.blank), np.flatnonzero(parted[1:] & ~self.blank) + 1
        return self.positions_of(starts), self.positions_of(ends)

    def slices(self, starts: Indices, ends: Indices) -> pa.Array:
        """The text of these ranges, as Arrow strings."""
        first, stop = self.bytes_of(starts), self.bytes_of(ends)
        offsets = offsets_of(stop - first)
        if offsets[-1] > _LONG_RANGE * len(first):
            ranges = map(self.data.data.__getitem__, map(slice, first.tolist(), stop.tolist()))
            return strings_from(np.frombuffer(b"".join(ranges), np.uint8), offsets)
        return strings_from(self.data.take(runs(first, offsets)), offsets)

    def trimmed(self, starts: Indices, ends: Indices) -> tuple[Indices, Indices, int]:
        """Ranges without the white space at their edges; and how many hold nothing else, and stay as they are."""
        first, stop = self.bytes_of(starts), self.bytes_of(ends)
        loose = np.flatnonzero(self.blank.take(first) | self.blank.take(stop - 1))
        if not len(loose):
            return starts, ends, 0
        low, high = self.solid_before(first[loose]), self.solid_before(stop[loose])
        filled = low < high
        starts, ends = starts.copy(), ends.copy()
        starts[loose[filled]] = self.positions_of(self.solid_byte(low[filled]))
        ends[loose[filled]] = self.positions_of(self.solid_byte(high[filled] - 1) + 1)
        return starts, ends, int((~filled).sum())


def comparable(strings: pa.Array, ignore_case: bool = False) -> pa.Array:
    """Spell strings as --match text compares them: in NFC, without white space, and perhaps case. Nulls stay."""
    characters = Characters((_caseless if ignore_case else _composed)(strings.cast(pa.large_string())))
    solid = strings_from(characters.solid, characters.solid_offsets)
    return pc.if_else(strings.is_valid(), solid, None) if strings.null_count else solid


def _composed(strings: pa.Array) -> pa.Array:
    # pyarrow 19's utf8_normalize leaves NFC decomposed, so Python does it, for each distinct string that may change.
    if Characters(strings).data.max(initial=0) < 0xCC:  # with which U+0300 begins
        return strings
    return _respelled(strings, r"[^\x00-\x{2ff}]", partial(unicodedata.normalize, "NFC"))


def _caseless(strings: pa.Array) -> pa.Array:
    """Fold the case as Unicode says, so that ß equals SS, and compose."""

    def caseless(string: str) -> str:
        return unicodedata.normalize("NFC", unicodedata.normalize("NFD", string).casefold())

    return _respelled(pc.ascii_lower(strings), r"[^\x00-\x7f]", caseless)


def _respelled(strings: pa.Array, pattern: str, respell: Callable[[str], str]) -> pa.Array:
    """Have Python spell each distinct string in which the pattern is found."""
    doubtful = pc.match_substring_regex(strings, pattern).fill_null(False)
    if not doubtful.true_count:
        return strings
    distinct = strings.filter(doubtful).dictionary_encode()
    spelled = pa.array(list(map(respell, distinct.dictionary.to_pylist())), strings.type)
    return pc.replace_with_mask(strings, doubtful, spelled.take(distinct.indices))


def alike(ours: pa.Array, theirs: pa.Array) -> Array:
    """Which strings are the same but for case and white space. Neither side has nulls."""
    same: Array = pc.equal(ours, theirs).to_numpy(zero_copy_only=False)
    if len(rest := np.flatnonzero(~same)):
        folded = [
            pc.replace_substring(pc.utf8_lower(pc.utf8_upper(comparable(side.take(rest)))), "ß", "ss")
            for side in (ours, theirs)
        ]
        same[rest] = pc.equal(*folded).to_numpy(zero_copy_only=False)
    return same


class Tokens:
    """One tokenisation of a batch."""

    def __init__(self, lists: pa.Array) -> None:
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

    def phrases(self, starts: Indices, ends: Indices) -> pa.Array:
        """These runs of tokens, joined by spaces."""
        offsets = offsets_of(ends - starts)
        return _joined(self.characters.strings.take(runs(starts, offsets)), offsets)

    def joined(self) -> pa.Array:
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


def _joined(strings: pa.Array, offsets: Indices) -> pa.Array:
    return pc.binary_join(pa.LargeListArray.from_arrays(offsets, strings), pa.scalar(" ", pa.large_string()))


class Text:
    """What is known of the words of a batch: its documents, its tokens, or only how many tokens there are."""

    def __init__(
        self,
        count: int,
        documents: "pa.Array | None" = None,
        tokens: "pa.Array | None" = None,
        token_offsets: Indices | None = None,
    ) -> None:
        self.count, self._documents = count, documents
        self.tokens = None if tokens is None else Tokens(tokens)
        self.token_offsets = token_offsets if self.tokens is None else self.tokens.offsets

    def or_else(self, documents: pa.Array) -> "Text":
        """Take these documents for the sequences that have neither one nor tokens."""
        if self.known.all():
            return self
        filled = documents if self.documents is None else pc.coalesce(self.documents, documents)
        return Text(self.count, filled, None, self.token_offsets)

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
    def documents(self) -> "pa.Array | None":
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
        rest = self.characters.strings[sequence].as_py()[at:]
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
    hint = f"{option('align', 'text')} needs both sides to spell the same, white space aside."
    if own[at : at + 1] in ("#", "▁", "Ġ", "@"):
        hint += " Take the marks of subwords off the tokens."
    return InputError(
        f"The tokens spell {quoted(own[start:])} where gold's spell {quoted(gold[start:])}.",
        hint,
        role=role,
        sequence=sequence,
    )
