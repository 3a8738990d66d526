"""--worst: the few sequences that most deserve a look, kept as batches go by."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from seqeval_cli.inputs.batch import Batch, id_key
from seqeval_cli.records import plain
from seqeval_cli.sequences import Array, Indices, Sequences

_SHOWN_TOKENS = 120  # of each: a list of suspects must stay small enough to travel


@dataclass(frozen=True)
class Suspect:
    sequence: int
    badness: float
    figures: dict[str, float]
    id: Any
    length: int
    text: list[str]
    gold: list[str]
    pred: list[str]


def worst_of(badness: Array, count: int) -> Indices:
    """Worst first, and the earlier of equals."""
    return np.argsort(-badness, kind="stable")[:count]


def _spelled(tags: Sequences | None) -> list[str]:
    if tags is None:
        return []
    ids = tags.values[:_SHOWN_TOKENS]
    return list((ids.astype(str) if tags.names is None else np.array(tags.names, object)[ids]).tolist())


def suspect(
    batch: Batch, index: int, badness: float, figures: dict[str, float], gold: Sequences | None, path: Sequences | None
) -> Suspect:
    text = [] if batch.tokens is None else batch.tokens[index].values[:_SHOWN_TOKENS].fill_null("").to_pylist()
    return Suspect(
        sequence=batch.first + index,
        badness=float(badness),
        figures={name: float(value) for name, value in figures.items()},
        id=plain(batch.fields["id"][index].as_py()) if "id" in batch.fields else None,
        length=int(batch.offsets[index + 1] - batch.offsets[index]),
        text=text,
        gold=_spelled(gold and gold.between(index, index + 1)),
        pred=_spelled(path),
    )


@dataclass(frozen=True)
class Suspects:
    limit: int
    kept: list[Suspect]

    def __add__(self, later: "Suspects") -> "Suspects":
        ranked = sorted(self.kept + later.kept, key=lambda one: -one.badness)
        return Suspects(self.limit, ranked[: self.limit])

    def renumbered(self, shift: int) -> "Suspects":
        return Suspects(self.limit, [replace(one, sequence=one.sequence + shift) for one in self.kept])

    def listed(self, id_column: str | None) -> Sequence[dict[str, Any]] | None:
        if not self.limit:
            return None
        key = id_column and id_key(id_column, ("sequence", "nll", "nll_per_token", "probability"))
        return [{"sequence": one.sequence, **({key: one.id} if key else {}), **one.figures} for one in self.kept]
