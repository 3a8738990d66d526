"""Carry chunks from a marked-up reply, less its marks, over to the text that it should spell."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqeval_cli.chunks.text import Characters, Text, strings_from
from seqeval_cli.chunks.text.words import folded, words_of
from seqeval_cli.sequences import NOWHERE, Array, Indices, SpanLists

_MOST_CELLS = 1 << 28  # pairs of words, of which the longest common subsequence keeps a bit each


def rewritten(plain: pa.Array, text: Text) -> Array:
    """Tell which replies, less their marks, do not spell their text. One that is null, or has no text, is not."""
    own, theirs = (strings_from(one.solid, one.solid_offsets) for one in (Characters(plain), text.characters))
    differs: Array = pc.and_(pc.not_equal(own, theirs), plain.is_valid()).to_numpy(zero_copy_only=False)
    return differs & text.known


def aligned(lists: SpanLists, plain: pa.Array, text: Text, ignore_case: bool) -> tuple[Indices, Indices]:
    """Give each chunk's start and end within its text, or NOWHERE."""
    own, theirs, spans = Characters(plain), text.characters, lists.spans
    sequences, differs = lists.sequences, rewritten(plain, text)
    starts, ends = np.full((2, len(spans)), NOWHERE, np.int64)

    # Where both spell the same, a chunk has as many bytes before it in each, white space aside.
    rows = np.flatnonzero((text.known & ~differs)[sequences])
    base, shift = own.offsets[sequences[rows]], (theirs.solid_offsets - own.solid_offsets)[sequences[rows]]
    first, stop = (own.solid_before(own.bytes_of(edge[rows] + base)) + shift for edge in (spans.starts, spans.ends))
    starts[rows] = theirs.positions_of(theirs.solid_byte(first)) - theirs.offsets[sequences[rows]]
    ends[rows] = theirs.positions_of(theirs.solid_byte(stop - 1) + 1) - theirs.offsets[sequences[rows]]

    for sequence in np.flatnonzero(differs & (lists.lengths > 0)).tolist():
        part = slice(*lists.offsets[sequence : sequence + 2])
        chunks = list(zip(spans.starts[part].tolist(), spans.ends[part].tolist(), strict=True))
        reply, document = own.strings[sequence].as_py(), theirs.strings[sequence].as_py()
        starts[part], ends[part] = np.transpose(_word_by_word(reply, document, chunks, ignore_case))
    return starts, ends


def _word_by_word(reply: str, text: str, chunks: Sequence[tuple[int, int]], ignore_case: bool) -> list[tuple[int, int]]:
    own, theirs = words_of(reply), words_of(text)
    numbers: dict[str, int] = {}
    own_ids, their_ids = (
        [numbers.setdefault(folded(whole[start:end], True), len(numbers)) for start, end in words]
        for whole, words in ((reply, own), (text, theirs))
    )
    own_starts = [start for start, _ in own]

    def place(start: int, end: int, partners: dict[int, int]) -> tuple[int, int]:
        first, last = bisect_right(own_starts, start) - 1, bisect_left(own_starts, end) - 1
        if first not in partners or last not in partners:
            return NOWHERE, NOWHERE
        there = theirs[partners[first]][0] + start - own[first][0], theirs[partners[last]][1] + end - own[last][1]
        near = 0 <= there[0] < there[1] <= len(text) and partners[last] - partners[first] == last - first
        stands = near and folded(text[slice(*there)], ignore_case) == folded(reply[start:end], ignore_case)
        return there if stands else (NOWHERE, NOWHERE)

    partners = _partners(own_ids, their_ids)
    places = [place(*chunk, partners) for chunk in chunks]
    if (NOWHERE, NOWHERE) not in places:
        return places
    # A reply may quote the text before it marks it, and then the same words align as well from the other end.
    backwards = _partners(own_ids[::-1], their_ids[::-1])
    partners = {len(own) - 1 - one: len(theirs) - 1 - other for one, other in backwards.items()}
    return min(places, [place(*chunk, partners) for chunk in chunks], key=lambda own: own.count((NOWHERE, NOWHERE)))


def _partners(own: list[int], theirs: list[int]) -> dict[int, int]:
    """Pair equal words in order, as many as can be. For long texts the fewest edits stand in, in little memory."""
    from rapidfuzz.distance import LCSseq, Levenshtein

    small = len(own) * len(theirs) <= _MOST_CELLS
    edits = LCSseq.editops(own, theirs) if small else Levenshtein.editops(own, theirs, score_hint=64)
    return {block.a + step: block.b + step for block in edits.as_matching_blocks() for step in range(block.size)}
