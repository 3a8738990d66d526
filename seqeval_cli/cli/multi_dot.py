"""seqeval-cli multi-dot"""

from seqeval_cli.cli.options import (
    COMMON,
    INPUT,
    OPERANDS,
    OUTPUT,
    PRODUCT,
    SHARDING,
    Command,
    Flag,
)

COMMAND = Command(
    help="Multiply a chain of matrices in the cheapest order, with two orders of gradient.",
    request="seqeval_cli.commands.multi_dot:MultiDotRequest",
    report="seqeval_cli.reports.products:multi_dot_report",
    flags=(
        OPERANDS,
        *PRODUCT,
        Flag(OUTPUT, "--grad FILE.npz", "The gradients of the sum of upstream × result.", "target"),
        Flag(OUTPUT, "--grad-grad FILE.npz", "The second order, along --tangents.", "target"),
        Flag(INPUT, "--upstream SOURCE", "Shaped as the result. Default: ones.", "source"),
        Flag(INPUT, "--tangents FILE.npz", "x0, x1, ...; missing ones are zero.", "source"),
        *COMMON,
        *SHARDING,
    ),
    examples=(
        "chain.npz:x0 chain.npz:x1 chain.npz:x2 -o product.npy --grad gradients.npz",
        "hidden.parquet:hidden head.npy --column emissions -o emissions.parquet",
    ),
)
