"""A .safetensors file: a JSON header, then the arrays end to end."""

import functools
import io
import math
import os
import re
from collections.abc import Callable
from contextlib import ExitStack

import numpy as np

from seqeval_cli.errors import InputError
from seqeval_cli.files.formats.arrays.stored import StoredArray, check_shape, opened_at
from seqeval_cli.files.storage import File, reading
from seqeval_cli.files.uris import is_remote

_MAX_SAFETENSORS_HEADER = 100_000_000  # the format's own limit
_SAFETENSORS_TYPES = {
    "BOOL": "bool",
    "BF16": "bfloat16",
    "C64": "complex64",
    "F8_E4M3": "float8_e4m3fn",
    "F8_E5M2": "float8_e5m2",
    **{f"F{bits}": f"float{bits}" for bits in (16, 32, 64)},
    **{f"I{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"U{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
}


def _safetensors_header(file: File) -> tuple[int, list[tuple[str, str, tuple[int, ...]]]]:
    """Where the data starts, and each array's name, type and shape, in the order in which they lie end to end."""
    from safetensors import SafetensorError, safe_open

    with reading(file, "safetensors", SafetensorError), file.open() as stream, ExitStack() as stack:
        start, path = 8 + int.from_bytes(stream.read(8), "little"), file.path
        if is_remote(path):  # the library opens only local files, so it gets the header in a sparse one
            import tempfile

            # In a folder, since Windows would not let the library open a NamedTemporaryFile.
            path = os.path.join(stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True)), "header")
            with open(path, "wb") as copy:
                copy.truncate(stream.seek(0, io.SEEK_END))
                stream.seek(0)
                copy.write(stream.read(min(start, _MAX_SAFETENSORS_HEADER)))
        archive = stack.enter_context(safe_open(path, "numpy"))
        views = {name: archive.get_slice(name) for name in archive.offset_keys()}
        return start, [(name, view.get_dtype(), tuple(view.get_shape())) for name, view in views.items()]


def safetensors_members(file: File) -> dict[str, Callable[[], StoredArray]]:
    """The library validates the file. Its slices would map it, and keep resident every page that they cross."""

    def open_member(label: str, kind: str, shape: tuple[int, ...], start: int) -> StoredArray:
        if kind not in _SAFETENSORS_TYPES:
            raise InputError(f"holds {kind!r}, which cannot be read.", "Save it as float32.", file=label)
        if kind.startswith(("BF", "F8")):
            import ml_dtypes  # noqa: F401 (teaches NumPy their names)
        dtype = np.dtype(_SAFETENSORS_TYPES[kind])
        check_shape(label, shape, dtype)
        return StoredArray(label, shape, dtype, False, functools.partial(opened_at, file, start))

    start, entries = _safetensors_header(file)
    members: dict[str, Callable[[], StoredArray]] = {}
    for name, kind, shape in entries:
        members[name] = functools.partial(open_member, f"{file.label}:{name}", kind, shape, start)
        bits = re.search(r"[0-9]+", kind)  # as in F32 and F8_E4M3; only BOOL has none
        start += math.prod(shape) * int(bits[0] if bits else 8) // 8
    return members
