"""compare: its request, from sources to the verdict."""

from collections.abc import Mapping
from dataclasses import dataclass

from seqeval_cli.commands.request import Request, Target
from seqeval_cli.errors import InputError
from seqeval_cli.files.sources import Source
from seqeval_cli.files.tensors import only_one, read_tensor, read_tensors
from seqeval_cli.resources import Resources, on_threads, require_memory
from seqeval_cli.tensors.compare import BLOCK, Comparer, Comparison, Criteria
from seqeval_cli.tensors.differences import Tolerance
from seqeval_cli.tensors.views import read_padding

_BYTES_AN_ELEMENT = 64  # both sides, what waits for a thread, and the work
_SMALLEST_BLOCK = 1 << 10
_MOST_THREADS = 8  # more would only wait for the one that reads


@dataclass(frozen=True, kw_only=True)
class CompareRequest(Request[Comparison]):
    x: Source
    y: Source
    atol: float = 0.0
    rtol: float = 0.0
    ulps: int | None = None
    equal_nan: bool = False
    allow: int = 0
    axis: int = -1
    broadcast: str = "y"
    squeeze: bool = False
    output: Target | None = None

    def check(self) -> None:
        if self.output and self.output.is_folder:
            raise InputError("compare has one result.", "Name a .json or .md file.")

    def compute(self, resources: Resources) -> Comparison:
        tolerance = Tolerance(self.atol, self.rtol, self.ulps, self.equal_nan)
        criteria = Criteria(tolerance, self.axis, self.broadcast.lower(), self.squeeze, self.allow)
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
