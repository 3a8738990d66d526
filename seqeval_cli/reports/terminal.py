"""What a terminal shows: sections as tables, and a progress bar. Rich is imported only once something is drawn."""

import io
import sys
import threading
import time
from collections.abc import Iterable
from datetime import timedelta
from typing import TYPE_CHECKING

from seqeval_cli.reports.sections import Cell, Section, inert, styled_parts

if TYPE_CHECKING:
    from rich.box import Box
    from rich.progress import Progress
    from rich.table import Table
    from rich.text import Text

_STYLES = {"plain": "", "bold": "bold", "dim": "dim", "good": "green", "bad": "bold red"}
_PIPED_WIDTH = 240  # a log has no edge to wrap at, and a script wants a row on one line
_PATIENCE = 0.4  # seconds


def render(sections: Iterable[Section], *, plain: bool = False) -> str:
    """`plain`: without colours and at any width, for text that may go elsewhere than to the screen."""
    from rich import box
    from rich.console import Console
    from rich.text import Text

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


def _text(cell: Cell) -> "Text":
    from rich.text import Text

    return Text.assemble(*((part.text, _STYLES[part.style]) for part in styled_parts(cell)))


def _table(section: Section, lines: "Box", width: int) -> "Table":
    from rich.table import Table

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


class ProgressBar:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._timer: threading.Timer | None = None
        self._display: Progress | None = None
        self._closed = False
        self._shards, self._sequences = 0, 0
        self._done = [0, 0, 0]  # shards, sequences, tokens
        self._began, self._remark = 0.0, ""
        self._skipped = 0  # shards that were passed before any work was done, as under --resume

    def begin(self, shards: int, sequences: int | None) -> None:
        self.close()
        self._shards, self._sequences, self._done = shards, sequences or 0, [0, 0, 0]
        self._began, self._skipped, self._closed = time.monotonic(), 0, False
        self._timer = threading.Timer(_PATIENCE, self._show)
        self._timer.daemon = True
        self._timer.start()

    def advance(self, shards: int, sequences: int, tokens: int) -> None:
        with self._lock:
            self._done = [done + more for done, more in zip(self._done, (shards, sequences, tokens), strict=True)]
            if not self._done[1]:
                self._skipped = self._done[0]
            self._update()

    def remark(self, text: str) -> None:
        with self._lock:
            self._remark = f"{text}, "
            self._update()

    def close(self) -> None:
        with self._lock:
            self._closed = True
            if self._timer:
                self._timer.cancel()
            if self._display:
                self._display.stop()
                self._display = None

    def _show(self) -> None:
        from rich.console import Console
        from rich.progress import BarColumn, Progress, TextColumn

        total = self._shards if self._shards > 1 else self._sequences or None
        columns = [BarColumn(12), TextColumn("{task.description}")]
        with self._lock:
            if not self._closed:
                self._display = Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)
                self._display.add_task("", total=total)
                self._update()
                self._display.start()

    def _update(self) -> None:
        if self._display:
            shards, sequences, tokens = self._done
            elapsed = time.monotonic() - self._began
            text = f"{self._remark}{tokens:,} tokens, {tokens / elapsed:,.0f} tokens/s"
            completed, total, worked = sequences, self._sequences, sequences
            if self._shards > 1:
                text = f"{shards:,}/{self._shards:,} shards, {text}"
                completed, total, worked = shards, self._shards, shards - self._skipped
            if total and worked:  # over the whole run, since Rich's estimate forgets all but the last 30 seconds
                text += f", {timedelta(seconds=round(elapsed * max(0, total - completed) / worked))} left"
            self._display.update(self._display.task_ids[0], completed=completed, description=text)
