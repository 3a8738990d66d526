"""A name that has moved, for the package that still imports it from here."""

from seqeval_cli.files.formats.table import sequence_keys

__all__ = ["sequence_keys"]
