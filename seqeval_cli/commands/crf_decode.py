"""crf-decode as a job: best paths, their alternatives, and how sure the model is."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from seqeval_cli.chunks.schemes import TagTable, tag_table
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
from seqeval_cli.crf.decode import Decoded, LikelyChunks, decode
from seqeval_cli.crf.kernels import kernel_name
from seqeval_cli.devices import Device
from seqeval_cli.errors import Trouble
from seqeval_cli.files.outputs.rows import Rows
from seqeval_cli.files.outputs.targets import Outputs, listed_rows, wants_tables, wants_text
from seqeval_cli.inputs.batches import Batch
from seqeval_cli.records import HIDDEN, Record
from seqeval_cli.resources import Resources
from seqeval_cli.run.fold import fold
from seqeval_cli.run.job import Job
from seqeval_cli.sequences import Sequences


@dataclass(frozen=True)
class DecodeResult(Record):
    sequences: int
    tokens: int
    score: float
    kernel: str
    worst: Sequence[dict[str, Any]] | None = None
    rows: list[dict[str, Any]] | None = None
    suspects: Sequence[Suspect] = field(default=(), metadata=HIDDEN, repr=False)


@dataclass(frozen=True)
class DecodeTotal:
    suspects: Suspects
    sequences: int = 0
    tokens: int = 0
    score: float = 0.0
    kernel: str = ""

    def __add__(self, later: "DecodeTotal") -> "DecodeTotal":
        return DecodeTotal(
            self.suspects + later.suspects,
            self.sequences + later.sequences,
            self.tokens + later.tokens,
            self.score + later.score,
            joined_kernels(self.kernel, later.kernel),
        )


@dataclass(frozen=True)
class DecodeJob(Job[DecodeTotal]):
    command = "crf-decode"

    crf: Crf
    top_k: int | None
    confidence: bool
    marginals: bool
    chunks: bool
    scheme: str | None
    suffix: bool
    worst: int
    id_column: str | None

    def settings(self) -> dict[str, Any]:
        return {
            "crf": self.crf.settings(),
            "top_k": self.top_k,
            "confidence": self.confidence,
            "marginals": self.marginals,
            "chunks": self.chunks,
            "scheme": self.scheme,
            "suffix": self.suffix,
            "worst": self.worst,
            "id_column": self.id_column,
        }

    def nothing(self) -> DecodeTotal:
        return DecodeTotal(Suspects(self.worst, []))

    def run(self, batch: Batch, device: Device) -> tuple[DecodeTotal, dict[str, Rows]]:
        table = tag_table(self.crf.names or (), self.scheme, self.suffix) if self.chunks else None
        decoded = decode(
            self.crf.model,
            self.crf.emissions(batch),
            device,
            top_k=self.top_k,
            confidence=self.confidence or bool(self.worst),
            marginals=self.marginals,
            chunks=table,
        )
        total = DecodeTotal(
            Suspects(self.worst, self._suspects(batch, decoded) if self.worst else []),
            len(batch),
            batch.tokens,
            float(decoded.score[decoded.rank == 0].sum()),
            kernel_name(device),
        )
        outputs = dict.fromkeys(("output", "rows"), self._path_rows(batch, decoded))
        if decoded.marginals is not None:
            outputs["marginals"] = batch.per_token("marginals", decoded.marginals)
        if table is not None and decoded.chunks is not None:
            outputs["chunks"] = self._chunk_rows(batch, decoded.chunks, table)
        return total, outputs

    def _path_rows(self, batch: Batch, decoded: Decoded) -> Rows:
        columns: dict[str, Any] = {}
        if self.top_k:
            columns |= {"sequence": batch.first + decoded.sequence, "rank": decoded.rank}
        if (gold := batch.columns.get("gold")) is not None:
            columns["gold"] = gold.take(decoded.sequence) if self.top_k else gold
        columns |= {"pred": decoded.paths, "score": decoded.score}
        if self.confidence and decoded.confidence is not None:
            confidence = Sequences(decoded.confidence, decoded.paths.offsets)
            columns |= {"probability": decoded.probability, "entropy": decoded.entropy, "confidence": confidence}
        if self.top_k:
            return Rows(columns, carried=None if batch.carried is None else batch.carried.take(decoded.sequence))
        return batch.rows(columns, "pred")

    def _chunk_rows(self, batch: Batch, chunks: LikelyChunks, table: TagTable) -> Rows:
        first = batch.offsets[chunks.sequence]
        columns = {
            "sequence": batch.first + chunks.sequence,
            "start": chunks.start.astype(np.int64),
            "end": chunks.end.astype(np.int64),
            "type": np.array(table.types, str)[chunks.type],
            "text": batch.phrases(first + chunks.start, first + chunks.end),
            "probability": chunks.probability,
        }
        return Rows(batch.with_id(columns, self.id_column, chunks.sequence))

    def _suspects(self, batch: Batch, decoded: Decoded) -> list[Suspect]:
        assert decoded.log_probability is not None
        best = np.flatnonzero(decoded.rank == 0)
        losses = -decoded.log_probability[best]  # as probabilities, long sequences would all tie at 0
        gold = batch.columns.get("gold")
        if gold is not None and (gold.names is None) != (decoded.paths.names is None):
            gold = None  # names on one side and bare ids on the other cannot be compared
        return [
            suspect(batch, index, losses[index], {"probability": np.exp(-losses[index])}, gold, path)
            for index in worst_of(losses, self.worst).tolist()
            for path in [decoded.paths.between(best[index], best[index] + 1)]
        ]

    def result(self, total: DecodeTotal) -> DecodeResult:
        worst = total.suspects.listed(self.id_column)
        return DecodeResult(
            total.sequences, total.tokens, total.score, total.kernel, worst, suspects=total.suspects.kept
        )

    def renumbered(self, total: DecodeTotal, shift: int) -> DecodeTotal:
        return replace(total, suspects=total.suspects.renumbered(shift))

    @property
    def numbers_rows(self) -> bool:
        return self.chunks or bool(self.top_k)

    def uses_blas(self, device: Device) -> bool:
        return uses_blas(device)

    def working_bytes(self, batch: Batch) -> int:
        backward = self.confidence or self.marginals or self.chunks or bool(self.worst)
        return self.crf.working_bytes(batch, backward=backward, top_k=self.top_k or 1)


def run_crf_decode(
    request: CrfRequest,
    resources: Resources,
    outputs: Outputs,
    *,
    top_k: int | None = None,
    confidence: bool = False,
    worst: int | None = None,
) -> DecodeResult:
    """`outputs` may have `output`, `marginals`, `chunks`, and `rows` for the result itself."""
    if top_k is not None and top_k < 1:
        raise Trouble(f"--top-k takes a number from 1, not {top_k}.")
    count, chunks = check_count(worst), "chunks" in outputs
    text = bool(worst) or chunks or wants_text(outputs)
    inputs = replace(request.inputs(needs_gold=False), text=text, carry=wants_tables(outputs, besides="chunks"))
    crf = load_crf(request, inputs, resources)
    if chunks and crf.names is None:
        raise Trouble("--chunks needs the tags' names.", "Give them with --tags.")
    reading = request.reading
    job = DecodeJob(
        crf,
        top_k,
        confidence,
        "marginals" in outputs,
        chunks,
        request.scheme,
        reading.options.suffix,
        count,
        reading.id,
    )
    if top_k:  # each path is as long as its sequence, so that a batch of rows stays the usual size
        inputs = replace(inputs, growth=1 + top_k // crf.model.tag_count)
    return replace(job.result(fold(job, inputs, resources, outputs)), rows=listed_rows(outputs))
