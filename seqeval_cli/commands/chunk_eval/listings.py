"""What --by, --errors and --report take from a batch beside its counts."""

from typing import Any

import numpy as np

from seqeval_cli.chunks.mistakes import KINDS, Mistakes
from seqeval_cli.errors import Trouble
from seqeval_cli.files.outputs.rows import Rows
from seqeval_cli.inputs.batch import Batch
from seqeval_cli.sequences import Array

NO_VALUE = "(null)"


def groups_of(batch: Batch, by: str | tuple[str | None, ...]) -> tuple[Array, list[str]]:
    """Each sequence's index among the values of --by, and those values as text."""
    import pyarrow as pa

    values = batch.fields["by"] if isinstance(by, str) else pa.array(by[batch.first : batch.first + len(batch)])
    if len(values) < len(batch):
        raise Trouble(f"by has {len(by)} values, but there are more sequences.")
    try:
        coded = values.cast(pa.string()).fill_null(NO_VALUE).dictionary_encode()
    except pa.ArrowException as error:
        raise Trouble(f"--by {by} holds {values.type}, which cannot name groups.") from error
    return coded.indices.to_numpy(), coded.dictionary.to_pylist()


def mistake_rows(mistakes: Mistakes, batch: Batch, id_column: str | None, source: str | None) -> Rows:
    import pyarrow as pa

    chunks, types = mistakes.chunks, pa.array(mistakes.types, pa.string())
    sequence = chunks.sequences(batch.offsets)
    origin = batch.offsets[sequence]
    columns: dict[str, Any] = {
        "sequence": batch.first + sequence,
        "start": chunks.starts - origin,
        "end": chunks.ends - origin,
        "kind": pa.array(KINDS).take(mistakes.kinds),
        "type": types.take(chunks.types),
        "text": batch.phrases(chunks.starts, chunks.ends),
    }
    faced = mistakes.opposite >= 0
    opposite = mistakes.pred[mistakes.opposite[faced]]
    spread = pa.array(np.cumsum(faced) - 1, mask=~faced)
    columns |= {
        "opposite_start": pa.array(opposite.starts - origin[faced]).take(spread),
        "opposite_end": pa.array(opposite.ends - origin[faced]).take(spread),
        "opposite_type": types.take(opposite.types).take(spread),
        "opposite_text": batch.phrases(opposite.starts, opposite.ends).take(spread),
    }
    if source is not None:
        columns = {"source": pa.repeat(source, len(chunks))} | columns
    return Rows(batch.with_id(columns, id_column, sequence))
