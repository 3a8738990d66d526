"""The C++ kernels on this processor's vectors."""

import importlib
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from seqeval_cli.crf.kernels.launcher import INPUTS, PER_SEQUENCE, PER_TOKEN, Launcher, Recipe, pack, round_up
from seqeval_cli.crf.kernels.problem import Problem
from seqeval_cli.crf.kernels.tables import LINE, address
from seqeval_cli.sequences import Array, Indices

_ARRAYS = INPUTS + PER_SEQUENCE + PER_TOKEN


class InstructionSet(NamedTuple):
    name: str
    vector_bytes: int
    run: Callable[[int, bool, bytes], None]


@cache
def instruction_sets() -> tuple[InstructionSet, ...]:
    """Those that were compiled and that this processor has, fastest first."""
    try:
        compiled = importlib.import_module("seqeval_cli.crf.kernels._simd")
    except ImportError:
        return ()
    return tuple(InstructionSet(name, *entry) for name, entry in compiled.instruction_sets.items())


class SimdLauncher(Launcher):
    rows = 4

    def __init__(self, problem: Problem, instructions: InstructionSet) -> None:
        arrays = vars(problem)
        super().__init__(problem, {name: address(arrays[name]) for name in _ARRAYS if arrays[name] is not None})
        self._instructions = instructions

    def lanes(self, dtype: np.dtype[np.floating]) -> int:
        return self._instructions.vector_bytes // dtype.itemsize

    def launch(self, recipe: Recipe, order: Indices) -> tuple[Array, Array | None]:
        needs, job = recipe.needs, recipe.job_on_host | self.batch
        longest_group = sum(self.problem.lengths[order[: self.rows]].tolist())
        history = np.empty(longest_group * needs.history_per_token + LINE, np.uint8)
        scratch, inexact = np.empty(needs.scratch_per_team + LINE, np.uint8), np.zeros(len(order), bool)
        counts = np.zeros(needs.counts_per_team // 8) if needs.counts_per_team else None
        job["count"], job["order"], job["inexact"] = len(order), address(order), address(inexact)
        job["history"], job["scratch"] = round_up(address(history), LINE), round_up(address(scratch), LINE)
        job["counts"] = 0 if counts is None else address(counts)
        self._instructions.run(recipe.kernel, self.problem.emissions.itemsize == 4, pack(job))
        return inexact, counts
