"""chunk-eval's --report: one HTML page that asks nothing of the network."""

from collections.abc import Mapping, Sequence
from typing import Any

import jinja2

from seqeval_cli import __version__
from seqeval_cli.chunks.examples import Example, Mark
from seqeval_cli.chunks.scores import in_order
from seqeval_cli.commands.chunk_eval.results import ChunkEvalResult
from seqeval_cli.records import plain
from seqeval_cli.reports.gates import Verdict
from seqeval_cli.reports.sections import inert, percent
from seqeval_cli.reports.wording import MEANINGS, most_confused, points, significance

_CONFUSED_TYPES = 40


def render_page(
    results: Sequence[ChunkEvalResult],
    inputs: Sequence[Mapping[str, Any]],
    verdicts: Sequence[Sequence[Verdict]],
    summary: Mapping[str, Any] | None,
) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__name__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: inert(value) if type(value) is str else value,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"number": "{:,}".format, "percent": percent, "points": points, "in_order": in_order}
    environment.globals["significance"] = significance
    sections = [_section(*own) for own in zip(results, inputs, verdicts, strict=True)]
    return environment.get_template("page.html").render(sections=sections, summary=plain(summary), meanings=MEANINGS)


def _section(result: ChunkEvalResult, inputs: Mapping[str, Any], verdicts: Sequence[Verdict]) -> dict[str, Any]:
    confusion = result.confusion or {}
    labels = most_confused(confusion, _CONFUSED_TYPES)
    return {
        "name": inputs["pred"],
        "result": plain(result) | {"inputs": inputs, "version": __version__},
        "gates": [{**one, "value": one.found, "bound": one.demand, "verdict": one.outcome} for one in verdicts],
        "heat": {"labels": labels, "counts": confusion, "left_out": len(confusion) - len(labels)},
        "examples": [
            {
                **vars(example),
                **vars(example.chunk),
                "words": " ".join(example.words),
                "gold": _stretches(example, example.gold),
                "pred": _stretches(example, example.pred),
            }
            for example in result.examples or ()
        ],
    }


def _stretches(example: Example, marks: Sequence[Mark]) -> list[dict[str, Any]]:
    """The example's words, cut where one side's chunks begin and end."""
    last = example.first + len(example.words)

    def stretch(start: int, end: int, mark: Mark | None = None) -> dict[str, Any]:
        words = example.words[start - example.first : end - example.first]
        cut_before, cut_after = start == example.first > 0, end == last < example.length
        text = " ".join([*["…"] * cut_before, *words, *["…"] * cut_after])
        at_fault = mark is not None and mark.start < example.chunk.end and example.chunk.start < mark.end
        return {"text": text, "type": mark and mark.type, "at_fault": at_fault}

    stretches, done = [], example.first
    for mark in marks:
        start, end = max(mark.start, example.first), min(mark.end, last)
        stretches += [*[stretch(done, start)] * (start > done), stretch(start, end, mark)]
        done = end
    return stretches + [stretch(done, last)] * (last > done)
