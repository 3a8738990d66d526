"""What the page lists: chunks that are wrong or that changed, each in a passage of its sequence.

Every chunk is counted under its label, and up to LIMIT of them are kept, as Arrow tables.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from seqeval_cli.chunks.matching import coinciding, equal
from seqeval_cli.chunks.mistakes import CHANGES, KINDS, Mistakes
from seqeval_cli.records import plus
from seqeval_cli.sequences import Array, Indices, Spans, owners

if TYPE_CHECKING:
    import pyarrow as pa

    from seqeval_cli.chunks.text.frame import Frame

LIMIT = 50_000  # mistakes, and as many again of the other examples
MOST_REPLIES = 200  # of those that could not be parsed

_KINDS = (
    *KINDS,  # the mistakes of --errors
    "misplaced",  # a predicted chunk that a mistake has opposite, with other boundaries
    "mislabelled",  # or with the same
    "extra",  # a wrong predicted chunk that overlaps gold, and that no mistake has opposite
    "right",  # a gold chunk
    "gone",  # a wrong chunk of the baseline
)
_NONE = -1  # in place of a type or a group


class Label(NamedTuple):
    """All that the page's filters ask about an example."""

    kind: str
    gold: str | None  # the type on that side
    pred: str | None
    taken_for: str | None  # a gold chunk's column of the confusion matrix, which pairs chunks one to one
    change: str | None
    group: str | None
    cause: str | None  # what more an option found out, as that the chunk "leaked" or is "made up"

    @property
    def key(self) -> str:
        return json.dumps(self)

    @classmethod
    def of(cls, key: str) -> "Label":
        return cls(*json.loads(key))


@dataclass(frozen=True)
class Packed:
    """Examples and their passages, as Arrow streams, which a resume record can hold."""

    examples: bytes  # as `_schema` has them
    passages: bytes  # as `passages_around` gives them
    count: int
    shift: int = 0  # yet to be added to `sequence`

    @classmethod
    def of(cls, examples: "pa.Table", passages: "pa.Table") -> "Packed":
        return cls(_to_bytes(examples), _to_bytes(passages), len(examples))


@dataclass(frozen=True)
class Reply:
    """A model's reply that could not be parsed."""

    sequence: int
    id: str | None
    reason: str
    parts: list[str]  # all of it; or its start and its end, if it is long; or nothing, if it is null or empty
    length: int


@dataclass(frozen=True)
class Examples:
    parts: list[Packed] = field(default_factory=list)
    totals: dict[str, int] = field(default_factory=dict)  # by Label.key, kept or not
    unit: str | None = None  # what positions count: "tokens", "chars", or "strings" where chunks have no offsets
    replies: list[Reply] = field(default_factory=list)  # the first of them

    def __add__(self, later: "Examples") -> "Examples":
        parts = self.parts + later.parts
        if sum(part.count for part in parts) > 4 * LIMIT:  # twice what thinning leaves, so that it is seldom done
            parts = [Packed.of(*_thinned([_unpacked(part) for part in parts], LIMIT))]
        replies = sorted(self.replies + later.replies, key=lambda reply: reply.sequence)[:MOST_REPLIES]
        return Examples(parts, plus(self.totals, later.totals), self.unit or later.unit, replies)

    def renumbered(self, shift: int) -> "Examples":
        """Had the sequences been numbered from `shift` further on."""
        parts = [replace(part, shift=part.shift + shift) for part in self.parts]
        replies = [replace(reply, sequence=reply.sequence + shift) for reply in self.replies]
        return replace(self, parts=parts, replies=replies)

    def tables(self, limit: int) -> tuple["pa.Table", "pa.Table"]:
        """Give up to `limit` mistakes and as many other examples, in the order of the text, and their passages."""
        return _thinned([_unpacked(part) for part in self.parts] or [_no_examples()], limit)

    def first_with(self, change: str, most: int) -> list[tuple[int, str | None, Label]]:
        """The sequence, the text and the label of the first chunks that changed so."""
        import pyarrow as pa
        import pyarrow.compute as pc

        examples, passages = self.tables(LIMIT)
        keys = pa.array([key for key in self.totals if Label.of(key).change == change], pa.string())
        found = []
        for row in examples.filter(pc.is_in(examples["label"], keys))[:most].to_pylist():
            text, first = (passages[name][row["passage"]].as_py() for name in ("text", "start"))
            own = slice(row["start"] - first, row["end"] - first)
            text = text and (text[own] if self.unit == "chars" else " ".join(text.split(" ")[own]))
            found.append((row["sequence"], row["placeless"] or text, Label.of(row["label"])))
        return found


def gather_examples(
    mistakes: Mistakes,
    sides: Mapping[str, Spans],
    offsets: Indices,
    numbers: Indices,
    *,
    unit: str,
    tokens: "pa.Array | None",
    frame: "Frame",
    changed: Mapping[str, Indices],
    ids: "pa.Array | None",
    groups: tuple[Array, Sequence[str]] | None,
) -> Examples:
    """Choose a batch's examples. Their text is that of `frame` where positions count characters, or else `tokens`.

    `sides` are those of `passages.SIDES` that there are, and `numbers` those of the sequences in the whole input.
    A side may have these columns of strings: a chunk's `cause`; its own string, if it is `placeless`; and the words of
    the text that are `nearest` to it.
    """
    import pyarrow as pa

    from seqeval_cli.chunks.mistakes.passages import passages_around, strings_in

    starts, ends, rows, *codes = _candidates(mistakes, sides.get("baseline"), changed)
    listed = [sides[role] for role in ("gold", "pred", "baseline") if role in sides]
    causes = strings_in(listed, "cause").take(rows).dictionary_encode(null_encoding="encode")
    sequences = owners(offsets, starts)
    group_of, group_names = groups or (np.full(len(offsets), _NONE), ())
    types = (*mistakes.gold.names, None)
    names = (_KINDS, *[types] * 3, (None, *CHANGES), (*group_names, None), (*causes.dictionary.to_pylist(), None))
    shape, codes = tuple(map(len, names)), [*codes, group_of[sequences], causes.indices.to_numpy()]
    cells = np.ravel_multi_index(codes, shape, mode="wrap")  # _NONE is the last name
    cells, labels, counts = np.unique(cells, return_inverse=True, return_counts=True)
    columns = (np.array(own, object)[at] for own, at in zip(names, np.unravel_index(cells, shape), strict=True))
    keys = [Label(*label).key for label in zip(*columns, strict=True)]

    kept = _fair_choice(labels, codes[0] < len(KINDS), LIMIT)
    starts, ends, sequences = starts[kept], ends[kept], sequences[kept]
    placeless, nearest = (strings_in(listed, name).take(rows[kept]) for name in ("placeless", "nearest"))
    has_place = placeless.is_null().to_numpy(zero_copy_only=False)
    lows, highs = (np.where(has_place, edges, offsets[sequences]) for edges in (starts, ends))  # else the text's start
    passages, passage_of = passages_around(lows, highs, offsets, sides, tokens, frame if unit == "chars" else None)
    examples = {
        "sequence": numbers[sequences],
        "id": pa.nulls(len(kept)) if ids is None else ids_as_text(ids.take(sequences)),
        "start": starts - offsets[sequences],
        "end": ends - offsets[sequences],
        "label": pa.array(keys, pa.string()).take(labels[kept]),
        "passage": passage_of,
        "placeless": placeless,
        "nearest": nearest,
    }
    parts = [Packed.of(pa.table(examples, _schema()), passages)] if len(kept) else []
    return Examples(parts, dict(zip(keys, counts.tolist(), strict=True)), unit)


def _candidates(mistakes: Mistakes, baseline: Spans | None, changed: Mapping[str, Indices]) -> Array:
    """Give a column for each example, in the order of the text.

    It has the start, the end, the row among the chunks of all three sides, and the label as far as the change.
    """
    gold, pred, kind = mistakes.gold, mistakes.pred, _KINDS.index
    found, first_row = [], {"gold": 0, "pred": len(gold), "baseline": len(gold) + len(pred)}

    def add(role: str, chunks: Spans, kinds: Array, listed: Array, *types: Array | int) -> None:
        changes = np.zeros(len(chunks), np.int8)
        for change, which in changed.items():
            if CHANGES[change] == role:
                changes[which] = (None, *CHANGES).index(change)
        at = np.flatnonzero(listed | (changes > 0))
        rows = first_row[role] + np.arange(len(chunks))
        columns = np.broadcast_arrays(chunks.starts, chunks.ends, rows, kinds, *types, changes)
        found.append(np.stack([column[at] for column in columns], dtype=np.int64))

    same_place = coinciding(gold, pred)
    taken_for, gold_there = np.full(len(gold), _NONE), np.full(len(pred), _NONE)
    taken_for[same_place.gold], gold_there[same_place.pred] = pred.types[same_place.pred], gold.types[same_place.gold]

    rows = np.argsort(mistakes.order)[: len(mistakes.of_gold)]  # of the wrong gold chunks, among the mistakes
    kinds, opposite = np.full(len(gold), kind("right")), taken_for.copy()
    kinds[mistakes.of_gold] = mistakes.kinds[rows]
    opposite[mistakes.of_gold] = np.append(pred.types, _NONE)[mistakes.opposite[rows]]
    add("gold", gold, kinds, kinds != kind("right"), gold.types, opposite, taken_for)

    kinds = np.where(gold_there == _NONE, kind("misplaced"), kind("mislabelled"))
    extra = np.ones(len(pred), bool)
    extra[equal(gold, pred).pred] = extra[mistakes.opposite[mistakes.opposite >= 0]] = False
    kinds[extra] = kind("extra")
    kinds[mistakes.of_pred] = kind("spurious")
    add("pred", pred, kinds, extra | (gold_there == _NONE), gold_there, pred.types, _NONE)
    if baseline is not None:
        add("baseline", baseline, np.array(kind("gone")), np.array(False), _NONE, baseline.types, _NONE)
    every = np.hstack(found)
    return every.take(np.lexsort(every[1::-1]), axis=1)


def ids_as_text(ids: "pa.Array") -> "pa.Array":
    import pyarrow as pa

    if pa.types.is_string(ids.type) or pa.types.is_temporal(ids.type):  # Python's dates stop at microseconds
        return ids.cast(pa.string())
    return pa.array(map(str, ids.to_pylist()), pa.string())


def _fair_choice(labels: Array, is_mistake: Array, limit: int) -> Indices:
    """The first example of each label, then the second of each, and so on, so that every filter has some to show.

    What is dropped from a part would be dropped from the whole, so the choice does not depend on the batches.
    """
    order = np.argsort(labels, kind="stable")
    ranks = np.empty_like(order)
    ranks[order] = np.arange(len(order)) - labels[order].searchsorted(labels[order])
    turns = np.argsort(ranks, kind="stable")
    return np.sort(np.hstack([turns[is_mistake[turns]][:limit], turns[~is_mistake[turns]][:limit]]))


def _thinned(parts: Sequence[tuple["pa.Table", "pa.Table"]], limit: int) -> tuple["pa.Table", "pa.Table"]:
    """One table of examples, within the limit, and one of the passages that they use."""
    import pyarrow as pa

    before = np.cumsum([0, *(len(passages) for _, passages in parts[:-1])])
    examples = pa.concat_tables(_plus(own, "passage", shift) for (own, _), shift in zip(parts, before, strict=True))
    examples = examples.take(np.argsort(examples["sequence"].to_numpy(), kind="stable"))
    labels = examples["label"].combine_chunks().dictionary_encode()
    is_mistake = np.array([Label.of(key).kind in KINDS for key in labels.dictionary.to_pylist()], bool)
    codes = labels.indices.to_numpy()
    examples = examples.take(_fair_choice(codes, is_mistake[codes], limit))
    used, passage_of = np.unique(examples["passage"].to_numpy(), return_inverse=True)
    passages = pa.concat_tables(passages for _, passages in parts).take(used)
    return _with(examples, "passage", passage_of), passages


def _schema() -> "pa.Schema":
    import pyarrow as pa

    names = ("sequence", "id", "start", "end", "label", "passage", "placeless", "nearest")
    numbers = ("sequence", "start", "end", "passage")
    return pa.schema((name, pa.int64() if name in numbers else pa.string()) for name in names)


def _with(table: "pa.Table", name: str, values: Array) -> "pa.Table":
    return table.set_column(table.schema.get_field_index(name), name, [values])


def _plus(table: "pa.Table", name: str, shift: int) -> "pa.Table":
    return _with(table, name, table[name].to_numpy() + shift)


def _to_bytes(table: "pa.Table") -> bytes:
    import pyarrow as pa

    sink, options = pa.BufferOutputStream(), pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)
    with pa.ipc.new_stream(sink, table.schema, options=options) as stream:
        stream.write_table(table)
    return bytes(sink.getvalue())


def _unpacked(part: Packed) -> tuple["pa.Table", "pa.Table"]:
    import pyarrow as pa

    examples, passages = (pa.ipc.open_stream(stream).read_all() for stream in (part.examples, part.passages))
    return _plus(examples, "sequence", part.shift), passages


def _no_examples() -> tuple["pa.Table", "pa.Table"]:
    from seqeval_cli.chunks.mistakes.passages import PASSAGES

    return _schema().empty_table(), PASSAGES.empty_table()
