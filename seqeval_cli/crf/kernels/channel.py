"""All that the CUDA launcher asks of CuPy: memory, copies and launches, on one stream."""

import threading
from collections import defaultdict, deque
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import cupy
import numpy as np

from seqeval_cli.crf.kernels import grid
from seqeval_cli.sequences import Array

_PIECE_BYTES = 2 << 20
_KEPT_TABLES = 16
_compiling = threading.Lock()  # or every thread would compile the same kernel for its first batch


class Channel:
    """A stream and two pinned buffers: the bus moves one piece while the CPU copies the next."""

    def __init__(self) -> None:
        self.stream = cupy.cuda.Stream(non_blocking=True)
        self._buffers = [np.frombuffer(cupy.cuda.alloc_pinned_memory(_PIECE_BYTES), np.uint8) for _ in range(2)]
        self._idle = [cupy.cuda.Event(disable_timing=True) for _ in range(2)]
        self._turn = 0
        self._tables: dict[int, tuple[Array, Any]] = {}  # holding the array keeps its id from being used again

    def allocate(self, size: int) -> Any:
        return cupy.cuda.alloc(size)

    def zeros(self, size: int) -> Any:
        memory = self.allocate(size)
        memory.memset_async(0, size, self.stream)
        return memory

    def upload(self, array: Array) -> Any:
        """GPU memory that will hold the bytes of a contiguous array. The array is free to change on return."""
        memory = self.allocate(array.nbytes)
        for number, piece in enumerate(_pieces(array)):
            self._turn ^= 1
            buffer, idle = self._buffers[self._turn], self._idle[self._turn]
            idle.synchronize()
            buffer[: len(piece)] = piece
            (memory + number * _PIECE_BYTES).copy_from_host_async(buffer.ctypes.data, len(piece), self.stream)
            idle.record(self.stream)
        return memory

    def upload_once(self, table: Array) -> Any:
        """For an array that never changes, and that the next batch will want too."""
        entry = self._tables.pop(id(table), None) or (table, self.upload(table))
        self._tables[id(table)] = entry
        if len(self._tables) > _KEPT_TABLES:
            del self._tables[next(iter(self._tables))]
        return entry[1]

    def download(self, memory: Any, array: Array) -> Array:
        """Fill a contiguous array, once the stream's work is done."""
        pieces = _pieces(array)
        for number in range(len(pieces) + 1):
            turn = number % 2
            if number < len(pieces):
                address = self._buffers[turn].ctypes.data
                (memory + number * _PIECE_BYTES).copy_to_host_async(address, len(pieces[number]), self.stream)
                self._idle[turn].record(self.stream)
            if number:
                self._idle[1 - turn].synchronize()
                pieces[number - 1][:] = self._buffers[1 - turn][: len(pieces[number - 1])]
        return array

    def sum_of_rows(self, memory: Any, rows: int, columns: int) -> Array:
        """Of a float64 matrix."""
        return np.asarray(cupy.ndarray((rows, columns), np.float64, memory).sum(axis=0).get())

    def start(self, instantiation: str, blocks: int, job: bytes, teams: int) -> None:
        with _compiling:
            function = _compiled(instantiation, cupy.cuda.Device().id)
        by_value = np.frombuffer(job, f"V{len(job)}")  # CuPy passes a NumPy array of one element as a struct
        function((blocks,), (grid.BLOCK_THREADS,), (by_value, np.int64(teams)))


_unused: defaultdict[int, deque[Channel]] = defaultdict(deque)


@contextmanager
def borrowed_channel() -> Iterator[Channel]:
    """A channel to the current GPU that no other thread has, so that one batch's copies overlap another's kernels.

    Channels outlive threads, because CuPy reuses freed memory only on the stream that it came from.
    """
    unused = _unused[cupy.cuda.Device().id]
    try:
        channel = unused.pop()
    except IndexError:
        channel = Channel()
    try:
        with channel.stream:
            yield channel
    finally:
        unused.append(channel)


def _pieces(array: Array) -> list[Array]:
    content = array.reshape(-1).view(np.uint8)
    return [content[start : start + _PIECE_BYTES] for start in range(0, len(content), _PIECE_BYTES)]


@cache
def _compiled(instantiation: str, device_index: int) -> Any:
    module = cupy.RawModule(code=grid.source_text(), options=grid.NVRTC_OPTIONS, name_expressions=[instantiation])
    return module.get_function(instantiation)
