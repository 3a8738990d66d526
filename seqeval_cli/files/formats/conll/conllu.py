"""CoNLL-U has lines that are no tokens, and keeps tags under a key of its MISC column."""

import re
from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqeval_cli.files.formats.conll.layout import Layout
from seqeval_cli.files.formats.conll.lines import Lines
from seqeval_cli.files.formats.conll.sample import TagForms
from seqeval_cli.sequences import Array, Indices

_NO_WORD = re.compile(r"[0-9]+[-.][0-9]+")  # a range, or an empty node
_RANGE = re.compile(r"([0-9]{1,9})-([0-9]{1,9})")
_LAST_RANGE = re.compile(rb"(?m)^[0-9]+-[0-9]+\s.*\n(?:[0-9].*\n){0,31}\Z")
# By the prefix of a range's tag, those of its first word, of the words between, and of its last.
_SPREAD = {"B": "BII", "E": "IIE", "L": "IIL", "S": "BIE", "U": "BIL", "I": "III", "M": "MMM"}


def with_whole_ranges(blocks: Iterable[bytes]) -> Iterator[bytes]:
    """Cut the blocks again, so that a range line is in one block with its words."""
    rest = b""
    for block in blocks:
        block = rest + block
        found = _LAST_RANGE.search(block, max(0, len(block) - (1 << 15)))
        cut = found.start() if found else len(block)
        block, rest = block[:cut], block[cut:]
        if block:
            yield block
    if rest:
        yield rest


def _ids(lines: Lines, candidates: Indices, layout: Layout, pattern: re.Pattern[str]) -> Array:
    """Tell for each of these lines whether its ID has this form."""
    found = np.zeros(len(candidates), bool)
    if (column := layout.conllu_column("ID", 0)) is not None:
        long_enough = lines.counts.take(candidates) > column
        codes, ids = lines.codes(lines.firsts.take(candidates[long_enough]) + column)
        found[long_enough] = np.array([bool(pattern.fullmatch(own)) for own in ids], bool).take(codes)
    return found


def only_words(lines: Lines, is_token: Array, layout: Layout) -> Array:
    """Take the ranges (1-2) and the empty nodes (1.1) out of the lines that are tokens."""
    candidates = np.flatnonzero(is_token)
    is_token[candidates] = ~_ids(lines, candidates, layout, _NO_WORD)
    return is_token


def values_of(misc: pa.Array, key: str) -> pa.Array:
    """Extract a key's value from strings such as SpaceAfter=No|NE=B-LOC. It is null where the key is not there."""
    escaped = "".join(f"\\x{{{ord(letter):x}}}" for letter in key)
    return pc.extract_regex(misc, rf"(?:^|\|){escaped}=(?P<value>[^|]*)").flatten()[0]


def keys_in(cells: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(pair.partition("=")[0] for cell in cells for pair in cell.split("|") if "=" in pair))


def tagged_ranges(lines: Lines, layout: Layout, column: int, key: str | None) -> Iterator[tuple[int, str, list[int]]]:
    """Find each range that has a tag while its words have none, as Stanza writes: its line and tag, and their lines."""
    full = np.flatnonzero(lines.counts == layout.width)
    ranges = full[_ids(lines, full, layout, _RANGE)]
    if not len(ranges):
        return
    ids, cells = layout.conllu_column("ID", 0) or 0, lines.strings(lines.firsts.take(full) + column)
    tags = values_of(cells, key) if key else cells
    has_tag = np.zeros(len(lines), bool)
    has_tag[full] = pc.not_equal(tags, "_").fill_null(False).to_numpy(zero_copy_only=False)
    ranges = ranges[has_tag[ranges]]
    for line, tag in zip(ranges.tolist(), tags.take(full.searchsorted(ranges)).to_pylist(), strict=True):
        if key and tag == "O":  # which a word without the key is already
            continue
        first, last = map(int, lines.field(int(lines.firsts[line]) + ids).split("-"))
        words: list[int] = []
        for below in range(line + 1, len(lines)):
            own = lines.field(int(lines.firsts[below]) + ids) if lines.counts[below] == layout.width else ""
            if first + len(words) <= last and own == str(first + len(words)):
                words.append(below)
            elif "." not in own:
                break
        if words and not has_tag[words].any():
            yield line, tag, words


def _prefix_in(tag: str, forms: TagForms) -> re.Match[str] | None:
    pattern = r"(?<![^-_])[BIESMLU]$" if forms.suffix else r"^[BIESMLU](?![^-_])"
    return re.search(pattern, tag) if forms.prefixed else None


def _with_prefix(found: re.Match[str], prefix: str) -> str:
    return found.string[: found.start()] + prefix + found.string[found.end() :]


def spread(tag: str, count: int, forms: TagForms) -> list[str]:
    """Give the tags of so many words that together have one: S-LOC becomes B-LOC, E-LOC."""
    if count == 1 or not (found := _prefix_in(tag, forms)):
        return [tag] * count
    first, between, last = tuple(_SPREAD[found[0]])
    return [_with_prefix(found, prefix) for prefix in first + between * (count - 2) + last]


def gathered(tags: list[str], forms: TagForms) -> str | None:
    """Give the one tag that `spread` turns into these, if there is one."""
    found = _prefix_in(tags[0], forms)
    candidates = [_with_prefix(found, prefix) for prefix in _SPREAD] if found else tags[:1]
    return next((tag for tag in candidates if spread(tag, len(tags), forms) == tags), None)


def tags_of(lines: Lines, tokens: Indices, layout: Layout, column: int, key: str | None) -> pa.Array:
    """Give the words' tags, with those that pass to them from their range. A word without the key has null."""
    cells = lines.strings(lines.firsts.take(tokens) + column)
    tags, passed = values_of(cells, key) if key else cells, dict[int, str]()
    for _, tag, words in tagged_ranges(lines, layout, column, key):
        passed.update(zip(words, spread(tag, len(words), layout.forms), strict=True))
    if not passed:
        return tags
    return pc.replace_with_mask(tags, pa.array(np.isin(tokens, list(passed))), pa.array(passed.values(), pa.string()))
