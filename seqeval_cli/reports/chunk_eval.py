"""How the results of chunk-eval are shown, in each format."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from seqeval_cli.errors import warn
from seqeval_cli.reports import chunk_tables as tables
from seqeval_cli.reports.chunk_tables import Keyed
from seqeval_cli.reports.sections import Report, Section

if TYPE_CHECKING:
    from seqeval_cli.commands.chunk_eval import ChunkEvalRequest
    from seqeval_cli.commands.chunk_eval.results import ChunkEvalResult
    from seqeval_cli.reports.gates import Verdict

_BEYOND_CONLLEVAL = ("missing", "absent", "slices", "top_errors", "calibration")


def report(request: "ChunkEvalRequest", results: "Sequence[ChunkEvalResult]") -> Report:
    from seqeval_cli.commands.chunk_eval.results import summary_of

    labels = [str(source) for source in request.predictions]
    summary = summary_of(results) if request.summary else None

    def text() -> str:
        from seqeval_cli.reports.conlleval import conlleval_text

        unshown = [key for key in _BEYOND_CONLLEVAL if any(result.get(key) for result in results)]
        if unshown and not request.output:
            warn(f"The layout of conlleval has no place for {', '.join(unshown)}. Save the result with -o FILE.json.")
        return "".join(map(conlleval_text, results))

    def markdown(verdicts: "Sequence[Sequence[Verdict]]") -> list[Section]:
        from seqeval_cli.reports.comment import comment

        return comment(results, labels, summary, verdicts)

    def page(inputs: Sequence[Keyed], verdicts: "Sequence[Sequence[Verdict]]") -> str:
        from seqeval_cli.reports.page import render_page

        return render_page(results, inputs, verdicts, summary)

    return Report(
        results,
        lambda: _sections(results, labels, summary),
        role="pred",
        labels=labels,
        summary=summary,
        text=text,
        comment=markdown,
        page=page,
    )


def _sections(results: Sequence[Keyed], labels: Sequence[str], summary: Keyed | None) -> list[Section]:
    first = results[0]
    if len(results) == 1:
        against = [tables.against_baseline(first), *tables.what_changed(first)] if "baseline" in first else []
        sections = [tables.by_type(first), *against, *tables.details(first, numbered=True)]
    else:
        places = [f"{place}." for place in range(1, len(results) + 1)]
        numbered = [f"{place} {label}" for place, label in zip(places, labels, strict=True)]
        sections = [tables.side_by_side(results, numbered), tables.f1_by_type(results, places)]
        for result, label in zip(results, labels, strict=True):
            sections += tables.of_prediction(
                label, [*tables.what_changed(result), *tables.details(result, numbered=True)]
            )
    if summary:
        sections.append(tables.over_predictions(summary))
    return [*sections, Section(note=first["signature"])]
