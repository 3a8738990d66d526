"""chunk-eval in the terminal, as Markdown and in conlleval's layout."""

import json
import re
from pathlib import Path

import pytest

WORSE = "chunk-eval test.conll:2 baseline.conll --baseline test.conll:3"
SCORED = "chunk-eval gold.jsonl pipeline.jsonl"


def table_under(text, title):
    """The cells of each row, from the terminal, Markdown or the page."""
    rest = text[re.search(rf"(^|>|### ){title}(\n|<)", text, re.M).start() :]
    if text.startswith("<!doctype"):
        rows = re.findall(r"<tr.*?</tr>", rest[: rest.index("</table>")], re.S)
        return [re.sub(r"<[^>]*>", " ", row).split() for row in rows]
    rows = re.search(r"(?:.+\n)+", rest.partition("\n")[2])[0].splitlines()
    return [row.replace("|", " ").split() for row in rows]


@pytest.fixture
def shown(cli):
    """A result's JSON, and then its table, its Markdown and its page."""

    def run(line):
        table = cli(f"{line} -o r.json --report p.html").stdout
        markdown = cli(f"{line} --format markdown").stdout
        return json.loads(Path("r.json").read_text()), table, markdown, Path("p.html").read_text("utf-8")

    return run


def percent(fraction):
    return f"{100 * fraction:.2f}"


def test_the_markdown_gives_the_verdict_then_the_change_then_what_broke(cli):
    text = cli(f"{WORSE} --min f1=0.99 --min recall=0.1 --errors e.csv --format markdown").stdout
    shown, _, folded = text.partition("<details>")
    titles = re.findall(r"^### (.*)", text, re.M)
    assert titles[0].startswith("1 of 2 gates failed. F1 ")
    assert titles[1:] == ["Against the baseline", "What broke, and what was fixed"]
    assert "FAILED" in shown and "passed" not in shown and "passed" in folded
    assert "| micro | LOC | MISC | ORG | PER |" in shown
    assert text.count("<details>") == text.count("\n\n</details>") == 4


def test_long_type_names_head_the_columns_of_the_markdown(cli):
    names = [f"a-long-name-{at}" for at in range(4)]
    Path("a.conll").write_text("".join(f"a B-{name} O\n" for name in names))
    text = cli("chunk-eval a.conll:2 a.conll:2 a.conll:3 --errors e.csv --format markdown").stdout
    assert text.count(" | ".join(names)) == 3


def test_changes_and_each_group_s_baseline_show_everywhere(shown):
    result, *texts = shown("chunk-eval test.parquet test.conll --baseline baseline.conll --by domain")
    for text in texts:
        rows = {row[0]: row for row in table_under(text, "By group")}
        for name, group in result["groups"].items():
            assert rows[name][-2:] == [percent(group["baseline"]["f1"]), f"{100 * group['baseline']['delta']:+.2f}"]
        words = " ".join(re.sub(r"<[^>]*>|\|", " ", text).split())
        for key, count in result["baseline"]["changes"].items():
            assert f"{key} {count}".replace("_", " ") in words or f"{count} {key}".replace("_", " ") in words


def test_slices_top_errors_and_calibration_show_everywhere(shown):
    result, *texts = shown(f"{SCORED} --by-length --train gold.jsonl --top-errors 3 --calibration")
    for text in texts:
        for key, title in (("length", "By length"), ("train", "Seen in training")):
            rows = {row[0]: row for row in table_under(text, title)}
            for name, scores in result["slices"][key].items():
                assert {str(scores["gold"]), percent(scores["f1"]) if scores["pred"] else "-"} <= set(rows[name])
        commonest = " ".join(cell for row in table_under(text, "Commonest mistakes") for cell in row)
        assert all(one["text"] in commonest.replace("\\", "") for one in result["top_errors"])
        last = result["calibration"]["bins"][-1]
        assert ["90–100", str(last["count"]), percent(last["score"]), percent(last["precision"])] in table_under(
            text, "Calibration"
        )
        assert f"{percent(result['calibration']['ece'])} points (ECE)" in text


def test_missing_rows_and_absent_strings_are_said_and_no_accuracy_is_made_up(cli, shown):
    gold = [{"id": at, "text": "Ann sat", "spans": [[0, 3, "PER"]]} for at in range(3)]
    Path("g.jsonl").write_text("".join(json.dumps(row) + "\n" for row in gold))
    Path("p.jsonl").write_text(json.dumps({"id": 1, "entities": {"PER": ["Ann", "Bob"]}}))
    line = "chunk-eval g.jsonl p.jsonl --id id --join --allow-missing --match text"
    for text in shown(line)[1:]:
        assert "without a prediction: 2." in text and "nowhere in their sequence: 1." in text
        assert "3 sequences" in text and not re.search(r"None|tags right|Tag accuracy", text.partition("<script")[0])
    run = cli(f"{line} --format conlleval")
    assert run.stdout.startswith(
        "processed - tokens with 3 phrases; found: 2 phrases; correct: 1.\naccuracy:      -%; "
    )
    assert "missing, absent" in run.stderr
    assert "accuracy" not in cli(f"{line.replace('p.jsonl', 'p.jsonl p.jsonl')} --summary").stdout


def test_a_group_without_chunks_has_no_score(shown):
    rows = [{"gold": [tag], "pred": ["O"], "kind": kind} for tag, kind in (("O", "empty"), ("B-X", "failed"))]
    Path("a.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    for text in shown("chunk-eval a.jsonl --by kind")[1:]:
        rows = {row[0]: row for row in table_under(text, "By group")}
        assert rows["empty"].count("-") == rows["failed"].count("0.00") == 3


def test_a_type_without_chunks_has_no_change(cli):
    assert ["NONE", "-", "-", "-"] in table_under(cli(f"{WORSE} --types PER,NONE").stdout, "Against the baseline")


@pytest.mark.parametrize(("sequences", "colour"), [(2, ""), (40, "good")])
def test_only_a_significant_change_has_a_colour(cli, sequences, colour):
    Path("a.conll").write_text("a B-X B-X O\n\n" * sequences + "a B-X B-X B-X\n\n" * 40)
    cli("chunk-eval a.conll:2 a.conll:3 --baseline a.conll:4 --report p.html")
    f1, precision, recall = re.findall(r'class="change (\w*)">\+', Path("p.html").read_text("utf-8"))
    assert (f1, precision, recall) == (colour, "", colour)


def test_with_a_page_the_markdown_names_what_broke(cli):
    text = cli(f"{WORSE} --changes c.jsonl --report p.html --format markdown").stdout
    rows = [row for row in map(json.loads, Path("c.jsonl").read_text().splitlines()) if row["change"] == "broken"]
    assert rows and all(f"| {row['sequence']} | {row['text']} | {row['type']} |" in text for row in rows)


def test_of_very_many_groups_the_worst_are_shown(cli):
    rows = ({"gold": ["B-X"], "pred": ["B-X" if at < 590 else "O"], "kind": f"g{at}"} for at in range(600))
    Path("a.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    text = cli("chunk-eval a.jsonl --by kind --min groups.*.f1=0.5 --format markdown").stdout
    gates = re.findall(r"^\| groups.*(passed|FAILED)", text.partition("All gates")[2], re.M)
    assert gates == ["FAILED"] * 10 + ["passed"] * 90 and "10 of 600 gates failed" in text
    names = re.findall(r"^\| (g\d+) ", text, re.M)
    assert len(names) == 500 and names[:10] == [f"g{at}" for at in range(590, 600)] and "of 600 groups" in text
