"""Search one text for many strings, in time that grows with their sum and not with their product."""

import operator
from collections.abc import Collection, Iterator

import numpy as np
import pyarrow as pa

from seqeval_cli.errors import option, warn
from seqeval_cli.sequences import Array, Indices

_FEW = 64  # strings, for each of which a pass over the text costs less than an automaton
_HEAD = 48  # characters of each string that the automaton holds
_WINDOW = 1 << 14  # characters searched at a time, which bounds the list of matches


def contained(strings: pa.Array, texts: pa.Array, owners: Indices) -> Array:
    """Tell which strings occur in their texts. `owners` gives the number of each one's text, and never falls."""
    # Neither Arrow nor NumPy searches each text for a pattern of its own without copying the text.
    needles, haystacks = strings.to_numpy(zero_copy_only=False), texts.to_numpy(zero_copy_only=False)
    counts, found = np.bincount(owners), np.zeros(len(needles), bool)
    few = counts[owners] <= _FEW
    found[few] = np.fromiter(map(operator.contains, haystacks[owners[few]], needles[few]), bool)
    for owner in np.flatnonzero(counts > _FEW):
        rows = slice(*owners.searchsorted([owner, owner + 1]))
        present = {"", *(string for string, _ in _by_automaton(haystacks[owner], set(needles[rows]) - {""}))}
        found[rows] = list(map(present.__contains__, needles[rows]))
    return found


def occurrences_in(text: str, strings: Collection[str]) -> Iterator[tuple[str, int]]:
    """Give every occurrence of each string, with its start. Those of one string come from left to right."""
    if len(strings) > _FEW:
        yield from _by_automaton(text, strings)
        return
    for string in strings:
        start = -1
        while (start := text.find(string, start + 1)) >= 0:
            yield string, start


def _by_automaton(text: str, strings: Collection[str]) -> Iterator[tuple[str, int]]:
    from ahocorasick_rs import AhoCorasick, Implementation

    lengths: dict[str, set[int]] = {}
    for string in strings:
        lengths.setdefault(string[:_HEAD], set()).add(len(string))
    heads, wanted = list(lengths), frozenset(strings)
    automaton = AhoCorasick(heads, implementation=Implementation.ContiguousNFA)
    for base in range(0, len(text), _WINDOW):
        for head, start, _ in automaton.find_matches_as_indexes(text[base : base + _WINDOW + _HEAD], overlapping=True):
            for length in lengths[heads[head]] if start < _WINDOW else ():
                if len(string := text[base + start : base + start + length]) == length and string in wanted:
                    yield string, base + start


def warn_of_case(absent: int, in_another_case: int, source: str) -> None:
    """Warn if over a tenth of the strings that are nowhere in their text would be found but for their letter case."""
    if 10 * in_another_case > absent:
        warn(
            f"Of the {absent:,} strings of {source} that are nowhere in their text, {in_another_case:,} are there in "
            f"another letter case. {option('ignore_case', True)} finds those."
        )
