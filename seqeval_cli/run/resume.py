"""The record that a finished shard leaves, from which a later run takes its total."""

import functools
import hashlib
import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import msgspec
import numpy as np

from seqeval_cli import __version__
from seqeval_cli.files.outputs.rows import Writer
from seqeval_cli.files.outputs.staging import Staged, write_below
from seqeval_cli.files.outputs.targets import Folder
from seqeval_cli.files.pieces import ReadOptions
from seqeval_cli.files.shards import Shard
from seqeval_cli.files.storage import Excerpt, File
from seqeval_cli.files.uris import joined
from seqeval_cli.inputs.plan import Plan
from seqeval_cli.run.job import Job
from seqeval_cli.run.seals import Seal, is_unchanged, seal
from seqeval_cli.run.tasks import Outcome, Task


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
        from seqeval_cli.run.footers import close_with_note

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
        from seqeval_cli.run.footers import read_note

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
