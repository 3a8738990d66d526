"""The settings that decide which chunks count, and when one is right."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace

import numpy as np

from seqeval_cli.chunks.from_tags import Chunks, lenient_chunks, tally, well_formed
from seqeval_cli.chunks.schemes import UNTYPED, TagTable, scheme_name, split_tag, tag_table
from seqeval_cli.devices import namespace
from seqeval_cli.errors import Trouble, warn
from seqeval_cli.sequences import Array, Sequences

MATCHES = ("exact", "untyped", "overlap", "partial")


@dataclass(frozen=True, eq=False)
class Side:
    """One side of a batch, as the rules read it."""

    tags: Sequences
    types: tuple[str, ...]  # the names of `chunks.types`
    chunks: Chunks  # those that count
    dropped: Chunks  # those that would, were they well formed
    seen: frozenset[str]  # the types of all chunks, counted or not


@dataclass(frozen=True)
class Rules:
    scheme: str | None = None
    strict: bool = False
    suffix: bool = False
    match: str = "exact"
    types: tuple[str, ...] | None = None
    exclude: tuple[str, ...] = ()

    @classmethod
    def of(
        cls,
        scheme: str | None = None,
        strict: bool = False,
        suffix: bool = False,
        match: str = "exact",
        types: Iterable[str] | None = None,
        exclude: Iterable[str] = (),
    ) -> "Rules":
        """Checked, and in one spelling, so that equal settings have equal signatures."""
        if strict and scheme is None:
            raise Trouble("--strict needs --scheme.", "Name the scheme of the tags, such as --scheme IOB2.")
        if match.lower() not in MATCHES:
            raise Trouble(f"There is no --match {match!r}.", f"It takes {', '.join(MATCHES)}.")
        listed = None if types is None else tuple(sorted(set(types) - {""}))
        rules = cls(
            None if scheme is None else scheme_name(scheme),
            strict,
            suffix,
            match.lower(),
            listed,
            tuple(sorted(set(exclude))),
        )
        if listed is not None and not any(map(rules.keeps, listed)):
            raise Trouble("--types leaves no type to count.", "List some that are not excluded, as in --types PER,LOC.")
        return rules

    @property
    def typed(self) -> bool:
        return self.match in ("exact", "overlap")

    @property
    def listed(self) -> tuple[str, ...]:
        """The types that a result lists even if they have no chunk."""
        return tuple(filter(self.keeps, self.types or ())) if self.typed else (UNTYPED,)

    def keeps(self, type_name: str) -> bool:
        return type_name not in self.exclude and (self.types is None or type_name in self.types)

    def table(self, tags: Sequences) -> TagTable:
        assert tags.names is not None
        return tag_table(tags.names, self.scheme, self.suffix)

    def kept(self, table: TagTable) -> Array:
        """Whether each of the table's types counts."""
        return np.array([self.keeps(name) for name in table.types], bool)

    def read(self, tags: Sequences, role: str) -> Side:
        xp, table = namespace(tags.values), self.table(tags)
        chunks = lenient_chunks(tags, table, role)
        seen = frozenset(table.types[number] for number in tally(chunks.types, len(table.types)))
        dropped = chunks[xp.zeros(0, xp.int64)]
        if len(chunks) and (self.strict or not all(map(self.keeps, seen))):
            kept = xp.asarray(self.kept(table)).take(chunks.types)
            sound = well_formed(chunks, tags, table) if self.strict else kept
            chunks, dropped = chunks[kept & sound], chunks[kept & ~sound]
        if self.typed:
            return Side(tags, table.types, chunks, dropped, seen)
        return Side(tags, (UNTYPED,), replace(chunks, types=xp.zeros_like(chunks.types)), dropped, seen)

    def warn_of(self, seen: Collection[str]) -> None:
        """Say what looks like a slip, given every type in the input."""
        spellings: dict[str, str] = {}
        for name in sorted({*seen, *(self.types or ())}):
            if (first := spellings.setdefault(name.casefold(), name)) != name:
                warn(f"The types {first!r} and {name!r} differ only in letter case, and count as two types.")
        known = f"The types are {_some(seen)}." if seen else "There are no chunks."
        for name in self.exclude:
            if name not in seen:
                warn(f"--exclude {name!r} matches nothing. {known}")
        if self.types is not None and seen and not any(name in seen for name in self.types):
            warn(f"--types matches nothing. {known}")
        for name in set(self.types or ()) - set(seen):
            from difflib import get_close_matches

            for near in get_close_matches(name, [other for other in seen if not self.keeps(other)], 1, 0.8):
                warn(f"--types {name!r} never occurs, and counts as 0 in the macro average. Is {near!r} meant?")
        if self.scheme in ("plain", "token"):
            prefixed = [name for name in seen if "-" in name and split_tag(name, self.suffix)[0] in ("B", "I")]
            if prefixed:
                warn(
                    f"--scheme {self.scheme} takes a whole tag such as {min(prefixed)!r} as a type. "
                    "To read its prefix, leave out --scheme."
                )


def _some(names: Collection[str]) -> str:
    return ", ".join(sorted(names)[:20]) + (", …" if len(names) > 20 else "")
