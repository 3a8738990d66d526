"""Removing the positions that an archive's own label_ids mark, as Trainer.predict saves them beside its logits."""

from dataclasses import replace

import numpy as np

from seqeval_cli.inputs.arrays import MARKS
from seqeval_cli.inputs.batch import Batch
from seqeval_cli.inputs.padding import Padding, kept_lengths, pads_only_ends
from seqeval_cli.inputs.selection import Selection
from seqeval_cli.inputs.tags import ignored_positions
from seqeval_cli.sequences import Array, Indices


def apply_marks_that_leave(batch: Batch, padding: Padding, lengths: Indices) -> None:
    """Lengths may count words, where an archive has word pieces. Its own marks then go first."""
    gold = batch.selections.get("gold")
    for name in [name for name in batch.selections if name.startswith(MARKS)]:
        mark = batch.selections[name]
        of_words = np.array_equal(kept_lengths(mark, keep := _real(batch, mark)), lengths)
        if of_words and (gold is None or pads_only_ends(gold, _real(batch, gold))):
            padding.remove(batch, batch.selections.pop(name), keep, [name.removeprefix(MARKS)])


def apply_marks(batch: Batch, padding: Padding) -> None:
    """An archive's label_ids take positions from its logits, and from every input that has no marks of its own."""
    selections = batch.selections
    marks = {role.removeprefix(MARKS): selections.pop(role) for role in list(selections) if role.startswith(MARKS)}
    others = [role for role in selections if role not in marks]
    for role, mark in marks.items():
        keep = _real(batch, mark)
        if (gold := selections.get("gold")) and not (words := _real(batch, gold)).all():
            as_many = np.array_equal(kept_lengths(gold, words), kept_lengths(mark, keep))
            if as_many and pads_only_ends(gold, words):  # it has a tag for each word, and padding of its own
                padding.remove(batch, gold, words, ["gold"])
        padding.remove(batch, mark, keep, [role, *others])


def _real(batch: Batch, ids: Selection) -> Array:
    """Where they are no padding."""
    reading = replace(batch.plan.inputs.reading, ignore_tags=())
    ignored = ignored_positions(ids.sequences(), ids.role in ids.piece.spelled, None, reading)
    return ~ignored if len(ignored) == ids.offsets[-1] else np.ones(ids.offsets[-1], bool)
