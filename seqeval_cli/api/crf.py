"""seqeval_cli.crf_score, seqeval_cli.crf_decode and seqeval_cli.crf_fit"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from seqeval_cli.api import InMemory, fields_from, printable, public, records_of, rows_of
from seqeval_cli.api.crf_short_cuts import plain_decoding, plain_score
from seqeval_cli.api.values import Values, array_source, is_archive, token_source
from seqeval_cli.commands.crf_decode import DecodeRequest, DecodeResult, Decoding
from seqeval_cli.commands.crf_fit import FitRequest, FitResult
from seqeval_cli.commands.crf_score import Scored, ScoreRequest, ScoreResult
from seqeval_cli.files.outputs.targets import Collected
from seqeval_cli.files.sources import Source
from seqeval_cli.options.common import Target
from seqeval_cli.sequences import Array


@public(ScoreRequest, plain_score)
def crf_score(emissions: Values, gold: Values, **keywords: Values) -> Scored:
    """How likely a linear-chain CRF finds the gold tags, as `seqeval-cli crf-score` gives it.

    `transitions` of None is a plain softmax. `log_likelihood` and `nll` are totals; each sequence's are in `columns`.

    >>> result = crf_score([[[0.0, 0.0], [0.0, 0.0]]], [[0, 1]], transitions=None, marginals=True)
    >>> round(result.nll, 4), result.marginals[0].tolist()
    (1.3863, [[0.5, 0.5], [0.5, 0.5]])
    """
    own, output = _sources(emissions, gold, keywords) | _model(keywords), InMemory("output")
    request = ScoreRequest(**fields_from(ScoreRequest, keywords, **own, output=output))
    result = request.run()
    columns = _columns(output.rows)
    scored = Scored(
        **_fields(result),
        columns=columns,
        length=columns["length"],
        log_partition=columns["log_partition"],
        marginals=_per_token(request.marginals, request.emissions),
        grad_emissions=_per_token(request.grad_emissions, request.emissions),
        chunks=records_of(request.chunks),
    )
    return printable(scored, request)


@public(DecodeRequest, plain_decoding)
def crf_decode(emissions: Values, gold: Values = None, **keywords: Values) -> Decoding:
    """The best tag sequences under a linear-chain CRF, as `seqeval-cli crf-decode` gives them.

    `transitions` of None is a plain softmax. `score` is the total; each path's is in `columns`.

    >>> logits = [[[0.0, 1.0, 2.0], [0.0, 0.0, 3.0]]]
    >>> crf_decode(logits, transitions=None, tags="O,B-PER,I-PER", constrain=True, scheme="IOB2").pred
    [['B-PER', 'I-PER']]
    """
    own, output = _sources(emissions, gold, keywords) | _model(keywords), InMemory("output")
    request = DecodeRequest(**fields_from(DecodeRequest, keywords, **own, output=output))
    result = request.run()
    columns = _columns(output.rows)
    decoding = Decoding(
        **columns | _fields(result),
        columns=columns,
        marginals=_per_token(request.marginals, request.emissions),
        chunks=records_of(request.chunks),
    )
    return printable(decoding, request)


@public(FitRequest)
def crf_fit(emissions: Values, gold: Values, **keywords: Values) -> FitResult:
    """The CRF under which the gold tags are most likely, as `seqeval-cli crf-fit` finds it.

    The result's `transitions` is [K+2, K]. Give the result itself as another function's `transitions`, and it brings
    its `scale`.

    >>> scores, gold = [[[0.0, 0.0]] * 3] * 4, [[0, 1, 0]] * 4
    >>> crf_decode(scores[:1], transitions=crf_fit(scores, gold)).pred
    [[0, 1, 0]]
    """
    own = _sources(emissions, gold, keywords)
    request = FitRequest(**fields_from(FitRequest, keywords, **own, output=InMemory("output")))
    return printable(request.run(), request)


def _model(keywords: Mapping[str, Values]) -> dict[str, object]:
    transitions, scale = keywords["transitions"], keywords.get("scale")
    if isinstance(transitions, FitResult):
        scale = transitions.scale if scale is None else scale
        transitions = transitions.transitions
    softmax = transitions is None or (isinstance(transitions, str) and transitions.lower() == "none")
    return {"transitions": None if softmax else array_source("transitions", transitions), "scale": scale}


def _sources(emissions: Values, gold: Values, keywords: Mapping[str, Values]) -> dict[str, object]:
    flat = keywords.get("lod") is not None
    if keywords.get("windows") and is_archive(emissions):
        from seqeval_cli.api.chunk_values import chunk_sources
        from seqeval_cli.api.windows import archive_sources

        found = archive_sources({"emissions": emissions, "gold": gold})
        if gold is not None and "gold" not in found:
            found |= chunk_sources({"gold": gold}, keywords={})
        return {"gold": None, **found}
    scores = token_source("emissions", emissions, flat=flat, scores=True)
    if not isinstance(scores.values, np.ndarray) and scores.values.values.ndim == 1 and scores.values.tokens:
        scores = array_source("emissions", emissions)  # whole numbers, a row for each token
    return {"emissions": scores, "gold": None if gold is None else token_source("gold", gold, flat=flat)}


def _fields(result: ScoreResult | DecodeResult) -> dict[str, Any]:
    return {**vars(result), "rows": None if result.rows is None else list(result.rows)}


def _columns(rows: Collected) -> dict[str, Any]:
    """A number for each row makes an array, and a value for each token a list of lists."""
    numbers = {name for name, values in rows.batches[0].columns.items() if isinstance(values, np.ndarray)}
    return {name: np.array(values) if name in numbers else values for name, values in rows.columns().items()}


def _per_token(target: Target | None, emissions: Source) -> Array | list[Array] | None:
    """Flat or padded as the emissions' array was; for a list of sequences, a list of arrays."""
    if (rows := rows_of(target)) is None:
        return None
    if isinstance(emissions.values, np.ndarray) and not emissions.beside:
        whole = np.concatenate([batch.array() for batch in rows.batches])
        return whole.swapaxes(0, 1) if rows.batches[0].steps_first else whole
    found = (batch.columns[batch.primary or ""] for batch in rows.batches)
    return [part for one in found for part in np.split(one.values, one.offsets[1:-1])]
