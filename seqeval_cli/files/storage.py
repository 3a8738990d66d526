"""Where bytes live, on the local disk or in a file system that pyarrow opens by URI, and why they cannot be read."""

import contextlib
import functools
import io
import os
import shutil
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import IO, Any, cast

from seqeval_cli.errors import InputError
from seqeval_cli.files.stores import StoredObject, StoreFailure, remote
from seqeval_cli.files.uris import is_remote

COMPRESSIONS = {".gz": "gzip", ".zst": "zstd"}


def make_folder(path: str) -> None:
    if not is_remote(path):
        os.makedirs(path, exist_ok=True)
        return
    system, inner = remote(path)
    if system.type_name not in ("s3", "gcs"):  # where folders are only prefixes
        system.create_dir(inner)


def remove(path: str) -> None:
    with contextlib.suppress(FileNotFoundError):
        if is_remote(path):
            system, inner = remote(path)
            system.delete_file(inner)
        else:
            os.remove(path)


def remove_folder(path: str) -> None:
    """With all that it holds, as far as can be: this is for tidying up."""
    if not is_remote(path):
        shutil.rmtree(path, ignore_errors=True)
        return
    with contextlib.suppress(OSError):
        system, inner = remote(path)
        system.delete_dir(inner)


def read_small(path: str, size: int) -> bytes:
    """All of a file of known size, in the fewest calls to the system: at each, threads must trade the GIL."""
    if is_remote(path):
        return StoredObject(path).readall()
    descriptor = os.open(path, os.O_RDONLY | getattr(os, "O_BINARY", 0))
    try:
        content = os.read(descriptor, size + 1)
    finally:
        os.close(descriptor)
    if len(content) != size:
        raise OSError(f"{path} no longer has {size} bytes")
    return content


@functools.lru_cache(maxsize=256)  # asked many times for each shard
def _endings(label: str) -> tuple[str, str | None]:
    name, last = os.path.splitext(label)
    compression = COMPRESSIONS.get(last.lower())
    return (os.path.splitext(name)[1] if compression else last).lower(), compression


@dataclass(frozen=True, slots=True)
class File:
    """One file that can be opened many times and can seek. (A pipe has been copied to disk by now.)"""

    path: str = field(repr=False)  # to open; it may hold a secret
    label: str  # as the user knows it: for messages, and for the extension

    @property
    def compression(self) -> str | None:
        return _endings(self.label)[1]

    @property
    def extension(self) -> str:
        """In lower case, with its dot, looking past `.gz` and `.zst`."""
        return _endings(self.label)[0]

    def open(self) -> IO[bytes]:
        """The raw bytes as a Python file. Local files need no pyarrow."""
        if is_remote(self.path):
            return cast(IO[bytes], io.BufferedReader(StoredObject(self.path)))
        return open(self.path, "rb")

    def open_arrow(self) -> Any:
        """The raw bytes as a pyarrow file. Its readers use a local one without the GIL."""
        import pyarrow

        if is_remote(self.path):
            return pyarrow.PythonFile(StoredObject(self.path), "r")
        return pyarrow.OSFile(os.fsencode(self.path) if os.name == "posix" else self.path)  # a name need not be UTF-8


_SIGNATURES = {
    b"version https://git-lfs": "It is a Git LFS pointer: fetch the file with `git lfs pull`.",
    b"\x1f\x8b": "It starts like gzip: unpack it, or if it is text, end its name in .gz.",
    b"\x28\xb5\x2f\xfd": "It starts like zstd: unpack it, or if it is text, end its name in .zst.",
    b"\xfd7zXZ": "It starts like xz: unpack it.",
    b"BZh91AY": "It starts like bzip2: unpack it.",
    b"PAR1": "It starts like Parquet: end its name in .parquet.",
    b"ARROW1": "It starts like Arrow: end its name in .arrow.",
    b"\x93NUMPY": "It starts like a NumPy array: end its name in .npy.",
    b"PK\x03\x04": "It starts like a zip archive: if NumPy wrote it, end its name in .npz; save a spreadsheet as CSV.",
}


def diagnosis(file: File) -> str | None:
    """What a file that could not be read seems to be instead, from its first bytes."""
    with file.open() as stream:
        start = stream.read(32)
    if not start:
        return "The file is empty."
    for signature, advice in _SIGNATURES.items():
        named = [f"end its name in {extension}" for extension in (file.extension, file.label[file.label.rfind(".") :])]
        if start.startswith(signature) and not any("." in each and each in advice for each in named):
            return advice
    return None


@contextlib.contextmanager
def reading(file: File, what: str, *failures: type[Exception]) -> Iterator[None]:
    """Turn a library's complaints about a file into an error that names it."""
    complaints: tuple[type[Exception], ...] = (OSError, EOFError, ValueError, *failures)
    try:
        yield
    except (InputError, MemoryError):
        raise
    except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
        raise InputError(f"cannot be opened: {error.strerror or error}.", file=file.label) from error
    except complaints as error:
        reason = " ".join(str(error).split())[:300].rstrip(".")
        if isinstance(error, StoreFailure):  # the file is not to blame
            hint = "Is the store up, and do you have the right to get this object (s3:GetObject)?"
            raise InputError(f"cannot be fetched: {reason}.", hint, file=file.label) from error
        hint = diagnosis(file) or "Was it cut off or damaged? Write or copy it again."
        raise InputError(f"cannot be read as {what}: {reason}.", hint, file=file.label) from error


@dataclass(frozen=True, slots=True)
class Excerpt(File):
    """Some of a table's rows. Among the readers only `open_table` tells it from a whole file."""

    start: int
    stop: int
