"""Tasks on a Dask cluster. Workers read and write the files; totals and warnings travel."""

import functools
import getpass
import itertools
import os
import pickle
import re
import tempfile
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

from threadpoolctl import threadpool_limits

from seqeval_cli.devices import Device, open_device
from seqeval_cli.errors import InputError
from seqeval_cli.files.outputs.rows import Rows, Writer
from seqeval_cli.files.outputs.staging import Staged, partial_beside
from seqeval_cli.files.outputs.targets import Collected
from seqeval_cli.files.shards import Shard
from seqeval_cli.files.storage import File, make_folder, remove, remove_folder
from seqeval_cli.files.uris import is_remote, joined
from seqeval_cli.inputs.plan import Plan
from seqeval_cli.inputs.streams import Stream
from seqeval_cli.resources import Resources
from seqeval_cli.run.dask_client import Call, Workers, checked_address, local_cluster
from seqeval_cli.run.job import Total
from seqeval_cli.run.tasks import Advance, Outcome, Task, Work, count_shards, usual_task_count

_choosing = threading.Lock()


class Cluster:
    def __init__(self, resources: Resources, shards: int, stack: ExitStack) -> None:
        self._tidying = stack.enter_context(ExitStack())  # once the workers have been told to stop
        if resources.scheduler == "local":
            count = min(resources.threads, shards)
            if resources.device.kind == "cuda":
                count = min(count, resources.device.arrays.cuda.runtime.getDeviceCount())
            self._workers = Workers(local_cluster(count, stack), stack)
        else:
            self._workers = Workers(checked_address(str(resources.scheduler)), stack)
            self._workers.require_version()

    def task_count(self, plan: Plan, writers: Mapping[str, Writer]) -> int:
        slots = self._workers.slots
        count = max(8 * slots, usual_task_count(plan.leader.shards) // 4)
        # A task that begins within another input's shard may have to read that from its start.
        return min([count, *(max(2 * slots, len(stream.shards)) for stream in plan.companions)])

    def count(self, streams: list[Stream]) -> Iterator[list[int]]:
        return self._workers.map(Call(count_shards, (stream,), _named(stream.shards)) for stream in streams)

    def run(
        self, work: Work[Total], tasks: list[Task], writers: Mapping[str, Writer], advance: Advance
    ) -> Iterator[Outcome[Total]]:
        work = work if work.device.kind == "cuda" else replace(work, threads=1)  # Dask decides how many run at once
        spools = {name: partial_beside(writer.staged.target.path) for name, writer in writers.items() if writer.staged}
        for folder in spools.values():
            self._tidying.callback(remove_folder, folder)
            make_folder(folder)
        kept = [name for name in writers if name not in spools]
        calls = (
            Call(_run_task, (work, task, number, spools, kept), _named(task.shards))
            for number, task in enumerate(tasks)
        )
        for number, (outcome, rows) in enumerate(self._workers.map(calls)):
            for name, writer in writers.items():
                for batch in _unspooled(joined(spools[name], str(number))) if name in spools else rows[name]:
                    writer.write(batch)
            advance(len(tasks[number].shards), outcome.sequences, outcome.tokens)
            yield outcome


def _named(shards: Sequence[Shard]) -> str:
    return " to ".join(dict.fromkeys(shard.file.label for shard in (shards[0], shards[-1])))


class _Spool(Writer):
    """A task's share of an output that is one file. It lies beside that file until the client appends it."""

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
    work: Work[Total], task: Task, number: int, spools: dict[str, str], kept: list[str]
) -> tuple[Outcome[Total], dict[str, list[Rows]]]:
    from distributed import get_worker

    worker = get_worker()
    running = worker.state.tasks[worker.get_current_task()]

    def advance(*_: int) -> None:
        if running.state == "cancelled":
            raise _Cancelled

    shards = [stream.shards[0].file.path for stream in task.plan.streams if stream.source.values is None]
    for path in (*shards, *work.written_paths, *spools.values()):
        _require_in_sight(path, worker.address)
    if work.device.kind == "cuda":
        work = replace(work, device=own_gpu(work.device))
    with ExitStack() as stack:
        if work.job.uses_blas(work.device):  # the other cores belong to other workers
            stack.enter_context(threadpool_limits(1, user_api="blas"))
        paths = {name: joined(folder, str(number)) for name, folder in spools.items()}
        files = {name: _Spool(stack.enter_context(Staged(path, prove=False))) for name, path in paths.items()}
        collected = {name: Collected() for name in kept}
        outcome = work.run(task, {**files, **collected}, advance)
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
        raise InputError(f"the worker {worker} does not see this.", hint, file=path)


def own_gpu(asked: Device) -> Device:
    """The first, from the one asked for, that the fewest other workers have taken."""
    with _choosing:
        return _claimed(asked)[0]


@functools.cache
def _claimed(asked: Device) -> tuple[Device, Any]:
    """A claim is a locked file, which a worker that dies gives up. GPUs go by their place on the bus, since
    CUDA_VISIBLE_DEVICES may number them differently for each worker."""
    import filelock

    cuda = open_device(str(asked)).arrays.cuda
    count = cuda.runtime.getDeviceCount()
    for turn in itertools.count():
        share, index = turn // count, (asked.index + turn) % count
        name = re.sub(r"\W", "-", f"seqeval-cli-{_user()}-gpu-{cuda.Device(index).pci_bus_id}-{share}")
        claim = filelock.FileLock(os.path.join(tempfile.gettempdir(), f"{name}.lock"), timeout=0, thread_local=False)
        try:
            claim.acquire()
        except filelock.Timeout:
            continue
        return Device("cuda", index), claim
    raise AssertionError


def _user() -> object:
    return os.getuid() if hasattr(os, "getuid") else getpass.getuser()
