"""Batches that stay in memory between passes, as far as there is room."""

import threading
from collections.abc import Iterator

from seqeval_cli.inputs.align import Batches
from seqeval_cli.inputs.batch import Batch

_COPIES = 2  # of a batch's values: as they were read, and without padding or joined


class Room:
    """The bytes that all tasks may still keep."""

    def __init__(self, size: int) -> None:
        self._left, self._lock = size, threading.Lock()

    def take(self, size: int) -> bool:
        with self._lock:
            fits = size <= self._left
            self._left -= size * fits
            return fits

    def give_back(self, size: int) -> None:
        self.take(-size)


class KeptBatches(Batches):
    """One task's batches. If they all fit, only the first pass reads them."""

    def __init__(self, batches: Batches, room: Room) -> None:
        super().__init__(batches.plan)
        self._source, self._room = batches, room
        self._kept: list[Batch] | None = None
        self._fits = True

    def __iter__(self) -> Iterator[Batch]:
        if self._kept is not None:
            self.shards_read = len(self.plan.leader.shards)
            yield from self._kept
            return
        kept, held = list[Batch](), 0
        for batch in self._source:
            self.shards_read, size = self._source.shards_read, _COPIES * batch.nbytes
            if self._fits and self._room.take(size):
                kept.append(batch)
                held += size
            elif self._fits:
                self._fits = False
                self._room.give_back(held)
                kept.clear()
            yield batch
        self.shards_read = self._source.shards_read
        self._kept = kept if self._fits else None
