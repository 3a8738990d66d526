"""One run's examples as the page's script reads them, and the addresses of its filtered lists."""

from collections import Counter
from collections.abc import Iterable, Mapping
from urllib.parse import urlencode

import msgspec
import numpy as np
import pyarrow as pa
from markupsafe import Markup

from seqeval_cli.chunks.counts import in_order
from seqeval_cli.chunks.mistakes import NO_CHUNK, confusion_label
from seqeval_cli.chunks.mistakes.examples import Examples, Label


def address(filters: Mapping[str, str]) -> str:
    """Spell an address within the page. It holds names, so it means the same in the next run's report."""
    return "#" + urlencode(filters)


class Listing:
    """Examples as columns of numbers, with each name once."""

    def __init__(self, examples: Examples | None, place: Mapping[str, str], limit: int) -> None:
        """`place` is the part of an address that chooses this run, and `limit` the most mistakes to keep."""
        self._examples, self._place, self._limit = examples or Examples(), place, limit
        self._labels = {key: Label.of(key) for key in sorted(self._examples.totals)}
        labels = self._labels.values()
        self.types = _numbered(name for label in labels for name in (label.gold, label.pred, label.taken_for))
        self.groups = _numbered(label.group for label in labels)
        self.causes: Counter[str] = Counter()
        for key, label in self._labels.items():
            if label.cause:
                self.causes[label.cause] += self._examples.totals[key]
        self.has_changes = any(label.change for label in labels)
        self._confused = {confusion_label(name): name for name in self.types if name is not None}

    def link(self, **filters: str | None) -> str | None:
        """Return the address of a filtered list, or None if a type or group has no example."""
        known = {"type": self.types, "gold": self.types, "pred": self.types, "group": self.groups}
        chosen = {key: name for key, name in filters.items() if name is not None and name in known.get(key, [name])}
        return address({**self._place, **chosen}) if chosen == filters else None

    def cell_link(self, gold: str, pred: str) -> str | None:
        """Link to the chunks that a cell of the confusion matrix counts. Those on its diagonal are right."""
        names = {
            side: self._confused.get(label) for side, label in (("gold", gold), ("pred", pred)) if label != NO_CHUNK
        }
        kind = "unfounded" if gold == NO_CHUNK else "unfound" if pred == NO_CHUNK else "confused"
        return None if gold == pred else self.link(kind=kind, **names)

    def as_json(self) -> Markup:
        table, passages = self._examples.tables(self._limit)
        marks = passages["marks"].combine_chunks()
        fields = pa.Table.from_struct_array(marks.flatten())
        types = fields["type"].combine_chunks().dictionary_encode()
        keys = table["label"].combine_chunks().dictionary_encode()
        places = {key: place for place, key in enumerate(self._labels)}
        place_of = np.array([places[key] for key in keys.dictionary.to_pylist()], np.int64)
        data = {
            "unit": self._examples.unit or "tokens",
            "limit": self._limit,
            "types": list(self.types),
            "groups": list(self.groups),
            "labels": [self._coded(label, self._examples.totals[key]) for key, label in self._labels.items()],
            "examples": {
                **_columns(table, "sequence", "start", "end", "passage"),
                **_unless_null(table, "id", "placeless", "nearest"),
                "label": place_of[keys.indices.to_numpy()].tolist(),
            },
            "passages": {
                **_columns(passages, "start", "end", "length"),
                "text": passages["text"].to_numpy().tolist(),
                "marks": marks.offsets.to_numpy().tolist(),
            },
            "marks": {
                **_columns(fields, "side", "start", "end"),
                **_unless_null(fields, "link", "gaps"),
                "type": types.indices.to_numpy().tolist(),
                "names": types.dictionary.to_pylist(),
            },
        }
        return Markup(msgspec.json.encode(data).decode().replace("<", "\\u003c"))  # no text can end the script

    def _coded(self, label: Label, total: int) -> list[str | int | None]:
        types = map(self.types.get, (label.gold, label.pred, label.taken_for))
        return [label.kind, *types, label.change, self.groups.get(label.group), label.cause, total]


def _numbered(names: Iterable[str | None]) -> dict[str | None, int]:
    return {name: number for number, name in enumerate(in_order({name for name in names if name is not None}))}


def _columns(table: pa.Table, *names: str) -> dict[str, list[int]]:
    return {name: table[name].to_numpy().tolist() for name in names}


def _unless_null(table: pa.Table, *names: str) -> dict[str, list[object]]:
    return {name: table[name].to_pylist() for name in names if table[name].null_count < len(table)}
