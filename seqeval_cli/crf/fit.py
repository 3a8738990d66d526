"""Finding the start, end and transition scores, and perhaps a scale for the emissions, that make gold most likely."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from seqeval_cli.crf.loss import Loss, Survey
from seqeval_cli.crf.model import Model
from seqeval_cli.sequences import Array

MAX_ITERATIONS = 1000
_REMEMBERED = 30  # steps, by L-BFGS
_NEGLIGIBLE = 4e-12  # nats per token: no smaller gain is worth a pass
_SLACK = 10  # how far short of its aim the gradient may stop, and the fit still count as converged

LossOf: TypeAlias = Callable[[Model, float], Loss]  # at a model and a scale: one pass over the data


def fit_bytes(tag_count: int) -> int:
    """The optimiser's memory."""
    return 8 * (2 * _REMEMBERED + 40) * (tag_count + 2) * tag_count


@dataclass(frozen=True, eq=False)
class Optimum:
    model: Model
    scale: float
    objective: float
    nll: float
    iterations: int
    settled: bool  # the gradient is as good as 0
    unseen: int  # weights that have no finite optimum, since nothing keeps them from falling
    runaway: bool  # the loss does not rise where whatever is unpenalised grows

    @property
    def converged(self) -> bool:
        return self.settled and not self.unseen and not self.runaway

    @property
    def exhausted(self) -> bool:
        return self.iterations >= MAX_ITERATIONS


def _likely_curvature(survey: Survey, l2: float) -> Array:
    """A guess at the objective's second derivative by each weight, near the optimum."""
    surplus = survey.expected - survey.counts
    uncertain = np.clip(survey.variance + abs(surplus), 0, survey.counts)
    fall = np.log1p(surplus.clip(0) / l2)  # of the weight, whose step then keeps a surplus of l2 × fall
    return np.asarray(uncertain + l2 * (1 + fall))


class _Coordinates:
    """What the optimiser moves: the weights that are allowed, and the scale. All 0 is the start.

    The loss is steep along a step that is common and often uncertain, and flat along the others, so each weight has a
    unit to suit a guess at its curvature. Along some directions, which add the same to every path's score, only the
    penalty changes. It is least where they are 0, so they are left out. Both only save passes.
    """

    def __init__(self, allowed: Array, survey: Survey, l2: float) -> None:
        self._allowed, self._count = allowed, allowed.shape[1]
        self._units = 1 / np.sqrt(_likely_curvature(survey, max(l2, 1))[allowed])
        self.scale_unit = 1 / math.sqrt(max(survey.spread, 1e-4))
        self.size = len(self._units) + 1
        overlaps = [self._along_idle(self._idle(one)) for one in np.eye(self._count + 3)]
        self._inverse = np.linalg.pinv(np.array(overlaps), 1e-12, hermitian=True)

    def _idle(self, amounts: Array) -> Array:
        """Weights that change no probability: a gain on entering each tag that is lost on leaving it, and a constant
        for each of the starts, the ends and the steps."""
        gain, (start, end, step) = amounts[:-3], amounts[-3:]
        return np.where(self._allowed, np.vstack([gain + start, end - gain, gain - gain[:, None] + step]), 0)

    @staticmethod
    def _along_idle(weights: Array) -> Array:
        """The transpose of `_idle`."""
        start, end, steps = weights[0], weights[1], weights[2:]
        return np.append(start - end + steps.sum(axis=0) - steps.sum(axis=1), [start.sum(), end.sum(), steps.sum()])

    def _without_idle(self, weights: Array) -> Array:
        return np.asarray(weights - self._idle(self._inverse @ self._along_idle(weights)))

    def weights(self, point: Array) -> Array:
        """[K + 2, K], with 0 for what is forbidden."""
        weights = np.zeros(self._allowed.shape)
        weights[self._allowed] = point[:-1] * self._units
        return self._without_idle(weights)

    def scale(self, point: Array) -> float:
        return 1 + float(point[-1]) * self.scale_unit

    def gradient(self, by_weights: Array, by_scale: float) -> Array:
        useful = self._without_idle(by_weights * self._allowed)
        return np.append(useful[self._allowed] * self._units, by_scale * self.scale_unit)


def fit(
    loss_of: LossOf, blank: Model, survey: Survey, l2: float, on_iteration: Callable[[int, float], None]
) -> Optimum:
    """Minimise nll + l2 / 2 × Σ w², from `blank`, which is 0 where it is not -inf. The problem is convex.

    The scale moves only if `loss_of` gives a derivative by it.
    """
    from scipy.optimize import minimize

    allowed = blank.matrix > -np.inf
    coordinates = _Coordinates(allowed, survey, l2)
    iterations = 0

    def model_of(weights: Array) -> Model:
        matrix = np.where(allowed, weights, -np.inf)
        return Model(matrix[0], matrix[1], matrix[2:])

    def penalty(weights: Array) -> float:
        return l2 / 2 * float(np.square(weights).sum())

    def objective(point: Array) -> tuple[float, Array]:
        weights = coordinates.weights(point)
        found = loss_of(model_of(weights), coordinates.scale(point))
        return found.nll + penalty(weights), coordinates.gradient(found.by_weights + l2 * weights, found.by_scale)

    def tamed(point: Array) -> tuple[float, Array]:
        """A trial scale below 0 turns a mask of -1e30 into such a loss that the line search would give up."""
        value, gradient = objective(point)
        excess = max(value / (start := survey.nll + 1), 1)
        return min(value, start) + start * math.log(excess), gradient / excess

    def count(intermediate_result: Any) -> None:  # SciPy goes by this parameter's name
        nonlocal iterations
        iterations += 1
        on_iteration(iterations, float(intermediate_result.fun))

    aim = math.sqrt(_NEGLIGIBLE * max(survey.tokens, 1))  # in our units, a gradient of g promises a gain of about g²
    options = {"maxcor": _REMEMBERED, "maxiter": MAX_ITERATIONS, "gtol": aim, "ftol": 0}
    best = minimize(tamed, np.zeros(coordinates.size), jac=True, method="L-BFGS-B", callback=count, options=options)

    weights, scale = coordinates.weights(best.x), coordinates.scale(best.x)
    # After a failed search SciPy returns the last good point, but not always with that point's own figures.
    value, gradient = (float(best.fun), best.jac) if best.success else objective(best.x)
    nll = max(value - penalty(weights), 0)
    further = []  # beyond a finite optimum the loss rises again
    if scale != 1 and survey.spread:
        further.append((weights, scale + math.copysign(max(abs(scale), 1), scale)))
    if not l2 and np.abs(weights).max() > 1:
        further.append((2 * weights, scale if scale == 1 else 2 * scale))
    return Optimum(
        model_of(weights),
        scale,
        value,
        nll,
        iterations,
        settled=bool(np.abs(gradient).max() <= _SLACK * aim),
        unseen=0 if l2 else int(np.count_nonzero((survey.counts == 0) & (survey.expected > 0))),
        runaway=any(loss_of(model_of(far), factor).nll <= nll + 1e-9 * (1 + nll) for far, factor in further),
    )
