"""Tell a string that a model made up from one that it only mistyped, since the cures differ."""

from collections import Counter
from itertools import product

import numpy as np
import pyarrow as pa

from seqeval_cli.chunks.text.frame import Frame
from seqeval_cli.chunks.text.words import folded, inside_word
from seqeval_cli.sequences import Spans

MADE_UP, MISTYPED = "made up", "mistyped"
UNPLACED = "unplaced"  # it is in the text, but inside a word, elsewhere than marked, or less often than listed
ABSENT = "absent"  # no near match was sought

# Each search passes over the whole text, so a long one is searched only so often.
_LEAST_SEARCHES, _MOST_SEARCHED = 20, 5_000_000
_LONGEST = 300  # characters of a string
_LETTERS_PER_SLIP = 4


def causes(frame: Frame, chunks: Spans) -> tuple[pa.Array, pa.Array]:
    """Say why each predicted chunk has no place in its text, and which words a mistyped one is near. Else null."""
    absent = frame.absent(chunks)
    cause, nearest = np.full((2, len(chunks)), None, object)
    cause[frame.placeless(chunks) & frame.text.known[chunks.sequences]] = UNPLACED
    rows, searches = np.flatnonzero(absent), Counter[int]()
    last, document = -1, ""
    for row, string in zip(rows.tolist(), frame.short_strings(chunks.take(rows)).to_pylist(), strict=True):
        if (sequence := int(chunks.sequences[row])) != last:
            last, document = sequence, frame.text.characters.strings[sequence].as_py()
        searches[sequence] += 1
        if len(string) > _LONGEST or searches[sequence] > max(_LEAST_SEARCHES, _MOST_SEARCHED // (len(document) + 1)):
            cause[row] = ABSENT
        else:
            nearest[row] = near_match(string, document)
            cause[row] = MADE_UP if nearest[row] is None else MISTYPED
    return pa.array(cause, pa.string()), pa.array(nearest, pa.string())


def near_match(string: str, document: str) -> str | None:
    """Find whole words of the text from which the string differs in at most one letter of four, apart from case."""
    from rapidfuzz import fuzz
    from rapidfuzz.distance import OSA

    lower = document.replace("İ", "I").lower()  # the one letter whose lower case is longer
    windows: list[tuple[int, int]] = []  # several, since the best run of letters may be part of a longer word
    while len(windows) < 3 and (found := fuzz.partial_ratio_alignment(string.lower(), lower, score_cutoff=60)):
        windows.append((found.dest_start, found.dest_end))
        lower = lower[: found.dest_start].ljust(found.dest_end, "\0") + lower[found.dest_end :]
    reach = len(string) // _LETTERS_PER_SLIP + 2

    def edges(around: int, side: int) -> list[int]:
        near = range(max(-side, around - reach), min(len(document) - 1 - side, around + reach) + 1)
        found = (at for at in near if not inside_word(document, at) and not document[at + side].isspace())
        return sorted(found, key=lambda at: abs(at - around))[:3]

    ranges = {pair for start, end in windows for pair in product(edges(start, 0), edges(end, -1))}
    key, phrases = folded(string, True), [document[start:end] for start, end in sorted(ranges) if start < end]
    slips = {phrase: OSA.distance(key, folded(phrase, True)) for phrase in phrases}
    best = min(slips, key=slips.__getitem__, default=None)
    return best if best and slips[best] * _LETTERS_PER_SLIP <= max(len(key), len(folded(best, True))) else None
