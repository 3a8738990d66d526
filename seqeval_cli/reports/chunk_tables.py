"""The tables of chunk-eval, each from a result's JSON keys. The terminal and the Markdown put them in order."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

from seqeval_cli.chunks.diagnosis.mistakes import NO_CHUNK
from seqeval_cli.chunks.scores import in_order
from seqeval_cli.reports.sections import Cell, Section, Styled, counted, number, percent
from seqeval_cli.reports.wording import (
    CHANGES,
    MEANINGS,
    bin_cells,
    calibration_note,
    caveats,
    direction,
    group_change,
    groups_shown,
    most_confused,
    of_slices,
    points,
    ratio,
    significance,
    size,
    type_change,
)

Keyed: TypeAlias = Mapping[str, Any]  # a result, or a part of one

_COUNTS, _RATIOS = ("gold", "pred", "correct"), ("precision", "recall", "f1")
_HEADERS = [*_COUNTS, "precision", "recall", "F1"]
_TYPES_ACROSS = 12  # as many as fit side by side


def _cells(scores: Keyed) -> list[str]:
    return [*(f"{scores[key]:,}" if key in scores else "" for key in _COUNTS), *(ratio(scores, key) for key in _RATIOS)]


def _tested(baseline: Keyed) -> Styled:
    """Only a significant change has a colour."""
    sign = direction(baseline)
    return Styled(points(baseline["delta"]), "good" if sign > 0 else "bad" if sign else "plain")


def by_type(result: Keyed) -> Section:
    totals: list[Sequence[Cell]] = [
        [Styled(cell, "bold") for cell in ["micro", *_cells(result)]],
        ["macro", *_cells(result["macro"])],
        ["weighted", *_cells(result["weighted"])],
    ]
    accuracy = "" if result["accuracy"] is None else f", {percent(result['accuracy'])}% of tags right"
    notes = [f"{size(result)}{accuracy}.", *caveats(result)]
    if interval := result.get("interval"):
        notes.append(f"95% interval of F1: {percent(interval['low'])} to {percent(interval['high'])}.")
    rows = [[name, *_cells(scores)] for name, scores in result["types"].items()]
    return Section("", ["type", *_HEADERS], rows, totals, note=" ".join(notes))


def against_baseline(result: Keyed) -> Section:
    baseline = result["baseline"]
    rows = [[name, *type_change(result, name)] for name in baseline["types"]]
    total: list[Cell] = ["micro", percent(baseline["f1"]), percent(result["f1"]), _tested(baseline)]
    interval = f"95% interval of the change: {points(baseline['low'])} to {points(baseline['high'])}"
    note = f"{interval}, p = {baseline['p_value']:.3g}: {significance(baseline)}."
    return Section("Against the baseline", ["type", "baseline F1", "F1", "change"], rows, [total], note=note)


def what_changed(result: Keyed) -> list[Section]:
    if not (changes := result.get("baseline", {}).get("changes")):
        return []
    rows = [[name, number(changes[key]), meaning] for key, (name, meaning) in CHANGES.items()]
    return [Section("What broke, and what was fixed", ["change", "chunks", "meaning"], rows, align="lrl")]


def side_by_side(results: Sequence[Keyed], labels: Sequence[str]) -> Section:
    first, rows, notes = results[0], [], []
    for result, label in zip(results, labels, strict=True):
        row: list[Cell] = [label, *_cells(result)[3:]]
        if interval := result.get("interval"):
            row.append(f"{percent(interval['low'])}–{percent(interval['high'])}")
        if baseline := result.get("baseline"):
            row += [_tested(baseline), f"{baseline['p_value']:.2g}"]
            row += [number(baseline["changes"][key]) for key in ("broken", "fixed") if baseline.get("changes")]
        rows.append(row)
        notes += [f"{label}: {caveat}" for caveat in caveats(result)]
    headers = ["prediction", *_HEADERS[3:], "95% interval", "change", "p", "broken", "fixed"][: len(rows[0])]
    return Section(
        "", headers, rows, note=" ".join([f"{size(first)}, {counted(first['gold'], 'gold chunk')}.", *notes])
    )


def f1_by_type(results: Sequence[Keyed], heads: Sequence[str]) -> Section:
    rows = [
        [name, *(ratio(one["types"][name], "f1") if name in one["types"] else "-" for one in results)]
        for name in in_order(name for result in results for name in result["types"])
    ]
    return Section("F1 by type", ["type", *heads], rows, [["macro", *(percent(one["macro"]["f1"]) for one in results)]])


def types_across(section: Section) -> Section:
    """A table with a row for each type, turned so that the types head its columns, if they fit."""
    if len(section.rows) > _TYPES_ACROSS:
        return section
    heads, *rows = zip(section.headers, *section.totals, *section.rows, strict=True)
    return replace(section, headers=["", *heads[1:]], rows=rows, totals=())


def details(result: Keyed, *, numbered: bool) -> list[Section]:
    """What further options add. `numbered`: where long names would not fit above columns, give numbers."""
    sections = []
    if "groups" in result:
        sections.append(_by_group(result["groups"]))
    for key, slices in result.get("slices", {}).items():
        title, head, note = of_slices(result, key)
        sections.append(
            Section(title, [head, *_HEADERS], [[name, *_cells(slices[name])] for name in slices], note=note)
        )
    if "errors" in result:
        kinds = [[kind, number(count), MEANINGS[kind]] for kind, count in result["errors"].items()]
        sections.append(Section("Mistakes", ["kind", "chunks", "meaning"], kinds, align="lrl"))
    if "confusion" in result:
        sections.append(_confusion(result["confusion"], numbered))
    if "top_errors" in result:
        rows = [[one["text"] or "-", one["type"], one["kind"], number(one["count"])] for one in result["top_errors"]]
        note = "" if rows else "There are none."
        sections.append(Section("Commonest mistakes", ["text", "type", "kind", "count"], rows, align="lll", note=note))
    if "calibration" in result:
        calibration, heads = result["calibration"], ["score, %", "chunks", "mean score", "precision"]
        sections.append(Section("Calibration", heads, bin_cells(calibration), note=calibration_note(calibration)))
    return sections


def _by_group(groups: Mapping[str, Keyed]) -> Section:
    groups, note = groups_shown(groups)
    rows = [[name, number(one["sequences"]), *_cells(one), *group_change(one)] for name, one in groups.items()]
    compared = any("baseline" in group for group in groups.values())
    return Section(
        "By group", ["group", "sequences", *_HEADERS, *["baseline F1", "change"] * compared], rows, note=note
    )


def _confusion(confusion: Mapping[str, Mapping[str, int]], numbered: bool) -> Section:
    labels = most_confused(confusion, _TYPES_ACROSS)
    numbered = numbered and sum(map(len, labels)) > 40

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
    return Section("Confusion", ["gold / pred", *heads], rows, note=note)


def over_predictions(summary: Keyed) -> Section:
    spreads = {key: summary[key] for key in (*_RATIOS, "accuracy")}
    rows = [[key, percent(one["mean"]), percent(one["std"])] for key, one in spreads.items() if one["mean"] is not None]
    return Section(f"Over {counted(summary['n'], 'prediction')}", ["", "mean", "deviation"], rows)


def of_prediction(label: str, sections: Sequence[Section]) -> list[Section]:
    return [replace(section, title=f"{label}: {section.title}") for section in sections]
