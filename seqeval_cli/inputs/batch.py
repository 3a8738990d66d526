"""What a job computes on: the same sequences of every input. A batch knows where in the files they lie."""

from __future__ import annotations

from collections.abc import Container, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from seqeval_cli.errors import InputError
from seqeval_cli.files.outputs.rows import Positions, Rows
from seqeval_cli.files.pieces import INTENT, TAGS, Holding, Piece
from seqeval_cli.inputs.plan import Plan
from seqeval_cli.inputs.streams import EXTENTS
from seqeval_cli.inputs.tags import named_columns, with_outside, with_shared_names
from seqeval_cli.lazy import lazy
from seqeval_cli.records import plus
from seqeval_cli.sequences import Array, Indices, Sequences, SpanLists, first_of, offsets_of, runs

if TYPE_CHECKING:
    import pyarrow as pa

OTHER_IDS = "ids of "  # with a role, the name of the evidence that its ids are not gold's


class Evidence(NamedTuple):
    """What batches show of a doubt that only the whole input can settle: counts that add, and the first example."""

    counts: dict[str, int]
    example: str = ""  # it names a row of a file, so it needs no renumbering


def combined(earlier: Mapping[str, Evidence], later: Mapping[str, Evidence]) -> dict[str, Evidence]:
    """Add two runs of sequences' evidence, each by the name of what it bears on."""
    both = dict(earlier)
    for name, evidence in later.items():
        if before := both.get(name):
            evidence = Evidence(plus(before.counts, evidence.counts), before.example or evidence.example)
        both[name] = evidence
    return both


@dataclass(frozen=True, eq=False)
class Selection:
    """The positions of one input's piece that count, once its padding and ignored positions are removed."""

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

    def within(self, offsets: Indices) -> Indices:
        """Return those offsets, but with no tokens for the sequences that this input lacks."""
        absent = self.piece.absent
        return offsets if absent is None else offsets_of(np.where(absent, 0, np.diff(offsets)))

    def keeping(self, positions: Indices, offsets: Indices) -> Selection:
        return replace(self, offsets=offsets, kept=positions if self.kept is None else self.kept[positions])

    def trimmed(self, offsets: Indices) -> Selection:
        """Keep only the start of each sequence."""
        return self.keeping(runs(self.offsets[:-1], offsets), offsets)

    def applied_to(self, column: pa.Array) -> pa.Array:
        """Remove the same positions from an Arrow column of the piece, if it has a value for each token."""
        import pyarrow as pa

        if self.kept is None or not pa.types.is_list(column.type):
            return column
        lengths, stored = np.diff(column.offsets.to_numpy()), self.stored.lengths
        nulls = column.is_null().to_numpy(zero_copy_only=False)
        if (fits := (lengths == stored) & ~nulls).all():
            return pa.ListArray.from_arrays(pa.array(self.offsets, pa.int32()), column.flatten().take(self.kept))
        if not (fits | (vacant := nulls | (lengths == 0))).all() or vacant.all():
            return column
        # A null or empty row has no positions to remove, and must not keep the other rows from losing theirs.
        present = np.repeat(fits, stored)
        kept = (np.cumsum(present) - 1)[self.kept[present[self.kept]]]
        offsets = pa.array(offsets_of(np.where(fits, self.lengths, 0)), pa.int32())
        return pa.ListArray.from_arrays(offsets, column.flatten().take(kept), mask=pa.array(nulls))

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
        self.unskipped: Indices | None = None  # where gold may skip rows: the others, counted from `first`
        self.rows_read = count  # the skipped ones too
        self.evidence: dict[str, Evidence] = {}
        self.pieces: list[Piece] = []
        self.selections: dict[str, Selection] = {}  # by role

    def add(self, piece: Piece, *, padded: bool = False) -> None:
        self.pieces.append(piece)
        for role, column in piece.tokens.items():
            self.selections[role] = Selection(piece, role, column.offsets, padded=padded)

    def __len__(self) -> int:
        return self._count

    def skip(self, unskipped: Indices) -> None:
        """Hold only these of its rows. The pieces that are added must have no others."""
        self.unskipped, self._count = unskipped, len(unskipped)

    @property
    def skipped(self) -> int | None:
        """How many rows of gold were left out, or None if gold has no way to mark any."""
        return None if self.unskipped is None else self.rows_read - len(self)

    @lazy
    def numbers(self) -> Indices:
        """Each sequence's number in the whole input, in which skipped rows keep theirs."""
        return self.first + (np.arange(len(self)) if self.unskipped is None else self.unskipped)

    @property
    def offsets(self) -> Indices:
        """The offsets of the tokens, gold's where the inputs have their own. They are all 0 unless it `has_tokens`."""
        if selection := self.selections.get("gold") or next(iter(self.selections.values()), None):
            whole = selection.piece.absent is None or self.plan.inputs.own_tokens
            return selection.offsets if whole else self._filled_in(selection)
        return np.zeros(len(self) + 1, np.int64) if self.tokens is None else _offsets_in(self.tokens)

    @property
    def has_tokens(self) -> bool:
        """Whether the number of tokens is known. Beside spans, there may be neither tags nor tokens."""
        return bool(self.selections) or self.tokens is not None

    @property
    def token_count(self) -> int:
        return int(self.offsets[-1])

    @property
    def nbytes(self) -> int:
        """About how much memory its values take."""
        size = 8 * len(self) + sum(one.stored.values.nbytes for one in self.selections.values())
        for piece in self.pieces:
            documents = [piece.fields["text"]] if "text" in piece.fields else []
            size += sum(int(one.nbytes) for one in (*piece.spans.values(), *documents))
        return size

    @lazy
    def columns(self) -> dict[str, Sequences]:
        """Each role's values for each token, so all but the spans. Gold and predictions share their names."""
        return sharing_names([self.named()], self.plan)[0]

    @lazy
    def spans(self) -> dict[str, SpanLists]:
        return {role: column for piece in self.pieces for role, column in piece.spans.items()}

    @lazy
    def extents(self) -> dict[str, Sequences]:
        """By role, for those read from windows: the start and the end of each token in its sequence's text."""
        own = {role: self.selections.get(EXTENTS + role) for role in self.plan.kinds}
        return {role: selection.sequences() for role, selection in own.items() if selection}

    @property
    def missing(self) -> dict[str, int]:
        """By role, how many sequences have no prediction."""
        absent = {role: piece.absent for piece in self.pieces for role in (*piece.tokens, *piece.spans)}
        return {role: 0 if mask is None else int(mask.sum()) for role, mask in absent.items()}

    @lazy
    def fields(self) -> dict[str, pa.Array]:
        """A value for each sequence: "id", "by" and intents as Arrow arrays, and "weights" as a NumPy array."""
        # Gold's groups are the true ones. But with a row for each span, it has none for a sequence without spans.
        in_rows = any(stream.holdings.get("gold") is Holding.SPAN_ROWS for stream in self.plan.streams)
        pieces = {role: self.holding(role) for role in self.plan.fields}
        if "by" in pieces and not in_rows:
            pieces["by"] = self.gold_first("by")
        fields = {role: _usual(own[0].fields[role]) if own else self._shards() for role, own in pieces.items()}
        for piece in self.pieces if self.plan.inputs.intents else ():
            fields |= {role: _usual(column) for role, column in piece.fields.items() if role.startswith(INTENT)}
        for piece in self.holding("weights"):
            fields["weights"] = np.asarray(piece.fields["weights"])
        return fields

    @lazy
    def tokens(self) -> pa.Array | None:
        """The tokens as an Arrow list of strings, gold's if it has them; or None."""
        inputs = self.plan.inputs
        if not (inputs.tokens or inputs.own_tokens or inputs.text or self.plan.holds_spans):
            return None
        pieces = self.gold_first("tokens")
        own = bool(inputs.windows and inputs.own_tokens)  # then the tokenizer's tokens say nothing of gold's
        found = next((text for piece in pieces if (text := self.tokens_in(piece, own=own)) is not None), None)
        if found is None and len(pieces) > 1 and all(piece.absent is not None for piece in pieces):
            found = self._pooled_tokens(pieces)
        if found is None and pieces and self.plan.in_memory and not inputs.own_tokens:  # a caller meant them to fit
            raise self.misfit(pieces[0])
        return found

    def _pooled_tokens(self, pieces: list[Piece]) -> pa.Array | None:
        """Take each sequence's tokens from the first input that has it, where every input lacks some."""
        import pyarrow.compute as pc

        pooled = pc.coalesce(*(self.kept_of(piece, piece.fields["tokens"]) for piece in pieces)).fill_null([])
        return pooled if np.array_equal(_offsets_in(pooled), self.offsets) else None

    def misfit(self, piece: Piece) -> InputError:
        """Make the error for a piece whose tokens are not as many as the tags."""
        given = np.diff(_offsets_in(self.kept_of(piece, piece.fields["tokens"])))
        at = first_of(given != (tags := np.diff(self.offsets)))
        message = f"There are {given[at]} tokens for {tags[at]} tags."
        return InputError(message, "Give a token for each tag that counts.", role="gold", sequence=at)

    @lazy
    def text(self) -> pa.Array | None:
        """Each sequence's raw text as Arrow strings, gold's where it has one; or None."""
        found = [piece.fields["text"] for piece in self.gold_first("text")]
        if not found or not (self.plan.inputs.text or self.plan.holds_spans or self.plan.in_memory):
            return None
        import pyarrow as pa

        if not found[0].null_count or len(found) == 1:
            return found[0].cast(pa.large_string())
        import pyarrow.compute as pc

        return pc.coalesce(*(one.cast(pa.large_string()) for one in found))

    def tokens_of(self, role: str) -> pa.Array | None:
        """Return the tokens of that role's own input as an Arrow list of strings, or None."""
        piece = self._piece_of(role)
        return self.tokens_in(piece, own=True) if "tokens" in piece.fields else None

    @lazy
    def carried(self) -> pa.Table | None:
        """The inputs' other columns as a pyarrow.Table, or None."""
        if not (carriers := [(piece, piece.carried) for piece in self.pieces if piece.carried is not None]):
            return None
        import pyarrow as pa

        from seqeval_cli.files.outputs.tables import merged_metadata

        columns: dict[str, pa.Array] = {}
        owners: dict[str, pa.Schema] = {}
        # Where two inputs have a column of one name, the model's output wins over gold's file.
        for piece, own in sorted(carriers, key=lambda pair: set(pair[0].tokens) == {"gold"}):
            for name in own.schema.names:
                if name not in columns:
                    columns[name] = self.kept_of(piece, own[name])
                    owners[name] = own.schema
        return pa.table(columns, metadata=merged_metadata(owners)) if columns else None

    @property
    def positions(self) -> Positions:
        """Where the tokens lay in the input that outputs mirror."""
        selection = self.selections[next(iter(self.plan.kinds))]
        stored = selection.stored
        return Positions(
            stored.tokens,
            selection.kept,
            int(stored.offsets[1]) if selection.padded else None,
            self.plan.inputs.reading.steps_first and selection.padded,
        )

    def holding(self, role: str) -> list[Piece]:
        """List the pieces that have this field."""
        return [piece for piece in self.pieces if role in piece.fields]

    def gold_first(self, role: str) -> list[Piece]:
        return sorted(self.holding(role), key=lambda piece: "gold" not in piece.tokens and "gold" not in piece.spans)

    def tokens_in(self, piece: Piece, *, own: bool = False) -> pa.Array | None:
        """Return a piece's tokens that are kept, or None where it counts otherwise (words, beside subword tags).

        It must count as the batch's tags do, or if `own` as the piece's.
        """
        text, tags = self.kept_of(piece, piece.fields["tokens"]), self._selection_in(piece)
        if (tags if own else self.selections or None) is None:
            return text
        return text if np.array_equal(_offsets_in(text), tags.offsets if own and tags else self.offsets) else None

    def rows(self, columns: dict[str, pa.Array], primary: str | None = None) -> Rows:
        """Make an output with a row for each sequence, beside the input's other columns."""
        return Rows(columns, primary, self.carried, self.positions, self.tokens)

    def phrases(self, starts: Indices, ends: Indices) -> pa.Array:
        """Spell these runs of tokens as Arrow strings, which are null where the tokens are unknown."""
        import pyarrow as pa
        import pyarrow.compute as pc

        if self.tokens is None:
            return pa.nulls(len(starts), pa.string())
        offsets = offsets_of(ends - starts)
        words = self.tokens.flatten().take(runs(starts, offsets)).cast(pa.string()).fill_null("")
        return pc.binary_join(pa.ListArray.from_arrays(pa.array(offsets, pa.int32()), words), " ")

    def with_id(self, columns: dict[str, pa.Array], name: str | None, sequences: Indices) -> dict[str, pa.Array]:
        """Lead a listing's columns with the --id of each row's sequence."""
        return {id_key(name, columns): self.fields["id"].take(sequences), **columns} if name else columns

    def per_token(self, name: str, values: Array) -> Rows:
        return self.rows({name: Sequences(values, self.offsets)}, name)

    @contextmanager
    def placing(self) -> Iterator[None]:
        """Give a file and a line to any error meanwhile that names a role, and counts from this batch's start."""
        try:
            yield
        except InputError as error:
            if error.file is None and error.role is not None:
                self.place(error, error.role, error.sequence or 0)
            error.among_other_ids = any(name.startswith(OTHER_IDS) for name in self.evidence)
            raise

    def place(self, error: InputError, role: str, index: int) -> None:
        selection = self.selections.get(role)
        error.file, row = self._piece_of(role).place(index)
        if error.sequence is not None:
            error.sequence, error.row = int(self.numbers[min(index, len(self) - 1)]), row
            error.line = selection.line(index, error.token) if selection else None

    def _piece_of(self, role: str) -> Piece:
        holders = (one for one in self.pieces if role in one.tokens or role in one.spans or role in one.fields)
        return next(holders, self.pieces[0])

    def _filled_in(self, tags: Selection) -> Indices:
        """Where gold is spans and a row of predicted tags is missing, another input may know its tokens."""
        others = [one.lengths for one in self.selections.values()]
        others += [np.diff(_offsets_in(one.fields["tokens"])) for one in self.holding("tokens") if not one.tokens]
        return offsets_of(np.where(np.asarray(tags.piece.absent), np.max(others, axis=0), tags.lengths))

    def _selection_in(self, piece: Piece) -> Selection | None:
        return self.selections[next(iter(piece.tokens))] if piece.tokens else None

    def kept_of(self, piece: Piece, column: pa.Array) -> pa.Array:
        """Remove from a piece's column the positions that its tags have lost."""
        selection = self._selection_in(piece)
        return selection.applied_to(_usual(column)) if selection else _usual(column)

    def _shards(self) -> pa.Array:
        """Give for each sequence the path of its shard of gold below the folder."""
        import pyarrow as pa

        piece, paths = self._piece_of("gold"), self.plan.gold_shards
        if self.plan.flats and piece.label not in paths:  # a flat array has the shards of what cuts it
            piece = self.pieces[0]
        labels, starts = zip(*(piece.origins or [(piece.place(0)[0], 0)]), strict=True)
        owners = np.searchsorted(starts, piece.first + self.numbers - self.first, side="right") - 1
        return pa.array([paths.get(label, label) for label in labels]).take(owners)

    def named(self) -> dict[str, Sequences]:
        """Return what `columns` has, but each with tag names of its own."""
        plan, selections = self.plan, self.selections
        columns = {role: selections[role].sequences() for role in plan.kinds if role in selections}
        spelled = {role for role in columns if role in selections[role].piece.spelled}
        with self.placing():
            columns = named_columns(
                columns, spelled, plan.kinds, plan.tags, plan.inputs.reading, named=plan.inputs.named
            )
        for role, column in columns.items():
            if (absent := selections[role].piece.absent) is not None and not plan.inputs.own_tokens:
                gaps = np.repeat(absent, np.diff(self.offsets))
                values = np.zeros(len(gaps), np.int32)
                values[~gaps] = column.values
                columns[role] = with_outside(Sequences(values, self.offsets, column.names), gaps)
        return columns


def id_key(name: str, taken: Container[str]) -> str:
    """Name a listing's column of ids as the input does, unless that name is taken."""
    return "id" if name in taken else name


def sharing_names(named: list[dict[str, Sequences]], plan: Plan) -> list[dict[str, Sequences]]:
    """Renumber the tags of these batches' columns, so that they all have one list of names."""
    tagged = [(own, role) for own in named for role in reversed(own) if plan.kinds[role] in TAGS]
    for (own, role), column in zip(tagged, with_shared_names([own[role] for own, role in tagged]), strict=True):
        own[role] = column
    return named


def _offsets_in(lists: pa.Array) -> Indices:
    offsets: Indices = lists.offsets.to_numpy().astype(np.int64)
    return offsets - int(offsets[0])


def _usual(column: pa.Array) -> pa.Array:
    from seqeval_cli.files.formats.columns import in_usual_type

    return in_usual_type(column)
