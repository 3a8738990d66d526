"""Which format a file has, and any table or CoNLL file as pieces of whole sequences.

A format is a subclass of `Table` in a module of its own, and an entry of `FORMATS`. Each is imported when it is met,
since most runs are short, and a run on arrays needs no pyarrow.
"""

import importlib
import itertools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from seqeval_cli.errors import InputError, listening
from seqeval_cli.files.pieces import TAGS, Holding, Origin, Piece, ReadOptions, Wanted, place_among
from seqeval_cli.files.storage import Excerpt, File

if TYPE_CHECKING:
    from seqeval_cli.files.formats.table import Table
    from seqeval_cli.files.sources import Shard


@dataclass(frozen=True)
class Format:
    """What a kind of file can do. The rest of the package asks this, and never looks at an extension."""

    name: str
    extensions: tuple[str, ...] = ()
    reader: str = ""  # its subclass of `Table`, as "module:Class"; arrays have none
    is_archive: bool = False  # it holds several arrays, by name
    any_columns: bool = False  # so it can be written, and its rows can be cut anywhere
    typed: bool = False  # it stores its columns' types, which otherwise only reading shows
    sparse: bool = False  # a row may leave out a column that is null, and so may a whole shard
    counts_rows: bool = False  # without being read
    has_lines: bool = False  # each tag stands on a known line, and can be rewritten there
    positional: bool = False  # columns are known by their place, and blank lines end the sequences
    names_rows: bool = False  # each document has a name, by which it is paired
    one_document: bool = False  # to a file, with its text in a file beside it
    unit: str | None = None  # in which its offsets always count

    @property
    def holds_arrays(self) -> bool:
        return not self.reader

    @property
    def is_one_array(self) -> bool:
        return self.holds_arrays and not self.is_archive


PARQUET = Format("Parquet", (".parquet",), "parquet:ParquetTable", any_columns=True, typed=True, counts_rows=True)
ARROW = Format("Arrow", (".arrow", ".feather"), "arrow:ArrowTable", any_columns=True, typed=True)
JSON = Format("JSON", (".jsonl", ".json"), "json:JsonTable", any_columns=True, sparse=True)
CSV = Format("CSV", (".csv",), "csv:CsvTable", any_columns=True)
CONLL = Format("CoNLL", (), "conll:ConllTable", has_lines=True, positional=True)
CONLLU = replace(CONLL, name="CoNLL-U", extensions=(".conllu",))
LINES = Format("lines", (), "tag_lines:LinesTable", has_lines=True)
BRAT = Format("brat", (".ann",), "standoff:BratTable", names_rows=True, one_document=True, unit="chars")
PUBTATOR = Format("PubTator", (".pubtator",), "standoff:PubTatorTable", names_rows=True, unit="chars")
NPY = Format("npy", (".npy",))
NPZ = Format("npz", (".npz",), is_archive=True)
SAFETENSORS = Format("safetensors", (".safetensors",), is_archive=True)

FORMATS = (PARQUET, ARROW, JSON, CSV, CONLL, CONLLU, LINES, BRAT, PUBTATOR, NPY, NPZ, SAFETENSORS)
TABLES = tuple(extension for one in FORMATS if one.any_columns for extension in one.extensions)
ARCHIVES = tuple(extension for one in FORMATS if one.is_archive for extension in one.extensions)
_BY_EXTENSION = {extension: one for one in FORMATS for extension in one.extensions}
_BY_NAME = {one.name.lower(): one for one in (LINES, PUBTATOR)}  # as PATH:NAME, in place of CoNLL

_FROM_TORCH = (
    "import torch, safetensors.torch as s; x = torch.load({0!r}, 'cpu'); "
    "x = x.get('state_dict', x.get('model_state_dict', x.get('model', x))) if isinstance(x, dict) else dict(x=x); "
    "s.save_file({{k: v.contiguous().clone() for k, v in x.items() if torch.is_tensor(v)}}, 'converted.safetensors')"
)
_FROM_PADDLE = "import numpy, paddle; numpy.savez('converted.npz', **paddle.load({0!r}, return_numpy=True))"
_FROM_PICKLE = "import numpy, pickle; numpy.save('converted.npy', pickle.load(open({0!r}, 'rb')))"
_CONVERSIONS = {
    **dict.fromkeys((".pt", ".pth", ".th", ".bin", ".ckpt"), _FROM_TORCH),
    **dict.fromkeys((".pkl", ".pickle"), _FROM_PICKLE),
    ".pdparams": _FROM_PADDLE,
}


def pickle_refusal(label: str, conversion: str) -> InputError:
    return InputError(
        "is a pickle, which is never loaded, because loading one can run any code.",
        f"If you trust it, convert it in Python: {conversion}",
        file=label,
    )


def file_format(file: File, otherwise: Format = CONLL) -> Format:
    """Return the format that the file's extension names. A pickle is refused."""
    if file.extension in _CONVERSIONS:
        raise pickle_refusal(file.label, _CONVERSIONS[file.extension].format(file.label))
    return _BY_EXTENSION.get(file.extension, otherwise)


def holds_arrays(file: File) -> bool:
    return file_format(file).holds_arrays


def is_conll(file: File) -> bool:
    return file_format(file).positional


def open_table(file: File, options: ReadOptions, wanted: Sequence[Wanted] = ()) -> "Table":
    """Of `wanted` only the NAMEs matter, which may say how a text file is laid out."""
    if holds_arrays(file):
        raise InputError("is not a table.", f"Give one of {', '.join(TABLES)}, or CoNLL.", file=file.label)
    options = with_names(options, wanted)
    module, name = (_BY_EXTENSION.get(file.extension) or _text_reader(file, options)).reader.split(":")
    reader: type[Table] = getattr(importlib.import_module(f"{__name__}.{module}"), name)
    if isinstance(file, Excerpt):
        from seqeval_cli.files.formats.excerpt import ExcerptTable

        return ExcerptTable(reader(file, options), file.start, file.stop)
    return reader(file, options)


def with_names(options: ReadOptions, wanted: Sequence[Wanted]) -> ReadOptions:
    names = tuple(one.name for one in wanted if one.name and one.kind in TAGS)
    return replace(options, names=names) if names else options


def _text_reader(file: File, options: ReadOptions) -> Format:
    """NAME may be a format, unless the file has a column of that name."""
    name = options.names[0].lower() if options.names else ""
    if name not in _BY_NAME:
        return CONLL
    from seqeval_cli.files.formats.conll.layout import has_heading

    return CONLL if has_heading(file, options.encoding, name) else _BY_NAME[name]


def holding(file: File, wanted: Sequence[Wanted], options: ReadOptions) -> dict[str, Holding] | None:
    """By role, how the file gives gold and predictions. None if it is empty; a role of only empty lists is left out."""
    with _placing([(file.label, 0)], 0), listening(lambda _: None):  # reading it will give the warnings
        return open_table(file, options, wanted).holding(wanted)


def count_sequences(file: File, options: ReadOptions, more: Sequence[File] = (), wanted: Sequence[Wanted] = ()) -> int:
    with _placing([(file.label, 0)], 0), listening(lambda _: None):
        return open_table(file, options, wanted).count_sequences([open_table(each, options) for each in more])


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
        others = (open_table(each, options) for each in more)
        for piece in open_table(file, options, wanted).pieces(wanted, carry, skip, others):
            if piece.first + piece.count > skip:
                yield piece.between(max(0, skip - piece.first), piece.count)


def read_together(
    shards: Sequence["Shard"], wanted: Sequence[Wanted], options: ReadOptions, carry: bool = False, *, first: int = 0
) -> tuple[Iterator[Piece], int]:
    """The pieces of some small Parquet shards, and how many shards that is: the first, and those like it that follow.

    It stops before a shard that differs, is damaged or does not fit. That one can lead the next call.
    """
    from seqeval_cli.files.formats.parquet import JoinedTable

    origins = [(shards[0].file.label, 0)]

    def read() -> Iterator[Piece]:
        with _placing(origins, first):
            for piece in JoinedTable(shards, options, origins).pieces(wanted, carry):
                yield replace(piece, origins=tuple(origins))

    pieces = read()
    return itertools.chain(list(itertools.islice(pieces, 1)), pieces), len(origins)  # known by the first piece


@contextmanager
def _placing(origins: Sequence[Origin], first: int) -> Iterator[None]:
    """Readers count sequences from the start of what they read. Here alone, that becomes a place in the input."""
    try:
        yield
    except InputError as error:
        label, row = origins[0]
        if error.sequence is not None:
            label, row = place_among(origins, error.sequence)
            error.row, error.sequence = row, first + error.sequence
        if error.file is None:
            error.file = label
        raise
