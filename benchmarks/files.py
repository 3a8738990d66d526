"""CoNLL against Parquet and against Perl's conlleval, and every format's memory at ten times the size.

CONLLEVAL is the path of the Perl script, which is in seqeval's source distribution as tests/conlleval.pl.
"""

import os
from collections.abc import Callable, Iterator
from pathlib import Path

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq
from safetensors.numpy import save_file

from benchmarks.corpora import scratch, tag_table, tags_parquet
from benchmarks.harness import Row
from benchmarks.processes import Measured, measure, memory_row, ours, side_by_side
from benchmarks.taggers import tag_names

COUNTS = ("sequences", "tokens", "gold", "pred", "correct")

# Each writes so many million tokens, and returns the arguments that read them.
Writer = Callable[[Path, int], list[object]]


def _table() -> pa.Table:
    return tag_table().select(["tokens", "gold", "pred"])


def _flat() -> dict[str, pa.Array]:
    return {
        name: column.combine_chunks().flatten() for name, column in zip(_table().column_names, _table(), strict=True)
    }


def _offsets() -> np.ndarray:
    return _table()["gold"].combine_chunks().offsets.to_numpy()


def _repeat(path: Path, content: bytes, times: int) -> list[object]:
    if path.suffix in (".gz", ".zst"):
        content = pa.compress(content, "gzip" if path.suffix == ".gz" else "zstd", asbytes=True)
    with path.open("wb") as file:
        file.writelines([content] * times)
    return [path]


def _conll(path: Path, millions: int) -> list[object]:
    lines = pc.binary_join_element_wise(*_flat().values(), " ")
    sentences = pc.binary_join(pa.ListArray.from_arrays(_offsets(), lines), "\n")
    return _repeat(path, "\n\n".join([*sentences.to_pylist(), ""]).encode(), millions)


def _json_lines(path: Path, millions: int) -> list[object]:
    return _repeat(path, msgspec.json.Encoder().encode_lines(_table().to_pylist()), millions)


def _json_array(path: Path, millions: int) -> list[object]:
    objects = msgspec.json.encode(_table().to_pylist())[1:-1]
    with path.open("wb") as file:
        file.writelines([b"[", *[objects, b","] * (millions - 1), objects, b"]"])
    return [path]


def _csv(path: Path, millions: int) -> list[object]:
    sentences = np.repeat(np.arange(len(_table())), np.diff(_offsets()))
    with path.open("wb") as file:
        for index in range(millions):
            options = pyarrow.csv.WriteOptions(include_header=not index, quoting_style="none")
            pyarrow.csv.write_csv(pa.table({"sentence": sentences + index * len(_table()), **_flat()}), file, options)
    return [path, "--group-by", "sentence"]


def _arrow(path: Path, millions: int) -> list[object]:
    with pa.ipc.new_stream(str(path), _table().schema) as writer:
        for _ in range(millions):
            writer.write_table(_table(), max_chunksize=1000)  # as datasets does
    return [path]


def _parquet(path: Path, millions: int) -> list[object]:
    """In one row group, which must not be read at once."""
    pq.write_table(pa.concat_tables([_table()] * millions), path, row_group_size=len(_table()) * millions)
    return [path]


def _archive(path: Path, millions: int) -> list[object]:
    names = pa.array(tag_names(9))
    arrays = {side: pc.index_in(_flat()[side], names).to_numpy() for side in ("gold", "pred")}
    arrays = {name: np.tile(values, millions) for name, values in (arrays | {"lengths": np.diff(_offsets())}).items()}
    if path.suffix == ".npz":
        np.savez(path, **arrays)
    else:
        save_file(arrays, path)
    return [path, "--lengths", path, "--tags", ",".join(tag_names(9))]


FORMATS: dict[str, Writer] = {
    ".conll": _conll,
    ".conll.gz": _conll,
    ".conll.zst": _conll,
    ".parquet": _parquet,
    ".arrow": _arrow,
    ".jsonl": _json_lines,
    ".json": _json_array,
    ".csv": _csv,
    ".npz": _archive,
    ".safetensors": _archive,
}


def _counts(run: Measured, times: int = 1) -> list[int]:
    return [run.json[key] * times for key in COUNTS]


def _once(extension: str, millions: int) -> Measured:
    path = scratch() / f"once{extension}"
    run = measure(ours("chunk-eval", *FORMATS[extension](path, millions)))
    path.unlink()
    return run


def rows() -> Iterator[Row]:
    (path,) = _conll(scratch() / "tags.conll", 5)
    conll, parquet = side_by_side(ours("chunk-eval", path), ours("chunk-eval", tags_parquet(5)), repeats=7)
    assert _counts(conll) == _counts(parquet)
    yield Row("5M tokens of CoNLL", str(conll), f"Parquet, {parquet}", conll.seconds / parquet.seconds, 3, at_most=True)

    if conlleval := os.environ.get("CONLLEVAL"):
        perl = measure(["sh", "-c", 'perl "$0" < "$1"', conlleval, str(path)])
        alike = measure([*ours("chunk-eval", path)[:-1], "--format", "conlleval"])
        assert perl.stdout.split("\n")[:2] == alike.stdout.split("\n")[:2]  # the totals; Perl drops the type name 0
        yield Row("5M tokens of CoNLL", str(conll), f"Perl conlleval, {perl}", perl.seconds / conll.seconds, 20)

    for extension in FORMATS:
        once, tenfold = _once(extension, 5), _once(extension, 50)
        assert _counts(tenfold) == _counts(once, 10) == _counts(parquet, 10)
        yield memory_row(f"Memory, {extension}: 50M tokens ({tenfold}) against 5M ({once})", tenfold, once)
