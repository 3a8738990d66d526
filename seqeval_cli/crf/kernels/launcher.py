"""Turning a batch into the jobs that the C++ kernels take, on the CPU and the GPU alike."""

import struct
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from seqeval_cli.chunks.schemes import TagTable
from seqeval_cli.crf.kernels.problem import Problem, Stage
from seqeval_cli.crf.kernels.tables import Tables, tables_of
from seqeval_cli.sequences import Array, Indices

# The fields of `Job` and the members of `Kernel`, in the order of native/job.h.
_SIZES = ("tag_count", "width", "uniform", "tokens", "ranks", "backward", "count", "order", "doubtful")
INPUTS = ("emissions", "offsets", "tags", "weights")
PER_SEQUENCE = ("path_scores", "path_losses", "log_likelihood", "log_partition", "entropy")
PER_TOKEN = ("marginals", "grad_emissions", "confidence", "chunk_probability")
_TABLES = ("chunk_roles", "start", "end", "transitions", "edges", "from", "into", "surprises")
_NUMBERS = ("start_shift", "end_shift", "step_shift", "floor", "moderate")
_MEMORY = ("history", "history_per_token", "history_offsets", "scratch", "scratch_per_team", "counts")
JOB_FIELDS = _SIZES + INPUTS + PER_SEQUENCE + PER_TOKEN + _TABLES + _NUMBERS + _MEMORY
_JOB = struct.Struct("".join("d" if field in _NUMBERS else "Q" for field in JOB_FIELDS))
KERNELS = ("kPaths", "kPosterior", "kExactPaths", "kExactPosterior")


@dataclass(frozen=True)
class Needs:
    """Bytes of working memory."""

    history_per_token: int
    scratch_per_team: int
    counts_per_team: int


class Launcher(ABC):
    """A subclass says where the arrays are, and starts the kernel."""

    rows: int  # sequences that a team runs side by side

    def __init__(self, problem: Problem, addresses: dict[str, int]) -> None:
        self.problem, self.addresses = problem, addresses

    @abstractmethod
    def lanes(self, dtype: np.dtype[np.floating]) -> int: ...

    @abstractmethod
    def address_of_table(self, table: Array) -> int: ...

    @abstractmethod
    def launch(self, kernel: int, job: dict[str, float], needs: Needs, order: Indices) -> tuple[Array, Array | None]:
        """Run the job. Returns which of `order` are in doubt, and the flat sum of the teams' counts."""

    def run(self, stage: Stage, exact: bool, order: Indices) -> Indices:
        problem, tag_count = self.problem, self.problem.model.tag_count
        dtype = np.dtype(np.float64) if exact else problem.emissions.dtype
        tables = tables_of(problem.model, dtype, _round_up(tag_count, self.lanes(dtype)))
        needs = self._needs(stage, exact, tables)
        held = self._tables(stage, exact, tables)  # another thread may replace them in the cache while the kernel runs
        job: dict[str, float] = {
            "tag_count": tag_count,
            "width": tables.width,
            "uniform": tables.uniform,
            "tokens": len(problem.emissions),
            "ranks": problem.ranks,
            "backward": problem.needs_backward,
            "count": len(order),
            "history_per_token": needs.history_per_token,
            "scratch_per_team": needs.scratch_per_team,
            **self.addresses,
            **{name: getattr(tables, name) for name in _NUMBERS},
            **{name: self.address_of_table(table) for name, table in held.items()},
        }
        doubtful, counts = self.launch(2 * exact + (stage == "posterior"), job, needs, order)
        if counts is not None and problem.grad_transitions is not None:
            problem.grad_transitions += counts.reshape(-1, tables.width)[:, :tag_count]
        return order[doubtful]

    def _tables(self, stage: Stage, exact: bool, tables: Tables) -> dict[str, Array]:
        problem = self.problem
        chosen = {"start": tables.start, "end": tables.end, "transitions": tables.transitions}
        if problem.chunk_table is not None:
            chosen["chunk_roles"] = _chunk_roles(problem.chunk_table)
        if exact:
            return chosen | {"from": tables.split_from}
        if stage == "paths":
            return chosen | {"edges": tables.edge_scores, "from": tables.scores_from, "into": tables.scores_into}
        chosen |= {"edges": tables.edge_factors, "from": tables.factors_from}
        if problem.needs_backward:
            chosen["into"] = tables.factors_into
        if problem.entropy is not None:
            chosen["surprises"] = tables.surprises_into
        return chosen

    def _needs(self, stage: Stage, exact: bool, tables: Tables) -> Needs:
        problem, tag_count, row = self.problem, self.problem.model.tag_count, tables.width * tables.dtype.itemsize
        counts = 0
        if stage == "paths":
            ranked = problem.ranks if problem.ranks > 1 else 0  # each with a `Turn` per token and a `Branch`
            history, scratch = (4 if exact else 1) * row + 16 * ranked, 32 * ranked
        else:
            history = (5 if exact else 3 if problem.needs_backward else 0) * row
            scratch = 0 if problem.chunk_table is None else 16 * tag_count
            counts = 0 if problem.grad_transitions is None else 8 * (tag_count + 2) * tables.width
        return Needs(history, _round_up(3 * self.rows * row + scratch, 16), counts)


def pack(job: dict[str, float]) -> bytes:
    return _JOB.pack(*(job.get(field, 0) for field in JOB_FIELDS))


def _round_up(number: int, step: int) -> int:
    return -(-number // step) * step


@lru_cache(maxsize=4)
def _chunk_roles(table: TagTable) -> Array:
    """A `ChunkRole` of native/posterior.h for each tag."""
    roles = np.full((len(table.names), 4), -1, np.int32)
    for number in range(len(table.types)):
        members = np.flatnonzero(table.type_of == number)
        roles[members, 0], roles[members[:-1], 1] = members[0], members[1:]
    roles[:, 2], roles[:, 3] = table.leaves_open >= 0, table.continues >= 0
    return roles
