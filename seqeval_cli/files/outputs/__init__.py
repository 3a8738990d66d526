"""Writers of rows, chosen by extension."""

from seqeval_cli.errors import Trouble
from seqeval_cli.files.extensions import ARCHIVES, TABLES
from seqeval_cli.files.outputs.rows import Writer
from seqeval_cli.files.outputs.staging import Staged

ARRAY_OR_TABLE = (".npy", *TABLES)
CONLL = "CoNLL"  # any extension that means nothing else
_UNWRITTEN = (".pt", ".pth", ".pkl", ".pdparams", ".md", ".html", ".xlsx")


def format_of(extension: str) -> str:
    return extension if extension in ARRAY_OR_TABLE + ARCHIVES + _UNWRITTEN else CONLL


def open_writer(staged: Staged, formats: tuple[str, ...]) -> Writer:
    """A writer for the staged file, whose extension must name one of `formats`."""
    target = staged.target
    chosen = format_of(target.extension)
    if chosen not in formats or (target.compression and chosen not in (".jsonl", ".json", ".csv", CONLL)):
        known = ", ".join(".conll" if name == CONLL else name for name in formats)
        raise Trouble("this output cannot have that extension.", f"Use one of {known}.", file=target.label)
    if chosen == ".npy":
        from seqeval_cli.files.outputs.arrays import NpyWriter

        return NpyWriter(staged)
    if chosen in ARCHIVES:
        from seqeval_cli.files.outputs.arrays import ArchiveWriter

        return ArchiveWriter(staged)
    if chosen == CONLL:
        from seqeval_cli.files.outputs.tables import ConllWriter

        return ConllWriter(staged)
    from seqeval_cli.files.outputs.tables import WRITERS

    return WRITERS[chosen](staged)
