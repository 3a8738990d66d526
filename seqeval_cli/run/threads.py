"""Working ahead in parallel, while results come in the order of their inputs."""

import contextvars
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable
from itertools import islice
from typing import TypeVar

Item = TypeVar("Item")
Value = TypeVar("Value")


def ahead(
    start: Callable[[Item], Callable[[], Value]], items: Iterable[Item], window: int
) -> Generator[Value, None, None]:
    """`start` begins an item's work and returns a function that waits for it. At most `window` are under way."""
    pending: deque[Callable[[], Value]] = deque()
    remaining = iter(items)
    while True:
        try:
            item = next(remaining)
        except StopIteration:
            break
        except Exception:
            # Earlier items come first, errors included, as they would on one thread.
            while pending:
                yield pending.popleft()()
            raise
        pending.append(start(item))
        if len(pending) >= window:
            yield pending.popleft()()
    while pending:
        yield pending.popleft()()


def on_threads(
    function: Callable[[Item], Value], items: Iterable[Item], threads: int, slack: int = 1
) -> Generator[Value, None, None]:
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
