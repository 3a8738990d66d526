"""Walking all inputs in step: the same sequences in each, less padding and ignored positions, or an error."""

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any

import numpy as np

from seqeval_cli.errors import Trouble, warn
from seqeval_cli.files.pieces import Kind, Piece
from seqeval_cli.files.shards import Shard
from seqeval_cli.inputs.batch import Batch, gathered
from seqeval_cli.inputs.padding import Padding, unequal_lengths
from seqeval_cli.inputs.plan import Inputs, Plan, make_plan
from seqeval_cli.inputs.streams import Cursor, FlatCursor, Form, fitting, whole_numbers
from seqeval_cli.inputs.tags import ignored_positions
from seqeval_cli.resources import Resources
from seqeval_cli.sequences import Array, Indices, Sequences, first_of, offsets_of

_SAME_SEQUENCES = "Every input must hold the same sequences, in the same order."
_TOO_MANY_ALIKE = 50  # sequences of one length, to be chance
_TOO_MANY_NESTED = 5  # rows of a mask, each within the one before


class Batches:
    """The batches of a plan, in order. Each pass reads them afresh, and none plans again."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.shards_read = 0  # in the latest pass
        self._begun: Iterator[Batch] | None = None

    @classmethod
    def of(cls, inputs: Inputs, resources: Resources) -> "Batches":
        return cls(make_plan(inputs, resources))

    def __iter__(self) -> Iterator[Batch]:
        batches, self._begun = self._begun or self._read(), None
        return gathered(batches, self.plan.batch_bytes // 4)

    def __reduce__(self) -> tuple[Any, ...]:
        return Batches, (self.plan,)  # a worker begins its own pass

    def peek(self) -> Batch:
        """The first with tokens, if any has: for a job that must know K or a type. The next pass goes on from it."""
        rest, read = self._begun or self._read(), []
        for batch in rest:
            read.append(batch)
            if batch.tokens:
                break
        if not read:
            raise self.plan.no_sequences()
        self._begun = chain(read, rest)
        return read[-1]

    def _read(self) -> Iterator[Batch]:
        plan, shards = self.plan, self.plan.leader.shards
        aligner, self.shards_read = Aligner(plan, plan.first), 0
        while self.shards_read < len(shards):
            # Beside another input, a warning may have to name the shard.
            pieces, taken = plan.leader.next_shards(self.shards_read, aligner.next, together=len(plan.streams) == 1)
            yield from aligner.align(pieces)
            self.shards_read += taken
        if plan.last:
            aligner.finish()


class Aligner:
    """One pass over the inputs that accompany the leader."""

    def __init__(self, plan: Plan, first: int) -> None:
        self.plan = plan
        self.next = first  # the number of the next sequence
        self._companions = [Cursor(stream, stream.pieces_from(first)) for stream in plan.companions]
        self._flats = [FlatCursor(stream) for stream in plan.flats]
        self._padding, self._agreement = Padding(), _Agreement(plan)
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

    def batches(self, shard: Shard) -> Iterator[Batch]:
        """Those of the leader's next shard alone."""
        return gathered(self.align(self.plan.leader.pieces(shard, self.next)), self.plan.batch_bytes // 4)

    def align(self, pieces: Iterator[Piece]) -> Iterator[Batch]:
        """The leader's next pieces, each with what belongs to it of the other inputs."""
        leader = Cursor(self.plan.leader, pieces)
        cursors = [leader, *self._companions]
        while ready := leader.ready():
            count = self._in_step(ready)
            if self._flats:
                cutter = next(cursor for cursor in cursors if cursor.stream.wanted is self._cutter.wanted)
                token_bytes = max(1, sum(flat.token_bytes for flat in self._flats))
                tokens = self.plan.batch_bytes // token_bytes
                count = fitting(self._offsets_ahead(cutter, min(count, max(1, tokens))), tokens)
            batch = Batch(self.plan, self.next, count)
            for cursor in cursors:
                batch.add(cursor.take(count), padded=cursor.stream.form is Form.PADDED)
            with batch.placing():
                self._remove_padding(batch)
                self._agreement.check(batch)
            self.next += count
            yield batch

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

    def _remove_padding(self, batch: Batch) -> None:
        selections = batch.selections
        if bounds := batch.holding("lengths"):
            offsets = offsets_of(whole_numbers(bounds[0], "lengths"))
            self._padding.trim(batch, offsets, bounds[0].label)
        else:
            offsets = (selections.get(self._cutter.role) or next(iter(selections.values()))).offsets
        self._cut(batch, [flat for flat in self._flats if flat not in self._unpadded], offsets)
        if mask := selections.get("mask"):
            self._padding.mask(batch, mask)
        # A flat array that lacks the padding still has the ignored positions if gold is one, or if its size says so.
        waiting = self._unpadded
        if any(flat.stream.role == "gold" or flat.tokens == self._unmasked for flat in waiting):
            self._cut(batch, waiting, batch.offsets)
            waiting = []
        if gold := selections.get("gold"):
            ignored = ignored_positions(gold.sequences(), "gold" in gold.piece.spelled, self.plan.ignore_id)
            if ignored.any() and len(ignored) == gold.offsets[-1]:
                self._padding.remove(batch, gold, ~ignored)
            elif self.plan.ragged_padding and not mask:
                self._padding.remove(batch, gold, np.ones(gold.offsets[-1], bool))
        self._cut(batch, waiting, batch.offsets if waiting else offsets)
        reference = selections.get("gold") or next(iter(selections.values()))
        for selection in selections.values():
            if not np.array_equal(selection.offsets, reference.offsets):
                raise unequal_lengths(selection, reference)

    def _cut(self, batch: Batch, flats: list[FlatCursor], offsets: Indices) -> None:
        for flat in flats:
            batch.add(flat.take(offsets, batch.first, str(self._cutter.source)))


def _positions_kept_by_mask(plan: Plan) -> int | None:
    for stream in plan.streams:
        if stream.role == "mask" and stream.form is Form.PADDED:
            return sum(int(np.count_nonzero(piece.tokens["mask"].values)) for piece in stream.pieces_from(0))
    return None


class _Agreement:
    """Looks for signs that inputs do not belong together, other ids or other text, and of misread padding."""

    def __init__(self, plan: Plan) -> None:
        self._fields = plan.fields
        # A caller's lists may be a padded batch, unless they are of strings.
        held = [stream.source.values for stream in plan.streams]
        spelled = any(type(one) is Sequences and one.names is not None for one in held)
        self._may_be_padded = not spelled and not plan.padding_told and set(plan.kinds.values()) != {Kind.NUMBERS}
        self._warned = False

    def check(self, batch: Batch) -> None:
        for role, name in self._fields.items():
            if not batch.holding(role):
                raise Trouble(f"--{role} names the column {name!r}, which no input has.")
        if self._may_be_padded and batch.first == 0:
            self._check_padding(batch)
        if batch.first == 0 and (mask := batch.selections.get("mask")) and mask.padded:
            _check_axes(mask.stored.values.reshape(len(batch), -1) != 0, mask.piece.label)
        pieces = batch.holding("id")
        for piece in pieces[1:]:
            ours, theirs = pieces[0].fields["id"], piece.fields["id"]
            if (sequence := _first_difference(ours, theirs)) is not None:
                message = f"its id is {ours[sequence].as_py()!r}, but {theirs[sequence].as_py()!r} in {piece.label}."
                role = next(iter(pieces[0].tokens))
                raise Trouble(message, "Sort the inputs into the same order.", role=role, sequence=sequence)
        if not self._warned and len(pieces := batch.holding("text")) > 1:
            self._check_text(batch, pieces)

    def _check_padding(self, batch: Batch) -> None:
        """A table knows its sequences, so this is no error as it is for an array."""
        lengths, piece = np.diff(batch.offsets), next(iter(batch.selections.values())).piece
        enough = 2 if any(one.suggests_padding for one in batch.pieces) else _TOO_MANY_ALIKE
        untouched = all(one.kept is None and one.piece.lines is None for one in batch.selections.values())
        if untouched and len(lengths) >= enough and lengths.min() == lengths.max() > 1:
            warn(
                f"The first {len(lengths):,} sequences of {piece.label} all have {lengths[0]} tokens, and any padding "
                "among them counts. Give --mask or --lengths, or --no-padding if every row is full."
            )

    def _check_text(self, batch: Batch, pieces: Sequence[Piece]) -> None:
        texts = [(piece, text.flatten()) for piece in pieces if (text := batch.text_in(piece)) is not None]
        for piece, theirs in texts[1:]:
            own, ours = texts[0]
            if (position := _first_difference(ours, theirs)) is not None:
                sequence = int(np.searchsorted(batch.offsets, position, side="right")) - 1
                warn(
                    f"The token text differs, first in sequence {batch.first + sequence}, "
                    f"token {position - batch.offsets[sequence]}: {ours[position].as_py()!r} in {own.label}, "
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
