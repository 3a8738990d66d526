"""The files of a folder or a glob, in natural order."""

import fnmatch
import glob
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from urllib.parse import unquote

from seqeval_cli.errors import Trouble
from seqeval_cli.files.storage import File, is_remote, joined, remote, shown, split_query

WILDCARD = re.compile(r"[*?[]")
_DATASET_NOTES = {"dataset_info.json", "state.json"}  # what Hugging Face's save_to_disk leaves beside its shards


@dataclass(frozen=True)
class Shard:
    file: File
    relative: str  # its path below the folder, with forward slashes
    size: int
    partitions: tuple[tuple[str, str | int | None], ...] = ()  # from key=value folders
    more: tuple[File, ...] = ()  # later shards into which its last sequence runs


def is_hidden(relative: str) -> bool:
    return any(part.startswith((".", "_")) for part in relative.split("/"))


def natural_order(relative: str) -> list[list[str | int]]:
    """A key that puts part-2 before part-10."""
    parts = [re.split(r"([0-9]+)", part) for part in relative.split("/")]
    return [[int(run) if index % 2 else run for index, run in enumerate(runs)] for runs in parts]


def list_folder(folder: str) -> dict[str, int]:
    """The size of every file below `folder` that is not hidden, by relative path."""
    if not is_remote(folder):
        return dict(_walk(folder, "", set()))
    import pyarrow.fs

    system, root = remote(folder)
    found = system.get_file_info(pyarrow.fs.FileSelector(root, recursive=True, allow_not_found=True))
    sizes = {entry.path[len(root) :].lstrip("/"): entry.size for entry in found if entry.is_file}
    return {relative: size for relative, size in sizes.items() if not is_hidden(relative)}


def _walk(folder: str, prefix: str, visited: set[str]) -> Iterator[tuple[str, int]]:
    real = os.path.realpath(folder)
    if real in visited:
        raise Trouble("a link leads to a folder that was already read.", "Its shards would count twice.", file=folder)
    visited.add(real)
    with os.scandir(folder) as entries:
        shown_entries = [entry for entry in entries if not is_hidden(entry.name)]
    for entry in shown_entries:
        if entry.is_dir():
            yield from _walk(entry.path, f"{prefix}{entry.name}/", visited)
        else:
            yield prefix + entry.name, entry.stat().st_size


def split_glob(pattern: str) -> tuple[str, str]:
    """The folder before the first wildcard, and the pattern below it."""
    bare, query = split_query(pattern)
    wildcard = WILDCARD.search(bare)
    cut = bare.rfind("/", 0, wildcard.start() if wildcard else None) + 1
    return bare[:cut] + query, bare[cut:].rstrip("/")


def matches(relative: str, pattern: str) -> bool:
    """Whether a glob takes this file, or a folder above it."""

    def match(parts: list[str], wanted: list[str]) -> bool:
        if not wanted or not parts:
            return not wanted
        if wanted[0] == "**":
            return match(parts, wanted[1:]) or match(parts[1:], wanted)
        return fnmatch.fnmatchcase(parts[0], wanted[0]) and match(parts[1:], wanted[1:])

    return match(relative.split("/"), pattern.split("/"))


def list_glob(folder: str, pattern: str) -> dict[str, int]:
    if is_remote(folder):
        return {relative: size for relative, size in list_folder(folder).items() if matches(relative, pattern)}
    sizes: dict[str, int] = {}
    for found in glob.iglob(pattern, root_dir=folder or None, recursive=True):
        relative, path = found.replace(os.sep, "/").rstrip("/"), os.path.join(folder, found)
        if not is_hidden(relative):
            below = _walk(path, relative + "/", set()) if os.path.isdir(path) else [(relative, os.path.getsize(path))]
            sizes.update(below)
    return sizes


def shards_of(folder: str, sizes: dict[str, int]) -> tuple[Shard, ...]:
    if any(relative.endswith(".arrow") for relative in sizes):
        sizes = {name: size for name, size in sizes.items() if name.rpartition("/")[2] not in _DATASET_NOTES}
    root, label = folder if is_remote(folder) else os.path.abspath(folder), shown(folder)
    shards = [
        Shard(File(joined(root, relative), joined(label, relative)), relative, sizes[relative], _partitions(relative))
        for relative in sorted(sizes, key=lambda relative: (natural_order(relative), relative))
    ]
    # As in Spark, a partition column holds integers when all its values are integers.
    pairs = {pair for shard in shards for pair in shard.partitions if pair[1] is not None}
    textual = {key for key, value in pairs if not re.fullmatch(r"0|-?[1-9][0-9]{0,17}", str(value))}

    def typed(key: str, value: str | int | None) -> tuple[str, str | int | None]:
        return key, value if value is None or key in textual else int(value)

    return tuple(replace(shard, partitions=tuple(typed(*pair) for pair in shard.partitions)) for shard in shards)


def _partitions(relative: str) -> tuple[tuple[str, str | None], ...]:
    pairs = [part.split("=", 1) for part in relative.split("/")[:-1] if "=" in part[1:]]
    return tuple(
        (unquote(key), None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)) for key, value in pairs
    )
