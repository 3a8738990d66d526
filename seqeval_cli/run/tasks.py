"""A task is the shards that one thread or worker takes: how a job is cut into tasks, and how one is run."""

import contextvars
import math
import sys
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from itertools import chain, pairwise
from typing import Generic

import numpy as np

from seqeval_cli.devices import Device
from seqeval_cli.errors import InputError
from seqeval_cli.files.outputs.rows import Rows, Writer
from seqeval_cli.files.sources import Shard
from seqeval_cli.inputs.align import Batches
from seqeval_cli.inputs.batch import Batch, Evidence, combined
from seqeval_cli.inputs.doubts import count_numerals
from seqeval_cli.inputs.plan import Plan
from seqeval_cli.inputs.streams import Form, Stream, whole_numbers
from seqeval_cli.resources import on_threads, require_memory, task_threads
from seqeval_cli.run.job import Job, Total

_TASK_BYTES, _TASK_SHARDS = 8 << 20, 64  # enough to fill a few batches

Advance = Callable[[int, int, int], None]  # shards, sequences, tokens; it raises once the job has been given up
Counter = Callable[[list[Stream]], Iterable[list[int]]]  # maps `count_shards` over these, wherever work is done


@dataclass(frozen=True)
class Task:
    batches: Batches
    stop: int | None = None  # the number of the sequence after its last, where that has been counted

    @property
    def plan(self) -> Plan:
        return self.batches.plan

    @property
    def shards(self) -> tuple[Shard, ...]:
        return self.plan.leader.shards

    def between(self, start: int, stop: int) -> "Task":
        """Return the task of these of its shards. It can be run on its own only if any flat arrays are `paired`."""
        plan, shards = self.plan, self.shards
        if stop - start == len(shards):
            return self
        first, end = shards[start].first, self.stop if stop == len(shards) else shards[stop].first
        last = plan.last and stop == len(shards)
        narrow = replace(
            plan,
            leader=plan.leader.with_shards(shards[start:stop]),
            companions=tuple(_covering(stream, first, None if last else end) for stream in plan.companions),
            flats=tuple(stream.with_shards(stream.shards[start:stop] or stream.shards) for stream in plan.flats),
            last=last,
        )
        return Task(Batches(narrow), end)


@dataclass
class Outcome(Generic[Total]):
    """What some batches or shards came to."""

    total: Total
    sequences: int = 0  # that were read, with the skipped rows
    tokens: int = 0
    skipped: int | None = None  # rows of gold, if it can mark any
    evidence: dict[str, Evidence] = field(default_factory=dict)
    resumed: int = 0  # shards whose totals came from their records
    # The shards that had no rows to write, each with its first number and its outcome.
    unwritten: "list[tuple[Task, int, Outcome[Total]]]" = field(default_factory=list)

    @property
    def counted(self) -> int:
        return self.sequences - (self.skipped or 0)

    def add(self, later: "Outcome[Total]") -> None:
        self.total += later.total
        self.sequences += later.sequences
        self.tokens += later.tokens
        if later.skipped is not None:
            self.skipped = (self.skipped or 0) + later.skipped
        self.evidence = combined(self.evidence, later.evidence)
        self.resumed += later.resumed
        self.unwritten += later.unwritten


@dataclass(frozen=True)
class Work(Generic[Total]):
    """Turns a task into its outcome, on a thread or on a Dask worker."""

    job: Job[Total]
    device: Device
    threads: int
    max_memory: int | None

    def run(self, task: Task, writers: Mapping[str, Writer], advance: Advance) -> Outcome[Total]:
        advance(0, 0, 0)
        context = contextvars.copy_context()
        context.run(task_threads.set, self.threads)
        outcome = context.run(self._run_shards, task, writers, advance)
        if task.stop is not None and (counted := task.stop - task.plan.first) != outcome.sequences:
            message = f"{counted:,} sequences were counted from here, but {outcome.sequences:,} were read."
            raise InputError(message, "Is something still writing the shards?", file=task.shards[0].file.label)
        return outcome

    @property
    def written_paths(self) -> list[str]:
        """The paths that a worker must see, or it would not be writing where the command reads."""
        return []

    def _run_shards(self, task: Task, writers: Mapping[str, Writer], advance: Advance) -> Outcome[Total]:
        told = 0

        def with_shards(_: int, sequences: int, tokens: int) -> None:
            nonlocal told
            before, told = told, task.batches.shards_read
            advance(told - before, sequences, tokens)

        outcome = self._run_batches(task.batches, writers, with_shards)
        with_shards(0, 0, 0)
        return outcome

    def _run_batches(self, batches: Iterable[Batch], writers: Mapping[str, Writer], advance: Advance) -> Outcome[Total]:
        outcome = Outcome(self.job.nothing())
        with closing(on_threads(self._compute, batches, self.threads)) as results:
            for one, outputs in results:
                outcome.add(one)
                for name, rows in outputs.items():
                    for part in chain([replace(rows, further=())], rows.further) if name in writers else ():
                        writers[name].write(part)
                advance(0, one.sequences, one.tokens)
        return outcome

    def _compute(self, batch: Batch) -> tuple[Outcome[Total], dict[str, Rows]]:
        total, outputs = self._run_job(batch) if len(batch) else (self.job.nothing(), {})
        if len(batch) and batch.plan.inputs.without_prefixes:
            batch.evidence |= count_numerals(batch)
        return Outcome(total, batch.rows_read, batch.token_count, batch.skipped, batch.evidence), outputs

    def _run_job(self, batch: Batch) -> tuple[Total, dict[str, Rows]]:
        with batch.placing(), self.device.active():
            what = f"A batch of {batch.token_count:,} tokens, of {batch.pieces[0].label},"
            needed = batch.nbytes + self.job.working_bytes(batch)
            require_memory(needed, self.max_memory, what, "A sequence cannot be split.")
            return self.job.run(batch, self.device)


def _covering(stream: Stream, first: int | None, stop: int | None) -> Stream:
    """Narrow a stream to the shards that may hold these sequences."""
    if len(stream.shards) == 1 or first is None:
        return stream

    def begins(shard: Shard) -> int:
        return sys.maxsize if shard.first is None else shard.first

    start = max(0, bisect_right(stream.shards, first, key=begins) - 1)
    end = len(stream.shards) if stop is None else max(start + 1, bisect_left(stream.shards, stop, key=begins))
    counted = end < len(stream.shards) and stream.shards[end].first is not None
    return stream.with_shards(stream.shards[start : end if counted else None])


def cut_into_tasks(batches: Batches, count: int, *, numbered: bool) -> list[Task]:
    """Make about `count` tasks of similar cost. If `numbered`, each begins at a shard whose `first` is known."""
    shards = batches.plan.leader.shards
    if count == 1:
        return [Task(batches)]
    cuts = (cut for cut in _edges(shards, count)[1:-1] if not numbered or shards[cut].first is not None)
    return [Task(batches).between(start, stop) for start, stop in pairwise([0, *cuts, len(shards)])]


def _edges(shards: Sequence[Shard], count: int) -> list[int]:
    costs = np.cumsum([_cost(shard) for shard in shards])
    # By their middles, so that shards of nearly one size never share a task while there are tasks to spare.
    middles = costs - np.diff(costs, prepend=0) / 2
    return [0, *(np.flatnonzero(np.diff(middles * count // costs[-1])) + 1).tolist(), len(shards)]


def _cost(shard: Shard) -> int:
    return max(shard.size, _TASK_BYTES // _TASK_SHARDS)


def usual_task_count(shards: Sequence[Shard]) -> int:
    """Choose the number of tasks by the shards and never by the threads, so that sums repeat exactly."""
    return math.ceil(sum(map(_cost, shards)) / _TASK_BYTES)


def with_numbers(plan: Plan, counter: Counter) -> Plan:
    """Set `first` in the shards of the leader and its companions, as far as they can be counted."""
    return replace(
        plan,
        leader=_numbered(plan.leader, counter),
        companions=tuple(_numbered(stream, counter) for stream in plan.companions),
    )


def _numbered(stream: Stream, counter: Counter) -> Stream:
    if len(stream.shards) == 1 or stream.shards[-1].first is not None:
        return stream
    earlier, firsts = stream.shards[:-1], [0]
    edges = _edges(earlier, usual_task_count(earlier))
    runs = [stream.with_shards(earlier[start:stop]) for start, stop in pairwise(edges)]
    for run, counts in zip(runs, counter(runs), strict=True):
        firsts += (firsts[-1] + np.cumsum(counts, dtype=np.int64)).tolist()
        if len(counts) < len(run.shards):
            break
    known = [replace(shard, first=first) for shard, first in zip(stream.shards, firsts, strict=False)]
    return stream.with_shards([*known, *stream.shards[len(known) :]])


def count_shards(stream: Stream) -> list[int]:
    """Count the sequences in each shard, up to a bad one. That is reported when it is read, in its turn."""
    counts = []
    try:
        for shard in stream.shards:
            counts.append(stream.count(shard))
    except InputError:
        pass
    return counts


def paired(plan: Plan) -> bool:
    """Return True if each shard of the flat arrays holds just the tokens of the leader's shard in the same place."""
    leader = plan.leader
    if plan.companions or leader.form is Form.PADDED or any(len(f.shards) != len(leader.shards) for f in plan.flats):
        return False
    if len(leader.shards) == 1:
        return True
    try:
        return all(
            {flat.array(flat.shards[index]).shape[0] for flat in plan.flats} == {sum(_token_counts(leader, shard))}
            for index, shard in enumerate(leader.shards)
        )
    except InputError:  # reported when the shard is read
        return False


def _token_counts(stream: Stream, shard: Shard) -> Iterator[int]:
    for piece in replace(stream, carry=False).pieces(shard):
        if "lengths" in piece.fields:
            yield int(whole_numbers(piece, "lengths").sum())
        else:
            yield next(iter(piece.tokens.values())).tokens
