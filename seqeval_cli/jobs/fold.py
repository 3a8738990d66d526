"""Running a job over its inputs: cut the shards into parts, run each somewhere, add the totals in order."""

import threading
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace

from seqeval_cli.errors import Trouble, warn
from seqeval_cli.files.shards import Shard
from seqeval_cli.files.writers.rows import Writer
from seqeval_cli.jobs.alignment import Aligner
from seqeval_cli.jobs.batches import Batch, assemble
from seqeval_cli.jobs.feeds import Form
from seqeval_cli.jobs.folders import Folder
from seqeval_cli.jobs.fragments import placing
from seqeval_cli.jobs.inputs import Inputs
from seqeval_cli.jobs.job import Job, Total
from seqeval_cli.jobs.outputs import Outputs
from seqeval_cli.jobs.partition import count_part, cut_into_parts, numbered, usual_part_count
from seqeval_cli.jobs.parts import Advance, Outcome, Work, run_part
from seqeval_cli.jobs.plan import Plan, make_plan
from seqeval_cli.jobs.settings import Settings, available_memory
from seqeval_cli.jobs.threads import on_threads

_GPU_THREADS = 3  # one copies in, one computes, one copies out


def first_batch(inputs: Inputs, settings: Settings) -> Batch:
    """A small batch from the start, with tokens if there are any: for a job that must know K or a type beforehand."""
    plan = make_plan(replace(inputs, carry=False, text=False), settings, batch_bytes=1 << 16)
    aligner, found = Aligner(plan), None
    for found in (fragment for shard in plan.leader.shards for fragment in aligner.fragments(shard)):
        if found.offsets[-1]:
            break
    if found is None:
        aligner.finish()
        raise _no_sequences(plan)
    with placing([found]):
        return assemble([found], plan)


def fold(job: Job[Total], inputs: Inputs, settings: Settings, outputs: Outputs | None = None) -> Total:
    """The total over all sequences. Rows go to `outputs` by name; the caller closes the writers."""
    folders = {name: one for name, one in (outputs or {}).items() if isinstance(one, Folder)}
    writers = {name: one for name, one in (outputs or {}).items() if not isinstance(one, Folder)}
    plan = make_plan(inputs, settings, carry_partitions=not folders)
    shards = plan.leader.shards
    if settings.resume and (writers or not folders):
        raise Trouble("--resume needs every output to be a folder.", "Write one for each shard, with -o FOLDER/.")
    if settings.resume and not plan.divisible:
        warn(f"{plan.flats[0].source} is a flat array, which is read from its start: --resume skips nothing.")
    with ExitStack() as stack:
        records = None
        if folders:
            from seqeval_cli.jobs.resume import Records, settings_digest

            if plan.leader.role not in plan.kinds or plan.leader.form is Form.WHOLE:
                raise Trouble("an output for each shard needs shards that know their sequences.", "Write one file.")
            for folder in folders.values():
                folder.prepare(shards)
                stack.callback(folder.sweep)
            records = Records(folders, settings_digest(job, plan, folders))
        # A task need not carry the names of all the other shards.
        lean = replace(plan, leader=replace(plan.leader, source=replace(plan.leader.source, shards=shards[:1])))
        resume, threads = settings.resume and plan.divisible, _affordable_threads(settings)
        work = Work(
            job, lean if plan.divisible else plan, settings.device, threads, settings.max_memory, records, resume
        )
        advance = _watched(plan, settings, stack)
        if settings.scheduler:
            from seqeval_cli.jobs.cluster import on_cluster

            outcomes = stack.enter_context(on_cluster(work, shards, writers, settings, advance))
        else:
            _limit_libraries(work, settings, stack)
            outcomes = stack.enter_context(closing(_on_this_machine(work, shards, writers, advance)))
        whole = _added(work, outcomes)
        if not whole.sequences:
            raise _no_sequences(plan)
        if records and whole.unwritten:
            from seqeval_cli.jobs.empty_shards import write_empty_outputs

            write_empty_outputs(work, records, shards, whole.unwritten)
    return whole.total


def _no_sequences(plan: Plan) -> Trouble:
    return Trouble("holds no sequences.", "Did the step that writes it finish?", file=plan.leader.source.label)


def _affordable_threads(settings: Settings) -> int:
    threads = min(settings.threads, _GPU_THREADS) if settings.device.kind == "cuda" else settings.threads
    if settings.max_memory is None and threads <= 4:
        return threads
    return max(1, min(threads, (settings.max_memory or available_memory()) // (16 * settings.batch_bytes)))


def _limit_libraries(work: Work[Total], settings: Settings, stack: ExitStack) -> None:
    if any(feed.form is Form.TABLE and feed.source.values is None for feed in work.plan.feeds):
        import pyarrow

        pyarrow.set_cpu_count(settings.threads)
    if work.job.uses_blas(work.device):
        from threadpoolctl import threadpool_limits

        stack.enter_context(threadpool_limits(1, user_api="blas"))


class _Abandoned(Exception):
    """Ends a thread's part once the job has failed elsewhere."""


def _watched(plan: Plan, settings: Settings, stack: ExitStack) -> Advance:
    over, watcher, leader = threading.Event(), settings.watcher, plan.leader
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


def _on_this_machine(
    work: Work[Total], shards: Sequence[Shard], writers: Mapping[str, Writer], advance: Advance
) -> Generator[Outcome[Total], None, None]:
    # One file is written in order, and another input is read in order: then only the batches run side by side.
    in_order = writers or len(work.plan.feeds) > 1
    parts = cut_into_parts(shards, 1 if in_order else usual_part_count(shards))
    outer = min(work.threads, len(parts))
    if work.needs_numbers:
        parts = numbered(parts, on_threads(lambda part: count_part(work.plan, part), parts[:-1], outer))
    inner = replace(work, threads=work.threads // outer)
    yield from on_threads(lambda part: run_part(inner, part, writers, advance), parts, outer, slack=outer)


def _added(work: Work[Total], outcomes: Iterator[Outcome[Total]]) -> Outcome[Total]:
    whole = Outcome(work.job.nothing())
    try:
        for outcome in outcomes:
            if not work.needs_numbers:
                outcome.total = work.job.renumbered(outcome.total, whole.sequences)
            whole.add(outcome)
    except Trouble as trouble:
        if trouble.sequence is not None and not work.needs_numbers:
            trouble.sequence += whole.sequences
        raise
    return whole
