"""Turning a batch into the jobs that the C++ kernels take, on the CPU and the GPU alike."""

import struct
from abc import ABC, abstractmethod
from functools import cached_property, lru_cache
from typing import NamedTuple, TypeAlias

import numpy as np

from seqeval_cli.chunks.schemes import TagTable
from seqeval_cli.crf.kernels.problem import Problem, Stage
from seqeval_cli.crf.kernels.tables import address, tables_of
from seqeval_cli.crf.model import Model
from seqeval_cli.sequences import Array, Indices

# The fields of `Job` and the members of `Kernel`, in the order of native/job.h.
_SIZES = ("tag_count", "width", "uniform", "tokens", "ranks", "backward", "count", "order", "inexact")
INPUTS = ("emissions", "offsets", "tags", "weights")
PER_SEQUENCE = ("path_scores", "path_losses", "log_likelihood", "log_partition", "entropy")
PER_TOKEN = ("marginals", "grad_emissions", "confidence", "chunk_probability")
_TABLES = ("chunk_roles", "start", "end", "transitions", "edges", "from", "into", "surprises")
_NUMBERS = ("start_shift", "end_shift", "step_shift", "floor", "moderate")
_MEMORY = ("history", "history_per_token", "history_offsets", "scratch", "scratch_per_team", "counts")
JOB_FIELDS = _SIZES + INPUTS + PER_SEQUENCE + PER_TOKEN + _TABLES + _NUMBERS + _MEMORY
_JOB = struct.Struct("".join("d" if field in _NUMBERS else "Q" for field in JOB_FIELDS))
KERNELS = ("kPaths", "kPosterior", "kExactPaths", "kExactPosterior")
JobFields: TypeAlias = dict[str, float]  # every field, in order


class _Options(NamedTuple):
    """What a batch's options ask of the kernel."""

    ranks: int
    backward: bool
    entropy: bool
    counts: bool
    chunks: TagTable | None


class Needs(NamedTuple):
    """Bytes of working memory."""

    history_per_token: int
    scratch_per_team: int
    counts_per_team: int


class Recipe:
    """The part of a job that every batch shares. It is kept, since a short sentence takes less time than making it."""

    def __init__(
        self, model: Model, dtype: np.dtype[np.floating], lanes: int, rows: int, kernel: int, options: _Options
    ) -> None:
        tag_count, exact = model.tag_count, "Exact" in KERNELS[kernel]
        tables = tables_of(model, dtype, round_up(tag_count, lanes))
        self.kernel, self.width = kernel, tables.width
        self.tables = {"start": tables.start, "end": tables.end, "transitions": tables.transitions}
        row, counts = tables.width * dtype.itemsize, 0
        if exact:
            self.tables["from"] = tables.split_from
        if "Paths" in KERNELS[kernel]:
            if not exact:
                self.tables |= {"edges": tables.edge_scores, "from": tables.scores_from, "into": tables.scores_into}
            ranked = options.ranks if options.ranks > 1 else 0  # each with a `Turn` per token and a `Branch`
            history, scratch = (4 if exact else 1) * row + 16 * ranked, 32 * ranked
        else:
            if not exact:
                self.tables |= {"edges": tables.edge_factors, "from": tables.factors_from}
                self.tables |= {"into": tables.factors_into} if options.backward else {}
                self.tables |= {"surprises": tables.surprises_into} if options.entropy else {}
            if options.chunks is not None:
                self.tables["chunk_roles"] = _chunk_roles(options.chunks)
            history = (5 if exact else 3 if options.backward else 0) * row
            scratch = 0 if options.chunks is None else 16 * tag_count
            counts = 8 * (tag_count + 2) * tables.width if options.counts else 0
        self.needs = Needs(history, round_up(3 * rows * row + scratch, 16), counts)
        self.job: JobFields = dict.fromkeys(JOB_FIELDS, 0) | {
            "tag_count": tag_count,
            "width": tables.width,
            "uniform": tables.uniform,
            "ranks": options.ranks,
            "backward": options.backward,
            "history_per_token": self.needs.history_per_token,
            "scratch_per_team": self.needs.scratch_per_team,
            **{name: getattr(tables, name) for name in _NUMBERS},
        }

    @cached_property
    def job_on_host(self) -> JobFields:
        return self.job | {name: address(table) for name, table in self.tables.items()}


_recipe = lru_cache(maxsize=4)(Recipe)


class Launcher(ABC):
    """A subclass says where the arrays are, and starts the kernel."""

    rows: int  # sequences that a team runs side by side

    def __init__(self, problem: Problem, addresses: dict[str, int]) -> None:
        self.problem = problem
        self.batch = {"tokens": len(problem.emissions), **addresses}  # its part of every job

    @abstractmethod
    def lanes(self, dtype: np.dtype[np.floating]) -> int: ...

    @abstractmethod
    def launch(self, recipe: Recipe, order: Indices) -> tuple[Array, Array | None]:
        """Run the job. Returns which of `order` may be inexact, and the flat sum of the teams' counts."""

    def run(self, stage: Stage, exact: bool, order: Indices) -> Indices:
        problem, gradient = self.problem, self.problem.grad_transitions
        dtype = np.dtype(np.float64) if exact else problem.emissions.dtype
        entropy = problem.entropy is not None
        options = _Options(problem.ranks, problem.needs_backward, entropy, gradient is not None, problem.chunk_table)
        kernel = 2 * exact + (stage == "posterior")
        recipe = _recipe(problem.model, dtype, self.lanes(dtype), self.rows, kernel, options)
        inexact, counts = self.launch(recipe, order)
        if counts is not None and gradient is not None:
            gradient += counts.reshape(-1, recipe.width)[:, : problem.model.tag_count]
        return order[inexact]


def pack(job: JobFields) -> bytes:
    return _JOB.pack(*job.values())


def round_up(number: int, step: int) -> int:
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
