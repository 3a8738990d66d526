"""A model's scores in the forms that the kernels read, made once for each type and row width."""

from ctypes import addressof, c_char
from functools import cached_property, lru_cache

import numpy as np

from seqeval_cli.crf.model import Model
from seqeval_cli.sequences import Array

# As in native/exact.h. Large parts are counted in units, so that no sum of them overflows.
_LARGEST_SMALL, UNIT = 2.0**20, 2.0**40
LINE = 64  # bytes of a cache line


class Tables:
    """Rows are padded to `width` with tags that cannot occur. A softmax has one row in place of each K × K matrix."""

    def __init__(self, model: Model, dtype: np.dtype[np.floating], width: int) -> None:
        self.dtype, self.width = dtype, width
        self.uniform = model.transitions is None
        steps = np.zeros((1, model.tag_count)) if model.transitions is None else model.transitions
        self.start, self.end, self.transitions = (
            np.ascontiguousarray(scores, np.float64) for scores in (model.start, model.end, steps)
        )
        highest = (float(scores.max()) for scores in (self.start, self.end, self.transitions))
        self.start_shift, self.end_shift, self.step_shift = (top if top > -np.inf else 0.0 for top in highest)
        single = dtype == np.float32
        # Mass under this may be wrong in its last digits, because terms of its sum underflowed.
        self.floor = model.tag_count * (1e-30 if single else 1e-290)
        # A score beyond this rounds away the differences that Viterbi compares.
        self.moderate = 2.0**12 if single else 2.0**24
        self.has_huge_score = max(self.start_shift, self.end_shift, self.step_shift) >= self.moderate

    @cached_property
    def edge_scores(self) -> Array:
        """The start and the end."""
        return self._padded(np.stack([self.start, self.end]), -np.inf)

    @cached_property
    def scores_from(self) -> Array:
        return self._padded(self.transitions, -np.inf)

    @cached_property
    def scores_into(self) -> Array:
        return self._transposed(self.transitions, -np.inf)

    @cached_property
    def edge_factors(self) -> Array:
        """The start's and the end's factors, their surprises, and the sum of the factors into each tag."""
        with np.errstate(over="ignore"):
            relative = np.stack([self.start - self.start_shift, self.end - self.end_shift])
        into = np.exp(self._relative_steps).sum(axis=0) * (len(self.start) if self.uniform else 1)
        return self._padded(np.vstack([np.exp(relative), surprises(relative), into]), 0)

    @cached_property
    def factors_from(self) -> Array:
        """exp(score), scaled so that the largest is 1."""
        return self._padded(np.exp(self._relative_steps), 0)

    @cached_property
    def factors_into(self) -> Array:
        return self._transposed(np.exp(self._relative_steps), 0)

    @cached_property
    def surprises_into(self) -> Array:
        """factor × −log(factor), for the entropy."""
        return self._transposed(np.exp(self._relative_steps) * surprises(self._relative_steps), 0)

    @cached_property
    def split_from(self) -> Array:
        """For each tag, a row of large parts and a row of small parts."""
        return self._padded(np.stack(split(self.scores_from), axis=1).reshape(-1, self.width), 0)

    @property
    def _relative_steps(self) -> Array:
        with np.errstate(over="ignore"):
            return self.transitions - self.step_shift

    def _transposed(self, matrix: Array, fill: float) -> Array:
        return self._padded(matrix if self.uniform else matrix.T, fill)

    def _padded(self, rows: Array, fill: float) -> Array:
        padded = _aligned_bytes(len(rows) * self.width * self.dtype.itemsize).view(self.dtype).reshape(-1, self.width)
        padded[:] = fill
        with np.errstate(over="ignore"):
            padded[:, : rows.shape[1]] = rows
        return padded


def address(array: Array) -> int:
    """As `array.ctypes.data`, in a third of the time where ctypes can take the buffer."""
    try:
        return addressof(c_char.from_buffer(array))  # type: ignore[arg-type]
    except (TypeError, ValueError):  # read-only, or empty
        return array.ctypes.data


def _aligned_bytes(size: int) -> Array:
    """Memory that starts on a cache line, so that no vector straddles two."""
    memory = np.empty(size + LINE, np.uint8)
    start = -address(memory) % LINE
    return memory[start : start + size]


def split(scores: Array) -> tuple[Array, Array]:
    """The large part, in UNITs, and the small part. One of them is 0."""
    scores = scores.astype(np.float64)
    large = np.abs(scores) > _LARGEST_SMALL
    return np.where(large, scores / UNIT, 0), np.where(large, 0, scores)


def surprises(relative: Array) -> Array:
    """−score, capped where its factor is 0 anyway, so that their product is no NaN."""
    return np.asarray(np.minimum(-relative, 1000))


@lru_cache(maxsize=4)
def tables_of(model: Model, dtype: np.dtype[np.floating], width: int) -> Tables:
    return Tables(model, dtype, width)
