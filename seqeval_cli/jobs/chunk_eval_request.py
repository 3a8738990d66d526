"""What chunk-eval is asked, checked, and run for each prediction."""

import json
import zlib
from dataclasses import dataclass, field, replace

from seqeval_cli import __version__
from seqeval_cli.chunks.bootstrap import DEFAULT_DRAWS, check_draws, warn_if_few
from seqeval_cli.chunks.rules import Rules
from seqeval_cli.chunks.schemes import paddle_names
from seqeval_cli.errors import Trouble
from seqeval_cli.files.pieces import Kind
from seqeval_cli.files.sources import Source
from seqeval_cli.jobs.chunk_eval import ChunkEval
from seqeval_cli.jobs.chunk_eval_listing import By
from seqeval_cli.jobs.chunk_eval_result import ChunkEvalResult
from seqeval_cli.jobs.fold import fold
from seqeval_cli.jobs.inputs import Input, Inputs, Reading
from seqeval_cli.jobs.outputs import Outputs
from seqeval_cli.jobs.settings import Settings

Names = tuple[str, ...] | None


@dataclass(frozen=True)
class ChunkRequest:
    gold: Source
    rules: Rules
    baseline: Source | None = None
    tags: Names = None
    pred_tags: Names = None
    baseline_tags: Names = None
    num_chunk_types: int | None = None
    by: By | None = None
    bootstrap: int | None = None
    seed: int = 0
    reading: Reading = field(default_factory=Reading)

    def __post_init__(self) -> None:
        if self.num_chunk_types is not None and self.tags is not None:
            raise Trouble("--tags and --num-chunk-types both say what the ids mean.", "Give one of them.")
        if self.num_chunk_types is not None and self.rules.suffix:
            raise Trouble("--suffix is for named tags, and --num-chunk-types for ids.", "Give one of them.")
        if self.draws is not None:
            check_draws(self.draws, self.seed)

    @property
    def draws(self) -> int | None:
        return DEFAULT_DRAWS if self.bootstrap is None and self.baseline else self.bootstrap

    def inputs(self, pred: Source, *, text: bool) -> Inputs:
        names = self.tags if self.num_chunk_types is None else paddle_names(self.rules.scheme, self.num_chunk_types)
        columns = [Input("gold", Kind.GOLD, self.gold, names), Input("pred", Kind.PRED, pred, self.pred_tags or names)]
        if self.baseline:
            columns.append(Input("baseline", Kind.PRED, self.baseline, self.baseline_tags or names))
        by = self.by if isinstance(self.by, str) else None
        options = replace(self.reading.options, prefixed=self.rules.scheme not in ("plain", "token"))
        return Inputs(tuple(columns), replace(self.reading, options=options), by=by, text=text, named=True)

    @property
    def signature(self) -> str:
        """The settings that are always given, then those that are not at their defaults."""
        rules, reading = self.rules, self.reading
        names = {"tags": self.tags, "pred-tags": self.pred_tags, "baseline-tags": self.baseline_tags}
        settings = {
            "scheme": rules.scheme or "any",
            "mode": "strict" if rules.strict else "lenient",
            "match": rules.match,
            "types": ",".join(rules.types or ()),
            "exclude": ",".join(rules.exclude),
            "suffix": "yes" * rules.suffix,
            "num-chunk-types": self.num_chunk_types,
            **{key: f"{zlib.crc32(json.dumps(own).encode()):08x}" for key, own in names.items() if own},
            "ignore-id": "" if reading.ignore_id == Reading.ignore_id else str(reading.ignore_id),
            "no-padding": "yes" * reading.no_padding,
            "group-by": ",".join(reading.options.group_by),
            "bootstrap": self.draws,
            "seed": self.draws and str(self.seed),
            "version": __version__,
        }
        return "|".join(f"{key}:{value}" for key, value in settings.items() if value)


def run_chunk_eval(
    request: ChunkRequest,
    pred: Source,
    settings: Settings,
    outputs: Outputs,
    *,
    examples: bool = False,
    one_of_several: bool = False,
) -> ChunkEvalResult:
    """`outputs` may have `errors`, and `result` for a folder of each shard's own."""
    job = ChunkEval(
        request.rules,
        request.signature,
        request.draws,
        request.seed,
        baseline=request.baseline is not None,
        by=request.by,
        id=request.reading.id,
        errors="errors" in outputs,
        examples=examples,
        source=str(pred) if one_of_several else None,
    )
    total = fold(job, request.inputs(pred, text=job.errors or examples), settings, outputs)
    request.rules.warn_of(total.seen)
    result = job.result(total)
    if request.draws:
        warn_if_few(result.sequences, request.draws)
    if isinstance(request.by, tuple) and len(request.by) != result.sequences:
        raise Trouble(f"by has {len(request.by)} values, but there are {result.sequences} sequences.")
    return result
