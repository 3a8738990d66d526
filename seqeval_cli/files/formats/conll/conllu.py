"""What CoNLL-U adds to CoNLL: lines that are no tokens, and tags under a key of the MISC column."""

import re
from collections.abc import Iterable
from typing import Any

import numpy as np

from seqeval_cli.files.formats.conll.lines import Lines
from seqeval_cli.sequences import Array, Indices

_KEYED_TAG = re.compile(r"(?:^|\|)([^|=]+)=(?:O|[BIESLU][-_][^|]+)(?:\||$)")


def are_words(lines: Lines, candidates: Indices) -> Array:
    """For each of these lines, whether it is neither a range (1-2) nor an empty node (1.1)."""
    indices, ids = lines.codes(lines.firsts.take(candidates))
    return np.array([not re.fullmatch(r"[0-9]+[-.][0-9]+", own) for own in ids], bool).take(indices)


def values_of(misc: Any, key: str) -> Any:
    """From Arrow strings such as SpaceAfter=No|NE=B-LOC; null where the key is not there."""
    import pyarrow.compute as pc

    escaped = "".join(f"\\x{{{ord(letter):x}}}" for letter in key)
    return pc.extract_regex(misc, rf"(?:^|\|){escaped}=(?P<value>[^|]*)").flatten()[0]


def tag_key(cells: Iterable[str]) -> str | None:
    """A key under which these cells hold tags."""
    return next((found[1] for cell in cells if (found := _KEYED_TAG.search(cell))), None)


def keys_in(cells: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(pair.partition("=")[0] for cell in cells for pair in cell.split("|") if "=" in pair))
