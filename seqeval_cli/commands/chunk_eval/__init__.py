"""chunk-eval: what one batch comes to, the total of all batches, and the request that judges it.

`options` says what is asked, `scored_batch` finds a batch's chunks, and `measures` add to the counts.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, cast

from seqeval_cli.chunks.bootstrap import Frequencies, interval, narrowed, warn_if_few
from seqeval_cli.chunks.counts import Counted, Counts, count_compiled, figures
from seqeval_cli.chunks.doubts.types import (
    Aliases,
    aliases_among,
    aliases_among_tags,
    judge_names,
    judge_predicted,
    warn_of_lone_types,
    warn_of_names,
)
from seqeval_cli.chunks.schemes import judge_prefixes
from seqeval_cli.commands.chunk_eval.measures import Measures, wanted_measures
from seqeval_cli.commands.chunk_eval.options import ChunkEvalSettings
from seqeval_cli.commands.chunk_eval.results import ChunkEvalResult
from seqeval_cli.commands.chunk_eval.scored_batch import ScoredBatch, tags_of
from seqeval_cli.devices import Device
from seqeval_cli.errors import InputError, option, warn
from seqeval_cli.files.formats import TABLES
from seqeval_cli.files.outputs.rows import Rows
from seqeval_cli.files.outputs.targets import Outputs
from seqeval_cli.files.sources import Source
from seqeval_cli.inputs.align import Batches
from seqeval_cli.inputs.batch import Batch
from seqeval_cli.lazy import lazy
from seqeval_cli.options.chunks import DEFAULT_DRAWS
from seqeval_cli.records import Sum
from seqeval_cli.resources import Resources
from seqeval_cli.run.fold import fold
from seqeval_cli.run.job import Job
from seqeval_cli.sequences import Array

if TYPE_CHECKING:
    from seqeval_cli.chunks.groups import Groups
    from seqeval_cli.commands.chunk_eval.training import Seen
    from seqeval_cli.inputs.plan import Plan


@dataclass(frozen=True)
class ChunkTotal(Sum):
    """What chunk-eval adds up over the batches. A field that no option asks for is None."""

    counts: Counts = field(default_factory=Counts)
    seen: frozenset[str] = frozenset()  # every type as it is written, counted or not
    baseline: Counts | None = None
    frequencies: Frequencies | None = None
    missing: int = 0
    measures: Measures = field(default_factory=Measures)
    aliases: dict[str, Aliases] = field(default_factory=dict)  # of the prediction and the baseline, by role
    in_order: list[Array] = field(default_factory=list)  # each batch's rows of `frequencies`, for one of several runs

    @property
    def by_role(self) -> list[tuple[str, Counts]]:
        """The counts of the prediction, and perhaps of the baseline."""
        return [("pred", self.counts), *([("baseline", self.baseline)] if self.baseline else [])]

    def result(self, options: ChunkEvalSettings, signature: str) -> ChunkEvalResult:
        listed, strict, draws = options.rules.listed, options.rules.strict, options.draws
        overall = figures(self.counts, listed, strict)
        more: dict[str, Any] = {"missing": self.missing if options.allow_missing else None}
        if self.frequencies is not None:  # an empty shard has nothing to draw
            from seqeval_cli.commands.chunk_eval.uncertainty import Interval, tested_against

            found = Interval(*interval(self.frequencies, draws or DEFAULT_DRAWS, options.seed))
            more["interval" if draws else "page_interval"] = found
            if draws and self.baseline:
                before = figures(self.baseline, listed)
                by_type = {name: scores.f1 for name, scores in before.types.items()}
                more["baseline"] = tested_against(overall, before, by_type, self.frequencies, draws, options.seed)
        result = ChunkEvalResult(**vars(overall), signature=signature, **more)
        empty = not (self.measures or self.counts.sequences)
        for measure in [kind() for kind in wanted_measures(options).values()] if empty else self.measures.values():
            result = result.with_keys(measure.keys(result, options))
            if measure.per_group and result.groups:
                cast("Groups", result.groups).add_keys(measure.group_keys)
        return result


@dataclass(frozen=True)
class ChunkEvalJob(Job[ChunkTotal]):
    command = "chunk-eval"

    options: ChunkEvalSettings  # detached, where it travels to workers
    signature: str
    source: str | None  # named in the rows of listings, where several predictions share them
    seen: "Seen | None" = None  # the strings of --train
    in_order: bool = False  # keep each sequence's counts, to lay them beside those of other runs

    def settings(self) -> dict[str, object]:
        return self.options.settings() | {"source": self.source, "train": self.seen and self.seen.digest}

    @property
    def numbers_rows(self) -> bool:
        return bool(self.options.errors or self.options.changes)

    @lazy
    def needs_strings(self) -> bool:
        return bool(self.options.changes) or any(kind.needs_strings for kind in wanted_measures(self.options).values())

    def working_bytes(self, batch: Batch) -> int:
        spans = sum(len(one.spans) for one in batch.spans.values())
        return (400 if self.needs_strings else 160) * (batch.token_count + 2 * spans) + 100 * len(batch)

    def nothing(self) -> ChunkTotal:
        return ChunkTotal()

    def renumbered(self, total: ChunkTotal, shift: int) -> ChunkTotal:
        return total.renumbered(shift)

    def result(self, total: ChunkTotal) -> ChunkEvalResult:
        return total.result(self.options, self.signature)

    def run(self, batch: Batch, device: Device) -> tuple[ChunkTotal, dict[str, Rows]]:
        options, trained = self.options, self.seen.strings if self.seen else frozenset()
        scored = ScoredBatch(batch, options, device.arrays, self.source, trained)
        measures = wanted_measures(options, framed=scored.framed)

        def taken() -> Measures:
            return Measures({name: kind.of(scored) for name, kind in measures.items()})

        needs_chunks = scored.framed or any(kind.needs_chunks for kind in measures.values())
        if device.kind == "cpu" and not needs_chunks and options.threshold is None:
            gold, pred = tags_of(batch, "gold"), tags_of(batch, "pred")
            if counted := count_compiled(gold, pred, options.rules, bool(options.draws)):
                aliases = {"pred": aliases_among_tags(gold, pred, options.rules, counted.counts)}
                return replace(self._total([counted], scored), measures=taken(), aliases=aliases), {}
        by_sequence = bool(options.draws or (options.report and self.source))  # the page ranks several predictions
        total = self._total([one.counted(by_sequence) for one in scored.matched], scored)
        sides = scored.matchable
        aliases = {role: aliases_among(sides["gold"].chunks, sides[role].chunks, own) for role, own in total.by_role}
        return replace(total, measures=taken(), aliases=aliases), scored.rows

    def _total(self, sides: list[Counted], scored: ScoredBatch) -> ChunkTotal:
        """Make the total that every run has, from the prediction and perhaps the baseline."""
        fractions = [one for side in sides for one in side.fractions]
        if fractions and self.options.baseline:  # which tells precision from recall
            fractions.append(scored.matched[0].in_each(scored.matched[0].gold.chunks))
        return ChunkTotal(
            sides[0].counts,
            frozenset().union(*(side.seen for side in sides)),
            sides[1].counts if self.options.baseline else None,
            Frequencies.of(fractions) if fractions else None,
            scored.batch.missing["pred"] if self.options.allow_missing else 0,
            in_order=[narrowed(fractions)] if fractions and self.in_order else [],
        )


class ChunkEvalRequest(ChunkEvalSettings):
    """It gives a result for each prediction."""

    def compute(self, resources: Resources) -> list[ChunkEvalResult]:
        outputs, seen = self.open_outputs(), self.read_training(resources)
        return [self.score_runs([pred], seen, resources, outputs)[0] for pred in self.predictions]

    def open_outputs(self) -> Outputs:
        outputs = {"result": self.output.open(())} if self.output and self.output.is_folder else {}
        for name, target in (("errors", self.errors), ("changes", self.changes)):
            if target:
                outputs[name] = target.open(TABLES)
        return outputs

    def read_training(self, resources: Resources) -> "Seen | None":
        if not self.train:
            return None
        from seqeval_cli.commands.chunk_eval.training import read_seen

        return read_seen(self, self.train, resources)

    def score_runs(
        self, preds: Sequence[Source], seen: "Seen | None", resources: Resources, outputs: Outputs
    ) -> tuple[ChunkEvalResult, list[ChunkEvalResult]]:
        """Score the runs of one model against those of the baseline. Return their mean, and each one's own result."""
        baselines = self.baseline or ()
        if len(preds) == 1 and len(baselines) <= 1:
            result, _, _ = self._score(preds[0], seen, resources, outputs, in_order=False)
            return result, [result]
        from seqeval_cli.commands.chunk_eval.runs import Run, keys_of, over_runs

        runs = []
        for at in range(max(len(preds), len(baselines))):  # the side with fewer runs starts over
            request = self.against(baselines[at % len(baselines)]) if baselines else self
            written = outputs if at < len(preds) else {}
            result, total, plan = request._score(preds[at % len(preds)], seen, resources, written, in_order=True)
            runs.append(Run(result, total.measures, total.in_order, keys_of(plan)))
        return over_runs(runs, len(preds), self), [run.result for run in runs[: len(preds)]]

    def _score(
        self, pred: Source, seen: "Seen | None", resources: Resources, outputs: Outputs, *, in_order: bool
    ) -> "tuple[ChunkEvalResult, ChunkTotal, Plan]":
        source = str(pred) if len(self.pred) > 1 else None
        job = ChunkEvalJob(self.detached() if resources.scheduler else self, self.signature, source, seen, in_order)
        batches = Batches.of(replace(self.inputs(pred), tokens=job.needs_strings), resources)
        if not batches.plan.holds_spans and not self.align and (self.snap or self.units):
            named = f"{option('offsets')}, {option('pred_offsets')} and {option('snap', True)}"
            warn(f"{named} are for spans, and every input holds tags.")
        total = fold(job, batches, resources, outputs, lambda total: self.judge(total, pred))
        for measure in total.measures.values():
            measure.require_memory(self, resources.max_memory)
        result = job.result(total)
        return result if batches.skipped is None else replace(result, skipped=batches.skipped), total, batches.plan

    def judge(self, total: ChunkTotal, pred: Source) -> None:
        """Refuse, or warn of, what only the whole input shows."""
        counts = total.counts
        for measure in total.measures.values():
            measure.judge(self, pred)
        self._judge_chunks(total, pred)
        if self.threshold is not None and counts.gold and not counts.pred:
            reached = option("threshold", int(self.threshold) if self.threshold % 1 == 0 else self.threshold)
            warn(f"No predicted span reaches {reached}. Scores are often fractions, such as 0.5.")
        if self.draws:
            warn_if_few(counts.sequences, self.draws)
        if isinstance(self.by, tuple) and len(self.by) != counts.sequences:
            raise InputError(f"by has {len(self.by)} values, but there are {counts.sequences} sequences.")

    def _judge_chunks(self, total: ChunkTotal, pred: Source) -> None:
        """Stop where the scheme or the names of the types seem to be other than they were taken to be."""
        rules, counts, files = self.rules, total.counts, self.named_sides(pred)
        both = " or ".join(dict.fromkeys([str(self.gold), str(pred)]))
        judge_prefixes(rules.scheme, total.seen, both)
        rules.judge_drops(sum(counts.gold.values()), counts.dropped_gold, "gold", files["gold"])
        judge_names(rules, total.seen, both)
        for role, own in total.by_role:
            rules.judge_drops(sum(own.pred.values()), own.dropped_pred, role, files[role])
            judge_predicted(own, total.aliases.get(role, {}), files[role])
        warn_of_names(rules, total.seen)
        warn_of_lone_types(counts)
