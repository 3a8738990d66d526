"""What a report is made of, before it is drawn for a terminal or as Markdown."""

import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeAlias

if TYPE_CHECKING:
    from seqeval_cli.commands.gates import Verdict

Keyed: TypeAlias = Mapping[str, Any]  # a result or a part of one, by its JSON keys
Verdicts: TypeAlias = "Sequence[Sequence[Verdict]]"  # of the gates, on each result

# Control characters, and those that reorder text: in a token or a file name they must show, not act.
_ACTIVE = "[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]"


@dataclass(frozen=True)
class Styled:
    text: str
    style: Literal["plain", "bold", "dim", "good", "bad"]


Cell: TypeAlias = str | Styled | Sequence[Styled]  # always text, never markup


@dataclass(frozen=True)
class Section:
    title: str = ""
    headers: Sequence[Cell] = ()  # none, for a list of names and values
    rows: Sequence[Sequence[Cell]] = ()
    totals: Sequence[Sequence[Cell]] = ()  # rows below a rule
    align: str = "l"  # "l" or "r" for each column; further columns are "r"
    note: str = ""
    folded: bool = False  # in Markdown, only its title shows until it is opened
    parts: Sequence["Section"] = ()  # that are folded with it
    later: Iterable[Sequence[Sequence[Cell]]] = ()  # further pages, where `rows` is only the first

    def is_left(self, column: int) -> bool:
        return self.align[column : column + 1] == "l"


class Report(NamedTuple):
    """A command's results, and how to draw them. Only what is asked for is drawn."""

    results: Sequence[Keyed]
    sections: Callable[[], Sequence[Section]]
    summary: Keyed | None = None
    text: Callable[[], str] | None = None  # in the command's own format
    comment: Callable[[Verdicts], Sequence[Section]] | None = None  # from verdicts: its own order for Markdown
    page: Callable[[Sequence[Keyed], Verdicts], str] | None = None  # from inputs and verdicts


def message(kind: str, text: str, hint: str = "") -> str:
    """Spell a warning or an error, with its hint below."""
    lines = [f"{'':{len(kind) + 2}}{inert(line)}\n" for line in hint.split("\n")] if hint else []
    return "".join([f"{kind}: {inert(text)}\n", *lines])


def styled_parts(cell: Cell) -> list[Styled]:
    parts: Iterable[Styled] = (
        [Styled(cell, "plain")] if isinstance(cell, str) else [cell] if isinstance(cell, Styled) else cell
    )
    return [Styled(inert(part.text), part.style) for part in parts]


def inert(text: str) -> str:
    """Escape the characters on which a terminal or a browser would act."""
    if text.isprintable():
        return text
    return re.sub(_ACTIVE, lambda match: match[0].encode("unicode_escape").decode(), text)


def amount(count: float) -> str:
    """Spell a count, which half credit or a mean over runs may make a fraction."""
    return f"{round(count, 2):,}"


def counted(count: float, noun: str) -> str:
    return f"{amount(count)} {noun}{'s' * (count != 1)}"


def percent(fraction: float | None) -> str:
    return "-" if fraction is None else f"{100 * fraction:.2f}"


def number(value: float | None, digits: int = 6) -> str:
    """Spell integers whole, and floats to so many significant digits, or two decimals if that is more."""
    if value is None:
        return "-"
    if isinstance(value, int):
        return f"{value:,}"
    if math.isfinite(value) and 10 ** (digits - 2) <= abs(value) < 1e15:
        return f"{value:,.2f}"
    return f"{value + 0.0:,.{digits}g}"


def paged_text(sections: Sequence[Section], render: Callable[[list[Section]], str], one_header: bool) -> Iterator[str]:
    """Draw a page at a time. A terminal's columns are as wide as their page needs, so there the header repeats."""
    for index, section in enumerate(sections):
        yield "\n" * bool(index) + render([section])
        for rows in section.later:
            text = render([replace(section, rows=rows)])
            yield text.split("\n", 2)[2] if one_header else "\n" + text
