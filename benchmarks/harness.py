"""Timing, and the table that every benchmark prints."""

import sys
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass


@dataclass(frozen=True)
class Row:
    """One comparison. `ratio` is held to `target`: at least that, or with `at_most` no more."""

    case: str
    ours: str  # as measured, with its unit
    peer: str  # its name, and what was measured
    ratio: float
    target: float | None = None
    at_most: bool = False
    unit: str = "×"
    note: str = ""

    @property
    def met(self) -> bool:
        return self.target is None or (self.ratio <= self.target if self.at_most else self.ratio >= self.target)


def best_time(work: Callable[[], object], repeats: int = 3, clock: Callable[[], float] = time.perf_counter) -> float:
    """The least of several runs, in seconds, since noise only adds."""
    times = []
    for _ in range(repeats):
        start = clock()
        work()
        times.append(clock() - start)
    return min(times)


def print_table(rows: Iterable[Row]) -> None:
    """As Markdown, each row as soon as it is measured. Stderr names those that fall short of their target."""
    print("| Case | Ours | Peer | Ratio |\n|:--|--:|:--|--:|")
    for row in rows:
        figure = f"{row.ratio:,.0f}" if abs(row.ratio) >= 100 else f"{row.ratio:.3g}"
        ours = f"{row.ours} ({row.note})" if row.note else row.ours
        print(f"| {row.case} | {ours} | {row.peer} | {figure}{row.unit} |", flush=True)
        if not row.met:
            bound = "at most" if row.at_most else "at least"
            print(f"{row.case}: should be {bound} {row.target:g}{row.unit}", file=sys.stderr)
