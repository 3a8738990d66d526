"""Text files: unpacked, decoded, and read in blocks of whole lines."""

import codecs
import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

from seqeval_cli.errors import InputError, option
from seqeval_cli.files.storage import File, reading

MAX_LINE = 1 << 20  # characters in a line of CoNLL or of tag names
MAX_RECORD = 1 << 26  # in a JSON object or a CSV row


@contextmanager
def open_text(file: File, encoding: str, newline: str | None = None) -> Iterator[IO[str]]:
    """Open the text, less its BOM. Every line ends in a line feed, unless `newline` says otherwise."""
    try:
        codec = "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding
        "".encode(codec)  # refuses the codecs that are not for text
    except LookupError:
        raise InputError(
            f"{option('encoding', encoding)} is unknown.", "Try utf-8, utf-16, latin-1 or cp1252."
        ) from None
    with reading(file, f"{file.compression} text" if file.compression else "text"):
        try:
            with io.TextIOWrapper(_unpacked(file), codec, newline=newline) as stream:
                yield stream
        except UnicodeError as error:
            # The position that Python gives is within its buffer, so the bytes around it serve better to find it.
            found = str(error)
            if isinstance(error, UnicodeDecodeError):
                found = f"{error.reason}, in {error.object[max(0, error.start - 20) : error.end + 20]!r}"
            hint = f"Give its encoding, such as {option('encoding', 'cp1252')} or utf-16, or correct its extension."
            raise InputError(f"is not {encoding} text: {found}.", hint, file=file.label) from error


def _unpacked(file: File) -> IO[bytes]:
    if file.compression is None:
        return file.open()
    import pyarrow as pa

    stream: IO[bytes] = pa.CompressedInputStream(file.open_arrow(), file.compression)
    return stream


def refuse_binary(file: File, start: str | bytes) -> None:
    """Refuse a file that decodes without error, but is no text."""
    start = start[:4096].encode() if isinstance(start, str) else start[:4096]
    if start.startswith(b"version https://git-lfs"):  # which would pass for two columns of CoNLL
        raise InputError("is a Git LFS pointer.", "Fetch the file with `git lfs pull`.", file=file.label)
    if b"\0" in start:
        hint = f"If it is UTF-16, give {option('encoding', 'utf-16-le')} or utf-16-be. Or correct its extension."
        raise InputError("does not hold the text of a table.", hint, file=file.label)


def line_blocks(file: File, encoding: str, size: int) -> Iterator[bytes]:
    """Read about `size` characters at a time, as UTF-8 that ends in a line feed. `size` is at most `MAX_LINE`."""
    with open_text(file, encoding) as stream:
        block = stream.read(size)
        refuse_binary(file, block)
        read = 0
        while block:
            block += stream.readline(MAX_LINE + 1)
            last = block.rfind("\n", 0, -1) + 1
            if len(block) - last - block.endswith("\n") > MAX_LINE:
                raise InputError(
                    f"has over {MAX_LINE:,} characters.",
                    "A file with this extension is read as CoNLL, a token to a line.",
                    file=file.label,
                    line=_line_at(file, encoding, read + last),
                )
            yield (block if block.endswith("\n") else block + "\n").encode()
            read += len(block)
            block = stream.read(size)


def _line_at(file: File, encoding: str, position: int) -> int:
    with open_text(file, encoding) as stream:
        return 1 + sum(stream.read(min(MAX_LINE, position - at)).count("\n") for at in range(0, position, MAX_LINE))
