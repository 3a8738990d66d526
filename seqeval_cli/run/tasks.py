"""The one function that turns a run of shards into a total, on a thread or on a Dask worker."""

import math
import sys
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import pairwise
from typing import TYPE_CHECKING, Any, Generic

import numpy as np

from seqeval_cli.devices import Device
from seqeval_cli.errors import Trouble, listening, warn
from seqeval_cli.files.outputs import open_writer
from seqeval_cli.files.outputs.rows import Rows, Writer
from seqeval_cli.files.shards import Shard
from seqeval_cli.inputs.align import Aligner, Fragment, placing
from seqeval_cli.inputs.batches import assemble, grouped
from seqeval_cli.inputs.bundling import Bundler
from seqeval_cli.inputs.plan import Plan
from seqeval_cli.inputs.streams import Form, Stream, whole_numbers
from seqeval_cli.records import headed, json_line
from seqeval_cli.resources import require_memory
from seqeval_cli.run.job import Job, Total
from seqeval_cli.run.threads import on_threads

_PART_BYTES, _PART_SHARDS = 8 << 20, 64  # enough to fill a few batches

Counter = Callable[[list[Stream]], Iterable[list[int]]]  # maps `count_shards` over these, wherever work is done


@dataclass(frozen=True)
class Part:
    plan: Plan
    stop: int | None = None  # the number of the sequence after its last, where that has been counted
    last: bool = True

    @property
    def shards(self) -> tuple[Shard, ...]:
        return self.plan.leader.shards

    @property
    def first(self) -> int:
        """Where nothing has been counted, each part numbers its sequences from 0."""
        return self.shards[0].first or 0

    def between(self, start: int, stop: int) -> "Part":
        """Of these of its shards. It can be run on its own only if any flat arrays are `paired`."""
        plan, shards = self.plan, self.shards
        if stop - start == len(shards):
            return self
        first, end = shards[start].first, self.stop if stop == len(shards) else shards[stop].first
        last = self.last and stop == len(shards)
        narrow = replace(
            plan,
            leader=_with_shards(plan.leader, shards[start:stop]),
            companions=tuple(_covering(stream, first, None if last else end) for stream in plan.companions),
            flats=tuple(_with_shards(stream, stream.shards[start:stop] or stream.shards) for stream in plan.flats),
        )
        return Part(narrow, end, last)


def _with_shards(stream: Stream, shards: Sequence[Shard]) -> Stream:
    return replace(stream, source=replace(stream.source, shards=tuple(shards)))


def _covering(stream: Stream, first: int | None, stop: int | None) -> Stream:
    """With only the shards that may hold these sequences."""
    if len(stream.shards) == 1 or first is None:
        return stream

    def begins(shard: Shard) -> int:
        return sys.maxsize if shard.first is None else shard.first

    start = max(0, bisect_right(stream.shards, first, key=begins) - 1)
    end = len(stream.shards) if stop is None else max(start + 1, bisect_left(stream.shards, stop, key=begins))
    counted = end < len(stream.shards) and stream.shards[end].first is not None
    return _with_shards(stream, stream.shards[start : end if counted else None])


def cut_into_parts(plan: Plan, count: int, *, numbered: bool) -> list[Part]:
    """About `count` parts, of similar cost. If `numbered`, each begins at a shard whose `first` is known."""
    shards = plan.leader.shards
    cuts = (cut for cut in _edges(shards, count)[1:-1] if not numbered or shards[cut].first is not None)
    return [Part(plan).between(start, stop) for start, stop in pairwise([0, *cuts, len(shards)])]


def _edges(shards: Sequence[Shard], count: int) -> list[int]:
    costs = np.cumsum([_cost(shard) for shard in shards])
    # By their middles, so that shards of nearly one size never share a part while there are parts to spare.
    middles = costs - np.diff(costs, prepend=0) / 2
    return [0, *(np.flatnonzero(np.diff(middles * count // costs[-1])) + 1).tolist(), len(shards)]


def _cost(shard: Shard) -> int:
    return max(shard.size, _PART_BYTES // _PART_SHARDS)


def usual_part_count(shards: Sequence[Shard]) -> int:
    """It never depends on the threads, so that sums repeat exactly."""
    return math.ceil(sum(map(_cost, shards)) / _PART_BYTES)


def with_numbers(plan: Plan, counter: Counter) -> Plan:
    """With `first` set in the shards of the leader and its companions, as far as they can be counted."""
    return replace(
        plan,
        leader=_numbered(plan.leader, counter),
        companions=tuple(_numbered(stream, counter) for stream in plan.companions),
    )


def _numbered(stream: Stream, counter: Counter) -> Stream:
    if len(stream.shards) == 1 or stream.shards[-1].first is not None:
        return stream
    earlier, firsts = stream.shards[:-1], [0]
    edges = _edges(earlier, usual_part_count(earlier))
    runs = [_with_shards(stream, earlier[start:stop]) for start, stop in pairwise(edges)]
    for run, counts in zip(runs, counter(runs), strict=True):
        firsts += (firsts[-1] + np.cumsum(counts, dtype=np.int64)).tolist()
        if len(counts) < len(run.shards):
            break
    known = [replace(shard, first=first) for shard, first in zip(stream.shards, firsts, strict=False)]
    return _with_shards(stream, [*known, *stream.shards[len(known) :]])


def count_shards(stream: Stream) -> list[int]:
    """The sequences in each, up to a bad one. That is reported when it is read, after those before it are done."""
    counts = []
    try:
        with listening(lambda _: None):
            for shard in stream.shards:
                counts.append(stream.count(shard))
    except Trouble:
        pass
    return counts


def paired(plan: Plan) -> bool:
    """Whether each shard of the flat arrays holds just the tokens of the leader's shard in the same place."""
    leader = plan.leader
    if plan.companions or leader.form is Form.PADDED or any(len(f.shards) != len(leader.shards) for f in plan.flats):
        return False
    if len(leader.shards) == 1:
        return True
    try:
        with listening(lambda _: None):
            return all(
                {flat.array(flat.shards[index]).shape[0] for flat in plan.flats} == {sum(_token_counts(leader, shard))}
                for index, shard in enumerate(leader.shards)
            )
    except Trouble:  # reported when the shard is read
        return False


def _token_counts(stream: Stream, shard: Shard) -> Iterator[int]:
    for piece in replace(stream, carry=False).pieces(shard):
        if "lengths" in piece.fields:
            yield int(whole_numbers(piece, "lengths").sum())
        else:
            yield next(iter(piece.tokens.values())).tokens


if TYPE_CHECKING:
    from seqeval_cli.run.resume import Ledger, Records

Advance = Callable[[int, int, int], None]  # shards, sequences, tokens; it raises once the job has been given up


@dataclass(frozen=True)
class Work(Generic[Total]):
    """All that is the same for every part."""

    job: Job[Total]
    device: Device
    threads: int
    max_memory: int | None
    divisible: bool  # work can start at any shard
    records: "Records | None"  # with the folders that take an output per shard
    resume: bool


@dataclass
class Outcome(Generic[Total]):
    total: Total
    sequences: int = 0
    tokens: int = 0
    unwritten: list[tuple[Part, int]] = field(default_factory=list)  # empty shards, and their first numbers

    def add(self, later: "Outcome[Total]") -> None:
        self.total += later.total
        self.sequences += later.sequences
        self.tokens += later.tokens
        self.unwritten += later.unwritten


def run_part(work: Work[Total], part: Part, writers: Mapping[str, Writer], advance: Advance) -> Outcome[Total]:
    advance(0, 0, 0)
    if work.records is None:
        outcome = _all_together(work, part, writers, advance)
    else:
        outcome = _shard_by_shard(work, work.records, part, writers, advance)
    if part.stop is not None and part.first + outcome.sequences != part.stop:
        message = f"{part.stop - part.first:,} sequences were counted from here, but {outcome.sequences:,} were read."
        raise Trouble(message, "Is something still writing the shards?", file=part.shards[0].file.label)
    return outcome


def _all_together(work: Work[Total], part: Part, writers: Mapping[str, Writer], advance: Advance) -> Outcome[Total]:
    aligner = Aligner(part.plan, part.first)
    bundler = Bundler(aligner)

    def fragments() -> Iterator[Fragment]:
        for shards, own in bundler.runs():
            yield from own
            advance(shards, 0, 0)

    try:
        outcome = _fold(work, part.plan, fragments(), writers, advance)
    except Trouble as trouble:
        for fragment in bundler.suspects(trouble):
            _compute(work, part.plan, [fragment])
        raise
    if part.last:
        aligner.finish()
    return outcome


def _fold(
    work: Work[Total], plan: Plan, fragments: Iterable[Fragment], writers: Mapping[str, Writer], advance: Advance
) -> Outcome[Total]:
    outcome = Outcome(work.job.nothing())
    with closing(on_threads(partial(_compute, work, plan), grouped(fragments, plan), work.threads)) as results:
        for one, outputs in results:
            outcome.add(one)
            for name, rows in outputs.items():
                if name in writers:
                    writers[name].write(rows)
            advance(0, one.sequences, one.tokens)
    return outcome


def _compute(work: Work[Total], plan: Plan, group: list[Fragment]) -> tuple[Outcome[Total], dict[str, Rows]]:
    try:
        with placing(group), work.device.active():
            batch = assemble(group, plan)
            needed = sum(fragment.size for fragment in group) + work.job.working_bytes(batch)
            what = f"A batch of {batch.tokens:,} tokens, of {group[0].pieces[0].label},"
            require_memory(needed, work.max_memory, what, "A sequence cannot be split.")
            total, outputs = work.job.run(batch, work.device)
    except Trouble:
        # An error without a sequence is put down to the batch's first shard, which may be sound.
        for fragment in group if len(group) > 1 else ():
            _compute(work, plan, [fragment])
        raise
    return Outcome(total, len(batch), batch.tokens), outputs


def _shard_by_shard(
    work: Work[Total], records: "Records", part: Part, writers: Mapping[str, Writer], advance: Advance
) -> Outcome[Total]:
    # Other inputs are walked once for the whole part, since a text file cannot be entered in the middle.
    shared = Aligner(part.plan, part.first) if part.plan.companions or not work.divisible else None
    outcome, ledger = Outcome(work.job.nothing()), records.ledger(work.job)
    for index in range(len(part.shards)):
        own, first = part.between(index, index + 1), part.first + outcome.sequences
        if work.resume and (record := ledger.finished(own, first)):
            if shared:
                shared.skip(record.sequences)
            for notice in record.notices:
                warn(notice)
            outcome.add(Outcome(record.total, record.sequences, record.tokens))
        else:
            aligner = shared or Aligner(own.plan, first)
            outcome.add(_write_shard(work, ledger, aligner, own, writers, advance, whole=not shared))
        advance(1, 0, 0)
    if shared and part.last:
        shared.finish()
    return outcome


def _write_shard(
    work: Work[Total],
    ledger: "Ledger",
    aligner: Aligner,
    part: Part,
    writers: Mapping[str, Writer],
    advance: Advance,
    *,
    whole: bool,
) -> Outcome[Total]:
    """`part` has one shard. If `whole`, nothing of the aligner's inputs may be left after it."""
    (shard,), first, notices = part.shards, aligner.next, list[str]()
    read = ledger.sealed_inputs(part, first) if work.divisible else []
    with ExitStack() as stack:
        staged = {name: stack.enter_context(folder.stage(shard)) for name, folder in ledger.folders.items()}
        formats = {name: folder.formats for name, folder in ledger.folders.items()}
        own = {name: stack.enter_context(open_writer(staged[name], one)) for name, one in formats.items() if one}
        with listening(notices.append):
            outcome = _fold(work, part.plan, aligner.fragments(shard), {**writers, **own}, advance)
        if whole:
            aligner.finish()
        if own and not outcome.sequences:
            outcome.unwritten.append((part, first))  # only the other shards can tell its columns
        else:
            for name in staged.keys() - own.keys():
                staged[name].write(shard_result(work, part, outcome.total))
            ledger.commit(shard, staged, own, ledger.record(read, first, outcome, notices))
    for notice in notices:
        warn(notice)
    return outcome


def shard_result(work: Work[Any], part: Part, total: Any) -> bytes:
    plan = part.plan
    inputs = {
        wanted.role: part.shards[0].file.label if stream is plan.leader else str(stream.source)
        for stream in plan.streams
        for wanted in stream.wanted
        if wanted.role in plan.kinds
    }
    with listening(lambda _: None):  # what is worth a warning in the whole is none in one shard
        figures = work.job.result(total)
    return json_line(headed(work.job.command, work.device, inputs, figures)).encode()
