"""Forbidding what a tagging scheme forbids."""

import numpy as np

from seqeval_cli.chunks.schemes import tag_table
from seqeval_cli.crf.model import Model
from seqeval_cli.errors import InputError


def constrain(model: Model, names: tuple[str, ...], scheme: str, *, suffix: bool = False) -> Model:
    """The model in which only well-formed sequences are possible, each with the score that it had."""
    if len(names) != model.tag_count:
        raise InputError(
            f"There are {len(names)} tag names, but the emissions have {model.tag_count} tags.",
            "--constrain needs a name for each column, from --tags.",
        )
    starts, steps, ends = tag_table(tuple(names), scheme, suffix).allowed()
    transitions = model.transitions
    if not steps.all():
        transitions = np.where(steps, 0.0 if transitions is None else transitions, -np.inf)
    return Model(np.where(starts, model.start, -np.inf), np.where(ends, model.end, -np.inf), transitions)
