"""seqeval_cli.chunk_eval"""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from seqeval_cli.api.keywords import TagNames, options_of, rows_of
from seqeval_cli.api.values import (
    Values,
    as_list,
    token_source,
)
from seqeval_cli.chunks.bootstrap import DEFAULT_DRAWS
from seqeval_cli.commands.chunk_eval import ChunkEvalRequest
from seqeval_cli.commands.chunk_eval.results import ChunkEvalResult
from seqeval_cli.errors import Trouble
from seqeval_cli.files.sources import Source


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
        if not hasattr(gold, "label_ids"):
            raise Trouble("There are no predictions.", "Give gold and pred, or a Trainer's EvalPrediction.")
        gold, pred = gold.label_ids, gold.predictions
        pred = pred[0] if isinstance(pred, tuple) else pred  # a model's other outputs follow its logits

    def predicted(name: str, values: Values) -> Source:
        return token_source(name, values, flat=lod is not None, scores=True)

    counted = [name.strip() for name in types.split(",")] if isinstance(types, str) else types
    excluded = [exclude] if isinstance(exclude, str) else exclude or ()
    request = ChunkEvalRequest(
        **options_of(
            keywords,
            gold=token_source("gold", gold, flat=lod is not None),
            pred=[predicted("pred", pred)],
            baseline=None if baseline is None else predicted("baseline", baseline),
            types=None if counted is None else tuple(map(str, counted)),
            exclude=tuple(map(str, excluded)),
            by=None if by is None else tuple(None if value is None else str(value) for value in as_list(by)),
            bootstrap=DEFAULT_DRAWS if bootstrap is True else None if bootstrap is False else bootstrap,
        )
    )
    (result,) = request.run()
    mistakes = rows_of(request.errors)
    return replace(result, mistakes=None if mistakes is None else mistakes.records(), examples=None)
