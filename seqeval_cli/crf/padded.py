"""Score and decode a padded batch as a layer in a network must: a NaN comes out as NaN, and is no error."""

import numpy as np

from seqeval_cli.crf.kernels import solve
from seqeval_cli.crf.kernels.problem import Problem
from seqeval_cli.crf.model import Model, constrain
from seqeval_cli.devices import Device
from seqeval_cli.errors import InputError
from seqeval_cli.sequences import Array, owners

_CPU = Device()


class PaddedBatch:
    """Emissions of shape [sequences, steps, K], or with the steps first, and the positions of them that count."""

    def __init__(
        self,
        emissions: Array,
        kept: Array,
        matrix: Array,
        *,
        steps_first: bool,
        scheme: str = "",
        names: tuple[str, ...] = (),
    ) -> None:
        """`kept` is true at the positions that count, and `matrix` is [K + 2, K] in float64."""
        self._shape, count = emissions.shape, kept.shape[steps_first]
        self._sequences, steps = (kept.T if steps_first else kept).nonzero()
        self._positions = steps * count + self._sequences if steps_first else self._sequences * kept.shape[1] + steps
        self._diverged = not matrix.max() < np.inf
        matrix = np.zeros_like(matrix) if self._diverged else matrix
        model = Model(matrix[0], matrix[1], matrix[2:])
        self._model = constrain(model, names, scheme) if scheme else model
        self._values = emissions.reshape(-1, self._shape[2]).take(self._positions, axis=0)
        self._offsets = self._sequences.searchsorted(np.arange(count + 1))

    def likelihoods(self, tags: Array, *, gradients: bool, weights: Array | None = None) -> tuple[Array, ...]:
        """Return the log-likelihoods, and if asked the gradients of Σ weight × nll by the emissions and the matrix."""
        problem = self._scoring(tags.take(self._positions))
        problem.weights = weights
        if gradients:
            problem.grad_emissions = np.empty_like(self._values)
            problem.grad_transitions = np.zeros((self._shape[2] + 2, self._shape[2]))
        self._solve(problem)
        assert problem.log_likelihood is not None
        if problem.grad_emissions is None or problem.grad_transitions is None:
            return (problem.log_likelihood,)
        return problem.log_likelihood, self._padded(problem.grad_emissions), problem.grad_transitions

    def marginals(self) -> Array:
        """Return each tag's probability, in the shape of the emissions, with zeros at the other positions."""
        problem = self._scoring(np.zeros(len(self._values), np.int32))
        problem.marginals = np.empty_like(self._values)
        self._solve(problem)
        return self._padded(problem.marginals)

    def paths(self) -> tuple[Array, Array]:
        """Return the best paths end to end, and the offsets that cut them."""
        problem = self._problem(np.empty(len(self._values), np.int32))
        problem.path_scores, problem.path_losses = np.zeros((2, len(problem.lengths), 1))
        self._solve(problem)
        return problem.tags, self._offsets

    def _problem(self, tags: Array) -> Problem:
        return Problem(self._model, self._values, self._offsets, self._offsets[1:] - self._offsets[:-1], tags=tags)

    def _scoring(self, tags: Array) -> Problem:
        count = self._shape[2]
        if np.count_nonzero(unknown := tags.astype(np.uint64) >= count):  # negative ones wrap to the top
            raise IndexError(
                f"tags must be from 0 to {count - 1}, or -100 to remove a position, got {tags[unknown][0]}"
            )
        problem = self._problem(tags.astype(np.int32))
        problem.log_likelihood, problem.log_partition = np.zeros((2, len(problem.lengths)))
        return problem

    def _solve(self, problem: Problem) -> None:
        """Run the kernels. They refuse NaN and +inf, so a sequence with one is run as zeros and then marked."""
        spoilt = np.ones(len(problem.lengths), bool) if self._diverged else None
        try:
            solve(problem, _CPU)
        except InputError:
            wrong = np.flatnonzero(~(self._values < np.inf).all(axis=1))
            spoilt = np.isin(np.arange(len(problem.lengths)), owners(self._offsets, wrong)) | self._diverged
            self._values[wrong] = 0
            solve(problem, _CPU)
        if spoilt is None:
            return
        for values, which in (
            (problem.log_likelihood, spoilt),
            (problem.marginals, spoilt[self._sequences]),
            (problem.grad_emissions, spoilt[self._sequences]),
            (problem.grad_transitions, slice(None)),
        ):
            if values is not None:
                values[which] = np.nan

    def _padded(self, values: Array) -> Array:
        padded = np.zeros(self._shape, values.dtype)
        padded.reshape(-1, self._shape[2])[self._positions] = values
        return padded
