"""Opening .npy, .npz and .safetensors files from their headers alone."""

import functools
import io
import math
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from tokenize import TokenError
from typing import IO, Any

import numpy as np

from seqeval_cli.errors import Trouble
from seqeval_cli.files.extensions import find_name, holds_arrays, pickle_refusal, reading
from seqeval_cli.files.formats.stored_array import StoredArray
from seqeval_cli.files.pieces import Kind
from seqeval_cli.files.storage import File, is_remote

__all__ = ["StoredArray", "find_array", "open_array", "open_arrays"]

_HEADER_FAILURES = (SyntaxError, TokenError, TypeError, IndexError, RecursionError)  # NumPy parses it as Python
_MAX_SAFETENSORS_HEADER = 100_000_000  # the format's own limit
_SAFETENSORS_TYPES = {
    "BOOL": "bool",
    "BF16": "bfloat16",
    "C64": "complex64",
    "F8_E4M3": "float8_e4m3fn",
    "F8_E5M2": "float8_e5m2",
    **{f"F{bits}": f"float{bits}" for bits in (16, 32, 64)},
    **{f"I{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"U{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
}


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
    return _Archive(_npz_members(file) if file.extension == ".npz" else _safetensors_members(file))


def open_array(file: File, name: str | None, kind: Kind | None = None, role: str = "") -> StoredArray:
    """The array called `name`; or else the only one, the one called `role`, or one with a usual name for `kind`."""
    if not holds_arrays(file):
        raise Trouble(f"{file.label} is not an array file.", "Give a .npy, .npz or .safetensors file.")
    if file.extension == ".npy":
        if name is not None:
            raise Trouble(f"{file.label} holds one array, which has no name.", f"Leave out ':{name}'.")
        return _open_npy(file)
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


@contextmanager
def _opened_at(file: File, start: int, whole: bool) -> Iterator[IO[bytes]]:
    with reading(file, "an array"), file.open() as stream:
        stream.seek(start)
        yield stream


def _check_shape(label: str, shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
    possible = len(shape) <= 64 and math.prod(size or 1 for size in shape) * dtype.itemsize < 2**63
    if min(shape, default=0) < 0 or not possible:
        raise Trouble(f"{label}: its header gives the impossible shape {list(shape[:64])}.", "Write the file again.")


def _check_claim(label: str, shape: tuple[int, ...], dtype: np.dtype[Any], held: int) -> None:
    _check_shape(label, shape, dtype)
    claimed = math.prod(shape) * dtype.itemsize
    if claimed != held:
        raise Trouble(
            f"{label}: its header claims {dtype.name} {list(shape)}, or {claimed:,} bytes, but it holds {held:,}.",
            "Was it cut off? Write or copy it again." if held < claimed else "Save one array to a file, once.",
        )


def _npy_header(stream: IO[bytes], size: int, label: str, load: str) -> tuple[tuple[int, ...], np.dtype[Any], bool]:
    """`load` is the Python that would load the array, should it be a pickle."""
    version = np.lib.format.read_magic(stream)  # type: ignore[no-untyped-call, unused-ignore]
    read_header: Any = np.lib.format.read_array_header_1_0 if version == (1, 0) else np.lib.format.read_array_header_2_0
    start = io.BytesIO(stream.read(1 << 14))  # more than NumPy accepts, whatever length the header claims
    shape, fortran_order, dtype = read_header(start)
    stream.seek(np.lib.format.MAGIC_LEN + start.tell())
    if dtype.hasobject:
        raise pickle_refusal(
            label,
            f"import numpy; rows = {load}; "
            "numpy.savez('converted.npz', values=numpy.concatenate(list(rows)), lengths=[len(row) for row in rows])",
        )
    if dtype.kind not in "biufcU" or not dtype.itemsize:
        hint = "NumPy's files cannot name bfloat16: use .safetensors." if dtype.str[1:] == "V2" else ""
        raise Trouble(f"{label} holds {dtype}, which is neither numbers nor text.", hint or "Convert it with astype.")
    _check_claim(label, shape, dtype, size - stream.tell())
    return tuple(map(int, shape)), dtype, fortran_order


def _open_npy(file: File) -> StoredArray:
    with reading(file, "a NumPy array", *_HEADER_FAILURES), file.open() as stream:
        size = stream.seek(0, io.SEEK_END)
        stream.seek(0)
        header = _npy_header(stream, size, file.label, f"numpy.load({file.label!r}, allow_pickle=True)")
        return StoredArray(file.label, *header, functools.partial(_opened_at, file, stream.tell()))


def _npz_members(file: File) -> dict[str, Callable[[], StoredArray]]:
    from seqeval_cli.files.formats.zip_members import ZipMember, zip_members

    def open_member(name: str, member: ZipMember) -> StoredArray:
        label = f"{file.label}:{name}"
        with reading(file, "a NumPy archive", *_HEADER_FAILURES), member.opened(0, True) as stream:
            header = _npy_header(stream, member.size, label, f"numpy.load({file.label!r}, allow_pickle=True)[{name!r}]")
            return StoredArray(label, *header, functools.partial(member.opened, stream.tell()))

    members = {name.removesuffix(".npy"): member for name, member in zip_members(file).items()}
    return {name: functools.partial(open_member, name, member) for name, member in members.items()}


def _safetensors_header(file: File) -> tuple[int, list[tuple[str, str, tuple[int, ...]]]]:
    """Where the data starts, and each array's name, type and shape, in the order in which they lie end to end."""
    from safetensors import SafetensorError, safe_open

    with reading(file, "safetensors", SafetensorError), file.open() as stream, ExitStack() as stack:
        start, path = 8 + int.from_bytes(stream.read(8), "little"), file.path
        if is_remote(path):  # the library opens only local files, so it gets the header in a sparse one
            import tempfile

            copy = stack.enter_context(tempfile.NamedTemporaryFile())
            copy.truncate(stream.seek(0, io.SEEK_END))
            stream.seek(0)
            copy.write(stream.read(min(start, _MAX_SAFETENSORS_HEADER)))
            copy.flush()
            path = copy.name
        archive = stack.enter_context(safe_open(path, "numpy"))
        views = {name: archive.get_slice(name) for name in archive.offset_keys()}
        return start, [(name, view.get_dtype(), tuple(view.get_shape())) for name, view in views.items()]


def _safetensors_members(file: File) -> dict[str, Callable[[], StoredArray]]:
    """The library validates the file. Its slices would map it, and keep resident every page that they cross."""

    def open_member(label: str, kind: str, shape: tuple[int, ...], start: int) -> StoredArray:
        if kind not in _SAFETENSORS_TYPES:
            raise Trouble(f"{label} holds {kind!r}, which cannot be read.", "Save it as float32.")
        if kind.startswith(("BF", "F8")):
            import ml_dtypes  # noqa: F401 (teaches NumPy their names)
        dtype = np.dtype(_SAFETENSORS_TYPES[kind])
        _check_shape(label, shape, dtype)
        return StoredArray(label, shape, dtype, False, functools.partial(_opened_at, file, start))

    start, entries = _safetensors_header(file)
    members: dict[str, Callable[[], StoredArray]] = {}
    for name, kind, shape in entries:
        members[name] = functools.partial(open_member, f"{file.label}:{name}", kind, shape, start)
        bits = re.search(r"[0-9]+", kind)  # as in F32 and F8_E4M3; only BOOL has none
        start += math.prod(shape) * int(bits[0] if bits else 8) // 8
    return members
