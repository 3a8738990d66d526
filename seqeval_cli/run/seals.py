"""Telling whether a file is still the one that an earlier run saw."""

import os
import zlib
from dataclasses import dataclass

from seqeval_cli.files.stores import remote
from seqeval_cli.files.uris import is_remote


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
