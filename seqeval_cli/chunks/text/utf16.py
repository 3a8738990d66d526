"""Offsets in UTF-16 code units, as JavaScript and Java count them: a character beyond U+FFFF takes two."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from seqeval_cli.chunks.text import Text
from seqeval_cli.errors import InputError, option, worded
from seqeval_cli.sequences import Indices, SpanLists, Spans, first_of


def in_code_points(
    sides: Mapping[str, SpanLists | Spans], units: Mapping[str, str | None], text: Text, *, needs_text: bool
) -> dict[str, SpanLists | Spans]:
    """Count in characters on the sides whose unit is utf16. If all count alike, they can do without their text."""
    lists = {role: side for role, side in sides.items() if isinstance(side, SpanLists)}
    theirs = {role: side for role, side in lists.items() if (side.unit or units.get(role)) == "utf16"}
    needs_text = needs_text or len(theirs) < len(sides)
    return {**sides, **{role: _converted(side, text, role, needs_text) for role, side in theirs.items()}}


def _converted(lists: SpanLists, text: Text, role: str, needs_text: bool) -> SpanLists:
    spans, characters = lists.spans, text.characters
    sequences = lists.sequences
    if needs_text and (unknown := ~text.known[sequences] & ~spans.bare).any():
        hint = worded(files=f"Add a column of text, or name it with {option('text')}.", python="Give text=.")
        message = "Offsets in UTF-16 cannot be turned into characters, since the text is unknown."
        raise InputError(message, hint, role=role, sequence=int(sequences[first_of(unknown)]))
    wide = characters.beyond_ffff
    if not spans.located or not len(wide):
        return replace(lists, unit="chars")
    halves = wide + np.arange(1, len(wide) + 1)  # where the second code unit of each lies
    earlier, stop = (wide.searchsorted(characters.offsets[sequences + step]) for step in (0, 1))

    def converted(offsets: Indices) -> Indices:
        units = offsets + characters.offsets[sequences] + earlier
        before = halves.searchsorted(units).clip(earlier, stop)
        if (inside := (before < stop) & (halves.take(before, mode="clip") == units)).any():
            at = first_of(inside)
            message = f"The offset {offsets[at]} lies inside a character, if it counts UTF-16 code units."
            raise InputError(message, "Do the spans count characters?", role=role, sequence=int(sequences[at]))
        found: Indices = offsets - (before - earlier)
        return found

    spans = spans.with_columns(start=converted(spans.starts), end=converted(spans.ends))
    return replace(lists, spans=spans, unit="chars")
