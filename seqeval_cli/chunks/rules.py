"""The settings that decide which chunks count and when one is right, and a side as they leave it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from seqeval_cli.chunks.matching import merged, tally
from seqeval_cli.chunks.schemes import (
    UNTYPED,
    TagTable,
    composed,
    layers_of,
    needs_scheme,
    scheme_name,
    tag_table,
)
from seqeval_cli.chunks.tags import lenient_chunks, well_formed
from seqeval_cli.devices import namespace, to_host
from seqeval_cli.doubts import accepted_doubts, doubt
from seqeval_cli.errors import InputError, called_from_python, option, warn, worded
from seqeval_cli.sequences import Array, Indices, Sequences, SpanLists, Spans, offsets_of, owners, runs

_ENOUGH_TO_TELL = 10  # dropped chunks, for the scheme to be doubted


@dataclass(frozen=True, eq=False)
class Side:
    """The chunks of gold or of a prediction in one batch, whether they were written as tags or as spans.

    The sides of one batch have the same `offsets`, and number their types alike.
    """

    offsets: Indices  # where each sequence lies on the axis
    chunks: Spans  # those that count, with only the columns that are compared
    seen: frozenset[str]  # the types of all chunks as they are written, counted or not
    dropped: Indices  # the sequence of each chunk that would count, were it well formed
    token_offsets: Indices | None = None  # None: the tokens are unknown
    tags: Array | None = None  # an id for each of those tokens
    placed: Spans | None = None  # the same rows in their text, with all their columns; None for plain tags

    def take(self, which: Array) -> "Side":
        placed = None if self.placed is None else self.placed.take(which)
        return replace(self, chunks=self.chunks.take(which), placed=placed)

    def in_text(self, which: Indices | slice = slice(None)) -> Spans:
        """Give the chunks, or some of them, as a frame takes them."""
        if self.placed is not None:
            return self.placed.take(which)
        return self.chunks.on_host().take(which).with_sequences(self.offsets)

    def on_host(self) -> "Side":
        return replace(self, chunks=self.chunks.on_host())

    def untyped(self) -> "Side":
        """Give all chunks one type. Two in one place stay two."""
        types = namespace(self.chunks.types).zeros_like(self.chunks.types)
        side = replace(self, chunks=replace(self.chunks.with_columns(type=types), names=(UNTYPED,)))
        # Chunks in one place were in the order of their types, and are now in that of their links.
        return side if side.chunks.link_numbers is None else side.take(merged([side.chunks])[1])

    def by_token(self) -> "Side":
        """Make each token of a chunk a chunk of its own, on the host."""
        chunks = self.chunks.on_host()
        lengths = chunks.ends - chunks.starts
        starts = runs(chunks.starts, offsets_of(lengths))
        tokens = chunks.with_columns(start=starts, end=starts + 1, type=np.repeat(chunks.types, lengths))
        return replace(self, chunks=tokens if chunks.disjoint else merged([tokens], once=True)[0], placed=None)


@dataclass(frozen=True)
class Rules:
    scheme: str | None = None
    strict: bool = False
    suffix: bool = False
    match: str = "exact"
    types: tuple[str, ...] | None = None
    exclude: tuple[str, ...] = ()
    rename: tuple[tuple[str, str], ...] = ()  # old and new

    @classmethod
    def of(
        cls,
        scheme: str | None = None,
        strict: bool = False,
        suffix: bool = False,
        match: str = "exact",
        types: Iterable[str] | None = None,
        exclude: Iterable[str] = (),
        rename: Iterable[str] | Mapping[str, str] = (),
    ) -> "Rules":
        """Checked, and in one spelling, so that equal settings have equal signatures."""
        if strict and scheme is None:
            raise needs_scheme("strict")
        listed = None if types is None else tuple(sorted(set(map(composed, types)) - {""}))
        rules = cls(
            None if scheme is None else scheme_name(scheme),
            strict,
            suffix,
            match,
            listed,
            tuple(sorted(set(map(composed, exclude)))),
            _renamings(rename) if rename else (),
        )
        if listed is not None and not any(map(rules.keeps, listed)):
            hint = f"List some that are not excluded, as in {option('types', ['PER', 'LOC'])}."
            raise InputError(f"{option('types')} leaves no type to count.", hint)
        return rules

    @property
    def typed(self) -> bool:
        return self.match not in ("untyped", "partial")

    @property
    def by_strings(self) -> bool:
        return self.match in ("text", "distinct")

    @property
    def listed(self) -> tuple[str, ...]:
        """The types that a result lists even if they have no chunk."""
        return tuple(filter(self.keeps, self.types or ())) if self.typed else (UNTYPED,)

    def keeps(self, type_name: str) -> bool:
        return type_name not in self.exclude and (self.types is None or type_name in self.types)

    def renamed(self, names: Iterable[str]) -> tuple[str, ...]:
        """Each name is looked up once, so A=B with B=A swaps the two."""
        new, names = dict(self.rename), tuple(map(composed, names))
        return tuple(map(new.get, names, names))

    def read_spans(self, lists: SpanLists) -> SpanLists:
        """Rename the spans' types, and leave out those that are then O."""
        spans = lists.spans.renamed(self.renamed(lists.spans.names))
        if "O" not in spans.names:
            return replace(lists, spans=spans)
        kept = spans.types != spans.names.index("O")
        return replace(lists, spans=spans.take(kept), offsets=offsets_of(kept)[lists.offsets])

    def table(self, tags: Sequences) -> TagTable:
        """With each name as one tag, even if it has layers."""
        assert tags.names is not None
        return tag_table(tags.names, self.scheme, self.suffix)

    def tables(self, tags: Sequences) -> list[TagTable]:
        """One for each layer. They have the same ids, and types of their own."""
        assert tags.names is not None
        return [tag_table(names, self.scheme, self.suffix) for names in layers_of(tags.names, self.scheme, self.suffix)]

    def as_read(self, tags: Sequences) -> Array:
        """Ids that are equal where the tags read the same, as B_PER and B-PER do."""
        assert tags.names is not None
        first = _first_alike(tags.names, self.scheme, self.suffix)
        return tags.values if first is None else namespace(tags.values).asarray(first).take(tags.values)

    def read(self, tags: Sequences, role: str) -> Side:
        """The chunks of all layers. Columns with the same names get the same types."""
        xp, tables = namespace(tags.values), self.tables(tags)
        types = tuple(sorted({name for table in tables for name in self.renamed(table.types)}))
        seen: set[str] = set()
        counted: list[Spans] = []
        dropped = [np.zeros(0, np.int64)]
        for table in tables:
            chunks, names = lenient_chunks(tags, table, role), self.renamed(table.types)
            found = tally(chunks.types, len(names))
            seen.update(table.types[number] for number in found)
            # The tag B-O has a type, as in seqeval, but a type that is renamed to O is none.
            keeps = [
                self.keeps(new) and (new == old or new != "O") for old, new in zip(table.types, names, strict=True)
            ]
            if found and (self.strict or not all(keeps[number] for number in found)):
                kept = xp.asarray(keeps).take(chunks.types)
                sound = well_formed(chunks, tags, table) if self.strict else kept
                dropped.append(to_host(owners(tags.offsets, chunks.starts[kept & ~sound])))
                chunks = chunks.take(kept & sound)
            counted.append(chunks.renamed(names, types))
        chunks = counted[0] if len(counted) == 1 else merged(counted, once=True)[0]
        return Side(tags.offsets, chunks, frozenset(seen), np.hstack(dropped), tags.offsets, self.as_read(tags))

    @property
    def strictly(self) -> str:
        """The options that drop ill-formed chunks, for a message."""
        return f"{option('strict', True)} {option('scheme', self.scheme)}"

    def judge_drops(self, kept: int, dropped: int, role: str, file: str) -> None:
        """Stop if --strict leaves next to nothing of a side, whose tags are then likely in another scheme."""
        if not dropped:
            return
        chunk = {"gold": "gold chunk", "pred": "predicted chunk", "baseline": "baseline chunk"}.get(role, "chunk")
        how_many = f"{dropped:,} of {kept + dropped:,} {chunk}s" if kept else f"every {chunk}, {dropped:,} in all"
        finding = f"{self.strictly} drops {how_many}."
        validate = worded(files="`seqeval-cli validate`", python="validate()")
        cure = f"Are the tags in another scheme? {validate} lists the schemes that fit."
        doubtful, notable = dropped > 9 * kept and dropped >= _ENOUGH_TO_TELL, dropped > kept
        if role == "gold":  # without any, every prediction would score alike
            doubtful, notable = doubtful or not kept, 9 * dropped > kept
        elif role in ("pred", "baseline"):  # an untrained model's chunks may all be ill formed
            doubtful, notable = doubtful and not called_from_python(), not kept
        if doubtful:
            doubt("scheme", finding, cure, file=file)
        elif notable and "scheme" not in accepted_doubts():
            warn(f"{finding} {cure}")


def types_in(spans: Spans) -> frozenset[str]:
    """Give the types that some span has."""
    return frozenset(composed(spans.names[number]) for number in tally(spans.types, len(spans.names)))


def _renamings(given: Iterable[str] | Mapping[str, str]) -> tuple[tuple[str, str], ...]:
    pairs = given.items() if isinstance(given, Mapping) else (pair for one in given for pair in _pairs_in(one))
    found: dict[str, str] = {}
    for old, new in (map(composed, pair) for pair in pairs):
        if not old or not new:
            hint = "It takes the old type and the new, as in PERSON=PER."
            raise InputError(f"{option('rename')} has {old or new!r} alone.", hint)
        if found.setdefault(old, new) != new:
            raise InputError(f"{option('rename')} turns {old!r} into both {found[old]!r} and {new!r}.")
    return tuple(sorted(found.items()))


def _pairs_in(text: str) -> list[tuple[str, str]]:
    """Split A=B,C=D into its pairs. With one equals sign, a comma is part of a name."""
    parts = [part.strip() for part in text.split(",") if part.strip()] if text.count("=") > 1 else [text]
    return [part.partition("=")[::2] for part in parts]


@lru_cache(maxsize=64)
def _first_alike(names: tuple[str, ...], scheme: str | None, suffix: bool) -> Array | None:
    """For each tag, the first that reads the same in every layer; None if no two do."""
    first: dict[tuple[str, ...], int] = {}
    ids = [
        first.setdefault(parts, tag) for tag, parts in enumerate(zip(*layers_of(names, scheme, suffix), strict=True))
    ]
    return None if len(first) == len(names) else np.array(ids, np.int16)
