"""Where rows go, if not to one file: a folder with a file for each shard, memory, or a temporary file."""

import os
import pickle
import weakref
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from seqeval_cli.errors import InputError, warn
from seqeval_cli.files.dataset import open_table
from seqeval_cli.files.formats import CONLL, TABLES, Format, file_format
from seqeval_cli.files.outputs.rows import OutputColumn, Rows, Writer
from seqeval_cli.files.outputs.staging import PARTIAL, Staged, stage_below, write_below
from seqeval_cli.files.pieces import ReadOptions
from seqeval_cli.files.sources import UNFINISHED, Shard, list_folder
from seqeval_cli.files.storage import File, StoreFailure, is_denied, make_folder, remote, remove
from seqeval_cli.files.uris import is_remote, joined, location, on_disk, shown
from seqeval_cli.records import json_text
from seqeval_cli.sequences import Sequences

_LOCK = ".seqeval-cli.lock"
_PAGE_ROWS, _PAGE_BYTES = 1000, 1 << 20


@dataclass(frozen=True)
class Folder:
    """A folder of outputs, with a file for each shard."""

    path: str
    label: str
    formats: tuple[Format, ...]  # that its rows can take; none, for each shard's result as JSON

    @classmethod
    def at(cls, path: str, formats: tuple[Format, ...]) -> "Folder":
        return cls(path if is_remote(path) else os.path.abspath(path), shown(path), formats)

    def format_for(self, shard: Shard) -> Format:
        """Return the format of a shard's output: the shard's own where that can hold it."""
        return file_format(File("", self.name_for(shard)))

    def name_for(self, shard: Shard) -> str:
        file = File("", shard.relative)
        if file_format(file) in self.formats:
            return shard.relative
        stem = os.path.splitext(shard.relative)[0] if file.compression else shard.relative
        return os.path.splitext(stem)[0] + (".parquet" if self.formats else ".json")

    def file_for(self, shard: Shard) -> File:
        return File(joined(self.path, name := self.name_for(shard)), joined(self.label, name))

    def no_rows(self, format: Format, written: Sequence[Shard], steps_first: bool) -> Rows | None:
        """Return the output of an empty shard, with the columns of a written one, if the format needs columns."""
        if format.sparse or format.positional:
            return None
        neighbour = next((self.file_for(shard) for shard in written if self.format_for(shard) == format), None)
        if neighbour is None:
            return Rows({}) if format.typed else None
        if format.holds_arrays:
            from seqeval_cli.files.formats.arrays import open_array

            array = open_array(neighbour, None)
            shape = list(array.shape)
            shape[int(steps_first and len(shape) > 1)] = 0  # the axis of the sequences
            return Rows({"values": np.empty(shape, array.dtype)}, "values")
        import pyarrow as pa

        table = open_table(neighbour, ReadOptions())
        schema = table.schema if format.typed else pa.schema(dict.fromkeys(table.columns, pa.string()))
        return Rows({}, carried=schema.empty_table())

    def stage(self, shard: Shard) -> Staged:
        return stage_below(self.path, self.name_for(shard), self.label)

    @contextmanager
    def reserved(self, shards: Sequence[Shard]) -> Iterator[None]:
        """Make the folder, and see that it can be written and will hold this run's outputs alone."""
        owners: dict[str, Shard] = {}
        for shard in shards:
            if (other := owners.setdefault(self.name_for(shard), shard)) is not shard:
                message = f"{other.relative} and {shard.relative} would both be written to {self.name_for(shard)}."
                raise InputError(message, "Rename one of them.", file=self.label)
        try:
            make_folder(self.path)
        except (FileExistsError, NotADirectoryError) as error:
            raise InputError("cannot be a folder, since a file is in the way.", file=self.label) from error
        with Staged(joined(self.path, "_"), self.label):
            pass
        with self._locked():
            if strays := sorted(self._listed().keys() - owners.keys() - {UNFINISHED}):
                hint = "A reader of the folder would take it for part of this run. Remove it, or use another folder."
                raise InputError("matches no shard of the input.", hint, file=joined(self.label, strays[0]))
            try:
                yield
            finally:
                self._sweep()

    @contextmanager
    def unfinished(self) -> Iterator[None]:
        """Mark the folder until the block succeeds, so that the outputs of some shards are not taken for all.

        A store has no locks. There the mark names its run, and a run that finds another's mark, or none, fails.
        """
        mark, run = joined(self.path, UNFINISHED), "" if on_disk(self.path) else os.urandom(8).hex()
        write_below(self.path, UNFINISHED, run)
        yield
        if run and _text_of(mark) != run:
            write_below(self.path, UNFINISHED, run)  # so that the other fails too, and nobody reads the mixture
            message = "another run wrote to this folder at the same time, so its outputs may be mixed."
            raise InputError(message, "Run again once that has ended, or use another folder.", file=self.label)
        remove(mark)

    @contextmanager
    def _locked(self) -> Iterator[None]:
        """Keep other runs out. The system lifts the lock of a process that is killed."""
        if (folder := on_disk(self.path)) is None:
            yield
            return
        import filelock

        # Without flock, filelock would make do with a marker, which a killed run leaves behind for ever.
        lock = filelock.FileLock(os.path.join(folder, _LOCK), timeout=0, fallback_to_soft=False)
        try:
            lock.acquire()
        except filelock.Timeout:
            hint = "Wait for it to end, or use another folder."
            raise InputError("another run is writing to this folder.", hint, file=self.label) from None
        except OSError as error:
            warn(f"{self.label} cannot be locked ({error.strerror}), so see that no other run writes to it.")
        try:
            yield
        finally:
            # Some readers refuse a folder with any other file. On Windows it is filelock that removes this one.
            with suppress(OSError):
                os.remove(lock.lock_file)
            lock.release()

    def _listed(self) -> dict[str, int]:
        try:
            return list_folder(self.path)
        except StoreFailure as error:
            hint = "A folder of outputs needs the right to list the bucket (s3:ListBucket)." * is_denied(error)
            raise InputError(f"cannot be listed: {error}", hint, file=self.label) from error

    def _sweep(self) -> None:
        """Remove what an interrupted run, or a lost worker, left half written."""
        if is_remote(self.path):
            import pyarrow.fs

            system, root = remote(self.path)
            found = system.get_file_info(pyarrow.fs.FileSelector(root, recursive=True, allow_not_found=True))
            paths = [joined(self.path, entry.path[len(root) + 1 :]) for entry in found]
        else:
            paths = [os.path.join(folder, name) for folder, _, names in os.walk(self.path) for name in names]
        for path in paths:
            name = os.path.basename(location(path))
            if name.startswith(".seqeval-cli-") and name.endswith(PARTIAL):
                with suppress(PermissionError):  # on Windows, while a cancelled task has it open
                    remove(path)


def _text_of(path: str) -> str:
    with suppress(FileNotFoundError), File(path, UNFINISHED).open() as file:
        return file.read().decode()
    return ""


Outputs = Mapping[str, Writer | Folder]


class Collected(Writer):
    """An output that is kept in memory, to be returned."""

    def __init__(self) -> None:
        self.batches: list[Rows] = []

    def write(self, rows: Rows) -> None:
        self.batches.append(rows)

    def columns(self) -> dict[str, list[Any]]:
        columns: dict[str, list[object]] = {}
        count = 0
        for rows in self.batches:
            own = as_lists(rows)
            for name, values in own.items():
                columns.setdefault(name, [None] * count).extend(values)
            count += len(next(iter(own.values())))
            for values in columns.values():  # a column that only some shards have
                values.extend([None] * (count - len(values)))
        return columns

    def records(self) -> list[dict[str, object]]:
        columns = self.columns()
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def as_lists(rows: Rows) -> dict[str, list[object]]:
    """Return each column as a Python list, with tags by name."""
    carried = {} if rows.carried is None else dict(zip(rows.carried.column_names, rows.carried.columns, strict=True))
    return {name: python_values(column) for name, column in (carried | rows.columns).items()}


def python_values(column: OutputColumn) -> list[Any]:
    if isinstance(column, np.ndarray):
        return list(column.tolist())
    if not isinstance(column, Sequences):
        from seqeval_cli.files.outputs.tables import to_python

        return to_python(column)
    values = (column.values if column.names is None else np.array(column.names, object)[column.values]).tolist()
    offsets = column.offsets.tolist()
    return [values[start:stop] for start, stop in pairwise(offsets)]


def listed_rows(outputs: Outputs) -> Iterable[dict[str, object]] | None:
    """Return what --per-sequence adds to a result."""
    rows = outputs.get("rows")
    return rows if isinstance(rows, Iterable) else None


def _formats(output: Writer | Folder) -> tuple[Format, ...]:
    if isinstance(output, Folder):
        return output.formats
    return TABLES if output.format is None else (output.format,)


def wants_tables(outputs: Outputs, besides: str = "") -> bool:
    """Return True if the input's other columns have anywhere to go."""
    return any(one.any_columns for name, output in outputs.items() if name != besides for one in _formats(output))


def wants_text(outputs: Outputs) -> bool:
    """Return True if an output may be CoNLL, which needs the tokens."""
    return any(CONLL in _formats(output) for output in outputs.values())


class SpooledRows(Writer):
    """The rows of --per-sequence, which wait on disk. Each comes back with every column that any shard had."""

    def __init__(self) -> None:
        import tempfile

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

    def pages(self) -> Iterator[list[dict[str, object]]]:
        """Yield as many rows at a time as are cheap to hold and to draw, however the batches were cut."""
        page, start = list[dict[str, object]](), self._file.seek(0)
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

    def __iter__(self) -> Iterator[dict[str, object]]:
        return (row for page in self.pages() for row in page)


@contextmanager
def spooled_text(parts: Iterable[str]) -> Iterator[Iterable[str]]:
    """Give the same text, once all of it has been made."""
    import tempfile

    with tempfile.SpooledTemporaryFile(_PAGE_BYTES, "w+", encoding="utf-8", errors="surrogatepass", newline="") as file:
        try:
            for part in parts:
                file.write(part)
            file.seek(0)
        except OSError as error:
            raise _no_room(error) from error
        yield iter(lambda: file.read(_PAGE_BYTES), "")


def _no_room(error: OSError) -> InputError:
    from tempfile import gettempdir

    message = f"The rows to be printed cannot be kept in {gettempdir()}: {error.strerror}."
    return InputError(message, "Set TMPDIR to a folder with room, or write the rows with -o.")
