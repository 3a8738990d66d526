"""NumPy's .npy: a header, then the elements."""

import functools
import io
import math
from tokenize import TokenError
from typing import IO, Any

import numpy as np

from seqeval_cli.errors import InputError
from seqeval_cli.files.formats import pickle_refusal
from seqeval_cli.files.formats.arrays.stored import StoredArray, check_shape, opened_at
from seqeval_cli.files.storage import File, reading

HEADER_FAILURES = (SyntaxError, TokenError, TypeError, IndexError, RecursionError)  # NumPy parses it as Python


def _check_claim(label: str, shape: tuple[int, ...], dtype: np.dtype[Any], held: int) -> None:
    check_shape(label, shape, dtype)
    claimed = math.prod(shape) * dtype.itemsize
    if claimed != held:
        raise InputError(
            f"its header claims {dtype.name} {list(shape)}, or {claimed:,} bytes, but it holds {held:,}.",
            "Was it cut off? Write or copy it again." if held < claimed else "Save one array to a file, once.",
            file=label,
        )


def npy_header(stream: IO[bytes], size: int, label: str, load: str) -> tuple[tuple[int, ...], np.dtype[Any], bool]:
    """`load` is the Python that would load the array, should it be a pickle."""
    version = np.lib.format.read_magic(stream)  # type: ignore[no-untyped-call, unused-ignore]
    read_header: Any = np.lib.format.read_array_header_1_0 if version == (1, 0) else np.lib.format.read_array_header_2_0
    start = io.BytesIO(stream.read(1 << 14))  # more than NumPy accepts, whatever length the header claims
    shape, fortran_order, dtype = read_header(start)
    stream.seek(np.lib.format.MAGIC_LEN + start.tell())
    if dtype.hasobject:
        raise pickle_refusal(
            label,
            f"import numpy; rows = {load}; "
            "numpy.savez('converted.npz', values=numpy.concatenate(list(rows)), lengths=[len(row) for row in rows])",
        )
    if dtype.kind not in "biufcU" or not dtype.itemsize:
        hint = "NumPy's files cannot name bfloat16: use .safetensors." if dtype.str[1:] == "V2" else ""
        raise InputError(
            f"holds {dtype}, which is neither numbers nor text.", hint or "Convert it with astype.", file=label
        )
    _check_claim(label, shape, dtype, size - stream.tell())
    return tuple(map(int, shape)), dtype, fortran_order


def open_npy(file: File) -> StoredArray:
    with reading(file, "a NumPy array", *HEADER_FAILURES), file.open() as stream:
        size = stream.seek(0, io.SEEK_END)
        stream.seek(0)
        header = npy_header(stream, size, file.label, f"numpy.load({file.label!r}, allow_pickle=True)")
        return StoredArray(file.label, *header, functools.partial(opened_at, file, stream.tell()))
