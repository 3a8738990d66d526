"""The record that a finished shard leaves, from which --resume takes its total."""

import functools
import hashlib
import json
import os
import zlib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Generic

import msgspec
import numpy as np

from seqeval_cli import __version__
from seqeval_cli.files.formats import PARQUET
from seqeval_cli.files.outputs.rows import Writer
from seqeval_cli.files.outputs.staging import Staged, write_below
from seqeval_cli.files.outputs.targets import Folder
from seqeval_cli.files.sources import Shard
from seqeval_cli.files.storage import Excerpt, File, remote
from seqeval_cli.files.uris import is_remote, joined
from seqeval_cli.inputs.batch import Evidence
from seqeval_cli.inputs.plan import Plan
from seqeval_cli.run.job import Job, Total
from seqeval_cli.run.tasks import Outcome, Task
from seqeval_cli.sequences import Array

_FOOTER_KEY = b"seqeval-cli.resume"


@dataclass(frozen=True)
class Fingerprint:
    """Tells whether a file is still the one that an earlier run saw."""

    size: int
    times: tuple[int, ...]
    checksum: int

    @classmethod
    def of(cls, path: str) -> "Fingerprint":
        if is_remote(path):
            # Downloading all of it would cost as much as the job. Object stores keep only seconds, hence the tail.
            store, inner = remote(path)
            found = store.get_file_info(inner)
            with store.open_input_file(inner) as file:
                tail = min(size := file.size(), 1 << 16)
                return cls(size, (found.mtime_ns or 0,), zlib.crc32(store.ask(file.read_at, tail, size - tail)))
        status, checksum = os.stat(path), 0
        with open(path, "rb") as file:
            while block := file.read(1 << 20):
                checksum = zlib.crc32(block, checksum)
        return cls(status.st_size, _times(status), checksum)

    def matches(self, path: str) -> bool:
        try:
            if is_remote(path):
                return self.of(path) == self
            status = os.stat(path)
            # A file that was only copied or touched is read again, to be sure.
            untouched = _times(status) == self.times and os.name == "posix"  # on Windows, a copy can keep both times
            return status.st_size == self.size and (untouched or self.of(path).checksum == self.checksum)
        except FileNotFoundError:
            return False


def _times(status: os.stat_result) -> tuple[int, int]:
    return status.st_mtime_ns, status.st_ctime_ns  # `cp -p` can forge the first, but not the second


def settings_digest(job: Job[Total], plan: Plan, outputs: Iterable[str]) -> str:
    """Hash all that a shard's outputs depend on, apart from the files that are read for it."""
    # The size of a batch follows from the device and the memory, and changes no result.
    streams = [(one.form.name, one.wanted, replace(one.options, batch_bytes=0)) for one in plan.streams]
    settings = [job.command, job.settings(), streams, plan.tags, plan.settings(), sorted(outputs)]
    plain = msgspec.to_builtins(settings, enc_hook=_hash_array, str_keys=True, order="sorted")
    return hashlib.sha256(json.dumps(plain).encode()).hexdigest()


@dataclass(frozen=True)
class ShardRecord(Generic[Total]):
    version: str  # of the package that wrote it
    settings: str
    inputs: list[tuple[str, Fingerprint]]  # each file that was read, and from where
    outputs: dict[str, Fingerprint]  # but for the Parquet file that holds this record
    first: int | None  # the number of the shard's first sequence, if an output shows it
    sequences: int
    tokens: int
    skipped: int | None
    evidence: dict[str, Evidence]
    warnings: list[str]
    total: Total  # with sequences numbered from the shard's first

    def outcome(self) -> Outcome[Total]:
        return Outcome(self.total, self.sequences, self.tokens, self.skipped, self.evidence, resumed=1)


class ShardRecords(Generic[Total]):
    """Reads and writes the records of one task.

    A record lies with the shard's first output: in its footer if that is Parquet, since some readers refuse a folder
    that holds anything else, and otherwise below `_resume`.
    """

    def __init__(self, folders: Mapping[str, Folder], settings: str, job: Job[Total]) -> None:
        self._folders, self._settings, self._job = folders, settings, job
        self._home_name, self._home = next(iter(folders.items()))
        self._kind = ShardRecord[type(job.nothing())]  # type: ignore[misc]
        # One file of gold may serve many shards.
        self._fingerprint = functools.lru_cache(16)(Fingerprint.of)
        self._matches = functools.lru_cache(16)(Fingerprint.matches)

    def fingerprints(self, task: Task, first: int) -> list[tuple[str, Fingerprint]]:
        """Fingerprint a task's inputs. That is done before they are read, so that a change meanwhile is seen."""
        return [(place, self._fingerprint(file.path)) for place, file in _inputs(task, first)]

    def record(
        self, inputs: list[tuple[str, Fingerprint]], first: int, done: Outcome[Total], warnings: list[str]
    ) -> ShardRecord[Total]:
        total, shown = self._job.renumbered(done.total, -first), first if self._job.numbers_rows else None
        counts = done.sequences, done.tokens, done.skipped
        return ShardRecord(__version__, self._settings, inputs, {}, shown, *counts, done.evidence, warnings, total)

    def commit(
        self, shard: Shard, staged: Mapping[str, Staged], writers: Mapping[str, Writer], record: ShardRecord[Total]
    ) -> None:
        """Put the shard's outputs in place, and last of all its record."""
        holder = self._home_name if self._home.format_for(shard) == PARQUET else None
        others = [name for name in staged if name != holder]
        for name in others:
            if name in writers:
                writers[name].close()
            staged[name].commit()
        record = replace(record, outputs={name: Fingerprint.of(staged[name].target.path) for name in others})
        text = json.dumps(msgspec.to_builtins(record, enc_hook=_store_array))  # Python's json keeps infinities
        if holder is None:
            write_below(self._home.path, _beside(shard), text + "\n")
            return
        from seqeval_cli.files.outputs.tables import close_with_note

        close_with_note(writers[holder], _FOOTER_KEY, text)
        staged[holder].commit()

    def finished(self, task: Task, first: int) -> ShardRecord[Total] | None:
        """Return the record of the task's one shard, if nothing that it vouches for has changed."""
        (shard,), inputs = task.shards, list(_inputs(task, first))
        record = self._stored(shard)
        if record is None or record.first not in (None, first):
            return None
        if [place for place, _ in inputs] != [place for place, _ in record.inputs]:
            return None
        files = [(earlier, file.path) for (_, file), (_, earlier) in zip(inputs, record.inputs, strict=True)]
        files += [(earlier, self._folders[name].file_for(shard).path) for name, earlier in record.outputs.items()]
        if not all(self._matches(*file) for file in files):
            return None
        return replace(record, total=self._job.renumbered(record.total, first))

    def _stored(self, shard: Shard) -> ShardRecord[Total] | None:
        try:
            stored = json.loads(self._text(shard))
            if (stored["version"], stored["settings"]) != (__version__, self._settings):
                return None  # another version may count differently
            record: ShardRecord[Total] = msgspec.convert(stored, self._kind, dec_hook=_load, str_keys=True)
            return record
        except (FileNotFoundError, ValueError, KeyError, TypeError, msgspec.ValidationError):
            return None  # a damaged record vouches for nothing

    def _text(self, shard: Shard) -> bytes:
        if self._home.format_for(shard) == PARQUET:
            from seqeval_cli.files.outputs.tables import read_note

            return read_note(self._home.file_for(shard), _FOOTER_KEY)
        with File(joined(self._home.path, _beside(shard)), _beside(shard)).open() as stream:
            return stream.read()


def _beside(shard: Shard) -> str:
    return f"_resume/{shard.relative}.json"


def _inputs(task: Task, first: int) -> Iterator[tuple[str, File]]:
    """Yield each file that the task reads, with its role and its place in words."""
    plan = task.plan
    for stream in plan.streams:
        for index, shard in enumerate(stream.shards):
            place = f"{stream.role}: {shard.relative}"
            if not index and any(stream is companion for companion in plan.companions):
                place += f" from sequence {first - (shard.first or 0)}"
            for file in stream.files_of(shard):
                yield place + (f", rows {file.start} to {file.stop}" if isinstance(file, Excerpt) else ""), file


def _hash_array(value: Array | np.generic) -> object:
    return [value.dtype.name, value.shape, hashlib.sha256(value.tobytes()).hexdigest()]


def _store_array(value: Array | np.generic) -> object:
    if isinstance(value, np.ndarray):
        return {"dtype": value.dtype.name, "shape": value.shape, "values": value.reshape(-1).tolist()}
    return value.item()


def _load(kind: type, stored: dict[str, Any]) -> object:
    """Rebuild what msgspec cannot: a part of a total that knows how to restore itself, or else an array."""
    if hasattr(kind, "restored"):
        return kind.restored(stored, functools.partial(msgspec.convert, dec_hook=_load, str_keys=True))
    return np.array(stored["values"], stored["dtype"]).reshape(stored["shape"])
