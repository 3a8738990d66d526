"""--train: the strings that are chunks in the training data, and which of a batch's are among them."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from seqeval_cli.chunks.bad_offsets import Doubts
from seqeval_cli.commands.chunk_eval.options import ChunkEvalOptions
from seqeval_cli.commands.chunk_eval.reading import Sides
from seqeval_cli.devices import Device
from seqeval_cli.errors import warn
from seqeval_cli.files.outputs.rows import Rows
from seqeval_cli.files.sources import Source
from seqeval_cli.inputs.align import Batches
from seqeval_cli.inputs.batch import Batch
from seqeval_cli.resources import Resources
from seqeval_cli.run.fold import fold
from seqeval_cli.run.job import Job
from seqeval_cli.sequences import Array

if TYPE_CHECKING:
    from seqeval_cli.chunks.text import Frame, Placed

_AS_FOR_GOLD = (
    *("tags", "num_chunk_types", "suffix", "outside", "ignore_tag", "ignore_id"),
    *("offsets", "snap", "encoding", "group_by"),
)


def _comparable(frame: "Frame", chunks: "Placed", role: str) -> Any:
    from seqeval_cli.chunks.match_text import known_strings
    from seqeval_cli.chunks.text import comparable

    return comparable(known_strings(frame, chunks, role, "--train"))


@dataclass(frozen=True, eq=False)
class Seen:
    """Strings as --match text compares them. It is the total of reading --train, and is never stored."""

    parts: list[Any] = field(default_factory=list)  # Arrow strings, each distinct within its part
    doubts: Doubts = field(default_factory=Doubts)

    def __add__(self, later: "Seen") -> "Seen":
        seen = Seen(self.parts + later.parts, self.doubts + later.doubts)
        # Merging only when the rest outweigh the first keeps the time and the memory linear.
        return seen.merged() if seen.parts and sum(map(len, seen.parts)) > 2 * len(seen.parts[0]) else seen

    def merged(self) -> "Seen":
        import pyarrow as pa

        return replace(self, parts=[pa.chunked_array(self.parts).unique()])

    @property
    def digest(self) -> str:
        (strings,) = self.parts
        return hashlib.sha256(" ".join(strings.sort().to_pylist()).encode()).hexdigest()

    def lacks(self, frame: "Frame", sides: Mapping[str, "Placed"]) -> list[Array]:
        """For each side, 1 for a chunk that is unseen and 0 for one that is seen."""
        import pyarrow as pa
        import pyarrow.compute as pc

        each = [_comparable(frame, chunks, role) for role, chunks in sides.items()]
        seen = pc.is_in(pa.concat_arrays(each), self.parts[0]).to_numpy(zero_copy_only=False)
        return np.split((~seen).astype(np.int64), np.cumsum([len(one) for one in each[:-1]]))


@dataclass(frozen=True)
class _Gather(Job[Seen]):
    command = "chunk-eval"

    options: ChunkEvalOptions

    def settings(self) -> dict[str, Any]:
        return {}

    def nothing(self) -> Seen:
        return Seen()

    def result(self, total: Seen) -> Mapping[str, Any]:
        return {}

    def renumbered(self, total: Seen, shift: int) -> Seen:
        return replace(total, doubts=total.doubts.renumbered(shift))

    def run(self, batch: Batch, device: Device) -> tuple[Seen, dict[str, Rows]]:
        sides = Sides(batch, self.options)
        strings = _comparable(sides.frame, sides.placed(sides.kept["gold"]), "gold")
        return Seen([strings.unique()], sides.frame.doubts), {}


def read_seen(options: ChunkEvalOptions, train: Source, resources: Resources) -> Seen:
    """It is read as gold is, but leniently and with all its types, and has sequences of its own."""
    own = type(options)(
        gold=train,
        train=train,
        tokens=options.train_tokens,
        text=options.train_text,
        scheme=options.scheme if options.num_chunk_types or options.rules.scheme in ("plain", "token") else None,
        **{name: getattr(options, name) for name in _AS_FOR_GOLD},
    )
    inputs, resources = own.inputs(train), replace(resources, resume=False)
    seen = fold(_Gather(own.detached()), Batches.of(replace(inputs, columns=inputs.columns[:1]), resources), resources)
    seen.doubts.judge({"gold": str(train)})
    if not any(map(len, seen.parts)):
        warn(f"{train} has no chunks, so --train finds every string unseen.")
    return seen.merged()
