"""How the verdicts of gates are worded."""

from collections.abc import Iterable, Sequence

from seqeval_cli.commands.gates import Verdict
from seqeval_cli.reports.sections import Cell, Section, Styled, number, percent
from seqeval_cli.reports.wording import bounds, points

_MOST_SHOWN = 100  # a * may give a gate for each of thousands of groups


def name_of(verdict: Verdict) -> str:
    return "F1 against the baseline" if verdict.change else verdict.key


def value_of(verdict: Verdict) -> str:
    """Write the figure as its table shows it."""
    if verdict.change:
        return f"{points(verdict.change['delta'])} ({bounds(verdict.change)})"
    return f"{percent(verdict.value)}%" if verdict.in_percent and verdict.value is not None else number(verdict.value)


def demand_of(verdict: Verdict) -> str:
    """Write the bound, with its sign."""
    if verdict.change:
        return "not significantly worse"
    bound = f"{100 * verdict.bound:.12g}%" if verdict.in_percent else f"{verdict.bound:.15g}"
    return f"{'>=' if verdict.is_floor else '<='} {bound}"


def outcome_of(verdict: Verdict) -> str:
    """Say whether the gate passed, and by how much."""
    word = "passed" if verdict.passed else "FAILED"
    if verdict.change:
        return word
    if verdict.value is None:
        return f"{word}, no value"
    margin = abs(verdict.value - verdict.bound)
    if verdict.in_percent:  # a narrow miss must not read as 0.00
        return f"{word}, by {number(100 * margin, 1) if 0 < margin < 1e-4 else percent(margin)} points"
    return f"{word}, by {number(int(margin) if margin % 1 == 0 and margin < 1e15 else margin, 3)}"


def sentence_of(verdict: Verdict) -> str:
    """Say in a sentence what a gate found, and what it asks."""
    if not (change := verdict.change):
        demand = demand_of(verdict).replace(">=", "at least").replace("<=", "at most")
        value = "has no value" if verdict.value is None else f"is {value_of(verdict)}"
        if not verdict.passed and value_of(verdict).rstrip("%") == percent(verdict.bound):  # a narrow miss
            value = f"is {100 * (verdict.value or 0):.8g}%"
        return f"{verdict.key} {value}, and must be {demand}."
    delta, adjusted = change["delta"], change.get("p_adjusted") if verdict.key.endswith("p_adjusted") else None
    moved = f"{'fell' if delta < 0 else 'rose'} by {percent(abs(delta))} points" if delta else "did not change"
    evidence = f"95% interval {bounds(change)}" + ("" if adjusted is None else f", adjusted p = {adjusted:.2g}")
    return f"F1 {moved} ({evidence}): {'not ' * verdict.passed}significantly worse than the baseline."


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
        [label, name_of(one), value_of(one), demand_of(one), Styled(outcome_of(one), "good" if one.passed else "bad")]
        for label, one in every
    ]
    if len(labels) == 1:
        note = " ".join([*(sentence_of(one) for _, one in every if one.change and not one.passed), note]).strip()
    skip = int(len(labels) == 1)
    headers = ["result", "gate", "value", "bound", "verdict"]
    return Section("Gates", headers[skip:], [row[skip:] for row in rows], align="llrrl"[skip:], note=note)
