"""PATH:lines, a sequence on each line, with white space between its tags."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from seqeval_cli.files.formats.columns import as_lists
from seqeval_cli.files.formats.conll.lines import split_lines
from seqeval_cli.files.formats.table import Table, skipping
from seqeval_cli.files.formats.text import MAX_LINE, line_blocks
from seqeval_cli.files.pieces import Piece, Wanted
from seqeval_cli.sequences import Sequences, offsets_of, runs

_SCHEMA = pa.schema({"lines": pa.list_(pa.string())})


class LinesTable(Table):
    @property
    def schema(self) -> pa.Schema:
        return _SCHEMA

    def batches(
        self, columns: Sequence[str], *, tags: Collection[str] = (), text: Collection[str] = (), skip: int = 0
    ) -> Iterator[pa.RecordBatch]:
        blocks = line_blocks(self.file, self.options.encoding, max(1, min(MAX_LINE // 2, self.options.batch_bytes)))
        return skipping(map(_batch, blocks), skip)

    def pieces(
        self, wanted: Sequence[Wanted], carry: bool = False, skip: int = 0, more: Iterable[Table] = ()
    ) -> Iterator[Piece]:
        for piece in super().pieces(wanted, False, skip):
            for column in list(piece.tokens.values())[:1]:
                numbers = np.repeat(np.arange(piece.count) + piece.first + 1, column.lengths)
                piece = replace(piece, lines=Sequences(numbers, column.offsets))
            yield piece


def _batch(block: bytes) -> pa.RecordBatch:
    lines = split_lines(block.translate(bytes.maketrans(b"\t\v\f", b"   ")))
    offsets = offsets_of(lines.counts)
    return pa.record_batch([as_lists(lines.strings(runs(lines.firsts, offsets)), offsets)], schema=_SCHEMA)
