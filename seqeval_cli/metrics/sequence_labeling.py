"""seqeval's functions. The module has the name that seqeval's has, since callers import from it.

As in seqeval, `sample_weight` is ignored, and so is `scheme` without `mode="strict"`.
"""

import operator
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from itertools import chain
from typing import Any, TypeAlias

import numpy as np

from seqeval_cli.errors import InputError
from seqeval_cli.metrics import reading
from seqeval_cli.metrics.reading import ALL_RATIOS, AVERAGES, averaged

Tags: TypeAlias = Iterable[list[str]]
_COLUMNS = ("precision", "recall", "f1-score", "support")
_LONGEST_HEADING = "weighted avg"
_OUTSIDE = ("O", ".")


def f1_score(
    y_true: Tags,
    y_pred: Tags,
    *,
    average: str | None = "micro",
    suffix: bool = False,
    mode: str | None = None,
    sample_weight: Sequence[float] | None = None,
    zero_division: str | int = "warn",
    scheme: type | None = None,
) -> Any:
    """The F1 of the predicted chunks; with `average=None`, an array of each type's, in alphabetical order.

    Chunks are read leniently, as by conlleval. With `mode="strict"` and a `scheme`, only well-formed ones count.

    >>> float(f1_score([["B-PER", "I-PER", "O", "B-LOC"]], [["B-PER", "I-PER", "B-LOC", "O"]]))
    0.5
    """
    return _score("f-score", y_true, y_pred, average, suffix, scheme if mode == "strict" else None, zero_division)


def precision_score(
    y_true: Tags,
    y_pred: Tags,
    *,
    average: str | None = "micro",
    suffix: bool = False,
    mode: str | None = None,
    sample_weight: Sequence[float] | None = None,
    zero_division: str | int = "warn",
    scheme: type | None = None,
) -> Any:
    """The share of the predicted chunks that are right. The arguments are those of `f1_score`."""
    return _score("precision", y_true, y_pred, average, suffix, scheme if mode == "strict" else None, zero_division)


def recall_score(
    y_true: Tags,
    y_pred: Tags,
    *,
    average: str | None = "micro",
    suffix: bool = False,
    mode: str | None = None,
    sample_weight: Sequence[float] | None = None,
    zero_division: str | int = "warn",
    scheme: type | None = None,
) -> Any:
    """The share of the gold chunks that were found. The arguments are those of `f1_score`."""
    return _score("recall", y_true, y_pred, average, suffix, scheme if mode == "strict" else None, zero_division)


def _score(
    ratio: str, y_true: Tags, y_pred: Tags, average: str | None, suffix: bool, scheme: object, zero_division: str | int
) -> Any:
    gold, pred = reading.paired_tags(y_true, y_pred)
    by_type = reading.counts_by_type(gold, pred, reading.rules_of(scheme) if scheme else None, bool(suffix))
    return averaged(by_type.values(), average, zero_division, (ratio,))[ALL_RATIOS.index(ratio)]


def precision_recall_fscore_support(
    y_true: Tags,
    y_pred: Tags,
    *,
    average: str | None = None,
    warn_for: Collection[str] = ALL_RATIOS,
    beta: float = 1.0,
    sample_weight: Sequence[float] | None = None,
    zero_division: str | int = "warn",
    suffix: bool = False,
) -> tuple[Any, ...]:
    """Precision, recall, F-beta and the number of gold chunks, read leniently: by type, unless `average` is given."""
    by_type = reading.counts_by_type(*reading.paired_tags(y_true, y_pred), None, bool(suffix))
    return averaged(by_type.values(), average, zero_division, warn_for, beta)


def classification_report(
    y_true: Tags,
    y_pred: Tags,
    digits: int = 2,
    suffix: bool = False,
    output_dict: bool = False,
    mode: str | None = None,
    sample_weight: Sequence[float] | None = None,
    zero_division: str | int = "warn",
    scheme: type | None = None,
) -> Any:
    """Precision, recall, F1 and the number of gold chunks, by type and on average: as text, or as a dictionary.

    With `mode="strict"` and no `scheme`, the scheme is guessed from the prefixes of `y_true`.
    """
    gold, pred = reading.paired_tags(y_true, y_pred)
    strictly: str | type | None = None
    if mode == "strict":
        strictly = reading.guessed_scheme(gold, "y_true", bool(suffix)) if scheme is None else reading.rules_of(scheme)
    by_type = reading.counts_by_type(gold, pred, strictly, bool(suffix))
    if not by_type and not output_dict:
        raise InputError("Neither y_true nor y_pred has a chunk, so the report has no rows.", "Try output_dict=True.")
    types = list(zip(by_type, *averaged(by_type.values(), None, zero_division), strict=True))
    averages = [(f"{one} avg", *averaged(by_type.values(), one, zero_division)) for one in AVERAGES[1:]]
    if output_dict:
        return {name: dict(zip(_COLUMNS, row, strict=True)) for name, *row in (*types, *averages)}
    return _laid_out([types, averages], max(*map(len, by_type), len(_LONGEST_HEADING), digits), digits)


def _laid_out(blocks: Iterable[Iterable[Sequence[Any]]], width: int, digits: int) -> str:
    def line(name: str, *cells: object) -> str:
        return f"{name:>{width}} {''.join(f' {cell:>9}' for cell in cells)}\n"

    texts = (
        "".join(line(name, *(f"{ratio:.{digits}f}" for ratio in ratios), support) for name, *ratios, support in block)
        for block in blocks
    )
    return "\n".join([line("", *_COLUMNS), *texts])


def accuracy_score(y_true: Iterable[object], y_pred: Iterable[object]) -> float:
    """The share of the tokens whose tag is right. The tags may be of any kind, in one list or a list of lists."""
    gold, pred = _tokens(y_true, y_pred)
    right: int = sum(map(operator.eq, gold, pred))
    return right / len(gold)


def performance_measure(y_true: Iterable[object], y_pred: Iterable[object]) -> dict[str, int]:
    """Counts of tokens. TP: a right tag other than O. FP: a wrong one. FN: a wrong O. TN: a right O."""
    counts = dict.fromkeys(("TP", "FP", "FN", "TN"), 0)
    for (gold, pred), tokens in Counter(zip(*_tokens(y_true, y_pred), strict=True)).items():
        counts[("T" if gold == pred else "F") + ("N" if pred == "O" else "P")] += tokens
    return counts


def _tokens(y_true: Iterable[Any], y_pred: Iterable[Any]) -> tuple[list[Any], list[Any]]:
    """Both sides end to end. Where their lengths differ, seqeval would pair the wrong tokens."""
    gold, pred = list(y_true), list(y_pred)
    if not any(issubclass(kind, list | tuple | np.ndarray) for kind in set(map(type, chain(gold, pred)))):
        gold, pred = [gold], [pred]
    lengths = list(map(len, gold)), list(map(len, pred))
    if lengths[0] != lengths[1]:
        raise reading.unequal_lengths(*lengths)
    return list(chain.from_iterable(gold)), list(chain.from_iterable(pred))


def start_of_chunk(prev_tag: str, tag: str, prev_type: str, type_: str) -> bool:
    """Tell whether a chunk starts at a token, given its prefix and type and those of the token before it."""
    if tag in ("I", "E"):
        return prev_tag in ("O", "E", "S") or prev_type != type_
    return tag in ("B", "S") or (tag not in _OUTSIDE and prev_type != type_)


def end_of_chunk(prev_tag: str, tag: str, prev_type: str, type_: str) -> bool:
    """Tell whether a chunk ends before a token, given its prefix and type and those of the token before it."""
    if prev_tag in ("B", "I"):
        return tag in ("O", "B", "S") or prev_type != type_
    return prev_tag in ("E", "S") or (prev_tag not in _OUTSIDE and prev_type != type_)


def get_entities(seq: Iterable[Any], suffix: bool = False) -> list[tuple[str, int, int]]:
    """Each chunk's type, first token and last token. Several sequences are numbered as if an O followed each.

    >>> get_entities(["B-PER", "I-PER", "O", "B-LOC"])
    [('PER', 0, 1), ('LOC', 3, 3)]
    """
    rows = list(seq)
    (tags,) = reading.numbered_tags(seq=rows if list in set(map(type, rows)) else [rows])
    chunks, types = reading.named_chunks(tags, None, "seq", bool(suffix))
    gaps = chunks.with_sequences(tags.offsets).sequences
    return list(zip(types, (chunks.starts + gaps).tolist(), (chunks.ends + gaps - 1).tolist(), strict=True))
