"""Rows as an Arrow table."""

import functools
import json
from typing import Any

import numpy as np
import pyarrow as pa

from seqeval_cli.files.formats.column_types import retyped
from seqeval_cli.files.outputs.rows import Rows
from seqeval_cli.sequences import Sequences


def to_arrow(column: Any) -> Any:
    if isinstance(column, Sequences):
        if column.names is not None:
            values = pa.array(column.names, pa.string()).take(pa.array(column.values))
        else:
            values = to_arrow(column.values.astype(np.int64) if column.values.dtype.kind == "i" else column.values)
        return pa.ListArray.from_arrays(pa.array(column.offsets, pa.int32()), values)
    if not isinstance(column, np.ndarray):
        return column
    array = pa.array(column.reshape(-1))
    for axis in range(column.ndim - 1, 0, -1):  # plain lists, which every Parquet reader knows
        offsets = np.arange(np.prod(column.shape[:axis]) + 1) * column.shape[axis]
        array = pa.ListArray.from_arrays(pa.array(offsets, pa.int32()), array)
    return array


def to_python(column: Any) -> list[Any]:
    try:
        return list(column.to_pylist())
    except (ValueError, OverflowError):  # Python's dates stop at microseconds, and at the year 9999
        return list(column.cast(dates_as_text(column.type)).to_pylist())


def dates_as_text(kind: Any) -> Any:
    return retyped(kind, lambda own: pa.string() if pa.types.is_temporal(own) else own)


def _usual(kind: Any) -> Any:
    """One type for the many ways in which writers store the same values, so that shards agree."""
    if pa.types.is_dictionary(kind):
        return _usual(kind.value_type)
    if pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind):
        return pa.list_(_usual(kind.value_type))
    return pa.string() if pa.types.is_large_string(kind) or pa.types.is_string_view(kind) else kind


def in_usual_type(array: Any) -> Any:
    if pa.types.is_list_view(array.type) or pa.types.is_large_list_view(array.type):
        lengths = array.value_lengths().fill_null(0).to_numpy()
        offsets = pa.array(np.concatenate([[0], np.cumsum(lengths)]), pa.int32())
        array = pa.ListArray.from_arrays(offsets, array.flatten(), mask=array.is_null())
    kind = _usual(array.type)
    return array if array.type == kind else array.cast(kind)


def usual_table(batch: Any, names: list[str]) -> Any:
    columns = {name: in_usual_type(batch[name]) for name in names}
    return pa.table(columns, metadata=merged_metadata(dict.fromkeys(names, batch.schema)))


def to_table(rows: Rows) -> Any:
    results = {name: to_arrow(column) for name, column in rows.columns.items()}
    if rows.carried is None:
        return pa.table(results)
    replaced = {name.lower() for name in results}  # columns are found in any case
    carried = {name: rows.carried[name] for name in rows.carried.column_names if name.lower() not in replaced}
    places = {name: None for name in rows.carried.column_names if rows.in_place and name in carried | results}
    return pa.table(places | carried | results, metadata=merged_metadata(dict.fromkeys(carried, rows.carried.schema)))


def merged_metadata(schemas: dict[str, Any]) -> dict[str, str] | None:
    """Hugging Face's ClassLabel names for these columns, each from its own schema: ids mean nothing without them."""
    features = {}
    for name, schema in schemas.items():
        feature = _features((schema.metadata or {}).get(b"huggingface", b"")).get(name)
        if "ClassLabel" in str(feature):
            features[name] = _as_written(feature)
    return {"huggingface": json.dumps({"info": {"features": features}}, sort_keys=True)} if features else None


def _as_written(feature: Any) -> Any:
    """Lists are written in their usual type, and `datasets` ignores a description that names another."""
    if isinstance(feature, list):
        return list(map(_as_written, feature))
    if not isinstance(feature, dict):
        return feature
    own = {key: _as_written(value) for key, value in feature.items()}
    if "feature" in own and (own.get("_type") == "LargeList" or own.get("length", -1) != -1):
        # A Sequence of objects would mean an object of lists. Every version of `datasets` reads both of these.
        inner = own["feature"]
        return {"feature": inner, "_type": "Sequence"} if "_type" in inner else [inner]
    return own


@functools.lru_cache(maxsize=8)
def _features(metadata: bytes) -> dict[str, Any]:
    try:
        return dict(json.loads(metadata)["info"]["features"])
    except (TypeError, KeyError, ValueError):
        return {}
