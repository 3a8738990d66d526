"""seqeval-cli crf-score"""

from typing import Annotated

from seqeval_cli.cli.crf_options import CrfOptions, Emissions, Marginals, PerSequence
from seqeval_cli.cli.options import OUTPUT, Common, Cutting, Labelling, Sharding, argument, option

EXAMPLES = (
    "test.parquet --transitions transitions.npy --tags tags.txt",
    "emissions.npy gold.npy --lod lod.npy --transitions transitions.npy --worst 5",
)


def command(
    *,
    emissions: Emissions,
    gold: Annotated[str | None, argument("[GOLD]", "The gold tags. Default: the gold column of EMISSIONS.")] = None,
    crf: CrfOptions,
    cutting: Cutting,
    labelling: Labelling,
    output: Annotated[
        str | None,
        option(OUTPUT, "-o", "--output", metavar="FILE", help="A row per sequence; FOLDER/ for a file per shard."),
    ] = None,
    per_sequence: PerSequence = False,
    marginals: Marginals = None,
    grad_emissions: Annotated[
        str | None, option(OUTPUT, "--grad-emissions", metavar="FILE", help="The gradient of the sum of weight × nll.")
    ] = None,
    grad_transitions: Annotated[
        str | None, option(OUTPUT, "--grad-transitions", metavar="FILE", help="The same, always as [K+2, K].")
    ] = None,
    weights: Annotated[
        str | None, option(OUTPUT, "--weights", metavar="SOURCE", help="Each sequence's weight in the gradients.")
    ] = None,
    worst: Annotated[
        int | None, option(OUTPUT, "--worst", metavar="N", help="List the least likely gold sequences.")
    ] = None,
    rank_by: Annotated[str, option(OUTPUT, "--rank-by", metavar="KEY", help="nll (default) or nll_per_token.")] = "nll",
    common: Common,
    sharding: Sharding,
) -> int:
    """How likely a linear-chain CRF finds the gold tags, with gradients and marginals."""
    from seqeval_cli.cli.invocation import Invocation, is_folder
    from seqeval_cli.commands.crf_score import run_crf_score
    from seqeval_cli.errors import Trouble, warn
    from seqeval_cli.files.outputs.rows import Rows, Writer
    from seqeval_cli.files.outputs.targets import Collected
    from seqeval_cli.reports.crf import score_sections

    with Invocation("crf-score", common, sharding) as run:
        request = crf.request(run, emissions, gold, cutting, labelling)
        paths = {"output": output, "marginals": marginals, "grad_emissions": grad_emissions}
        outputs = {name: run.rows(path) for name, path in paths.items() if path is not None}
        if per_sequence:
            outputs["rows"] = Collected()
        if grad_transitions is not None and is_folder(grad_transitions):
            raise Trouble("--grad-transitions is summed over all shards.", "Name one file.")
        gradient = None if grad_transitions is None else run.rows(grad_transitions)
        if weights and not (gradient or grad_emissions):
            warn("--weights changes only the gradients, and none were asked for: the totals are unweighted.")
        if crf.scheme and not crf.constrain:
            warn("--scheme alone changes no score. Give --constrain to forbid what it forbids.")
        result = run_crf_score(
            request,
            run.resources,
            outputs,
            weights=run.optional_source("weights", weights),
            grad_transitions=gradient is not None,
            worst=worst,
            rank_by=rank_by,
        )
        if isinstance(gradient, Writer):
            gradient.write(Rows({"grad_transitions": result.grad_transitions}, "grad_transitions"))
        return run.report([result], lambda: score_sections(result))
