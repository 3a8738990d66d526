"""Stitch a document's windows together: choose one window for each token, and make one token of each word."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from seqeval_cli.errors import InputError
from seqeval_cli.files.pieces import OFFSET_MAPPING, SAMPLE_MAPPING, WORD_IDS, Piece
from seqeval_cli.inputs.streams import EXTENTS, LABEL_IDS
from seqeval_cli.sequences import Array, Indices, Sequences, first_of, offsets_of, runs

if TYPE_CHECKING:
    import pyarrow as pa

_LONGEST_TEXT = 1 << 31  # characters, so that a document and two offsets make one 64-bit key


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
    rows: "pa.RecordBatch", mapping: Sequences, tokens: _Tokens, offsets: Indices, heads: Indices
) -> "pa.RecordBatch":
    """Stitch the columns that have a value for each position, such as input_ids."""
    import pyarrow as pa

    from seqeval_cli.files.formats.columns import as_lists, is_list, unnest

    documents = rows.take(heads)
    for index, (name, column) in enumerate(zip(rows.schema.names, rows.columns, strict=True)):
        if is_list(column.type) and not pa.types.is_struct(column.type.value_type):
            values, stored = unnest(column)
            if np.array_equal(stored, mapping.offsets):
                column = as_lists(values.take(stored[tokens.window] + tokens.step), offsets)
                documents = documents.set_column(index, name, column)
    return documents
