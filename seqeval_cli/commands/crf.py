"""--worst: the few sequences that most deserve a look, kept as batches go by."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from seqeval_cli.crf.kernels import kernel_name, working_bytes
from seqeval_cli.crf.model import Model, build_model
from seqeval_cli.devices import Device
from seqeval_cli.errors import Trouble
from seqeval_cli.files.pieces import Kind
from seqeval_cli.files.sources import Source
from seqeval_cli.inputs.batches import Batch, id_key
from seqeval_cli.inputs.request import Input, Inputs, Reading
from seqeval_cli.records import plain
from seqeval_cli.resources import Resources, require_memory
from seqeval_cli.run.fold import first_batch
from seqeval_cli.sequences import MAX_TAGS, Array, Indices, Sequences


@dataclass(frozen=True)
class CrfRequest:
    emissions: Source
    gold: Source | None
    transitions: Source | None  # None: a plain softmax
    start: Source | None = None
    end: Source | None = None
    layout: str = "from-to"
    tags: tuple[str, ...] | None = None
    constrain: bool = False
    scheme: str | None = None
    dtype: str | None = None
    reading: Reading = field(default_factory=Reading)

    def inputs(self, *, needs_gold: bool) -> Inputs:
        emissions, gold = self.emissions, self.gold
        own_column = emissions.values is None and emissions.shards[0].file.extension != ".npy"
        if gold is None and needs_gold and not own_column:
            raise Trouble("holds the emissions alone.", "Give the gold tags as a second source.", file=emissions.label)
        columns = [Input("emissions", Kind.EMISSIONS, emissions, self.tags)]
        if gold is not None or own_column:
            source = gold or replace(emissions, name=None)
            columns.append(Input("gold", Kind.GOLD, source, self.tags, required=needs_gold or gold is not None))
        return Inputs(tuple(columns), self.reading)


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
            raise Trouble(
                f"some emissions are too large for {dtype}.", "Use --dtype float64.", role="emissions"
            ) from error

    def working_bytes(self, batch: Batch, *, backward: bool, top_k: int = 1) -> int:
        itemsize = np.dtype(self.dtype).itemsize if self.dtype else max(4, batch.columns["emissions"].values.itemsize)
        return working_bytes(batch.tokens, self.model.tag_count, itemsize, backward=backward, top_k=top_k)


def uses_blas(device: Device) -> bool:
    return kernel_name(device) == "numpy"


def joined_kernels(earlier: str, later: str) -> str:
    """Workers, or a resumed run and its predecessor, may have had different kernels."""
    return "+".join(sorted({*earlier.split("+"), *later.split("+")} - {""}))


def load_crf(request: CrfRequest, inputs: Inputs, resources: Resources) -> Crf:
    if request.dtype not in (None, "float32", "float64"):
        raise Trouble(f"--dtype takes float32 or float64, not {request.dtype!r}.")
    if request.constrain and not request.scheme:
        raise Trouble("--constrain needs --scheme, to know what is well formed.", "For example: --scheme IOB2.")
    sample = first_batch(inputs, resources).columns["emissions"]
    label, names = str(request.emissions), sample.names
    matrix, start, end = _weights(request, resources)
    if sample.values.ndim != 2 and sample.tokens:
        raise Trouble("emissions need a row of K scores for each token.", file=label)
    count = sample.values.shape[1] if sample.values.ndim == 2 else 0
    if not sample.tokens and not count:  # only empty sequences, which do not tell K
        count = len(names) if names else 1 if matrix is None or not matrix.ndim else matrix.shape[-1]
    if names is not None and len(names) != count:
        hint = "--tags must name every column, in the model's order."
        raise Trouble(f"the emissions have {count} columns, but {len(names)} tags are named.", hint, file=label)
    if count <= MAX_TAGS and (matrix is not None or request.constrain):
        require_memory(64 * count**2, resources.max_memory, f"A model of {count:,} tags")
    try:
        model = build_model(matrix, count, start=start, end=end, layout=request.layout.lower(), names=names)
    except Trouble as trouble:
        if trouble.role:
            trouble.file = str(getattr(request, trouble.role) or request.transitions)
        raise
    if request.constrain and request.scheme:
        from seqeval_cli.crf.constraints import constrain

        if names is None:
            raise Trouble("--constrain needs the tags' names.", "Give them with --tags.")
        model = constrain(model, names, request.scheme, suffix=request.reading.options.suffix)
    return Crf(model, names, request.dtype)


def _weights(request: CrfRequest, resources: Resources) -> tuple[Array | None, Array | None, Array | None]:
    matrix = start = end = None
    if (source := request.transitions) is not None and source.values is not None:
        matrix = source.values
    elif source is not None:
        from seqeval_cli.files.formats.checkpoints import read_transitions

        matrix, start, end = read_transitions(source.file, source.name)
    return matrix, _edge(request.start, start, resources), _edge(request.end, end, resources)


def _edge(source: Source | None, stored: Array | None, resources: Resources) -> Any:
    if source is None or source.values is not None:
        return stored if source is None else source.values
    from seqeval_cli.files.formats.arrays import open_array

    array = open_array(source.file, source.name)
    require_memory(int(np.prod(array.shape)) * array.dtype.itemsize, resources.max_memory, f"Reading {source}")
    return array.read()


MAX_SUSPECTS = 100_000
_SHOWN_TOKENS = 120  # of each: a list of suspects must stay small enough to travel


@dataclass(frozen=True)
class Suspect:
    sequence: int
    badness: float
    figures: dict[str, float]
    id: Any
    length: int
    text: list[str]
    gold: list[str]
    pred: list[str]


def check_count(count: int | None) -> int:
    if count is not None and not 1 <= count <= MAX_SUSPECTS:
        raise Trouble(f"--worst takes a number from 1 to {MAX_SUSPECTS:,}, not {count}.")
    return count or 0


def worst_of(badness: Array, count: int) -> Indices:
    """Worst first, and the earlier of equals."""
    return np.argsort(-badness, kind="stable")[:count]


def _spelled(tags: Sequences | None) -> list[str]:
    if tags is None:
        return []
    ids = tags.values[:_SHOWN_TOKENS]
    return list((ids.astype(str) if tags.names is None else np.array(tags.names, object)[ids]).tolist())


def suspect(
    batch: Batch, index: int, badness: float, figures: dict[str, float], gold: Sequences | None, path: Sequences | None
) -> Suspect:
    text = [] if batch.text is None else batch.text[index].values[:_SHOWN_TOKENS].fill_null("").to_pylist()
    return Suspect(
        sequence=batch.first + index,
        badness=float(badness),
        figures={name: float(value) for name, value in figures.items()},
        id=plain(batch.fields["id"][index].as_py()) if "id" in batch.fields else None,
        length=int(batch.offsets[index + 1] - batch.offsets[index]),
        text=text,
        gold=_spelled(gold and gold.between(index, index + 1)),
        pred=_spelled(path),
    )


@dataclass(frozen=True)
class Suspects:
    limit: int
    kept: list[Suspect]

    def __add__(self, later: "Suspects") -> "Suspects":
        ranked = sorted(self.kept + later.kept, key=lambda one: -one.badness)
        return Suspects(self.limit, ranked[: self.limit])

    def renumbered(self, shift: int) -> "Suspects":
        return Suspects(self.limit, [replace(one, sequence=one.sequence + shift) for one in self.kept])

    def listed(self, id_column: str | None) -> Sequence[dict[str, Any]] | None:
        if not self.limit:
            return None
        key = id_column and id_key(id_column, ("sequence", "nll", "nll_per_token", "probability"))
        return [{"sequence": one.sequence, **({key: one.id} if key else {}), **one.figures} for one in self.kept]
