"""Search one text for many strings, in time that grows with their sum and not with their product.

No compiled Aho-Corasick has wheels for all the platforms and Pythons that we serve, so NumPy hashes the text instead.
"""

import operator
from collections.abc import Collection, Iterator

import numpy as np
import pyarrow as pa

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
        occurrences = _by_hashes(haystacks[owner], set(needles[rows]) - {""}, once=True)
        present = {"", *(string for string, _ in occurrences)}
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


def _by_hashes(text: str, strings: Collection[str], *, once: bool = False) -> Iterator[tuple[str, int]]:
    """Compare a hash of each string's head with that of every run of the text, and then check the few that agree.

    With `once`, a string's later occurrences may be left out.
    """
    lengths: dict[str, set[int]] = {}
    for string in strings:
        lengths.setdefault(string[:_HEAD], set()).add(len(string))
    known, sizes, wanted = np.sort(_hashes_of(list(lengths))), set(map(len, lengths)), frozenset(strings)
    bits = len(known).bit_length() + 4
    likely, sought = np.zeros(1 << bits, bool), np.ones(len(known), bool)
    likely[known >> np.uint64(64 - bits)] = True  # a hash's first bits spare most runs the search
    for base in range(0, len(text), _WINDOW):
        for size, hashes in _hashes_of_runs(text[base : base + _WINDOW + _HEAD], sizes):
            starts = np.flatnonzero(likely.take((hashes >> np.uint64(64 - bits)).view(np.int64)))
            numbers = known.searchsorted(hashes[starts]).clip(max=len(known) - 1)
            agree = (known[numbers] == hashes[starts]) & sought[numbers]
            for start, number in zip((starts[agree] + base).tolist(), numbers[agree].tolist(), strict=True):
                for length in lengths.get(text[start : start + size], ()):
                    if len(string := text[start : start + length]) == length and string in wanted:
                        sought[number] = not (once and size < _HEAD)  # a shorter head is a whole string
                        yield string, start


def _hashes_of(heads: list[str]) -> Array:
    codes, sizes = np.array(heads, f"U{_HEAD}").view(np.uint32), np.fromiter(map(len, heads), np.int64)
    hashes: Array = np.full(len(heads), _MIXER)
    for at in range(_HEAD):
        hashes = np.where(at < sizes, (hashes + codes[at::_HEAD]) * _MIXER, hashes)
    return hashes


def _hashes_of_runs(window: str, sizes: Collection[int]) -> Iterator[tuple[int, Array]]:
    """For each of these sizes, hash the run of characters from each position of a window."""
    codes = np.frombuffer(window.encode("utf-32-le"), "<u4").astype(np.uint64)
    hashes: Array = np.full(min(_WINDOW, len(codes)), _MIXER)
    for size in range(1, max(sizes, default=0) + 1):
        last = codes[size - 1 : size - 1 + len(hashes)]
        hashes = (hashes[: len(last)] + last) * _MIXER
        if size in sizes:
            yield size, hashes
