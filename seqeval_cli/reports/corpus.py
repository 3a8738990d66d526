"""The tables of validate and convert."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from seqeval_cli.errors import option
from seqeval_cli.reports.sections import Cell, Report, Section, Styled, counted, number

if TYPE_CHECKING:
    from seqeval_cli.commands.convert import ConvertRequest, ConvertResult
    from seqeval_cli.commands.validate import ValidateRequest, ValidateResult

_PROBLEMS, _STRINGS, _WIDEST = 20, 3, 30


def validate_report(request: "ValidateRequest", results: "list[ValidateResult]") -> Report:
    labels = [str(source) for source in request.source]

    def sections() -> list[Section]:
        return [one for pair in zip(labels, results, strict=True) for one in _validated(request.scheme, *pair)]

    return Report(results, sections)


def _validated(scheme: str | None, label: str, result: "ValidateResult") -> Iterator[Section]:
    figures: list[tuple[str, Cell]] = [(key, number(result[key])) for key in ("sequences", "tokens", "chunks")]
    figures, note = figures + _string_counts(result), ""
    if result.schemes is None:
        figures.append(("overlapping", number(result.overlapping)))
    else:
        figures.append(("schemes", ", ".join(result.schemes) or Styled("none", "plain" if result.valid else "bad")))
        if scheme:
            figures.append(
                (f"ill formed in {scheme}", Styled(number(result.ill_formed), "good" if result.valid else "bad"))
            )
        elif not result.valid:
            note = f"To list the ill-formed chunks, name the scheme that is meant, such as {option('scheme', 'IOB2')}."
    yield Section(label, rows=figures, align="ll", note=note)
    if result.types:
        yield _types(result)
    if result.problems:
        shown = result.problems[:_PROBLEMS]
        keys = list(dict.fromkeys(key for problem in shown for key in problem))
        rows = [["-" if problem.get(key) is None else str(problem[key]) for key in keys] for problem in shown]
        align = "".join("r" if isinstance(shown[0].get(key), int) else "l" for key in keys)
        more = (result.ill_formed or 0) - len(shown)
        yield Section("Ill-formed chunks", keys, rows, align=align, note=f"And {more:,} more." if more else "")


def _string_counts(result: "ValidateResult | ConvertResult") -> list[tuple[str, Cell]]:
    counts = {"absent": result.absent} | {f"{key} replies": count for key, count in (result.replies or {}).items()}
    return [(name, number(count)) for name, count in counts.items() if count is not None]


def _types(result: "ValidateResult") -> Section:
    from seqeval_cli.chunks.counts import LENGTHS

    census = result.census
    measured = sum(sum(own.values()) for own in census.lengths.values()) == result.chunks
    lengths, strings = LENGTHS if measured else (), measured and bool(census.strings)

    def commonest(name: str) -> str:
        top = sorted(census.strings.get(name, {}).items(), key=lambda item: (-item[1], item[0]))[:_STRINGS]
        return ", ".join(f"{text[:_WIDEST]}{'…' * (len(text) > _WIDEST)} ({count:,})" for text, count in top)

    rows = [
        [name, number(count), *(number(census.lengths[name].get(length, 0)) for length in lengths)]
        + [commonest(name)] * strings
        for name, count in result.types.items()
    ]
    notes = [f"{', '.join(LENGTHS)}: chunks of so many {'words' if result.tokens is None else 'tokens'}."] * measured
    notes += ["There are too many strings to keep all, so their counts may be too low."] * census.inexact
    headers = ["type", "chunks", *lengths] + ["commonest"] * strings
    return Section("", headers, rows, align="lr" + "r" * len(lengths) + "l", note=" ".join(notes))


def convert_report(request: "ConvertRequest", result: "ConvertResult") -> Report:
    def sections() -> list[Section]:
        rows = [("sequences", number(result.sequences)), ("tokens", number(result.tokens))]
        rows.append(("written", f"{counted(result.chunks, 'chunk')}, as {request.target_scheme or 'spans'}"))
        if result.changed is not None:
            rows.append(("changed", counted(result.changed, "tag")))
        if result.dropped is not None:
            rows.append(("dropped", counted(result.dropped, "chunk")))
        return [Section(rows=[*rows, *_string_counts(result)], align="ll")]

    return Report([result], sections)
