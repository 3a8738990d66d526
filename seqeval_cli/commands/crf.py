"""What the CRF commands share: their options, and the model that those describe."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from seqeval_cli.commands.request import Result, TagRequest, Target
from seqeval_cli.commands.suspects import MAX_SUSPECTS
from seqeval_cli.crf.kernels import kernel_name, working_bytes
from seqeval_cli.crf.model import Model, build_model
from seqeval_cli.devices import Device
from seqeval_cli.errors import Trouble
from seqeval_cli.files.pieces import Kind
from seqeval_cli.files.sources import Source
from seqeval_cli.inputs.align import Batches
from seqeval_cli.inputs.batch import Batch
from seqeval_cli.inputs.plan import Input, Inputs
from seqeval_cli.resources import Resources, require_memory
from seqeval_cli.sequences import MAX_TAGS, Array, Sequences, trouble_at


@dataclass(frozen=True)
class Crf:
    model: Model
    names: tuple[str, ...] | None
    dtype: str | None

    def settings(self) -> dict[str, Any]:
        model = {"start": self.model.start, "end": self.model.end, "transitions": self.model.transitions}
        return {"model": model, "names": self.names, "dtype": self.dtype}

    def emissions(self, batch: Batch) -> Sequences:
        column, count = batch.columns["emissions"], self.model.tag_count
        values = column.values if batch.tokens else column.values.reshape(0, count)
        if values.shape[1:] != (count,):
            message = (
                f"the emissions have shape {list(values.shape[1:])} for each token, where earlier ones had {count}."
            )
            raise Trouble(message, role="emissions", sequence=0)
        if batch.tokens and column.names != self.names:
            hint = "Name the model's columns with --tags."
            raise Trouble("its ClassLabel names differ from an earlier shard's.", hint, role="gold")
        dtype = self.dtype or ("float32" if values.itemsize <= 2 or values.dtype == np.float32 else "float64")
        try:
            with np.errstate(over="raise"):
                return Sequences(np.require(values, dtype, ("C", "A")), batch.offsets, self.names)
        except FloatingPointError as error:
            with np.errstate(over="ignore"):
                lost = np.isinf(values.astype(dtype)) & np.isfinite(values)
            position, message = int(lost.any(axis=1).argmax()), f"some emissions are too large for {dtype}."
            raise trouble_at(batch.offsets, position, "emissions", message, "Use --dtype float64.") from error

    def working_bytes(self, batch: Batch, *, backward: bool, top_k: int = 1) -> int:
        itemsize = np.dtype(self.dtype).itemsize if self.dtype else max(4, batch.columns["emissions"].values.itemsize)
        return working_bytes(batch.tokens, self.model.tag_count, itemsize, backward=backward, top_k=top_k)


def uses_blas(device: Device) -> bool:
    return kernel_name(device) == "numpy"


def joined_kernels(earlier: str, later: str) -> str:
    """Workers, or a resumed run and its predecessor, may have had different kernels."""
    return "+".join(sorted({*earlier.split("+"), *later.split("+")} - {""}))


@dataclass(frozen=True, kw_only=True)
class CrfRequest(TagRequest[Result]):
    emissions: Source
    gold: Source | None = None
    transitions: Source | None  # None: a plain softmax
    start: Source | None = None
    end: Source | None = None
    layout: str = "from-to"
    constrain: bool = False
    dtype: str | None = None
    output: Target | None = None
    per_sequence: bool = False
    marginals: Target | None = None
    worst: int | None = None

    def check(self) -> None:
        if self.dtype not in (None, "float32", "float64"):
            raise Trouble(f"--dtype takes float32 or float64, not {self.dtype!r}.")
        if self.constrain and not self.scheme:
            raise Trouble("--constrain needs --scheme, to know what is well formed.", "For example: --scheme IOB2.")
        if self.worst is not None and not 1 <= self.worst <= MAX_SUSPECTS:
            raise Trouble(f"--worst takes a number from 1 to {MAX_SUSPECTS:,}, not {self.worst}.")

    def inputs(self, *, needs_gold: bool) -> Inputs:
        emissions, gold = self.emissions, self.gold
        own_column = emissions.values is None and emissions.shards[0].file.extension != ".npy"
        if gold is None and needs_gold and not own_column:
            raise Trouble("holds the emissions alone.", "Give the gold tags as a second source.", file=emissions.label)
        columns = [Input("emissions", Kind.EMISSIONS, emissions, self.tag_names)]
        if gold is not None or own_column:
            source = gold or replace(emissions, name=None)
            columns.append(Input("gold", Kind.GOLD, source, self.tag_names, required=needs_gold or gold is not None))
        return Inputs(tuple(columns), self.reading)

    def load_crf(self, batches: Batches, resources: Resources) -> Crf:
        sample = batches.peek().columns["emissions"]
        label, names = str(self.emissions), sample.names
        matrix, start, end = self._weights(resources)
        if sample.values.ndim != 2 and sample.tokens:
            raise Trouble("emissions need a row of K scores for each token.", file=label)
        count = sample.values.shape[1] if sample.values.ndim == 2 else 0
        if not sample.tokens and not count:  # only empty sequences, which do not tell K
            count = len(names) if names else 1 if matrix is None or not matrix.ndim else matrix.shape[-1]
        if names is not None and len(names) != count:
            hint = "--tags must name every column, in the model's order."
            raise Trouble(f"the emissions have {count} columns, but {len(names)} tags are named.", hint, file=label)
        if count <= MAX_TAGS and (matrix is not None or self.constrain):
            require_memory(64 * count**2, resources.max_memory, f"A model of {count:,} tags")
        try:
            model = build_model(matrix, count, start=start, end=end, layout=self.layout.lower(), names=names)
        except Trouble as trouble:  # the maths knows roles, and no files
            if trouble.role:
                trouble.file = str(getattr(self, trouble.role) or self.transitions)
            raise
        if self.constrain and self.scheme:
            from seqeval_cli.crf.constraints import constrain

            if names is None:
                raise Trouble("--constrain needs the tags' names.", "Give them with --tags.")
            model = constrain(model, names, self.scheme, suffix=self.suffix)
        return Crf(model, names, self.dtype)

    def _weights(self, resources: Resources) -> tuple[Array | None, Array | None, Array | None]:
        matrix = start = end = None
        if (source := self.transitions) is not None and source.values is not None:
            matrix = source.values
        elif source is not None:
            from seqeval_cli.files.formats.checkpoints import read_transitions

            matrix, start, end = read_transitions(source.file, source.name)
        return matrix, _edge(self.start, start, resources), _edge(self.end, end, resources)


def _edge(source: Source | None, stored: Array | None, resources: Resources) -> Any:
    if source is None or source.values is not None:
        return stored if source is None else source.values
    from seqeval_cli.files.formats.arrays import open_array

    array = open_array(source.file, source.name)
    require_memory(int(np.prod(array.shape)) * array.dtype.itemsize, resources.max_memory, f"Reading {source}")
    return array.read()
