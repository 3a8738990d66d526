"""Writing results: `targets` says where rows go, a writer gives them a format, and `staging` makes the file appear.

The writers are in `arrays`, `tables` and `conll`, and are chosen here, by extension.
"""

import importlib

from seqeval_cli.errors import Trouble
from seqeval_cli.files.formats import TABLES
from seqeval_cli.files.outputs.rows import FileWriter, Writer
from seqeval_cli.files.outputs.staging import Staged

ARRAY_OR_TABLE = (".npy", *TABLES)
CONLL = "CoNLL"  # any extension that means nothing else
_UNWRITTEN = (".pt", ".pth", ".pkl", ".pdparams", ".md", ".html", ".xlsx")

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
    return extension if extension in _WRITERS or extension in _UNWRITTEN else CONLL


def open_writer(staged: Staged, formats: tuple[str, ...]) -> Writer:
    """A writer for the staged file, whose extension must name one of `formats`."""
    target = staged.target
    chosen = format_of(target.extension)
    if chosen not in formats or (target.compression and chosen not in (".jsonl", ".json", ".csv", CONLL)):
        known = ", ".join(".conll" if name == CONLL else name for name in formats)
        raise Trouble("this output cannot have that extension.", f"Use one of {known}.", file=target.label)
    module, name = _WRITERS[chosen]
    writer: type[FileWriter] = getattr(importlib.import_module(f"{__name__}.{module}"), name)
    return writer(staged)
