"""Parts on a Dask cluster. Workers read and write the files; totals and warnings travel."""

import os
import pickle
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace

from threadpoolctl import threadpool_limits

from seqeval_cli.errors import Trouble
from seqeval_cli.files.shards import UNFINISHED, Shard
from seqeval_cli.files.storage import File, is_remote, joined, make_folder, remove, remove_folder
from seqeval_cli.files.writers.rows import Rows, Writer
from seqeval_cli.files.writers.staging import Staged, partial_beside
from seqeval_cli.jobs.dask_client import Call, Workers, checked_address, local_cluster
from seqeval_cli.jobs.feeds import Feed
from seqeval_cli.jobs.job import Total
from seqeval_cli.jobs.outputs import Collected
from seqeval_cli.jobs.partition import Part, count_shards, usual_part_count
from seqeval_cli.jobs.parts import Advance, Outcome, Work, run_part
from seqeval_cli.jobs.plan import Plan
from seqeval_cli.jobs.settings import Settings


class Cluster:
    def __init__(self, settings: Settings, shards: int, stack: ExitStack) -> None:
        self._tidying = stack.enter_context(ExitStack())  # once the workers have been told to stop
        if settings.scheduler == "local":
            count = min(settings.threads, shards)
            if settings.device.kind == "cuda":
                count = min(count, settings.device.arrays.cuda.runtime.getDeviceCount())
            self._workers = Workers(local_cluster(count, stack), stack)
        else:
            self._workers = Workers(checked_address(str(settings.scheduler)), stack)
            self._workers.require_version()

    def part_count(self, plan: Plan, writers: Mapping[str, Writer]) -> int:
        slots = self._workers.slots
        count = max(8 * slots, usual_part_count(plan.leader.shards) // 4)
        # A part that begins within another input's shard may have to read that from its start.
        return min([count, *(max(2 * slots, len(feed.shards)) for feed in plan.companions)])

    def count(self, feeds: list[Feed]) -> Iterator[list[int]]:
        return self._workers.map(Call(count_shards, (feed,), _named(feed.shards)) for feed in feeds)

    def run(
        self, work: Work[Total], parts: list[Part], writers: Mapping[str, Writer], advance: Advance
    ) -> Iterator[Outcome[Total]]:
        work = work if work.device.kind == "cuda" else replace(work, threads=1)  # Dask decides how many run at once
        spools = {name: partial_beside(writer.staged.target.path) for name, writer in writers.items() if writer.staged}
        for folder in spools.values():
            self._tidying.callback(remove_folder, folder)
            make_folder(folder)
        kept = [name for name in writers if name not in spools]
        calls = (
            Call(_run_task, (work, part, number, spools, kept), _named(part.shards))
            for number, part in enumerate(parts)
        )
        for number, (outcome, rows) in enumerate(self._workers.map(calls)):
            for name, writer in writers.items():
                for batch in _unspooled(joined(spools[name], str(number))) if name in spools else rows[name]:
                    writer.write(batch)
            advance(len(parts[number].shards), outcome.sequences, outcome.tokens)
            yield outcome


def _named(shards: Sequence[Shard]) -> str:
    return " to ".join(dict.fromkeys(shard.file.label for shard in (shards[0], shards[-1])))


class _Spool(Writer):
    """A part's share of an output that is one file. It lies beside that file until the client appends it."""

    staged: Staged

    def __init__(self, staged: Staged) -> None:
        self.staged = staged

    def write(self, rows: Rows) -> None:
        self.staged.write(pickle.dumps(rows))


def _unspooled(path: str) -> Iterator[Rows]:
    with File(path, path).open() as file:
        while file.peek(1):  # type: ignore[attr-defined]
            yield pickle.load(file)  # what our own task wrote, under a name made for it
    remove(path)


class _Cancelled(Exception):
    """Dask cannot stop a running task, which might then write over the outputs of a later run."""


def _run_task(
    work: Work[Total], part: Part, number: int, spools: dict[str, str], kept: list[str]
) -> tuple[Outcome[Total], dict[str, list[Rows]]]:
    from distributed import get_worker

    worker = get_worker()
    task = worker.state.tasks[worker.get_current_task()]

    def advance(*_: int) -> None:
        if task.state == "cancelled":
            raise _Cancelled

    marks = [joined(folder.path, UNFINISHED) for folder in work.records.folders.values()] if work.records else []
    shards = [feed.shards[0].file.path for feed in part.plan.feeds if feed.source.values is None]
    for path in (*shards, *marks, *spools.values()):
        _require_in_sight(path, worker.address)
    if work.device.kind == "cuda":
        from seqeval_cli.jobs.gpus import own_gpu

        work = replace(work, device=own_gpu(work.device))
    with ExitStack() as stack:
        if work.job.uses_blas(work.device):  # the other cores belong to other workers
            stack.enter_context(threadpool_limits(1, user_api="blas"))
        paths = {name: joined(folder, str(number)) for name, folder in spools.items()}
        files = {name: _Spool(stack.enter_context(Staged(path, prove=False))) for name, path in paths.items()}
        collected = {name: Collected() for name in kept}
        outcome = run_part(work, part, {**files, **collected}, advance)
        for spool in files.values():
            spool.staged.commit()
    return outcome, {name: one.batches for name, one in collected.items()}


def _require_in_sight(path: str, worker: str) -> None:
    """Or a worker would write the outputs to a disk of its own, and the run would seem to have gone well."""
    if is_remote(path) or os.path.exists(path):
        return
    folder, name = os.path.split(path)
    if not (os.path.isdir(folder) and name in os.listdir(folder)):  # NFS may remember that it was not there
        hint = (
            "Every worker needs the inputs and outputs at the same paths: on a shared disk, or at URIs such as s3://."
        )
        raise Trouble(f"the worker {worker} does not see this.", hint, file=path)
