"""seqeval_cli.crf_decode"""

from dataclasses import dataclass
from typing import Any

from seqeval_cli.api import keywords
from seqeval_cli.api.crf import column, columns_of, per_token, sources
from seqeval_cli.api.keywords import TagNames
from seqeval_cli.api.values import Values
from seqeval_cli.commands.crf import CrfRequest
from seqeval_cli.commands.crf_decode import DecodeResult, run_crf_decode
from seqeval_cli.files.outputs.targets import Collected
from seqeval_cli.sequences import Array


@dataclass(frozen=True)
class Decoding(DecodeResult):
    columns: dict[str, Any] = column()  # all of them, each path's `score` too
    pred: list[list[Any]] = column()  # names where they are known, and otherwise ids
    gold: list[list[Any]] | None = column()
    sequence: Array | None = column()
    rank: Array | None = column()
    probability: Array | None = column()
    entropy: Array | None = column()
    confidence: list[list[float]] | None = column()
    marginals: Array | list[Array] | None = column()
    chunks: list[dict[str, Any]] | None = column()


def crf_decode(
    emissions: Values,
    gold: Values = None,
    *,
    transitions: Values,
    start: Values = None,
    end: Values = None,
    layout: str = "from-to",
    tags: TagNames = None,
    constrain: bool = False,
    scheme: str | None = None,
    suffix: bool = False,
    dtype: Any = None,
    top_k: int | None = None,
    confidence: bool = False,
    chunks: bool = False,
    marginals: bool = False,
    per_sequence: bool = False,
    worst: int | None = None,
    lod: Values = None,
    lengths: Values = None,
    mask: Values = None,
    no_padding: bool = False,
    ignore_id: int = -100,
    device: str | None = None,
    threads: int | None = None,
    max_memory: int | str | None = None,
) -> Decoding:
    """The best tag sequences under a linear-chain CRF, as `seqeval-cli crf-decode` gives them.

    `transitions` of None is a plain softmax. `score` is the total; each path's is in `columns`.

    >>> logits = [[[0.0, 1.0, 2.0], [0.0, 0.0, 3.0]]]
    >>> crf_decode(logits, transitions=None, tags="O,B-PER,I-PER", constrain=True, scheme="IOB2").pred
    [['B-PER', 'I-PER']]
    """
    request = CrfRequest(
        *sources(emissions, gold, transitions, start, end, flat=lod is not None),
        layout,
        keywords.tag_names(tags),
        constrain,
        scheme,
        keywords.dtype_name(dtype),
        keywords.reading(lod, lengths, mask, no_padding, ignore_id, suffix),
    )
    wanted = {"output": True, "rows": per_sequence, "marginals": marginals, "chunks": chunks}
    outputs = {name: Collected() for name, asked in wanted.items() if asked}
    resources = keywords.resources(device, threads, max_memory)
    result = run_crf_decode(request, resources, outputs, top_k=top_k, confidence=confidence, worst=worst)
    columns = columns_of(outputs["output"])
    return Decoding(
        **columns | vars(result),
        columns=columns,
        marginals=per_token(outputs.get("marginals"), request.emissions),
        chunks=outputs["chunks"].records() if chunks else None,
    )
