"""What a job reads, and the plan for it: the streams that it needs, and which of them knows the sequences."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from seqeval_cli.errors import Trouble, warn
from seqeval_cli.files.formats import is_conll
from seqeval_cli.files.formats.arrays import find_array
from seqeval_cli.files.pieces import Kind, ReadOptions, Wanted
from seqeval_cli.files.sources import Source
from seqeval_cli.inputs.streams import Form, Stream, within_partition
from seqeval_cli.inputs.tags import ignored_positions
from seqeval_cli.resources import Resources
from seqeval_cli.sequences import Sequences

PER_TOKEN = (Kind.GOLD, Kind.PRED, Kind.EMISSIONS, Kind.NUMBERS)


@dataclass(frozen=True)
class Input:
    """Something with a value for each token."""

    role: str  # its key in a batch and its name in messages: "gold", "pred", "baseline", "emissions", ...
    kind: Kind
    source: Source  # inputs that share one Source object are columns of one file
    tags: tuple[str, ...] | None = None  # names for its ids, where the file has none
    required: bool = True


@dataclass(frozen=True)
class Reading:
    """How inputs are cut into sequences: the options that the commands share."""

    lod: Source | None = None
    lengths: Source | None = None
    mask: Source | None = None
    no_padding: bool = False
    ignore_id: int = -100
    id: str | None = None
    options: ReadOptions = field(default_factory=ReadOptions)


@dataclass(frozen=True)
class Inputs:
    columns: tuple[Input, ...]  # outputs mirror the first that is not gold
    reading: Reading = field(default_factory=Reading)
    weights: Source | None = None  # becomes Batch.fields["weights"]
    by: str | None = None  # becomes Batch.fields["by"]
    text: bool = False  # fill Batch.text, where an input has it
    carry: bool = False  # fill Batch.carried
    named: bool = False  # ids that nothing names are an error


@dataclass(frozen=True)
class Plan:
    """Made once, from headers. A task has a plan of its own, narrowed to some of the shards."""

    leader: Stream  # its shards are the job's shards
    companions: tuple[Stream, ...]  # walked in step with it
    flats: tuple[Stream, ...]
    kinds: dict[str, Kind]  # by role; outputs mirror the first
    tags: dict[str, tuple[str, ...] | None]
    ignore_id: int
    fields: dict[str, str]  # the columns that --id and --by name
    text: bool
    named: bool
    ragged_padding: bool  # a table's mask or ignored ids say where padded arrays end
    padding_told: bool  # an option says where the padding is, or that there is none
    last: bool = True  # it reaches the last shard, after which nothing may be left of any input

    @property
    def streams(self) -> tuple[Stream, ...]:
        return (self.leader, *self.companions, *self.flats)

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
        return sum((one.values if isinstance(one, Sequences) else one).nbytes for one in held)

    def for_growth(self, growth: int) -> "Plan":
        """With smaller batches, for a job whose rows are so many times larger than its input."""
        size = max(1, self.batch_bytes // growth)
        return self._with_streams(lambda stream: replace(stream, options=replace(stream.options, batch_bytes=size)))

    def for_folders(self) -> "Plan":
        """An output for each shard lies in the same key=value folders, so it needs no columns for them."""
        return self._with_streams(lambda stream: replace(stream, carry_partitions=False))

    def no_sequences(self) -> Trouble:
        return Trouble("holds no sequences.", "Did the step that writes it finish?", file=self.leader.source.label)

    def _with_streams(self, change: Callable[[Stream], Stream]) -> "Plan":
        companions, flats = tuple(map(change, self.companions)), tuple(map(change, self.flats))
        return replace(self, leader=change(self.leader), companions=companions, flats=flats)


def make_plan(inputs: Inputs, resources: Resources) -> Plan:
    reading = inputs.reading
    if reading.lod and reading.lengths:
        raise Trouble("--lod and --lengths both say where sequences end.", "Give one of them.")
    columns = sorted(filter(_may_be_there, inputs.columns), key=lambda column: column.kind is Kind.GOLD)
    options = replace(reading.options, batch_bytes=resources.batch_bytes, max_memory=resources.max_memory)
    masks = [Input("mask", Kind.NUMBERS, reading.mask)] if reading.mask else []
    streams = [
        replace(stream, options=options)
        for stream in _merged([*map(_token_stream, columns + masks), *_sequence_streams(inputs)])
    ]
    streams = [_unstraddled(stream) for stream in _with_single_steps(streams)]
    _require_keys(streams, options)
    fields = {role: name for role, name in (("id", reading.id), ("by", inputs.by)) if name}
    tables = [stream for stream in streams if stream.source.is_table and stream.wanted[0].kind in PER_TOKEN]
    tables = [stream for stream in tables if stream.role != "mask"]
    if fields and not tables:
        raise Trouble(f"--{next(iter(fields))} names a column, but no input is a table.")
    for index, stream in enumerate(streams):
        if stream in tables:
            # Two tables' text is read even unasked, to see that they belong together.
            extra = [Wanted("text", Kind.TEXT, required=False)] if inputs.text or len(tables) > 1 else []
            for role, name in fields.items():
                required = len(tables) == 1 or (role == "id" and not is_conll(stream.shards[0].file))
                extra.append(Wanted(role, Kind.FIELD, name, required))
            wanted = (*stream.wanted, *extra)
            streams[index] = replace(stream, wanted=wanted, carry=inputs.carry)

    flats = tuple(stream for stream in streams if stream.form is Form.FLAT)
    others = [stream for stream in streams if stream.form is not Form.FLAT]
    cutters = [stream for stream in others if stream.role != "weights"]
    if not cutters:
        source = flats[0].source
        each = "each file of " if len(source.shards) > 1 else ""
        warn(f"Nothing says where sequences end, so {each}{source} is one sequence. Give --lod or --lengths.")
        cutters = [replace(flats[0], form=Form.WHOLE)]
    leader = next((stream for stream in cutters if stream.source.folder is not None), cutters[0])
    bounded = reading.lod or reading.lengths or reading.no_padding
    return Plan(
        leader=leader,
        companions=tuple(stream for stream in others if stream is not leader),
        flats=flats,
        kinds={column.role: column.kind for column in columns},
        tags={column.role: column.tags for column in columns},
        ignore_id=reading.ignore_id,
        fields=fields,
        text=inputs.text,
        named=inputs.named,
        ragged_padding=not bounded and _padding_is_marked(streams, reading.ignore_id),
        padding_told=bool(bounded or reading.mask),
    )


def _require_keys(streams: list[Stream], options: ReadOptions) -> None:
    """CoNLL goes by its blank lines where it lacks the keys, which is right only if they are for another input."""
    shards = [stream.shards[0] for stream in streams if stream.source.is_table] if options.group_by else []
    if not shards or not all(is_conll(shard.file) and within_partition(options, shard).group_by for shard in shards):
        return
    from seqeval_cli.files.formats.conll.layout import read_layout

    refusals = []
    for shard in shards:
        keys = within_partition(options, shard).group_by
        if (layout := read_layout(shard.file, options)) is None or layout.keys(keys):
            return
        refusals.append(layout.without_keys(keys))
    raise refusals[0]


def _unstraddled(stream: Stream) -> Stream:
    if not stream.options.group_by or len(stream.shards) == 1 or not stream.source.is_table:
        return stream
    from seqeval_cli.inputs.straddling import with_whole_sequences

    return with_whole_sequences(stream)


def _may_be_there(column: Input) -> bool:
    if column.required or column.source.is_table:
        return True
    return column.source.values is None and find_array(column.source.shards[0].file, column.kind) is not None


def _token_stream(column: Input) -> Stream:
    source = column.source
    name = source.name or ("mask" if column.role == "mask" else None)
    stream = Stream(source, Form.TABLE, (Wanted(column.role, column.kind, name, column.required),))
    if source.is_table or isinstance(source.values, Sequences):
        return stream
    array = stream.array(stream.shards[0])
    shape, floating = tuple(array.shape), array.dtype.kind in "fV"  # bfloat16 is of kind V
    if column.kind is Kind.EMISSIONS or (column.kind is Kind.PRED and floating):
        forms, expected = {2: Form.FLAT, 3: Form.PADDED}, "floats are scores: [tokens, K] or [sequences, steps, K]"
    elif column.kind is Kind.NUMBERS and column.role != "mask":
        forms, expected = {len(shape): Form.FLAT}, ""
    else:
        forms, expected = {1: Form.FLAT, 2: Form.PADDED}, f"{column.role} is [tokens] or [sequences, steps]"
        shape = shape[:-1] if len(shape) > 1 and shape[-1] == 1 else shape
    if len(shape) not in forms:
        raise Trouble(f"has shape {list(array.shape)} and type {array.dtype}, but {expected}.", file=str(source))
    return replace(stream, form=forms[len(shape)])


def _with_single_steps(streams: list[Stream]) -> list[Stream]:
    """Ids of shape [N, 1] are flat, unless they stand beside something padded to one step."""

    def shape(stream: Stream) -> tuple[int, ...]:
        return tuple(stream.array(stream.shards[0]).shape)

    single = {shape(stream)[:2] for stream in streams if stream.form is Form.PADDED and shape(stream)[1] == 1}
    return [
        replace(stream, form=Form.PADDED) if single and stream.form is Form.FLAT and shape(stream) in single else stream
        for stream in streams
    ]


def _sequence_streams(inputs: Inputs) -> Iterator[Stream]:
    sources = {"lod": inputs.reading.lod, "lengths": inputs.reading.lengths, "weights": inputs.weights}
    for role, source in sources.items():
        if source is not None:
            form = Form.TABLE if source.is_table else Form.VECTOR
            name = source.name or (role if form is Form.TABLE else None)
            yield Stream(source, form, (Wanted(role, Kind.FIELD, name),))


def _merged(streams: list[Stream]) -> list[Stream]:
    """Columns of one table are read together."""
    merged: dict[object, Stream] = {}
    for stream in streams:
        source, key = stream.source, object()
        if source.is_table and stream.role != "lod":
            # A CoNLL file given twice means its last column twice; given once for two roles, its last two.
            positional = source.name is None and is_conll(source.shards[0].file)
            key = source if positional else tuple(shard.file.path for shard in source.shards)
        earlier = merged.get(key)
        merged[key] = replace(earlier, wanted=earlier.wanted + stream.wanted) if earlier else stream
    return list(merged.values())


def _padding_is_marked(streams: list[Stream], ignore_id: int) -> bool:
    """Whether a table marks the padding of arrays. Refuses padded arrays whose padding nothing marks."""
    padded = next((stream for stream in streams if stream.form is Form.PADDED), None)
    if padded is None:
        return False
    by_role = {wanted.role: stream for stream in streams for wanted in stream.wanted}
    if "mask" in by_role:
        cut_by_table = by_role["mask"].form is Form.FLAT and any(stream.form is Form.TABLE for stream in streams)
        return by_role["mask"].form is Form.TABLE or cut_by_table
    if (gold := by_role.get("gold")) and _has_ignored_ids(gold, ignore_id):
        return gold.form is Form.TABLE
    if len(padded.shards) == 1 and padded.count(padded.shards[0]) <= 1:
        return False
    raise Trouble(
        f"has shape {list(padded.array(padded.shards[0]).shape)}, and nothing says which positions are padding.",
        f"Give --lengths or --mask, put {ignore_id} in gold, or pass --no-padding if every row is full.",
        file=str(padded.source),
    )


def _has_ignored_ids(gold: Stream, ignore_id: int) -> bool:
    if gold.form is Form.FLAT:
        return any(np.any(gold.array(shard)[:] == ignore_id) for shard in gold.shards)
    alone = replace(gold, wanted=tuple(wanted for wanted in gold.wanted if wanted.kind in PER_TOKEN), carry=False)
    pieces = (piece for piece in alone.pieces_from(0) if "gold" in piece.tokens)
    return any(ignored_positions(piece.tokens["gold"], "gold" in piece.spelled, ignore_id).any() for piece in pieces)
