"""Any table or CoNLL file, as pieces of whole sequences."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from seqeval_cli.errors import Trouble
from seqeval_cli.files.extensions import TABLES, is_conll
from seqeval_cli.files.formats.table import Table
from seqeval_cli.files.pieces import Kind, Origin, Piece, ReadOptions, Wanted, place_among
from seqeval_cli.files.shards import Shard
from seqeval_cli.files.storage import Bundle, Excerpt, File

__all__ = ["Table", "count_sequences", "open_table", "read_pieces", "read_together"]


def open_table(file: File, options: ReadOptions) -> Table:
    """Each format is imported when it is met, since most runs are short."""
    if isinstance(file, Bundle):
        from seqeval_cli.files.formats.parquet import BundleTable

        return BundleTable(file, options)
    if isinstance(file, Excerpt):
        from seqeval_cli.files.formats.table import ExcerptTable

        return ExcerptTable(open_table(File(file.path, file.label), options), file)
    if is_conll(file):
        from seqeval_cli.files.formats.conll.reader import ConllTable

        return ConllTable(file, options)
    match file.extension:
        case ".parquet":
            from seqeval_cli.files.formats.parquet import ParquetTable

            return ParquetTable(file, options)
        case ".arrow" | ".feather":
            from seqeval_cli.files.formats.arrow import ArrowTable

            return ArrowTable(file, options)
        case ".json" | ".jsonl":
            from seqeval_cli.files.formats.json import JsonTable

            return JsonTable(file, options)
        case ".csv":
            from seqeval_cli.files.formats.csv import CsvTable

            return CsvTable(file, options)
    raise Trouble("is not a table.", f"Give one of {', '.join(TABLES)}, or CoNLL.", file=file.label)


def read_pieces(
    file: File,
    wanted: Sequence[Wanted],
    options: ReadOptions,
    carry: bool = False,
    skip: int = 0,
    more: Sequence[File] = (),
    *,
    first: int = 0,
) -> Iterator[Piece]:
    """The file's sequences from number `skip`. With --group-by, the rows of `more` tables follow as its own.

    `first` is the number of the file's first sequence in the whole input, for errors.
    """
    with _placing([(file.label, 0)], first):
        if is_conll(file):
            from seqeval_cli.files.formats.conll.reader import conll_pieces

            pieces = conll_pieces(file, wanted, options, carry)
        else:
            from seqeval_cli.files.formats.roles import table_pieces

            tables = (open_table(each, options) for each in (file, *more))
            pieces = table_pieces(tables, wanted, carry, skip)
        for piece in pieces:
            if piece.first + piece.count > skip:
                yield piece.between(max(0, skip - piece.first), piece.count)


def read_together(
    shards: Sequence[Shard], wanted: Sequence[Wanted], options: ReadOptions, carry: bool = False, *, first: int = 0
) -> tuple[list[Piece], int]:
    """The pieces of some small Parquet shards, and how many shards that is: the first, and those like it that follow.

    It stops before a shard that differs, is damaged or does not fit. That one can lead the next call.
    """
    from seqeval_cli.files.formats.parquet import JoinedTable
    from seqeval_cli.files.formats.roles import table_pieces

    origins = [(shards[0].file.label, 0)]
    with _placing(origins, first):
        pieces = list(table_pieces([JoinedTable(shards, options, origins)], wanted, carry, 0))
    return [replace(piece, origins=tuple(origins)) for piece in pieces], len(origins)


@contextmanager
def _placing(origins: Sequence[Origin], first: int) -> Iterator[None]:
    """Readers count sequences from the start of what they read. Here alone, that becomes a place in the input."""
    try:
        yield
    except Trouble as trouble:
        label, row = origins[0]
        if trouble.sequence is not None:
            label, row = place_among(origins, trouble.sequence)
            trouble.row, trouble.sequence = row, first + trouble.sequence
        if trouble.file is None and label not in trouble.message:
            trouble.file = label
        raise


def count_sequences(file: File, options: ReadOptions, more: Sequence[File] = ()) -> int:
    if is_conll(file):
        return sum(piece.count for piece in read_pieces(file, [Wanted("tag", Kind.TEXT, "-1")], options))
    from seqeval_cli.files.formats.roles import group_keys

    table = open_table(file, options)
    if more or group_keys(table, required=False):
        return sum(piece.count for piece in read_pieces(file, [], options, more=more))
    first = table.columns[:1]
    return sum(map(len, table.batches(first, text=first))) if table.rows is None else table.rows
