"""stdout and stderr, either of which may be closed or full. A lost result is an error, and a lost message is not."""

import errno
import io
import os
import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING

from seqeval_cli.errors import InputError

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer


class _Lossy(io.FileIO):
    """A file that drops what it cannot take."""

    def write(self, content: "ReadableBuffer", /) -> int:
        try:
            return super().write(content) or memoryview(content).nbytes
        except OSError:
            return memoryview(content).nbytes


def secure_streams() -> None:
    """See that writing to stderr never fails, and that no file which is opened later takes a closed stream's place."""
    for stream in (sys.stdin, sys.stdout, sys.stderr):
        if stream is None:
            os.open(os.devnull, os.O_RDWR)  # which takes the lowest free number
    if sys.stderr is None or not sys.stderr.isatty():
        encoding = sys.stderr.encoding if sys.stderr else "utf-8"
        # A BufferedWriter between the two would print a line twice, if Ctrl-C came just as it was written.
        lossy = _Lossy(2 if sys.stderr else os.devnull, "w", closefd=not sys.stderr)
        sys.stderr = io.TextIOWrapper(lossy, encoding, "backslashreplace", line_buffering=True)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def to_stdout(parts: Iterable[str | bytes]) -> None:
    """Print text, or an output's bytes as they are."""
    try:
        for part in parts:
            if isinstance(part, str):
                sys.stdout.write(part)
            else:
                sys.stdout.buffer.write(part)
        sys.stdout.flush()
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # so that exiting does not try again
        # The reader has what it wanted, as `head` does. Windows calls a closed pipe an invalid argument.
        if not isinstance(error, BrokenPipeError) and (os.name, error.errno) != ("nt", errno.EINVAL):
            raise InputError(f"The result cannot be printed: {error.strerror}.") from error
