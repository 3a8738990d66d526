"""Any source as tensors that are read a box at a time."""

from collections.abc import Mapping, Sequence

import numpy as np

from seqeval_cli.errors import InputError
from seqeval_cli.files.formats import NPY, file_format
from seqeval_cli.files.formats.arrays import open_array, open_arrays
from seqeval_cli.files.pieces import ReadOptions, listed
from seqeval_cli.files.sources import Source
from seqeval_cli.sequences import Array, offsets_of
from seqeval_cli.tensors.operands import Box, Tensor
from seqeval_cli.tensors.views import Ragged, joined


def read_tensors(source: Source, options: ReadOptions) -> Ragged | Mapping[str, Ragged]:
    """The one tensor that the source names, or else all that it holds, by name."""
    if source.values is not None:
        return source.values if isinstance(source.values, Ragged | Mapping) else Ragged(source.values)
    if source.is_table:
        from seqeval_cli.files.table_tensors import column_batches, table_tensors

        found = table_tensors(source.label, lambda name: column_batches(source, options, name), source.name)
        if source.name is not None and len(found) == 1:
            return next(iter(found.values()))
    elif source.name is not None or source.format == NPY:
        return _end_to_end(source, [open_array(shard.file, source.name) for shard in source.shards])
    else:
        parts: dict[str, list[Tensor]] = {}
        for shard in source.shards:  # a checkpoint's shards have different names; a data set's, the same
            if file_format(shard.file) == NPY:
                raise InputError("is one array, among archives of named ones.", file=shard.file.label)
            for name, array in open_arrays(shard.file).items():
                parts.setdefault(name, []).append(array)
        found = {name: _end_to_end(source, arrays) for name, arrays in parts.items()}
    if not found:
        raise InputError("holds nothing.", "Did the step that writes it finish?", file=str(source))
    return found


def only_one(found: Ragged | Mapping[str, Ragged], source: Source) -> Ragged:
    if isinstance(found, Ragged):
        return found
    if len(found) == 1:
        return next(iter(found.values()))
    hint = f"Name one, as in {source.label}:NAME." if source.values is None else ""
    raise InputError(f"holds {listed(list(found))}, where one tensor is needed.", hint, file=str(source))


def read_tensor(source: Source, options: ReadOptions) -> Ragged:
    return only_one(read_tensors(source, options), source)


def _end_to_end(source: Source, arrays: Sequence[Tensor]) -> Ragged:
    if len(arrays) == 1:
        return Ragged(arrays[0])
    for array in arrays:
        if not array.shape or (array.shape[1:], array.dtype) != (arrays[0].shape[1:], arrays[0].dtype):
            first, other = (f"{one.dtype} {list(one.shape)}" for one in (arrays[0], array))
            raise InputError(f"its shards cannot be joined along axis 0: {first} and {other}.", file=str(source))
    return Ragged(_Joined(arrays))


class _Joined:
    def __init__(self, arrays: Sequence[Tensor]) -> None:
        self._arrays, self._starts = arrays, offsets_of(np.array([array.shape[0] for array in arrays]))
        self.shape, self.dtype = (int(self._starts[-1]), *arrays[0].shape[1:]), arrays[0].dtype

    def __getitem__(self, box: Box) -> Array:
        start, stop = box[0].start, box[0].stop
        first = min(int(np.searchsorted(self._starts, start, "right")), len(self._arrays)) - 1
        parts = []
        for index in range(first, max(first + 1, int(np.searchsorted(self._starts, stop)))):
            origin, end = self._starts[index : index + 2].tolist()
            parts.append(self._arrays[index][(slice(max(start - origin, 0), min(stop, end) - origin), *box[1:])])
        return joined(parts)
