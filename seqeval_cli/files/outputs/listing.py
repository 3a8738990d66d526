"""The rows of --per-sequence, which wait on disk until the run has succeeded."""

import pickle
import tempfile
import weakref
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from seqeval_cli.errors import InputError
from seqeval_cli.files.outputs.rows import Rows, Writer
from seqeval_cli.files.outputs.targets import as_lists
from seqeval_cli.records import json_text

_PAGE_ROWS, _PAGE_BYTES = 1000, 1 << 20


class SpooledRows(Writer):
    """Gives its rows back as dictionaries, each with every column that any shard had."""

    def __init__(self) -> None:
        self.names: dict[str, None] = {}  # of the columns, in order
        self._file = tempfile.SpooledTemporaryFile(_PAGE_BYTES)  # noqa: SIM115 - a result outlives its run
        self._count = 0
        weakref.finalize(self, self._file.close)

    def write(self, rows: Rows) -> None:
        columns = as_lists(rows)
        self.names |= dict.fromkeys(columns)
        try:
            for row in zip(*columns.values(), strict=True):
                pickle.dump(dict(zip(columns, row, strict=True)), self._file)
                self._count += 1
        except OSError as error:
            raise _no_room(error) from error

    def pages(self) -> Iterator[list[dict[str, Any]]]:
        """As many rows at a time as are cheap to hold and to draw, however the batches were cut."""
        page, start = list[dict[str, Any]](), self._file.seek(0)
        for _ in range(self._count):
            page.append(self.names | pickle.load(self._file))
            if len(page) == _PAGE_ROWS or self._file.tell() - start > _PAGE_BYTES:
                start = self._file.tell()
                yield page
                page = []
                self._file.seek(start)  # another reader may have been here meanwhile
        if page:
            yield page

    def json_parts(self) -> Iterator[str]:
        yield "["
        for number, page in enumerate(self.pages()):
            yield ", " * bool(number) + json_text(page)[1:-1]
        yield "]"

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return (row for page in self.pages() for row in page)


@contextmanager
def spooled_text(parts: Iterable[str]) -> Iterator[Iterable[str]]:
    """The same text, once all of it has been made."""
    with tempfile.SpooledTemporaryFile(_PAGE_BYTES, "w+", encoding="utf-8", errors="surrogatepass", newline="") as file:
        try:
            for part in parts:
                file.write(part)
            file.seek(0)
        except OSError as error:
            raise _no_room(error) from error
        yield iter(lambda: file.read(_PAGE_BYTES), "")


def _no_room(error: OSError) -> InputError:
    message = f"The rows of --per-sequence cannot be kept in {tempfile.gettempdir()}: {error.strerror}."
    return InputError(message, "Set TMPDIR to a folder with room, or write the rows with -o.")
