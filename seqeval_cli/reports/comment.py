"""chunk-eval's Markdown, in the order of a pull request's comment: the verdict, the change, and what broke."""

from collections.abc import Sequence
from dataclasses import replace

from seqeval_cli.commands.chunk_eval.results import ChunkEvalResult
from seqeval_cli.reports import chunk_tables as tables
from seqeval_cli.reports.chunk_tables import Keyed
from seqeval_cli.reports.gates import Verdict, gate_section, tally_of
from seqeval_cli.reports.sections import Section, counted, number, percent
from seqeval_cli.reports.wording import caveats, points, scoring, significance

_FAILED = 20  # gates that show before the change
_BROKEN = 8  # chunks that are named, where --report has gathered them


def comment(
    results: Sequence[ChunkEvalResult],
    labels: Sequence[str],
    summary: Keyed | None,
    verdicts: Sequence[Sequence[Verdict]],
) -> list[Section]:
    every = [verdict for own in verdicts for verdict in own]
    headline = _headline(results[0]) if len(results) == 1 else counted(len(results), "prediction")
    failed = gate_section([[verdict for verdict in own if not verdict.passed] for own in verdicts], labels, _FAILED)
    verdict = replace(failed, title=f"{tally_of(every)}. {headline}" if every else headline)
    shown, folded = _of_one(results[0]) if len(results) == 1 else _of_several(results, labels)
    if summary:
        shown.append(tables.over_predictions(summary))
    if len(failed.rows) < len(every):
        folded.append(replace(gate_section(verdicts, labels), title="All gates"))
    signature = results[0]["signature"]
    closing = Section(note=f"{scoring(signature)} Settings: {signature}")
    return [verdict, *shown, *(replace(section, folded=True) for section in folded), closing]


def _headline(result: Keyed) -> str:
    if not (baseline := result.get("baseline")):
        return f"F1 {percent(result['f1'])}"
    return f"F1 {percent(result['f1'])} ({points(baseline['delta'])}, {significance(baseline)})"


def _of_one(result: ChunkEvalResult) -> tuple[list[Section], list[Section]]:
    """The sections that show at once, and those that are folded."""
    by_type, details = tables.by_type(result), tables.details(result, numbered=False)
    if "baseline" not in result:
        return [by_type], details
    change = tables.types_across(tables.against_baseline(result))
    shown = [replace(change, note=" ".join([change.note, *caveats(result)])), *tables.what_changed(result)]
    if result.examples and (broken := result.examples.first_with("broken", _BROKEN)):
        rows = [
            [number(at), text or "-", label.gold or "", label.kind, label.pred or "-"] for at, text, label in broken
        ]
        note = "The page lists the rest." if len(rows) < result["baseline"]["changes"]["broken"] else ""
        shown.append(Section("", ["sequence", "broken chunk", "type", "mistake", "predicted"], rows, (), "rllll", note))
    return shown, [replace(by_type, title="By type"), *details]


def _of_several(results: Sequence[Keyed], labels: Sequence[str]) -> tuple[list[Section], list[Section]]:
    folded = []
    for result, label in zip(results, labels, strict=True):
        folded += tables.of_prediction(label, [*tables.what_changed(result), *tables.details(result, numbered=False)])
    return [tables.side_by_side(results, labels), tables.types_across(tables.f1_by_type(results, labels))], folded
