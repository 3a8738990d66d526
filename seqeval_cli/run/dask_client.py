"""Calling functions on Dask's workers, with our errors and warnings."""

import asyncio
import io
import logging
import pickle
import re
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

from seqeval_cli import __version__
from seqeval_cli.errors import InputError, listening, warn

CONNECT_SECONDS = 4
WORKERLESS_SECONDS = 30


@dataclass(frozen=True)
class Call:
    function: Callable[..., Any]
    arguments: tuple[Any, ...]
    about: str  # the shards, for an error


@dataclass(frozen=True)
class _Reply:
    value: Any
    error: InputError | None
    notices: list[str]


def _guarded() -> Callable[[str, io.BytesIO | None], Any]:
    """A task that travels as code, so that a worker can refuse it whatever version it has, or none."""

    def seqeval_cli_task(version: str, payload: Any) -> Any:
        import importlib.util

        there = importlib.util.find_spec("seqeval_cli")
        found = getattr(importlib.import_module("seqeval_cli"), "__version__", "none") if there else "none"
        if found != version or payload is None:
            return found
        return importlib.import_module("seqeval_cli.run.dask_client").answer(payload.getvalue())

    return seqeval_cli_task


def answer(payload: bytes) -> _Reply:
    """On a worker. Bad input comes back as a value, since trying again would not mend it."""
    call = pickle.loads(payload)
    notices: list[str] = []
    with listening(notices.append):
        try:
            return _Reply(call.function(*call.arguments), None, notices)
        except InputError as error:
            return _Reply(None, error, notices)


def _dask() -> Any:
    try:
        import distributed
    except ImportError as error:
        raise InputError("--scheduler needs Dask.", "Install seqeval-cli with its extra: [dask].") from error
    return distributed


def local_cluster(workers: int, stack: ExitStack) -> Any:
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
        raise InputError(f"--scheduler {address} is no address.", "Write local, or tcp://HOST:PORT.")
    return address


async def _greet(address: str) -> None:
    """Dask's own timeout ends once a port accepts, and it would wait for ever for a server that says nothing."""
    distributed = _dask()
    async with distributed.rpc(address, connection_args=distributed.Security().get_connection_args("client")) as server:
        await server.ncores()


class Workers:
    """Those of one scheduler, once there are some and they have this version."""

    def __init__(self, scheduler: Any, stack: ExitStack) -> None:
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
        """Before any work is done. Each task asks again, for the workers that join later."""
        for worker, version in self._client.run(self._task, __version__, None, on_error="ignore").items():
            _require_version(version, f"The worker {worker}")

    def map(self, calls: Iterable[Call]) -> Generator[Any, None, None]:
        def start(call: Call) -> Callable[[], Any]:
            if self._client.status != "running":
                raise self._lost()
            payload = io.BytesIO(
                pickle.dumps(call)
            )  # Dask logs the arguments of a task that fails, and URIs hold secrets
            future = self._client.submit(self._task, __version__, payload, pure=False, retries=2)
            return lambda: self._wait(future, call.about)

        pending: deque[Callable[[], Any]] = deque()
        for call in calls:
            pending.append(start(call))
            if len(pending) >= 8 * self.slots + 16:
                yield pending.popleft()()
        while pending:
            yield pending.popleft()()

    def _wait(self, future: Any, about: str) -> Any:
        distributed = _dask()
        self._last_seen = time.monotonic()
        while True:
            try:
                reply = future.result(timeout=2)
                break
            except TimeoutError:
                if future.status == "error":
                    raise
                self._threads()
            except distributed.KilledWorker as error:
                raise InputError("every worker that took this died.", "Have they enough memory?", file=about) from error
            except distributed.client.FutureCancelledError as error:
                raise self._lost() from error
        if not isinstance(reply, _Reply):
            _require_version(reply, "A worker that joined later")
        for notice in reply.notices:
            warn(notice)
        if reply.error:
            raise reply.error
        return reply.value


def _require_version(version: str, who: str) -> None:
    if version != __version__:
        has = "no seqeval-cli" if version == "none" else f"seqeval-cli version {version}"
        raise InputError(f"{who} has {has}, but this is version {__version__}.", "Install the same version everywhere.")
