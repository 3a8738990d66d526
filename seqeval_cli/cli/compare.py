"""seqeval-cli compare"""

from typing import Annotated

from seqeval_cli.cli.options import OUTPUT, Common, Cutting, Encoding, GroupBy, Lengths, Mask, argument, option
from seqeval_cli.errors import Trouble

EXAMPLES = (
    "emissions.npy test.parquet:emissions",
    "chain-half.npz chain.npz --rtol 1e-3",
)
SHAPES, TOLERANCE = "Shapes", "Tolerance"


def command(
    *,
    x: Annotated[str, argument("X", "PATH[:NAME] of a tensor; without NAME, a whole archive or table.")],
    y: Annotated[str, argument("Y", "The reference.")],
    atol: Annotated[float, option(TOLERANCE, "--atol", metavar="A", help="Allow |x - y| up to A + R × |y|.")] = 0.0,
    rtol: Annotated[float, option(TOLERANCE, "--rtol", metavar="R", help="See --atol. Both default to 0.")] = 0.0,
    ulps: Annotated[int | None, option(TOLERANCE, "--ulps", metavar="N", help="Allow floats N steps apart.")] = None,
    equal_nan: Annotated[bool, option(TOLERANCE, "--equal-nan", help="NaN equals NaN.")] = False,
    allow: Annotated[int, option(TOLERANCE, "--allow", metavar="N", help="Exit 0 with up to N mismatches.")] = 0,
    axis: Annotated[
        int, option(SHAPES, "--axis", metavar="N", help="The axis of X at which Y's begin. Default: -1, the last ones.")
    ] = -1,
    broadcast: Annotated[
        str, option(SHAPES, "--broadcast", metavar="SIDE", help="What is stretched: y (default), both or none.")
    ] = "y",
    squeeze: Annotated[bool, option(SHAPES, "--squeeze", help="First drop size-1 axes.")] = False,
    lengths: Lengths = None,
    mask: Mask = None,
    group_by: GroupBy = None,
    encoding: Encoding = "utf-8",
    output: Annotated[
        str | None, option(OUTPUT, "-o", "--output", metavar="FILE", help="The result as .json or .md.")
    ] = None,
    common: Common,
) -> int:
    """Whether X equals the reference Y, exactly or within a tolerance, and if not, where they differ."""
    from seqeval_cli.cli.invocation import Invocation, is_folder
    from seqeval_cli.commands.compare import run_compare
    from seqeval_cli.reports.compare import compare_sections
    from seqeval_cli.tensors.compare import Criteria
    from seqeval_cli.tensors.differences import Tolerance

    if output is not None and is_folder(output):
        raise Trouble("compare has one result.", "Name a .json or .md file.")
    criteria = Criteria(Tolerance(atol, rtol, ulps, equal_nan), axis, broadcast.lower(), squeeze, allow)
    with Invocation("compare", common) as run:
        sides = run.source("x", x), run.source("y", y)
        reading = run.reading(Cutting(None, lengths, mask, group_by, encoding))
        run.result_output(output)
        found = run_compare(*sides, criteria, reading, run.resources)
        return run.report([found], lambda: compare_sections(found), differs=not found)
