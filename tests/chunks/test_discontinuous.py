"""brat's spans in pieces, against plain loops over their characters."""

import json
import random
from pathlib import Path

import pytest
from scipy.optimize import linear_sum_assignment
from small_tables import read_table

WORDS = ["ab", "cd", "ef", "ab", "gh", "cd", "ij"]
TEXT = " ".join(WORDS)


def write(folder, documents, text=TEXT):
    Path(folder).mkdir()
    for number, spans in enumerate(documents):
        lines = (
            f"T{at}\t{kind} {';'.join(f'{a} {b}' for a, b in pieces)}\t{' '.join(text[a:b] for a, b in pieces)}\n"
            for at, (pieces, kind) in enumerate(spans)
        )
        Path(f"{folder}/{number:02}.ann").write_text("".join(lines))
        Path(f"{folder}/{number:02}.txt").write_text(text)


def random_spans(rng):
    def pieces():
        edges = sorted(rng.sample(range(len(WORDS) + 1), rng.choice([2, 2, 4, 4, 6])))
        return tuple((3 * first, 3 * stop - 1) for first, stop in zip(edges[::2], edges[1::2], strict=True))

    return {(pieces(), rng.choice("AB")) for _ in range(rng.randrange(4))}


RNG = random.Random(0)
GOLD = [random_spans(RNG) for _ in range(30)]
PRED = [random_spans(RNG) | {span for span in sorted(own) if RNG.random() < 0.3} for own in GOLD]


def share(one, other):
    return any(a < d and c < b for a, b in one[0] for c, d in other[0])


def string(span):
    return " ".join(TEXT[a:b] for a, b in span[0])


CREDIT = {
    "exact": lambda one, other: one == other,
    "untyped": lambda one, other: one[0] == other[0],
    "overlap": lambda one, other: one[1] == other[1] and share(one, other),
    "partial": lambda one, other: 1 if one[0] == other[0] else share(one, other) / 2,
    "text": lambda one, other: (string(one), one[1]) == (string(other), other[1]),
}


@pytest.fixture
def corpus(cli):
    write("gold", GOLD)
    write("pred", PRED)


@pytest.mark.parametrize("match", CREDIT)
def test_a_span_is_matched_by_its_pieces(cli, corpus, match):
    def best(gold, pred):
        credit = [[CREDIT[match](one, other) for other in pred] for one in gold]
        return sum(credit[a][b] for a, b in zip(*linear_sum_assignment(credit, maximize=True), strict=True))

    run = cli(f"chunk-eval gold pred --match {match} --json")
    assert run.json["correct"] == sum(best(*sides) for sides in zip(GOLD, PRED, strict=True) if all(sides))
    assert (run.json["gold"], run.stderr) == (sum(map(len, GOLD)), "")


def test_a_listing_has_the_extent_the_pieces_and_the_kind_that_they_make(cli, corpus):
    def kind(span, others):
        met = [other for other in others if share(span, other)]
        if any(other[0] == span[0] for other in met):
            return "type"
        return "boundary" if any(other[1] == span[1] for other in met) else "both" if met else "missed"

    expected = []
    for number, (gold, pred) in enumerate(zip(GOLD, PRED, strict=True)):
        wrong = [(span, kind(span, pred - gold)) for span in gold - pred]
        wrong += [(span, "spurious") for span in pred - gold if kind(span, gold - pred) == "missed"]
        expected += [(number, span[0][0][0], span[0][-1][1], string(span), own) for span, own in wrong]
    found, rows = cli("chunk-eval gold pred --errors e.parquet --by-length --json").json, read_table("e.parquet")
    assert sorted(zip(*(rows[key] for key in ("sequence", "start", "end", "text", "kind")), strict=True)) == sorted(
        expected
    )
    assert found["slices"]["length"]["2"]["gold"] == sum(len(string(span).split()) == 2 for own in GOLD for span in own)


def test_validate_counts_the_spans_whose_pieces_overlap(cli, corpus):
    expected = sum(any(share(span, other) for other in own - {span}) for own in GOLD for span in own)
    assert cli("validate gold --json").json["overlapping"] == expected


def test_pieces_are_trimmed_and_may_come_in_any_order(cli):
    write("gold", [[(((0, 2), (6, 8)), "A")]])
    write("pred", [[(((5, 9), (0, 3)), "A")]])
    assert cli("chunk-eval gold pred --json").json["correct"] == 1


def test_convert_joins_pieces_only_over_white_space(cli):
    write("near", [[(((0, 2), (3, 5)), "A")]])
    write("far", [[(((0, 2), (6, 8)), "A")]])
    assert cli("convert near --to spans -o near.jsonl").status == 0
    assert json.loads(Path("near.jsonl").read_text())["spans"] == [
        {"start": 0, "end": 5, "type": "A", "text": "ab cd", "id": "T0"}
    ]
    assert "in pieces" in cli("convert far --to spans -o far.jsonl").error and not Path("far.jsonl").exists()
