"""A comment `# key = value` before a sequence is a column with a value for each sequence."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from seqeval_cli.files.formats.conll.tokens import Block
from seqeval_cli.files.formats.text import MAX_LINE, line_blocks
from seqeval_cli.files.storage import File


def _pattern(key: str) -> re.Pattern[bytes]:
    """Match such a comment together with the line feed before it, which is quicker to find than the start of a line."""
    return re.compile(rb"\n#[ \t]*(?i:%s)[ \t]*=(.*)" % re.escape(key.strip().encode(errors="replace")))


def has_comment(files: Sequence[File], key: str, encoding: str) -> bool:
    pattern = _pattern(key)
    return any(pattern.search(b"\n" + block) for file in files for block in line_blocks(file, encoding, MAX_LINE >> 4))


class Comments:
    """Follows the comments with one key through the blocks of a file."""

    def __init__(self, key: str) -> None:
        self.name, self._pattern = f"comment {key}", _pattern(key)
        self._waiting: str | None = None  # no token has followed it yet

    def before_tokens(self, block: Block) -> pa.Array:
        """Give for each token the value that stands between it and the token before, or null."""
        found = list(self._pattern.finditer(b"\n" + block.lines.block))
        values = pa.array([self._waiting, *(one[1].decode().strip() for one in found)], pa.string())
        lines = block.lines.heads.searchsorted([one.start() for one in found])
        comments = np.flatnonzero(~np.isin(lines, block.tokens))
        latest = np.full(len(block.tokens) + 1, -1)
        latest[0] = 0
        np.maximum.at(latest, block.tokens.searchsorted(lines[comments]), comments + 1)
        values = values.take(pa.array(latest, mask=latest < 0))
        self._waiting = values[-1].as_py()
        return values[:-1]
