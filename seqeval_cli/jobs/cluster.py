"""Parts on a Dask cluster. Workers read and write the files; totals and warnings travel."""

import logging
import pickle
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from typing import Any

from seqeval_cli import __version__
from seqeval_cli.devices import Device, open_device
from seqeval_cli.errors import Trouble, listening, warn
from seqeval_cli.files.shards import Shard
from seqeval_cli.files.storage import File, remove
from seqeval_cli.files.writers.rows import Rows, Writer
from seqeval_cli.files.writers.staging import Staged, partial_beside
from seqeval_cli.jobs.job import Total
from seqeval_cli.jobs.outputs import Collected
from seqeval_cli.jobs.partition import count_part, cut_into_parts, numbered, usual_part_count
from seqeval_cli.jobs.parts import Advance, Outcome, Part, Work, run_part
from seqeval_cli.jobs.settings import Settings
from seqeval_cli.jobs.threads import ahead

_CONNECT_SECONDS = 5
_WORKERLESS_SECONDS = 30


@contextmanager
def on_cluster(
    work: Work[Total], shards: Sequence[Shard], writers: Mapping[str, Writer], settings: Settings, advance: Advance
) -> Iterator[Iterator[Outcome[Total]]]:
    with ExitStack() as stack:
        cluster = _Cluster(_connect(settings, stack))
        # Each part reads another input from its own start, so with such inputs parts are few.
        count = 2 * cluster.slots if work.plan.companions else max(4 * cluster.slots, usual_part_count(shards) // 4)
        parts = cut_into_parts(shards, count if work.plan.divisible else 1)
        work = replace(work, threads=1)
        if work.needs_numbers:
            parts = numbered(parts, cluster.map(count_part, [(work.plan, part) for part in parts[:-1]]))
        files = {name: writer.staged.target.path for name, writer in writers.items() if writer.staged}
        spools = [{name: partial_beside(path) for name, path in files.items()} for _ in parts]
        for path in (path for own in spools for path in own.values()):
            stack.callback(remove, path)
        stack.callback(cluster.cancel)
        kept = [name for name in writers if name not in files]
        tasks = [(work, part, own, kept, cluster.gpus) for part, own in zip(parts, spools, strict=True)]

        def outcomes() -> Iterator[Outcome[Total]]:
            for part, own, (outcome, rows) in zip(parts, spools, cluster.map(_run_task, tasks), strict=True):
                for name, writer in writers.items():
                    for batch in _unspooled(own[name]) if name in own else rows[name]:
                        writer.write(batch)
                advance(len(part.shards), outcome.sequences, outcome.tokens)
                yield outcome

        yield outcomes()


def _connect(settings: Settings, stack: ExitStack) -> Any:
    try:
        import distributed
    except ImportError as error:
        raise Trouble("--scheduler needs Dask.", "Install seqeval-cli with its extra: [dask].") from error
    logging.getLogger("distributed").setLevel(logging.CRITICAL)  # its failures reach the user as ours
    address = settings.scheduler
    if address == "local":
        workers = settings.threads
        if settings.device.kind == "cuda":
            workers = min(workers, settings.device.arrays.cuda.runtime.getDeviceCount())
        # Told its host, Dask opens no socket towards the outside to find one.
        local = distributed.LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            processes=True,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            memory_limit=0,
            silence_logs=logging.CRITICAL,
        )
        address = stack.enter_context(local)
    elif "://" not in str(address) and ":" not in str(address):
        raise Trouble(f"--scheduler {address} is no address.", "Write local, or tcp://HOST:PORT.")
    try:
        client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise Trouble(f"The Dask scheduler at {address} cannot be reached.", "Is it running, on that port?") from error
    return stack.enter_context(client)


@dataclass(frozen=True)
class _Reply:
    value: Any
    trouble: Trouble | None
    notices: list[str]


def _guarded() -> Callable[[str, bytes], Any]:
    """A task that travels as code, so that a worker can refuse it whatever version it has, or none."""

    def task(version: str, payload: bytes) -> Any:
        import importlib.util

        found = (
            importlib.import_module("seqeval_cli").__version__ if importlib.util.find_spec("seqeval_cli") else "none"
        )
        if found != version or not payload:
            return found
        return importlib.import_module("seqeval_cli.jobs.cluster").answer(payload)

    return task


def answer(payload: bytes) -> _Reply:
    """On a worker. Bad input comes back as a value, since trying again would not mend it."""
    function, arguments = pickle.loads(payload)
    notices: list[str] = []
    with listening(notices.append):
        try:
            return _Reply(function(*arguments), None, notices)
        except Trouble as trouble:
            return _Reply(None, trouble, notices)


class _Cluster:
    def __init__(self, client: Any) -> None:
        self._client = client
        self._task = _guarded()
        self._pending: set[Any] = set()
        self._last_seen = time.monotonic()
        while not (threads := self._workers()):
            time.sleep(0.1)
        for worker, version in client.run(self._task, __version__, b"", on_error="ignore").items():
            _require_version(version, f"The worker {worker}")
        self.slots: int = sum(threads.values())
        self.gpus: dict[str, int] = {}  # each worker's rank on its own host
        hosts = Counter[str]()
        for worker in sorted(threads):
            host = worker.rpartition(":")[0]
            self.gpus[worker] = hosts[host]
            hosts[host] += 1

    def _workers(self) -> dict[str, int]:
        try:
            threads: dict[str, int] = self._client.nthreads()
        except (OSError, AttributeError) as error:
            raise Trouble("The connection to the Dask scheduler was lost.") from error
        if threads:
            self._last_seen = time.monotonic()
        elif time.monotonic() - self._last_seen > _WORKERLESS_SECONDS:
            raise Trouble(f"The Dask cluster has had no workers for {_WORKERLESS_SECONDS} seconds.", "Start some.")
        return threads

    def map(self, function: Callable[..., Any], calls: list[tuple[Any, ...]]) -> Iterator[Any]:
        def start(arguments: tuple[Any, ...]) -> Callable[[], Any]:
            payload = pickle.dumps((function, arguments))
            future = self._client.submit(self._task, __version__, payload, pure=False, retries=2)
            self._pending.add(future)
            return lambda: self._wait(future)

        return ahead(start, calls, 8 * self.slots + 16)

    def _wait(self, future: Any) -> Any:
        import distributed

        self._last_seen = time.monotonic()
        while True:
            try:
                reply = future.result(timeout=2)
                break
            except TimeoutError:
                if future.status == "error":
                    raise
                self._workers()
            except distributed.KilledWorker as error:
                raise Trouble("Every worker that took one of the tasks died.", "Do they have enough memory?") from error
            except distributed.client.FutureCancelledError as error:
                raise Trouble("The connection to the Dask scheduler was lost.") from error
        self._pending.remove(future)
        if not isinstance(reply, _Reply):
            _require_version(reply, "A worker that joined later")
        for notice in reply.notices:
            warn(notice)
        if reply.trouble:
            raise reply.trouble
        return reply.value

    def cancel(self) -> None:
        if self._pending and self._client.status == "running":
            self._client.cancel(list(self._pending))


def _require_version(version: str, who: str) -> None:
    if version != __version__:
        message = f"{who} has seqeval-cli version {version}, but this is {__version__}."
        raise Trouble(message, "Install the same version everywhere.")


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


def _run_task(
    work: Work[Total], part: Part, spools: dict[str, str], kept: list[str], gpus: dict[str, int]
) -> tuple[Outcome[Total], dict[str, list[Rows]]]:
    if work.device.kind == "cuda":
        from distributed import get_worker

        count = open_device("cuda").arrays.cuda.runtime.getDeviceCount()
        work = replace(work, device=Device("cuda", (work.device.index + gpus.get(get_worker().address, 0)) % count))
    with ExitStack() as stack:
        files = {name: _Spool(stack.enter_context(Staged(path))) for name, path in spools.items()}
        collected = {name: Collected() for name in kept}
        outcome = run_part(work, part, {**files, **collected}, lambda *_: None)
        for spool in files.values():
            spool.staged.commit()
    return outcome, {name: one.batches for name, one in collected.items()}
