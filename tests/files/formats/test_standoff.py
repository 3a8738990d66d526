"""The lines of brat and PubTator that are no plain spans."""

import json
from pathlib import Path

import pytest
from files.corpus import write


def counts(run):
    assert run.stderr == ""
    return run.json["gold"], run.json["pred"], run.json["correct"]


@pytest.mark.parametrize("source", ["a", "'a/*.ann'"])
def test_a_document_s_name_may_start_with_an_underscore(cli, source):
    for name in ("a.ann", "_b.ann", "._b.ann", "_old/c.ann"):
        write(f"a/{name}", "T1\tPER 0 3\tAnn\n")
    assert counts(cli(f"chunk-eval {source} {source} --json")) == (2, 2, 2)


@pytest.mark.parametrize("line", ["<html>404</html>", "Error: no such file", "t2\tPER 4 7\tLee", "Not Found"])
def test_a_line_that_is_no_record_is_refused(cli, line):
    write("a.ann", f"T1\tPER 0 3\tAnn\n{line}\n")
    assert "a.ann, line 2" in cli("chunk-eval a.ann a.ann").error


@pytest.mark.parametrize("rest", ["Lee", "T4 cell", "A1 road"])
def test_other_records_and_the_rest_of_a_text_are_no_spans(cli, rest):
    write("a.txt", f"Ann\n{rest} ran")
    others = (
        "R1\tKnows Arg1:T1 Arg2:T1\n\nE1\tRun:T1\nA1\tSure T1\nM1\tNot E1\n#1\tAnnotatorNotes T1\tok\n*\tSame T1 T1\n"
    )
    write("a.ann", f"T1\tPER 0 {4 + len(rest)}\tAnn\n{rest}\n{others}")
    assert counts(cli("chunk-eval a.ann a.ann --json")) == (1, 1, 1)


def test_brat_s_n_lines_are_links(cli):
    spans = "T1\tPER 0 3\tAnn\nT2\tPER 4 6\tBo\nT3\tPER 7 9\tCy\n"
    write("gold/a.ann", f"N0\tReference T1 Wiki:2\tB\n{spans}N1\tReference T1 Wiki:1\tA\nN2\tReference T2 Wiki:3\tC\n")
    write("pred/a.ann", f"{spans}N1\tReference T1 Wiki:1\tA\nN2\tReference T1 Wiki:2\tB\nN3\tReference T2 Wiki:4\tD\n")
    assert counts(cli("chunk-eval gold pred --links --json")) == (3, 3, 2)


def test_pubtator_has_links_and_scores(cli):
    text = "1|t|Flu and gout\n1|a|x\n"
    write("gold.pubtator", f"{text}1\t0\t3\tFlu\tD\tD1\tFlu|cold\n1\t8\t12\tgout\tD\tD2\n")
    write("pred.pubtator", f"{text}1\t0\t3\tFlu\tD\tD1\t0.9\n1\t8\t12\tgout\tD\tD3\t4e-1\n")
    assert counts(cli("chunk-eval gold.pubtator pred.pubtator --links --json")) == (2, 2, 1)
    assert counts(cli("chunk-eval gold.pubtator pred.pubtator --threshold 0.5 --json")) == (2, 1, 1)
    assert cli("convert pred.pubtator --to spans -o pred.jsonl").status == 0
    spans = json.loads(Path("pred.jsonl").read_text())["spans"]
    assert [(span["kb_id"], span["score"]) for span in spans] == [("D1", 0.9), ("D3", 0.4)]


def _many_documents(count):
    for side in ("gold", "pred"):
        for number in range(count):
            path = Path(side, "ab"[number % 2], f"{number // 2}.ann")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.with_suffix(".txt").write_text("Ann met Bob")
            path.write_text("T1\tPER 0 3\tAnn\n" + "T2\tPER 8 11\tBob\n" * (side == "gold" or number % 3 == 0))


def test_small_documents_are_decoded_together_and_keep_their_shards(cli, monkeypatch):
    from seqeval_cli.files.formats import standoff

    _many_documents(12)
    batches, batch = [], standoff._batch
    monkeypatch.setattr(standoff, "_batch", lambda held, schema: batches.append(len(held)) or batch(held, schema))
    groups = cli("chunk-eval gold pred --by shard --json").json["groups"]
    assert batches == [12, 12]
    assert {name: own["correct"] for name, own in groups.items()} == {
        f"{'ab'[number % 2]}/{number // 2}.ann": 1 + (number % 3 == 0) for number in range(12)
    }


@pytest.mark.parametrize("side", ["gold", "pred"])
@pytest.mark.parametrize("line", ["T1\tPER 0 x\tAnn", "T1\tPER 8 40\tBob", "T1\tPER 3 1\tAnn"])
@pytest.mark.parametrize("memory", ["", "--max-memory 100kB"])
def test_an_error_among_many_documents_names_its_own(cli, side, line, memory):
    _many_documents(12)
    Path(side, "b/4.ann").write_text(line + "\n")
    assert f"{side}/b/4.ann" in cli(f"chunk-eval gold pred {memory}").error
