"""What --by and the listings take from a batch beside its counts."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from seqeval_cli.chunks.diagnosis.mistakes import CHANGES, KINDS, Mistakes
from seqeval_cli.chunks.from_tags import merged
from seqeval_cli.chunks.sides import Side
from seqeval_cli.commands.chunk_eval.reading import Sides
from seqeval_cli.commands.chunk_eval.results import SEPARATOR
from seqeval_cli.errors import InputError
from seqeval_cli.files.outputs.rows import Rows
from seqeval_cli.inputs.batch import Batch
from seqeval_cli.sequences import Array, Indices

NO_VALUE = "(null)"


def groups_of(batch: Batch, by: str | tuple[str | None, ...]) -> tuple[Array, list[str]]:
    """Each sequence's index among the values of --by, and those values as text."""
    values = batch.fields["by"] if isinstance(by, str) else pa.array(by[batch.first : batch.first + len(batch)])
    if len(values) < len(batch):
        raise InputError(f"by has {len(by)} values, but there are more sequences.")
    try:
        coded = values.cast(pa.string()).fill_null(NO_VALUE).dictionary_encode()
    except pa.ArrowException as error:
        raise InputError(f"--by {by} holds {values.type}, which cannot name groups.") from error
    return coded.indices.to_numpy(), coded.dictionary.to_pylist()


def _described(sides: Sides, side: Side, which: Indices, *, context: bool) -> Any:
    """A table with a row for each of these chunks. Positions count within the sequence."""
    frame, chunks = sides.frame, sides.placed(side, which)
    origin, nowhere = frame.offsets[chunks.sequences], pa.nulls(len(which), pa.int64())
    columns = {
        "sequence": chunks.sequences,
        "start": nowhere if chunks.starts is None else chunks.starts - origin,
        "end": nowhere if chunks.ends is None else chunks.ends - origin,
        "type": pa.array(side.types, pa.string()).take(side.chunks.types[which]),
        "text": frame.strings(chunks),
    }
    return pa.table(columns | ({"context": frame.context(chunks)} if context else {}))


def mistake_columns(sides: Sides, judged: Mapping[str, Side], mistakes: Mistakes, *, whole: bool) -> dict[str, Any]:
    """The columns of --errors, or unless `whole` only its first six."""
    gold, pred = judged["gold"], judged["pred"]
    parts = (gold, mistakes.of_gold), (pred, mistakes.of_pred)
    own = pa.concat_tables(_described(sides, *part, context=whole) for part in parts).take(mistakes.order)
    columns = {name: own[name].combine_chunks() for name in ("sequence", "start", "end")}
    columns["kind"] = pa.array(KINDS).take(mistakes.kinds)
    columns |= {name: own[name].combine_chunks() for name in ("type", "text")}
    if whole:
        faced = mistakes.opposite >= 0
        opposite = _described(sides, pred, mistakes.opposite[faced], context=False)
        opposite = opposite.take(pa.array(np.cumsum(faced) - 1, mask=~faced))
        columns |= {f"opposite_{name}": opposite[name].combine_chunks() for name in ("start", "end", "type", "text")}
        columns["context"] = own["context"].combine_chunks()
    return columns


def change_columns(sides: Sides, changed: Mapping[str, Indices]) -> dict[str, Any]:
    parts = [(sides.exact[CHANGES[change]], which) for change, which in changed.items()]
    _, order = merged([side.chunks[which] for side, which in parts])
    own = pa.concat_tables(_described(sides, *part, context=True) for part in parts).take(order)
    kinds = np.repeat(np.arange(len(parts)), [len(which) for _, which in parts])[order]
    columns = {name: own[name].combine_chunks() for name in ("sequence", "start", "end", "type", "text")}
    return columns | {"change": pa.array(list(changed)).take(kinds), "context": own["context"].combine_chunks()}


def listing(columns: dict[str, Any], batch: Batch, id_column: str | None, source: str | None) -> Rows:
    """With the sequences numbered in the whole input, and led by their ids and their source."""
    sequences = columns["sequence"].to_numpy()
    columns = columns | {"sequence": batch.first + sequences}
    if source is not None:
        columns = {"source": pa.repeat(source, len(sequences))} | columns
    return Rows(batch.with_id(columns, id_column, sequences))


def mistake_counts(columns: Mapping[str, Any]) -> dict[str, int]:
    """How often each text, type and kind occurs among these rows of --errors."""
    import pyarrow.compute as pc

    if columns["text"].null_count:
        hint = "Add a column of text or of tokens."
        raise InputError("--top-errors needs each chunk's string, and one is unknown.", hint, role="gold")
    found = pc.binary_join_element_wise(columns["text"], columns["type"], columns["kind"], SEPARATOR).value_counts()
    keys, counts = (found.field(name).to_numpy(zero_copy_only=False).tolist() for name in ("values", "counts"))
    return dict(zip(keys, counts, strict=True))
