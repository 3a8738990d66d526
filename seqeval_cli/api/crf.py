"""What crf_score and crf_decode share: their request, and their outputs as arrays and lists."""

from dataclasses import field
from typing import Any

import numpy as np

from seqeval_cli.api.values import Values, array_source, optional_array, token_source
from seqeval_cli.files.outputs.targets import Collected
from seqeval_cli.files.sources import Source
from seqeval_cli.records import HIDDEN
from seqeval_cli.sequences import Array


def column() -> Any:
    """A field that is an output column, and no JSON key."""
    return field(default=None, metadata=HIDDEN, repr=False, compare=False)


def sources(
    emissions: Values, gold: Values, transitions: Values, start: Values, end: Values, *, flat: bool
) -> tuple[Source, Source | None, Source | None, Source | None, Source | None]:
    softmax = transitions is None or (isinstance(transitions, str) and transitions.lower() == "none")
    scores = token_source("emissions", emissions, flat=flat, scores=True)
    if not isinstance(scores.values, np.ndarray) and scores.values.values.ndim == 1 and scores.values.tokens:
        scores = array_source("emissions", emissions)  # whole numbers, a row for each token
    return (
        scores,
        None if gold is None else token_source("gold", gold, flat=flat),
        None if softmax else array_source("transitions", transitions),
        optional_array("start", start),
        optional_array("end", end),
    )


def columns_of(rows: Collected) -> dict[str, Any]:
    """A number for each row makes an array, and a value for each token a list of lists."""
    numbers = {name for name, values in rows.batches[0].columns.items() if isinstance(values, np.ndarray)}
    return {name: np.array(values) if name in numbers else values for name, values in rows.columns().items()}


def per_token(rows: Collected | None, emissions: Source) -> Array | list[Array] | None:
    """Flat or padded as the emissions' array was; for a list of sequences, a list of arrays."""
    if rows is None:
        return None
    if isinstance(emissions.values, np.ndarray):
        return np.concatenate([batch.array() for batch in rows.batches])
    found = (batch.columns[batch.primary or ""] for batch in rows.batches)
    return [part for one in found for part in np.split(one.values, one.offsets[1:-1])]
