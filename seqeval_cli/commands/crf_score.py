"""crf-score: likelihoods, gradients and marginals."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from seqeval_cli.commands.crf import (
    CrfJob,
    CrfRequest,
    RankedSequence,
    WorstSequences,
    chunk_rows,
    joined_kernels,
    worst_of,
)
from seqeval_cli.crf.kernels import kernel_name
from seqeval_cli.crf.score import Likelihoods, score
from seqeval_cli.devices import Device
from seqeval_cli.errors import InputError
from seqeval_cli.files.formats import TABLES
from seqeval_cli.files.outputs import ARRAY_OR_TABLE
from seqeval_cli.files.outputs.rows import Rows, Writer
from seqeval_cli.files.outputs.targets import listed_rows, wants_tables
from seqeval_cli.inputs.align import Batches
from seqeval_cli.inputs.batch import Batch
from seqeval_cli.inputs.tags import as_columns_of
from seqeval_cli.options.crf import ScoreOptions
from seqeval_cli.records import HIDDEN, Record, hidden
from seqeval_cli.resources import Resources
from seqeval_cli.run.fold import fold
from seqeval_cli.sequences import Array, Sequences


@dataclass(frozen=True)
class ScoreResult(Record):
    sequences: int
    tokens: int
    log_likelihood: float
    nll: float
    nll_per_token: float
    kernel: str
    impossible: int
    worst: Sequence[dict[str, object]] | None = None
    rows: Iterable[dict[str, object]] | None = None
    skipped: int | None = None  # rows of gold
    grad_transitions: Array | None = field(default=None, metadata=HIDDEN, repr=False)
    worst_sequences: Sequence[RankedSequence] = field(default=(), metadata=HIDDEN, repr=False)


@dataclass(frozen=True)
class Scored(ScoreResult):
    """What `crf_score` returns in Python: the command's result, and its outputs."""

    columns: dict[str, Array] = hidden()  # all of them, those named as a total is too
    length: Array = hidden()
    log_partition: Array = hidden()
    marginals: Array | list[Array] | None = hidden()
    grad_emissions: Array | list[Array] | None = hidden()
    chunks: list[dict[str, object]] | None = hidden()


class ScoreRequest(ScoreOptions, CrfRequest[ScoreResult]):
    def compute(self, resources: Resources) -> ScoreResult:
        targets = {"output": self.output, "marginals": self.marginals, "grad_emissions": self.grad_emissions}
        outputs = {name: target.open(ARRAY_OR_TABLE) for name, target in targets.items() if target}
        if self.chunks:
            outputs["chunks"] = self.chunks.open(TABLES)
        if self.per_sequence:
            from seqeval_cli.files.outputs.targets import SpooledRows

            outputs["rows"] = SpooledRows()
        gradient = self.grad_transitions and self.grad_transitions.open(ARRAY_OR_TABLE)
        text, carry = bool(self.worst or self.chunks), wants_tables(outputs, besides="chunks")
        inputs = replace(self.inputs(needs_gold=True), weights=self.weights, tokens=text, carry=carry)
        batches = Batches.of(inputs, resources)
        job = ScoreJob(self.load_crf(batches, resources), self.detached())
        result = job.result(fold(job, batches, resources, outputs))
        if isinstance(gradient, Writer):
            gradient.write(Rows({"grad_transitions": result.grad_transitions}, "grad_transitions"))
        return replace(result, skipped=batches.skipped, rows=listed_rows(outputs))


@dataclass(frozen=True)
class ScoreTotal:
    worst: WorstSequences
    sequences: int = 0
    tokens: int = 0
    log_likelihood: float = 0.0
    impossible: int = 0
    kernel: str = ""
    grad_transitions: np.ndarray | None = None

    def __add__(self, later: "ScoreTotal") -> "ScoreTotal":
        gradients = [one.grad_transitions for one in (self, later) if one.grad_transitions is not None]
        return ScoreTotal(
            self.worst + later.worst,
            self.sequences + later.sequences,
            self.tokens + later.tokens,
            self.log_likelihood + later.log_likelihood,
            self.impossible + later.impossible,
            joined_kernels(self.kernel, later.kernel),
            sum(gradients[1:], gradients[0]) if gradients else None,
        )


@dataclass(frozen=True)
class ScoreJob(CrfJob[ScoreTotal]):
    command = "crf-score"

    request: ScoreRequest  # detached

    def settings(self) -> dict[str, object]:
        return self.request.settings() | super().settings()

    def nothing(self) -> ScoreTotal:
        return ScoreTotal(WorstSequences(self.request.worst or 0, []))

    def run(self, batch: Batch, device: Device) -> tuple[ScoreTotal, dict[str, Rows]]:
        request = self.request
        emissions = self.crf.emissions(batch)
        written = self.crf.gold(batch)
        gold = Sequences(as_columns_of(emissions, written), batch.offsets, emissions.names)
        weights = batch.fields.get("weights")
        if weights is not None and weights.dtype.kind not in "fiubV":
            raise InputError("weights must be numbers, one for each sequence.", role="weights")
        scores = score(
            self.crf.model,
            emissions,
            gold.values,
            device,
            weights=weights,
            marginals=bool(request.marginals),
            grad_emissions=bool(request.grad_emissions),
            grad_transitions=bool(request.grad_transitions),
            chunks=self.crf.table,
        )
        if scores.grad_emissions is not None and self.crf.scale != 1:  # by the emissions as given
            np.multiply(scores.grad_emissions, self.crf.scale, out=scores.grad_emissions)
        total = ScoreTotal(
            WorstSequences(
                request.worst or 0, self._worst(batch, emissions, gold, scores, device) if request.worst else []
            ),
            len(batch),
            batch.token_count,
            float(scores.log_likelihood.sum()),
            int(np.count_nonzero(scores.log_likelihood == -np.inf)),
            kernel_name(device),
            scores.grad_transitions,
        )
        columns: dict[str, Any] = {
            "length": emissions.lengths,
            "log_likelihood": scores.log_likelihood,
            "nll": 0.0 - scores.log_likelihood,
            "log_partition": scores.log_partition,
        }
        if request.gold and batch.carried is not None and "gold" in batch.carried.column_names:
            columns = {"gold": written, **columns}  # the gold that was scored, not the table's own
        outputs = dict.fromkeys(("output", "rows"), batch.rows(columns, "log_likelihood"))
        for name, values in (("marginals", scores.marginals), ("grad_emissions", scores.grad_emissions)):
            if values is not None:
                outputs[name] = batch.per_token(name, values)
        if self.crf.table is not None and scores.chunks is not None:
            outputs["chunks"] = chunk_rows(batch, scores.chunks, self.crf.table, request.id)
        return total, outputs

    def _worst(
        self, batch: Batch, emissions: Sequences, gold: Sequences, scores: Likelihoods, device: Device
    ) -> list[RankedSequence]:
        request = self.request
        from seqeval_cli.crf.decode import decode

        figures = {"nll": 0.0 - scores.log_likelihood}
        if request.rank_by == "nll_per_token":
            figures["nll_per_token"] = figures["nll"] / np.maximum(emissions.lengths, 1)
        chosen = worst_of(figures[request.rank_by], request.worst or 0)
        decodable = chosen[scores.log_partition[chosen] > -np.inf]
        paths = decode(self.crf.model, emissions.take(decodable), device).paths
        best = {index: paths.between(place, place + 1) for place, index in enumerate(decodable.tolist())}
        return [
            RankedSequence.of(
                batch,
                index,
                figures[request.rank_by][index],
                {n: v[index] for n, v in figures.items()},
                gold,
                best.get(index),
            )
            for index in chosen.tolist()
        ]

    def result(self, total: ScoreTotal) -> ScoreResult:
        nll = 0.0 - total.log_likelihood
        return ScoreResult(
            total.sequences,
            total.tokens,
            total.log_likelihood,
            nll,
            nll / total.tokens if total.tokens else 0.0,
            total.kernel,
            total.impossible,
            worst=total.worst.listed(self.request.id),
            grad_transitions=total.grad_transitions,
            worst_sequences=total.worst.ranked,
        )

    def renumbered(self, total: ScoreTotal, shift: int) -> ScoreTotal:
        return replace(total, worst=total.worst.renumbered(shift))

    @property
    def numbers_rows(self) -> bool:
        return bool(self.request.chunks)

    def working_bytes(self, batch: Batch) -> int:
        request = self.request
        backward = bool(request.marginals or request.grad_emissions or request.grad_transitions or request.chunks)
        return self.crf.working_bytes(batch, backward=backward)
