"""From each side as it was written to one frame: offsets are checked, trimmed, widened and put in one unit."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pyarrow as pa

from seqeval_cli.chunks.doubts.offset_evidence import suspicions_of
from seqeval_cli.chunks.doubts.offsets import (
    INCLUSIVE,
    Cases,
    SideSuspicions,
    SuspiciousOffsets,
    likely_cause,
    unit_option,
)
from seqeval_cli.chunks.matching import sort_keys
from seqeval_cli.chunks.text import Text, Tokens
from seqeval_cli.chunks.text.frame import Frame, touched
from seqeval_cli.errors import InputError, option, quoted, worded
from seqeval_cli.sequences import NOWHERE, Indices, SpanLists, Spans, first_of, offsets_of, owners


def frame_of(
    sides: Mapping[str, SpanLists | Spans],
    text: Text,
    *,
    units: Mapping[str, str | None] | None = None,
    own_tokens: "Mapping[str, pa.Array] | None" = None,
    snap: bool = False,
    numbers: Indices | None = None,
    in_characters: bool = False,
    locate: Mapping[str, str | None] | None = None,
    ignore_case: bool = False,
) -> Frame:
    """Place each side in the text. A side is spans as they were read, or the chunks that its tags spell.

    `units` says what each side's spans count, if the user did. `own_tokens` has the tokens of tags that are compared
    by their characters. `numbers` has the number of each sequence. `locate` says how each side's strings are sought.

    The frame counts tokens if every side does, unless it is asked for `in_characters`.
    """
    units = {role: unit for role, unit in (units or {}).items() if unit != "none"}  # those offsets are gone
    own_tokens, locate, sides = own_tokens or {}, locate or {}, dict(sides)
    if isinstance(gold := sides.get("gold"), SpanLists) and gold.unmarked is not None:
        text = text.or_else(gold.unmarked)
    if "utf16" in units.values():
        from seqeval_cli.chunks.text.utf16 import in_code_points

        sides = in_code_points(sides, units, text, needs_text=in_characters)
    found, placeless = {}, {}
    for role, side in sides.items():
        if isinstance(side, SpanLists) and _lacks_places(side, locate.get(role)):
            from seqeval_cli.chunks.text.locating import places_of

            places = places_of(side, role, text, units.get(role), locate.get(role), ignore_case)
            sides[role], found[role], placeless[role] = places
    readings = [
        _Reading(role, side, text, units.get(role), own_tokens.get(role), numbers) for role, side in sides.items()
    ]
    types = tuple(sorted({name for reading in readings for name in reading.spans.names}))
    unit = "chars" if in_characters or found or any(reading.needs_characters for reading in readings) else "tokens"
    for reading in readings:
        reading.check()
        if unit == "chars":
            (reading.pieces_into_characters if reading.spans.in_pieces else reading.into_characters)(snap)
    for role, side in found.items():
        readings.append(_Reading(role, side, text, None, None, numbers))
        readings[-1].into_characters(snap)
    if unit == "tokens" and text.token_offsets is not None:
        offsets = text.token_offsets
    else:
        lengths = np.diff(text.characters.offsets) if unit == "chars" else np.zeros(text.count, np.int64)
        if unit == "tokens" or not text.known.all():
            for reading in readings:
                if reading.located:
                    np.maximum.at(lengths, reading.sequences, reading.ends)
        offsets = offsets_of(lengths)
    parts: dict[str, list[Spans]] = {role: [] for role in sides}
    text_ends, suspicions = None, SuspiciousOffsets()
    if any(map(len, placeless.values())):
        from seqeval_cli.chunks.text.locating import past_the_text

        lengths = np.diff(offsets)
        offsets, placeless = past_the_text(placeless, lengths, types, ignore_case)
        parts, text_ends = parts | {role: [chunks] for role, chunks in placeless.items()}, offsets[:-1] + lengths
    for reading in readings:
        parts[reading.role].append(reading.on_axis(offsets, types))
        if reading.suspicions != SideSuspicions():
            suspicions += SuspiciousOffsets({reading.role: reading.suspicions})
    placed = {role: _in_order(Spans.concat(own) if own[1:] else own[0]) for role, own in parts.items()}
    return Frame(unit, offsets, placed, text, suspicions, ignore_case, text_ends)


def _lacks_places(side: SpanLists, locate: str | None) -> bool:
    """Tell whether some of a side's spans must be given a place, or may have offsets that a model made up."""
    if not side.spans.located:
        return bool(locate)
    return side.replies is not None or bool((side.spans.starts == NOWHERE).any())


def _in_order(chunks: Spans) -> Spans:
    """Sort the chunks on the axis. Of equal ones, only that with the highest score is left."""
    if not chunks.located or (chunks.starts[1:] > chunks.starts[:-1]).all():
        return chunks
    (keys,) = sort_keys(chunks)
    order = np.argsort(keys, kind="stable")
    new = np.diff(keys.take(order), prepend=-1) != 0
    if chunks.scores is not None and not new.all():
        order = np.lexsort((-chunks.scores, keys))  # NaN comes last
    return chunks.take(order[new])


class _Reading:
    """One side on its way to the frame. `starts` and `ends` count within each sequence, with the end exclusive."""

    def __init__(
        self,
        role: str,
        side: SpanLists | Spans,
        text: Text,
        unit: str | None,
        tokens: "pa.Array | None",
        numbers: Indices | None,
    ) -> None:
        self.role, self.text = role, text
        self.numbers = np.arange(text.count) if numbers is None else numbers
        self.suspicions = SideSuspicions()
        self.own_tokens = None if tokens is None else Tokens(tokens)
        self.from_tags, self.spans = isinstance(side, Spans), side if isinstance(side, Spans) else side.spans
        self.located, self.own = self.spans.located, self.spans.columns.get("string")
        self.starts, self.ends = (np.asarray(self.spans.columns.get(edge, ()), np.int64) for edge in ("start", "end"))
        if isinstance(side, Spans):
            offsets = text.token_offsets if self.own_tokens is None else self.own_tokens.offsets
            assert offsets is not None
            self.unit, self.stated, self.sequences = "tokens", True, owners(offsets, self.starts)
            self.starts, self.ends = self.starts - offsets[self.sequences], self.ends - offsets[self.sequences]
        else:
            self.unit, self.stated = side.unit or unit or "chars", bool(side.unit or unit)
            self.sequences = side.sequences
            self.suspicions = SideSuspicions(lacking=0 if side.lacking is None else int(side.lacking.sum()))

    @property
    def needs_characters(self) -> bool:
        if not self.located and self.text.tokens is None and self.text.token_offsets is not None:
            return False  # bare strings beside bare tags
        return self.unit == "chars" or self.own_tokens is not None

    def check(self) -> None:
        """Refuse spans that cannot be meant, and count those that miss their own text."""
        text, sequences = self.text, self.sequences
        if self.from_tags or not len(self.starts):
            return
        if not self.stated and text.token_offsets is not None and not (given := text.given[sequences]).all():
            raise self._error(
                first_of(~given),
                "There are tokens and no text, so the spans' offsets may count tokens or characters.",
                f"Say which, with {option('offsets', 'tokens')}, {option('offsets', 'tokens-inclusive')} (the end is "
                f"the last token) or {option('offsets', 'chars')} (in the tokens joined by spaces).",
            )
        self.ends = self.ends + (self.unit == "tokens-inclusive")
        if (empty := self.ends <= self.starts).any():
            at = first_of(empty)
            hint = "Are the start and the end swapped?"
            if self.starts[at] == self.ends[at] and self.unit != "tokens-inclusive":
                hint = f"If an end is the span's last token, give {unit_option(self.role, 'tokens-inclusive')}."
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
        if known.any():
            self.suspicions += suspicions_of(self._as_they_stand(), text, self.unit == "chars", self._misfitting)

    def _as_they_stand(self) -> Spans:
        return self.spans.with_columns(start=self.starts, end=self.ends, sequence=self.sequences)

    def pieces_into_characters(self, snap: bool) -> None:
        """Do what `into_characters` does, for each piece of spans that have gaps."""
        from seqeval_cli.chunks.discontinuous import pieces_of, rejoined

        pieces = pieces_of(self._as_they_stand())
        self.starts, self.ends, self.sequences = pieces.starts, pieces.ends, pieces.sequences
        self.into_characters(snap)
        whole = rejoined(pieces.with_columns(start=self.starts, end=self.ends))
        self.starts, self.ends, self.sequences = whole.starts, whole.ends, whole.sequences
        self.spans = self.spans.with_columns(gaps=whole.columns["gaps"])

    def into_characters(self, snap: bool) -> None:
        """Count in characters, without white space at the edges; and with `snap`, in whole tokens."""
        text = self.text
        if not len(self.starts) and self.own_tokens is None:
            return
        if text.tokens is None and self.unit != "chars":
            # Only tags bound the spans' offsets. Without them, characters that are read as tokens would pass.
            units = f"{option('offsets', 'tokens')} or {option('offsets', 'tokens-inclusive')}"
            other = f" If the spans count tokens too, give {units}."
            other += f" Logits with an offset_mapping need {option('windows', True)}." * (self.role != "gold")
            raise InputError(
                "These chunks count tokens and others count characters, but the tokens themselves are unknown.",
                worded(files="Add a column of tokens.", python="Give tokens=.") + other * self.from_tags,
                role=self.role,
            )
        if text.tokens is None and snap:
            message = f"{option('snap', True)} widens spans to whole tokens, and no input has tokens."
            raise InputError(message, worded(files="Add a column of tokens.", python="Give tokens=."))
        base = text.characters.offsets[self.sequences]
        starts, ends = (self.starts + base, self.ends + base) if self.unit == "chars" else self._token_edges()
        known = slice(None) if text.known.all() else text.known[self.sequences]
        starts[known], ends[known], blank = text.characters.trimmed(starts[known], ends[known])
        self.suspicions = replace(self.suspicions, blank=blank)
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
            cases = Cases(len(unaligned), int(self.numbers[unaligned[0]]), text.lost_token(self.role).message)
            self.suspicions = replace(self.suspicions, unaligned=cases)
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
            self.suspicions = replace(self.suspicions, cutting=self._cases(cutting, example))
        return starts, ends

    def on_axis(self, offsets: Indices, names: tuple[str, ...]) -> Spans:
        """Put the spans on the axis, with their types numbered as `names` are."""
        types = self.spans.renamed(self.spans.names, names).types.astype(np.int64, copy=False)
        chunks = Spans({**self.spans.columns, "type": types, "sequence": self.sequences}, names)
        if not self.located:
            return chunks
        origins = offsets.take(self.sequences)
        return chunks.with_columns(start=self.starts + origins, end=self.ends + origins)

    # The rest words one span for a message.

    def _error(self, at: int, message: str, hint: str = "") -> InputError:
        return InputError(message, hint, role=self.role, sequence=int(self.sequences[at]))

    def _cases(self, which: Indices, example: str) -> Cases:
        return Cases(len(which), int(self.numbers[self.sequences[which[0]]]), example)

    def _misfitting(self, which: Indices) -> Cases:
        at = int(which[0])
        cause = "" if self._written(at)[2] is None else f" {self._cause(at)}"
        return self._cases(which, f"{self._named(at)} stands at {quoted(self._standing(at))}.{cause}")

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
        return likely_cause(*self._written(at), self.unit, self.role, *self._words(at))
