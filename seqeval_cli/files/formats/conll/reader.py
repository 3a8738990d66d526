"""A CoNLL file as pieces, or as a table with a row per sequence and a list of strings for each column."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from seqeval_cli.errors import Trouble, warn
from seqeval_cli.files.formats.columns import as_lists, from_numpy, to_numpy
from seqeval_cli.files.formats.conll.layout import BOUNDARIES, Layout, read_layout, separator_hint
from seqeval_cli.files.formats.conll.lines import Lines, bare, split_lines
from seqeval_cli.files.formats.grouping import beginnings, one_per_sequence, whole_sequences
from seqeval_cli.files.formats.table import Table, skipping
from seqeval_cli.files.formats.text import line_blocks
from seqeval_cli.files.pieces import TAGS, Holding, Kind, Piece, ReadOptions, Wanted
from seqeval_cli.files.storage import File
from seqeval_cli.sequences import MAX_TAGS, Array, Indices, Sequences

_BLOCK = 1 << 19  # characters; the positions found in one still fit the processor's cache


@dataclass
class _Vocabulary:
    """The tags of one column, numbered as they first appear."""

    column: int
    codes: dict[str, int] = field(default_factory=dict)

    def encode(self, lines: Lines, firsts: Indices, numbers: Indices) -> Array:
        indices, found = lines.codes(firsts + self.column)
        names = list(map(bare, found[: MAX_TAGS + 1]))
        if "" in names:
            line = int(numbers[np.argmax(indices == names.index(""))])
            raise Trouble(f"column {self.column + 1} is empty.", "One tab goes between two fields.", line=line)
        codes = np.array([self.codes.setdefault(name, len(self.codes)) for name in names], np.int32)
        if max(len(self.codes), len(found)) > MAX_TAGS:
            message = f"column {self.column + 1} has more than {MAX_TAGS:,} different tags."
            raise Trouble(message, "Is it a column of words? Name the right one.")
        return codes.take(indices)


def _token_lines(lines: Lines, before: int, layout: Layout, tag_columns: Collection[int]) -> tuple[Indices, Array]:
    """The block's token lines, and whether each line ends a sequence. `before` lines precede the block."""
    ends = lines.counts == 0
    for boundary in BOUNDARIES:
        ends[lines.starting_with(boundary.encode())] = True
    is_token = ~ends
    hashed = lines.starting_with(b"#")
    is_token[hashed] = False
    for line in hashed[lines.counts[hashed] == layout.width].tolist():
        is_token[line] = layout.is_token(lines.text(line), lines.fields(line), tag_columns)
    if before < layout.header_line <= before + len(lines):
        is_token[layout.header_line - before - 1] = False
    if (ragged := is_token & (lines.counts != layout.width)).any():
        line = int(np.argmax(ragged))
        text, count = lines.text(line).strip(" \t"), int(lines.counts[line])
        usual = "Each token line needs the same columns: tabs keep a token with spaces whole, and # starts a comment."
        others = "the header has" if layout.header else "other lines have"
        message = f"{text[:80]!r} has {count} field{'s' * (count != 1)}, but {others} {layout.width}."
        hint = (separator_hint(text) if layout.width == 1 else "") or usual
        raise Trouble(message, hint, file=layout.label, line=before + line + 1)
    return np.flatnonzero(is_token), ends


def token_batches(
    file: File,
    options: ReadOptions,
    layout: Layout,
    vocabularies: Sequence[_Vocabulary],
    strings: Collection[int],
) -> Iterator[tuple[Any, Indices]]:
    """A row per token, with the rows at which sequences begin. Its columns: `line`, `tag N` and `string N`."""
    if not (keys := layout.keys(options.group_by)):
        return _between_blank_lines(file, options, layout, vocabularies, strings)
    batches = _between_blank_lines(file, options, layout, vocabularies, {*strings, *keys.values()})

    def with_keys(batch: Any) -> Any:
        for name, column in keys.items():
            batch = batch.append_column(f"--group-by {name}", batch[f"string {column}"])
        return batch

    return beginnings((with_keys(batch) for batch, _ in batches), [f"--group-by {name}" for name in keys], file.label)


def _between_blank_lines(
    file: File, options: ReadOptions, layout: Layout, vocabularies: Sequence[_Vocabulary], strings: Collection[int]
) -> Iterator[tuple[Any, Indices]]:
    tagged = [column for column, pattern in enumerate(layout.patterns) if pattern is layout.chunk_tag]
    tag_columns = [vocabulary.column for vocabulary in vocabularies] or tagged[-1:] or [layout.width - 1]
    before, ended = 0, True
    for block in line_blocks(file, options.encoding, max(1, min(_BLOCK, options.batch_bytes))):
        lines = split_lines(block)
        tokens, ends = _token_lines(lines, before, layout, tag_columns)
        if len(tokens):
            # A sequence begins at the first token after each end.
            begins = np.zeros(len(tokens) + 1, bool)
            begins[np.searchsorted(tokens, np.flatnonzero(ends))] = True
            begins[0] |= ended
            ended = bool(begins[-1])
            firsts, numbers = lines.firsts.take(tokens), tokens + (before + 1)
            columns = {"line": from_numpy(numbers)}
            for vocabulary in vocabularies:
                columns[f"tag {vocabulary.column}"] = from_numpy(vocabulary.encode(lines, firsts, numbers))
            for column in strings:
                columns[f"string {column}"] = lines.strings(firsts + column)
            yield pa.RecordBatch.from_arrays(list(columns.values()), list(columns)), np.flatnonzero(begins[:-1])
        else:
            ended |= bool(ends.any())
        before += len(lines)


def _pieces(file: File, layout: Layout, wanted: Sequence[Wanted], options: ReadOptions, carry: bool) -> Iterator[Piece]:
    if not layout.keys(options.group_by):
        layout.warn_of_key()
    words = Wanted("", Kind.TEXT, required=False)
    chosen = layout.choose([*(one for one in wanted if one.kind is not Kind.DOCUMENT), *[words] * carry])
    vocabularies = {column: _Vocabulary(column) for one, column in chosen.items() if one.kind in TAGS}
    strings = {column for one, column in chosen.items() if one.kind not in TAGS}
    batches = token_batches(file, options, layout, list(vocabularies.values()), strings)
    first = 0
    for batch, offsets in whole_sequences(batches, file.label, options.batch_bytes, options.max_memory):
        lines = Sequences(to_numpy(batch["line"]), offsets)
        tokens, fields = {}, {}
        for one, column in chosen.items():
            if one.kind in TAGS:
                names = tuple(vocabularies[column].codes)
                tokens[one.role] = Sequences(to_numpy(batch[f"tag {column}"]), offsets, names)
            elif one.kind is Kind.TEXT:
                fields[one.role] = as_lists(batch[f"string {column}"], offsets)
            elif one.kind is Kind.FIELD:
                fields[one.role] = _field(batch[f"string {column}"], lines, str(one.name))
            else:
                tokens[one.role] = Sequences(_numbers(batch[f"string {column}"], column, one.kind), offsets)
        text = fields.pop(words.role, None)
        carried = None if text is None else pa.RecordBatch.from_arrays([text], ["tokens"])
        spelled = frozenset(one.role for one in chosen if one.kind in TAGS)
        yield Piece(file.label, first, len(lines), tokens, spelled, fields, carried, lines)
        first += len(lines)
    if layout.header and vocabularies and all(layout.header[at] in own.codes for at, own in vocabularies.items()):
        warn(f"{file.label} seems to repeat its header, which is then read as a token. Were files joined?")


def _field(strings: Any, lines: Sequences, name: str) -> Any:
    def trouble(sequence: int | None, message: str, hint: str) -> Trouble:
        return Trouble(f"column {name!r} {message}", hint, line=int(lines.values[lines.offsets[sequence or 0]]))

    return one_per_sequence(strings, lines.offsets, trouble)


def _numbers(strings: Any, column: int, kind: Kind) -> Array:
    if kind is Kind.EMISSIONS:
        raise Trouble("is read as CoNLL, whose columns cannot hold emissions.", "Give a table or an array.")
    try:
        return to_numpy(strings.cast(pa.float64()))
    except pa.ArrowInvalid as error:
        raise Trouble(f"column {column + 1} must hold numbers: {error}.") from error


class ConllTable(Table):
    """Columns are named by the header, or else by their numbers from 1."""

    def __init__(self, file: File, options: ReadOptions) -> None:
        super().__init__(file, options)
        self._layout = layout = read_layout(file, options)
        self._names = [] if layout is None else layout.header or [str(column + 1) for column in range(layout.width)]

    @property
    def schema(self) -> Any:
        return pa.schema([(name, pa.list_(pa.string())) for name in self._names])

    def batches(
        self, columns: Sequence[str], *, tags: Collection[str] = (), text: Collection[str] = (), skip: int = 0
    ) -> Iterator[Any]:
        return skipping(self._batches(columns), skip)

    def holding(self, wanted: Sequence[Wanted]) -> dict[str, Holding] | None:
        return None if self._layout is None else {one.role: Holding.TAGS for one in wanted if one.kind in TAGS}

    def pieces(
        self, wanted: Sequence[Wanted], carry: bool = False, skip: int = 0, more: Iterable[Table] = ()
    ) -> Iterator[Piece]:
        return iter(()) if self._layout is None else _pieces(self.file, self._layout, wanted, self.options, carry)

    def count_sequences(self, more: Sequence[Table] = ()) -> int:
        return sum(piece.count for piece in self.pieces([Wanted("tag", Kind.TEXT, "-1")]))

    def _batches(self, columns: Sequence[str]) -> Iterator[Any]:
        if self._layout is None:
            return
        numbers = [self._names.index(column) for column in columns]
        tokens = token_batches(self.file, self.options, self._layout, (), numbers)
        for batch, offsets in whole_sequences(tokens, self.file.label, self.options.batch_bytes):
            lists = [as_lists(batch[f"string {number}"], offsets) for number in numbers]
            yield pa.RecordBatch.from_arrays(lists, list(columns))
