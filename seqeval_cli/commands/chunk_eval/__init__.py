"""chunk-eval. `options` says what is asked, `evaluation` finds a batch's chunks, and `job` adds up what they earn."""

from dataclasses import replace

from seqeval_cli.chunks.bootstrap import warn_if_few
from seqeval_cli.chunks.rules import warn_of_lone_types
from seqeval_cli.commands.chunk_eval.job import ChunkEvalJob, ChunkTotal
from seqeval_cli.commands.chunk_eval.options import ChunkEvalSettings
from seqeval_cli.commands.chunk_eval.results import ChunkEvalResult
from seqeval_cli.commands.chunk_eval.train import Seen, read_seen
from seqeval_cli.errors import InputError, option, warn
from seqeval_cli.files.formats import TABLES
from seqeval_cli.files.outputs.targets import Outputs
from seqeval_cli.files.sources import Source
from seqeval_cli.inputs.align import Batches
from seqeval_cli.resources import Resources, require_memory
from seqeval_cli.run.fold import fold


class ChunkEvalRequest(ChunkEvalSettings):
    """It gives a result for each prediction."""

    def compute(self, resources: Resources) -> list[ChunkEvalResult]:
        outputs = {"result": self.output.open(())} if self.output and self.output.is_folder else {}
        for name, target in (("errors", self.errors), ("changes", self.changes)):
            if target:
                outputs[name] = target.open(TABLES)
        seen = read_seen(self, self.train, resources) if self.train else None
        return [self._score(pred, seen, resources, outputs) for pred in self.predictions]

    def _score(self, pred: Source, seen: Seen | None, resources: Resources, outputs: Outputs) -> ChunkEvalResult:
        source = str(pred) if len(self.pred) > 1 else None
        job = ChunkEvalJob(self.detached(), self.signature, source, seen)
        batches = Batches.of(replace(self.inputs(pred), tokens=job.needs_strings), resources)
        if not batches.plan.holds_spans and not self.align and (self.snap or self.units):
            named = f"{option('offsets')}, {option('pred_offsets')} and {option('snap', True)}"
            warn(f"{named} are for spans, and every input holds tags.")
        total = fold(job, batches, resources, outputs, lambda total: self.judge(total, pred))
        if groups := total.by_group:
            what, needed = f"The result for {len(groups.names):,} groups", groups.result_bytes(len(self.rules.listed))
            require_memory(needed, resources.max_memory, what, f"Give {option('by')} a column with fewer values.")
        return job.result(total)

    def judge(self, total: ChunkTotal, pred: Source) -> None:
        """Refuse, or warn of, what only the whole input shows."""
        counts = total.counts
        if total.suspicions:
            sources = {"gold": self.gold, "pred": pred, "baseline": self.baseline}
            shared = [role for role, source in sources.items() if str(source) == str(self.gold)]
            named = {role: f"{source} ({role})" if shared[1:] else str(source) for role, source in sources.items()}
            total.suspicions.judge(named)
        self.rules.judge_drops(sum(counts.gold.values()), counts.dropped_gold)
        for role, own in (("predicted", counts), ("baseline", total.baseline)):
            if own and own.dropped_pred and not own.pred:
                warn(f"{self.rules.strictly} drops every {role} chunk. Are they in another scheme?")
        if self.threshold is not None and counts.gold and not counts.pred:
            reached = option("threshold", int(self.threshold) if self.threshold % 1 == 0 else self.threshold)
            warn(f"No predicted span reaches {reached}. Scores are often fractions, such as 0.5.")
        self.rules.warn_of(total.seen)
        warn_of_lone_types(counts.gold, counts.pred)
        if self.draws:
            warn_if_few(counts.sequences, self.draws)
        if isinstance(self.by, tuple) and len(self.by) != counts.sequences:
            raise InputError(f"by has {len(self.by)} values, but there are {counts.sequences} sequences.")
