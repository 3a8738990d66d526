"""What looks wrong with offsets: counts that add across batches, and the likely cause of one bad span."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

from seqeval_cli.doubts import accepted_doubts, doubt
from seqeval_cli.errors import called_from_python, option, warn
from seqeval_cli.records import Sum

ENOUGH_TO_TELL = 5  # spans, for their ends to be taken as a habit
_BEYOND_CHANCE = 30  # spans
INCLUSIVE = "Are the ends inclusive? In characters, an end is one past the last."
_FROM_ONE = "Do the offsets count from 1? They must count from 0."


@dataclass(frozen=True)
class Cases:
    """How many there are of something, and the first of them in words."""

    count: int = 0
    sequence: int = 0
    example: str = ""

    def __add__(self, other: "Cases") -> "Cases":
        first = min(self, other, key=lambda cases: (not cases.count, cases.sequence))
        return Cases(self.count + other.count, first.sequence, first.example)

    def renumbered(self, shift: int) -> "Cases":
        return replace(self, sequence=self.sequence + shift)


@dataclass(frozen=True)
class SideSuspicions(Sum):
    checked: int = 0  # spans in a known text
    differing: Cases = Cases()  # those of them whose own text is not what stands at their offsets,
    misplaced: Cases = Cases()  # not even in its letters and digits
    inexact: int = 0  # those without a text of their own that cut a word:
    short: Cases = Cases()  # that stop one letter before a word does,
    late: Cases = Cases()  # that start one letter after a word does,
    small: Cases = Cases()  # and that cut a word, with offsets no larger than those of tokens
    utf16: Cases = Cases()  # spans after a character beyond U+FFFF that fit only as UTF-16,
    not_utf16: int = 0  # and those that do not fit so
    cutting: Cases = Cases()
    blank: int = 0  # spans of white space alone
    lacking: int = 0  # rows without a list of spans
    unaligned: Cases = Cases()  # sequences whose tokens are not in their text, where no score needs them to be

    def _seem_utf16(self) -> bool:
        """Tell whether most spans that UTF-16 would move fit only so, and no other fault explains that."""
        votes = self.utf16.count
        by_chance = votes < ENOUGH_TO_TELL and 10 * (self.inexact - votes) > self.checked  # as an untrained model's
        misplaced_anyway = self.misplaced.count > 2 * votes and 5 * self.misplaced.count > self.checked
        return votes > self.not_utf16 and not (by_chance or misplaced_anyway)

    def misreading(self, role: str) -> tuple[str, str] | None:
        """Give a sign that the offsets count otherwise than they were read, and its cure."""
        tokens = f"Do they count tokens? Then give {option('offsets' if role == 'gold' else 'pred_offsets', 'tokens')}"
        cases, symptom, cause = max(
            (self.short, "stop one letter before their word does", INCLUSIVE),
            (self.late, "start one letter after their word does", _FROM_ONE),
            (self.small, "cut a word near the start of the text", f"{tokens}, or tokens-inclusive."),
            key=lambda habit: habit[0].count,
        )
        # Most of an untrained model's few spans may share a fault by chance, and that must not end its training.
        share = 0.8 if role != "gold" and self.checked < _BEYOND_CHANCE and called_from_python() else 0.5
        if cases.count > share * self.checked and self.checked >= ENOUGH_TO_TELL:
            return f"{cases.count:,} of {self.checked:,} spans {symptom}. {_first(cases)}", cause
        if self._seem_utf16():
            found = _counted(self.utf16.count, "span fits its words", "spans fit their words")
            return (
                f"After an emoji or another character beyond U+FFFF, {found} only if offsets count UTF-16 units. "
                f"{_first(self.utf16)}",
                f"Browsers count so, and with them doccano and Label Studio: give {unit_option(role, 'utf16')}.",
            )
        if 5 * self.misplaced.count > self.checked:
            return _differing(self.misplaced, self.checked), ""
        return None


@dataclass(frozen=True)
class SuspiciousOffsets(Sum):
    """What looks wrong with each side's offsets. It is judged once, at the end, however the batches were cut."""

    sides: dict[str, SideSuspicions] = field(default_factory=dict)  # by role

    def judge(self, files: Mapping[str, str] | None = None) -> None:
        """Stop at a side whose offsets seem to count otherwise, and warn of spans that only fit badly."""
        named = [(role, (files or {}).get(role, role), side) for role, side in self.sides.items()]
        for role, name, side in named:
            if misreading := side.misreading(role):
                doubt("offsets", *misreading, file=name)
        for role, name, side in named:
            accepted = side.misreading(role) is not None
            if side.differing.count and not accepted:
                warn(f"{name}: {_differing(side.differing, side.checked)}")
            if side.cutting.count and not accepted:
                warn(
                    f"{name}: {_counted(side.cutting.count, 'span cuts', 'spans cut')} a token. "
                    f"{_first(side.cutting)} {option('snap', True)} widens spans to whole tokens."
                )
            if side.blank and not accepted:
                warn(f"{name}: {_counted(side.blank, 'span holds', 'spans hold')} only white space.")
            if side.lacking and "column" not in accepted_doubts():  # a column of only nulls is that doubt
                warn(f"{name}: {_counted(side.lacking, 'row has', 'rows have')} no list of spans, and so no chunks.")
            if side.unaligned.count:
                warn(
                    f"{name}: the tokens of {_counted(side.unaligned.count, 'sequence', 'sequences')} are not in the "
                    f"text, so spans that cut a token go unnoticed there. {_first(side.unaligned)}"
                )


def _counted(count: int, one: str, many: str) -> str:
    return f"{count:,} {one if count == 1 else many}"


def _first(cases: Cases) -> str:
    return f"In sequence {cases.sequence}: {cases.example}"


def _differing(cases: Cases, checked: int) -> str:
    return (
        f"For {cases.count:,} of {_counted(checked, 'span', 'spans')}, the span's own text differs from the text at "
        f"its offsets. {_first(cases)}"
    )


def unit_option(role: str, unit: str) -> str:
    """Spell the option that says what a role's offsets count."""
    return option("offsets", unit) + f" (or {option('pred_offsets', unit)})" * (role != "gold")


def likely_cause(
    start: int, end: int, own: str | None, unit: str, role: str, document: str | None, tokens: list[str] | None
) -> str:
    """The first other reading of the offsets that gives the span's own text or, without one, whole words."""
    for cause, text, first, stop in _readings(start, end, unit, role, document, tokens):
        if not 0 <= first < stop <= len(text):
            continue
        if own is not None:
            fits = "".join("".join(text[first:stop]).split()).casefold() == "".join(own.split()).casefold()
        else:
            fits = isinstance(text, list) or _whole_words(text, first, stop)
        if fits:
            return cause
    guessed = f" If a language model wrote them, leave them out and give {option('match', 'text')}." * (own is not None)
    return f"Were the offsets counted in this very text?{guessed}"


def _whole_words(text: str, first: int, stop: int) -> bool:
    across = [text[at - 1 : at + 1] for at in (first, stop) if 0 < at < len(text)]
    return text[first:stop] == text[first:stop].strip() and not any(two.isascii() and two.isalnum() for two in across)


def _readings(
    start: int, end: int, unit: str, role: str, document: str | None, tokens: list[str] | None
) -> Iterator[tuple[str, str | list[str], int, int]]:
    """Each is a question for the user, a text, and the range that the offsets would mean in it."""
    if unit == "chars" and document is not None:
        if not document.isascii():
            utf16 = f"Do the offsets count UTF-16 units, as JavaScript does? Then give {unit_option(role, 'utf16')}."
            utf8 = "Do the offsets count bytes? They must count Unicode code points."
            for question, encoding, width in ((utf16, "utf-16-le", 2), (utf8, "utf-8", 1)):
                data = document.encode(encoding)
                if len(document) * width < len(data) >= end * width:
                    first, stop = (len(data[: at * width].decode(encoding, "ignore")) for at in (start, end))
                    yield question, document, first, stop
        if "\r\n" in document:
            question = "The text has CRLF line ends. Were the offsets counted with LF alone?"
            yield question, document.replace("\r\n", "\n"), start, end
        elif "\n" in document:
            question = "Were the offsets counted with CRLF line ends? The text has LF alone."
            yield question, document.replace("\n", "\r\n"), start, end
        yield INCLUSIVE, document, start, end + 1
        yield _FROM_ONE, document, start - 1, end - 1
        yield "Do the offsets count from 1, with inclusive ends? Take 1 off each start.", document, start - 1, end
    if tokens is not None:
        if unit != "tokens":
            question = f"Do the offsets count tokens, with exclusive ends? Then give {unit_option(role, 'tokens')}."
            yield question, tokens, start, end
        if unit != "tokens-inclusive":
            cure = unit_option(role, "tokens-inclusive")
            yield f"Do the offsets count tokens, with inclusive ends? Then give {cure}.", tokens, start, end + 1
        if unit != "chars":
            last = end + (unit == "tokens-inclusive")
            yield _FROM_ONE, tokens, start - 1, last - 1
    if unit != "chars" and document is not None:
        yield f"Do the offsets count characters? Then give {unit_option(role, 'chars')}.", document, start, end
