"""The --report of chunk-eval and of check: one HTML page that asks nothing of the network.

Tables and plots are drawn here. The examples are data in the page, and list.js draws those that a filter keeps.
"""

import functools
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import jinja2
from markupsafe import Markup, escape

from seqeval_cli import __version__
from seqeval_cli.chunks.counts import in_order
from seqeval_cli.chunks.groups import MOST_ON_PAGE, Groups, greatest_fall
from seqeval_cli.chunks.mistakes import examples
from seqeval_cli.commands.chunk_eval.results import ChunkEvalResult
from seqeval_cli.commands.gates import Verdict
from seqeval_cli.records import plain
from seqeval_cli.reports import gates, wording
from seqeval_cli.reports.measures import measure_cells
from seqeval_cli.reports.page import plots
from seqeval_cli.reports.page.listing import Listing, address
from seqeval_cli.reports.sections import Keyed, amount, counted, inert, percent

ROWS_AT_ONCE = 500  # of a table; the script adds the others when they are asked for
_FEWEST_EXAMPLES = 500  # of each run, however many share a release's page


class ShownSet(NamedTuple):
    """One set of a release."""

    name: str
    result: Keyed  # the means over its runs
    verdicts: Sequence[Verdict]
    runs: Mapping[str, ChunkEvalResult]  # by the label of each prediction
    inputs: Mapping[str, object]


class Run(NamedTuple):
    name: str
    result: ChunkEvalResult
    listing: Listing
    address: str


@dataclass(frozen=True)
class System:
    """What the page shows one at a time: a prediction, or a set of a release."""

    name: str
    result: Keyed
    verdicts: Sequence[Verdict]
    inputs: Mapping[str, object]
    place: Mapping[str, str]  # the part of an address that chooses it
    runs: Sequence[Run]

    @property
    def failed(self) -> list[Verdict]:
        return [verdict for verdict in self.verdicts if not verdict.passed]

    @property
    def interval(self) -> Keyed | None:
        return self.result.get("interval") or (self.runs[0].result.page_interval if len(self.runs) == 1 else None)

    @property
    def types_met(self) -> dict[str, Keyed]:
        return {name: scores for name, scores in self.result["types"].items() if wording.has_chunks(scores)}

    @property
    def has_changes(self) -> bool:
        return any(run.listing.has_changes for run in self.runs)

    @property
    def groups(self) -> list[tuple[str, Keyed]]:
        """The groups in their own order or, where there are too many to draw at once, those of lowest F1 first."""
        groups = self.result["groups"]
        if len(groups) <= ROWS_AT_ONCE:
            return list(plain(groups).items())
        if isinstance(groups, Groups):
            kept = set(groups.lowest(MOST_ON_PAGE))
            groups = {name: one for block in groups.blocks() for name, one in block.items() if name in kept}
        ranked = sorted(groups.items(), key=lambda item: (not wording.has_chunks(item[1]), item[1]["f1"]))
        return ranked[:MOST_ON_PAGE]

    def link(self, **filters: str) -> str | None:
        """Return the address of a filtered list, or None if no run has an example of its type or group."""
        return address({**self.place, **filters}) if any(run.listing.link(**filters) for run in self.runs) else None


def render_page(
    results: Sequence[ChunkEvalResult],
    inputs: Sequence[Mapping[str, object]],
    verdicts: Sequence[Sequence[Verdict]],
    summary: Mapping[str, object] | None,
) -> str:
    """Draw the page of chunk-eval, which ranks its predictions."""
    systems = []
    for result, own, judged in zip(results, inputs, verdicts, strict=True):
        name = str(own["pred"])
        place = {"prediction": inert(name)} if len(results) > 1 else {}
        systems.append(System(name, result, judged, own, place, _runs({name: result}, place, examples.LIMIT)))
    systems.sort(key=lambda system: -system.result["f1"])
    short_names = _without_shared_folders([system.name for system in systems])
    types = in_order(name for result in results for name in result.types)
    return _template("chunk_eval.html").render(
        systems=systems,
        short_names=short_names,
        ranked={f"{rank}. {short_names[system.name]}": system.result for rank, system in enumerate(systems, 1)},
        highest={name: max(one.types[name].f1 for one in results if name in one.types) for name in types},
        verdict=gates.tally_of(verdict for own in verdicts for verdict in own),
        summary=summary,
    )


def render_release(verdict: str, sets: Sequence[ShownSet]) -> str:
    """Draw the page of check: the verdict, a line for each set in the given order, and each set's mistakes."""
    limit = max(_FEWEST_EXAMPLES, examples.LIMIT // sum(len(one.runs) for one in sets))  # the page's size is bounded
    systems = []
    for one in sets:
        place = {"set": inert(one.name)}
        systems.append(System(one.name, one.result, one.verdicts, one.inputs, place, _runs(one.runs, place, limit)))
    return _template("release.html").render(systems=systems, verdict=verdict)


def _runs(results: Mapping[str, ChunkEvalResult], place: Mapping[str, str], limit: int) -> list[Run]:
    runs = []
    for at, (name, result) in enumerate(results.items(), 1):
        own = {**place, "run": str(at)} if len(results) > 1 else place
        runs.append(Run(name, result, Listing(result.examples, own, limit), address(own)))
    return runs


def _without_shared_folders(names: Sequence[str]) -> dict[str, str]:
    folders = (names[0][: at + 1] for at, letter in enumerate(names[0]) if letter == "/")
    shared = max((len(folder) for folder in folders if all(name.startswith(folder) for name in names)), default=0)
    return {name: name[shared:] or name for name in names}


@functools.cache
def _template(name: str) -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__name__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: inert(value) if type(value) is str else value,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"number": amount, "percent": percent, "points": wording.points, "laid_out": _laid_out}
    environment.globals |= {"wording": wording, "gates": gates, "plots": plots, "counted": counted}
    environment.globals |= {"measure_cells": measure_cells, "greatest_fall": greatest_fall}
    environment.globals |= {"version": __version__, "ROWS_AT_ONCE": ROWS_AT_ONCE}
    return environment.get_template(name)


def _laid_out(text: str) -> Markup:
    """Escape a text, but for its line breaks and tabs."""
    return escape(re.sub(r"[^\t\n]+", lambda run: inert(run[0]), text.replace("\r\n", "\n")))
