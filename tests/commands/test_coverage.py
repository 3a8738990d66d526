"""--coverage, against sets of characters."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import seqeval_cli

pytestmark = pytest.mark.filterwarnings("ignore")
ANY_INPUT = ["offsets", "types"]


@st.composite
def rows(draw):
    text = draw(st.text("aé北 \n\u3000", min_size=1, max_size=14))
    edges = st.lists(st.integers(0, len(text)), min_size=2, max_size=2, unique=True).map(sorted)
    spans = st.lists(st.tuples(edges, st.sampled_from("ABC")).map(lambda one: (*one[0], one[1])), max_size=5)
    return {"text": text, "gold": draw(spans), "pred": draw(spans), "site": draw(st.sampled_from("xy"))}


def by_loop(rows, types="ABC"):
    def share(part, whole):
        return len(part & whole) / len(whole) if whole else 0.0

    def characters(number, start, end):
        return frozenset((number, at) for at in range(start, end) if not rows[number]["text"][at].isspace())

    covered, chunks = set(), set()
    for number, row in enumerate(rows):
        covered.update(*(characters(number, start, end) for start, end, _ in row["pred"]))
        chunks |= {(number, name, characters(number, start, end)) for start, end, name in row["gold"] if name in types}
    leaks = [(number, name) for number, name, own in chunks if own - covered]
    by_type = {name: set().union(*(own for _, other, own in chunks if other == name)) for _, name, _ in chunks}
    gold = set().union(*by_type.values())
    return {
        "precision": share(gold, covered),
        "recall": share(covered, gold),
        "leaked": len(leaks),
        "clean": (len(rows) - len(dict(leaks))) / len(rows),
        "types": {
            name: {"recall": share(covered, own), "leaked": sum(other == name for _, other in leaks)}
            for name, own in by_type.items()
        },
    }


def evaluate(rows, **options):
    gold, pred, text = ([row[name] for row in rows] for name in ("gold", "pred", "text"))
    return seqeval_cli.chunk_eval(gold, pred, text=text, coverage=True, accept=ANY_INPUT, **options)


@pytest.mark.slow
@given(st.lists(rows(), min_size=1, max_size=4), st.sampled_from(["ABC", "A", "BC"]))
def test_coverage_is_that_of_sets_of_characters(rows, types):
    result = evaluate(rows, types=list(types), by=[row["site"] for row in rows]).to_dict()
    assert result["coverage"] == by_loop(rows, types)
    for site, group in result["groups"].items():
        assert group["coverage"] == by_loop([row for row in rows if row["site"] == site], types)


@pytest.mark.slow
@given(st.lists(rows(), min_size=1, max_size=3))
def test_the_listing_shows_the_characters_that_each_chunk_leaves_in_the_clear(rows):
    result = evaluate(rows, errors=True)
    assert sum(one["leaked"] for one in result.mistakes) == by_loop(rows)["leaked"]
    for one in result.mistakes:
        row = rows[one["sequence"]]
        left = [at for at in range(one["start"], one["end"]) if not any(s <= at < e for s, e, _ in row["pred"])]
        expected = "".join("".join(row["text"][at] for at in left).split())
        assert "".join((one["clear"] or "").replace("…", "").split()) == expected


def test_tags_count_the_characters_of_their_tokens_or_else_the_tokens():
    gold, pred = [["B-PER", "I-PER", "O", "B-LOC"]], [["B-PER", "B-ORG", "B-ORG", "O"]]
    spelled = seqeval_cli.chunk_eval(gold, pred, tokens=[["Zoë", "van Dyk", "saw", "Oslo"]], coverage=True).coverage
    assert (spelled.recall, spelled.precision, spelled.leaked) == (9 / 13, 9 / 12, 1)
    bare = seqeval_cli.chunk_eval(gold, pred, coverage=True).coverage
    assert (bare.recall, bare.precision, bare.leaked) == (2 / 3, 2 / 3, 1)


@pytest.mark.parametrize("gold", [[["B-PER", "I-PER", "B-LOC"]], [[(0, 2, "PER"), (2, 3, "LOC")]]])
@pytest.mark.parametrize("narrowed", [{"types": ["PER"]}, {"exclude": ["ORG", "LOC"]}])
def test_a_predicted_type_that_does_not_count_still_covers(gold, narrowed):
    result = seqeval_cli.chunk_eval(gold, [["B-PER", "B-ORG", "O"]], offsets="tokens", coverage=True, **narrowed)
    assert (result.pred, result.coverage.recall, result.coverage.leaked) == (1, 1.0, 0)


def test_without_a_text_the_spans_own_strings_show_the_white_space():
    gold = [[{"start": 4, "end": 12, "label": "A", "text": "Zoë\u3000Lees"}]] * 2
    pred = [[(4, 7, "A"), (8, 12, "A")], [(4, 8, "A")]]
    found = seqeval_cli.chunk_eval(gold, pred, coverage=True).coverage
    assert (found.leaked, found.recall, found.precision) == (1, 10 / 14, 1)


@pytest.mark.parametrize(("text", "as_spans"), [(None, False), (None, True), ("Ann  Lee Kim", False)])
def test_what_lies_between_the_tokens_of_windows_does_not_leak(text, as_spans):
    windows = {
        "offset_mapping": np.array([[[0, 0], [0, 3], [5, 8], [9, 12]]] * 2),
        "label_ids": np.array([[-100, 1, 2, 2]] * 2),
        "logits": np.eye(3)[[[0, 1, 1, 1], [0, 1, 1, 0]]],
    }
    gold, options = [[(0, 12, "A")]] * 2 if as_spans else windows, {"windows": True, "tags": ["O", "B-A", "I-A"]}
    found = seqeval_cli.chunk_eval(gold, windows, text=text and [text] * 2, coverage=True, errors=True, **options)
    assert (found.coverage.leaked, found.coverage.recall) == (1, 15 / 18)
    assert [row["leaked"] for row in found.mistakes] == [False, True]


def test_a_span_under_the_threshold_covers_nothing():
    pred = [[{"start": 0, "end": 3, "label": "X", "score": 0.9}, {"start": 4, "end": 7, "label": "X", "score": 0.2}]]
    found = evaluate([{"text": "Ann Lee", "gold": [(0, 7, "PER")], "pred": pred[0]}], threshold=0.5, types=["PER"])
    assert (found.coverage.recall, found.coverage.leaked) == (0.5, 1)


def test_the_gap_of_a_span_in_pieces_is_neither_gold_nor_a_cover(cli):
    for folder, places in (("gold", "0 3;8 11"), ("pred", "0 3;12 16"), ("wide", "0 11")):
        Path(folder).mkdir()
        Path(folder, "a.txt").write_text("Ann and Lee left")
        words = {"gold": "Ann Lee", "pred": "Ann left", "wide": "Ann and Lee"}[folder]
        Path(folder, "a.ann").write_text(f"T1\tPER {places}\t{words}\n")
    found = cli("chunk-eval gold pred --coverage --errors e.csv --json").json["coverage"]
    assert (found["recall"], found["precision"], found["leaked"]) == (3 / 6, 3 / 7, 1)
    assert [row["clear"] for row in csv.DictReader(Path("e.csv").read_text().splitlines())] == ["Lee"]
    found = cli("chunk-eval gold wide --coverage --json").json["coverage"]
    assert (found["recall"], found["precision"], found["leaked"]) == (1, 6 / 9, 0)


def test_strings_need_to_be_located(cli):
    row = {"text": "Ann left", "gold": [[0, 3, "PER"]], "pred": {"PER": ["Ann"]}}
    Path("a.jsonl").write_text(json.dumps(row))
    assert "--locate" in cli("chunk-eval a.jsonl --match text --coverage").error


def test_a_located_string_covers_its_place_and_one_that_has_none_covers_nothing():
    row = {"text": "Ann met Ann", "gold": [(0, 3, "PER"), (8, 11, "PER")], "pred": {"PER": ["Ann", "Bo"]}}
    found = [evaluate([row], locate=how).coverage for how in ("once", "all")]
    assert [(one.precision, one.recall, one.leaked) for one in found] == [(1, 0.5, 1), (1, 1, 0)]
