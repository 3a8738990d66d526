"""Reading the later parts of one file on other threads, while the earlier ones are used."""

import threading
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from seqeval_cli.resources import available_memory, task_threads

_MOST_AHEAD = 256 << 20  # bytes; enough for a row group of a million tokens and some dozens of tags


def chained_ahead(parts: Iterable[Iterator[Any]], max_memory: int | None) -> Iterator[Any]:
    """The record batches of these parts, and any error, in the same order whatever the threads."""
    waiting, begun = iter(parts), deque[_Ahead]()
    try:
        while (part := begun[0] if begun else next(waiting, None)) is not None:
            for batch in part:
                # Asked each time, since a job looks at its first batch before it has threads.
                spare = task_threads.get() - 1
                for later in islice(waiting, max(0, spare - len(begun) + isinstance(part, _Ahead))):
                    room = min(_MOST_AHEAD, (max_memory or available_memory()) // 4)
                    begun.append(_Ahead(later, room // spare))
                yield batch
            if isinstance(part, _Ahead):
                begun.popleft()
    finally:
        for unused in begun:
            unused.stop()


class _Ahead:
    """A part that a thread of its own reads, as long as what waits to be taken fits in `room` bytes."""

    def __init__(self, batches: Iterator[Any], room: int) -> None:
        self._ready, self._room = deque[tuple[Any, int]](), room
        self._changed = threading.Condition()
        self._over = False
        self._error: BaseException | None = None
        threading.Thread(target=self._read, args=(batches,), daemon=True).start()

    def __iter__(self) -> Iterator[Any]:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._ready or self._over)
                if not self._ready:
                    break
                batch, size = self._ready.popleft()
                self._room += size
                self._changed.notify_all()
            yield batch
        if self._error:
            raise self._error

    def stop(self) -> None:
        with self._changed:
            self._over = True
            self._changed.notify_all()

    def _read(self, batches: Iterator[Any]) -> None:
        try:
            for batch in batches:
                with self._changed:
                    self._ready.append((batch, size := batch.get_total_buffer_size()))
                    self._room -= size
                    self._changed.notify_all()
                    self._changed.wait_for(lambda: self._room > 0 or not self._ready or self._over)
                    if self._over:
                        return
        except BaseException as error:
            self._error = error
        finally:
            self.stop()
