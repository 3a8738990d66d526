"""A note in a Parquet file's footer, where readers of the table do not look, with a checksum of the file."""

import zlib
from typing import IO, Any

import pyarrow as pa
import pyarrow.parquet as pq

from seqeval_cli.files.outputs.rows import Writer
from seqeval_cli.files.outputs.tables import ParquetWriter
from seqeval_cli.files.storage import File
from seqeval_cli.files.uris import is_remote

_KEY = b"seqeval-cli.resume"
_BLANK = b"\ncrc32 00000000"  # the note's last line: of all the file's bytes before that line


def close_with_note(writer: Writer, note: str) -> None:
    """`note` is one line."""
    assert isinstance(writer, ParquetWriter)
    staged, value = writer.staged, note.encode() + _BLANK
    writer.annotate(_KEY, value)
    writer.close()
    staged.close()
    with staged.blamed(), open(staged.file.name, "r+b") as file:
        file.write(_last_line(file, value))


def read_note(file: File) -> str | None:
    """None unless the file has one, and is as it was written. Of an object in a store, the footer alone is read."""
    try:
        with file.open_arrow() as source:
            metadata: Any = pq.read_metadata(source).metadata
        if not (value := (metadata or {}).get(_KEY)):
            return None
        if not is_remote(file.path):
            with file.open() as stream:
                if not value.endswith(_last_line(stream, value)):
                    return None
        return str(value[: -len(_BLANK)].decode())
    except (OSError, ValueError, pa.ArrowException):
        return None


def _last_line(file: IO[bytes], value: bytes) -> bytes:
    """What the note's last line should be. The file is left at the place of that line."""
    file.seek(-8, 2)  # it ends with the footer, the footer's length, and PAR1
    start = file.seek(-8 - int.from_bytes(file.read(4), "little"), 2)
    left, checksum = start + file.read().rindex(value) + len(value) - len(_BLANK), 0
    file.seek(0)
    while left and (block := file.read(min(left, 1 << 20))):
        left, checksum = left - len(block), zlib.crc32(block, checksum)
    return b"\ncrc32 %08x" % checksum
