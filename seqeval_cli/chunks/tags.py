"""From tags to the chunks that they spell, and from chunks to the tags that a scheme writes for them."""

from typing import NamedTuple

import numpy as np

from seqeval_cli.chunks.schemes import UNTYPED, TagTable, split_tag
from seqeval_cli.devices import namespace
from seqeval_cli.errors import InputError, option
from seqeval_cli.sequences import Array, Indices, Sequences, Spans, error_at, offsets_of, runs


def require_readable(tags: Sequences, table: TagTable, role: str) -> None:
    """Refuse the first token whose tag is outside the scheme. A name that no token has does no harm."""
    if not table.unreadable:
        return
    xp = namespace(tags.values)
    unreadable = np.zeros(len(table.names), bool)
    unreadable[list(table.unreadable)] = True
    found = xp.asarray(unreadable).take(tags.values)
    if found.any():
        position = int(found.argmax())
        raise error_at(tags.offsets, position, role, *table.problem(int(tags.values[position])))


def _edges(tags: Sequences) -> Array:
    """For each gap between tokens, and both ends: whether a sequence begins or ends there."""
    xp = namespace(tags.values)
    edges: Array = xp.zeros(tags.tokens + 1, bool)
    edges[xp.asarray(tags.offsets)] = True
    return edges


def lenient_chunks(tags: Sequences, table: TagTable, role: str = "pred") -> Spans:
    """Every token but O is in a chunk, which goes on while neighbouring tags of one sequence join."""
    require_readable(tags, table, role)
    xp = namespace(tags.values)
    type_of = xp.asarray(table.type_of)
    inside = xp.flatnonzero((type_of >= 0).take(tags.values))  # most tokens are O, and need no second look
    ids = tags.values.take(inside)
    boundary = xp.ones(len(inside) + 1, bool)
    boundary[1:-1] = (
        (xp.asarray(table.leaves_open).take(ids[:-1]) != xp.asarray(table.continues).take(ids[1:]))
        | (inside[1:] - inside[:-1] != 1)
        | _edges(tags).take(inside[1:])
    )
    cuts = xp.flatnonzero(boundary)
    starts, ends, types = inside.take(cuts[:-1]), inside.take(cuts[1:] - 1) + 1, type_of.take(ids.take(cuts[:-1]))
    return Spans({"start": starts, "end": ends, "type": types}, table.types, disjoint=True)


def well_formed(chunks: Spans, tags: Sequences, table: TagTable) -> Array:
    """Which of the lenient chunks have the tags that the scheme would write for them.

    The tags within a lenient chunk can only be I, so its first and last tag decide.
    """
    xp = namespace(tags.values)
    first, last = tags.values.take(chunks.starts), tags.values.take(chunks.ends - 1)
    touching = xp.zeros(len(chunks) + 1, bool)  # whether chunk i follows one of its type, with no gap
    touching[1:-1] = (
        (chunks.ends[:-1] == chunks.starts[1:])
        & (chunks.types[:-1] == chunks.types[1:])
        & ~_edges(tags).take(chunks.starts[1:])
    )
    broken: Array = (
        xp.asarray(table.cannot_open).take(first)
        | xp.asarray(table.cannot_close).take(last)
        | (xp.asarray(table.only_after_its_type).take(first) & ~touching[:-1])
        | (xp.asarray(table.only_before_its_type).take(last) & ~touching[1:])
    )
    return ~broken


# A token's place in its chunk is a sum of these. A chunk is parted from one of its type that touches it.
_FIRST, _LAST, _PARTED_BEFORE, _PARTED_AFTER = 1, 2, 4, 8
_PLACES = range(16)
# The prefixes within a chunk, at its first token, at its last, and of a chunk of one token.
_BY_POSITION = {"IOB2": "IBIB", "IOE2": "IIEE", "IOBES": "IBES", "BILOU": "IBLU", "BMES": "MBES", "IO": "IIII"}
_PREFIXES = {
    **{scheme: [letters[place % 4] for place in _PLACES] for scheme, letters in _BY_POSITION.items()},
    "IOB1": ["B" if place & _PARTED_BEFORE else "I" for place in _PLACES],
    "IOE1": ["E" if place & _PARTED_AFTER else "I" for place in _PLACES],
    **{scheme: [""] * len(_PLACES) for scheme in ("plain", "token")},
}
_LETTERS = "BIESMLU"
PREFIXED = ("IOB2", "IOB1", "IOE2", "IOE1", "IOBES", "BILOU", "BMES", "IO")


class Encoder(NamedTuple):
    """Writes disjoint chunks as tags. This defines the schemes: a chunk is well formed if it has these tags."""

    chunks: Spans
    offsets: Indices  # of the sequences
    edges: Indices  # cut `positions` and `places` into the chunks
    positions: Indices
    places: Array

    @classmethod
    def of(cls, chunks: Spans, offsets: Indices) -> "Encoder":
        edges = offsets_of(chunks.ends - chunks.starts)
        touching = np.flatnonzero((chunks.ends[:-1] == chunks.starts[1:]) & (chunks.types[:-1] == chunks.types[1:])) + 1
        parted = edges[touching[offsets[offsets.searchsorted(chunks.starts[touching])] != chunks.starts[touching]]]
        places = np.zeros(edges[-1], np.uint8)
        places[edges[:-1]] += _FIRST
        places[edges[1:] - 1] += _LAST
        places[parted] += _PARTED_BEFORE
        places[parted - 1] += _PARTED_AFTER
        return cls(chunks, offsets, edges, runs(chunks.starts, edges), places)

    def tags(self, scheme: str, suffix: bool = False) -> Sequences:
        types = self.chunks.names
        letters, letter_at = np.unique(_PREFIXES[scheme], return_inverse=True)
        names = ("O", *(_spelt(letter, name, suffix) for name in types for letter in letters.tolist()))
        if not letters[0] and any(types[number].upper() == "O" for number in np.unique(self.chunks.types)):
            message = f"A chunk has the type O, which {scheme} cannot tell from no chunk."
            raise InputError(message, f"Use {option('rename')}.")
        ids = np.zeros(self.offsets[-1], np.int32)
        firsts = 1 + self.chunks.types.astype(np.int32) * len(letters)
        ids[self.positions] = np.repeat(firsts, np.diff(self.edges)) + letter_at.take(self.places)
        return Sequences(ids, self.offsets, names)

    def blurred(self, scheme: str) -> int:
        """How many chunks run into the one before under this scheme or, under `token`, fall apart."""
        if scheme == "token":
            return int((self.places & (_FIRST | _LAST) == _FIRST).sum())
        return int(np.count_nonzero(self.places & _PARTED_BEFORE)) if scheme in ("IO", "plain") else 0

    def fitting(self, tags: Sequences, suffix: bool = False) -> list[str]:
        """The schemes that write these tags, from which the chunks were read."""
        met = np.bincount(self._spellings(tags, suffix), minlength=len(_PLACES) * len(_LETTERS)) > 0
        return [scheme for scheme in PREFIXED if not (met & _misspelt(scheme)).any()]

    def ill_formed(self, tags: Sequences, scheme: str, suffix: bool = False) -> Indices:
        """The chunks for which the scheme writes other tags than these, from which they were read."""
        wrong = np.flatnonzero(_misspelt(scheme).take(self._spellings(tags, suffix)))
        return np.unique(self.edges.searchsorted(wrong, side="right") - 1)

    def _spellings(self, tags: Sequences, suffix: bool) -> Array:
        """Each token's place and prefix, as one number."""
        letters = np.array([max(_LETTERS.find(split_tag(name, suffix)[0]), 0) for name in tags.names or ()], np.uint8)
        return self.places * np.uint8(len(_LETTERS)) + letters.take(tags.values.take(self.positions))


def _misspelt(scheme: str) -> Array:
    return np.array([prefix != letter for prefix in _PREFIXES[scheme] for letter in _LETTERS])


def _spelt(prefix: str, type_name: str, suffix: bool) -> str:
    if not prefix or type_name == UNTYPED:
        return prefix or type_name
    return f"{type_name}-{prefix}" if suffix else f"{prefix}-{type_name}"


def entangled(starts: Indices, ends: Indices) -> Array:
    """Which of these spans, in the order of their starts, share a position with another."""
    found = np.zeros(len(starts), bool)
    found[1:] = np.maximum.accumulate(ends[:-1]) > starts[1:]
    found[:-1] |= starts[1:] < ends[:-1]
    return found


def flattened(starts: Indices, ends: Indices) -> Array:
    """Which of these ordered spans to keep so that none overlap: the longest, and among those the earliest."""
    kept = ~entangled(starts, ends)
    left = np.flatnonzero(~kept)
    while len(left):  # once for each length
        lengths = ends[left] - starts[left]
        longest = left[lengths == lengths.max()]
        taken = longest[_leftmost(starts[longest], ends[longest])]
        kept[taken] = True
        after = ends[taken].searchsorted(starts[left], side="right")
        left = left[np.append(starts[taken], ends.max())[after] >= ends[left]]
    return kept


def _leftmost(starts: Indices, ends: Indices) -> Array:
    """The first span, the first after its end, and so on. The stride doubles, so n spans take log n rounds."""
    taken = np.zeros(len(starts) + 1, bool)  # the last entry is where the walk ends
    taken[0] = taken[-1] = True
    taken[1:-1] = starts[1:] >= ends[:-1]  # their ends rise too, so nothing blocks these
    stride = np.append(starts.searchsorted(ends), len(starts))
    while not taken[reached := stride[taken]].all():
        taken[reached] = True
        stride = stride[stride]
    return taken[:-1]
