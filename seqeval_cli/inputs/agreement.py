"""Signs that inputs do not belong together: other ids, or other text. And rows that may hide padding."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from seqeval_cli.errors import InputError, option, warn
from seqeval_cli.files.pieces import ORDER
from seqeval_cli.inputs.batch import Batch
from seqeval_cli.inputs.plan import is_shard
from seqeval_cli.sequences import first_of, shared_start

if TYPE_CHECKING:
    import pyarrow as pa

TOO_MANY_ALIKE = 50  # sequences of one length, to be chance


def require_fields(batch: Batch) -> None:
    """The columns of --id and --by are there, and the ids agree."""
    for role, name in batch.plan.fields.items():
        if not batch.holding(role) and not is_shard(role, name):
            raise InputError(f"{option(role)} names the column {name!r}, which no input has.")
    pieces = batch.holding("id")
    for piece in pieces[1:]:
        ours, theirs = pieces[0].fields["id"], piece.fields["id"]
        if (sequence := _first_difference(ours, theirs)) is not None:
            message = f"its id is {ours[sequence].as_py()!r}, but {theirs[sequence].as_py()!r} in {piece.label}."
            hint = (
                f"To pair the rows by id, give {option('join', True)}."
                if batch.plan.inputs.spans
                else "Sort the inputs alike."
            )
            raise InputError(message, hint, role=next(iter(pieces[0].tokens or pieces[0].spans)), sequence=sequence)


def warn_of_equal_lengths(batch: Batch) -> None:
    """A table knows its sequences, so this is no error as it is for an array."""
    lengths, piece = np.diff(batch.offsets), next(iter(batch.selections.values())).piece
    enough = 2 if any(one.suggests_padding for one in batch.pieces) else TOO_MANY_ALIKE
    untouched = all(one.kept is None and one.piece.lines is None for one in batch.selections.values())
    if untouched and len(lengths) >= enough and lengths.min() == lengths.max() > 1:
        warn(
            f"The first {len(lengths):,} sequences of {piece.label} all have {lengths[0]} tokens, and any padding "
            f"among them counts. Give {option('mask')} or {option('lengths')}, "
            f"or {option('no_padding', True)} if every row is full."
        )


def warn_of_other_tokens(batch: Batch) -> bool:
    """Return True if a warning was issued."""
    texts = [(one, text.flatten()) for one in batch.holding("tokens") if (text := batch.tokens_in(one)) is not None]
    for piece, theirs in texts[1:]:
        own, ours = texts[0]
        if len(ours) == len(theirs) and (position := _first_difference(ours, theirs)) is not None:
            sequence = int(np.searchsorted(batch.offsets, position, side="right")) - 1
            warn(
                f"The token text differs, first in sequence {batch.first + sequence}, "
                f"token {position - batch.offsets[sequence]}: {ours[position].as_py()!r} in {own.label}, "
                f"{theirs[position].as_py()!r} in {piece.label}. Are they in the same order?"
            )
            return True
    return False


def warn_of_other_text(batch: Batch) -> bool:
    """Return True if a warning was issued."""
    own, *others = batch.gold_first("text")
    for piece in others:
        ours, theirs = own.fields["text"], piece.fields["text"]
        if (sequence := _first_difference(ours, theirs, nulls_differ=False)) is not None:
            one, other = ours[sequence].as_py(), theirs[sequence].as_py()
            at = max(0, shared_start(one, other) - 20)
            spaced = "".join(one.split()) == "".join(other.split())
            cause = "Only their white space differs, which moves offsets." if spaced else "Are they in the same order?"
            warn(
                f"The text differs, first in sequence {batch.first + sequence}: {one[at : at + 60]!r} in "
                f"{own.place(sequence)[0]}, {other[at : at + 60]!r} in {piece.place(sequence)[0]}. Offsets are read "
                f"in the first. {cause}"
            )
            return True
    return False


def warn_of_other_order(batch: Batch) -> bool:
    """Return True if a warning was issued. Ids that have nothing in common only name the rows in two ways."""
    import pyarrow as pa
    import pyarrow.compute as pc

    own, *others = batch.gold_first(ORDER)
    for piece in others:
        if (sequence := _first_difference(own.fields[ORDER], piece.fields[ORDER], nulls_differ=False)) is None:
            continue
        ours, theirs = (one.fields[ORDER].cast(pa.large_string()) for one in (own, piece))
        if pc.is_in(ours[sequence:], theirs[sequence:], skip_nulls=True).true_count:
            warn(
                f"Rows are paired by their order, and sequence {batch.first + sequence} has the id "
                f"{ours[sequence].as_py()!r} in {own.place(sequence)[0]} but {theirs[sequence].as_py()!r} in "
                f"{piece.place(sequence)[0]}. To pair them by id, give {option('id', 'id')} {option('join', True)}."
            )
            return True
    return False


def _first_difference(ours: pa.Array, theirs: pa.Array, *, nulls_differ: bool = True) -> int | None:
    if ours.equals(theirs):
        return None
    import pyarrow as pa
    import pyarrow.compute as pc

    ours, theirs = ours.cast(pa.large_string()), theirs.cast(pa.large_string())  # 7 and "7" are one id
    differs = pc.coalesce(
        pc.not_equal(ours, theirs), pc.xor(ours.is_null(), theirs.is_null()) if nulls_differ else False
    )
    wrong = differs.to_numpy(zero_copy_only=False)
    return first_of(wrong) if wrong.any() else None
