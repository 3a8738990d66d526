"""The operands of a product, as they are read, and a product of whole ones."""

from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property

import numpy as np

from seqeval_cli.errors import InputError, option
from seqeval_cli.files.pieces import Kind, ReadOptions
from seqeval_cli.files.sources import Source
from seqeval_cli.files.tensors import read_tensor
from seqeval_cli.inputs import Input, Inputs, Reading
from seqeval_cli.resources import Resources, require_memory
from seqeval_cli.sequences import Array
from seqeval_cli.tensors.operands import DType, Operand, Polynomial, Tensor, bytes_needed, converted, evaluate, whole

_WORTH_A_PASS = 32 << 20  # bytes of table; only reading a column of sequences tells how many tokens it has
_WORTH_THREADS = 10**7  # flops; for fewer, finding BLAS to tell it the threads takes longer than the product
SHOWN = 1_000  # elements; a larger `value` is no JSON key


class Factor:
    """An operand's source, which is read only as far as is needed."""

    def __init__(self, role: str, source: Source, options: ReadOptions) -> None:
        self.name = f"{role} ({source})" if source.values is None else role
        self.source, self._options = source, options
        self.has_sequences = False  # a column of sequences of vectors, which is [tokens, ...]
        if source.is_table:
            from seqeval_cli.files.table_tensors import describe_column

            column, depth = describe_column(source, options)
            self.source, self.has_sequences = replace(source, name=column), depth > 1

    @cached_property
    def tensor(self) -> Tensor:
        found = read_tensor(self.source, self._options)
        if getattr(found.tensor, "nulls", 0) or any((lengths < 0).any() for _, lengths in found.inner):
            raise InputError(f"There is a null in {self.name}.", "Fill it or drop its row.")
        if found.inner or (found.offsets is not None and len(found.tensor.shape) == 1 and found.steps is None):
            hint = "A column is an operand if it holds numbers, lists of one length, or sequences of such lists."
            raise InputError(f"The lists of {self.name} differ in length.", hint)
        return found.tensor if len(found.tensor.shape) > 1 else found.stacked()

    @property
    def operand(self) -> Operand:
        return Operand(self.name, tuple(self.tensor.shape), self.tensor.dtype)

    @property
    def is_long(self) -> bool:
        return self.has_sequences and sum(shard.size for shard in self.source.shards) > _WORTH_A_PASS

    def guessed(self, resources: Resources) -> Operand:
        """A column of sequences, with as many tokens as its files could hold."""
        from seqeval_cli.inputs.align import Batches

        inputs = Inputs((Input("operand", Kind.NUMBERS, self.source),), Reading(options=self._options))
        values = Batches.of(inputs, resources).peek().columns["operand"].values
        tokens = sum(shard.size for shard in self.source.shards) // max(1, values[:1].nbytes)
        return Operand(self.name, (max(tokens, 2), *values.shape[1:]), values.dtype)

    def read(self, dtype: DType) -> Array:
        """In the type in which a result of `dtype` is computed."""
        shape = self.tensor.shape
        values = np.zeros(shape, self.tensor.dtype) if 0 in shape else np.asarray(self.tensor[whole(shape)])
        return converted(values, dtype, self.name)


def require_room(factors: Iterable[Factor], elements: int, dtype: DType, resources: Resources) -> None:
    """Refuse a product whose whole operands, with so many more `elements`, cannot fit in memory."""
    needed = bytes_needed([factor.operand for factor in factors], elements, dtype)
    require_memory(needed, resources.max_memory, "This product", f"{option('explain', True)} shows its steps.")


def computed(
    work: Polynomial, factors: Sequence[Factor], dtype: DType, elements: int, flops: int, resources: Resources
) -> list[Array]:
    """Do `work` on whole operands. It holds `elements` at its peak."""
    require_room(factors, elements, dtype, resources)
    with ExitStack() as stack:
        if flops > _WORTH_THREADS:
            from threadpoolctl import threadpool_limits

            stack.enter_context(threadpool_limits(resources.threads, user_api="blas"))
        return evaluate(work, [factor.read(dtype) for factor in factors], dtype, resources.device, flops)
