"""Which feeds a job's inputs need, and which of them knows the sequences. Made from headers."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from seqeval_cli.errors import Trouble, warn
from seqeval_cli.files.arrays import find_array
from seqeval_cli.files.formats import is_conll
from seqeval_cli.files.pieces import Kind, ReadOptions, Wanted
from seqeval_cli.jobs.cursors import pieces_from
from seqeval_cli.jobs.feeds import Feed, Form, within_partition
from seqeval_cli.jobs.inputs import Input, Inputs
from seqeval_cli.jobs.selection import ignored_positions
from seqeval_cli.jobs.settings import Settings
from seqeval_cli.sequences import Sequences

PER_TOKEN = (Kind.GOLD, Kind.PRED, Kind.EMISSIONS, Kind.NUMBERS)


@dataclass(frozen=True)
class Plan:
    leader: Feed  # its shards are the job's shards
    companions: tuple[Feed, ...]  # walked in step with it
    flats: tuple[Feed, ...]
    kinds: dict[str, Kind]  # by role; outputs mirror the first
    tags: dict[str, tuple[str, ...] | None]
    ignore_id: int
    fields: dict[str, str]  # the columns that --id and --by name
    text: bool
    named: bool
    ragged_padding: bool  # a table's mask or ignored ids say where padded arrays end
    padding_told: bool  # an option says where the padding is, or that there is none

    @property
    def feeds(self) -> tuple[Feed, ...]:
        return (self.leader, *self.companions, *self.flats)

    @property
    def divisible(self) -> bool:
        """Whether work can start at any shard. A flat array can only be cut from its beginning."""
        return not self.flats


def make_plan(inputs: Inputs, settings: Settings, *, batch_bytes: int = 0, carry_partitions: bool = True) -> Plan:
    reading = inputs.reading
    if reading.lod and reading.lengths:
        raise Trouble("--lod and --lengths both say where sequences end.", "Give one of them.")
    columns = sorted(filter(_may_be_there, inputs.columns), key=lambda column: column.kind is Kind.GOLD)
    batch_bytes = max(1, min(batch_bytes or 1 << 60, settings.batch_bytes // inputs.growth))
    options = replace(reading.options, batch_bytes=batch_bytes, max_memory=settings.max_memory)
    masks = [Input("mask", Kind.NUMBERS, reading.mask)] if reading.mask else []
    feeds = [
        replace(feed, options=options)
        for feed in _merged([*map(_token_feed, columns + masks), *_sequence_feeds(inputs)])
    ]
    feeds = [_unstraddled(feed) for feed in _with_single_steps(feeds)]
    _require_keys(feeds, options)
    fields = {role: name for role, name in (("id", reading.id), ("by", inputs.by)) if name}
    tables = [feed for feed in feeds if feed.source.is_table and feed.wanted[0].kind in PER_TOKEN]
    tables = [feed for feed in tables if feed.role != "mask"]
    if fields and not tables:
        raise Trouble(f"--{next(iter(fields))} names a column, but no input is a table.")
    for index, feed in enumerate(feeds):
        if feed in tables:
            # Two tables' text is read even unasked, to see that they belong together.
            extra = [Wanted("text", Kind.TEXT, required=False)] if inputs.text or len(tables) > 1 else []
            for role, name in fields.items():
                required = len(tables) == 1 or (role == "id" and not is_conll(feed.shards[0].file))
                extra.append(Wanted(role, Kind.FIELD, name, required))
            wanted = (*feed.wanted, *extra)
            feeds[index] = replace(feed, wanted=wanted, carry=inputs.carry, carry_partitions=carry_partitions)

    flats = tuple(feed for feed in feeds if feed.form is Form.FLAT)
    others = [feed for feed in feeds if feed.form is not Form.FLAT]
    cutters = [feed for feed in others if feed.role != "weights"]
    if not cutters:
        source = flats[0].source
        each = "each file of " if len(source.shards) > 1 else ""
        warn(f"Nothing says where sequences end, so {each}{source} is one sequence. Give --lod or --lengths.")
        cutters = [replace(flats[0], form=Form.WHOLE)]
    leader = next((feed for feed in cutters if feed.source.folder is not None), cutters[0])
    bounded = reading.lod or reading.lengths or reading.no_padding
    return Plan(
        leader=leader,
        companions=tuple(feed for feed in others if feed is not leader),
        flats=flats,
        kinds={column.role: column.kind for column in columns},
        tags={column.role: column.tags for column in columns},
        ignore_id=reading.ignore_id,
        fields=fields,
        text=inputs.text,
        named=inputs.named,
        ragged_padding=not bounded and _padding_is_marked(feeds, reading.ignore_id),
        padding_told=bool(bounded or reading.mask),
    )


def _require_keys(feeds: list[Feed], options: ReadOptions) -> None:
    """CoNLL goes by its blank lines where it lacks the keys, which is right only if they are for another input."""
    shards = [feed.shards[0] for feed in feeds if feed.source.is_table] if options.group_by else []
    if not shards or not all(is_conll(shard.file) and within_partition(options, shard).group_by for shard in shards):
        return
    from seqeval_cli.files.conll.layout import read_layout

    refusals = []
    for shard in shards:
        keys = within_partition(options, shard).group_by
        if (layout := read_layout(shard.file, options)) is None or layout.keys(keys):
            return
        refusals.append(layout.without_keys(keys))
    raise refusals[0]


def _unstraddled(feed: Feed) -> Feed:
    if not feed.options.group_by or len(feed.shards) == 1 or not feed.source.is_table:
        return feed
    from seqeval_cli.jobs.straddling import with_whole_sequences

    return with_whole_sequences(feed)


def _may_be_there(column: Input) -> bool:
    if column.required or column.source.is_table:
        return True
    return column.source.values is None and find_array(column.source.shards[0].file, column.kind) is not None


def _token_feed(column: Input) -> Feed:
    source = column.source
    name = source.name or ("mask" if column.role == "mask" else None)
    feed = Feed(source, Form.TABLE, (Wanted(column.role, column.kind, name, column.required),))
    if source.is_table or isinstance(source.values, Sequences):
        return feed
    array = feed.array(feed.shards[0])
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
    return replace(feed, form=forms[len(shape)])


def _with_single_steps(feeds: list[Feed]) -> list[Feed]:
    """Ids of shape [N, 1] are flat, unless they stand beside something padded to one step."""

    def shape(feed: Feed) -> tuple[int, ...]:
        return tuple(feed.array(feed.shards[0]).shape)

    single = {shape(feed)[:2] for feed in feeds if feed.form is Form.PADDED and shape(feed)[1] == 1}
    return [
        replace(feed, form=Form.PADDED) if single and feed.form is Form.FLAT and shape(feed) in single else feed
        for feed in feeds
    ]


def _sequence_feeds(inputs: Inputs) -> Iterator[Feed]:
    sources = {"lod": inputs.reading.lod, "lengths": inputs.reading.lengths, "weights": inputs.weights}
    for role, source in sources.items():
        if source is not None:
            form = Form.TABLE if source.is_table else Form.VECTOR
            name = source.name or (role if form is Form.TABLE else None)
            yield Feed(source, form, (Wanted(role, Kind.FIELD, name),))


def _merged(feeds: list[Feed]) -> list[Feed]:
    """Columns of one table are read together."""
    merged: dict[object, Feed] = {}
    for feed in feeds:
        source, key = feed.source, object()
        if source.is_table and feed.role != "lod":
            # A CoNLL file given twice means its last column twice; given once for two roles, its last two.
            positional = source.name is None and is_conll(source.shards[0].file)
            key = source if positional else tuple(shard.file.path for shard in source.shards)
        earlier = merged.get(key)
        merged[key] = replace(earlier, wanted=earlier.wanted + feed.wanted) if earlier else feed
    return list(merged.values())


def _padding_is_marked(feeds: list[Feed], ignore_id: int) -> bool:
    """Whether a table marks the padding of arrays. Refuses padded arrays whose padding nothing marks."""
    padded = next((feed for feed in feeds if feed.form is Form.PADDED), None)
    if padded is None:
        return False
    by_role = {wanted.role: feed for feed in feeds for wanted in feed.wanted}
    if "mask" in by_role:
        cut_by_table = by_role["mask"].form is Form.FLAT and any(feed.form is Form.TABLE for feed in feeds)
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


def _has_ignored_ids(gold: Feed, ignore_id: int) -> bool:
    if gold.form is Form.FLAT:
        return any(np.any(gold.array(shard)[:] == ignore_id) for shard in gold.shards)
    alone = replace(gold, wanted=tuple(wanted for wanted in gold.wanted if wanted.kind in PER_TOKEN), carry=False)
    pieces = (piece for piece in pieces_from(alone, 0) if "gold" in piece.tokens)
    return any(ignored_positions(piece.tokens["gold"], "gold" in piece.spelled, ignore_id).any() for piece in pieces)
