"""Running a planned product: a batch of tokens at a time where that can be, and otherwise whole, in memory."""

import math
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import cached_property

from seqeval_cli.errors import Trouble, warn
from seqeval_cli.files.pieces import Kind
from seqeval_cli.files.sources import Source
from seqeval_cli.files.writers import ARCHIVES, TABLES
from seqeval_cli.files.writers.rows import Rows, Writer
from seqeval_cli.jobs.fold import fold
from seqeval_cli.jobs.folders import Folder
from seqeval_cli.jobs.inputs import Input, Inputs, Reading
from seqeval_cli.jobs.operands import Factor
from seqeval_cli.jobs.outputs import wants_tables
from seqeval_cli.jobs.product_rows import TokenProduct, write_beside_rows
from seqeval_cli.jobs.settings import Settings, require_memory
from seqeval_cli.sequences import Array
from seqeval_cli.tensors.arithmetic import DType, Polynomial, bytes_needed, evaluate, result_type
from seqeval_cli.tensors.operands import Operand, require_few_operands
from seqeval_cli.tensors.per_token import per_token
from seqeval_cli.tensors.products import Product

_WORTH_THREADS = 10**7  # flops; for fewer, finding BLAS to tell it the threads takes longer than the product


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


Planner = Callable[[Sequence[Operand]], Product]
Output = Writer | Folder | None


def run_product(
    request: ProductRequest,
    planner: Planner,
    settings: Settings,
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
    guessed = _guessed(request, planner, settings) if may_stream else None
    operands = guessed or [factor.operand for factor in request.factors]
    product, dtype = planner(operands), result_type(operands, request.dtype)
    if request.explain:
        return product, dtype, None
    if dtype.char in "FDGg" and (extension in TABLES or isinstance(output, Folder)):
        raise Trouble(f"A table cannot hold {dtype}.", "Write a .npy file.")
    if (request.reading.lod or request.reading.lengths) and 0 not in product.leading:
        warn("The first operand's first axis does not lead the result, so --lod and --lengths have nothing to cut.")
    if may_stream and _streams(request, product):
        return _streamed(request, operands, product, dtype, settings, output)
    if isinstance(output, Folder) or settings.scheduler or settings.resume:
        hint = "Write one file, without --scheduler and --resume."
        raise Trouble("Shards are multiplied one by one only where a column of sequences leads the result.", hint)
    flops = sum(step.flops for step in product.steps)
    value = computed(product, request.factors, dtype, product.peak, flops, settings)[0] if known is None else known
    if output is not None:
        _write(request, product, value, settings, output, as_table=extension in TABLES)
    return product, dtype, value


def computed(
    work: Polynomial, factors: Sequence[Factor], dtype: DType, elements: int, flops: int, settings: Settings
) -> list[Array]:
    """`work` on whole operands, unless they and the `elements` that it holds cannot fit."""
    needed = bytes_needed([factor.operand for factor in factors], elements, dtype)
    require_memory(needed, settings.max_memory, "This product", "--explain shows its steps.")
    with ExitStack() as stack:
        if flops > _WORTH_THREADS:
            from threadpoolctl import threadpool_limits

            stack.enter_context(threadpool_limits(settings.threads, user_api="blas"))
        return evaluate(work, [factor.read(dtype) for factor in factors], dtype, settings.device, flops)


def _streams(request: ProductRequest, product: Product) -> bool:
    factors = [request.factors[number] for number in product.leading]
    in_step = all(one.has_sequences or (not one.source.is_table and one.source.values is None) for one in factors)
    return request.owner(product) is not None and product.by_rows and in_step and product.plan.shape[0] > 1


def _guessed(request: ProductRequest, planner: Planner, settings: Settings) -> list[Operand] | None:
    """Operands for a plan that streams, without a pass over long columns only to count their tokens."""
    factors = request.factors
    if not any(factor.is_long for factor in factors):
        return None
    guesses = {number: factor.guessed(settings) for number, factor in enumerate(factors) if factor.has_sequences}
    tokens = max(guess.shape[0] for guess in guesses.values())
    guesses = {number: replace(guess, shape=(tokens, *guess.shape[1:])) for number, guess in guesses.items()}
    operands = [guesses.get(number) or factor.operand for number, factor in enumerate(factors)]
    try:
        product = planner(operands)
    except Trouble:  # the true shapes may fit, and otherwise make the true message
        return None
    return operands if product.leading == list(guesses) and _streams(request, product) else None


def _streamed(
    request: ProductRequest,
    operands: Sequence[Operand],
    product: Product,
    dtype: DType,
    settings: Settings,
    output: Output,
) -> tuple[Product, DType, Array | None]:
    factors, leading = request.factors, product.leading
    # Costed for the fewest tokens that keep their axis, so that the job is the same however many shards there are.
    small = product.with_rows(2)
    constants = {number: factor for number, factor in enumerate(factors) if number not in leading}
    needed = bytes_needed([factor.operand for factor in constants.values()], small.peak, dtype)
    require_memory(needed, settings.max_memory, "This product", "--explain shows its steps.")
    arrays = {number: factor.read(dtype) for number, factor in constants.items()}
    function = per_token(small.steps, arrays, product.plan.shape[1:], dtype, settings.device)
    shapes = tuple((number, operands[number].shape[1:]) for number in leading)
    peak = max((product.with_rows(2**30).peak - small.peak) >> 30, math.prod(function.shape))
    outputs = {} if output is None else {"output": output}
    inputs = Inputs(
        tuple(Input(f"operand {number}", Kind.NUMBERS, factors[number].source) for number in leading),
        request.reading if 0 in leading else replace(request.reading, lod=None, lengths=None),
        carry=wants_tables(outputs),
        growth=max(1, peak // max(1, sum(math.prod(shape) for _, shape in shapes))),
    )
    total = fold(TokenProduct(request.column, function, shapes, peak), inputs, settings, outputs)
    return product.with_rows(total.tokens), dtype, total.value


def _write(
    request: ProductRequest, product: Product, value: Array, settings: Settings, output: Writer, *, as_table: bool
) -> None:
    column, tables = request.column, [one for one in product.leading if request.factors[one].source.is_table]
    if as_table and (owner := request.owner(product)) is not None:
        columns = [Input("result", Kind.NUMBERS, Source(str(request.sources[owner]), values=value))]
        if request.factors[owner].has_sequences:
            columns.append(Input(f"operand {owner}", Kind.NUMBERS, request.factors[owner].source))
        reading = replace(request.reading, lod=None, lengths=None) if owner else request.reading
        fold(TokenProduct(column), Inputs(tuple(columns), reading, carry=True), settings, {"output": output})
    elif as_table and tables:
        source = request.factors[tables[0]].source
        consumed = {factor.source.name for factor in request.factors if factor.source.shards == source.shards}
        write_beside_rows(output, column, value, source, request.reading.options, consumed)
    else:
        output.write(Rows({column: value.reshape(1) if as_table and not value.ndim else value}, column))
