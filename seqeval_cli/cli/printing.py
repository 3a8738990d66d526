"""Evaluate a command, then draw its outcome: on stdout, and in the files that were asked for."""

import sys
from collections.abc import Iterable, Mapping

from seqeval_cli.cli.streams import to_stdout
from seqeval_cli.errors import option, warn
from seqeval_cli.evaluation import Evaluation, Outcome
from seqeval_cli.options import COMMANDS
from seqeval_cli.options.common import FORMATS
from seqeval_cli.records import headed, json_parts
from seqeval_cli.reports.sections import Report, message, paged_text


def evaluate_and_print(command: str, given: Mapping[str, object]) -> bool:
    """Return True if the result and all its gates passed. After an error, stdout is empty and no output is replaced."""
    with Evaluation() as evaluation:
        evaluation.prepare(command, given)
        outcome, format = _run(evaluation), evaluation.request.printed_format
        report = COMMANDS[command].load("report")(outcome.request, outcome.found)
        result_file, page_file = map(evaluation.report_files.get, ("result", "page"))
        if report.summary and format not in FORMATS and not result_file:
            warn(f"The layout of {format} has no place for {option('summary')}. Save it with -o FILE.json.")
        text = _rendered(format, evaluation, outcome, report)
        if _is_paged(outcome) or "groups" in outcome.results[0]:
            from seqeval_cli.files.outputs.targets import spooled_text

            text = evaluation.enter_context(spooled_text(text))
        else:
            text = list(text)
        if result_file:
            saved_format = "json" if result_file.target.extension == ".json" else "markdown"
            for part in _rendered(saved_format, evaluation, outcome, report):
                result_file.write(part.encode())
        if page_file:
            page_file.write(report.page(outcome.inputs, outcome.verdicts).encode())
        evaluation.commit()
        to_stdout(evaluation.stdout.blocks() if evaluation.stdout else text)
        if evaluation.stdout and not (evaluation.stdout is result_file and format in ("json", "markdown")):
            sys.stderr.writelines(text)  # so that the two do not mix
    if format not in FORMATS and outcome.failures:  # a borrowed layout has no place for them
        from seqeval_cli.reports.gates import demand_of, outcome_of, sentence_of

        for verdict in outcome.failures:
            formula = f"{verdict.key} {demand_of(verdict)}: {outcome_of(verdict)}"
            sys.stderr.write(message("gate", sentence_of(verdict) if verdict.change else formula))
    return outcome.passed


def _run(evaluation: Evaluation) -> Outcome:
    """Run it, with a progress bar on a terminal."""
    if not sys.stderr.isatty():
        return evaluation.run()
    from seqeval_cli.reports.terminal import ProgressBar

    bar = ProgressBar()
    try:
        return evaluation.run(bar)
    finally:
        bar.close()


def _is_paged(outcome: Outcome) -> bool:
    """Return True if there is a row for each sequence, so that the text may not fit in memory."""
    return "rows" in outcome.results[0]


def _rendered(format: str, evaluation: Evaluation, outcome: Outcome, report: Report) -> Iterable[str]:
    request = outcome.request
    if format == "json":
        lines = outcome.records()
        if report.summary:
            summary = {"summary": report.summary}
            lines.append(headed(request.command, request.resources.device, evaluation.inputs, summary))
        return (part for line in lines for part in json_parts(line))
    if report.text and format not in FORMATS:
        return [report.text()]
    if format == "markdown":
        from seqeval_cli.reports.markdown import render
    else:
        from seqeval_cli.reports.terminal import render
    if format == "markdown" and report.comment:
        return [render(report.comment(outcome.verdicts))]
    sections = list(report.sections())
    if any(outcome.verdicts):
        from seqeval_cli.reports.gates import gate_section

        sections.append(gate_section(outcome.verdicts, request.labels))
    return paged_text(sections, render, one_header=format == "markdown") if _is_paged(outcome) else [render(sections)]
