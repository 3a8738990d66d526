"""seqeval_cli.chunk_eval"""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from seqeval_cli.api.chunk_values import chunk_sources
from seqeval_cli.api.keywords import TagNames, options_of, rows_of
from seqeval_cli.api.messages import naming_keywords
from seqeval_cli.api.printing import printable
from seqeval_cli.api.values import (
    Values,
    as_list,
)
from seqeval_cli.chunks.bootstrap import DEFAULT_DRAWS
from seqeval_cli.commands.chunk_eval import ChunkEvalRequest
from seqeval_cli.commands.chunk_eval.results import ChunkEvalResult
from seqeval_cli.errors import Trouble


@naming_keywords
def chunk_eval(
    gold: Values,
    pred: Values = None,
    *,
    tags: TagNames = None,
    pred_tags: TagNames = None,
    baseline_tags: TagNames = None,
    num_chunk_types: int | None = None,
    scheme: str | None = None,
    strict: bool = False,
    suffix: bool = False,
    match: str = "exact",
    types: Iterable[str] | str | None = None,
    exclude: Iterable[str] | str = (),
    by: Iterable[object] | None = None,
    baseline: Values = None,
    bootstrap: int | None = None,
    seed: int = 0,
    errors: bool = False,
    lod: Values = None,
    lengths: Values = None,
    mask: Values = None,
    no_padding: bool = False,
    ignore_id: Sequence[int] | int = -100,
    ignore_tag: Sequence[str] | str = (),
    outside: Sequence[str] | str = (),
    steps_first: bool = False,
    device: str | None = None,
    threads: int | None = None,
    max_memory: int | str | None = None,
) -> ChunkEvalResult:
    """Precision, recall and F1 of predicted chunks, as `seqeval-cli chunk-eval` gives them.

    `gold`, `pred` and `baseline` are lists of sequences, or flat or padded arrays; predictions may be logits.
    Alone, `gold` is what a Trainer gives its `compute_metrics`. `by` has a value for each sequence.
    With `errors`, the result's `mistakes` are the rows of `--errors`.

    >>> result = chunk_eval([["B-PER", "I-PER", "O", "B-LOC"]], [["B-PER", "I-PER", "O", "O"]])
    >>> result.precision, result.recall, result.types["PER"].f1
    (1.0, 0.5, 1.0)
    """
    keywords = dict(locals())
    if pred is None:
        gold, pred = _from_trainer(gold)
    sides = {"gold": gold, "pred": pred} | ({} if baseline is None else {"baseline": baseline})
    sources = chunk_sources(sides, flat=lod is not None, scores=("pred", "baseline"))
    counted = [name.strip() for name in types.split(",")] if isinstance(types, str) else types
    excluded = [exclude] if isinstance(exclude, str) else exclude or ()
    request = ChunkEvalRequest(
        **options_of(
            keywords,
            gold=sources["gold"],
            pred=[sources["pred"]],
            baseline=sources.get("baseline"),
            types=None if counted is None else tuple(map(str, counted)),
            exclude=tuple(map(str, excluded)),
            by=None if by is None else tuple(None if value is None else str(value) for value in as_list(by)),
            bootstrap=DEFAULT_DRAWS if bootstrap is True else None if bootstrap is False else bootstrap,
        )
    )
    (result,) = request.run()
    mistakes = rows_of(request.errors)
    result = replace(result, mistakes=None if mistakes is None else mistakes.records(), examples=None)
    return printable(result, request, "chunk_eval:report", listed=True)


def _from_trainer(given: Values) -> tuple[Values, Values]:
    """Gold and pred, from an EvalPrediction or a pair of logits and labels."""
    if hasattr(given, "label_ids"):
        pred, gold = given.predictions, given.label_ids
    elif isinstance(given, tuple) and len(given) == 2:
        pred, gold = given
    else:
        hint = "Give gold and pred, a pair of (logits, labels), or a Trainer's EvalPrediction."
        raise Trouble("There are no predictions.", hint)
    several = isinstance(pred, tuple) and pred and len(getattr(pred[0], "shape", ())) > 1
    return gold, pred[0] if several else pred  # a model's other outputs follow its logits
