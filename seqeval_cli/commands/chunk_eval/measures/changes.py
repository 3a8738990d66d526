"""What was fixed and what broke since the baseline."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Self

import numpy as np

from seqeval_cli.chunks.matching import merged
from seqeval_cli.chunks.mistakes import CHANGES
from seqeval_cli.commands.chunk_eval.listings import described, listing
from seqeval_cli.commands.chunk_eval.measures import Measure
from seqeval_cli.commands.chunk_eval.options import ChunkEvalSettings
from seqeval_cli.commands.chunk_eval.results import Changes, ChunkEvalResult
from seqeval_cli.commands.chunk_eval.scored_batch import ScoredBatch

if TYPE_CHECKING:
    import pyarrow as pa


@dataclass(frozen=True)
class ChangeCounts(Measure):
    """How many chunks changed in each way since the baseline. --changes lists them."""

    counts: dict[str, int] = field(default_factory=dict)

    @classmethod
    def of(cls, scored: ScoredBatch) -> Self:
        if scored.options.changes:
            scored.rows["changes"] = listing(scored, _change_table(scored))
        return cls({change: len(which) for change, which in scored.changed.items()})

    def keys(self, result: ChunkEvalResult, options: ChunkEvalSettings) -> Mapping[str, object]:
        return {"baseline": replace(result.baseline, changes=Changes(**self.counts))} if result.baseline else {}


def _change_table(scored: ScoredBatch) -> "pa.Table":
    import pyarrow as pa

    parts = [(scored.exact[CHANGES[change]], which) for change, which in scored.changed.items()]
    _, order = merged([side.chunks.take(which) for side, which in parts])
    table = pa.concat_tables(described(scored, *part) for part in parts).take(order)
    kinds = np.repeat(np.arange(len(parts)), [len(which) for _, which in parts])[order]
    return table.add_column(table.num_columns - 1, "change", pa.array(list(scored.changed)).take(kinds))
