"""Tell the lines of a CoNLL file that are tokens from those that are not, a block at a time."""

import re
from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np

from seqeval_cli.doubts import doubt
from seqeval_cli.errors import InputError, option
from seqeval_cli.files.formats.conll.layout import METADATA, Layout, separator_hint
from seqeval_cli.files.formats.conll.lines import Lines
from seqeval_cli.files.formats.conll.sample import BOUNDARIES, PATH_HEAD, is_header_again
from seqeval_cli.files.formats.text import line_blocks
from seqeval_cli.files.pieces import ReadOptions
from seqeval_cli.files.storage import File
from seqeval_cli.sequences import Array, Indices, first_of

_BLOCK = 1 << 19  # characters; the positions found in one still fit the processor's cache


class Block(NamedTuple):
    """Some lines of a file, and which of them are tokens."""

    lines: Lines
    before: int  # the lines of the file that precede it
    tokens: Indices  # the lines that are tokens
    firsts: Indices  # each token's first field
    begins: Indices  # the tokens that begin a sequence

    def line_of(self, token: int) -> int:
        """Give the number of a token's line in its file, from 1."""
        return self.before + int(self.tokens[token]) + 1


def token_blocks(file: File, options: ReadOptions, layout: Layout, read: Collection[int] = ()) -> Iterator[Block]:
    """Read a file in blocks, some perhaps without tokens. A tag in a column that is `read` makes a # line a token."""
    tagged = list(filter(layout.holds_tags, range(layout.last + 1)))
    tag_columns = read or tagged[-1:] or [layout.last]
    blocks = line_blocks(file, options.encoding, max(1, min(_BLOCK, options.batch_bytes)))
    if layout.conllu:
        from seqeval_cli.files.formats.conll import conllu

        blocks = conllu.with_whole_ranges(blocks)
    before, ended, rank = 0, True, 0
    for block in blocks:
        lines = layout.split(block).widened(layout.width).narrowed(layout.width, layout.slots)
        ends = lines.counts == 0
        for boundary in BOUNDARIES:
            ends[lines.starting_with(boundary.encode())] = True
        counting = ~ends
        if layout.ranked:
            counting, rank = _in_best_paths(lines, ends, rank)
        if layout.header:
            counting[_headers(lines, layout.header, layout.header_line - before - 1)] = False
        is_token, dropped = _without_comments(lines, counting, layout, tag_columns)
        if layout.conllu:
            is_token = conllu.only_words(lines, is_token, layout)
        if (ragged := is_token & (lines.counts != layout.width)).any():
            raise _ragged(lines, line := first_of(ragged), layout, before + line + 1)
        tokens, ends = np.flatnonzero(is_token), np.flatnonzero(ends)
        if read and len(dropped) and len(inside := _inside(dropped, tokens, ends, ended)):
            _doubt_comment(lines, line := int(inside[0]), layout, before + line + 1)
        # A sequence begins at the first token after each end.
        begins = np.zeros(len(tokens) + 1, bool)
        begins[np.searchsorted(tokens, ends)] = True
        begins[0] |= ended
        ended = bool(begins[-1])
        yield Block(lines, before, tokens, lines.firsts.take(tokens), np.flatnonzero(begins[:-1]))
        before += len(lines)


def _in_best_paths(lines: Lines, ends: Array, rank: int) -> tuple[Array, int]:
    """Tell which lines lie in a path of rank 0, and the rank at the block's end. `rank` is that at its start."""
    hashed = lines.starting_with(b"#").tolist()
    heads = {line: int(found[1]) for line in hashed if (found := re.fullmatch(PATH_HEAD, lines.text(line)))}
    ranks = np.zeros(len(lines) + 1, np.int64)
    ranks[0], ranks[np.array(list(heads), np.int64) + 1] = rank, list(heads.values())
    sets_rank = ends.copy()  # a sequence without a head has only one path
    sets_rank[list(heads)] = True
    ranks = ranks[np.maximum.accumulate(np.where(sets_rank, np.arange(1, len(lines) + 1), 0))]
    return (ranks == 0) & ~sets_rank, int(ranks[-1])


def _headers(lines: Lines, header: list[str], first: int) -> list[int]:
    """Find the header, which is line `first` of the block, and the lines that repeat it because files were joined."""
    starts = [f"{mark}{quote}{header[0]}" or "\t" for mark in ("", "\ufeff") for quote in ("", '"')]
    alike = np.concatenate([lines.starting_with(start.encode()) for start in starts])
    found = [
        line
        for line in alike[lines.counts[alike] == len(header)].tolist()
        if is_header_again(lines.fields(line), header)
    ]
    return found + [first] * (0 <= first < len(lines))


def _without_comments(
    lines: Lines, counting: Array, layout: Layout, tag_columns: Collection[int]
) -> tuple[Array, Indices]:
    """Take the comments out of the lines that count, and list those of them that could be meant as tokens."""
    hashed = lines.starting_with(b"#")
    hashed = hashed[counting[hashed]]
    counting[hashed] = False
    doubtful = []
    for line in hashed[lines.counts[hashed] == layout.width].tolist():
        if layout.is_token(text := lines.text(line), lines.fields(line), tag_columns):
            counting[line] = True
        elif "\t" in text.rstrip() or not METADATA.match(text):
            doubtful.append(line)
    for line in hashed[lines.counts[hashed] == layout.width - 1].tolist() if layout.width > 2 else ():
        if layout.forms.is_sure(lines.fields(line)[-1]) and not METADATA.match(lines.text(line)):
            doubtful.append(line)
    return counting, np.array(sorted(doubtful), np.int64)


def _doubt_comment(lines: Lines, line: int, layout: Layout, number: int) -> None:
    why = "has no tag where one is read"
    cure = f"If it is a token, declare its tag with {option('outside')} or {option('ignore_tag')}."
    if lines.counts[line] < layout.width:
        why, cure = "has a field too few", "If it is a token, complete it."
    finding = f"{lines.text(line)[:80]!r} would be dropped from its sequence as a comment, since it {why}."
    doubt("comment", finding, cure, file=layout.label, line=number)


def _inside(dropped: Indices, tokens: Indices, ends: Indices, ended: bool) -> Indices:
    """Keep the dropped lines that follow a token of their sequence."""
    token = np.append(-2 if ended else -1, tokens)[np.searchsorted(tokens, dropped)]
    end = np.append(-2, ends)[np.searchsorted(ends, dropped)]
    return dropped[token > end]


def _ragged(lines: Lines, line: int, layout: Layout, number: int) -> InputError:
    text, count = lines.text(line).strip(" \t"), int(lines.counts[line])
    others = "the header has" if layout.header else "other lines have"
    message = f"{text[:80]!r} has {count} field{'s' * (count != 1)}, but {others} {layout.width}."
    usual = "Each token line needs the same columns: tabs keep a token with spaces whole, and # starts a comment."
    hint = (separator_hint(text) if layout.width == 1 else "") or usual
    if layout.may_be_lines or (not layout.header and layout.holds_tags(0)):
        hint = f"{layout.lines_hint} Otherwise each token line needs the same columns."
    return InputError(message, hint, file=layout.label, line=number)
