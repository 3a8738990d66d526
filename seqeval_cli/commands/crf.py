"""What the CRF commands share: their options, and the model that those describe."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from seqeval_cli.chunks.schemes import TagTable, composed, judge_prefixes, tag_table
from seqeval_cli.commands.request import Result, TagRequest
from seqeval_cli.crf.kernels import kernel_name, working_bytes
from seqeval_cli.crf.model import TELLING_TOKENS, Model, allowing, are_probabilities, build_model, constrain, scaled
from seqeval_cli.devices import Device
from seqeval_cli.doubts import accepted_doubts, doubt
from seqeval_cli.errors import InputError, listening, option, warn
from seqeval_cli.files.outputs.rows import Rows
from seqeval_cli.files.pieces import Kind
from seqeval_cli.files.sources import Source
from seqeval_cli.inputs import Input, Inputs
from seqeval_cli.inputs.align import Batches
from seqeval_cli.inputs.batch import Batch, id_key
from seqeval_cli.options.common import Names
from seqeval_cli.options.crf import CrfOptions, EmissionsOptions
from seqeval_cli.records import plain
from seqeval_cli.resources import Resources, require_memory
from seqeval_cli.run.job import Job, Total
from seqeval_cli.sequences import MAX_TAGS, Array, Indices, Sequences, Spans, error_at

if TYPE_CHECKING:
    from seqeval_cli.files.formats.checkpoints import Checkpoint

_SHOWN_TOKENS = 120  # of each of the worst sequences, whose list must stay small enough to travel


@dataclass(frozen=True)
class Crf:
    """A model, and how emissions are prepared for it."""

    model: Model
    names: Names
    dtype: str | None
    scale: float = 1.0  # of the emissions
    table: TagTable | None = None  # where chunks are wanted
    scheme: str | None = None  # in which gold's spans become tags
    suffix: bool = False

    def gold(self, batch: Batch) -> Sequences:
        """Return gold's tags. Beside windows, it may have spans in their place."""
        if "gold" not in batch.spans:
            return batch.columns["gold"]
        from seqeval_cli.commands.windows import tags_of_spans

        return tags_of_spans(batch, self.scheme, self.suffix)

    def emissions(self, batch: Batch) -> Sequences:
        """As the kernels take them: scaled, and in the type to compute in."""
        column, count = batch.columns["emissions"], self.model.tag_count
        values = column.values if batch.token_count else column.values.reshape(0, count)
        if values.shape[1:] != (count,):
            message = (
                f"the emissions have shape {list(values.shape[1:])} for each token, where earlier ones had {count}."
            )
            raise InputError(message, role="emissions", sequence=0)
        if batch.token_count and column.names != self.names:
            hint = f"Name the model's columns with {option('tags')}."
            raise InputError("its ClassLabel names differ from an earlier shard's.", hint, role="gold")
        dtype = self._dtype_for(values)
        try:
            with np.errstate(over="raise"):
                return Sequences(scaled(values, self.scale, dtype), batch.offsets, self.names)
        except FloatingPointError as error:
            with np.errstate(over="ignore"):
                lost = np.isinf(scaled(values, self.scale, dtype)) & np.isfinite(values)
            times = "" if self.scale == 1 else f", once multiplied by {self.scale:g}"
            message = f"some emissions are too large for {dtype}{times}."
            hint = f"Use {option('dtype', 'float64')}." if dtype == "float32" else "To forbid a tag, use -inf."
            raise error_at(batch.offsets, int(lost.any(axis=1).argmax()), "emissions", message, hint) from error

    def _dtype_for(self, values: Array) -> str:
        single = values.itemsize <= 2 or (values.dtype.kind == "f" and values.itemsize == 4)  # in either byte order
        return self.dtype or ("float32" if single else "float64")

    def working_bytes(self, batch: Batch, *, backward: bool, top_k: int = 1) -> int:
        itemsize = np.dtype(self._dtype_for(batch.columns["emissions"].values)).itemsize
        return working_bytes(batch.token_count, self.model.tag_count, itemsize, backward=backward, top_k=top_k)


def chunk_rows(batch: Batch, chunks: Spans, table: TagTable, id_column: str | None) -> Rows:
    first = batch.offsets[chunks.sequences]
    columns = {
        "sequence": batch.numbers[chunks.sequences],
        "start": chunks.starts - first,
        "end": chunks.ends - first,
        "type": np.array(table.types, str)[chunks.types],
        "text": batch.phrases(chunks.starts, chunks.ends),
        "probability": chunks.scores,
    }
    if batch.extents:
        from seqeval_cli.commands.windows import listed_in_characters

        columns |= listed_in_characters(batch, chunks)
    return Rows(batch.with_id(columns, id_column, chunks.sequences))


@dataclass(frozen=True)
class RankedSequence:
    """One of the sequences that --worst lists, with its first tokens and tags."""

    sequence: int
    loss: float  # by which it is ranked
    figures: dict[str, float]
    id: Any  # as JSON has it
    length: int
    tokens: list[str]
    gold: list[str]
    pred: list[str]

    @classmethod
    def of(
        cls,
        batch: Batch,
        index: int,
        loss: float,
        figures: dict[str, float],
        gold: Sequences | None,
        path: Sequences | None,
    ) -> "RankedSequence":
        return cls(
            sequence=int(batch.numbers[index]),
            loss=float(loss),
            figures={name: float(value) for name, value in figures.items()},
            id=plain(batch.fields["id"][index]) if "id" in batch.fields else None,
            length=int(batch.offsets[index + 1] - batch.offsets[index]),
            tokens=[] if batch.tokens is None else batch.tokens[index].values[:_SHOWN_TOKENS].fill_null("").to_pylist(),
            gold=_spelled(gold and gold.between(index, index + 1)),
            pred=_spelled(path),
        )


@dataclass(frozen=True)
class WorstSequences:
    """The `limit` sequences with the highest loss so far, worst first."""

    limit: int
    ranked: list[RankedSequence]

    def __add__(self, later: "WorstSequences") -> "WorstSequences":
        both = sorted(self.ranked + later.ranked, key=lambda one: -one.loss)
        return WorstSequences(self.limit, both[: self.limit])

    def renumbered(self, shift: int) -> "WorstSequences":
        return WorstSequences(self.limit, [replace(one, sequence=one.sequence + shift) for one in self.ranked])

    def listed(self, id_column: str | None) -> Sequence[dict[str, object]] | None:
        """Return them as the JSON's `worst` has them."""
        if not self.limit:
            return None
        key = id_column and id_key(id_column, ("sequence", "nll", "nll_per_token", "probability"))
        return [{"sequence": one.sequence, **({key: one.id} if key else {}), **one.figures} for one in self.ranked]


def worst_of(losses: Array, count: int) -> Indices:
    """Return the places of the `count` highest losses: worst first, and the earlier of equals."""
    return np.argsort(-losses, kind="stable")[:count]


def _spelled(tags: Sequences | None) -> list[str]:
    if tags is None:
        return []
    ids = tags.values[:_SHOWN_TOKENS]
    return list((ids.astype(str) if tags.names is None else np.array(tags.names, object)[ids]).tolist())


@dataclass(frozen=True)
class CrfJob(Job[Total]):
    """A job that runs a CRF's kernels over emissions."""

    crf: Crf

    def settings(self) -> dict[str, object]:
        """Return the options whose values only the loaded model tells."""
        crf, model = self.crf, self.crf.model
        weights = {"start": model.start, "end": model.end, "transitions": model.transitions}
        return {**weights, "tags": crf.names, "scale": crf.scale, "dtype": crf.dtype}

    def uses_blas(self, device: Device) -> bool:
        return kernel_name(device) == "numpy"


def joined_kernels(earlier: str, later: str) -> str:
    """Workers, or a resumed run and its predecessor, may have had different kernels."""
    return "+".join(sorted({*earlier.split("+"), *later.split("+")} - {""}))


def _first_tokens(batches: Batches, sample: Sequences) -> Array:
    """Give the emissions of the input's first tokens, however its shards cut them, if they may be probabilities."""
    rows = sample.values[:TELLING_TOKENS]
    if len(rows) == TELLING_TOKENS or (len(rows) and not 0 <= rows.min() <= rows.max() <= 1):
        return rows
    parts: list[Array] = []
    with listening(lambda _: None):  # the run itself warns
        for batch in Batches(batches.plan):
            if batch.token_count:
                parts.append(batch.columns["emissions"].values[:TELLING_TOKENS])
            if sum(map(len, parts)) >= TELLING_TOKENS:
                break
    return np.concatenate(parts) if len({part.shape[1:] for part in parts}) == 1 and parts[0].ndim == 2 else rows


class EmissionsRequest(EmissionsOptions, TagRequest[Result]):
    """The request of a command that reads emissions, and perhaps gold."""

    def inputs(self, *, needs_gold: bool) -> Inputs:
        emissions, gold = self.emissions, self.gold
        own_column = emissions.format is not None and not emissions.format.is_one_array
        if gold is None and needs_gold and not own_column:
            raise InputError(
                "holds the emissions alone.", "Give the gold tags as a second source.", file=emissions.label
            )
        columns = [Input("emissions", Kind.EMISSIONS, emissions, self.tag_names)]
        if gold is not None or own_column:
            source = gold or replace(emissions, name=None)
            columns.append(Input("gold", Kind.GOLD, source, self.tag_names, required=needs_gold or gold is not None))
        text = self.windows and bool(getattr(self, "chunks", None))
        inputs = Inputs(tuple(columns), self.reading, windows=self.windows, cuts_matter=self.cuts_matter)
        return replace(inputs, text=text, spans=self.windows and (needs_gold or gold is not None))

    @property
    def cuts_matter(self) -> bool:
        """Whether the ends of sequences could change a figure."""
        return True

    def columns_of(self, batches: Batches, likely_count: int = 1) -> tuple[int, Names]:
        """How many tags the emissions have, and their names. Empty sequences alone do not tell the number."""
        sample = batches.peek().columns["emissions"]
        label, names = str(self.emissions), sample.names
        if sample.values.ndim != 2 and sample.tokens:
            raise InputError("emissions need a row of K scores for each token.", file=label)
        count = sample.values.shape[1] if sample.values.ndim == 2 else 0
        if not sample.tokens and not count:
            count = len(names) if names else likely_count
        if names is not None and len(names) != count:
            hint = f"{option('tags')} must name every column, in the model's order."
            raise InputError(f"the emissions have {count} columns, but {len(names)} tags are named.", hint, file=label)
        if not 1 <= count <= MAX_TAGS:
            hint = f"They need a column per tag, from 1 to {MAX_TAGS:,}."
            raise InputError(f"the emissions have {count:,} columns.", hint, file=label)
        if "probabilities" not in accepted_doubts() and are_probabilities(_first_tokens(batches, sample)):
            finding = "the emissions look like probabilities: each token's are from 0 to 1, and add up to 1."
            doubt("probabilities", finding, "A CRF takes logits, so give their logarithms.", file=label)
        return count, names

    def _as_read(self, names: Names, needed_by: str) -> tuple[str, ...]:
        """Return what the emissions' columns mean, which the option `needed_by` must know."""
        if names is None:
            raise InputError(f"{option(needed_by, True)} needs the tags' names.", f"Give them with {option('tags')}.")
        return tuple("O" if name in self.read_as_outside else composed(name) for name in names)

    @cached_property
    def read_as_outside(self) -> tuple[str, ...]:
        """The tags that mean O where a path has them."""
        return self.reading.outside + self.reading.ignore_tags

    def constrained(self, model: Model, names: Names) -> Model:
        if not (self.constrain and self.scheme):
            return model
        return constrain(model, self._as_read(names, "constrain"), self.scheme, suffix=self.suffix)


class CrfRequest(CrfOptions, EmissionsRequest[Result]):
    """The request of a command that is given a model."""

    applies_mask: ClassVar[bool] = False  # whether a checkpoint's constraints hold

    @property
    def cuts_matter(self) -> bool:
        """Under a plain softmax, each token counts alone."""
        linked = self.transitions or self.start or self.end or self.constrain
        return bool(linked or any(getattr(self, name, None) for name in ("chunks", "worst", "top_k", "confidence")))

    def load_crf(self, batches: Batches, resources: Resources) -> Crf:
        stored = self._checkpoint()
        matrix, start, end, scale = self._weights(stored, resources)
        count, names = self.columns_of(batches, 1 if matrix is None or not matrix.ndim else matrix.shape[-1])
        if matrix is not None or self.constrain:
            require_memory(64 * count**2, resources.max_memory, f"A model of {count:,} tags")
        try:
            model = build_model(matrix, count, start=start, end=end, layout=self.layout, names=names)
        except InputError as error:  # the maths knows roles, and no files
            if error.role:
                error.file = str(getattr(self, error.role) or self.transitions)
            raise
        if self.applies_mask and stored and (constraints := stored.constraints(count)):
            model = allowing(model, *constraints)
        if scale <= 0:
            warn(f"A scale of {scale:g} {'reverses' if scale else 'discards'} the emissions' preferences.")
        table = tag_table(self._as_read(names, "chunks"), self.scheme, self.suffix) if self.chunks else None
        if table:
            judge_prefixes(self.scheme, table.types, str(self.emissions))
        return Crf(self.constrained(model, names), names, self.dtype, scale, table, self.scheme, self.suffix)

    def _checkpoint(self) -> "Checkpoint | None":
        if (source := self.transitions) is None or source.values is not None:
            return None
        from seqeval_cli.files.formats.checkpoints import read_checkpoint

        return read_checkpoint(source.file, source.name)

    def _weights(
        self, stored: "Checkpoint | None", resources: Resources
    ) -> tuple[Array | None, Array | None, Array | None, float]:
        """The matrix, start, end and scale. An option takes the place of what a checkpoint holds."""
        matrix, start, end, scale = None if self.transitions is None else self.transitions.values, None, None, 1.0
        if stored:
            matrix, start, end, scale = stored.matrix, stored.start, stored.end, stored.scale
        edges = _edge(self.start, start, resources), _edge(self.end, end, resources)
        return matrix, *edges, scale if self.scale is None else float(self.scale)


def _edge(source: Source | None, stored: Array | None, resources: Resources) -> Array | None:
    if source is None or source.values is not None:
        return stored if source is None else source.values
    from seqeval_cli.files.formats.arrays import open_array

    array = open_array(source.file, source.name)
    require_memory(int(np.prod(array.shape)) * array.dtype.itemsize, resources.max_memory, f"Reading {source}")
    return array.read()
