"""Rows as arrays: one in a .npy file, or named ones in an .npz or .safetensors file."""

import math
import os

import numpy as np

from seqeval_cli.errors import InputError
from seqeval_cli.files.outputs.rows import FileWriter, Rows
from seqeval_cli.files.outputs.staging import Staged
from seqeval_cli.sequences import Array

_TURNED_BYTES = 16 << 20


class NpyWriter(FileWriter):
    def __init__(self, staged: Staged) -> None:
        super().__init__(staged)
        self._template: Array = np.empty(0)
        self._length = 0
        self._single = False  # one number, with no axis
        self._steps_first = False

    def write(self, rows: Rows) -> None:
        array = np.asarray(rows.array(), order="C")
        self._single, self._steps_first = not array.ndim, rows.steps_first
        array = np.atleast_1d(array)
        if not self._length:
            self._template = array[:0].copy()
            self._write_header()
        elif len(array) and (array.shape[1:], array.dtype) != (self._template.shape[1:], self._template.dtype):
            found, before = (f"{one.dtype} {list(one.shape[1:])}" for one in (array, self._template))
            message = f"rows of {found} cannot follow rows of {before} in one array."
            raise InputError(message, "The shards differ: write a table or a folder.", file=self.staged.target.label)
        self.staged.write(array.reshape(-1).view(np.uint8).data)
        self._length += len(array)

    def close(self) -> None:
        if self._steps_first and self._length and self._template.shape[1]:
            with self.staged.blamed():
                self._swap_axes()
            return
        if self._steps_first:  # no values, so only the shape is turned
            steps, *token = self._template.shape[1:]
            self._length, self._template = steps, np.empty((0, self._length, *token), self._template.dtype)
            self._steps_first = False
        self._write_header()

    def _swap_axes(self) -> None:
        """Turn the written array steps first. That must wait, since a step's row has a value for every sequence."""
        import shutil
        import tempfile

        file, count, (steps, *token) = self.staged.file, self._length, self._template.shape[1:]
        each = math.prod(token) * self._template.itemsize
        file.flush()
        with open(file.name, "rb") as written, tempfile.TemporaryFile(dir=os.path.dirname(file.name)) as copy:
            written.seek(file.tell() - count * steps * each)
            shutil.copyfileobj(written, copy)
            copy.seek(0)
            self._length, self._template = steps, np.empty((0, count, *token), self._template.dtype)
            self._write_header()
            start, block = file.tell(), max(1, _TURNED_BYTES // (steps * each))
            for first in range(0, count, block):
                rows = np.frombuffer(copy.read(block * steps * each), np.uint8).reshape(-1, steps, each)
                for step in range(steps):
                    file.seek(start + (step * count + first) * each)
                    file.write(rows[:, step].tobytes())
            file.truncate()
        self._steps_first = False

    def _write_header(self) -> None:
        # NumPy pads the header so that its size does not depend on the first axis.
        header = np.lib.format.header_data_from_array_1_0(self._template)
        header["shape"] = () if self._single else (self._length, *self._template.shape[1:])
        with self.staged.blamed():
            self.staged.file.seek(0)
            np.lib.format.write_array_header_1_0(self.staged.file, header)


class NpzWriter(FileWriter):
    """Takes all of its arrays at once, as the columns of one `write`."""

    def write(self, rows: Rows) -> None:
        import zipfile

        # Not numpy.savez, which takes the names as keywords beside its own.
        with self.staged.blamed(), zipfile.ZipFile(self.staged.file, "w") as archive:
            for name, array in rows.columns.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.lib.format.write_array(member, np.asarray(array))


class SafetensorsWriter(FileWriter):
    """Takes all of its arrays at once, as the columns of one `write`."""

    def write(self, rows: Rows) -> None:
        from safetensors import SafetensorError
        from safetensors.numpy import save

        try:
            self.staged.write(save({name: np.asarray(array, order="C") for name, array in rows.columns.items()}))
        except SafetensorError as error:
            raise InputError(
                f"cannot hold this result: {error}.", "Use .npz.", file=self.staged.target.label
            ) from error
