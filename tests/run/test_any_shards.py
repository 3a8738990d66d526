"""The result depends on the rows alone: not on their format, on how they are cut into shards, or on the threads."""

import csv
import itertools
import json
import random
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

WORDS = ["Ann", "Lee", "Köln", "in", "the", "Oslo", "bank", "東京", "x"]
TYPES = ["PER", "LOC", "ORG"]


def draw_chunks(rng, length, *, nested):
    chunks, start = [], 0
    while start < length:
        end = min(length, start + rng.randint(1, 3))
        if rng.random() < 0.5:
            chunks.append((start, end, rng.choice(TYPES)))
        start = rng.randint(start + 1, end) if nested else end
    return chunks


def written(form, chunks, words):
    if form == "tags":
        tags = ["O"] * len(words)
        for start, end, kind in chunks:
            tags[start:end] = [f"B-{kind}"] + [f"I-{kind}"] * (end - start - 1)
        return tags
    spans = []
    for first, stop, kind in chunks:
        string, end = " ".join(words[first:stop]), len(" ".join(words[:stop]))
        offsets = {"start": end - len(string), "end": end} if form == "spans" else {}
        spans.append({**offsets, "type": kind, "text": string})
    return spans


def draw_rows(rng, gold_form, pred_form):
    """Blocks of rows. In some, a side is empty or null throughout, which tells a reader nothing of its type."""
    blocks, numbers = [], itertools.count()
    for block in range(rng.randint(3, 5)):
        gap = rng.choice(["none", "empty pred", "null pred", "empty gold"]) if block != 1 else "none"
        blocks.append([])
        for _ in range(rng.randint(1, 4) if block != 1 else 6):
            words = rng.choices(WORDS, k=rng.randint(3, 8))
            gold = [] if gap == "empty gold" else draw_chunks(rng, len(words), nested=gold_form != "tags")
            guess = gold if rng.random() < 0.4 else draw_chunks(rng, len(words), nested=pred_form != "tags")
            pred = written(pred_form, [] if gap.endswith("pred") else guess, words)
            row = {"id": f"1.{next(numbers)}", "site": rng.choice(["1.1", "1.10", "b"]), "text": " ".join(words)}
            row |= {"tokens": words, "gold": written(gold_form, gold, words)}
            blocks[-1].append(row | {"pred": None if gap == "null pred" and pred_form != "tags" else pred})
    return blocks


def save(rows, path):
    path.parent.mkdir(exist_ok=True)
    if path.suffix == ".parquet":
        pq.write_table(pa.Table.from_pylist(rows), path)
    elif path.suffix == ".jsonl":
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    else:
        with path.open("w", newline="", encoding="utf-8") as file:
            writer = csv.DictWriter(file, rows[0])
            writer.writeheader()
            for row in rows:
                writer.writerow({key: json.dumps(one) if isinstance(one, list) else one for key, one in row.items()})


def draw_options(rng, pred_form):
    rules = ["text", "distinct"] + ["exact", "untyped", "overlap", "partial"] * (pred_form != "strings")
    others = ["--errors errors.csv", "--by site", "--by-length", "--top-errors 3", "--exclude ORG", "--rename LOC=PER"]
    return " ".join([f"--match {rng.choice(rules)}", *(option for option in others if rng.random() < 0.4)])


def outcome(cli, line):
    run = cli(f"{line} --json")
    listing = Path("errors.csv").read_text("utf-8") if "errors.csv" in line else None
    return run.json | {"inputs": None}, listing


SEEDS = [seed if seed < 12 else pytest.param(seed, marks=pytest.mark.slow) for seed in range(60)]


@pytest.mark.parametrize("seed", SEEDS)
def test_one_file_and_any_shards_give_the_same_result(cli, seed):
    rng = random.Random(seed)
    gold_form, pred_form = rng.choice(["tags", "spans"]), ["tags", "spans", "strings"][seed % 3]
    blocks, options = draw_rows(rng, gold_form, pred_form), draw_options(rng, pred_form)
    rows = [row for block in blocks for row in block]
    save(rows, Path("whole.parquet"))
    expected = outcome(cli, f"chunk-eval whole.parquet {options} --threads 1")
    assert expected[0]["sequences"] == len(rows)
    for extension in ("parquet", "jsonl", "csv"):
        # In gold, `spans` is a decoy for a reader that chooses the column of predictions again in each shard.
        decoy = {"gold": "spans"} if gold_form == "spans" and rng.random() < 0.5 else {}
        for number, block in enumerate(blocks):
            shard = [row | {new: row[old] for old, new in decoy.items()} for row in block]
            save(shard, Path(extension, f"{number}.{extension}"))
        save(rows, Path(f"one.{extension}"))
        for source in (f"one.{extension}", f"{extension}/"):
            line = f"chunk-eval {source} {options} --threads {rng.randint(1, 3)}"
            assert outcome(cli, line) == expected, line
    joined = outcome(cli, f"chunk-eval one.jsonl parquet/ --id id --join {options.replace('--errors errors.csv', '')}")
    assert [joined[0][key] for key in ("gold", "pred", "correct")] == [
        expected[0][key] for key in ("gold", "pred", "correct")
    ]


@pytest.mark.parametrize("seed", SEEDS[:20])
def test_converting_shards_gives_what_converting_one_file_gives(cli, seed):
    rng = random.Random(seed)
    blocks, extension = draw_rows(rng, "spans", "spans"), ["parquet", "jsonl", "csv"][seed % 3]
    save([row for block in blocks for row in block], Path(f"whole.{extension}"))
    for number, block in enumerate(blocks):
        save(block, Path("shards", f"{number}.{extension}"))
    for source, output in ((f"whole.{extension}", "one.parquet"), ("shards/", "many.parquet")):
        assert cli(f"convert {source} --to spans -o {output}").status == 0
    assert pq.read_table("many.parquet").to_pylist() == pq.read_table("one.parquet").to_pylist()
