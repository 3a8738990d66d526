"""compare: its request, from sources to the verdict."""

from collections.abc import Mapping

from seqeval_cli.commands.request import Request
from seqeval_cli.files.tensors import only_one, read_tensor, read_tensors
from seqeval_cli.options.tensors import CompareOptions
from seqeval_cli.resources import Resources, on_threads, require_memory
from seqeval_cli.tensors.compare import BLOCK, Comparer, Comparison, Criteria
from seqeval_cli.tensors.differences import Tolerance
from seqeval_cli.tensors.views import read_padding

_BYTES_AN_ELEMENT = 64  # both sides, what waits for a thread, and the work
_SMALLEST_BLOCK = 1 << 10
_MOST_THREADS = 8  # more would only wait for the one that reads


class CompareRequest(CompareOptions, Request[Comparison]):
    def accepts(self, found: Comparison) -> bool:
        return bool(found)

    def compute(self, resources: Resources) -> Comparison:
        tolerance = Tolerance(self.atol, self.rtol, self.ulps, self.equal_nan)
        criteria = Criteria(tolerance, self.axis, self.broadcast, self.squeeze, self.allow)
        options, memory = self.read_options, resources.max_memory
        require_memory(_SMALLEST_BLOCK * _BYTES_AN_ELEMENT, memory, "A comparison")
        threads = min(resources.threads, _MOST_THREADS)
        block = BLOCK if memory is None else max(_SMALLEST_BLOCK, min(BLOCK, memory // (_BYTES_AN_ELEMENT * threads)))
        one, other = read_tensors(self.x, options), read_tensors(self.y, options)
        if isinstance(one, Mapping) != isinstance(other, Mapping):
            one, other = only_one(one, self.x), only_one(other, self.y)
        padding = read_padding(*(read_tensor(one, options) if one else None for one in (self.lengths, self.mask)))
        comparer = Comparer(
            criteria, resources.device, padding, lambda work, blocks: on_threads(work, blocks, threads), block
        )
        return comparer(one, other)
