"""What is known of a tensor before any of it is read."""

from dataclasses import dataclass
from typing import Any, Protocol, TypeAlias

import numpy as np

from seqeval_cli.errors import InputError
from seqeval_cli.sequences import Array

Shape: TypeAlias = tuple[int, ...]
Box: TypeAlias = tuple[slice, ...]  # a slice per axis, with start and stop given and no step

MAX_OPERANDS = 1_000


class Tensor(Protocol):
    """An ndarray, or anything that reads a box of itself into one. Nulls come as a masked array."""

    @property
    def shape(self) -> Shape: ...

    @property
    def dtype(self) -> np.dtype[Any]: ...

    def __getitem__(self, box: Box, /) -> Array: ...


@dataclass(frozen=True)
class Operand:
    name: str  # for messages: "operand 1 (head.npy)"
    shape: Shape
    dtype: np.dtype[Any]


def whole(shape: Shape) -> Box:
    return tuple(slice(0, size) for size in shape)


def require_few_operands(count: int) -> None:
    if count > MAX_OPERANDS:
        raise InputError(f"There are {count:,} operands, and the limit is {MAX_OPERANDS:,}.", "Multiply them in parts.")
