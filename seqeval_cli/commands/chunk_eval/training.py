"""Read the strings that are chunks in the data of --train."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from seqeval_cli.chunks.doubts.offsets import SuspiciousOffsets
from seqeval_cli.chunks.schemes import judge_prefixes
from seqeval_cli.commands.chunk_eval.options import ChunkEvalSettings
from seqeval_cli.commands.chunk_eval.scored_batch import ScoredBatch
from seqeval_cli.devices import Device
from seqeval_cli.errors import option, warn
from seqeval_cli.files.outputs.rows import Rows
from seqeval_cli.files.sources import Source
from seqeval_cli.inputs.align import Batches
from seqeval_cli.inputs.batch import Batch
from seqeval_cli.records import Sum
from seqeval_cli.resources import Resources
from seqeval_cli.run.fold import fold
from seqeval_cli.run.job import Job

if TYPE_CHECKING:
    import pyarrow as pa

_AS_FOR_GOLD = (
    *("tags", "num_chunk_types", "suffix", "outside", "ignore_tag", "ignore_id"),
    *("offsets", "snap", "key", "type_first", "parse", "ignore_case", "encoding"),
)


@dataclass(frozen=True, eq=False)
class Seen:
    """The strings of the training data, as `Frame.keys` gives them."""

    strings: frozenset[str]
    digest: str  # for --resume


@dataclass(frozen=True, eq=False)
class _Gathered(Sum):
    parts: "list[pa.Array]" = field(default_factory=list)
    suspicions: SuspiciousOffsets = field(default_factory=SuspiciousOffsets)
    types: frozenset[str] = frozenset()

    def __add__(self, later: "_Gathered") -> "_Gathered":
        import pyarrow as pa

        parts = self.parts + later.parts
        # Merging only when the rest outweigh the first keeps the time and the memory linear.
        if parts and sum(map(len, parts)) > 2 * len(parts[0]):
            parts = [pa.chunked_array(parts).unique()]
        return _Gathered(parts, self.suspicions + later.suspicions, self.types | later.types)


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
        scored = ScoredBatch(batch, self.options)
        keys = scored.frame.keys(scored.kept["gold"].in_text(), "gold", option("train"))
        return _Gathered([keys.unique()], scored.frame.suspicions, scored.kept["gold"].seen), {}


def read_seen(options: ChunkEvalSettings, train: Source, resources: Resources) -> Seen:
    """Read the training data as gold is read, but leniently and with all its types."""
    own = type(options)(
        gold=train,
        tokens=options.train_tokens,
        text=options.train_text or options.text_column,
        group_by=options.group_by,
        scheme=options.scheme if options.num_chunk_types or options.rules.scheme in ("plain", "token") else None,
        **{name: getattr(options, name) for name in _AS_FOR_GOLD},
    )
    inputs, resources = own.inputs(train), replace(resources, resume=False)
    inputs = replace(inputs, columns=inputs.columns[:1], tokens=True, optional_keys=True)
    found = fold(_Gather(own.detached()), Batches.of(inputs, resources), resources)
    found.suspicions.judge({"gold": str(train)})
    judge_prefixes(own.scheme, found.types, str(train))
    strings = frozenset().union(*(part.to_numpy(zero_copy_only=False) for part in found.parts))
    if not strings:
        warn(f"{train} has no chunks, so {option('train')} finds every string unseen.")
    return Seen(strings, hashlib.sha256(" ".join(sorted(strings)).encode()).hexdigest())
