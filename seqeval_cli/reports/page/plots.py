"""Where things go in the page's plots. plots.html draws them."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from seqeval_cli.reports.sections import Keyed

SIDE = 280  # of a square plot, in its own pixels
_LABELLED = 14  # points of a plot; the others are named under the pointer
_LONGEST_LABEL = 22
_LETTER, _LINE = 6.6, 13  # the room that a label takes


class Box(NamedTuple):
    left: float
    top: float
    width: float
    height: float

    def meets(self, other: "Box") -> bool:
        across = self.left < other.left + other.width and other.left < self.left + self.width
        return across and self.top < other.top + other.height and other.top < self.top + self.height


@dataclass(frozen=True)
class Scale:
    """Fractions from `low` to `high`, laid along an axis."""

    low: float = 0.0
    high: float = 1.0

    @classmethod
    def around(cls, values: Iterable[float]) -> "Scale":
        """Fit a scale to the values, with some room at each end and ticks that are whole percents."""
        low, high = min(every := list(values), default=0), max(every, default=1)
        step = next((step for step in (0.01, 0.02, 0.05, 0.1) if high - low <= 4 * step), 0.2)
        ends = math.floor(low / step - 0.25) * step, math.ceil(high / step + 0.25) * step
        return cls(max(0, ends[0]), min(1, ends[1]))

    @classmethod
    def of_scores(cls, scores: Iterable[Keyed]) -> "Scale":
        return cls.around(one[key] for one in scores for key in ("precision", "recall"))

    @classmethod
    def of_changes(cls, tested: Iterable[Keyed], untested: Iterable[Keyed] = ()) -> "Scale":
        """Fit a scale to changes from a baseline and to the intervals of the tested ones, with 0 in the middle."""
        deltas = [one[key] for one in tested for key in ("low", "delta", "high")] + [one["delta"] for one in untested]
        reach = math.ceil(100 * max(map(abs, deltas), default=0) + 0.01) / 100
        return cls(-reach, reach)

    @property
    def ticks(self) -> list[float]:
        first, last = round(100 * self.low), round(100 * self.high)
        step = next(step for step in (1, 2, 5, 10, 20) if last - first <= 6 * step)
        return [tick / 100 for tick in range(first, last + 1) if tick % step == 0]

    def share(self, value: float) -> float:
        return (value - self.low) / (self.high - self.low)

    def x(self, value: float) -> float:
        return round(SIDE * self.share(value), 1)

    def y(self, value: float) -> float:
        return round(SIDE * (1 - self.share(value)), 1)

    def stretch(self, one: float, other: float) -> str:
        """Return the CSS of a bar between two values."""
        left, right = sorted(100 * self.share(value) for value in (one, other))
        return f"left: {left:.2f}%; width: {right - left:.2f}%"


def line_through(scale: Scale, points: Iterable[Mapping[str, float]]) -> str:
    """Spell the points of a line. Recall runs across, and precision up."""
    return " ".join(f"{scale.x(point['recall'])},{scale.y(point['precision'])}" for point in points)


def equal_f1(scale: Scale, f1: float) -> str:
    """Spell the line on which F1 is the same, as far as it lies in the plot."""

    def partner(ratio: float) -> float:
        return f1 * ratio / (2 * ratio - f1)

    first = max(scale.low, partner(scale.high))
    last = min(scale.high, partner(scale.low)) if 2 * scale.low > f1 else scale.high
    recalls = (first * (last / first) ** (step / 24) for step in range(25))
    return line_through(scale, ({"recall": recall, "precision": partner(recall)} for recall in recalls))


@dataclass
class Point:
    name: str
    scores: Keyed
    x: float
    y: float
    label: Box | None = None

    @property
    def text(self) -> str:
        return self.name if len(self.name) <= _LONGEST_LABEL else f"{self.name[: _LONGEST_LABEL - 1]}…"

    @property
    def leader(self) -> float | None:
        """Where a line to its label ends, if that is a line's height away."""
        if self.label is None:
            return None
        end = min(max(self.y, self.label.top), self.label.top + _LINE)
        return end if abs(end - self.y) > _LINE else None

    def places(self) -> Iterator[Box]:
        """Yield places for its label, the best first: beside it, then above or below, and then a line further off."""
        width = _LETTER * len(self.text)
        for down, gap in ((-_LINE / 2, 8), (-_LINE - 5, -4), (5, -4), (-2 * _LINE - 8, -4), (_LINE + 8, -4)):
            for left in (self.x + gap, self.x - gap - width):
                if 0 <= left <= SIDE + 12 - width:
                    yield Box(round(left, 1), round(self.y + down, 1), round(width, 1), _LINE)


def scatter(scores: Mapping[str, Keyed]) -> tuple[Scale, list[Point]]:
    """Place a point for each name. The commonest are labelled, where there is room beside them."""
    scale = Scale.of_scores(scores.values())
    commonest_first = sorted(scores.items(), key=lambda item: -item[1]["gold"])
    points = [Point(name, one, scale.x(one["recall"]), scale.y(one["precision"])) for name, one in commonest_first]
    taken = [Box(point.x - 4, point.y - 4, 8, 8) for point in points]
    for point in points[:_LABELLED]:
        point.label = next((box for box in point.places() if not any(map(box.meets, taken))), None)
        taken += [point.label] if point.label else []
    return scale, points


def commonest_labels(counts: Mapping[str, Mapping[str, int]], most: int) -> list[str]:
    """List the labels that a confusion matrix counts most often on either side, in the order of the alphabet."""
    totals = Counter({gold: sum(row.values()) for gold, row in counts.items()})
    for row in counts.values():
        totals.update(row)
    return sorted(sorted(totals, key=lambda label: (-totals[label], label))[:most])


def cells_beyond(counts: Mapping[str, Mapping[str, int]], labels: Iterable[str]) -> list[tuple[str, str, int]]:
    """List the counts that a matrix of these labels has no place for, the largest first."""
    drawn = set(labels)
    cells = [(gold, pred, count) for gold, row in counts.items() for pred, count in row.items() if count]
    return sorted((cell for cell in cells if not drawn.issuperset(cell[:2])), key=lambda cell: -cell[2])
