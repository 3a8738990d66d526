"""A result with more rows than memory should hold, as text that comes in parts."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from seqeval_cli.reports.sections import Cell, Section


@dataclass(frozen=True)
class PagedSection(Section):
    """Its `rows` are only the first page."""

    later: Iterable[Sequence[Sequence[Cell]]] = field(default=(), kw_only=True)


def paged_text(sections: Sequence[Section], render: Callable[[list[Section]], str], one_header: bool) -> Iterator[str]:
    """A terminal's columns are as wide as their page needs, so there each page repeats the header."""
    for index, section in enumerate(sections):
        yield "\n" * bool(index) + render([section])
        for rows in section.later if isinstance(section, PagedSection) else ():
            text = render([replace(section, rows=rows)])
            yield text.split("\n", 2)[2] if one_header else "\n" + text
