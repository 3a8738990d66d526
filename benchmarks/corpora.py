"""A made-up tagger's output as files, which are written once and kept in a temporary folder."""

import atexit
import functools
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.taggers import sentence_lengths, tag_names, tagged
from seqeval_cli.sequences import offsets_of

MILLION = 1_000_000


@functools.cache
def scratch() -> Path:
    folder = tempfile.mkdtemp(prefix="seqeval-cli-benchmarks-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)


def _lists(values: pa.Array, offsets: np.ndarray) -> pa.Array:
    return pa.ListArray.from_arrays(pa.array(offsets, pa.int32()), values)


@functools.cache
def tag_table(tokens: int = MILLION) -> pa.Table:
    """`tokens`, `gold`, `pred` and `baseline` as lists of strings, with 9 tags."""
    data, names = tagged(9, sentence_lengths(tokens)), pa.array(tag_names(9))
    rng = np.random.default_rng(1)
    words = pa.array([f"word{number}" for number in range(30_000)]).take(rng.zipf(1.3, data.tokens) % 30_000)
    columns = {"tokens": words, "gold": names.take(data.gold)}
    for name, noise in (("pred", 0.02), ("baseline", 0.025)):
        wrong = rng.random(data.tokens) < noise
        columns[name] = names.take(np.where(wrong, rng.integers(0, 9, data.tokens), data.gold))
    return pa.table({name: _lists(values, data.emissions.offsets) for name, values in columns.items()})


@functools.cache
def emission_table(tag_count: int, tokens: int = MILLION) -> pa.Table:
    """`emissions` in float32, and `gold` as ids."""
    data = tagged(tag_count, sentence_lengths(tokens))
    vectors = pa.FixedSizeListArray.from_arrays(pa.array(data.emissions.values.ravel()), tag_count)
    offsets = data.emissions.offsets
    return pa.table({"emissions": _lists(vectors, offsets), "gold": _lists(pa.array(data.gold), offsets)})


def repeated(table: pa.Table, times: int, name: str) -> Path:
    """With pyarrow's default settings, and a row group for each repeat."""
    with pq.ParquetWriter(scratch() / name, table.schema) as writer:
        for _ in range(times):
            writer.write_table(table)
    return scratch() / name


@functools.cache
def tags_parquet(millions: int) -> Path:
    return repeated(tag_table(), millions, f"tags-{millions}.parquet")


@functools.cache
def emissions_parquet(tag_count: int, millions: int) -> Path:
    return repeated(emission_table(tag_count), millions, f"emissions-{tag_count}-{millions}.parquet")


@functools.cache
def transitions_npy(tag_count: int) -> Path:
    np.save(path := scratch() / f"transitions-{tag_count}.npy", tagged(tag_count, sentence_lengths(MILLION)).matrix)
    return path


@functools.cache
def flat_arrays(tag_count: int, millions: int) -> tuple[Path, Path, Path]:
    """Emissions, gold and offsets as .npy."""
    data = tagged(tag_count, sentence_lengths(MILLION))
    emissions, gold, lod = (scratch() / f"{name}-{tag_count}-{millions}.npy" for name in ("emissions", "gold", "lod"))
    for path, values in ((emissions, data.emissions.values), (gold, data.gold)):
        header = np.lib.format.header_data_from_array_1_0(values) | {
            "shape": (len(values) * millions, *values.shape[1:])
        }
        with path.open("wb") as file:
            np.lib.format.write_array_header_1_0(file, header)
            for _ in range(millions):
                file.write(values.data)
    np.save(lod, offsets_of(np.tile(data.emissions.lengths, millions)))
    return emissions, gold, lod
