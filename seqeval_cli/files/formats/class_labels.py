"""The names of ids, which Hugging Face keeps in a table's metadata."""

import functools
import json
from typing import Any

from seqeval_cli.errors import InputError
from seqeval_cli.files.formats.span_keys import part_of


@functools.lru_cache(16)  # shards repeat their metadata
def class_labels(metadata: bytes | None) -> dict[str, tuple[str, ...]]:
    """The names of each `ClassLabel` column, from the schema's `huggingface` metadata."""
    try:
        features = json.loads(metadata or "{}").get("info", {}).get("features", {}).items()
    except (ValueError, AttributeError, RecursionError):
        raise InputError("its Hugging Face metadata is damaged.", "Write the file again.") from None
    found = {}
    for column, feature in features:
        feature = _unwrapped(feature)
        if isinstance(feature, dict) and "_type" not in feature:  # spans, whose types may be labels
            feature = next((_unwrapped(own) for key, own in feature.items() if part_of(key) == "type"), feature)
        if isinstance(feature, dict) and isinstance(feature.get("names"), list) and feature["names"]:
            found[column] = tuple(map(str, feature["names"]))
    return found


def _unwrapped(feature: Any) -> Any:
    """By version, a label is wrapped in a Sequence, List or LargeList, or in a bare array."""
    while (isinstance(feature, list) and feature) or (isinstance(feature, dict) and "feature" in feature):
        feature = feature[0] if isinstance(feature, list) else feature["feature"]
    return feature
