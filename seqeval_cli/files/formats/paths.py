"""A typed table with further columns, whose names have dots that lead into its objects."""

from collections.abc import Collection, Iterator, Sequence

import pyarrow as pa

from seqeval_cli.files.formats.columns import member
from seqeval_cli.files.formats.table import Table


class TableWithPaths(Table):
    def __init__(self, table: Table, paths: Sequence[str]) -> None:
        super().__init__(table.file, table.options)
        self._table, self.rows, self.metadata = table, table.rows, table.metadata
        self._schema = table.schema
        for path in paths:
            parent, *keys = path.split(".")
            objects = pa.nulls(0, table.type_of(parent) if table.columns.count(parent) == 1 else None)
            if (found := member(objects, keys)) is not None:
                self._schema = self._schema.append(pa.field(path, found.type))
        self.paths = self._schema.names[len(table.schema) :]

    @property
    def schema(self) -> pa.Schema:
        return self._schema

    def batches(
        self, columns: Sequence[str], *, tags: Collection[str] = (), text: Collection[str] = (), skip: int = 0
    ) -> Iterator[pa.RecordBatch]:
        steps = [column.split(".") if column in self.paths else [column] for column in columns]
        stored = list(dict.fromkeys(parent for parent, *_ in steps))
        for batch in self._table.batches(stored, tags=tags, text=text, skip=skip):
            yield pa.record_batch([member(batch[parent], keys) for parent, *keys in steps], list(columns))
