"""Text output, compressed where its name says so."""

from typing import Any

import pyarrow as pa

from seqeval_cli.files.writers.staging import Staged


def write_text(staged: Staged, content: Any) -> None:
    """Append bytes. Both gzip and zstd read separately compressed blocks as one stream."""
    compression = staged.target.compression
    staged.write(memoryview(pa.compress(content, compression) if compression else content))
