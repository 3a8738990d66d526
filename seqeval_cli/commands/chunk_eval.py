"""What chunk-eval is asked, checked, and run for each prediction."""

import json
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, TypeVar

import numpy as np

from seqeval_cli import __version__
from seqeval_cli.chunks.bootstrap import DEFAULT_DRAWS, Frequencies, check_draws, interval, paired_test, warn_if_few
from seqeval_cli.chunks.compiled import count_compiled
from seqeval_cli.chunks.counts import Counted, Counts, Matched
from seqeval_cli.chunks.examples import Example, Examples, choose_examples
from seqeval_cli.chunks.mistakes import KINDS, NO_CHUNK, MistakeCounts, Mistakes, confusion_label
from seqeval_cli.chunks.rules import Rules
from seqeval_cli.chunks.schemes import paddle_names
from seqeval_cli.chunks.scores import Figures, figures, in_order
from seqeval_cli.chunks.tallies import added
from seqeval_cli.devices import Device
from seqeval_cli.errors import Trouble
from seqeval_cli.files.outputs.rows import Rows
from seqeval_cli.files.outputs.targets import Outputs
from seqeval_cli.files.pieces import Kind
from seqeval_cli.files.sources import Source
from seqeval_cli.inputs.batches import Batch
from seqeval_cli.inputs.request import Input, Inputs, Reading
from seqeval_cli.records import HIDDEN, NULLABLE, Record
from seqeval_cli.resources import Resources
from seqeval_cli.run.fold import fold
from seqeval_cli.run.job import Job
from seqeval_cli.sequences import Array, Sequences

_DENSE_TYPES = 200  # beyond this, the confusion matrix leaves out its zeros


@dataclass(frozen=True)
class Interval(Record):
    low: float
    high: float


@dataclass(frozen=True)
class Change(Record):
    f1: float  # the baseline's
    delta: float  # pred − baseline


@dataclass(frozen=True)
class Baseline(Change):
    low: float
    high: float
    p_value: float
    types: dict[str, Change]


@dataclass(frozen=True)
class ChunkEvalResult(Figures):
    """The JSON keys of chunk-eval. One that was not asked for is None, and absent from the mapping."""

    signature: str
    groups: dict[str, Figures] | None = None
    interval: Interval | None = None
    baseline: Baseline | None = None
    errors: dict[str, int] | None = None
    confusion: dict[str, dict[str, int]] | None = None
    examples: list[Example] | None = field(default=None, metadata=HIDDEN, repr=False)  # for --report
    mistakes: list[dict[str, Any]] | None = field(default=None, metadata=HIDDEN, repr=False)  # the rows of --errors


@dataclass(frozen=True)
class Spread(Record):
    mean: float
    std: float | None = field(metadata=NULLABLE)  # one prediction has no sample deviation


def compared(pred: Figures, baseline: Figures, table: Frequencies, draws: int, seed: int) -> Baseline:
    def change(name: str) -> Change:
        now, before = (side.types[name].f1 if name in side.types else 0.0 for side in (pred, baseline))
        return Change(before, now - before)

    types = {name: change(name) for name in in_order([*pred.types, *baseline.types])}
    return Baseline(baseline.f1, pred.f1 - baseline.f1, *paired_test(table, draws, seed), types)


def confusion_matrix(counts: MistakeCounts, types: Sequence[str]) -> dict[str, dict[str, int]]:
    """With its zeros, so that a gate may demand one."""
    labels = [*map(confusion_label, types), NO_CHUNK]
    zeros = dict.fromkeys(labels if len(types) <= _DENSE_TYPES else (), 0)
    matrix = {gold: zeros | dict(sorted(counts.confusion.get(gold, {}).items())) for gold in labels}
    matrix[NO_CHUNK].pop(NO_CHUNK, None)  # nothing counts the places where neither side has a chunk
    return matrix


def summary_of(results: Sequence[ChunkEvalResult]) -> dict[str, Any]:
    """The mean and sample deviation of each score, over several predictions."""

    def spreads(parts: Sequence[Mapping[str, Any]], keys: Sequence[str]) -> dict[str, Spread]:
        columns = {key: np.array([part[key] for part in parts]) for key in keys}
        return {
            key: Spread(float(values.mean()), float(values.std(ddof=1)) if len(values) > 1 else None)
            for key, values in columns.items()
        }

    ratios = ("precision", "recall", "f1")
    unseen = dict.fromkeys(ratios, 0.0)
    types = in_order(name for result in results for name in result.types)
    return {
        "n": len(results),
        **spreads(results, (*ratios, "accuracy")),
        "macro": spreads([result.macro for result in results], ratios),
        "weighted": spreads([result.weighted for result in results], ratios),
        "types": {name: spreads([result.types.get(name, unseen) for result in results], ratios) for name in types},
    }


NO_VALUE = "(null)"
By = str | tuple[str | None, ...]  # a column, or a Python caller's value for each sequence


def groups_of(batch: Batch, by: By) -> tuple[Array, list[str]]:
    """Each sequence's index among the values of --by, and those values as text."""
    import pyarrow as pa

    values = batch.fields["by"] if isinstance(by, str) else pa.array(by[batch.first : batch.first + len(batch)])
    if len(values) < len(batch):
        raise Trouble(f"by has {len(by)} values, but there are more sequences.")
    try:
        coded = values.cast(pa.string()).fill_null(NO_VALUE).dictionary_encode()
    except pa.ArrowException as error:
        raise Trouble(f"--by {by} holds {values.type}, which cannot name groups.") from error
    return coded.indices.to_numpy(), coded.dictionary.to_pylist()


def mistake_rows(mistakes: Mistakes, batch: Batch, id_column: str | None, source: str | None) -> Rows:
    import pyarrow as pa

    chunks, types = mistakes.chunks, pa.array(mistakes.types, pa.string())
    sequence = chunks.sequences(batch.offsets)
    origin = batch.offsets[sequence]
    columns: dict[str, Any] = {
        "sequence": batch.first + sequence,
        "start": chunks.starts - origin,
        "end": chunks.ends - origin,
        "kind": pa.array(KINDS).take(mistakes.kinds),
        "type": types.take(chunks.types),
        "text": batch.phrases(chunks.starts, chunks.ends),
    }
    faced = mistakes.opposite >= 0
    opposite = mistakes.pred[mistakes.opposite[faced]]
    spread = pa.array(np.cumsum(faced) - 1, mask=~faced)
    columns |= {
        "opposite_start": pa.array(opposite.starts - origin[faced]).take(spread),
        "opposite_end": pa.array(opposite.ends - origin[faced]).take(spread),
        "opposite_type": types.take(opposite.types).take(spread),
        "opposite_text": batch.phrases(opposite.starts, opposite.ends).take(spread),
    }
    if source is not None:
        columns = {"source": pa.repeat(source, len(chunks))} | columns
    return Rows(batch.with_id(columns, id_column, sequence))


def examples_of(mistakes: Mistakes, batch: Batch) -> Examples:
    text = None if batch.text is None else batch.text.flatten()
    ids = batch.fields.get("id")
    return choose_examples(
        mistakes,
        batch.offsets,
        batch.first,
        None if text is None else lambda start, stop: text[start:stop].fill_null("").to_pylist(),
        None if ids is None else lambda sequence: str(ids[sequence].as_py()),
    )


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
    stored_signature: str
    draws: int | None = None
    seed: int = 0
    baseline: bool = False
    by: By | None = None
    id: str | None = None
    errors: bool = False  # make the rows of the output "errors"
    examples: bool = False
    source: str | None = None  # named in those rows, where several predictions share them

    def settings(self) -> dict[str, Any]:
        rules = self.rules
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
            "draws": self.draws,
            "seed": self.seed,
            "baseline": self.baseline,
            "by": self.by,
            "id": self.id,
            "errors": self.errors,
            "examples": self.examples,
            "source": self.source,
        }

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
        return _joined(self._first_parts() | {"version": __version__})

    @property
    def stored_signature(self) -> str:
        # Records of format 1 hashed the signature of 0.1.0. Any other version here would outdate them all.
        return _joined(self._first_parts() | {"version": "0.1.0"})

    def _first_parts(self) -> dict[str, Any]:
        """The settings that are always given, then those that are not at their defaults."""
        rules, reading = self.rules, self.reading
        names = {"tags": self.tags, "pred-tags": self.pred_tags, "baseline-tags": self.baseline_tags}
        return {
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
        }


def _joined(parts: Mapping[str, Any]) -> str:
    return "|".join(f"{key}:{value}" for key, value in parts.items() if value)


def run_chunk_eval(
    request: ChunkRequest,
    pred: Source,
    resources: Resources,
    outputs: Outputs,
    *,
    examples: bool = False,
    one_of_several: bool = False,
) -> ChunkEvalResult:
    """`outputs` may have `errors`, and `result` for a folder of each shard's own."""
    job = ChunkEval(
        request.rules,
        request.signature,
        request.stored_signature,
        request.draws,
        request.seed,
        baseline=request.baseline is not None,
        by=request.by,
        id=request.reading.id,
        errors="errors" in outputs,
        examples=examples,
        source=str(pred) if one_of_several else None,
    )
    total = fold(job, request.inputs(pred, text=job.errors or examples), resources, outputs)
    request.rules.warn_of(total.seen)
    result = job.result(total)
    if request.draws:
        warn_if_few(result.sequences, request.draws)
    if isinstance(request.by, tuple) and len(request.by) != result.sequences:
        raise Trouble(f"by has {len(request.by)} values, but there are {result.sequences} sequences.")
    return result
