"""Names that have moved, for the packages that still import them from here."""

from seqeval_cli.files.formats import ARCHIVES, TABLES, is_conll
from seqeval_cli.files.pieces import listed

__all__ = ["ARCHIVES", "TABLES", "is_conll", "listed"]
