"""Putting an output in place: it appears whole or not at all, and never over an input."""

import contextlib
import functools
import itertools
import os
import shutil
import sys
import zlib
from collections.abc import Iterator, Sequence
from typing import IO

from seqeval_cli.errors import InputError
from seqeval_cli.files.sources import Source, is_hidden, matches
from seqeval_cli.files.storage import File, is_denied, make_folder, remote, remove, remove_folder
from seqeval_cli.files.uris import is_remote, joined, location, on_disk, shown, split_query

PARTIAL, STDOUT = ".partial", "-"
_NEEDS_RIGHTS = (
    "An output is uploaded under a hidden name and then moved, so writing needs the rights to put, get and delete "
    "objects in its folder (s3:PutObject, s3:GetObject and s3:DeleteObject)."
)


def _partial_prefix(path: str) -> str:
    """Give the start of the names of one output's temporary files, which is hidden from readers of their folder."""
    return f".seqeval-cli-{zlib.crc32(os.fsencode(os.path.basename(path))):08x}-"


def partial_beside(path: str) -> str:
    """Make a new name in the folder of `path`."""
    bare, query = split_query(path)
    return joined(os.path.dirname(bare) + query, f"{_partial_prefix(bare)}{os.urandom(8).hex()}{PARTIAL}")


def _lock(descriptor: int, *, shared: bool = False) -> bool:
    """Lock an open file until it is closed or its process dies. Return False if it is locked already, or cannot be."""
    if sys.platform == "win32":
        return False
    import fcntl

    try:
        fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB if shared else fcntl.LOCK_EX)
    except OSError:
        return False
    return True


def _remove_abandoned(path: str) -> None:
    """Remove the temporary files that killed runs left for this output. A live run has its file locked."""
    prefix, all_dead = _partial_prefix(path), True
    with contextlib.suppress(OSError):  # tidying up is never worth an error
        with os.scandir(os.path.dirname(path)) as entries:
            found = [entry for entry in entries if entry.name.startswith(prefix) and entry.name.endswith(PARTIAL)]
        for entry in (entry for entry in found if entry.is_file(follow_symlinks=False)):
            with open(entry.path, "rb") as file:
                if _lock(file.fileno(), shared=True):
                    remove(entry.path)
                else:
                    all_dead = False
        if all_dead and any(not entry.is_dir() for entry in found):
            for entry in filter(os.DirEntry.is_dir, found):  # in which Dask's workers spool their rows
                remove_folder(entry.path)


class Staged:
    """A temporary file that `commit` moves onto its target. Making one proves that the target can be written."""

    def __init__(self, path: str, label: str | None = None, *, prove: bool = True) -> None:
        self.target = File(path if is_remote(path) else os.path.realpath(path), label or shown(path))
        with self.blamed():
            if is_remote(path):
                import tempfile

                if prove:  # in a store, that takes several requests
                    _upload(os.devnull, trial := partial_beside(path))
                    remove(trial)
                beside = os.path.join(tempfile.gettempdir(), "upload")
            else:
                if os.path.exists(path) and not os.path.isfile(path):
                    hint = f"For an output per shard, write {path}/" if os.path.isdir(path) else ""
                    raise InputError("is not a regular file.", hint, file=self.target.label)
                beside = self.target.path
            if prove:  # a folder of outputs is swept as a whole
                _remove_abandoned(beside)
            self._create(beside)

    def _create(self, beside: str) -> None:
        """Make the temporary file, with a lock that outlasts its closing and tells other runs that it is in use."""
        while True:
            self._temporary = partial_beside(beside)
            self.file: IO[bytes] = open(self._temporary, "xb")  # noqa: SIM115 - closed on exit
            self._locked = os.dup(self.file.fileno()) if _lock(self.file.fileno()) else None
            if os.path.exists(self._temporary):  # or another run removed it just before it was locked
                return
            self.__exit__()

    def __enter__(self) -> "Staged":
        return self

    def __exit__(self, *_: object) -> None:
        """Remove whatever was not committed."""
        with contextlib.suppress(OSError):
            self.file.close()
        remove(self._temporary)
        if self._locked is not None:
            with contextlib.suppress(OSError):
                os.close(self._locked)
            self._locked = None

    @contextlib.contextmanager
    def blamed(self) -> Iterator[None]:
        """Name the target, not the temporary file, when the disk is full or the folder cannot be written."""
        try:
            yield
        except OSError as error:
            reason = "its folder does not exist" if isinstance(error, FileNotFoundError) else error.strerror or error
            hint = _NEEDS_RIGHTS if is_denied(error) else ""
            raise InputError(f"cannot be written: {str(reason).rstrip('.')}.", hint, file=self.target.label) from error

    def write(self, content: bytes | memoryview) -> None:
        with self.blamed():
            self.file.write(content)

    def write_text(self, content: bytes | memoryview) -> None:
        """Write text, compressed if the name says so. Both gzip and zstd read such separate blocks as one stream."""
        if self.target.compression:
            import pyarrow

            content = memoryview(pyarrow.compress(content, self.target.compression))
        self.write(content)

    def close(self) -> None:
        with self.blamed():
            self.file.close()

    def commit(self) -> None:
        self.close()
        with self.blamed():
            if is_remote(self.target.path):
                _upload(self._temporary, self.target.path)
            else:
                if os.path.exists(self.target.path):
                    shutil.copymode(self.target.path, self._temporary)
                os.replace(self._temporary, self.target.path)


class StagedStdout(Staged):
    """An output that is given as `-`. It waits in a temporary file, to be printed once the run has succeeded."""

    def __init__(self, extension: str) -> None:
        import tempfile

        self.target = File(os.path.abspath(STDOUT), f"stdout{extension}")
        with self.blamed():
            self.file = tempfile.TemporaryFile()  # noqa: SIM115 - closed on exit

    def __exit__(self, *_: object) -> None:
        with contextlib.suppress(OSError):
            self.file.close()

    def close(self) -> None:
        with self.blamed():
            self.file.flush()

    def commit(self) -> None:
        self.close()

    def blocks(self) -> Iterator[bytes]:
        self.file.seek(0)
        return iter(lambda: self.file.read(1 << 20), b"")


def _upload(local: str, uri: str) -> None:
    """Upload under another name and then move, since pyarrow completes even an upload that was cut short."""
    partial = partial_beside(uri)
    (system, inner), target = remote(partial), remote(uri)[1]

    def send() -> None:
        with open(local, "rb") as file, system.open_output_stream(inner, compression=None) as upload:
            shutil.copyfileobj(file, upload, 8 << 20)

    try:
        system.ask(send)
        try:
            system.move(inner, target)
        except NotImplementedError:  # Azure Blob without a hierarchical namespace
            system.copy_file(inner, target)
            remove(partial)
    except BaseException:
        with contextlib.suppress(OSError):  # the first failure is the one to report
            remove(partial)
        raise


def stage_below(folder: str, relative: str, label: str | None = None) -> Staged:
    """Stage a file below `folder`, which is known to be writable, making the folders between."""
    make_folder(joined(folder, os.path.dirname(relative)))
    return Staged(joined(folder, relative), joined(label or shown(folder), relative), prove=False)


def write_below(folder: str, relative: str, text: str) -> None:
    with stage_below(folder, relative) as staged:
        staged.write(text.encode())
        staged.commit()


def _real(path: str) -> str:
    if (local := on_disk(path)) is None:
        return location(path).rstrip("/")
    return os.path.normcase(os.path.realpath(local)).replace(os.sep, "/").rstrip("/")


@functools.lru_cache(maxsize=8)  # asked again for each source and output of a command
def _real_shards(source: Source) -> set[str]:
    real_folder = functools.cache(_real)  # spares each shard a look at every folder above it

    def real(path: str) -> str:
        folder, name = os.path.split(path)
        if is_remote(path) or os.path.islink(path):
            return _real(path)
        return f"{real_folder(folder)}/{os.path.normcase(name)}"

    return {real(shard.file.path) for shard in source.shards}


def _linked_from(folder: str) -> set[str]:
    """Find where the links below a folder of outputs lead, since an output is written through its link."""
    found = (os.path.join(parent, name) for parent, *names in os.walk(folder) for name in itertools.chain(*names))
    return {_real(path) for path in found if os.path.islink(path)}


def _is_among(path: str, others: set[str]) -> bool:
    """Return True if it is one of the others by a name in another case, as on the disks of macOS."""
    alike = (other for other in others if other.casefold() == path.casefold() and os.path.exists(other))
    return os.path.exists(path) and any(os.path.samefile(path, other) for other in alike)


def _below(path: str, folder: str) -> str | None:
    return path[len(folder) + 1 :] if (path + "/").startswith(folder + "/") else None


def _above(folder: str) -> list[str]:
    """List the folder, and each that holds it."""
    return list(itertools.accumulate(folder.split("/"), lambda parent, name: f"{parent}/{name}"))


def require_apart(targets: Sequence[str], sources: Sequence[Source], also_read: Sequence[str]) -> None:
    """Refuse an output that is an input, another output, or a file that the next run would take for a shard."""
    if not targets:
        return
    read = set(map(_real, also_read)).union(*map(_real_shards, sources))
    taken = read.union(*map(_above, set(map(os.path.dirname, read))))
    real = [_real(target) for target in targets]
    for index, (target, path) in enumerate(zip(targets, real, strict=True)):
        label = shown(target)
        if any(_below(path, other) is not None or _below(other, path) is not None for other in real[:index]):
            raise InputError("two outputs would go to the same place.", "Give each its own.", file=label)
        if not taken.isdisjoint({path, *_linked_from(path)}) or _is_among(path, taken):
            raise InputError("this output would overwrite an input.", "Write it somewhere else.", file=label)
        for source in sources:
            relative = None if source.folder is None else _below(path, _real(source.folder or "."))
            names = [relative, f"{relative}/{source.shards[0].relative}" if label.endswith(("/", os.sep)) else relative]
            if relative and not is_hidden(relative) and any(matches(str(name), source.pattern) for name in names):
                message = f"this output lies among the shards of {source.label}, and would be read as input next time."
                raise InputError(message, "Write it somewhere else.", file=label)
