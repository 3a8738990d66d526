"""Writing results: `targets` says where rows go, a writer gives them a format, and `staging` makes the file appear.

The writers are in `arrays`, `tables` and `conll`. One is chosen here, and imported only then.
"""

import pkgutil

from seqeval_cli.errors import InputError
from seqeval_cli.files.formats import TABLES, Format, file_format
from seqeval_cli.files.outputs.rows import FileWriter
from seqeval_cli.files.outputs.staging import Staged
from seqeval_cli.files.storage import File

ARRAY_OR_TABLE = (".npy", *TABLES)
CONLL = "CoNLL"

# CoNLL has no one extension. It is written only under these, since other programs trust a name such as .xlsx or .xz.
_CONLL_NAMES = (
    *(".conll", ".conll03", ".conll2003", ".conllu", ".txt", ".tsv", ".tab", ".dat", ".data", ".out", ""),
    *(".bio", ".iob", ".iob1", ".iob2", ".bioes", ".iobes", ".bilou", ".bmes", ".ner", ".tags", ".gold", ".pred"),
    *(".train", ".dev", ".valid", ".test", ".testa", ".testb"),
)
_WRITERS = {  # by extension, as "module:Class"
    ".npy": "arrays:NpyWriter",
    ".npz": "arrays:NpzWriter",
    ".safetensors": "arrays:SafetensorsWriter",
    ".parquet": "tables:ParquetWriter",
    ".arrow": "tables:ArrowWriter",
    ".feather": "tables:ArrowWriter",
    ".jsonl": "tables:JsonLinesWriter",
    ".json": "tables:JsonWriter",
    ".csv": "tables:CsvWriter",
    **dict.fromkeys(_CONLL_NAMES, "conll:ConllWriter"),
}


def format_of(extension: str) -> str:
    return CONLL if file_format(File("", f"file{extension}")).positional else extension


def open_writer(staged: Staged, formats: tuple[str, ...]) -> FileWriter:
    """Return a writer for a file that the user has named. Its extension must mean one of `formats`."""
    target = staged.target
    allowed = target.extension in _WRITERS and format_of(target.extension) in formats
    if allowed and (_is_text(file_format(target)) or not target.compression):
        return writer_for(staged)
    names = ", ".join(".conll" if name == CONLL else name for name in formats)
    packing = " Text can be compressed as .gz or .zst." * (".csv" in formats)
    raise InputError("this output cannot have that extension.", f"Use one of {names}.{packing}", file=target.label)


def writer_for(staged: Staged) -> FileWriter:
    """Return the writer of the format in which the file would be read."""
    reference = _WRITERS.get(staged.target.extension, _WRITERS[".conll"])
    writer: type[FileWriter] = pkgutil.resolve_name(f"{__name__}.{reference}")
    return writer(staged)


def _is_text(format: Format) -> bool:
    return not (format.typed or format.holds_arrays)
