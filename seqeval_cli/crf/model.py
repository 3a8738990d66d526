"""A CRF's weights, from each of the layouts that frameworks save them in, and under a scheme's constraints."""

from dataclasses import dataclass

import numpy as np

from seqeval_cli.chunks.schemes import tag_table
from seqeval_cli.errors import InputError, option
from seqeval_cli.sequences import MAX_TAGS, Array

LAYOUTS = ("from-to", "to-from", "paddle-viterbi", "flair")
FLAIR_START, FLAIR_STOP = "<START>", "<STOP>"
TELLING_TOKENS = 64  # the first of the emissions, by which probabilities are told from logits


@dataclass(frozen=True, eq=False)
class Model:
    """Scores in float64, where -inf forbids. The arrays must not change: kernels keep tables made from them."""

    start: Array  # [K]
    end: Array  # [K]
    transitions: Array | None  # [from, to]; None for a plain softmax, which then costs no K × K

    @property
    def tag_count(self) -> int:
        return len(self.start)

    @property
    def matrix(self) -> Array:
        """[K + 2, K]: start, end, then [from, to]."""
        steps = np.zeros((self.tag_count,) * 2) if self.transitions is None else self.transitions
        return np.vstack([self.start, self.end, steps])


def build_model(
    matrix: Array | None,
    tag_count: int,
    *,
    start: Array | None = None,
    end: Array | None = None,
    layout: str | None = None,
    names: tuple[str, ...] | None = None,
) -> Model:
    """The model for emissions of `tag_count` columns. `matrix` is [K+2, K], square in `layout`, or None."""
    stated, layout = layout is not None, (layout or "from-to").lower()
    if layout not in LAYOUTS:
        raise InputError(f"There is no layout {layout!r}.", f"{option('layout')} takes {', '.join(LAYOUTS)}.")
    if not 1 <= tag_count <= MAX_TAGS:
        raise InputError(
            f"The emissions have {tag_count:,} columns.",
            f"They need a column per tag, from 1 to {MAX_TAGS:,}.",
            role="emissions",
        )
    edges = _edge(start, "start", tag_count), _edge(end, "end", tag_count)
    if matrix is None:
        if layout != "from-to":
            raise InputError(f"{option('layout', layout)} describes a matrix, and there is none.", "Leave it out.")
        return Model(*edges, None)

    matrix = _scores(matrix, "transitions")
    if matrix.shape == (tag_count + 2, tag_count):
        if layout != "from-to":
            raise InputError(
                f"The transitions are {list(matrix.shape)}, and {option('layout', layout)} is for a square matrix.",
                "Leave it out: a [K+2, K] matrix is start, end, then [from, to].",
                role="transitions",
            )
        model = Model(matrix[0], matrix[1], matrix[2:])
    elif matrix.shape != (tag_count, tag_count):
        raise InputError(
            f"The transitions are {list(matrix.shape)}, but the emissions have {tag_count} tags.",
            f"Give the same model's transitions, [{tag_count + 2}, {tag_count}] or [{tag_count}, {tag_count}].",
            role="transitions",
        )
    elif layout == "paddle-viterbi":
        model = _from_paddle_viterbi(matrix)
    elif layout == "flair":
        model = _from_flair(matrix, names or ())
    elif not stated and {FLAIR_START, FLAIR_STOP} <= set(names or ()):
        raise InputError(
            f"The tags include {FLAIR_START} and {FLAIR_STOP}, as flair's do, and flair stores its matrix transposed.",
            f"If flair trained this model, give {option('layout', 'flair')}. "
            f"If a row is the previous tag, give {option('layout', 'from-to')}.",
            role="transitions",
        )
    else:
        return Model(*edges, matrix if layout == "from-to" else matrix.T.copy())

    if start is not None or end is not None:
        raise InputError(
            "These transitions hold start and end scores already.",
            f"{option('start')} and {option('end')} go with a square matrix in the layout from-to or to-from.",
            role="transitions",
        )
    return model


def scaled(emissions: Array, factor: float, dtype: str) -> Array:
    """emissions × factor. What -inf forbids stays forbidden, whatever the factor."""
    if factor == 1:
        return np.require(emissions, dtype, ("C", "A"))
    with np.errstate(invalid="ignore"):
        product: Array = np.multiply(emissions, factor, dtype=dtype, order="C", casting="unsafe")
    if not np.dtype(dtype).type(factor) > 0:
        np.copyto(product, emissions, casting="unsafe", where=np.isinf(emissions))
    return product


def are_probabilities(emissions: Array) -> bool:
    """Whether a softmax seems to have been taken, by the first tokens. One-hot rows are scores as well."""
    if len(emissions) < 5 or emissions.shape[1] < 2 or not 0 <= emissions.item(0) <= 1:
        return False
    rows = emissions[:TELLING_TOKENS]
    if not 0 <= rows.min() <= rows.max() <= 1:
        return False
    return bool((abs(rows.sum(axis=1, dtype=np.float64) - 1) < 0.01).all() and ((rows > 0) & (rows < 1)).any())


def _from_paddle_viterbi(matrix: Array) -> Model:
    if len(matrix) < 2:
        message = f"{option('layout', 'paddle-viterbi')} needs a row for the start and one for the end."
        raise InputError(message, role="transitions")
    return Model(matrix[-1], matrix[-2], matrix)


def _from_flair(matrix: Array, names: tuple[str, ...]) -> Model:
    if len(names) != len(matrix) or FLAIR_START not in names or FLAIR_STOP not in names:
        raise InputError(
            f"{option('layout', 'flair')} needs {len(matrix)} tag names, among them {FLAIR_START} and {FLAIR_STOP}.",
            f"Give the tagger's whole label dictionary as {option('tags')}.",
        )
    markers = [names.index(FLAIR_START), names.index(FLAIR_STOP)]
    start, end, transitions = matrix[:, markers[0]].copy(), matrix[markers[1]].copy(), matrix.T.copy()
    start[markers] = end[markers] = transitions[markers] = transitions[:, markers] = -np.inf
    return Model(start, end, transitions)


def _edge(values: Array | None, role: str, tag_count: int) -> Array:
    if values is None:
        return np.zeros(tag_count)
    scores = _scores(values, role)
    if scores.shape not in ((tag_count,), (1, tag_count), (tag_count, 1)):
        raise InputError(
            f"The {role} scores are {list(scores.shape)}, but the emissions have {tag_count} tags.",
            "Give one score per tag.",
            role=role,
        )
    return scores.ravel()


def _scores(values: Array, role: str) -> Array:
    values = np.asarray(values)
    if values.dtype.kind == "b" or not np.can_cast(values.dtype, np.float64, "same_kind"):
        raise InputError(f"The {role} scores are of type {values.dtype}.", "They must be real numbers.", role=role)
    scores = np.array(values, np.float64, order="C")
    if not (scores < np.inf).all():
        index = np.argwhere(~np.atleast_1d(scores < np.inf))[0]
        raise InputError(
            f"The {role} score at {index.tolist()} is {np.atleast_1d(scores)[tuple(index)]}.",
            "Scores must be finite, or -inf to forbid. Did training diverge?",
            role=role,
        )
    return scores


def constrain(model: Model, names: tuple[str, ...], scheme: str, *, suffix: bool = False) -> Model:
    """The model in which only well-formed sequences are possible, each with the score that it had."""
    if len(names) != model.tag_count:
        raise InputError(
            f"There are {len(names)} tag names, but the emissions have {model.tag_count} tags.",
            f"{option('constrain', True)} needs a name for each column, from {option('tags')}.",
        )
    return allowing(model, *tag_table(tuple(names), scheme, suffix).allowed())


def allowing(model: Model, starts: Array, steps: Array, ends: Array) -> Model:
    """Return the model that forbids all but these starts [K], steps [from, to] and ends [K]."""
    transitions = model.transitions
    if not steps.all():
        transitions = np.where(steps, 0.0 if transitions is None else transitions, -np.inf)
    return Model(np.where(starts, model.start, -np.inf), np.where(ends, model.end, -np.inf), transitions)
