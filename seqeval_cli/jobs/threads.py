"""Working ahead in parallel, while results come in the order of their inputs."""

import contextvars
from collections import deque
from collections.abc import Callable, Generator, Iterable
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

    pool = ThreadPoolExecutor(threads)
    try:
        yield from ahead(
            lambda item: pool.submit(contextvars.copy_context().run, function, item).result, items, threads + slack
        )
    finally:
        pool.shutdown(wait=False, cancel_futures=True)  # so that Ctrl-C does not wait for a long sequence
