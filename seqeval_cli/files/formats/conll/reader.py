"""A CoNLL file as pieces, or as a table with a row per sequence and a list of strings for each column."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any

import pyarrow as pa

from seqeval_cli.errors import InputError, warn
from seqeval_cli.files.formats.columns import as_lists, to_numpy
from seqeval_cli.files.formats.conll.conllu import keys_in, values_of
from seqeval_cli.files.formats.conll.layout import Layout, read_layout
from seqeval_cli.files.formats.conll.tokens import Vocabulary, token_batches
from seqeval_cli.files.formats.grouping import one_per_sequence, whole_sequences
from seqeval_cli.files.formats.probabilities import Unsticker
from seqeval_cli.files.formats.table import Table, skipping
from seqeval_cli.files.pieces import TAGS, Holding, Kind, Piece, ReadOptions, Wanted, listed
from seqeval_cli.files.storage import File
from seqeval_cli.sequences import Array, Sequences


def _pieces(file: File, layout: Layout, wanted: Sequence[Wanted], options: ReadOptions, carry: bool) -> Iterator[Piece]:
    if not layout.keys(options.group_by):
        layout.warn_of_key()
    words = Wanted("", Kind.TOKENS, required=False)
    chosen = layout.choose([*(one for one in wanted if one.kind is not Kind.TEXT), *[words] * carry])
    read = {one: (column, layout.misc_key(one)) for one, column in chosen.items() if one.kind in TAGS}
    vocabularies = {own: Vocabulary(*own, Unsticker(f"column {own[0] + 1} of {file.label}")) for own in read.values()}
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


def _field(strings: Any, lines: Sequences, name: str) -> Any:
    def error(sequence: int | None, message: str, hint: str) -> InputError:
        return InputError(f"column {name!r} {message}", hint, line=int(lines.values[lines.offsets[sequence or 0]]))

    return one_per_sequence(strings, lines.offsets, error)


def _numbers(strings: Any, column: int, kind: Kind) -> Array:
    if kind is Kind.EMISSIONS:
        raise InputError("is read as CoNLL, whose columns cannot hold emissions.", "Give a table or an array.")
    try:
        return to_numpy(strings.cast(pa.float64()))
    except pa.ArrowInvalid as error:
        raise InputError(f"column {column + 1} must hold numbers: {error}.") from error


def require_misc_key(files: Sequence[File], one: Wanted, options: ReadOptions) -> None:
    """A misspelt key of CoNLL-U's MISC would make every tag O. It is sought until some token of some shard has it."""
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
        # Whether a # line is a token depends on the columns that are read.
        wanted = [Wanted(name, Kind.GOLD, name) for name in self.options.names] or [Wanted("tag", Kind.TOKENS, "-1")]
        return sum(piece.count for piece in self.pieces(wanted))

    def _batches(self, columns: Sequence[str]) -> Iterator[Any]:
        if self._layout is None:
            return
        numbers = [self._names.index(column) for column in columns]
        tokens = token_batches(self.file, self.options, self._layout, (), numbers)
        for batch, offsets in whole_sequences(tokens, self.file.label, self.options.batch_bytes):
            lists = [as_lists(batch[f"string {number}"], offsets) for number in numbers]
            yield pa.RecordBatch.from_arrays(lists, list(columns))
