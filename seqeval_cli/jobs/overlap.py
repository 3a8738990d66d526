"""An output is never an input, another output, or a file that the next run would take for a shard."""

import os
from collections.abc import Sequence

from seqeval_cli.errors import Trouble
from seqeval_cli.files.shards import is_hidden, matches
from seqeval_cli.files.sources import Source
from seqeval_cli.files.storage import is_remote, shown


def _real(path: str) -> str:
    return shown(path).rstrip("/") if is_remote(path) else os.path.realpath(path).replace(os.sep, "/").rstrip("/")


def _below(path: str, folder: str) -> str | None:
    return path[len(folder) + 1 :] if (path + "/").startswith(folder + "/") else None


def require_apart(targets: Sequence[str], sources: Sequence[Source], also_read: Sequence[str]) -> None:
    if not targets:
        return
    read = [_real(path) for path in also_read] + [_real(shard.file.path) for one in sources for shard in one.shards]
    real = [_real(target) for target in targets]
    for index, (target, path) in enumerate(zip(targets, real, strict=True)):
        label = shown(target)
        if any(_below(path, other) is not None or _below(other, path) is not None for other in real[:index]):
            raise Trouble("two outputs would go to the same place.", "Give each its own.", file=label)
        if any(_below(other, path) is not None for other in read):
            raise Trouble("this output would overwrite an input.", "Write it somewhere else.", file=label)
        for source in sources:
            relative = None if source.folder is None else _below(path, _real(source.folder or "."))
            names = [relative, f"{relative}/{source.shards[0].relative}" if label.endswith("/") else relative]
            if relative and not is_hidden(relative) and any(matches(str(name), source.pattern) for name in names):
                message = f"this output lies among the shards of {source.label}, and would be read as input next time."
                raise Trouble(message, "Write it somewhere else.", file=label)
