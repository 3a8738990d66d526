"""Remove padding and ignored positions from every input of a batch."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from seqeval_cli.errors import InputError, option
from seqeval_cli.inputs.batch import Batch, Selection
from seqeval_cli.inputs.streams import LABEL_IDS
from seqeval_cli.inputs.tags import ignored_positions
from seqeval_cli.sequences import Array, Indices, error_at, first_of, offsets_of


@dataclass(frozen=True, eq=False)
class _Removal:
    """The positions that a mask, or gold's ignored ids, take out of every input."""

    keep: Array
    offsets: Indices

    @cached_property
    def positions(self) -> Indices:
        return np.flatnonzero(self.keep)

    @cached_property
    def kept_offsets(self) -> Indices:
        return np.searchsorted(self.positions, self.offsets)

    @cached_property
    def reach(self) -> Indices:
        """How long each sequence must be to hold its last kept position."""
        lengths = np.diff(self.kept_offsets)
        last = np.concatenate([[0], self.positions + 1])[self.kept_offsets[1:]]
        return np.where(lengths > 0, last - self.offsets[:-1], 0)

    @property
    def has_holes(self) -> bool:
        return not np.array_equal(offsets_of(self.reach), self.kept_offsets)

    def without(self, absent: Array) -> "_Removal":
        """For an input in which these sequences are empty, since it lacks them."""
        lengths = np.diff(self.offsets)
        return _Removal(self.keep[np.repeat(~absent, lengths)], offsets_of(np.where(absent, 0, lengths)))

    def misfits(self, selection: Selection, *, may_overhang: bool) -> Array:
        """For each sequence, whether its positions cannot be these. Trailing padding need not be there."""
        lengths = selection.lengths
        return np.asarray((lengths < self.reach) | ((lengths > np.diff(self.offsets)) & (not may_overhang)))

    def applied_to(self, selection: Selection) -> Selection:
        positions = self.positions
        if not np.array_equal(selection.offsets, self.offsets):
            positions = positions + np.repeat(selection.offsets[:-1] - self.offsets[:-1], np.diff(self.kept_offsets))
        return selection.keeping(positions, self.kept_offsets)


@dataclass
class Padding:
    """Remembers how each input was padded in earlier batches, since it must be so throughout."""

    _widths: dict[str, int | None] = field(default_factory=dict)  # by role: the one length of all rows so far
    _already_removed: dict[tuple[str, str], bool] = field(default_factory=dict)

    def trim(self, batch: Batch, offsets: Indices, label: str) -> None:
        """To the lengths that the file `label` gives."""
        for role, selection in batch.selections.items():
            batch.selections[role] = self._trimmed(selection, selection.within(offsets), label, bool(batch.plan.flats))

    def remove(self, batch: Batch, remover: Selection, keep: Array, roles: Iterable[str]) -> None:
        """From these roles."""
        whole = _Removal(keep, remover.offsets)
        for role in roles:
            selection = batch.selections[role]
            removal = whole if selection.piece.absent is None else whole.without(selection.piece.absent)
            still_padded = selection.padded and selection.kept is None
            misfits = removal.misfits(selection, may_overhang=still_padded and batch.plan.ragged_padding)
            # An input may come with those positions already gone, as our own tables do: but then all of it.
            already = np.array_equal(selection.offsets, removal.kept_offsets)
            consistent = (
                not removal.has_holes or self._already_removed.setdefault((remover.role, role), already) == already
            )
            if not consistent or (misfits.any() and not already):
                where = _describe(remover, selection)
                if self._already_removed.get((remover.role, role)) or _is_nearer(selection, removal):
                    raise _unequal(selection, np.diff(removal.kept_offsets), f"{where}, removed positions aside")
                raise _unequal(selection, np.diff(removal.offsets), where, misfits)
            if not already:
                batch.selections[role] = removal.applied_to(selection)

    def _trimmed(self, selection: Selection, offsets: Indices, label: str, beside_flats: bool) -> Selection:
        stored, lengths = selection.lengths, np.diff(offsets)
        if (stored != self._widths.setdefault(selection.role, int(stored[0]))).any():
            self._widths[selection.role] = None
        if np.array_equal(stored, lengths):
            return selection
        # A table's rows count as padded only if the lengths are its own, or if the rows are all alike.
        alike = self._widths[selection.role] is not None and not beside_flats and selection.piece.lines is None
        if not (selection.padded or alike or selection.piece.label == label):
            raise _unequal(selection, lengths, label)
        if (lengths > stored).any():
            raise _unequal(selection, lengths, label, lengths > stored)
        return selection.trimmed(offsets)


def kept_lengths(selection: Selection, keep: Array) -> Indices:
    return np.diff(_Removal(keep, selection.offsets).kept_offsets)


def pads_only_ends(selection: Selection, keep: Array) -> bool:
    return not _Removal(keep, selection.offsets).has_holes


def require_same_lengths(batch: Batch) -> None:
    """Check that every input has as many tokens as the first that has the sequence, which is gold if that is tags."""
    first, *others = sorted(batch.selections.values(), key=lambda one: one.role != "gold")
    for selection in others:
        if not np.array_equal(selection.offsets, expected := selection.within(batch.offsets)):
            error = _unequal(selection, np.diff(expected), _describe(first, selection))
            if batch.plan.inputs.spans and all("tokens" in one.piece.fields for one in (selection, first)):
                error.hint += f" If the same text is tokenised in two ways, give {option('align', 'text')}."
            raise error


def _is_nearer(selection: Selection, removal: _Removal) -> bool:
    """Whether an input that fits neither way is more like what remains than like what was there."""
    lengths = selection.lengths
    return bool((lengths == np.diff(removal.kept_offsets)).sum() > (lengths == np.diff(removal.offsets)).sum())


def kept_by(mask: Selection) -> Array:
    values = mask.sequences().values
    if values.size != len(values) or "mask" in mask.piece.spelled:
        raise InputError("a mask has one number or boolean for each position.", role="mask")
    values = values.reshape(-1)
    if values.dtype != bool and not (valid := values >= 0).all():
        position = first_of(~valid)
        hint = "A mask is 0 where a position is removed and 1 where it is kept; an additive mask is the reverse."
        raise error_at(mask.offsets, position, "mask", f"the mask holds {values[position]}.", hint)
    return np.asarray(values != 0)


def _describe(other: Selection, selection: Selection) -> str:
    return other.role if other.piece.label == selection.piece.label else f"{other.role} ({other.piece.label})"


def _unequal(selection: Selection, lengths: Indices, where: str, wrong: Array | None = None) -> InputError:
    sequence = first_of(selection.lengths != lengths if wrong is None else wrong)
    message = (
        f"{selection.role} has {selection.lengths[sequence]} tokens, but there are {lengths[sequence]} in {where}."
    )
    hint = "Inputs must have the same tokens. Was one truncated, or split into sentences differently?"
    if selection.padded:
        hint += f" If padded arrays are [steps, sequences], give {option('steps_first', True)}."
    return InputError(message, hint, role=selection.role, sequence=sequence)


def remove_word_pieces(batch: Batch, padding: Padding, lengths: Indices) -> None:
    """Lengths may count words, where an archive has word pieces. Its own label_ids then go first."""
    gold = batch.selections.get("gold")
    for name in [name for name in batch.selections if name.startswith(LABEL_IDS)]:
        ids = batch.selections[name]
        of_words = np.array_equal(kept_lengths(ids, keep := _real(batch, ids)), lengths)
        if of_words and (gold is None or pads_only_ends(gold, _real(batch, gold))):
            padding.remove(batch, batch.selections.pop(name), keep, [name.removeprefix(LABEL_IDS)])


def remove_by_label_ids(batch: Batch, padding: Padding) -> None:
    """An archive's label_ids take positions from its logits, and from every input that has none of its own."""
    selections = batch.selections
    label_ids = {
        role.removeprefix(LABEL_IDS): selections.pop(role) for role in list(selections) if role.startswith(LABEL_IDS)
    }
    others = [role for role in selections if role not in label_ids]
    for role, ids in label_ids.items():
        keep = _real(batch, ids)
        if (gold := selections.get("gold")) and not (words := _real(batch, gold)).all():
            as_many = np.array_equal(kept_lengths(gold, words), kept_lengths(ids, keep))
            if as_many and pads_only_ends(gold, words):  # it has a tag for each word, and padding of its own
                padding.remove(batch, gold, words, ["gold"])
        padding.remove(batch, ids, keep, [role, *others])


def _real(batch: Batch, ids: Selection) -> Array:
    """Where they are no padding."""
    reading = replace(batch.plan.inputs.reading, ignore_tags=())
    ignored = ignored_positions(ids.sequences(), ids.role in ids.piece.spelled, None, reading)
    return ~ignored if len(ignored) == ids.offsets[-1] else np.ones(ids.offsets[-1], bool)
