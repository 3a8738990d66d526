"""The one function that turns a run of shards into a total, on a thread or on a Dask worker."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any, Generic

from seqeval_cli.devices import Device
from seqeval_cli.errors import Trouble, listening, warn
from seqeval_cli.files.writers import open_writer
from seqeval_cli.files.writers.rows import Rows, Writer
from seqeval_cli.jobs.alignment import Aligner
from seqeval_cli.jobs.batches import assemble, grouped
from seqeval_cli.jobs.bundling import Bundler
from seqeval_cli.jobs.fragments import Fragment, placing
from seqeval_cli.jobs.job import Job, Total
from seqeval_cli.jobs.partition import Part
from seqeval_cli.jobs.plan import Plan
from seqeval_cli.jobs.settings import require_memory
from seqeval_cli.jobs.threads import on_threads
from seqeval_cli.records import headed, json_line

if TYPE_CHECKING:
    from seqeval_cli.jobs.resume import Ledger, Records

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
        wanted.role: part.shards[0].file.label if feed is plan.leader else str(feed.source)
        for feed in plan.feeds
        for wanted in feed.wanted
        if wanted.role in plan.kinds
    }
    with listening(lambda _: None):  # what is worth a warning in the whole is none in one shard
        figures = work.job.result(total)
    return json_line(headed(work.job.command, work.device, inputs, figures)).encode()
