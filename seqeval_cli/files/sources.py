"""Find the files that `PATH[:NAME]` means: one file, a pipe, or the shards of a folder or a glob in natural order."""

import errno
import fnmatch
import glob
import os
import re
import shutil
import stat
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from typing import Any
from urllib.parse import unquote

from seqeval_cli.doubts import doubt
from seqeval_cli.errors import InputError, option
from seqeval_cli.files.formats import BRAT, EXTENSIONS, Format, file_format
from seqeval_cli.files.storage import File, is_denied, remote
from seqeval_cli.files.uris import decoded, is_remote, is_unclear, joined, location, shown, split_query

WILDCARD = re.compile(r"[*?[]")
UNFINISHED = "_unfinished"  # an empty file, which lies in a folder of outputs until all are written
_NUMBER = re.compile(r"0*([0-9]+)")
_CACHE = re.compile(r"(^|/)cache-[^/]*\.arrow$")
_BRAT_DOCUMENT = re.compile(r"(?i)([^._/][^/]*/)*_[^/]*\.ann(\.gz|\.zst)?")
_DATASET_NOTES = {"dataset_info.json", "state.json"}  # what Hugging Face's save_to_disk leaves beside its shards


@dataclass(frozen=True, slots=True)
class Shard:
    file: File
    relative: str  # its path below the folder, with forward slashes
    size: int
    partitions: tuple[tuple[str, str | int | None], ...] = ()  # from key=value folders
    more: tuple[File, ...] = ()  # the rows of later shards into which its last sequence runs
    first: int | None = None  # the number of its first sequence, once the earlier shards have been counted


def is_hidden(relative: str) -> bool:
    """Tell whether a path is no shard, for a name that starts with . or _. But brat's `_b.ann` is a document."""
    hidden = relative.startswith((".", "_")) or "/." in relative or "/_" in relative
    return hidden and not _BRAT_DOCUMENT.fullmatch(relative)


def natural_order(relative: str) -> str:
    """A key that puts part-2 before part-10, and keeps a folder's files together."""
    return _NUMBER.sub(lambda run: f"\1{len(run[1]):03}{run[1]}", relative).replace("/", "\0")


def _is_mark(relative: str) -> bool:
    return relative.rpartition("/")[2] == UNFINISHED


def _is_listed(relative: str) -> bool:
    return not is_hidden(relative.removesuffix(UNFINISHED) if _is_mark(relative) else relative)


def list_folder(folder: str) -> dict[str, int]:
    """The size of every file below `folder` that is not hidden, by relative path; and any `UNFINISHED`."""
    if not is_remote(folder):
        return dict(_walk(folder, "", set()))
    import pyarrow.fs

    system, root = remote(folder)
    found = system.get_file_info(pyarrow.fs.FileSelector(root, recursive=True, allow_not_found=True))
    sizes = {entry.path[len(root) :].lstrip("/"): entry.size for entry in found if entry.is_file}
    return {relative: size for relative, size in sizes.items() if _is_listed(relative)}


def _walk(folder: str, prefix: str, visited: set[str]) -> Iterator[tuple[str, int]]:
    _visit(folder, visited)
    folders = []
    with os.scandir(folder) as entries:
        for entry in entries:
            if not _is_listed(entry.name):
                continue
            if entry.is_dir():
                folders.append(entry)
            else:
                yield prefix + entry.name, entry.stat().st_size
    for entry in folders:
        if not is_hidden(entry.name):
            yield from _walk(entry.path, f"{prefix}{entry.name}/", visited)


def _visit(folder: str, visited: set[str]) -> None:
    real = os.path.realpath(folder)
    if real in visited:
        raise InputError(
            "a link leads to a folder that was already read.", "Its shards would count twice.", file=folder
        )
    visited.add(real)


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
    """As `list_folder`, of the files that the pattern takes."""
    if is_remote(folder):
        every = list_folder(folder)
        sizes = {name: size for name, size in every.items() if not is_hidden(name) and matches(name, pattern)}
        return sizes | {mark: 0 for parent in _parents(sizes) if (mark := parent + UNFINISHED) in every}
    sizes = {}
    for found in glob.iglob(pattern, root_dir=folder or None, recursive=True):
        relative, path = found.replace(os.sep, "/").rstrip("/"), os.path.join(folder, found)
        if not is_hidden(relative):
            below = _walk(path, relative + "/", set()) if os.path.isdir(path) else [(relative, os.path.getsize(path))]
            sizes.update(below)
    parents, visited = _parents(sizes), set[str]()
    for parent in sorted({name.rpartition("/")[0] for name in sizes}):
        _visit(os.path.join(folder, parent) or ".", visited)
    marks = (parent + UNFINISHED for parent in parents)
    return sizes | {mark: 0 for mark in marks if os.path.exists(os.path.join(folder, mark))}


def _parents(relatives: Iterable[str]) -> set[str]:
    """Every folder above these files, each with its final slash."""
    folders = {relative[: relative.rfind("/") + 1] for relative in relatives}
    return {folder[: edge.end()] for folder in folders for edge in re.finditer("^|(?<=/)", folder)}


def shards_of(folder: str, sizes: dict[str, int]) -> tuple[Shard, ...]:
    root, label = folder if is_remote(folder) else os.path.abspath(folder), shown(folder)
    if mark := next(filter(_is_mark, sizes), None):
        hint = (
            f"Finish that run with {option('resume', True)}. To read only the shards that are there, remove this file."
        )
        raise InputError("the run that writes this folder has not finished.", hint, file=joined(label, mark))
    if any(relative.endswith(".arrow") for relative in sizes):
        sizes = _without_caches(root, label, sizes)
    sizes = _brat_documents(label, sizes) or sizes
    partitions = _partitions({relative.rpartition("/")[0] for relative in sizes})
    shards = tuple(
        Shard(File(joined(root, name), joined(label, name)), name, sizes[name], partitions[name.rpartition("/")[0]])
        for name in sorted(sorted(sizes), key=natural_order)
    )
    if not is_remote(folder):
        _doubt_links(shards)
    return shards


def _brat_documents(label: str, sizes: dict[str, int]) -> dict[str, int]:
    """Pick out brat's annotations, beside which lie their texts and brat's settings. Refuse other shards there."""
    if not any(".ann" in name.lower() for name in sizes):
        return {}
    extensions = {name: File(name, name).extension for name in sorted(sizes)}
    documents = {name: sizes[name] for name, extension in extensions.items() if extension in BRAT.extensions}
    others = (name for name, extension in extensions.items() if extension in EXTENSIONS and name not in documents)
    if documents and (other := next(others, None)):
        message = f"mixes brat's annotations, such as {next(iter(documents))}, with other shards, such as {other}."
        hint = f"Move one kind away, or give a pattern such as '{joined(label, '*' + extensions[other])}'."
        raise InputError(message, hint, file=label)
    return documents


def _without_caches(root: str, label: str, sizes: dict[str, int]) -> dict[str, int]:
    """Leave out what `datasets` writes beside its shards: notes, and cache-*.arrow files with the same rows again."""
    signs = (name for name in sizes if _CACHE.search(name) or name.rpartition("/")[2] == "state.json")
    for prefix in sorted({name[: name.rfind("/") + 1] for name in signs}):
        state = prefix + "state.json"
        inside = [name for name in sizes if name.startswith(prefix)]
        saved = {prefix + name for name in _listed_shards(File(joined(root, state), joined(label, state)))}
        if state in sizes and (lost := sorted(saved - sizes.keys())):
            message = f"lists the shard {lost[0].removeprefix(prefix)}, which is not there."
            raise InputError(message, "Was the folder copied whole?", file=joined(label, state))
        if saved & sizes.keys():
            sizes = {name: size for name, size in sizes.items() if name in saved or not name.startswith(prefix)}
        elif any(File(name, name).extension in EXTENSIONS for name in inside if not _is_cache_or_note(name)):
            sizes = {
                name: size for name, size in sizes.items() if not (name.startswith(prefix) and _CACHE.search(name))
            }
    return {name: size for name, size in sizes.items() if name.rpartition("/")[2] not in _DATASET_NOTES}


def _is_cache_or_note(name: str) -> bool:
    return bool(_CACHE.search(name)) or name.rpartition("/")[2] in _DATASET_NOTES


def _listed_shards(state: File) -> list[str]:
    """Nothing where there is no such file, or it is another program's."""
    import json

    try:
        with state.open() as stream:
            return [str(entry["filename"]) for entry in json.load(stream)["_data_files"]]
    except (FileNotFoundError, KeyError, TypeError):
        return []
    except (ValueError, RecursionError) as error:
        raise InputError(f"is not valid JSON: {error}.", "Save the data set again.", file=state.label) from error


def _doubt_links(shards: tuple[Shard, ...]) -> None:
    """Stop if two shards are one file, as latest.parquet and the file that it stands for are."""
    seen: dict[tuple[int, int], tuple[Shard, bool]] = {}
    for shard in shards if len(shards) > 1 else ():
        status = os.lstat(shard.file.path)
        if is_link := stat.S_ISLNK(status.st_mode):
            status = os.stat(shard.file.path)
        other, other_is_link = seen.setdefault((status.st_dev, status.st_ino), (shard, is_link))
        # Some file systems number no files, so equal numbers alone are no proof.
        if other is not shard and shard.size and status.st_ino and (is_link or other_is_link or status.st_nlink > 1):
            link, target = (other, shard) if other_is_link and not is_link else (shard, other)
            finding = f"is a link to the shard {target.relative}, whose rows would count twice."
            doubt("repeats", finding, "Remove one, or give a pattern that leaves it out.", file=link.file.label)


def _partitions(folders: set[str]) -> dict[str, tuple[tuple[str, str | int | None], ...]]:
    """The keys and values in each folder's path. As in Spark, a key's values are integers if all of them can be."""
    found = {folder: list(_pairs(folder)) for folder in folders}
    pairs = {(key, value) for own in found.values() for key, value in own if value is not None}
    textual = {key for key, value in pairs if not re.fullmatch(r"0|-?[1-9][0-9]{0,17}", value)}
    return {
        folder: tuple((key, value if value is None or key in textual else int(value)) for key, value in own)
        for folder, own in found.items()
    }


def _pairs(folder: str) -> Iterator[tuple[str, str | None]]:
    for key, value in (part.split("=", 1) for part in folder.split("/") if "=" in part[1:]):
        yield unquote(key), None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)


_NEEDS_LISTING = (
    "Check the name and the credentials. A folder or a glob needs the right to list the bucket (s3:ListBucket), "
    "and without that right a file that is not there gets this answer too."
)


@dataclass(frozen=True, eq=False)
class Source:
    label: str  # the PATH, for messages
    shards: tuple[Shard, ...] = ()
    name: str | None = None
    folder: str | None = None  # where the shards of a folder or a glob lie
    pattern: str = "**"  # which files below that folder are taken
    values: Any = None  # in place of files, a Python caller's array or `Sequences`
    tokens: Any = None  # beside those `Sequences`, their tokens, as an Arrow list of strings
    skipped: Any = None  # a mask of the sequences among a caller's gold spans that nobody annotated
    beside: "dict[str, Source]" = field(default_factory=dict)  # and what a tokenizer said of them, by name

    def __str__(self) -> str:
        return self.label if self.name is None else f"{self.label}:{self.name}"

    @property
    def format(self) -> Format | None:
        """The format that its first file's name means, or None for a Python caller's values."""
        return None if self.values is not None else file_format(self.shards[0].file)

    @property
    def is_table(self) -> bool:
        """Or CoNLL: files that know their sequences."""
        return self.format is not None and not self.format.holds_arrays

    @property
    def file(self) -> File:
        """For an input that cannot be sharded, such as a weight matrix."""
        if len(self.shards) != 1:
            raise InputError(f"holds {len(self.shards)} files, where one is needed.", "Name the file.", file=self.label)
        return self.shards[0].file


class Finder(ExitStack):
    """Finds the sources of one run. Pipes are copied to disk, until it closes, so that they can be read twice."""

    def __init__(self) -> None:
        super().__init__()
        self._found: dict[str, Source | None] = {}

    @property
    def sources(self) -> list[Source]:
        return [source for source in self._found.values() if source]

    def find(self, text: str) -> Source:
        readings, denial = _readings(text), None
        for path, name in readings:
            try:
                if path not in self._found:
                    self._found[path] = self._look_up(decoded(path))
            except OSError as error:
                if not is_remote(path):
                    raise
                if not is_denied(error):
                    raise _unreachable(path, error) from None
                denial = _unreachable(path, error)  # perhaps only because the NAME is no part of the path
            if source := self._found.get(path):
                return replace(source, name=name)
        if denial:
            raise denial
        path = shown(readings[min(1, len(readings) - 1)][0])
        if WILDCARD.search(path):
            raise InputError("no file matches this pattern.", file=path)
        raise InputError("no such file or folder.", file=path or '""')

    def _look_up(self, path: str) -> Source | None:
        kind, size = _kind(path)
        if kind == "pipe":
            copy = self._copy(path)
            label = "stdin" if path == "-" else path
            return Source(path, (Shard(File(copy, label), os.path.basename(label), os.path.getsize(copy)),))
        label = shown(path)
        if kind == "file":
            file = File(path if is_remote(path) else os.path.realpath(path), label)
            return Source(label, (Shard(file, os.path.basename(location(path)), size),))
        if kind == "folder":
            if not (sizes := list_folder(path)):
                raise InputError(
                    "this folder holds no shards.", "Names that start with . or _ are skipped.", file=label
                )
            if "dataset_dict.json" in sizes:
                raise InputError("holds all the splits of a DatasetDict.", "Give the folder of one split.", file=label)
            return Source(label, shards_of(path, sizes), folder=path)
        if WILDCARD.search(split_query(path)[0]):
            folder, pattern = split_glob(path if is_remote(path) else path.replace(os.sep, "/"))
            if sizes := list_glob(folder, pattern):
                return Source(label, shards_of(folder, sizes), folder=folder, pattern=pattern)
        return None

    def _copy(self, path: str) -> str:
        import tempfile

        with ExitStack() as stack:
            pipe = sys.stdin.buffer if path == "-" else stack.enter_context(open(path, "rb"))
            # Windows cannot remove a file that a reader still has open, which is not worth an error.
            folder = self.enter_context(tempfile.TemporaryDirectory(prefix="seqeval-cli-", ignore_cleanup_errors=True))
            copy = os.path.join(folder, "pipe")
            shutil.copyfileobj(pipe, stack.enter_context(open(copy, "wb")), 1 << 20)
        return copy


def _unreachable(path: str, error: OSError) -> InputError:
    return InputError(f"cannot be reached: {error}", _NEEDS_LISTING if is_denied(error) else "", file=shown(path))


def _readings(text: str) -> list[tuple[str, str | None]]:
    """The ways to cut `text` into PATH and NAME, longest path first: either may hold a colon."""
    bare, query = split_query(text)
    if query and (named := re.fullmatch(r"(.*):(?![0-9]+$)([^:=&/]+)", query)):  # not the port of an endpoint
        return [(bare + named[1], named[2])]
    start = bare.find("/", bare.index("://") + 3) if is_remote(text) else len(os.path.splitdrive(text)[0])
    start = bare.rfind("@") if is_unclear(text) else start  # or a part of the secret might pass for a PATH
    colons = [index for index in range(len(bare) - 2, max(start, 0), -1) if bare[index] == ":"][:8]
    return [(bare + query, None), *((bare[:index] + query, bare[index + 1 :]) for index in colons)]


def _kind(path: str) -> tuple[str | None, int]:
    if path == "-":
        if sys.stdin is None:
            raise InputError("is closed.", file="stdin")
        return "pipe", 0
    if is_remote(path):
        system, inner = remote(path)
        found = system.get_file_info(inner)
        return {"File": "file", "Directory": "folder"}.get(found.type.name), found.size or 0
    try:
        status = os.stat(path)
    except OSError as error:
        # Windows finds a name with a wildcard or a colon invalid.
        if error.errno not in (errno.ENOENT, errno.ENOTDIR, errno.ENAMETOOLONG, errno.EINVAL):
            raise
        return None, 0
    kinds = {stat.S_IFREG: "file", stat.S_IFDIR: "folder", stat.S_IFIFO: "pipe", stat.S_IFSOCK: "pipe"}
    if stat.S_IFMT(status.st_mode) not in kinds:
        raise InputError("is a device, not a file or a pipe.", file=path)
    return kinds[stat.S_IFMT(status.st_mode)], status.st_size
