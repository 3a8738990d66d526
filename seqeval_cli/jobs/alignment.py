"""Walking all inputs in step: the same sequences in each, less padding and ignored positions, or an error."""

from collections.abc import Iterator

import numpy as np

from seqeval_cli.errors import Trouble
from seqeval_cli.files.shards import Shard
from seqeval_cli.jobs.agreement import Agreement
from seqeval_cli.jobs.cursors import Cursor, FlatCursor, numbered_pieces, pieces_from
from seqeval_cli.jobs.feeds import Form, fitting, whole_numbers
from seqeval_cli.jobs.fragments import Fragment, first_of, placing
from seqeval_cli.jobs.plan import Plan
from seqeval_cli.jobs.selection import Removal, Selection, ignored_positions
from seqeval_cli.sequences import Array, Indices, offsets_of, trouble_at

_SAME_SEQUENCES = "Every input must hold the same sequences, in the same order."


class Aligner:
    def __init__(self, plan: Plan, first: int = 0) -> None:
        self.plan = plan
        self.next = first  # the number of the next sequence
        self._companions = [Cursor(feed, pieces_from(feed, first)) for feed in plan.companions]
        self._flats = [FlatCursor(feed) for feed in plan.flats]
        self._agreement = Agreement(plan)
        self._widths: dict[str, int | None] = {}  # by role: the one length of all rows so far
        self._already_removed: dict[tuple[str, str], bool] = {}
        cutting = [feed for feed in plan.feeds if feed.form is not Form.FLAT and feed.role != "weights"]
        bounds = [feed for feed in cutting if feed.role in ("lod", "lengths") or feed.form is Form.WHOLE]
        tables = [feed for feed in cutting if feed.form is Form.TABLE]
        self._cutter = (bounds or tables or cutting)[0]  # gives flat arrays their sequences
        # Beside padded arrays alone, a flat one either has their padding or is what remains without it.
        self._unpadded: list[FlatCursor] = []
        if self._flats and self._cutter.form is Form.PADDED:
            positions = sum(np.prod(self._cutter.array(shard).shape[:2]) for shard in self._cutter.shards)
            self._unpadded = [flat for flat in self._flats if flat.tokens != positions]
        self._unmasked = _positions_kept_by_mask(plan) if self._unpadded else None

    def fragments(self, shard: Shard) -> Iterator[Fragment]:
        leader = Cursor(self.plan.leader, numbered_pieces(self.plan.leader, shard, self.next))
        cursors = [leader, *self._companions]
        while ready := leader.ready():
            count = self._in_step(ready)
            if self._flats:
                cutter = next(cursor for cursor in cursors if cursor.feed.wanted is self._cutter.wanted)
                token_bytes = max(1, sum(flat.token_bytes for flat in self._flats))
                tokens = cutter.feed.options.batch_bytes // token_bytes
                count = fitting(self._offsets_ahead(cutter, min(count, max(1, tokens))), tokens)
            fragment = Fragment(self.next, count, [])
            for cursor in cursors:
                fragment.add(cursor.take(count), padded=cursor.feed.form is Form.PADDED)
            with placing([fragment]):
                self._align(fragment)
                self._agreement.check(fragment)
            self.next += count
            yield fragment

    def skip(self, count: int) -> None:
        """Pass over a shard of so many sequences."""
        while count:
            step = self._in_step(count)
            for cursor in self._companions:
                cursor.take(step)
            self.next, count = self.next + step, count - step

    def finish(self) -> None:
        """After the last shard, nothing may be left of any input."""
        for cursor in self._companions:
            if cursor.ready():
                message = f"has no counterpart: {self.plan.leader.source} ends after {self.next} sequences."
                raise Trouble(message, _SAME_SEQUENCES, file=str(cursor.feed.source), sequence=self.next)
        for flat in self._flats:
            flat.finish(str(self._cutter.source))

    def _in_step(self, count: int) -> int:
        for cursor in self._companions:
            if not (count := min(count, cursor.ready())):
                message = f"has no counterpart: {cursor.feed.source} ends before it."
                raise Trouble(message, _SAME_SEQUENCES, file=str(self.plan.leader.source), sequence=self.next)
        return count

    @staticmethod
    def _offsets_ahead(cursor: Cursor, count: int) -> Indices:
        piece = cursor.peek(count)
        if "lengths" in piece.fields:
            return offsets_of(whole_numbers(piece, "lengths"))
        return next(iter(piece.tokens.values())).offsets

    def _align(self, fragment: Fragment) -> None:
        selections = fragment.selections
        if bounds := fragment.holding("lengths"):
            offsets = offsets_of(whole_numbers(bounds[0], "lengths"))
            for role, selection in selections.items():
                selections[role] = self._bounded(selection, offsets, bounds[0].label)
        else:
            offsets = (selections.get(self._cutter.role) or next(iter(selections.values()))).offsets
        self._cut(fragment, [flat for flat in self._flats if flat not in self._unpadded], offsets)
        if mask := selections.get("mask"):
            self._remove(fragment, mask, _kept_by(mask))
        # A flat array that lacks the padding still has the ignored positions if gold is one, or if its size says so.
        waiting = self._unpadded
        if any(flat.feed.role == "gold" or flat.tokens == self._unmasked for flat in waiting):
            self._cut(fragment, waiting, fragment.offsets)
            waiting = []
        if gold := selections.get("gold"):
            ignored = ignored_positions(gold.sequences(), "gold" in gold.piece.spelled, self.plan.ignore_id)
            if ignored.any() and len(ignored) == gold.offsets[-1]:
                self._remove(fragment, gold, ~ignored)
            elif self.plan.ragged_padding and not mask:
                self._remove(fragment, gold, np.ones(gold.offsets[-1], bool))
        self._cut(fragment, waiting, fragment.offsets if waiting else offsets)
        reference = selections.get("gold") or next(iter(selections.values()))
        for selection in selections.values():
            if not np.array_equal(selection.offsets, reference.offsets):
                raise _unequal(selection, reference.lengths, _describe(reference, selection))

    def _cut(self, fragment: Fragment, flats: list[FlatCursor], offsets: Indices) -> None:
        for flat in flats:
            fragment.add(flat.take(offsets, fragment.first, str(self._cutter.source)))

    def _bounded(self, selection: Selection, offsets: Indices, label: str) -> Selection:
        stored, lengths = selection.lengths, np.diff(offsets)
        if (stored != self._widths.setdefault(selection.role, int(stored[0]))).any():
            self._widths[selection.role] = None
        if np.array_equal(stored, lengths):
            return selection
        # A table's rows count as padded only if the lengths are its own, or if the rows are all alike.
        alike = self._widths[selection.role] is not None and not self._flats and selection.piece.lines is None
        if not (selection.padded or alike or selection.piece.label == label):
            raise _unequal(selection, lengths, label)
        if (lengths > stored).any():
            raise _unequal(selection, lengths, label, lengths > stored)
        return selection.trimmed(offsets)

    def _remove(self, fragment: Fragment, remover: Selection, keep: Array) -> None:
        removal = Removal(keep, remover.offsets)
        for role, selection in fragment.selections.items():
            misfits = removal.misfits(selection, may_overhang=selection.padded and self.plan.ragged_padding)
            # An input may come with those positions already gone, as our own tables do: but then all of it.
            already = np.array_equal(selection.offsets, removal.kept_offsets)
            consistent = (
                not removal.has_holes or self._already_removed.setdefault((remover.role, role), already) == already
            )
            if not consistent or (misfits.any() and not already):
                where = _describe(remover, selection)
                if self._already_removed.get((remover.role, role)) or _is_nearer(selection, removal):
                    raise _unequal(selection, np.diff(removal.kept_offsets), f"{where}, removed positions aside")
                raise _unequal(selection, remover.lengths, where, misfits)
            if not already:
                fragment.selections[role] = removal.applied_to(selection)


def _positions_kept_by_mask(plan: Plan) -> int | None:
    for feed in plan.feeds:
        if feed.role == "mask" and feed.form is Form.PADDED:
            return sum(int(np.count_nonzero(piece.tokens["mask"].values)) for piece in pieces_from(feed, 0))
    return None


def _is_nearer(selection: Selection, removal: Removal) -> bool:
    """Whether an input that fits neither way is more like what remains than like what was there."""
    lengths = selection.lengths
    return bool((lengths == np.diff(removal.kept_offsets)).sum() > (lengths == np.diff(removal.offsets)).sum())


def _kept_by(mask: Selection) -> Array:
    values = mask.sequences().values
    if values.size != len(values) or "mask" in mask.piece.spelled:
        raise Trouble("a mask has one number or boolean for each position.", role="mask")
    values = values.reshape(-1)
    if values.dtype != bool and not (valid := values >= 0).all():
        position = first_of(~valid)
        hint = "A mask is 0 where a position is removed and 1 where it is kept; an additive mask is the reverse."
        raise trouble_at(mask.offsets, position, "mask", f"the mask holds {values[position]}.", hint)
    return np.asarray(values != 0)


def _describe(other: Selection, selection: Selection) -> str:
    return other.role if other.piece.label == selection.piece.label else f"{other.role} ({other.piece.label})"


def _unequal(selection: Selection, lengths: Indices, where: str, wrong: Array | None = None) -> Trouble:
    sequence = first_of(selection.lengths != lengths if wrong is None else wrong)
    message = (
        f"{selection.role} has {selection.lengths[sequence]} tokens, but there are {lengths[sequence]} in {where}."
    )
    hint = "Inputs must have the same tokens. Was one truncated, or split into sentences differently?"
    return Trouble(message, hint, role=selection.role, sequence=sequence)
