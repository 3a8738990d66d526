"""What the batches show of a doubt that only the whole input can settle."""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

OTHER_IDS = "ids of "  # with a role, the name of the evidence that its ids are not gold's


class Evidence(NamedTuple):
    """Counts that add, and the first example. That names a row of a file, so it needs no renumbering."""

    counts: dict[str, int]
    example: str = ""


def combined(earlier: Mapping[str, Evidence], later: Mapping[str, Evidence]) -> dict[str, Evidence]:
    """Add two runs of sequences' evidence, each by the name of what it bears on."""
    both = dict(earlier)
    for name, evidence in later.items():
        if before := both.get(name):
            counts = Counter(before.counts)
            counts.update(evidence.counts)  # unlike +, this keeps what is not positive
            evidence = Evidence(dict(counts), before.example or evidence.example)
        both[name] = evidence
    return both
