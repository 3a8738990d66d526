"""The tables of compare."""

from collections import Counter

import numpy as np

from seqeval_cli.commands.compare import CompareRequest
from seqeval_cli.reports.sections import Cell, Report, Section, Styled, number
from seqeval_cli.tensors.compare import Comparison
from seqeval_cli.tensors.differences import EDGES, LISTED, Pair

_BAR = 30  # characters


def report(request: CompareRequest, result: Comparison) -> Report:
    return Report([result], lambda: _sections(result))


def _sections(found: Comparison) -> list[Section]:
    parts = found.tensors or {"": found}
    figures: list[tuple[str, Cell]] = [("verdict", _verdict(found))]
    if found.size is not None:
        figures += [("elements", number(found.size)), ("mismatches", number(found.mismatches))]
    name, worst = max(parts.items(), key=lambda item: item[1].tally.largest)
    if pair := worst.tally.worst:
        figures.append(("worst", f"{_place(name, worst, pair)}: {' against '.join(_values(pair))}"))
        if pair.gap is not None:
            figures += [("max |x - y|", number(found.max_abs_diff)), ("max relative", number(found.max_rel_diff))]
    if found.broadcast:
        figures.append(("broadcast", "yes"))
    sections = [_by_name(found.tensors)] if found.tensors else []
    if found.mismatches:
        sections += [_first(parts), *_histogram(sum((part.tally.histogram for part in parts.values()), Counter()))]
    return [*sections, Section(rows=figures, align="ll")]


def _verdict(found: Comparison) -> Styled:
    if found.equal:
        return Styled("equal" + " within the tolerance" * bool(found.max_abs_diff), "good")
    if found:
        return Styled(f"different, but within the {found.allow:,} allowed", "good")
    return Styled(f"different: {found.reason}" if found.reason else "different", "bad")


def _by_name(tensors: dict[str, Comparison]) -> Section:
    def row(name: str, one: Comparison) -> list[Cell]:
        numbers = one.tally.worst is None or one.tally.worst.gap is not None
        figures = (one.size, one.mismatches, one.max_abs_diff if numbers else None)
        return [name, *(number(figure, 3) for figure in figures), _verdict(one)]

    rows = [row(name, one) for name, one in tensors.items()]
    return Section("", ["tensor", "elements", "mismatches", "max |x - y|", "verdict"], rows, align="lrrrl")


def _place(name: str, found: Comparison, pair: Pair) -> str:
    if found.offsets is None or not pair.place:
        return f"{name}{list(pair.place)}"
    sequence = int(np.searchsorted(found.offsets, pair.place[0], side="right")) - 1
    return f"{name}{list(pair.place)} (sequence {sequence}, token {pair.place[0] - found.offsets[sequence]})"


def _values(pair: Pair) -> list[str]:
    """NumPy prints the fewest digits that tell a float from its neighbours, which is too few beside another type."""

    def shown(value: object) -> str:
        if isinstance(value, str):
            return repr(str(value)[:80])
        if isinstance(value, np.generic) and type(pair.x) is not type(pair.y):
            value = value.item()
        return "null" if value is None else str(value)[:80]

    return [shown(pair.x), shown(pair.y)]


def _first(parts: dict[str, Comparison]) -> Section:
    differing = {name: part for name, part in parts.items() if part.tally.first}
    rows = [
        [_place(name, part, pair), *_values(pair), number(pair.gap, 3)]
        for name, part in differing.items()
        for pair in part.tally.first[: max(1, LISTED // len(differing))]
    ]
    return Section("First mismatches", ["index", "x", "y", "|x - y|"], rows[:LISTED])


def _histogram(counts: Counter[int]) -> list[Section]:
    def span(place: int) -> str:
        if place == len(EDGES):
            return "infinite or NaN"
        return f"{EDGES[place - 1]:g} to {EDGES[place]:g}" if place else f"below {EDGES[0]:g}"

    rows = [
        [span(place), number(count), "#" * max(1, _BAR * count // max(counts.values()))]
        for place, count in sorted(counts.items())
    ]
    return [Section("Mismatches by size", ["|x - y|", "count", ""], rows, align="lrl")] if rows else []
