"""From `PATH[:NAME]` to the files that it means."""

import errno
import os
import re
import shutil
import stat
import sys
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any

from seqeval_cli.errors import InputError
from seqeval_cli.files.formats import Format, file_format
from seqeval_cli.files.shards import WILDCARD, Shard, list_folder, list_glob, shards_of, split_glob
from seqeval_cli.files.storage import File, is_denied, remote
from seqeval_cli.files.uris import decoded, is_remote, is_unclear, location, shown, split_query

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
