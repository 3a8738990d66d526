"""An array that stays in its file, and gives up any box of itself in time and memory that follow the box."""

import io
import math
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from typing import IO, cast

import numpy as np

from seqeval_cli.errors import InputError
from seqeval_cli.files.storage import File, reading
from seqeval_cli.sequences import Array

_WINDOW = 4 << 20  # bytes read at once to pick short runs out of
_WORTH_A_SEEK = 16 << 10  # between runs: a smaller gap is cheaper to read than to skip


@dataclass(frozen=True, eq=False)
class StoredArray:
    """An array in a file, known by its header until it is sliced."""

    label: str
    shape: tuple[int, ...]
    stored_dtype: np.dtype[np.generic]
    fortran_order: bool
    # Gives a file that is placed at the first element. It is told whether all will be read, in one go.
    opened: Callable[[bool], AbstractContextManager[IO[bytes]]]

    @property
    def dtype(self) -> np.dtype[np.generic]:
        return self.stored_dtype if self.stored_dtype.isnative else self.stored_dtype.newbyteorder("=")

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.stored_dtype.itemsize

    def read(self) -> Array:
        return self[()]

    def __getitem__(self, key: slice | tuple[slice, ...]) -> Array:
        """Read a box, as a C-contiguous array in this machine's byte order. Slices have step 1."""
        slices = key if isinstance(key, tuple) else (key,)
        slices += (slice(None),) * (self.ndim - len(slices))
        box = [range(size)[part] for size, part in zip(self.shape, slices, strict=True)]
        if any(side.step != 1 for side in box):
            raise IndexError("only slices with step 1 can be read")
        order = -1 if self.fortran_order else 1
        box, shape = box[::order], self.shape[::order]
        strides = [math.prod(shape[axis + 1 :]) * self.stored_dtype.itemsize for axis in range(self.ndim)]
        out = np.empty([len(side) for side in box], self.stored_dtype)
        if out.size:
            with self.opened(out.size == self.size) as stream:
                corner = sum(side.start * stride for side, stride in zip(box, strides, strict=True))
                _fill(out, stream, stream.tell() + corner, strides)
        if not self.stored_dtype.isnative:
            out = out.byteswap(inplace=True).view(self.dtype)
        return np.asarray(out.T if self.fortran_order else out, order="C")


@contextmanager
def opened_at(file: File, start: int, whole: bool) -> Iterator[IO[bytes]]:
    with reading(file, "an array"), file.open() as stream:
        stream.seek(start)
        yield stream


def check_shape(label: str, shape: tuple[int, ...], dtype: np.dtype[np.generic]) -> None:
    possible = len(shape) <= 64 and math.prod(size or 1 for size in shape) * dtype.itemsize < 2**63
    if min(shape, default=0) < 0 or not possible:
        raise InputError(
            f"its header gives the impossible shape {list(shape[:64])}.", "Write the file again.", file=label
        )


def _fill(out: Array, stream: IO[bytes], start: int, strides: list[int]) -> None:
    span = out.itemsize + sum((size - 1) * stride for size, stride in zip(out.shape, strides, strict=True))
    if span == out.nbytes:
        _read_into(out, stream, start)
    elif len(out) == 1:
        _fill(out[0], stream, start, strides[1:])
    elif strides[0] - (span - (len(out) - 1) * strides[0]) > _WORTH_A_SEEK or strides[0] > _WINDOW:
        for index, part in enumerate(out):
            _fill(part, stream, start + index * strides[0], strides[1:])
    elif span > _WINDOW:
        step = _WINDOW // strides[0]
        for index in range(0, len(out), step):
            _fill(out[index : index + step], stream, start + index * strides[0], strides)
    else:
        window = np.empty(span, np.uint8)
        _read_into(window, stream, start)
        out[...] = np.ndarray(out.shape, out.dtype, window, strides=strides)


def _read_into(out: Array, stream: IO[bytes], start: int) -> None:
    stream.seek(start)
    target = out.reshape(-1).view(np.uint8)
    for at in range(0, len(target), _WINDOW):  # a zip member copies all that it is asked for
        part = target[at : at + _WINDOW]
        if cast(io.BufferedIOBase, stream).readinto(part.data) != len(part):
            raise EOFError("the file ends before the array does")
