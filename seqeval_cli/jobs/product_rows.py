"""A product with a row for each token or for each row of a table, written beside the input's other columns."""

import math
from collections.abc import Container, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from seqeval_cli.devices import Device
from seqeval_cli.errors import Trouble
from seqeval_cli.files.pieces import ReadOptions
from seqeval_cli.files.sources import Source
from seqeval_cli.files.writers.rows import Rows, Writer
from seqeval_cli.jobs.batches import Batch
from seqeval_cli.jobs.job import Job
from seqeval_cli.jobs.product_result import SHOWN
from seqeval_cli.sequences import Array
from seqeval_cli.tensors.arithmetic import converted
from seqeval_cli.tensors.operands import Shape
from seqeval_cli.tensors.per_token import PerToken


@dataclass(frozen=True)
class TokenTotal:
    tokens: int = 0
    value: np.ndarray | None = None  # while it is small enough to show

    def __add__(self, later: "TokenTotal") -> "TokenTotal":
        if not self.tokens or not later.tokens:
            return self if self.tokens else later
        if self.value is None or later.value is None or self.value.size + later.value.size > SHOWN:
            return TokenTotal(self.tokens + later.tokens)
        return TokenTotal(self.tokens + later.tokens, np.concatenate([self.value, later.value]))


@dataclass(frozen=True)
class TokenProduct(Job[TokenTotal]):
    """Without a `function`, the result is computed already, and is an input that only needs its sequences."""

    command = "product"

    column: str
    function: PerToken | None = None
    shapes: tuple[tuple[int, Shape], ...] = ()  # by number, of one token of each operand that has tokens
    peak: int = 0  # elements for each token

    def nothing(self) -> TokenTotal:
        return TokenTotal()

    def run(self, batch: Batch, device: Device) -> tuple[TokenTotal, dict[str, Rows]]:
        if self.function is None:
            values = batch.columns["result"].values
        else:
            dtype = np.dtype(self.function.dtype)
            operands = {number: _operand(batch, number, shape, dtype) for number, shape in self.shapes}
            values = self.function(operands, device)
        total = TokenTotal(batch.tokens, values if values.size <= SHOWN else None)
        return total, {"output": batch.per_token(self.column, values)}

    def result(self, total: TokenTotal) -> Mapping[str, Any]:
        return {"tokens": total.tokens}

    def uses_blas(self, device: Device) -> bool:
        return self.function is not None

    def working_bytes(self, batch: Batch) -> int:
        return 16 * batch.tokens * (self.peak + sum(math.prod(shape) for _, shape in self.shapes))


def _operand(batch: Batch, number: int, shape: Shape, dtype: np.dtype[Any]) -> Array:
    role = f"operand {number}"
    values = batch.columns[role].values if batch.tokens else np.zeros((0, *shape), dtype)
    if values.shape[1:] != shape:
        message = f"a token has the shape {list(values.shape[1:])}, where earlier ones had {list(shape)}."
        raise Trouble(message, role=role, sequence=int(np.argmax(np.diff(batch.offsets) > 0)))
    return converted(values, dtype, role)


def write_beside_rows(
    writer: Writer, column: str, value: Array, source: Source, options: ReadOptions, consumed: Container[str | None]
) -> None:
    """Where a column of numbers or of vectors leads the result."""
    from seqeval_cli.files.table_columns import column_batches
    from seqeval_cli.files.writers.arrow import usual_table

    start = 0
    for batch in column_batches(source, options):
        carried = usual_table(batch, [name for name in batch.schema.names if name not in consumed])
        writer.write(Rows({column: value[start : start + len(batch)]}, column, carried))
        start += len(batch)
