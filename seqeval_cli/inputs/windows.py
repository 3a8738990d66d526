"""Read the overlapping windows in which a tokenizer cut long documents as one sequence for each document."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from seqeval_cli.doubts import doubt
from seqeval_cli.errors import InputError, option, worded
from seqeval_cli.files.formats.columns import as_lists, is_list, unnest
from seqeval_cli.files.pieces import OFFSET_MAPPING, SAMPLE_MAPPING, WORD_IDS, Kind, Piece, Wanted
from seqeval_cli.files.sources import Shard
from seqeval_cli.files.storage import Excerpt, File
from seqeval_cli.inputs import Inputs
from seqeval_cli.inputs.pairing import end_to_end
from seqeval_cli.inputs.streams import EXTENTS, LABEL_IDS, Cursor, Form, Stream
from seqeval_cli.resources import require_memory
from seqeval_cli.sequences import Array, Indices, Sequences, first_of, offsets_of, runs

_LONGEST_TEXT = 1 << 31  # characters, so that a document and two offsets make one 64-bit key


@dataclass(frozen=True, kw_only=True)
class Windowed(Stream):
    """A stream whose stored rows are windows, and whose pieces are whole documents."""

    stored_form: Form
    beside: tuple[Stream, ...]  # what the tokenizer gave, where it is not in the same table

    def count(self, shard: Shard) -> int:
        if (keys := self._key_stream()) is None:
            return self._stored().count(shard)
        return sum(len(edges) - 1 for _, edges in self._documents([keys], shard))

    def pieces(self, shard: Shard, first: int = 0, skip: int = 0) -> Iterator[Piece]:
        done = 0
        for windows, edges in self._documents([self._stored(), *self.beside], shard):
            count = len(edges) - 1
            if done + count > skip:
                try:
                    piece = replace(stitched(windows, edges), label=shard.file.label, first=done)
                except InputError as error:
                    error.file, error.row = shard.file.label, done + (error.sequence or 0)
                    error.sequence = first + error.row
                    raise
                yield piece.between(max(0, skip - done), count)
            done += count

    def pieces_together(self, index: int, first: int = 0) -> tuple[Iterator[Piece], int]:
        return self.pieces(self.shards[index], first), 1

    def with_whole_documents(self) -> Self:
        """Give each shard the windows of later ones into which its last document runs, and number the shards."""
        if len(self.shards) == 1 or (stream := self._key_stream()) is None:
            return self
        shards: list[Shard] = []
        owner, last, first = 0, None, 0
        for shard in self.shards:
            keys = np.concatenate([keys for _, keys in _rows([stream], shard) if keys is not None] or [np.zeros(0)])
            goes_on = bool(shards) and shards[owner].partitions == shard.partitions
            starts = _starts(keys, last if goes_on else None)
            if borrowed := int(starts[0]) if len(starts) else len(keys):
                path, label = shard.file.path, shard.file.label
                shards[owner] = replace(shards[owner], more=(*shards[owner].more, Excerpt(path, label, 0, borrowed)))
                shard = replace(shard, file=Excerpt(path, label, borrowed, len(keys)))
            if len(starts):
                owner, last = len(shards), keys[-1]
            shards.append(replace(shard, first=first))
            first += len(starts)
        return self.with_shards(shards)

    def _stored(self) -> Stream:
        return replace(Stream(**{one.name: getattr(self, one.name) for one in fields(Stream)}), form=self.stored_form)

    def _key_stream(self) -> Stream | None:
        for stream in (self._stored(), *self.beside):
            if wanted := tuple(one for one in stream.wanted if one.role == SAMPLE_MAPPING):
                return replace(stream, wanted=wanted, carry=False, unlocated=frozenset())
        return None

    def _documents(self, streams: list[Stream], shard: Shard) -> Iterator[tuple[Piece, Indices]]:
        """Yield the windows of whole documents, and the rows at which those begin and end."""
        held: list[Piece] = []  # the windows so far of a document that may go on
        last, size = None, 0
        for piece, keys in _rows(streams, shard):
            if keys is None:
                yield piece, np.arange(piece.count + 1)
                continue
            starts, last = _starts(keys, last), keys[-1]
            if len(starts):
                cut, before = int(starts[-1]), sum(one.count for one in held)
                if before + cut:
                    yield end_to_end([*held, piece.between(0, cut)]), np.unique(np.append(0, before + starts))
                held, size, piece = [], 0, piece.between(cut, piece.count)
            held.append(piece)
            size += sum(column.values.nbytes for column in piece.tokens.values())
            require_memory(3 * size, self.options.max_memory, f"Joining the windows of a document of {piece.label}")
        if held:
            yield end_to_end(held), np.array([0, sum(one.count for one in held)])


def _rows(streams: list[Stream], shard: Shard) -> Iterator[tuple[Piece, Array | None]]:
    """Walk the stored rows of a shard in all streams at once. Yield them as one piece, and each row's document."""
    for file in (shard.file, *shard.more):
        start, stop = (file.start, file.stop) if isinstance(file, Excerpt) else (0, np.inf)
        whole = replace(shard, file=File(file.path, file.label), more=())
        cursors = [Cursor(stream, stream.pieces(whole, 0, start)) for stream in streams]
        while start < stop and any(ready := [cursor.ready() for cursor in cursors]):
            if not all(ready):
                short, long = (streams[ready.index(size)].role for size in (0, max(ready)))
                raise InputError(f"{short} ends after {start:,} windows, but {long} has more.", file=file.label)
            piece, *others = (cursor.take(int(min(*ready, stop - start))) for cursor in cursors)
            tokens = {role: column for one in (piece, *others) for role, column in one.tokens.items()}
            own = {role: column for one in (piece, *others) for role, column in one.fields.items()}
            if isinstance(keys := own.pop(SAMPLE_MAPPING, None), pa.Array) and keys.null_count:
                raise InputError(f"{SAMPLE_MAPPING} has a null.", "Give each window its document.", file=file.label)
            yield replace(piece, tokens=tokens, fields=own), None if keys is None else np.asarray(keys)
            start += piece.count


def _starts(keys: Array, last: object) -> Indices:
    """Find the rows that begin a document, given that of the row before them."""
    return np.flatnonzero(np.append(keys[:1] != last, keys[1:] != keys[:-1]))


def with_windows(streams: list[Stream], inputs: Inputs) -> list[Stream]:
    """Have every input that has `offset_mapping` give documents in place of windows."""
    reading = inputs.reading
    for name in ("lod", "lengths", "steps_first"):
        if getattr(reading, name):
            message = f"{option('windows', True)} takes the sequences from the tokenizer, so {option(name)} cannot."
            raise InputError(message, "Leave it out.")
    have = [OFFSET_MAPPING in stream.column_names() for stream in streams]
    for stream, has in zip(streams, have, strict=True):
        if not has and (not any(have) or "emissions" in stream.roles):
            where = worded(files="in the logits' archive or table", python="in one mapping with the logits")
            hint = f"Call the tokenizer with return_offsets_mapping=True, and keep that {where}."
            message = f"has no {OFFSET_MAPPING}, which {option('windows', True)} needs."
            raise InputError(message, hint, file=str(stream.source))
    words_elsewhere = not inputs.own_tokens and any(
        "gold" in stream.roles and not stream.holdings and not has for stream, has in zip(streams, have, strict=True)
    )
    return [_windowed(one, words_elsewhere) if has else one for one, has in zip(streams, have, strict=True)]


def _windowed(stream: Stream, words_elsewhere: bool) -> Windowed:
    """Make a stream give documents.

    With `words_elsewhere`, gold has a tag for each word, and `label_ids` may have to say where those begin.
    """
    if stream.form is Form.FLAT:
        message = f"{stream.role} is a flat array, but {option('windows', True)} needs a row for each window."
        raise InputError(message, file=str(stream.source))
    present, roles = stream.column_names(), {name: name for name in (OFFSET_MAPPING, WORD_IDS, SAMPLE_MAPPING)}
    if words_elsewhere and WORD_IDS not in present and stream.wanted[0].kind is not Kind.NUMBERS:
        roles["label_ids"] = LABEL_IDS + stream.role
    wanted = [_wanted(role, name) for name, role in roles.items() if name in present]
    beside = () if stream.source.is_table else tuple(_beside(stream, one) for one in wanted)
    stream = stream if beside else stream.asking(wanted, carry=stream.carry)
    own = {one.name: getattr(replace(stream, form=Form.TABLE), one.name) for one in fields(Stream)}
    return Windowed(**own, stored_form=stream.form, beside=beside).with_whole_documents()


def _wanted(role: str, name: str) -> Wanted:
    return Wanted(role, Kind.FIELD if name == SAMPLE_MAPPING else Kind.NUMBERS, name)


def _beside(stream: Stream, wanted: Wanted) -> Stream:
    """Make a stream of another array of the same archive, or of the same Python mapping."""
    given = stream.source.beside.get(str(wanted.name))
    source = given or replace(stream.source, name=wanted.name, shards=stream.shards[:1])
    form = Form.VECTOR if wanted.kind is Kind.FIELD else Form.PADDED
    # Stitching takes many times the size of the offsets, so these come in smaller pieces.
    options = replace(stream.options, batch_bytes=max(1, stream.options.batch_bytes // 4))
    return Stream(source, (wanted,), options, form=Form.TABLE if isinstance(source.values, Sequences) else form)


def doubt_windows(stream: Stream, inputs: Inputs) -> None:
    """Stop if a stream that is read row by row has several rows of one document."""
    wanted = _wanted(SAMPLE_MAPPING, SAMPLE_MAPPING)
    if stream.source.is_table:
        keyed = replace(stream, wanted=(), unlocated=frozenset()).asking([replace(wanted, required=False)])
    else:
        keyed = _beside(stream, wanted)
    for _, shards in itertools.groupby(stream.shards, lambda shard: shard.partitions):
        last = None
        for piece, keys in (rows for shard in shards for rows in _rows([keyed], shard)):
            if keys is not None and len(_starts(keys, last)) < len(keys):
                finding = f"{SAMPLE_MAPPING} shows that its rows are windows, whose shared tokens would count twice."
                cure = f"To join each document's windows, give {option('windows', True)}."
                if inputs.windows is None:
                    cure = f"Only chunk-eval and the CRF commands join them, with {option('windows', True)}."
                elif inputs.windows:
                    cure = f"To be joined, they need their {OFFSET_MAPPING}."
                doubt("repeats", finding, cure, file=piece.label)
                return
            last = None if keys is None else keys[-1]


# The rest stitches a document's windows: it chooses a window for each token, and makes one token of each word.


class _Tokens(NamedTuple):
    """Positions of windows, each with its place there and its characters."""

    document: Indices
    window: Indices
    step: Indices
    start: Indices
    end: Indices

    def take(self, indices: Indices) -> "_Tokens":
        return _Tokens(*(column[indices] for column in self))

    def require(self, right: Array, message: str, hint: str) -> None:
        if not right.all():
            raise InputError(message, hint, sequence=int(self.document[first_of(~right)]))

    def values_of(self, column: Sequences, name: str) -> Array:
        message = f"{name} has fewer positions in a window than {OFFSET_MAPPING}."
        self.require(self.step < column.lengths[self.window], message, "Keep every position that the tokenizer gave.")
        return column.values.take(column.offsets[self.window] + self.step, axis=0)


def stitched(windows: Piece, edges: Indices) -> Piece:
    """Make one sequence of the rows between each two edges. What a row has once comes from the first of them."""
    columns = dict(windows.tokens)
    mapping, word_ids = columns.pop(OFFSET_MAPPING), columns.pop(WORD_IDS, None)
    tokens = _most_central(_with_characters(mapping, edges))
    if word_ids is not None and len(tokens.step):
        tokens = _as_words(tokens, tokens.values_of(word_ids, WORD_IDS))
    offsets, heads = tokens.document.searchsorted(np.arange(len(edges))), edges[:-1]
    extents = Sequences(np.column_stack([tokens.start, tokens.end]), offsets)
    own = {role: Sequences(tokens.values_of(one, role), offsets, one.names) for role, one in columns.items()}
    own |= {EXTENTS + role: extents for role in columns if not role.startswith(LABEL_IDS)}
    return Piece(
        windows.label,
        0,
        len(heads),
        own,
        windows.spelled,
        {role: column.take(heads) for role, column in windows.fields.items() if role != "tokens"},
        None if windows.carried is None else _carried(windows.carried, mapping, tokens, offsets, heads),
        spans={role: lists.take(heads) for role, lists in windows.spans.items()},
    )


def _with_characters(mapping: Sequences, edges: Indices) -> _Tokens:
    """List the positions whose offsets are not empty, as those of padding and of special tokens are."""
    if mapping.tokens and (mapping.values.shape[1:] != (2,) or mapping.values.dtype.kind not in "iu"):
        found = f"{mapping.values.dtype} {list(mapping.values.shape[1:])}"
        raise InputError(f"{OFFSET_MAPPING} holds {found} for each position, and not a start and an end.")
    starts, ends = mapping.values.reshape(mapping.tokens, 2).astype(np.int64, copy=False).T
    kept = np.flatnonzero(starts != ends)
    window = np.repeat(np.arange(len(mapping)), np.diff(kept.searchsorted(mapping.offsets)))
    document = np.repeat(np.arange(len(edges) - 1), np.diff(edges))[window]
    tokens = _Tokens(document, window, kept - mapping.offsets[window], starts[kept], ends[kept])
    rising = (np.diff(tokens.start, prepend=0) >= 0) & (np.diff(tokens.end, prepend=0) >= 0)
    within = (tokens.start >= 0) & (tokens.start < tokens.end) & (tokens.end < _LONGEST_TEXT)
    tokens.require(
        within & (rising | _changes(window)),
        f"{OFFSET_MAPPING} does not run forwards through one text.",
        "Give the tokenizer each document as one string, and not as words or as a pair.",
    )
    return tokens


def _changes(values: Array) -> Array:
    """Mark the first of each run of equal values."""
    changes = np.ones(len(values), bool)
    changes[1:] = values[1:] != values[:-1]
    return changes


def _most_central(positions: _Tokens) -> _Tokens:
    """Keep each token from the window in which it is farthest from the nearer end, or the first of those."""
    if not (count := len(positions.step)):
        return positions
    opens, index = _changes(positions.window), np.arange(count)
    firsts = np.flatnonzero(opens)
    sizes = np.diff(firsts, append=count)
    before = index - np.repeat(firsts, sizes)
    depth = np.minimum(before, np.repeat(sizes, sizes) - 1 - before)
    numbers = _token_numbers(positions, opens)
    best = np.zeros(numbers.max() + 1, np.int64)
    np.maximum.at(best, numbers, depth * count + (count - 1 - index))
    tokens = positions.take(count - 1 - best % count)
    positions.require(
        (opens | (np.diff(numbers, prepend=0) == 1)) & (tokens.start[numbers] == positions.start),
        "its windows do not cut the text into the same tokens, so they are not of one document.",
        f"{SAMPLE_MAPPING} starts at 0 in each call of the tokenizer: add the number of the documents before.",
    )
    return tokens


def _token_numbers(positions: _Tokens, opens: Array) -> Indices:
    """Number the tokens in the order of their texts, so that each has one number in all its windows.

    The bytes of one character may be several tokens with equal offsets. A window that opens among them has the last.
    """
    keys = positions.document * (2 * _LONGEST_TEXT) + positions.start + positions.end
    heads = np.flatnonzero(opens | _changes(keys))
    sizes = np.diff(heads, append=len(keys))
    distinct, group = np.unique(keys[heads], return_inverse=True)
    most = np.zeros(len(distinct), np.int64)
    np.maximum.at(most, group, sizes)
    return runs(offsets_of(most)[group] + (most[group] - sizes) * opens[heads], offsets_of(sizes))


def _as_words(tokens: _Tokens, word_ids: Array) -> _Tokens:
    if word_ids.ndim != 1:
        raise InputError(f"{WORD_IDS} must have one number for each position.")
    heads = np.flatnonzero(_changes(tokens.document) | _changes(word_ids) | (word_ids < 0))
    return tokens.take(heads)._replace(end=np.maximum.reduceat(tokens.end, heads))


def _carried(
    rows: pa.RecordBatch, mapping: Sequences, tokens: _Tokens, offsets: Indices, heads: Indices
) -> pa.RecordBatch:
    """Stitch the columns that have a value for each position, such as input_ids."""
    documents = rows.take(heads)
    for index, (name, column) in enumerate(zip(rows.schema.names, rows.columns, strict=True)):
        if is_list(column.type) and not pa.types.is_struct(column.type.value_type):
            values, stored = unnest(column)
            if np.array_equal(stored, mapping.offsets):
                column = as_lists(values.take(stored[tokens.window] + tokens.step), offsets)
                documents = documents.set_column(index, name, column)
    return documents
