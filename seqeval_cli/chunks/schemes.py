"""What each tag means: its type, where it puts a boundary, and what its scheme demands of its neighbours."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from itertools import zip_longest
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from seqeval_cli.doubts import doubt
from seqeval_cli.errors import InputError, option, worded
from seqeval_cli.sequences import MAX_TAGS, Array

UNTYPED = "_"
_RESERVED = re.compile(r"<.*>|\[.*\]|@@.*@@")  # <pad>, [CLS], @@PADDING@@
# B-PER, B.PER, with any dash, NE=B-PER, PER-B, and OntoNotes' (PER*
_PREFIXED = r"(?:^|[|= ])(?:[BIbi][-_.:/\u2010-\u2015]|[ESMLU][-_])\S|\S[-_][BI]$|^\(\w+[*)]|^\*\)$"


class Scheme(NamedTuple):
    prefixes: str
    cannot_open: str = ""  # prefixes that only continue a chunk
    cannot_close: str = ""  # prefixes after which the chunk must go on
    only_after_its_type: str = ""  # IOB1's B, which parts two chunks of one type
    only_before_its_type: str = ""  # IOE1's E, likewise


SCHEMES = {
    "IOB2": Scheme("BI", cannot_open="I"),
    "IOB1": Scheme("BI", only_after_its_type="B"),
    "IOE2": Scheme("IE", cannot_close="I"),
    "IOE1": Scheme("IE", only_before_its_type="E"),
    "IOBES": Scheme("BIES", cannot_open="IE", cannot_close="BI"),
    "BILOU": Scheme("BILU", cannot_open="IL", cannot_close="BI"),
    "BMES": Scheme("BMES", cannot_open="ME", cannot_close="BM"),
    "IO": Scheme("I"),
    "plain": Scheme(""),
    "token": Scheme(""),
}
_ANY_SCHEME = Scheme("BIESMLU")
_SPELLINGS = {name.upper(): name for name in SCHEMES} | {"IOB": "IOB2", "BIO": "IOB2", "IOE": "IOE2", "BIOES": "IOBES"}


def scheme_name(spelling: str) -> str:
    """The name in SCHEMES of a scheme written in any case, or by another of its names."""
    if spelling.upper() not in _SPELLINGS:
        raise InputError(f"There is no scheme {spelling!r}.", f"{option('scheme')} takes {', '.join(SCHEMES)}.")
    return _SPELLINGS[spelling.upper()]


def needs_scheme(switch: str) -> InputError:
    hint = f"Name the scheme of the tags, such as {option('scheme', 'IOB2')}."
    return InputError(f"{option(switch, True)} needs {option('scheme')}.", hint)


def paddle_names(scheme: str | None, num_chunk_types: int) -> tuple[str, ...]:
    """Names for Paddle's ids: type × positions + position, and then O."""
    name = scheme_name(scheme) if scheme else None
    if name not in ("IOB2", "IOE2", "IOBES", "plain"):
        schemes = f"{option('scheme', 'IOB')}, IOE, IOBES or plain"
        raise InputError(f"{option('num_chunk_types')} needs {schemes}, the schemes that Paddle numbers.")
    prefixes = [f"{prefix}-" for prefix in SCHEMES[name].prefixes] or [""]
    most = (MAX_TAGS - 1) // len(prefixes)
    if not 1 <= num_chunk_types <= most:
        message = f"{option('num_chunk_types')} is {num_chunk_types}."
        raise InputError(message, f"With {name} it must be from 1 to {most:,}.")
    return (*(f"{prefix}{number}" for number in range(num_chunk_types) for prefix in prefixes), "O")


@dataclass(frozen=True, eq=False)
class TagTable:
    """Arrays with an entry per tag id. Each rule between two tags compares one entry of each, so nothing is K × K."""

    names: tuple[str, ...]
    scheme: str | None
    suffix: bool
    types: tuple[str, ...]  # sorted
    type_of: NDArray[np.int16]  # index into `types`; -1 for O, and for a tag that cannot be read
    leaves_open: NDArray[np.int16]  # the type whose chunk may go on after this tag, else -1
    continues: NDArray[np.int16]  # the type whose chunk this tag may continue, else -2
    cannot_open: NDArray[np.bool_]
    cannot_close: NDArray[np.bool_]
    only_after_its_type: NDArray[np.bool_]
    only_before_its_type: NDArray[np.bool_]
    unreadable: tuple[int, ...]  # an error only where a token has one of these tags

    def problem(self, tag: int) -> tuple[str, str]:
        """Say why a tag cannot be read, and what to do. Tables are cached, and so hold no messages."""
        prefixed = any(map(looks_prefixed, self.names)) or _lack_hyphens(self.names)
        return _problem(self.names[tag], self.scheme, self.suffix, prefixed)

    def joins(self, previous: Array, current: Array) -> NDArray[np.bool_]:
        """The lenient reading: whether neighbours with these tags are in one chunk. The ids broadcast."""
        return np.asarray(self.leaves_open[previous] == self.continues[current])

    def allowed(self) -> tuple[NDArray[np.bool_], NDArray[np.bool_], NDArray[np.bool_]]:
        """The starts [K], steps [from, to] and ends [K] of well-formed sequences. None has a tag such as <pad>."""
        if self.scheme is None:
            raise needs_scheme("constrain")
        usable = np.ones(len(self.names), bool)
        for tag in self.unreadable:
            if not _RESERVED.fullmatch(self.names[tag]):
                raise InputError(*self.problem(tag))
            usable[tag] = False
        joined = self.leaves_open[:, None] == self.continues
        same_type = self.type_of[:, None] == self.type_of
        steps = joined | ~(self.cannot_close[:, None] | self.cannot_open)
        steps &= same_type | ~(self.only_before_its_type[:, None] | self.only_after_its_type)
        steps &= usable[:, None] & usable
        starts = usable & ~(self.cannot_open | self.only_after_its_type)
        return starts, steps, usable & ~(self.cannot_close | self.only_before_its_type)


@lru_cache(maxsize=64)
def tag_table(names: tuple[str, ...], scheme: str | None, suffix: bool = False) -> TagTable:
    """Read every name. Without a scheme, the prefixes of all schemes are understood."""
    if len(names) > MAX_TAGS:
        raise InputError(f"There are {len(names):,} tags, and at most {MAX_TAGS:,} can be read as chunks.")
    scheme = scheme_name(scheme) if scheme else None
    rules = SCHEMES[scheme] if scheme else _ANY_SCHEME
    prefixes, type_names, unreadable = ["O"] * len(names), {}, []
    for tag, name in enumerate(names):
        if name.upper() == "O":
            continue
        prefix, type_name = split_tag(name, suffix) if rules.prefixes else ("S" if scheme == "token" else "I", name)
        if name and prefix in tuple(rules.prefixes or "IS"):
            prefixes[tag], type_names[tag] = prefix, type_name
        else:
            unreadable.append(tag)
    types = tuple(sorted(set(type_names.values())))
    index = {name: number for number, name in enumerate(types)}
    type_of = np.array([index[type_names[tag]] if tag in type_names else -1 for tag in range(len(names))], np.int16)

    def has(letters: str) -> NDArray[np.bool_]:
        return np.array([prefix in letters for prefix in prefixes], bool)

    return TagTable(
        names,
        scheme,
        suffix,
        types,
        type_of,
        leaves_open=np.where(has("BIM"), type_of, np.int16(-1)),
        continues=np.where(has("IMEL"), type_of, np.int16(-2)),
        cannot_open=has(rules.cannot_open),
        cannot_close=has(rules.cannot_close),
        only_after_its_type=has(rules.only_after_its_type),
        only_before_its_type=has(rules.only_before_its_type),
        unreadable=tuple(unreadable),
    )


def split_tag(name: str, suffix: bool = False) -> tuple[str, str]:
    """The would-be prefix, in upper case, and the type."""
    name = hyphenated(name, suffix)
    prefix, _, type_name = name.rpartition("-")[::-1] if suffix else name.partition("-")
    return prefix.upper(), type_name or UNTYPED


def hyphenated(name: str, suffix: bool) -> str:
    """B_PER as B-PER."""
    if suffix:
        return hyphenated(name[::-1], False)[::-1]
    return (
        f"{name[0]}-{name[2:]}" if name[1:2] == "_" and name[2:] and name[0].upper() in _ANY_SCHEME.prefixes else name
    )


def _lack_hyphens(names: tuple[str, ...]) -> bool:
    """As BPER and IPER do."""
    return not {f"I{name[1:]}" for name in names if name[:1] == "B" and name[2:]}.isdisjoint(names)


def looks_prefixed(name: str) -> bool:
    return bool(re.search(_PREFIXED, name))


def judge_prefixes(scheme: str | None, types: Iterable[str], file: str) -> None:
    """Stop if a scheme without prefixes has made types of whole tags that seem to have one."""
    if scheme in ("plain", "token") and (prefixed := list(filter(looks_prefixed, types))):
        finding = f"{option('scheme', scheme)} takes a whole tag such as {min(prefixed)!r} as a type."
        doubt("scheme", finding, f"If it has a prefix, leave out {option('scheme')}.", file=file)


def composed(name: str) -> str:
    """Put a name in NFC, in which types are compared."""
    if name.isascii():
        return name
    import unicodedata

    return unicodedata.normalize("NFC", name)


@lru_cache(maxsize=64)
def layers_of(names: tuple[str, ...], scheme: str | None, suffix: bool = False) -> tuple[tuple[str, ...], ...]:
    """What each name says in each layer: I-ORG|B_LOC is I-ORG in the first and B-LOC in the second."""
    names = tuple(map(composed, names))
    if scheme and not SCHEMES[scheme_name(scheme)].prefixes:
        return (names,)

    def is_tag(part: str) -> bool:
        return part.upper() == "O" or (len(part) > 2 and split_tag(part, suffix)[0] in tuple(_ANY_SCHEME.prefixes))

    def parts(name: str) -> list[str]:
        found = name.split("|")
        return [hyphenated(part, suffix) for part in (found if len(found) > 1 and all(map(is_tag, found)) else [name])]

    return tuple(zip_longest(*map(parts, names), fillvalue="O")) or ((),)


def _problem(name: str, scheme: str | None, suffix: bool, prefixed: bool) -> tuple[str, str]:
    """Where other tags are `prefixed`, --scheme plain would score each as a type of its own: it is never the hint."""
    known = tuple(_ANY_SCHEME.prefixes)
    shown = repr(name if len(name) <= 60 else f"{name[:60]}…")
    if not name:
        return "The tag is empty.", "A token outside every chunk has the tag O."
    if scheme and split_tag(name, suffix)[0] in known:
        return (
            f"The tag {shown} is outside the scheme {scheme}, which has {', '.join(SCHEMES[scheme].prefixes)} and O.",
            f"Give the {option('scheme')} that the tags are written in.",
        )
    message = f"The tag {shown} has no {'suffix such as -B' if suffix else 'prefix such as B-'}."
    if split_tag(name, not suffix)[0] in known:
        switch = option("suffix", True)
        return message, f"It has a prefix: leave out {switch}." if suffix else f"For tags written PER-B, add {switch}."
    tags, count = option("tags"), option("num_chunk_types")
    if name == "0":
        return message, f"Is this zero meant as the letter O? If the tags are ids, give {tags} or {count}."
    if re.fullmatch(r"-?[0-9]+(\.0)?", name):
        return message, f"If the tags are ids, give {tags}, or {count} for Paddle's numbering."
    if re.search(r"(^|[/:])-?[0-9]*\.[0-9]+$", name):
        return message, (
            "Is this the right column? A probability is dropped only where every tag of the column ends in one."
        )
    if key := re.search(r"(?:^|\|)(\w+)=[BIESMLU][-_]", name):
        return message, f"For tags in the MISC column of CoNLL-U, name their key: PATH.conllu:{key[1]}."
    if looks_prefixed(name):
        return message, "A tag is O, or one prefix, a hyphen and a type, as in B-PER."
    if prefixed or _RESERVED.fullmatch(name) or name in ("_", "-", "X"):
        return message, (
            f"If it means no chunk, add {option('outside', name[:60])}. If gold has it at positions that are not "
            f"to be scored, add {option('ignore_tag', name[:60])}. Otherwise, is this the right column?"
        )
    return message, (
        f"Is this the right column? For tags without prefixes, use {option('scheme', 'plain')} (a run of one type is "
        f"a chunk) or {option('scheme', 'token')} (each token is one). For a model's replies or marked-up text, "
        f"give {option('parse')}{worded(files=', with a string column or PATH:lines')}."
    )
