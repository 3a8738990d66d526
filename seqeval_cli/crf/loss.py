"""The loss that fitting minimises, and what must be known about the gold tags before it starts."""

from dataclasses import dataclass

import numpy as np

from seqeval_cli.crf.model import Model
from seqeval_cli.crf.score import score
from seqeval_cli.devices import Device
from seqeval_cli.errors import option, worded
from seqeval_cli.records import Sum
from seqeval_cli.sequences import Array, Sequences, error_at, first_of

_FAR = 1e150  # stands for infinity beside a probability of 0, so that their product is 0, and its square is finite


@dataclass(frozen=True, eq=False)
class Loss(Sum):
    nll: float
    by_weights: Array  # the gradient, as [K + 2, K]: start, end, then [from, to]
    by_scale: float = 0.0


@dataclass(frozen=True, eq=False)
class Survey(Sum):
    """The data under a model without preferences, and a scale of 1."""

    sequences: int
    tokens: int
    nll: float
    counts: Array  # [K + 2, K]: how often gold starts, ends and steps so
    expected: Array  # the same, of the model
    variance: Array  # the variance of the model's counts, were all tokens independent
    spread: float  # the expected square of an emission's distance from gold's, summed over the tokens


def loss(model: Model, scaled: Sequences, gold: Array, device: Device, *, unscaled: Array | None = None) -> Loss:
    """With the emissions as they were given, `unscaled`, the derivative by the scale is found too."""
    found = score(model, scaled, gold, device, grad_transitions=True, grad_emissions=unscaled is not None)
    assert found.grad_transitions is not None
    by_scale = 0.0
    if unscaled is not None and found.grad_emissions is not None:
        by_scale = _dot(found.grad_emissions, unscaled)
        if np.isnan(by_scale):  # 0 × -inf
            by_scale = _dot(found.grad_emissions, np.where(np.isinf(unscaled), 0, unscaled))
    return Loss(0.0 - float(found.log_likelihood.sum()), found.grad_transitions, by_scale)


def _dot(left: Array, right: Array) -> float:
    with np.errstate(invalid="ignore"):
        return float(np.einsum("tk,tk->", left, right, dtype=np.float64, casting="unsafe"))


def survey(model: Model, emissions: Sequences, gold: Array, device: Device) -> Survey:
    """Refuses gold that is forbidden: its loss is infinite, whatever the weights."""
    found = score(model, emissions, gold, device, marginals=True, grad_transitions=True)
    assert found.marginals is not None and found.grad_transitions is not None
    count, filled = model.tag_count, emissions.lengths > 0
    firsts, lasts = emissions.offsets[:-1][filled], emissions.offsets[1:][filled] - 1
    rows = np.roll(gold, 1).astype(np.int64) + 2  # of the weight that leads to each token
    rows[firsts] = 0
    emitted = emissions.values[np.arange(len(gold)), gold].astype(np.float64)
    if (found.log_likelihood == -np.inf).any():
        _refuse(model, emissions, gold, emitted, rows, lasts)
    cells = np.concatenate([rows * count + gold, np.int64(count) + gold[lasts]])
    counts = np.bincount(cells, minlength=(count + 2) * count).reshape(-1, count)
    expected = counts + found.grad_transitions

    squares = np.square(found.marginals)
    edges = squares[firsts].sum(axis=0), squares[lasts].sum(axis=0)
    following = squares[1:].copy()
    following[lasts[:-1]] = 0  # no step leads from one sequence to the next
    variance = expected - np.vstack([*edges, squares[:-1].T @ following])

    distances = emissions.values.astype(np.float64).clip(-_FAR, _FAR) - emitted.clip(-_FAR, _FAR)[:, None]
    spread = _dot(found.marginals * distances, distances)
    nll = 0.0 - float(found.log_likelihood.sum())
    return Survey(len(emissions), emissions.tokens, nll, counts, expected, variance, spread)


def _refuse(model: Model, emissions: Sequences, gold: Array, emitted: Array, rows: Array, lasts: Array) -> None:
    names, offsets = emissions.names or range(model.tag_count), emissions.offsets
    if (closed := emitted == -np.inf).any():
        position = first_of(closed)
        message = f"the gold tag {names[gold[position]]!r} has an emission of -inf, which no fit can make possible."
        hint = f"Correct the label, or leave the position out with {option('mask')}."
        raise error_at(offsets, position, "emissions", message, hint)
    entering = model.matrix[rows, gold] == -np.inf
    ending = np.zeros_like(entering)
    ending[lasts] = model.end[gold[lasts]] == -np.inf
    position = first_of(entering | ending)
    if not (entering | ending)[position]:  # all is allowed, but the sum overflowed
        message = "the gold tags' emissions are too low to be added up."
        raise error_at(offsets, int(emitted.argmin()), "emissions", message, f"Is this padding? Give {option('mask')}.")
    place = f"after {names[gold[position - 1]]!r}" if rows[position] else "at the start of a sequence"
    place = place if entering[position] else "at the end of a sequence"
    message = f"{option('constrain', True)} forbids the gold tag {names[gold[position]]!r} {place}."
    convert = worded(files="`seqeval-cli convert`", python="convert()")
    hint = f"Check {option('scheme')}. If it is right, repair gold with {convert}, or leave out the constraint."
    raise error_at(offsets, position, "gold", message, hint)
