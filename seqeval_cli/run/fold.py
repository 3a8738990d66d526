"""Running a job over its batches: cut the shards into tasks, run each somewhere, add the totals in order."""

import contextvars
import re
import threading
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from typing import Any, Protocol

from seqeval_cli.errors import InputError, listening, warn
from seqeval_cli.files.outputs.rows import Writer
from seqeval_cli.files.outputs.targets import Folder, Outputs
from seqeval_cli.inputs.align import Batches
from seqeval_cli.inputs.batch import Batch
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
_MOST_ALIKE = 3  # warnings


def affordable_threads(resources: Resources) -> int:
    threads = min(resources.threads, _GPU_THREADS) if resources.device.kind == "cuda" else resources.threads
    if resources.max_memory is None and threads <= 4:
        return threads
    return max(1, min(threads, (resources.max_memory or available_memory()) // (16 * resources.batch_bytes)))


class ThisMachine:
    def __init__(self, work: Work[Any], plan: Plan, resources: Resources, stack: ExitStack) -> None:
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
    return stream.form is not Form.TABLE or all(shard.file.extension == ".parquet" for shard in stream.shards)


class Room:
    """The bytes that all tasks may still keep."""

    def __init__(self, size: int) -> None:
        self._left, self._lock = size, threading.Lock()

    def take(self, size: int) -> bool:
        with self._lock:
            fits = size <= self._left
            self._left -= size * fits
            return fits

    def give_back(self, size: int) -> None:
        self.take(-size)


class KeptBatches(Batches):
    """One task's batches. If they all fit, only the first pass reads them."""

    def __init__(self, batches: Batches, room: Room) -> None:
        super().__init__(batches.plan)
        self._source, self._room = batches, room
        self._kept: list[Batch] | None = None
        self._fits = True

    def __iter__(self) -> Iterator[Batch]:
        if self._kept is not None:
            self.shards_read = len(self.plan.leader.shards)
            yield from self._kept
            return
        kept, held = list[Batch](), 0
        for batch in self._source:
            self.shards_read, size = self._source.shards_read, _COPIES * batch.nbytes
            if self._fits and self._room.take(size):
                kept.append(batch)
                held += size
            elif self._fits:
                self._fits = False
                self._room.give_back(held)
                kept.clear()
            yield batch
        self.shards_read = self._source.shards_read
        self._kept = kept if self._fits else None


class Runner(Protocol):
    """Where tasks run: on this machine's threads, or on a Dask cluster."""

    def task_count(self, plan: Plan, writers: Mapping[str, Writer]) -> int: ...

    def count(self, streams: list[Stream]) -> Iterator[list[int]]: ...

    def run(
        self, work: Work[Total], tasks: list[Task], writers: Mapping[str, Writer], advance: Advance
    ) -> Iterator[Outcome[Total]]:
        """Each task's outcome, in order."""


def fold(job: Job[Total], batches: Batches, resources: Resources, outputs: Outputs | None = None) -> Total:
    """The total over all sequences. Rows go to `outputs` by name; the caller closes the writers."""
    folders = {name: one for name, one in (outputs or {}).items() if isinstance(one, Folder)}
    writers = {name: one for name, one in (outputs or {}).items() if not isinstance(one, Folder)}
    if folders:
        return _fold_into_folders(job, batches.plan.for_folders(), resources, folders, writers)
    if resources.resume:
        raise InputError("--resume needs a folder of outputs.", "Write one for each shard, with -o FOLDER/.")
    plan = batches.plan
    if plan.in_memory and plan.nbytes <= plan.batch_bytes and not job.uses_blas(resources.device):
        # A call from a training loop has no shards to share out, and threads would cost more than its one batch.
        work = Work(job, resources.device, 1, resources.max_memory)
        return _checked(work.run(Task(batches), writers, lambda *_: None), plan).total
    with ExitStack() as stack:
        return Passes(batches, resources, stack, many=False)(job, writers)


@contextmanager
def passes(batches: Batches, resources: Resources) -> Iterator["Passes"]:
    """To fold many jobs over the same batches: `with passes(batches, resources) as fold_once: fold_once(job)`.

    The jobs share one cluster, and each warning is given once. On this machine, batches that fit in half of the memory
    allowed are read only once, so a job must not change them.
    """
    with ExitStack() as stack:
        yield Passes(batches, resources, stack, many=True)


class Passes:
    """Folds jobs of one kind. The first decides the tasks, so that every pass adds in the same order."""

    def __init__(self, batches: Batches, resources: Resources, stack: ExitStack, *, many: bool) -> None:
        self._batches, self._resources, self._stack, self._many = batches, resources, stack, many
        self._threads = affordable_threads(resources)
        self._started: tuple[Runner, list[Task], Advance] | None = None
        stack.enter_context(_few_warnings())

    def __call__(self, job: Job[Total], writers: Mapping[str, Writer] | None = None) -> Total:
        plan, resources, writers = self._batches.plan, self._resources, writers or {}
        work = Work(job, resources.device, self._threads, resources.max_memory)
        runner, tasks, advance = self._started = self._started or self._start(work, writers)
        outcomes = runner.run(work, tasks, writers, advance)
        return _checked(_added(job, tasks, outcomes), plan).total

    def _start(self, work: Work[Any], writers: Mapping[str, Writer]) -> tuple[Runner, list[Task], Advance]:
        plan, resources = self._batches.plan, self._resources
        runner = _runner(work, plan, resources, self._stack)
        divisible = plan.divisible or (bool(resources.scheduler) and paired(plan))
        tasks = _tasks(work.job, self._batches, runner, runner.task_count(plan, writers) if divisible else 1)
        if self._many and not resources.scheduler:
            room = Room((resources.max_memory or available_memory()) // 2)
            tasks = [replace(task, batches=KeptBatches(task.batches, room)) for task in tasks]
        return runner, tasks, _watched(plan, resources, self._stack, counted=not self._many)


def _fold_into_folders(
    job: Job[Total], plan: Plan, resources: Resources, folders: dict[str, Folder], writers: Mapping[str, Writer]
) -> Total:
    from seqeval_cli.run.folders import FolderWork, require_own_shards
    from seqeval_cli.run.resume import settings_digest

    divisible = plan.divisible or paired(plan)
    if resources.resume and writers:
        warn("--resume skips nothing, since an output that is not a FOLDER/ needs the rows of every shard.")
    elif resources.resume and not divisible:
        warn(f"--resume skips nothing, since {plan.flats[0].source} is a flat array that is read from its start.")
    require_own_shards(plan, divisible)
    machine = resources.device, affordable_threads(resources), resources.max_memory
    resume = resources.resume and divisible and not writers
    work = FolderWork(job, *machine, folders, settings_digest(job, plan, folders), divisible, resume)
    with ExitStack() as stack:
        stack.enter_context(_few_warnings())
        for folder in folders.values():
            stack.enter_context(folder.reserved(plan.leader.shards))
        runner = _runner(work, plan, resources, stack)
        for folder in folders.values():
            stack.enter_context(folder.unfinished())
        count = runner.task_count(plan, writers) if divisible else 1
        # A record names the shards of the other inputs that served its own, so those must be known.
        tasks = _tasks(job, Batches(plan), runner, count, any(len(one.shards) > 1 for one in plan.companions))
        outcomes = runner.run(work, tasks, writers, _watched(plan, resources, stack))
        whole = _checked(_added(job, tasks, outcomes), plan)
        work.write_empty(plan.leader.shards, whole.unwritten)
        return whole.total


def _tasks(job: Job[Any], batches: Batches, runner: Runner, count: int, always_count: bool = False) -> list[Task]:
    """Unless they must be `numbered`, each numbers its sequences from 0, and its total is renumbered afterwards."""
    numbered = bool(batches.plan.companions) or job.numbers_rows
    if numbered and (count > 1 or always_count):
        batches = Batches(with_numbers(batches.plan, runner.count))
    return cut_into_tasks(batches, count, numbered=numbered)


def _added(job: Job[Total], tasks: list[Task], outcomes: Iterator[Outcome[Total]]) -> Outcome[Total]:
    whole = Outcome(job.nothing())
    for task in tasks:
        shift = whole.sequences - task.plan.first
        try:
            outcome = next(outcomes)
        except InputError as error:
            if error.sequence is not None:
                error.sequence += shift
            raise
        outcome.total = job.renumbered(outcome.total, shift)
        whole.add(outcome)
    return whole


def _checked(whole: Outcome[Total], plan: Plan) -> Outcome[Total]:
    if not whole.sequences:
        raise plan.no_sequences()
    if not whole.tokens and not plan.holds_spans:
        warn(f"No token of {plan.leader.source.label} counts: its sequences are empty, masked or ignored.")
    return whole


def _runner(work: Work[Any], plan: Plan, resources: Resources, stack: ExitStack) -> Runner:
    if not resources.scheduler:
        return ThisMachine(work, plan, resources, stack)
    from seqeval_cli.run.cluster import Cluster

    return Cluster(resources, len(plan.leader.shards), stack)


class _Abandoned(Exception):
    """Ends a thread's task once the job has failed elsewhere."""


def _watched(plan: Plan, resources: Resources, stack: ExitStack, *, counted: bool = True) -> Advance:
    """Unless `counted`, the watcher is not told how much there is to do."""
    over, watcher, leader = threading.Event(), resources.watcher, plan.leader
    stack.callback(over.set)
    if watcher and not counted:
        watcher.begin(1, None)
    elif watcher:
        file = leader.shards[0].file
        quick = leader.form is not Form.TABLE or (file.extension == ".parquet" and not leader.options.group_by)
        known = len(leader.shards) == 1 and quick
        watcher.begin(len(leader.shards), leader.count(leader.shards[0]) if known else None)

    def advance(shards: int, sequences: int, tokens: int) -> None:
        if over.is_set():
            raise _Abandoned
        if watcher:
            watcher.advance(shards, sequences, tokens)

    return advance


@contextmanager
def _few_warnings() -> Iterator[None]:
    """A warning that holds for every one of a thousand shards is not given a thousand times."""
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
