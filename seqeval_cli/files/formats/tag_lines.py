"""PATH:lines, a sequence on each line, with white space between its tags, or as a reply for --parse."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from seqeval_cli.files.formats.columns import Place, as_lists
from seqeval_cli.files.formats.conll.lines import split_lines
from seqeval_cli.files.formats.table import Table, skipping
from seqeval_cli.files.formats.text import MAX_LINE, line_blocks, open_text, refuse_binary
from seqeval_cli.files.pieces import TAGS, Holding, Piece, Wanted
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

    def holding(self, wanted: Sequence[Wanted]) -> dict[str, Holding] | None:
        return {one.role: Holding.SPANS if one.parse else Holding.TAGS for one in wanted if one.kind in TAGS}

    def count_sequences(self, more: Sequence[Table] = ()) -> int:
        return sum(map(len, self._lines()))

    def _lines(self) -> Iterator[list[str]]:
        """Read whole lines of any length, about a batch at a time."""
        with open_text(self.file, self.options.encoding) as stream:
            while lines := stream.readlines(self.options.batch_bytes):
                refuse_binary(self.file, lines[0])
                yield lines

    def _replies(self, wanted: Sequence[Wanted], carry: bool, skip: int) -> Iterator[Piece]:
        from seqeval_cli.files.formats.replies import decode_replies

        first = 0
        for lines in self._lines():
            if first + len(lines) > skip:
                cells, place = pa.array([line.removesuffix("\n") for line in lines]), Place(None, first)
                spans = {
                    one.role: decode_replies(cells, one.parse, place, self.options.style_of(one), carry)
                    for one in wanted
                    if one.parse
                }
                yield Piece(self.file.label, first, len(lines), {}, spans=spans)
            first += len(lines)

    def pieces(
        self, wanted: Sequence[Wanted], carry: bool = False, skip: int = 0, more: Iterable[Table] = ()
    ) -> Iterator[Piece]:
        if any(one.parse for one in wanted):
            yield from self._replies(wanted, carry, skip)
            return
        for piece in super().pieces(wanted, False, skip):
            for column in list(piece.tokens.values())[:1]:
                numbers = np.repeat(np.arange(piece.count) + piece.first + 1, column.lengths)
                piece = replace(piece, lines=Sequences(numbers, column.offsets))
            yield piece


def _batch(block: bytes) -> pa.RecordBatch:
    lines = split_lines(block.translate(bytes.maketrans(b"\t\v\f", b"   ")))
    offsets = offsets_of(lines.counts)
    return pa.record_batch([as_lists(lines.strings(runs(lines.firsts, offsets)), offsets)], schema=_SCHEMA)
