"""The chunk-eval job: what each batch counts, and what the counts come to."""

from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, TypeVar

import numpy as np

from seqeval_cli.chunks.bootstrap import Frequencies, interval
from seqeval_cli.chunks.compiled import count_compiled
from seqeval_cli.chunks.counts import Counted, Counts, Matched
from seqeval_cli.chunks.examples import Examples
from seqeval_cli.chunks.mistakes import KINDS, MistakeCounts, Mistakes
from seqeval_cli.chunks.rules import Rules
from seqeval_cli.chunks.scores import figures, in_order
from seqeval_cli.chunks.tallies import added
from seqeval_cli.devices import Device
from seqeval_cli.errors import Trouble
from seqeval_cli.files.writers.rows import Rows
from seqeval_cli.jobs.batches import Batch
from seqeval_cli.jobs.chunk_eval_listing import By, examples_of, groups_of, mistake_rows
from seqeval_cli.jobs.chunk_eval_result import ChunkEvalResult, Interval, compared, confusion_matrix
from seqeval_cli.jobs.job import Job
from seqeval_cli.sequences import Sequences

MAX_GROUPS = 100_000

Part = TypeVar("Part", bound=Any)


def _either(one: Part | None, other: Part | None) -> Part | None:
    return other if one is None else one if other is None else one + other


@dataclass(frozen=True)
class ChunkTotal:
    counts: Counts = field(default_factory=Counts)
    seen: list[str] = field(default_factory=list)  # every type, counted or not
    groups: dict[str, Counts] = field(default_factory=dict)
    baseline: Counts = field(default_factory=Counts)
    frequencies: Frequencies | None = None
    mistakes: MistakeCounts = field(default_factory=MistakeCounts)
    examples: Examples = field(default_factory=Examples)

    def __add__(self, later: "ChunkTotal") -> "ChunkTotal":
        groups = added(self.groups, later.groups)
        if len(groups) > MAX_GROUPS:
            raise Trouble(f"--by finds more than {MAX_GROUPS:,} values.", "Name a column such as a domain, not an id.")
        return ChunkTotal(
            self.counts + later.counts,
            sorted({*self.seen, *later.seen}),
            groups,
            self.baseline + later.baseline,
            _either(self.frequencies, later.frequencies),
            self.mistakes + later.mistakes,
            self.examples + later.examples,
        )


@dataclass(frozen=True)
class ChunkEval(Job[ChunkTotal]):
    command: ClassVar[str] = "chunk-eval"

    rules: Rules
    signature: str
    draws: int | None = None
    seed: int = 0
    baseline: bool = False
    by: By | None = None
    id: str | None = None
    errors: bool = False  # make the rows of the output "errors"
    examples: bool = False
    source: str | None = None  # named in those rows, where several predictions share them

    @property
    def numbers_rows(self) -> bool:
        return self.errors

    @property
    def _finds_mistakes(self) -> bool:
        return self.errors or self.examples

    def working_bytes(self, batch: Batch) -> int:
        return (400 if self._finds_mistakes else 160) * batch.tokens + 100 * len(batch)

    def nothing(self) -> ChunkTotal:
        return ChunkTotal()

    def run(self, batch: Batch, device: Device) -> tuple[ChunkTotal, dict[str, Rows]]:
        def tags(role: str) -> Sequences:
            column = batch.columns[role]
            ids = np.ascontiguousarray(column.values, np.int16)  # they are below MAX_TAGS
            return replace(column, values=device.arrays.asarray(ids))

        gold, total, rows = tags("gold"), ChunkTotal(), {}
        if self.by or self._finds_mistakes:
            matched = self._match(gold, tags("pred"), "pred")
            sides = [matched.counted(by_sequence=bool(self.draws))]
            if self.by:
                total = replace(total, groups=matched.counts_by_group(*groups_of(batch, self.by)))
            if self._finds_mistakes:
                mistakes = Mistakes.of(matched.gold, matched.pred)
                examples = examples_of(mistakes, batch) if self.examples else Examples()
                total = replace(total, mistakes=mistakes.counts(), examples=examples)
                rows = {"errors": mistake_rows(mistakes, batch, self.id, self.source)} if self.errors else {}
        else:
            sides = [self._count(gold, tags("pred"), "pred", device)]
        if self.baseline:
            sides.append(self._count(gold, tags("baseline"), "baseline", device))
            total = replace(total, baseline=sides[1].counts)
        if self.draws:
            total = replace(total, frequencies=Frequencies.of([column for side in sides for column in side.fractions]))
        return replace(total, counts=sides[0].counts, seen=sorted({name for side in sides for name in side.seen})), rows

    def _match(self, gold: Sequences, pred: Sequences, role: str) -> Matched:
        return Matched.of(self.rules.read(gold, "gold"), self.rules.read(pred, role), self.rules.match)

    def _count(self, gold: Sequences, pred: Sequences, role: str, device: Device) -> Counted:
        by_sequence = bool(self.draws)
        counted = count_compiled(gold, pred, self.rules, by_sequence) if device.kind == "cpu" else None
        return counted or self._match(gold, pred, role).counted(by_sequence)

    def renumbered(self, total: ChunkTotal, shift: int) -> ChunkTotal:
        found = [replace(example, sequence=example.sequence + shift) for example in total.examples.found]
        return replace(total, examples=Examples(found))

    def result(self, total: ChunkTotal) -> ChunkEvalResult:
        listed, strict = self.rules.listed, self.rules.strict
        overall = figures(total.counts, listed, strict)
        result = ChunkEvalResult(**vars(overall), signature=self.signature)
        if self.by:
            groups = {name: figures(total.groups[name], listed, strict) for name in in_order(total.groups)}
            result = replace(result, groups=groups)
        if self.draws and total.frequencies is not None:  # an empty shard has nothing to draw
            result = replace(result, interval=Interval(*interval(total.frequencies, self.draws, self.seed)))
            if self.baseline:
                before = figures(total.baseline, listed)
                result = replace(result, baseline=compared(overall, before, total.frequencies, self.draws, self.seed))
        if self._finds_mistakes:
            errors = {kind: total.mistakes.kinds.get(kind, 0) for kind in KINDS}
            confusion = confusion_matrix(total.mistakes, list(overall.types))
            result = replace(result, errors=errors, confusion=confusion, examples=total.examples.found)
        return result
