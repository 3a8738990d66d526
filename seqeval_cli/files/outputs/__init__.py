"""Writing results: `targets` says where rows go, a writer gives them a format, and `staging` makes the file appear.

The writers are in `arrays`, `tables` and `conll`. One is chosen here, and imported only then.
"""

import importlib

from seqeval_cli.errors import InputError
from seqeval_cli.files.formats import NPY, TABLES, Format, file_format
from seqeval_cli.files.outputs.rows import FileWriter
from seqeval_cli.files.outputs.staging import Staged

ARRAY_OR_TABLE = (NPY, *TABLES)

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


def open_writer(staged: Staged, formats: tuple[Format, ...]) -> FileWriter:
    """Return a writer for a file that the user has named. Its extension must mean one of `formats`."""
    target = staged.target
    chosen = file_format(target) if target.extension in _WRITERS else None
    if chosen and chosen in formats and (_is_text(chosen) or not target.compression):
        return writer_for(staged)
    names = ", ".join(name for one in formats for name in one.extensions or [".conll"])
    packing = " Text can be compressed as .gz or .zst." * any(map(_is_text, formats))
    raise InputError("this output cannot have that extension.", f"Use one of {names}.{packing}", file=target.label)


def writer_for(staged: Staged) -> FileWriter:
    """Return the writer of the format in which the file would be read."""
    module, name = _WRITERS.get(staged.target.extension, _WRITERS[".conll"]).split(":")
    writer: type[FileWriter] = getattr(importlib.import_module(f"{__name__}.{module}"), name)
    return writer(staged)


def _is_text(format: Format) -> bool:
    return not (format.typed or format.holds_arrays)
