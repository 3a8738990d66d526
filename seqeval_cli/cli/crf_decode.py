"""seqeval-cli crf-decode"""

from typing import Annotated

from seqeval_cli.cli.crf_options import CrfOptions, Emissions, Marginals, PerSequence
from seqeval_cli.cli.options import OUTPUT, Common, Cutting, Labelling, Sharding, argument, option

EXAMPLES = (
    "test.parquet --transitions transitions.npy --tags tags.txt -o pred.parquet",
    "test.parquet --transitions none --tags tags.txt --constrain --scheme IOB2 --chunks chunks.parquet",
)


def command(
    *,
    emissions: Emissions,
    gold: Annotated[
        str | None, argument("[GOLD]", "Removes ignored positions, and is written beside pred. Default: in EMISSIONS.")
    ] = None,
    crf: CrfOptions,
    cutting: Cutting,
    labelling: Labelling,
    output: Annotated[
        str | None,
        option(OUTPUT, "-o", "--output", metavar="FILE", help="A table, .npy or CoNLL; FOLDER/ for a file per shard."),
    ] = None,
    per_sequence: PerSequence = False,
    marginals: Marginals = None,
    top_k: Annotated[
        int | None, option(OUTPUT, "--top-k", metavar="N", help="A row for each of the N best paths.")
    ] = None,
    confidence: Annotated[
        bool, option(OUTPUT, "--confidence", help="Add the path's probability, the entropy, and each tag's marginal.")
    ] = False,
    chunks: Annotated[
        str | None,
        option(OUTPUT, "--chunks", metavar="FILE", help="A table of predicted chunks and their probabilities."),
    ] = None,
    worst: Annotated[
        int | None, option(OUTPUT, "--worst", metavar="N", help="List the sequences whose best path is least probable.")
    ] = None,
    common: Common,
    sharding: Sharding,
) -> int:
    """The best tag sequences under a linear-chain CRF, and how sure it is of them."""
    from seqeval_cli.cli.invocation import Invocation
    from seqeval_cli.commands.crf_decode import run_crf_decode
    from seqeval_cli.errors import warn
    from seqeval_cli.files.extensions import TABLES
    from seqeval_cli.files.outputs import ARRAY_OR_TABLE, CONLL
    from seqeval_cli.files.outputs.targets import Collected, wants_tables
    from seqeval_cli.reports.crf import decode_sections

    with Invocation("crf-decode", common, sharding) as run:
        request = crf.request(run, emissions, gold, cutting, labelling)
        paths = {
            "output": (output, TABLES if top_k else (*ARRAY_OR_TABLE, CONLL)),
            "marginals": (marginals, ARRAY_OR_TABLE),
            "chunks": (chunks, TABLES),
        }
        outputs = {name: run.rows(path, formats) for name, (path, formats) in paths.items() if path is not None}
        if per_sequence:
            outputs["rows"] = Collected()
        listings = {name: one for name, one in outputs.items() if name not in ("marginals", "chunks")}
        if (top_k or (confidence and not (chunks or worst))) and not wants_tables(listings):
            flag = "--top-k" if top_k else "--confidence"
            warn(f"{flag} adds to a table that is not being written. Give -o FILE.parquet or --per-sequence.")
        if crf.scheme and not (crf.constrain or chunks):
            warn("--scheme alone changes no path. Give --constrain to forbid what it forbids.")
        result = run_crf_decode(request, run.resources, outputs, top_k=top_k, confidence=confidence, worst=worst)
        return run.report([result], lambda: decode_sections(result))
