"""Arrow's strings are UTF-8, and offsets count code points. This goes between the two with no Python string."""

import unicodedata
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqeval_cli.lazy import lazy
from seqeval_cli.sequences import Array, Indices, offsets_of, runs

# What str.isspace() accepts beyond ASCII, by its width in UTF-8, as big-endian numbers.
_WIDE_SPACES = {
    2: [0xC285, 0xC2A0],
    3: [0xE19A80, *range(0xE28080, 0xE2808B), 0xE280A8, 0xE280A9, 0xE280AF, 0xE2819F, 0xE38080],
}

_IN_WORD = np.array([bytes([byte]).isalnum() for byte in range(256)])  # of ASCII


def strings_from(data: Array, offsets: Indices) -> Any:
    """UTF-8 bytes, cut at these offsets, as Arrow strings."""
    return pa.LargeStringArray.from_buffers(len(offsets) - 1, pa.py_buffer(offsets), pa.py_buffer(data))


class Characters:
    """Strings end to end, with a null as an empty one. Positions count code points, unless they are called bytes."""

    def __init__(self, strings: Any) -> None:
        self.strings = strings.cast(pa.large_string()).fill_null("")
        _, offsets, data = self.strings.buffers()
        edges = np.frombuffer(offsets, np.int64)[self.strings.offset :][: len(strings) + 1] if len(strings) else [0]
        self.data = np.frombuffer(data or b"", np.uint8)[edges[0] : edges[-1]]
        self.byte_offsets: Indices = np.subtract(edges, edges[0])

    @lazy
    def _ascii(self) -> bool:
        return bool(self.data.max(initial=0) < 0x80)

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

    def slices(self, starts: Indices, ends: Indices) -> Any:
        """The text of these ranges, as Arrow strings."""
        first = self.bytes_of(starts)
        offsets = offsets_of(self.bytes_of(ends) - first)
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

    def within_word(self, positions: Indices, strings: Indices) -> Array:
        """Which positions lie between two letters of their string. Only ASCII's count, as other scripts may not part
        their words."""
        at = self.bytes_of(positions)
        within: Array = _IN_WORD[self.data.take(at - 1, mode="clip")] & _IN_WORD[self.data.take(at, mode="clip")]
        which = np.flatnonzero(within)
        within[which] = (self.offsets[strings[which]] < positions[which]) & (
            positions[which] < self.offsets[strings[which] + 1]
        )
        return within


def comparable(strings: Any) -> Any:
    """As --match text compares them: in NFC, without white space. Nulls stay."""
    characters = Characters(_composed(strings.cast(pa.large_string())))
    solid = strings_from(characters.solid, characters.solid_offsets)
    return pc.if_else(strings.is_valid(), solid, None) if strings.null_count else solid


def _composed(strings: Any) -> Any:
    # pyarrow 19's utf8_normalize leaves NFC decomposed, so Python does it, for each distinct string that may change.
    doubtful = pc.match_substring_regex(strings, r"[^\x00-\x{2ff}]").fill_null(False)
    if not doubtful.true_count:
        return strings
    distinct = strings.filter(doubtful).dictionary_encode()
    composed = pa.array([unicodedata.normalize("NFC", one) for one in distinct.dictionary.to_pylist()], strings.type)
    return pc.replace_with_mask(strings, doubtful, composed.take(distinct.indices))


def alike(ours: Any, theirs: Any) -> Array:
    """Which strings are the same but for case and white space. Neither side has nulls."""
    same: Array = pc.equal(ours, theirs).to_numpy(zero_copy_only=False)
    if len(rest := np.flatnonzero(~same)):
        folded = [
            pc.replace_substring(pc.utf8_lower(pc.utf8_upper(comparable(side.take(rest)))), "ß", "ss")
            for side in (ours, theirs)
        ]
        same[rest] = pc.equal(*folded).to_numpy(zero_copy_only=False)
    return same
