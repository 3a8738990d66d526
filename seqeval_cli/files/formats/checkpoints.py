"""A CRF's weights, from a plain array or straight from a checkpoint: pytorch-crf's, AllenNLP's or crf-fit's."""

from typing import NamedTuple

import numpy as np

from seqeval_cli.errors import InputError, warn
from seqeval_cli.files.formats import file_format
from seqeval_cli.files.formats.arrays import open_array, open_arrays
from seqeval_cli.files.formats.stored_array import StoredArray
from seqeval_cli.files.pieces import find_name, listed
from seqeval_cli.files.storage import File
from seqeval_cli.sequences import MAX_TAGS, Array

_MATRIX = "transitions"
_EDGES = ("start_transitions", "end_transitions")
_SCALE = "emission_scale"
_ALLOWED = "_constraint_mask"  # AllenNLP: [K+2, K+2], from-to, with the start at K and the end at K+1


class Checkpoint(NamedTuple):
    """A CRF's matrix of transitions, and the weights that its file has beside it."""

    matrix: Array
    start: Array | None = None
    end: Array | None = None
    scale: float = 1.0  # of the emissions
    allowed: StoredArray | None = None  # AllenNLP decodes under this mask, but computes its loss without

    def arrays(self) -> dict[str, Array]:
        """Give the weights by the names that `read_checkpoint` looks for."""
        each = {_MATRIX: self.matrix, _EDGES[0]: self.start, _EDGES[1]: self.end, _SCALE: np.array(self.scale)}
        return {name: array for name, array in each.items() if array is not None}

    def constraints(self, tags: int) -> tuple[Array, Array, Array] | None:
        """Give the starts [K], steps [from, to] and ends [K] that the mask allows, if there is one."""
        if self.allowed is None:
            return None
        if tuple(self.allowed.shape) != (tags + 2, tags + 2) or self.allowed.dtype.kind in "USc":
            found, hint = f"{self.allowed.dtype.name} {list(self.allowed.shape)}", "Is it of another model?"
            message = f"holds {found}, but a mask for {tags} tags is [{tags + 2}, {tags + 2}] numbers."
            raise InputError(message, hint, file=self.allowed.label)
        mask = self.allowed.read().astype(np.float32) != 0
        return mask[tags, :tags], mask[:tags, :tags], mask[:tags, tags + 1]


def read_checkpoint(file: File, name: str | None) -> Checkpoint:
    if not file_format(file).is_archive:
        return Checkpoint(_weights(open_array(file, name)))
    arrays = open_arrays(file)
    name = _matrix_name(file.label, list(arrays), name)
    matrix = _weights(arrays[name])
    if not name.endswith(_MATRIX):
        return Checkpoint(matrix)
    prefix = name.removesuffix(_MATRIX)
    start, end = (_weights(arrays[prefix + edge]) if prefix + edge in arrays else None for edge in _EDGES)
    if (start is None) != (end is None):
        present, absent = _EDGES if end is None else _EDGES[::-1]
        warn(f"{file.label} has {prefix}{present} but no {prefix}{absent}.")
    scale = _scale(arrays[prefix + _SCALE]) if prefix + _SCALE in arrays else 1.0
    return Checkpoint(matrix, start, end, scale, arrays.get(prefix + _ALLOWED))


def _scale(array: StoredArray) -> float:
    values = _weights(array)
    if values.size != 1 or not np.isfinite(values).all():
        found = values.item() if values.size == 1 else f"{values.size:,} numbers"
        raise InputError(f"holds {found}, but a scale is one finite number.", file=array.label)
    return float(values.item())


def _matrix_name(label: str, names: list[str], name: str | None) -> str:
    matrices = [each for each in names if each.endswith(_MATRIX) and not each.endswith(_EDGES)]
    if name is not None:
        # The prefix may be left out, or stand for the whole.
        short = [each for each in matrices if each.endswith(f".{name}") or each == f"{name}.{_MATRIX}"]
        if name in names or not short:
            return str(find_name(label, names, name, None, "array"))
        matrices = short
    if len(matrices) > 1:
        raise InputError(
            f"holds several CRFs: {listed(matrices)}.", f"Name one, as in {label}:{matrices[0]}.", file=label
        )
    if not matrices and len(names) != 1:
        likely = [each for each in names if "trans" in each.lower().replace("transformer", "") or "crf" in each.lower()]
        raise InputError(
            f"has no array whose name ends in {_MATRIX!r}.",
            f"Name the matrix, as in {label}:NAME. It has {listed(likely + [x for x in names if x not in likely])}.",
            file=label,
        )
    return (matrices or names)[0]


def _weights(array: StoredArray) -> Array:
    if array.dtype.kind in "Ucb" or array.size > (MAX_TAGS + 2) ** 2:
        raise InputError(
            f"holds {array.dtype.name} {list(array.shape)}, which cannot be a CRF's scores.",
            f"Give real numbers, for at most {MAX_TAGS:,} tags.",
            file=array.label,
        )
    values = array.read()
    return values.astype(np.float32) if values.dtype.kind == "V" else values  # bfloat16
