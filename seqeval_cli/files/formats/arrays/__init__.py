"""Opening .npy, .npz and .safetensors files from their headers alone."""

import contextlib
from collections.abc import Callable, Iterator, Mapping

from seqeval_cli.errors import InputError
from seqeval_cli.files.formats import holds_arrays
from seqeval_cli.files.formats.arrays.npy import open_npy
from seqeval_cli.files.formats.arrays.stored import StoredArray
from seqeval_cli.files.pieces import TAGS, USUAL_KINDS, Kind, find_name
from seqeval_cli.files.storage import File

__all__ = ["StoredArray", "find_array", "open_array", "open_arrays"]


class _Archive(Mapping[str, StoredArray]):
    """Opens each array when it is asked for, so that one that we refuse does not bar the others."""

    def __init__(self, openers: dict[str, Callable[[], StoredArray]]) -> None:
        self._openers = openers

    def __getitem__(self, name: str) -> StoredArray:
        return self._openers[name]()

    def __contains__(self, name: object) -> bool:
        return name in self._openers

    def __iter__(self) -> Iterator[str]:
        return iter(self._openers)

    def __len__(self) -> int:
        return len(self._openers)


def open_arrays(file: File) -> Mapping[str, StoredArray]:
    """The arrays of an .npz or .safetensors file, by name."""
    if file.extension == ".npz":
        from seqeval_cli.files.formats.arrays.npz import npz_members

        return _Archive(npz_members(file))
    from seqeval_cli.files.formats.arrays.safetensors import safetensors_members

    return _Archive(safetensors_members(file))


def open_array(file: File, name: str | None, kind: Kind | None = None, role: str = "") -> StoredArray:
    """The array called `name`; or else the only one, the one called `role`, or one with a usual name for `kind`."""
    if not holds_arrays(file):
        raise InputError("is not an array file.", "Give a .npy, .npz or .safetensors file.", file=file.label)
    if file.extension == ".npy":
        if name is not None:
            raise InputError("holds one array, which has no name.", f"Leave out ':{name}'.", file=file.label)
        return open_npy(file)
    arrays = open_arrays(file)
    if name is None and len(arrays) == 1:
        return next(iter(arrays.values()))
    if name is None and role in arrays:
        return arrays[role]
    if name is None and kind and (usual := _usual_array(file, arrays, kind)) is not None:
        return usual
    return arrays[str(find_name(file.label, list(arrays), name, kind, "array"))]


def find_array(file: File, kind: Kind) -> StoredArray | None:
    """The array with a usual name for `kind`, if this is an archive that has one."""
    return None if file.extension == ".npy" else _usual_array(file, open_arrays(file), kind)


def _usual_array(file: File, arrays: Mapping[str, StoredArray], kind: Kind) -> StoredArray | None:
    fitting = [name for name in _called(arrays, kind) if _may_be(arrays, arrays[name], kind)]
    if not fitting and kind is Kind.EMISSIONS:  # as Trainer.predict calls them
        floats = [name for name in _called(arrays, Kind.PRED) if arrays[name].dtype.kind in "fV"]
        fitting, kind = [name for name in floats if arrays[name].ndim in (2, 3)], Kind.PRED
    name = find_name(file.label, fitting, None, kind, "array", required=False)
    return None if name is None else arrays[name]


def _called(arrays: Mapping[str, StoredArray], *kinds: Kind) -> list[str]:
    return [name for name in arrays if USUAL_KINDS.get(name.strip().lower()) in kinds]


def _may_be(arrays: Mapping[str, StoredArray], array: StoredArray, kind: Kind) -> bool:
    if kind is Kind.EMISSIONS:
        return array.ndim in (2, 3) and array.dtype.kind in "fiuV"
    if not array.ndim or (kind is Kind.GOLD and array.ndim > 2 and array.shape[-1] > 1):
        return False
    return array.size != array.shape[0] or not _is_per_sequence(arrays, array.shape[0])


def _is_per_sequence(arrays: Mapping[str, StoredArray], count: int) -> bool:
    """Whether the other arrays have so many sequences, and another number of tokens."""
    shapes = []
    for name in _called(arrays, *TAGS, Kind.EMISSIONS):
        with contextlib.suppress(InputError):  # one that we refuse does not bar the others
            array = arrays[name]
            shapes.append(array.shape[:-1] if array.dtype.kind in "fV" else array.shape)
    if any(len(shape) == 2 and shape[0] == count and shape[1] > 1 for shape in shapes):
        return True
    counts = [arrays[name].size - (name == "lod") for name in ("lod", "lengths") if name in arrays]
    return count in counts and any(len(shape) == 1 and shape[0] > count for shape in shapes)
