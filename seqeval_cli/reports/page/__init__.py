"""chunk-eval's --report: one HTML page that asks nothing of the network.

Tables and plots are drawn here. The examples are data in the page, and page.js draws those that a filter keeps.
"""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import jinja2
import msgspec
import numpy as np
import pyarrow as pa
from markupsafe import Markup

from seqeval_cli import __version__
from seqeval_cli.chunks.counts import Scores, in_order
from seqeval_cli.chunks.examples import LIMIT, Examples, Label
from seqeval_cli.chunks.mistakes import NO_CHUNK, confusion_label
from seqeval_cli.commands.chunk_eval.results import ChunkEvalResult
from seqeval_cli.commands.gates import Verdict
from seqeval_cli.reports import wording
from seqeval_cli.reports.gates import demand_of, outcome_of, tally_of, value_of
from seqeval_cli.reports.page import plots
from seqeval_cli.reports.sections import counted, inert, percent


@dataclass(frozen=True)
class System:
    """One prediction, as the page shows it."""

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
    def types_met(self) -> dict[str, Scores]:
        return {name: scores for name, scores in self.result.types.items() if wording.has_chunks(scores)}


def render_page(
    results: Sequence[ChunkEvalResult],
    inputs: Sequence[Mapping[str, object]],
    verdicts: Sequence[Sequence[Verdict]],
    summary: Mapping[str, object] | None,
) -> str:
    names = [str(own["pred"]) for own in inputs]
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
    environment.globals |= {"value_of": value_of, "demand_of": demand_of, "outcome_of": outcome_of}
    return environment.get_template("page.html")


class Listing:
    """The examples as the page's script reads them: columns of numbers, and each name once.

    Filters name a type or a group by its number here, so that no text of the user's is in an address.
    """

    def __init__(self, results: Sequence[ChunkEvalResult]) -> None:
        self._examples = [result.examples or Examples() for result in results]
        self._labels = [{key: Label.of(key) for key in sorted(one.totals)} for one in self._examples]
        every = [label for labels in self._labels for label in labels.values()]
        self.types = _numbered([name for label in every for name in (label.gold, label.pred, label.taken_for)])
        self.groups = _numbered([label.group for label in every])
        self.has_changes = any(label.change for label in every)
        self._confused = {confusion_label(name): name for name in self.types if name is not None}

    def link(self, system: int, **filters: str | None) -> str | None:
        """Return the address of a filtered list, or None if a type or group has no example."""
        numbers = {"gold": self.types, "pred": self.types, "group": self.groups}
        chosen = {key: numbers[key].get(name) if key in numbers else name for key, name in filters.items()}
        if None in chosen.values():
            return None
        return "#" + "&".join(f"{key}={value}" for key, value in {"system": system, **chosen}.items())

    def cell_link(self, system: int, gold: str, pred: str) -> str | None:
        """Link to the chunks that a cell of the confusion matrix counts. Those on its diagonal are right."""
        names = {
            side: self._confused.get(label) for side, label in (("gold", gold), ("pred", pred)) if label != NO_CHUNK
        }
        kind = "unfounded" if gold == NO_CHUNK else "unfound" if pred == NO_CHUNK else "confused"
        return None if gold == pred else self.link(system, kind=kind, **names)

    def as_json(self) -> Markup:
        systems = list(map(self._system, self._examples, self._labels))
        return Markup(msgspec.json.encode(systems).decode().replace("<", "\\u003c"))  # no text can end the script

    def _system(self, examples: Examples, labels: dict[str, Label]) -> dict[str, object]:
        table, passages = examples.tables()
        marks = passages["marks"].combine_chunks()
        fields = marks.flatten()
        types = fields.field("type").dictionary_encode()
        keys = table["label"].combine_chunks().dictionary_encode()
        places = {key: place for place, key in enumerate(labels)}
        place_of = np.array([places[key] for key in keys.dictionary.to_pylist()], np.int64)
        return {
            "unit": examples.unit or "tokens",
            "labels": [
                [
                    one.kind,
                    *map(self.types.get, (one.gold, one.pred, one.taken_for)),
                    one.change,
                    self.groups.get(one.group),
                    examples.totals[key],
                ]
                for key, one in labels.items()
            ],
            "examples": {
                **_columns(table, "sequence", "start", "end", "passage"),
                "id": table["id"].to_pylist() if table["id"].null_count < len(table) else None,
                "label": place_of[keys.indices.to_numpy()].tolist(),
            },
            "passages": {
                **_columns(passages, "start", "end", "length"),
                "text": passages["text"].to_numpy().tolist(),
                "marks": marks.offsets.to_numpy().tolist(),
            },
            "marks": {
                **_columns(pa.Table.from_struct_array(fields), "side", "start", "end"),
                "type": types.indices.to_numpy().tolist(),
                "names": types.dictionary.to_pylist(),
            },
        }


def _numbered(names: Sequence[str | None]) -> dict[str | None, int]:
    return {name: number for number, name in enumerate(in_order({name for name in names if name is not None}))}


def _columns(table: pa.Table, *names: str) -> dict[str, list[int]]:
    return {name: table[name].to_numpy().tolist() for name in names}
