"""What one batch comes to under chunk-eval."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from seqeval_cli.chunks.bootstrap import Frequencies
from seqeval_cli.chunks.counts import Counted, Matched, count_compiled
from seqeval_cli.chunks.diagnosis.calibration import ScoreCounts
from seqeval_cli.chunks.diagnosis.examples import Examples, gather_examples
from seqeval_cli.chunks.diagnosis.mistakes import Mistakes, changed
from seqeval_cli.chunks.diagnosis.slices import FAMILIARITY, LENGTHS, sliced
from seqeval_cli.chunks.groups import GroupCounts
from seqeval_cli.chunks.matching import equal
from seqeval_cli.chunks.sides import Side
from seqeval_cli.commands.chunk_eval.options import ChunkEvalOptions
from seqeval_cli.commands.chunk_eval.reading import Sides, scores_of, tags_of
from seqeval_cli.commands.chunk_eval.results import ChunkEvalResult
from seqeval_cli.commands.chunk_eval.totals import ChunkTotal
from seqeval_cli.commands.chunk_eval.train import Seen
from seqeval_cli.devices import Device
from seqeval_cli.errors import InputError
from seqeval_cli.files.outputs.rows import Rows
from seqeval_cli.inputs.batch import Batch
from seqeval_cli.run.job import Job
from seqeval_cli.sequences import Indices, first_of


@dataclass(frozen=True)
class ChunkEvalJob(Job[ChunkTotal]):
    command = "chunk-eval"

    options: ChunkEvalOptions  # detached
    signature: str
    source: str | None  # named in the rows of listings, where several predictions share them
    seen: Seen | None = None  # the strings of --train

    def settings(self) -> dict[str, object]:
        return self.options.settings() | {"source": self.source, "train": self.seen and self.seen.digest}

    @property
    def numbers_rows(self) -> bool:
        return bool(self.options.errors or self.options.changes)

    def working_bytes(self, batch: Batch) -> int:
        spans = sum(len(one.spans) for one in batch.spans.values())
        return (400 if self.options.needs_strings else 160) * (batch.token_count + 2 * spans) + 100 * len(batch)

    def nothing(self) -> ChunkTotal:
        return ChunkTotal()

    def renumbered(self, total: ChunkTotal, shift: int) -> ChunkTotal:
        return total.renumbered(shift)

    def result(self, total: ChunkTotal) -> ChunkEvalResult:
        return total.result(self.options, self.signature)

    def run(self, batch: Batch, device: Device) -> tuple[ChunkTotal, dict[str, Rows]]:
        options = self.options
        if device.kind == "cpu" and options.only_counts and not batch.spans:
            gold, pred = tags_of(batch, "gold", np), tags_of(batch, "pred", np)
            if counted := count_compiled(gold, pred, options.rules, bool(options.draws)):
                return ChunkTotal(**_counts(batch, options, [counted])), {}
        return _Evaluation(self, batch, Sides(batch, options, device.arrays)).run()


def _counts(batch: Batch, options: ChunkEvalOptions, sides: list[Counted]) -> dict[str, Any]:
    """The fields of a total that every run has, from the prediction and perhaps the baseline."""
    return {
        "counts": sides[0].counts,
        "seen": sorted({name for side in sides for name in side.seen}),
        "baseline": sides[1].counts if options.baseline else None,
        "frequencies": Frequencies.of([one for side in sides for one in side.fractions])
        if sides[0].fractions
        else None,
        "missing": batch.missing["pred"] if options.allow_missing else 0,
    }


class _Evaluation:
    """One batch, chunk by chunk. Each step fills some fields of its total, and perhaps a listing."""

    def __init__(self, job: ChunkEvalJob, batch: Batch, sides: Sides) -> None:
        self.job, self.options, self.batch, self.sides = job, job.options, batch, sides
        self.total: dict[str, Any] = {"doubts": sides.frame.doubts if sides.framed else None}
        self.rows: dict[str, Rows] = {}
        self.groups: Any = None
        self.changed: dict[str, Indices] = {}

    def run(self) -> tuple[ChunkTotal, dict[str, Rows]]:
        options = self.options
        self.count()
        if options.baseline:
            self.compare()
        if options.finds_mistakes or options.top_errors:
            self.find_mistakes()
        if options.by_length or options.train:
            self.slice()
        if options.calibration:
            self.calibrate()
        return ChunkTotal(**self.total), self.rows

    def count(self) -> None:
        options, sides = self.options, self.sides.matchable
        roles = ["pred", "baseline"] if options.baseline else ["pred"]
        matched = [Matched.of(sides["gold"], sides[role], options.rules.match, role) for role in roles]
        ranked = options.report and self.job.source  # the page gives intervals to several predictions
        self.total |= _counts(self.batch, options, [one.counted(bool(options.draws or ranked)) for one in matched])
        if options.by:
            from seqeval_cli.commands.chunk_eval.listings import groups_of

            self.groups = groups_of(self.batch, options.by)
            for name, one in zip(("by_group", "baseline_by_group"), matched, strict=False):
                self.total[name] = GroupCounts.of(one, *self.groups)
        if options.rules.by_strings and self.sides.frame.has_text:
            self.total["absent"] = int(self.sides.frame.absent(self.sides.placed(sides["pred"])).sum())

    def compare(self) -> None:
        self.changed = found = changed(*(self.sides.exact[role].chunks for role in ("gold", "pred", "baseline")))
        self.total["changes"] = {change: len(which) for change, which in found.items()}
        if self.options.changes:
            from seqeval_cli.commands.chunk_eval.listings import change_columns, listing

            columns = change_columns(self.sides, found)
            self.rows["changes"] = listing(columns, self.batch, self.options.id, self.job.source)

    def find_mistakes(self) -> None:
        from seqeval_cli.commands.chunk_eval.listings import listing, mistake_columns, mistake_counts

        options = self.options
        # Strings without offsets are often listed once, so under `distinct` a second mention is no mistake.
        once = options.rules.match == "distinct" and not self.sides.located
        typed = self.sides.matchable if once else self.sides.exact
        columns = None
        if options.finds_mistakes:
            sides = typed if options.rules.typed else {role: side.untyped() for role, side in typed.items()}
            mistakes = Mistakes.of(sides["gold"], sides["pred"])
            self.total["mistakes"] = mistakes.counts()
            if options.errors:
                columns = mistake_columns(self.sides, sides, mistakes, whole=True)
                self.rows["errors"] = listing(columns, self.batch, options.id, self.job.source)
            if options.report:
                self.total["examples"] = self._examples(mistakes, sides, {} if once else self.changed)
        if options.top_errors:
            if columns is None or not options.rules.typed:
                columns = mistake_columns(self.sides, typed, Mistakes.of(typed["gold"], typed["pred"]), whole=False)
            self.total["mistaken"] = mistake_counts(columns)

    def _examples(self, mistakes: Mistakes, sides: dict[str, Side], changed: dict[str, Indices]) -> Examples:
        frame, tokens, as_strings = self.sides.frame, self.batch.tokens, not self.sides.located
        if as_strings:
            from seqeval_cli.chunks.match_text import strings_on_axis

            tokens = strings_on_axis(frame, sides)
        return gather_examples(
            mistakes,
            sides["gold"].offsets,
            self.batch.first,
            unit="strings" if as_strings else frame.unit,
            tokens=tokens,
            frame=frame,
            baseline=sides["baseline"].chunks if "baseline" in sides else None,
            changed=changed,
            ids=self.batch.fields.get("id"),
            groups=self.groups,
        )

    def slice(self) -> None:
        frame, sides, seen = self.sides.frame, self.sides.exact, self.job.seen
        right = equal(sides["gold"].chunks, sides["pred"].chunks).gold
        placed = {role: self.sides.placed(sides[role]) for role in ("gold", "pred")}
        if self.options.by_length:
            gold, pred = (np.minimum(frame.lengths(one), len(LENGTHS)) - 1 for one in placed.values())
            self.total["by_length"] = sliced(LENGTHS, gold, pred, right)
        if seen is not None:
            gold, pred = (seen.lacks(frame, one, role) for role, one in placed.items())
            self.total["by_familiarity"] = sliced(FAMILIARITY, gold, pred, right)

    def calibrate(self) -> None:
        gold, pred = (self.sides.unthresholded[role] for role in ("gold", "pred"))
        scores = scores_of(pred, "pred", "--calibration")
        spans = self.batch.spans.get("pred")  # as written, since of equal spans only the highest score is left
        if spans and (own := spans.spans.scores) is not None and (outside := (own < 0) | (own > 1)).any():
            at = first_of(outside)
            message = f"A span has the score {own[at]}, and --calibration takes probabilities from 0 to 1."
            raise InputError(message, role="pred", sequence=int(spans.offsets.searchsorted(at, side="right")) - 1)
        self.total["by_score"] = ScoreCounts.of(len(gold.chunks), scores, equal(gold.chunks, pred.chunks).pred)
