"""Count how a side's spans fit their text: by their own strings, and by the words that they cut."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqeval_cli.chunks.doubts.offsets import Cases, SideSuspicions
from seqeval_cli.chunks.text import Characters, Text, alike, comparable
from seqeval_cli.chunks.text.frame import blocks_of
from seqeval_cli.sequences import Array, Indices, Spans

_NEEDED = ("start", "end", "type", "sequence", "string", "gaps")
_LEAST_TOKEN = 3  # characters, on average and with its space


# Which characters are letters, by their first byte. Spans end between words in Latin, Greek, Cyrillic and Armenian;
# other scripts may join their words, or attach particles to them.
_SPACED_LETTERS = np.array([bytes([byte]).isalnum() or 0xC3 <= byte <= 0xD5 for byte in range(256)])
_LETTERS = _SPACED_LETTERS | np.isin(np.arange(256), [*range(0xD6, 0xE2), *range(0xE4, 0xEE)])


def suspicions_of(spans: Spans, text: Text, in_characters: bool, cases: Callable[[Indices], Cases]) -> SideSuspicions:
    """Check spans whose offsets count within their `sequence`, and reach no further than its text.

    `cases` counts some of the spans, given their rows, and words the first.
    """
    if in_characters:
        edges, cut = text.characters.offsets, text.characters.slices
    elif text.tokens is not None:
        edges, cut = text.tokens.offsets, text.tokens.phrases
    else:
        return SideSuspicions()
    rows = np.flatnonzero(text.known[spans.sequences])
    spans = _among(spans.select(*filter(spans.columns.__contains__, _NEEDED)), rows)
    base = edges[spans.sequences]
    spans = spans.with_columns(start=spans.starts + base, end=spans.ends + base)

    def counted(which: Indices) -> Cases:
        return cases(rows[which]) if len(which) else Cases()

    own = np.flatnonzero(_has_string(spans))
    differing, misplaced = (own[which] for which in _misfits(_among(spans, own), cut))
    found = SideSuspicions(checked=len(spans), differing=counted(differing), misplaced=counted(misplaced))
    if not in_characters or not len(spans):
        return found
    characters, bare = text.characters, np.flatnonzero(~_has_string(spans))
    inexact, *habits = _cut_words(_among(spans, bare), characters)
    short, late, small = (counted(bare[which]) for which in habits)
    found = replace(found, inexact=len(inexact), short=short, late=late, small=small)
    as_utf16, not_as_utf16 = _utf16_votes(spans, characters)
    return replace(found, utf16=counted(as_utf16), not_utf16=not_as_utf16)


def _among(spans: Spans, rows: Indices) -> Spans:
    """Take these rising rows, which mostly are all."""
    return spans if len(rows) == len(spans) else spans.take(rows)


def _has_string(spans: Spans) -> Array:
    if "string" not in spans.columns:
        return np.zeros(len(spans), bool)
    return np.asarray(pc.is_valid(spans.columns["string"]).to_numpy(zero_copy_only=False))


def _misfits(spans: Spans, cut: Callable[[Indices, Indices], pa.Array]) -> tuple[Indices, Indices]:
    """Find the spans whose own text is not what stands at their offsets, and those of them with other letters too."""
    differing, misplaced = [np.zeros(0, np.int64)], [np.zeros(0, np.int64)]
    for block in blocks_of(spans.ends - spans.starts) if len(spans) else ():
        part = spans.take(block)
        if part.in_pieces:
            from seqeval_cli.chunks.discontinuous import joined_strings

            standing = joined_strings(part, lambda pieces: cut(pieces.starts, pieces.ends))
        else:
            standing = cut(part.starts, part.ends)
        own = pc.cast(part.columns["string"], pa.large_string())
        if not len(rest := np.flatnonzero(~alike(standing, own))):
            continue
        # Label Studio writes a line break in a span's own text as a backslash and an n.
        standing, own = (pc.replace_substring(one.take(rest), "\\n", "\n") for one in (standing, own))
        differing.append(block.start + rest[~alike(standing, own)])
        misplaced.append(block.start + rest[~alike(_letters(standing), _letters(own))])
    return np.hstack(differing), np.hstack(misplaced)


def _letters(strings: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(comparable(strings), r"[^\pL\pN]+", "")


def _within_word(text: Characters, positions: Indices, sequences: Indices, letters: Array = _SPACED_LETTERS) -> Array:
    """Tell which positions lie between two letters of their sequence."""
    before, after = (letters.take(text.data.take(text.bytes_of(at), mode="clip")) for at in (positions - 1, positions))
    within: Array = before & after
    at = np.flatnonzero(within)
    within[at] = (text.offsets[sequences[at]] < positions[at]) & (positions[at] < text.offsets[sequences[at] + 1])
    return within


def _cut_words(spans: Spans, text: Characters) -> tuple[Indices, Indices, Indices, Indices]:
    """Find the spans that cut a word; and those that stop a letter short, start a letter late, or may count tokens."""
    starts, ends, sequences = spans.starts, spans.ends, spans.sequences
    late, short = (np.flatnonzero(_within_word(text, edge, sequences)) for edge in (starts, ends))
    cut = np.union1d(late, short)
    return (
        cut,
        short[~_within_word(text, ends[short] + 1, sequences[short])],
        late[~_within_word(text, starts[late] - 1, sequences[late])],
        cut[(ends[cut] - text.offsets[sequences[cut]]) * _LEAST_TOKEN <= np.diff(text.offsets)[sequences[cut]]],
    )


def _utf16_votes(spans: Spans, text: Characters) -> tuple[Indices, int]:
    """Of the spans after a character beyond U+FFFF, find those that fit only as UTF-16; and count those that do not."""
    if not len(wide := text.beyond_ffff):
        return np.zeros(0, np.int64), 0
    earlier = wide.searchsorted(text.offsets[spans.sequences])  # those of other sequences
    moved = wide.searchsorted(spans.ends) > earlier
    if spans.in_pieces:  # their gaps would have to move too
        moved &= pc.is_null(spans.columns["gaps"]).to_numpy(zero_copy_only=False)
    rows = np.flatnonzero(moved)
    spans, earlier = spans.take(rows), earlier[rows]
    second_units = wide + np.arange(len(wide)) + 1
    starts, ends = (edge + earlier - second_units.searchsorted(edge + earlier) for edge in (spans.starts, spans.ends))
    halved = np.isin(spans.starts + earlier, second_units) | np.isin(spans.ends + earlier, second_units)
    as_utf16 = ~halved
    as_utf16[~halved] = _fit(spans.with_columns(start=starts, end=ends).take(~halved), text)
    return rows[as_utf16 & ~_fit(spans, text)], int((~as_utf16).sum())


def _fit(spans: Spans, text: Characters) -> Array:
    """Tell which spans stand at their own text or, if they have none, are whole words without white space around."""
    starts, ends, sequences = spans.starts, spans.ends, spans.sequences
    fit: Array = ~(text.blank[text.bytes_of(starts)] | text.blank[text.bytes_of(ends - 1)])
    fit &= ~(_within_word(text, starts, sequences, _LETTERS) | _within_word(text, ends, sequences, _LETTERS))
    own = np.flatnonzero(_has_string(spans))
    fit[own] = True
    fit[own[_misfits(spans.take(own), text.slices)[1]]] = False
    return fit
