"""NumPy's .npz: a zip archive of .npy files, opened so that they can seek cheaply."""

import functools
import shutil
import struct
import tempfile
import threading
import weakref
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import IO

from seqeval_cli.errors import InputError
from seqeval_cli.files.formats.arrays.npy import HEADER_FAILURES, npy_header
from seqeval_cli.files.formats.arrays.stored import StoredArray
from seqeval_cli.files.storage import File, reading


def _reading(file: File) -> AbstractContextManager[None]:
    return reading(file, "a NumPy archive", zipfile.BadZipFile, zlib.error, RuntimeError, OverflowError)


class _ZipMember:
    def __init__(self, file: File, archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> None:
        self.file, self.archive, self.entry, self.size = file, archive, entry, entry.file_size
        self._unpacked: IO[bytes] | None = None
        self._lock = threading.Lock()

    @contextmanager
    def opened(self, start: int, whole: bool) -> Iterator[IO[bytes]]:
        """The member's bytes, placed at `start`. Only a reader of the `whole` must not go back."""
        with _reading(self.file):
            if whole:  # zipfile verifies the checksum on the way
                with self.archive.open(self.entry) as stream:
                    stream.read(start)
                    yield stream
            elif self.entry.compress_type == zipfile.ZIP_STORED:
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
    with _reading(file):
        stream = file.open()
        try:
            archive = zipfile.ZipFile(stream)
        except BaseException:
            stream.close()
            raise
    weakref.finalize(archive, stream.close)
    return {entry.filename: _ZipMember(file, archive, entry) for entry in archive.infolist() if not entry.is_dir()}


def npz_members(file: File) -> dict[str, Callable[[], StoredArray]]:
    def open_member(name: str, member: _ZipMember) -> StoredArray:
        label = f"{file.label}:{name}"
        with reading(file, "a NumPy archive", *HEADER_FAILURES), member.opened(0, True) as stream:
            header = npy_header(stream, member.size, label, f"numpy.load({file.label!r}, allow_pickle=True)[{name!r}]")
            return StoredArray(label, *header, functools.partial(member.opened, stream.tell()))

    members = {name.removesuffix(".npy"): member for name, member in _zip_members(file).items()}
    return {name: functools.partial(open_member, name, member) for name, member in members.items()}
