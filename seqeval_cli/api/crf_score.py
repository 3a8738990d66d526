"""seqeval_cli.crf_score"""

from dataclasses import dataclass
from typing import Any

from seqeval_cli.api import keywords
from seqeval_cli.api.crf import column, columns_of, per_token, sources
from seqeval_cli.api.keywords import TagNames
from seqeval_cli.api.values import Values, optional_array
from seqeval_cli.commands.crf import CrfRequest
from seqeval_cli.commands.crf_score import ScoreResult, run_crf_score
from seqeval_cli.files.outputs.targets import Collected
from seqeval_cli.sequences import Array


@dataclass(frozen=True)
class Scored(ScoreResult):
    columns: dict[str, Array] = column()  # all of them, those named as a total is too
    length: Array = column()
    log_partition: Array = column()
    marginals: Array | list[Array] | None = column()
    grad_emissions: Array | list[Array] | None = column()


def crf_score(
    emissions: Values,
    gold: Values,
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
    weights: Values = None,
    marginals: bool = False,
    grad_emissions: bool = False,
    grad_transitions: bool = False,
    per_sequence: bool = False,
    worst: int | None = None,
    rank_by: str = "nll",
    lod: Values = None,
    lengths: Values = None,
    mask: Values = None,
    no_padding: bool = False,
    ignore_id: int = -100,
    device: str | None = None,
    threads: int | None = None,
    max_memory: int | str | None = None,
) -> Scored:
    """How likely a linear-chain CRF finds the gold tags, as `seqeval-cli crf-score` gives it.

    `transitions` of None is a plain softmax. `log_likelihood` and `nll` are totals; each sequence's are in `columns`.

    >>> result = crf_score([[[0.0, 0.0], [0.0, 0.0]]], [[0, 1]], transitions=None, marginals=True)
    >>> round(result.nll, 4), result.marginals[0].tolist()
    (1.3863, [[0.5, 0.5], [0.5, 0.5]])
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
    wanted = {"output": True, "rows": per_sequence, "marginals": marginals, "grad_emissions": grad_emissions}
    outputs = {name: Collected() for name, asked in wanted.items() if asked}
    result = run_crf_score(
        request,
        keywords.resources(device, threads, max_memory),
        outputs,
        weights=optional_array("weights", weights),
        grad_transitions=grad_transitions,
        worst=worst,
        rank_by=rank_by,
    )
    columns = columns_of(outputs["output"])
    return Scored(
        **vars(result),
        columns=columns,
        length=columns["length"],
        log_partition=columns["log_partition"],
        marginals=per_token(outputs.get("marginals"), request.emissions),
        grad_emissions=per_token(outputs.get("grad_emissions"), request.emissions),
    )
