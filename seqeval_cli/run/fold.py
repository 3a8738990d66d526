"""Running a job over its inputs: cut the shards into parts, run each somewhere, add the totals in order."""

import contextvars
import re
import threading
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any, Protocol

from seqeval_cli.errors import Trouble, listening, warn
from seqeval_cli.files.outputs.rows import Writer
from seqeval_cli.files.outputs.targets import Folder, Outputs
from seqeval_cli.inputs.align import Aligner, placing
from seqeval_cli.inputs.batches import Batch, assemble
from seqeval_cli.inputs.plan import Plan, make_plan
from seqeval_cli.inputs.request import Inputs
from seqeval_cli.inputs.streams import Form, Stream
from seqeval_cli.resources import Resources
from seqeval_cli.run.job import Job, Total
from seqeval_cli.run.tasks import Advance, Outcome, Part, Work, cut_into_parts, paired, with_numbers
from seqeval_cli.run.this_machine import ThisMachine, affordable_threads

_MOST_ALIKE = 3


@contextmanager
def few_warnings() -> Iterator[None]:
    outside, lock, counts = contextvars.copy_context(), threading.Lock(), Counter[str]()

    def hear(message: str) -> None:
        kind = re.sub(r"'[^']*'|\S*[0-9/]\S*", "", message)  # what remains without values, numbers and paths
        with lock:
            counts[kind] += 1
            if counts[kind] <= _MOST_ALIKE:
                outside.run(warn, message)

    with listening(hear):
        yield
    if rest := sum(max(0, count - _MOST_ALIKE) for count in counts.values()):
        warn(f"Warnings like these, of other shards, are not shown: {rest:,}.")


class Runner(Protocol):
    """Where parts run: on this machine's threads, or on a Dask cluster."""

    def part_count(self, plan: Plan, writers: Mapping[str, Writer]) -> int: ...

    def count(self, streams: list[Stream]) -> Iterator[list[int]]: ...

    def run(
        self, work: Work[Total], parts: list[Part], writers: Mapping[str, Writer], advance: Advance
    ) -> Iterator[Outcome[Total]]:
        """Each part's outcome, in order."""


def first_batch(inputs: Inputs, resources: Resources) -> Batch:
    """A small batch from the start, with tokens if there are any: for a job that must know K or a type beforehand."""
    plan = make_plan(replace(inputs, carry=False, text=False), resources, batch_bytes=1 << 16)
    aligner, found = Aligner(plan), None
    for found in (fragment for shard in plan.leader.shards for fragment in aligner.fragments(shard)):
        if found.offsets[-1]:
            break
    if found is None:
        aligner.finish()
        raise _no_sequences(plan)
    with placing([found]):
        return assemble([found], plan)


def fold(job: Job[Total], inputs: Inputs, resources: Resources, outputs: Outputs | None = None) -> Total:
    """The total over all sequences. Rows go to `outputs` by name; the caller closes the writers."""
    folders = {name: one for name, one in (outputs or {}).items() if isinstance(one, Folder)}
    writers = {name: one for name, one in (outputs or {}).items() if not isinstance(one, Folder)}
    plan = make_plan(inputs, resources, carry_partitions=not folders)
    work = _work(job, plan, resources, folders, writers)
    with ExitStack() as stack:
        stack.enter_context(few_warnings())
        for folder in folders.values():
            folder.prepare(plan.leader.shards)
            stack.callback(folder.sweep)
        runner = _runner(work, plan, resources, stack)
        for folder in folders.values():
            folder.mark_unfinished()
        advance = _watched(plan, resources, stack)
        count = runner.part_count(plan, writers) if work.divisible else 1
        # Otherwise each part numbers its sequences from 0, and its total is renumbered afterwards.
        numbered = bool(plan.companions) or job.numbers_rows
        if numbered and (count > 1 or (folders and any(len(stream.shards) > 1 for stream in plan.companions))):
            plan = with_numbers(plan, runner.count)
        parts = cut_into_parts(plan, count, numbered=numbered)
        whole = _added(job, parts, runner.run(work, parts, writers, advance))
        if not whole.sequences:
            raise _no_sequences(plan)
        if not whole.tokens:
            warn(f"No token of {plan.leader.source.label} counts: its sequences are empty, masked or ignored.")
        if work.records and whole.unwritten:
            from seqeval_cli.run.folders import write_empty_outputs

            write_empty_outputs(work, work.records, plan.leader.shards, whole.unwritten)
        for folder in folders.values():
            folder.mark_finished()
    return whole.total


def _no_sequences(plan: Plan) -> Trouble:
    return Trouble("holds no sequences.", "Did the step that writes it finish?", file=plan.leader.source.label)


def _work(
    job: Job[Total], plan: Plan, resources: Resources, folders: dict[str, Folder], writers: Mapping[str, Writer]
) -> Work[Total]:
    if resources.resume and not folders:
        raise Trouble("--resume needs a folder of outputs.", "Write one for each shard, with -o FOLDER/.")
    divisible = plan.divisible or (bool(folders or resources.scheduler) and paired(plan))
    if resources.resume and writers:
        warn("--resume skips nothing, since an output that is not a FOLDER/ needs the rows of every shard.")
    elif resources.resume and not divisible:
        warn(f"--resume skips nothing, since {plan.flats[0].source} is a flat array that is read from its start.")
    records = None
    if folders:
        from seqeval_cli.run.resume import Records, settings_digest

        _require_own_shards(plan, divisible)
        records = Records(folders, settings_digest(job, plan, folders))
    resume = resources.resume and divisible and not writers
    return Work(job, resources.device, affordable_threads(resources), resources.max_memory, divisible, records, resume)


def _require_own_shards(plan: Plan, divisible: bool) -> None:
    """Outputs are named after the leader's shards, which must not be those of --lod or --lengths alone."""

    def names(stream: Stream) -> list[str]:
        return [shard.relative for shard in stream.shards]

    if plan.leader.role not in plan.kinds and not (divisible and names(plan.leader) in map(names, plan.flats)):
        hint = "Write one file, or give --lod or --lengths a shard of the same name for each."
        raise Trouble("An output for each shard needs shards that know their sequences.", hint)


def _runner(work: Work[Any], plan: Plan, resources: Resources, stack: ExitStack) -> Runner:
    if not resources.scheduler:
        return ThisMachine(work, plan, resources, stack)
    from seqeval_cli.run.cluster import Cluster

    return Cluster(resources, len(plan.leader.shards), stack)


class _Abandoned(Exception):
    """Ends a thread's part once the job has failed elsewhere."""


def _watched(plan: Plan, resources: Resources, stack: ExitStack) -> Advance:
    over, watcher, leader = threading.Event(), resources.watcher, plan.leader
    stack.callback(over.set)
    if watcher:
        file = leader.shards[0].file
        counted = leader.form is not Form.TABLE or (file.extension == ".parquet" and not leader.options.group_by)
        known = len(leader.shards) == 1 and counted
        watcher.begin(len(leader.shards), leader.count(leader.shards[0]) if known else None)

    def advance(shards: int, sequences: int, tokens: int) -> None:
        if over.is_set():
            raise _Abandoned
        if watcher:
            watcher.advance(shards, sequences, tokens)

    return advance


def _added(job: Job[Total], parts: list[Part], outcomes: Iterator[Outcome[Total]]) -> Outcome[Total]:
    whole = Outcome(job.nothing())
    for part in parts:
        shift = whole.sequences - part.first
        try:
            outcome = next(outcomes)
        except Trouble as trouble:
            if trouble.sequence is not None:
                trouble.sequence += shift
            raise
        outcome.total = job.renumbered(outcome.total, shift)
        whole.add(outcome)
    return whole
