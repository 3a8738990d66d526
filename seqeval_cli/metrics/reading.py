"""From seqeval's arguments to chunks, their counts by type, and its ratios.

The ratios keep seqeval's order of operations, so that the last digit agrees, and its rules for 0 / 0.
"""

import math
import sys
import warnings
from collections.abc import Collection, Iterable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from seqeval_cli.chunks.counts import count_compiled
from seqeval_cli.chunks.numbering import numbered_as_before
from seqeval_cli.chunks.rules import Rules
from seqeval_cli.chunks.schemes import TagTable, composed, split_tag, tag_table
from seqeval_cli.chunks.tags import lenient_chunks, well_formed
from seqeval_cli.errors import InputError, stack_level
from seqeval_cli.sequences import MAX_TAGS, Array, Sequences, Spans, error_at, first_of, shared_start

AVERAGES = (None, "micro", "macro", "weighted")
ALL_RATIOS = ("precision", "recall", "f-score")
_SCHEMES = ("IOB1", "IOB2", "IOE1", "IOE2", "IOBES", "BILOU")
_PREFIXES = tuple("BIESMLU")
_ALL_TAGS = "Tags are O, or a prefix and a type, as in B-PER."


class ChunkCounts(NamedTuple):
    """The chunks of one type, or of all."""

    gold: int
    pred: int
    correct: int


def numbered_tags(**sides: list[Any]) -> list[Sequences]:
    """Number the tags of each argument, whose name an error gives."""
    if found := numbered_as_before(list(sides.values())):
        return found
    for name, rows in sides.items():
        if not set(map(type, rows)) <= {list}:
            raise TypeError(f"{name} must be a list of lists of tags, a list for each sequence.")
        for sequence, row in enumerate(rows):
            if odd := [tag for tag in row if not isinstance(tag, str)]:
                hint = "Tags are strings. To score ids, call seqeval_cli.chunk_eval with tags=."
                raise InputError(f"holds {odd[0]!r:.60}.", hint, file=name, sequence=sequence)
    raise InputError(f"There are more than {MAX_TAGS:,} different tags.", "Are these words?")


def paired_tags(y_true: Iterable[Any], y_pred: Iterable[Any]) -> tuple[Sequences, Sequences]:
    gold, pred = numbered_tags(y_true=list(y_true), y_pred=list(y_pred))
    if not len(gold) and not len(pred):
        raise TypeError("y_true and y_pred must be lists of lists of tags, but are empty.")
    if gold.offsets.tobytes() != pred.offsets.tobytes():
        raise unequal_lengths(gold.lengths.tolist(), pred.lengths.tolist())
    return gold, pred


def unequal_lengths(gold: list[int], pred: list[int]) -> InputError:
    lead = "Found input variables with inconsistent numbers of samples"  # what callers of seqeval look for
    if len(gold) != len(pred):
        return InputError(f"{lead}: y_true has {len(gold):,} sequences, and y_pred {len(pred):,}.")
    index = shared_start(gold, pred)
    return InputError(f"{lead}: sequence {index} has {gold[index]} tags in y_true, and {pred[index]} in y_pred.")


def rules_of(scheme: object) -> str | type:
    """Name the usual scheme, ours or seqeval's, whose rules a class has. One with rules of its own is returned."""
    if scheme in _SCHEMES:
        return str(scheme)
    if not isinstance(scheme, type) or not hasattr(scheme, "is_start") or not getattr(scheme, "allowed_prefix", None):
        raise TypeError(f"scheme must be one of {', '.join(_SCHEMES)} in seqeval_cli.scheme, not {scheme!r}.")
    for base in scheme.__mro__:
        if base.__name__ in _SCHEMES and base.__module__ in ("seqeval.scheme", "seqeval_cli.scheme"):
            return base.__name__
        if any(not name.startswith("__") or name == "__init__" for name in vars(base)):
            break
    return scheme


def _with_outside(tags: Sequences, suffix: bool, lenient: bool) -> Sequences:
    """Rename the other tags that seqeval takes for O: one with a type, as in O-PER, and if `lenient`, a full stop."""
    names = tags.names or ()
    outside = [(name[-2:] == "-O" if suffix else name[:2] == "O-") or (lenient and name == ".") for name in names]
    if not any(outside):
        return tags
    return replace(tags, names=tuple("O" if is_o else name for name, is_o in zip(names, outside, strict=True)))


def guessed_scheme(tags: Sequences, name: str, suffix: bool) -> str:
    """Tell the scheme by the prefixes that the tags have."""
    tags = _with_outside(tags, suffix, False)
    table = tag_table(tags.names or (), None, suffix)
    _require_readable(tags, table, name, suffix)
    used = {split_tag(table.names[tag], suffix)[0] for tag in np.flatnonzero(np.bincount(tags.values)).tolist()}
    for scheme, needed, optional, alone in (
        ("IOB2", "B", "IO", "B"),
        ("IOE2", "E", "IO", "E"),
        ("IOBES", "BE", "ISO", "S"),
        ("BILOU", "BL", "IUO", "U"),
    ):
        if used - set(optional) == set(needed) or used == {alone}:
            return scheme
    raise InputError(f"The prefixes of {name}, {sorted(used)}, do not tell its scheme.", "Name it, as in scheme=IOB2.")


def counts_by_type(gold: Sequences, pred: Sequences, scheme: str | type | None, suffix: bool) -> dict[str, ChunkCounts]:
    """By type, in alphabetical order. With a scheme, only well-formed chunks count."""
    names = " ".join(gold.names or ())
    as_written = names == composed(names)  # seqeval tells Unicode's forms apart
    if scheme is None and as_written and (counted := count_compiled(gold, pred, Rules(suffix=suffix), False)):
        counts = counted.counts
        return {
            name: ChunkCounts(counts.gold.get(name, 0), counts.pred.get(name, 0), counts.halves.get(name, 0) // 2)
            for name in sorted(counted.seen)
        }
    wanted, found = _chunks(gold, scheme, "y_true", suffix), _chunks(pred, scheme, "y_pred", suffix)
    types = tuple(sorted({*wanted.names, *found.names}))
    wanted, found = (one.renamed(one.names, types) for one in (wanted, found))
    _, ours, theirs = np.intersect1d(wanted.starts, found.starts, assume_unique=True, return_indices=True)
    right = ours[(wanted.ends[ours] == found.ends[theirs]) & (wanted.types[ours] == found.types[theirs])]
    columns = (np.bincount(one, minlength=len(types)) for one in (wanted.types, found.types, wanted.types[right]))
    rows = zip(types, *(column.tolist() for column in columns), strict=True)
    return {name: ChunkCounts(*row) for name, *row in rows if any(row)}


def named_chunks(tags: Sequences, scheme: str | type | None, name: str, suffix: bool) -> tuple[Spans, list[str]]:
    """Give the chunks, and the name of each one's type."""
    chunks = _chunks(tags, scheme, name, suffix)
    return chunks, list(map(chunks.names.__getitem__, chunks.types.tolist()))


def _chunks(tags: Sequences, scheme: str | type | None, name: str, suffix: bool) -> Spans:
    """Find the chunks that are well formed in a scheme or, without one, all of them."""
    if isinstance(scheme, type):
        from seqeval_cli.metrics.own_schemes import chunks_by_rules

        return chunks_by_rules(tags, scheme, suffix)
    tags = _with_outside(tags, suffix, scheme is None)
    table = tag_table(tags.names or (), scheme, suffix)
    _require_readable(tags, table, name, suffix)
    chunks = lenient_chunks(tags, table)
    if table.scheme is None or not len(chunks):
        return chunks
    sound = well_formed(chunks, tags, table)
    return _as_seqeval_reads_iob1(chunks, sound, tags, table) if table.scheme == "IOB1" else chunks.take(sound)


def _as_seqeval_reads_iob1(chunks: Spans, sound: Array, tags: Sequences, table: TagTable) -> Spans:
    """Around a B that parts nothing, seqeval keeps the I that follow it, and drops a lone B just before it."""
    is_b = table.only_after_its_type[tags.values[chunks.starts]]
    dropped = np.zeros(len(chunks), bool)
    dropped[:-1] = ~sound[1:] & (chunks.starts[:-1] + 1 == chunks.starts[1:]) & is_b[:-1]
    dropped[:-1] &= ~np.isin(chunks.starts[1:], tags.offsets)
    chunks = chunks.with_columns(start=chunks.starts + ~sound)
    return chunks.take(~dropped & (chunks.starts < chunks.ends))


def _require_readable(tags: Sequences, table: TagTable, name: str, suffix: bool) -> None:
    """As chunk-eval refuses a tag, but with the cures that these functions have."""
    if not table.unreadable or not (wrong := np.isin(tags.values, list(table.unreadable))).any():
        return
    tag = int(tags.values[position := first_of(wrong)])
    if split_tag(table.names[tag], suffix)[0] in _PREFIXES:
        hint = "Give the scheme that the tags are written in."
    elif split_tag(table.names[tag], not suffix)[0] in _PREFIXES:
        hint = f"Give suffix={not suffix}."
    else:
        hint = (
            f"{_ALL_TAGS} If it means no chunk, as padding does, replace it by O. If no tag has a prefix, call "
            "seqeval_cli.chunk_eval with scheme='plain' or 'token'."
        )
    error = error_at(tags.offsets, position, name, table.problem(tag)[0], hint)
    error.file = name
    raise error


class UndefinedMetricWarning(UserWarning):
    """A ratio is 0 / 0."""


def averaged(
    rows: Collection[ChunkCounts],
    average: str | None,
    zero_division: str | int,
    warn_for: Collection[str] = ALL_RATIOS,
    beta: float = 1,
) -> tuple[Any, ...]:
    """Precision, recall, F and the number of gold chunks: arrays by type where `average` is None, or else numbers."""
    if beta < 0:
        raise InputError("beta should be >=0 in the F-beta score.")
    if average not in AVERAGES:
        raise InputError(f"average has to be one of {AVERAGES}.")
    if average == "micro":
        rows = [ChunkCounts(*map(sum, zip((0, 0, 0), *rows, strict=True)))]
    if zero_division == "warn":
        _warn_of_zeros(rows, warn_for)
    undefined, square = 0.0 if zero_division in ("warn", 0) else 1.0, beta**2
    precision = [row.correct / row.pred if row.pred else undefined for row in rows]
    recall = [row.correct / row.gold if row.gold else undefined for row in rows]
    f_score = [
        r if beta == math.inf else (1 + square) * p * r / (square * p + r or 1)
        for p, r in zip(precision, recall, strict=True)
    ]
    ratios, gold = (precision, recall, f_score), [row.gold for row in rows]
    if average is None:
        return *(np.array(one, np.float64) for one in ratios), np.array(gold, np.int64 if rows else np.int32)
    support = np.int64(sum(gold)) if rows else 0
    if average == "micro":
        return *(np.float64(one[0]) for one in ratios), support
    if average == "weighted" and not support:
        return 0.0 if rows else undefined, undefined, 0.0 if rows else undefined, support
    return *(np.average(one, weights=gold if average == "weighted" else None) for one in ratios), support


def _warn_of_zeros(rows: Collection[ChunkCounts], warn_for: Collection[str]) -> None:
    """In scikit-learn's words and, where that has been imported, its category: callers filter by both."""
    with_f = "and F-score are" if "f-score" in warn_for else "is"
    found = []
    if "precision" in warn_for and not all(row.pred for row in rows):
        found.append((f"Precision {with_f}", "predicted"))
    if "recall" in warn_for and not all(row.gold for row in rows):
        found.append((f"Recall {with_f}", "true"))
    if warn_for == ("f-score",) and not all(map(any, rows)):
        found.append(("F-score is", "true nor predicted"))
    for subject, lacking in found:
        where = "due to" if len(rows) == 1 else "in labels with"
        warnings.warn(
            f"{subject} ill-defined and being set to 0.0 {where} no {lacking} samples. "
            "Use `zero_division` parameter to control this behavior.",
            getattr(sys.modules.get("sklearn.exceptions"), "UndefinedMetricWarning", UndefinedMetricWarning),
            stacklevel=stack_level(),
        )
