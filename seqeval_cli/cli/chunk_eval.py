"""seqeval-cli chunk-eval"""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

from seqeval_cli.cli.options import (
    GATES,
    INPUT,
    OUTPUT,
    SCORING,
    Common,
    Cutting,
    Labelling,
    Sharding,
    Suffix,
    Tags,
    argument,
    option,
)
from seqeval_cli.errors import Trouble, warn

if TYPE_CHECKING:
    from seqeval_cli.cli.invocation import Invocation
    from seqeval_cli.commands.chunk_eval import ChunkRequest
    from seqeval_cli.files.sources import Source

EXAMPLES = (
    "test.conll",
    "test.conll --strict --scheme IOB2 --min f1=0.8 --report report.html",
    "gold.npy emissions.npy --lod lod.npy --tags tags.txt --baseline baseline.conll",
)
_SCHEMES = "IOB2, IOB1, IOE2, IOE1, IOBES, BILOU, BMES, IO; without prefixes, plain or token."


@dataclass(frozen=True)
class Scoring:
    scheme: Annotated[str | None, option(SCORING, "--scheme", metavar="SCHEME", help=_SCHEMES)] = None
    strict: Annotated[bool, option(SCORING, "--strict", help="Count only chunks that are well formed.")] = False
    match: Annotated[
        str, option(SCORING, "--match", metavar="RULE", help="exact (default), untyped, overlap or partial.")
    ] = "exact"
    types: Annotated[
        list[str] | None, option(SCORING, "--types", metavar="A,B", help="Count only these, and list each.")
    ] = None
    exclude: Annotated[
        list[str] | None, option(SCORING, "--exclude", metavar="TYPE", help="Count this nowhere. Repeatable.")
    ] = None
    by: Annotated[str | None, option(SCORING, "--by", metavar="COLUMN", help="Also score each of its values.")] = None
    tags: Tags = None
    pred_tags: Annotated[
        str | None, option(INPUT, "--pred-tags", metavar="NAMES", help="In place of --tags, for PRED.")
    ] = None
    baseline_tags: Annotated[
        str | None, option(INPUT, "--baseline-tags", metavar="NAMES", help="The same, for --baseline.")
    ] = None
    num_chunk_types: Annotated[
        int | None, option(INPUT, "--num-chunk-types", metavar="N", help="Paddle's numbering, with --scheme.")
    ] = None
    suffix: Suffix = False
    baseline: Annotated[
        str | None, option(GATES, "--baseline", metavar="SOURCE", help="Test against another prediction.")
    ] = None
    bootstrap: Annotated[
        int | None, option(GATES, "--bootstrap", metavar="N", help="A 95% interval of F1, from N resamples.")
    ] = None
    seed: Annotated[int, option(GATES, "--seed", metavar="N", help="Of the resamples. Default: 0.")] = 0

    def request(self, run: "Invocation", gold: "Source", cutting: Cutting, labelling: Labelling) -> "ChunkRequest":
        from seqeval_cli.chunks.rules import Rules
        from seqeval_cli.commands.chunk_eval import ChunkRequest

        types = self.types and [name.strip() for names in self.types for name in names.split(",")]
        return ChunkRequest(
            gold,
            Rules.of(self.scheme, self.strict, self.suffix, self.match, types or None, self.exclude or ()),
            run.optional_source("baseline", self.baseline),
            run.tags(self.tags, cutting.encoding),
            run.tags(self.pred_tags, cutting.encoding),
            run.tags(self.baseline_tags, cutting.encoding),
            num_chunk_types=self.num_chunk_types,
            by=self.by,
            bootstrap=self.bootstrap,
            seed=self.seed,
            reading=run.reading(cutting, labelling, suffix=self.suffix),
        )


def command(
    *,
    gold: Annotated[str, argument("GOLD", "PATH[:NAME] of the gold tags; alone, a file with both gold and pred.")],
    preds: Annotated[list[str] | None, argument("[PRED]...", "Predicted tags or logits. A result for each.")] = None,
    scoring: Scoring,
    cutting: Cutting,
    labelling: Labelling,
    output: Annotated[
        str | None, option(OUTPUT, "-o", "--output", metavar="FILE", help="The result as .json or .md; or FOLDER/.")
    ] = None,
    summary: Annotated[bool, option(OUTPUT, "--summary", help="Add the mean and deviation over the PREDs.")] = False,
    errors: Annotated[
        str | None, option(OUTPUT, "--errors", metavar="FILE", help="A table of every wrong chunk.")
    ] = None,
    report: Annotated[
        str | None, option(OUTPUT, "--report", metavar="FILE.html", help="One page: scores, confusion, mistakes.")
    ] = None,
    common: Common,
    sharding: Sharding,
) -> int:
    """Precision, recall and F1 of predicted chunks against gold."""
    from seqeval_cli.cli.invocation import Invocation, is_folder
    from seqeval_cli.commands.chunk_eval import run_chunk_eval, summary_of
    from seqeval_cli.files.extensions import TABLES
    from seqeval_cli.reports.chunk_eval import chunk_sections, conlleval_text

    with Invocation("chunk-eval", common, sharding, more_formats=("conlleval",)) as run:
        truth = run.source("gold", gold)
        sources = [run.source("pred", pred) for pred in preds or ()] or [_holding_both(truth)]
        run.inputs["pred"] = labels = [str(source) for source in sources]
        several = len(sources) > 1
        if several and any(path and is_folder(path) for path in (output, errors)):
            raise Trouble("A folder of outputs is for one PRED.", "Run each on its own, or name a file.")
        if summary and run.format == "conlleval" and output is None:
            warn("The layout of conlleval has no place for --summary. Save it with -o FILE.json.")
        request = scoring.request(run, truth, cutting, labelling)
        outputs = {**run.result_output(output), **({"errors": run.rows(errors, TABLES)} if errors else {})}
        page = None if report is None else run.file(report, (".html", ".htm"))
        results = [
            run_chunk_eval(request, source, run.resources, outputs, examples=bool(page), one_of_several=several)
            for source in sources
        ]
        inputs = [run.inputs | {"pred": label} for label in labels]
        spread = summary_of(results) if summary else None
        if page:
            from seqeval_cli.reports.page import render_page

            page.write(render_page(results, inputs, list(map(run.judge, results)), spread).encode())
        return run.report(
            results,
            lambda: chunk_sections(results, labels, spread),
            summary=spread and {"summary": spread},
            inputs=inputs,
            labels=labels,
            text=lambda: "".join(map(conlleval_text, results)),
        )


def _holding_both(source: "Source") -> "Source":
    if source.name is not None or source.shards[0].file.extension == ".npy":
        raise Trouble("holds one side only.", "Give GOLD and PRED as two sources.", file=str(source))
    return source
