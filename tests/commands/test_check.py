"""check gives chunk-eval's figures for each set, their means over runs, and one verdict."""

import json
import os
import statistics
from pathlib import Path

import numpy as np
import pytest

import seqeval_cli

CHUNKS = 200


def predict(name, wrong, kind="X"):
    """Write a prediction of one-token sequences that misses these, and return its F1."""
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text("".join(f"a {'O' if at in wrong else f'B-{kind}'}\n\n" for at in range(CHUNKS)))
    return 2 * (CHUNKS - len(wrong)) / (2 * CHUNKS - len(wrong))


@pytest.fixture
def check(cli):
    predict("gold.conll", ())
    for name, wrong in {"high": range(20), "mid": range(10, 70), "low": range(100)}.items():
        predict(f"{name}.conll", wrong)

    def run(text, more="--json"):
        Path("r.toml").write_text(text, "utf-8")
        return cli(f"check r.toml {more}")

    return run


def a_set(name, pred, baseline=None, more=""):
    def files(names):
        return json.dumps([f"{one}.conll" for one in names.split()])

    sides = f"pred = {files(pred)}\n" + (f"baseline = {files(baseline)}\n" if baseline else "")
    return f'[sets.{name}]\ngold = "gold.conll"\n{sides}{more}\n'


def test_a_set_has_the_figures_of_chunk_eval(cli):
    found = cli("check release.toml --json").json
    tags = cli("chunk-eval test.parquet test.conll:3 --baseline baseline.conll --by domain --json").json
    spans = cli("chunk-eval gold.jsonl pipeline.jsonl --match overlap --json").json
    assert found["sets"]["tags"]["baseline"].pop("p_adjusted") == tags["baseline"]["p_value"]
    for name, alone in {"tags": tags, "spans": spans}.items():
        figures = {key: value for key, value in alone.items() if key not in ("command", "version", "device")}
        assert figures | {"runs": 1, "passed": True} == {k: v for k, v in found["sets"][name].items() if k != "gates"}


def test_a_set_s_value_replaces_the_common_one_and_gates_merge_by_key(check):
    common = 'strict = true\nscheme = "IOB2"\nrename = { X = "Y" }\nmin = { f1 = 0.9, types.Y.precision = 1 }\n'
    own = 'strict = false\nmin = { f1 = 0.5 }\nmax = ["pred=100"]'
    run = check(common + a_set("a", "mid") + a_set("b", "low", more=own))
    a, b = run.json["sets"].values()
    assert (run.status, run.json["passed"], run.json["worst"], a["passed"], b["passed"]) == (1, False, "b", False, True)
    assert "mode:strict" in a["signature"] and "mode:lenient" in b["signature"]
    assert {gate["key"]: gate["bound"] for gate in b["gates"]} == {"types.Y.precision": 1, "f1": 0.5, "pred": 100}


@pytest.mark.parametrize("tags", ['"tags.txt"', '"O,B-X"', '["O", "B-X"]'])
def test_paths_start_at_the_file_s_folder(cli, tags):
    (folder := Path("ci [1]")).mkdir()
    (folder / "tags.txt").write_text("O\nB-X\n")
    for at in range(2):
        (folder / f"part-{at}.jsonl").write_text(json.dumps({"gold": [1, 0], "guess": [1, at]}))
    text = (
        f"\ufeff[sets.a]\r\ngold = 'part-*.jsonl'\r\npred = 'part-*.jsonl:guess'\r\ntags = {tags}\r\nerrors = 'e.csv'"
    )
    (folder / "r.toml").write_text(text, "utf-8")
    assert cli("check 'ci [1]/r.toml' --json").json["sets"]["a"]["types"]["X"]["pred"] == 3
    assert len((folder / "e.csv").read_text().splitlines()) == 2


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("stritc = true", "there is no key 'stritc'. The nearest is 'strict'."),
        ("fail_if_worse = true", "The nearest is 'fail-if-worse'."),
        ('strict = "false"', "strict takes true or false, and is given a string."),
        ("bootstrap = true", "bootstrap takes a whole number, and is given true or false."),
        ("bootstrap = 0.5", "bootstrap takes a whole number from 1"),
        ('match = ["text"]', "match takes a string in quotes, and is given a list."),
        ('match = "fuzzy"', "match takes exact"),
        ("min = 0.9", "min takes a table"),
        ('min = { f1 = "high" }', "min.f1 takes a number"),
        ("min = { f1 = 85 }", "fractions, not percent"),
        ("min = { recal = 0.5 }", "'recal' is no number of this result"),
        ("baseline = []", "baseline is empty."),
        ('baseline = "gone.conll"', "gone.conll: no such file"),
        ('tags = "gone.txt"', "gone.txt: no such file"),
        ("fail-if-worse = true", "fail-if-worse = true has nothing to compare with."),
        ('fail-if-worse = true\nbaseline = "low.conll"\nbootstrap = 39', "could never fail"),
        ('report = "a.html"', "give it to the command"),
        ("resume = true", "resume cannot be given"),
        ('errors = "e/"', "only single files"),
        ('errors = "gone/e.csv"', "its folder does not exist"),
        ('errors = "r.toml"', "overwrite an input"),
        ("min = { coverage.recall = 0.9 }", "It comes with coverage"),
        ("min = { baseline.delta = 0 }", "It comes with baseline"),
        ("max = { std = 0.01 }", "several runs"),
        ('device = "gpu9"', "gpu9"),
    ],
)
def test_the_whole_file_is_checked_before_any_set_is_scored(check, line, message):
    Path("short.conll").write_text("a O\n")
    error = check(a_set("first", "short") + a_set("second", "high", more=line)).error
    assert error.startswith("error: set 'second': ") and message in error


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("strict = true", "r.toml: has no table of sets"),
        ("[[sets]]\ngold = 'a'", "r.toml: has no table of sets"),
        ("[set.a]\ngold = 'a'", "The nearest is 'sets'"),
        ("[sets.v1.2]\ngold = 'a'", "if its name has a dot"),
        ("[sets]\ngold = 'a'", "set 'gold': is a string"),
        ("[sets.a]\npred = 'a'", "set 'a': has no gold"),
        ('[sets.a]\ngold = "data\\gold"', "single quotes"),
    ],
)
def test_a_file_of_the_wrong_shape_is_refused(check, text, message):
    assert message in check(text).error


def test_an_error_in_a_late_set_leaves_nothing_behind(check):
    Path("short.conll").write_text("a O\n")
    Path("r.toml").touch()
    before = sorted(os.listdir())
    run = check(a_set("a", "high", more="errors = 'e.csv'") + a_set("b", "short"), "-o r.json --report r.html")
    assert "set 'b': " in run.error and sorted(os.listdir()) == before


def test_warnings_and_doubts_name_their_set_and_are_accepted_for_it_alone(check):
    predict("odd.conll", (), "x")
    assert "warning: set 'a': bootstrap = 5 is too few" in check(a_set("a", "high", more="bootstrap = 5")).stderr
    both = a_set("a", "odd", more='accept = "types"') + a_set("b", "odd")
    error = check(both).error
    assert "set 'b': " in error and error.endswith('give accept = "types".')
    assert check(both, "--accept types").status == 0


def test_each_number_is_the_mean_over_the_runs(check, cli):
    predict("other.conll", range(195), "Y")
    more = "by = 'shard'\nby-length = true\ntop-errors = 1"
    found = check(a_set("a", "high mid other", "low mid", more)).json["sets"]["a"]
    names = ("high", "mid", "other", "low")
    *runs, low = (cli(f"chunk-eval gold.conll {name}.conll --json").json for name in names)
    for key in ("f1", "precision", "pred", "accuracy"):
        assert found[key] == pytest.approx(np.mean([run[key] for run in runs]))
    assert (found["runs"], found["std"]) == (3, pytest.approx(np.std([run["f1"] for run in runs], ddof=1)))
    assert found["types"]["Y"]["pred"] == 5 / 3 and found["slices"]["length"]["1"]["f1"] == found["f1"]
    assert found["top_errors"] == [{"text": "a", "type": "X", "kind": "missed", "count": (20 + 60 + 195) / 3}]
    baseline, before = found["baseline"], statistics.mean([low["f1"], runs[1]["f1"]])
    assert (baseline["f1"], baseline["delta"], baseline["runs"]) == (before, found["f1"] - before, 2)
    assert (baseline["recall"]["value"], baseline["types"]["X"]["f1"]) == (pytest.approx(0.6), before)
    assert [group["baseline"] for group in found["groups"].values()] == [{"f1": before, "delta": baseline["delta"]}]


def test_the_keys_of_further_measures_are_averaged_and_gated(check):
    more = "beta = 2\nwhole = true\ncoverage = true\n"
    more += "min = { fbeta = 0.5, whole.accuracy = 0.8 }\nmax.coverage.leaked = 40"
    gates = check(a_set("a", "high mid", more=more)).json["sets"]["a"]["gates"]
    fbeta = np.mean([5 * found / (4 * CHUNKS + found) for found in (180, 140)])
    assert [(gate["value"], gate["passed"]) for gate in gates] == [
        (pytest.approx(fbeta), True),
        (0.8, True),
        (40, True),
    ]


def test_runs_that_are_all_the_same_add_no_doubt_and_meet_the_same_gate(check):
    gate = "min = { recall = 0.7 }"
    one, three = (
        check(a_set("a", "mid", "low", gate) + a_set("b", "mid mid mid", "low low", gate)).json["sets"].values()
    )
    assert three["passed"] and three["std"] == 0 and three["interval"] == one["interval"]
    assert three["baseline"] == one["baseline"] | {"runs": 2, "std": 0}
    assert len(seqeval_cli.check("r.toml").sets["b"].by_run) == 3


def test_a_lucky_seed_is_not_progress(check):
    text = "min = { baseline.low = 0 }\n" + a_set("one", "high", "mid") + a_set("all", "high high low", "mid")
    assert {name: one["passed"] for name, one in check(text).json["sets"].items()} == {"one": True, "all": False}


def test_runs_that_each_fall_do_not_pass_together(check):
    predict("broken.conll", range(190))
    sets = a_set("a", "mid broken", "high") + a_set("b", "broken", "high mid low")
    assert not any(one["passed"] for one in check("fail-if-worse = true\n" + sets).json["sets"].values())


def test_runs_of_span_tables_are_paired_by_their_keys(check):
    """Each run has false spans in sequences of its own, so the runs do not even have the same number of them."""
    spans = {"gold": range(0, 60, 2), "a": [*range(0, 40, 2), 1], "b": [*range(10, 60, 2), 3, 5], "c": range(0, 30, 2)}
    for name, own in spans.items():
        Path(f"{name}.csv").write_text("sequence,start,end,type\n" + "".join(f"{at},0,1,X\n" for at in own))
        rows = ({"spans": [[0, 1, "X"]] * (at in own)} for at in sorted({*spans["gold"], 1, 3, 5}))
        Path(f"{name}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    text = "[sets.{0}]\ngold = 'gold.{0}'\npred = ['a.{0}', 'b.{0}']\nbaseline = 'c.{0}'\n"
    tables, lists = check(text.format("csv") + text.format("jsonl")).json["sets"].values()
    assert tables["baseline"] == lists["baseline"]


def test_fail_if_worse_is_corrected_for_the_sets_that_have_it(check):
    predict("before.conll", range(5))
    predict("after.conll", range(5, 20))
    text = "fail-if-worse = true\nbootstrap = 2000\n" + a_set("fell", "after", "before")
    exempt = check(text + a_set("exempt", "low", "high", "fail-if-worse = false")).json
    p_value = exempt["sets"]["fell"]["baseline"]["p_value"]
    assert 0.01 < p_value == exempt["sets"]["fell"]["baseline"]["p_adjusted"] < 0.05 and not exempt["passed"]
    assert exempt["sets"]["exempt"]["passed"] and exempt["worst"] == "exempt"
    many = check(text + a_set("rose", "high", "low") + "".join(a_set(f"s{at}", "mid", "mid") for at in range(4))).json
    assert many["passed"] and many["sets"]["fell"]["baseline"]["p_adjusted"] == 5 * p_value


@pytest.mark.slow
def test_a_plain_fall_fails_among_any_number_of_sets(check):
    others = "".join(a_set(f"s{at}", "mid", "mid") for at in range(25))
    assert not check("fail-if-worse = true\n" + others + a_set("fell", "low", "high")).json["passed"]


@pytest.mark.parametrize("format", ["table", "markdown"])
def test_the_verdict_leads_then_the_failed_sets_and_why(check, format):
    text = "fail-if-worse = true\n" + a_set("rose", "high", "low") + a_set("'<fell>'", "low", "high mid")
    change = check(text).json["sets"]["<fell>"]["baseline"]
    shown, name = check(text, f"--format {format}").stdout, "<fell>" if format == "table" else "&lt;fell&gt;"
    assert shown.splitlines()[0].endswith(f"The release failed on 1 of 2 sets: {name}")
    assert shown.index("FAILED") < shown.index("rose") < shown.index("F1 fell by")
    assert f"{-100 * change['delta']:.2f} points (95% interval {100 * change['low']:+.2f} to " in shown


def test_python_gets_the_same_result_and_its_truth_is_the_verdict(check):
    printed = check("min = { f1 = 0.8 }\n" + a_set("a", "high") + a_set("b", "low")).json
    result = seqeval_cli.check(Path("r.toml"), threads=1)
    assert not result and result.sets["a"].passed and result.to_dict().items() <= printed.items()
    assert str(result).startswith("The release failed") and seqeval_cli.check("release.toml")
    check(a_set("a", "high", more="strict = true"))
    with pytest.raises(ValueError, match="set 'a': strict = true needs scheme"):
        seqeval_cli.check("r.toml")
