"""What a job asks of a file, under which names its columns are found, and the pieces that it is given."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from seqeval_cli.errors import InputError, option
from seqeval_cli.files.formats import CONLL, Format
from seqeval_cli.sequences import Array, Sequences, SpanLists

if TYPE_CHECKING:
    import pyarrow as pa


class Kind(Enum):
    """What a column is to hold, which also says under what usual names it is found."""

    GOLD = auto()  # tags, as ids or strings
    PRED = auto()  # tags, or logits
    EMISSIONS = auto()  # [tokens, K]
    NUMBERS = auto()  # any numbers or booleans per token, [tokens, ...]: a mask, an operand
    TOKENS = auto()  # the tokens' text, as an Arrow list of strings
    TEXT = auto()  # each sequence's raw text, in which spans count characters, as Arrow strings
    FIELD = auto()  # one value per sequence, as an Arrow array: an id, a domain, a weight


class Holding(Enum):
    """How a file gives the chunks of a role."""

    TAGS = auto()
    SPANS = auto()  # a list for each sequence
    SPAN_ROWS = auto()  # a row for each span, with the key of its sequence


TAGS = (Kind.GOLD, Kind.PRED)

# The first of each wins outright.
USUAL_NAMES = {
    Kind.GOLD: ("gold", "labels", "label", "label_ids", "ner_tags", "tags", "references"),
    Kind.PRED: ("pred", "predictions", "prediction", "inference"),
    Kind.EMISSIONS: ("emissions", "emission", "logits"),
    Kind.TOKENS: ("tokens", "words", "token", "word", "tokenized_text"),
    Kind.TEXT: ("text", "full_text", "data.text"),
}
USUAL_KINDS = {name: kind for kind, names in USUAL_NAMES.items() for name in names if kind is not Kind.TEXT}
ORDER = "order"  # the role of a column `id` that no option names, read only to see that the rows belong together
ANSWER = "answer"  # the role of Prodigy's verdict on a row of gold
SPARE = (ORDER, ANSWER)  # a column of another type than these roles need is passed over
SKIPPED = "skipped"  # a field of gold's piece: Arrow booleans, true for the rows that are left out of every input
INTENT = "intent "  # leads the role of a column of --intent, which goes on with its side and its number
NAMED = " named"  # follows that role, for the names that a file gives to the column's ids
# What a Hugging Face tokenizer says of its windows. Each is a column's name, and its role.
OFFSET_MAPPING, WORD_IDS, SAMPLE_MAPPING = "offset_mapping", "word_ids", "overflow_to_sample_mapping"
SPAN_NAMES = ("spans", "entities", "ents", "ner", "extractions")  # for gold or predictions, where no usual column fits
REPLY_NAMES = ("reply", "response", "completion", "output")  # usual for predictions too, under --parse


def rejected(answers: pa.Array) -> Array:
    """Mark the rows that Prodigy's annotator did not accept."""
    return np.array([answer in ("reject", "ignore") for answer in answers.to_pylist()], bool)


def parse_hint() -> str:
    return f"If each is a model's reply or marked-up text, give {option('parse')} with its form: json, xml or brackets."


def listed(names: Sequence[str], most: int = 20) -> str:
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(repr(name[:80]) for name in names[:most]) + rest if names else "none"


def find_name(
    label: str,
    names: Sequence[str],
    name: str | None,
    kind: Kind | None,
    noun: str = "column",
    required: bool = True,
    spans: bool = False,
) -> str | None:
    """The one among `names` that is called `name`, or else has a usual name for `kind`. Case is ignored at need."""
    usual = USUAL_NAMES.get(kind, ()) if kind else ()
    spellings = usual if name is None else (name.strip().lower(),)
    best = usual[0] if name is None and usual else name
    found = (
        [each for each in names if each == best]
        or [each for each in names if each.strip().lower() in spellings[:1]]
        or [each for each in names if each.strip().lower() in spellings]
    )
    if len(found) == 1:
        return found[0]
    what = kind.name.lower() if kind and usual else "meant"
    if len(set(found)) == 1:
        raise InputError(f"has {len(found)} {noun}s called {found[0]!r}.", "Give each a name of its own.", file=label)
    if found and (required or kind not in (Kind.TOKENS, Kind.TEXT)):  # those are not worth stopping for
        raise InputError(f"any of {listed(found)} could be {what}.", f"Name one, as in {label}:{found[0]}.", file=label)
    if not required:
        return None
    if name is not None:
        raise InputError(f"has no {noun} {name!r}.", f"Its {noun}s are {listed(names)}.", file=label)
    missing = f"has no {what} {noun} ({', '.join(usual)})" if usual else f"has {len(names)} {noun}s"
    if spans and kind in TAGS:
        missing += f", nor one of spans ({', '.join(SPAN_NAMES)})"
    hint = f"Its {noun}s are {listed(names)}: name one, as in {label}:NAME."
    raise InputError(f"{missing}.", hint + records_hint(label) * ("data" in names), file=label)


def records_hint(label: str) -> str:
    return " JSON needs an object for each row, as pandas writes with orient='records'." * (".json" in label.lower())


@dataclass(frozen=True)
class Wanted:
    """A role that a job needs a column for. Opening the source fills in `holding`, `column` and `candidates`."""

    role: str  # its key in the piece: "gold", "pred", "baseline", "id", ...
    kind: Kind
    name: str | None = None  # the NAME of PATH:NAME
    required: bool = True  # otherwise a file without it leaves the role out
    holding: Holding | None = None  # as the whole source does, so also in a shard of only empty lists
    column: str | None = None  # the one chosen for the whole source
    candidates: tuple[str, ...] = ()  # the columns that it was chosen from, in lower case
    own_source: bool = False  # the user gave it a source of its own, though perhaps the same file as another role's
    parse: str | None = None  # the form in which a string column is read; opening clears it for any other column


def one_for_both(columns: Mapping[Wanted, str]) -> bool:
    """Whether one FILE, given for both gold and predictions, has the same column for them."""
    found = [(one.kind, column) for one, column in columns.items() if one.name is None and not one.own_source]
    return any((Kind.PRED, column) in found for kind, column in found if kind is Kind.GOLD)


def refuse_one_for_both(label: str, spans: Mapping[Wanted, str]) -> None:
    if one_for_both(spans):
        hint = f"Give GOLD and PRED as two sources, or {option('parse')} if the predictions are replies."
        raise InputError("holds only one set of spans.", hint, file=label)


class SpanStyle(NamedTuple):
    """How one side's spans are read."""

    keys: tuple[tuple[str, str], ...] = ()  # parts of a span, each with the key that --key gives it
    type_first: bool = False
    links: bool = False  # each span's link is kept
    predicted: bool = False  # an item without its string or its type is passed over, and is no error
    strings_only: bool = False  # offsets are dropped unread
    reply: bool = False  # a model wrote the values, so no predicted item is an error
    whole: bool = False  # no other rows could show that the keys of the items passed over are the right ones
    annotations: bool = False  # each cell lists Label Studio's annotations, so an empty list is none


class ConllColumns(NamedTuple):
    """What is settled once for all the shards of a CoNLL source."""

    header: tuple[str, ...] = ()  # that of the first shard
    chosen: tuple[tuple[str, str], ...] = ()  # the roles without a NAME, each with its column in that header
    echoes: bool = False  # the last column repeats the one before it with a score
    comments: tuple[str, ...] = ()  # the NAMEs that are keys of comments


@dataclass(frozen=True)
class ReadOptions:
    group_by: tuple[str, ...] = ()
    encoding: str = "utf-8"
    suffix: bool = False  # tags are written PER-B
    batch_bytes: int = 4 << 20  # about the decoded size of a piece, unless one sequence is larger
    max_memory: int | None = None
    prefixed: bool = True  # false where any word may be a tag
    special: tuple[str, ...] = ()  # tags without a prefix that the user has declared, such as <PAD>
    spans: bool = False  # gold and predictions may be spans
    best_paths: bool = False  # of a table with `sequence` and `rank`, only the rows of rank 0 are read
    names: tuple[str, ...] = ()  # the NAMEs asked of the file, by which its header is known
    text_format: Format = CONLL  # of the files whose extension means nothing else
    conll: ConllColumns = ConllColumns()  # noqa: RUF009
    cut_later: bool = False  # it is CoNLL without blank lines, which takes its sequences from gold
    style: SpanStyle = SpanStyle()  # noqa: RUF009  # what holds for the spans of every role
    strings: bool = False  # strings are compared or located, so spans with and without offsets may mix
    diagnosed: bool = False  # and it matters whether any has none, since mistakes are then found by their strings
    without_offsets: tuple[str, ...] = ()  # the roles whose offsets are dropped
    forms: tuple[tuple[str, str | None], ...] = ()  # roles, each with the form of its replies
    text_column: str | None = None  # in place of the usual ones
    paths: tuple[str, ...] = ()  # the names with dots that are asked for, which may lead into objects

    @property
    def text_names(self) -> tuple[str, ...]:
        """The names, in lower case, under which each sequence's text may be found."""
        return (self.text_column.strip().lower(),) if self.text_column else USUAL_NAMES[Kind.TEXT]

    def paths_beside(self, columns: Collection[str]) -> list[str]:
        """List the names with dots to follow into the objects of a table that has these columns."""
        tasks = self.spans and "data" in columns and ("annotations" in columns or "predictions" in columns)
        return [path for path in dict.fromkeys([*self.paths, *["data.text"] * tasks]) if path not in columns]

    def style_of(self, one: Wanted) -> SpanStyle:
        """Say how the spans of this role are read."""
        predicted = self.style.predicted or one.kind is Kind.PRED
        return self.style._replace(predicted=predicted, strings_only=one.role in self.without_offsets)


Origin = tuple[str, int]  # a file's label, and the number of its first sequence among files that are read together


def place_among(origins: Sequence[Origin], sequence: int) -> tuple[str, int]:
    """The label of the file that holds this sequence, and its row there."""
    label, start = origins[bisect_right(origins, sequence, key=lambda origin: origin[1]) - 1]
    return label, sequence - start


@dataclass(frozen=True, eq=False)
class Piece:
    """Consecutive whole sequences of one file, or of small ones that were read together."""

    label: str  # of the file, or of the first of those read together: `place` gives a sequence's own
    first: int  # the number of its first sequence, counted from the start of that file
    count: int
    # GOLD, PRED, EMISSIONS and NUMBERS by role, each with its own offsets, not yet checked against each other.
    # Strings come as codes with names; ids as they are, with their ClassLabel names if the file has any.
    # A null among ids or strings is MISSING, and among floats NaN.
    tokens: dict[str, Sequences]
    spelled: frozenset[str] = frozenset()  # the roles that the file holds as strings
    fields: dict[str, pa.Array] = field(default_factory=dict)  # TOKENS, TEXT and FIELD by role
    carried: pa.RecordBatch | None = None  # on request, the columns that no per-token role consumed
    lines: Sequences | None = None  # CoNLL: each token's line, from 1
    origins: tuple[Origin, ...] = ()  # only where files were read together
    spans: dict[str, SpanLists] = field(default_factory=dict)  # the GOLD and PRED roles that are not tags
    absent: Array | None = None  # once rows are paired by id: the sequences that this input lacks, which are empty
    taken_from: tuple[Piece, Array] | None = None  # and the whole input, with each sequence's row in it or -1

    def place(self, index: int) -> tuple[str, int]:
        """The label of the file that holds this piece's sequence `index`, and its row there."""
        if self.taken_from and (row := int(self.taken_from[1][index])) >= 0:
            return self.taken_from[0].place(row)
        return place_among(self.origins or [(self.label, 0)], self.first + index)

    def take(self, indices: Array) -> Piece:
        """Keep these sequences, which still know their rows."""
        return Piece(
            self.label,
            self.first,
            len(indices),
            {role: column.take(indices) for role, column in self.tokens.items()},
            self.spelled,
            {role: column.take(indices) for role, column in self.fields.items()},
            None if self.carried is None else self.carried.take(indices),
            None if self.lines is None else self.lines.take(indices),
            self.origins,
            {role: column.take(indices) for role, column in self.spans.items()},
            None if self.absent is None else self.absent[indices],
            (self, indices),
        )

    def between(self, start: int, stop: int) -> Piece:
        if stop - start == self.count:
            return self
        return Piece(
            self.label,
            self.first + start,
            stop - start,
            {role: column.between(start, stop) for role, column in self.tokens.items()},
            self.spelled,
            {role: column[start:stop] for role, column in self.fields.items()},
            None if self.carried is None else self.carried[start:stop],
            None if self.lines is None else self.lines.between(start, stop),
            self.origins,
            {role: column.between(start, stop) for role, column in self.spans.items()},
            None if self.absent is None else self.absent[start:stop],
            self.taken_from and (self.taken_from[0], self.taken_from[1][start:stop]),
        )
