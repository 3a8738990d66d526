"""--beta, --whole and --intent against plain loops, and all measures over shards, in gates and in tables."""

import json
import pickle
import shutil
from fractions import Fraction
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

import seqeval_cli
from seqeval_cli.evaluation import Evaluation

pytestmark = pytest.mark.filterwarnings("ignore")
spans = st.sets(st.tuples(st.integers(0, 2), st.sampled_from("AB")).map(lambda one: (one[0], one[0] + 1, one[1])))
intents = st.tuples(st.sampled_from(["a", None]), st.sampled_from([1, 2]))
rows = st.lists(st.tuples(spans, spans, intents, intents, st.sampled_from("xy")), min_size=1, max_size=6)
ALL = "--coverage --beta 2 --whole --intent intent --pred-intent guess --links --by site"


def evaluate(rows, **options):
    gold, pred, _, _, sites = zip(*rows, strict=True)
    return seqeval_cli.chunk_eval(
        *([sorted(own) for own in side] for side in (gold, pred)), by=sites, offsets="chars", accept="types", **options
    )


def counted_scores(node):
    if isinstance(node, dict):
        yield from [node] * ("f1" in node)
        for child in node.values():
            yield from counted_scores(child)


@given(rows, st.sampled_from([0, 0.1, 0.5, 1, 2]), st.sampled_from(["exact", "partial"]))
def test_f_beta_stands_wherever_f1_has_its_counts(rows, beta, match):
    result = evaluate(rows, beta=beta, match=match, by_length=True, text=["abc"] * len(rows))
    square = Fraction(str(beta)) ** 2
    for scores in counted_scores(result.to_dict()):
        if "gold" not in scores:
            assert "fbeta" not in scores
        elif not (correct := Fraction(scores["correct"])):
            assert scores["fbeta"] == 0
        else:
            precision, recall = correct / scores["pred"], correct / scores["gold"]
            assert scores["fbeta"] == float((1 + square) * precision * recall / (square * precision + recall))
    assert {name: group.to_dict() for name, group in result.groups.items()} == result.to_dict()["groups"]


@pytest.mark.slow
@given(rows)
def test_a_sequence_is_whole_if_its_chunks_and_its_intent_are_right(rows):
    def accuracy(right):
        return {"correct": sum(right), "accuracy": sum(right) / len(right)}

    result = evaluate(rows, whole=True, intent=[row[2] for row in rows], pred_intent=[row[3] for row in rows])
    for site, found in {None: result, **result.groups}.items():
        own = [row for row in rows if site in (None, row[4])]
        assert found.intent.to_dict() == accuracy([row[2] == row[3] for row in own])
        assert found.whole.to_dict() == accuracy([row[0] == row[1] and row[2] == row[3] for row in own])
    assert evaluate(rows, whole=True).whole.to_dict() == accuracy([row[0] == row[1] for row in rows])


def test_half_credit_does_not_make_a_sequence_whole():
    gold, pred = [["B-A", "I-A"], ["B-A", "I-A"]], [["B-A", "O"], ["B-B", "I-B"]]
    found = [seqeval_cli.chunk_eval(gold, pred, match=one, whole=True).whole.correct for one in ("exact", "partial")]
    assert found == [0, 1]


@pytest.mark.parametrize("given", [{"intent": "ab"}, {"intent": ["a"], "pred_intent": ["a", "b"]}, {"intent": [1, 2]}])
def test_a_caller_gives_both_intents_for_every_sequence(given):
    with pytest.raises(ValueError, match="intent"):
        seqeval_cli.chunk_eval([["O"], ["O"]], [["O"], ["O"]], **given)


def save(name, rows):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text("".join(json.dumps(row) + "\n" for row in rows))


def test_intents_follow_their_rows_and_a_missing_row_is_wrong(cli):
    save("gold.jsonl", [{"id": at, "gold": ["B-A"], "scenario": "alarm", "action": at} for at in range(4)])
    answers = [(2, "alarm", "2"), (1, "music", "1"), (0, "alarm", "7")]
    save("pred.jsonl", [{"id": at, "pred": ["B-A"], "scenario": one, "verb": verb} for at, one, verb in answers])
    line = "chunk-eval gold.jsonl pred.jsonl --id id --join --allow-missing --intent scenario"
    assert cli(f"{line} --json").json["intent"] == {"correct": 2, "accuracy": 0.5}
    assert (
        cli(f"{line} --intent action --pred-intent scenario --pred-intent verb --json").json["intent"]["correct"] == 1
    )
    assert "pred.jsonl: has no column 'action'" in cli(f"{line} --intent action").error
    assert "in pairs" in cli(f"{line} --intent action --pred-intent verb").error


@pytest.mark.parametrize("sources", ["a.jsonl", "a.jsonl:gold ./a.jsonl:pred", "a.jsonl --pred-intent Intent"])
def test_an_intent_is_never_compared_with_itself(cli, sources):
    save("a.jsonl", [{"gold": ["B-A"], "pred": ["B-A"], "intent": "fly"}])
    assert "--pred-intent" in cli(f"chunk-eval {sources} --intent intent").error


@pytest.mark.parametrize("predicted", [["fly", "fly", "stay"], [0, 0, 1]])
def test_the_ids_of_a_class_label_equal_its_names(cli, predicted):
    features = {"info": {"features": {"intent": {"_type": "ClassLabel", "names": ["fly", "stay"]}}}}
    gold = pa.table({"gold": [["B-A"]] * 3, "intent": [0, 1, 1]}, metadata={"huggingface": json.dumps(features)})
    pq.write_table(gold, "gold.parquet")
    save("pred.jsonl", [{"pred": ["B-A"], "intent": one} for one in predicted])
    assert cli("chunk-eval gold.parquet pred.jsonl --intent intent --json").json["intent"]["correct"] == 2


@pytest.fixture
def everything(cli):
    """Twelve rows with intents and links, as whole.jsonl and as shards/. The site `quiet` has no chunks."""

    def row(at):
        gold = [{"start": 0, "end": 7, "label": "AB"[at % 2], "kb_id": f"Q{at % 3}"}] * (at < 10)
        pred = [{"start": 0, "end": 3 if at % 4 == 3 else 7, "label": "A", "kb_id": f"Q{at % 2}"}] * (at < 9)
        site, guess = "quiet" if at >= 10 else "xy"[at % 2], "fly" if at % 5 else "stay"
        return {"text": "Ann Lee left", "gold": gold, "pred": pred, "intent": "fly", "guess": guess, "site": site}

    save("whole.jsonl", map(row, range(12)))
    for shard in range(6):
        save(f"shards/{shard}.jsonl", map(row, (2 * shard, 2 * shard + 1)))


def figures(run):
    return {key: value for key, value in run.json.items() if key != "inputs"}


@pytest.mark.parametrize("match", ["exact", "link"])
def test_all_measures_add_over_shards_and_are_resumed(cli, everything, match):
    expected = figures(cli(f"chunk-eval whole.jsonl {ALL} --match {match} --json"))
    assert (expected["coverage"]["leaked"], expected["intent"]["correct"]) == (3, 9)
    for skipped in (0, 6):
        run = cli(f"chunk-eval shards/ {ALL} --match {match} --threads 2 -o out/ --resume --json")
        assert figures(run) == expected and f"skipped {skipped} of 6" in run.stderr


@pytest.mark.slow
def test_all_measures_add_on_dask(cli, everything, dask):
    expected = figures(cli(f"chunk-eval whole.jsonl {ALL} --json"))
    assert figures(cli(f"chunk-eval shards/ {ALL} --scheduler local --threads 2 --json")) == expected


@pytest.mark.parametrize(
    "key", ["fbeta", "types.*.fbeta", "coverage.clean", "coverage.types.*.recall", "whole.accuracy", "intent.accuracy"]
)
def test_a_gate_on_a_ratio_takes_fractions(cli, everything, key):
    assert cli(f"chunk-eval whole.jsonl {ALL} --min {key}=0.99").status == 1
    assert "not percent" in cli(f"chunk-eval whole.jsonl {ALL} --min {key}=99").error


def test_a_gate_on_a_count_takes_any_number_and_names_the_option_that_it_needs(cli, everything):
    assert [cli(f"chunk-eval whole.jsonl --coverage --max coverage.leaked={most}").status for most in (2, 3)] == [1, 0]
    for key, needed in {"coverage.leaked": "coverage", "fbeta": "beta", "intent.correct": "intent"}.items():
        assert f"It comes with --{needed}" in cli(f"chunk-eval whole.jsonl --min {key}=0").error


def test_a_group_without_chunks_has_intents_to_judge_and_no_coverage(cli, everything):
    def judged(key):
        return {
            one["key"].split(".")[1] for one in cli(f"chunk-eval whole.jsonl {ALL} --min {key}=0 --json").json["gates"]
        }

    assert judged("groups.*.intent.accuracy") == judged("groups.*.whole.accuracy") == {"quiet", "x", "y"}
    assert judged("groups.*.coverage.recall") == judged("groups.*.fbeta") == {"x", "y"}


@pytest.mark.parametrize("shown", ["", "--format markdown", "again.jsonl"])
def test_each_measure_is_shown_only_when_it_is_asked_for(cli, everything, shown):
    shutil.copy("whole.jsonl", "again.jsonl")
    line = f"chunk-eval whole.jsonl{' whole.jsonl:pred' * shown.endswith('jsonl')} {shown}"
    words = {
        "--coverage": "leaked",
        "--beta 2": "F2",
        "--whole": "whole s",
        "--intent intent --pred-intent guess": "intent",
    }
    for asked, word in words.items():
        assert word in cli(f"{line} {asked}").stdout
        assert word not in cli(line).stdout


def test_the_page_gets_the_confusion_of_intents_with_their_columns_joined(cli):
    pairs = [("set", "set"), ("set", "stop"), ("set", "set"), ("stop", None)]
    save("a.jsonl", [{"gold": ["O"], "pred": ["O"], "app": "alarm", "a": a, "b": b, "c": "alarm"} for a, b in pairs])
    intents = {"intent": ["app", "a"], "pred_intent": ["c", "b"]}
    with Evaluation() as evaluation:
        evaluation.prepare("chunk-eval", {"gold": "a.jsonl", "report": "a.html", **intents})
        (result,) = evaluation.run().results
    assert result.intent_confusion == {
        "alarm / set": {"alarm / set": 2, "alarm / stop": 1},
        "alarm / stop": {"alarm / (null)": 1},
    }
    assert "intent_confusion" not in result


def test_a_result_with_groups_and_measures_can_be_pickled():
    result = seqeval_cli.chunk_eval([["B-A", "B-A"]], [["B-A", "O"]], by=["x"], beta=2, coverage=True, whole=True)
    assert pickle.loads(pickle.dumps(result)).groups["x"].fbeta == 5 / 9


def test_the_logits_of_intents_are_not_compared_as_text():
    with pytest.raises(ValueError, match="pred_intent holds scores"):
        seqeval_cli.chunk_eval([["O"]], [["O"]], intent=[1], pred_intent=[[-0.5, 2.5]])
