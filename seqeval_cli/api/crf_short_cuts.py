"""Take a small batch of float emissions, with any padding at the ends of its rows, straight to the kernels."""

import functools
import operator
from typing import NamedTuple, TypeAlias

import numpy as np

from seqeval_cli.api import Printer, TagNames, tag_names
from seqeval_cli.api.values import Values, as_array, from_tensor
from seqeval_cli.commands.crf_decode import DecodeRequest, Decoding
from seqeval_cli.commands.crf_score import Scored, ScoreRequest
from seqeval_cli.crf.kernels import kernel_name, solve
from seqeval_cli.crf.kernels.problem import Problem
from seqeval_cli.crf.model import Model, are_probabilities, build_model
from seqeval_cli.crf.score import gold_ids
from seqeval_cli.devices import Device
from seqeval_cli.files.formats.tag_names import read_tag_names
from seqeval_cli.files.outputs.targets import python_values
from seqeval_cli.files.sources import Source
from seqeval_cli.inputs.doubts import TOO_MANY_ALIKE
from seqeval_cli.options.common import Names
from seqeval_cli.sequences import IGNORED_ID, Array, Sequences, offsets_of

_Weights: TypeAlias = tuple[tuple[int, ...], np.dtype[np.generic], bytes]  # an array's shape, type and values

CPU = Device()
_MOST_BYTES = 1 << 20  # the general way makes one batch of these too, and so the same sums
_SCORING = Printer(ScoreRequest(emissions=Source("emissions"), transitions=None))
_DECODING = Printer(DecodeRequest(emissions=Source("emissions"), transitions=None))


def plain_score(
    emissions: Values,
    gold: Values,
    *,
    transitions: Values,
    start: Values = None,
    end: Values = None,
    tags: TagNames = None,
    lod: Values = None,
    lengths: Values = None,
    mask: Values = None,
    no_padding: bool = False,
    steps_first: bool = False,
) -> Scored | None:
    found = _tokens(emissions, gold, no_padding, steps_first, lod=lod, lengths=lengths, mask=mask)
    if found is None or gold is None:
        return None
    problem, _ = _problem(found, tags, transitions, start, end)
    count, tokens = len(problem.lengths), len(problem.emissions)
    problem.tags = gold_ids(found.gold, problem)
    each, partition = problem.log_likelihood, problem.log_partition = np.zeros(count), np.zeros(count)
    solve(problem, CPU)
    if not (total := float(np.add.reduce(each))) > -np.inf:
        return None
    columns = {"length": problem.lengths, "log_likelihood": each, "nll": 0.0 - each, "log_partition": partition}
    figures = count, tokens, total, 0.0 - total, (0.0 - total) / tokens, kernel_name(CPU), 0
    scored = Scored(*figures, worst_sequences=[], columns=columns, length=problem.lengths, log_partition=partition)
    return _SCORING.given_to(scored)


def plain_decoding(
    emissions: Values,
    *,
    transitions: Values,
    start: Values = None,
    end: Values = None,
    tags: TagNames = None,
    lod: Values = None,
    lengths: Values = None,
    mask: Values = None,
    no_padding: bool = False,
    steps_first: bool = False,
) -> Decoding | None:
    found = _tokens(emissions, None, no_padding, steps_first, lod=lod, lengths=lengths, mask=mask)
    if found is None:
        return None
    problem, names = _problem(found, tags, transitions, start, end)
    count, tokens = len(problem.lengths), len(problem.emissions)
    problem.tags = np.zeros(tokens, np.int32)
    problem.path_scores, problem.path_losses = np.zeros((count, 1)), np.zeros((count, 1))
    solve(problem, CPU)
    if np.inf in problem.path_losses.ravel().tolist():  # no path is legal
        return None
    pred, scores = python_values(Sequences(problem.tags, problem.offsets, names)), problem.path_scores.ravel()
    figures = count, tokens, float(np.add.reduce(scores)), kernel_name(CPU)
    return _DECODING.given_to(
        Decoding(*figures, worst_sequences=[], columns={"pred": pred, "score": scores}, pred=pred)
    )


class _Tokens(NamedTuple):
    """Those that count, end to end."""

    emissions: Array
    gold: Values  # ids, or None
    offsets: Array


def _tokens(emissions: Values, gold: Values, no_padding: bool, steps_first: bool, **cuts: Values) -> _Tokens | None:
    cuts = {name: _array(one) for name, one in cuts.items() if one is not None}
    if type(emissions) is list:
        return None if cuts or steps_first else _from_list(emissions, gold)
    values, ids = _array(emissions), None if gold is None else _array(gold)
    if len(cuts) > 1 or (ids is not None and ids.shape != values.shape[:-1]) or not 0 < values.nbytes <= _MOST_BYTES:
        return None
    if values.ndim != 3:
        return None if steps_first else _from_flat(values, ids, cuts)
    if steps_first:
        values, ids = values.swapaxes(0, 1), None if ids is None else ids.T
        cuts = {name: one.T for name, one in cuts.items()}
    return _from_padded(values, ids, cuts, no_padding)


def _problem(found: _Tokens, tags: TagNames, *weights: Values) -> tuple[Problem, Names]:
    """Making it checks that the emissions are floats, and that the offsets rise from 0 to their number."""
    values, names = found.emissions, _names(tags)
    if values.ndim != 2 or not values.size or (names is not None and len(names) != values.shape[1]):
        raise TypeError
    if are_probabilities(values):  # which is a doubt
        raise TypeError
    model = _model(values.shape[1], names, *[None if one is None else _by_value(one) for one in weights])
    return Problem.of(model, Sequences(values, found.offsets)), names


def _array(values: Values) -> Array:
    """Not of nested lists, which are read as sequences, nor of what can be iterated only once."""
    if hasattr(values, "detach"):
        return from_tensor(values)
    if isinstance(values, np.ndarray) or _are_integers(values):
        return as_array("", values)
    raise TypeError


def _are_integers(values: Values) -> bool:
    return type(values) is list and set(map(type, values)) == {int}


def _from_list(emissions: list[Values], gold: Values) -> _Tokens | None:
    if not 0 < len(emissions) < TOO_MANY_ALIKE or not (gold is None or type(gold) is list):
        return None
    rows, ids = list(map(_array, emissions)), None if gold is None else list(map(_array, gold))
    if len({(row.ndim, row.shape[1:]) for row in rows}) > 1 or rows[0].ndim != 2:
        return None
    if sum(row.nbytes for row in rows) > _MOST_BYTES:
        return None
    if ids is not None and [row.shape for row in ids] != [row.shape[:1] for row in rows]:
        return None
    return _Tokens(np.concatenate(rows), ids and np.concatenate(ids), offsets_of(np.array(list(map(len, rows)))))


def _from_flat(values: Array, ids: Array | None, cuts: dict[str, Array]) -> _Tokens | None:
    cut = cuts.get("lod", cuts.get("lengths"))
    if cut is None or cut.ndim != 1 or cut.dtype.kind != "i":
        return None
    return _Tokens(values, ids, cut.astype(np.int64) if "lod" in cuts else offsets_of(cut))


def _from_padded(values: Array, ids: Array | None, cuts: dict[str, Array], no_padding: bool) -> _Tokens | None:
    count, steps, tags = values.shape
    if "lengths" in cuts:
        lengths = cuts["lengths"]
        if lengths.shape != (count,) or lengths.dtype.kind != "i":
            return None
        keep = np.arange(steps) < lengths[:, None]
        if (keep.sum(axis=1) != lengths).any():
            return None
    elif "mask" in cuts:
        mask = cuts["mask"]
        if mask.shape != (count, steps) or not (mask.dtype == bool or (mask >= 0).all()):
            return None
        keep = mask.astype(bool, copy=False)
    elif cuts:
        return None
    else:
        keep = np.ones((count, steps), bool) if ids is None else ids != IGNORED_ID
        if count > 1 and not no_padding and keep.all():
            return None
    values, ids = values.reshape(count * steps, tags), None if ids is None else ids.reshape(-1)
    edges, flags = np.arange(0, (count + 1) * steps, steps), keep.tobytes()
    if 0 not in flags:
        return _Tokens(values, ids, edges)
    # A kept position may follow a removed one only where a row begins. A hole may mean that the steps come first.
    if flags.count(b"\0\1") != sum(map(operator.lt, flags[steps - 1 :: steps], flags[steps::steps])):
        return None
    kept = keep.ravel().nonzero()[0]
    return _Tokens(values.take(kept, axis=0), None if ids is None else ids.take(kept), kept.searchsorted(edges))


def _names(tags: TagNames) -> Names:
    if tags is not None and not isinstance(tags, list | tuple | dict):
        raise TypeError
    return None if tags is None else _read_names(tag_names("tags", tags))


_read_names = functools.lru_cache(maxsize=4)(read_tag_names)


def _by_value(weights: Values) -> _Weights:
    """A key for the cache. The caller may change an array in place between calls."""
    if (array := _array(weights)).nbytes > _MOST_BYTES:
        raise TypeError
    return array.shape, array.dtype, array.tobytes()


@functools.lru_cache(maxsize=4)
def _model(count: int, names: Names, *weights: _Weights | None) -> Model:
    """The same weights give the same model, whose tables the kernels have kept."""
    matrix, start, end = (np.ndarray(*one) if one else None for one in weights)
    return build_model(matrix, count, start=start, end=end, names=names)
