"""Running a job over its batches: cut the shards into tasks, run each somewhere, add the totals in order."""

import contextvars
import re
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from typing import Protocol

from seqeval_cli.errors import InputError, listening, option, warn
from seqeval_cli.files.outputs.rows import Writer
from seqeval_cli.files.outputs.targets import Folder, Outputs
from seqeval_cli.inputs.align import Batches, judge_order_alone
from seqeval_cli.inputs.batch import Batch
from seqeval_cli.inputs.doubts import judge_empty, judge_evidence
from seqeval_cli.inputs.plan import Plan
from seqeval_cli.inputs.streams import Form, Stream
from seqeval_cli.resources import Resources, available_memory, on_threads
from seqeval_cli.run.job import Job, Total
from seqeval_cli.run.tasks import (
    Advance,
    Outcome,
    Task,
    Work,
    count_shards,
    cut_into_tasks,
    paired,
    usual_task_count,
    with_numbers,
)

_GPU_THREADS = 3  # one copies in, one computes, one copies out
_COPIES = 2  # of a batch's values: as they were read, and without padding or joined
_COMPRESSION = 32  # the ratio of a well compressed file
_MOST_ALIKE = 3  # warnings


class Runner(Protocol):
    """Where tasks run: on this machine's threads, or on a Dask cluster."""

    def task_count(self, plan: Plan, writers: Mapping[str, Writer]) -> int: ...

    def count(self, streams: list[Stream]) -> Iterator[list[int]]: ...

    def run(
        self, work: Work[Total], tasks: list[Task], writers: Mapping[str, Writer], advance: Advance
    ) -> Iterator[Outcome[Total]]:
        """Yield each task's outcome, in order."""


def fold(
    job: Job[Total],
    batches: Batches,
    resources: Resources,
    outputs: Outputs | None = None,
    judge: Callable[[Total], None] = lambda _: None,
) -> Total:
    """Return the total over all sequences. Rows go to `outputs` by name, and the caller closes the writers.

    `judge` sees the total once, skipped shards included. If it raises, folders of outputs stay marked as unfinished.
    """
    folders = {name: one for name, one in (outputs or {}).items() if isinstance(one, Folder)}
    writers = {name: one for name, one in (outputs or {}).items() if not isinstance(one, Folder)}
    plan = batches.plan
    if folders:
        return _fold_into_folders(job, batches, resources, folders, writers, judge)
    if resources.resume:
        raise InputError(f"{option('resume')} needs a folder of outputs.", "Write one for each shard, with -o FOLDER/.")
    if plan.in_memory and plan.nbytes <= plan.batch_bytes and not job.uses_blas(resources.device):
        # A call from a training loop has no shards to share out, and threads would cost more than its one batch.
        work = Work(job, resources.device, 1, resources.max_memory)
        total = _checked(work.run(Task(batches), writers, lambda *_: None), batches).total
    else:
        with ExitStack() as stack:
            total = Passes(batches, resources, stack, many=False)(job, writers)
    judge(total)
    return total


@contextmanager
def passes(batches: Batches, resources: Resources) -> Iterator["Passes"]:
    """Fold many jobs over the same batches: `with passes(batches, resources) as fold_once: fold_once(job)`.

    The jobs share one cluster, and each warning is given once. On this machine, batches that fit in half of the memory
    allowed are read only once, so a job must not change them.
    """
    with ExitStack() as stack:
        yield Passes(batches, resources, stack, many=True)


class Passes:
    """Folds jobs of one kind. The first decides the tasks, so that every pass adds in the same order."""

    def __init__(self, batches: Batches, resources: Resources, stack: ExitStack, *, many: bool) -> None:
        self._batches, self._resources, self._stack, self._many = batches, resources, stack, many
        self._threads = 1 if _is_small(batches.plan, resources) else _affordable_threads(resources)
        self._started: tuple[Runner, list[Task], Advance] | None = None
        stack.enter_context(_few_warnings())

    def __call__(self, job: Job[Total], writers: Mapping[str, Writer] | None = None) -> Total:
        plan, resources, writers = self._batches.plan, self._resources, writers or {}
        work = Work(job, resources.device, self._threads, resources.max_memory)
        runner, tasks, advance = self._started = self._started or self._start(work, writers)
        outcomes = runner.run(work, tasks, writers, advance)
        return _checked(_added(job, plan, tasks, outcomes), self._batches).total

    def _start(self, work: Work[Total], writers: Mapping[str, Writer]) -> tuple[Runner, list[Task], Advance]:
        plan, resources = self._batches.plan, self._resources
        runner = _runner(work, plan, resources, self._stack)
        divisible = plan.divisible or (bool(resources.scheduler) and paired(plan))
        tasks = _tasks(work.job, self._batches, runner, runner.task_count(plan, writers) if divisible else 1)
        if self._many and not resources.scheduler:
            budget = _CacheBudget((resources.max_memory or available_memory()) // 2)
            tasks = [replace(task, batches=_CachedBatches(task.batches, budget)) for task in tasks]
        return runner, tasks, _watched(plan, resources, self._stack, counted=not self._many)


class _CacheBudget:
    """The bytes that the batches of all tasks may still take, to stay in memory between passes."""

    def __init__(self, size: int) -> None:
        self._room, self._lock = size, threading.Lock()

    def reserve(self, size: int) -> bool:
        """Take so many bytes if they are left, or with a negative size give them back."""
        with self._lock:
            fits = size <= self._room
            self._room -= size * fits
            return fits


class _CachedBatches(Batches):
    """One task's batches. If they all fit in the cache, only the first pass reads them."""

    def __init__(self, batches: Batches, budget: _CacheBudget) -> None:
        super().__init__(batches.plan)
        self._source, self._budget = batches, budget
        self._cached: list[Batch] | None = None
        self._fits = True

    def __iter__(self) -> Iterator[Batch]:
        if self._cached is not None:
            self.shards_read = len(self.plan.leader.shards)
            yield from self._cached
            return
        batches, reserved = list[Batch](), 0
        for batch in self._source:
            self.shards_read, size = self._source.shards_read, _COPIES * batch.nbytes
            if self._fits and self._budget.reserve(size):
                batches.append(batch)
                reserved += size
            elif self._fits:
                self._fits = False
                self._budget.reserve(-reserved)
                batches.clear()
            yield batch
        self.shards_read = self._source.shards_read
        self._cached = batches if self._fits else None


def _fold_into_folders(
    job: Job[Total],
    batches: Batches,
    resources: Resources,
    folders: dict[str, Folder],
    writers: Mapping[str, Writer],
    judge: Callable[[Total], None],
) -> Total:
    from seqeval_cli.run.folders import FolderWork, require_own_shards
    from seqeval_cli.run.resume import settings_digest

    plan = batches.plan.for_folders()
    divisible = plan.divisible or paired(plan)
    if resources.resume and writers:
        warn(f"{option('resume')} skips nothing, since an output that is not a FOLDER/ needs the rows of every shard.")
    elif resources.resume and not divisible:
        warn(f"{option('resume')} skips nothing, since {plan.flats[0].source} is a flat array, read from its start.")
    require_own_shards(plan, divisible)
    machine = resources.device, _affordable_threads(resources), resources.max_memory
    resume = resources.resume and divisible and not writers
    work = FolderWork(job, *machine, folders, settings_digest(job, plan, folders), divisible, resume)
    with ExitStack() as stack:
        for folder in folders.values():
            stack.enter_context(folder.reserved(plan.leader.shards))
        runner = _runner(work, plan, resources, stack)
        for folder in folders.values():
            stack.enter_context(folder.unfinished())
        count = runner.task_count(plan, writers) if divisible else 1
        with _few_warnings():
            # A record names the shards of the other inputs that served its own, so those must be known.
            tasks = _tasks(job, Batches(plan), runner, count, any(len(one.shards) > 1 for one in plan.companions))
            outcomes = runner.run(work, tasks, writers, _watched(plan, resources, stack))
            whole = _checked(_added(job, plan, tasks, outcomes), batches)
        if resume:
            _tell_skipped(whole.resumed, len(plan.leader.shards))
        judge(whole.total)
        work.write_empty(plan.leader.shards, whole.unwritten)
        return whole.total


def _tell_skipped(skipped: int, shards: int) -> None:
    rest = " A shard is skipped only if this version finished it, with the same files and settings."
    warn(f"{option('resume')} skipped {skipped:,} of {shards:,} shard{'s' * (shards != 1)}.{rest * (skipped < shards)}")


def _tasks(job: Job[Total], batches: Batches, runner: Runner, count: int, always_count: bool = False) -> list[Task]:
    """Cut the batches into tasks. Where it may, each numbers its sequences from 0 and is renumbered afterwards."""
    numbered = bool(batches.plan.companions) or job.numbers_rows
    if numbered and (count > 1 or always_count):
        batches = Batches(with_numbers(batches.plan, runner.count))
    return cut_into_tasks(batches, count, numbered=numbered)


def _added(job: Job[Total], plan: Plan, tasks: list[Task], outcomes: Iterator[Outcome[Total]]) -> Outcome[Total]:
    whole = Outcome(job.nothing())
    for task in tasks:
        shift = whole.sequences - task.plan.first
        try:
            outcome = next(outcomes)
        except InputError as error:
            if error.among_other_ids:
                judge_order_alone(plan)
            if error.sequence is not None:
                error.sequence += shift
            raise
        outcome.total = job.renumbered(outcome.total, shift)
        whole.add(outcome)
    return whole


def _checked(whole: Outcome[Total], batches: Batches) -> Outcome[Total]:
    """Judge what only the whole input shows, and tell `batches` how many rows were skipped."""
    plan, batches.skipped = batches.plan, whole.skipped
    if not whole.counted:
        raise plan.no_sequences(skipped=bool(whole.skipped))
    judge_evidence(whole.evidence, plan)
    if not whole.tokens:
        judge_empty(plan)
    return whole


def _is_small(plan: Plan, resources: Resources) -> bool:
    """Return True if each input is one file, and all make one batch, even if they are well compressed."""
    if resources.scheduler or any(len(one.shards) > 1 or one.source.values is not None for one in plan.streams):
        return False
    return _COMPRESSION * sum(shard.size for one in plan.streams for shard in one.shards) <= plan.batch_bytes


def _affordable_threads(resources: Resources) -> int:
    threads = min(resources.threads, _GPU_THREADS) if resources.device.kind == "cuda" else resources.threads
    if resources.max_memory is None and threads <= 4:
        return threads
    return max(1, min(threads, (resources.max_memory or available_memory()) // (16 * resources.batch_bytes)))


class ThisMachine:
    """Runs tasks on this machine's threads."""

    def __init__(self, work: Work[Total], plan: Plan, resources: Resources, stack: ExitStack) -> None:
        self._threads, self._stack = work.threads, stack
        self._running: set[threading.Event] = set()
        if any(stream.form is Form.TABLE and stream.source.values is None for stream in plan.streams):
            import pyarrow

            pyarrow.set_cpu_count(resources.threads)
        if work.job.uses_blas(work.device):
            from threadpoolctl import threadpool_limits

            stack.enter_context(threadpool_limits(1, user_api="blas"))
        stack.push(self._wait)

    def task_count(self, plan: Plan, writers: Mapping[str, Writer]) -> int:
        """Within one task the files are read in order, and only the batches run side by side."""
        if writers or plan.flats or (plan.companions and not all(map(_is_quick_to_count, plan.streams))):
            return 1
        return min([usual_task_count(plan.leader.shards), *(len(stream.shards) for stream in plan.companions)])

    def count(self, streams: list[Stream]) -> Iterator[list[int]]:
        return self._stack.enter_context(closing(on_threads(count_shards, streams, self._threads)))

    def run(
        self, work: Work[Total], tasks: list[Task], writers: Mapping[str, Writer], advance: Advance
    ) -> Iterator[Outcome[Total]]:
        outer = min(work.threads, len(tasks))
        inner = replace(work, threads=work.threads // outer)

        def run_one(task: Task) -> Outcome[Total]:
            self._running.add(ended := threading.Event())
            try:
                return inner.run(task, writers, advance)
            finally:
                self._running.discard(ended)
                ended.set()

        return self._stack.enter_context(closing(on_threads(run_one, tasks, outer, slack=outer)))

    def _wait(self, _: object, error: BaseException | None, __: object) -> None:
        """After an error the other tasks stop at their next batch, and tidy up. Ctrl-C does not wait for that."""
        for ended in self._running.copy() if isinstance(error, Exception) else ():
            ended.wait()


def _is_quick_to_count(stream: Stream) -> bool:
    return stream.form is not Form.TABLE or all(stream.format_of(shard).counts_rows for shard in stream.shards)


def _runner(work: Work[Total], plan: Plan, resources: Resources, stack: ExitStack) -> Runner:
    if not resources.scheduler:
        return ThisMachine(work, plan, resources, stack)
    from seqeval_cli.run.cluster import Cluster

    return Cluster(resources, len(plan.leader.shards), stack)


class _Abandoned(Exception):
    """Ends a thread's task once the job has failed elsewhere."""


def _watched(plan: Plan, resources: Resources, stack: ExitStack, *, counted: bool = True) -> Advance:
    """Start watching the progress. Unless `counted`, the watcher is not told how much there is to do."""
    over, watcher, leader = threading.Event(), resources.watcher, plan.leader
    stack.callback(over.set)
    if watcher and not counted:
        watcher.begin(1, None)
    elif watcher:
        known = len(leader.shards) == 1 and _is_quick_to_count(leader) and not leader.options.group_by
        watcher.begin(len(leader.shards), leader.count(leader.shards[0]) if known else None)

    def advance(shards: int, sequences: int, tokens: int) -> None:
        if over.is_set():
            raise _Abandoned
        if watcher:
            watcher.advance(shards, sequences, tokens)

    return advance


@contextmanager
def _few_warnings() -> Iterator[None]:
    """Give only the first few of warnings that are alike, since one may hold for each of a thousand shards."""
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
