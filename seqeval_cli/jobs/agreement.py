"""Signs that inputs do not belong together: other ids, or other text. And signs of padding that is misread."""

from typing import Any

import numpy as np

from seqeval_cli.errors import Trouble, warn
from seqeval_cli.files.pieces import Kind, Piece
from seqeval_cli.jobs.fragments import Fragment, first_of
from seqeval_cli.jobs.plan import Plan
from seqeval_cli.sequences import Array, Sequences

_TOO_MANY_ALIKE = 50  # sequences of one length, to be chance
_TOO_MANY_NESTED = 5  # rows of a mask, each within the one before


def text_of(fragment: Fragment, piece: Piece) -> Any:
    """A piece's text for the tokens kept, or None where it counts otherwise (words, beside subword tags)."""
    from seqeval_cli.files.writers.arrow import in_usual_type

    text = fragment.selection_in(piece).applied_to(in_usual_type(piece.fields["text"]))
    offsets = text.offsets.to_numpy()
    return text if np.array_equal(offsets - offsets[0], fragment.offsets) else None


class Agreement:
    def __init__(self, plan: Plan) -> None:
        self._fields = plan.fields
        # A caller's lists may be a padded batch, unless they are of strings.
        held = [feed.source.values for feed in plan.feeds]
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
