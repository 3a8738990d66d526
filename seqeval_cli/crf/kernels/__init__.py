"""Running a batch on a device's kernels: the fast ones first, then the exact ones for the sequences left in doubt."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import TypeAlias

from seqeval_cli.crf.kernels import reference
from seqeval_cli.crf.kernels.batch import Batch, Stage, path_limit, require_known_tags, require_scores
from seqeval_cli.devices import Device
from seqeval_cli.sequences import Indices

# Runs a stage, fast or exact, on some sequences, longest first, and returns those that it cannot vouch for.
Run: TypeAlias = Callable[[Stage, bool, Indices], Indices]


def solve(batch: Batch, device: Device) -> None:
    """Fill in the batch's results."""
    order = batch.longest_first()
    if not len(order):
        return
    with _kernels(batch, device) as run:
        for stage in batch.stages:
            doubtful = run(stage, False, order)
            if len(doubtful):  # bad input is always in doubt, so good input is never scanned
                require_scores(batch)
                if batch.path_scores is None:
                    require_known_tags(batch.tags, batch)
                run(stage, True, doubtful)


def _kernels(batch: Batch, device: Device) -> AbstractContextManager[Run]:
    return reference.kernels(batch)


def kernel_name(device: Device) -> str:
    return "numpy"


def working_bytes(tokens: int, tag_count: int, itemsize: int, *, backward: bool, top_k: int) -> int:
    """An upper estimate of the memory that a batch needs on any kernel, beside its emissions and the model."""
    ranks = path_limit(max(top_k, 1), tag_count, tokens)
    rows = tokens * (tag_count + 16) * (40 + 2 * itemsize if backward else 16 + itemsize)
    return rows + ranks * (48 * tokens + 32 * tag_count) + 64 * tokens
