"""What validate and convert share: reading one column of tags or of spans."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

from seqeval_cli.chunks.schemes import paddle_names
from seqeval_cli.chunks.text import Text
from seqeval_cli.chunks.text.frame import Frame
from seqeval_cli.chunks.text.placing import frame_of
from seqeval_cli.commands.request import Result, TagRequest, span_style
from seqeval_cli.errors import option
from seqeval_cli.files.formats import file_format
from seqeval_cli.files.pieces import REPLY_NAMES, USUAL_NAMES, Kind
from seqeval_cli.files.sources import Source
from seqeval_cli.inputs import Input, Inputs
from seqeval_cli.inputs.batch import Batch
from seqeval_cli.options.chunks import ChunkOptions
from seqeval_cli.sequences import Indices, SpanLists, Spans

if TYPE_CHECKING:
    from seqeval_cli.commands.replies import ReplyFailures

ROLE = "gold"  # the column is found as gold is


class CorpusRequest(ChunkOptions, TagRequest[Result]):
    @property
    def prefixed(self) -> bool:
        return self.scheme not in ("plain", "token")

    def is_predicted(self, source: Source) -> bool:
        """Tell whether the source is a model's, whose failures are counted. Those of gold are errors."""
        named_so = (source.name or "").strip().lower() in (*USUAL_NAMES[Kind.PRED], *REPLY_NAMES)
        return bool(self.locate or (self.parse and named_so))

    def inputs(self, source: Source) -> Inputs:
        count, reading = self.num_chunk_types, self.reading
        names = self.tag_names if count is None else paddle_names(self.scheme, count)
        options = replace(
            reading.options,
            prefixed=self.prefixed,
            style=span_style(self.key, self.type_first)._replace(predicted=self.is_predicted(source)),
            forms=((ROLE, self.parse),),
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
        return frame_of(
            {ROLE: side},
            text,
            units=units,
            snap=self.snap,
            numbers=batch.numbers,
            in_characters=in_characters,
            locate={ROLE: self.locate},
            ignore_case=self.ignore_case,
        )

    def with_places(self, batch: Batch, frame: Frame, chunks: Spans) -> tuple[Spans, dict[str, int]]:
        """Leave out a model's chunks that have no place. Count them, and the replies that failed."""
        if not (self.parse or self.locate) or ROLE not in batch.spans:
            return chunks, {}
        from seqeval_cli.chunks.text.locating import require_places
        from seqeval_cli.commands.replies import count_replies

        require_places(frame, ROLE, gold=not (self.locate or batch.plan.inputs.reading.options.style.predicted))
        sums = {name: int(own.sum()) for name, own in count_replies(batch.spans[ROLE], frame.text).items()}
        placeless, absent = frame.placeless(chunks), chunks.take(frame.absent(chunks))
        if frame.has_text:
            sums["absent"] = int(placeless.sum()) if chunks.located else len(absent)
            sums["in another case"] = len(absent) - int(frame.absent(absent, ignore_case=True).sum())
        return chunks.take(~placeless), sums

    def judge_strings(self, sums: Mapping[str, int], source: Source) -> None:
        """Judge the sums of `with_places` over a whole source."""
        if sums:
            from seqeval_cli.commands.replies import judge_replies, warn_of_case

            judge_replies(sums, str(source), option("parse", self.parse))
            warn_of_case(sums.get("absent", 0), sums.get("in another case", 0), str(source))

    def string_keys(self, sums: Mapping[str, int]) -> "tuple[int | None, ReplyFailures | None]":
        """Give a result's `absent` and `replies`."""
        if not self.parse:
            return sums.get("absent"), None
        from seqeval_cli.commands.replies import ReplyFailures

        return sums.get("absent"), ReplyFailures.of(sums)


def reads_lines(source: Source) -> bool:
    """Whether it is CoNLL throughout."""
    return source.values is None and all(file_format(shard.file).has_lines for shard in source.shards)


def lines_of(batch: Batch, positions: Indices) -> Indices | None:
    """The lines on which these tokens stand, in CoNLL."""
    selection = batch.selections[ROLE]
    if selection.piece.lines is None:
        return None
    return selection.piece.lines.values[positions if selection.kept is None else selection.kept[positions]]
