"""What a run may use, as opposed to what it computes: the device, the threads, the memory."""

import contextvars
import functools
import math
import os
import re
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable
from dataclasses import dataclass, field
from itertools import islice
from typing import Protocol, TypeVar

from seqeval_cli.devices import Device, open_device, parse_device
from seqeval_cli.errors import InputError, option

_UNITS = {"": 0, "k": 1, "m": 2, "g": 3, "t": 4, "p": 5}
_ALWAYS_THERE = 64 << 20  # below this, asking the system would cost more time than the work

task_threads = contextvars.ContextVar("task_threads", default=1)  # those of the running task, for its readers

Item = TypeVar("Item")
Value = TypeVar("Value")


class Watcher(Protocol):
    """Told of a job's progress, from any thread."""

    def begin(self, shards: int, sequences: int | None) -> None: ...

    def advance(self, shards: int, sequences: int, tokens: int) -> None: ...

    def remark(self, text: str) -> None:
        """How the work stands, where counts do not tell."""


@functools.cache
def _control_group(*names: str) -> list[str]:
    """The words of the first of these container limits that exists."""
    for name in names:
        if os.path.exists(path := f"/sys/fs/cgroup/{name}"):
            with open(path) as file:
                return file.read().split()
    return ["max"]


def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    quota = _control_group("cpu.max")
    return cores if quota[0] == "max" else min(cores, math.ceil(int(quota[0]) / int(quota[1])))


def available_memory() -> int:
    import psutil

    process = psutil.Process()
    held = process.memory_info()
    limits = [psutil.virtual_memory().available]
    if (container := _control_group("memory.max", "memory/memory.limit_in_bytes")[0]) != "max":
        limits.append(int(container) - held.rss)
    if hasattr(process, "rlimit") and (cap := process.rlimit(psutil.RLIMIT_AS)[0]) != psutil.RLIM_INFINITY:
        limits.append(cap - held.vms)
    return max(0, int(min(limits)))


def parse_size(text: str) -> int:
    match = re.fullmatch(r"(\d{1,18}(?:\.\d+)?)\s*(?:([kmgtp])(i?))?b?", text.strip().lower())
    if not match or not float(match[1]):
        raise InputError(f"{option('max_memory', text)} is not a size.", "Write it as in 2GB or 512MiB.")
    return int(float(match[1]) * (1024 if match[3] else 1000) ** _UNITS[match[2] or ""])


def show_size(size: int) -> str:
    power = min((len(str(size)) - 1) // 3, 5) if size < 10**18 else 5
    return f"{min(size, 10**300) / 1000**power:.3g} {list(_UNITS)[power].upper()}B"


def require_memory(needed: int, max_memory: int | None, what: str, hint: str = "") -> None:
    """Refuse work that cannot fit."""
    if max_memory is None and needed <= _ALWAYS_THERE:
        return
    limit = available_memory() if max_memory is None else max_memory
    if needed > limit:
        size = show_size(limit)
        bound = f"{size} is available" if max_memory is None else f"{option('max_memory')} is {size}"
        raise InputError(f"{what} needs {show_size(needed)} of memory, but {bound}.", hint)


@dataclass(frozen=True)
class Resources:
    device: Device = field(default_factory=Device)
    threads: int = field(default_factory=usable_cores)
    max_memory: int | None = None  # None: what is available
    scheduler: str | None = None
    resume: bool = False
    watcher: Watcher | None = None

    @property
    def batch_bytes(self) -> int:
        # A batch's working memory is up to some hundred times its size, where a token is only a few bytes.
        return max(1, min(self.device.batch_bytes, (self.max_memory or 1 << 60) // 256))


def resources_for(
    device: str, threads: int | None, max_memory: str | None, scheduler: str | None = None, resume: bool = False
) -> Resources:
    """Open the device and read the size of memory that the user named."""
    here = scheduler in (None, "local")  # otherwise the workers have the device, and this machine need not
    memory = None if max_memory is None else parse_size(max_memory)
    chosen = open_device(device) if here else parse_device(device)
    return Resources(chosen, threads or usable_cores(), memory, scheduler, resume)


def on_threads(
    function: Callable[[Item], Value], items: Iterable[Item], threads: int, slack: int = 1
) -> Generator[Value, None, None]:
    """`map`, working ahead in parallel. Results and errors come in the order of the items."""
    if threads == 1:
        yield from map(function, items)
        return
    from concurrent.futures import ThreadPoolExecutor

    remaining, turn, over = iter(items), threading.Event(), threading.Event()
    turn.set()

    # Each thread takes its own item, in turn, so that what it reads lies in the cache of the core that uses it.
    def work(own: threading.Event, following: threading.Event) -> list[Value]:
        own.wait()
        try:
            taken = [] if over.is_set() else list(islice(remaining, 1))
        finally:
            following.set()
        return list(map(function, taken))

    pool, pending = ThreadPoolExecutor(threads), deque[Callable[[], list[Value]]]()
    try:
        while True:
            while len(pending) < threads + slack:
                own, turn = turn, threading.Event()
                pending.append(pool.submit(contextvars.copy_context().run, work, own, turn).result)
            if not (done := pending.popleft()()):
                return
            yield done.pop()
    finally:
        over.set()  # not by cancelling, which could leave a thread waiting for its turn
        pool.shutdown(wait=False)  # so that Ctrl-C does not wait for a long sequence
