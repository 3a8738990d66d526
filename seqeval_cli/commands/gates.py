"""Gates: bounds on any number in a result, and the verdicts on them."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias, TypeGuard

from seqeval_cli.doubts import doubt
from seqeval_cli.errors import InputError, option
from seqeval_cli.records import HIDDEN, NULLABLE, Columnar, Record, plain

# The keys of a result that are there only with one of some options.
_COMES_WITH = {
    "errors": ("errors", "report"),
    "confusion": ("errors", "report"),
    "interval": ("bootstrap",),
    "baseline": ("baseline",),
    "groups": ("by",),
    "slices": ("by_length", "train"),
    "top_errors": ("top_errors",),
    "calibration": ("calibration",),
    "missing": ("allow_missing",),
    "dropped": ("strict",),
    "coverage": ("coverage",),
    "fbeta": ("beta",),
    "whole": ("whole",),
    "intent": ("intent",),
}
_RATIOS = {"precision", "recall", "f1", "accuracy", "delta", "low", "high", "p_value", "ece", "threshold"}
_RATIOS |= {"p_adjusted", "std", "fbeta", "clean"}
_CHANGES = ("delta", "low", "high")  # of a ratio since the baseline
_LIKELY_POINTS = 0.25  # nobody lets F1 fall by so large a fraction
_EVERY = "*"
_OF_SEQUENCES = ("whole", "intent")  # figures that a group has even without chunks

Keys: TypeAlias = tuple[str, ...]  # from the top of a result to one of its numbers
Match: TypeAlias = tuple[Keys, float | None, bool]  # a number, and whether it lacks the chunks to mean anything


@dataclass(frozen=True)
class Gate:
    key: str
    bound: float
    is_floor: bool

    def __str__(self) -> str:
        return f"{option('min' if self.is_floor else 'max')} {self.key}={self.bound:.15g}"


_NOT_WORSE = Gate("baseline.high", 0, True)  # which is what --fail-if-worse asks


@dataclass(frozen=True)
class Verdict(Record):
    key: str
    value: float | None = field(metadata=NULLABLE)
    bound: float
    passed: bool
    is_floor: bool = field(metadata=HIDDEN)
    in_percent: bool = field(metadata=HIDDEN)  # how it is shown, as the figure itself is
    change: Mapping[str, Any] | None = field(default=None, metadata=HIDDEN, repr=False)  # that fail-if-worse tested


def parse_gates(floors: Iterable[str], ceilings: Iterable[str]) -> list[Gate]:
    return [_parse(text, True) for text in floors] + [_parse(text, False) for text in ceilings]


def _parse(text: str, is_floor: bool) -> Gate:
    key, _, value = text.rpartition("=")
    try:
        bound = float(value)
    except ValueError:
        bound = math.nan
    if not key.strip() or not math.isfinite(bound):
        name = "min" if is_floor else "max"
        hint = f"Scores are fractions, as in {option(name, {'f1': 0.9})}."
        raise InputError(f"{option(name)} {text} is not KEY=NUMBER.", hint)
    gate = Gate(key.strip(), bound, is_floor)
    if is_floor and -1 <= bound <= -_LIKELY_POINTS and _is_change(gate.key):
        cure = f"Gates take fractions: for {-bound:g} points, write {replace(gate, bound=bound / 100)}."
        doubt("gate", f"{gate} allows a fall of {-100 * bound:.15g} points.", cure)
    return gate


def _is_change(key: str) -> bool:
    *above, last = key.split(".")
    return last in (*_CHANGES, _EVERY) if "baseline" in above else last in _CHANGES and above == [_EVERY]


def judge(gates: Sequence[Gate], result: Mapping[str, Any]) -> list[Verdict]:
    """Return a verdict on each number that a gate's key matches. A `*` passes over those without chunks to score."""
    if result.get("rows") is not None:  # they wait on disk, and may not fit in memory
        needed = any(gate.key.startswith(("rows", _EVERY)) for gate in gates)
        result = {**result, "rows": list(result["rows"]) if needed else []}
    figures = {key: value if isinstance(value, Columnar) else plain(value) for key, value in result.items()}
    verdicts = []
    for gate in gates:
        for keys, value, undefined in _numbers_at(figures, gate.key):
            is_ratio = _is_ratio(keys, value)
            if is_ratio and abs(gate.bound) > 1:
                meant = replace(gate, bound=gate.bound / 100)
                hint = f"For {gate.bound:.15g}%, write {meant}." if abs(meant.bound) <= 1 else ""
                raise InputError(f"{gate} is beyond what that figure can be: gates take fractions, not percent.", hint)
            if _EVERY in gate.key.split(".") and (undefined or _is_of_unused_type(keys, figures)):
                continue
            passed = value is not None and (value >= gate.bound if gate.is_floor else value <= gate.bound)
            in_percent = is_ratio and keys[-1] not in ("p_value", "p_adjusted", "threshold")
            change = result["baseline"] if gate == _NOT_WORSE else None
            verdicts.append(Verdict(".".join(keys), value, gate.bound, passed, gate.is_floor, in_percent, change))
    return verdicts


def _is_ratio(keys: Keys, value: float | None) -> bool:
    """The user's own names end a path too: a type's before its count, and a column's in `rows`."""
    if isinstance(value, int) or keys[0] == "rows":
        return False
    return keys[-1] in _RATIOS or (keys[0], keys[-1]) in (("calibration", "score"), ("baseline", "value"))


def _children(node: object) -> Mapping[str, object]:
    if isinstance(node, list):
        return {str(index): item for index, item in enumerate(node)}
    return node if isinstance(node, Mapping) else {}


def _has_no(node: object, *sides: str) -> bool:
    """Tell whether this is a type, a group or a slice, and has no chunks on these sides."""
    return isinstance(node, Mapping) and "f1" in node and all(node.get(side) == 0 for side in sides)


def _is_of_unused_type(keys: Keys, figures: Mapping[str, object]) -> bool:
    """Tell whether keys lead to the change of a type with no chunks, whose counts the baseline does not list."""
    return keys[:2] == ("baseline", "types") and _has_no(_children(figures["types"]).get(keys[2]), "gold", "pred")


def _matches(node: object, path: str, above: Keys = ()) -> list[Match]:
    """Keys may hold dots themselves, as the type PER.NAM does, so the longest is tried first."""
    no_gold, no_chunks = bool(above) and _has_no(node, "gold"), bool(above) and _has_no(node, "gold", "pred")

    def below(key: str, child: object, spelled: str) -> list[Match]:
        if spelled != path:
            found = _matches(child, path[len(spelled) + 1 :], (*above, key))
        else:
            found = [((*above, key), child, False)] if _is_number(child) else []
        if not no_gold or key in _OF_SEQUENCES:
            return found
        return [(keys, value, undefined or no_chunks or keys[-1] == "recall") for keys, value, undefined in found]

    children = _children(node)
    if path.partition(".")[0] == _EVERY:
        blocks = node.blocks() if isinstance(node, Columnar) else [children]
        return [match for block in blocks for key, child in block.items() for match in below(key, child, _EVERY)]
    fitting = sorted((key for key in children if path == key or path.startswith(key + ".")), key=len, reverse=True)
    return next(filter(None, (below(key, children[key], key) for key in fitting)), [])


def _is_number(value: object) -> TypeGuard[float | None]:
    return value is None or (isinstance(value, int | float) and not isinstance(value, bool))


def _paths(node: object, prefix: str = "") -> Iterator[str]:
    for key, child in _children(node).items():
        yield from [prefix + key] if _is_number(child) else _paths(child, f"{prefix}{key}.")


def _why_absent(key: str) -> str | None:
    if key in _COMES_WITH:
        return f"It comes with {' or '.join(map(option, _COMES_WITH[key]))}."
    return {
        "absent": f"It comes with {option('match', 'text')} or distinct, where the text is known.",
        "micro": "The micro figures are at the top: precision, recall and f1.",
        "std": "It comes with several runs, in check.",
        "summary": "Gates hold for each prediction, and not for their summary.",
    }.get(key)


def _numbers_at(figures: Mapping[str, object], path: str) -> list[Match]:
    if found := _matches(figures, path):
        return found
    import difflib
    import itertools

    known = list(itertools.islice(_paths(figures), 5000))
    near = difflib.get_close_matches(path, known, 4, 0.5) or known[:8]
    hint = _why_absent(first) if (first := path.partition(".")[0]) not in figures else None
    raise InputError(
        f"The gate's key {path!r} is no number of this result.", hint or f"There are, for example: {', '.join(near)}."
    )
