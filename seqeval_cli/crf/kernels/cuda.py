"""The C++ kernels on an NVIDIA GPU."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np

from seqeval_cli.crf.kernels import grid
from seqeval_cli.crf.kernels.launcher import PER_SEQUENCE, PER_TOKEN, Launcher, Recipe, pack
from seqeval_cli.crf.kernels.problem import Problem, Run
from seqeval_cli.devices import Device
from seqeval_cli.sequences import Array, Indices, offsets_of

if TYPE_CHECKING:
    from seqeval_cli.crf.kernels.channel import Channel


@contextmanager
def kernels(problem: Problem, device: Device) -> Iterator[Run]:
    from seqeval_cli.crf.kernels.channel import borrowed_channel

    with device.active(), borrowed_channel() as channel:
        launcher = CudaLauncher(problem, channel)
        yield launcher.run
        launcher.fetch_results()


class CudaLauncher(Launcher):
    """The batch stays on the GPU from the first kernel to the last."""

    rows = 1

    def __init__(self, problem: Problem, channel: "Channel") -> None:
        self._channel, self._shape = channel, grid.Shape.of(problem.model.tag_count)
        decoding = problem.path_scores is not None
        self._results = (*PER_SEQUENCE, *PER_TOKEN, *(("tags",) if decoding else ()))
        sent = ["emissions", "offsets", "weights", *(() if decoding else ("tags",))]
        if problem.ranks > 1:  # they hold the answers for empty sequences, which no kernel sees; all others are 0
            sent.append("path_losses")
        self._memory = {
            name: channel.upload(array) if name in sent else channel.zeros(array.nbytes)
            for name in dict.fromkeys((*sent, *self._results))
            if (array := getattr(problem, name)) is not None
        }
        super().__init__(problem, {name: memory.ptr for name, memory in self._memory.items()})

    def fetch_results(self) -> None:
        for name in self._results:
            if name in self._memory:
                self._channel.download(self._memory[name], getattr(self.problem, name))

    def lanes(self, dtype: np.dtype[np.floating]) -> int:
        return self._shape.team_size

    def launch(self, recipe: Recipe, order: Indices) -> tuple[Array, Array | None]:
        channel, needs = self._channel, recipe.needs
        teams = grid.team_count(self.problem, len(order), needs)
        history_offsets, tokens = self._history_of(order)
        memory = {
            **{name: channel.upload_once(table) for name, table in recipe.tables.items()},
            "order": channel.upload(order),
            "inexact": channel.zeros(len(order)),
            "history": channel.allocate(tokens * needs.history_per_token),
            "history_offsets": history_offsets,
            "scratch": channel.allocate(teams * needs.scratch_per_team),
        }
        if needs.counts_per_team:
            memory["counts"] = channel.zeros(teams * needs.counts_per_team)
        instantiation = self._shape.instantiation(recipe.kernel, self.problem.emissions.itemsize)
        addresses = {name: pointer.ptr for name, pointer in memory.items()}
        packed = pack({**recipe.job, **self.batch, **addresses, "count": len(order)})
        channel.start(instantiation, self._shape.blocks(teams), packed, teams)
        counts = (
            channel.sum_of_rows(memory["counts"], teams, needs.counts_per_team // 8) if "counts" in memory else None
        )
        return channel.download(memory["inexact"], np.empty(len(order), bool)), counts

    def _history_of(self, order: Indices) -> tuple[Any, int]:
        """Where each sequence's history starts, in tokens, and their number. Few sequences need little room."""
        lengths = self.problem.lengths
        if 2 * len(order) > len(lengths):
            return self._memory["offsets"], len(self.problem.emissions)
        running = np.zeros_like(lengths)
        running[order] = lengths[order]
        return self._channel.upload(offsets_of(running)), int(running.sum())
