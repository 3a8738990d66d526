"""crf-score as a job: likelihoods, gradients and marginals."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from seqeval_cli.commands.crf import (
    Crf,
    CrfRequest,
    Suspect,
    Suspects,
    check_count,
    joined_kernels,
    load_crf,
    suspect,
    uses_blas,
    worst_of,
)
from seqeval_cli.crf.kernels import kernel_name
from seqeval_cli.crf.score import Likelihoods, score
from seqeval_cli.devices import Device
from seqeval_cli.errors import Trouble
from seqeval_cli.files.outputs.rows import Rows
from seqeval_cli.files.outputs.targets import Outputs, listed_rows, wants_tables
from seqeval_cli.files.sources import Source
from seqeval_cli.inputs.batches import Batch
from seqeval_cli.inputs.tags import as_columns_of
from seqeval_cli.records import HIDDEN, Record
from seqeval_cli.resources import Resources
from seqeval_cli.run.fold import fold
from seqeval_cli.run.job import Job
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
    worst: Sequence[dict[str, Any]] | None = None
    rows: list[dict[str, Any]] | None = None
    grad_transitions: Array | None = field(default=None, metadata=HIDDEN, repr=False)
    suspects: Sequence[Suspect] = field(default=(), metadata=HIDDEN, repr=False)


@dataclass(frozen=True)
class ScoreTotal:
    suspects: Suspects
    sequences: int = 0
    tokens: int = 0
    log_likelihood: float = 0.0
    impossible: int = 0
    kernel: str = ""
    grad_transitions: np.ndarray | None = None

    def __add__(self, later: "ScoreTotal") -> "ScoreTotal":
        gradients = [one.grad_transitions for one in (self, later) if one.grad_transitions is not None]
        return ScoreTotal(
            self.suspects + later.suspects,
            self.sequences + later.sequences,
            self.tokens + later.tokens,
            self.log_likelihood + later.log_likelihood,
            self.impossible + later.impossible,
            joined_kernels(self.kernel, later.kernel),
            sum(gradients[1:], gradients[0]) if gradients else None,
        )


@dataclass(frozen=True)
class ScoreJob(Job[ScoreTotal]):
    command = "crf-score"

    crf: Crf
    marginals: bool
    grad_emissions: bool
    grad_transitions: bool
    worst: int
    rank_by: str
    id_column: str | None
    separate_gold: bool

    def settings(self) -> dict[str, Any]:
        return {
            "crf": self.crf.settings(),
            "marginals": self.marginals,
            "grad_emissions": self.grad_emissions,
            "grad_transitions": self.grad_transitions,
            "worst": self.worst,
            "rank_by": self.rank_by,
            "id_column": self.id_column,
            "separate_gold": self.separate_gold,
        }

    def nothing(self) -> ScoreTotal:
        return ScoreTotal(Suspects(self.worst, []))

    def run(self, batch: Batch, device: Device) -> tuple[ScoreTotal, dict[str, Rows]]:
        emissions = self.crf.emissions(batch)
        gold = Sequences(as_columns_of(emissions, batch.columns["gold"]), batch.offsets, emissions.names)
        weights = batch.fields.get("weights")
        if weights is not None and weights.dtype.kind not in "fiubV":
            raise Trouble("weights must be numbers, one for each sequence.", role="weights")
        scores = score(
            self.crf.model,
            emissions,
            gold.values,
            device,
            weights=weights,
            marginals=self.marginals,
            grad_emissions=self.grad_emissions,
            grad_transitions=self.grad_transitions,
        )
        total = ScoreTotal(
            Suspects(self.worst, self._suspects(batch, emissions, gold, scores, device) if self.worst else []),
            len(batch),
            batch.tokens,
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
        if self.separate_gold and batch.carried is not None and "gold" in batch.carried.column_names:
            columns = {"gold": batch.columns["gold"], **columns}  # the gold that was scored, not the table's own
        outputs = dict.fromkeys(("output", "rows"), batch.rows(columns, "log_likelihood"))
        for name, values in (("marginals", scores.marginals), ("grad_emissions", scores.grad_emissions)):
            if values is not None:
                outputs[name] = batch.per_token(name, values)
        return total, outputs

    def _suspects(
        self, batch: Batch, emissions: Sequences, gold: Sequences, scores: Likelihoods, device: Device
    ) -> list[Suspect]:
        from seqeval_cli.crf.decode import decode

        figures = {"nll": 0.0 - scores.log_likelihood}
        if self.rank_by == "nll_per_token":
            figures["nll_per_token"] = figures["nll"] / np.maximum(emissions.lengths, 1)
        chosen = worst_of(figures[self.rank_by], self.worst)
        decodable = chosen[scores.log_partition[chosen] > -np.inf]
        paths = decode(self.crf.model, emissions.take(decodable), device).paths
        best = {index: paths.between(place, place + 1) for place, index in enumerate(decodable.tolist())}
        return [
            suspect(
                batch,
                index,
                figures[self.rank_by][index],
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
            worst=total.suspects.listed(self.id_column),
            grad_transitions=total.grad_transitions,
            suspects=total.suspects.kept,
        )

    def renumbered(self, total: ScoreTotal, shift: int) -> ScoreTotal:
        return replace(total, suspects=total.suspects.renumbered(shift))

    def uses_blas(self, device: Device) -> bool:
        return uses_blas(device)

    def working_bytes(self, batch: Batch) -> int:
        return self.crf.working_bytes(batch, backward=self.marginals or self.grad_emissions or self.grad_transitions)


def run_crf_score(
    request: CrfRequest,
    resources: Resources,
    outputs: Outputs,
    *,
    weights: Source | None = None,
    grad_transitions: bool = False,
    worst: int | None = None,
    rank_by: str = "nll",
) -> ScoreResult:
    """`outputs` may have `output`, `marginals`, `grad_emissions`, and `rows` for the result itself."""
    if rank_by not in ("nll", "nll_per_token"):
        raise Trouble(f"--rank-by takes nll or nll_per_token, not {rank_by!r}.")
    count = check_count(worst)
    inputs = replace(request.inputs(needs_gold=True), weights=weights, text=bool(worst), carry=wants_tables(outputs))
    job = ScoreJob(
        load_crf(request, inputs, resources),
        "marginals" in outputs,
        "grad_emissions" in outputs,
        grad_transitions,
        count,
        rank_by,
        request.reading.id,
        request.gold is not None,
    )
    return replace(job.result(fold(job, inputs, resources, outputs)), rows=listed_rows(outputs))
