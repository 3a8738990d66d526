"""Opening .npy, .npz and .safetensors files from their headers alone."""

from collections.abc import Callable, Iterator, Mapping

from seqeval_cli.errors import Trouble
from seqeval_cli.files.formats import holds_arrays
from seqeval_cli.files.formats.arrays.npy import open_npy
from seqeval_cli.files.formats.arrays.stored import StoredArray
from seqeval_cli.files.pieces import Kind, find_name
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
        raise Trouble("is not an array file.", "Give a .npy, .npz or .safetensors file.", file=file.label)
    if file.extension == ".npy":
        if name is not None:
            raise Trouble("holds one array, which has no name.", f"Leave out ':{name}'.", file=file.label)
        return open_npy(file)
    arrays = open_arrays(file)
    if name is None and len(arrays) == 1:
        return next(iter(arrays.values()))
    if name is None and role in arrays:
        return arrays[role]
    return arrays[str(find_name(file.label, list(arrays), name, kind, "array"))]


def find_array(file: File, kind: Kind) -> StoredArray | None:
    """The array with a usual name for `kind`, if this is an archive that has one."""
    if file.extension == ".npy":
        return None
    arrays = open_arrays(file)
    name = find_name(file.label, list(arrays), None, kind, "array", required=False)
    return None if name is None else arrays[name]
