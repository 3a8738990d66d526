"""Replies and marked-up text through chunk-eval, validate and convert."""

import csv
import json
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from seqeval_cli import chunk_eval, convert, validate

TEXT, GOLD = "Zoë flew to New York.", [[0, 3, "PER"], [12, 20, "LOC"]]
REPLIES = ['[["Zoë", "PER"]]', "```json\n{'LOC': ['New York', 'Lima']}\n```", None, '[["Zoë", "PER"], ["N', "[]"]
MARKED = "<PER>Zoë</PER> flew to <LOC>New York</LOC>."


def write(name, **columns):
    path, rows = Path(name), [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    path.parent.mkdir(exist_ok=True)
    if path.suffix == ".parquet":
        pq.write_table(pa.table(columns), path)
    elif path.suffix == ".csv":
        with path.open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([list(columns), *(row.values() for row in rows)])
    else:
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))


def write_gold(count):
    write("g.jsonl", id=range(count), text=[TEXT] * count, spans=[GOLD] * count)


def counts(result):
    return result["gold"], result["pred"], result["correct"], result["absent"], dict(result["replies"])


EXPECTED = 10, 3, 2, 1, {"unparsed": 2, "rewritten": 0}


@pytest.mark.parametrize("name", ["p.jsonl", "p.parquet", "p.csv"])
@pytest.mark.parametrize("column", ["reply", "Output", "pred"])
def test_a_failed_reply_predicts_nothing_and_is_counted(cli, name, column):
    write_gold(5)
    write(name, **{"id": range(5), column: REPLIES})
    run = cli(f"chunk-eval g.jsonl {name} --parse json --match text --max replies.unparsed=1 --json")
    assert (run.status, run.stderr.count("warning"), counts(run.json)) == (1, 0, EXPECTED)


def test_half_a_surrogate_pair_spoils_no_reply(cli):
    write_gold(2)
    write("p.jsonl", reply=['[["Zoë", "PER"]] \ud83d', '[["\\ud83d", "PER"]]'])
    result = cli("chunk-eval g.jsonl p.jsonl --parse json --match text --json").json
    assert counts(result) == (4, 2, 1, 1, {"unparsed": 0, "rewritten": 0})


def test_python_takes_a_list_of_replies():
    assert counts(chunk_eval([GOLD] * 5, REPLIES, text=[TEXT] * 5, parse="json", locate="once")) == EXPECTED
    with pytest.raises(ValueError, match="parse="):
        chunk_eval([GOLD] * 5, REPLIES, text=[TEXT] * 5, match="text")


def test_a_flat_list_of_tags_is_not_taken_for_replies():
    with pytest.warns(UserWarning, match="one sequence"):
        assert validate(["B-work of art", "O"], tokens=[["Emma", "."]]).types == {"work of art": 1}
    with pytest.raises(ValueError, match="parse="):
        chunk_eval([["B-PER", "O"]], ["<PER>Zoë</PER> left"], tokens=[["Zoë", "left"]])


def test_shards_and_rows_in_another_order_give_the_same(cli):
    write_gold(6)
    for number, reply in enumerate(REPLIES):
        write(f"p/{4 - number}.jsonl", id=[number], reply=[reply])
    line = "chunk-eval g.jsonl p/ --pred-parse json --locate all --id id --join --allow-missing --by id --json"
    result = cli(line).json
    assert (counts(result)[1:], result["missing"]) == (EXPECTED[1:], 1)
    assert [group["replies"]["unparsed"] for group in result["groups"].values()] == [0, 0, 1, 1, 0, 0]
    assert {"pred-parse:json", "locate:all"} <= set(result["signature"].split("|"))


def test_a_resumed_run_keeps_the_counts(cli):
    for number, reply in enumerate(REPLIES):
        write(f"p/{number}.jsonl", text=[TEXT], gold=[GOLD], reply=[reply])
    line = "chunk-eval p/ --parse json --locate once -o out/ --resume --json"
    assert counts(cli(line).json) == counts(cli(line).json) == EXPECTED


@pytest.mark.parametrize("column", ["response", "pred"])
def test_the_reply_is_read_and_not_gold_s_spans_beside_it(cli, column):
    write("p.jsonl", text=[TEXT] * 5, label=["news"] * 5, spans=[GOLD] * 5, **{column: REPLIES})
    assert counts(cli("chunk-eval p.jsonl --parse json --match text --json").json) == EXPECTED
    assert "--parse" in cli("chunk-eval p.jsonl --match text").error
    write_gold(5)
    assert "--parse" in cli("chunk-eval g.jsonl p.jsonl --match text").error


@pytest.mark.parametrize("source", ["p.jsonl", "p.csv", "p.jsonl:reply", "p.csv:reply"])
def test_replies_without_the_option_are_an_error_that_names_it(cli, source):
    write_gold(2)
    write(source.partition(":")[0], reply=[MARKED, "Sure! []"])
    assert "--parse" in cli(f"chunk-eval g.jsonl {source} --match text").error


@pytest.mark.parametrize(("form", "found"), [("(?P<text>", "does not compile"), ("yaml", "no group called text")])
def test_a_bad_form_is_refused_before_any_reading(cli, form, found):
    Path("broken.jsonl").write_text("{")
    assert found in cli(f"chunk-eval broken.jsonl broken.jsonl --parse '{form}'").error


@pytest.mark.parametrize(
    ("form", "replies", "stops"),
    [
        ("json", ["no"] * 6 + ["[]"] * 4, True),
        ("json", ["no"] * 5 + ["[]"] * 5, False),
        ("json", ["no"] * 9, False),
        ("brackets", [MARKED] * 6 + [TEXT] * 4, True),
        ("brackets", [MARKED] * 9 + ["[PER : Zoë]"], False),
        ("brackets", [TEXT] * 10, False),
    ],
)
def test_it_is_a_doubt_if_most_replies_are_in_another_form(cli, form, replies, stops):
    write_gold(len(replies))
    write("p.jsonl", reply=replies)
    for sides in ("p.jsonl", "g.jsonl:spans --baseline p.jsonl"):
        run = cli(line := f"chunk-eval g.jsonl {sides} --parse {form} --match text")
        assert "--accept replies" in run.error if stops else run.status == 0
        assert cli(f"{line} --accept replies").status == 0


@pytest.mark.parametrize(
    ("reply", "places", "rewritten"),
    [
        (MARKED, [(0, 3), (12, 20)], 0),
        ("\n<PER>Zo ë</PER>flew to<LOC> NewYork</LOC> .", [(0, 3), (12, 20)], 0),
        (f"Sure! {MARKED} Anything else?", [(0, 3), (12, 20)], 1),
        (f"In '{TEXT}' I mark {MARKED}", [(0, 3), (12, 20)], 1),
        (f"{MARKED} That was '{TEXT}'", [(0, 3), (12, 20)], 1),
        ("<PER>Zoe</PER> went to <LOC>New York</LOC>", [None, (12, 20)], 1),
        ("<PER>Zoë</PER> flew to <LOC>new york</LOC>.", [(0, 3), None], 1),
        ("Zoë flew to New <LOC>Yo</LOC>rk", [(16, 18)], 1),
        ("Zoë flew to <LOC>New York City</LOC>.", [None], 1),
    ],
)
@pytest.mark.filterwarnings("ignore")
def test_a_marked_chunk_gets_a_place_where_its_own_string_stands(reply, places, rewritten):
    result = chunk_eval([[]], [reply], text=[TEXT], parse="xml", errors=True)
    found = [None if row["start"] is None else (row["start"], row["end"]) for row in result.mistakes]
    assert (sorted(found, key=str), result.replies.rewritten) == (sorted(places, key=str), rewritten)


def test_the_text_is_the_tokens_or_else_gold_less_its_marks(cli):
    tokens, tags = [["Zoë", "flew", "to", "New", "York", "."]], [["B-PER", "O", "O", "B-LOC", "I-LOC", "O"]]
    assert chunk_eval(tags, [MARKED], tokens=tokens, parse="xml").f1 == 1
    Path("g.txt").write_text("[Zoë](PER) left\n\nto [Oslo](LOC)\r\n", "utf-8")
    Path("p.txt").write_text("<PER>Zoë</PER>  left\n\nSo, <LOC>to Oslo</LOC>", "utf-8")
    result = cli("chunk-eval g.txt:lines p.txt:lines --parse brackets --pred-parse xml --json").json
    assert (result["sequences"], *counts(result)) == (3, 2, 2, 1, 0, {"unparsed": 0, "rewritten": 1})
    write("g.jsonl", text=[MARKED])
    assert cli("validate g.jsonl:text --parse xml --json").json["types"] == {"LOC": 1, "PER": 1}


def test_without_a_text_only_the_strings_can_be_compared():
    assert chunk_eval([{"PER": ["Zoë"]}], [MARKED], parse="xml", match="text").correct == 1
    with pytest.raises(ValueError, match="no text"):
        chunk_eval([GOLD], [MARKED], parse="xml")


def test_a_gold_chunk_needs_a_place_unless_strings_are_compared():
    sides, keywords = [["<PER>Bo</PER> flew"]] * 2, {"text": [TEXT], "parse": "xml"}
    assert chunk_eval(*sides, match="text", **keywords).f1 == 1
    for call in (lambda: chunk_eval(*sides, **keywords), lambda: validate(sides[0], **keywords)):
        with pytest.raises(ValueError, match="'Bo' has no place"):
            call()


def test_offsets_that_no_text_could_have_are_a_wrong_answer():
    replies = ['[[0, 3, "PER"], [12, 99, "LOC"], [5, 5, "LOC"]]', '[["Zoë", "PER"]]']
    result = chunk_eval([GOLD] * 2, replies, text=[TEXT] * 2, parse="json")
    assert (result.pred, result.correct) == (4, 1)


def test_errors_show_an_unparsed_reply_and_keep_their_counts():
    result = chunk_eval([GOLD] * 5, REPLIES, text=[TEXT] * 5, parse="json", match="text", errors=True)
    assert [
        (row["sequence"], row["context"], row["cause"]) for row in result.mistakes if row["kind"] == "unparsed"
    ] == [
        (2, None, "is null"),
        (3, REPLIES[3], "has a bracket that never closes"),
    ]
    assert result.errors == {"type": 0, "boundary": 0, "both": 0, "missed": 8, "spurious": 1}


def test_convert_makes_training_data_and_counts_what_it_leaves_out(cli):
    write("p.jsonl", tokens=[["Zoë", "in", "New", "York"]] * 3, reply=REPLIES[:3])
    run = cli("convert p.jsonl:reply --parse json --locate all --to IOB2 -o out.jsonl --json")
    assert (run.json["chunks"], run.json["absent"], run.json["replies"]["unparsed"]) == (2, 1, 1)
    assert "unparsed" in run.stderr
    tags = [" ".join(json.loads(line)["gold"]) for line in Path("out.jsonl").read_text("utf-8").splitlines()]
    assert tags == ["B-PER O O O", "O O B-LOC I-LOC", "O O O O"]
    result = convert([MARKED], "spans", parse="xml")
    assert (result.text, [[span["start"], span["end"], span["type"]] for span in result.spans[0]]) == ([TEXT], GOLD)


def test_the_sample_s_replies(cli):
    result = cli("chunk-eval gold.jsonl llm.jsonl --id id --join --parse json --locate once --rename PERSON=PER --json")
    assert (result.json["replies"]["unparsed"], result.json["absent"]) == (2, 3)


@pytest.mark.parametrize("form, reply", [("xml", MARKED), ("brackets", "[PER : Zoë] flew to [New York](LOC).")])
def test_spans_in_csv_are_not_taken_for_marked_up_text(cli, form, reply):
    write("objects.csv", id=[0], text=[TEXT], spans=[json.dumps([{"start": 0, "end": 3, "label": "PER"}])])
    write("rows.csv", id=[0], start=[0], end=[3], label=["PER"])
    write("p.jsonl", id=[0], text=[TEXT], reply=[reply])
    for gold in ("objects.csv", "rows.csv"):
        result = cli(f"chunk-eval {gold} p.jsonl --parse {form} --id id --json").json
        assert counts(result)[:3] == (1, 2, 1)


def test_lines_of_tags_that_are_parsed_as_gold_are_a_doubt(cli):
    Path("g.txt").write_text("B-PER O\n" * 10)
    write("p.jsonl", tokens=[["Zoë", "flew"]] * 10, reply=["<PER>Zoë</PER> flew"] * 10)
    error = cli("chunk-eval g.txt:lines p.jsonl --parse xml").error
    assert "g.txt" in error and error.endswith("--accept replies.")
    assert cli("chunk-eval g.txt:lines p.jsonl --pred-parse xml --json").json["correct"] == 10


@pytest.mark.parametrize("other", ['[["Zoë", "PER", 0.9]]', '[{"step": 1}]', '[{"PER": ["Zoë"]}]'])
def test_a_list_in_no_form_of_spans_is_not_the_answer(cli, other):
    write_gold(2)
    write("p.jsonl", reply=[other, f'{other} so [["New York", "LOC"]]'])
    result = cli("chunk-eval g.jsonl p.jsonl --parse json --match text --json").json
    assert counts(result) == (4, 1, 1, 0, {"unparsed": 1, "rewritten": 0})


@pytest.mark.parametrize("rename", ["PERSON=PER", "PER=PERSON"])
def test_swapped_pairs_are_a_doubt_under_a_type_s_other_name(cli, rename):
    write_gold(1)
    write("p.jsonl", pred=[[["PERSON", "Zoë"]]])
    line = f"chunk-eval g.jsonl p.jsonl --match text --rename {rename}"
    assert cli(line).error.endswith("--accept replies.")
    assert cli(f"{line} --type-first --json").json["correct"] == 1


def test_a_fault_in_the_usual_column_points_to_the_one_to_parse(cli):
    write("g.jsonl", entities=[[{"span": [0], "type": "PER"}]], annotated=[MARKED])
    write("p.jsonl", reply=[MARKED])
    assert "g.jsonl:NAME" in cli("chunk-eval g.jsonl p.jsonl --parse xml").error
    assert cli("chunk-eval g.jsonl:annotated p.jsonl --parse xml --json").json["correct"] == 2
