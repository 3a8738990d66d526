"""What a job hands to a writer, batch by batch, and what a writer is."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self, TypeAlias

import numpy as np

from seqeval_cli.files.formats import Format, file_format
from seqeval_cli.files.outputs.staging import Staged
from seqeval_cli.files.pieces import ReadOptions, Wanted
from seqeval_cli.files.storage import File
from seqeval_cli.sequences import IGNORED_ID, Array, Indices, Sequences

if TYPE_CHECKING:
    import pyarrow as pa

OutputColumn: TypeAlias = "Sequences | Array | pa.Array"


@dataclass(frozen=True, eq=False)
class Positions:
    """Where a batch's tokens lay in the input, before padding and ignored positions were removed."""

    size: int  # positions in the input
    kept: Indices | None = None  # None: all of them
    steps: int | None = None  # the row length of a padded input
    steps_first: bool = False  # which was stored as [steps, sequences, ...]

    def restore(self, values: Array, sequences: int) -> Array:
        if self.kept is not None:
            fill = IGNORED_ID if values.dtype.kind == "i" else 0
            restored = np.full((self.size, *values.shape[1:]), fill, values.dtype)
            restored[self.kept] = values
            values = restored
        return values if self.steps is None else values.reshape(sequences, self.steps, *values.shape[1:])


@dataclass(frozen=True, eq=False)
class Edits:
    """The tags that change in a stretch of a file, and how its column was read."""

    file: File
    wanted: Wanted
    options: ReadOptions
    through: int  # the stretch's last line
    changes: "pa.Table"  # in the file's order: `line`, `token` within its sequence, the `old` and `new` tag


@dataclass(frozen=True, eq=False)
class Rows:
    """Columns of one length. Each is an `OutputColumn`, and tags are written by name."""

    columns: dict[str, Any]
    primary: str | None = None  # the column that a .npy holds
    carried: "pa.Table | None" = None  # the input's other columns
    positions: Positions | None = None
    tokens: "pa.ListArray | None" = None  # for CoNLL
    edits: Edits | None = None  # in place of columns, for CoNLL that is copied
    in_place: bool = False  # a column that replaces a carried one stands where that did, and not last
    further: "Iterable[Rows]" = ()  # the rest of a batch's rows, made as they are written, where all would not fit

    @property
    def steps_first(self) -> bool:
        """Whether the arrays of all batches, once end to end, must have their first two axes swapped."""
        per_token = isinstance(self.columns.get(self.primary or ""), Sequences)
        return per_token and self.positions is not None and self.positions.steps_first

    def array(self) -> Array:
        """Return the primary column, shaped as the input was."""
        column = self.columns[self.primary or ""]
        if not isinstance(column, Sequences):
            return np.asarray(column)
        values = column.values.astype(np.int64, copy=False) if column.values.dtype.kind == "i" else column.values
        return self.positions.restore(values, len(column)) if self.positions else values


class Writer:
    """Takes an output's rows in order."""

    staged: Staged | None = None  # the file, where there is one
    format: Format | None = None  # of that file

    def write(self, rows: Rows) -> None:
        raise NotImplementedError

    def close(self) -> None:
        """Finish the output."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """Let go of the file, finished or not."""


class FileWriter(Writer):
    """Writes one format to a staged file, which its owner commits."""

    staged: Staged

    def __init__(self, staged: Staged) -> None:
        self.staged, self.format = staged, file_format(staged.target)
