"""What the tables of chunk-eval and its page say in the same way."""

from collections.abc import Mapping
from typing import Any

from seqeval_cli.chunks.mistakes import NO_CHUNK

MEANINGS = {
    "type": "right boundaries, wrong type",
    "boundary": "right type, wrong boundaries",
    "both": "overlapped, with another type and other boundaries",
    "missed": "nothing predicted there",
    "spurious": "predicted where gold has nothing",
}


def points(delta: float) -> str:
    return f"{100 * delta + 0.0:+.2f}"


def significance(baseline: Mapping[str, Any]) -> str:
    """By the interval, as the gate `baseline.high=0` is."""
    if baseline["high"] < 0:
        return "significantly worse"
    return "significantly better" if baseline["low"] > 0 else "not significant"


def most_confused(confusion: Mapping[str, Mapping[str, int]], most: int) -> list[str]:
    """The labels of the commonest types, in their own order, and then O."""
    types = [label for label in confusion if label != NO_CHUNK]
    common = sorted(types, key=lambda name: -sum(confusion[name].values()) - confusion[NO_CHUNK].get(name, 0))[:most]
    return [*(name for name in types if name in common), NO_CHUNK]
