"""The plan of a job: the streams that its inputs need, and which of them knows the sequences."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from seqeval_cli.doubts import accepted_doubts, doubt
from seqeval_cli.errors import InputError, option, warn
from seqeval_cli.files.formats.arrays import find_array
from seqeval_cli.files.pieces import ANSWER, INTENT, ORDER, SAMPLE_MAPPING, TAGS, Holding, Kind, Wanted
from seqeval_cli.inputs import Input, Inputs
from seqeval_cli.inputs.streams import PER_TOKEN, Form, Stream, with_form, with_padding
from seqeval_cli.resources import Resources
from seqeval_cli.sequences import Sequences, SpanLists

_LONGEST_UNCUT = 256  # tokens of a flat array that may well be one sequence
_ID_NAME = r"(?!.*(label|class|intent|category))(.*[-_ ])?(id|idx|uid|guid|uuid)"  # of a row, not of what is predicted
_RIDERS = ("weights", "tokens", "text")  # roles that say nothing of where sequences end


@dataclass(frozen=True)
class Plan:
    """Made once, from headers. A task has a plan of its own, narrowed to some of the shards."""

    leader: Stream  # its shards are the job's shards
    companions: tuple[Stream, ...]  # walked in step with it
    flats: tuple[Stream, ...]
    kinds: dict[str, Kind]  # by role; outputs mirror the first
    tags: dict[str, tuple[str, ...] | None]
    inputs: Inputs
    fields: dict[str, str]  # the columns that --id and --by name
    ragged_padding: bool  # a table's mask or ignored ids say where padded arrays end
    padding_told: bool  # an option says where the padding is, or that there is none
    last: bool = True  # it reaches the last shard, after which nothing may be left of any input

    @property
    def streams(self) -> tuple[Stream, ...]:
        return (self.leader, *self.companions, *self.flats)

    @property
    def holds_spans(self) -> frozenset[str]:
        """The roles that are spans."""
        return frozenset(role for stream in self.streams for role in stream.holdings)

    @cached_property
    def gold_shards(self) -> dict[str, str]:
        """By label, each one's path below its folder."""
        streams = [self.leader, *(stream for stream in self.streams if "gold" in stream.roles)]
        return {shard.file.label: shard.relative for stream in streams for shard in stream.shards}

    def settings(self) -> list[object]:
        """List what decides which positions count and how spans and columns are read, which --resume compares."""
        reading = self.inputs.reading
        special = [reading.ignore_ids, reading.ignore_tags, reading.outside]
        settled = [(sorted(one.unlocated), str(one.schema) if one.carry else "") for one in self.streams]
        return [*special, reading.steps_first, self.ragged_padding, self.padding_told, settled]

    @property
    def divisible(self) -> bool:
        """Whether work can start at any shard. A flat array can only be cut from its beginning."""
        return not self.flats

    @property
    def first(self) -> int:
        """The number of the first sequence. Where nothing has been counted, each task numbers its own from 0."""
        return self.leader.shards[0].first or 0

    @property
    def batch_bytes(self) -> int:
        return self.leader.options.batch_bytes

    @property
    def in_memory(self) -> bool:
        return all(stream.source.values is not None for stream in self.streams)

    @property
    def nbytes(self) -> int:
        """Of a plan that is in memory."""
        held = (stream.source.values for stream in self.streams)
        return sum(int((one.values if isinstance(one, Sequences) else one).nbytes) for one in held)

    def for_growth(self, growth: int) -> "Plan":
        """With smaller batches, for a job whose rows are so many times larger than its input."""
        size = max(1, self.batch_bytes // growth)
        return self._with_streams(lambda stream: replace(stream, options=replace(stream.options, batch_bytes=size)))

    def for_folders(self) -> "Plan":
        """An output for each shard lies in the same key=value folders, so it needs no columns for them."""
        return self._with_streams(lambda stream: replace(stream, carry_partitions=False))

    def no_sequences(self, *, skipped: bool = False) -> InputError:
        if skipped:
            return InputError("Every row of gold is skipped, as rejected, ignored or not annotated.")
        return InputError("holds no sequences.", "Did the step that writes it finish?", file=self.leader.source.label)

    def _with_streams(self, change: Callable[[Stream], Stream]) -> "Plan":
        companions, flats = tuple(map(change, self.companions)), tuple(map(change, self.flats))
        return replace(self, leader=change(self.leader), companions=companions, flats=flats)


def make_plan(inputs: Inputs, resources: Resources) -> Plan:
    reading = inputs.reading
    if reading.lod and reading.lengths:
        raise InputError(f"{option('lod')} and {option('lengths')} both say where sequences end.", "Give one of them.")
    columns = sorted(filter(_may_be_there, inputs.columns), key=lambda column: column.kind is Kind.GOLD)
    options = replace(
        reading.options, spans=inputs.spans, batch_bytes=resources.batch_bytes, max_memory=resources.max_memory
    )
    if any(column.kind in TAGS for column in columns) and (inputs.by or "").lower() != "rank":
        options = replace(options, best_paths=True)
    masks = [Input("mask", Kind.NUMBERS, reading.mask)] if reading.mask else []
    streams = _merged(
        [*(_token_stream(one, columns, options.strings) for one in columns + masks), *_sequence_streams(inputs)]
    )
    streams = _opened([replace(stream, options=options) for stream in streams])
    if options.group_by and not inputs.optional_keys:
        _require_keys(streams)
    fields = {role: name for role, name in (("id", reading.id), ("by", inputs.by)) if name}
    streams = _with_fields(streams, fields, inputs)
    if inputs.intents:
        streams = [_with_intents(stream, inputs.intents) for stream in streams]
    if inputs.windows:
        from seqeval_cli.inputs.windows import with_windows

        # Beside spans, each model may have cut the text in its own way.
        spans = any("gold" in stream.holdings for stream in streams)
        inputs = replace(inputs, own_tokens=inputs.own_tokens or spans)
        streams = with_windows(streams, inputs)
    _doubt_windows(streams, inputs)
    ragged_padding = False
    if reading.steps_first or any(stream.form in (Form.PADDED, Form.FLAT) for stream in streams):
        streams, ragged_padding = with_padding(streams, inputs)

    if not inputs.join:
        streams = [_with_gold_s_sequences(stream, streams, inputs) for stream in streams]
    leader = None
    if inputs.join or inputs.allow_missing or any(stream.holdings for stream in streams):
        from seqeval_cli.inputs.pairing import paired

        if (in_order := paired(streams, inputs)) is not streams:
            streams, leader = in_order, in_order[0]
    flats = tuple(stream for stream in streams if stream.form is Form.FLAT)
    others = [stream for stream in streams if stream.form is not Form.FLAT]
    cutters = [stream for stream in others if may_cut(stream)]
    if flats and not cutters:
        _doubt_uncut(flats[0], inputs)
        cutters = [replace(flats[0], form=Form.WHOLE)]
    leaders = cutters + [stream for stream in others if stream.holdings]
    leader = leader or next((stream for stream in leaders if stream.source.folder is not None), leaders[0])
    return Plan(
        leader=leader,
        companions=tuple(stream for stream in others if stream is not leader),
        flats=flats,
        kinds={column.role: column.kind for column in columns},
        tags={column.role: column.tags for column in columns},
        inputs=_without_sources(inputs),
        fields=fields,
        ragged_padding=ragged_padding,
        padding_told=bool(reading.lod or reading.lengths or reading.mask or reading.no_padding or inputs.windows),
    )


def _doubt_windows(streams: list[Stream], inputs: Inputs) -> None:
    for stream in () if "repeats" in accepted_doubts() else streams:
        by_row = type(stream) is Stream and stream.wanted[0].kind in (*TAGS, Kind.EMISSIONS)
        if by_row and not stream.options.group_by and SAMPLE_MAPPING in stream.column_names():
            from seqeval_cli.inputs.windows import doubt_windows

            doubt_windows(stream, inputs)


def _doubt_uncut(flat: Stream, inputs: Inputs) -> None:
    each = "each file of " if len(flat.shards) > 1 else ""
    finding = f"Nothing says where sequences end, so {each}{flat.source} is one sequence"
    cure = f"Give {option('lod')} or {option('lengths')}."
    tokens = sum(flat.array(shard).shape[0] for shard in flat.shards)
    if tokens > _LONGEST_UNCUT and inputs.cuts_matter and any(one.kind is not Kind.NUMBERS for one in inputs.columns):
        doubt("sequences", f"{finding}, though it has {tokens:,} tokens.", cure)
    elif "sequences" not in accepted_doubts():
        warn(f"{finding}. {cure}")


def may_cut(stream: Stream) -> bool:
    """Whether it knows how many tokens each sequence has."""
    only_spans = bool(stream.holdings) and stream.holdings.keys() >= set(stream.roles)
    return stream.form is not Form.FLAT and stream.role not in _RIDERS and not only_spans


def _without_sources(inputs: Inputs) -> Inputs:
    """A plan travels with each task, and its streams have the shards that this one needs."""
    reading = replace(inputs.reading, lod=None, lengths=None, mask=None)
    return replace(inputs, columns=(), reading=reading, weights=None, tokens_source=None, text_source=None)


def _opened(streams: list[Stream]) -> list[Stream]:
    """Open each source of tables. A column of only empty lists holds spans if any other input has some."""
    # Gold comes last and is opened first, since what is an error in it may be only a warning in a prediction.
    streams = [stream.opened() if stream.source.is_table else stream for stream in reversed(streams)][::-1]
    blank = Holding.SPANS if any(stream.holdings for stream in streams) else Holding.TAGS

    def settled(stream: Stream) -> Stream:
        wanted = (replace(one, holding=one.holding or blank) if one.kind in TAGS else one for one in stream.wanted)
        return replace(stream, wanted=tuple(wanted))

    return [settled(stream) if stream.source.is_table else stream for stream in streams]


def _with_fields(streams: list[Stream], fields: dict[str, str], inputs: Inputs) -> list[Stream]:
    """The tables of tokens are also asked for what goes with each sequence."""
    tables = [one for one in streams if one.source.is_table and one.wanted[0].kind in PER_TOKEN and one.role != "mask"]
    if not tables and (role := next((role for role, name in fields.items() if not is_shard(role, name)), None)):
        raise InputError(f"{option(role)} names a column, but no input is a table.")
    holdings = {how for stream in streams for how in stream.holdings.values()}
    documents = inputs.text or bool(holdings)
    unnamed_id = _shared_id(tables) if len(tables) > 1 and "id" not in fields else None
    texts = documents or (len(tables) > 1 and sum("text" in map(str.lower, one.column_names()) for one in tables) > 1)
    holders = []
    if text_column := inputs.reading.options.text_column:
        texts, holders = True, _holding_text(tables, text_column, inputs.optional_keys)
        text_column = text_column if holders else None

    def asking(stream: Stream) -> Stream:
        # Two tables' text is read even unasked, to see that they belong together.
        extra = [Wanted("tokens", Kind.TOKENS, required=False)] if inputs.tokens or documents or len(tables) > 1 else []
        extra += [Wanted("text", Kind.TEXT, text_column, any(stream is one for one in holders))] * texts
        if not (stream.format.has_lines or stream.options.group_by or Holding.SPAN_ROWS in stream.holdings.values()):
            extra += [Wanted(ORDER, Kind.FIELD, unnamed_id, required=False)] if unnamed_id else []
            if "gold" in stream.roles and stream.format.any_columns:
                extra.append(Wanted(ANSWER, Kind.FIELD, "answer", required=False))
        for role, name in fields.items():
            required = len(tables) == 1 or (role == "id" and not stream.format.has_lines)
            extra.append(Wanted(role, Kind.FIELD, name, required and not is_shard(role, name)))
        return stream.asking(extra, carry=inputs.carry)

    return [asking(stream) if any(stream is table for table in tables) else stream for stream in streams]


def _shared_id(tables: list[Stream]) -> str:
    """Name the column that shows whether rows are in one order: `id`, or else a shared one such as `doc_id`."""
    names = [name for table in tables for name in dict.fromkeys(map(str.lower, table.column_names()))]
    shared = [name for name, count in Counter(names).items() if count > 1 and re.fullmatch(_ID_NAME, name)]
    return "id" if "id" in shared or not shared else shared[0]


def _holding_text(tables: list[Stream], column: str, optional: bool) -> list[Stream]:
    """List the tables that must have the column of --text: those that show it, or else one that can say it lacks it."""
    if not tables and not optional:
        raise InputError(f"{option('text')} names a column, but no input is a table.")
    showing = [one for one in tables if column.strip().lower() in map(str.lower, one.column_names())]
    return showing if showing or optional else [min(reversed(tables), key=lambda one: one.format.any_columns)]


def _with_intents(stream: Stream, columns: Mapping[str, Sequence[str]]) -> Stream:
    """Ask a side's own source for its intents. Unlike an id or a group, they cannot come from another."""
    wanted = [
        Wanted(f"{INTENT}{role} {number}", Kind.FIELD, name)
        for role in stream.roles
        for number, name in enumerate(columns.get(role, ()))
    ]
    if wanted and (not stream.source.is_table or Holding.SPAN_ROWS in stream.holdings.values()):
        message = f"has no row for each sequence, in which {option('intent')} could name a column."
        raise InputError(message, "Write a table with each sequence's chunks and its intent.", file=str(stream.source))
    return stream.asking(wanted, carry=stream.carry) if wanted else stream


def is_shard(role: str, name: str) -> bool:
    return role == "by" and name.lower() == "shard"


def _with_gold_s_sequences(stream: Stream, streams: list[Stream], inputs: Inputs) -> Stream:
    """Some taggers write no blank lines."""
    gold = next((one for one in streams if "gold" in one.roles), None)
    predicts = stream.wanted[0].kind is Kind.PRED
    if gold is None or gold is stream or not (predicts and stream.unbroken and len(stream.shards) == 1):
        return stream
    from seqeval_cli.inputs.pairing import with_sequences_of

    bounds = next((one for one in streams if one.role in ("lod", "lengths")), None)
    uncut = replace(stream, options=replace(stream.options, cut_later=True))
    return stream if (cut := with_sequences_of(gold, uncut, bounds, inputs)) is uncut else cut


def _require_keys(streams: list[Stream]) -> None:
    """CoNLL goes by its blank lines where it lacks the keys, which is right only if they are for another input."""
    refusals = [stream.missing_keys() for stream in streams if stream.source.is_table]
    if refusals and all(refusals) and refusals[0]:
        raise refusals[0]


def _may_be_there(column: Input) -> bool:
    if column.required or column.source.is_table:
        return True
    return column.source.values is None and find_array(column.source.shards[0].file, column.kind) is not None


def _token_stream(column: Input, all_columns: list[Input], may_mix: bool) -> Stream:
    source = column.source
    name = source.name or ("mask" if column.role == "mask" else None)
    own = sum(other.source is source for other in all_columns) == 1
    wanted = Wanted(column.role, column.kind, name, column.required, own_source=own)
    if isinstance(source.values, SpanLists):
        bare = source.values.spans.bare  # as in a file, the first span tells unless the two kinds may mix
        unlocated = frozenset([column.role] if bare[: None if may_mix else 1].any() else [])
        return Stream(source, (replace(wanted, holding=Holding.SPANS),), unlocated=unlocated)
    stream = Stream(source, (wanted,))
    return stream if source.is_table or isinstance(source.values, Sequences) else with_form(stream)


def _sequence_streams(inputs: Inputs) -> Iterator[Stream]:
    sources = {"lod": inputs.reading.lod, "lengths": inputs.reading.lengths, "weights": inputs.weights}
    for role, source in sources.items():
        if source is not None:
            form = Form.TABLE if source.is_table else Form.VECTOR
            name = source.name or (role if form is Form.TABLE else None)
            yield Stream(source, (Wanted(role, Kind.FIELD, name),), form=form)
    if inputs.tokens_source:
        yield Stream(inputs.tokens_source, (Wanted("tokens", Kind.TOKENS),))
    if inputs.text_source:
        yield Stream(inputs.text_source, (Wanted("text", Kind.TEXT),))


def _merged(streams: list[Stream]) -> list[Stream]:
    """Columns of one table are read together."""
    merged: dict[object, Stream] = {}
    for stream in streams:
        source, key = stream.source, object()
        if source.is_table and stream.role != "lod":
            # A CoNLL file given twice means its last column twice; given once for two roles, its last two.
            positional = source.name is None and stream.format.positional
            key = source if positional else tuple(shard.file.path for shard in source.shards)
        earlier = merged.get(key)
        merged[key] = replace(earlier, wanted=earlier.wanted + stream.wanted) if earlier else stream
    return list(merged.values())
