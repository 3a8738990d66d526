"""A warning that holds for every one of a thousand shards is not given a thousand times."""

import contextvars
import re
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from seqeval_cli.errors import listening, warn

_MOST_ALIKE = 3


@contextmanager
def few_warnings() -> Iterator[None]:
    outside, lock, counts = contextvars.copy_context(), threading.Lock(), Counter[str]()

    def hear(message: str) -> None:
        kind = re.sub(r"'[^']*'|\S*[0-9/]\S*", "", message)  # what remains without values, numbers and paths
        with lock:
            counts[kind] += 1
            if counts[kind] <= _MOST_ALIKE:
                outside.run(warn, message)

    with listening(hear):
        yield
    if rest := sum(max(0, count - _MOST_ALIKE) for count in counts.values()):
        warn(f"Warnings like these, of other shards, are not shown: {rest:,}.")
