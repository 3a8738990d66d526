"""The settings that decide which chunks count and when one is right, and a side as they leave it."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from seqeval_cli.chunks.matching import merged, tally
from seqeval_cli.chunks.schemes import (
    UNTYPED,
    TagTable,
    layers_of,
    looks_prefixed,
    needs_scheme,
    scheme_name,
    tag_table,
)
from seqeval_cli.chunks.tags import lenient_chunks, well_formed
from seqeval_cli.devices import namespace, to_host
from seqeval_cli.errors import InputError, option, warn, worded
from seqeval_cli.sequences import Array, Indices, Sequences, Spans, offsets_of, owners, runs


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
        listed = None if types is None else tuple(sorted(set(types) - {""}))
        rules = cls(
            None if scheme is None else scheme_name(scheme),
            strict,
            suffix,
            match,
            listed,
            tuple(sorted(set(exclude))),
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
        new = dict(self.rename)
        return tuple(new.get(name, name) for name in names)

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
            if found and (self.strict or not all(self.keeps(names[number]) for number in found)):
                kept = xp.asarray([self.keeps(name) for name in names]).take(chunks.types)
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

    def judge_drops(self, kept: int, dropped: int) -> None:
        """Refuse to drop all of gold's chunks, since every prediction would then score alike, and warn of many."""
        found = f"{self.strictly} drops"
        hint = worded(files="`seqeval-cli validate`", python="validate()") + " lists the schemes that fit."
        if dropped and not kept:
            raise InputError(
                f"{found} every gold chunk, {dropped:,} in all.", f"Are the tags in another scheme? {hint}"
            )
        if 10 * dropped > kept + dropped:
            warn(f"{found} {dropped:,} of {kept + dropped:,} gold chunks. Are the tags in another scheme? {hint}")

    def warn_of(self, written: Collection[str]) -> None:
        """Say what looks like a slip, given every type in the input, as it is written."""
        for old, _ in self.rename:
            if old not in written:
                warn(f"{option('rename', old)} matches nothing. {_known(written)}")
        seen = set(self.renamed(written))
        spellings: dict[str, str] = {}
        for name in sorted({*seen, *(self.types or ())}):
            if (first := spellings.setdefault(name.casefold(), name)) != name:
                warn(f"The types {first!r} and {name!r} differ only in letter case, and count as two types.")
        for name in self.exclude:
            if name not in seen:
                warn(f"{option('exclude', name)} matches nothing. {_known(seen)}")
        if self.types is not None and seen and not any(name in seen for name in self.types):
            warn(f"{option('types')} matches nothing. {_known(seen)}")
        for name in set(self.types or ()) - set(seen):
            from difflib import get_close_matches

            for near in get_close_matches(name, [other for other in seen if not self.keeps(other)], 1, 0.8):
                found = f"{option('types', name)} never occurs, and counts as 0 in the macro average."
                warn(f"{found} Is {near!r} meant?")
        self.warn_of_prefixes(written)

    def warn_of_prefixes(self, written: Collection[str]) -> None:
        if self.scheme in ("plain", "token") and (prefixed := list(filter(looks_prefixed, written))):
            warn(
                f"{option('scheme', self.scheme)} takes a whole tag such as {min(prefixed)!r} as a type. "
                f"If it has a prefix, the score is wrong: leave out {option('scheme')}."
            )


def warn_of_lone_types(gold: Collection[str], pred: Collection[str]) -> None:
    """Given the types that count on each side."""
    if (only_gold := set(gold) - set(pred)) and (only_pred := set(pred) - set(gold)):
        warn(
            f"Some types are only in gold ({_some(list(map(repr, only_gold)))}), and others only in the predictions "
            f"({_some(list(map(repr, only_pred)))}). If two mean the same, {option('rename')} gives them one name."
        )


def _renamings(given: Iterable[str] | Mapping[str, str]) -> tuple[tuple[str, str], ...]:
    pairs = given.items() if isinstance(given, Mapping) else (one.partition("=")[::2] for one in given)
    found: dict[str, str] = {}
    for old, new in pairs:
        if not old or not new:
            hint = "It takes the old type and the new, as in PERSON=PER."
            raise InputError(f"{option('rename')} has {old or new!r} alone.", hint)
        if found.setdefault(old, new) != new:
            raise InputError(f"{option('rename')} turns {old!r} into both {found[old]!r} and {new!r}.")
    return tuple(sorted(found.items()))


@lru_cache(maxsize=64)
def _first_alike(names: tuple[str, ...], scheme: str | None, suffix: bool) -> Array | None:
    """For each tag, the first that reads the same in every layer; None if no two do."""
    first: dict[tuple[str, ...], int] = {}
    ids = [
        first.setdefault(parts, tag) for tag, parts in enumerate(zip(*layers_of(names, scheme, suffix), strict=True))
    ]
    return None if len(first) == len(names) else np.array(ids, np.int16)


def _known(seen: Collection[str]) -> str:
    shown = [repr(name) if "--" in name else name for name in seen]  # lest it pass for an option
    return f"The types are {_some(shown)}." if seen else "There are no chunks."


def _some(names: Collection[str]) -> str:
    return ", ".join(sorted(names)[:20]) + (", …" if len(names) > 20 else "")
