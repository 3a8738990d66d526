"""A CoNLL file seen as a table: a row per sequence, and a list of strings for each column."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

import pyarrow as pa

from seqeval_cli.errors import Trouble
from seqeval_cli.files.columns import as_lists
from seqeval_cli.files.conll.layout import read_layout
from seqeval_cli.files.conll.reader import token_batches
from seqeval_cli.files.grouping import whole_sequences
from seqeval_cli.files.pieces import ReadOptions
from seqeval_cli.files.storage import File
from seqeval_cli.files.table import Table, skipping


class ConllTable(Table):
    """Columns are named by the header, or else by their numbers from 1."""

    def __init__(self, file: File, options: ReadOptions) -> None:
        super().__init__(file, options)
        self._layout = layout = read_layout(file, options)
        self._names = [] if layout is None else layout.header or [str(column + 1) for column in range(layout.width)]

    @property
    def schema(self) -> Any:
        return pa.schema([(name, pa.list_(pa.string())) for name in self._names])

    def batches(
        self, columns: Sequence[str], *, tags: Collection[str] = (), text: Collection[str] = (), skip: int = 0
    ) -> Iterator[Any]:
        return skipping(self._batches(columns), skip)

    def _batches(self, columns: Sequence[str]) -> Iterator[Any]:
        if self._layout is None:
            return
        numbers = [self._names.index(column) for column in columns]
        tokens = token_batches(self.file, self.options, self._layout, (), numbers)
        try:
            for batch, offsets in whole_sequences(tokens, self.options.batch_bytes):
                lists = [as_lists(batch[f"string {number}"], offsets) for number in numbers]
                yield pa.RecordBatch.from_arrays(lists, list(columns))
        except Trouble as trouble:
            trouble.file = self.file.label
            raise
