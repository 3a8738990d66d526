"""Text files: unpacked, decoded, and read in blocks of whole lines."""

import codecs
import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

from seqeval_cli.errors import InputError
from seqeval_cli.files.storage import File, reading

MAX_LINE = 1 << 20  # characters in a line of CoNLL or of tag names
MAX_RECORD = 1 << 26  # in a JSON object or a CSV row


def _decoded(file: File, encoding: str, errors: str = "strict", newline: str | None = None) -> IO[str]:
    try:
        codec = "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding
        "".encode(codec)  # refuses the codecs that are not for text
    except LookupError:
        raise InputError(f"--encoding {encoding!r} is unknown.", "Try utf-8, utf-16, latin-1 or cp1252.") from None
    if file.compression is None:
        return io.TextIOWrapper(file.open(), codec, errors, newline)
    import pyarrow as pa

    return io.TextIOWrapper(pa.CompressedInputStream(file.open_arrow(), file.compression), codec, errors, newline)


@contextmanager
def open_text(file: File, encoding: str, newline: str | None = None) -> Iterator[IO[str]]:
    """The text without its BOM, with every line ending in a line feed unless `newline` says otherwise."""
    with reading(file, f"{file.compression} text" if file.compression else "text"):
        try:
            with _decoded(file, encoding, newline=newline) as stream:
                yield stream
        except UnicodeError as error:
            found = f"byte 0x{error.object[error.start]:02x}" if isinstance(error, UnicodeDecodeError) else "its start"
            raise InputError(
                f"{found} is not {encoding}.",
                "Give the file's encoding, such as --encoding cp1252, latin-1 or utf-16, or correct its extension.",
                file=file.label,
                line=_undecodable_line(file, encoding),
            ) from error


codecs.register_error("seqeval-cli-mark", lambda error: ("\udfff", error.end))  # type: ignore[attr-defined, unused-ignore]


def _undecodable_line(file: File, encoding: str) -> int:
    line = 1
    try:
        with _decoded(file, encoding, "seqeval-cli-mark") as stream:
            while block := stream.read(1 << 16):
                before, mark, _ = block.partition("\udfff")
                line += before.count("\n")
                if mark:
                    break
    except UnicodeError:  # UTF-16 without a BOM fails whatever the handler
        pass
    return line


def refuse_binary(file: File, start: str | bytes) -> None:
    """Some files that are no text decode all the same."""
    start = start[:4096].encode() if isinstance(start, str) else start[:4096]
    if start.startswith(b"version https://git-lfs"):  # which would pass for two columns of CoNLL
        raise InputError("is a Git LFS pointer.", "Fetch the file with `git lfs pull`.", file=file.label)
    if b"\0" in start:
        hint = "If it is UTF-16, give --encoding utf-16-le or utf-16-be. If it is no text, correct its extension."
        raise InputError("does not hold the text of a table.", hint, file=file.label)


def line_blocks(file: File, encoding: str, size: int) -> Iterator[bytes]:
    """About `size` characters at a time, as UTF-8 that ends in a line feed. `size` is at most `MAX_LINE`."""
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
    with _decoded(file, encoding) as stream:
        return 1 + sum(stream.read(min(MAX_LINE, position - at)).count("\n") for at in range(0, position, MAX_LINE))
