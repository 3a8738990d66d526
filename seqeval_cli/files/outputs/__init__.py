"""Writing results: `targets` says where rows go, a writer gives them a format, and `staging` makes the file appear.

The writers are in `arrays`, `tables` and `conll`, and are chosen here, by extension.
"""

import importlib

from seqeval_cli.errors import InputError
from seqeval_cli.files.formats import TABLES, is_conll
from seqeval_cli.files.outputs.rows import FileWriter, Writer
from seqeval_cli.files.outputs.staging import Staged
from seqeval_cli.files.storage import File

ARRAY_OR_TABLE = (".npy", *TABLES)
CONLL = "CoNLL"  # any extension that means nothing else
_TEXT = (".jsonl", ".json", ".csv", CONLL)
# Other programs take these for something that CoNLL text is not.
_FOREIGN = {
    *(".xz", ".lzma", ".bz2", ".lz4", ".br", ".z", ".zstd", ".gzip", ".gz", ".zst", ".zip", ".7z", ".tar", ".tgz"),
    *(".pq", ".parq", ".ipc", ".arrows", ".ndjson", ".orc", ".avro", ".h5", ".hdf5", ".mat", ".joblib", ".spacy"),
    *(".xls", ".xlsx", ".ods", ".db", ".sqlite", ".md", ".html", ".htm", ".xml", ".yaml", ".yml", ".pdf"),
}

# By format: the module, which is imported when it is needed, and the class.
_WRITERS = {
    ".npy": ("arrays", "NpyWriter"),
    ".npz": ("arrays", "NpzWriter"),
    ".safetensors": ("arrays", "SafetensorsWriter"),
    ".parquet": ("tables", "ParquetWriter"),
    ".arrow": ("tables", "ArrowWriter"),
    ".feather": ("tables", "ArrowWriter"),
    ".jsonl": ("tables", "JsonLinesWriter"),
    ".json": ("tables", "JsonWriter"),
    ".csv": ("tables", "CsvWriter"),
    CONLL: ("conll", "ConllWriter"),
}


def format_of(extension: str) -> str:
    """CoNLL only where our own readers would take the file for that."""
    try:
        return CONLL if extension not in _FOREIGN and is_conll(File("", f"file{extension}")) else extension
    except InputError:  # a pickle's
        return extension


def open_writer(staged: Staged, formats: tuple[str, ...]) -> Writer:
    """A writer for the staged file, whose extension must name one of `formats`."""
    target = staged.target
    chosen = format_of(target.extension)
    if chosen not in formats or (target.compression and chosen not in _TEXT):
        known = ", ".join(".conll" if name == CONLL else name for name in formats)
        packing = " Text can be compressed as .gz or .zst." * bool({*_TEXT} & {*formats})
        raise InputError("this output cannot have that extension.", f"Use one of {known}.{packing}", file=target.label)
    module, name = _WRITERS[chosen]
    writer: type[FileWriter] = getattr(importlib.import_module(f"{__name__}.{module}"), name)
    return writer(staged)
