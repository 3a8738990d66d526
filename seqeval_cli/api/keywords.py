"""The keywords that the functions share, checked as the commands' options are."""

import os
from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

import numpy as np

from seqeval_cli.api.values import Values, optional_array, token_source
from seqeval_cli.errors import Trouble
from seqeval_cli.files.pieces import ReadOptions
from seqeval_cli.inputs.request import Reading
from seqeval_cli.resources import Resources, resources_for

TagNames: TypeAlias = Iterable[str] | Mapping[int, str] | Mapping[str, str] | str | os.PathLike[str] | None


def resources(device: str | None, threads: int | None, max_memory: int | str | None) -> Resources:
    name = str(device or os.environ.get("SEQEVAL_DEVICE") or "cpu")
    return resources_for(name, threads, None if max_memory is None else str(max_memory))


def reading(
    lod: Values, lengths: Values, mask: Values, no_padding: bool, ignore_id: int, suffix: bool = False
) -> Reading:
    masking = None if mask is None else token_source("mask", mask, flat=lod is not None)
    cuts = optional_array("lod", lod), optional_array("lengths", lengths)
    return Reading(*cuts, masking, no_padding, ignore_id, options=ReadOptions(suffix=suffix))


def tag_names(tags: TagNames) -> tuple[str, ...] | None:
    """Names by id, an `id2label`, or whatever --tags takes."""
    if tags is None:
        return None
    import json

    from seqeval_cli.files.formats.tag_names import read_tag_names

    tags = getattr(tags, "names", tags) if hasattr(tags, "int2str") else tags  # a ClassLabel
    if isinstance(tags, str | os.PathLike):
        return read_tag_names(os.fspath(tags))
    if isinstance(tags, Mapping):
        by_id = {str(key): name for key, name in tags.items()}
        if set(by_id) != set(map(str, range(len(by_id)))):
            raise Trouble("tags does not map the ids 0, 1, 2, ... to names.", "Give id2label, not label2id.")
        tags = [by_id[str(number)] for number in range(len(by_id))]
    if isinstance(tags, set | frozenset) or not (names := list(tags)) or not all(isinstance(n, str) for n in names):
        raise Trouble("tags must list the tags' names, as strings, in the order of their ids.")
    return read_tag_names(json.dumps(names))


def dtype_name(dtype: Any) -> str | None:
    """By name, or NumPy's or PyTorch's own."""
    if dtype is None:
        return None
    return np.dtype(dtype).name if isinstance(dtype, type) else str(dtype).removeprefix("torch.")
