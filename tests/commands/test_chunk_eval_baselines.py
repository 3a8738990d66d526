"""Precision and recall against a baseline, a baseline of several runs, and how a fall is reported."""

import json
from pathlib import Path

import numpy as np
import pytest

from seqeval_cli import chunk_eval


@pytest.fixture
def sides(cli):
    """Gold, a prediction and three baselines, as lists and as the columns of t.jsonl and of shards/."""
    chance = np.random.default_rng(0)
    gold = chance.random((150, 4)) < 0.4
    flips = {"gold": 0, "pred": 0.25, "a": 0.05, "b": 0.1, "c": 0.08}
    sides = {
        name: np.where(gold ^ (chance.random(gold.shape) < rate), "B-X", "O").tolist() for name, rate in flips.items()
    }
    for at in range(0, 150, 3):
        sides["pred"][at] = sides["gold"][at]
    lines = [json.dumps({name: own[at] for name, own in sides.items()} | {"part": f"p{at % 3}"}) for at in range(150)]
    Path("t.jsonl").write_text("\n".join(lines))
    Path("shards").mkdir()
    for at in range(5):
        Path(f"shards/{at}.jsonl").write_text("\n".join(lines[30 * at : 30 * at + 30]))
    return sides


def test_precision_and_recall_are_tested_as_resampling_the_sequences_would(sides):
    found = chunk_eval(sides["gold"], sides["pred"], baseline=sides["a"], bootstrap=5_000).baseline
    gold, pred, old = (np.array(sides[name]) == "B-X" for name in ("gold", "pred", "a"))
    drawn = np.vstack([np.arange(150), np.random.default_rng(1).integers(0, 150, (5_000, 150))])
    for key in ("precision", "recall"):
        new, before = (
            (gold & side).sum(1)[drawn].sum(1) / (side if key == "precision" else gold).sum(1)[drawn].sum(1)
            for side in (pred, old)
        )
        assert (found[key].value, found[key].delta) == pytest.approx((before[0], new[0] - before[0]))
        assert [found[key].low, found[key].high] == pytest.approx(np.percentile(new - before, [2.5, 97.5]), abs=0.006)


def test_a_repeated_baseline_is_the_runs_of_one_model_however_it_is_given(cli, sides):
    line = "chunk-eval {0} --baseline {0}:a --baseline {0}:b --baseline {0}:c --errors e.csv --json"
    run = cli(line.format("t.jsonl"))
    each = [chunk_eval(sides["gold"], sides[name]).f1 for name in "abc"]
    assert (run.stderr, run.json["inputs"]["baseline"]) == ("", ["t.jsonl:a", "t.jsonl:b", "t.jsonl:c"])
    assert [run.json["baseline"][key] for key in ("f1", "std")] == pytest.approx([np.mean(each), np.std(each, ddof=1)])
    assert len(Path("e.csv").read_text().splitlines()) == 1 + sum(run.json["errors"].values())
    assert cli(line.format("shards").replace("--errors e.csv", "--threads 2")).json["baseline"] == run.json["baseline"]
    in_python = chunk_eval(sides["gold"], sides["pred"], baseline=[sides[name] for name in "abc"])
    assert in_python.baseline.to_dict() == run.json["baseline"]


def test_a_list_as_long_as_gold_is_one_baseline():
    gold = [["B-X", "O"], ["O", "B-X"]]
    with pytest.warns(UserWarning, match="many sequences"):
        assert chunk_eval(gold, gold, baseline=[["B-X", "O"], ["O", "O"]]).baseline.f1 == 2 / 3


@pytest.mark.parametrize("output", ["--changes c.csv", "-o out/"])
def test_what_is_for_one_baseline_refuses_several(cli, sides, output):
    assert "one baseline" in cli(f"chunk-eval shards --baseline shards:a --baseline shards:b {output}").error


@pytest.mark.parametrize("more", ["", "--baseline t.jsonl:b"])
def test_the_markdown_leads_with_the_group_that_fell_most(cli, sides, more):
    run = cli(f"chunk-eval t.jsonl --baseline t.jsonl:a {more} --by part --fail-if-worse --json -o c.md")
    delta, name = min((group["baseline"]["delta"], name) for name, group in run.json["groups"].items())
    _, lead, *_ = Path("c.md").read_text("utf-8").split("\n\n")
    assert lead.startswith(f"The group that fell most is {name}:") and f"{100 * delta:+.2f}" in lead


@pytest.mark.parametrize("format", ["table", "markdown", "conlleval"])
def test_a_failed_fail_if_worse_is_said_in_words(cli, sides, format):
    run = cli(f"chunk-eval t.jsonl --baseline t.jsonl:a --fail-if-worse --format {format} -o r.json")
    delta, low, high = (100 * json.loads(Path("r.json").read_text())["baseline"][k] for k in ("delta", "low", "high"))
    text = run.stdout + run.stderr
    assert f"F1 fell by {-delta:.2f} points (95% interval {low:+.2f} to {high:+.2f}): significantly worse" in text
    assert run.status == 1 and "baseline.high" not in text
