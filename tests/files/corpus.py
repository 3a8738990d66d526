"""Three sentences, with figures that can be counted by eye, and ways to write them down."""

import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from seqeval_cli.files.dataset import Dataset
from seqeval_cli.files.sources import Finder

NAMES = ["O", "B-PER", "I-PER", "B-LOC", "I-LOC"]
TAGS = "--tags " + ",".join(NAMES)
TOKENS = [["José", "Núñez", "saw", "Köln"], ["Paris", "NA", "007"], ["York", "#"]]
GOLD = [["B-PER", "I-PER", "O", "B-LOC"], ["B-LOC", "O", "O"], ["I-LOC", "O"]]
PRED = [["B-PER", "I-PER", "O", "B-PER"], ["B-LOC", "O", "B-LOC"], ["B-LOC", "O"]]
FIGURES = {"sequences": 3, "tokens": 9, "gold": 4, "pred": 5, "correct": 3}

GOLD_IDS = [[NAMES.index(tag) for tag in row] for row in GOLD]
PRED_IDS = [[NAMES.index(tag) for tag in row] for row in PRED]
LOGITS = [np.eye(len(NAMES))[row].tolist() for row in PRED_IDS]
LENGTHS = [len(row) for row in GOLD]
COLUMNS = {"tokens": TOKENS, "gold": GOLD, "pred": PRED}


def figures(run):
    return {key: run.json[key] for key in FIGURES}


def flat(rows):
    return [value for row in rows for value in row]


def padded(rows, fill, steps=6):
    return [row + [fill] * (steps - len(row)) for row in rows]


def records(**columns):
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def per_token(**columns):
    """A row for each token, with its sentence's number."""
    sentences = np.repeat(np.arange(len(LENGTHS)), LENGTHS).tolist()
    return {"sentence": sentences} | {name: flat(rows) for name, rows in columns.items()}


def conll(*columns, separator=" "):
    sentences = (zip(*sentence, strict=True) for sentence in zip(*(columns or COLUMNS.values()), strict=True))
    return "\n".join("".join(separator.join(map(str, line)) + "\n" for line in sentence) for sentence in sentences)


def delimited(separator=","):
    columns = per_token(token=TOKENS, gold=GOLD, pred=PRED)
    return "".join(separator.join(map(str, row)) + "\n" for row in [columns, *zip(*columns.values(), strict=True)])


def json_lines(**columns):
    return "".join(json.dumps(row) + "\n" for row in records(**(columns or COLUMNS)))


def write(name, content):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)


def write_parquet(name, **columns):
    pq.write_table(pa.table(columns or COLUMNS), name, row_group_size=2)


def write_arrow(name, table, opener=pa.ipc.new_file):
    with pa.OSFile(name, "wb") as file, opener(file, table.schema) as writer:
        writer.write_table(table, max_chunksize=2)


def save(**arrays):
    for name, values in arrays.items():
        np.save(name, values)


def opened(path, wanted, options):
    return Dataset(Finder().find(path), tuple(wanted), options).opened()


def read_pieces(path, wanted, options):
    """Every piece of one file."""
    dataset = opened(path, wanted, options)
    return list(dataset.pieces(dataset.shards[0]))
