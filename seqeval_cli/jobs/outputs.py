"""Where a job's rows go: a file, a folder with a file for each shard, or memory."""

from collections.abc import Mapping
from itertools import pairwise
from typing import Any

import numpy as np

from seqeval_cli.files.formats import TABLES
from seqeval_cli.files.writers import CONLL, format_of
from seqeval_cli.files.writers.rows import Rows, Writer
from seqeval_cli.jobs.folders import Folder
from seqeval_cli.sequences import Sequences

Outputs = Mapping[str, Writer | Folder]


class Collected(Writer):
    """An output that is kept in memory, to be printed or returned."""

    def __init__(self) -> None:
        self.batches: list[Rows] = []

    def write(self, rows: Rows) -> None:
        self.batches.append(rows)

    def columns(self) -> dict[str, list[Any]]:
        """As Python lists, with tags by name."""
        columns: dict[str, list[Any]] = {}
        count = 0
        for rows in self.batches:
            own = {name: _as_list(column) for name, column in rows.columns.items()}
            carried = {} if rows.carried is None else rows.carried.to_pydict()
            for name, values in (carried | own).items():
                columns.setdefault(name, [None] * count).extend(values)
            count += len(next(iter(own.values())))
            for values in columns.values():  # a column that only some shards have
                values.extend([None] * (count - len(values)))
        return columns

    def records(self) -> list[dict[str, Any]]:
        columns = self.columns()
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _as_list(column: Any) -> list[Any]:
    if not isinstance(column, Sequences):
        return list(column.tolist())
    values = (column.values if column.names is None else np.array(column.names, object)[column.values]).tolist()
    offsets = column.offsets.tolist()
    return [values[start:stop] for start, stop in pairwise(offsets)]


def listed_rows(outputs: Outputs) -> list[dict[str, Any]] | None:
    """What --per-sequence adds to a result."""
    rows = outputs.get("rows")
    return rows.records() if isinstance(rows, Collected) else None


def _formats(output: Writer | Folder) -> tuple[str, ...]:
    if isinstance(output, Folder):
        return output.formats
    return TABLES if output.staged is None else (format_of(output.staged.target.extension),)


def wants_tables(outputs: Outputs, besides: str = "") -> bool:
    """Whether the input's other columns have anywhere to go."""
    return any(one in TABLES for name, output in outputs.items() if name != besides for one in _formats(output))


def wants_text(outputs: Outputs) -> bool:
    return any(CONLL in _formats(output) for output in outputs.values())
