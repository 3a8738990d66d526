"""Running a planned product: a batch of tokens at a time where that can be, and otherwise whole, in memory."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from seqeval_cli.errors import Trouble, warn
from seqeval_cli.files.extensions import ARCHIVES, TABLES
from seqeval_cli.files.outputs.rows import Rows, Writer
from seqeval_cli.files.outputs.targets import Folder
from seqeval_cli.files.pieces import Kind, ReadOptions
from seqeval_cli.files.sources import Source
from seqeval_cli.files.tensors import read_tensor
from seqeval_cli.inputs.request import Input, Inputs, Reading
from seqeval_cli.records import HIDDEN, Record
from seqeval_cli.resources import Resources, require_memory
from seqeval_cli.sequences import Array
from seqeval_cli.tensors.arithmetic import DType, Polynomial, bytes_needed, converted, evaluate, result_type
from seqeval_cli.tensors.chain import ChainPlan
from seqeval_cli.tensors.einsum_plan import EinsumPlan
from seqeval_cli.tensors.operands import Operand, Tensor, require_few_operands, whole
from seqeval_cli.tensors.products import Product

_WORTH_A_PASS = 32 << 20  # bytes of table; only reading a column of sequences tells how many tokens it has


class Factor:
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
            raise Trouble(f"There is a null in {self.name}.", "Fill it or drop its row.")
        if found.inner or (found.offsets is not None and len(found.tensor.shape) == 1 and found.steps is None):
            hint = "A column is an operand if it holds numbers, lists of one length, or sequences of such lists."
            raise Trouble(f"The lists of {self.name} differ in length.", hint)
        return found.tensor if len(found.tensor.shape) > 1 else found.stacked()

    @property
    def operand(self) -> Operand:
        return Operand(self.name, tuple(self.tensor.shape), self.tensor.dtype)

    @property
    def is_long(self) -> bool:
        return self.has_sequences and sum(shard.size for shard in self.source.shards) > _WORTH_A_PASS

    def guessed(self, resources: Resources) -> Operand:
        """A column of sequences, with as many tokens as its files could hold."""
        from seqeval_cli.run.fold import first_batch

        inputs = Inputs((Input("operand", Kind.NUMBERS, self.source),), Reading(options=self._options))
        values = first_batch(inputs, resources).columns["operand"].values
        tokens = sum(shard.size for shard in self.source.shards) // max(1, values[:1].nbytes)
        return Operand(self.name, (max(tokens, 2), *values.shape[1:]), values.dtype)

    def read(self, dtype: DType) -> Array:
        """In the type in which a result of `dtype` is computed."""
        shape = self.tensor.shape
        values = np.zeros(shape, self.tensor.dtype) if 0 in shape else np.asarray(self.tensor[whole(shape)])
        return converted(values, dtype, self.name)


SHOWN = 1_000  # elements; a larger `value` is no JSON key


@dataclass(frozen=True, eq=False)
class ProductResult(Record):
    shape: tuple[int, ...]
    dtype: str
    value: Array | None  # None where only the plan was asked for

    def __iter__(self) -> Iterator[str]:
        large = self.value is not None and self.value.size > SHOWN
        return (key for key in super().__iter__() if key != "value" or not large)


@dataclass(frozen=True)
class Step(Record):
    operands: Sequence[int]  # numbered from 0; each step's result takes the next number
    equation: str  # without size-1 axes
    shape: tuple[int, ...]
    flops: int


@dataclass(frozen=True, eq=False)
class EinsumResult(ProductResult):
    flops: int
    naive_flops: int
    steps: Sequence[Step]

    @classmethod
    def of(cls, plan: EinsumPlan, dtype: DType, value: Array | None) -> "EinsumResult":
        steps = [
            Step(step.operands, f"{','.join(step.inputs)}->{step.output}", plan.equation.shape(step.output), step.flops)
            for step in plan.steps
        ]
        return cls(plan.shape, dtype.name, value, plan.flops, plan.naive_flops, steps)


@dataclass(frozen=True, eq=False)
class MultiDotResult(ProductResult):
    order: str
    multiplications: int
    naive_multiplications: int
    plan: ChainPlan = field(metadata=HIDDEN, repr=False)
    grad: dict[str, Array] | None = field(default=None, metadata=HIDDEN, repr=False)
    grad_grad: dict[str, Array] | None = field(default=None, metadata=HIDDEN, repr=False)

    @classmethod
    def of(cls, plan: ChainPlan, dtype: DType, value: Array | None) -> "MultiDotResult":
        counts = plan.multiplications, plan.naive_multiplications
        return cls(plan.shape, dtype.name, value, plan.orders()[-1], *counts, plan)


Planner = Callable[[Sequence[Operand]], Product]


@dataclass(frozen=True)
class ProductRequest:
    sources: Sequence[Source]
    dtype: str | None = None
    column: str = "result"
    explain: bool = False
    reading: Reading = field(default_factory=Reading)

    @cached_property
    def factors(self) -> list[Factor]:
        require_few_operands(len(self.sources))
        return [Factor(f"operand {number}", one, self.reading.options) for number, one in enumerate(self.sources)]

    def owner(self, product: Product) -> int | None:
        """The operand whose sequences the result has, if it has any."""
        cut = bool(self.reading.lod or self.reading.lengths)
        owners = (number for number in product.leading if self.factors[number].has_sequences or (cut and not number))
        return next(owners, None)

    def streams(self, product: Product) -> bool:
        factors = [self.factors[number] for number in product.leading]
        in_step = all(one.has_sequences or (not one.source.is_table and one.source.values is None) for one in factors)
        return self.owner(product) is not None and product.by_rows and in_step and product.plan.shape[0] > 1

    def guessed(self, planner: Planner, resources: Resources) -> list[Operand] | None:
        """Operands for a plan that streams, without a pass over long columns only to count their tokens."""
        factors = self.factors
        if not any(factor.is_long for factor in factors):
            return None
        guesses = {number: factor.guessed(resources) for number, factor in enumerate(factors) if factor.has_sequences}
        tokens = max(guess.shape[0] for guess in guesses.values())
        guesses = {number: replace(guess, shape=(tokens, *guess.shape[1:])) for number, guess in guesses.items()}
        operands = [guesses.get(number) or factor.operand for number, factor in enumerate(factors)]
        try:
            product = planner(operands)
        except Trouble:  # the true shapes may fit, and otherwise make the true message
            return None
        return operands if product.leading == list(guesses) and self.streams(product) else None


_WORTH_THREADS = 10**7  # flops; for fewer, finding BLAS to tell it the threads takes longer than the product


Output = Writer | Folder | None


def run_product(
    request: ProductRequest,
    planner: Planner,
    resources: Resources,
    output: Output,
    *,
    whole: bool = False,
    known: Array | None = None,
) -> tuple[Product, DType, Array | None]:
    """The plan that ran, the result's type, and the result unless it was streamed and is large.

    With `whole` it is not streamed, and if it is `known` already it is only written.
    """
    extension = output.staged.target.extension if isinstance(output, Writer) and output.staged else None
    may_stream = not (whole or request.explain or extension in ARCHIVES)
    guessed = request.guessed(planner, resources) if may_stream else None
    operands = guessed or [factor.operand for factor in request.factors]
    product, dtype = planner(operands), result_type(operands, request.dtype)
    if request.explain:
        return product, dtype, None
    if dtype.char in "FDGg" and (extension in TABLES or isinstance(output, Folder)):
        raise Trouble(f"A table cannot hold {dtype}.", "Write a .npy file.")
    if (request.reading.lod or request.reading.lengths) and 0 not in product.leading:
        warn("The first operand's first axis does not lead the result, so --lod and --lengths have nothing to cut.")
    if may_stream and request.streams(product):
        from seqeval_cli.commands.product_rows import streamed

        return streamed(request, operands, product, dtype, resources, output)
    if isinstance(output, Folder) or resources.scheduler or resources.resume:
        hint = "Write one file, without --scheduler and --resume."
        raise Trouble("Shards are multiplied one by one only where a column of sequences leads the result.", hint)
    flops = sum(step.flops for step in product.steps)
    value = computed(product, request.factors, dtype, product.peak, flops, resources)[0] if known is None else known
    if output is not None and extension in TABLES:
        from seqeval_cli.commands.product_rows import write_table

        write_table(request, product, value, resources, output)
    elif output is not None:
        output.write(Rows({request.column: value}, request.column))
    return product, dtype, value


def computed(
    work: Polynomial, factors: Sequence[Factor], dtype: DType, elements: int, flops: int, resources: Resources
) -> list[Array]:
    """`work` on whole operands, unless they and the `elements` that it holds cannot fit."""
    needed = bytes_needed([factor.operand for factor in factors], elements, dtype)
    require_memory(needed, resources.max_memory, "This product", "--explain shows its steps.")
    with ExitStack() as stack:
        if flops > _WORTH_THREADS:
            from threadpoolctl import threadpool_limits

            stack.enter_context(threadpool_limits(resources.threads, user_api="blas"))
        return evaluate(work, [factor.read(dtype) for factor in factors], dtype, resources.device, flops)
