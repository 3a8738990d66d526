"""A progress bar on stderr, which a short run never shows or pays for."""

import threading
import time
from datetime import timedelta
from typing import Any

_PATIENCE = 0.4  # seconds


class ProgressBar:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._timer: threading.Timer | None = None
        self._display: Any = None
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
