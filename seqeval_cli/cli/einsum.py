"""seqeval-cli einsum"""

from seqeval_cli.cli.options import (
    COMMON,
    MODEL,
    OPERANDS,
    PRODUCT,
    SHARDING,
    Command,
    Flag,
)

COMMAND = Command(
    help="Sum products of tensors by an equation, in a cheap order. Sequences are kept.",
    request="seqeval_cli.commands.einsum:EinsumRequest",
    report="seqeval_cli.reports.products:einsum_report",
    flags=(
        Flag(None, "EQUATION", "In quotes, such as 'ij,jk->ik'.", required=True),
        OPERANDS,
        Flag(MODEL, "--case CASE", "fold, as Paddle does, or keep, as NumPy does."),
        *PRODUCT,
        *COMMON,
        *SHARDING,
    ),
    examples=(
        "'th,hk->tk' hidden.parquet:hidden head.npy --column emissions -o emissions.parquet",
        "'ij,jk,kl->il' chain.npz:x0 chain.npz:x1 chain.npz:x2 --explain",
    ),
)
