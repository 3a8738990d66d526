"""crf-decode: best paths, their alternatives, and how sure the model is."""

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
from seqeval_cli.crf.decode import Decoded, decode
from seqeval_cli.crf.kernels import kernel_name
from seqeval_cli.devices import Device
from seqeval_cli.errors import option, warn
from seqeval_cli.files.formats import CONLL, TABLES
from seqeval_cli.files.outputs import ARRAY_OR_TABLE
from seqeval_cli.files.outputs.rows import Rows
from seqeval_cli.files.outputs.targets import Outputs, listed_rows, wants_tables, wants_text
from seqeval_cli.files.pieces import OFFSET_MAPPING
from seqeval_cli.inputs.align import Batches
from seqeval_cli.inputs.batch import Batch
from seqeval_cli.inputs.tags import with_outside
from seqeval_cli.options.crf import DecodeOptions
from seqeval_cli.records import HIDDEN, Record, hidden
from seqeval_cli.resources import Resources
from seqeval_cli.run.fold import fold
from seqeval_cli.sequences import Array, Sequences


@dataclass(frozen=True)
class DecodeResult(Record):
    sequences: int
    tokens: int
    score: float
    kernel: str
    worst: Sequence[dict[str, object]] | None = None
    rows: Iterable[dict[str, object]] | None = None
    skipped: int | None = None  # rows of gold
    worst_sequences: Sequence[RankedSequence] = field(default=(), metadata=HIDDEN, repr=False)


@dataclass(frozen=True)
class Decoding(DecodeResult):
    """What `crf_decode` returns in Python: the command's result, and its outputs."""

    columns: dict[str, Any] = hidden()  # all of them, each path's `score` too
    pred: list[list[str | int]] = hidden()  # names where they are known, and otherwise ids
    gold: list[list[str | int]] | None = hidden()
    offset_mapping: list[list[list[int]]] | None = hidden()  # with `windows`, each token's start and end
    sequence: Array | None = hidden()
    rank: Array | None = hidden()
    probability: Array | None = hidden()
    entropy: Array | None = hidden()
    confidence: list[list[float]] | None = hidden()
    marginals: Array | list[Array] | None = hidden()
    chunks: list[dict[str, object]] | None = hidden()


class DecodeRequest(DecodeOptions, CrfRequest[DecodeResult]):
    applies_mask = True

    def compute(self, resources: Resources) -> DecodeResult:
        outputs = self._outputs()
        text = bool(self.worst or self.chunks) or wants_text(outputs)
        inputs = replace(self.inputs(needs_gold=False), tokens=text, carry=wants_tables(outputs, besides="chunks"))
        batches = Batches.of(inputs, resources)
        crf = self.load_crf(batches, resources)
        if self.top_k:  # each path is as long as its sequence, so that a batch of rows stays the usual size
            batches = Batches(batches.plan.for_growth(1 + self.top_k // crf.model.tag_count))
        job = DecodeJob(crf, self.detached())
        result = job.result(fold(job, batches, resources, outputs))
        return replace(result, skipped=batches.skipped, rows=listed_rows(outputs))

    def _outputs(self) -> Outputs:
        targets = {
            "output": (self.output, TABLES if self.top_k else (*ARRAY_OR_TABLE, CONLL)),
            "marginals": (self.marginals, ARRAY_OR_TABLE),
            "chunks": (self.chunks, TABLES),
        }
        outputs = {name: target.open(formats) for name, (target, formats) in targets.items() if target}
        if self.per_sequence:
            from seqeval_cli.files.outputs.targets import SpooledRows

            outputs["rows"] = SpooledRows()
        paths = {name: one for name, one in outputs.items() if name in ("output", "rows")}
        if (self.top_k or (self.confidence and not (self.chunks or self.worst))) and not wants_tables(paths):
            given, cure = option("top_k" if self.top_k else "confidence"), option("per_sequence", True)
            warn(f"{given} adds to a table that is not being written. Give -o FILE.parquet or {cure}.")
        return outputs


@dataclass(frozen=True)
class DecodeTotal:
    worst: WorstSequences
    sequences: int = 0
    tokens: int = 0
    score: float = 0.0
    kernel: str = ""

    def __add__(self, later: "DecodeTotal") -> "DecodeTotal":
        return DecodeTotal(
            self.worst + later.worst,
            self.sequences + later.sequences,
            self.tokens + later.tokens,
            self.score + later.score,
            joined_kernels(self.kernel, later.kernel),
        )


@dataclass(frozen=True)
class DecodeJob(CrfJob[DecodeTotal]):
    command = "crf-decode"

    request: DecodeRequest  # detached

    def settings(self) -> dict[str, object]:
        return self.request.settings() | super().settings()

    def nothing(self) -> DecodeTotal:
        return DecodeTotal(WorstSequences(self.request.worst or 0, []))

    def run(self, batch: Batch, device: Device) -> tuple[DecodeTotal, dict[str, Rows]]:
        request, table = self.request, self.crf.table
        decoded = decode(
            self.crf.model,
            self.crf.emissions(batch),
            device,
            top_k=request.top_k,
            confidence=request.confidence or bool(request.worst),
            marginals=bool(request.marginals),
            chunks=table,
        )
        if outside := [tag for tag, name in enumerate(self.crf.names or ()) if name in request.read_as_outside]:
            decoded = replace(decoded, paths=with_outside(decoded.paths, np.isin(decoded.paths.values, outside)))
        total = DecodeTotal(
            WorstSequences(request.worst or 0, self._worst(batch, decoded) if request.worst else []),
            len(batch),
            batch.token_count,
            float(decoded.score[decoded.rank == 0].sum()),
            kernel_name(device),
        )
        outputs = dict.fromkeys(("output", "rows"), self._path_rows(batch, decoded))
        if decoded.marginals is not None:
            outputs["marginals"] = batch.per_token("marginals", decoded.marginals)
        if table is not None and decoded.chunks is not None:
            outputs["chunks"] = chunk_rows(batch, decoded.chunks, table, request.id)
        return total, outputs

    def _path_rows(self, batch: Batch, decoded: Decoded) -> Rows:
        request = self.request
        columns: dict[str, Any] = {}
        if request.top_k:
            columns |= {"sequence": batch.numbers[decoded.sequence], "rank": decoded.rank}
        if (gold := batch.columns.get("gold")) is not None:
            columns["gold"] = gold.take(decoded.sequence) if request.top_k else gold
        columns |= {"pred": decoded.paths, "score": decoded.score}
        if extents := batch.extents.get("emissions"):  # so that chunk-eval --windows can place the tags
            columns[OFFSET_MAPPING] = extents.take(decoded.sequence)
        if request.confidence and decoded.confidence is not None:
            confidence = Sequences(decoded.confidence, decoded.paths.offsets)
            columns |= {"probability": decoded.probability, "entropy": decoded.entropy, "confidence": confidence}
        if request.top_k:
            return Rows(columns, carried=None if batch.carried is None else batch.carried.take(decoded.sequence))
        return batch.rows(columns, "pred")

    def _worst(self, batch: Batch, decoded: Decoded) -> list[RankedSequence]:
        assert decoded.log_probability is not None
        best = np.flatnonzero(decoded.rank == 0)
        losses = -decoded.log_probability[best]  # as probabilities, long sequences would all tie at 0
        gold = batch.columns.get("gold")
        if gold is not None and (gold.names is None) != (decoded.paths.names is None):
            gold = None  # names on one side and bare ids on the other cannot be compared
        return [
            RankedSequence.of(batch, index, losses[index], {"probability": np.exp(-losses[index])}, gold, path)
            for index in worst_of(losses, self.request.worst or 0).tolist()
            for path in [decoded.paths.between(best[index], best[index] + 1)]
        ]

    def result(self, total: DecodeTotal) -> DecodeResult:
        worst = total.worst.listed(self.request.id)
        return DecodeResult(
            total.sequences, total.tokens, total.score, total.kernel, worst, worst_sequences=total.worst.ranked
        )

    def renumbered(self, total: DecodeTotal, shift: int) -> DecodeTotal:
        return replace(total, worst=total.worst.renumbered(shift))

    @property
    def numbers_rows(self) -> bool:
        return bool(self.request.chunks or self.request.top_k)

    def working_bytes(self, batch: Batch) -> int:
        request = self.request
        backward = bool(request.confidence or request.marginals or request.chunks or request.worst)
        return self.crf.working_bytes(batch, backward=backward, top_k=request.top_k or 1)
