"""Tasks on a Dask cluster. Workers read and write the files; totals and warnings travel."""

import asyncio
import functools
import getpass
import importlib
import io
import itertools
import logging
import os
import pickle
import re
import tempfile
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from types import ModuleType
from typing import TYPE_CHECKING, Generic, TypeVar

from threadpoolctl import threadpool_limits

from seqeval_cli import __version__
from seqeval_cli.devices import Device, open_device
from seqeval_cli.doubts import accepted_doubts, accepting
from seqeval_cli.errors import InputError, listening, option, warn
from seqeval_cli.files.outputs.rows import Rows, Writer
from seqeval_cli.files.outputs.staging import Staged, partial_beside
from seqeval_cli.files.outputs.targets import Collected
from seqeval_cli.files.sources import Shard
from seqeval_cli.files.storage import File, make_folder, remove, remove_folder
from seqeval_cli.files.uris import is_remote, joined
from seqeval_cli.inputs.plan import Plan
from seqeval_cli.inputs.streams import Stream
from seqeval_cli.resources import Resources
from seqeval_cli.run.job import Total
from seqeval_cli.run.tasks import Advance, Outcome, Task, Work, count_shards, usual_task_count

if TYPE_CHECKING:
    from distributed import Future, LocalCluster
    from filelock import BaseFileLock

Value = TypeVar("Value")

_choosing = threading.Lock()
CONNECT_SECONDS = 4
WORKERLESS_SECONDS = 30


class Cluster:
    """Runs tasks on the workers of a Dask scheduler."""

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
        return self._workers.map(
            Call(functools.partial(count_shards, stream), _named(stream.shards)) for stream in streams
        )

    def run(
        self, work: Work[Total], tasks: list[Task], writers: Mapping[str, Writer], advance: Advance
    ) -> Iterator[Outcome[Total]]:
        work = work if work.device.kind == "cuda" else replace(work, threads=1)  # Dask decides how many run at once
        spools = {name: partial_beside(writer.staged.target.path) for name, writer in writers.items() if writer.staged}
        for folder in spools.values():
            self._tidying.callback(remove_folder, folder)
            make_folder(folder)
        returned = [name for name in writers if name not in spools]
        calls = (
            Call(functools.partial(_run_task, work, task, number, spools, returned), _named(task.shards))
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
    work: Work[Total], task: Task, number: int, spools: dict[str, str], returned: list[str]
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
        collected = {name: Collected() for name in returned}
        outcome = work.run(task, {**files, **collected}, advance)
        for spool in files.values():
            spool.staged.commit()
    return outcome, {name: one.batches for name, one in collected.items()}


def _require_in_sight(path: str, worker: str) -> None:
    """Refuse a worker that does not see a path: it would write to a disk of its own, and all would seem well."""
    if is_remote(path) or os.path.exists(path):
        return
    folder, name = os.path.split(path)
    if not (os.path.isdir(folder) and name in os.listdir(folder)):  # NFS may remember that it was not there
        hint = (
            "Every worker needs the inputs and outputs at the same paths: on a shared disk, or at URIs such as s3://."
        )
        raise InputError(f"the worker {worker} does not see this.", hint, file=path)


def own_gpu(asked: Device) -> Device:
    """Choose the first GPU, from the one asked for, that the fewest other workers have taken."""
    with _choosing:
        return _claimed(asked)[0]


@functools.cache
def _claimed(asked: Device) -> tuple[Device, "BaseFileLock"]:
    """Claim a GPU by locking a file, which a worker that dies gives up.

    GPUs go by their place on the bus, since CUDA_VISIBLE_DEVICES may number them differently for each worker.
    """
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


@dataclass(frozen=True)
class Call(Generic[Value]):
    function: Callable[[], Value]
    about: str  # the shards, for an error
    accepted: frozenset[str] = field(default_factory=accepted_doubts)


@dataclass(frozen=True)
class _Reply(Generic[Value]):
    result: Value | InputError
    warnings: list[str]


def _guarded() -> Callable[[str, io.BytesIO | None], object]:
    """Make a task that travels as code, so that a worker can refuse it whatever version it has, or none."""

    def seqeval_cli_task(version: str, payload: "io.BytesIO | None") -> object:
        import importlib.util

        there = importlib.util.find_spec("seqeval_cli")
        found = getattr(importlib.import_module("seqeval_cli"), "__version__", "none") if there else "none"
        if found != version or payload is None:
            return found
        return importlib.import_module("seqeval_cli.run.cluster").answer(payload.getvalue())

    return seqeval_cli_task


def answer(payload: bytes) -> _Reply[object]:
    """Make a call, on a worker. Bad input comes back as a value, since trying again would not mend it."""
    call = pickle.loads(payload)
    warnings: list[str] = []
    with listening(warnings.append), accepting(call.accepted):
        try:
            return _Reply(call.function(), warnings)
        except InputError as error:
            return _Reply(error, warnings)


def _dask() -> ModuleType:
    try:
        return importlib.import_module("distributed")
    except ImportError as error:
        raise InputError(f"{option('scheduler')} needs Dask.", "Install seqeval-cli with its extra: [dask].") from error


def local_cluster(workers: int, stack: ExitStack) -> "LocalCluster":
    distributed = _dask()
    import dask.config

    # By default a worker gives each large array back to the system, only to ask for it again for the next batch.
    stack.enter_context(dask.config.set({"distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None}))
    # Told its host, Dask opens no socket towards the outside to find one.
    cluster = distributed.LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        processes=True,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        memory_limit=0,
        silence_logs=logging.CRITICAL,
    )
    return stack.enter_context(cluster)


def checked_address(address: str) -> str:
    match = re.fullmatch(r"(?:(?!inproc)[a-z]+://)?(?:[^\s:/]+|\[[^\]]+\]):([0-9]{1,5})", address)
    if not match or not 0 < int(match[1]) < 1 << 16:
        raise InputError(f"{option('scheduler', address)} is no address.", "Write local, or tcp://HOST:PORT.")
    return address


async def _greet(address: str) -> None:
    """Dask's own timeout ends once a port accepts, and it would wait for ever for a server that says nothing."""
    distributed = _dask()
    async with distributed.rpc(address, connection_args=distributed.Security().get_connection_args("client")) as server:
        await server.ncores()


class Workers:
    """Calls functions on the workers of one scheduler, and passes on our errors and warnings."""

    def __init__(self, scheduler: "str | LocalCluster", stack: ExitStack) -> None:
        distributed = _dask()
        for name in ("distributed", "distributed.client", "tornado.application"):
            logging.getLogger(name).setLevel(logging.CRITICAL)  # their failures reach the user as ours
        self._name = scheduler if isinstance(scheduler, str) else scheduler.scheduler_address
        try:
            if isinstance(scheduler, str):
                asyncio.run(asyncio.wait_for(_greet(scheduler), CONNECT_SECONDS))
            self._client = distributed.Client(scheduler, timeout=CONNECT_SECONDS, set_as_default=False)
        except Exception as error:  # whatever else listens there may answer with anything
            message = f"The Dask scheduler at {self._name} cannot be reached."
            raise InputError(message, "Is it running, on that port?") from error
        stack.callback(self._client.close)  # which also cancels what is still to do
        self._task = _guarded()
        self._last_seen = time.monotonic()
        while not (threads := self._threads()):
            time.sleep(0.1)
        self.slots: int = sum(threads.values())

    def _threads(self) -> dict[str, int]:
        try:
            threads: dict[str, int] = self._client.nthreads()
        except (OSError, AttributeError) as error:
            raise self._lost() from error
        if threads:
            self._last_seen = time.monotonic()
        elif time.monotonic() - self._last_seen > WORKERLESS_SECONDS:
            message = f"The Dask scheduler at {self._name} has had no workers for {WORKERLESS_SECONDS} seconds."
            raise InputError(message, f"Start some, with: dask worker {self._name}")
        return threads

    def _lost(self) -> InputError:
        return InputError(f"The connection to the Dask scheduler at {self._name} was lost.")

    def require_version(self) -> None:
        """Refuse workers of another version before any work is done. Each task asks again, for those that join."""
        for worker, version in self._client.run(self._task, __version__, None, on_error="ignore").items():
            if version != __version__:
                raise _other_version(version, f"The worker {worker}")

    def map(self, calls: Iterable[Call[Value]]) -> Iterator[Value]:
        """Yield the result of each call, in order."""
        pending: deque[tuple[Future, Call[Value]]] = deque()
        for call in calls:
            if self._client.status != "running":
                raise self._lost()
            # Dask logs the arguments of a task that fails, and URIs hold secrets.
            payload = io.BytesIO(pickle.dumps(call))
            pending.append((self._client.submit(self._task, __version__, payload, pure=False, retries=2), call))
            if len(pending) >= 8 * self.slots + 16:
                yield self._wait(*pending.popleft())
        while pending:
            yield self._wait(*pending.popleft())

    def _wait(self, future: "Future", call: Call[Value]) -> Value:
        distributed = _dask()
        self._last_seen = time.monotonic()
        while True:
            try:
                reply: _Reply[Value] | str = future.result(timeout=2)
                break
            except TimeoutError:
                if future.status == "error":
                    raise
                self._threads()
            except distributed.KilledWorker as error:
                hint = "Have they enough memory?"
                raise InputError("every worker that took this died.", hint, file=call.about) from error
            except distributed.client.FutureCancelledError as error:
                raise self._lost() from error
        if not isinstance(reply, _Reply):
            raise _other_version(reply, "A worker that joined later")
        for message in reply.warnings:
            warn(message)
        if isinstance(reply.result, InputError):
            raise reply.result
        return reply.result


def _other_version(version: str, who: str) -> InputError:
    has = "no seqeval-cli" if version == "none" else f"seqeval-cli version {version}"
    return InputError(f"{who} has {has}, but this is version {__version__}.", "Install the same version everywhere.")
