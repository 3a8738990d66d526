"""What follows from holding spans as one table: their keys travel, their form is settled once, and none is copied."""

import json
import random
import subprocess
import sys
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import seqeval_cli
from seqeval_cli.commands.chunk_eval import measures
from seqeval_cli.commands.chunk_eval.measures.tally import Tally


def save(name, rows):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text("".join(json.dumps(row) + "\n" for row in rows))


def span(start, end, kind="PER", **keys):
    return {"start": start, "end": end, "type": kind, **keys}


def test_a_shard_without_strings_is_diagnosed_as_the_others_are(cli):
    row = {"text": "Ann met Ann", "gold": [span(0, 3), span(8, 11)]}
    rows = [row | {"pred": []}, row | {"pred": [{"text": "met", "type": "PER"}]}]
    save("one.jsonl", rows)
    for number, own in enumerate(rows):
        save(f"shards/{number}.jsonl", [own])
    for source in ("one.jsonl", "shards/"):
        found = cli(f"chunk-eval {source} --match distinct --errors errors.csv --json").json
        assert (found["errors"]["missed"], found["errors"]["spurious"]) == (2, 1)


@pytest.mark.parametrize("source", ["one.jsonl", "shards/"])
@pytest.mark.parametrize("output", ["out.parquet", "out.jsonl"])
def test_convert_keeps_the_other_keys_of_a_span_however_late_they_come(cli, source, output):
    bo = span(8, 10, score=0.25, id=7, kb_id="Q2", meta={"by": "hand"})
    written = [[], [span(0, 3, score=1)], [bo, span(0, 3, score=0.5, id=5), span(0, 3, score=0.75, id=6)]]
    rows = [{"text": "Ann met Bo", "entities": spans} for spans in written]
    save("one.jsonl", rows)
    for number, row in enumerate(rows):
        save(f"shards/{number}.jsonl", [row])
    assert cli(f"convert {source} --to spans -o {output}").status == 0
    lines = output.endswith("jsonl") and Path(output).read_text().splitlines()
    found = list(map(json.loads, lines)) if lines else pq.read_table(output).to_pylist()
    spans = [[{key: one for key, one in own.items() if one is not None} for own in row["spans"]] for row in found]
    assert spans == [
        [],
        [span(0, 3, text="Ann", score=1)],
        [span(0, 3, text="Ann", score=0.75, id=6), bo | {"text": "Bo"}],
    ]


def test_a_python_callers_spans_keep_their_keys():
    written = span(0, 3, score=0.5, kb_id="Q1", meta={})
    assert seqeval_cli.convert([[written], []], "spans", text=["Ann", "x"]).spans == [[written | {"text": "Ann"}], []]


def test_an_empty_object_reaches_parquet_as_text(cli):
    save("a.jsonl", [{"text": "Ann", "spans": [span(0, 3, meta={})]}])
    assert cli("convert a.jsonl --to spans -o b.parquet").status == 0
    assert pq.read_table("b.parquet")["spans"].to_pylist() == [[span(0, 3, text="Ann", meta="{}")]]


@pytest.mark.parametrize("word", ["Köln ", "Ko\u0308ln "])
def test_long_strings_are_equal_only_if_all_of_them_is(word):
    start = word * 300
    text = f"{start}Ann. {start}Bo."
    gold = [[(0, len(start) + 3, "X"), (len(start) + 5, len(text) - 1, "X")]]
    strings = [f"{start}Ann".replace("ö", "o\u0308").replace(" ", "\n "), f"{start}Cy", f"{start}Di"]
    found = seqeval_cli.chunk_eval(gold, [{"X": strings}], text=[text], match="text", top_errors=5)
    assert (found.correct, found.absent) == (1, 2)
    assert [(one.text, one.count) for one in found.top_errors] == [(f"{start[:600]}…", 1)] * 3


@pytest.mark.parametrize("size", [150, 199, 200, 201, 599, 600, 601, 700])
def test_white_space_does_not_decide_whether_a_string_is_hashed(size):
    string = "ab" * size
    found = seqeval_cli.chunk_eval([{"X": [string[:size]]}], [{"X": ["    ".join(string[:size])]}], match="text")
    assert found.correct == 1


PEAK = """
import resource, subprocess, sys
subprocess.run([sys.executable, "-m", "seqeval_cli", *sys.argv[1:]], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="ru_maxrss counts kilobytes on Linux")
@pytest.mark.parametrize(
    "line",
    [
        "validate long.parquet:gold",
        "chunk-eval long.parquet --match text",
        "chunk-eval long.parquet --top-errors 3 --by-length --train long.parquet",
        "chunk-eval long.parquet --errors errors.parquet",
        "chunk-eval long.parquet --baseline long.parquet:gold --changes changes.parquet",
        "chunk-eval long.parquet --report page.html",
    ],
)
@pytest.mark.usefixtures("cli")
def test_long_overlapping_spans_are_not_all_copied(line):
    chance = random.Random(0)
    text = " ".join(chance.choices(["Anna", "Köln", "bank", "over"], k=32_000))
    gold, pred = ([span(5 * at, len(text) - 5 * (at + shift)) for at in range(3_000)] for shift in (0, 1))
    pq.write_table(pa.Table.from_pylist([{"text": text, "gold": gold, "pred": pred}]), "long.parquet")
    done = subprocess.run([sys.executable, "-c", PEAK, *line.split()], capture_output=True, text=True, check=True)
    assert int(done.stdout.split()[-1]) < 300_000  # one copy of a side's strings is 460 MB


@pytest.mark.parametrize("more", ["", "--parse json --locate once"])
def test_listings_are_the_same_in_slices(cli, monkeypatch, more):
    text = "Ann met Bob in Rome and Eve in Oslo"
    gold, old = [span(0, 3), span(8, 11), span(15, 19), span(24, 27)], [span(0, 3), span(4, 7), span(24, 30)]
    pred = [span(0, 7), span(12, 14), span(15, 19), span(31, 35)]
    sides = [(pred, old)] * 4
    if more:
        reply = json.dumps([{"text": string, "type": "X"} for string in ("Ann met", "Osloo", "and", "Zed")])
        sides = [(own, "[]") for own in ("no", reply, "no", reply, "no")]
    pq.write_table(
        pa.Table.from_pylist([{"text": text, "gold": gold, "pred": a, "old": b} for a, b in sides]), "a.parquet"
    )

    def listings():
        run = cli(f"chunk-eval a.parquet --baseline a.parquet:old --errors e.csv --changes c.csv {more}")
        assert run.status == 0, run.stderr
        return Path("e.csv").read_text(), Path("c.csv").read_text()

    whole = listings()
    monkeypatch.setattr(
        "seqeval_cli.chunks.text.frame.blocks_of", lambda sizes: (slice(at, at + 1) for at in range(len(sizes)))
    )
    assert listings() == whole
    assert min(own.count("\n") for own in whole) > 4


class Unanswered(Tally):
    """A measure as a contributor would write it: the sequences without a predicted chunk."""

    per_group = True

    @staticmethod
    def count(scored):
        chunks = np.bincount(scored.kept["pred"].in_text().sequences, minlength=len(scored.batch))
        return {"sequences": chunks == 0}

    @staticmethod
    def figures(sums):
        return {"unanswered": sums.get("sequences", 0)}


def test_a_plain_run_imports_no_measure(cli):
    Path("a.conll").write_text("Ann B-PER B-PER\n")
    code = "import sys, atexit; atexit.register(lambda: print(*sys.modules)); from seqeval_cli.cli import main; main()"
    done = subprocess.run([sys.executable, "-c", code, "chunk-eval", "a.conll"], capture_output=True, text=True)
    assert "100.00" in done.stdout
    unused = (".measures.", ".listings", ".training", "chunks.groups", "chunks.mistakes")
    assert [name for name in done.stdout.split() if any(part in name for part in unused)] == []


def test_one_line_registers_a_measure_that_adds_over_shards_and_groups(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, f"{measures.__name__}.unanswered", SimpleNamespace(Unanswered=Unanswered))
    monkeypatch.setitem(measures.MEASURES, "unanswered.Unanswered", lambda *_: True)
    chance = random.Random(1)
    rows = [{"gold": ["B-X"], "pred": [chance.choice(["O", "B-X"])], "site": chance.choice("abc")} for _ in range(12)]
    for number in range(4):
        save(f"shards/{number}.jsonl", rows[3 * number : 3 * number + 3])
    expected = Counter(row["site"] for row in rows if row["pred"] == ["O"])
    for _ in ("scored", "resumed"):
        found = cli("chunk-eval shards/ --by site -o results/ --resume --json").json
        assert found["unanswered"] == expected.total()
        assert Counter({site: group["unanswered"] for site, group in found["groups"].items()}) == expected
    result = seqeval_cli.chunk_eval(*([row[name] for row in rows] for name in ("gold", "pred")), by=["a"] * 12)
    assert result.unanswered == result["unanswered"] == result.groups["a"].unanswered == expected.total()
