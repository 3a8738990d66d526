"""Where --locate puts a string, and what becomes of one that has no place."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from seqeval_cli import chunk_eval, convert
from seqeval_cli.chunks.mistakes.near_matches import near_match
from seqeval_cli.chunks.text.searching import occurrences_in
from seqeval_cli.errors import Notice


def located(text, strings, how="all", **keywords):
    (spans,) = convert([[(one, "X") for one in strings]], "spans", text=[text], locate=how, **keywords).spans
    return [(span["start"], span["end"]) for span in spans]


def by_plain_loop(text, strings, how):
    places = {one: [found.span(1) for found in re.finditer(rf"(?=\b({one})\b)", text)] for one in strings}
    every, found = [place for own in places.values() for place in own], set()
    for string, own in places.items():
        outer = [one for one in own if not any(a <= one[0] and one[1] <= b and (a, b) != one for a, b in every)]
        apart = []
        for place in outer or own:
            apart += [place] * (not apart or apart[-1][1] <= place[0])
        found.update(apart if how == "all" else apart[: strings.count(string)])
    return sorted(found)


def phrases(most):
    return st.lists(st.sampled_from(["ax", "by", "axe", "öl"]), min_size=1, max_size=most).map(" ".join)


@pytest.mark.slow
@given(phrases(12), st.lists(phrases(2), min_size=1, max_size=5), st.sampled_from(["once", "all"]))
def test_places_are_those_of_a_plain_loop(text, strings, how):
    assert located(text, strings, how, ignore_case=True) == by_plain_loop(text, strings, how)


@pytest.mark.parametrize(
    ("text", "string", "places"),
    [
        ("Joanna and Anna's Ann", "Ann", [(18, 21)]),
        ("Bo's", "Bo", [(0, 2)]),
        ("❤\ufe0fBo", "Bo", [(2, 4)]),
        ("R2D2 2", "2", [(5, 6)]),
        ("去上海市", "上海", [(1, 3)]),
        ("买iPad了", "iPad", [(1, 5)]),
        ("서울에서", "서울", [(0, 2)]),
        ("각 가", "가", [(2, 3)]),
        ("ไปกรุงเทพนะ", "กรุงเทพ", [(2, 9)]),
        ("भारतीय भारत", "भारत", [(7, 11)]),
        ("in Ko\u0308ln", "Köln", [(3, 8)]),
        ("😀 in Köln", "Ko\u0308ln", [(5, 9)]),
        ("José Jose", "Jose", [(5, 9)]),
        ("New\n York", " New York", [(0, 9)]),
        ("Bo 's", "Bo's", [(0, 5)]),
        ("I ran to Iran", "Iran", [(9, 13)]),
    ],
)
def test_an_occurrence_is_whole_words_whatever_their_spacing_and_normal_form(text, string, places):
    assert located(text, [string]) == places


def test_folding_the_case_keeps_the_offsets():
    assert located("Große Straße in İzmir", ["STRASSE", "İZMİR", "İzmir"], ignore_case=True) == [(6, 12), (16, 21)]
    assert chunk_eval([[("Straße " * 99, "X")]], [[("STRASSE" * 99, "X")]], match="text", ignore_case=True).f1 == 1


TEXT, GOLD = ["Joanna saw Bo in New York"], [[(0, 6, "PER"), (11, 13, "PER"), (17, 25, "LOC")]]
PRED = [[("Bo", "PER"), ("Bo", "PER"), ("anna", "PER"), ("Lima Peru", "LOC"), ("York", "LOC")]]


@pytest.mark.parametrize(
    ("match", "counts"),
    [
        ("exact", (3, 5, 1)),
        ("untyped", (3, 5, 1)),
        ("overlap", (3, 5, 2)),
        ("partial", (3, 5, 1.5)),
        ("text", (3, 5, 1)),
        ("distinct", (3, 4, 1)),
        ("token", (4, 6, 2)),
    ],
)
def test_a_string_without_a_place_is_a_wrong_prediction_under_every_rule(match, counts):
    result = chunk_eval(GOLD, PRED, text=TEXT, locate="once", match=match)
    assert (result.gold, result.pred, result.correct, result.absent) == (*counts, 1)


def test_strings_are_located_among_tokens_beside_tags():
    result = chunk_eval(
        [["O", "B-LOC", "I-LOC"]], [{"LOC": ["New York"]}], tokens=[["to", "New", "York"]], locate="all"
    )
    assert result.f1 == 1


def test_spans_with_offsets_keep_them_and_count_as_listings():
    pred = [[{"start": 0, "end": 2, "text": "Bo", "type": "X"}, {"text": "Bo", "type": "X"}]]
    assert chunk_eval([[(0, 2, "X"), (7, 9, "X")]], pred, text=["Bo saw Bo"], locate="once").f1 == 1


def test_a_baseline_s_made_up_string_is_known_again():
    pred, baseline = [[("Lima", "LOC"), ("Oslo", "LOC")]], [[("Rome", "LOC"), ("Lima", "LOC")]]
    with pytest.warns(Notice):  # of so few sequences
        changes = chunk_eval(GOLD, pred, baseline=baseline, text=TEXT, locate="all", changes=True).changes
    assert sorted((row["text"], row["change"]) for row in changes) == [("Oslo", "new_false"), ("Rome", "gone_false")]


def test_errors_say_why_a_string_has_no_place():
    pred = [[("Joana", "PER"), ("Lima", "LOC"), ("anna", "PER"), ("saw", "PER")]]
    result = chunk_eval(GOLD, pred, text=TEXT, locate="once", errors=True)
    rows = {row["text"]: (row["start"], row["cause"], row["nearest"]) for row in result.mistakes}
    assert result.errors["spurious"] == 4
    assert (
        rows.items()
        >= {
            "saw": (7, None, None),
            "Joana": (None, "mistyped", "Joanna"),
            "Lima": (None, "made up", None),
            "anna": (None, "unplaced", None),
        }.items()
    )


@pytest.mark.parametrize(
    ("string", "near"),
    [("Koln", "Köln"), ("JOHN SMITH", "John Smith"), ("Jon Smiht", "John Smith"), ("Rome", None), ("Al", None)],
)
def test_a_near_match_is_whole_words_with_few_slips(string, near):
    assert near_match(string, "At noon, John Smithers met John Smith in Köln.") == near


def test_case_is_warned_of_only_above_a_tenth_of_the_absent_strings(recwarn):
    def score(made_up):
        return chunk_eval(GOLD, [{"PER": ["BO", *["Zed"] * made_up], "LOC": ["York"]}], text=TEXT, match="text")

    assert score(9).absent == 10 and not recwarn
    with pytest.warns(Notice, match="ignore_case=True"):
        score(8)


def test_locating_needs_a_text():
    with pytest.raises(ValueError, match="no text in which to locate"):
        chunk_eval(GOLD, PRED, locate="all")


def test_hashing_finds_every_occurrence_of_many_strings():
    text = " ".join(f"é{number * 7919 % 1000}" for number in range(8000))
    strings = {text[at : at + size] for at in range(32_700, 32_800, 3) for size in (3, 9, 70)} | {text[:60] + "?"}
    expected = [(one, found.start()) for one in strings for found in re.finditer(f"(?={re.escape(one)})", text)]
    assert len(strings) > 64 and sorted(occurrences_in(text, strings)) == sorted(expected)
    listed = [*(one for one in strings if one.strip()), "nowhere"]
    assert chunk_eval([[(0, 2, "X")]], [{"X": listed}], text=[text], match="text").absent == 2
