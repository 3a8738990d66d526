"""The record that a finished shard leaves, from which a later run takes its total."""

import functools
import hashlib
import json
import os
import zlib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import IO, Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from seqeval_cli import __version__
from seqeval_cli.files.outputs.rows import Writer
from seqeval_cli.files.outputs.staging import Staged, write_below
from seqeval_cli.files.outputs.tables import ParquetWriter
from seqeval_cli.files.outputs.targets import Folder
from seqeval_cli.files.pieces import ReadOptions
from seqeval_cli.files.sources import Shard
from seqeval_cli.files.storage import Excerpt, File, remote
from seqeval_cli.files.uris import is_remote, joined
from seqeval_cli.inputs.plan import Plan
from seqeval_cli.run.job import Job
from seqeval_cli.run.tasks import Outcome, Task

_KEY = b"seqeval-cli.resume"
_BLANK = b"\ncrc32 00000000"  # the note's last line: of all the file's bytes before that line


@dataclass(frozen=True)
class Seal:
    size: int
    times: tuple[int, ...]
    checksum: int


def seal(path: str) -> Seal:
    if is_remote(path):
        # Downloading all of it would cost as much as the job. Object stores keep only seconds, hence the tail.
        system, inner = remote(path)
        found = system.get_file_info(inner)
        with system.open_input_file(inner) as file:
            tail = min(size := file.size(), 1 << 16)
            checksum = zlib.crc32(system.ask(file.read_at, tail, size - tail))
            return Seal(size, (found.mtime_ns or 0,), checksum)
    status, checksum = os.stat(path), 0
    with open(path, "rb") as file:
        while block := file.read(1 << 20):
            checksum = zlib.crc32(block, checksum)
    return Seal(status.st_size, _times(status), checksum)


def is_unchanged(path: str, earlier: Seal) -> bool:
    try:
        if is_remote(path):
            return seal(path) == earlier
        status = os.stat(path)
        # A file that was only copied or touched is read again, to be sure.
        untouched = _times(status) == earlier.times and os.name == "posix"  # on Windows, a copy can keep both times
        return status.st_size == earlier.size and (untouched or seal(path).checksum == earlier.checksum)
    except FileNotFoundError:
        return False


def _times(status: os.stat_result) -> tuple[int, int]:
    return status.st_mtime_ns, status.st_ctime_ns  # `cp -p` can forge the first, but not the second


def settings_digest(job: Job[Any], plan: Plan, outputs: Iterable[str]) -> str:
    """One hash of all that a shard's outputs depend on, but the files that are read for it."""
    streams = [
        [stream.form.name, [(wanted.role, wanted.name) for wanted in stream.wanted], _reading(stream.options)]
        for stream in plan.streams
    ]
    settings = [job.command, _spelled(job.settings()), _spelled(streams), plan.tags, plan.settings(), sorted(outputs)]
    return hashlib.sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()


def _reading(options: ReadOptions) -> dict[str, Any]:
    return {
        "group_by": options.group_by,
        "encoding": options.encoding,
        "suffix": options.suffix,
        "prefixed": options.prefixed,
    }


def _spelled(value: Any) -> Any:
    """In JSON's types, without the settings that are off."""
    if isinstance(value, np.ndarray | np.generic):
        return [value.dtype.name, value.shape, hashlib.sha256(value.tobytes()).hexdigest()]
    if isinstance(value, Mapping):
        return {str(key): _spelled(one) for key, one in value.items() if one is not None and one is not False}
    return [_spelled(one) for one in value] if isinstance(value, list | tuple) else value


@dataclass(frozen=True)
class ShardRecord:
    version: str  # of the package that wrote it
    settings: str
    inputs: list[tuple[str, Seal]]  # each file that was read, and from where
    outputs: dict[str, Seal]  # but for the Parquet file that holds this record
    first: int | None  # the number of the shard's first sequence, if an output shows it
    sequences: int
    tokens: int
    notices: list[str]
    total: Any  # with sequences numbered from the shard's first


class Ledger:
    """Reads and writes the records of one task.

    A record lies with the shard's first output: in its footer if that is Parquet, since some readers refuse a folder
    that holds anything else, and otherwise below `_resume`.
    """

    def __init__(self, folders: Mapping[str, Folder], settings: str, job: Job[Any]) -> None:
        self.folders, self._settings, self._job = folders, settings, job
        self._home_name, self._home = next(iter(self.folders.items()))
        # One file of gold may serve many shards.
        self._seal, self._is_unchanged = functools.lru_cache(16)(seal), functools.lru_cache(16)(is_unchanged)

    def sealed_inputs(self, task: Task, first: int) -> list[tuple[str, Seal]]:
        """Before they are read, so that a change meanwhile is seen as one."""
        return [(place, self._seal(file.path)) for place, file in _inputs(task, first)]

    def record(self, read: list[tuple[str, Seal]], first: int, done: Outcome[Any], notices: list[str]) -> ShardRecord:
        total, shown = self._job.renumbered(done.total, -first), first if self._job.numbers_rows else None
        counts = done.sequences, done.tokens
        return ShardRecord(__version__, self._settings, read, {}, shown, *counts, notices, total)

    def commit(
        self, shard: Shard, staged: Mapping[str, Staged], writers: Mapping[str, Writer], record: ShardRecord
    ) -> None:
        """The shard's outputs, and last of all its record."""
        holder = self._home_name if self._holder(shard).extension == ".parquet" else None
        others = [name for name in staged if name != holder]
        for name in others:
            if name in writers:
                writers[name].close()
            staged[name].commit()
        record = replace(record, outputs={name: seal(staged[name].target.path) for name in others})
        text = json.dumps(msgspec.to_builtins(record, enc_hook=_store_array))  # Python's json keeps infinities
        if holder is None:
            write_below(self._home.path, _beside(shard), text + "\n")
            return

        close_with_note(writers[holder], text)
        staged[holder].commit()

    def finished(self, task: Task, first: int) -> ShardRecord | None:
        """The record of the task's one shard, if nothing that it vouches for has changed."""
        (shard,), inputs = task.shards, list(_inputs(task, first))
        record = self._stored(shard)
        if record is None or record.first not in (None, first):
            return None
        if [place for place, _ in inputs] != [place for place, _ in record.inputs]:
            return None
        files = [(file.path, sealed) for (_, file), (_, sealed) in zip(inputs, record.inputs, strict=True)]
        files += [(self.folders[name].path_for(shard), sealed) for name, sealed in record.outputs.items()]
        if not all(self._is_unchanged(*file) for file in files):
            return None
        return replace(record, total=self._job.renumbered(record.total, first))

    def _holder(self, shard: Shard) -> File:
        name = self._home.name_for(shard)
        name = name if File(name, name).extension == ".parquet" else _beside(shard)
        return File(joined(self._home.path, name), joined(self._home.label, name))

    def _stored(self, shard: Shard) -> ShardRecord | None:
        file = self._holder(shard)
        try:
            stored = json.loads(_text_in(file))
            if (stored["version"], stored["settings"]) != (__version__, self._settings):
                return None  # another version may count differently
            record, kind = msgspec.convert(stored, ShardRecord), type(self._job.nothing())
            return replace(record, total=msgspec.convert(record.total, kind, dec_hook=_load_array, str_keys=True))
        except (FileNotFoundError, ValueError, KeyError, TypeError, msgspec.ValidationError):
            return None  # a damaged record vouches for nothing


def _beside(shard: Shard) -> str:
    return f"_resume/{shard.relative}.json"


def _text_in(file: File) -> str | bytes:
    if file.extension == ".parquet":
        return read_note(file) or ""
    with file.open() as stream:
        return stream.read()


def _inputs(task: Task, first: int) -> Iterator[tuple[str, File]]:
    """Each file that the task reads, with its role and its place, in words."""
    plan = task.plan
    for stream in plan.streams:
        for index, shard in enumerate(stream.shards):
            place = f"{stream.role}: {shard.relative}"
            if not index and any(stream is companion for companion in plan.companions):
                place += f" from sequence {first - (shard.first or 0)}"
            for file in stream.files_of(shard):
                yield place + (f", rows {file.start} to {file.stop}" if isinstance(file, Excerpt) else ""), file


def _store_array(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return {"dtype": value.dtype.name, "shape": value.shape, "values": value.reshape(-1).tolist()}
    return value.item()


def _load_array(_: type, stored: Any) -> Any:
    return np.array(stored["values"], stored["dtype"]).reshape(stored["shape"])


def close_with_note(writer: Writer, note: str) -> None:
    """`note` is one line."""
    assert isinstance(writer, ParquetWriter)
    staged, value = writer.staged, note.encode() + _BLANK
    writer.annotate(_KEY, value)
    writer.close()
    staged.close()
    with staged.blamed(), open(staged.file.name, "r+b") as file:
        file.write(_last_line(file, value))


def read_note(file: File) -> str | None:
    """None unless the file has one, and is as it was written. Of an object in a store, the footer alone is read."""
    try:
        with file.open_arrow() as source:
            metadata: Any = pq.read_metadata(source).metadata
        if not (value := (metadata or {}).get(_KEY)):
            return None
        if not is_remote(file.path):
            with file.open() as stream:
                if not value.endswith(_last_line(stream, value)):
                    return None
        return str(value[: -len(_BLANK)].decode())
    except (OSError, ValueError, pa.ArrowException):
        return None


def _last_line(file: IO[bytes], value: bytes) -> bytes:
    """What the note's last line should be. The file is left at the place of that line."""
    file.seek(-8, 2)  # it ends with the footer, the footer's length, and PAR1
    start = file.seek(-8 - int.from_bytes(file.read(4), "little"), 2)
    left, checksum = start + file.read().rindex(value) + len(value) - len(_BLANK), 0
    file.seek(0)
    while left and (block := file.read(min(left, 1 << 20))):
        left, checksum = left - len(block), zlib.crc32(block, checksum)
    return b"\ncrc32 %08x" % checksum
