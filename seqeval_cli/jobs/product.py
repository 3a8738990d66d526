"""Running a planned product: a batch of tokens at a time where that can be, and otherwise whole, in memory."""

from collections.abc import Sequence
from contextlib import ExitStack

from seqeval_cli.errors import Trouble, warn
from seqeval_cli.files.formats import ARCHIVES, TABLES
from seqeval_cli.files.writers.rows import Rows, Writer
from seqeval_cli.jobs.folders import Folder
from seqeval_cli.jobs.operands import Factor
from seqeval_cli.jobs.product_request import Planner, ProductRequest
from seqeval_cli.jobs.settings import Settings, require_memory
from seqeval_cli.sequences import Array
from seqeval_cli.tensors.arithmetic import DType, Polynomial, bytes_needed, evaluate, result_type
from seqeval_cli.tensors.products import Product

_WORTH_THREADS = 10**7  # flops; for fewer, finding BLAS to tell it the threads takes longer than the product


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
    guessed = request.guessed(planner, settings) if may_stream else None
    operands = guessed or [factor.operand for factor in request.factors]
    product, dtype = planner(operands), result_type(operands, request.dtype)
    if request.explain:
        return product, dtype, None
    if dtype.char in "FDGg" and (extension in TABLES or isinstance(output, Folder)):
        raise Trouble(f"A table cannot hold {dtype}.", "Write a .npy file.")
    if (request.reading.lod or request.reading.lengths) and 0 not in product.leading:
        warn("The first operand's first axis does not lead the result, so --lod and --lengths have nothing to cut.")
    if may_stream and request.streams(product):
        from seqeval_cli.jobs.product_rows import streamed

        return streamed(request, operands, product, dtype, settings, output)
    if isinstance(output, Folder) or settings.scheduler or settings.resume:
        hint = "Write one file, without --scheduler and --resume."
        raise Trouble("Shards are multiplied one by one only where a column of sequences leads the result.", hint)
    flops = sum(step.flops for step in product.steps)
    value = computed(product, request.factors, dtype, product.peak, flops, settings)[0] if known is None else known
    if output is not None and extension in TABLES:
        from seqeval_cli.jobs.product_rows import write_table

        write_table(request, product, value, settings, output)
    elif output is not None:
        output.write(Rows({request.column: value}, request.column))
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
