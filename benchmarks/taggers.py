"""Seeded output of a made-up tagger, for the kernels and their peers."""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from seqeval_cli.crf.model import Model, build_model
from seqeval_cli.sequences import Array, Sequences, offsets_of

TAG_COUNTS = (9, 37, 133)  # IOB2 with the 4 types of CoNLL-2003, the 18 of OntoNotes and the 66 of Few-NERD


@dataclass(frozen=True)
class Tagged:
    matrix: Array  # [K + 2, K]
    model: Model
    emissions: Sequences
    gold: Array

    @property
    def tokens(self) -> int:
        return self.emissions.tokens

    def copy(self) -> "Tagged":
        emissions = Sequences(self.emissions.values.copy(), self.emissions.offsets.copy())
        return Tagged(self.matrix, self.model, emissions, self.gold.copy())


def run_all(work: Callable[[Tagged], object], batches: list[Tagged], each: Callable[..., Iterator[object]]) -> None:
    """`each` is `map`, or that of a pool. Results are dropped as they come."""
    deque(each(work, batches), maxlen=0)


def shown(rate: float) -> str:
    return f"{rate / 1e6:,.0f} M tokens/s" if rate >= 1e8 else f"{rate / 1e6:.3g} M tokens/s"


def sentence_lengths(tokens: int) -> Array:
    """About 20 tokens each, with a long tail."""
    return np.random.default_rng(0).gamma(3, 6.5, max(tokens // 20, 1)).astype(np.int64) + 1


def tagged(tag_count: int, lengths: Array, dtype: str = "float32") -> Tagged:
    """Well-formed IOB2 with about a fifth of the tokens in chunks, and noisy emissions that mostly favour it."""
    rng, offsets = np.random.default_rng(tag_count), offsets_of(lengths)
    begins = rng.random(offsets[-1]) < 0.13
    gold = np.where(begins, 1 + 2 * rng.integers(0, (tag_count - 1) // 2, offsets[-1]), 0).astype(np.int32)
    inside = np.roll(begins, 1) & ~begins & (rng.random(offsets[-1]) < 0.6)
    inside[offsets[:-1]] = False
    gold[inside] = np.roll(gold, 1)[inside] + 1
    values = rng.standard_normal((offsets[-1], tag_count), np.float32) * np.float32(1.5)
    values[np.arange(len(gold)), gold] += 8
    matrix = rng.normal(0, 0.5, (tag_count + 2, tag_count)).astype(dtype)
    return Tagged(matrix, build_model(matrix, tag_count), Sequences(values.astype(dtype), offsets), gold)


def tag_names(tag_count: int) -> tuple[str, ...]:
    return ("O", *(f"{prefix}-{number}" for number in range(tag_count // 2) for prefix in "BI"))


def padded_batches(data: Tagged, size: int) -> list[tuple[Array, Array, Array]]:
    """Emissions, gold and lengths as the peers like them best: sorted by length, so that little is padding."""
    lengths, batches = data.emissions.lengths, []
    order = np.argsort(-lengths, kind="stable")
    for chosen in np.split(order, range(size, len(order), size)):
        steps = np.minimum(np.arange(lengths[chosen[0]]), lengths[chosen, None] - 1)
        positions = data.emissions.offsets[chosen, None] + steps
        batches.append((data.emissions.values[positions], data.gold[positions].astype(np.int64), lengths[chosen]))
    return batches
