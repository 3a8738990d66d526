"""chunk-eval's --report: one HTML page that asks nothing of the network.

Tables and plots are drawn here. The examples are data in the page, and page.js draws those that a filter keeps.
"""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import jinja2

from seqeval_cli import __version__
from seqeval_cli.chunks.diagnosis.examples import LIMIT
from seqeval_cli.chunks.scores import in_order
from seqeval_cli.commands.chunk_eval.results import ChunkEvalResult
from seqeval_cli.reports import wording
from seqeval_cli.reports.gates import Verdict, tally_of
from seqeval_cli.reports.page import plots
from seqeval_cli.reports.page.listing import Listing
from seqeval_cli.reports.sections import counted, inert, percent


@dataclass(frozen=True)
class System:
    """A prediction."""

    number: int  # among those given
    name: str
    short_name: str  # without the folders that all share
    result: ChunkEvalResult
    verdicts: Sequence[Verdict]
    interval: Mapping[str, float] | None

    @property
    def failed(self) -> list[Verdict]:
        return [verdict for verdict in self.verdicts if not verdict.passed]

    @property
    def types_met(self) -> dict[str, Any]:
        return {name: scores for name, scores in self.result.types.items() if wording.has_chunks(scores)}


def render_page(
    results: Sequence[ChunkEvalResult],
    inputs: Sequence[Mapping[str, Any]],
    verdicts: Sequence[Sequence[Verdict]],
    summary: Mapping[str, Any] | None,
) -> str:
    names = [own["pred"] for own in inputs]
    folders = (names[0][: at + 1] for at, letter in enumerate(names[0]) if letter == "/")
    shared = max((len(folder) for folder in folders if all(name.startswith(folder) for name in names)), default=0)
    systems = [
        System(number, name, name[shared:] or name, result, list(judged), result.interval or result.page_interval)
        for number, (result, name, judged) in enumerate(zip(results, names, verdicts, strict=True))
    ]
    systems.sort(key=lambda system: -system.result.f1)
    types = in_order(name for result in results for name in result.types)
    return _template().render(
        systems=systems,
        listing=Listing(results),
        ranked={f"{rank}. {system.short_name}": system.result for rank, system in enumerate(systems, 1)},
        highest={name: max(one.types[name].f1 for one in results if name in one.types) for name in types},
        inputs=inputs[0],
        verdict=tally_of(verdict for own in verdicts for verdict in own),
        summary=summary,
        limit=LIMIT,
        version=__version__,
    )


@functools.cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__name__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: inert(value) if type(value) is str else value,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"number": "{:,}".format, "percent": percent, "points": wording.points}
    environment.globals |= {"wording": wording, "plots": plots, "counted": counted}
    return environment.get_template("page.html")
