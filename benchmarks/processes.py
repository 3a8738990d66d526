"""Whole processes: how long one takes, and the most memory that it holds."""

import json
import os
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from benchmarks.harness import Row

# A child's peak starts from its parent's, so a small process stands between the benchmark and what it measures.
_LAUNCHER = """
import os, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ), 0)
print(time.perf_counter() - start, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024), file=sys.stderr)
sys.exit(os.waitstatus_to_exitcode(status))
"""
# Both sides keep their bytecode, as after pip install. Compiling would be most of a small run.
_ENVIRONMENT = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}


@dataclass(frozen=True)
class Measured:
    seconds: float
    megabytes: float
    stdout: str

    @property
    def json(self) -> Any:
        return json.loads(self.stdout)

    def __str__(self) -> str:
        return f"{self.seconds:.3g} s"


def ours(*arguments: object) -> list[str]:
    return [sys.executable, "-m", "seqeval_cli", *map(str, arguments), "--json"]


def script(code: str, *arguments: object) -> list[str]:
    return [sys.executable, "-c", code, *map(str, arguments)]


def measure(command: Sequence[str]) -> Measured:
    done = subprocess.run(
        [sys.executable, "-Sc", _LAUNCHER, *command], capture_output=True, text=True, env=_ENVIRONMENT
    )
    if done.returncode:
        raise RuntimeError(f"{' '.join(command)[:300]} failed:\n{done.stderr}")
    seconds, peak = done.stderr.split()[-2:]
    return Measured(float(seconds), int(peak) / 1e6, done.stdout)


def side_by_side(*commands: Sequence[str], repeats: int = 5, patience: float = 10) -> list[Measured]:
    """Each command's best run. They take turns, so that all meet the same noise; one over `patience` runs once."""
    best = [measure(command) for command in commands]
    for _ in range(repeats - 1):
        for index, command in enumerate(commands):
            if best[index].seconds < patience:
                best[index] = min(best[index], measure(command), key=lambda run: run.seconds)
    return best


def memory_row(case: str, tenfold: Measured, once: Measured) -> Row:
    """How much more ten times the input takes."""
    held = [f"{run.megabytes:.0f} MB" for run in (tenfold, once)]
    return Row(case, *held, round(tenfold.megabytes - once.megabytes), 100, at_most=True, unit=" MB")
