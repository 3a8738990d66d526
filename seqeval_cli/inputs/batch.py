"""What a job computes on: the same sequences of every input. A batch knows where in the files they lie."""

from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, Generic, TypeVar

import numpy as np

from seqeval_cli.errors import Trouble
from seqeval_cli.files.outputs.rows import Positions, Rows
from seqeval_cli.files.pieces import TAGS, Piece
from seqeval_cli.inputs.plan import Plan
from seqeval_cli.inputs.tags import named_columns, with_shared_names
from seqeval_cli.sequences import Array, Indices, Sequences, offsets_of, runs

Value = TypeVar("Value")


class _lazy(Generic[Value]):
    """functools.cached_property, less the one lock for all instances that it has before Python 3.12."""

    def __init__(self, make: Callable[[Any], Value]) -> None:
        self._make = make

    def __get__(self, batch: Any, _: type) -> Value:
        value = batch.__dict__[self._make.__name__] = self._make(batch)
        return value


@dataclass(frozen=True, eq=False)
class Selection:
    """The positions of one input that count."""

    piece: Piece
    role: str
    offsets: Indices
    kept: Indices | None = None  # among the piece's own positions; None for all
    padded: bool = False

    @property
    def stored(self) -> Sequences:
        return self.piece.tokens[self.role]

    @property
    def lengths(self) -> Indices:
        return np.diff(self.offsets)

    def sequences(self) -> Sequences:
        if self.kept is None:
            return self.stored
        return Sequences(self.stored.values.take(self.kept, axis=0), self.offsets, self.stored.names)

    def keeping(self, positions: Indices, offsets: Indices) -> "Selection":
        return replace(self, offsets=offsets, kept=positions if self.kept is None else self.kept[positions])

    def trimmed(self, offsets: Indices) -> "Selection":
        """Only the start of each sequence."""
        return self.keeping(runs(self.offsets[:-1], offsets), offsets)

    def applied_to(self, column: Any) -> Any:
        """An Arrow column of the same piece, less the removed positions if it has a value for each token."""
        import pyarrow as pa

        if self.kept is None or not pa.types.is_list(column.type):
            return column
        if not np.array_equal(np.diff(column.offsets.to_numpy()), self.stored.lengths) or column.null_count:
            return column
        return pa.ListArray.from_arrays(pa.array(self.offsets, pa.int32()), column.flatten().take(self.kept))

    def line(self, sequence: int, token: int | None) -> int | None:
        position = int(self.offsets[sequence]) + (token or 0)
        if self.piece.lines is None or position >= self.offsets[sequence + 1]:
            return None
        return int(self.piece.lines.values[position if self.kept is None else self.kept[position]])


class Batch:
    """Aligned pieces. Each part is made when it is first used, and so on the thread that computes."""

    def __init__(self, plan: Plan, first: int, count: int) -> None:
        self.plan = plan
        self.first = first  # the number of its first sequence in the whole input
        self._count = count
        self.pieces: list[Piece] = []
        self.selections: dict[str, Selection] = {}  # by role

    def add(self, piece: Piece, *, padded: bool = False) -> None:
        self.pieces.append(piece)
        for role, column in piece.tokens.items():
            self.selections[role] = Selection(piece, role, column.offsets, padded=padded)

    def __len__(self) -> int:
        return self._count

    @property
    def offsets(self) -> Indices:
        return next(iter(self.selections.values())).offsets

    @property
    def tokens(self) -> int:
        return int(self.offsets[-1])

    @property
    def nbytes(self) -> int:
        """Roughly."""
        return 8 * len(self) + sum(one.stored.values.nbytes for one in self.selections.values())

    @_lazy
    def columns(self) -> dict[str, Sequences]:
        """By role. Gold and predictions share their names."""
        return _sharing_names([self._named()], self.plan)[0]

    @_lazy
    def fields(self) -> dict[str, Any]:
        """A value for each sequence: "id" and "by" as Arrow arrays, and "weights" as a NumPy array."""
        fields = {role: _usual(self.holding(role)[0].fields[role]) for role in self.plan.fields}
        for piece in self.holding("weights"):
            fields["weights"] = np.asarray(piece.fields["weights"])
        return fields

    @_lazy
    def text(self) -> Any:
        """The tokens as an Arrow list of strings, gold's if it has them; or None."""
        pieces = sorted(self.holding("text"), key=lambda piece: "gold" not in piece.tokens) if self.plan.text else []
        return next((text for text in map(self.text_in, pieces) if text is not None), None)

    @_lazy
    def carried(self) -> Any:
        """The inputs' other columns as a pyarrow.Table, or None."""
        if not (pieces := [piece for piece in self.pieces if piece.carried is not None]):
            return None
        import pyarrow as pa

        from seqeval_cli.files.outputs.arrow import merged_metadata

        columns: dict[str, Any] = {}
        owners: dict[str, Any] = {}
        # Where two inputs have a column of one name, the model's output wins over gold's file.
        for piece in sorted(pieces, key=lambda piece: set(piece.tokens) == {"gold"}):
            for name in piece.carried.schema.names:
                if name not in columns:
                    columns[name] = self._selection_in(piece).applied_to(_usual(piece.carried[name]))
                    owners[name] = piece.carried.schema
        return pa.table(columns, metadata=merged_metadata(owners)) if columns else None

    @property
    def positions(self) -> Positions:
        """Where the tokens lay in the input that outputs mirror."""
        selection = self.selections[next(iter(self.plan.kinds))]
        stored = selection.stored
        return Positions(stored.tokens, selection.kept, int(stored.offsets[1]) if selection.padded else None)

    def holding(self, role: str) -> list[Piece]:
        """The pieces that have this field."""
        return [piece for piece in self.pieces if role in piece.fields]

    def text_in(self, piece: Piece) -> Any:
        """A piece's text for the tokens kept, or None where it counts otherwise (words, beside subword tags)."""
        text = self._selection_in(piece).applied_to(_usual(piece.fields["text"]))
        offsets = text.offsets.to_numpy()
        return text if np.array_equal(offsets - offsets[0], self.offsets) else None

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

    @contextmanager
    def placing(self) -> Iterator[None]:
        """The one place where an error that names a role, and counts from this batch's start, gets its file."""
        try:
            yield
        except Trouble as trouble:
            if trouble.file is None and trouble.role is not None:
                self._place(trouble, trouble.role, trouble.sequence or 0)
            raise

    def _place(self, trouble: Trouble, role: str, index: int) -> None:
        selection = self.selections.get(role)
        piece = selection.piece if selection else next(iter(self.holding(role)), self.pieces[0])
        trouble.file, row = piece.place(index)
        if trouble.sequence is not None:
            trouble.sequence, trouble.row = self.first + index, row
            trouble.line = selection.line(index, trouble.token) if selection else None

    def _selection_in(self, piece: Piece) -> Selection:
        return self.selections[next(iter(piece.tokens))]

    def _named(self) -> dict[str, Sequences]:
        plan, selections = self.plan, self.selections
        columns = {role: selections[role].sequences() for role in plan.kinds if role in selections}
        spelled = {role for role in columns if role in selections[role].piece.spelled}
        with self.placing():
            return named_columns(columns, spelled, plan.kinds, plan.tags, named=plan.named)

    def _likeness(self) -> list[Any]:
        """What batches must have in common to be joined. An error without a sequence then holds for each of them."""
        likeness: list[Any] = [
            (role, stored.values.shape[1:], stored.values.dtype, one.padded and stored.offsets[1], naming)
            for role, one in self.selections.items()
            for stored, naming in [(one.stored, role in one.piece.spelled or one.stored.names)]
        ]
        for piece in self.pieces:
            carried = None if piece.carried is None else (piece.carried.schema, piece.carried.schema.metadata)
            likeness.append((carried, [(role, getattr(one, "type", None)) for role, one in piece.fields.items()]))
        return likeness


class _Joined(Batch):
    """Small batches end to end. They keep the pieces."""

    def __init__(self, members: Sequence[Batch]) -> None:
        super().__init__(members[0].plan, members[0].first, sum(map(len, members)))
        self._members, self.pieces = members, members[0].pieces
        self._offsets = offsets_of(np.concatenate([np.diff(member.offsets) for member in members]))

    @property
    def offsets(self) -> Indices:
        return self._offsets

    @property
    def nbytes(self) -> int:
        return sum(member.nbytes for member in self._members)

    @_lazy
    def columns(self) -> dict[str, Sequences]:
        named = _sharing_names([member._named() for member in self._members], self.plan)
        return {
            role: replace(column, values=np.concatenate([own[role].values for own in named]), offsets=self._offsets)
            for role, column in named[0].items()
        }

    @_lazy
    def fields(self) -> dict[str, Any]:
        return {role: _end_to_end([one.fields[role] for one in self._members]) for role in self._members[0].fields}

    @_lazy
    def text(self) -> Any:
        return _end_to_end([member.text for member in self._members])

    @_lazy
    def carried(self) -> Any:
        return _end_to_end([member.carried for member in self._members])

    @property
    def positions(self) -> Positions:
        each = [member.positions for member in self._members]
        starts = offsets_of(np.array([one.size for one in each]))
        if all(one.kept is None for one in each):
            return Positions(int(starts[-1]), None, each[0].steps)
        kept = [np.arange(one.size) if one.kept is None else one.kept for one in each]
        return Positions(int(starts[-1]), np.concatenate(list(map(np.add, starts, kept))), each[0].steps)

    def _place(self, trouble: Trouble, role: str, index: int) -> None:
        member = next(member for member in reversed(self._members) if member.first <= self.first + index)
        member._place(trouble, role, self.first + index - member.first)


def gathered(batches: Iterable[Batch], enough: int) -> Iterator[Batch]:
    """Small batches joined, to be worth a kernel's while. Large ones stay alone, which saves copying them."""
    group: list[Batch] = []
    size = 0

    def joined() -> Batch:
        return group[0] if len(group) == 1 else _Joined(group)

    for batch in batches:
        if group and (batch.nbytes >= enough or batch._likeness() != group[0]._likeness()):
            yield joined()
            group, size = [], 0
        group.append(batch)
        size += batch.nbytes
        if size >= enough:
            yield joined()
            group, size = [], 0
    if group:
        yield joined()


def id_key(name: str, taken: Container[str]) -> str:
    return "id" if name in taken else name


def _sharing_names(named: list[dict[str, Sequences]], plan: Plan) -> list[dict[str, Sequences]]:
    tagged = [(own, role) for own in named for role in reversed(own) if plan.kinds[role] in TAGS]
    for (own, role), column in zip(tagged, with_shared_names([own[role] for own, role in tagged]), strict=True):
        own[role] = column
    return named


def _usual(column: Any) -> Any:
    from seqeval_cli.files.outputs.arrow import in_usual_type

    return in_usual_type(column)


def _end_to_end(parts: list[Any]) -> Any:
    if any(part is None for part in parts):
        return None
    if isinstance(parts[0], np.ndarray):
        return np.concatenate(parts)
    import pyarrow as pa

    return pa.concat_tables(parts) if isinstance(parts[0], pa.Table) else pa.concat_arrays(parts)
