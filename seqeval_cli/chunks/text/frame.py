"""The chunks of every side on one axis, and what the text says of them."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqeval_cli.chunks.doubts.offsets import SuspiciousOffsets
from seqeval_cli.chunks.matching import compared, occurrences, typed_by_link
from seqeval_cli.chunks.rules import Side
from seqeval_cli.chunks.text import Characters, Text, comparable
from seqeval_cli.errors import InputError, option, worded
from seqeval_cli.sequences import Array, Column, Indices, Spans, first_of, offsets_of

NEIGHBOURS = 5  # words of context on each side
_MOST_CONTEXT = 60  # characters on each side, for scripts without spaces
WHOLE_STRING = 600  # characters; a longer string is compared and counted by its start and a hash
_LONG_CHUNK = WHOLE_STRING // 3  # NFC at most triples a string, so one that is no longer stays whole


def abridged(data: memoryview) -> str:
    """Decode a string, with a hash of 128 bits in place of a long tail, so that equal results mean equal strings."""
    head = str(data[: 4 * (WHOLE_STRING + 1)], "utf-8", "ignore")
    if len(head) <= WHOLE_STRING:
        return head
    import hashlib

    return f"{head[:WHOLE_STRING]}…{hashlib.sha256(data).hexdigest()[:32]}"


def without_hash(string: str) -> str:
    """Make an abridged string fit to be shown."""
    return string[: WHOLE_STRING + 1]


def blocks_of(sizes: Indices) -> Iterator[slice]:
    """Cut a run of strings of these sizes into blocks of about a megabyte."""
    cuts = np.flatnonzero(np.diff(np.cumsum(sizes) >> 20)) + 1
    return (slice(*edges) for edges in pairwise([0, *cuts.tolist(), len(sizes)]))


def touched(extents: tuple[Indices, Indices], starts: Indices, ends: Indices) -> tuple[Indices, Indices]:
    """For each range, the first token or word that it reaches into, and one past the last."""
    first = extents[1].searchsorted(starts, side="right")
    return first, np.maximum(first, extents[0].searchsorted(ends))


@dataclass(frozen=True, eq=False)
class Frame:
    unit: str  # "tokens" or "chars"
    offsets: Indices  # where each sequence lies on the axis
    sides: dict[str, Spans]  # each by start, end and type, with no two equal; they number their types alike
    text: Text
    suspicions: SuspiciousOffsets
    ignore_case: bool = False  # in comparing strings
    text_ends: Indices | None = None  # where each text ends on the axis, if chunks without a place lie past it

    @property
    def has_text(self) -> bool:
        return self.text.tokens is not None or bool(self.text.given.any())

    def placeless(self, chunks: Spans) -> Array:
        """Tell which chunks, among some with offsets, have no place in the text, and only a position past its end."""
        if self.text_ends is None or not chunks.located:
            return np.zeros(len(chunks), bool)
        return np.asarray(chunks.starts >= self.text_ends[chunks.sequences])

    def strings(self, chunks: Spans) -> pa.Array:
        """The text at each chunk's offsets where it can be had, or else its own, or else null."""
        own = pa.nulls(len(chunks), pa.string()) if (own := chunks.strings) is None else own.cast(pa.string())
        if not chunks.located:
            return own
        if chunks.in_pieces:
            from seqeval_cli.chunks.discontinuous import joined_strings

            return pc.coalesce(joined_strings(chunks, self.strings), own)
        if self.unit == "tokens":
            tokens = self.text.tokens
            return own if tokens is None else tokens.phrases(chunks.starts, chunks.ends).cast(pa.string())
        found = self.text.characters.slices(*self.among_characters(chunks)).cast(pa.string())
        return self._where_known(chunks, found, own)

    def described(self, chunks: Spans) -> dict[str, Column]:
        """Give the columns with which every listing starts. Positions count within the sequence."""
        origins, placeless = self.offsets[chunks.sequences], self.placeless(chunks)
        nowhere = pa.nulls(len(chunks), pa.int64())
        return {
            "sequence": chunks.sequences,
            "start": pa.array(chunks.starts - origins, mask=placeless) if chunks.located else nowhere,
            "end": pa.array(chunks.ends - origins, mask=placeless) if chunks.located else nowhere,
            "type": pa.array(chunks.names, pa.string()).take(chunks.types),
            "text": self.strings(chunks),
        }

    def short_strings(self, chunks: Spans, *, as_compared: bool = False) -> pa.Array:
        """Give the strings, or what --match text compares of them, with the long ones abridged.

        Long spans that overlap can cover a text thousands of times, so they are never all copied.
        """
        long = self.sizes(chunks) > _LONG_CHUNK
        strings = self.strings(chunks.take(~long) if long.any() else chunks)
        if as_compared:
            coded = strings.dictionary_encode()
            strings = comparable(coded.dictionary, self.ignore_case).cast(pa.string()).take(coded.indices)
        if not long.any():
            return strings
        others = [None if data is None else abridged(data) for data in self._views(chunks.take(long), as_compared)]
        both = pa.concat_arrays([strings, pa.array(others, pa.string())])
        return both.take(np.argsort(np.argsort(long, kind="stable")))

    def _views(self, chunks: Spans, as_compared: bool) -> Iterator[memoryview | None]:
        """Give each string's bytes: where they lie in the text if they can be had so, or else a block at a time."""
        text = self.text.characters
        in_text = chunks.located and self.unit == "chars" and self.text.known.all() and not chunks.in_pieces
        # Any part of a text in NFC is in NFC.
        if (
            in_text
            and not self.placeless(chunks).any()
            and (not as_compared or (text.composed and not self.ignore_case))
        ):
            edges = map(text.bytes_of, self.among_characters(chunks))
            data, (starts, ends) = (text.solid, map(text.solid_before, edges)) if as_compared else (text.data, edges)
            yield from map(data.data.__getitem__, map(slice, starts.tolist(), ends.tolist()))
            return
        for block in blocks_of(self.sizes(chunks)):
            strings = self.strings(chunks.take(block))
            for string in comparable(strings, self.ignore_case) if as_compared else strings:
                yield memoryview(string.as_buffer()) if string.is_valid else None

    def sizes(self, chunks: Spans) -> Indices:
        """Give a bound on the length of each string, without making it."""
        sizes, own, tokens = np.zeros(len(chunks), np.int64), chunks.strings, self.text.tokens
        if chunks.located:
            sizes += chunks.ends - chunks.starts
            if self.unit == "tokens" and tokens is not None:
                sizes += tokens.characters.byte_offsets[chunks.ends] - tokens.characters.byte_offsets[chunks.starts]
        return sizes if own is None else np.maximum(sizes, pc.binary_length(own).fill_null(0).to_numpy())

    def keys(self, chunks: Spans, role: str, needed_by: str) -> pa.Array:
        """Give strings that are equal where the chunks' are, in NFC and without white space. None may be unknown."""
        return _known(self.short_strings(chunks, as_compared=True), chunks, role, needed_by)

    def absent(self, chunks: Spans, *, ignore_case: bool = False) -> Array:
        """Tell which strings are nowhere in their sequence. Of a sequence whose text is unknown, none is."""
        bare = not chunks.located or (self.unit == "tokens" and self.text.tokens is None)
        absent: Array = (self.placeless(chunks) | bare) & self.text.known[chunks.sequences]
        if absent.any():
            from seqeval_cli.chunks.text.searching import contained

            sought, ignore_case = chunks if absent.all() else chunks.take(absent), ignore_case or self.ignore_case
            strings = comparable(self.strings(sought), ignore_case).fill_null("")
            new = np.diff(sought.sequences, prepend=-1) != 0
            documents = comparable(self.text.characters.strings.take(sought.sequences[new]), ignore_case)
            absent[np.flatnonzero(absent)] = ~contained(strings, documents, np.cumsum(new) - 1)
        return absent

    def context(self, chunks: Spans) -> pa.Array:
        """Each chunk in square brackets among its neighbours, on one line; null where they are unknown."""
        unknown, text, sequences = pa.nulls(len(chunks), pa.string()), self.text, chunks.sequences
        if not chunks.located or not self.has_text:
            return unknown
        if self.unit == "tokens":
            if text.tokens is None:
                return unknown
            starts, ends, cut, gap = chunks.starts, chunks.ends, text.tokens.phrases, " "
            left = np.maximum(starts - NEIGHBOURS, self.offsets[sequences])
            right = np.minimum(ends + NEIGHBOURS, self.offsets[sequences + 1])
        else:
            (starts, ends), cut, gap = self.among_characters(chunks), text.characters.slices, ""
            words, edges = text.characters.words, text.characters.offsets
            first, stop = touched(words, starts, ends)
            left = np.append(0, words[0]).take(first + 1 - NEIGHBOURS, mode="clip")
            right = np.append(words[1], edges[-1]).take(stop - 1 + NEIGHBOURS, mode="clip")
            left = left.clip(np.maximum(starts - _MOST_CONTEXT, edges[sequences]), starts)
            right = right.clip(ends, np.minimum(ends + _MOST_CONTEXT, edges[sequences + 1]))
        before, chunk, after = (
            cut(*pair).cast(pa.string()) for pair in ((left, starts), (starts, ends), (ends, right))
        )
        line = pc.utf8_trim_whitespace(pc.binary_join_element_wise(before, f"{gap}[", chunk, f"]{gap}", after, ""))
        return self._where_known(chunks, pc.replace_substring_regex(line, r"[\t-\r]+", " "), unknown)

    def lengths(self, chunks: Spans) -> Indices:
        """How many tokens each chunk touches, or words where there are no tokens; at least one."""
        words, in_text = np.zeros(len(chunks), np.int64), self.text.known[chunks.sequences] & ~self.placeless(chunks)
        if chunks.located and (self.unit == "tokens" or self.text.tokens is not None):
            words, in_text = _count_touched(chunks, self.in_tokens), ~self.placeless(chunks)
        elif chunks.located:
            words = _count_touched(chunks, lambda one: touched(self.text.characters.words, *self.among_characters(one)))
        else:
            in_text[:] = False
        if not in_text.all():
            rest = chunks.take(~in_text).without("start", "end")
            own = Characters(_known(self.strings(rest), rest, "gold", option("by_length", True)))
            words[~in_text] = np.diff(own.words[0].searchsorted(own.offsets))
        return words.clip(1)

    def in_tokens(self, chunks: Spans) -> tuple[Indices, Indices]:
        """The first token that each chunk touches and one past the last, among all tokens of the batch."""
        if self.unit == "tokens":
            return chunks.starts, chunks.ends
        return touched(self.text.extents("gold"), *self.among_characters(chunks))

    def in_chars(self, chunks: Spans) -> tuple[Indices, Indices]:
        """Each chunk's start and end within its own text."""
        first, stop = chunks.starts, chunks.ends
        if self.unit == "chars":
            base = self.offsets[chunks.sequences]
            return first - base, stop - base
        starts, ends = self.text.extents("gold")
        base = self.text.characters.offsets[chunks.sequences]
        return starts[first] - base, ends[stop - 1] - base

    def among_characters(self, chunks: Spans) -> tuple[Indices, Indices]:
        """Positions in `text.characters`, where a chunk of a sequence without text is empty."""
        edges = self.text.characters.offsets
        base, limit = edges[chunks.sequences], edges[chunks.sequences + 1]
        starts, ends = self.in_chars(chunks)
        return np.minimum(starts + base, limit), np.minimum(ends + base, limit)

    def _where_known(self, chunks: Spans, strings: pa.Array, otherwise: pa.Array) -> pa.Array:
        known = self.text.known[chunks.sequences] & ~self.placeless(chunks)
        return strings if known.all() else pc.if_else(known, strings, otherwise)


def _count_touched(chunks: Spans, ranges: Callable[[Spans], tuple[Indices, Indices]]) -> Indices:
    if chunks.in_pieces:
        from seqeval_cli.chunks.discontinuous import count_touched

        return count_touched(chunks, ranges)
    first, stop = ranges(chunks)
    return stop - first


def _known(strings: pa.Array, chunks: Spans, role: str, needed_by: str) -> pa.Array:
    if strings.null_count:
        sequence = int(chunks.sequences[first_of(strings.is_null().to_numpy(zero_copy_only=False))])
        message = f"{needed_by} needs each chunk's string, and one is unknown, as there is no text."
        raise InputError(
            message,
            worded(files="Add a column of text or of tokens.", python="Give text= or tokens=."),
            role=role,
            sequence=sequence,
        )
    return strings


def as_strings(frame: Frame, sides: Mapping[str, Side], *, distinct: bool) -> dict[str, Side]:
    """Move the chunks to an axis on which equal strings are equal chunks, wherever they stand.

    Each string of a sequence gets one position, and another for each time that it is repeated with one type. Of equal
    strings, the one with the highest score comes first.
    """
    placed = {role: side.in_text() for role, side in sides.items()}
    needed_by = option("match", "distinct" if distinct else "text")
    coded = pa.concat_arrays([frame.keys(one, role, needed_by) for role, one in placed.items()]).dictionary_encode()
    codes = pc.rank(coded.dictionary).to_numpy().astype(np.int64)[coded.indices.to_numpy()]  # whatever the batch
    sequences = np.hstack([one.sequences for one in placed.values()])
    strings, numbers = np.unique(sequences * (len(coded.dictionary) + 1) + codes, return_inverse=True)
    by_side = np.split(numbers, np.cumsum([len(one) for one in placed.values()])[:-1])

    ranked, widths = {}, np.ones(len(strings), np.int64)
    for (role, one), own in zip(placed.items(), by_side, strict=True):
        (types,) = (linked.types for linked in typed_by_link(one))
        keys = own * (int(types.max(initial=0)) + 1) + types
        order = np.argsort(keys, kind="stable") if one.scores is None else np.lexsort((-one.scores, keys))
        repeats = occurrences(keys[order])
        if distinct:
            order, repeats = order[repeats == 0], repeats[repeats == 0]
        again = np.flatnonzero(repeats)
        np.maximum.at(widths, own[order[again]], repeats[again] + 1)
        ranked[role] = order, own[order], repeats

    edges, found = offsets_of(widths), {}
    offsets = edges[(strings // (len(coded.dictionary) + 1)).searchsorted(np.arange(len(frame.offsets)))]
    for role, (order, own, repeats) in ranked.items():
        by_position = np.argsort(edges[own] + repeats, kind="stable")
        starts, one = (edges[own] + repeats)[by_position], placed[role].take(order[by_position])
        chunks = replace(compared(one.without("gaps").with_columns(start=starts, end=starts + 1)), disjoint=False)
        found[role] = replace(sides[role], offsets=offsets, chunks=chunks, placed=one)
    return found


def strings_on_axis(frame: Frame, sides: Mapping[str, Side]) -> pa.Array:
    """For each sequence, list the strings at the positions that `as_strings` gave, to stand in for its tokens."""
    strings = pa.concat_arrays([frame.short_strings(side.in_text()) for side in sides.values()])
    _, first = np.unique(np.hstack([side.chunks.starts for side in sides.values()]), return_index=True)
    shown = pc.utf8_slice_codeunits(strings.take(first), 0, WHOLE_STRING + 1)
    return pa.ListArray.from_arrays(pa.array(sides["gold"].offsets, pa.int32()), shown)
