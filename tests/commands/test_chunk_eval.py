import json
import statistics
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from chunk_oracles import confusion_cells, list_mistakes, names_of, random_tags, read_chunks
from seqeval.metrics import classification_report, f1_score
from seqeval.scheme import IOB2
from small_tables import read_table, save, write_table

NAMES = names_of("IOB2", ("LOC", "PER", "WORK-OF-ART"))
GOLD, PRED = random_tags(NAMES, 300, seed=0)
OTHER = random_tags(NAMES, 300, seed=0, noise=0)[0][:100] + PRED[100:]


@pytest.fixture(autouse=True)
def tagged(cli):
    tokens = [[f"w{row}.{at}" for at in range(len(tags))] for row, tags in enumerate(GOLD)]
    ids, domains = [f"s{row}" for row in range(300)], ["news", "chat", None] * 100
    write_table("t.parquet", 70, id=ids, domain=domains, tokens=tokens, gold=GOLD, pred=PRED, other=OTHER)


@pytest.mark.parametrize(
    ("options", "settings"), [("", {}), ("--strict --scheme bio", {"mode": "strict", "scheme": IOB2})]
)
def test_every_figure_is_seqevals(cli, device, options, settings):
    found = cli(f"chunk-eval t.parquet {options} --device {device} --json").json
    report = classification_report(GOLD, PRED, output_dict=True, **settings)
    ours = {"micro avg": found, "macro avg": found["macro"], "weighted avg": found["weighted"], **found["types"]}
    assert ours.keys() == report.keys()
    for name, theirs in report.items():
        figures = [ours[name][key] for key in ("precision", "recall", "f1")]
        assert figures == pytest.approx([theirs["precision"], theirs["recall"], theirs["f1-score"]])
    assert (found["command"], found["device"], found["inputs"]["gold"]) == ("chunk-eval", str(device), "t.parquet")
    assert ("dropped" in found) == bool(settings)


def test_threads_and_batches_change_no_figure(cli):
    line = "chunk-eval t.parquet --baseline t.parquet:other --by domain --errors e.parquet --json"
    whole, rows = cli(f"{line} --threads 1").json, read_table("e.parquet")
    assert cli(f"{line} --threads 3 --max-memory 200KB").json == whole
    assert read_table("e.parquet") == rows


def test_paddles_ids_with_an_excluded_type(cli):
    # B-0 I-0 O B-1 | B-1 I-1, against B-0 I-0 O B-0 | B-1 I-1
    save(y=[[0], [1], [4], [2], [2], [3]], p=[[0], [1], [4], [0], [2], [3]], offsets=[0, 4, 6])
    line = "chunk-eval y.npy p.npy --lod offsets.npy --scheme IOB --num-chunk-types 2 --json"
    assert [cli(line).json[key] for key in ("gold", "pred", "correct")] == [3, 3, 2]
    assert [cli(f"{line} --exclude 1").json[key] for key in ("gold", "pred", "correct")] == [1, 2, 1]


def test_logits_are_read_as_their_argmax(cli):
    from_logits = cli("chunk-eval gold.npy emissions.npy --lod lod.npy --tags tags.txt --json").json
    assert from_logits["types"] == cli("chunk-eval test.parquet baseline.conll --json").json["types"]


def test_groups_score_as_their_sequences_would_alone(cli):
    groups = cli("chunk-eval t.parquet --by domain --json").json["groups"]
    expected = {name: f1_score(GOLD[at::3], PRED[at::3]) for at, name in enumerate(["news", "chat", "(null)"])}
    assert {name: group["f1"] for name, group in groups.items()} == pytest.approx(expected)


def test_several_predictions_have_a_line_each_and_a_summary(cli):
    run = cli("chunk-eval t.parquet:gold t.parquet:pred t.parquet:other --summary --min f1=0 --json")
    first, second, last = map(json.loads, run.stdout.splitlines())
    scores = [f1_score(GOLD, PRED), f1_score(GOLD, OTHER)]
    assert [first["f1"], second["f1"]] == pytest.approx(scores)
    assert second["inputs"]["pred"] == "t.parquet:other"
    assert last["summary"]["f1"] == pytest.approx({"mean": statistics.mean(scores), "std": statistics.stdev(scores)})
    assert "gates" in second and "gates" not in last


def test_a_worse_model_fails_against_its_baseline(cli):
    run = cli("chunk-eval t.parquet --baseline t.parquet:other --min baseline.high=0 --json")
    baseline = run.json["baseline"]
    assert baseline["delta"] == pytest.approx(f1_score(GOLD, PRED) - f1_score(GOLD, OTHER))
    assert baseline["low"] < baseline["delta"] < baseline["high"] < 0 and baseline["p_value"] < 0.01
    assert baseline["types"].keys() == run.json["types"].keys()
    assert run.status == 1


def test_errors_list_every_wrong_chunk_with_its_text(cli, device):
    found = cli(f"chunk-eval t.parquet --errors e.parquet --id id --device {device} --json").json
    sides = [(read_chunks(gold), read_chunks(pred)) for gold, pred in zip(GOLD, PRED, strict=True)]
    expected = [
        (f"s{row}", row, start, end, kind, name, " ".join(f"w{row}.{at}" for at in range(start, end)))
        for row, pair in enumerate(sides)
        for (start, end, name), kind, _ in list_mistakes(*pair)
    ]
    rows = read_table("e.parquet")
    columns = (rows[name] for name in ("id", "sequence", "start", "end", "kind", "type", "text"))
    assert list(zip(*columns, strict=True)) == expected
    assert found["errors"] == Counter(rows["kind"])
    cells = {(gold, pred): count for gold, row in found["confusion"].items() for pred, count in row.items() if count}
    assert cells == sum((confusion_cells(*pair) for pair in sides), Counter())


def test_listed_types_count_alone_and_appear_even_if_unseen(cli):
    found = cli("chunk-eval t.parquet --types PER,DATE --json").json
    assert found["types"]["DATE"]["gold"] == 0 and found["f1"] == found["types"]["PER"]["f1"]
    assert found["macro"]["f1"] == found["f1"] / 2


def test_the_signature_tells_settings_apart(cli):
    options = ["", "--strict --scheme IOB2", "--match overlap", "--exclude PER", "--types PER", "--ignore-id -1"]
    assert len({cli(f"chunk-eval t.parquet {one} --json").json["signature"] for one in options}) == len(options)


def test_an_underscore_reads_as_a_hyphen_and_types_are_renamed_after_accuracy(cli, device):
    Path("a.conll").write_text("a B-PER B_PER\nb B-LOC B-GPE\nc B-LOC I-LOC\nd B-X B-Y\n")
    line = f"chunk-eval a.conll --device {device} --json"
    assert [cli(line).json[key] for key in ("accuracy", "correct")] == [0.25, 2]
    run = cli(f"{line} --rename GPE=LOC --rename Y=X --exclude X")
    assert ([run.json[key] for key in ("accuracy", "gold", "pred", "correct")], run.stderr) == ([0.25, 3, 3, 3], "")


def test_strict_may_drop_a_tenth_of_gold_in_silence_but_never_all(cli):
    def run(sound):
        Path("a.conll").write_text("a I-A B-A\n" + "b B-A B-A\n" * sound)
        return cli("chunk-eval a.conll --strict --scheme IOB2")

    assert run(9).stderr == "" and "drops 1 of 9 gold chunks" in run(8).stderr
    assert "IOB2 drops every gold chunk" in run(0).error


def test_the_layout_of_conlleval(cli):
    Path("a.conll").write_text("a B-PER B-PER\nb I-PER I-PER\nc B-LOC O\n")
    assert cli("chunk-eval a.conll --format conlleval").stdout.splitlines() == [
        "processed 3 tokens with 2 phrases; found: 1 phrases; correct: 1.",
        "accuracy:  66.67%; precision: 100.00%; recall:  50.00%; FB1:  66.67",
        "              LOC: precision:   0.00%; recall:   0.00%; FB1:   0.00  0",
        "              PER: precision: 100.00%; recall: 100.00%; FB1: 100.00  1",
    ]


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("t.parquet --exclude DATE", "DATE"),
        ("t.parquet --types PER,LOCC", "'LOC' meant"),
        ("t.parquet --bootstrap 5", "too few"),
        ("cased.conll", "case"),
        ("t.parquet --rename PERSON=PER", "--rename PERSON matches nothing"),
        ("t.parquet --snap", "for spans"),
        ("cased.conll --bootstrap 1000", "many sequences"),
    ],
)
def test_likely_slips_are_warned_of(cli, line, words):
    Path("cased.conll").write_text("a B-PER B-per\nb B-per B-PER\n")
    run = cli(f"chunk-eval {line}")
    assert run.status == 0 and run.stderr.startswith("warning:") and words in run.stderr


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("t.parquet --strict", "--scheme"),
        ("t.parquet --scheme IOE2", "'B-"),
        ("gold.npy gold.npy --lod lod.npy", "--tags"),
        ("gold.npy", "two sources"),
        ("padded.npy padded.npy --tags tags.txt", "padding"),
        ("t.parquet test.conll", "sequence 0"),
        ("t.parquet --bootstrap 0", "--bootstrap"),
        ("t.parquet --by nothing", "'nothing'"),
        ("t.parquet --errors t.parquet", "overwrite an input"),
    ],
)
def test_what_cannot_be_scored_is_refused(cli, line, words):
    save(padded=np.zeros((3, 4), int))
    assert words in cli(f"chunk-eval {line} -o result.json").error
    assert not Path("result.json").exists()
