"""Files that appear whole or not at all."""

import contextlib
import os
import shutil
from collections.abc import Iterator
from typing import IO

from seqeval_cli.errors import Trouble
from seqeval_cli.files.storage import File, is_remote, joined, make_folder, remote, remove, shown, split_query

PARTIAL = ".partial"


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
                    self._upload(os.devnull, keep=False)
                self._temporary = partial_beside(os.path.join(tempfile.gettempdir(), "upload"))
            else:
                if os.path.exists(path) and not os.path.isfile(path):
                    hint = f"For an output per shard, write {path}/" if os.path.isdir(path) else ""
                    raise Trouble("is not a regular file.", hint, file=self.target.label)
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
            raise Trouble(f"cannot be written: {reason}.", file=self.target.label) from error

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
                self._upload(self._temporary, keep=True)
            else:
                if os.path.exists(self.target.path):
                    shutil.copymode(self.target.path, self._temporary)
                os.replace(self._temporary, self.target.path)

    def _upload(self, local: str, *, keep: bool) -> None:
        """Under another name first: pyarrow completes even an upload that was cut short."""
        partial = partial_beside(self.target.path)
        system, inner = remote(partial)
        try:
            with open(local, "rb") as file, system.open_output_stream(inner, compression=None) as upload:
                shutil.copyfileobj(file, upload, 8 << 20)
            if keep:
                system.move(inner, remote(self.target.path)[1])
        finally:
            remove(partial)


def stage_below(folder: str, relative: str, label: str | None = None) -> Staged:
    """Stage a file below `folder`, which is known to be writable, making the folders between."""
    make_folder(joined(folder, os.path.dirname(relative)))
    return Staged(joined(folder, relative), joined(label or shown(folder), relative), prove=False)


def write_below(folder: str, relative: str, text: str) -> None:
    with stage_below(folder, relative) as staged:
        staged.write(text.encode())
        staged.commit()
