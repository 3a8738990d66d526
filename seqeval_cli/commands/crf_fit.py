"""crf-fit: the transitions, and the scale of the emissions, under which gold is most likely."""

from dataclasses import dataclass, field, replace
from typing import TypeVar

import numpy as np

from seqeval_cli.commands.crf import Crf, CrfJob, EmissionsRequest
from seqeval_cli.crf.fit import Optimum, fit, fit_bytes
from seqeval_cli.crf.kernels import kernel_name
from seqeval_cli.crf.loss import Loss, Survey, loss, survey
from seqeval_cli.crf.model import Model, build_model
from seqeval_cli.devices import Device
from seqeval_cli.errors import InputError, option, warn, worded
from seqeval_cli.files.formats import ARCHIVES, NPY
from seqeval_cli.files.formats.checkpoints import Checkpoint
from seqeval_cli.files.outputs.rows import Rows, Writer
from seqeval_cli.inputs.align import Batches
from seqeval_cli.inputs.batch import Batch
from seqeval_cli.inputs.tags import as_columns_of
from seqeval_cli.options.crf import FitOptions
from seqeval_cli.records import HIDDEN, Record
from seqeval_cli.resources import Resources, Watcher, require_memory
from seqeval_cli.run.fold import passes
from seqeval_cli.sequences import Array

Sums = TypeVar("Sums", Loss, Survey)


@dataclass(frozen=True)
class FitResult(Record):
    sequences: int
    tokens: int
    objective: float
    nll: float
    nll_before: float
    scale: float
    iterations: int
    converged: bool
    transitions: Array = field(metadata=HIDDEN, repr=False, compare=False)  # [K + 2, K]
    skipped: int | None = None  # rows of gold


class FitRequest(FitOptions, EmissionsRequest[FitResult]):
    def compute(self, resources: Resources) -> FitResult:
        writer = self._writer()
        batches = Batches.of(self.inputs(needs_gold=True), resources)
        count, names = self.columns_of(batches)
        require_memory(fit_bytes(count), resources.max_memory, f"Fitting a model of {count:,} tags")
        blank = Crf(self.constrained(build_model(None, count), names), names, self.dtype or "float64")
        blank = replace(blank, scheme=self.scheme, suffix=self.suffix)
        progress = resources.watcher and _AllPasses(resources.watcher)

        with passes(batches, replace(resources, watcher=progress)) as fold_once:

            def loss_of(model: Model, scale: float) -> Loss:
                return fold_once(LossJob(replace(blank, model=model, scale=scale), self.fit_scale))

            def on_iteration(number: int, objective: float) -> None:
                if progress:
                    progress.remark(f"iteration {number:,}, objective {objective:,.2f}")

            before = fold_once(SurveyJob(blank))
            best = fit(loss_of, blank.model, before, self.l2, on_iteration)

        self._warn_of(best)
        model, figures = best.model, (best.objective, best.nll, before.nll, best.scale)
        if writer and _holds_one_array(writer):
            writer.write(Rows({"transitions": model.matrix}, "transitions"))
        elif writer:
            writer.write(Rows(Checkpoint(model.matrix[2:], model.start, model.end, best.scale).arrays()))
        found = FitResult(before.sequences, before.tokens, *figures, best.iterations, best.converged, model.matrix)
        return replace(found, skipped=batches.skipped)

    def _writer(self) -> Writer | None:
        if not self.output:
            return None
        writer = self.output.open((*ARCHIVES, NPY))
        assert isinstance(writer, Writer)
        if self.fit_scale and _holds_one_array(writer):
            hint = "Write a checkpoint: .npz or .safetensors."
            raise InputError(
                f"a .npy cannot hold the scale of {option('fit_scale', True)}.", hint, file=self.output.label
            )
        return writer

    def _warn_of(self, best: Optimum) -> None:
        unbounded, bound_it = (
            f"With {option('l2', 0)} there is no finite optimum",
            f"Give {option('l2')} a value above 0",
        )
        look = f"{worded(files='crf-score --worst', python='crf_score(worst=)')} lists the least likely gold."
        if best.unseen:
            warn(
                f"{unbounded}: gold never takes {best.unseen:,} of the starts, ends and steps, whose scores would fall "
                f"for ever. {bound_it}."
            )
        elif best.runaway and self.l2:
            warn(
                "There is no finite optimum for the scale: the emissions alone tell every gold tag, so the larger it "
                f"is, the better. Fit on data that the model was not trained on, or leave out {option('fit_scale')}."
            )
        elif best.runaway:
            warn(
                f"{unbounded}: the model can get all of this data right, so the larger its scores, the better. "
                f"{bound_it}, and fit on data that the model was not trained on."
            )
        elif not best.settled:
            cure = f"Are some of the gold tags' emissions extreme? {look}"
            if self.dtype == "float32":
                cure = f"The rounding of float32 hides further gains: use {option('dtype', 'float64')}."
            elif best.exhausted:
                cure = f"A larger {option('l2')} converges sooner."
            warn(f"The fit did not converge: it stopped after iteration {best.iterations:,}. {cure}")
        if best.scale <= 0:
            warn(
                f"The scale is {best.scale:.3g}, so the emissions speak against gold. Do both have their tags in the "
                f"same order? Is a gold tag masked? {look}"
            )


def _holds_one_array(writer: Writer) -> bool:
    return writer.format is not None and writer.format.is_one_array


class _AllPasses:
    """One bar for the whole fit, whose length is not known. A bar for each pass would be gone before it was seen."""

    def __init__(self, watcher: Watcher) -> None:
        self._watcher, self.remark = watcher, watcher.remark
        watcher.begin(1, None)

    def begin(self, shards: int, sequences: int | None) -> None:
        pass

    def advance(self, shards: int, sequences: int, tokens: int) -> None:
        self._watcher.advance(0, sequences, tokens)


@dataclass(frozen=True)
class _Pass(CrfJob[Sums]):
    command = "crf-fit"

    def result(self, total: Sums) -> dict[str, object]:
        return vars(total)

    def working_bytes(self, batch: Batch) -> int:
        return self.crf.working_bytes(batch, backward=True)

    @property
    def _zeros(self) -> Array:
        return np.zeros((self.crf.model.tag_count + 2, self.crf.model.tag_count))


@dataclass(frozen=True)
class SurveyJob(_Pass[Survey]):
    def uses_blas(self, device: Device) -> bool:
        return True

    def nothing(self) -> Survey:
        return Survey(0, 0, 0.0, self._zeros, self._zeros, self._zeros, 0.0)

    def run(self, batch: Batch, device: Device) -> tuple[Survey, dict[str, Rows]]:
        kernel_name(device)  # warns if none was compiled
        emissions = self.crf.emissions(batch)
        return survey(self.crf.model, emissions, as_columns_of(emissions, self.crf.gold(batch)), device), {}


@dataclass(frozen=True)
class LossJob(_Pass[Loss]):
    by_scale: bool

    def nothing(self) -> Loss:
        return Loss(0.0, self._zeros)

    def run(self, batch: Batch, device: Device) -> tuple[Loss, dict[str, Rows]]:
        emissions = self.crf.emissions(batch)
        gold = as_columns_of(emissions, self.crf.gold(batch))
        unscaled = batch.columns["emissions"].values if self.by_scale and batch.token_count else None
        return loss(self.crf.model, emissions, gold, device, unscaled=unscaled), {}
