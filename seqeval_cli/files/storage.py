"""Where bytes live, on the local disk or in a file system that pyarrow opens by URI, and why they cannot be read."""

import contextlib
import errno
import functools
import io
import os
import re
import shutil
import sys
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import IO, TYPE_CHECKING, Any, TypeVar, cast

from seqeval_cli.errors import InputError
from seqeval_cli.files.uris import concealed, is_remote, is_unclear, on_disk, split_query

if TYPE_CHECKING:
    import pyarrow as pa
    from _typeshed import WriteableBuffer

COMPRESSIONS = {".gz": "gzip", ".zst": "zstd"}
RETRY_SECONDS = 20  # for Google Cloud Storage, which pyarrow would otherwise ask again and again
_TIDYING_SECONDS = 2  # for each request after Ctrl-C
_FIRST_READ, _LONGEST_READ = 1 << 18, 1 << 22
_ESCAPE = "If its secret has an @, write that as %40."

Value = TypeVar("Value")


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
    """Remove a folder and all that it holds, as far as can be: this is for tidying up."""
    if not is_remote(path):
        shutil.rmtree(path, ignore_errors=True)
        return
    with contextlib.suppress(OSError):
        system, inner = remote(path)
        system.delete_dir(inner)


def read_small(path: str, size: int) -> bytes:
    """Read a file of known size, in the fewest calls to the system: at each, threads must trade the GIL."""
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
    endings = label.rpartition("/")[2].lstrip(".").lower().split(".")[1:]  # os.path.splitext takes thrice as long
    compression = COMPRESSIONS.get(f".{endings[-1]}") if endings else None
    if compression:
        endings.pop()
    return f".{endings[-1]}" if endings else "", compression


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
        """Open the raw bytes as a Python file. Local files need no pyarrow."""
        if is_remote(self.path):
            return cast(IO[bytes], io.BufferedReader(StoredObject(self.path)))
        return open(self.path, "rb")

    def open_arrow(self) -> "pa.NativeFile":
        """Open the raw bytes as a pyarrow file. Its readers use a local one without the GIL."""
        import pyarrow

        if is_remote(self.path):
            return pyarrow.PythonFile(StoredObject(self.path), "r")
        return pyarrow.OSFile(os.fsencode(self.path) if os.name == "posix" else self.path)  # a name need not be UTF-8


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
        hint = "Is it whole, and in the format that its extension means?"
        raise InputError(f"cannot be read as {what}: {reason}.", hint, file=file.label) from error


@dataclass(frozen=True, slots=True)
class Excerpt(File):
    """Some of a table's rows. Among the readers only `open_table` tells it from a whole file."""

    start: int
    stop: int


class StoreFailure(OSError):
    """A request failed, which says nothing about what the file holds."""


def _interruptibly(call: Callable[..., Value], *arguments: object, **options: object) -> Value:
    """Call on another thread, since Python hears no Ctrl-C or SIGTERM while its main one waits inside pyarrow."""
    if threading.current_thread() is not threading.main_thread():
        return call(*arguments, **options)
    from concurrent.futures import Future, wait

    answer, handled = Future[Value](), sys.exception()

    def ask() -> None:
        try:
            answer.set_result(call(*arguments, **options))
        except BaseException as error:
            answer.set_exception(error)

    threading.Thread(target=ask, daemon=True).start()  # a pool's thread would be waited for at exit
    began = time.monotonic()
    while not wait([answer], 0.2).done:  # Windows hears no signal during a wait
        if isinstance(handled, KeyboardInterrupt | SystemExit) and time.monotonic() - began > _TIDYING_SECONDS:
            raise handled
    return answer.result()


class _Store:
    """A pyarrow file system whose calls can be interrupted, and fail with a `StoreFailure`."""

    def __init__(self, system: "pa.fs.FileSystem", *, discreet: bool) -> None:
        self._system, self.type_name, self._discreet = system, system.type_name, discreet

    def __getattr__(self, name: str) -> Callable[..., Any]:
        return functools.partial(self.ask, getattr(self._system, name))

    def ask(self, call: Callable[..., Value], *arguments: object, **options: object) -> Value:
        import pyarrow

        try:
            return _interruptibly(call, *arguments, **options)
        except FileNotFoundError:
            raise FileNotFoundError(errno.ENOENT, "no such file") from None
        except NotImplementedError:
            raise
        except (OSError, pyarrow.ArrowException) as error:
            if not self._discreet:
                raise StoreFailure(str(error)) from error
            # The store's answer quotes the bucket and the key.
            reason = "ACCESS_DENIED" if is_denied(error) else "the request failed"
            raise StoreFailure(f"{reason}. {_ESCAPE}") from None


@functools.cache
def _store(scheme: str, authority: str, query: str, discreet: bool) -> tuple[_Store, str]:
    """Connect once for all the files of a bucket."""
    import pyarrow.fs

    options = [query[1:]] if query else []
    if scheme == "s3" and "allow_delayed_open" not in query and int(pyarrow.__version__.split(".")[0]) >= 21:
        options.append("allow_delayed_open=true")  # a small file then takes one request, not three
    if scheme in ("gs", "gcs") and "retry_limit_seconds" not in query:
        options.append(f"retry_limit_seconds={RETRY_SECONDS}")
    uri = f"{scheme}://{authority}/" + "?" * bool(options) + "&".join(options)
    try:
        system, root = _interruptibly(pyarrow.fs.FileSystem.from_uri, uri)
    except (OSError, ValueError, ImportError, pyarrow.ArrowException) as error:
        reason = str(error).replace(uri, f"{scheme}://...").partition(" due to syntax error")[0]
        # pyarrow's own error quotes the secret.
        raise StoreFailure(f"its URI is not valid. {_ESCAPE}" if discreet else concealed(reason, [uri])) from None
    root = root and root.rstrip("/") + "/"  # none, where Azure's container comes in the path
    return _Store(system, discreet=discreet), root


def remote(uri: str) -> tuple[_Store, str]:
    """Return the pyarrow file system of a URI, and the path within it."""
    bare, query = split_query(uri)
    scheme, rest = bare.split("://", 1)
    authority, _, path = rest.partition("/")
    system, root = _store(scheme, authority, query, is_unclear(uri))
    return system, (on_disk(bare) or root + path).rstrip("/")


def is_denied(error: BaseException) -> bool:
    """Return True if a store refused for want of a right. pyarrow says so only in words, which differ by store."""
    return bool(re.search(r"ACCESS_DENIED|PERMISSION_DENIED|Authorization(Failure|Permission)", str(error)))


class StoredObject(io.RawIOBase):
    """An object as a file. Each request is slow, so reads that follow one another fetch more and more ahead."""

    def __init__(self, uri: str) -> None:
        self._store, inner = remote(uri)
        self._file = self._store.open_input_file(inner)
        self._size: int = self._file.size()
        self._position = self._start = self._ahead = 0
        self._block = memoryview(b"")

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        if (position := offset + (0, self._position, self._size)[whence]) < 0:
            raise OSError("a position lies before the start of the file")
        self._position = position
        return position

    def readinto(self, buffer: "WriteableBuffer") -> int:
        target = memoryview(buffer).cast("B")[: max(0, self._size - self._position)]
        done = 0
        while done < len(target):
            if not 0 <= self._position - self._start < len(self._block):
                self._fetch(len(target) - done)
            part = self._block[self._position - self._start :][: len(target) - done]
            target[done : done + len(part)] = part
            done, self._position = done + len(part), self._position + len(part)
        return done

    def readall(self) -> bytes:
        return self.read(max(0, self._size - self._position)) or b""

    def _fetch(self, needed: int) -> None:
        # Parquet's reader steps back a little, from one column to another.
        onward = -_FIRST_READ <= self._position - self._start < len(self._block) + self._ahead and self._ahead
        self._ahead = min(8 * self._ahead, _LONGEST_READ) if onward else _FIRST_READ
        size = min(max(needed, self._ahead), self._size - self._position)
        self._block = memoryview(self._store.ask(self._file.read_at, size, self._position))
        self._start = self._position
        if len(self._block) != size:
            raise StoreFailure("the store sent only a part of the object")
