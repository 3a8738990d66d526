import json
from collections import Counter
from pathlib import Path

import pytest
from small_tables import read_table
from span_oracles import in_chars, nested_mistakes, random_corpus, six_figures, string, write_lines, write_spans

ROWS = random_corpus(150, seed=3)
TRAIN = random_corpus(8, seed=4)
EVERYTHING = "--by domain --by-length --train train.jsonl --top-errors 7 --calibration --threshold 0.2 --json"


@pytest.fixture(autouse=True)
def spans(cli):
    write_spans("s.jsonl", ROWS)
    write_spans("train.jsonl", TRAIN)


def figures(keeps, least=0, rows=ROWS, side="pred"):
    gold, pred = (
        {(at, span) for at, row in enumerate(rows) for span in row[name] if keeps(row, span)} for name in ("gold", side)
    )
    pred = {(at, span) for at, span in pred if rows[at]["scores"][span] >= least}
    return six_figures(len(gold), len(pred), len(gold & pred))


def everything(row, span):
    return True


@pytest.mark.parametrize("match", ["exact", "partial", "distinct"])
def test_changes_are_differences_of_sets_whatever_the_match(cli, match):
    expected = []
    for number, row in enumerate(ROWS):
        gold, pred, old = (set(row[side]) for side in ("gold", "pred", "baseline"))
        sets = {"fixed": gold & pred - old, "broken": gold & old - pred}
        sets |= {"new_false": pred - gold - old, "gone_false": old - gold - pred}
        expected += sorted((number, *in_chars(row, one), string(row, one), name) for name in sets for one in sets[name])
    found = cli(f"chunk-eval s.jsonl --baseline s.jsonl:baseline --changes c.parquet --match {match} --json").json
    rows = read_table("c.parquet")
    assert list(rows) == ["sequence", "start", "end", "type", "text", "change", "context"]
    assert [row[:6] for row in zip(*rows.values(), strict=True)] == expected
    assert found["baseline"]["changes"] == Counter(rows["change"])


def test_a_threshold_holds_for_the_baseline_and_each_group_has_its_change(cli):
    found = cli("chunk-eval s.jsonl --baseline s.jsonl:baseline --threshold 0.5 --by domain --json").json
    for at in range(3):
        now, before = (figures(everything, 0.5, ROWS[at::3], side)["f1"] for side in ("pred", "baseline"))
        group = found["groups"][str(at)]
        assert (group["f1"], group["baseline"]) == (now, {"f1": before, "delta": now - before})


def test_slices_by_length_and_by_what_training_has_seen(cli):
    found = cli("chunk-eval s.jsonl --by-length --train train.jsonl --exclude B --match overlap --json").json["slices"]
    seen = {string(row, span) for row in TRAIN for span in row["gold"]}  # of the excluded type too
    for length, name in enumerate(["1", "2", "3", "4+"], 1):
        assert found["length"][name] == figures(lambda _, one, n=length: min(one[1] - one[0], 4) == n and one[2] == "A")
    for name, known in (("seen", True), ("unseen", False)):
        expected = figures(lambda row, one, known=known: (string(row, one) in seen) == known and one[2] == "A")
        assert found["train"][name] == expected and expected["correct"]


@pytest.mark.parametrize("more", ["", "--errors e.csv", "--match partial --errors e.csv", "--match distinct"])
def test_the_commonest_mistakes_come_by_count_and_then_by_name_whatever_the_match(cli, more):
    mistakes = ((row, *one) for row in ROWS for one in nested_mistakes(row["gold"], row["pred"]))
    counted = Counter((string(row, span), span[2], kind) for row, span, kind in mistakes)
    expected = sorted(((*key, count) for key, count in counted.items()), key=lambda row: (-row[3], row))[:30]
    found = cli(f"chunk-eval s.jsonl --top-errors 30 {more} --json").json["top_errors"]
    assert [tuple(row.values()) for row in found] == expected


def test_under_distinct_a_string_listed_once_covers_every_mention(cli):
    write_lines("d.jsonl", [{"text": "a a b", "gold": [[0, 1, "A"], [2, 3, "A"], [4, 5, "A"]], "pred": {"A": ["a"]}}])
    found = cli("chunk-eval d.jsonl --match distinct --top-errors 5 --errors e.csv --json").json
    assert found["top_errors"] == [{"text": "b", "type": "A", "kind": "missed", "count": 1}]
    assert sum(found["errors"].values()) == 1


def test_training_data_in_conll_needs_no_column_for_group_by(cli):
    Path("t.csv").write_text("s,token,gold,pred\n1,Bob,B-PER,O\n2,Ann,B-PER,B-PER\n")
    Path("train.conll").write_text("Bob B-X\n\nAnn O\n")
    found = cli("chunk-eval t.csv --group-by s --train train.conll --json").json["slices"]["train"]
    assert found == {"seen": six_figures(1, 0, 0), "unseen": six_figures(1, 1, 1)}


def test_groups_that_cannot_fit_in_memory_are_refused(cli):
    write_lines("g.jsonl", [{"gold": ["O"], "pred": ["O"], "user": at} for at in range(500)])
    line = f"chunk-eval g.jsonl --by user --max-memory 10MB --json --types {','.join(map(str, range(100)))}"
    assert "500 groups needs" in cli(line).error


def test_a_threshold_that_drops_everything_is_warned_of(cli):
    assert "No predicted span reaches --threshold 50" in cli("chunk-eval s.jsonl --threshold 50").stderr


def test_calibration_is_a_plain_loops_and_ignores_the_threshold(cli):
    found = cli("chunk-eval s.jsonl --calibration --threshold 0.9 --json").json["calibration"]
    scored = [(row["scores"][span], span in row["gold"]) for row in ROWS for span in row["pred"]]
    bins = [[one for one in scored if min(round(one[0] * 200) // 20, 9) == at] for at in range(10)]
    means = [[len(own), *(sum(column) / len(own) for column in zip(*own, strict=True))] for own in bins]
    assert [list(one.values()) for one in found["bins"]] == [pytest.approx(one) for one in means]
    assert found["ece"] == pytest.approx(sum(count * abs(score - right) for count, score, right in means) / len(scored))
    curve = [{"threshold": at / 100} | dict(list(figures(everything, at / 100).items())[3:]) for at in range(100)]
    assert found["curve"] == curve and found["best"] == max(curve, key=lambda point: point["f1"])


def sharded_and_whole(cli, options):
    for first, stop in ((0, 1), (1, 70), (70, 70), (70, 150)):
        write_spans(f"shards/{first}-{stop}.jsonl", ROWS[first:stop], first)

    def result(source, more):
        run = cli(f"chunk-eval {source} --baseline {source}:baseline {EVERYTHING} {more}")
        return json.loads(run.stdout or run.stderr, parse_float=lambda text: round(float(text), 12)) | {"inputs": ""}

    return result("shards", options), result("s.jsonl", "--errors whole-e.csv --changes whole-c.csv")


def test_shards_add_up_and_resume(cli):
    line = "-o out/ --errors e/ --changes c/ --resume"
    found, expected = sharded_and_whole(cli, line)
    assert found == expected
    written = {path: path.stat().st_mtime_ns for path in Path("c").rglob("*.*")}
    assert len(written) >= 3 and cli(f"chunk-eval shards --baseline shards:baseline {EVERYTHING} {line}").status == 0
    assert {path: path.stat().st_mtime_ns for path in written} == written
    write_spans("train.jsonl", TRAIN[:2])
    found, other = sharded_and_whole(cli, line)
    assert found == other != expected


@pytest.mark.parametrize("options", ["--threads 3", pytest.param("--scheduler local", marks=pytest.mark.slow)])
def test_shards_list_the_same_rows(cli, options, request):
    if "scheduler" in options:
        request.getfixturevalue("dask")
    found, expected = sharded_and_whole(cli, f"{options} --errors e.csv --changes c.csv")
    assert found == expected
    assert [Path(f"{name}.csv").read_text() for name in "ec"] == [
        Path(f"whole-{name}.csv").read_text() for name in "ec"
    ]


def test_sides_without_any_chunk_score_nothing(cli):
    write_lines("none.jsonl", [{"domain": 0, "text": "a", "gold": [[0, 1, "A"]], "pred": [], "baseline": []}])
    for match in ("exact", "partial", "distinct"):
        line = f"chunk-eval none.jsonl --baseline none.jsonl:baseline --exclude A --match {match} {EVERYTHING}"
        found = cli(f"{line} --errors e.csv --changes c.csv --report r.html").json
        assert (found["f1"], found["top_errors"], found["calibration"]["bins"][0]["score"]) == (0, [], None)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("test.conll --calibration", "--chunks"),
        ("odd.jsonl --threshold 0.5", "sequence 1: A span has no score"),
        ("wide.jsonl --calibration", "score 1.5"),
        ("twice.jsonl --calibration", "sequence 1: A span has the score -3"),
        ("s.jsonl --threshold nan", "not a number"),
        ("s.jsonl --changes c.csv", "--baseline"),
        ("s.jsonl --top-errors 0", "from 1"),
        ("wide.jsonl --top-errors 1", "column of text"),
        ("s.jsonl --train wide.jsonl", "wide.jsonl, sequence 0: --train needs"),
        ("s.jsonl --train train.jsonl --errors train.jsonl", "overwrite an input"),
    ],
)
def test_what_cannot_be_diagnosed_is_refused(cli, line, words):
    span = {"start": 0, "end": 1, "type": "A"}
    write_lines("odd.jsonl", [{"gold": [span], "pred": [span | {"score": 1}]}, {"gold": [span], "pred": [span]}])
    write_lines("wide.jsonl", [{"gold": [span], "pred": [span | {"score": 1.5, "end": 2}]}])
    twice = [span | {"score": 0.5}, span | {"score": -3}]
    write_lines("twice.jsonl", [{"gold": [span], "pred": []}, {"gold": [span], "pred": twice}])
    assert words.lower() in cli(f"chunk-eval {line}").error.lower()
