"""What a cell of a table may hold, as one table of forms. Each says how it is recognised and how it is decoded.

Every format hands its columns over as Arrow arrays, so a form is known by its Arrow type. The forms of spans have a
table of their own, in `spans/forms.py`, which a run on tags never imports.
"""

import functools
import json
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa

from seqeval_cli.errors import InputError, warn
from seqeval_cli.files.formats import spans
from seqeval_cli.files.formats.columns import (
    Place,
    TypeTest,
    first_null,
    is_number,
    is_text,
    lists_of,
    nesting,
    nulls,
    plain,
    to_numpy,
    to_sequences,
    to_text,
    to_tokens,
)
from seqeval_cli.files.pieces import TAGS, Kind
from seqeval_cli.sequences import MISSING, Sequences, first_of

Decoded: TypeAlias = "Sequences | pa.Array"


class Form(NamedTuple):
    """One thing that a cell may hold for its sequence."""

    name: str
    kinds: tuple[Kind, ...]  # what a column of it can serve as
    fits: TypeTest
    decode: Callable[[pa.Array, Place, "Decoder"], Decoded]


def _tags(column: pa.Array, place: Place, decoder: "Decoder") -> Sequences:
    return to_sequences(column, place, decoder.probabilities.drop_from_column)


def _ids(column: pa.Array, place: Place, decoder: "Decoder") -> Sequences:
    ids = to_sequences(column, place)
    values = ids.values
    if values.dtype.kind == "f":  # pandas makes floats of ids beside a null
        gaps = np.isnan(values)
        if len(odd := np.flatnonzero(~gaps & ((values != np.rint(values)) | (np.abs(values) >= np.float32(2**31))))):
            raise place.inside(ids.offsets).error(int(odd[0]), f"has {values[odd[0]]}, which is no id.")
        values = np.where(gaps, MISSING, np.nan_to_num(values).astype(np.int64))
    return Sequences(values, ids.offsets, decoder.class_names or None)


def _numbers(column: pa.Array, place: Place, _: "Decoder") -> Sequences:
    return to_sequences(column, place)


def _emissions(column: pa.Array, place: Place, _: "Decoder") -> Sequences:
    scores = to_sequences(column, place)
    if scores.values.ndim == 1:  # of no type, since it has only nulls or nothing
        return replace(scores, values=np.empty((len(scores.values), 0), np.float32))
    if scores.values.dtype.kind != "f":  # as JSON writes whole numbers
        return replace(scores, values=np.where(scores.values == MISSING, np.nan, scores.values))
    return scores


_unknown = pa.types.is_null  # the elements' type, where a column has only nulls and empty lists


def _is_emissions(kind: pa.DataType) -> bool:
    depth, element = nesting(kind)
    return depth in (1, 2) if _unknown(element) else depth == 2 and is_number(element)


def _is_tensor(kind: pa.DataType) -> bool:
    depth, element = nesting(kind)
    return depth >= 1 and (is_number(element) or _unknown(element) or pa.types.is_boolean(element))


# The first that fits is taken.
FORMS: tuple[Form, ...] = (
    Form("tags", TAGS, lists_of(1, is_text), _tags),
    Form("ids", TAGS, lists_of(1, is_number, _unknown), _ids),
    Form("logits", (Kind.PRED,), lists_of(2, is_number, _unknown), _numbers),
    Form("emissions", (Kind.EMISSIONS,), _is_emissions, _emissions),
    Form("numbers", (Kind.NUMBERS,), _is_tensor, _numbers),
    Form(
        "tokens", (Kind.TOKENS,), lists_of(1, is_text, is_number, _unknown), lambda cells, at, _: to_tokens(cells, at)
    ),
    Form("text", (Kind.TEXT,), lists_of(0, is_text), lambda cells, at, _: to_text(cells, at)),
    Form("one value", (Kind.FIELD,), lambda kind: nesting(kind)[0] == 0, lambda cells, *_: plain(cells)),
)
EXPECTED = {
    Kind.GOLD: "a list of tags",
    Kind.PRED: "a list of tags or of logits",
    Kind.EMISSIONS: "a list of score vectors",
    Kind.NUMBERS: "a list of numbers",
    Kind.TOKENS: "a list of strings",
    Kind.TEXT: "a string",
    Kind.FIELD: "one value",
}


def _form_of(kind: Kind, cell_type: pa.DataType) -> Form | None:
    forms = (form for form in FORMS if kind in form.kinds)
    return next((form for form in forms if form.fits(cell_type)), None)


def fits(kind: Kind, cell_type: pa.DataType, extra_depth: int = 0) -> bool:
    """Tell whether cells of this type, inside `extra_depth` more lists, can serve as `kind`. Spans do not count."""
    for _ in range(extra_depth):
        cell_type = pa.list_(cell_type)
    return _form_of(kind, cell_type) is not None


def holds_spans(cell_type: pa.DataType) -> bool:
    """Tell whether cells of this type can be spans and nothing else."""
    depth, element = nesting(cell_type)
    if (depth < 2 and not pa.types.is_nested(element)) or fits(Kind.PRED, cell_type):
        return False
    from seqeval_cli.files.formats.spans.forms import SPAN_FORMS

    return any(form.fits(cell_type) for form in SPAN_FORMS)


def may_hold_spans(cell_type: pa.DataType) -> bool:
    """Tell whether cells of this type may be triples whose types are ids, as well as logits."""
    return lists_of(2, pa.types.is_integer)(cell_type)


@dataclass
class Decoder:
    """Decodes one column of one file, a batch at a time, unless it holds spans."""

    column: str
    kind: Kind
    file_label: str
    class_names: tuple[str, ...] = ()  # of its ids
    complete: bool = False  # any null is refused
    spelled: bool = False  # the last batch held tags as strings

    def __post_init__(self) -> None:
        self.probabilities = TagProbabilities(f"column {self.column!r} of {self.file_label}")

    def __call__(self, cells: pa.Array, first: int) -> Decoded:
        """Decode a batch whose first row is sequence number `first`."""
        place = Place(self.column, first)
        if self.complete and (row := first_null(cells)) is not None:
            raise place.error(row, "has a null.", "Fill it or drop its row.")
        form = _form_of(self.kind, cells.type)
        if form is None and _unknown(cells.type):
            cells = pa.nulls(len(cells), pa.string() if self.kind is Kind.TEXT else pa.list_(pa.null()))
            form = _form_of(self.kind, cells.type)
        if form is None:
            raise place.error(None, f"holds {cells.type}, not {EXPECTED[self.kind]} for each sequence.")
        self.spelled = form.decode is _tags
        return form.decode(cells, place, self)


@functools.lru_cache(16)  # shards repeat their metadata
def class_labels(metadata: bytes | None) -> dict[str, tuple[str, ...]]:
    """Find the names of each `ClassLabel` column's ids in a schema's `huggingface` metadata."""
    try:
        features = json.loads(metadata or "{}").get("info", {}).get("features", {}).items()
    except (ValueError, AttributeError, RecursionError):
        raise InputError("its Hugging Face metadata is damaged.", "Write the file again.") from None
    found = {}
    for column, feature in features:
        feature = _unwrapped(feature)
        if isinstance(feature, dict) and "_type" not in feature:  # spans, whose types may be labels
            feature = next((_unwrapped(own) for key, own in feature.items() if spans.part_of(key) == "type"), feature)
        if isinstance(feature, dict) and isinstance(feature.get("names"), list) and feature["names"]:
            found[column] = tuple(map(str, feature["names"]))
    return found


def _unwrapped(feature: object) -> object:
    """Take a label out of the Sequence, List, LargeList or bare array in which a version of `datasets` wraps it."""
    if isinstance(feature, list) and feature:
        return _unwrapped(feature[0])
    return _unwrapped(feature["feature"]) if isinstance(feature, dict) and "feature" in feature else feature


# A probability from 0 to 1 at the end of a tag. Shortest printing leaves the point out of 0, 1 and 1e-05.
_ENDING = r"[/:](?:0?\.[0-9]+|[01](?:\.0*)?|[1-9](?:\.[0-9]*)?[eE]-[0-9]+)\s*$"
_POINT = r"\.[^/:]*$"  # which some ending must have
PROBABILITY = re.compile(f"(?<=.){_ENDING}")


@dataclass
class TagProbabilities:
    """Drops the probabilities that CRF++ and CRFsuite add to their tags, as in B-NP/0.98, from one column of one file.

    Its first batch decides whether it has them, and all the rest must then agree.
    """

    column: str  # as a message calls it
    present: bool | None = None

    def may_be_present(self, first_tag: str) -> bool:
        """Tell whether a batch that starts with this tag must go through `drop`."""
        if self.present is None and not PROBABILITY.search(first_tag):
            self.present = False
        return self.present is not False

    def drop_from_column(self, tags: pa.Array, place: Place) -> pa.Array:
        """Drop them from a table's strings, which may be null or in a dictionary."""
        if self.present is False or tags.null_count == len(tags) or not self.may_be_present(_first_tag(tags)):
            return tags
        return self.drop(plain(tags).cast("large_string"), place.error)

    def drop(self, tags: pa.Array, error: Callable[[int, str, str], InputError]) -> pa.Array:
        """Drop them from plain strings. `error` makes an error from a tag's index, a message and a hint."""
        import pyarrow.compute as pc

        ending = pc.match_substring_regex(tags, f".{_ENDING}")
        if self.present is None:
            self.present = not ending.false_count and pc.match_substring_regex(tags, _POINT).true_count > 0
            if self.present:
                warn(f"The tags of {self.column} end in probabilities, as in {tags[0].as_py()!r}. Those are dropped.")
            elif ending.true_count > ending.false_count > 0:
                odd = tags[first_of(to_numpy(ending) == 0)].as_py()
                warn(f"Most tags of {self.column} end in a probability, but {odd!r} does not, so they are kept whole.")
        elif ending.false_count:
            at = first_of(to_numpy(ending) == 0)
            message = f"has the tag {tags[at].as_py()!r:.60}, after tags that all end in a probability."
            raise error(at, message, "Were two files joined?")
        return pc.replace_substring_regex(tags, _ENDING, "") if self.present else tags


def _first_tag(tags: pa.Array) -> str:
    """Get the first tag through scalars, since a cast would import pyarrow.compute and add a fifth to a small run."""
    first = tags[first_of(~nulls(tags)) if tags.null_count else 0]
    while first.is_valid and isinstance(first, pa.DictionaryScalar | pa.ExtensionScalar):
        first = first.value
    return str(first.as_buffer(), "utf-8", "replace") if first.is_valid else ""


def without_probabilities(tags: Sequences, role: str) -> Sequences:
    """Drop the probabilities from an array's or a Python caller's tags, which have been numbered already."""
    names = tags.names or ()
    if not all(map(PROBABILITY.search, names)) or not any(re.search(_POINT, name) for name in names):
        return tags
    warn(f"The tags of {role} end in probabilities. Those are dropped.")
    kept, codes = np.unique([PROBABILITY.sub("", name) for name in names], return_inverse=True)
    values = np.where(tags.values < 0, tags.values, codes.take(tags.values, mode="clip"))
    return Sequences(values, tags.offsets, tuple(kept.tolist()))
