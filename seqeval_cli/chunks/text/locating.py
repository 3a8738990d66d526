"""Find the places of the chunks that come without offsets in the text: marked-up ones, and bare strings.

A chunk that gets no place is still a chunk. It is put past the end of its text, where it can match nothing.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqeval_cli.chunks.rules import Side
from seqeval_cli.chunks.text import Text
from seqeval_cli.chunks.text.aligning import aligned
from seqeval_cli.chunks.text.frame import Frame, touched
from seqeval_cli.chunks.text.searching import occurrences_in
from seqeval_cli.chunks.text.words import FoldedText, folded
from seqeval_cli.errors import InputError, option, quoted, worded
from seqeval_cli.sequences import NOWHERE, Array, Indices, SpanLists, Spans, first_of, offsets_of


class Places(NamedTuple):
    """A side's spans, parted by how they come by their places."""

    written: SpanLists  # with offsets of their own, in the side's unit
    found: SpanLists  # in characters
    placeless: Spans  # with a string and a sequence


def _no_text(role: str, sequence: int, what: str) -> InputError:
    hint = worded(
        files=f"Add a column of text or of tokens, or name one with {option('text')}.", python="Give text= or tokens=."
    )
    return InputError(f"There is no text in which to {what}.", hint, role=role, sequence=sequence)


def places_of(
    lists: SpanLists, role: str, text: Text, unit: str | None, locate: str | None, ignore_case: bool
) -> Places:
    """Align a side's marked-up chunks with the text, and under --locate seek the strings that have no place."""
    spans, sequences = lists.spans, lists.sequences
    starts, ends = np.full((2, len(spans)), NOWHERE, np.int64)
    written = np.zeros(len(spans), bool)
    if spans.located and lists.unmarked is not None:
        starts, ends = aligned(lists, lists.unmarked, text, ignore_case)
    elif spans.located:
        written = spans.starts != NOWHERE
        if lists.replies is not None and (role != "gold" or locate):
            spans, written = _with_possible_offsets(spans, sequences, written, text, lists.unit or unit)
    rows = np.flatnonzero(~written)
    starts, ends = starts[rows], ends[rows]
    if locate and (sought := np.isin(np.arange(len(spans)), rows[starts == NOWHERE])).any():
        if (unknown := sought & ~text.known[sequences]).any():
            raise _no_text(role, int(sequences[first_of(unknown)]), "locate the strings")
        more = np.array(list(_located(spans, lists.offsets, sought, text, locate, ignore_case)), np.int64).T
        every = np.hstack([np.stack([rows, starts, ends])[:, starts != NOWHERE], more])
        rows, starts, ends = every[:, np.argsort(every[0], kind="stable")]

    def lists_of(which: Array, starts: Array, ends: Array) -> SpanLists:
        offsets = offsets_of(np.bincount(sequences[which], minlength=len(lists)))
        return replace(lists, spans=spans.take(which).with_columns(start=starts, end=ends), offsets=offsets)

    own = [spans.columns.get(edge, np.zeros(len(spans), np.int64))[written] for edge in ("start", "end")]
    placed = starts != NOWHERE
    return Places(
        lists_of(written, *own),
        replace(lists_of(rows[placed], starts[placed], ends[placed]), unit="chars", lacking=None),
        spans.with_columns(sequence=sequences).take(rows[~placed]),
    )


def _with_possible_offsets(
    spans: Spans, sequences: Indices, written: Array, text: Text, unit: str | None
) -> tuple[Spans, Array]:
    """Take away the offsets that a model wrote and that no text could have. They are a wrong answer, and no error."""
    ends = spans.ends + (unit == "tokens-inclusive")
    wrong = ends <= spans.starts
    if unit in (None, "chars"):
        wrong |= (ends > np.diff(text.characters.offsets)[sequences]) & text.known[sequences]
    elif text.token_offsets is not None:
        wrong |= ends > np.diff(text.token_offsets)[sequences]
    if not (wrong := wrong & written).any():
        return spans, written
    strings = pa.nulls(len(spans), pa.string()) if spans.strings is None else spans.strings.cast(pa.string())
    offsets = pc.binary_join_element_wise(*(pa.array(one).cast(pa.string()) for one in (spans.starts, spans.ends)), "…")
    strings = pc.if_else(wrong, pc.coalesce(strings, offsets), strings)
    return spans.with_columns(**{"string" if "word" not in spans.columns else "word": strings}), written & ~wrong


def _located(
    spans: Spans, offsets: Indices, sought: Array, text: Text, how: str, ignore_case: bool
) -> Iterator[tuple[int, int, int]]:
    """Give a row, a start and an end for each place of a string that is sought, or once with NOWHERE."""
    assert spans.strings is not None
    strings, types, is_sought = spans.strings.fill_null("").to_pylist(), spans.types.tolist(), sought.tolist()
    scores = None if spans.scores is None else np.nan_to_num(spans.scores, nan=-np.inf).tolist()
    documents, edges = text.characters.strings.to_pylist(), offsets.tolist()
    for sequence in np.flatnonzero(np.diff(np.flatnonzero(sought).searchsorted(offsets))).tolist():
        rows: Sequence[int] = range(edges[sequence], edges[sequence + 1])
        keys = {row: folded(strings[row], ignore_case) for row in rows}
        places = _occurrences({key: strings[row] for row, key in keys.items() if key}, documents[sequence], ignore_case)
        if how == "all" and scores:  # of equal chunks, the one with the highest score stays
            rows = sorted(rows, key=scores.__getitem__, reverse=True)
        listings: dict[object, int] = {}
        for row in rows:
            own, key = places.get(keys[row], []), keys[row] if how == "once" else (keys[row], types[row])
            if how == "once" or is_sought[row]:
                before, listings[key] = listings.get(key, 0), listings.get(key, 0) + 1
            if not is_sought[row] or (how == "all" and before and own):
                continue
            for start, end in (own[before : before + 1] if how == "once" else own) or [(NOWHERE, NOWHERE)]:
                yield row, start, end


def _occurrences(strings: Mapping[str, str], document: str, ignore_case: bool) -> dict[str, list[tuple[int, int]]]:
    """List the places that each string may take, from left to right. `strings` has them by their folded spelling."""
    text = FoldedText(document, ignore_case)
    found: dict[str, list[tuple[int, int]]] = {}
    for key, start in occurrences_in(text.folded, strings):
        if extent := text.extent(start, start + len(key)):
            found.setdefault(key, []).append(extent)
    for key, own in found.items():
        if len(own) > 1:  # "Iran" stands at "I ran" only for want of a better place
            words = len(strings[key].split())
            found[key] = [place for place in own if len(document[slice(*place)].split()) == words] or own
    inner, reach = set(), 0
    for start, end in sorted((place for own in found.values() for place in own), key=lambda one: (one[0], -one[1])):
        if end <= reach:
            inner.add((start, end))
        reach = max(reach, end)
    return {key: _apart([place for place in own if place not in inner] or own) for key, own in found.items()}


def _apart(places: list[tuple[int, int]]) -> list[tuple[int, int]]:
    """Drop each occurrence that overlaps the one before it."""
    kept = places[:1]
    for place in places[1:]:
        if place[0] >= kept[-1][1]:
            kept.append(place)
    return kept


def past_the_text(
    placeless: Mapping[str, Spans], lengths: Indices, types: tuple[str, ...], ignore_case: bool
) -> tuple[Indices, dict[str, Spans]]:
    """Lengthen the axis by a position for each chunk without a place. Return its offsets, and the chunks on it.

    Equal strings of two sides share a position, so that a baseline's mistake is known when it is made again.
    """
    positions: dict[tuple[int, str, int], int] = {}
    grown, within = lengths.tolist(), dict[str, list[int]]()
    for role, spans in placeless.items():
        listings, within[role] = Counter[tuple[int, str]](), []
        strings = [] if spans.strings is None else spans.strings.fill_null("").to_pylist()
        for sequence, string in zip(spans.sequences.tolist(), strings, strict=True):
            key = sequence, folded(string, ignore_case)
            listings[key] += 1
            within[role].append(position := positions.setdefault((*key, listings[key]), grown[sequence]))
            grown[sequence] = max(grown[sequence], position + 1)
    offsets, placed = offsets_of(np.array(grown, np.int64)), {}
    for role, spans in placeless.items():
        starts = offsets[spans.sequences] + np.array(within[role], np.int64)
        spans = spans.renamed(spans.names, types)
        placed[role] = spans.with_columns(start=starts, end=starts + 1, type=spans.types.astype(np.int64))
    return offsets, placed


def require_places(frame: Frame, role: str, *, gold: bool) -> None:
    """Refuse a chunk that has no place for want of a text, and one of gold that has none for any reason."""
    chunks = frame.sides[role]
    placeless = frame.placeless(chunks)
    if (unknown := placeless & ~frame.text.known[chunks.sequences]).any():
        raise _no_text(role, int(chunks.sequences[first_of(unknown)]), "place the chunks")
    if gold and placeless.any():
        chunk = chunks.take(np.flatnonzero(placeless)[:1])
        sequence, string = int(chunk.sequences[0]), frame.strings(chunk)[0].as_py()
        text = frame.text.characters.strings[sequence].as_py()
        message = f"The chunk {quoted(string)} has no place in the text, which is {quoted(text)}."
        hint = f"Correct it, or compare only the strings, with {option('match', 'text')}."
        raise InputError(message, hint, role=role, sequence=sequence)


def on_tokens(frame: Frame, sides: Mapping[str, Side]) -> dict[str, Side]:
    """Move the chunks to an axis of tokens, or of words where there are none, as --match token needs them."""
    text, placed = frame.text, {role: side.in_text() for role, side in sides.items()}
    extents = text.characters.words if text.tokens is None else text.extents("gold")
    edges = extents[0].searchsorted(text.characters.offsets) if text.tokens is None else text.tokens.offsets
    ranges, lengths = {}, np.diff(edges)
    for role, chunks in placed.items():
        first, stop = touched(extents, *frame.among_characters(chunks)) - edges[chunks.sequences]
        rows = np.flatnonzero(frame.placeless(chunks) | (first == stop))  # their words follow the text's own
        sequences, sizes = chunks.sequences[rows], frame.lengths(chunks.take(rows))
        before = offsets_of(sizes)
        first[rows] = np.diff(edges)[sequences] + before[:-1] - before[sequences.searchsorted(sequences)]
        stop[rows] = first[rows] + sizes
        np.maximum.at(lengths, sequences, stop[rows])
        ranges[role] = first, stop
    offsets, moved = offsets_of(lengths), {}
    for role, (first, stop) in ranges.items():
        base, chunks = offsets[placed[role].sequences], placed[role].select("type")
        chunks = replace(chunks.with_columns(start=first + base, end=stop + base), disjoint=False)
        moved[role] = replace(sides[role], offsets=offsets, chunks=chunks, placed=None)
    return moved
