"""seqeval_cli.compare"""

from collections.abc import Mapping

from seqeval_cli.api import keywords
from seqeval_cli.api.values import Values, tensor
from seqeval_cli.files.sources import Source
from seqeval_cli.jobs.compare import run_compare
from seqeval_cli.jobs.inputs import Reading
from seqeval_cli.tensors.compare import Comparison, Rules
from seqeval_cli.tensors.differences import Tolerance


def compare(
    x: Values,
    y: Values,
    *,
    atol: float = 0.0,
    rtol: float = 0.0,
    ulps: int | None = None,
    equal_nan: bool = False,
    allow: int = 0,
    axis: int = -1,
    broadcast: str = "y",
    squeeze: bool = False,
    lengths: Values = None,
    mask: Values = None,
    device: str | None = None,
    threads: int | None = None,
    max_memory: int | str | None = None,
) -> Comparison:
    """Whether `x` equals the reference `y`, as `seqeval-cli compare` says. Dictionaries are compared name by name.

    The result is true exactly where the command would exit 0, so `assert compare(x, y)` works.

    >>> result = compare([1.0, 2.0, 3.5], [1, 2, 3], atol=0.1)
    >>> bool(result), result.mismatches, result.worst
    (False, 1, [2])
    """
    rules = Rules(Tolerance(atol, rtol, ulps, equal_nan), axis, broadcast, squeeze, allow)
    reading = Reading(
        lengths=None if lengths is None else _source("lengths", lengths),
        mask=None if mask is None else _source("mask", mask),
    )
    return run_compare(_source("x", x), _source("y", y), rules, reading, keywords.settings(device, threads, max_memory))


def _source(name: str, values: Values) -> Source:
    if isinstance(values, Mapping):
        return Source(name, values={str(key): tensor(f"{name}[{key!r}]", one) for key, one in values.items()})
    return Source(name, values=tensor(name, values))
