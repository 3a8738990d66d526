"""The measures that list nothing: absent strings, scores by slice, and calibration. It also reads --train."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Self

import numpy as np

from seqeval_cli.chunks.counts import LENGTHS, Counts, Scores, Sum, ratio
from seqeval_cli.chunks.matching import equal, tally
from seqeval_cli.chunks.suspicious_offsets import SuspiciousOffsets
from seqeval_cli.commands.chunk_eval.evaluation import Evaluation, Measure, Tally, scores_of
from seqeval_cli.commands.chunk_eval.options import ChunkEvalSettings
from seqeval_cli.commands.chunk_eval.results import Bin, Calibration, ChunkEvalResult, CurvePoint, Slices
from seqeval_cli.devices import Device
from seqeval_cli.errors import InputError, option, warn
from seqeval_cli.files.outputs.rows import Rows
from seqeval_cli.files.sources import Source
from seqeval_cli.inputs.align import Batches
from seqeval_cli.inputs.batch import Batch
from seqeval_cli.resources import Resources
from seqeval_cli.run.fold import fold
from seqeval_cli.run.job import Job
from seqeval_cli.sequences import Array, owners

if TYPE_CHECKING:
    import pyarrow as pa


FAMILIARITY = ("seen", "unseen")
_THRESHOLDS = np.arange(100) / 100
_BINS = 10
_AS_FOR_GOLD = (
    *("tags", "num_chunk_types", "suffix", "outside", "ignore_tag", "ignore_id"),
    *("offsets", "snap", "encoding"),
)


class Absent(Tally):
    """How many predicted strings are nowhere in their text, where that is known."""

    needs_strings = True

    @staticmethod
    def wanted(options: ChunkEvalSettings) -> bool:
        return options.rules.by_strings

    @staticmethod
    def count(evaluation: Evaluation) -> Mapping[str, Array]:
        frame, pred = evaluation.frame, evaluation.matchable["pred"].in_text()
        absent = np.bincount(pred.sequences[frame.absent(pred)], minlength=len(evaluation.batch))
        return {"absent": absent} if frame.has_text else {}

    @staticmethod
    def figures(sums: Mapping[str, int]) -> Mapping[str, object]:
        return sums


@dataclass(frozen=True)
class ByLength(Measure):
    """The counts of exact matches, with a chunk's length in place of its type."""

    counts: Counts = field(default_factory=Counts)

    @staticmethod
    def wanted(options: ChunkEvalSettings) -> bool:
        return options.by_length

    @classmethod
    def of(cls, evaluation: Evaluation) -> Self:
        lengths = map(evaluation.frame.lengths, evaluation.exact_in_text.values())
        return cls(_sliced(evaluation, LENGTHS, *(np.minimum(own, len(LENGTHS)) - 1 for own in lengths)))

    def keys(self, result: ChunkEvalResult, options: ChunkEvalSettings) -> Mapping[str, object]:
        return {"slices": replace(result.slices or Slices(), length=_slice_scores(LENGTHS, self.counts))}


@dataclass(frozen=True)
class ByFamiliarity(Measure):
    """The counts of exact matches, by whether a chunk's string is a chunk in the training data."""

    needs_strings = True

    counts: Counts = field(default_factory=Counts)

    @staticmethod
    def wanted(options: ChunkEvalSettings) -> bool:
        return options.train is not None

    @classmethod
    def of(cls, evaluation: Evaluation) -> Self:
        def unseen(role: str) -> Array:
            # A set, since Arrow would hash all the training data again for each batch.
            keys = evaluation.frame.keys(evaluation.exact_in_text[role], role, option("train")).dictionary_encode()
            seen = map(evaluation.trained.__contains__, keys.dictionary.to_numpy(zero_copy_only=False))
            return np.where(np.fromiter(seen, bool, len(keys.dictionary))[keys.indices.to_numpy()], 0, 1)

        return cls(_sliced(evaluation, FAMILIARITY, unseen("gold"), unseen("pred")))

    def keys(self, result: ChunkEvalResult, options: ChunkEvalSettings) -> Mapping[str, object]:
        return {"slices": replace(result.slices or Slices(), train=_slice_scores(FAMILIARITY, self.counts))}


def _sliced(evaluation: Evaluation, names: Sequence[str], gold: Array, pred: Array) -> Counts:
    """Count by slice, given each chunk's index into `names`."""

    def by_name(slices: Array, worth: int = 1) -> dict[str, int]:
        return {names[number]: worth * count for number, count in tally(slices, len(names)).items()}

    return Counts(gold=by_name(gold), pred=by_name(pred), halves=by_name(gold[evaluation.right], worth=2))


def _slice_scores(names: Sequence[str], counts: Counts) -> dict[str, Scores]:
    sides = counts.gold, counts.pred, counts.halves
    return {name: Scores.of(*(side.get(name, 0) for side in sides)) for name in names}


@dataclass(frozen=True, eq=False)
class ByScore(Measure):
    """The predicted chunks by the highest threshold that they reach, which shows how far scores are probabilities."""

    gold: int = 0
    levels: Array | None = None  # [chunks, the sum of their scores, right chunks; thresholds]

    @staticmethod
    def wanted(options: ChunkEvalSettings) -> bool:
        return options.calibration

    @classmethod
    def of(cls, evaluation: Evaluation) -> Self:
        sides, needed_by = evaluation.unthresholded, option("calibration", True)
        gold, pred, scores = sides["gold"].chunks, sides["pred"].chunks, scores_of(sides["pred"], "pred", needed_by)
        lists = evaluation.batch.spans.get("pred")  # as written, since of equal spans only the highest score is left
        if lists and (written := lists.spans.scores) is not None and (outside := (written < 0) | (written > 1)).any():
            message = f"A span has the score {written[outside][0]}, and {needed_by} takes probabilities from 0 to 1."
            raise InputError(message, role="pred", sequence=int(owners(lists.offsets, np.flatnonzero(outside))[0]))
        levels, size = _THRESHOLDS.searchsorted(scores, side="right") - 1, len(_THRESHOLDS)
        counted = (levels, None), (levels, scores), (levels[equal(gold, pred).pred], None)
        return cls(len(gold), np.array([np.bincount(own, weights, size) for own, weights in counted], np.float64))

    def keys(self, result: ChunkEvalResult, options: ChunkEvalSettings) -> Mapping[str, object]:
        if self.levels is None:
            return {}
        rows = self.levels.reshape(3, _BINS, -1).sum(axis=2).T.tolist()
        bins = [
            Bin(int(size), total / size, right / size) if size else Bin(0, None, None) for size, total, right in rows
        ]
        ece = sum(abs(total - right) for _, total, right in rows) / max(1, int(self.levels[0].sum()))
        kept, _, correct = self.levels[:, ::-1].cumsum(axis=1)[:, ::-1].astype(np.int64).tolist()
        curve = [
            CurvePoint(threshold, ratio(right, pred), ratio(right, self.gold), ratio(2 * right, self.gold + pred))
            for threshold, pred, right in zip(_THRESHOLDS.tolist(), kept, correct, strict=True)
        ]
        return {"calibration": Calibration(bins, ece, curve, max(curve, key=lambda point: point.f1))}


@dataclass(frozen=True, eq=False)
class Seen:
    """The strings of the training data, as `Frame.keys` gives them."""

    strings: frozenset[str]
    digest: str  # for --resume


@dataclass(frozen=True, eq=False)
class _Gathered(Sum):
    parts: "list[pa.Array]" = field(default_factory=list)
    suspicions: SuspiciousOffsets = field(default_factory=SuspiciousOffsets)

    def __add__(self, later: "_Gathered") -> "_Gathered":
        import pyarrow as pa

        parts = self.parts + later.parts
        # Merging only when the rest outweigh the first keeps the time and the memory linear.
        if parts and sum(map(len, parts)) > 2 * len(parts[0]):
            parts = [pa.chunked_array(parts).unique()]
        return _Gathered(parts, self.suspicions + later.suspicions)


@dataclass(frozen=True)
class _Gather(Job[_Gathered]):
    command = "chunk-eval"

    options: ChunkEvalSettings

    def settings(self) -> dict[str, object]:
        return {}

    def nothing(self) -> _Gathered:
        return _Gathered()

    def result(self, total: _Gathered) -> Mapping[str, object]:
        return {}

    def renumbered(self, total: _Gathered, shift: int) -> _Gathered:
        return total.renumbered(shift)

    def run(self, batch: Batch, device: Device) -> tuple[_Gathered, dict[str, Rows]]:
        evaluation = Evaluation(batch, self.options)
        keys = evaluation.frame.keys(evaluation.kept["gold"].in_text(), "gold", option("train"))
        return _Gathered([keys.unique()], evaluation.frame.suspicions), {}


def read_seen(options: ChunkEvalSettings, train: Source, resources: Resources) -> Seen:
    """Read the training data as gold is read, but leniently and with all its types."""
    own = type(options)(
        gold=train,
        tokens=options.train_tokens,
        text=options.train_text,
        group_by=options.group_by,
        scheme=options.scheme if options.num_chunk_types or options.rules.scheme in ("plain", "token") else None,
        **{name: getattr(options, name) for name in _AS_FOR_GOLD},
    )
    inputs, resources = own.inputs(train), replace(resources, resume=False)
    inputs = replace(inputs, columns=inputs.columns[:1], tokens=True, optional_keys=True)
    found = fold(_Gather(own.detached()), Batches.of(inputs, resources), resources)
    found.suspicions.judge({"gold": str(train)})
    strings = frozenset().union(*(part.to_numpy(zero_copy_only=False) for part in found.parts))
    if not strings:
        warn(f"{train} has no chunks, so {option('train')} finds every string unseen.")
    return Seen(strings, hashlib.sha256(" ".join(sorted(strings)).encode()).hexdigest())
