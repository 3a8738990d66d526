"""Files of spans that can be scored, but probably not as their writer meant."""

from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from span_oracles import write_lines

TEXT = "Yesterday Anna Berg flew from Oslo to the northern city of Tromso with several colleagues"
IN_CHARS = [(10, 19, "PER"), (30, 34, "LOC"), (59, 65, "LOC")]
IN_TOKENS = [(1, 3, "PER"), (5, 6, "LOC"), (11, 12, "LOC")]
OBJECTS = [{"start": start, "end": end, "label": label} for start, end, label in IN_CHARS]


def rows(ids="abcd", **columns):
    return [{"id": one, "text": TEXT, "entities": IN_CHARS} | columns for one in ids]


def moved(start, end):
    return [(first + start, stop + end, label) for first, stop, label in IN_CHARS]


def warned(run):
    assert run.status == 0, run.stderr
    return " ".join(run.stderr.split())


@pytest.fixture(autouse=True)
def gold_file(cli):
    write_lines("gold.jsonl", rows())


@pytest.mark.parametrize("tokens", [{}, {"tokens": TEXT.split()}])
@pytest.mark.parametrize(
    "spans, words",
    [
        (moved(0, -1), "12 of 12 spans stop one letter before their word does. In sequence 0: The span from 10 to 18"),
        (moved(0, -1), "Are the ends inclusive?"),
        (moved(1, 1), "Do the offsets count from 1?"),
        (moved(1, 0), "Do the offsets count from 1?"),
        (IN_TOKENS, "Then give --pred-offsets tokens"),
    ],
)
def test_a_habit_of_cutting_words_is_named_and_snap_is_not_offered(cli, spans, words, tokens):
    write_lines("pred.jsonl", rows(entities=spans, **tokens))
    said = cli("chunk-eval gold.jsonl pred.jsonl").error
    assert words in said and "--snap" not in said and said.endswith("give --accept offsets.")
    assert warned(cli("chunk-eval gold.jsonl pred.jsonl --accept offsets")) == ""


def test_a_few_cut_words_are_no_habit(cli):
    write_lines("pred.jsonl", rows(entities=[*IN_CHARS[:2], (59, 64, "LOC")]))
    assert warned(cli("chunk-eval gold.jsonl pred.jsonl")) == ""


def test_the_edge_of_a_text_cuts_no_word_with_its_neighbour(cli):
    write_lines("one.jsonl", [{"text": "A", "entities": [(0, 1, "X")]}, {"text": "", "entities": []}] * 9)
    assert warned(cli("chunk-eval one.jsonl one.jsonl")) == ""


def test_the_hints_for_offsets_in_tokens_lead_to_the_right_score(cli):
    write_lines("pred.jsonl", rows(entities=IN_TOKENS))
    error = cli("chunk-eval gold.jsonl pred.jsonl --pred-offsets tokens").error
    assert "Add a column of tokens." in error and "--offsets" not in error
    write_lines("pred.jsonl", rows(entities=IN_TOKENS, tokens=TEXT.split()))
    assert cli("chunk-eval gold.jsonl pred.jsonl --pred-offsets tokens --json").json["f1"] == 1


def test_an_empty_span_of_characters_is_told_of_inclusive_ends(cli):
    write_lines("pred.jsonl", rows(entities=[(10, 10, "PER")]))
    assert "In characters, an end is one past the last." in cli("chunk-eval gold.jsonl pred.jsonl").error


@pytest.mark.parametrize("output", [IN_CHARS[:1], OBJECTS[:1], [{"text": "Oslo", "type": "LOC"}], {"LOC": ["Oslo"]}])
def test_output_added_to_the_rows_of_gold_is_pointed_out(cli, output):
    write_lines("pred.jsonl", rows(extracted=output))
    assert "as pred.jsonl:extracted or" in cli("chunk-eval gold.jsonl pred.jsonl --match text").error
    run = cli("chunk-eval gold.jsonl pred.jsonl:extracted --match text --json")
    assert (run.json["f1"], run.stderr) == (0.5, "")
    assert warned(cli("chunk-eval gold.jsonl pred.jsonl:entities")) == ""


def test_other_lists_of_objects_are_no_rivals(cli):
    others = {"sents": [{"start": 0, "end": 9}], "relations": [{"head": 0, "child": 1, "label": "AT"}]}
    write_lines("pred.jsonl", rows(groups={"sc": OBJECTS}, nothing=None, **others))
    assert warned(cli("chunk-eval gold.jsonl pred.jsonl")) == ""


@pytest.mark.parametrize("gold", ["gold.jsonl", "tags.parquet"])
def test_rows_with_their_ids_in_another_order_are_pointed_out(cli, gold):
    pq.write_table(pa.Table.from_pylist([{"id": x, "tokens": [x], "gold": ["B-X"]} for x in "abcd"]), "tags.parquet")
    write_lines("pred.jsonl", [{"id": one, "entities": {"X": [one]}} for one in "abdc"])
    said = cli(f"chunk-eval {gold} pred.jsonl --match text").error
    assert f"{gold}, sequence 2 has the id 'c', and pred.jsonl, sequence 2 has 'd'. To pair them by id" in said
    assert "order" not in warned(cli(f"chunk-eval {gold} pred.jsonl --match text --id id --join"))


@pytest.mark.parametrize(
    "ids", [[0, 1, 2, 3], ["a", None, "c", "d"], [[1], [2], [], [3]], [1, "b", 2.5, {}], [{"n": 1}] * 4, [None] * 4]
)
def test_ids_that_say_nothing_of_the_order_are_passed_over(cli, ids):
    write_lines("pred.jsonl", rows(ids))
    run = cli("chunk-eval gold.jsonl pred.jsonl --json")
    assert (run.json["f1"], run.stderr) == (1, "")


def test_a_text_with_other_white_space_is_not_blamed_on_the_order(cli):
    write_lines("pred.jsonl", rows(text=TEXT.replace(" with", "\n with")))
    said = cli("chunk-eval gold.jsonl pred.jsonl").error
    assert "Only the amount of white space differs" in said and "order" not in said


@pytest.mark.parametrize("column", ["pred", "entities"])
def test_a_reply_that_was_never_parsed_is_refused(cli, column):
    write_lines("pred.jsonl", [{column: '```json\n{"LOC": ["Oslo"]}\n```'}] * 4)
    assert "give --parse" in cli("chunk-eval gold.jsonl pred.jsonl --match text").error


def test_ids_that_change_their_kind_far_down_stop_nothing(cli):
    write_lines("long.jsonl", rows([*range(3000), "last", [1]]))
    write_lines("other.jsonl", rows([*map(str, range(3000)), 1, 2], entities=OBJECTS))
    run = cli("chunk-eval long.jsonl other.jsonl --json")
    assert (run.json["correct"], run.stderr) == (3 * 3002, "")


def test_a_row_for_each_span_with_tabs_is_told_its_extension(cli):
    for name in ("spans.tsv", "spans.csv"):
        Path(name).write_text("sequence\tstart\tend\tlabel\n0\t10\t19\tPER\n1\t30\t34\tLOC\n")
    assert "End its name in .csv." in cli("chunk-eval gold.jsonl spans.tsv").error
    assert cli("chunk-eval gold.jsonl spans.csv --json").json["correct"] == 2


def test_tokens_with_their_offsets_are_still_conll(cli):
    Path("t.tsv").write_text("token\tstart\tend\tlabel\nOslo\t0\t4\tB-LOC\nis\t5\t7\tO\n")
    assert cli("chunk-eval t.tsv t.tsv --json").json["correct"] == 1


def test_the_column_of_tags_is_named_where_the_last_holds_none(cli):
    Path("t.iob2").write_text("1\tOslo\tB-LOC\t-\tann\n2\tis\tO\t-\t-\n")
    assert "but column 3 holds chunk tags" in cli("chunk-eval t.iob2 t.iob2").error


def test_ids_that_are_bytes_are_passed_over(cli):
    pq.write_table(pa.Table.from_pylist(rows([b"\xff"] * 4, entities=OBJECTS)), "pred.parquet")
    assert warned(cli("chunk-eval gold.jsonl pred.parquet")) == ""
