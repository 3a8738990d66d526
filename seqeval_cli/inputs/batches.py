"""What a job computes on: aligned sequences, gathered into a size that is worth a kernel's while."""

from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from seqeval_cli.errors import Trouble
from seqeval_cli.files.outputs.rows import Positions, Rows
from seqeval_cli.files.pieces import TAGS
from seqeval_cli.inputs.align import Fragment, placing, text_of
from seqeval_cli.inputs.plan import Plan
from seqeval_cli.inputs.tags import named_columns, with_shared_names
from seqeval_cli.sequences import Array, Indices, Sequences, offsets_of, runs


@dataclass(frozen=True, eq=False)
class Batch:
    first: int  # the number of its first sequence
    offsets: Indices
    columns: dict[str, Sequences]  # by role; gold and predictions share their names
    fields: dict[str, Any]  # "id" and "by" as Arrow arrays; "weights" as a NumPy array
    text: Any  # an Arrow list of strings with these sequences' lengths, or None
    carried: Any  # a pyarrow.Table, or None
    positions: Positions

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def tokens(self) -> int:
        return int(self.offsets[-1])

    def rows(self, columns: dict[str, Any], primary: str | None = None) -> Rows:
        """An output with a row for each sequence, beside the input's other columns."""
        return Rows(columns, primary, self.carried, self.positions, self.text)

    def phrases(self, starts: Indices, ends: Indices) -> Any:
        """The text of these runs of tokens, as Arrow strings; nulls where there is no text."""
        import pyarrow as pa
        import pyarrow.compute as pc

        if self.text is None:
            return pa.nulls(len(starts), pa.string())
        offsets = offsets_of(ends - starts)
        words = self.text.flatten().take(runs(starts, offsets)).cast(pa.string()).fill_null("")
        return pc.binary_join(pa.ListArray.from_arrays(pa.array(offsets, pa.int32()), words), " ")

    def with_id(self, columns: dict[str, Any], name: str | None, sequences: Indices) -> dict[str, Any]:
        """A listing's columns, led by the --id of each row's sequence."""
        return {id_key(name, columns): self.fields["id"].take(sequences), **columns} if name else columns

    def per_token(self, name: str, values: Array) -> Rows:
        return self.rows({name: Sequences(values, self.offsets)}, name)


def id_key(name: str, taken: Container[str]) -> str:
    return "id" if name in taken else name


def grouped(fragments: Iterable[Fragment], plan: Plan) -> Iterator[list[Fragment]]:
    """Small fragments together, as of small shards; large ones alone, which saves copying them."""
    enough = plan.leader.options.batch_bytes // 4
    group: list[Fragment] = []
    size, shapes = 0, dict[str, Any]()
    for fragment in fragments:
        own = _shapes(fragment)
        if group and (fragment.size >= enough or own != shapes):
            yield group
            group, size = [], 0
        group.append(fragment)
        size, shapes = size + fragment.size, own
        if size >= enough:
            yield group
            group, size = [], 0
    if group:
        yield group


def _shapes(fragment: Fragment) -> dict[str, Any]:
    """What fragments must have in common to be joined."""
    shapes: dict[str, Any] = {
        role: (one.stored.values.shape[1:], one.stored.values.dtype, one.padded and one.stored.offsets[1])
        for role, one in fragment.selections.items()
    }
    for index, piece in enumerate(fragment.pieces):
        carried = None if piece.carried is None else (piece.carried.schema, piece.carried.schema.metadata)
        shapes[str(index)] = (carried, [(role, getattr(one, "type", None)) for role, one in piece.fields.items()])
    return shapes


def assemble(fragments: Sequence[Fragment], plan: Plan) -> Batch:
    named = []
    for fragment in fragments:
        with placing([fragment]):
            named.append(named_columns(fragment, plan))
    tagged = [(own, role) for own in named for role in reversed(own) if plan.kinds[role] in TAGS]
    for (own, role), column in zip(tagged, with_shared_names([own[role] for own, role in tagged]), strict=True):
        own[role] = column
    offsets = fragments[0].offsets
    if len(fragments) > 1:
        offsets = offsets_of(np.concatenate([np.diff(fragment.offsets) for fragment in fragments]))
    columns = {role: _joined([own[role] for own in named], offsets, role) for role in named[0]}
    fields = {role: _joined_arrow([one.holding(role)[0].fields[role] for one in fragments]) for role in plan.fields}
    if fragments[0].holding("weights"):
        fields["weights"] = np.concatenate(
            [np.asarray(one.holding("weights")[0].fields["weights"]) for one in fragments]
        )
    text = _text(fragments) if plan.text else None
    positions = _positions(fragments, next(iter(plan.kinds)))
    return Batch(fragments[0].first, offsets, columns, fields, text, _carried(fragments), positions)


def _joined(columns: list[Sequences], offsets: Indices, role: str) -> Sequences:
    if len(columns) == 1:
        return columns[0]
    if any(column.names != columns[0].names for column in columns):
        hint = "Name the model's columns with --tags."
        raise Trouble("the shards number their ClassLabel names differently.", hint, role=role)
    return replace(columns[0], values=np.concatenate([column.values for column in columns]), offsets=offsets)


def _joined_arrow(arrays: list[Any]) -> Any:
    import pyarrow as pa

    from seqeval_cli.files.outputs.arrow import in_usual_type

    return in_usual_type(arrays[0]) if len(arrays) == 1 else pa.concat_arrays([in_usual_type(one) for one in arrays])


def _text(fragments: Sequence[Fragment]) -> Any:
    texts = []
    for fragment in fragments:
        pieces = sorted(fragment.holding("text"), key=lambda piece: "gold" not in piece.tokens)
        found = (text_of(fragment, piece) for piece in pieces)
        if (text := next((text for text in found if text is not None), None)) is None:
            return None
        texts.append(text)
    return _joined_arrow(texts)


def _carried(fragments: Sequence[Fragment]) -> Any:
    if all(piece.carried is None for piece in fragments[0].pieces):
        return None
    import pyarrow as pa

    from seqeval_cli.files.outputs.arrow import in_usual_type, merged_metadata

    tables = []
    for fragment in fragments:
        columns: dict[str, Any] = {}
        owners: dict[str, Any] = {}
        # Where two inputs have a column of one name, the model's output wins over gold's file.
        for piece in sorted(fragment.pieces, key=lambda piece: set(piece.tokens) == {"gold"}):
            for name in piece.carried.schema.names if piece.carried is not None else ():
                if name not in columns:
                    columns[name] = fragment.selection_in(piece).applied_to(in_usual_type(piece.carried[name]))
                    owners[name] = piece.carried.schema
        tables.append(pa.table(columns, metadata=merged_metadata(owners)))
    return pa.concat_tables(tables) if tables[0].num_columns else None


def _positions(fragments: Sequence[Fragment], role: str) -> Positions:
    selections = [fragment.selections[role] for fragment in fragments]
    starts = offsets_of(np.array([selection.stored.tokens for selection in selections]))
    steps = int(selections[0].stored.offsets[1]) if selections[0].padded else None
    if all(selection.kept is None for selection in selections):
        return Positions(int(starts[-1]), None, steps)
    kept = [
        start + (np.arange(selection.stored.tokens) if selection.kept is None else selection.kept)
        for start, selection in zip(starts, selections, strict=False)
    ]
    return Positions(int(starts[-1]), np.concatenate(kept), steps)
