"""Writing results: `targets` says where rows go, a writer gives them a format, and `staging` makes the file appear.

The writers are in `arrays`, `tables` and `conll`. One is chosen here, and imported only then.
"""

import importlib

from seqeval_cli.errors import InputError
from seqeval_cli.files.formats import NPY, PICKLES, TABLES, Format, file_format
from seqeval_cli.files.outputs.rows import FileWriter
from seqeval_cli.files.outputs.staging import Staged

ARRAY_OR_TABLE = (NPY, *TABLES)

# CoNLL has no one extension, and is written under any. But other programs would trust these to mean something else.
_RESERVED = {
    *(".xz", ".lzma", ".bz2", ".lz4", ".br", ".z", ".zstd", ".gzip", ".gz", ".zst", ".zip", ".7z", ".tar", ".tgz"),
    *(".pq", ".parq", ".ipc", ".arrows", ".ndjson", ".orc", ".avro", ".h5", ".hdf5", ".mat", ".joblib", ".spacy"),
    *(".xls", ".xlsx", ".ods", ".db", ".sqlite", ".md", ".html", ".htm", ".xml", ".yaml", ".yml", ".pdf"),
    *PICKLES,
}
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
}


def open_writer(staged: Staged, formats: tuple[Format, ...]) -> FileWriter:
    """Return a writer for a file that the user has named. Its extension must mean one of `formats`."""
    target = staged.target
    chosen = None if target.extension in _RESERVED else file_format(target)
    if chosen and chosen in formats and (_is_text(chosen) or not target.compression):
        return writer_for(staged)
    names = ", ".join(name for one in formats for name in one.extensions or [".conll"])
    packing = " Text can be compressed as .gz or .zst." * any(map(_is_text, formats))
    raise InputError("this output cannot have that extension.", f"Use one of {names}.{packing}", file=target.label)


def writer_for(staged: Staged) -> FileWriter:
    """Return the writer of the format in which the file would be read."""
    module, name = _WRITERS.get(staged.target.extension, "conll:ConllWriter").split(":")
    writer: type[FileWriter] = getattr(importlib.import_module(f"{__name__}.{module}"), name)
    return writer(staged)


def _is_text(format: Format) -> bool:
    return not (format.typed or format.holds_arrays)
