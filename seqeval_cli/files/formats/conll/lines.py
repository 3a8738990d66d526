"""Find the fields of many CoNLL lines at once, as positions in their bytes."""

import functools
import importlib
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from types import ModuleType

import numpy as np
import pyarrow as pa

from seqeval_cli.files.formats.columns import from_numpy
from seqeval_cli.sequences import Array, Indices

_TAB, _NEWLINE, _SPACE = b"\t\n "


@functools.cache
def scanner() -> ModuleType | None:
    """Load the extension module. Give None where the package was installed without a compiler."""
    try:
        return importlib.import_module("seqeval_cli.files.formats.conll._scanner")
    except ModuleNotFoundError:
        return None


def bare(field: str) -> str:
    """Strip a tag or a column's name of white space, and of the quotes that R and spreadsheets add."""
    field = field.strip()
    return field[1:-1] if len(field) > 2 and field[0] == field[-1] == '"' else field


@dataclass(frozen=True, eq=False)
class Lines:
    """A block of lines, and where in it each line and each field lies."""

    block: bytes
    starts: Indices  # of each field
    ends: Indices
    firsts: Indices  # each line's first field
    counts: Indices  # of each line's fields; 0 if it is blank
    heads: Indices  # where each line starts
    initials: Array  # the first byte of each line's first field; white space if it has none

    def __len__(self) -> int:
        return len(self.counts)

    def text(self, line: int) -> str:
        start = int(self.heads[line])
        return self.block[start : self.block.index(b"\n", start)].decode()

    def field(self, index: int) -> str:
        return self.block[self.starts[index] : self.ends[index]].decode()

    def widened(self, width: int) -> "Lines":
        """Give a line that has too few fields, but tabs enough, its empty last ones."""
        if b"\t" not in self.block or not len(short := np.flatnonzero((self.counts < width) & (self.counts > 0))):
            return self
        data = np.frombuffer(self.block, np.uint8)
        stops = np.append(self.heads[1:], len(data))[short] - 1
        trailing = data[stops - 1] <= _SPACE  # which spares the search where they are only comments
        short, stops = short[trailing], stops[trailing]
        tabs = np.flatnonzero(data == _TAB) if len(short) else short
        first = np.searchsorted(tabs, self.heads[short])
        enough = np.searchsorted(tabs, stops) - first >= width - 1
        if not len(short := short[enough]):
            return self
        cuts = tabs[first[enough, None] + np.arange(width - 1)]
        starts, ends = np.column_stack([self.heads[short], cuts + 1]), np.column_stack([cuts, cuts[:, -1] + 1])
        firsts, counts = self.firsts.copy(), self.counts.copy()
        firsts[short], counts[short] = len(self.starts) + width * np.arange(len(short)), width
        starts, ends = np.append(self.starts, starts), np.append(self.ends, ends)
        return Lines(self.block, starts, ends, firsts, counts, self.heads, self.initials)

    def narrowed(self, width: int, slots: int) -> "Lines":
        """Keep only the first `width` fields of a line whose tabs make just so many slots."""
        if slots <= width or not len(long := np.flatnonzero(self.counts > width)):
            return self
        tabs = np.flatnonzero(np.frombuffer(self.block, np.uint8) == _TAB)
        each = np.diff(np.searchsorted(tabs, self.heads), append=len(tabs))
        counts = self.counts.copy()
        counts[long[each[long] == slots - 1]] = width
        return replace(self, counts=counts)

    def fields(self, line: int) -> list[str]:
        own = slice(self.firsts[line], self.firsts[line] + self.counts[line])
        spans = zip(self.starts[own].tolist(), self.ends[own].tolist(), strict=True)
        return [bare(self.block[start:end].decode()) for start, end in spans]

    def starting_with(self, prefix: bytes) -> Indices:
        """Find the lines whose first field starts with `prefix`."""
        data = np.frombuffer(self.block, np.uint8)
        lines = np.flatnonzero(self.initials == prefix[0])
        places = self.starts.take(self.firsts.take(lines))
        for offset, byte in enumerate(prefix[1:], 1):  # the line feed ends a match before the block does
            if not len(lines):
                break
            alike = np.flatnonzero(data[offset:].take(places) == byte)
            lines, places = lines.take(alike), places.take(alike)
        return lines

    def strings(self, fields: Indices) -> pa.Array:
        """Copy these fields, in the order of the text, as Arrow strings."""
        return self._with_gaps(fields, None).take(from_numpy(np.arange(0, 2 * len(fields), 2, dtype=np.int32)))

    def codes(self, fields: Indices) -> tuple[Array, list[str]]:
        """Number these fields, and list the different ones."""
        if compiled := scanner():
            codes = np.empty(len(fields), np.int32)
            return codes, compiled.encode(self.block, self.starts, self.ends, fields, codes)
        every_other = pa.py_buffer(b"\x55" * (len(fields) // 4 + 1))
        encoded = self._with_gaps(fields, every_other).dictionary_encode()
        return np.frombuffer(encoded.buffers()[1], np.int32, len(encoded))[::2], encoded.dictionary.to_pylist()

    def _with_gaps(self, fields: Indices, valid: pa.Buffer | None) -> pa.Array:
        """View the block as strings, with no copy: each field, then what lies before the next."""
        offsets = np.full(2 * len(fields) + 1, len(self.block), np.int32)
        offsets[:-1:2], offsets[1::2] = self.starts.take(fields), self.ends.take(fields)
        buffers = [valid, pa.py_buffer(offsets), pa.py_buffer(self.block)]
        return pa.Array.from_buffers(pa.string(), 2 * len(fields), buffers)


def split_lines(block: bytes) -> Lines:
    """Split fields at tabs, or at runs of spaces in a line without tabs. Trailing white space is dropped."""
    if not (compiled := scanner()):
        return _split_in_arrays(block)
    starts, ends, *by_line = (np.empty(len(block), kind) for kind in (*[np.int64] * 5, np.uint8))
    fields, lines = compiled.split(block, starts, ends, *by_line)
    return Lines(block, starts[:fields], ends[:fields], *(array[:lines] for array in by_line))


def _split_in_arrays(block: bytes) -> Lines:
    data = np.frombuffer(block, np.uint8)
    ends = np.flatnonzero(data <= _SPACE)
    kinds = data.take(ends)
    newline, tab, space = kinds == _NEWLINE, kinds == _TAB, kinds == _SPACE
    if not (separator := newline | tab | space).all():  # other control characters are text, unless they trail
        if b"\f" in block or b"\v" in block:
            stripped = b"\n".join(line.rstrip() for line in block.split(b"\n"))
            if len(stripped) < len(block):
                return _split_in_arrays(stripped)
        ends, newline, tab, space = ends[separator], newline[separator], tab[separator], space[separator]

    # A stretch is what lies between two separators. In a tidy block, the stretches are the fields.
    starts = np.empty_like(ends)
    starts[0] = 0
    np.add(ends[:-1], 1, out=starts[1:])
    empty = starts == ends
    lasts = np.flatnonzero(newline)
    counts = np.diff(lasts, prepend=-1)
    firsts = lasts - counts + 1
    heads = starts.take(firsts)
    initials = data.take(heads)
    blank = initials == _NEWLINE
    if np.count_nonzero(empty) == np.count_nonzero(blank) and not (tab.any() and space.any()):
        counts[blank] = 0
        return Lines(block, starts, ends, firsts, counts, heads, initials)

    filled = np.cumsum(~empty, dtype=np.int32)
    trailing = filled == np.repeat(filled[lasts], counts)  # no text follows this separator on its line
    splitting_tab = tab & ~trailing
    tabbed = np.repeat(np.logical_or.reduceat(splitting_tab, firsts), counts) if tab.any() else tab
    closes = splitting_tab | (~empty & (trailing | ~tabbed))
    opens = ~empty & ~tabbed
    opens[1:] |= splitting_tab[:-1]
    opens[firsts] |= tabbed[firsts]
    closed = np.cumsum(closes, dtype=np.int32)[lasts].astype(np.int64)
    counts = np.diff(closed, prepend=0)
    starts, firsts, occupied = starts[opens], closed - counts, np.flatnonzero(counts)
    initials[occupied] = data.take(starts.take(firsts.take(occupied)))
    return Lines(block, starts, ends[closes], firsts, counts, heads, initials)


_KEYED_TAG = r"(?:^|\|)([^|=]+)=(?:O|[BIESLU][-_][^|]+)(?:\||$)"


def tag_key(cells: Iterable[str]) -> str | None:
    """Find a key under which these cells hold tags, as those of CoNLL-U's MISC column may."""
    return next((found[1] for cell in cells if (found := re.search(_KEYED_TAG, cell))), None)
