"""What validate and convert share: reading one column of tags or of spans."""

from dataclasses import replace

from seqeval_cli.chunks.frame import Frame
from seqeval_cli.chunks.placing import frame_of
from seqeval_cli.chunks.schemes import paddle_names
from seqeval_cli.chunks.text import Text
from seqeval_cli.commands.request import Result, TagRequest, span_style
from seqeval_cli.files.formats import file_format
from seqeval_cli.files.pieces import Kind
from seqeval_cli.files.sources import Source
from seqeval_cli.inputs import Input, Inputs
from seqeval_cli.inputs.batch import Batch
from seqeval_cli.options.chunks import ChunkOptions
from seqeval_cli.sequences import Indices, SpanLists, Spans

ROLE = "gold"  # the column is found as gold is


class CorpusRequest(ChunkOptions, TagRequest[Result]):
    @property
    def prefixed(self) -> bool:
        return self.scheme not in ("plain", "token")

    def inputs(self, source: Source) -> Inputs:
        count, reading = self.num_chunk_types, self.reading
        names = self.tag_names if count is None else paddle_names(self.scheme, count)
        options = replace(
            reading.options,
            prefixed=self.prefixed,
            style=span_style(self.key, self.type_first),
            strings=bool(self.locate),
            without_offsets=(ROLE,) if self.offsets == "none" else (),
            text_column=self.text_column,
        )
        return Inputs(
            (Input(ROLE, Kind.GOLD, source, names),),
            replace(reading, options=options),
            tokens=True,
            named=True,
            spans=True,
            apart=True,
            tokens_source=self.tokens,
            text_source=self.text_source,
        )

    def frame(self, batch: Batch, side: SpanLists | Spans, *, in_characters: bool = False) -> Frame:
        text = Text(len(batch), batch.text, batch.tokens, batch.offsets if batch.has_tokens else None)
        units = {ROLE: self.offsets}
        return frame_of({ROLE: side}, text, units=units, snap=self.snap, first=batch.first, in_characters=in_characters)


def reads_lines(source: Source) -> bool:
    """Whether it is CoNLL throughout."""
    return source.values is None and all(file_format(shard.file).has_lines for shard in source.shards)


def lines_of(batch: Batch, positions: Indices) -> Indices | None:
    """The lines on which these tokens stand, in CoNLL."""
    selection = batch.selections[ROLE]
    if selection.piece.lines is None:
        return None
    return selection.piece.lines.values[positions if selection.kept is None else selection.kept[positions]]
