"""The members of an .npz file, as files that can seek cheaply."""

import shutil
import struct
import tempfile
import threading
import weakref
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import IO

from seqeval_cli.errors import Trouble
from seqeval_cli.files.extensions import reading
from seqeval_cli.files.storage import File


def _reading(file: File) -> AbstractContextManager[None]:
    return reading(file, "a NumPy archive", zipfile.BadZipFile, zlib.error, RuntimeError, OverflowError)


class ZipMember:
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
            raise Trouble(
                f"{self.file.label} unpacks to {self.size:,} bytes, which do not fit in {folder}.",
                "Set TMPDIR to a larger disk, or save it with numpy.savez.",
            )
        unpacked = tempfile.TemporaryFile()  # noqa: SIM115 (lives as long as the member)
        weakref.finalize(self, unpacked.close)
        with self.archive.open(self.entry) as stream:
            shutil.copyfileobj(stream, unpacked, 1 << 20)
        return unpacked


def zip_members(file: File) -> dict[str, ZipMember]:
    with _reading(file):
        stream = file.open()
        try:
            archive = zipfile.ZipFile(stream)
        except BaseException:
            stream.close()
            raise
    weakref.finalize(archive, stream.close)
    return {entry.filename: ZipMember(file, archive, entry) for entry in archive.infolist() if not entry.is_dir()}
