"""seqeval-cli multi-dot"""

from typing import Annotated

from seqeval_cli.cli.options import INPUT, OUTPUT, Common, Sharding, option
from seqeval_cli.cli.product_options import Operands, ProductOptions
from seqeval_cli.errors import Trouble

EXAMPLES = (
    "chain.npz:x0 chain.npz:x1 chain.npz:x2 -o product.npy --grad gradients.npz",
    "hidden.parquet:hidden head.npy --column emissions -o emissions.parquet",
)


def command(
    *,
    operands: Operands,
    product: ProductOptions,
    grad: Annotated[
        str | None, option(OUTPUT, "--grad", metavar="FILE.npz", help="The gradients of the sum of upstream × result.")
    ] = None,
    grad_grad: Annotated[
        str | None, option(OUTPUT, "--grad-grad", metavar="FILE.npz", help="The second order, along --tangents.")
    ] = None,
    upstream: Annotated[
        str | None, option(INPUT, "--upstream", metavar="SOURCE", help="Shaped as the result. Default: ones.")
    ] = None,
    tangents: Annotated[
        str | None, option(INPUT, "--tangents", metavar="FILE.npz", help="x0, x1, ...; missing ones are zero.")
    ] = None,
    common: Common,
    sharding: Sharding,
) -> int:
    """Multiply a chain of matrices in the cheapest order, with two orders of gradient."""
    from seqeval_cli.cli.invocation import Invocation, is_folder
    from seqeval_cli.commands.multi_dot import Gradients, run_multi_dot
    from seqeval_cli.files.extensions import ARCHIVES
    from seqeval_cli.files.outputs.rows import Rows, Writer
    from seqeval_cli.reports.products import multi_dot_sections

    if (tangents is None) != (grad_grad is None):
        raise Trouble("--tangents and --grad-grad need each other.", "The first is read, and the second written.")
    if upstream is not None and not (grad or grad_grad):
        raise Trouble("--upstream changes only the gradients.", "Ask for them with --grad FILE.npz.")
    if any(path and is_folder(path) for path in (grad, grad_grad)):
        raise Trouble("Gradients are summed over all shards.", "Name one .npz file.")
    with Invocation("multi-dot", common, sharding) as run:
        request = product.request(run, operands)
        gradients = Gradients(run.optional_source("upstream", upstream), run.optional_source("tangents", tangents))
        output = product.target(run, product.output)
        writers = [product.target(run, path, ARCHIVES) for path in (grad, grad_grad)]
        result = run_multi_dot(request, run.resources, output, gradients if any(writers) else None)
        for writer, arrays in zip(writers, (result.grad, result.grad_grad), strict=True):
            if isinstance(writer, Writer) and arrays:
                writer.write(Rows(arrays))
        return run.report([result], lambda: multi_dot_sections(result, product.explain))
