"""Writing and reading the tables of a test, in the current folder."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq


def write_table(path, row_group_size=None, **columns):
    """A column may be a list of arrays, which keep their type."""

    def column(rows):
        if not isinstance(rows, list) or not isinstance(rows[0], np.ndarray):
            return rows
        kind = pa.from_numpy_dtype(rows[0].dtype)
        for _ in rows[0].shape:
            kind = pa.list_(kind)
        return pa.array([row.tolist() for row in rows], kind)

    pq.write_table(pa.table({name: column(rows) for name, rows in columns.items()}), path, row_group_size)


def read_table(path):
    return pq.read_table(path).to_pydict()


def save(**arrays):
    for name, array in arrays.items():
        np.save(f"{name}.npy", array)
