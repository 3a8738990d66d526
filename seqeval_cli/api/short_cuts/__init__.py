"""Short cuts for the calls that a training loop makes, where planning and aligning would cost ten times the maths.

A short cut takes only input that has one reading, and words no error of its own. For anything else it gives None, or
fails, and the call goes the general way. The tests of the functions run both with and without them.
"""

import functools
import inspect
import os
from collections.abc import Callable

from seqeval_cli.api.messages import Keywords, Result
from seqeval_cli.devices import Device
from seqeval_cli.errors import InputError
from seqeval_cli.resources import MAX_THREADS

CPU = Device()
_THREADS = range(1, MAX_THREADS + 1)


def may_run(device: object, threads: object) -> bool:
    """On one thread of the CPU, as a single batch would anyway."""
    return (device or os.environ.get("SEQEVAL_DEVICE") or "cpu") == "cpu" and (threads is None or threads in _THREADS)


def with_short_cut(
    short_cut: Callable[..., Result | None],
) -> Callable[[Callable[Keywords, Result]], Callable[Keywords, Result]]:
    """It is tried only where it has a parameter for every keyword given, so a new option cannot be overlooked."""
    understood = frozenset(inspect.signature(short_cut).parameters)

    def decorate(function: Callable[Keywords, Result]) -> Callable[Keywords, Result]:
        @functools.wraps(function)
        def call(*arguments: Keywords.args, **keywords: Keywords.kwargs) -> Result:
            own, found = dict(keywords), None
            if may_run(own.pop("device", None), own.pop("threads", None)) and understood.issuperset(own):
                try:
                    found = short_cut(*arguments, **own)
                except (InputError, TypeError):
                    found = None
            return function(*arguments, **keywords) if found is None else found

        return call

    return decorate
