"""How the verdicts of gates are worded."""

from collections.abc import Iterable, Sequence

from seqeval_cli.commands.gates import Verdict
from seqeval_cli.reports.sections import Cell, Section, Styled, number, percent

_MOST_SHOWN = 100  # a * may give a gate for each of thousands of groups


def value_of(verdict: Verdict) -> str:
    """Write the figure as its table shows it."""
    return f"{percent(verdict.value)}%" if verdict.in_percent and verdict.value is not None else number(verdict.value)


def demand_of(verdict: Verdict) -> str:
    """Write the bound, with its sign."""
    bound = f"{100 * verdict.bound:.12g}%" if verdict.in_percent else f"{verdict.bound:.15g}"
    return f"{'>=' if verdict.is_floor else '<='} {bound}"


def outcome_of(verdict: Verdict) -> str:
    """Say whether the gate passed, and by how much."""
    word = "passed" if verdict.passed else "FAILED"
    if verdict.value is None:
        return f"{word}, no value"
    margin = abs(verdict.value - verdict.bound)
    if verdict.in_percent:  # a narrow miss must not read as 0.00
        return f"{word}, by {number(100 * margin, 1) if 0 < margin < 1e-4 else percent(margin)} points"
    return f"{word}, by {number(int(margin) if margin % 1 == 0 and margin < 1e15 else margin, 3)}"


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
        [label, one.key, value_of(one), demand_of(one), Styled(outcome_of(one), "good" if one.passed else "bad")]
        for label, one in every
    ]
    skip = int(len(labels) == 1)
    headers = ["result", "gate", "value", "bound", "verdict"]
    return Section("Gates", headers[skip:], [row[skip:] for row in rows], align="llrrl"[skip:], note=note)
