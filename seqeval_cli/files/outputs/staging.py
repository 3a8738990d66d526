"""Files that appear whole or not at all."""

import contextlib
import os
import shutil
from collections.abc import Iterator
from typing import IO

from seqeval_cli.errors import InputError
from seqeval_cli.files.storage import File, make_folder, remove
from seqeval_cli.files.stores import is_denied, remote
from seqeval_cli.files.uris import is_remote, joined, shown, split_query

PARTIAL = ".partial"
_NEEDS_RIGHTS = (
    "An output is uploaded under a hidden name and then moved, so writing needs the rights to put, get and delete "
    "objects in its folder (s3:PutObject, s3:GetObject and s3:DeleteObject)."
)


def partial_beside(path: str) -> str:
    """A new name in the folder of `path`, hidden from readers of that folder."""
    bare, query = split_query(path)
    return joined(os.path.dirname(bare) + query, f".seqeval-cli-{os.urandom(8).hex()}{PARTIAL}")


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
                self._temporary = partial_beside(os.path.join(tempfile.gettempdir(), "upload"))
            else:
                if os.path.exists(path) and not os.path.isfile(path):
                    hint = f"For an output per shard, write {path}/" if os.path.isdir(path) else ""
                    raise InputError("is not a regular file.", hint, file=self.target.label)
                self._temporary = partial_beside(self.target.path)
            self.file: IO[bytes] = open(self._temporary, "xb")  # noqa: SIM115 - closed on exit

    def __enter__(self) -> "Staged":
        return self

    def __exit__(self, *_: object) -> None:
        """Whatever was not committed is gone."""
        with contextlib.suppress(OSError):
            self.file.close()
        remove(self._temporary)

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
        """Compressed, if the target's name says so. Both gzip and zstd read such separate blocks as one stream."""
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


def _upload(local: str, uri: str) -> None:
    """Under another name first: pyarrow completes even an upload that was cut short."""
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
