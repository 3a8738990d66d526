"""--min and --max: bounds on any number in a result."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

from seqeval_cli.errors import InputError, warn
from seqeval_cli.records import HIDDEN, NULLABLE, Columnar, Record, plain
from seqeval_cli.reports.sections import Cell, Section, Styled, number, percent

_WHY_ABSENT = {
    **dict.fromkeys(("errors", "confusion"), "It comes with --errors or --report."),
    "interval": "It comes with --bootstrap.",
    "baseline": "It comes with --baseline.",
    "groups": "It comes with --by.",
    "slices": "It comes with --by-length or --train.",
    "top_errors": "It comes with --top-errors.",
    "calibration": "It comes with --calibration.",
    "missing": "It comes with --allow-missing.",
    "absent": "It comes with --match text or distinct, where the text is known.",
    "dropped": "It comes with --strict.",
    "micro": "The micro figures are at the top: precision, recall and f1.",
    "summary": "Gates hold for each prediction, and not for their summary.",
}
_RATIOS = {"precision", "recall", "f1", "accuracy", "delta", "low", "high", "p_value", "ece", "threshold"}
_CHANGES = ("baseline.delta", "baseline.low", "baseline.high")
_LIKELY_POINTS = 0.25  # nobody lets F1 fall by so large a fraction
_EVERY = "*"
_MOST_SHOWN = 100  # a * may give a gate for each of thousands of groups

Keys: TypeAlias = tuple[str, ...]  # from the top of a result to one of its numbers


@dataclass(frozen=True)
class Gate:
    key: str
    bound: float
    is_floor: bool

    def __str__(self) -> str:
        return f"{'--min' if self.is_floor else '--max'} {self.key}={self.bound:.15g}"


@dataclass(frozen=True)
class Verdict(Record):
    key: str
    value: float | None = field(metadata=NULLABLE)
    bound: float
    passed: bool
    is_floor: bool = field(metadata=HIDDEN)
    in_percent: bool = field(metadata=HIDDEN)  # how it is shown, as the figure itself is

    @property
    def found(self) -> str:
        return f"{percent(self.value)}%" if self.in_percent and self.value is not None else number(self.value)

    @property
    def demand(self) -> str:
        bound = f"{100 * self.bound:.12g}%" if self.in_percent else f"{self.bound:.15g}"
        return f"{'>=' if self.is_floor else '<='} {bound}"

    @property
    def outcome(self) -> str:
        word = "passed" if self.passed else "FAILED"
        if self.value is None:
            return f"{word}, no value"
        margin = abs(self.value - self.bound)
        if self.in_percent:  # a narrow miss must not read as 0.00
            return f"{word}, by {number(100 * margin, 1) if 0 < margin < 1e-4 else percent(margin)} points"
        return f"{word}, by {number(int(margin) if margin % 1 == 0 and margin < 1e15 else margin, 3)}"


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
        raise InputError(f"{option} {text} is not KEY=NUMBER.", f"Scores are fractions, as in {option} f1=0.9.")
    gate = Gate(key.strip(), bound, is_floor)
    if is_floor and gate.key in _CHANGES and -1 <= bound <= -_LIKELY_POINTS:
        meant = replace(gate, bound=bound / 100)
        warn(
            f"{gate} allows a fall of {-100 * bound:.15g} points. Gates take fractions: for {-bound:g}, write {meant}."
        )
    return gate


def judge(gates: Iterable[Gate], result: Mapping[str, Any]) -> list[Verdict]:
    figures = {key: value if isinstance(value, Columnar) else plain(value) for key, value in result.items()}
    verdicts = []
    for gate in gates:
        for keys, value in _numbers_at(figures, gate.key):
            is_ratio = _is_ratio(keys, value)
            if is_ratio and abs(gate.bound) > 1:
                meant = replace(gate, bound=gate.bound / 100)
                hint = f"For {gate.bound:.15g}%, write {meant}." if abs(meant.bound) <= 1 else ""
                raise InputError(f"{gate} is beyond what that figure can be: gates take fractions, not percent.", hint)
            passed = value is not None and (value >= gate.bound if gate.is_floor else value <= gate.bound)
            in_percent = is_ratio and keys[-1] not in ("p_value", "threshold")
            verdicts.append(Verdict(".".join(keys), value, gate.bound, passed, gate.is_floor, in_percent))
    return verdicts


def _is_ratio(keys: Keys, value: float | None) -> bool:
    """The user's own names end a path too: a type's before its count, and a column's in `rows`."""
    if isinstance(value, int) or keys[0] == "rows":
        return False
    return keys[-1] in _RATIOS or (keys[0], keys[-1]) == ("calibration", "score")


def _children(node: Any) -> Mapping[str, Any]:
    if isinstance(node, list):
        return {str(index): item for index, item in enumerate(node)}
    return node if isinstance(node, Mapping) else {}


def _matches(node: Any, path: str, above: Keys = ()) -> list[tuple[Keys, float | None]]:
    """Keys may hold dots themselves, as the type PER.NAM does, so the longest is tried first."""

    def below(key: str, child: Any, spelled: str) -> list[tuple[Keys, float | None]]:
        if spelled == path:
            return [((*above, key), child)] if _is_number(child) else []
        return _matches(child, path[len(spelled) + 1 :], (*above, key))

    children = _children(node)
    if path.partition(".")[0] == _EVERY:
        blocks = node.blocks() if isinstance(node, Columnar) else [children]
        return [match for block in blocks for key, child in block.items() for match in below(key, child, _EVERY)]
    fitting = sorted((key for key in children if path == key or path.startswith(key + ".")), key=len, reverse=True)
    return next(filter(None, (below(key, children[key], key) for key in fitting)), [])


def _is_number(value: Any) -> bool:
    return value is None or (isinstance(value, int | float) and not isinstance(value, bool))


def _paths(node: Any, prefix: str = "") -> Iterator[str]:
    for key, child in _children(node).items():
        yield from [prefix + key] if _is_number(child) else _paths(child, f"{prefix}{key}.")


def _numbers_at(figures: Any, path: str) -> list[tuple[Keys, float | None]]:
    if found := _matches(figures, path):
        return found
    import difflib
    import itertools

    known = list(itertools.islice(_paths(figures), 5000))
    near = difflib.get_close_matches(path, known, 4, 0.5) or known[:8]
    hint = _WHY_ABSENT.get(first) if (first := path.partition(".")[0]) not in figures else None
    raise InputError(
        f"The gate's key {path!r} is no number of this result.", hint or f"There are, for example: {', '.join(near)}."
    )


def tally_of(verdicts: Iterable[Verdict]) -> str:
    passed = [verdict.passed for verdict in verdicts]
    if len(passed) == 1:
        return "The gate passed" if passed[0] else "The gate failed"
    return (
        f"All {len(passed):,} gates passed"
        if all(passed)
        else f"{passed.count(False):,} of {len(passed):,} gates failed"
    )


def gate_section(verdicts: Sequence[Sequence[Verdict]], labels: Sequence[str], most: int = _MOST_SHOWN) -> Section:
    """The verdicts on each result; with several, a row starts with its result's label."""
    every = [(label, verdict) for label, own in zip(labels, verdicts, strict=True) for verdict in own]
    note = ""
    if len(every) > most:
        note = f"These are {most} of {len(every):,}, with failures first. The JSON has them all."
        every = sorted(every, key=lambda pair: pair[1].passed)[:most]
    rows: list[list[Cell]] = [
        [label, one.key, one.found, one.demand, Styled(one.outcome, "good" if one.passed else "bad")]
        for label, one in every
    ]
    skip = int(len(labels) == 1)
    headers = ["result", "gate", "value", "bound", "verdict"]
    return Section("Gates", headers[skip:], [row[skip:] for row in rows], align="llrrl"[skip:], note=note)
