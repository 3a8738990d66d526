import json
from collections import Counter
from pathlib import Path

import pytest
from chunk_oracles import best_credit, names_of, random_tags, read_chunks
from small_tables import read_table
from span_oracles import bags, in_chars, nested_mistakes, random_corpus, six_figures, string, write_lines, write_spans

ROWS = random_corpus(150, seed=0)
SIX = ("gold", "pred", "correct", "precision", "recall", "f1")


@pytest.fixture(autouse=True)
def spans(cli):
    write_spans("s.jsonl", ROWS)


def counts(found):
    return [found[key] for key in SIX[:3]]


@pytest.mark.parametrize("match", ["exact", "untyped", "overlap", "partial", "text", "distinct"])
def test_every_match_is_that_of_brute_force(cli, match):
    def expected(rows):
        if match in ("text", "distinct"):
            sides = [[bags(row, side, match == "distinct") for side in ("gold", "pred")] for row in rows]
            return [sum(bag.total() for bag in own) for own in zip(*[(a, b, a & b) for a, b in sides], strict=True)]
        credit = sum(best_credit(row["gold"], row["pred"], match) for row in rows)
        return [sum(len(row["gold"]) for row in rows), sum(len(row["pred"]) for row in rows), credit]

    run = cli(f"chunk-eval s.jsonl --match {match} --by domain --json")
    assert {key: run.json[key] for key in SIX} == six_figures(*expected(ROWS))
    assert [counts(run.json["groups"][str(at)]) for at in range(3)] == [expected(ROWS[at::3]) for at in range(3)]
    assert (run.json["tokens"], run.json["accuracy"], run.stderr) == (None, None, "")


def test_mistakes_look_at_every_wrong_span_opposite(cli):
    found, rows = cli("chunk-eval s.jsonl --errors e.parquet --json").json, read_table("e.parquet")
    expected = [
        (number, *in_chars(row, span), kind, string(row, span))
        for number, row in enumerate(ROWS)
        for span, kind in nested_mistakes(row["gold"], row["pred"])
    ]
    assert (
        list(zip(*(rows[key] for key in ("sequence", "start", "end", "type", "kind", "text")), strict=True)) == expected
    )
    assert all(f"[{text}]" in context for text, context in zip(rows["text"], rows["context"], strict=True))
    assert found["errors"] == Counter(rows["kind"])
    for name, own in found["types"].items():  # each span is in one cell
        column = sum(row[name] for row in found["confusion"].values())
        assert [sum(found["confusion"][name].values()), column, found["confusion"][name][name]] == counts(own)


@pytest.mark.parametrize("match", ["exact", "untyped", "overlap", "partial", "text", "distinct"])
def test_tags_and_the_same_chunks_as_spans_give_one_result(cli, match, device):
    gold, pred = random_tags((*names_of("IOB2"), "O", "I-A"), 80, seed=1)
    sides = {"gold": gold, "pred": pred, "baseline": gold[:40] + pred[40:]}
    for name, form in (("tags", list), ("spans", read_chunks)):
        rows = [{side: form(own[at]) for side, own in sides.items()} for at in range(80)]
        known = [{"tokens": [f"w{n % 3}" for n in range(len(tags))], "domain": len(tags) % 2} for tags in gold]
        write_lines(f"{name}.jsonl", map(dict.__or__, rows, known))

    def result(name, *more):
        line = f"chunk-eval {name}.jsonl --baseline {name}.jsonl:baseline --match {match} --by domain --by-length"
        found = cli(f"{line} --top-errors 9 --errors e.csv --changes c.csv --json {' '.join(more)}").json
        for own in (found, *found["groups"].values()):
            del own["accuracy"]
        return (
            found | {"signature": "", "inputs": "", "device": ""},
            Path("e.csv").read_text(),
            Path("c.csv").read_text(),
        )

    assert result("tags", f"--device {device}") == result("spans", "--offsets tokens")


def test_layers_of_tags_are_nested_chunks(cli):
    names = names_of("IOB2")
    outer, pred = random_tags(names, 60, seed=2)
    inner = [row[::-1] for row in pred]
    gold = [
        [a if b == "O" else f"{a}|{b}" for a, b in zip(*rows, strict=True)] for rows in zip(outer, inner, strict=True)
    ]
    write_lines("l.jsonl", ({"gold": one, "pred": other} for one, other in zip(gold, pred, strict=True)))
    chunks = [
        ({*read_chunks(a), *read_chunks(b)}, set(read_chunks(c))) for a, b, c in zip(outer, inner, pred, strict=True)
    ]
    tokens = [[{(at, name) for a, b, name in side for at in range(a, b)} for side in pair] for pair in chunks]
    for options, pairs in (("", chunks), ("--match token", tokens)):
        found = cli(f"chunk-eval l.jsonl {options} --json").json
        assert counts(found) == [sum(map(len, own)) for own in zip(*[(a, b, a & b) for a, b in pairs], strict=True)]
    right = [a == b for rows in zip(gold, pred, strict=True) for a, b in zip(*rows, strict=True)]
    assert found["accuracy"] == sum(right) / len(right)


def test_strict_judges_each_layer(cli):
    Path("l.conll").write_text("a B-A|I-B B-A|B-B\n" + "b I-A I-A\n")
    found = cli("chunk-eval l.conll --strict --scheme IOB2 --json").json
    assert (counts(found), found["dropped"]) == ([1, 2, 1], {"gold": 1, "pred": 0})


def test_strings_without_offsets_are_counted_and_listed(cli):
    gold = [[0, 3, "PER"], [8, 16, "LOC"], [21, 24, "PER"], [25, 29, "LOC"]]
    pred = {"PERSON": ["Ann", "Bo"], "LOC": ["NewYork", "NewYork"], "ORG": ["Cafe\u0301"]}
    write_lines("t.jsonl", [{"text": "Ann saw New York and Ann Café", "gold": gold, "pred": pred}])
    line = "chunk-eval t.jsonl --rename PERSON=PER --errors e.parquet --report r.html --json --match"
    found, rows = cli(f"{line} text").json, read_table("e.parquet")
    assert (counts(found), found["absent"]) == ([4, 5, 2], 1)
    assert list(zip(rows["text"], rows["kind"], rows["start"], strict=True)) == [
        *(("Ann", "missed", 21), ("Bo", "spurious", None), ("Café", "type", 25), ("NewYork", "spurious", None))
    ]
    assert counts(cli(f"{line} distinct").json) == [3, 4, 2]
    assert read_table("e.parquet")["text"] == ["Bo", "Café"]
    assert "--match text" in cli(f"{line} exact").error


def test_two_tokenisations_meet_in_their_characters(cli):
    gold = [{"id": at, "tokens": ["New", "York", "'s"], "gold": ["B-LOC", "I-LOC", "O"]} for at in range(3)]
    pred = [{"id": at, "tokens": ["NewYork", "'", "s"], "pred": ["B-LOC", "O", "B-LOC"]} for at in (2, 0)]
    write_lines("g.jsonl", gold), write_lines("p.jsonl", pred)
    found = cli("chunk-eval g.jsonl p.jsonl --align text --id id --join --allow-missing --errors e.parquet --json").json
    assert (counts(found), found["missing"], found["accuracy"], found["tokens"]) == ([3, 4, 2], 1, None, 9)
    assert [read_table("e.parquet")[key] for key in ("sequence", "start")] == [[0, 1, 2], [10, 0, 10]]
    assert cli("chunk-eval g.jsonl g.jsonl:gold --align text --json").json["accuracy"] == 1


def test_each_new_option_is_in_the_signature(cli):
    options = ["--snap", "--offsets chars", "--pred-offsets chars", "--rename MISC=ORG", "--threshold 0", "--outside X"]
    options += ["--id id --join", "--id id --join --allow-missing", "--match text", ""]
    assert len({cli(f"chunk-eval test.parquet pipeline.jsonl {one} --json").json["signature"] for one in options}) == 10


@pytest.mark.parametrize(
    "option", ["--snap", "--rename MISC=ORG", "--threshold 0.9", "--match distinct", "--pred-offsets tokens"]
)
def test_a_resumed_run_is_redone_when_an_option_for_spans_changes(cli, option):
    gold, pred = [[0, 3, "PER"], [4, 7, "ORG"], [8, 11, "ORG"]], [(0, 1, "PER"), (1, 2, "MISC"), (4, 7, "MISC")]
    pred = [{"start": start, "end": end, "type": name, "score": end / 7} for start, end, name in pred]
    words = ["Ann", "IBM", "IBM", *"wxyz"]
    write_lines("in/0.jsonl", [{"text": " ".join(words), "tokens": words, "gold": gold, "pred": pred}])
    before = cli("chunk-eval in -o out/ --json").json
    resumed, fresh = (cli(f"chunk-eval in {option} --json {more}").json for more in ("-o out/ --resume", ""))
    assert resumed["signature"] == fresh["signature"] and resumed["types"] == fresh["types"] != before["types"]


def test_the_pipeline_s_own_file_gives_what_sets_give(cli, sample):
    def spans(name, column, kind):
        rows = map(json.loads, (sample / name).read_text("utf-8").splitlines())
        return {(row["id"], one["start"], one["end"], one[kind]) for row in rows for one in row[column]}

    gold, pred = spans("gold.jsonl", "spans", "type"), spans("pipeline.jsonl", "entities", "entity_group")
    for source in ("gold.jsonl", "test.conll:2", "test.parquet"):
        found = cli(f"chunk-eval {sample}/{source} {sample}/pipeline.jsonl --json").json
        assert counts(found) == [len(gold), len(pred), len(gold & pred)]


@pytest.mark.parametrize("format", ["table", "markdown", "conlleval", "json"])
def test_spans_are_shown_in_every_format(cli, format):
    run = cli(f"chunk-eval s.jsonl:gold s.jsonl:pred s.jsonl:baseline --summary --report r.html --format {format}")
    assert run.status == 0 and "None" not in run.stdout, run.stderr
    assert format != "json" or json.loads(run.stdout.splitlines()[-1])["summary"]["accuracy"]["mean"] is None


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("s.jsonl --match token", "is for tags"),
        ("s.jsonl --offsets words", "tokens-inclusive"),
        ("s.jsonl --align words", "takes text"),
        ("s.jsonl --rename A", "PERSON=PER"),
        ("s.jsonl --rename A=B --rename A=C", "both 'B' and 'C'"),
        ("bare.jsonl --match text", "column of text"),
        ("tags.jsonl own.jsonl --offsets tokens", "tokens"),
        ("tags.jsonl tags.jsonl:gold --align text", "needs the tokens"),
    ],
)
def test_what_cannot_be_scored_is_refused(cli, line, words):
    write_lines("bare.jsonl", [{"gold": [[0, 1, "A"]], "pred": [[0, 1, "A"]]}])
    write_lines("tags.jsonl", [{"gold": ["B-A", "O", "O"]}])
    write_lines("own.jsonl", [{"tokens": ["ab", "c"], "pred": [[0, 1, "A"]]}])
    assert words in cli(f"chunk-eval {line}").error


@pytest.mark.slow
def test_exact_matching_is_spacys_on_the_files_that_it_writes(cli, unavailable):
    try:
        import spacy
    except ImportError:
        unavailable("needs spacy")
    from spacy.tokens import Doc, Span
    from spacy.training import Example

    vocabulary = spacy.blank("xx").vocab

    def document(row, side):
        doc = Doc(vocabulary, row["tokens"])
        doc.spans["all"] = [Span(doc, *span) for span in row[side]]
        doc.set_ents(spacy.util.filter_spans(doc.spans["all"]))
        return doc

    examples = [Example(document(row, "pred"), document(row, "gold")) for row in ROWS]
    write_lines("g.jsonl", (one.reference.to_json() for one in examples))
    write_lines("p.jsonl", (one.predicted.to_json() for one in examples))
    nested = spacy.scorer.Scorer.score_spans(
        examples, "ents", getter=lambda doc, _: doc.spans["all"], allow_overlap=True
    )
    for line, theirs in (("g.jsonl p.jsonl", spacy.scorer.get_ner_prf(examples)), ("s.jsonl", nested)):
        found = cli(f"chunk-eval {line} --json").json
        assert [found[key] for key in SIX[3:]] == pytest.approx([theirs[f"ents_{key}"] for key in "prf"])
        by_type = {name: own["f"] for name, own in theirs["ents_per_type"].items()}
        assert {name: own["f1"] for name, own in found["types"].items()} == pytest.approx(by_type)


@pytest.mark.slow
def test_exact_matching_is_nervaluates_strict_where_no_wrong_span_takes_a_right_ones_gold(cli, unavailable):
    try:
        from nervaluate import Evaluator
    except ImportError:
        unavailable("needs nervaluate")

    def objects(row, side):  # its ends are inclusive, and it matches in the order given
        in_turn = sorted(row[side], key=lambda span: span not in row["gold"] or span not in row["pred"])
        return [{"start": start, "end": end - 1, "label": name} for start, end, name in in_turn]

    gold, pred = ([objects(row, side) for row in ROWS] for side in ("gold", "pred"))
    theirs = Evaluator(gold, pred, tags=["A", "B"], loader="dict").evaluate()["overall"]["strict"]
    write_lines("n.jsonl", ({"gold": one, "pred": other} for one, other in zip(gold, pred, strict=True)))
    found = cli("chunk-eval n.jsonl --offsets tokens-inclusive --json").json
    assert counts(found) == [theirs.possible, theirs.actual, theirs.correct]
