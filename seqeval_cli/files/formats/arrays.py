"""Open .npy, .npz and .safetensors files from their headers alone."""

import contextlib
import functools
import io
import math
import os
import re
import struct
import threading
import weakref
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager
from tokenize import TokenError
from typing import IO, TYPE_CHECKING

import numpy as np

from seqeval_cli.errors import InputError
from seqeval_cli.files.formats import NPZ, file_format, pickle_refusal
from seqeval_cli.files.formats.stored_array import StoredArray, check_shape, opened_at
from seqeval_cli.files.pieces import TAGS, USUAL_KINDS, Kind, find_name
from seqeval_cli.files.storage import File, reading
from seqeval_cli.files.uris import is_remote

if TYPE_CHECKING:
    from zipfile import ZipFile, ZipInfo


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
    """Open the arrays of an .npz or .safetensors file, by name."""
    return _Archive(_npz_members(file) if file_format(file) == NPZ else _safetensors_members(file))


def open_array(file: File, name: str | None, kind: Kind | None = None, role: str = "") -> StoredArray:
    """Open the array called `name`; or else the only one, the one called `role`, or a usual one for `kind`."""
    if not file_format(file).holds_arrays:
        raise InputError("is not an array file.", "Give a .npy, .npz or .safetensors file.", file=file.label)
    if file_format(file).is_one_array:
        if name is not None:
            raise InputError("holds one array, which has no name.", f"Leave out ':{name}'.", file=file.label)
        return _open_npy(file)
    arrays = open_arrays(file)
    if name is None and len(arrays) == 1:
        return next(iter(arrays.values()))
    if name is None and role in arrays:
        return arrays[role]
    if name is None and kind and (usual := _usual_array(file, arrays, kind)) is not None:
        return usual
    return arrays[str(find_name(file.label, list(arrays), name, kind, "array"))]


def find_array(file: File, kind: Kind) -> StoredArray | None:
    """Find the array with a usual name for `kind`, if this is an archive that has one."""
    return None if file_format(file).is_one_array else _usual_array(file, open_arrays(file), kind)


def _usual_array(file: File, arrays: Mapping[str, StoredArray], kind: Kind) -> StoredArray | None:
    fitting = [name for name in _called(arrays, kind) if _may_be(arrays, arrays[name], kind)]
    if not fitting and kind is Kind.EMISSIONS:  # as Trainer.predict calls them
        floats = [name for name in _called(arrays, Kind.PRED) if arrays[name].dtype.kind in "fV"]
        fitting, kind = [name for name in floats if arrays[name].ndim in (2, 3)], Kind.PRED
    elif not fitting and kind is Kind.PRED:  # their argmax
        fitting = [name for name in _called(arrays, Kind.EMISSIONS) if arrays[name].dtype.kind in "fV"]
        kind = Kind.EMISSIONS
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
    """Tell whether the other arrays have so many sequences, and another number of tokens."""
    shapes = []
    for name in _called(arrays, *TAGS, Kind.EMISSIONS):
        with contextlib.suppress(InputError):  # one that we refuse does not bar the others
            array = arrays[name]
            shapes.append(array.shape[:-1] if array.dtype.kind in "fV" else array.shape)
    if any(len(shape) == 2 and shape[0] == count and shape[1] > 1 for shape in shapes):
        return True
    counts = [arrays[name].size - (name == "lod") for name in ("lod", "lengths") if name in arrays]
    return count in counts and any(len(shape) == 1 and shape[0] > count for shape in shapes)


# NumPy's .npy is a header and then the elements.

_HEADER_FAILURES = (SyntaxError, TokenError, TypeError, IndexError, RecursionError)  # NumPy parses it as Python


def _check_claim(label: str, shape: tuple[int, ...], dtype: np.dtype[np.generic], held: int) -> None:
    check_shape(label, shape, dtype)
    claimed = math.prod(shape) * dtype.itemsize
    if claimed != held:
        raise InputError(
            f"its header claims {dtype.name} {list(shape)}, or {claimed:,} bytes, but it holds {held:,}.",
            "Was it cut off? Write or copy it again." if held < claimed else "Save one array to a file, once.",
            file=label,
        )


def _npy_header(
    stream: IO[bytes], size: int, label: str, load: str
) -> tuple[tuple[int, ...], np.dtype[np.generic], bool]:
    """Read the shape, the type and the order. `load` is the Python that would load the array, should it be a pickle."""
    version = np.lib.format.read_magic(stream)  # type: ignore[no-untyped-call, unused-ignore]
    read_header = np.lib.format.read_array_header_1_0 if version == (1, 0) else np.lib.format.read_array_header_2_0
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
        raise InputError(
            f"holds {dtype}, which is neither numbers nor text.", hint or "Convert it with astype.", file=label
        )
    _check_claim(label, shape, dtype, size - stream.tell())
    return tuple(map(int, shape)), dtype, fortran_order


def _open_npy(file: File) -> StoredArray:
    with reading(file, "a NumPy array", *_HEADER_FAILURES), file.open() as stream:
        size = stream.seek(0, io.SEEK_END)
        stream.seek(0)
        header = _npy_header(stream, size, file.label, f"numpy.load({file.label!r}, allow_pickle=True)")
        return StoredArray(file.label, *header, functools.partial(opened_at, file, stream.tell()))


# NumPy's .npz is a zip archive of .npy files, opened here so that they can seek cheaply.


def _reading(file: File) -> AbstractContextManager[None]:
    import zipfile  # which a run on .npy files need not load
    import zlib

    return reading(file, "a NumPy archive", zipfile.BadZipFile, zlib.error, RuntimeError, OverflowError)


class _ZipMember:
    def __init__(self, file: File, archive: "ZipFile", entry: "ZipInfo") -> None:
        self.file, self.archive, self.entry, self.size = file, archive, entry, entry.file_size
        self._unpacked: IO[bytes] | None = None
        self._lock = threading.Lock()

    @contextmanager
    def opened(self, start: int, whole: bool) -> Iterator[IO[bytes]]:
        """Open the member's bytes at `start`. A reader of the `whole` must not seek back."""
        with _reading(self.file):
            if whole:  # zipfile verifies the checksum on the way
                with self.archive.open(self.entry) as stream:
                    stream.read(start)
                    yield stream
            elif not self.entry.compress_type:
                with self.file.open() as stream:
                    stream.seek(self.entry.header_offset + 26)  # the lengths of the name and extras before the data
                    skipped = sum(struct.unpack("<HH", stream.read(4)))
                    stream.seek(skipped + start, 1)
                    yield stream
            else:
                with self._lock:
                    self._unpacked = self._unpacked or self._unpack()
                    self._unpacked.seek(start)
                    yield self._unpacked

    def _unpack(self) -> IO[bytes]:
        """Going back in a compressed stream means starting again, so it is unpacked once, to disk."""
        import shutil
        import tempfile

        folder = tempfile.gettempdir()
        if self.size > shutil.disk_usage(folder).free:
            raise InputError(
                f"unpacks to {self.size:,} bytes, which do not fit in {folder}.",
                "Set TMPDIR to a larger disk, or save it with numpy.savez.",
                file=self.file.label,
            )
        unpacked = tempfile.TemporaryFile()  # noqa: SIM115 (lives as long as the member)
        weakref.finalize(self, unpacked.close)
        with self.archive.open(self.entry) as stream:
            shutil.copyfileobj(stream, unpacked, 1 << 20)
        return unpacked


def _zip_members(file: File) -> dict[str, _ZipMember]:
    import zipfile

    with _reading(file):
        stream = file.open()
        try:
            archive = zipfile.ZipFile(stream)
        except BaseException:
            stream.close()
            raise
    weakref.finalize(archive, stream.close)
    return {entry.filename: _ZipMember(file, archive, entry) for entry in archive.infolist() if not entry.is_dir()}


def _npz_members(file: File) -> dict[str, Callable[[], StoredArray]]:
    def open_member(name: str, member: _ZipMember) -> StoredArray:
        label = f"{file.label}:{name}"
        with reading(file, "a NumPy archive", *_HEADER_FAILURES), member.opened(0, True) as stream:
            header = _npy_header(stream, member.size, label, f"numpy.load({file.label!r}, allow_pickle=True)[{name!r}]")
            return StoredArray(label, *header, functools.partial(member.opened, stream.tell()))

    members = {name.removesuffix(".npy"): member for name, member in _zip_members(file).items()}
    return {name: functools.partial(open_member, name, member) for name, member in members.items()}


# A .safetensors file is a JSON header and then the arrays, end to end.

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


def _safetensors_header(file: File) -> tuple[int, list[tuple[str, str, tuple[int, ...]]]]:
    """Find where the data starts, and each array's name, type and shape, in the order in which they lie."""
    from safetensors import SafetensorError, safe_open

    with reading(file, "safetensors", SafetensorError), file.open() as stream, ExitStack() as stack:
        start, path = 8 + int.from_bytes(stream.read(8), "little"), file.path
        if is_remote(path):  # the library opens only local files, so it gets the header in a sparse one
            import tempfile

            # In a folder, since Windows would not let the library open a NamedTemporaryFile.
            path = os.path.join(stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True)), "header")
            with open(path, "wb") as copy:
                copy.truncate(stream.seek(0, io.SEEK_END))
                stream.seek(0)
                copy.write(stream.read(min(start, _MAX_SAFETENSORS_HEADER)))
        archive = stack.enter_context(safe_open(path, "numpy"))
        views = {name: archive.get_slice(name) for name in archive.offset_keys()}
        return start, [(name, view.get_dtype(), tuple(view.get_shape())) for name, view in views.items()]


def _safetensors_members(file: File) -> dict[str, Callable[[], StoredArray]]:
    """List the arrays. The library only validates the file: its slices would keep every page that they cross."""

    def open_member(label: str, kind: str, shape: tuple[int, ...], start: int) -> StoredArray:
        if kind not in _SAFETENSORS_TYPES:
            raise InputError(f"holds {kind!r}, which cannot be read.", "Save it as float32.", file=label)
        if kind.startswith(("BF", "F8")):
            import ml_dtypes  # noqa: F401 (teaches NumPy their names)
        dtype = np.dtype(_SAFETENSORS_TYPES[kind])
        check_shape(label, shape, dtype)
        return StoredArray(label, shape, dtype, False, functools.partial(opened_at, file, start))

    start, entries = _safetensors_header(file)
    members: dict[str, Callable[[], StoredArray]] = {}
    for name, kind, shape in entries:
        members[name] = functools.partial(open_member, f"{file.label}:{name}", kind, shape, start)
        bits = re.search(r"[0-9]+", kind)  # as in F32 and F8_E4M3; only BOOL has none
        start += math.prod(shape) * int(bits[0] if bits else 8) // 8
    return members
