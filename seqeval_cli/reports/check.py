"""Show the result of check: the verdict, a line for each set with the failed ones first, and then the causes."""

from collections.abc import Sequence
from dataclasses import replace

from seqeval_cli.commands.check import CheckRequest, CheckResult, SetResult
from seqeval_cli.reports import chunk_eval, wording
from seqeval_cli.reports.gates import gate_section, sentence_of
from seqeval_cli.reports.sections import Cell, Keyed, Report, Section, Styled, Verdicts, counted, percent

_NAMED = 5  # failed sets in the headline
_FAILED = 5  # gates that are spelled out for one set


def report(request: CheckRequest, result: CheckResult) -> Report:
    def page(inputs: Sequence[Keyed], verdicts: Verdicts) -> str:
        from seqeval_cli.reports.page import ShownSet, render_release

        shown = [ShownSet(name, one, one.gates, one.by_run, one.inputs) for name, one in result.ranked.items()]
        return render_release(headline(result), shown)

    return Report([result], lambda: _sections(result), comment=lambda _: _comment(result), page=page)


def headline(result: CheckResult) -> str:
    """Say in one sentence whether the release passed, and which sets failed."""
    total, failed = len(result.sets), [name for name, one in result.ranked.items() if not one.passed]
    if failed:
        names = ", ".join(failed[:_NAMED]) + f" and {len(failed) - _NAMED:,} more" * (len(failed) > _NAMED)
        return f"The release failed on {len(failed):,} of {counted(total, 'set')}: {names}"
    if not any(one.gates for one in result.sets.values()):
        return f"The release passed, but no set has a gate ({counted(total, 'set')})"
    return "The release passed on " + ("its one set" if total == 1 else f"all {total:,} sets")


def _sections(result: CheckResult) -> list[Section]:
    """Make the terminal's tables, which go into detail only for the sets that failed."""
    sections = [_overview(result), *_failures(result)]
    for name, one in result.ranked.items():
        if not one.passed:
            sections += chunk_eval.of_prediction(name, _details(one, numbered=True))
    return sections


def _comment(result: CheckResult) -> list[Section]:
    """Make a pull request's comment, in which each set's details are folded."""
    sections = [_overview(result), *_failures(result)]
    for name, one in result.ranked.items():
        gates = [gate_section([one.gates], [name])] if one.gates else []
        settings = Section(note=f"{wording.scoring(one.signature)} Settings: {one.signature}")
        title = f"{name}: {_verdict(one).text}"
        sections.append(Section(title, folded=True, parts=[*_details(one, numbered=False), *gates, settings]))
    return sections


def _overview(result: CheckResult) -> Section:
    """Make the table with a line for each set, without the columns that none of them fills."""
    sets = result.ranked
    several = any(one.runs > 1 for one in sets.values())
    rows = [_line(name, one, several) for name, one in sets.items()]
    heads = ["set", "verdict", "runs", "F1", "deviation", "baseline F1", "change", "95% interval", "adjusted p"]
    filled = [at for at in range(len(heads)) if any(row[at] != "-" for row in rows)]
    notes = [f"{name}: {caveat}" for name, one in sets.items() for caveat in wording.caveats(one)]
    kept = [[row[at] for at in filled] for row in rows]
    return Section(headline(result), [heads[at] for at in filled], kept, align="ll", note=" ".join(notes))


def _line(name: str, one: SetResult, with_runs: bool) -> list[Cell]:
    line: list[Cell] = [name, _verdict(one), str(one.runs) if with_runs else "-", percent(one.f1), percent(one.std)]
    if not (baseline := one.baseline):
        return [*line, "-", "-", "-", "-"]
    p_value = "-" if baseline.p_adjusted is None else f"{baseline.p_adjusted:.2g}"
    return [*line, percent(baseline.f1), chunk_eval.tested(baseline), wording.bounds(baseline), p_value]


def _verdict(one: SetResult) -> Styled:
    if not one.gates:
        return Styled("no gates", "dim")
    return Styled("passed", "good") if one.passed else Styled("FAILED", "bad")


def _failures(result: CheckResult) -> list[Section]:
    """Say in words why each set failed, and where it fell most."""
    rows = []
    for name, one in result.ranked.items():
        failed = [gate for gate in one.gates if not gate.passed]
        said = [sentence_of(gate) for gate in failed[:_FAILED]]
        if failed[_FAILED:]:
            said.append(f"{counted(len(failed) - _FAILED, 'more gate')} failed.")
        if failed and (fall := wording.greatest_fall(one)):
            said.append(fall)
        rows += [[name, sentence] for sentence in said]
    return [Section("", ["set", "what failed"], rows, align="ll")] if rows else []


def _details(one: SetResult, *, numbered: bool) -> list[Section]:
    against = [chunk_eval.against_baseline(one), *chunk_eval.what_changed(one)] if one.baseline else []
    sections = [replace(chunk_eval.by_type(one), title="By type"), *chunk_eval.measured(one), *against]
    if one.runs > 1:
        rows = [
            [label, *(percent(run[key]) for key in ("precision", "recall", "f1"))] for label, run in one.by_run.items()
        ]
        note = "The other tables give the mean of these."
        sections.append(Section("Runs", ["run", "precision", "recall", "F1"], rows, note=note))
    return [*sections, *chunk_eval.details(one, numbered=numbered)]
