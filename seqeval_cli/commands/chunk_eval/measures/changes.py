"""What was fixed and what broke since the baseline."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from seqeval_cli.chunks.matching import merged
from seqeval_cli.chunks.mistakes import CHANGES
from seqeval_cli.commands.chunk_eval.listings import chosen_entries, described, listing
from seqeval_cli.commands.chunk_eval.measures import Measure
from seqeval_cli.commands.chunk_eval.options import ChunkEvalSettings
from seqeval_cli.commands.chunk_eval.results import ChunkEvalResult
from seqeval_cli.commands.chunk_eval.scored_batch import ScoredBatch
from seqeval_cli.commands.chunk_eval.uncertainty import Changes
from seqeval_cli.files.outputs.rows import Rows


@dataclass(frozen=True)
class ChangeCounts(Measure):
    """How many chunks changed in each way since the baseline. --changes lists them."""

    counts: dict[str, int] = field(default_factory=dict)

    @classmethod
    def of(cls, scored: ScoredBatch) -> Self:
        if scored.options.changes:
            scored.rows["changes"] = _listed(scored)
        return cls({change: len(which) for change, which in scored.changed.items()})

    def keys(self, result: ChunkEvalResult, options: ChunkEvalSettings) -> Mapping[str, object]:
        return {"baseline": replace(result.baseline, changes=Changes(**self.counts))} if result.baseline else {}


def _listed(scored: ScoredBatch) -> Rows:
    import pyarrow as pa

    sides, changed = [scored.exact[CHANGES[change]] for change in scored.changed], list(scored.changed.values())
    _, order = merged([side.chunks.take(which) for side, which in zip(sides, changed, strict=True)])
    sizes = [scored.frame.sizes(side.in_text(which)) for side, which in zip(sides, changed, strict=True)]
    kinds = pa.array(list(scored.changed)).take(np.repeat(np.arange(len(sides)), list(map(len, changed)))[order])

    def table_of(block: slice) -> pa.Table:
        own, places = chosen_entries(changed, order[block])
        table = pa.concat_tables(described(scored, *part) for part in zip(sides, own, strict=True)).take(places)
        return table.add_column(table.num_columns - 1, "change", kinds[block])

    return listing(scored, np.hstack(sizes)[order], table_of)
