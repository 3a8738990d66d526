"""Walking all inputs in step: the same sequences in each, less padding and ignored positions, or an error."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from seqeval_cli.errors import Trouble, warn
from seqeval_cli.files.pieces import Kind, Piece
from seqeval_cli.files.shards import Shard
from seqeval_cli.inputs.padding import Removal, Selection, ignored_positions
from seqeval_cli.inputs.plan import Plan
from seqeval_cli.inputs.streams import Cursor, FlatCursor, Form, fitting, numbered_pieces, pieces_from, whole_numbers
from seqeval_cli.sequences import Array, Indices, Sequences, offsets_of, trouble_at


@dataclass(eq=False)
class Fragment:
    first: int  # the number of its first sequence in the whole input
    count: int
    pieces: list[Piece]
    selections: dict[str, Selection] = field(default_factory=dict)

    @property
    def offsets(self) -> Indices:
        return next(iter(self.selections.values())).offsets

    @property
    def size(self) -> int:
        """In bytes, roughly."""
        return 8 * self.count + sum(one.stored.values.nbytes for one in self.selections.values())

    def add(self, piece: Piece, *, padded: bool = False) -> None:
        self.pieces.append(piece)
        for role, column in piece.tokens.items():
            self.selections[role] = Selection(piece, role, column.offsets, padded=padded)

    def holding(self, role: str) -> list[Piece]:
        """The pieces that have this per-sequence field."""
        return [piece for piece in self.pieces if role in piece.fields]

    def selection_in(self, piece: Piece) -> Selection:
        return self.selections[next(iter(piece.tokens))]


def first_of(wrong: np.ndarray) -> int:
    return int(np.argmax(wrong))


@contextmanager
def placing(fragments: Sequence[Fragment]) -> Iterator[None]:
    """Give an error that counts sequences from the first of these its file, its line and its true number."""
    try:
        yield
    except Trouble as trouble:
        if trouble.file is None and trouble.role is not None:
            _place(trouble, fragments)
        raise


def _place(trouble: Trouble, fragments: Sequence[Fragment]) -> None:
    number = fragments[0].first + (trouble.sequence or 0)
    fragment = next(fragment for fragment in reversed(fragments) if fragment.first <= number)
    selection = fragment.selections.get(trouble.role or "")
    piece = selection.piece if selection else next(iter(fragment.holding(trouble.role or "")), fragment.pieces[0])
    trouble.file = piece.label
    if trouble.sequence is not None:
        within = number - fragment.first
        trouble.sequence, trouble.row = number, piece.first + within
        trouble.line = selection.line(within, trouble.token) if selection else None


_TOO_MANY_ALIKE = 50  # sequences of one length, to be chance
_TOO_MANY_NESTED = 5  # rows of a mask, each within the one before


def text_of(fragment: Fragment, piece: Piece) -> Any:
    """A piece's text for the tokens kept, or None where it counts otherwise (words, beside subword tags)."""
    from seqeval_cli.files.outputs.arrow import in_usual_type

    text = fragment.selection_in(piece).applied_to(in_usual_type(piece.fields["text"]))
    offsets = text.offsets.to_numpy()
    return text if np.array_equal(offsets - offsets[0], fragment.offsets) else None


class Agreement:
    def __init__(self, plan: Plan) -> None:
        self._fields = plan.fields
        # A caller's lists may be a padded batch, unless they are of strings.
        held = [stream.source.values for stream in plan.streams]
        spelled = any(type(one) is Sequences and one.names is not None for one in held)
        self._may_be_padded = not spelled and not plan.padding_told and set(plan.kinds.values()) != {Kind.NUMBERS}
        self._warned = False

    def check(self, fragment: Fragment) -> None:
        for role, name in self._fields.items():
            if not fragment.holding(role):
                raise Trouble(f"--{role} names the column {name!r}, which no input has.")
        if self._may_be_padded and fragment.first == 0:
            self._check_padding(fragment)
        if fragment.first == 0 and (mask := fragment.selections.get("mask")) and mask.padded:
            _check_axes(mask.stored.values.reshape(fragment.count, -1) != 0, mask.piece.label)
        pieces = fragment.holding("id")
        for piece in pieces[1:]:
            ours, theirs = pieces[0].fields["id"], piece.fields["id"]
            if (sequence := _first_difference(ours, theirs)) is not None:
                message = f"its id is {ours[sequence].as_py()!r}, but {theirs[sequence].as_py()!r} in {piece.label}."
                role = next(iter(pieces[0].tokens))
                raise Trouble(message, "Sort the inputs into the same order.", role=role, sequence=sequence)
        if not self._warned and len(pieces := fragment.holding("text")) > 1:
            self._check_text(fragment, pieces)

    def _check_padding(self, fragment: Fragment) -> None:
        """A table knows its sequences, so this is no error as it is for an array."""
        lengths, piece = np.diff(fragment.offsets), next(iter(fragment.selections.values())).piece
        enough = 2 if any(one.suggests_padding for one in fragment.pieces) else _TOO_MANY_ALIKE
        untouched = all(one.kept is None and one.piece.lines is None for one in fragment.selections.values())
        if untouched and len(lengths) >= enough and lengths.min() == lengths.max() > 1:
            warn(
                f"The first {len(lengths):,} sequences of {piece.label} all have {lengths[0]} tokens, and any padding "
                "among them counts. Give --mask or --lengths, or --no-padding if every row is full."
            )

    def _check_text(self, fragment: Fragment, pieces: list[Piece]) -> None:
        texts = [(piece, text.flatten()) for piece in pieces if (text := text_of(fragment, piece)) is not None]
        for piece, theirs in texts[1:]:
            own, ours = texts[0]
            if (position := _first_difference(ours, theirs)) is not None:
                sequence = int(np.searchsorted(fragment.offsets, position, side="right")) - 1
                warn(
                    f"The token text differs, first in sequence {fragment.first + sequence}, "
                    f"token {position - fragment.offsets[sequence]}: {ours[position].as_py()!r} in {own.label}, "
                    f"{theirs[position].as_py()!r} in {piece.label}. Are they in the same order?"
                )
                self._warned = True
                return


def _check_axes(mask: Array, label: str) -> None:
    """pytorch-crf puts time first by default. Then a mask's columns are runs of ones, and its rows have holes."""
    falls, rises = ((mask[:, 1:] < mask[:, :-1]).any(), (mask[:, 1:] > mask[:, :-1]).any())
    if len(mask) >= _TOO_MANY_NESTED and falls and rises and mask[0].all() and (mask[1:] <= mask[:-1]).all():
        warn(f"{label} looks like [steps, sequences], but is read as [sequences, steps]. If so, swap the axes.")


def _first_difference(ours: Any, theirs: Any) -> int | None:
    if ours.equals(theirs):
        return None
    import pyarrow as pa
    import pyarrow.compute as pc

    ours, theirs = ours.cast(pa.large_string()), theirs.cast(pa.large_string())  # 7 and "7" are one id
    differs = pc.coalesce(pc.not_equal(ours, theirs), pc.xor(ours.is_null(), theirs.is_null()))
    wrong = differs.to_numpy(zero_copy_only=False)
    return first_of(wrong) if wrong.any() else None


_SAME_SEQUENCES = "Every input must hold the same sequences, in the same order."


class Aligner:
    def __init__(self, plan: Plan, first: int = 0) -> None:
        self.plan = plan
        self.next = first  # the number of the next sequence
        self._companions = [Cursor(stream, pieces_from(stream, first)) for stream in plan.companions]
        self._flats = [FlatCursor(stream) for stream in plan.flats]
        self._agreement = Agreement(plan)
        self._widths: dict[str, int | None] = {}  # by role: the one length of all rows so far
        self._already_removed: dict[tuple[str, str], bool] = {}
        cutting = [stream for stream in plan.streams if stream.form is not Form.FLAT and stream.role != "weights"]
        bounds = [stream for stream in cutting if stream.role in ("lod", "lengths") or stream.form is Form.WHOLE]
        tables = [stream for stream in cutting if stream.form is Form.TABLE]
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
                cutter = next(cursor for cursor in cursors if cursor.stream.wanted is self._cutter.wanted)
                token_bytes = max(1, sum(flat.token_bytes for flat in self._flats))
                tokens = cutter.stream.options.batch_bytes // token_bytes
                count = fitting(self._offsets_ahead(cutter, min(count, max(1, tokens))), tokens)
            fragment = Fragment(self.next, count, [])
            for cursor in cursors:
                fragment.add(cursor.take(count), padded=cursor.stream.form is Form.PADDED)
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
                raise Trouble(message, _SAME_SEQUENCES, file=str(cursor.stream.source), sequence=self.next)
        for flat in self._flats:
            flat.finish(str(self._cutter.source))

    def _in_step(self, count: int) -> int:
        for cursor in self._companions:
            if not (count := min(count, cursor.ready())):
                message = f"has no counterpart: {cursor.stream.source} ends before it."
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
        if any(flat.stream.role == "gold" or flat.tokens == self._unmasked for flat in waiting):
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
    for stream in plan.streams:
        if stream.role == "mask" and stream.form is Form.PADDED:
            return sum(int(np.count_nonzero(piece.tokens["mask"].values)) for piece in pieces_from(stream, 0))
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
