"""Sections as rich tables."""

import io
import sys
from collections.abc import Iterable

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from seqeval_cli.reports.sections import Cell, Section, inert, styled_parts

_STYLES = {"plain": "", "bold": "bold", "dim": "dim", "good": "green", "bad": "bold red"}
_PIPED_WIDTH = 240  # a log has no edge to wrap at, and a script wants a row on one line


def render(sections: Iterable[Section], *, plain: bool = False) -> str:
    """`plain`: without colours and at any width, for text that may go elsewhere than to the screen."""
    screen = Console()
    buffer = io.StringIO()
    console = Console(
        file=buffer,
        force_terminal=screen.is_terminal and not plain,
        force_jupyter=False,
        color_system=None if plain else screen.color_system,  # type: ignore[arg-type]
        width=screen.width if not plain and sys.stdout.isatty() else _PIPED_WIDTH,
    )
    lines = box.HORIZONTALS if screen.encoding.startswith("utf") else box.ASCII2
    for index, section in enumerate(sections):
        if index:
            console.print()
        if section.title:
            console.print(Text(inert(section.title), "bold"))
        if section.rows or section.totals:
            console.print(_table(section, lines, console.width))
        if section.note:
            console.print(Text(inert(section.note), "dim"))
    return "".join(line.rstrip(" ") + "\n" for line in buffer.getvalue().split("\n")[:-1])


def _text(cell: Cell) -> Text:
    return Text.assemble(*((part.text, _STYLES[part.style]) for part in styled_parts(cell)))


def _table(section: Section, lines: box.Box, width: int) -> Table:
    rows = [[_text(cell) for cell in row] for row in (*section.rows, *section.totals)]
    table = Table(box=lines, show_edge=False, pad_edge=False, show_header=bool(section.headers), padding=(0, 1, 0, 0))
    widths = [max(cell.cell_len for cell in column) for column in zip(*rows, strict=True)]
    # Text gives way before numbers do. Nothing is ever cut off: what cannot fit is folded.
    rigid = sum(size + 6 for column, size in enumerate(widths) if not section.is_left(column)) < width - 12
    for column in range(len(widths)):
        left = section.is_left(column)
        header = _text(section.headers[column] if section.headers else "")
        table.add_column(header, justify="left" if left else "right", overflow="fold", no_wrap=rigid and not left)
    for index, row in enumerate(rows, 1):
        table.add_row(*row, end_section=index == len(section.rows))
    return table
