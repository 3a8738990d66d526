"""Seeded models and emissions of each awkward kind."""

import numpy as np

from seqeval_cli.crf.model import build_model
from seqeval_cli.sequences import Sequences, offsets_of

NAMES = ("I-A", "B-A", "O", "E-A", "I-B")


def sprinkled(value, share=0.35):
    def draw(rng, shape, dtype):
        mask = np.finfo(dtype).min if value == "lowest" else value
        return np.where(rng.random(shape) < share, mask, rng.normal(0, 2, shape))

    return draw


def normal(spread, mean=0):
    return lambda rng, shape, dtype: rng.normal(mean, spread, shape)


def whole(rng, shape, dtype):
    return rng.integers(-1, 2, shape).astype(float)


def masked_rows(rng, shape, dtype):
    return np.where(rng.random((shape[0], 1)) < 0.3, -(2.0**100), rng.normal(0, 2, shape))


# How the emissions and the transitions are drawn.
KINDS = {
    "plain": (normal(2), normal(1)),
    "softmax": (normal(3), None),
    "masked softmax": (sprinkled(-np.inf), None),
    "ties": (whole, whole),
    "spread 25": (normal(25), normal(25)),
    "spread 1000": (normal(1000), normal(1000)),
    "offset": (normal(2, 1e5), normal(1, -1e6)),
    "forbidden": (sprinkled(-np.inf), sprinkled(-np.inf)),
    "masks of -1e4": (normal(40), sprinkled(-1e4)),
    "masks of -1e30": (sprinkled(-(2.0**100), 0.5), sprinkled(-(2.0**100), 0.5)),
    "masked rows": (masked_rows, sprinkled(-1e9)),
    "lowest float": (sprinkled("lowest", 0.2), sprinkled(-np.inf, 0.2)),
    "huge gains": (sprinkled(2.0**100), normal(1)),
    "wider than float32": (normal(2), sprinkled(-(2.0**900), 0.6)),
}


def draw_case(kind, tag_count, lengths, dtype, seed=0):
    """A model, emissions and gold ids."""
    rng = np.random.default_rng([seed, tag_count, *kind.encode()])
    draw_emissions, draw_transitions = KINDS[kind]
    offsets = offsets_of(np.array(lengths, np.int64))
    values = draw_emissions(rng, (offsets[-1], tag_count), dtype).astype(dtype)
    matrix = draw_transitions and draw_transitions(rng, (tag_count + 2, tag_count), dtype)
    gold = rng.integers(0, tag_count, offsets[-1], np.int32)
    return build_model(matrix, tag_count), Sequences(values, offsets), gold


def pieces(values, offsets):
    return np.split(values, offsets[1:-1])


def joined(rows, tag_count, dtype):
    values = np.concatenate([np.empty((0, tag_count)), *rows]).astype(dtype)
    return Sequences(values, offsets_of(np.array([len(row) for row in rows], np.int64)))


def assert_close(got, want, dtype, scale=1):
    tolerance = scale * (2e-5 if np.dtype(dtype) == np.float32 else 2e-9)
    np.testing.assert_allclose(got, want, rtol=tolerance, atol=tolerance, equal_nan=False)
