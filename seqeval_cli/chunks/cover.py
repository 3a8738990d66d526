"""Which parts of gold's chunks lie in some predicted chunk, whatever its type, and which are left in the clear.

White space counts for nothing, so positions are first moved to an axis without it. The rest is the arithmetic of
sorted ranges, whose cost does not grow with their length.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqeval_cli.chunks.discontinuous import pieces_of
from seqeval_cli.chunks.text import Characters
from seqeval_cli.chunks.text.frame import Frame
from seqeval_cli.lazy import lazy
from seqeval_cli.sequences import Array, Indices, Spans, offsets_of, owners, runs

Ranges = tuple[Indices, Indices]  # starts, which never fall, and ends
_BETWEEN_PARTS = " … "


class Sizes(NamedTuple):
    """Numbers whose sums give the figures. Where chunks overlap, only the first counts what they share."""

    gold: Spans  # a row for each piece of a chunk
    by_piece: dict[str, Array]  # for the sums of each type
    by_sequence: dict[str, Array]


@dataclass(frozen=True, eq=False)
class Cover:
    """Gold and predicted chunks, as a frame takes them. Sizes are in characters, or in tokens that are not spelled."""

    frame: Frame
    gold: Spans
    pred: Spans
    between_tokens: Spans | None = None  # what a tokenizer left out, which counts as white space
    spelled: bool = True

    def in_tokens(self) -> "Cover":
        """Size chunks of tokens by how many they have, as if their strings were unknown."""
        return replace(self, spelled=False)

    def sizes(self) -> Sizes:
        gold, pred, count = _pieces(self.gold), _pieces(self.pred), self.frame.text.count
        ours, theirs = self._solid(gold), self._solid(pred)
        covered = _measured_in(_union(*theirs), ours)
        leaks = np.flatnonzero(covered[1] - covered[0] < ours[1] - ours[0])
        if self.gold.in_pieces:  # a chunk leaks once
            leaks = leaks[np.unique(gold.columns["span"][leaks], return_index=True)[1]]
        leaked = np.bincount(gold.sequences[leaks], minlength=count)
        by_sequence = {
            "pred": np.bincount(pred.sequences, _new_lengths(*theirs), count),
            "gold": np.bincount(gold.sequences, _new_lengths(*ours), count),
            "covered": np.bincount(gold.sequences, _new_lengths(*covered), count),
            "leaked": leaked,
            "clean": leaked == 0,
            "sequences": np.ones(count),
        }
        by_piece = {
            "gold": _new_lengths_by_type(*ours, gold.types),
            "covered": _new_lengths_by_type(*covered, gold.types),
            "leaked": np.bincount(leaks, minlength=len(gold)),
        }
        return Sizes(gold, by_piece, by_sequence)

    def clear(self, chunks: Spans) -> Spans:
        """Give the parts of these chunks that no prediction covers, with the row of each chunk in `span`."""
        pieces, pred = _pieces(chunks, in_order=False), _pieces(self.pred)
        starts, ends = _union(pred.starts, pred.ends)
        gap_starts, gap_ends = np.append(0, ends), np.append(starts, np.iinfo(np.int64).max)
        first = gap_ends.searchsorted(pieces.starts, side="right")
        counts = gap_starts.searchsorted(pieces.ends) - first
        parts, gaps = pieces.take(np.repeat(np.arange(len(pieces)), counts)), runs(first, offsets_of(counts))
        parts = parts.with_columns(
            start=np.maximum(parts.starts, gap_starts[gaps]), end=np.minimum(parts.ends, gap_ends[gaps])
        )
        return parts.take(np.less(*self._solid(parts)))

    def clear_stretches(self) -> Spans:
        """Give all that is left of gold in the clear, as ranges in order that do not overlap."""
        parts = self.clear(self.gold)
        order = np.argsort(parts.starts, kind="stable")
        starts, ends = _union(parts.starts[order], parts.ends[order], touching=False)
        return Spans.of(("",), start=starts, end=ends, type=np.zeros(len(starts), np.int64))

    def leaked(self, chunks: Spans) -> Array:
        """Tell which of these chunks have a part in the clear."""
        return np.bincount(self.clear(chunks).columns["span"], minlength=len(chunks)) > 0

    def leaks(self, chunks: Spans) -> dict[str, pa.Array]:
        """Give a listing's columns: whether each chunk leaked, and the text that it leaves in the clear."""
        parts = self.clear(chunks)
        counts = np.bincount(parts.columns["span"], minlength=len(chunks))
        strings = pc.utf8_trim_whitespace(self.frame.strings(parts))
        lists = pa.ListArray.from_arrays(offsets_of(counts).astype(np.int32), strings, mask=pa.array(counts == 0))
        return {"leaked": pa.array(counts > 0), "clear": pc.binary_join(lists, _BETWEEN_PARTS)}

    def _solid(self, chunks: Spans) -> Ranges:
        """Give the chunks' places on an axis without white space, as far as anything shows where that is."""
        places = self._unspaced(chunks)
        if self._gaps is None:
            return places
        lost = _measured_in(self._gaps, places)
        return places[0] - lost[0], places[1] - lost[1]

    @lazy
    def _gaps(self) -> Ranges | None:
        """The white space that no text shows, but the tokens' offsets or the spans' own strings do."""
        gaps = [] if self.between_tokens is None else [self.between_tokens]
        if self.frame.unit == "chars" and not (known := self.frame.text.known).all():
            sides = (one for one in (self.gold, self.pred) if one.strings is not None and not one.in_pieces)
            gaps += [_own_blanks(one.take(~known[one.sequences])) for one in sides]
        if not gaps:
            return None
        starts, ends = np.hstack([self._unspaced(one) for one in gaps])
        order = np.argsort(starts, kind="stable")
        return _union(starts[order], ends[order])

    def _unspaced(self, chunks: Spans) -> Ranges:
        """Give the chunks' places on an axis without the white space of the texts or of the tokens' strings."""
        if self.frame.unit == "chars":
            same_axis = np.array_equal(self.frame.offsets, self.frame.text.characters.offsets)
            starts, ends = (chunks.starts, chunks.ends) if same_axis else self.frame.among_characters(chunks)
            return chunks.starts - self._blanks_before.take(starts), chunks.ends - self._blanks_before.take(ends)
        if not self.spelled or self.frame.text.tokens is None:
            return chunks.starts, chunks.ends
        return self._before_tokens.take(chunks.starts), self._before_tokens.take(chunks.ends)

    @lazy
    def _blanks_before(self) -> Array:
        """For each position among the characters of the texts, or of the tokens, how many before it are blank."""
        text = self.frame.text
        characters = text.characters if self.frame.unit == "chars" or text.tokens is None else text.tokens.characters
        blank, count = characters.blank, int(characters.offsets[-1])
        before = np.zeros(count + 1, np.int32 if count < 2**31 else np.int64)  # the narrower is twice as fast
        before[1:] = blank if count == len(blank) else blank.take(characters.bytes_of(np.arange(count)))
        return np.cumsum(before, out=before, dtype=before.dtype)

    @lazy
    def _before_tokens(self) -> Indices:
        assert self.frame.text.tokens is not None
        edges = self.frame.text.tokens.characters.offsets
        return np.asarray(edges - self._blanks_before.take(edges))


def _own_blanks(chunks: Spans) -> Spans:
    """List the white space in those of the chunks' own strings that are as long as their chunks."""
    own = Characters(chunks.strings)
    at = own.positions_of(np.flatnonzero(own.blank & (own.data.view(np.int8) >= -64)))  # each one's first byte
    rows = owners(own.offsets, at)
    starts = chunks.starts[rows] + at - own.offsets[rows]
    blanks = chunks.select("type", "sequence").take(rows).with_columns(start=starts, end=starts + 1)
    return blanks.take((np.diff(own.offsets) == chunks.ends - chunks.starts)[rows])


def _pieces(chunks: Spans, *, in_order: bool = True) -> Spans:
    if not chunks.in_pieces:
        return chunks.select("start", "end", "type", "sequence").with_columns(span=np.arange(len(chunks)))
    pieces = pieces_of(chunks)
    return pieces.take(np.argsort(pieces.starts, kind="stable")) if in_order else pieces


def _union(starts: Indices, ends: Indices, *, touching: bool = True) -> Ranges:
    """Join the ranges that overlap, and perhaps those that only touch."""
    reach = np.maximum.accumulate(ends)
    opens = np.ones(len(starts) + 1, bool)
    opens[1:-1] = starts[1:] > reach[:-1] if touching else starts[1:] >= reach[:-1]
    return starts[opens[:-1]], reach[opens[1:]]


def _measured_in(union: Ranges, ranges: Ranges) -> Ranges:
    """Move ranges to an axis that has only the union's positions, so that each is as long as its covered part."""
    ends, before = np.append(0, union[1]), offsets_of(union[1] - union[0])

    def moved(positions: Indices) -> Indices:
        begun = union[0].searchsorted(positions)
        return np.asarray(before.take(begun) - (ends.take(begun) - positions).clip(0))

    return moved(ranges[0]), moved(ranges[1])


def _new_lengths(starts: Indices, ends: Indices) -> Indices:
    """Count the positions of each range that no earlier one has."""
    reach = np.append(0, np.maximum.accumulate(ends))
    return np.asarray(reach[1:] - np.maximum(starts, reach[:-1]))


def _new_lengths_by_type(starts: Indices, ends: Indices, types: Indices) -> Indices:
    """Count the positions of each range that no earlier one of its type has."""
    if (starts[1:] >= ends[:-1]).all():
        return ends - starts
    order = np.argsort(types.astype(np.min_scalar_type(types.max())), kind="stable")
    shift, lengths = types[order].astype(np.int64) * int(ends.max()), np.empty_like(starts)
    lengths[order] = _new_lengths(starts[order] + shift, ends[order] + shift)
    return lengths
