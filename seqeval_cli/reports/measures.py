"""The tables of --coverage, --intent and --whole."""

from seqeval_cli.reports.sections import Cell, Keyed, Section, Styled, amount, counted, percent

_OF_SEQUENCES = {"intent": "intent", "whole": "whole sequence"}  # by JSON key


def measure_sections(result: Keyed) -> list[Section]:
    """Make the tables of those measures that the result has."""
    sections = [_coverage(result)] if "coverage" in result else []
    if rows := [
        [name, amount(result[key]["correct"]), percent(result[key]["accuracy"])]
        for key, name in _OF_SEQUENCES.items()
        if key in result
    ]:
        note = f"Of {counted(result['sequences'], 'sequence')}."
        if "whole" in result:
            note += f" A whole sequence has every chunk right{', and its intent' * ('intent' in result)}."
        sections.append(Section("Sequences that are right", ["", "correct", "accuracy"], rows, note=note))
    return sections


def _coverage(result: Keyed) -> Section:
    coverage = result["coverage"]
    rows = [[name, percent(own["recall"]), amount(own["leaked"])] for name, own in coverage["types"].items()]
    total: list[Cell] = [
        Styled(cell, "bold") for cell in ("all", percent(coverage["recall"]), amount(coverage["leaked"]))
    ]
    note = (
        f"A gold chunk has leaked unless predicted chunks, of any type, cover it all. {percent(coverage['clean'])}% of "
        f"sequences have no leak. Of all that is predicted, {percent(coverage['precision'])}% lies in gold's chunks."
    )
    return Section("Coverage", ["type", "covered", "leaked"], rows, [total], note=note)


def group_measures(groups: Keyed) -> list[Section]:
    """Make a table of each group's measures, if there are any. Beside its scores they would not fit a terminal."""
    cells = {name: measure_cells(group) for name, group in groups.items()}
    if not (heads := next(iter(cells.values()), None)):
        return []
    return [Section("Measures by group", ["group", *heads], [[name, *own.values()] for name, own in cells.items()])]


def measure_cells(figures: Keyed) -> dict[str, str]:
    """Spell the measures of a result or a group by their columns' heads, for a table that has a row for each."""
    cells = {}
    if coverage := figures.get("coverage"):
        cells = {
            "covered": percent(coverage["recall"] if coverage["types"] else None),
            "leaked": amount(coverage["leaked"]),
        }
    return cells | {key: percent(figures[key]["accuracy"]) for key in _OF_SEQUENCES if key in figures}
