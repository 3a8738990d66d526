"""CoNLL: a token on each line, and a blank line between sequences."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from seqeval_cli.errors import InputError, option, warn
from seqeval_cli.files.formats.cells import TagProbabilities
from seqeval_cli.files.formats.columns import as_lists, from_numpy, to_numpy
from seqeval_cli.files.formats.conll.layout import BOUNDARIES, Layout, read_layout, separator_hint
from seqeval_cli.files.formats.conll.lines import Lines, are_words, bare, keys_in, split_lines, values_of
from seqeval_cli.files.formats.grouping import beginnings, one_per_sequence, whole_sequences
from seqeval_cli.files.formats.table import Table, skipping
from seqeval_cli.files.formats.text import line_blocks
from seqeval_cli.files.pieces import TAGS, Holding, Kind, Piece, ReadOptions, Wanted, listed
from seqeval_cli.files.storage import File
from seqeval_cli.sequences import MAX_TAGS, Array, Indices, Sequences, first_of


def _pieces(file: File, layout: Layout, wanted: Sequence[Wanted], options: ReadOptions, carry: bool) -> Iterator[Piece]:
    if not layout.keys(options.group_by):
        layout.warn_of_key()
    words = Wanted("", Kind.TOKENS, required=False)
    chosen = layout.choose([*(one for one in wanted if one.kind is not Kind.TEXT), *[words] * carry])
    read = {one: (column, layout.misc_key(one)) for one, column in chosen.items() if one.kind in TAGS}
    vocabularies = {
        own: Vocabulary(*own, TagProbabilities(f"column {own[0] + 1} of {file.label}")) for own in read.values()
    }
    strings = {column for one, column in chosen.items() if one.kind not in TAGS}
    batches = token_batches(file, options, layout, list(vocabularies.values()), strings)
    first = 0
    for batch, offsets in whole_sequences(batches, file.label, options.batch_bytes, options.max_memory):
        lines = Sequences(to_numpy(batch["line"]), offsets)
        tokens, fields = {}, {}
        for one, column in chosen.items():
            if one.kind in TAGS:
                vocabulary = vocabularies[read[one]]
                tokens[one.role] = Sequences(to_numpy(batch[vocabulary.name]), offsets, tuple(vocabulary.codes))
            elif one.kind is Kind.TOKENS:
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
    if layout.header and vocabularies and all(layout.header[own.column] in own.codes for own in vocabularies.values()):
        warn(f"{file.label} seems to repeat its header, which is then read as a token. Were files joined?")


def _field(strings: pa.Array, lines: Sequences, name: str) -> pa.Array:
    def error(sequence: int | None, message: str, hint: str) -> InputError:
        return InputError(f"column {name!r} {message}", hint, line=int(lines.values[lines.offsets[sequence or 0]]))

    return one_per_sequence(strings, lines.offsets, error)


def _numbers(strings: pa.Array, column: int, kind: Kind) -> Array:
    if kind is Kind.EMISSIONS:
        raise InputError("is read as CoNLL, whose columns cannot hold emissions.", "Give a table or an array.")
    try:
        return to_numpy(strings.cast(pa.float64()))
    except pa.ArrowInvalid as error:
        raise InputError(f"column {column + 1} must hold numbers: {error}.") from error


def require_misc_key(files: Sequence[File], one: Wanted, options: ReadOptions) -> None:
    """Look for a key of CoNLL-U's MISC until some token has it, since a misspelt one would make every tag O."""
    keys, read = list[str](), False
    for file in files:
        if (layout := read_layout(file, options)) is None:
            continue
        if (key := layout.misc_key(one)) is None:
            return
        column = layout.choose([one])[one]
        batches = token_batches(file, options, layout, (), [column])
        if any(values_of(batch[f"string {column}"], key).null_count < len(batch) for batch, _ in batches):
            return
        keys = keys or keys_in(layout.cells[column])
        read = True
    if not read:
        return
    message = f"no token has {one.name}= in its MISC column"
    if one.kind is Kind.GOLD:
        hint = f"The keys in its first lines are {listed(keys)}. For another column, give its number."
        raise InputError(f"{message}.", hint, file=files[0].label)
    warn(f"{files[0].label}: {message}, so every tag is O.")


class ConllTable(Table):
    """A row for each sequence. The columns are named by the header, or else by their numbers from 1."""

    def __init__(self, file: File, options: ReadOptions) -> None:
        super().__init__(file, options)
        self._layout = layout = read_layout(file, options)
        self._names = [] if layout is None else layout.header or [str(column + 1) for column in range(layout.width)]
        self.unbroken = layout is not None and layout.unbroken and not layout.keys(options.group_by)
        self.last_column = layout.last if layout and not layout.header else None

    @property
    def schema(self) -> pa.Schema:
        return pa.schema([(name, pa.list_(pa.string())) for name in self._names])

    def batches(
        self, columns: Sequence[str], *, tags: Collection[str] = (), text: Collection[str] = (), skip: int = 0
    ) -> Iterator[pa.RecordBatch]:
        return skipping(self._batches(columns), skip)

    def missing_keys(self) -> InputError | None:
        layout, keys = self._layout, self.options.group_by
        return layout.without_keys(keys) if layout and not layout.keys(keys) else None

    def key_batches(self, wanted: Sequence[Wanted]) -> Iterator[list[pa.Array]]:
        if self._layout is not None:
            columns = list(dict.fromkeys(self._layout.keys(self.options.group_by).values()))
            for batch, _ in token_batches(self.file, replace(self.options, group_by=()), self._layout, (), columns):
                yield [batch[f"string {column}"] for column in columns]

    def holding(self, wanted: Sequence[Wanted]) -> dict[str, Holding] | None:
        return None if self._layout is None else {one.role: Holding.TAGS for one in wanted if one.kind in TAGS}

    def pieces(
        self, wanted: Sequence[Wanted], carry: bool = False, skip: int = 0, more: Iterable[Table] = ()
    ) -> Iterator[Piece]:
        return iter(()) if self._layout is None else _pieces(self.file, self._layout, wanted, self.options, carry)

    def count_sequences(self, more: Sequence[Table] = ()) -> int:
        # Whether a # line is a token depends on the columns that are read.
        wanted = [Wanted(name, Kind.GOLD, name) for name in self.options.names] or [Wanted("tag", Kind.TOKENS, "-1")]
        return sum(piece.count for piece in self.pieces(wanted))

    def _batches(self, columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
        if self._layout is None:
            return
        numbers = [self._names.index(column) for column in columns]
        tokens = token_batches(self.file, self.options, self._layout, (), numbers)
        for batch, offsets in whole_sequences(tokens, self.file.label, self.options.batch_bytes):
            lists = [as_lists(batch[f"string {number}"], offsets) for number in numbers]
            yield pa.RecordBatch.from_arrays(lists, list(columns))


_BLOCK = 1 << 19  # characters; the positions found in one still fit the processor's cache
_MOST_WARNINGS = 3  # of lines dropped from one file


@dataclass
class Vocabulary:
    """The tags of one column, numbered as they first appear."""

    column: int
    key: str | None  # in CoNLL-U's MISC
    probabilities: TagProbabilities
    codes: dict[str, int] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return f"tag {self.column} {self.key}"

    def encode(self, lines: Lines, firsts: Indices, numbers: Indices) -> Array:
        indices, found = self._distinct(lines, firsts + self.column, numbers)
        names = list(map(bare, found[: MAX_TAGS + 1]))
        if "" in names:
            line = int(numbers[first_of(indices == names.index(""))])
            if self.key:
                raise InputError(f"{self.key}= has no tag after it.", line=line)
            hint = "Each token needs a tag there, and one tab goes between two fields."
            raise InputError(f"column {self.column + 1} is empty.", hint, line=line)
        codes = np.array([self.codes.setdefault(name, len(self.codes)) for name in names], np.int32)
        if max(len(self.codes), len(found)) > MAX_TAGS:
            message = f"column {self.column + 1} has more than {MAX_TAGS:,} different tags."
            raise InputError(message, "Is it a column of words? Name the right one.")
        return codes.take(indices)

    def _distinct(self, lines: Lines, fields: Indices, numbers: Indices) -> tuple[Array, list[str]]:
        def error(token: int, message: str, hint: str) -> InputError:
            return InputError(f"column {self.column + 1} {message}", hint, line=int(numbers[token]))

        if self.key:
            tags = values_of(lines.strings(fields), self.key).fill_null("O")
        elif self.probabilities.may_be_present(lines.field(int(fields[0]))):
            tags = self.probabilities.drop(lines.strings(fields), error)
        else:
            return lines.codes(fields)
        encoded = tags.dictionary_encode()
        return to_numpy(encoded.indices), encoded.dictionary[: MAX_TAGS + 1].to_pylist()


def token_batches(
    file: File, options: ReadOptions, layout: Layout, vocabularies: Sequence[Vocabulary], strings: Collection[int]
) -> Iterator[tuple[pa.RecordBatch, Indices]]:
    """Read batches with a row for each token, and give the rows at which sequences begin.

    The columns are `line`, each vocabulary's name, and `string N` for each of `strings`.
    """
    if not (keys := layout.keys(options.group_by)):
        return _between_blank_lines(file, options, layout, vocabularies, strings)
    batches = _between_blank_lines(file, options, layout, vocabularies, {*strings, *keys.values()})

    def with_keys(batch: pa.RecordBatch) -> pa.RecordBatch:
        for name, column in keys.items():
            batch = batch.append_column(option("group_by", name), batch[f"string {column}"])
        return batch

    return beginnings(
        (with_keys(batch) for batch, _ in batches), [option("group_by", name) for name in keys], file.label
    )


def _between_blank_lines(
    file: File, options: ReadOptions, layout: Layout, vocabularies: Sequence[Vocabulary], strings: Collection[int]
) -> Iterator[tuple[pa.RecordBatch, Indices]]:
    tagged = list(filter(layout.holds_tags, range(layout.last + 1)))
    tag_columns = [vocabulary.column for vocabulary in vocabularies] or tagged[-1:] or [layout.last]
    before, ended, warnings = 0, True, _MOST_WARNINGS if vocabularies else 0
    for block in line_blocks(file, options.encoding, max(1, min(_BLOCK, options.batch_bytes))):
        lines = split_lines(block).widened(layout.width).narrowed(layout.width, layout.slots)
        tokens, ends, dropped = _token_lines(lines, before, layout, tag_columns)
        for line in _inside(dropped, tokens, ends, ended)[:warnings].tolist() if warnings and len(dropped) else ():
            warnings -= 1
            why = "has no tag where one is read. If it is a token, declare its tag with "
            why += f"{option('outside')} or {option('ignore_tag')}"
            if lines.counts[line] < layout.width:
                why = "has a field too few. If it is a token, complete it"
            text = lines.text(line)[:80]
            warn(f"{file.label}, line {before + line + 1}: {text!r} is dropped as a comment, since it {why}.")
        if len(tokens):
            # A sequence begins at the first token after each end.
            begins = np.zeros(len(tokens) + 1, bool)
            begins[np.searchsorted(tokens, ends)] = True
            begins[0] |= ended
            ended = bool(begins[-1])
            firsts, numbers = lines.firsts.take(tokens), tokens + (before + 1)
            columns = {"line": from_numpy(numbers)}
            for vocabulary in vocabularies:
                columns[vocabulary.name] = from_numpy(vocabulary.encode(lines, firsts, numbers))
            for column in strings:
                columns[f"string {column}"] = lines.strings(firsts + column)
            yield pa.RecordBatch.from_arrays(list(columns.values()), list(columns)), np.flatnonzero(begins[:-1])
        else:
            ended |= bool(len(ends))
        before += len(lines)


def _token_lines(
    lines: Lines, before: int, layout: Layout, tag_columns: Collection[int]
) -> tuple[Indices, Indices, Indices]:
    """Find the lines that are tokens, that end a sequence, and that are comments which could be meant as tokens.

    `before` lines precede the block.
    """
    ends = lines.counts == 0
    for boundary in BOUNDARIES:
        ends[lines.starting_with(boundary.encode())] = True
    is_token = ~ends
    hashed = lines.starting_with(b"#")
    is_token[hashed] = False
    wide = hashed[lines.counts[hashed] == layout.width]
    for line in wide.tolist():
        is_token[line] = layout.is_token(lines.text(line), lines.fields(line), tag_columns)
    if before < layout.header_line <= before + len(lines):
        is_token[layout.header_line - before - 1] = False
    if layout.conllu and len(candidates := np.flatnonzero(is_token)):
        is_token[candidates] = are_words(lines, candidates)
    if (ragged := is_token & (lines.counts != layout.width)).any():
        raise _ragged(lines, line := first_of(ragged), layout, before + line + 1)
    short = hashed[lines.counts[hashed] == layout.width - 1] if layout.width > 2 else hashed[:0]
    cut_off = [line for line in short.tolist() if layout.forms.is_sure(lines.fields(line)[-1])]
    doubtful = np.sort(np.append(wide[~is_token[wide]], np.array(cut_off, np.int64)))
    return np.flatnonzero(is_token), np.flatnonzero(ends), doubtful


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
