"""What a table says of its columns before its rows are read."""

from abc import ABC, abstractmethod
from collections.abc import Collection
from typing import Any

from seqeval_cli.files.formats.cells import holds_spans
from seqeval_cli.files.pieces import ReadOptions
from seqeval_cli.files.storage import File


class Header(ABC):
    rows: int | None = None  # None where only reading would tell
    metadata: bytes | None = None  # Hugging Face's description of the columns
    keys: Collection[str] = ()  # the names of the columns that an option reads as ids or groups
    carrying: bool = False  # the output keeps what is not read, and so a span's other keys too

    def __init__(self, file: File, options: ReadOptions) -> None:
        self.file, self.options = file, options

    @property
    @abstractmethod
    def schema(self) -> Any: ...

    @property
    def columns(self) -> list[str]:
        """Those that the start of the file shows. `schema` has all, and may cost a pass over a text file."""
        return list(self.schema.names)

    def is_key(self, column: str) -> bool:
        """Tell whether a column holds ids or groups, which a format without types must leave as they are written."""
        return column.strip().lower() in {key.strip().lower() for key in ("id", *self.keys, *self.options.group_by)}

    def look_further(self) -> bool:
        """Whether there was more of the file in which to find `columns`."""
        return False

    @property
    def unreadable(self) -> frozenset[str]:
        """The columns that no one type can hold."""
        return frozenset()

    def type_of(self, column: str, as_tags: bool = False) -> Any:
        """A column's type, at least as far as its nesting goes."""
        return self.schema.field(column).type

    def holds_spans(self, column: str) -> bool:
        """Whether it can hold nothing else."""
        return holds_spans(self.type_of(column, True))
