"""chunk-eval: its request, and the job that counts each batch."""

import json
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from seqeval_cli import __version__
from seqeval_cli.chunks.bootstrap import DEFAULT_DRAWS, Frequencies, check_draws, interval, warn_if_few
from seqeval_cli.chunks.counts import Counted, Counts, Matched, added, count_compiled
from seqeval_cli.chunks.examples import Examples, gather_examples
from seqeval_cli.chunks.mistakes import KINDS, MistakeCounts, Mistakes
from seqeval_cli.chunks.rules import Rules
from seqeval_cli.chunks.schemes import paddle_names
from seqeval_cli.chunks.scores import figures, in_order
from seqeval_cli.commands.chunk_eval.results import ChunkEvalResult, Interval, compared, confusion_matrix
from seqeval_cli.commands.request import Names, TagRequest, Target
from seqeval_cli.devices import Device
from seqeval_cli.errors import Trouble
from seqeval_cli.files.formats import TABLES
from seqeval_cli.files.outputs.rows import Rows
from seqeval_cli.files.outputs.targets import Outputs
from seqeval_cli.files.pieces import Kind
from seqeval_cli.files.sources import Source
from seqeval_cli.inputs import Input, Inputs
from seqeval_cli.inputs.align import Batches
from seqeval_cli.inputs.batch import Batch
from seqeval_cli.resources import Resources
from seqeval_cli.run.fold import fold
from seqeval_cli.run.job import Job
from seqeval_cli.sequences import Sequences

MAX_GROUPS = 100_000

Part = TypeVar("Part", bound=Any)


@dataclass(frozen=True, kw_only=True)
class ChunkEvalRequest(TagRequest[list[ChunkEvalResult]]):
    """It gives a result for each prediction."""

    gold: Source
    pred: Sequence[Source] = ()  # none: gold's file holds both sides
    strict: bool = False
    match: str = "exact"
    types: Sequence[str] | None = None
    exclude: Sequence[str] = ()
    by: str | tuple[str | None, ...] | None = None  # a column, or a Python caller's value for each sequence
    pred_tags: str | Names = None
    baseline_tags: str | Names = None
    num_chunk_types: int | None = None
    baseline: Source | None = None
    bootstrap: int | None = None
    seed: int = 0
    output: Target | None = None  # the job writes it only if it is a folder, for each shard's own result
    summary: bool = False
    errors: Target | None = None
    report: Target | None = None

    def check(self) -> None:
        if not self.pred and (self.gold.name is not None or self.gold.shards[0].file.extension == ".npy"):
            raise Trouble("holds one side only.", "Give GOLD and PRED as two sources.", file=str(self.gold))
        if len(self.pred) > 1 and any(target and target.is_folder for target in (self.output, self.errors)):
            raise Trouble("A folder of outputs is for one PRED.", "Run each on its own, or name a file.")
        if self.num_chunk_types is not None and self.tags is not None:
            raise Trouble("--tags and --num-chunk-types both say what the ids mean.", "Give one of them.")
        if self.num_chunk_types is not None and self.suffix:
            raise Trouble("--suffix is for named tags, and --num-chunk-types for ids.", "Give one of them.")
        if self.draws is not None:
            check_draws(self.draws, self.seed)

    def compute(self, resources: Resources) -> list[ChunkEvalResult]:
        outputs = {"result": self.output.open(())} if self.output and self.output.is_folder else {}
        if self.errors:
            outputs["errors"] = self.errors.open(TABLES)
        return [self._score(pred, resources, outputs) for pred in self.predictions]

    def _score(self, pred: Source, resources: Resources, outputs: Outputs) -> ChunkEvalResult:
        source = str(pred) if len(self.pred) > 1 else None
        job = ChunkEvalJob(self.detached(), self.signature, self.stored_signature, source)
        total = fold(job, Batches.of(self._inputs(pred), resources), resources, outputs)
        self.rules.warn_of(total.seen)
        result = job.result(total)
        if self.draws:
            warn_if_few(result.sequences, self.draws)
        if isinstance(self.by, tuple) and len(self.by) != result.sequences:
            raise Trouble(f"by has {len(self.by)} values, but there are {result.sequences} sequences.")
        return result

    @property
    def predictions(self) -> Sequence[Source]:
        return self.pred or [self.gold]

    @cached_property
    def rules(self) -> Rules:
        return Rules.of(self.scheme, self.strict, self.suffix, self.match, self.types, self.exclude)

    @property
    def draws(self) -> int | None:
        return DEFAULT_DRAWS if self.bootstrap is None and self.baseline else self.bootstrap

    @property
    def finds_mistakes(self) -> bool:
        return bool(self.errors or self.report)

    @cached_property
    def _side_names(self) -> dict[str, Names]:
        return {"pred": self.names_in(self.pred_tags), "baseline": self.names_in(self.baseline_tags)}

    def _inputs(self, pred: Source) -> Inputs:
        count, own, reading = self.num_chunk_types, self._side_names, self.reading
        names = self.tag_names if count is None else paddle_names(self.rules.scheme, count)
        columns = [Input("gold", Kind.GOLD, self.gold, names), Input("pred", Kind.PRED, pred, own["pred"] or names)]
        if self.baseline:
            columns.append(Input("baseline", Kind.PRED, self.baseline, own["baseline"] or names))
        by = self.by if isinstance(self.by, str) else None
        options = replace(reading.options, prefixed=self.rules.scheme not in ("plain", "token"))
        return Inputs(tuple(columns), replace(reading, options=options), by=by, text=self.finds_mistakes, named=True)

    @property
    def signature(self) -> str:
        """Every setting that affects the score. The part of a later option goes here, before the version."""
        return _joined({**self._stored_parts, "version": __version__})

    @property
    def stored_signature(self) -> str:
        # Records of format 1 hashed the signature of 0.1.0. Any other version here would outdate them all.
        return _joined({**self._stored_parts, "version": "0.1.0"})

    @cached_property
    def _stored_parts(self) -> dict[str, Any]:
        """The settings that are always given, then those not at their defaults. --resume hashes them: change none."""
        rules = self.rules
        names = {"tags": self.tag_names} | {f"{side}-tags": own for side, own in self._side_names.items()}
        return {
            "scheme": rules.scheme or "any",
            "mode": "strict" if rules.strict else "lenient",
            "match": rules.match,
            "types": ",".join(rules.types or ()),
            "exclude": ",".join(rules.exclude),
            "suffix": "yes" * rules.suffix,
            "num-chunk-types": self.num_chunk_types,
            **{key: f"{zlib.crc32(json.dumps(own).encode()):08x}" for key, own in names.items() if own},
            "ignore-id": "" if self.ignore_ids == (TagRequest.ignore_id,) else ",".join(map(str, self.ignore_ids)),
            "no-padding": "yes" * self.no_padding,
            "group-by": ",".join(self.group_by),
            "bootstrap": self.draws,
            "seed": self.draws and str(self.seed),
        }


def _joined(parts: Mapping[str, Any]) -> str:
    return "|".join(f"{key}:{value}" for key, value in parts.items() if value)


def _either(one: Part | None, other: Part | None) -> Part | None:
    return other if one is None else one if other is None else one + other


@dataclass(frozen=True)
class ChunkTotal:
    """Its fields, by name, are what a finished shard stores."""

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
            self.mistakes + later.mistakes if later.mistakes.kinds or later.mistakes.confusion else self.mistakes,
            self.examples + later.examples,
        )


@dataclass(frozen=True)
class ChunkEvalJob(Job[ChunkTotal]):
    command = "chunk-eval"

    request: ChunkEvalRequest  # detached
    signature: str
    stored_signature: str
    source: str | None  # named in the rows of --errors, where several predictions share them

    def settings(self) -> dict[str, Any]:
        """A later option gets a key of its own, which is None or False at its default."""
        request, rules = self.request, self.request.rules
        return {
            "rules": {
                "scheme": rules.scheme,
                "strict": rules.strict,
                "suffix": rules.suffix,
                "match": rules.match,
                "types": rules.types,
                "exclude": rules.exclude,
            },
            "signature": self.stored_signature,
            "draws": request.draws,
            "seed": request.seed,
            "baseline": request.baseline is not None,
            "by": request.by,
            "id": request.id,
            "errors": request.errors is not None,
            "examples": request.report is not None,
            "source": self.source,
        }

    @property
    def numbers_rows(self) -> bool:
        return self.request.errors is not None

    def working_bytes(self, batch: Batch) -> int:
        return (400 if self.request.finds_mistakes else 160) * batch.tokens + 100 * len(batch)

    def nothing(self) -> ChunkTotal:
        return ChunkTotal()

    def run(self, batch: Batch, device: Device) -> tuple[ChunkTotal, dict[str, Rows]]:
        def tags(role: str) -> Sequences:
            column = batch.columns[role]
            ids = np.ascontiguousarray(column.values, np.int16)  # they are below MAX_TAGS
            return replace(column, values=device.arrays.asarray(ids))

        request, gold, total, rows = self.request, tags("gold"), ChunkTotal(), {}
        if request.by or request.finds_mistakes:
            from seqeval_cli.commands.chunk_eval.listings import groups_of, mistake_rows

            matched = self._match(gold, tags("pred"), "pred")
            sides = [matched.counted(by_sequence=bool(request.draws))]
            groups = groups_of(batch, request.by) if request.by else None
            if groups:
                total = replace(total, groups=matched.counts_by_group(*groups))
            if request.finds_mistakes:
                mistakes = Mistakes.of(matched.gold, matched.pred)
                examples = Examples()
                if request.report:
                    before = None
                    if request.baseline:
                        before = request.rules.read(tags("baseline"), "baseline").chunks.on_host()
                    known = {"tokens": batch.text, "ids": batch.fields.get("id"), "groups": groups}
                    examples = gather_examples(mistakes, before, batch.offsets, batch.first, **known)
                total = replace(total, mistakes=mistakes.counts(), examples=examples)
                rows = {"errors": mistake_rows(mistakes, batch, request.id, self.source)} if request.errors else {}
        else:
            sides = [self._count(gold, tags("pred"), "pred", device)]
        if request.baseline:
            sides.append(self._count(gold, tags("baseline"), "baseline", device))
            total = replace(total, baseline=sides[1].counts)
        if request.draws:
            total = replace(total, frequencies=Frequencies.of([column for side in sides for column in side.fractions]))
        return replace(total, counts=sides[0].counts, seen=sorted({name for side in sides for name in side.seen})), rows

    def _match(self, gold: Sequences, pred: Sequences, role: str) -> Matched:
        return Matched.of(
            self.request.rules.read(gold, "gold"), self.request.rules.read(pred, role), self.request.rules.match
        )

    def _count(self, gold: Sequences, pred: Sequences, role: str, device: Device) -> Counted:
        by_sequence = bool(self.request.draws)
        counted = count_compiled(gold, pred, self.request.rules, by_sequence) if device.kind == "cpu" else None
        return counted or self._match(gold, pred, role).counted(by_sequence)

    def renumbered(self, total: ChunkTotal, shift: int) -> ChunkTotal:
        return replace(total, examples=total.examples.shifted(shift))

    def result(self, total: ChunkTotal) -> ChunkEvalResult:
        request = self.request
        listed, strict = request.rules.listed, request.rules.strict
        overall = figures(total.counts, listed, strict)
        result = ChunkEvalResult(**vars(overall), signature=self.signature)
        if request.by:
            groups = {name: figures(total.groups[name], listed, strict) for name in in_order(total.groups)}
            result = replace(result, groups=groups)
        if request.draws and total.frequencies is not None:  # an empty shard has nothing to draw
            result = replace(result, interval=Interval(*interval(total.frequencies, request.draws, request.seed)))
            if request.baseline:
                before = figures(total.baseline, listed)
                baseline = compared(overall, before, total.frequencies, request.draws, request.seed)
                result = replace(result, baseline=baseline)
        if request.finds_mistakes:
            errors = {kind: total.mistakes.kinds.get(kind, 0) for kind in KINDS}
            confusion = confusion_matrix(total.mistakes, list(overall.types))
            result = replace(result, errors=errors, confusion=confusion, examples=total.examples)
        return result
