"""seqeval_cli.chunk_eval, and its short cut for lists of usual tags."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sized
from dataclasses import replace

from seqeval_cli.api import Printer, fields_from, printable, public, records_of
from seqeval_cli.api.chunk_values import (
    chunk_sources,
    one_each,
    text_source,
    tokens_source,
    with_own_texts,
    with_tokens,
)
from seqeval_cli.api.values import Values, archive_sources, is_archive, is_list
from seqeval_cli.chunks.counts import Matched, count_compiled
from seqeval_cli.chunks.doubts.types import aliases_among_tags
from seqeval_cli.chunks.numbering import are_usual, numbered_as_before
from seqeval_cli.commands.chunk_eval import ChunkEvalRequest, ChunkTotal
from seqeval_cli.commands.chunk_eval.results import ChunkEvalResult
from seqeval_cli.errors import InputError
from seqeval_cli.files.sources import Source
from seqeval_cli.inputs.doubts import TOO_MANY_ALIKE, one_length
from seqeval_cli.options.chunks import DEFAULT_DRAWS

# The keywords that give tokens or texts, and whose they are.
_STRINGS = {"tokens": "gold", "text": "gold", "train_tokens": "train", "train_text": "train"}
_STRINGS |= {"pred_tokens": "pred", "baseline_tokens": "baseline"}


def _plain_evaluation(
    gold: Values, pred: Values = None, *, scheme: str | None = None, strict: bool = False
) -> ChunkEvalResult | None:
    """Take two lists of lists of usual tags straight to the counter."""
    if type(gold) is not list or type(pred) is not list or not (sides := numbered_as_before([gold, pred])):
        return None
    gold, pred = sides
    if not gold.tokens or gold.offsets.tobytes() != pred.offsets.tobytes() or not are_usual(gold.names):
        return None
    if len(gold) >= TOO_MANY_ALIKE and one_length(gold):  # which may be the doubt `padding`
        return None
    request, signature, printer = _prepared(scheme, strict)
    rules = request.rules
    counted = count_compiled(gold, pred, rules, False)
    if counted is None:
        counted = Matched.of(rules.read(gold, "gold"), rules.read(pred, "pred"), rules.match, "pred").counted(False)
    aliases = {"pred": aliases_among_tags(gold, pred, rules, counted.counts, whole=True)}
    total = ChunkTotal(counted.counts, counted.seen, aliases=aliases)
    request.judge(total, request.pred[0])
    return printer.given_to(total.result(request, signature))


@functools.lru_cache(maxsize=8)
def _prepared(scheme: str | None, strict: bool) -> tuple[ChunkEvalRequest, str, Printer]:
    if not isinstance(scheme, str | None):
        raise TypeError
    request = ChunkEvalRequest(gold=Source("gold"), pred=[Source("pred")], scheme=scheme, strict=strict)
    return request, request.signature, Printer(request)


@public(ChunkEvalRequest, _plain_evaluation)
def chunk_eval(gold: Values, pred: Values = None, **keywords: Values) -> ChunkEvalResult:
    """Precision, recall and F1 of predicted chunks, as `seqeval-cli chunk-eval` gives them.

    `gold`, `pred`, `baseline` and `train` have a list of tags or of spans for each sequence, or are flat or padded
    arrays; predictions may be logits. Alone, `gold` is a Trainer's EvalPrediction, or a pair `(logits, labels)`.
    `tokens`, `text` and `by` have an entry for each sequence; `train_tokens` and `train_text` go with `train`.
    `intent` and `pred_intent` have gold's intent and the predicted one for each sequence.
    `baseline` may also be a list of the runs of one model, each as long as `gold`.
    Under `align`, `pred_tokens` and `baseline_tokens` are those sides' own tokens.
    With `windows`, a side may be a mapping of `logits`, `offset_mapping` and the like, as an archive is.
    With `errors`, the result's `mistakes` are the rows of `--errors`, and with `changes` its `changes` are those.

    >>> result = chunk_eval([["B-PER", "I-PER", "O", "B-LOC"]], [["B-PER", "I-PER", "O", "O"]])
    >>> result.precision, result.recall, result.types["PER"].f1
    (1.0, 0.5, 1.0)
    >>> chunk_eval([[(0, 7, "PER")]], [[{"start": 0, "end": 3, "label": "PER"}]], match="overlap").f1
    1.0
    """
    sources = _sources(gold, pred, keywords)
    baselines = [sources.pop(name) for name in list(sources) if _role(name) == "baseline"]
    own: dict[str, object] = {**sources, "pred": [sources["pred"]], "baseline": baselines or None}
    if (by := keywords.get("by")) is not None:
        own["by"] = tuple(None if value is None else str(value) for value in one_each("by", by))
    if keywords.get("intent") is not None or keywords.get("pred_intent") is not None:
        intents = tuple(_intents(name, keywords.get(name)) for name in ("intent", "pred_intent"))
        own |= {"intent": ("given",), "pred_intent": None, "given_intents": intents}
    if isinstance(bootstrap := keywords.get("bootstrap"), bool):
        own["bootstrap"] = DEFAULT_DRAWS if bootstrap else None
    request = ChunkEvalRequest(**fields_from(ChunkEvalRequest, keywords, **own))
    (result,) = request.run()
    if request.errors or request.changes:
        mistakes, changes = records_of(request.errors), records_of(request.changes)
        result = replace(result, mistakes=mistakes, changes=changes, examples=None)
    return printable(result, request)


def _intents(name: str, given: Values) -> tuple[str, ...]:
    """Spell each sequence's intent. A tuple, such as a scenario and an action, is right if all its parts are."""
    if given is None:
        raise InputError(f"{name}= is missing.", "Give gold's intents as intent=, and the predicted as pred_intent=.")

    def spelled(one: object) -> str:
        one = one.tolist() if hasattr(one, "tolist") else one
        if isinstance(one, list | tuple):
            if any(isinstance(part, float) and part % 1 > 0 for part in one):
                raise InputError(f"{name} holds scores, and not intents.", "Give each row's argmax.")
            return " / ".join(map(spelled, one))
        if isinstance(one, float) and (one != one or one.is_integer()):  # as pandas holds ids beside a null
            return "" if one != one else str(int(one))
        return "" if one is None else str(one)

    return tuple(map(spelled, one_each(name, given)))


def _sources(gold: Values, pred: Values, given: Mapping[str, Values]) -> dict[str, Source | None]:
    """Return the sides, and the tokens and texts that go with them, by the request's fields."""
    if pred is None:
        gold, pred = (gold, gold) if given.get("windows") and is_archive(gold) else _from_trainer(gold)
    given = with_own_texts(given, gold, pred)
    baselines = {} if given.get("baseline") is None else _runs_of(given["baseline"], gold)
    sides = {"gold": gold, "pred": pred} | baselines
    spans = any(given.get(name) is not None for name in ("text", "offsets", "pred_offsets"))
    flat = given.get("lod") is not None
    found: dict[str, Source] = {}
    if given.get("windows"):
        found = archive_sources(sides)
        sides, spans = {role: values for role, values in sides.items() if role not in found}, True
    found |= chunk_sources(sides, flat=flat, scores=("pred", *baselines), expect_spans=spans, keywords=given)
    if given.get("train") is not None:
        found |= chunk_sources({"train": given["train"]}, expect_spans=spans, keywords=given)
    sources: dict[str, Source | None] = dict(found)
    for name, role in _STRINGS.items():
        if given.get(name) is None:
            continue
        if not (owners := [one for one in found if _role(one) == role]):
            raise InputError(f"{name}= needs {role}=.")
        strings: Source | None = (text_source if name.endswith("text") else tokens_source)(name, given[name])
        if strings and name.endswith("tokens"):
            joined = {one: with_tokens(found[one], strings) for one in owners}
            if all(joined.values()):
                sources, strings = sources | joined, None
        sources[name] = strings
        if strings and role not in ("gold", "train"):
            raise InputError(f"{name}= needs {role} as lists of tags, with a list of tokens for each.")
    return sources


def _runs_of(baseline: Values, gold: Values) -> dict[str, Values]:
    """Name each run of a baseline. A list is of runs if it is not as long as gold, and each of its items is."""

    def fits(values: Values) -> bool:
        sized = is_list(values) or len(getattr(values, "shape", ())) > 0
        return sized and isinstance(gold, Sized) and len(values) == len(gold)

    if isinstance(baseline, list | tuple) and baseline and not fits(baseline) and all(map(fits, baseline)):
        return {f"baseline[{at}]": run for at, run in enumerate(baseline)}
    return {"baseline": baseline}


def _role(name: str) -> str:
    return name.partition("[")[0]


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
