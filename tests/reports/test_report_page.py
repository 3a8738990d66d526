"""What the page holds. test_browser.py uses it as a reader does."""

import csv
import html
import json
import random
import re
from collections import Counter
from pathlib import Path

import pytest
from chunk_oracles import read_chunks

from seqeval_cli.chunks.mistakes import KINDS, examples

SCRIPT = "</script><!--<script>window.attacked=1</script>"
TAGS = ["O", "O", "O", "B-A", "I-A", "B-B", "I-B"]


def data_in(path):
    """The examples of each run, in the page's order."""
    return list(map(json.loads, re.findall(r'"application/json">(.*?)</script>', Path(path).read_text("utf-8"), re.S)))


def listed(path, system=0):
    """Each example as (sequence, start, end, kind, change, its text)."""
    data = data_in(path)[system]
    rows, passages = data["examples"], data["passages"]
    for sequence, start, end, label, at in zip(
        *(rows[key] for key in ("sequence", "start", "end", "label", "passage")), strict=True
    ):
        kind, _, _, _, change, *_ = data["labels"][label]
        text, first = passages["text"][at], passages["start"][at]
        units, gap = (text, "") if data["unit"] == "chars" else ((text or "").split(" "), " ")
        yield sequence, start, end, kind, change, gap.join(units[start - first : end - first])


def rows_of(path):
    with open(path, encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


@pytest.fixture
def noisy(cli):
    """Random tags, short and long sequences, as one file and as shards."""
    rng = random.Random(1)
    rows = []
    for number in range(90):
        length = rng.choice([0, 3, 9, 20, 150])
        sides = {side: rng.choices(TAGS, k=length) for side in ("gold", "pred", "old")}
        rows.append({"tokens": [f"w{number}é{at}" for at in range(length)], "domain": "xy"[number // 50], **sides})
    Path("shards").mkdir()
    parts = {"all": rows} | {f"shards/{first:02}": rows[first : first + 15] for first in range(0, 90, 15)}
    for name, part in parts.items():
        Path(f"{name}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in part))
    return rows


@pytest.mark.parametrize("match", ["exact", "untyped"])
def test_the_page_lists_the_rows_of_errors_and_every_change(cli, noisy, match):
    assert (
        cli(f"chunk-eval all.jsonl --baseline all.jsonl:old --match {match} --errors e.csv --report p.html").status == 0
    )
    found = list(listed("p.html"))
    wanted = [
        (int(row["sequence"]), int(row["start"]), int(row["end"]), row["kind"], row["text"]) for row in rows_of("e.csv")
    ]
    assert sorted((*one[:4], one[5]) for one in found if one[3] in KINDS) == sorted(wanted)

    gold, pred, old = (
        {(number, *chunk) for number, row in enumerate(noisy) for chunk in read_chunks(row[side])}
        for side in ("gold", "pred", "old")
    )
    changes = {
        "fixed": gold & pred - old,
        "broken": gold & old - pred,
        "new_false": pred - gold - old,
        "gone_false": old - gold - pred,
    }
    for change, chunks in changes.items():
        assert chunks and sorted(one[:3] for one in found if one[4] == change) == sorted(one[:3] for one in chunks)


def test_spans_in_a_long_text_are_listed_with_their_characters(cli):
    rng, text = random.Random(2), "".join(f"é😀{at}" for at in range(600))

    def spans():
        return [[start, start + rng.randint(1, 40), rng.choice("AB")] for start in rng.sample(range(2500), 80)]

    Path("a.jsonl").write_text(json.dumps({"text": text, "gold": [[0, 2600, "A"], *spans()], "pred": spans()}))
    assert cli("chunk-eval a.jsonl --errors e.csv --report p.html").status == 0
    found = [one for one in listed("p.html") if one[3] in KINDS]
    assert [(str(one[1]), one[3]) for one in found] == [(row["start"], row["kind"]) for row in rows_of("e.csv")]
    assert all(shown == text[start:end][:420] for _, start, end, _, _, shown in found)
    [data] = data_in("p.html")
    assert data["marks"]["end"].count(2600) == len(data["passages"]["text"])  # the outermost is in every passage


def test_beyond_the_limit_totals_stay_true_and_the_choice_ignores_shards(cli, noisy, monkeypatch):
    monkeypatch.setattr(examples, "LIMIT", 60)
    errors = cli("chunk-eval all.jsonl --by domain --report p.html --json").json["errors"]
    [data] = data_in("p.html")
    totals = Counter()
    for kind, *_, total in data["labels"]:
        totals[kind] += total
    assert {kind: totals[kind] for kind in KINDS if kind != "link"} == errors
    assert sum(one[3] in KINDS for one in listed("p.html")) == 60 < sum(errors.values())
    assert len(set(data["examples"]["label"])) == len(data["labels"])

    for options in ("", "-o done/", "-o done/ --resume"):
        assert cli(f"chunk-eval shards --by domain --report q.html {options}").status == 0
        assert list(listed("q.html")) == list(listed("p.html")) and data_in("q.html")[0]["labels"] == data["labels"]


def test_the_passage_of_a_huge_chunk_stays_small(cli):
    Path("a.conll").write_text("a O O\n" * 500 + f"{'b' * 900} I-A O\n" * 500)
    assert cli("chunk-eval a.conll --report p.html").status == 0
    [data] = data_in("p.html")
    assert data["passages"]["text"] == [" ".join(["a"] * 14 + ["b" * 200 + "…"] * 46)]
    assert (data["marks"]["start"], data["marks"]["end"]) == ([500], [1000])


def test_the_page_stands_alone_and_keeps_text_as_text(cli):
    row = {
        "tokens": [SCRIPT, "b c"],
        "gold": [f"B-{SCRIPT}", "B-X"],
        "pred": ["O", "O"],
        "domain": SCRIPT,
        "id": SCRIPT,
    }
    Path("a.jsonl").write_text(json.dumps(row))
    assert cli("chunk-eval a.jsonl --by domain --id id --min types.*.f1=0.5 --report p.html").status == 1
    page = Path("p.html").read_text("utf-8")
    assert not re.search(r"https?:|\bsrc=|url\(|@import", page)
    assert page.count("<script") == page.count("</script") == 2 and "<!--" not in page and html.escape(SCRIPT) in page
    assert [one[5] for one in listed("p.html")] == [SCRIPT, "b\N{NO-BREAK SPACE}c"]


@pytest.mark.parametrize("tags", ["O O", "B-X B-X", "O B-X"])
def test_a_page_with_little_to_show(cli, tags):
    Path("a.conll").write_text(f"a {tags}\n")
    assert cli("chunk-eval a.conll:2 a.conll:3 a.conll:2 --baseline a.conll --report p.html").status == 0
    assert len(list(listed("p.html"))) == (tags == "O B-X")


def test_the_top_says_how_it_was_scored(cli):
    assert (
        cli("chunk-eval test.conll --match overlap --types PER,LOC --strict --scheme IOB2 --report p.html").status == 0
    )
    header = re.search(r"<header>.*</header>", Path("p.html").read_text("utf-8"), re.S)[0]
    assert "overlap match" in header and "--scheme IOB2 --strict --types LOC,PER" in header


def test_skipped_rows_keep_their_numbers_in_the_page(cli):
    rows = ({"gold": ["B-X"], "pred": ["O"], "answer": answer} for answer in ("accept", "reject", "accept"))
    Path("a.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    assert cli("chunk-eval a.jsonl --report p.html").status == 0
    assert [one[0] for one in listed("p.html")] == [0, 2]


def test_the_sets_of_a_release_share_the_limit_of_examples(cli, monkeypatch):
    monkeypatch.setattr(examples, "LIMIT", 1800)
    Path("a.conll").write_text("a B-X O\n\n" * 1000)
    sets = (f'[sets.set{at}]\ngold = "a.conll:2"\npred = "a.conll:3"\n' for at in range(3))
    Path("release.toml").write_text("".join(sets))
    assert cli("check release.toml --report p.html").status == 0
    assert [(len(run["examples"]["label"]), run["labels"][0][-1]) for run in data_in("p.html")] == [(600, 1000)] * 3
    assert not re.search(r"https?:|\bsrc=|url\(|@import", Path("p.html").read_text("utf-8"))


def test_unparsed_replies_are_shown_as_they_came_whatever_the_shards(cli):
    failed = {1: f"\n\tSorry,\n{SCRIPT}\u202e", 4: "[" + "x" * 5000 + "END"}
    rows = [{"text": "Ann", "gold": [[0, 3, "PER"]], "reply": failed.get(at, '[["Ann", "PER"]]')} for at in range(6)]
    Path("shards").mkdir()
    for first in (0, 3):
        Path(f"shards/{first}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows[first : first + 3]))
    for options in ("", "-o done/", "-o done/ --resume"):
        assert cli(f"chunk-eval shards --parse json --locate once --report p.html {options}").status == 0
        part = re.search(r'class="card unparsed".*?</section>', Path("p.html").read_text("utf-8"), re.S)[0]
        shown = list(map(html.unescape, re.findall(r"<pre[^>]*>\n([^<]*)</pre>", part)))
        assert shown == [failed[1].replace("\u202e", r"\u202e"), failed[4][:2000], failed[4][-2000:]]
        assert re.findall(r"sequence (\d)", part) == ["1", "4"] and "1,004 characters are left out" in part


def test_measures_are_on_the_page_only_when_asked_for(cli):
    names = ("Confusion of intents", "Whole sequences", "F0.5", "Coverage")
    cli("chunk-eval requests.jsonl --report p.html")
    assert not any(f">{name}<" in Path("p.html").read_text("utf-8") for name in names)
    options = "--intent intent --pred-intent guess --whole --beta 0.5 --coverage --by intent --by-length"
    result = cli(f"chunk-eval requests.jsonl {options} --report p.html --json").json
    page = Path("p.html").read_text("utf-8")
    assert all(f">{name}<" in page for name in names)
    for name, share in [("F0.5", result["fbeta"]), ("Whole sequences", result["whole"]["accuracy"])]:
        assert f"{name}<strong>{100 * share:.2f}<" in page
    rows = map(json.loads, Path("requests.jsonl").read_text("utf-8").splitlines())
    table = re.search(r"Confusion of intents.*?</table>", page, re.S)[0]
    cells = re.findall(r'title="gold (\S+), predicted (\S+)">(\d+)<', table)
    assert {cell[:2]: int(cell[2]) for cell in cells} == Counter((row["intent"], row["guess"]) for row in rows)


def test_a_release_page_shows_the_measures_of_several_runs(cli):
    Path("again.jsonl").write_text(Path("requests.jsonl").read_text("utf-8"), "utf-8")
    runs = ["requests.jsonl:pred", "again.jsonl:gold"]
    keys = (
        f'gold = "requests.jsonl"\npred = {runs}\nbaseline = {runs[::-1]}\nintent = "intent"\npred-intent = "guess"\n'
    )
    more = 'coverage = true\nwhole = true\nbeta = 2\nby = "intent"\nby-length = true\ntop-errors = 3\n'
    Path("release.toml").write_text(f"[sets.requests]\n{keys}{more}")
    [result] = cli("check release.toml --report p.html --json").json["sets"].values()
    page = Path("p.html").read_text("utf-8")
    assert f"Clean sequences<strong>{100 * result['coverage']['clean']:.2f}<" in page
    assert page.count("Confusion of intents") == 2 and "since one of the baseline's 2 runs" in page
