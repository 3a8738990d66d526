"""seqeval-cli compare"""

from seqeval_cli.cli.options import (
    COMMON,
    LENGTHS,
    MASK,
    OUTPUT,
    READING,
    Command,
    Flag,
)

SHAPES, TOLERANCE = "Shapes", "Tolerance"

COMMAND = Command(
    help="Whether X equals the reference Y, exactly or within a tolerance, and if not, where they differ.",
    request="seqeval_cli.commands.compare:CompareRequest",
    report="seqeval_cli.reports.compare:report",
    flags=(
        Flag(None, "X", "PATH[:NAME] of a tensor; without NAME, a whole archive or table.", "source", required=True),
        Flag(None, "Y", "The reference.", "source", required=True),
        Flag(TOLERANCE, "--atol A", "Allow |x - y| up to A + R × |y|.", "float"),
        Flag(TOLERANCE, "--rtol R", "See --atol. Both default to 0.", "float"),
        Flag(TOLERANCE, "--ulps N", "Allow floats N steps apart.", "int"),
        Flag(TOLERANCE, "--equal-nan", "NaN equals NaN.", "switch"),
        Flag(TOLERANCE, "--allow N", "Exit 0 with up to N mismatches.", "int"),
        Flag(SHAPES, "--axis N", "The axis of X at which Y's begin. Default: -1, the last ones.", "int"),
        Flag(SHAPES, "--broadcast SIDE", "What is stretched: y (default), both or none."),
        Flag(SHAPES, "--squeeze", "First drop size-1 axes.", "switch"),
        LENGTHS,
        MASK,
        *READING,
        Flag(OUTPUT, "-o --output FILE", "The result as .json or .md.", "result"),
        *COMMON,
    ),
    examples=(
        "emissions.npy test.parquet:emissions",
        "chain-half.npz chain.npz --rtol 1e-3",
    ),
)
