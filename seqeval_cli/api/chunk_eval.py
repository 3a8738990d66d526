"""seqeval_cli.chunk_eval"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from seqeval_cli.api.chunk_values import chunk_sources, one_each, text_source, tokens_source, with_tokens
from seqeval_cli.api.keywords import TagNames, options_of, records_of
from seqeval_cli.api.messages import naming_keywords
from seqeval_cli.api.printing import printable
from seqeval_cli.api.short_cuts import with_short_cut
from seqeval_cli.api.short_cuts.chunk_eval import plain_evaluation
from seqeval_cli.api.values import Values
from seqeval_cli.chunks.bootstrap import DEFAULT_DRAWS
from seqeval_cli.commands.chunk_eval import ChunkEvalRequest
from seqeval_cli.commands.chunk_eval.results import ChunkEvalResult
from seqeval_cli.errors import InputError
from seqeval_cli.files.sources import Source

# The keywords that give tokens or texts, and whose they are.
_STRINGS = {"tokens": "gold", "text": "gold", "train_tokens": "train", "train_text": "train"}
_STRINGS |= {"pred_tokens": "pred", "baseline_tokens": "baseline"}


@naming_keywords
@with_short_cut(plain_evaluation)
def chunk_eval(
    gold: Values,
    pred: Values = None,
    *,
    tokens: Values = None,
    text: Values = None,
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
    rename: Mapping[str, str] | Sequence[str] | str = (),
    threshold: float | None = None,
    offsets: str | None = None,
    pred_offsets: str | None = None,
    snap: bool = False,
    align: str | None = None,
    pred_tokens: Values = None,
    baseline_tokens: Values = None,
    by: Iterable[object] | None = None,
    by_length: bool = False,
    train: Values = None,
    train_tokens: Values = None,
    train_text: Values = None,
    baseline: Values = None,
    bootstrap: int | None = None,
    seed: int = 0,
    errors: bool = False,
    changes: bool = False,
    top_errors: int | None = None,
    calibration: bool = False,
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

    `gold`, `pred`, `baseline` and `train` have a list of tags or of spans for each sequence, or are flat or padded
    arrays; predictions may be logits. Alone, `gold` is a Trainer's EvalPrediction, or a pair `(logits, labels)`.
    `tokens`, `text` and `by` have an entry for each sequence; `train_tokens` and `train_text` go with `train`.
    Under `align`, `pred_tokens` and `baseline_tokens` are those sides' own tokens.
    With `errors`, the result's `mistakes` are the rows of `--errors`, and with `changes` its `changes` are those.

    >>> result = chunk_eval([["B-PER", "I-PER", "O", "B-LOC"]], [["B-PER", "I-PER", "O", "O"]])
    >>> result.precision, result.recall, result.types["PER"].f1
    (1.0, 0.5, 1.0)
    >>> chunk_eval([[(0, 7, "PER")]], [[{"start": 0, "end": 3, "label": "PER"}]], match="overlap").f1
    1.0
    """
    keywords = dict(locals())
    sources = _sources(keywords)
    del keywords["pred_tokens"], keywords["baseline_tokens"]
    request = ChunkEvalRequest(
        **options_of(
            keywords,
            pred=[sources.pop("pred")],
            **sources,
            by=None if by is None else tuple(None if value is None else str(value) for value in one_each("by", by)),
            bootstrap=DEFAULT_DRAWS if bootstrap is True else None if bootstrap is False else bootstrap,
        )
    )
    (result,) = request.run()
    result = replace(result, mistakes=records_of(request.errors), changes=records_of(request.changes), examples=None)
    return printable(result, request, "chunk_eval:report", listed=True)


def _sources(given: Mapping[str, Values]) -> dict[str, Source | None]:
    """By the request's fields."""
    gold, pred = _from_trainer(given["gold"]) if given["pred"] is None else (given["gold"], given["pred"])
    sides = {"gold": gold, "pred": pred} | ({} if given["baseline"] is None else {"baseline": given["baseline"]})
    spans = any(given[name] is not None for name in ("text", "offsets", "pred_offsets"))
    found = chunk_sources(sides, flat=given["lod"] is not None, scores=("pred", "baseline"), expect_spans=spans)
    if given["train"] is not None:
        found |= chunk_sources({"train": given["train"]}, expect_spans=spans)
    sources: dict[str, Source | None] = dict(found)
    for name, role in _STRINGS.items():
        if given[name] is None:
            continue
        if role not in found:
            raise InputError(f"{name}= needs {role}=.")
        strings: Source | None = (text_source if name.endswith("text") else tokens_source)(name, given[name])
        if strings and name.endswith("tokens") and (joined := with_tokens(found[role], strings)):
            sources[role], strings = joined, None
        if role in ("gold", "train"):
            sources[name] = strings
        elif strings:
            raise InputError(f"{name}= needs {role} as lists of tags, with a list of tokens for each.")
    return sources


def _from_trainer(given: Values) -> tuple[Values, Values]:
    """Gold and pred, from an EvalPrediction or a pair of logits and labels."""
    if hasattr(given, "label_ids"):
        pred, gold = given.predictions, given.label_ids
    elif isinstance(given, tuple) and len(given) == 2:
        pred, gold = given
    else:
        hint = "Give gold and pred, a pair of (logits, labels), or a Trainer's EvalPrediction."
        raise InputError("There are no predictions.", hint)
    several = isinstance(pred, tuple) and pred and len(getattr(pred[0], "shape", ())) > 1
    return gold, pred[0] if several else pred  # a model's other outputs follow its logits
