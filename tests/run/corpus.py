"""A small seeded table, ways to cut it into shards, and a job for each command that uses all that must merge."""

import itertools
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

TAGS = ("O", "B-PER", "I-PER", "B-LOC", "I-LOC")
SPANS_LIKE_TAGS = '{"text": "Ada Byron", "spans": [[0, 3, "B-PER"], [4, 9, "I-PER"]]}\n'  # each shard is warned of
MODEL = f"--transitions transitions.npy --tags {','.join(TAGS)}"
EDGES = (0, 0, 7, 8, 20, 20, 31, 45, 46, 52, 70, 77, 90, 90)  # the first, one between and the last are empty

# Each job has its input as {input}, and each output of rows as NAME{output}: "/" for a folder, or an extension.
JOBS = {
    "crf-score": f"crf-score {{input}} {MODEL} --id id --worst 6 -o rows{{output}} --marginals marginals{{output}}"
    " --weights {input}:weight --grad-transitions gradient.npy --grad-emissions slopes{output}",
    "crf-decode": f"crf-decode {{input}} {MODEL} --id id --worst 6 --top-k 2 --confidence -o rows{{output}}"
    " --chunks chunks{output}",
    "chunk-eval": "chunk-eval {input} --id id --by domain --baseline {input}:baseline --bootstrap 100"
    " --errors rows{output}",
    "einsum": "einsum tk,kj->tj {input}:emissions head.npy -o rows{output}",
    "multi-dot": "multi-dot {input}:emissions head.npy tail.npy --column scores -o rows{output}",
}


def make_table(sequences=EDGES[-1]):
    rng = np.random.default_rng(8)
    lengths = rng.integers(1, 9, sequences)
    lengths[3::40] = 0
    offsets, tokens = pa.array([0, *np.cumsum(lengths)], pa.int32()), lengths.sum()
    gold = rng.integers(0, len(TAGS), tokens)

    def lists(values):
        return pa.ListArray.from_arrays(offsets, values)

    def tags(noise):
        return lists(pa.array(TAGS).take(np.where(rng.random(tokens) < noise, rng.integers(0, 5, tokens), gold)))

    scores = rng.normal(size=(tokens, len(TAGS))) + 2 * np.eye(len(TAGS))[gold]
    columns = {
        "id": [f"s{number}" for number in range(sequences)],
        "domain": rng.choice(["news", "web", "mail"], sequences),
        "weight": rng.random(sequences),
        "tokens": lists(pa.array([f"w{number}" for number in range(tokens)])),
        "gold": tags(0),
        "pred": tags(0.2),
        "baseline": tags(0.3),
        "emissions": lists(pa.array(scores.tolist())),
    }
    return pa.table(columns)


def write_weights():
    rng = np.random.default_rng(9)
    for name, shape in (("transitions", (7, 5)), ("head", (5, 3)), ("tail", (3, 2))):
        np.save(f"{name}.npy", rng.normal(size=shape))


def write(table, path):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(table, path)


def cut(table, folder, edges=EDGES, name="part-{}.parquet", write=write):
    Path(folder).mkdir(parents=True, exist_ok=True)
    for index, (start, stop) in enumerate(itertools.pairwise(edges)):
        write(table[start:stop], Path(folder, name.format(index)))


def write_conll(table, path, columns=("tokens", "gold")):
    rows = zip(*(table[column].to_pylist() for column in columns), strict=True)
    Path(path).write_text(
        "".join("".join(" ".join(token) + "\n" for token in zip(*row, strict=True)) + "\n" for row in rows)
    )


def changed(table, column, row, value):
    values = table[column].to_pylist()
    values[row] = value
    return table.set_column(table.column_names.index(column), column, pa.array(values, table[column].type))


def files_below(folder):
    return sorted(path.relative_to(folder).as_posix() for path in Path(folder).rglob("*") if path.is_file())


def rows_in(path):
    """Of a Parquet file, or of a flat folder's part-N.parquet in order."""
    path = Path(path)
    files = sorted(path.glob("part-*"), key=lambda file: int(file.stem[5:])) if path.is_dir() else [path]
    return [row for file in files for row in pq.read_table(file).to_pylist()]


def nearly(value):
    """Equal to `value`, with floats at any depth within rounding."""
    if isinstance(value, dict):
        return {key: nearly(one) for key, one in value.items()}
    if isinstance(value, list):
        return [nearly(one) for one in value]
    return pytest.approx(value, rel=1e-9, abs=1e-12) if isinstance(value, float) else value


def figures(run):
    return {key: value for key, value in run.json.items() if key != "inputs"}


def everything(cli, command, input, output=".parquet", options=""):
    """A job's figures, and what is in each of its outputs."""
    line = JOBS[command].format(input=input, output=output)
    found = {"figures": figures(cli(f"{line} {options} --json"))}
    for name in ("rows", "marginals", "slopes", "chunks"):
        if f" {name}{output}" in line:
            found[name] = rows_in(name + output)
    if "gradient.npy" in line:
        found["gradient"] = np.load("gradient.npy").tolist()
    return found
