"""How the results of chunk-eval are shown: as tables, as a pull request's comment, and in conlleval's layout."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from seqeval_cli.chunks.counts import in_order
from seqeval_cli.commands.chunk_eval.results import ChunkEvalResult
from seqeval_cli.errors import warn
from seqeval_cli.reports import wording
from seqeval_cli.reports.sections import (
    Cell,
    Keyed,
    Report,
    Section,
    Styled,
    Verdicts,
    amount,
    counted,
    inert,
    number,
    percent,
)
from seqeval_cli.reports.wording import caveats, points, ratio, significance

if TYPE_CHECKING:
    from seqeval_cli.commands.chunk_eval import ChunkEvalRequest

_BEYOND_CONLLEVAL = (
    "missing",
    "absent",
    "replies",
    "slices",
    "top_errors",
    "calibration",
    "coverage",
    "fbeta",
    "whole",
    "intent",
)
_COUNTS, _RATIOS = ("gold", "pred", "correct"), ("precision", "recall", "f1")
_HEADERS = [*_COUNTS, "precision", "recall", "F1"]
_TYPES_ACROSS = 12  # as many as fit side by side
_FAILED = 20  # gates that show before the change
_BROKEN = 8  # chunks that are named, where --report has gathered them


def report(request: "ChunkEvalRequest", results: "Sequence[ChunkEvalResult]") -> Report:
    labels = [str(source) for source in request.predictions]
    summary = None
    if request.summary:
        from seqeval_cli.commands.chunk_eval.uncertainty import summary_of

        summary = summary_of(results)

    def text() -> str:
        unshown = [key for key in _BEYOND_CONLLEVAL if any(result.get(key) for result in results)]
        if unshown and not request.output:
            warn(f"The layout of conlleval has no place for {', '.join(unshown)}. Save the result with -o FILE.json.")
        return "".join(map(_conlleval_text, results))

    def markdown(verdicts: Verdicts) -> list[Section]:
        return _comment(results, labels, summary, verdicts)

    def page(inputs: Sequence[Keyed], verdicts: Verdicts) -> str:
        from seqeval_cli.reports.page import render_page

        return render_page(results, inputs, verdicts, summary)

    return Report(
        results,
        lambda: _sections(results, labels, summary),
        summary=summary,
        text=text,
        comment=markdown,
        page=page,
    )


def _sections(results: Sequence[Keyed], labels: Sequence[str], summary: Keyed | None) -> list[Section]:
    first = results[0]
    if len(results) == 1:
        against = [against_baseline(first), *what_changed(first)] if "baseline" in first else []
        sections = [by_type(first), *measured(first), *against, *details(first, numbered=True)]
    else:
        places = [f"{place}." for place in range(1, len(results) + 1)]
        numbered = [f"{place} {label}" for place, label in zip(places, labels, strict=True)]
        sections = [side_by_side(results, numbered), f1_by_type(results, places)]
        for result, label in zip(results, labels, strict=True):
            sections += of_prediction(
                label, [*measured(result), *what_changed(result), *details(result, numbered=True)]
            )
    if summary:
        sections.append(over_predictions(summary))
    return [*sections, Section(note=first["signature"])]


def _cells(scores: Keyed) -> list[str]:
    return [
        *(amount(scores[key]) if key in scores else "" for key in _COUNTS),
        *(ratio(scores, key) for key in _RATIOS),
        *([ratio(scores, "fbeta")] if "fbeta" in scores else []),
    ]


def _headers(result: Keyed) -> list[str]:
    """Head the columns of `_cells`. F-beta is named as F1 is: F2, or F0.5."""
    beta = wording.settings_in(result["signature"])["beta"] if "fbeta" in result else None
    return _HEADERS if beta is None else [*_HEADERS, f"F{float(beta):g}"]


def tested(baseline: Keyed) -> Styled:
    """Spell the change from the baseline, in colour only if it is significant."""
    sign = wording.direction(baseline)
    return Styled(points(baseline["delta"]), "good" if sign > 0 else "bad" if sign else "plain")


def by_type(result: Keyed) -> Section:
    totals: list[Sequence[Cell]] = [
        [Styled(cell, "bold") for cell in ["micro", *_cells(result)]],
        *([name, *_cells(result[name]), *[""] * ("fbeta" in result)] for name in ("macro", "weighted")),
    ]
    accuracy = "" if result["accuracy"] is None else f", {percent(result['accuracy'])}% of tags right"
    notes = [f"{wording.size(result)}{accuracy}.", *caveats(result)]
    if interval := result.get("interval"):
        notes.append(f"95% interval of F1: {percent(interval['low'])} to {percent(interval['high'])}.")
    rows = [[name, *_cells(scores)] for name, scores in result["types"].items()]
    return Section("", ["type", *_headers(result)], rows, totals, note=" ".join(notes))


def measured(result: Keyed) -> list[Section]:
    """Make the tables of --coverage, --intent and --whole, if any was asked for."""
    if not any(key in result for key in ("coverage", "intent", "whole")):
        return []
    from seqeval_cli.reports.measures import measure_sections

    return measure_sections(result)


def against_baseline(result: Keyed) -> Section:
    baseline = result["baseline"]
    rows = [[name, *wording.type_change(result, name)] for name in baseline["types"]]
    total: list[Cell] = ["micro", percent(baseline["f1"]), percent(result["f1"]), tested(baseline)]
    interval = f"95% interval of the change: {wording.bounds(baseline)}"
    adjusted = f", adjusted {baseline['p_adjusted']:.3g}" if "p_adjusted" in baseline else ""
    note = f"{interval}, p = {baseline['p_value']:.3g}{adjusted}: {significance(baseline)}."
    for key in ("precision", "recall"):
        note += f" {key.capitalize()}: {points(baseline[key]['delta'])} ({wording.bounds(baseline[key])})."
    if runs := baseline.get("runs"):
        note += f" The baseline is the mean of {runs} runs, whose F1 has a deviation of {percent(baseline['std'])}."
    return Section("Against the baseline", ["type", "baseline F1", "F1", "change"], rows, [total], note=note)


def what_changed(result: Keyed) -> list[Section]:
    if not (changes := result.get("baseline", {}).get("changes")):
        return []
    rows = [[name, amount(changes[key]), meaning] for key, (name, meaning) in wording.CHANGES.items()]
    return [Section("What broke, and what was fixed", ["change", "chunks", "meaning"], rows, align="lrl")]


def side_by_side(results: Sequence[Keyed], labels: Sequence[str]) -> Section:
    first, rows, notes = results[0], [], []
    for result, label in zip(results, labels, strict=True):
        row: list[Cell] = [label, *_cells(result)[3:]]
        if interval := result.get("interval"):
            row.append(f"{percent(interval['low'])}–{percent(interval['high'])}")
        if baseline := result.get("baseline"):
            row += [tested(baseline), f"{baseline['p_value']:.2g}"]
            row += [amount(baseline["changes"][key]) for key in ("broken", "fixed") if baseline.get("changes")]
        rows.append(row)
        notes += [f"{label}: {caveat}" for caveat in caveats(result)]
    headers = ["prediction", *_headers(first)[3:], "95% interval", "change", "p", "broken", "fixed"][: len(rows[0])]
    return Section(
        "", headers, rows, note=" ".join([f"{wording.size(first)}, {counted(first['gold'], 'gold chunk')}.", *notes])
    )


def f1_by_type(results: Sequence[Keyed], heads: Sequence[str]) -> Section:
    rows = [
        [name, *(ratio(one["types"][name], "f1") if name in one["types"] else "-" for one in results)]
        for name in in_order(name for result in results for name in result["types"])
    ]
    return Section("F1 by type", ["type", *heads], rows, [["macro", *(percent(one["macro"]["f1"]) for one in results)]])


def types_across(section: Section) -> Section:
    """Turn a table with a row for each type so that the types head its columns, if they fit."""
    if len(section.rows) > _TYPES_ACROSS:
        return section
    heads, *rows = zip(section.headers, *section.totals, *section.rows, strict=True)
    return replace(section, headers=["", *heads[1:]], rows=rows, totals=())


def details(result: Keyed, *, numbered: bool) -> list[Section]:
    """Make the tables that further options add. If `numbered`, numbers stand for names too long to head columns."""
    sections = []
    if "groups" in result:
        sections += _by_group(result)
    for key, slices in result.get("slices", {}).items():
        title, head, note = wording.of_slices(result, key)
        sections.append(
            Section(title, [head, *_headers(result)], [[name, *_cells(slices[name])] for name in slices], note=note)
        )
    if "errors" in result:
        kinds = [[kind, amount(count), wording.MEANINGS[kind]] for kind, count in result["errors"].items()]
        sections.append(Section("Mistakes", ["kind", "chunks", "meaning"], kinds, align="lrl"))
    if "confusion" in result:
        sections.append(_confusion(result["confusion"], numbered))
    if "top_errors" in result:
        rows = [[one["text"] or "-", one["type"], one["kind"], amount(one["count"])] for one in result["top_errors"]]
        note = "" if rows else "There are none."
        sections.append(Section("Commonest mistakes", ["text", "type", "kind", "count"], rows, align="lll", note=note))
    if "calibration" in result:
        calibration, heads = result["calibration"], ["score, %", "chunks", "mean score", "precision"]
        sections.append(
            Section("Calibration", heads, wording.bin_cells(calibration), note=wording.calibration_note(calibration))
        )
    return sections


def _by_group(result: Keyed) -> list[Section]:
    from seqeval_cli.reports.measures import group_measures

    groups, note = wording.groups_shown(result["groups"])
    rows = [[name, number(one["sequences"]), *_cells(one), *wording.group_change(one)] for name, one in groups.items()]
    compared = any("baseline" in group for group in groups.values())
    headers = ["group", "sequences", *_headers(result), *["baseline F1", "change"] * compared]
    return [Section("By group", headers, rows, note=note), *group_measures(groups)]


def _confusion(confusion: Mapping[str, Mapping[str, int]], numbered: bool) -> Section:
    labels = wording.most_confused(confusion, _TYPES_ACROSS)
    numbered = numbered and sum(map(len, labels)) > 40

    def cell(gold: str, pred: str) -> Styled:
        count = confusion[gold].get(pred, 0)
        return Styled(amount(count), "good" if gold == pred else "plain") if count else Styled("-", "dim")

    heads = [str(place) if numbered else label for place, label in enumerate(labels[:-1], 1)] + labels[-1:]
    rows: list[Sequence[Cell]] = [
        [gold if head == gold else f"{head}. {gold}", *(cell(gold, pred) for pred in labels)]
        for head, gold in zip(heads, labels, strict=True)
    ]
    rarer = len(confusion) - len(labels)
    note = "Chunks with equal boundaries; O is no such chunk." + f" {rarer:,} rarer types are left out." * bool(rarer)
    return Section("Confusion", ["gold / pred", *heads], rows, note=note)


def over_predictions(summary: Keyed) -> Section:
    spreads = {key: summary[key] for key in (*_RATIOS, "accuracy")}
    rows = [[key, percent(one["mean"]), percent(one["std"])] for key, one in spreads.items() if one["mean"] is not None]
    return Section(f"Over {counted(summary['n'], 'prediction')}", ["", "mean", "deviation"], rows)


def of_prediction(label: str, sections: Sequence[Section]) -> list[Section]:
    return [replace(section, title=f"{label}: {section.title}") for section in sections]


def _comment(
    results: Sequence[ChunkEvalResult],
    labels: Sequence[str],
    summary: Keyed | None,
    verdicts: Verdicts,
) -> list[Section]:
    """Order the Markdown as a pull request's comment: the verdict, the group that fell most, the change, what broke."""
    from seqeval_cli.reports.gates import gate_section, tally_of

    every = [verdict for own in verdicts for verdict in own]
    headline = _headline(results[0]) if len(results) == 1 else counted(len(results), "prediction")
    failed = gate_section([[verdict for verdict in own if not verdict.passed] for own in verdicts], labels, _FAILED)
    verdict = Section(f"{tally_of(every)}. {headline}" if every else headline)
    falls = [(label, wording.greatest_fall(result)) for label, result in zip(labels, results, strict=True)]
    leads = [Section(note=f"{label}: " * (len(labels) > 1) + fall) for label, fall in falls if fall]
    shown, folded = _of_one(results[0]) if len(results) == 1 else _of_several(results, labels)
    if summary:
        shown.append(over_predictions(summary))
    if len(failed.rows) < len(every):
        folded.append(replace(gate_section(verdicts, labels), title="All gates"))
    signature = results[0]["signature"]
    closing = Section(note=f"{wording.scoring(signature)} Settings: {signature}")
    return [
        verdict,
        *leads,
        replace(failed, title=""),
        *shown,
        *(replace(section, folded=True) for section in folded),
        closing,
    ]


def _headline(result: Keyed) -> str:
    if not (baseline := result.get("baseline")):
        return f"F1 {percent(result['f1'])}"
    return f"F1 {percent(result['f1'])} ({points(baseline['delta'])}, {significance(baseline)})"


def _of_one(result: ChunkEvalResult) -> tuple[list[Section], list[Section]]:
    """Return the sections that show at once, and those that are folded."""
    types, further = by_type(result), details(result, numbered=False)
    if "baseline" not in result:
        return [types, *measured(result)], further
    change = types_across(against_baseline(result))
    shown = [replace(change, note=" ".join([change.note, *caveats(result)])), *measured(result), *what_changed(result)]
    if result.examples and (broken := result.examples.first_with("broken", _BROKEN)):
        rows = [
            [number(at), text or "-", label.gold or "", label.kind, label.pred or "-"] for at, text, label in broken
        ]
        note = "The page lists the rest." if len(rows) < result["baseline"]["changes"]["broken"] else ""
        shown.append(Section("", ["sequence", "broken chunk", "type", "mistake", "predicted"], rows, (), "rllll", note))
    return shown, [replace(types, title="By type"), *further]


def _of_several(results: Sequence[Keyed], labels: Sequence[str]) -> tuple[list[Section], list[Section]]:
    folded = []
    for result, label in zip(results, labels, strict=True):
        folded += of_prediction(label, [*measured(result), *what_changed(result), *details(result, numbered=False)])
    return [side_by_side(results, labels), types_across(f1_by_type(results, labels))], folded


def _conlleval_text(result: Keyed) -> str:
    """Lay a result out as the Perl script conlleval does. A dash stands for the tokens or accuracy that spans lack."""
    tokens, accuracy = result["tokens"], result["accuracy"]
    found = f"found: {result['pred']} phrases; correct: {result['correct']}."
    lines = [f"processed {'-' if tokens is None else tokens} tokens with {result['gold']} phrases; {found}"]
    if accuracy is None:
        lines.append(f"accuracy: {'-':>6}%; {_ratios(result)}")
    elif tokens:
        lines.append(f"accuracy: {100 * round(accuracy * tokens) / tokens:6.2f}%; {_ratios(result)}")
    for name, scores in sorted(result["types"].items()):
        padding = " " * (17 - len(name.encode()))  # Perl counts bytes
        lines.append(f"{padding}{inert(name)}: {_ratios(scores)}  {scores['pred']}")
    return "".join(line + "\n" for line in lines)


def _ratios(scores: Keyed) -> str:
    # In the script's own order of operations, so that halves round as they do there.
    precision, recall = (100 * scores["correct"] / scores[side] if scores[side] else 0 for side in ("pred", "gold"))
    f1 = 2 * precision * recall / (precision + recall) if precision + recall else 0
    return f"precision: {precision:6.2f}%; recall: {recall:6.2f}%; FB1: {f1:6.2f}"
