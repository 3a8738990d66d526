"""Some of a table's rows, as a table: under --group-by, a sequence may run on into the next shard."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

from seqeval_cli.files.formats.table import Table


class ExcerptTable(Table):
    def __init__(self, whole: Table, start: int, stop: int) -> None:
        super().__init__(whole.file, whole.options)
        self._whole, self._start, self._stop = whole, start, stop
        self.rows, self.metadata = stop - start, whole.metadata

    @property
    def schema(self) -> Any:
        return self._whole.schema

    @property
    def unreadable(self) -> frozenset[str]:
        return self._whole.unreadable

    @property
    def columns(self) -> list[str]:
        return self._whole.columns

    def type_of(self, column: str, as_tags: bool = False) -> Any:
        return self._whole.type_of(column, as_tags)

    def batches(
        self, columns: Sequence[str], *, tags: Collection[str] = (), text: Collection[str] = (), skip: int = 0
    ) -> Iterator[Any]:
        left = self._stop - self._start - skip
        for batch in self._whole.batches(columns, tags=tags, text=text, skip=self._start + skip) if left > 0 else ():
            yield batch.slice(0, left)
            if (left := left - len(batch)) <= 0:
                return
