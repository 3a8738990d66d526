"""An output is never an input, another output, or a file that the next run would take for a shard."""

import functools
import itertools
import os
from collections.abc import Sequence

from seqeval_cli.errors import InputError
from seqeval_cli.files.shards import is_hidden, matches
from seqeval_cli.files.sources import Source
from seqeval_cli.files.uris import is_remote, location, on_disk, shown


def _real(path: str) -> str:
    if (local := on_disk(path)) is None:
        return location(path).rstrip("/")
    return os.path.normcase(os.path.realpath(local)).replace(os.sep, "/").rstrip("/")


@functools.lru_cache(maxsize=8)  # asked again for each source and output of a command
def _real_shards(source: Source) -> set[str]:
    real_folder = functools.cache(_real)  # spares each shard a look at every folder above it

    def real(path: str) -> str:
        folder, name = os.path.split(path)
        if is_remote(path) or os.path.islink(path):
            return _real(path)
        return f"{real_folder(folder)}/{os.path.normcase(name)}"

    return {real(shard.file.path) for shard in source.shards}


def _linked_from(folder: str) -> set[str]:
    """Where the links below a folder of outputs lead, since an output is written through its link."""
    found = (os.path.join(parent, name) for parent, *names in os.walk(folder) for name in itertools.chain(*names))
    return {_real(path) for path in found if os.path.islink(path)}


def _is_among(path: str, others: set[str]) -> bool:
    """By a name in another case, which the disks of macOS take for the same."""
    alike = (other for other in others if other.casefold() == path.casefold() and os.path.exists(other))
    return os.path.exists(path) and any(os.path.samefile(path, other) for other in alike)


def _below(path: str, folder: str) -> str | None:
    return path[len(folder) + 1 :] if (path + "/").startswith(folder + "/") else None


def _above(folder: str) -> list[str]:
    """The folder, and each that holds it."""
    return list(itertools.accumulate(folder.split("/"), lambda parent, name: f"{parent}/{name}"))


def require_apart(targets: Sequence[str], sources: Sequence[Source], also_read: Sequence[str]) -> None:
    if not targets:
        return
    read = set(map(_real, also_read)).union(*map(_real_shards, sources))
    taken = read.union(*map(_above, set(map(os.path.dirname, read))))
    real = [_real(target) for target in targets]
    for index, (target, path) in enumerate(zip(targets, real, strict=True)):
        label = shown(target)
        if any(_below(path, other) is not None or _below(other, path) is not None for other in real[:index]):
            raise InputError("two outputs would go to the same place.", "Give each its own.", file=label)
        if not taken.isdisjoint({path, *_linked_from(path)}) or _is_among(path, taken):
            raise InputError("this output would overwrite an input.", "Write it somewhere else.", file=label)
        for source in sources:
            relative = None if source.folder is None else _below(path, _real(source.folder or "."))
            names = [relative, f"{relative}/{source.shards[0].relative}" if label.endswith(("/", os.sep)) else relative]
            if relative and not is_hidden(relative) and any(matches(str(name), source.pattern) for name in names):
                message = f"this output lies among the shards of {source.label}, and would be read as input next time."
                raise InputError(message, "Write it somewhere else.", file=label)
