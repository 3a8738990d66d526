"""The one function that turns a run of shards into a total, on a thread or on a Dask worker."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Generic

from seqeval_cli import __version__
from seqeval_cli.devices import Device
from seqeval_cli.errors import listening, warn
from seqeval_cli.files.seals import seal
from seqeval_cli.files.shards import Shard
from seqeval_cli.files.writers import open_writer
from seqeval_cli.files.writers.rows import Rows, Writer
from seqeval_cli.jobs.alignment import Aligner
from seqeval_cli.jobs.batches import assemble, grouped
from seqeval_cli.jobs.fragments import Fragment, placing
from seqeval_cli.jobs.job import Job, Total
from seqeval_cli.jobs.plan import Plan
from seqeval_cli.jobs.settings import require_memory
from seqeval_cli.jobs.threads import on_threads
from seqeval_cli.records import json_line

if TYPE_CHECKING:
    from seqeval_cli.jobs.resume import Records

Advance = Callable[[int, int, int], None]  # shards, sequences, tokens


@dataclass(frozen=True)
class Work(Generic[Total]):
    """All that is the same for every part."""

    job: Job[Total]
    plan: Plan
    device: Device
    threads: int
    max_memory: int | None
    records: "Records | None"  # with the folders that take an output per shard
    resume: bool

    @property
    def needs_numbers(self) -> bool:
        """Otherwise each part numbers its sequences from 0, and its total is renumbered afterwards."""
        return bool(self.plan.companions) or self.job.numbers_rows


@dataclass(frozen=True)
class Part:
    shards: tuple[Shard, ...]
    first: int = 0
    last: bool = True


@dataclass
class Outcome(Generic[Total]):
    total: Total
    sequences: int = 0
    tokens: int = 0
    unwritten: list[tuple[Shard, int]] = field(default_factory=list)  # empty shards, and their first numbers

    def add(self, later: "Outcome[Total]") -> None:
        self.total += later.total
        self.sequences += later.sequences
        self.tokens += later.tokens
        self.unwritten += later.unwritten


def run_part(work: Work[Total], part: Part, writers: Mapping[str, Writer], advance: Advance) -> Outcome[Total]:
    aligner = Aligner(work.plan, part.first)
    if work.records is None:
        outcome = _fold(work, _fragments(aligner, part.shards, advance), writers, advance)
    else:
        outcome = Outcome(work.job.nothing())
        for shard in part.shards:
            finished = _finished(work, work.records, aligner, shard) if work.resume else None
            outcome.add(finished or _write_shard(work, work.records, aligner, shard, writers, advance))
            advance(1, 0, 0)
    if part.last:
        aligner.finish()
    return outcome


def _fragments(aligner: Aligner, shards: Iterable[Shard], advance: Advance) -> Iterator[Fragment]:
    for shard in shards:
        yield from aligner.fragments(shard)
        advance(1, 0, 0)


def _fold(
    work: Work[Total], fragments: Iterable[Fragment], writers: Mapping[str, Writer], advance: Advance
) -> Outcome[Total]:
    def compute(group: list[Fragment]) -> tuple[Outcome[Total], dict[str, Rows]]:
        with placing(group), work.device.active():
            batch = assemble(group, work.plan)
            needed = sum(fragment.size for fragment in group) + work.job.working_bytes(batch)
            what = f"A batch of {batch.tokens:,} tokens, from sequence {batch.first:,},"
            require_memory(needed, work.max_memory, what, "A sequence cannot be split.")
            total, outputs = work.job.run(batch, work.device)
        return Outcome(total, len(batch), batch.tokens), outputs

    outcome = Outcome(work.job.nothing())
    with closing(on_threads(compute, grouped(fragments, work.plan), work.threads)) as results:
        for one, outputs in results:
            outcome.add(one)
            for name, rows in outputs.items():
                if name in writers:
                    writers[name].write(rows)
            advance(0, one.sequences, one.tokens)
    return outcome


def _finished(work: Work[Total], records: "Records", aligner: Aligner, shard: Shard) -> Outcome[Total] | None:
    record = records.load(shard, type(work.job.nothing()))
    if record is None or (work.needs_numbers and record.first != aligner.next):
        return None
    total = work.job.renumbered(record.total, aligner.next - record.first)
    aligner.skip(record.sequences)
    for notice in record.notices:
        warn(notice)
    return Outcome(total, record.sequences, record.tokens)


def _write_shard(
    work: Work[Total],
    records: "Records",
    aligner: Aligner,
    shard: Shard,
    writers: Mapping[str, Writer],
    advance: Advance,
) -> Outcome[Total]:
    first, sealed, notices = aligner.next, seal(shard.file.path), list[str]()
    with ExitStack() as stack:
        staged = {name: stack.enter_context(folder.stage(shard)) for name, folder in records.folders.items()}
        formats = {name: folder.formats for name, folder in records.folders.items()}
        own = {name: stack.enter_context(open_writer(staged[name], one)) for name, one in formats.items() if one}
        with listening(notices.append):
            outcome = _fold(work, aligner.fragments(shard), {**writers, **own}, advance)
        if own and not outcome.sequences:  # its columns are known only from the other shards
            return replace(outcome, unwritten=[(shard, first)])
        for name in staged.keys() - own.keys():
            staged[name].write(shard_result(work, shard, outcome.total))
        for writer in own.values():
            writer.close()
        for file in staged.values():
            file.commit()
    records.save(shard, sealed, (first, outcome.sequences, outcome.tokens), notices, outcome.total)
    for notice in notices:
        warn(notice)
    return outcome


def shard_result(work: Work[Any], shard: Shard, total: Any) -> bytes:
    inputs = {
        wanted.role: shard.file.label if feed is work.plan.leader else str(feed.source)
        for feed in work.plan.feeds
        for wanted in feed.wanted
        if wanted.role in work.plan.kinds
    }
    with listening(lambda _: None):  # what is worth a warning in the whole is none in one shard
        figures = work.job.result(total)
    heading = {"command": work.job.command, "version": __version__, "device": str(work.device), "inputs": inputs}
    return json_line({**heading, **figures}).encode()
