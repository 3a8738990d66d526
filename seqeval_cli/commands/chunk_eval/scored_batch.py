"""One batch under chunk-eval: its sides, all on one axis."""

from dataclasses import dataclass, field, replace
from types import ModuleType
from typing import TYPE_CHECKING

import numpy as np

from seqeval_cli.chunks.counts import Matched
from seqeval_cli.chunks.matching import Pairs, compared, equal
from seqeval_cli.chunks.rules import Rules, Side, types_in
from seqeval_cli.commands.chunk_eval.options import ChunkEvalSettings
from seqeval_cli.errors import InputError, option, worded
from seqeval_cli.files.outputs.rows import Rows
from seqeval_cli.inputs.batch import Batch
from seqeval_cli.lazy import lazy
from seqeval_cli.sequences import Array, Indices, Sequences, SpanLists, Spans, first_of, offsets_of, owners

if TYPE_CHECKING:
    import pyarrow as pa

    from seqeval_cli.chunks.cover import Cover
    from seqeval_cli.chunks.links import Links
    from seqeval_cli.chunks.mistakes import Mistakes
    from seqeval_cli.chunks.text.frame import Frame

NO_VALUE = "(null)"


@dataclass(eq=False)
class ScoredBatch:
    """What measures ask of one batch, each part made when it is first used. Sides are by role.

    Tags on the same tokens stay on their device. Anything else is placed in its text, on the host.
    """

    batch: Batch
    options: ChunkEvalSettings
    arrays: ModuleType = np  # the device's
    source: str | None = None  # named in the rows of listings, where several predictions share them
    trained: frozenset[str] = frozenset()  # the strings of --train, as `Frame.keys` gives them
    rows: dict[str, Rows] = field(default_factory=dict)  # of each listing, by its output's name

    @property
    def framed(self) -> bool:
        """Whether the sides must be placed in their text to be compared."""
        return bool(self.batch.spans or self.options.windows or self.options.align or self.options.compares_links)

    @lazy
    def bare(self) -> list[str]:
        """The sides that have strings without offsets. The plan settles that, so it is the same in each batch."""
        batch = self.batch
        unlocated = {role for stream in batch.plan.streams for role in stream.unlocated}
        for role, lists in batch.spans.items():
            bare = not lists.spans.located or (role == "gold" and lists.spans.bare.any())
            if bare or (lists.unmarked is not None and self.frame.text.documents is None):
                unlocated.add(role)
        return [role for role in batch.spans if role in unlocated and (role == "gold" or not self.options.locate)]

    @property
    def located(self) -> bool:
        """Whether every side has offsets."""
        return not self.bare

    def unparsed(self) -> "tuple[Indices, pa.Array, pa.Array]":
        """Give the sequences whose predicted reply is unparsed, those replies, and what is wrong with each."""
        import pyarrow as pa

        if (lists := self.batch.spans.get("pred")) is None or lists.replies is None:
            return np.zeros(0, np.int64), pa.nulls(0, pa.string()), pa.nulls(0, pa.string())
        replies, failures, *_ = lists.replies.flatten()
        sequences = np.flatnonzero(failures.is_valid().to_numpy(zero_copy_only=False))
        return sequences, replies.take(sequences).cast(pa.string()), failures.take(sequences).cast(pa.string())

    @lazy
    def kept(self) -> dict[str, Side]:
        """The sides that --threshold leaves."""
        return {role: side if role == "gold" else self._confident(side, role) for role, side in self._read.items()}

    @lazy
    def matchable(self) -> dict[str, Side]:
        """The sides as --match compares them."""
        rules, sides = self.options.rules, self.kept
        if rules.match == "link":
            return {role: self.links.as_ids(side) for role, side in sides.items()}
        if rules.by_strings:
            return self._as_strings(sides, distinct=rules.match == "distinct")
        marked = any(lists.unmarked is not None for lists in self.batch.spans.values())
        if marked:
            from seqeval_cli.chunks.text.locating import require_places

            for role in self.batch.spans:
                require_places(self.frame, role, gold=role == "gold")
        for role, lists in self.batch.spans.items():
            spans, predicted = lists.spans, role != "gold"
            may_be_bare = predicted and (self.options.locate or (lists.replies is not None and role not in self.bare))
            if may_be_bare or (spans.located and not spans.bare.any()):
                continue
            hint = f"Compare the strings, with {option('match', 'text')} or {option('match', 'distinct')}."
            hint += f" Or find them in the text, with {option('locate', 'once')} or all." * predicted
            raise InputError("holds strings without offsets, which have no boundaries to match.", hint, role=role)
        if rules.match == "token" and self.batch.spans and (marked or self.options.locate):
            from seqeval_cli.chunks.text.locating import on_tokens

            return on_tokens(self.frame, sides)
        for role in self.batch.spans if rules.match == "token" else ():
            hint = f"For spans, {option('match', 'overlap')} or {option('match', 'partial')} gives credit for a part."
            raise InputError(f"holds spans, and {option('match', 'token')} is for tags.", hint, role=role)
        return self._tagged if rules.match == "token" else sides  # beside windows, those count characters

    @lazy
    def matched(self) -> list[Matched]:
        """The credit that the prediction earns under --match, and then the baseline's."""
        sides, roles = self.matchable, ["pred", "baseline"] if self.options.baseline else ["pred"]
        return [Matched.of(sides["gold"], sides[role], self.options.rules.match, role) for role in roles]

    @lazy
    def exact(self) -> dict[str, Side]:
        """The sides for exact matching, on the host: by their boundaries, or by their strings if some have none."""
        return self._exactly(self.kept)

    @lazy
    def exact_in_text(self) -> dict[str, Spans]:
        return {role: self.exact[role].in_text() for role in ("gold", "pred")}

    @lazy
    def right(self) -> Pairs:
        """The rows of the exact chunks that both gold and the prediction have."""
        return equal(self.exact["gold"].chunks, self.exact["pred"].chunks)

    @property
    def unthresholded(self) -> dict[str, Side]:
        return self.exact if self.options.threshold is None else self._exactly(self._read)

    @property
    def diagnosed(self) -> dict[str, Side]:
        """The sides whose mistakes are found. Bare strings are often listed once, so `distinct` forgives a repeat."""
        return self.matchable if self.options.rules.match == "distinct" and not self.located else self.exact

    @lazy
    def mistakes(self) -> "Mistakes":
        from seqeval_cli.chunks.mistakes import Mistakes

        return Mistakes.of(self.diagnosed["gold"], self.diagnosed["pred"])

    @lazy
    def changed(self) -> dict[str, Indices]:
        """Which of the exact chunks changed in each way since the baseline, if there is one."""
        from seqeval_cli.chunks.mistakes import changed

        roles = ("gold", "pred", "baseline")
        return changed(*(self.exact[role].chunks for role in roles)) if self.options.baseline else {}

    @lazy
    def links(self) -> "Links":
        from seqeval_cli.chunks.links import Links

        return Links({role: lists.spans for role, lists in self.batch.spans.items()}, self.options.link_prefix)

    @lazy
    def cover(self) -> "Cover":
        """The gold chunks that count, under the predicted chunks of every type."""
        from seqeval_cli.chunks.cover import Cover

        if not self.located:
            role = self.bare[0]
            message = f"holds strings without offsets, and {option('coverage', True)} needs to know where they stand."
            hint = "Give gold offsets." if role == "gold" else f"Find them in the text, with {option('locate', 'all')}."
            raise InputError(message, hint, role=role)
        pred = self.kept["pred"]
        if self._placed_rules is not self.options.rules:
            sides = self._sides(self._placed_rules, self._placed_tags)
            pred = self._confident(sides["pred"], "pred")
        placed = pred.in_text()
        if (placeless := self.frame.placeless(placed)).any():
            placed = placed.take(~placeless)
        gaps = None
        if self.options.windows and "pred" in self.batch.extents:
            from seqeval_cli.commands.windows import between_tokens

            gaps = between_tokens(self.batch, self.frame)
        return Cover(self.frame, self.kept["gold"].in_text(), placed, gaps)

    @lazy
    def groups(self) -> tuple[Array, list[str]] | None:
        """Each sequence's index among the values of --by, and those values as text."""
        if not (by := self.options.by):
            return None
        import pyarrow as pa

        batch = self.batch
        values = batch.fields["by"] if isinstance(by, str) else pa.array(by[batch.first : batch.first + len(batch)])
        if len(values) < len(batch):
            raise InputError(f"by has {len(by)} values, but there are more sequences.")
        try:
            coded = values.cast(pa.string()).fill_null(NO_VALUE).dictionary_encode()
        except pa.ArrowException as error:
            raise InputError(f"{option('by', by)} holds {values.type}, which cannot name groups.") from error
        return coded.indices.to_numpy(), coded.dictionary.to_pylist()

    @lazy
    def frame(self) -> "Frame":
        from seqeval_cli.chunks.text import Text
        from seqeval_cli.chunks.text.placing import frame_of

        batch, options = self.batch, self.options
        text = Text(len(batch), batch.text, *self._tokens_in_text)
        sides: dict[str, SpanLists | Spans] = {}
        own_tokens = {}
        for role in sorted(batch.plan.kinds, key=lambda role: role != "gold") if self.framed else ():
            if role in batch.spans:
                sides[role] = self._spans(role)
            elif options.windows and (role in batch.extents or not batch.plan.inputs.own_tokens):
                sides[role] = self._on_windows(role)
            elif options.align or options.windows:
                sides[role], own_tokens[role] = self._on_own_tokens(role)
            else:
                sides[role] = self._unlinked(self._placed_tags[role].chunks)
        return frame_of(
            sides,
            text,
            units=options.units,
            own_tokens=own_tokens,
            snap=options.snap,
            numbers=batch.numbers,
            locate=dict.fromkeys(("pred", "baseline"), options.locate),
            ignore_case=options.ignore_case,
        )

    def _confident(self, side: Side, role: str) -> Side:
        least = self.options.threshold
        return side if least is None else side.take(scores_of(side, role, option("threshold")) >= least)

    def _unlinked(self, chunks: Spans) -> Spans:
        """Give the chunks of tags the empty link, where links are compared."""
        return (
            chunks.with_columns(link_number=np.zeros(len(chunks), np.int64)) if self.options.compares_links else chunks
        )

    def _exactly(self, sides: dict[str, Side]) -> dict[str, Side]:
        return {role: side.on_host() for role, side in sides.items()} if self.located else self._as_strings(sides)

    def _as_strings(self, sides: dict[str, Side], *, distinct: bool = False) -> dict[str, Side]:
        from seqeval_cli.chunks.text.frame import as_strings

        return as_strings(self.frame, sides, distinct=distinct)

    @lazy
    def _tagged(self) -> dict[str, Side]:
        return self._read_tags(self.options.rules)

    @lazy
    def _placed_rules(self) -> Rules:
        """The rules for the chunks that get a place. Under --coverage, those of a type that does not count need one."""
        rules = self.options.rules
        narrowed = rules.types is not None or rules.exclude
        return replace(rules, types=None, exclude=()) if self.options.coverage and narrowed else rules

    @lazy
    def _placed_tags(self) -> dict[str, Side]:
        return self._tagged if self._placed_rules is self.options.rules else self._read_tags(self._placed_rules)

    def _read_tags(self, rules: Rules) -> dict[str, Side]:
        """Read the sides that are tags. Where several have a tag that cannot be read, the earliest is reported."""
        sides, errors, arrays = {}, [], np if self.framed else self.arrays
        for role in self.batch.columns:
            try:
                sides[role] = rules.read(tags_of(self.batch, role, arrays), role)
            except InputError as error:
                errors.append(error)
        if errors:
            raise min(errors, key=lambda one: (one.sequence or 0, one.token or 0, one.role != "gold"))
        return sides

    def _spans(self, role: str) -> SpanLists:
        batch, lists = self.batch, self.batch.spans[role]
        unit = lists.unit or self.options.units.get(role) or "chars"
        if unit.startswith("tokens") and lists.spans.located and (own := batch.tokens_of(role)) is not None:
            counted = self._tokens_in_text[1]
            ours, theirs = np.diff(batch.offsets if counted is None else counted), np.diff(own.offsets.to_numpy())
            if (other := (ours != theirs) & (lists.lengths > 0)).any():
                at = first_of(other)
                message = f"The spans count {theirs[at]} tokens of their own, but the other side has {ours[at]}."
                raise InputError(message, "Spans on other tokens need offsets in characters.", role=role, sequence=at)
        if self.options.compares_links:
            lists = replace(lists, spans=lists.spans.with_columns(link_number=self.links.numbers[role]))
        return self.options.rules.read_spans(lists)

    @property
    def _tokens_in_text(self) -> "tuple[pa.Array | None, Indices | None]":
        """The tokens that spans may count, and their offsets. Those of windows have their places already."""
        batch = self.batch
        if not self.options.windows:
            return batch.tokens, batch.offsets if batch.has_tokens else None
        if batch.tokens is None or not batch.plan.inputs.own_tokens:
            return None, None
        return batch.tokens, offsets_of(np.diff(batch.tokens.offsets.to_numpy()))

    def _on_windows(self, role: str) -> SpanLists:
        from seqeval_cli.commands.windows import as_character_spans

        return as_character_spans(self.batch, role, self._unlinked(self._placed_tags[role].chunks))

    def _on_own_tokens(self, role: str) -> "tuple[Spans, pa.Array]":
        """Give a side's chunks and its own tokens, which are gold's where a prediction is missing."""
        import pyarrow.compute as pc

        batch, side = self.batch, self._placed_tags[role]
        if (tokens := batch.tokens_of(role)) is None:
            message = f"{option('align', 'text')} needs the tokens beside the tags, and here there are none."
            raise InputError(message, worded(files="Add a column of tokens.", python="Give tokens=."), role=role)
        if not batch.missing[role]:
            return self._unlinked(side.chunks), tokens
        lengths, chunks = np.diff(side.offsets), self._unlinked(side.chunks)
        offsets = offsets_of(np.where(lengths, lengths, np.diff(batch.offsets)))
        shift = (offsets - side.offsets)[owners(side.offsets, chunks.starts)]
        assert batch.tokens is not None
        filled = pc.if_else(lengths > 0, tokens, batch.tokens.cast(tokens.type))
        return chunks.with_columns(start=chunks.starts + shift, end=chunks.ends + shift), filled

    @lazy
    def _read(self) -> dict[str, Side]:
        """The chunks whose types count, whatever their scores."""
        return self._sides(self.options.rules, self._tagged)

    def _sides(self, rules: Rules, tagged_sides: dict[str, Side]) -> dict[str, Side]:
        if not self.framed:
            return tagged_sides
        batch, frame, sides = self.batch, self.frame, {}
        tokens = batch.offsets if batch.has_tokens else None
        for role, placed in frame.sides.items():
            placed, tags = placed.of_types(rules.keeps), None
            if (tagged := tagged_sides.get(role)) is not None:
                seen, dropped = tagged.seen, tagged.dropped
                own = batch.tokens_of(role) if self.options.align else None
                tags = tagged.tags if not self.options.align or (own is not None and own.equals(batch.tokens)) else None
            else:
                seen, dropped = types_in(batch.spans[role].spans), np.zeros(0, np.int64)
            chunks = compared(placed) if placed.located else placed  # `as_strings` gives those a position
            sides[role] = Side(frame.offsets, chunks, seen, dropped, tokens, tags, placed)
        return sides


def tags_of(batch: Batch, role: str, arrays: ModuleType = np) -> Sequences:
    column = batch.columns[role]
    ids = np.ascontiguousarray(column.values, np.int16)  # they are below MAX_TAGS
    return Sequences(arrays.asarray(ids), column.offsets, column.names)


def scores_of(side: Side, role: str, needed_by: str) -> Array:
    """Give every chunk's score, which an option cannot do without."""
    placed = side.placed
    if placed is None or (placed.scores is None and len(placed)):
        decoded = worded(files="table that crf-decode --chunks writes", python="chunks that crf_decode gives")
        hint = f"Give spans with a score, such as the {decoded}."
        raise InputError(f"has no scores, which {needed_by} needs.", hint, role=role)
    scores = np.zeros(0) if placed.scores is None else placed.scores
    if (unknown := np.isnan(scores)).any():
        sequence = int(placed.sequences[first_of(unknown)])
        message = f"A span has no score that is a number, which {needed_by} needs."
        raise InputError(message, "Write it with a decimal point, as in 0.9.", role=role, sequence=sequence)
    return scores
