"""Walk all inputs in step, and give the same sequences of each, less padding and ignored positions."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

import numpy as np

from seqeval_cli.errors import InputError, option, worded
from seqeval_cli.files.formats import LINES
from seqeval_cli.files.pieces import ORDER, Piece
from seqeval_cli.files.sources import Shard
from seqeval_cli.inputs import Inputs, agreement
from seqeval_cli.inputs.batch import Batch, Evidence, combined
from seqeval_cli.inputs.doubts import check_axes, count_padded_rows
from seqeval_cli.inputs.joining import gathered
from seqeval_cli.inputs.padding import Padding, kept_by, remove_by_label_ids, remove_word_pieces, require_same_lengths
from seqeval_cli.inputs.plan import Plan, make_plan, may_cut
from seqeval_cli.inputs.streams import EXTENTS, Cursor, Form, Stream, fitting, row_bytes, skipped_rows, whole_numbers
from seqeval_cli.inputs.tags import ignored_positions
from seqeval_cli.resources import Resources
from seqeval_cli.sequences import Array, Indices, offsets_of

_SAME_SEQUENCES = "Every input must hold the same sequences, in the same order."


class Batches:
    """The batches of a plan, in order. Each pass reads them afresh, and none plans again."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.shards_read = 0  # in the latest pass
        self.skipped: int | None = None  # rows of gold, once a job has been folded; None if gold cannot mark any
        self._begun: Iterator[Batch] | None = None

    @classmethod
    def of(cls, inputs: Inputs, resources: Resources) -> Batches:
        plan = make_plan(inputs, resources)
        check_axes(plan)
        return cls(plan)

    def __iter__(self) -> Iterator[Batch]:
        batches, self._begun = self._begun or self._read(), None
        return gathered(batches, self.plan.batch_bytes // 4)

    def __reduce__(self) -> tuple[type[Batches], tuple[Plan]]:
        return Batches, (self.plan,)  # a worker begins its own pass

    def peek(self) -> Batch:
        """The first with tokens, if any has: for a job that must know K or a type. The next pass goes on from it."""
        rest, read = self._begun or self._read(), []
        for batch in rest:
            read.append(batch)
            if batch.token_count:
                break
        if not (filled := list(filter(len, read))):
            raise self.plan.no_sequences(skipped=bool(read))
        self._begun = chain(read, rest)
        return filled[-1]

    def _read(self) -> Iterator[Batch]:
        plan, shards = self.plan, self.plan.leader.shards
        aligner, self.shards_read = Aligner(plan, plan.first), 0
        while self.shards_read < len(shards):
            # Beside another input, a warning may have to name the shard.
            if len(plan.streams) == 1 or plan.leader.format.one_document:
                pieces, taken = plan.leader.pieces_together(self.shards_read, aligner.next)
            else:
                pieces, taken = plan.leader.pieces(shards[self.shards_read], aligner.next), 1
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
        self._padding = Padding()
        cutting = [stream for stream in plan.streams if may_cut(stream)] or [plan.leader]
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
                count = fitting(_offsets_of(cutter.peek(min(count, max(1, tokens)))), tokens)
            batch = Batch(self.plan, self.next, count)
            flats = self._take(batch, cursors)
            if len(batch):
                self._check(batch, flats)
            self.next += count
            yield batch

    def _take(self, batch: Batch, cursors: list[Cursor]) -> list[FlatCursor]:
        """Give a batch its pieces, less the rows that gold skips. Return the flat arrays that are still to be cut."""
        count, flats = len(batch), self._flats
        taken = [(cursor.stream, cursor.take(count)) for cursor in cursors]
        gold = next((piece for stream, piece in taken if "gold" in stream.roles), None)
        if gold is not None and (skipped := skipped_rows(gold)) is not None:
            batch.skip(unskipped := np.flatnonzero(~skipped))
            if skipped.any() and flats:
                offsets = _offsets_of(next(piece for stream, piece in taken if stream.wanted is self._cutter.wanted))
                taken += [(flat.stream, flat.take(offsets, batch.first, str(self._cutter.source))) for flat in flats]
                flats = []
            if skipped.any():
                taken = [(stream, piece.take(unskipped)) for stream, piece in taken if len(unskipped)]
        for stream, piece in taken:
            batch.add(piece, padded=stream.form is Form.PADDED)
        return flats

    def _check(self, batch: Batch, flats: list[FlatCursor]) -> None:
        """Remove a batch's padding, see that its inputs belong together, and note what only the whole can settle."""
        several = len(batch.pieces) > 1
        with batch.placing():
            if self.plan.fields:
                agreement.require_fields(batch)
            if several:
                agreement.compare_order(batch)
                agreement.require_same_text(batch)
            if batch.selections or flats:
                self._remove_padding(batch, flats)
                count_padded_rows(batch)
            if several:
                agreement.compare_tokens(batch)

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
                raise InputError(message, self._advice(), file=str(cursor.stream.source), sequence=self.next)
        for flat in self._flats:
            flat.finish(str(self._cutter.source))

    def _in_step(self, count: int) -> int:
        for cursor in self._companions:
            if not (count := min(count, cursor.ready())):
                message = f"has no counterpart: {cursor.stream.source} ends before it."
                raise InputError(message, self._advice(), file=str(self.plan.leader.source), sequence=self.next)
        return count

    def _advice(self) -> str:
        inputs = self.plan.inputs
        if not inputs.reading.steps_first and any(stream.form is Form.PADDED for stream in self.plan.streams):
            return f"{_SAME_SEQUENCES} If padded arrays are [steps, sequences], give {option('steps_first', True)}."
        if any(stream.format == LINES for stream in self.plan.streams):
            return f"{_SAME_SEQUENCES} Under :lines an empty line is a sequence too, even at the end of the file."
        pairing = (
            f" If rows have ids, {option('id', 'COLUMN')} {option('join', True)} pairs them, "
            f"and {option('allow_missing', True)} lets predictions lack some."
        )
        return _SAME_SEQUENCES + worded(files=pairing) * inputs.spans

    def _remove_padding(self, batch: Batch, flats: list[FlatCursor]) -> None:
        selections, inputs = batch.selections, self.plan.inputs
        if bounds := batch.holding("lengths"):
            offsets = offsets_of(whole_numbers(bounds[0], "lengths"))
            remove_word_pieces(batch, self._padding, np.diff(offsets))
            self._padding.trim(batch, offsets, bounds[0].label)
        else:
            offsets = (selections.get(self._cutter.role) or next(iter(selections.values()))).offsets
        self._cut(batch, [flat for flat in flats if flat not in self._unpadded], offsets)
        remove_by_label_ids(batch, self._padding)
        if mask := selections.get("mask"):
            self._padding.remove(batch, mask, kept_by(mask), selections)
        # A flat array that lacks the padding still has the ignored positions if gold is one, or if its size says so.
        waiting = [flat for flat in flats if flat in self._unpadded]
        if any(flat.stream.role == "gold" or flat.tokens == self._unmasked for flat in waiting):
            self._cut(batch, waiting, batch.offsets)
            waiting = []
        if gold := selections.get("gold"):
            ignored = ignored_positions(
                gold.sequences(), "gold" in gold.piece.spelled, self.plan.tags["gold"], inputs.reading
            )
            roles = selections.keys() & {"gold", EXTENTS + "gold"} if inputs.own_tokens else selections
            if ignored.any() and len(ignored) == gold.offsets[-1]:
                self._padding.remove(batch, gold, ~ignored, roles)
            elif self.plan.ragged_padding and not mask:
                self._padding.remove(batch, gold, np.ones(gold.offsets[-1], bool), roles)
        self._cut(batch, waiting, batch.offsets if waiting else offsets)
        if not inputs.own_tokens:
            require_same_lengths(batch)

    def _cut(self, batch: Batch, flats: list[FlatCursor], offsets: Indices) -> None:
        for flat in flats:
            batch.add(flat.take(offsets, batch.first, str(self._cutter.source)))


def _positions_kept_by_mask(plan: Plan) -> int | None:
    for stream in plan.streams:
        if stream.role == "mask" and stream.form is Form.PADDED:
            return sum(int(np.count_nonzero(piece.tokens["mask"].values)) for piece in stream.pieces_from(0))
    return None


def _offsets_of(cutter: Piece) -> Indices:
    if "lengths" in cutter.fields:
        return offsets_of(whole_numbers(cutter, "lengths"))
    return next(iter(cutter.tokens.values())).offsets


def judge_order_alone(plan: Plan) -> None:
    """Read on through the `id` columns after an error, since rows in another order would be its cause."""
    streams = [replace(one, carry=False) for one in plan.streams if any(own.role == ORDER for own in one.wanted)]
    cursors = [Cursor(stream, stream.pieces_from(0)) for stream in streams]
    evidence: dict[str, Evidence] = {}
    try:
        while count := min(cursor.ready() for cursor in cursors):
            batch = Batch(plan, 0, count)
            batch.pieces = [cursor.take(count) for cursor in cursors]
            agreement.compare_order(batch)
            evidence = combined(evidence, batch.evidence)
    except InputError:
        return  # the first error stands
    agreement.judge_order(evidence, plan)


class FlatCursor:
    """A flat array, of one file or many, from which sequences are cut."""

    def __init__(self, stream: Stream) -> None:
        self.stream = stream
        shapes = [stream.array(shard).shape for shard in stream.shards]
        for shard, shape in zip(stream.shards, shapes, strict=True):
            if shape[1:] != shapes[0][1:]:
                raise InputError(f"has shape {list(shape)}, after a shard of {list(shapes[0])}.", file=shard.file.label)
        self.tokens: int = sum(shape[0] for shape in shapes)
        self.taken = 0
        self._shards = iter(stream.shards)
        self._array = stream.array(next(self._shards))
        self._position = 0
        self.token_bytes = row_bytes(self._array)

    def take(self, offsets: Indices, first: int, cutter: str) -> Piece:
        label, wanted = self.stream.source.label, int(offsets[-1])
        if self.taken + wanted > self.tokens:
            beyond = int(np.searchsorted(offsets, self.tokens - self.taken, side="right"))
            message = f"{cutter} has it end at token {self.taken + offsets[beyond]}, but there are only {self.tokens}."
            raise InputError(message, "Do the two belong together?", file=label, sequence=first + beyond - 1)
        self.taken += wanted
        runs: list[Array] = []
        while True:
            stop = min(self._position + wanted, self._array.shape[0])
            runs.append(self.stream.read(self._array, self._position, stop))
            wanted -= stop - self._position
            self._position = stop
            if not wanted:
                return self.stream.piece_of(label, first, runs[0] if len(runs) == 1 else np.concatenate(runs), offsets)
            self._array, self._position = self.stream.array(next(self._shards)), 0

    def finish(self, cutter: str) -> None:
        if self.taken != self.tokens:
            message = f"has {self.tokens} tokens, but the sequences of {cutter} cover only {self.taken}."
            raise InputError(message, "Do the two belong together?", file=self.stream.source.label)
