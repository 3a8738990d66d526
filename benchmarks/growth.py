"""Ordinary inputs whose time or memory could grow much faster than their size."""

import json
import random
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.corpora import emissions_parquet, scratch, tag_table, transitions_npy
from benchmarks.harness import Row
from benchmarks.processes import measure, ours, side_by_side

WORD = 8  # characters, with its space
LIBRARIES = 100  # megabytes that the manual allows beyond --max-memory


def _text(words: int, seed: int = 0) -> str:
    return " ".join(map("w{:06}".format, random.Random(seed).choices(range(10**6), k=words)))


def _span(first: int, words: int) -> dict[str, object]:
    return {"start": WORD * first, "end": WORD * (first + words) - 1, "type": "X"}


def _saved(name: str, *rows: dict[str, object]) -> Path:
    (path := scratch() / name).write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def _overlapping() -> Iterator[Row]:
    gold, pred = ([_span(at, words) for at in range(3_000)] for words in (16_000, 16_001))
    path = _saved("overlapping.jsonl", {"text": _text(20_000), "gold": gold, "pred": pred})
    commands = {
        "validate": ours("validate", f"{path}:gold"),
        "--match text": ours("chunk-eval", path, "--match", "text"),
        "--errors": ours("chunk-eval", path, "--errors", scratch() / "errors.parquet"),
        "--top-errors": ours("chunk-eval", path, "--top-errors", 10),
        "--report": ours("chunk-eval", path, "--report", scratch() / "page.html"),
    }
    for name, command in commands.items():
        run, case = measure(command), f"Memory, 3,000 long spans that overlap in 160 KB: {name}"
        yield Row(case, str(run), "none", round(run.megabytes), 300, at_most=True, unit=" MB")


def _absent_strings() -> Row:
    def command(words: int) -> list[str]:
        gold = [_span(at, 1) for at in range(0, words, 10)]
        pred = [{"text": f"x{at:06}", "type": "X"} for at in range(len(gold))]
        path = _saved(f"absent-{words}.jsonl", {"text": _text(words), "gold": gold, "pred": pred})
        return ours("chunk-eval", path, "--match", "text")

    tenfold, once = side_by_side(command(1_000_000), command(100_000), repeats=3)
    assert (tenfold.json["pred"], tenfold.json["correct"]) == (100_000, 0)
    case = "--match text, one document of 8 MB whose predicted strings are absent"
    return Row(case, str(tenfold), f"a tenth of it, {once}", tenfold.seconds / once.seconds, 10, at_most=True)


def _brat(count: int = 5_000) -> Row:
    chance, rows = random.Random(0), []
    for number in range(count):
        text = _text(60, number)
        sides = {side: [_span(at, 1) for at in range(0, 60, 10) if chance.random() < 0.9] for side in ("gold", "pred")}
        rows.append({"text": text, **sides})
        for side, spans in sides.items():
            (path := scratch() / f"brat-{side}" / f"{number}.ann").parent.mkdir(exist_ok=True)
            edges = [(span["start"], span["end"]) for span in spans]
            path.write_text("".join(f"T{at}\tX {a} {b}\t{text[a:b]}\n" for at, (a, b) in enumerate(edges, 1)))
            path.with_suffix(".txt").write_text(text)
    brat, lines = side_by_side(
        ours("chunk-eval", scratch() / "brat-gold", scratch() / "brat-pred"),
        ours("chunk-eval", _saved("brat.jsonl", *rows)),
        repeats=3,
    )
    assert brat.json["types"] == lines.json["types"]
    case = f"{count:,} small brat documents a side"
    return Row(case, str(brat), f"JSON Lines, {lines}", brat.seconds / lines.seconds, 5, at_most=True)


def _within(case: str, megabytes: int, *arguments: object) -> Row:
    run = measure(ours(*arguments, "--max-memory", f"{megabytes}MB"))
    held, allowed = f"{run.megabytes:.0f} MB", f"--max-memory {megabytes}MB, and {LIBRARIES} MB for Python"
    return Row(case, held, allowed, run.megabytes / (megabytes + LIBRARIES), 1, at_most=True)


def rows() -> Iterator[Row]:
    yield from _overlapping()
    yield _absent_strings()
    yield _brat()
    users = pa.array(np.arange(len(tag_table())) % 20_000)
    pq.write_table(tag_table().append_column("user", users), path := scratch() / "users.parquet")
    grouped = "chunk-eval", path, "--by", "user", "-o", scratch() / "groups.json"
    yield _within("Memory, --by with 20,000 groups", 80, *grouped)
    emissions = "crf-score", emissions_parquet(37, 4), "--transitions", transitions_npy(37), "--threads", 2
    yield _within("Memory, Parquet's read-ahead on two threads", 200, *emissions)
