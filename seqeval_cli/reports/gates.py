"""--min and --max: bounds on any number in a result."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from seqeval_cli.errors import Trouble
from seqeval_cli.records import HIDDEN, NULLABLE, Record, plain
from seqeval_cli.reports.sections import Cell, Section, Styled, number

_WHY_ABSENT = {
    **dict.fromkeys(("errors", "confusion"), "It comes with --errors or --report."),
    "interval": "It comes with --bootstrap.",
    "baseline": "It comes with --baseline.",
    "groups": "It comes with --by.",
    "dropped": "It comes with --strict.",
    "summary": "Gates hold for each prediction, and not for their summary.",
}


@dataclass(frozen=True)
class Gate:
    key: str
    bound: float
    is_floor: bool


@dataclass(frozen=True)
class Verdict(Record):
    key: str
    value: float | None = field(metadata=NULLABLE)
    bound: float
    passed: bool
    is_floor: bool = field(metadata=HIDDEN)

    @property
    def demand(self) -> str:
        return f"{'>=' if self.is_floor else '<='} {self.bound:.15g}"

    @property
    def outcome(self) -> str:
        margin = "no value" if self.value is None else f"by {number(abs(self.value - self.bound), 3)}"
        return f"{'passed' if self.passed else 'FAILED'}, {margin}"


def parse_gates(floors: Iterable[str], ceilings: Iterable[str]) -> list[Gate]:
    return [_parse(text, True) for text in floors] + [_parse(text, False) for text in ceilings]


def _parse(text: str, is_floor: bool) -> Gate:
    key, _, value = text.rpartition("=")
    try:
        bound = float(value)
    except ValueError:
        bound = math.nan
    if not key.strip() or not math.isfinite(bound):
        option = "--min" if is_floor else "--max"
        raise Trouble(f"{option} {text} is not KEY=NUMBER.", f"Scores are fractions, as in {option} f1=0.9.")
    return Gate(key.strip(), bound, is_floor)


def judge(gates: Iterable[Gate], result: Mapping[str, Any]) -> list[Verdict]:
    figures, verdicts = plain(result), []
    for gate in gates:
        value = _number_at(figures, gate.key)
        passed = value is not None and (value >= gate.bound if gate.is_floor else value <= gate.bound)
        verdicts.append(Verdict(gate.key, value, gate.bound, passed, gate.is_floor))
    return verdicts


def _children(node: Any) -> dict[str, Any]:
    if isinstance(node, list):
        return {str(index): item for index, item in enumerate(node)}
    return node if isinstance(node, dict) else {}


def _matches(node: Any, path: str) -> Iterator[Any]:
    """Keys may hold dots themselves, as the type PER.NAM does, so the longest is tried first."""
    children = _children(node)
    for key in sorted((key for key in children if path == key or path.startswith(key + ".")), key=len, reverse=True):
        yield from [children[key]] if key == path else _matches(children[key], path[len(key) + 1 :])


def _is_number(value: Any) -> bool:
    return value is None or (isinstance(value, int | float) and not isinstance(value, bool))


def _paths(node: Any, prefix: str = "") -> Iterator[str]:
    for key, child in _children(node).items():
        yield from [prefix + key] if _is_number(child) else _paths(child, f"{prefix}{key}.")


def _number_at(figures: Any, path: str) -> float | None:
    for value in filter(_is_number, _matches(figures, path)):
        return value  # type: ignore[no-any-return]
    import difflib
    import itertools

    known = list(itertools.islice(_paths(figures), 5000))
    near = difflib.get_close_matches(path, known, 4, 0.5) or known[:8]
    hint = _WHY_ABSENT.get(first) if (first := path.partition(".")[0]) not in figures else None
    raise Trouble(
        f"The gate's key {path!r} is no number of this result.", hint or f"There are, for example: {', '.join(near)}."
    )


def gate_section(verdicts: Sequence[Sequence[Verdict]], labels: Sequence[str]) -> Section:
    """The verdicts on each result; with several, a row starts with its result's label."""
    rows: list[list[Cell]] = []
    for label, own in zip(labels, verdicts, strict=True):
        for verdict in own:
            outcome = Styled(verdict.outcome, "good" if verdict.passed else "bad")
            rows.append([label, verdict.key, number(verdict.value), verdict.demand, outcome])
    skip = int(len(labels) == 1)
    headers = ["result", "gate", "value", "bound", "verdict"]
    return Section("Gates", headers[skip:], [row[skip:] for row in rows], align="llrrl"[skip:])
