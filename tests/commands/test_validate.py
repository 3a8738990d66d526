import csv
import json
from pathlib import Path

import pytest

import seqeval_cli

MESSY = "# id = 1\nAnn B-PER\nLee I-PER\nin X\nNew I-LOC\nYork I-LOC\n\n\nBo S-PER\n"


def test_problems_have_their_lines_although_positions_are_ignored(cli):
    Path("a.conll").write_text(MESSY)
    run = cli("validate a.conll --scheme bio --ignore-tag X --json -o p.csv")
    expected = [
        {"sequence": 0, "start": 2, "end": 4, "type": "LOC", "text": "New York", "line": 5},
        {"sequence": 1, "start": 0, "end": 1, "type": "PER", "text": "Bo", "line": 9},
    ]
    assert (run.status, run.json["problems"], run.json["schemes"]) == (1, expected, [])
    assert (run.json["tokens"], run.json["types"]) == (5, {"LOC": 1, "PER": 2})
    with open("p.csv") as file:
        assert list(csv.DictReader(file)) == [{key: str(value) for key, value in row.items()} for row in expected]


@pytest.mark.parametrize(
    ("tags", "schemes"),
    [
        ("O O", ["IOB2", "IOB1", "IOE2", "IOE1", "IOBES", "BILOU", "BMES", "IO"]),
        ("I-X O I-X I-Y", ["IOB1", "IOE1", "IO"]),
        ("s-X b-X e-X", ["IOBES", "BMES"]),
        ("B-X|B-Y I-X O|B-Y", ["IOB2"]),
        ("B-X|I-Y I-X", []),
    ],
)
def test_the_schemes_that_fit(tags, schemes):
    result = seqeval_cli.validate([tags.split()])
    assert (result.schemes, result.valid) == (schemes, bool(schemes))


def test_shards_number_their_sequences_as_one_file_and_name_their_files(cli):
    Path("in").mkdir()
    for number in range(3):
        Path(f"in/{number}.conll").write_text("a O\n\nb I-X\n\n" * 60)
    for options in ("", "-o p.jsonl", "-o out/", "-o out/ --resume"):
        found = cli(f"validate in --scheme IOB2 --json {options}").json
        places = [(one["sequence"], one["file"], one["line"]) for one in found["problems"]]
        assert places == [(2 * at + 1, f"in/{at // 60}.conll", 4 * (at % 60) + 3) for at in range(100)]
        assert (found["ill_formed"], found["schemes"]) == (180, ["IOB1", "IOE1", "IO"])
    assert len(Path("p.jsonl").read_text().splitlines()) == 180


def test_several_sources_share_one_table_of_problems(cli):
    Path("a.conll").write_text("a I-X\n")
    Path("b.jsonl").write_text('{"gold": ["O", "I-Y"]}\n')
    assert cli("validate b.jsonl a.conll --scheme IOB2 -o p.jsonl").status == 1
    rows = [json.loads(line) for line in Path("p.jsonl").read_text().splitlines()]
    assert [(row["source"], row["text"], row["line"]) for row in rows] == [("b.jsonl", None, None), ("a.conll", "a", 1)]
    assert "--scheme" in cli("validate a.conll -o p.csv").error


def test_spans_have_overlaps_and_no_schemes():
    spans = [[(0, 9, "A"), (1, 2, "B"), (1, 2, "B"), (5, 6, "B"), (9, 10, "B")], [(0, 1, "A")]]
    assert seqeval_cli.validate(spans).to_dict() == {
        "sequences": 2,
        "tokens": None,
        "chunks": 5,
        "types": {"A": 2, "B": 3},
        "overlapping": 3,
    }


def test_the_table_has_lengths_and_the_commonest_strings():
    tokens = [["Ann", "Bo", "Bo", "de", "la", "Cruz", "Vega"]]
    result = seqeval_cli.validate([["B-P", "B-P", "B-P", "B-P", "I-P", "I-P", "I-P"]], tokens=tokens)
    assert "P 4 3 0 0 1 Bo (2), Ann (1), de la Cruz Vega (1)" in " ".join(str(result).split())


def test_among_very_many_strings_a_rare_type_keeps_its_own_and_doubtful_counts_are_said_to_be(cli):
    Path("in").mkdir()
    for name in "ab":
        Path(f"in/{name}.conll").write_text("".join(f"w{number} B-P\n" for number in [*range(2_500), 7]) + "x B-Q\n")
    shown = cli("validate in/a.conll").stdout
    assert "w7 (2)" in shown and "x (1)" in shown and "too low" not in shown
    shown = " ".join(cli("validate in").stdout.split())
    assert "w7 (4)" in shown and "x (2)" in shown and "may be too low" in shown


@pytest.mark.parametrize("format", ["json", "table"])
def test_the_verdict_does_not_depend_on_the_format(cli, format):
    Path("a.jsonl").write_text('{"text": "Ann x", "tokens": ["an", "x"], "spans": [[0, 3, "X"]]}')
    run = cli(f"validate a.jsonl --format {format}")
    assert run.status == 0 and "not in the text" in run.stderr
