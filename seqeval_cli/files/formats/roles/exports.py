"""What the columns of a table say of the tool that wrote it: Label Studio, or one whose format is not read."""

import pyarrow as pa

from seqeval_cli.errors import InputError, option
from seqeval_cli.files.formats import BIOC
from seqeval_cli.files.formats.columns import is_number, nesting
from seqeval_cli.files.formats.schema import Header
from seqeval_cli.files.formats.spans.forms import are_annotations
from seqeval_cli.files.pieces import Kind


def lists_annotations(table: Header, column: str) -> bool:
    """Tell whether a column is the annotations or the predictions of Label Studio's tasks."""
    if column not in ("annotations", "predictions") or not {"data", column} <= set(table.columns):
        return False
    kind = table.rough_type(column)
    blank = pa.types.is_null(nesting(kind)[1])
    return are_annotations(kind) or (blank and bool(pa.types.is_struct(table.rough_type("data"))))


def exported_column(table: Header, kind: Kind) -> str | None:
    """Name the column in which Label Studio has gold or predictions, if it wrote the table. Refuse other tools'."""
    label, columns = table.file.label, set(table.columns)
    if {"documents", "source"} <= columns or {"passages", "infons"} <= columns:
        raise InputError(*BIOC, file=label)
    if {"sentences", "ner"} <= columns and nesting(table.rough_type("ner"))[0] == 3:
        raise InputError(
            "seems to be in DyGIE's format, whose 'ner' has a list for each sentence. That is not a list of spans.",
            "Write a row for each document, with its sentences joined as 'tokens' and its lists joined as 'spans'. "
            f"Read them with {option('offsets', 'tokens-inclusive')}.",
            file=label,
        )
    if kind is Kind.GOLD:
        return "annotations" if lists_annotations(table, "annotations") else None
    depth, element = nesting(table.rough_type("predictions") if "predictions" in columns else pa.null())
    if depth == 1 and is_number(element) and lists_annotations(table, "annotations"):
        message = "is Label Studio's export, but its 'predictions' are only their ids."
        raise InputError(message, "Export the tasks with the predictions themselves.", file=label)
    return "predictions" if lists_annotations(table, "predictions") else None
