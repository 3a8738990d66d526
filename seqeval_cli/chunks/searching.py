"""Search one text for many strings, in time that grows with their sum and not with their product.

No compiled Aho-Corasick has wheels for all the platforms and Pythons that we serve, so NumPy hashes the text instead.
"""

import operator
from collections.abc import Collection, Iterator

import numpy as np
import pyarrow as pa

from seqeval_cli.errors import option, warn
from seqeval_cli.sequences import Array, Indices

_FEW = 64  # strings, for each of which a pass over the text costs less than hashing it
_HEAD = 16  # characters of each string that are hashed
_WINDOW = 1 << 15  # characters searched at a time, so that their hashes stay in the cache
_MIXER = np.uint64(0x9E3779B97F4A7C15)


def contained(strings: pa.Array, texts: pa.Array, owners: Indices) -> Array:
    """Tell which strings occur in their texts. `owners` gives the number of each one's text, and never falls."""
    # Neither Arrow nor NumPy searches each text for a pattern of its own without copying the text.
    needles, haystacks = strings.to_numpy(zero_copy_only=False), texts.to_numpy(zero_copy_only=False)
    counts, found = np.bincount(owners), np.zeros(len(needles), bool)
    few = counts[owners] <= _FEW
    found[few] = np.fromiter(map(operator.contains, haystacks[owners[few]], needles[few]), bool)
    for owner in np.flatnonzero(counts > _FEW):
        rows = slice(*owners.searchsorted([owner, owner + 1]))
        present = {"", *(string for string, _ in _by_hashes(haystacks[owner], set(needles[rows]) - {""}))}
        found[rows] = list(map(present.__contains__, needles[rows]))
    return found


def occurrences_in(text: str, strings: Collection[str]) -> Iterator[tuple[str, int]]:
    """Give every occurrence of each string, with its start. Those of one string come from left to right."""
    if len(strings) > _FEW:
        yield from _by_hashes(text, strings)
        return
    for string in strings:
        start = -1
        while (start := text.find(string, start + 1)) >= 0:
            yield string, start


def _by_hashes(text: str, strings: Collection[str]) -> Iterator[tuple[str, int]]:
    """Compare a hash of each string's head with that of every run of the text, and then check the few that agree."""
    lengths: dict[str, set[int]] = {}
    for string in strings:
        lengths.setdefault(string[:_HEAD], set()).add(len(string))
    heads, sizes = np.array(list(lengths), f"U{_HEAD}").view(np.uint32), np.fromiter(map(len, lengths), np.int64)
    every = np.zeros(len(sizes), np.uint64)
    for at in range(_HEAD):
        every = np.where(at < sizes, (every + heads[at::_HEAD]) * _MIXER, every)
    shift, wanted, head_sizes = np.uint64(60 - len(every).bit_length()), frozenset(strings), set(sizes.tolist())
    likely = np.zeros(1 << 64 - int(shift), bool)  # by a hash's first bits, which spares most runs the search
    likely[every >> shift] = True
    every.sort()
    for base in range(0, len(text), _WINDOW):
        codes = np.frombuffer(text[base : base + _WINDOW + _HEAD].encode("utf-32-le"), "<u4").astype(np.uint64)
        hashes = np.zeros(min(_WINDOW, len(codes)), np.uint64)
        for size in range(1, min(max(head_sizes, default=0), len(codes)) + 1):
            last = codes[size - 1 : size - 1 + len(hashes)]
            hashes = (hashes[: len(last)] + last) * _MIXER
            if size not in head_sizes:
                continue
            starts = np.flatnonzero(likely.take((hashes >> shift).view(np.int64)))
            starts = starts[every.take(every.searchsorted(hashes[starts]), mode="clip") == hashes[starts]]
            for start in (starts + base).tolist():
                for length in lengths.get(text[start : start + size], ()):
                    if len(string := text[start : start + length]) == length and string in wanted:
                        yield string, start


def warn_of_case(absent: int, in_another_case: int, source: str) -> None:
    """Warn if over a tenth of the strings that are nowhere in their text would be found but for their letter case."""
    if 10 * in_another_case > absent:
        warn(
            f"Of the {absent:,} strings of {source} that are nowhere in their text, {in_another_case:,} are there in "
            f"another letter case. {option('ignore_case', True)} finds those."
        )
