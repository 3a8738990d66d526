"""A product with a row for each token or for each row of a table, written beside the input's other columns."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from seqeval_cli.commands.products.factors import SHOWN, Factor, require_room
from seqeval_cli.devices import Device
from seqeval_cli.errors import InputError
from seqeval_cli.files.outputs.rows import Rows, Writer
from seqeval_cli.files.outputs.targets import Folder, wants_tables
from seqeval_cli.files.pieces import Kind
from seqeval_cli.files.sources import Source
from seqeval_cli.inputs import Input, Inputs, Reading
from seqeval_cli.inputs.align import Batches
from seqeval_cli.inputs.batch import Batch
from seqeval_cli.inputs.plan import make_plan
from seqeval_cli.resources import Resources
from seqeval_cli.run.fold import fold
from seqeval_cli.run.job import Job
from seqeval_cli.sequences import Array
from seqeval_cli.tensors.operands import DType, Operand, Shape, converted
from seqeval_cli.tensors.products import PerToken, Product, per_token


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

    def settings(self) -> dict[str, object]:
        function = self.function and _settings_of(self.function)
        return {"column": self.column, "function": function, "shapes": self.shapes, "peak": self.peak}

    def nothing(self) -> TokenTotal:
        return TokenTotal()

    def run(self, batch: Batch, device: Device) -> tuple[TokenTotal, dict[str, Rows]]:
        if self.function is None:
            values = batch.columns["result"].values
        else:
            dtype = np.dtype(self.function.dtype)
            operands = {number: _operand(batch, number, shape, dtype) for number, shape in self.shapes}
            values = self.function(operands, device)
        total = TokenTotal(batch.token_count, values if values.size <= SHOWN else None)
        return total, {"output": batch.per_token(self.column, values)}

    def result(self, total: TokenTotal) -> Mapping[str, object]:
        return {"tokens": total.tokens}

    def uses_blas(self, device: Device) -> bool:
        return self.function is not None

    def working_bytes(self, batch: Batch) -> int:
        return 16 * batch.token_count * (self.peak + sum(math.prod(shape) for _, shape in self.shapes))


def _settings_of(function: PerToken) -> dict[str, object]:
    steps = [
        {"number": one.number, "operands": one.operands, "inputs": one.inputs, "output": one.output, "flops": one.flops}
        for one in function.steps
    ]
    return {"steps": steps, "constants": function.constants, "shape": function.shape, "dtype": function.dtype}


def _operand(batch: Batch, number: int, shape: Shape, dtype: DType) -> Array:
    role = f"operand {number}"
    values = batch.columns[role].values if batch.token_count else np.zeros((0, *shape), dtype)
    if values.shape[1:] != shape:
        message = f"a token has the shape {list(values.shape[1:])}, where earlier ones had {list(shape)}."
        raise InputError(message, role=role, sequence=int(np.argmax(np.diff(batch.offsets) > 0)))
    return converted(values, dtype, role)


def streamed(
    factors: Sequence[Factor],
    reading: Reading,
    column: str,
    operands: Sequence[Operand],
    product: Product,
    dtype: DType,
    resources: Resources,
    output: Writer | Folder | None,
) -> tuple[Product, DType, Array | None]:
    leading = product.leading
    # Costed for the fewest tokens that keep their axis, so that the job is the same however many shards there are.
    small = product.with_rows(2)
    constants = {number: factor for number, factor in enumerate(factors) if number not in leading}
    require_room(constants.values(), small.peak, dtype, resources)
    arrays = {number: factor.read(dtype) for number, factor in constants.items()}
    function = per_token(small.steps, arrays, product.plan.shape[1:], dtype, resources.device)
    shapes = tuple((number, operands[number].shape[1:]) for number in leading)
    peak = max((product.with_rows(2**30).peak - small.peak) >> 30, math.prod(function.shape))
    outputs = {} if output is None else {"output": output}
    inputs = Inputs(
        tuple(Input(f"operand {number}", Kind.NUMBERS, factors[number].source) for number in leading),
        reading if 0 in leading else replace(reading, lod=None, lengths=None),
        carry=wants_tables(outputs),
    )
    growth = max(1, peak // max(1, sum(math.prod(shape) for _, shape in shapes)))
    batches = Batches(make_plan(inputs, resources).for_growth(growth))
    total = fold(TokenProduct(column, function, shapes, peak), batches, resources, outputs)
    return product.with_rows(total.tokens), dtype, total.value


def write_table(
    factors: Sequence[Factor],
    reading: Reading,
    column: str,
    owner: int | None,
    product: Product,
    value: Array,
    resources: Resources,
    writer: Writer,
) -> None:
    """A result that was computed whole: a row for each sequence of operand `owner`, or else along its first axis."""
    if owner is not None:
        columns = [Input("result", Kind.NUMBERS, Source(str(factors[owner].source), values=value))]
        if factors[owner].has_sequences:
            columns.append(Input(f"operand {owner}", Kind.NUMBERS, factors[owner].source))
        reading = replace(reading, lod=None, lengths=None) if owner else reading
        batches = Batches.of(Inputs(tuple(columns), reading, carry=True), resources)
        fold(TokenProduct(column), batches, resources, {"output": writer})
    elif tables := [factors[number].source for number in product.leading if factors[number].source.is_table]:
        from seqeval_cli.files.outputs.tables import usual_table
        from seqeval_cli.files.table_tensors import column_batches

        start, consumed = 0, {one.source.name for one in factors if one.source.shards == tables[0].shards}
        for batch in column_batches(replace(tables[0], name=None), reading.options):
            carried = usual_table(batch, [name for name in batch.schema.names if name not in consumed])
            writer.write(Rows({column: value[start : start + len(batch)]}, column, carried))
            start += len(batch)
    else:
        writer.write(Rows({column: np.atleast_1d(value)}, column))
