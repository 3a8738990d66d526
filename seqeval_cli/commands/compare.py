"""compare, from sources to its verdict."""

from collections.abc import Mapping

from seqeval_cli.files.sources import Source
from seqeval_cli.files.tensors import only_one, read_tensor, read_tensors
from seqeval_cli.inputs.request import Reading
from seqeval_cli.resources import Resources, require_memory
from seqeval_cli.run.threads import on_threads
from seqeval_cli.tensors.compare import BLOCK, Comparer, Comparison, Criteria
from seqeval_cli.tensors.padding import read_padding

_BYTES_AN_ELEMENT = 64  # both sides, what waits for a thread, and the work
_SMALLEST_BLOCK = 1 << 10
_MOST_THREADS = 8  # more would only wait for the one that reads


def run_compare(x: Source, y: Source, criteria: Criteria, reading: Reading, resources: Resources) -> Comparison:
    options, memory = reading.options, resources.max_memory
    require_memory(_SMALLEST_BLOCK * _BYTES_AN_ELEMENT, memory, "A comparison")
    threads = min(resources.threads, _MOST_THREADS)
    block = BLOCK if memory is None else max(_SMALLEST_BLOCK, min(BLOCK, memory // (_BYTES_AN_ELEMENT * threads)))
    one, other = read_tensors(x, options), read_tensors(y, options)
    if isinstance(one, Mapping) != isinstance(other, Mapping):
        one, other = only_one(one, x), only_one(other, y)
    padding = read_padding(*(read_tensor(one, options) if one else None for one in (reading.lengths, reading.mask)))
    comparer = Comparer(
        criteria, resources.device, padding, lambda work, blocks: on_threads(work, blocks, threads), block
    )
    return comparer(one, other)
