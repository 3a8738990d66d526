"""chunk-eval on predictions in the forms that other tools write, against the same ones as span objects."""

import json
import random
from collections.abc import Callable, Iterator

from benchmarks.corpora import scratch
from benchmarks.harness import Row
from benchmarks.processes import ours, side_by_side

Strings = list[tuple[str, str]]
FORMS: dict[str, Callable[[Strings], object]] = {
    "objects": lambda strings: {"spans": [{"text": string, "type": kind} for string, kind in strings]},
    "pairs": lambda strings: {"spans": strings},
    "rows that are lists": lambda strings: strings,
    "objects of strings": lambda strings: {"spans": dict(strings)},
}


def rows(sequences: int = 100_000) -> Iterator[Row]:
    """Nearly every string is new, which is the worst case where strings are keys."""
    draw = random.Random(0)
    strings = [
        [(f"name {row} {at}", draw.choice("ABC")) for at in range(draw.randrange(5))] for row in range(sequences)
    ]
    paths = {name: scratch() / f"form-{number}.jsonl" for number, name in enumerate(FORMS)}
    for name, path in paths.items():
        path.write_text("".join(json.dumps(FORMS[name](row)) + "\n" for row in strings))
    gold = paths.pop("objects")
    for name, path in paths.items():
        own, usual = side_by_side(*(ours("chunk-eval", gold, pred, "--match", "text") for pred in (path, gold)))
        assert own.json["f1"] == 1
        yield Row(f"{sequences:,} rows of {name}", str(own), f"as span objects, {usual}", own.seconds / usual.seconds)
