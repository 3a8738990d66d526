"""The tables of crf-score, crf-decode and crf-fit."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import TYPE_CHECKING

from seqeval_cli.commands.crf import RankedSequence
from seqeval_cli.errors import option
from seqeval_cli.records import plain
from seqeval_cli.reports.sections import Cell, Report, Section, Styled, number

if TYPE_CHECKING:
    from seqeval_cli.commands.crf_decode import DecodeRequest, DecodeResult
    from seqeval_cli.commands.crf_fit import FitRequest, FitResult
    from seqeval_cli.commands.crf_score import ScoreRequest, ScoreResult


def score_report(request: "ScoreRequest", result: "ScoreResult") -> Report:
    return Report([result], lambda: _score_sections(result))


def decode_report(request: "DecodeRequest", result: "DecodeResult") -> Report:
    return Report([result], lambda: _decode_sections(result))


def fit_report(request: "FitRequest", result: "FitResult") -> Report:
    return Report([result], lambda: [_fit_section(result)])


def _fit_section(result: "FitResult") -> Section:
    figures = {
        "sequences": result.sequences,
        "tokens": result.tokens,
        "nll before": result.nll_before,
        "nll after": result.nll,
        "objective": result.objective,
        "scale": result.scale,
        "iterations": result.iterations,
    }
    converged = ("converged", "yes" if result.converged else Styled("no", "bad"))
    note = "These are of the data that was fitted. Judge the model on other data."
    return Section(rows=[*((name, number(value)) for name, value in figures.items()), converged], note=note)


def _score_sections(result: "ScoreResult") -> list[Section]:
    figures = {
        "sequences": result.sequences,
        "tokens": result.tokens,
        "log-likelihood": result.log_likelihood,
        "nll per token": result.nll_per_token,
    }
    if result.impossible:
        figures["impossible sequences"] = result.impossible
    note = f"The model forbids the gold tags of the impossible sequences; {option('worst')} lists them first."
    return [
        *_row_sections(result.rows),
        _figures(figures, result.kernel, note if result.impossible else ""),
        *_worst_sections("Least likely gold", result.worst_sequences, result.worst),
    ]


def _decode_sections(result: "DecodeResult") -> list[Section]:
    figures = {"sequences": result.sequences, "tokens": result.tokens, "score": result.score}
    return [
        *_row_sections(result.rows),
        _figures(figures, result.kernel, ""),
        *_worst_sections("Least sure best paths", result.worst_sequences, result.worst),
    ]


def _figures(figures: Mapping[str, float], kernel: str, note: str) -> Section:
    return Section(rows=[*((name, number(value)) for name, value in figures.items()), ("kernel", kernel)], note=note)


def _value(value: object) -> str:
    if isinstance(value, list):
        return " ".join(map(_value, value))
    if isinstance(value, float):
        return number(value)
    return json.dumps(plain(value)) if isinstance(value, dict) or value is None else str(value)


def _row_sections(rows: Iterable[Mapping[str, object]] | None) -> list[Section]:
    if rows is None:
        return []
    from seqeval_cli.files.outputs.targets import SpooledRows

    def cells(page: Iterable[Mapping[str, object]]) -> list[list[str]]:
        return [list(map(_value, row.values())) for row in page]

    pages: Iterator[Sequence[Mapping[str, object]]] = (
        rows.pages() if isinstance(rows, SpooledRows) else iter([list(rows)])
    )
    if not (first := next(pages, None)):
        return []
    align = "".join("r" if isinstance(value, int | float) else "l" for value in first[0].values())
    return [Section("", list(first[0]), cells(first), align=align, later=map(cells, pages))]


def _worst_sections(
    title: str, sequences: Sequence[RankedSequence], worst: Sequence[Mapping[str, object]] | None
) -> list[Section]:
    if not worst:
        return []
    rows = [[*map(_value, entry.values()), _marked(sequence)] for entry, sequence in zip(worst, sequences, strict=True)]
    with_gold = any(sequence.gold for sequence in sequences)
    note = "word/TAG is the best path" + (
        ", and [word/GOLD>BEST] marks where gold differs from it." if with_gold else "."
    )
    return [Section(title, [*worst[0], "text"], rows, align="r" * len(worst[0]) + "l", note=note + " O is left out.")]


def _marked(sequence: RankedSequence) -> Cell:
    def word(text: str, gold: str, pred: str) -> Styled:
        lead = f"{text}/" if text else ""
        if gold != pred:
            return Styled(f"[{lead}{gold}>{pred}]", "bad")
        return Styled(text if text and pred == "O" else lead + pred, "plain")

    pred = sequence.pred or ["?"] * len(sequence.gold)
    words = map(word, sequence.tokens or [""] * len(pred), sequence.gold or pred, pred)
    runs = [Styled(" ".join(one.text for one in run), style) for style, run in groupby(words, lambda one: one.style)]
    if sequence.length > len(pred):
        runs.append(Styled(f"... {sequence.length - len(pred):,} more", "dim"))
    return [part for run in runs for part in (run, Styled(" ", "plain"))][:-1]
