"""The chunks of a path, each with the probability that the model gives it."""

from dataclasses import dataclass

import numpy as np

from seqeval_cli.chunks.from_tags import lenient_chunks
from seqeval_cli.chunks.schemes import TagTable
from seqeval_cli.crf.kernels.problem import Problem
from seqeval_cli.errors import InputError
from seqeval_cli.sequences import Array, Sequences


@dataclass(frozen=True, eq=False)
class LikelyChunks:
    """In order of sequence and start."""

    sequence: Array
    start: Array  # within its sequence
    end: Array  # exclusive
    type: Array  # index into TagTable.types
    probability: Array  # of all paths whose lenient reading has this chunk


def ask_for_chunks(problem: Problem, table: TagTable) -> None:
    """Have the kernels weigh the chunks of each sequence's first path in `problem.tags`."""
    if len(table.names) != problem.model.tag_count:
        raise InputError(
            f"There are {len(table.names)} tag names, but the emissions have {problem.model.tag_count} tags."
        )
    problem.chunk_table, problem.chunk_probability = table, np.zeros(len(problem.emissions))


def likely_chunks(problem: Problem, path: Array, role: str) -> LikelyChunks:
    """Once the problem is solved. `path` is those first paths, and `role` is blamed for a tag that cannot be read."""
    assert problem.chunk_table is not None and problem.chunk_probability is not None
    spans = lenient_chunks(Sequences(path, problem.offsets), problem.chunk_table, role)
    sequence = np.repeat(np.arange(len(problem.lengths)), np.diff(spans.starts.searchsorted(problem.offsets)))
    first = problem.offsets[sequence]
    return LikelyChunks(
        sequence, spans.starts - first, spans.ends - first, spans.types, problem.chunk_probability[spans.starts]
    )
