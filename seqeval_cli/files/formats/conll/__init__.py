"""CoNLL: a token on each line, and a blank line between sequences."""

import itertools
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from seqeval_cli.doubts import accepted_doubts, doubt
from seqeval_cli.errors import InputError, option
from seqeval_cli.files.formats.cells import TagProbabilities
from seqeval_cli.files.formats.columns import as_lists, from_numpy, to_numpy
from seqeval_cli.files.formats.conll.layout import Layout, read_layout
from seqeval_cli.files.formats.conll.lines import bare
from seqeval_cli.files.formats.conll.sample import NUMBER
from seqeval_cli.files.formats.conll.tokens import Block, token_blocks
from seqeval_cli.files.formats.grouping import beginnings, one_per_sequence, whole_sequences
from seqeval_cli.files.formats.table import Table, skipping
from seqeval_cli.files.pieces import TAGS, USUAL_KINDS, ConllColumns, Holding, Kind, Piece, ReadOptions, Wanted
from seqeval_cli.files.storage import File
from seqeval_cli.sequences import MAX_TAGS, Array, Indices, Sequences, first_of


def _pieces(file: File, layout: Layout, wanted: Sequence[Wanted], options: ReadOptions, carry: bool) -> Iterator[Piece]:
    words = Wanted("", Kind.TOKENS, required=False)
    comments = {
        one: one.name for one in wanted if one.name and one.kind not in TAGS and one.name in options.conll.comments
    }
    in_columns = [one for one in wanted if one not in comments and (one.kind is not Kind.TEXT or one.name)]
    chosen = layout.choose([*in_columns, *[words] * carry])
    read = {one: (column, layout.misc_key(one)) for one, column in chosen.items() if one.kind in TAGS}
    vocabularies = {
        own: Vocabulary(*own, TagProbabilities(f"column {own[0] + 1} of {file.label}")) for own in read.values()
    }
    strings = {column for one, column in chosen.items() if one.kind not in TAGS}
    tokens_read = token_batches(file, options, layout, list(vocabularies.values()), strings, set(comments.values()))
    batches = whole_sequences(tokens_read, file.label, options.batch_bytes, options.max_memory)
    if not (options.cut_later or layout.keys(options.group_by)) and (key := layout.likely_key()):
        batches = _doubting_one_sequence(batches, file, key)
    first = 0
    for batch, offsets in batches:
        lines = Sequences(to_numpy(batch["line"]), offsets)
        tokens = {}
        fields = {one.role: batch[f"comment {key}"].take(from_numpy(offsets[:-1])) for one, key in comments.items()}
        for one, column in chosen.items():
            if one.kind in TAGS:
                vocabulary = vocabularies[read[one]]
                tokens[one.role] = Sequences(to_numpy(batch[vocabulary.name]), offsets, tuple(vocabulary.codes))
            elif one.kind is Kind.TOKENS:
                fields[one.role] = as_lists(batch[f"string {column}"], offsets)
            elif one.kind in (Kind.FIELD, Kind.TEXT):
                fields[one.role] = _field(batch[f"string {column}"], lines, str(one.name))
            else:
                tokens[one.role] = Sequences(_numbers(batch[f"string {column}"], column, one.kind), offsets)
        text = fields.pop(words.role, None)
        carried = None if text is None else pa.RecordBatch.from_arrays([text], ["tokens"])
        spelled = frozenset(one.role for one in chosen if one.kind in TAGS)
        yield Piece(file.label, first, len(lines), tokens, spelled, fields, carried, lines)
        first += len(lines)


def _doubting_one_sequence(
    batches: Iterator[tuple[pa.RecordBatch, Indices]], file: File, key: str
) -> Iterator[tuple[pa.RecordBatch, Indices]]:
    """Stop if a file whose column `key` seems to tell sequences apart turns out to be one sequence."""
    leading = list(itertools.islice(batches, 2))
    if sum(len(offsets) - 1 for _, offsets in leading) == 1:
        finding = f"has no blank lines, and would be one sequence, but its column {key} looks like a key."
        doubt(
            "sequences", finding, f"If that tells its sequences apart, give {option('group_by', key)}.", file=file.label
        )
    return itertools.chain(leading, batches)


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


class ConllTable(Table):
    """A row for each sequence. The columns are named by the header, or else by their numbers from 1."""

    def __init__(self, file: File, options: ReadOptions) -> None:
        super().__init__(file, options)
        self._layout = layout = read_layout(file, options)
        self._names = [] if layout is None else layout.header or [str(column + 1) for column in range(layout.width)]
        self.unbroken = layout is not None and layout.unbroken and not layout.keys(options.group_by)
        named = layout is None or any(USUAL_KINDS.get(name.lower()) is Kind.PRED for name in self._names)
        self.last_column = layout.last if layout and not (named or options.conll.chosen) else None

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

    def settled(self, files: Sequence[File], wanted: Sequence[Wanted], source: str) -> ConllColumns:
        if (layout := self._layout) is None:
            return ConllColumns()
        options, tags = self.options, [one for one in wanted if one.kind in TAGS]
        if layout.may_echo:
            from seqeval_cli.files.formats.conll.survey import echoes

            layout = replace(layout, settled=ConllColumns(echoes=echoes(files, options)))
        chosen, header = layout.choose(tags), tuple(layout.header or ())
        names = [(one.role, header[column]) for one, column in chosen.items() if header and one.name is None]
        names = [(role, name) for role, name in names if header.count(name) == 1]
        options = replace(options, conll=layout.settled._replace(header=header, chosen=tuple(names)))
        for one in filter(layout.misc_key, tags):
            from seqeval_cli.files.formats.conll.survey import require_misc_key

            require_misc_key(files, one, options)
        for one in filter(layout.by_place, tags) if "column" not in accepted_doubts() else ():
            for other in {chosen[one] - 1, chosen[one] + 1} - set(chosen.values()):
                if layout.may_rival(other):
                    from seqeval_cli.files.formats.conll.survey import doubt_neighbour

                    doubt_neighbour(files, options, layout, tags, one, other, source)
        return options.conll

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


def comment_keys(files: Sequence[File], wanted: Sequence[Wanted], options: ReadOptions) -> tuple[str, ...]:
    """Find the NAMEs of these roles that are no columns, but keys of comments in some of the files."""
    columns = {name.lower() for name in options.conll.header}
    names = [one.name for one in wanted if one.name and one.kind in (Kind.FIELD, Kind.TEXT)]
    if not (names := [name for name in names if name.strip().lower() not in columns and not NUMBER.fullmatch(name)]):
        return ()
    from seqeval_cli.files.formats.conll.comments import has_comment

    return tuple(name for name in dict.fromkeys(names) if has_comment(files, name, options.encoding))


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

    def encode(self, block: Block, layout: Layout) -> Array:
        indices, found = self._distinct(block, layout)
        names = list(map(bare, found[: MAX_TAGS + 1]))
        if "" in names:
            line = block.line_of(first_of(indices == names.index("")))
            if self.key:
                raise InputError(f"{self.key}= has no tag after it.", line=line)
            hint = "Each token needs a tag there, and one tab goes between two fields."
            raise InputError(f"column {self.column + 1} is empty.", hint, line=line)
        codes = np.array([self.codes.setdefault(name, len(self.codes)) for name in names], np.int32)
        if max(len(self.codes), len(found)) > MAX_TAGS:
            message = f"column {self.column + 1} has more than {MAX_TAGS:,} different tags."
            raise InputError(message, "Is it a column of words? Name the right one.")
        return codes.take(indices)

    def _distinct(self, block: Block, layout: Layout) -> tuple[Array, list[str]]:
        def error(token: int, message: str, hint: str) -> InputError:
            return InputError(f"column {self.column + 1} {message}", hint, line=block.line_of(token))

        lines, fields = block.lines, block.firsts + self.column
        if not self.key and self.probabilities.may_be_present(lines.field(int(fields[0]))):
            tags = self.probabilities.drop(lines.strings(fields), error)
        elif layout.conllu:
            from seqeval_cli.files.formats.conll.conllu import tags_of

            tags = tags_of(lines, block.tokens, layout, self.column, self.key).fill_null("O")
        else:
            return lines.codes(fields)
        encoded = tags.dictionary_encode()
        return to_numpy(encoded.indices), encoded.dictionary[: MAX_TAGS + 1].to_pylist()


def token_batches(
    file: File,
    options: ReadOptions,
    layout: Layout,
    vocabularies: Sequence[Vocabulary],
    strings: Collection[int],
    comments: Collection[str] = (),
) -> Iterator[tuple[pa.RecordBatch, Indices]]:
    """Read batches with a row for each token, and give the rows at which sequences begin.

    The columns are `line`, each vocabulary's name, `string N` for each of `strings`, and `comment KEY`.
    """
    if not (keys := layout.keys(options.group_by)):
        return _between_blank_lines(file, options, layout, vocabularies, strings, comments)
    batches = _between_blank_lines(file, options, layout, vocabularies, {*strings, *keys.values()}, comments)

    def with_keys(batch: pa.RecordBatch) -> pa.RecordBatch:
        for name, column in keys.items():
            batch = batch.append_column(option("group_by", name), batch[f"string {column}"])
        return batch

    return beginnings(
        (with_keys(batch) for batch, _ in batches), [option("group_by", name) for name in keys], file.label
    )


def _between_blank_lines(
    file: File,
    options: ReadOptions,
    layout: Layout,
    vocabularies: Sequence[Vocabulary],
    strings: Collection[int],
    keys: Collection[str],
) -> Iterator[tuple[pa.RecordBatch, Indices]]:
    comments = []
    if keys:
        from seqeval_cli.files.formats.conll.comments import Comments

        comments = list(map(Comments, keys))
    for block in token_blocks(file, options, layout, [vocabulary.column for vocabulary in vocabularies]):
        columns = {own.name: own.before_tokens(block) for own in comments}
        if len(block.tokens):
            columns["line"] = from_numpy(block.tokens + (block.before + 1))
            for vocabulary in vocabularies:
                columns[vocabulary.name] = from_numpy(vocabulary.encode(block, layout))
            for column in strings:
                columns[f"string {column}"] = block.lines.strings(block.firsts + column)
            yield pa.RecordBatch.from_arrays(list(columns.values()), list(columns)), block.begins
