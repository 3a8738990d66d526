"""The chunks of a path, each with the probability that the model gives it."""

import numpy as np

from seqeval_cli.chunks.schemes import TagTable
from seqeval_cli.chunks.tags import lenient_chunks
from seqeval_cli.crf.kernels.problem import Problem
from seqeval_cli.errors import InputError
from seqeval_cli.sequences import Array, Sequences, Spans


def ask_for_chunks(problem: Problem, table: TagTable) -> None:
    """Have the kernels weigh the chunks of each sequence's first path in `problem.tags`."""
    if len(table.names) != problem.model.tag_count:
        raise InputError(
            f"There are {len(table.names)} tag names, but the emissions have {problem.model.tag_count} tags."
        )
    problem.chunk_table, problem.chunk_probability = table, np.zeros(len(problem.emissions))


def likely_chunks(problem: Problem, path: Array, role: str) -> Spans:
    """Give the chunks of those first paths once the problem is solved. `role` is blamed for a tag that cannot be read.

    A chunk's score is the probability of all paths whose lenient reading has it.
    """
    assert problem.chunk_table is not None and problem.chunk_probability is not None
    chunks = lenient_chunks(Sequences(path, problem.offsets), problem.chunk_table, role)
    sequences = np.repeat(np.arange(len(problem.lengths)), np.diff(chunks.starts.searchsorted(problem.offsets)))
    return chunks.with_columns(sequence=sequences, score=problem.chunk_probability[chunks.starts])
