"""The C++ kernels on this processor's vectors."""

import importlib
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from seqeval_cli.crf.kernels.launcher import INPUTS, PER_SEQUENCE, PER_TOKEN, Launcher, Needs, pack
from seqeval_cli.crf.kernels.problem import Problem
from seqeval_cli.crf.kernels.tables import aligned_bytes
from seqeval_cli.sequences import Array, Indices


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
        arrays = {name: getattr(problem, name) for name in INPUTS + PER_SEQUENCE + PER_TOKEN}
        super().__init__(problem, {name: array.ctypes.data for name, array in arrays.items() if array is not None})
        self._instructions = instructions

    def lanes(self, dtype: np.dtype[np.floating]) -> int:
        return self._instructions.vector_bytes // dtype.itemsize

    def address_of_table(self, table: Array) -> int:
        return table.ctypes.data

    def launch(self, kernel: int, job: dict[str, float], needs: Needs, order: Indices) -> tuple[Array, Array | None]:
        longest_group = int(self.problem.lengths[order[: self.rows]].sum())
        memory: dict[str, Array] = {
            "order": order,
            "doubtful": np.zeros(len(order), bool),
            "history": aligned_bytes(longest_group * needs.history_per_token),
            "scratch": aligned_bytes(needs.scratch_per_team),
        }
        if needs.counts_per_team:
            memory["counts"] = np.zeros(needs.counts_per_team // 8)
        packed = pack(job | {name: array.ctypes.data for name, array in memory.items()})
        self._instructions.run(kernel, self.problem.emissions.itemsize == 4, packed)
        return memory["doubtful"], memory.get("counts")
