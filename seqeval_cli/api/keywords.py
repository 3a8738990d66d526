"""From a function's keywords to the fields of its request."""

import json
import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

from seqeval_cli.api.values import array_source, optional_array, token_source
from seqeval_cli.commands.request import Target
from seqeval_cli.errors import InputError
from seqeval_cli.files.outputs.targets import Collected

TagNames: TypeAlias = Iterable[str] | Mapping[int, str] | Mapping[str, str] | str | os.PathLike[str] | None


@dataclass(frozen=True)
class InMemory(Target):
    """An output that is kept in memory."""

    rows: Collected = field(default_factory=Collected)

    def open(self, formats: tuple[str, ...]) -> Collected:
        return self.rows


def rows_of(target: Target | None) -> Collected | None:
    return target.rows if isinstance(target, InMemory) else None


def records_of(target: Target | None) -> list[dict[str, Any]] | None:
    return None if (rows := rows_of(target)) is None else rows.records()


def options_of(keywords: Mapping[str, Any], **own: Any) -> dict[str, Any]:
    """A function's `locals()` as its request takes them. `own` are those that the function has converted itself."""
    options = {
        name: _CONVERTERS[name](name, value) if name in _CONVERTERS and value is not None else value
        for name, value in keywords.items()
        if name not in own and (value is not None or name not in ("exclude", "rename"))
    }
    if options.get("mask") is not None:
        options["mask"] = token_source("mask", options["mask"], flat=options.get("lod") is not None)
    return options | own


def tag_names(name: str, tags: Any) -> str:
    """Names by id, or an `id2label`, as the text that --tags takes."""
    tags = getattr(tags, "names", tags) if hasattr(tags, "int2str") else tags  # a ClassLabel
    if isinstance(tags, str | os.PathLike):
        return str(os.fspath(tags))
    if isinstance(tags, Mapping):
        by_id = {str(key): tag for key, tag in tags.items()}
        if set(by_id) != set(map(str, range(len(by_id)))):
            raise InputError(f"{name} does not map the ids 0, 1, 2, ... to names.", "Give id2label, not label2id.")
        tags = [by_id[str(number)] for number in range(len(by_id))]
    if isinstance(tags, set | frozenset) or not (names := list(tags)) or not all(isinstance(n, str) for n in names):
        raise InputError(f"{name} must list the tags' names, as strings, in the order of their ids.")
    return json.dumps(names)


def _dtype_name(_: str, dtype: Any) -> str:
    """By name, or NumPy's or PyTorch's own."""
    return np.dtype(dtype).name if isinstance(dtype, type) else str(dtype).removeprefix("torch.")


def _one_or_more(_: str, words: Any) -> tuple[str, ...]:
    return (words,) if isinstance(words, str) else tuple(map(str, words))


def _types(name: str, types: Any) -> tuple[str, ...]:
    return _one_or_more(name, map(str.strip, types.split(",")) if isinstance(types, str) else types)


def _renamings(name: str, rename: Any) -> tuple[str, ...]:
    """A dictionary from old to new, or what --rename takes."""
    return _one_or_more(name, map("{}={}".format, rename, rename.values()) if isinstance(rename, Mapping) else rename)


def _kept(name: str, asked: bool) -> InMemory | None:
    return InMemory(name) if asked else None


# A keyword that is not here goes to the request as it is.
_CONVERTERS: dict[str, Callable[[str, Any], Any]] = {
    **dict.fromkeys(("lod", "lengths", "start", "end", "weights"), optional_array),
    **dict.fromkeys(("tags", "pred_tags", "baseline_tags"), tag_names),
    **dict.fromkeys(("errors", "changes", "marginals", "chunks", "grad_emissions", "grad_transitions"), _kept),
    **dict.fromkeys(("scheme", "to"), lambda _, one: getattr(one, "__name__", one)),  # perhaps of seqeval_cli.scheme
    "types": _types,
    "exclude": _one_or_more,
    "rename": _renamings,
    "upstream": array_source,
    "dtype": _dtype_name,
    "device": lambda _, device: str(device) if device else None,
    "max_memory": lambda _, size: str(size),
}
