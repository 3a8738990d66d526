"""From each side as it was written to one frame: offsets are checked, trimmed, widened and put in one unit."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from seqeval_cli.chunks.bad_offsets import INCLUSIVE, Cases, Doubts, SideDoubts, likely_cause, quoted
from seqeval_cli.chunks.text.characters import alike
from seqeval_cli.chunks.text.frame import Frame, Placed, touched
from seqeval_cli.chunks.text.tokens import Text, Tokens
from seqeval_cli.errors import InputError
from seqeval_cli.sequences import Array, Indices, SpanLists, Spans, first_of, offsets_of

UNITS = ("chars", "tokens", "tokens-inclusive")
_LEAST_TOKEN = 3  # characters, on average and with its space


def unit_name(spelling: str, option: str) -> str:
    if spelling.lower() not in UNITS:
        raise InputError(f"There is no {option} {spelling!r}.", f"It takes {', '.join(UNITS)}.")
    return spelling.lower()


@dataclass(frozen=True, eq=False)
class Tagged:
    """The chunks that tags spell, in any order. Positions count all tokens of the batch."""

    starts: Array
    ends: Array
    types: Array
    names: tuple[str, ...]
    tokens: Any = None  # the side's own, as Arrow lists, where sides are compared by their characters


def frame_of(
    sides: Mapping[str, SpanLists | Tagged],
    text: Text,
    *,
    units: Mapping[str, str | None] | None = None,
    snap: bool = False,
    first: int = 0,
    in_characters: bool = False,
) -> Frame:
    """`units` says what each side's spans count, if the user did. `first` is the number of the first sequence.

    The frame counts tokens if every side does, unless it is asked for `in_characters`.
    """
    types = tuple(
        sorted({name for side in sides.values() for name in (side if isinstance(side, Tagged) else side.spans).names})
    )
    readings = [_Reading(role, side, text, (units or {}).get(role), first) for role, side in sides.items()]
    unit = "chars" if in_characters or any(reading.needs_characters for reading in readings) else "tokens"
    for reading in readings:
        reading.check()
        if unit == "chars":
            reading.into_characters(snap)
    if unit == "tokens" and text.token_offsets is not None:
        offsets = text.token_offsets
    else:
        lengths = np.diff(text.characters.offsets) if unit == "chars" else np.zeros(text.count, np.int64)
        if unit == "tokens" or not text.known.all():
            for reading in readings:
                if reading.located:
                    np.maximum.at(lengths, reading.sequences, reading.ends)
        offsets = offsets_of(lengths)
    placed = {reading.role: reading.placed(offsets, types) for reading in readings}
    doubts = Doubts({reading.role: reading.doubts for reading in readings if reading.doubts != SideDoubts()})
    return Frame(unit, offsets, types, placed, text, doubts)


class _Reading:
    """One side on its way to the frame. `starts` and `ends` count within each sequence, with the end exclusive."""

    def __init__(self, role: str, side: SpanLists | Tagged, text: Text, unit: str | None, first: int) -> None:
        self.role, self.side, self.text, self.first = role, side, text, first
        self.doubts = SideDoubts()
        self.own_tokens = None
        spans = (
            side.spans
            if isinstance(side, SpanLists)
            else Spans.of(side.names, start=side.starts, end=side.ends, type=side.types)
        )
        self.spans, self.located, self.own = spans, spans.located, spans.columns.get("string")
        self.starts, self.ends = (np.asarray(spans.columns.get(edge, ()), np.int64) for edge in ("start", "end"))
        if isinstance(side, Tagged):
            self.own_tokens = None if side.tokens is None else Tokens(side.tokens)
            offsets = text.token_offsets if self.own_tokens is None else self.own_tokens.offsets
            assert offsets is not None
            self.unit, self.stated = "tokens", True
            self.sequences = offsets.searchsorted(self.starts, side="right") - 1
            self.starts, self.ends = self.starts - offsets[self.sequences], self.ends - offsets[self.sequences]
        else:
            self.unit, self.stated = side.unit or unit or "chars", bool(side.unit or unit)
            self.sequences = np.repeat(np.arange(len(side)), side.lengths)
            self.doubts = SideDoubts(lacking=0 if side.lacking is None else int(side.lacking.sum()))

    @property
    def needs_characters(self) -> bool:
        if not self.located and self.text.tokens is None and self.text.token_offsets is not None:
            return False  # bare strings beside bare tags
        return self.unit == "chars" or self.own_tokens is not None

    def check(self) -> None:
        """Refuse spans that cannot be meant, and count those that miss their own text."""
        side, text, sequences = self.side, self.text, self.sequences
        if isinstance(side, Tagged) or not len(self.starts):
            return
        if not self.stated and text.token_offsets is not None and not (given := text.given[sequences]).all():
            raise self._error(
                first_of(~given),
                "There are tokens and no text, so the spans' offsets may count tokens or characters.",
                "Say which, with --offsets tokens, --offsets tokens-inclusive (the end is the last token) "
                "or --offsets chars (in the tokens joined by spaces).",
            )
        self.ends = self.ends + (self.unit == "tokens-inclusive")
        if (empty := self.ends <= self.starts).any():
            at = first_of(empty)
            hint = "Are the start and the end swapped?"
            if self.starts[at] == self.ends[at] and self.unit != "tokens-inclusive":
                hint = f"If an end is the span's last token, give {self._option} tokens-inclusive."
                hint = f"{INCLUSIVE} {hint}" if self.unit == "chars" else hint
            elif self.unit != "tokens-inclusive":
                hint += " Even with tokens-inclusive, no end is below its start."
            raise self._error(at, f"{self._named(at)} does not end after its start.", hint)
        edges = text.characters.offsets if self.unit == "chars" else text.token_offsets
        if edges is None:
            return
        known = text.known[sequences] if self.unit == "chars" else np.ones(len(sequences), bool)
        if (past := (self.ends > np.diff(edges)[sequences]) & known).any():
            at = first_of(past)
            length = np.diff(edges)[sequences[at]]
            what = f"the text, which has {length} characters" if self.unit == "chars" else f"the {length} tokens"
            there = f" What is left from its start is {quoted(rest)}." if (rest := self._standing(at)) else ""
            raise self._error(at, f"{self._named(at)} is past the end of {what}.{there}", self._cause(at))
        if self.own is not None and (self.unit == "chars" or text.tokens is not None):
            self._compare(self.own, edges, known)
        elif self.unit == "chars" and known.all():
            self._count_cut_words(edges)

    def _count_cut_words(self, edges: Indices) -> None:
        """With no text of their own, offsets that count otherwise show only in where they cut words."""
        within, sequences = self.text.characters.within_word, self.sequences
        starts, ends = self.starts + edges[sequences], self.ends + edges[sequences]
        late, short = (np.flatnonzero(within(edge, sequences)) for edge in (starts, ends))
        cut = np.union1d(late, short)
        habits = {
            "short": short[~within(ends[short] + 1, sequences[short])],
            "late": late[~within(starts[late] - 1, sequences[late])],
            "small": cut[self.ends[cut] * _LEAST_TOKEN <= np.diff(edges)[sequences[cut]]],
        }
        cases: dict[str, Any] = {
            habit: self._cases(which, f"{self._named(which[0])} stands at {quoted(self._standing(which[0]))}.")
            for habit, which in habits.items()
            if len(which)
        }
        self.doubts = replace(self.doubts, unchecked=len(ends), **cases)

    def _compare(self, strings: Any, edges: Indices, known: Array) -> None:
        which = np.flatnonzero(known & strings.is_valid().to_numpy(zero_copy_only=False))
        base, tokens = edges[self.sequences[which]], self.text.tokens
        cut = self.text.characters.slices if self.unit == "chars" or tokens is None else tokens.phrases
        found = cut(self.starts[which] + base, self.ends[which] + base)
        own = strings if len(which) == len(strings) else strings.take(which)
        differing = which[~alike(found, own.cast(pa.large_string()))]
        self.doubts = replace(self.doubts, checked=len(which))
        if len(differing):
            at = int(differing[0])
            example = f"{self._named(at)} stands at {quoted(self._standing(at))}. {self._cause(at)}"
            self.doubts = replace(self.doubts, differing=self._cases(differing, example))

    def into_characters(self, snap: bool) -> None:
        """Count in characters, without white space at the edges; and with `snap`, in whole tokens."""
        text = self.text
        if not len(self.starts) and self.own_tokens is None:
            return
        if text.tokens is None and self.unit != "chars":
            # Only tags bound the spans' offsets. Without them, characters that are read as tokens would pass.
            other = " If the spans count tokens too, give --offsets tokens or tokens-inclusive."
            raise InputError(
                "These chunks count tokens and others count characters, but the tokens themselves are unknown.",
                "Add a column of tokens." + other * isinstance(self.side, Tagged),
                role=self.role,
            )
        if text.tokens is None and snap:
            raise InputError("--snap widens spans to whole tokens, and no input has tokens.", "Add a column of tokens.")
        base = text.characters.offsets[self.sequences]
        starts, ends = (self.starts + base, self.ends + base) if self.unit == "chars" else self._token_edges()
        known = slice(None) if text.known.all() else text.known[self.sequences]
        starts[known], ends[known], blank = text.characters.trimmed(starts[known], ends[known])
        self.doubts = replace(self.doubts, blank=blank)
        if text.tokens is not None and (self.unit == "chars" or (snap and self.own_tokens is not None)):
            starts, ends = self._against_tokens(starts, ends, snap)
        self.starts, self.ends = starts - base, ends - base

    def _token_edges(self) -> tuple[Indices, Indices]:
        text, tokens = self.text, self.own_tokens or self.text.tokens
        assert tokens is not None
        extents = text.extents(self.role) if self.own_tokens is None else text.extents_of(tokens, self.role)
        base = tokens.offsets[self.sequences]
        starts, ends = extents[0][self.starts + base], extents[1][self.ends + base - 1]
        if (empty := ends <= starts).any():
            raise self._error(first_of(empty), "A chunk has only empty tokens, and so no place in the text.")
        return starts, ends

    def _against_tokens(self, starts: Indices, ends: Indices, snap: bool) -> tuple[Indices, Indices]:
        """Widen the spans that cut a token, or else count them."""
        text = self.text
        assert text.tokens is not None
        extents = text.extents(self.role) if snap else text.found
        if text.lost.any():
            unaligned = np.unique(text.tokens.sequences[text.lost])
            cases = Cases(len(unaligned), self.first + int(unaligned[0]), text.lost_token(self.role).message)
            self.doubts = replace(self.doubts, unaligned=cases)
            kept = ~np.isin(text.tokens.sequences, unaligned)
            extents = extents[0][kept], extents[1][kept]
        opens, closes = np.zeros((2, text.characters.offsets[-1] + 1), bool)
        opens[extents[0]] = closes[extents[1]] = True
        which = np.flatnonzero(~(opens.take(starts) & closes.take(ends)))  # only these few need a search
        first, stop = touched(extents, starts[which], ends[which])
        which, first, stop = (column[first < stop] for column in (which, first, stop))
        low, high = starts.copy(), ends.copy()
        low[which] = np.minimum(starts[which], extents[0][first])
        high[which] = np.maximum(ends[which], extents[1][stop - 1])
        if snap:
            return low, high
        if len(cutting := np.flatnonzero((low < starts) | (high > ends))):
            at = cutting[0]
            part, whole = text.characters.slices(np.array([starts[at], low[at]]), np.array([ends[at], high[at]]))
            example = f"{quoted(part.as_py())} is part of {quoted(whole.as_py())}."
            self.doubts = replace(self.doubts, cutting=self._cases(cutting, example))
        return starts, ends

    def placed(self, offsets: Indices, names: tuple[str, ...]) -> Placed:
        """On the axis, in order, and each once."""
        side, numbers = self.spans, {name: number for number, name in enumerate(names)}
        types = np.array([numbers[name] for name in side.names], np.int64).take(side.types)
        scores, strings = side.scores, side.strings
        if not self.located and len(types):
            return Placed(None, None, types, self.sequences, scores, strings)
        base = offsets[self.sequences]
        starts, ends = self.starts + base, self.ends + base
        chunks = Placed(starts, ends, types, self.sequences, scores, strings)
        if (starts[1:] > starts[:-1]).all():
            return chunks
        longest = int((ends - starts).max())
        if int(offsets[-1]) * (longest + 1) * len(names) < 2**62:  # one key sorts several times as fast as three
            order = np.argsort((starts * (longest + 1) + ends - starts) * len(names) + types, kind="stable")
        else:
            order = np.lexsort((types, ends, starts))
        new = np.ones(len(order), bool)
        new[1:] = np.any([np.diff(column.take(order)) != 0 for column in (starts, ends, types)], axis=0)
        best = None if scores is None else np.fmax.reduceat(scores.take(order), np.flatnonzero(new))
        return replace(chunks[order[new]], scores=best)

    # The rest words one span for a message.

    @property
    def _option(self) -> str:
        return "--offsets" if self.role == "gold" else "--offsets (or --pred-offsets)"

    def _error(self, at: int, message: str, hint: str = "") -> InputError:
        return InputError(message, hint, role=self.role, sequence=int(self.sequences[at]))

    def _cases(self, which: Indices, example: str) -> Cases:
        return Cases(len(which), self.first + int(self.sequences[which[0]]), example)

    def _written(self, at: int) -> tuple[int, int, str | None]:
        side, own = self.spans, None if self.own is None else self.own[at].as_py()
        return int(side.starts[at]), int(side.ends[at]), own

    def _named(self, at: int) -> str:
        start, end, own = self._written(at)
        name = quoted(self.spans.names[self.spans.types[at]])
        return f"The span from {start} to {end} ({name}{'' if own is None else f', with the text {quoted(own)}'})"

    def _words(self, at: int) -> tuple[str | None, list[str] | None]:
        """The document and the tokens of a span's sequence. Tokens that are only counted are empty."""
        text, sequence = self.text, int(self.sequences[at])
        document = None if text.documents is None else text.documents[sequence].as_py()
        if text.token_offsets is None:
            return document, None
        low, high = text.token_offsets[sequence : sequence + 2]
        if text.tokens is None:
            return document, [""] * (high - low)
        return document, text.tokens.characters.strings[low:high].tolist()

    def _standing(self, at: int) -> str:
        (document, tokens), part = self._words(at), slice(self.starts[at], self.ends[at])
        return (document or "")[part] if self.unit == "chars" else " ".join((tokens or [])[part]).strip()

    def _cause(self, at: int) -> str:
        return likely_cause(*self._written(at), self.unit, self._option, *self._words(at))
