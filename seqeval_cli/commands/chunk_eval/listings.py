"""What the tables of --errors and --changes share."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from seqeval_cli.chunks.rules import Side
from seqeval_cli.commands.chunk_eval.scored_batch import ScoredBatch
from seqeval_cli.files.outputs.rows import Rows
from seqeval_cli.sequences import Indices, offsets_of

if TYPE_CHECKING:
    import pyarrow as pa

PLACE = ("start", "end", "type", "text")


def described(scored: ScoredBatch, side: Side, which: Indices, *, context: bool = True) -> "pa.Table":
    """Make a table with a row for each of these chunks, with the type by which it was judged."""
    import pyarrow as pa

    frame, chunks, judged = scored.frame, side.in_text(which), side.chunks
    columns = frame.described(replace(chunks.with_columns(type=judged.types[which]), names=judged.names))
    return pa.table(columns | ({"context": frame.context(chunks)} if context else {}))


def listing(scored: ScoredBatch, sizes: Indices, table_of: "Callable[[slice], pa.Table]") -> Rows:
    """List rows whose strings have these sizes, a few megabytes at a time.

    Long spans that overlap can cover a text thousands of times, so their strings are never all held.
    """
    from seqeval_cli.chunks.text.frame import blocks_of

    parts = (_numbered(scored, table_of(block)) for block in blocks_of(sizes // 4))
    return replace(next(parts), further=parts)


def chosen_entries(lists: Sequence[Indices], chosen: Indices) -> tuple[list[Indices], Indices]:
    """Keep the chosen entries of some lists that lie end to end. Also give the order in which they were chosen."""
    edges = offsets_of(np.array(list(map(len, lists))))
    kept = np.zeros(edges[-1], bool)
    kept[chosen] = True
    return [own[marks] for own, marks in zip(lists, np.split(kept, edges[1:-1]), strict=True)], offsets_of(kept)[chosen]


def _numbered(scored: ScoredBatch, table: "pa.Table") -> Rows:
    """Number the sequences in the whole input, and lead the rows with their ids and their source."""
    import pyarrow as pa

    batch, sequences = scored.batch, table["sequence"].to_numpy()
    columns = {name: table[name].combine_chunks() for name in table.column_names} | {
        "sequence": batch.numbers[sequences]
    }
    if scored.source is not None:
        columns = {"source": pa.repeat(scored.source, len(sequences))} | columns
    return Rows(batch.with_id(columns, scored.options.id, sequences))
