"""seqeval_cli.crf_score, seqeval_cli.crf_decode and seqeval_cli.crf_fit"""

from __future__ import annotations

import gc
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import chain
from typing import Any

import numpy as np

from seqeval_cli.api import InMemory, fields_from, printable, public, records_of, rows_of
from seqeval_cli.api.crf_short_cuts import plain_decoding, plain_score
from seqeval_cli.api.values import Values, archive_sources, array_source, is_archive, token_source
from seqeval_cli.commands.crf_decode import DecodeRequest, DecodeResult, Decoding
from seqeval_cli.commands.crf_fit import FitRequest, FitResult
from seqeval_cli.commands.crf_score import Scored, ScoreRequest, ScoreResult
from seqeval_cli.files.outputs.rows import Rows
from seqeval_cli.files.outputs.targets import Collected, python_values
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
    own, output = _inputs_and_outputs(emissions, gold, keywords), InMemory("output")
    request = ScoreRequest(**fields_from(ScoreRequest, keywords, **own, output=output))
    result = request.run()
    columns = _columns(output.rows)
    scored = Scored(
        **_fields(result),
        columns=columns,
        length=columns["length"],
        log_partition=columns["log_partition"],
        marginals=_per_token(request.marginals),
        grad_emissions=_per_token(request.grad_emissions),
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
    own, output = _inputs_and_outputs(emissions, gold, keywords), InMemory("output")
    request = DecodeRequest(**fields_from(DecodeRequest, keywords, **own, output=output))
    result = request.run()
    columns = _columns(output.rows)
    decoding = Decoding(
        **columns | _fields(result),
        columns=columns,
        marginals=_per_token(request.marginals),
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


def _inputs_and_outputs(emissions: Values, gold: Values, keywords: Mapping[str, Values]) -> dict[str, object]:
    sources = _sources(emissions, gold, keywords)
    asked = (name for name in ("marginals", "grad_emissions") if keywords.get(name))
    return {
        **sources,
        **_model(keywords),
        **{name: InMemory(name, rows=_PerToken(sources["emissions"])) for name in asked},
    }


def _model(keywords: Mapping[str, Values]) -> dict[str, object]:
    transitions, scale = keywords["transitions"], keywords.get("scale")
    if isinstance(transitions, FitResult):
        scale = transitions.scale if scale is None else scale
        transitions = transitions.transitions
    softmax = transitions is None or (isinstance(transitions, str) and transitions.lower() == "none")
    return {"transitions": None if softmax else array_source("transitions", transitions), "scale": scale}


def _sources(emissions: Values, gold: Values, keywords: Mapping[str, Values]) -> dict[str, Any]:
    flat = keywords.get("lod") is not None
    if keywords.get("windows") and is_archive(emissions):
        from seqeval_cli.api.chunk_values import chunk_sources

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
    """Make each column an array, or a list of lists if it has a value for each token."""
    columns: dict[str, Any] = {}
    for name, first in rows.batches[0].columns.items():
        parts = [batch.columns[name] for batch in rows.batches]
        if isinstance(first, np.ndarray):
            columns[name] = np.concatenate(parts, dtype=np.result_type(first, np.int64))
        else:
            with _collector_paused():
                columns[name] = list(chain.from_iterable(map(python_values, parts)))
    return columns


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Keep the garbage collector from walking the lists made so far again and again, which doubles their cost."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


class _PerToken(Collected):
    """Keeps K numbers for each token, laid out as the emissions are: one array, flat or padded, or a list of arrays."""

    def __init__(self, emissions: Source) -> None:
        super().__init__()
        is_array = isinstance(emissions.values, np.ndarray) and not emissions.beside
        self._shape = emissions.values.shape if is_array else None
        self._whole: Array | None = None
        self._filled, self._steps_first = 0, False

    def write(self, rows: Rows) -> None:
        if self._shape is None:
            super().write(rows)
            return
        # Copied at once, a batch is still in the cache, and its memory serves the next.
        part, self._steps_first = rows.array(), rows.steps_first
        if self._whole is None:
            self._whole = np.empty((self._shape[rows.steps_first], *part.shape[1:]), part.dtype)
        self._whole[self._filled : self._filled + len(part)] = part
        self._filled += len(part)

    def values(self) -> Array | list[Array]:
        if self._whole is not None:
            assert self._filled == len(self._whole)
            return self._whole.swapaxes(0, 1) if self._steps_first else self._whole
        found = (batch.columns[batch.primary or ""] for batch in self.batches)
        return [part for one in found for part in np.split(one.values, one.offsets[1:-1])]


def _per_token(target: Target | None) -> Array | list[Array] | None:
    return rows.values() if isinstance(rows := rows_of(target), _PerToken) else None
