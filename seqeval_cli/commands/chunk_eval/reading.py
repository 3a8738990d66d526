"""From a batch's tags and spans to its sides: the chunks that count, all on one axis."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from seqeval_cli.chunks.from_tags import Chunks, tally
from seqeval_cli.chunks.sides import Side
from seqeval_cli.commands.chunk_eval.options import ChunkEvalOptions
from seqeval_cli.errors import InputError
from seqeval_cli.inputs.batch import Batch
from seqeval_cli.lazy import lazy
from seqeval_cli.sequences import Array, Indices, Sequences, SpanLists, first_of, offsets_of

if TYPE_CHECKING:
    from seqeval_cli.chunks.text import Frame, Placed, Tagged


def tags_of(batch: Batch, role: str, arrays: Any) -> Sequences:
    column = batch.columns[role]
    ids = np.ascontiguousarray(column.values, np.int16)  # they are below MAX_TAGS
    return Sequences(arrays.asarray(ids), column.offsets, column.names)


def _tagged_sides(batch: Batch, options: ChunkEvalOptions, arrays: Any) -> dict[str, Side]:
    """Where several sides have a tag that cannot be read, the earliest is reported."""
    sides, errors = {}, []
    for role in batch.columns:
        try:
            sides[role] = options.rules.read(tags_of(batch, role, arrays), role)
        except InputError as error:
            errors.append(error)
    if errors:
        raise min(errors, key=lambda one: (one.sequence or 0, one.token or 0, one.role != "gold"))
    return sides


class Sides:
    """Tags on the same tokens stay on their device. Anything else is placed in its text, on the host."""

    def __init__(self, batch: Batch, options: ChunkEvalOptions, arrays: Any = np) -> None:
        self._batch, self._options = batch, options
        self.framed = bool(batch.spans or options.align)
        arrays = np if self.framed else arrays
        self._tagged = _tagged_sides(batch, options, arrays)
        self._read = self._placed_sides() if self.framed else self._tagged
        self.located = all(side.placed is None or side.placed.starts is not None for side in self._read.values())

    @lazy
    def kept(self) -> dict[str, Side]:
        """By role, those that --threshold leaves."""
        least = self._options.threshold
        return {
            role: side if least is None or role == "gold" else side.only(scores_of(side, role, "--threshold") >= least)
            for role, side in self._read.items()
        }

    @lazy
    def matchable(self) -> dict[str, Side]:
        """As --match compares them."""
        rules = self._options.rules
        if rules.by_strings:
            return self._as_strings(self.kept, distinct=rules.match == "distinct")
        for role, spans in self._batch.spans.items():
            if not spans.spans.located:
                hint = "Compare the strings, with --match text or --match distinct."
                raise InputError("holds strings without offsets, which have no boundaries to match.", hint, role=role)
            if rules.match == "token":
                hint = "For spans, --match overlap or --match partial gives credit for a part."
                raise InputError("holds spans, and --match token is for tags.", hint, role=role)
        return self.kept

    @lazy
    def exact(self) -> dict[str, Side]:
        """On the host, for exact matching: by their boundaries, or by their strings if some have none."""
        return self._exactly(self.kept)

    @property
    def unthresholded(self) -> dict[str, Side]:
        return self.exact if self._options.threshold is None else self._exactly(self._read)

    def _exactly(self, sides: dict[str, Side]) -> dict[str, Side]:
        return {role: side.on_host() for role, side in sides.items()} if self.located else self._as_strings(sides)

    def _as_strings(self, sides: dict[str, Side], *, distinct: bool = False) -> dict[str, Side]:
        from seqeval_cli.chunks.match_text import as_strings

        placed = {role: replace(side, placed=self.placed(side)) for role, side in sides.items()}
        return as_strings(self.frame, placed, distinct=distinct)

    def placed(self, side: Side, which: Indices | None = None) -> "Placed":
        """Its chunks, or some of them, as the frame takes them."""
        from seqeval_cli.chunks.text import Placed

        if side.placed is not None:
            return side.placed if which is None else side.placed[which]
        chunks = side.chunks.on_host() if which is None else side.chunks.on_host()[which]
        return Placed(chunks.starts, chunks.ends, chunks.types, chunks.sequences(side.offsets))

    @lazy
    def frame(self) -> "Frame":
        from seqeval_cli.chunks.text import Text, frame_of

        batch, options = self._batch, self._options
        text = Text(len(batch), batch.text, batch.tokens, batch.offsets if batch.has_tokens else None)
        if not self.framed:
            return replace(frame_of({}, text), types=self._tagged["gold"].types)
        roles = sorted(batch.plan.kinds, key=lambda role: role != "gold")
        sides = {role: self._spans(role) if role in batch.spans else self._tags(role) for role in roles}
        return frame_of(sides, text, units=options.units, snap=options.snap, first=batch.first)

    def _spans(self, role: str) -> SpanLists:
        batch, spans = self._batch, self._batch.spans[role]
        unit = spans.unit or self._options.units.get(role) or "chars"
        if unit != "chars" and spans.spans.located and (own := batch.tokens_of(role)) is not None:
            ours, theirs = np.diff(batch.offsets), np.diff(own.offsets.to_numpy())
            if (other := (ours != theirs) & (spans.lengths > 0)).any():
                at = first_of(other)
                message = f"The spans count {theirs[at]} tokens of their own, but the other side has {ours[at]}."
                raise InputError(message, "Spans on other tokens need offsets in characters.", role=role, sequence=at)
        return replace(spans, spans=spans.spans.renamed(self._options.rules.renamed(spans.spans.names)))

    def _tags(self, role: str) -> "SpanLists | Tagged":
        from seqeval_cli.chunks.text import Tagged

        side, tokens, shift = self._tagged[role], None, np.zeros(1, np.int64)
        if self._options.align:
            if (tokens := self._batch.tokens_of(role)) is None:
                message = "--align text needs the tokens beside the tags, and here there are none."
                raise InputError(message, "Add a column of tokens.", role=role)
            if self._batch.missing[role]:
                tokens, shift = self._with_golds_tokens(tokens, side)
        return Tagged(side.chunks.starts + shift, side.chunks.ends + shift, side.chunks.types, side.types, tokens)

    def _with_golds_tokens(self, tokens: Any, side: Side) -> tuple[Any, Indices]:
        """The tokens, with gold's where a prediction is missing, and how far that moves each chunk."""
        import pyarrow.compute as pc

        lengths = np.diff(side.offsets)
        offsets = offsets_of(np.where(lengths, lengths, np.diff(self._batch.offsets)))
        filled = pc.if_else(lengths > 0, tokens, self._batch.tokens.cast(tokens.type))
        return filled, (offsets - side.offsets)[side.chunks.sequences(side.offsets)]

    def _placed_sides(self) -> dict[str, Side]:
        batch, frame, sides = self._batch, self.frame, {}
        counted = np.array([self._options.rules.keeps(name) for name in frame.types], bool)
        tokens, none = batch.offsets if batch.has_tokens else None, np.zeros(0, np.int64)
        for role, placed in frame.sides.items():
            placed = placed if counted.all() else placed[counted[placed.types]]
            # Strings without offsets get their positions from `as_strings`.
            starts, ends = (placed.sequences if one is None else one for one in (placed.starts, placed.ends))
            chunks, tags = Chunks(starts, ends, placed.types, nested=True), None
            if (tagged := self._tagged.get(role)) is not None:
                seen, dropped = tagged.seen, tagged.dropped
                tags = tagged.tags if not self._options.align or batch.tokens_of(role).equals(batch.tokens) else None
            else:
                spans = batch.spans[role].spans
                seen, dropped = frozenset(spans.names[at] for at in tally(spans.types, len(spans.names))), none
            sides[role] = Side(frame.offsets, frame.types, chunks, seen, dropped, tokens, tags, placed)
        return sides


def scores_of(side: Side, role: str, option: str) -> Array:
    """A score for every chunk, which `option` cannot do without."""
    placed, hint = side.placed, "Give spans with a score, such as the table that crf-decode --chunks writes."
    if placed is None or (placed.scores is None and len(placed)):
        raise InputError(f"has no scores, which {option} needs.", hint, role=role)
    scores = np.zeros(0) if placed.scores is None else placed.scores
    if (unknown := np.isnan(scores)).any():
        sequence = int(placed.sequences[first_of(unknown)])
        message = f"A span has no score that is a number, which {option} needs."
        raise InputError(message, "Write it with a decimal point, as in 0.9.", role=role, sequence=sequence)
    return scores
