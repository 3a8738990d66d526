"""What only more than its first lines can tell of a CoNLL source.

Each look goes through the shards in order, as through one file, and ends as soon as it has its answer.
"""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from seqeval_cli.doubts import doubt
from seqeval_cli.errors import InputError, warn
from seqeval_cli.files.formats.cells import PROBABILITY
from seqeval_cli.files.formats.conll.layout import DECIMAL, Layout, read_layout
from seqeval_cli.files.formats.conll.lines import bare
from seqeval_cli.files.formats.conll.tokens import Block, token_blocks
from seqeval_cli.files.pieces import Kind, ReadOptions, Wanted, listed
from seqeval_cli.files.storage import File
from seqeval_cli.sequences import Array

_ENOUGH = 1000  # chunks in each of two columns, by which they are judged
_SMALL_BLOCK = 1 << 16  # characters


def _layouts(files: Sequence[File], options: ReadOptions) -> Iterator[tuple[File, Layout]]:
    return ((file, layout) for file in files if (layout := read_layout(file, options)))


def _blocks(file: File, options: ReadOptions, layout: Layout, read: Collection[int] = ()) -> Iterator[Block]:
    small = replace(options, batch_bytes=min(options.batch_bytes, _SMALL_BLOCK))
    try:
        yield from (block for block in token_blocks(file, small, layout, read) if len(block.tokens))
    except InputError as error:
        error.file = error.file or file.label
        raise


def echoes(files: Sequence[File], options: ReadOptions) -> bool:
    """Tell whether the last column repeats the one before it with a score throughout, as Wapiti's does.

    The predictions of CRF++ look the same for as long as they are right.
    """
    import pyarrow.compute as pc

    for file, layout in _layouts(files, options):
        if not layout.may_echo:
            return False
        for block in _blocks(file, options, layout):
            tags, scored = (block.lines.strings(block.firsts + layout.width - back) for back in (2, 1))
            if not tags.equals(pc.replace_substring_regex(scored, f"/{DECIMAL}$", "")):
                return False
    return True


def require_misc_key(files: Sequence[File], one: Wanted, options: ReadOptions) -> None:
    """Look for a key of CoNLL-U's MISC until some token has it, since a misspelt one would make every tag O."""
    from seqeval_cli.files.formats.conll.conllu import keys_in, tags_of

    keys = list[str]()
    for file, layout in _layouts(files, options):
        if (key := layout.misc_key(one)) is None:
            return
        column = layout.choose([one])[one]
        for block in _blocks(file, options, layout):
            if tags_of(block.lines, block.tokens, layout, column, key).null_count < len(block.tokens):
                return
        keys = keys or keys_in(layout.cells[column])
    message = f"no token has {one.name}= in its MISC column"
    if one.kind is Kind.GOLD:
        hint = f"The keys in its first lines are {listed(keys)}. For another column, give its number."
        raise InputError(f"{message}.", hint, file=files[0].label)
    warn(f"{files[0].label}: {message}, so every tag is O.")


class _Chunks:
    """Counts the chunks of each type in one column, as conlleval would cut them."""

    def __init__(self, options: ReadOptions) -> None:
        tag = (
            r"(?:(?P<type>.+)[-_])?(?P<prefix>[BIESMLU])"
            if options.suffix
            else r"(?P<prefix>[BIESMLU])(?:[-_](?P<type>.+))?"
        )
        self._tag, self._prefixed = re.compile(tag), options.prefixed
        self._outside = {"O", "", "_", "-", *options.special}
        self._types: dict[str, int] = {}
        self._open = -1  # the type of the chunk that the last token left open
        self._found: list[Array] = []
        self.count = 0

    def _parsed(self, cell: str) -> tuple[int, bool, bool]:
        """Give a tag's type or -1, whether it begins a chunk whatever precedes it, and whether it ends one."""
        tag = PROBABILITY.sub("", bare(cell)).partition("|")[0]
        if found := self._tag.fullmatch(tag):
            kind, prefix = found["type"] or "", found["prefix"]
        else:
            kind, prefix = tag, "S"  # without prefixes, tokens are counted
        if tag in self._outside or (self._prefixed and not found):
            return -1, False, False
        return self._types.setdefault(kind, len(self._types)), prefix in "BSU", prefix in "ELSU"

    def starts(self, block: Block, column: int) -> Array:
        """Give for each token the type of the chunk that begins at it, or -1."""
        codes, cells = block.lines.codes(block.firsts + column)
        types, opens, closes = np.array(list(map(self._parsed, cells))).T.take(codes, axis=1)
        left_open = np.append(self._open, np.where(closes, -1, types))
        left_open[block.begins], self._open = -1, int(left_open[-1])
        return np.where(opens | (types != left_open[:-1]), types, -1)

    def add(self, starts: Array) -> None:
        self._found.append(starts[starts >= 0])
        self.count += len(self._found[-1])

    def by_type(self) -> dict[str, int]:
        counts = np.bincount(np.concatenate([np.zeros(0, int), *self._found]), minlength=len(self._types))
        return {name: int(counts[code]) for name, code in self._types.items() if counts[code]}


def _chunks_in(
    layouts: Iterable[tuple[File, Layout]], options: ReadOptions, wanted: Sequence[Wanted], one: Wanted, step: int
) -> tuple[dict[str, int], dict[str, int]]:
    """Count by type the chunks of a role's column and of the one `step` away, until both have enough."""
    both = _Chunks(options), _Chunks(options)
    for file, layout in layouts:
        chosen = layout.choose(wanted)
        columns = chosen[one], chosen[one] + step
        for block in _blocks(file, options, layout, set(chosen.values())) if 0 <= columns[1] <= layout.last else ():
            starts = [chunks.starts(block, column) for chunks, column in zip(both, columns, strict=True)]
            fewer = np.minimum(*(chunks.count + np.cumsum(own >= 0) for chunks, own in zip(both, starts, strict=True)))
            for chunks, own in zip(both, starts, strict=True):  # to the very token, wherever blocks and shards end
                chunks.add(own[: fewer.searchsorted(_ENOUGH) + 1])
            if fewer[-1] >= _ENOUGH:
                return both[0].by_type(), both[1].by_type()
    return both[0].by_type(), both[1].by_type()


def doubt_neighbour(
    files: Sequence[File],
    options: ReadOptions,
    layout: Layout,
    wanted: Sequence[Wanted],
    one: Wanted,
    other: int,
    source: str,
) -> None:
    """Stop if the unread column `other` has chunks of the same types as its neighbour, which is read by default.

    Beside predictions it must have over four times as many, since gold may well stand there.
    """
    column = layout.choose(wanted)[one]
    layouts = ((file, layout if file.label == layout.label else read_layout(file, options)) for file in files)
    own, theirs = _chunks_in(((file, own) for file, own in layouts if own), options, wanted, one, other - column)
    shared = sorted(own.keys() & theirs.keys())
    alike, count = sum(map(theirs.__getitem__, shared)), sum(theirs.values())
    # Without prefixes any word is a type, and two sets of tags have a few in common.
    if not shared or (not options.prefixed and 2 * alike <= count):
        return
    if one.kind is Kind.PRED and count <= 4 * sum(own.values()):
        return
    how_many = "over four times as many chunks" if one.kind is Kind.PRED else "chunks"
    rival = f"column {other + 1} has {how_many} of the same types" + f", such as {shared[-1]!r}" * bool(shared[-1])
    finding = f"column {column + 1} would be read as {one.role}, but {rival}."
    cure = f"Name the one to read, as {source}:{other + 1} or {source}:{column + 1}."
    doubt("column", finding, cure + f" {layout.lines_hint}" * (layout.may_be_lines and layout.unbroken), file=source)
