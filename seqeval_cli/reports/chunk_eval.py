"""The tables of chunk-eval, and the Perl script's layout."""

from collections.abc import Mapping, Sequence
from typing import Any

from seqeval_cli.chunks.mistakes import NO_CHUNK
from seqeval_cli.commands.chunk_eval import ChunkEvalRequest
from seqeval_cli.commands.chunk_eval.results import Baseline, ChunkEvalResult, summary_of
from seqeval_cli.reports.sections import Cell, Report, Section, Styled, counted, inert, number, percent
from seqeval_cli.reports.wording import MEANINGS, most_confused, points, significance

_COUNTS, _RATIOS = ("gold", "pred", "correct"), ("precision", "recall", "f1")
_HEADERS = [*_COUNTS, "precision", "recall", "F1"]
_CONFUSED_TYPES = 12


def report(request: ChunkEvalRequest, results: Sequence[ChunkEvalResult]) -> Report:
    labels = [str(source) for source in request.predictions]
    summary = summary_of(results) if request.summary else None

    def page(inputs: Sequence[Mapping[str, Any]], verdicts: Sequence[Any]) -> str:
        from seqeval_cli.reports.page import render_page

        return render_page(results, inputs, verdicts, summary)

    return Report(
        results,
        lambda: _sections(results, labels, summary),
        role="pred",
        labels=labels,
        summary=summary,
        text=lambda: "".join(map(conlleval_text, results)),
        page=page,
    )


def _sections(
    results: Sequence[ChunkEvalResult], labels: Sequence[str], summary: Mapping[str, Any] | None
) -> list[Section]:
    several = len(results) > 1
    sections = [_side_by_side(results, labels), _f1_by_type(results)] if several else [_by_type(results[0])]
    for result, label in zip(results, labels, strict=True):
        lead = f"{label}: " if several else ""
        if result.baseline and not several:
            sections.append(_against(result, result.baseline))
        if result.groups is not None:
            rows = [[name, number(one.sequences), *_cells(one)] for name, one in result.groups.items()]
            sections.append(Section(f"{lead}By group", ["group", "sequences", *_HEADERS], rows))
        if result.errors is not None and result.confusion is not None:
            kinds = [[kind, number(count), MEANINGS[kind]] for kind, count in result.errors.items()]
            sections += [Section(f"{lead}Mistakes", rows=kinds, align="lrl"), _confusion(result.confusion, lead)]
    if summary:
        rows = [[key, percent(summary[key].mean), percent(summary[key].std)] for key in (*_RATIOS, "accuracy")]
        sections.append(Section(f"Over {counted(summary['n'], 'prediction')}", ["", "mean", "deviation"], rows))
    return [*sections, Section(note=results[0].signature)]


def _size(result: ChunkEvalResult) -> str:
    return f"{counted(result.sequences, 'sequence')}, {counted(result.tokens, 'token')}"


def _cells(scores: Mapping[str, Any]) -> list[str]:
    counts = [f"{scores[key]:,}" if key in scores else "" for key in _COUNTS]
    return [*counts, *(percent(scores[key]) for key in _RATIOS)]


def _change(delta: float) -> Styled:
    return Styled(points(delta), "good" if delta > 0 else "bad" if delta < 0 else "plain")


def _by_type(result: ChunkEvalResult) -> Section:
    totals: list[Sequence[Cell]] = [
        [Styled(cell, "bold") for cell in ["micro", *_cells(result)]],
        ["macro", *_cells(result.macro)],
        ["weighted", *_cells(result.weighted)],
    ]
    notes = [f"{_size(result)}, {percent(result.accuracy)}% of tags right."]
    if result.dropped:
        notes.append(f"Ill-formed chunks dropped: {result.dropped.gold:,} gold, {result.dropped.pred:,} predicted.")
    if result.interval:
        notes.append(f"95% interval of F1: {percent(result.interval.low)} to {percent(result.interval.high)}.")
    rows = [[name, *_cells(scores)] for name, scores in result.types.items()]
    return Section("", ["type", *_HEADERS], rows, totals, note=" ".join(notes))


def _against(result: ChunkEvalResult, baseline: Baseline) -> Section:
    rows: list[Sequence[Cell]] = [
        [name, percent(one.f1), percent(one.f1 + one.delta), _change(one.delta)] for name, one in baseline.types.items()
    ]
    total: list[Cell] = ["micro", percent(baseline.f1), percent(result.f1), _change(baseline.delta)]
    interval = f"95% interval of the change: {points(baseline.low)} to {points(baseline.high)}"
    note = f"{interval}, p = {baseline.p_value:.3g}: {significance(baseline)}."
    return Section("Against the baseline", ["type", "baseline F1", "F1", "change"], rows, [total], note=note)


def _side_by_side(results: Sequence[ChunkEvalResult], labels: Sequence[str]) -> Section:
    first, rows = results[0], []
    for place, (result, label) in enumerate(zip(results, labels, strict=True), 1):
        row: list[Cell] = [f"{place}. {label}", *_cells(result)[3:]]
        if result.interval:
            row.append(f"{percent(result.interval.low)}–{percent(result.interval.high)}")
        if result.baseline:
            row += [_change(result.baseline.delta), f"{result.baseline.p_value:.2g}"]
        rows.append(row)
    headers = ["prediction", *_HEADERS[3:], *["95% interval"] * bool(first.interval)]
    note = f"{_size(first)}, {counted(first.gold, 'gold chunk')}."
    return Section("", headers + ["change", "p"] * bool(first.baseline), rows, note=note)


def _f1_by_type(results: Sequence[ChunkEvalResult]) -> Section:
    names = dict.fromkeys(name for result in results for name in result.types)
    rows = [[name, *(percent(one.types[name].f1 if name in one.types else None) for one in results)] for name in names]
    macro = ["macro", *(percent(result.macro.f1) for result in results)]
    return Section("F1 by type", ["type", *(f"{place}." for place in range(1, len(results) + 1))], rows, [macro])


def _confusion(confusion: Mapping[str, Mapping[str, int]], lead: str) -> Section:
    labels = most_confused(confusion, _CONFUSED_TYPES)
    numbered = sum(map(len, labels)) > 40  # names would not fit above their columns

    def cell(gold: str, pred: str) -> Styled:
        count = confusion[gold].get(pred, 0)
        return Styled(number(count), "good" if gold == pred else "plain") if count else Styled("-", "dim")

    heads = [str(place) if numbered and label != NO_CHUNK else label for place, label in enumerate(labels, 1)]
    rows: list[Sequence[Cell]] = [
        [gold if head == gold else f"{head}. {gold}", *(cell(gold, pred) for pred in labels)]
        for head, gold in zip(heads, labels, strict=True)
    ]
    rarer = len(confusion) - len(labels)
    note = "Chunks with equal boundaries; O is no such chunk." + f" {rarer:,} rarer types are left out." * bool(rarer)
    return Section(f"{lead}Confusion", ["gold / pred", *heads], rows, note=note)


def conlleval_text(result: ChunkEvalResult) -> str:
    def ratios(scores: Mapping[str, Any]) -> str:
        # In the script's own order of operations, so that halves round as they do there.
        precision, recall = (100 * scores["correct"] / scores[side] if scores[side] else 0 for side in ("pred", "gold"))
        f1 = 2 * precision * recall / (precision + recall) if precision + recall else 0
        return f"precision: {precision:6.2f}%; recall: {recall:6.2f}%; FB1: {f1:6.2f}"

    found = f"found: {result.pred} phrases; correct: {result.correct}."
    lines = [f"processed {result.tokens} tokens with {result.gold} phrases; {found}"]
    if result.tokens:
        right = round(result.accuracy * result.tokens)
        lines.append(f"accuracy: {100 * right / result.tokens:6.2f}%; {ratios(result)}")
    for name, scores in sorted(result.types.items()):
        padding = " " * (17 - len(name.encode()))  # Perl counts bytes
        lines.append(f"{padding}{inert(name)}: {ratios(scores)}  {scores.pred}")
    return "".join(line + "\n" for line in lines)
