"""--train: the strings that are chunks in the training data, and which of a batch's are among them."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from seqeval_cli.chunks.bad_offsets import Doubts
from seqeval_cli.commands.chunk_eval.options import ChunkEvalOptions
from seqeval_cli.commands.chunk_eval.reading import Sides
from seqeval_cli.devices import Device
from seqeval_cli.errors import warn
from seqeval_cli.files.formats import is_conll
from seqeval_cli.files.outputs.rows import Rows
from seqeval_cli.files.sources import Source
from seqeval_cli.inputs.align import Batches
from seqeval_cli.inputs.batch import Batch
from seqeval_cli.resources import Resources
from seqeval_cli.run.fold import fold
from seqeval_cli.run.job import Job
from seqeval_cli.sequences import Indices

if TYPE_CHECKING:
    from seqeval_cli.chunks.text import Frame, Placed

_AS_FOR_GOLD = (
    *("tags", "num_chunk_types", "suffix", "outside", "ignore_tag", "ignore_id"),
    *("offsets", "snap", "encoding"),
)


def _distinct(frame: "Frame", chunks: "Placed", role: str) -> tuple[Any, Indices]:
    """The strings as --match text compares them, with few repeats, and each chunk's index among them."""
    from seqeval_cli.chunks.match_text import known_strings
    from seqeval_cli.chunks.text import comparable

    coded = known_strings(frame, chunks, role, "--train").dictionary_encode()
    return comparable(coded.dictionary), coded.indices.to_numpy()


@dataclass(frozen=True, eq=False)
class Seen:
    """A set, since Arrow would hash all of it again for each batch."""

    strings: frozenset[str]
    digest: str  # for --resume

    def lacks(self, frame: "Frame", chunks: "Placed", role: str) -> Indices:
        """1 for each chunk that is unseen, and 0 for each that is seen."""
        strings, indices = _distinct(frame, chunks, role)
        found = map(self.strings.__contains__, strings.to_numpy(zero_copy_only=False))
        return 1 - np.fromiter(found, np.int64, len(strings))[indices]


@dataclass(frozen=True, eq=False)
class _Gathered:
    parts: list[Any] = field(default_factory=list)  # Arrow strings
    doubts: Doubts = field(default_factory=Doubts)

    def __add__(self, later: "_Gathered") -> "_Gathered":
        import pyarrow as pa

        parts = self.parts + later.parts
        # Merging only when the rest outweigh the first keeps the time and the memory linear.
        if parts and sum(map(len, parts)) > 2 * len(parts[0]):
            parts = [pa.chunked_array(parts).unique()]
        return _Gathered(parts, self.doubts + later.doubts)


@dataclass(frozen=True)
class _Gather(Job[_Gathered]):
    command = "chunk-eval"

    options: ChunkEvalOptions

    def settings(self) -> dict[str, Any]:
        return {}

    def nothing(self) -> _Gathered:
        return _Gathered()

    def result(self, total: _Gathered) -> Mapping[str, Any]:
        return {}

    def renumbered(self, total: _Gathered, shift: int) -> _Gathered:
        return replace(total, doubts=total.doubts.renumbered(shift))

    def run(self, batch: Batch, device: Device) -> tuple[_Gathered, dict[str, Rows]]:
        sides = Sides(batch, self.options)
        strings, _ = _distinct(sides.frame, sides.placed(sides.kept["gold"]), "gold")
        return _Gathered([strings], sides.frame.doubts), {}


def read_seen(options: ChunkEvalOptions, train: Source, resources: Resources) -> Seen:
    """It is read as gold is, but leniently and with all its types, and has sequences of its own."""
    own = type(options)(
        gold=train,
        train=train,
        tokens=options.train_tokens,
        text=options.train_text,
        group_by=_keys(options, train),
        scheme=options.scheme if options.num_chunk_types or options.rules.scheme in ("plain", "token") else None,
        **{name: getattr(options, name) for name in _AS_FOR_GOLD},
    )
    inputs, resources = own.inputs(train), replace(resources, resume=False)
    found = fold(_Gather(own.detached()), Batches.of(replace(inputs, columns=inputs.columns[:1]), resources), resources)
    found.doubts.judge({"gold": str(train)})
    strings = frozenset().union(*(part.to_numpy(zero_copy_only=False) for part in found.parts))
    if not strings:
        warn(f"{train} has no chunks, so --train finds every string unseen.")
    return Seen(strings, hashlib.sha256(" ".join(sorted(strings)).encode()).hexdigest())


def _keys(options: ChunkEvalOptions, train: Source) -> Sequence[str]:
    """CoNLL goes by its blank lines where it lacks the columns of --group-by, which are then for another input."""
    if not options.group_by or not is_conll(file := train.shards[0].file):
        return options.group_by
    from seqeval_cli.files.formats.conll.layout import read_layout

    layout = read_layout(file, options.read_options)
    return options.group_by if layout and layout.keys(options.group_by) else ()
