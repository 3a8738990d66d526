"""Some of a table's rows, as a table."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any

import pyarrow as pa

from seqeval_cli.files.pieces import ReadOptions
from seqeval_cli.files.storage import Excerpt, File


class Table(ABC):
    """A file of rows, of which only the header has been read."""

    rows: int | None = None  # None where only reading would tell
    metadata: bytes | None = None  # Hugging Face's description of the columns

    def __init__(self, file: File, options: ReadOptions) -> None:
        self.file, self.options = file, options

    @property
    @abstractmethod
    def schema(self) -> Any: ...

    @property
    def columns(self) -> list[str]:
        """Those that the start of the file shows. `schema` has all, and may cost a pass over a text file."""
        return list(self.schema.names)

    @property
    def unreadable(self) -> frozenset[str]:
        """The columns that no one type can hold."""
        return frozenset()

    def type_of(self, column: str, as_tags: bool = False) -> Any:
        """A column's type, at least as far as its nesting goes."""
        return self.schema.field(column).type

    @abstractmethod
    def batches(
        self, columns: Sequence[str], *, tags: Collection[str] = (), text: Collection[str] = (), skip: int = 0
    ) -> Iterator[Any]:
        """These columns, in this order, from row `skip`, as record batches of about `batch_bytes`, none empty.

        Strings among `tags` may come as dictionaries. A format without types leaves `tags` and `text` as strings.
        """


def skipping(batches: Iterable[Any], rows: int) -> Iterator[Any]:
    for batch in batches:
        if rows < len(batch):
            yield batch.slice(rows) if rows else batch
        rows = max(0, rows - len(batch))


def joined(batches: Sequence[Any]) -> Any:
    return batches[0] if len(batches) == 1 else pa.concat_batches(batches)


def evened(batches: Iterable[Any], size: int) -> Iterator[Any]:
    """Join small batches and cut large ones, so that the cost of a batch does not depend on the file's writer."""
    small: list[Any] = []
    held = 0
    for batch in batches:
        if not len(batch):
            continue
        own = batch.get_total_buffer_size()
        if own > size // 4:
            own = batch.nbytes  # dearer, but not misled by buffers that are shared
        if small and (own > size // 4 or held + own > size):
            yield joined(small)
            small, held = [], 0
        if own <= size // 4:
            small.append(batch)
            held += own
        elif own <= 2 * size:
            yield batch
        else:
            step = max(1, len(batch) * size // own)
            yield from (batch.slice(start, step) for start in range(0, len(batch), step))
    if small:
        yield joined(small)


class ExcerptTable(Table):
    def __init__(self, whole: Table, excerpt: Excerpt) -> None:
        super().__init__(excerpt, whole.options)
        self._whole, self._start, self._stop = whole, excerpt.start, excerpt.stop
        self.rows, self.metadata = excerpt.stop - excerpt.start, whole.metadata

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
