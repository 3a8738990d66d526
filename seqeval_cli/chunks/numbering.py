"""A Python caller's lists of tags as ids and their names."""

import functools
import importlib
import re
from collections.abc import Sequence
from itertools import chain, count
from types import ModuleType
from typing import Any

import numpy as np

from seqeval_cli.sequences import MAX_TAGS, Array, Sequences, offsets_of

_USUAL = re.compile(r"O|[BIESMLU]-[\w.-]+")
_MOST_REMEMBERED = 300
_remembered: tuple[str, ...] = ()


def numbered(sides: Sequence[list[Any]], known: tuple[str, ...] = ()) -> list[Sequences] | None:
    """With one list of names, which starts with `known`. None unless all are lists of at most MAX_TAGS strings."""
    ids, found = dict(zip(known, count())), []
    for rows in sides:
        if (side := _number(rows, ids)) is None:
            return None
        found.append(side)
    names = known if len(ids) == len(known) else tuple(ids)
    return [Sequences(values, offsets, names) for values, offsets in found]


def numbered_as_before(sides: Sequence[list[Any]]) -> list[Sequences] | None:
    """Usual tags keep their ids from call to call, so that the tables which are cached by names serve each batch.

    There may thus be names that no token has.
    """
    global _remembered
    found = numbered(sides, _remembered)
    if found and (names := found[0].names or ()) is not _remembered and are_usual(names):
        _remembered = names if len(names) <= _MOST_REMEMBERED else ()
    return found


@functools.lru_cache(maxsize=16)
def are_usual(names: tuple[str, ...]) -> bool:
    """Whether each is O or like B-PER: no id, special tag, layer or confidence, which have readings of their own."""
    return all(map(_USUAL.fullmatch, names))


@functools.cache
def compiled() -> ModuleType | None:
    """The extension module, or None where the package was installed without a compiler."""
    try:
        return importlib.import_module("seqeval_cli.chunks._numbering")
    except ModuleNotFoundError:
        return None


def _number(rows: list[Any], ids: dict[str, int]) -> tuple[Array, Array] | None:
    if (extension := compiled()) is None:
        return _number_in_python(rows, ids)
    found = extension.number(rows, ids, MAX_TAGS)
    return (np.frombuffer(found[0], np.int16), np.frombuffer(found[1], np.int64)) if found else None


def _number_in_python(rows: list[Any], ids: dict[str, int]) -> tuple[Array, Array] | None:
    if not set(map(type, rows)) <= {list} or not isinstance(next(chain.from_iterable(rows), ""), str):
        return None
    tags = list(chain.from_iterable(rows))
    try:
        new = [tag for tag in dict.fromkeys(tags) if tag not in ids]
    except TypeError:  # a list or a dictionary among them
        return None
    if len(ids) + len(new) > MAX_TAGS or not all(isinstance(tag, str) for tag in new):
        return None
    ids.update(zip(map(str.__str__, new), count(len(ids))))
    lengths = np.fromiter(map(len, rows), np.int64, len(rows))
    return np.fromiter(map(ids.__getitem__, tags), np.int16, len(tags)), offsets_of(lengths)
