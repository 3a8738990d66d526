"""seqeval-cli einsum"""

from typing import Annotated

from seqeval_cli.cli.options import MODEL, Common, Sharding, argument, option
from seqeval_cli.cli.product_options import Operands, ProductOptions

EXAMPLES = (
    "'th,hk->tk' hidden.parquet:hidden head.npy --column emissions -o emissions.parquet",
    "'ij,jk,kl->il' chain.npz:x0 chain.npz:x1 chain.npz:x2 --explain",
)


def command(
    *,
    equation: Annotated[str, argument("EQUATION", "In quotes, such as 'ij,jk->ik'.")],
    operands: Operands,
    case: Annotated[
        str | None, option(MODEL, "--case", metavar="CASE", help="fold, as Paddle does, or keep, as NumPy does.")
    ] = None,
    product: ProductOptions,
    common: Common,
    sharding: Sharding,
) -> int:
    """Sum products of tensors by an equation, in a cheap order. Sequences are kept."""
    from seqeval_cli.cli.invocation import Invocation
    from seqeval_cli.commands.einsum import run_einsum
    from seqeval_cli.reports.products import einsum_sections

    with Invocation("einsum", common, sharding) as run:
        request = product.request(run, operands)
        result = run_einsum(equation, request, run.resources, product.target(run, product.output), case=case)
        return run.report([result], lambda: einsum_sections(result, product.explain))
