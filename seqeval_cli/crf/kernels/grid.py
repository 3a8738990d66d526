"""Which instantiation of the GPU's kernel a job takes, and on how many threads. None of this needs CuPy."""

from dataclasses import dataclass
from pathlib import Path

from seqeval_cli.crf.kernels.launcher import KERNELS, Needs
from seqeval_cli.crf.kernels.problem import Problem

SOURCE = Path(__file__).parent / "native" / "gpu.cu"
NVRTC_OPTIONS = ("--std=c++17",)
BLOCK_THREADS = 128  # as in gpu.cu


@dataclass(frozen=True)
class Shape:
    team_size: int  # threads that share a sequence
    tags: int  # K, compiled in so that a team's rows can live in shared memory; 0 for any K

    @classmethod
    def of(cls, tag_count: int) -> "Shape":
        """Small teams waste fewer lanes on padding, while a thread has registers for its share of the tags."""
        team_size = 4 if tag_count <= 24 else 8 if tag_count <= 64 else 16 if tag_count <= 160 else 32
        return cls(team_size, tag_count if tag_count <= 384 else 0)

    def instantiation(self, kernel: int, itemsize: int) -> str:
        tags = 0 if "Exact" in KERNELS[kernel] else self.tags  # these run too seldom to be worth compiling for each K
        return f"run_teams<{KERNELS[kernel]}, {'float' if itemsize == 4 else 'double'}, {self.team_size}, {tags}>"

    def blocks(self, teams: int) -> int:
        return -(-teams * self.team_size // BLOCK_THREADS)


def team_count(problem: Problem, sequences: int, needs: Needs) -> int:
    """A team per sequence, unless their own memory would dwarf the batch: then each takes several in turn."""
    budget = max(8 * problem.emissions.nbytes, 16 << 20)
    return min(sequences, max(budget // (needs.scratch_per_team + needs.counts_per_team), 1))


def source_text() -> str:
    """gpu.cu with its headers in place: CuPy keys its cache of compiled kernels on the text that it is given."""
    seen: set[str] = set()

    def expand(name: str) -> str:
        if name in seen:
            return ""
        seen.add(name)
        lines = SOURCE.with_name(name).read_text("utf-8").replace("#pragma once", "").splitlines()
        return "\n".join(expand(line.split('"')[1]) if line.startswith('#include "') else line for line in lines)

    # CuPy writes the text in the locale's encoding. Only comments hold anything but ASCII.
    return expand(SOURCE.name).encode("ascii", "replace").decode()
