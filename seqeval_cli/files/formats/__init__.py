"""Any table or CoNLL file, as pieces of whole sequences."""

from collections.abc import Iterator, Sequence

from seqeval_cli.errors import Trouble
from seqeval_cli.files.extensions import TABLES, is_conll
from seqeval_cli.files.formats.table import Table
from seqeval_cli.files.pieces import Kind, Piece, ReadOptions, Wanted
from seqeval_cli.files.storage import Bundle, Excerpt, File

__all__ = ["Table", "count_sequences", "open_table", "read_pieces"]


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
) -> Iterator[Piece]:
    """The file's sequences from number `skip`. With --group-by, the rows of `more` tables follow as its own."""
    try:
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
    except Trouble as trouble:
        if trouble.file is None and file.label not in trouble.message:
            trouble.file = file.label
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
