"""The two column types. Each holds its values end to end, and the offsets that cut them into sequences."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from seqeval_cli.errors import InputError

Array: TypeAlias = NDArray[Any]  # NumPy's, or CuPy's where a function says so
Indices: TypeAlias = NDArray[np.int64]

MISSING = -(2**31)  # a null among integers: an error, unless its position is removed
SPAN_BYTES = 32  # about, without its text
MAX_TAGS = 10_000  # distinct tags in one input; more is a column of words, not of tags


def offsets_of(lengths: Array) -> Indices:
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def runs(starts: Indices, offsets: Indices) -> Indices:
    """Consecutive positions from each of `starts`, as many as the matching sequence of `offsets` has, end to end."""
    return np.arange(offsets[-1]) + np.repeat(starts - offsets[:-1], np.diff(offsets))


def shared_start(one: Sequence[object], other: Sequence[object]) -> int:
    """How many items two strings or lists have in common at their start, for a message about where they part."""
    return next((at for at, (a, b) in enumerate(zip(one, other, strict=False)) if a != b), min(len(one), len(other)))


def first_of(wrong: Array) -> int:
    return int(np.argmax(wrong))


def error_at(offsets: Indices, position: int, role: str, message: str, hint: str = "") -> InputError:
    """An error at a position among all tokens, placed by its sequence and token."""
    sequence = int(np.searchsorted(offsets, position, side="right")) - 1
    return InputError(message, hint, role=role, sequence=sequence, token=position - int(offsets[sequence]))


@dataclass(frozen=True, eq=False)
class Sequences:
    """Paddle's LoD tensor and Arrow's list array at once. Sequences may be empty."""

    values: Array  # [tokens] or [tokens, ...]
    offsets: Indices  # [sequences + 1], from 0 to tokens
    names: tuple[str, ...] | None = None  # of tags, by id

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def tokens(self) -> int:
        return int(self.offsets[-1])

    @property
    def lengths(self) -> Indices:
        return np.diff(self.offsets)

    def take(self, indices: Indices) -> "Sequences":
        """These sequences, in this order."""
        offsets = offsets_of(self.offsets[1:][indices] - self.offsets[indices])
        return replace(self, values=self.values[runs(self.offsets[indices], offsets)], offsets=offsets)

    def between(self, start: int, stop: int) -> "Sequences":
        """Sequences `start` up to `stop`, sharing these values."""
        offsets = self.offsets[start : stop + 1]
        return replace(self, values=self.values[offsets[0] : offsets[-1]], offsets=offsets - offsets[0])

    @classmethod
    def end_to_end(cls, parts: "Sequence[Sequences]") -> "Sequences":
        """The sequences of all, which share their names."""
        values = np.concatenate([part.values for part in parts if part.tokens] or [parts[0].values])
        return cls(values, offsets_of(np.concatenate([part.lengths for part in parts])), parts[0].names)


def coded(values: Array, offsets: Indices) -> Sequences:
    """Numbers as they are, and NumPy's strings as codes with names."""
    if values.dtype.kind != "U":
        return Sequences(values, offsets)
    names, codes = np.unique(values, return_inverse=True)
    return Sequences(codes, offsets, tuple(names.tolist()))


class NamedIds(Sequences):
    """Ids that a caller gave with their names, as opposed to strings that we numbered."""


@dataclass(frozen=True, eq=False)
class Spans:
    """Chunks as an extractor wrote them: in any order, perhaps nested, and not yet checked against any text."""

    offsets: Indices  # [sequences + 1], from 0 to the number of spans
    starts: Indices | None  # within the sequence; None for strings without offsets
    ends: Indices | None
    types: Array  # indices into `names`
    names: tuple[str, ...]
    scores: Array | None = None  # float64, and NaN where a span has none
    strings: Any = None  # each span's own text, as Arrow strings that may be null
    verbatim: bool = True  # those are meant to stand at the offsets, as a tokeniser's `word` is not
    unit: str | None = None  # what the offsets count, where the format fixes it
    lacking: Array | None = None  # for each sequence, whether its row had null in place of a list

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def lengths(self) -> Indices:
        """How many spans each sequence has."""
        return np.diff(self.offsets)

    @property
    def nbytes(self) -> int:
        return SPAN_BYTES * len(self.types) + (0 if self.strings is None else int(self.strings.nbytes))

    def take(self, indices: Indices) -> "Spans":
        """These sequences, in this order."""
        offsets = offsets_of(self.offsets[1:][indices] - self.offsets[indices])
        spans = runs(self.offsets[indices], offsets)
        return self._only(indices, offsets, spans, None if self.strings is None else self.strings.take(spans))

    def between(self, start: int, stop: int) -> "Spans":
        offsets = self.offsets[start : stop + 1]
        spans = slice(int(offsets[0]), int(offsets[-1]))
        strings = None if self.strings is None else self.strings[spans]
        return self._only(slice(start, stop), offsets - offsets[0], spans, strings)

    @classmethod
    def end_to_end(cls, parts: "Sequence[Spans]") -> "Spans":
        """The sequences of all. Those that have any spans must agree on whether these have offsets."""
        if len(parts) == 1:
            return parts[0]
        import pyarrow as pa

        filled = [part for part in parts if len(part.types)] or parts[:1]
        if len({part.starts is None for part in filled}) > 1:
            raise InputError("Some spans have offsets and others have none.", "Give all a start and an end, or none.")
        numbers = {name: code for code, name in enumerate(dict.fromkeys(n for part in filled for n in part.names))}

        def joined(name: str, some: "Sequence[Spans]", blank: "Callable[[Spans], Any]", join: Any) -> Any:
            own = [getattr(part, name) for part in some]
            if all(one is None for one in own):
                return None
            return join([blank(part) if one is None else one for part, one in zip(some, own, strict=True)])

        def strings(arrays: list[Any]) -> Any:
            return pa.concat_arrays([array.cast(pa.large_string()) for array in arrays])

        return cls(
            offsets_of(np.concatenate([part.lengths for part in parts])),
            joined("starts", filled, lambda part: part.types, np.concatenate),
            joined("ends", filled, lambda part: part.types, np.concatenate),
            np.concatenate([np.array([numbers[n] for n in part.names], np.int32)[part.types] for part in filled]),
            tuple(numbers),
            joined("scores", filled, lambda part: np.full(len(part.types), np.nan), np.concatenate),
            joined("strings", filled, lambda part: pa.nulls(len(part.types)), strings),
            all(part.verbatim for part in filled),
            filled[0].unit,
            joined("lacking", parts, lambda part: np.zeros(len(part), bool), np.concatenate),
        )

    def _only(self, sequences: Indices | slice, offsets: Indices, spans: Indices | slice, strings: Any) -> "Spans":
        each = {"starts": self.starts, "ends": self.ends, "types": self.types, "scores": self.scores}
        kept: dict[str, Any] = {name: values[spans] for name, values in each.items() if values is not None}
        lacking = None if self.lacking is None else self.lacking[sequences]
        return replace(self, offsets=offsets, strings=strings, lacking=lacking, **kept)
