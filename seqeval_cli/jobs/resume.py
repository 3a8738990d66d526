"""The record that a finished shard leaves, from which a later run takes its total."""

import hashlib
import json
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np

from seqeval_cli import __version__
from seqeval_cli.errors import Trouble
from seqeval_cli.files.seals import Seal, is_unchanged, seal
from seqeval_cli.files.shards import Shard
from seqeval_cli.files.storage import File, joined
from seqeval_cli.files.writers.staging import write_below
from seqeval_cli.jobs.folders import Folder
from seqeval_cli.jobs.job import Job
from seqeval_cli.jobs.plan import Plan

FORMAT = 1


@dataclass(frozen=True)
class ShardRecord:
    format: int
    version: str  # of the package that wrote it
    settings: str
    input: Seal
    outputs: dict[str, Seal]
    first: int  # the number that the shard's first sequence had
    sequences: int
    tokens: int
    notices: list[str]
    total: Any


def _store_array(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return {"dtype": value.dtype.name, "shape": value.shape, "values": value.reshape(-1).tolist()}
    return value.item() if isinstance(value, np.generic) else str(value)


def _load_array(_: type, stored: Any) -> Any:
    return np.array(stored["values"], stored["dtype"]).reshape(stored["shape"])


def _digest_array(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return [value.dtype.name, value.shape, hashlib.sha256(value.tobytes()).hexdigest()]
    return _store_array(value)


def settings_digest(job: Job[Any], plan: Plan, folders: dict[str, Folder]) -> str:
    """Of all that a shard's outputs depend on, but the shard itself."""

    def contents(shard: Shard) -> list[Any]:
        found = seal(shard.file.path)
        return [shard.relative, found.size, found.checksum, found.times if "://" in shard.file.path else None]

    options = plan.leader.options
    settings = {
        "command": job.command,
        "job": job,
        "columns": [[(one.role, one.name) for one in feed.wanted] for feed in plan.feeds],
        "reading": [plan.tags, plan.ignore_id, options.group_by, options.encoding, options.suffix],
        "companions": [[contents(shard) for shard in feed.shards] for feed in plan.feeds[1:]],
        "outputs": sorted(folders),
    }
    stored = msgspec.to_builtins(settings, enc_hook=_digest_array, str_keys=True, order="deterministic")
    return hashlib.sha256(json.dumps(stored).encode()).hexdigest()


@dataclass(frozen=True)
class Records:
    """Kept in `_resume` below the first output folder, where readers of tables do not look."""

    folders: dict[str, Folder]
    settings: str

    @property
    def _home(self) -> Folder:
        return next(iter(self.folders.values()))

    def save(self, shard: Shard, sealed: Seal, counts: tuple[int, int, int], notices: list[str], total: Any) -> None:
        outputs = {name: seal(folder.path_for(shard)) for name, folder in self.folders.items()}
        record = ShardRecord(FORMAT, __version__, self.settings, sealed, outputs, *counts, notices, total)
        # Python's json, since it keeps infinities.
        text = json.dumps(msgspec.to_builtins(record, enc_hook=_store_array))
        write_below(self._home.path, _name(shard), text + "\n")

    def load(self, shard: Shard, total_type: type) -> ShardRecord | None:
        """The shard's record, if nothing that it vouches for has changed."""
        try:
            with File(joined(self._home.path, _name(shard)), "").open() as file:
                stored = json.load(file)
            newer = stored["format"] > FORMAT
            record = None if newer else msgspec.convert(stored, ShardRecord)
            if record is not None and record.settings == self.settings:
                total = msgspec.convert(record.total, total_type, dec_hook=_load_array, str_keys=True)
        except (FileNotFoundError, ValueError, KeyError, TypeError, msgspec.ValidationError):
            return None  # a damaged record vouches for nothing
        if record is None:
            message = f"has format {stored['format']}, from a newer seqeval-cli."
            raise Trouble(message, "Upgrade, or run without --resume.", file=joined(self._home.label, _name(shard)))
        if record.settings != self.settings or not is_unchanged(shard.file.path, record.input):
            return None
        if not all(is_unchanged(self.folders[name].path_for(shard), one) for name, one in record.outputs.items()):
            return None
        return ShardRecord(**{**vars(record), "total": total})


def _name(shard: Shard) -> str:
    return f"_resume/{shard.relative}.json"
