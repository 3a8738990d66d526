"""The frame against plain loops over Python strings."""

import sys
import unicodedata
from dataclasses import replace

import msgspec
import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from seqeval_cli.chunks.doubts.offsets import SuspiciousOffsets
from seqeval_cli.chunks.text import Text, comparable
from seqeval_cli.chunks.text.placing import frame_of
from seqeval_cli.errors import InputError, listening
from seqeval_cli.sequences import SpanLists, Spans, offsets_of

NAMES = ("PER", "LOC", "PER")  # as after --rename
WORDS = st.text("aBé北😀\u0301.¡—、", min_size=1, max_size=3)
GAPS = st.text(" \n\u00a0\u2003\u3000", max_size=2)


def spans_of(rows, strings=None, scores=None):
    flat = np.array([span for row in rows for span in row], np.int64).reshape(-1, 3)
    offsets = offsets_of(np.array([len(row) for row in rows]))
    own = None if strings is None else pa.array(strings, pa.string())
    return SpanLists(
        Spans.of(NAMES, start=flat[:, 0], end=flat[:, 1], type=flat[:, 2], score=scores, string=own), offsets
    )


def tagged(starts, ends, types):
    return Spans.of(NAMES, start=starts, end=ends, type=types)


def text_of(documents=None, tokens=None):
    return Text(
        len(documents or tokens),
        documents and pa.array(["sliced off", *documents], pa.string())[1:],
        tokens and pa.array([["sliced", "off"], *tokens], pa.list_(pa.string()))[1:],
    )


def listed(frame, role="gold"):
    side = frame.sides[role]
    base = frame.offsets[side.sequences]
    names = [side.names[number] for number in side.types]
    return list(zip(side.sequences.tolist(), side.starts - base, side.ends - base, names, strict=True))


def warnings_of(suspicions):
    heard = []
    with listening(heard.append):
        suspicions.judge()
    return " ".join(heard)


@st.composite
def sentences(draw):
    """A document, its tokens, their extents, and some spans in characters."""
    tokens, document, extents = draw(st.lists(WORDS, max_size=5)), "", []
    for token in tokens:
        document += draw(GAPS) + token
        extents.append((len(document) - len(token), len(document)))
    document += draw(GAPS)
    edges = st.lists(st.integers(0, len(document)), min_size=2, max_size=2, unique=True).map(sorted)
    spans = draw(st.lists(st.tuples(edges, st.integers(0, 2)), max_size=5)) if document else []
    return document, tokens, extents, [(*pair, kind) for pair, kind in spans]


def trimmed(document, start, end):
    part = document[start:end]
    return (end - len(part.lstrip()), start + len(part.rstrip())) if part.strip() else (start, end)


def widened(extents, start, end):
    met = [(low, high) for low, high in extents if low < end and start < high]
    return min([start, *(low for low, _ in met)]), max([end, *(high for _, high in met)])


@settings(max_examples=100)
@given(st.lists(sentences(), min_size=1, max_size=3), st.booleans())
def test_spans_are_trimmed_widened_sorted_and_merged(batch, snap):
    documents, tokens, extents, rows = map(list, zip(*batch, strict=True))
    flat = [(row, *span) for row, spans in enumerate(rows) for span in spans]
    scores = np.sin(np.arange(len(flat)))
    best, cutting = {}, 0
    for (row, start, end, kind), score in zip(flat, scores, strict=True):
        tight = trimmed(documents[row], start, end)
        wide = widened(extents[row], *tight)
        cutting += wide != tight and not snap
        key = (row, *(wide if snap else tight), NAMES[kind])
        best[key] = max(score, best.get(key, -1))
    own = [documents[row][start:end].upper() for row, start, end, _ in flat]
    frame = frame_of({"gold": spans_of(rows, own, scores)}, text_of(documents, tokens), snap=snap)
    side, expected = frame.sides["gold"], sorted(best)
    assert listed(frame) == expected
    assert side.scores.tolist() == [best[key] for key in expected]
    assert frame.strings(side).tolist() == [documents[row][start:end] for row, start, end, _ in expected]
    touching = [sum(low < end and start < high for low, high in extents[row]) for row, start, end, _ in expected]
    assert frame.lengths(side).tolist() == [max(count, 1) for count in touching]
    assert sum(one.cutting.count for one in frame.suspicions.sides.values()) == cutting
    assert not any(one.differing.count for one in frame.suspicions.sides.values())
    assert len(frame.context(side)) == len(expected)
    bare = frame_of({"gold": spans_of(rows)}, text_of(documents))
    words = [max(len(documents[row][start:end].split()), 1) for row, start, end, _ in listed(bare)]
    assert bare.lengths(bare.sides["gold"]).tolist() == words


@settings(max_examples=50)
@given(st.lists(sentences(), min_size=1, max_size=3))
def test_tokens_are_found_in_their_text_however_they_are_cut(batch):
    documents, tokens, extents, _ = map(list, zip(*batch, strict=True))
    letters = [list("".join(row)) for row in tokens]
    sizes = offsets_of(np.array([len(token) for row in tokens for token in row], np.int64))
    each, kinds = np.arange(len(sizes) - 1), np.zeros(len(sizes) - 1, int)
    sides = {
        "gold": tagged(each, each + 1, kinds),
        "pred": tagged(sizes[:-1], sizes[1:], kinds),
        "baseline": spans_of([[(at, at, 0) for at in range(len(row))] for row in tokens]),
    }
    own = {"pred": pa.array(letters, pa.list_(pa.string()))}
    frame = frame_of(sides, text_of(documents, tokens), units={"baseline": "tokens-inclusive"}, own_tokens=own)
    expected = [(row, *extent, "PER") for row, own in enumerate(extents) for extent in own]
    assert [listed(frame, role) for role in sides] == [expected] * 3


def test_comparable_strings_are_pythons_nfc_without_pythons_white_space():
    points = [chr(point) for point in range(0x3100)] + [one for one in map(chr, range(sys.maxunicode)) if one.isspace()]
    strings = [f"e{point}\u0301 x" for point in points] + points
    expected = ["".join(unicodedata.normalize("NFC", one).split()) for one in strings]
    assert comparable(pa.array([*strings, None])).tolist() == [*expected, None]


@pytest.mark.parametrize(
    ("document", "span", "own", "cause"),
    [
        ("😀😀 Ann saw Bo", (5, 8), "Ann", "UTF-16"),
        ("Köln ää Ann saw Bo", (11, 14), "Ann", "bytes"),
        ("a\nb\nAnn saw Bo", (6, 9), "Ann", "with CRLF"),
        ("a\r\nb\r\nAnn saw Bo", (4, 7), "Ann", "LF alone?"),
        ("I saw Ann there", (6, 8), "Ann", "inclusive"),
        ("I saw Ann there", (8, 11), "Ann", "this very text"),
        ("😀😀 Ann", (5, 8), None, "UTF-16"),
        ("Köln ää Ann", (11, 14), None, "bytes"),
        ("a\nb\nAnn", (6, 9), None, "CRLF"),
        ("I saw Ann", (7, 10), None, "from 1"),
    ],
)
def test_bad_offsets_get_the_row_the_span_the_text_and_the_cause(document, span, own, cause):
    with pytest.raises(InputError) as caught:
        frame_of({"gold": spans_of([[], [(*span, 0)]], [own])}, text_of(["", document])).suspicions.judge()
    for part in ("sequence 1", f"from {span[0]} to {span[1]}", repr(document[slice(*span)]).strip("'"), cause):
        assert part in str(caught.value)


@pytest.mark.parametrize(
    ("span", "own", "unit", "said"),
    [
        ((1, 1), None, "tokens", "tokens-inclusive"),
        ((2, 1), None, "tokens-inclusive", "swapped"),
        ((1, 3), None, "tokens-inclusive", "give --offsets tokens."),
        ((0, 1), "Ann Lee", "tokens", "give --offsets tokens-inclusive"),
        ((4, 7), None, "tokens", "give --offsets chars"),
        ((0, 2), None, None, "Say which, with --offsets"),
    ],
)
def test_a_wrong_unit_is_named(span, own, unit, said):
    text = text_of(tokens=[["Ann", "Lee", "ran"]])
    with pytest.raises(InputError, match=said):
        frame_of({"gold": spans_of([[(*span, 0)]], [own])}, text, units={"gold": unit}).suspicions.judge()


@pytest.mark.parametrize(("text", "word"), [("é Marie, Oslo", "Mari"), ("é Мария, Осло", "Мари")])
def test_inclusive_ends_show_even_in_spans_without_their_own_text(text, word):
    def suspicions(less):
        return frame_of({"pred": spans_of([[(2, 7 - less, 0), (9, 13 - less, 1)]] * 3)}, text_of([text] * 3)).suspicions

    assert not warnings_of(suspicions(0)) and not warnings_of(suspicions(2))
    with pytest.raises(InputError, match=f"6 of 6 spans.*'{word}'.*inclusive"):
        suspicions(1).judge()


@pytest.mark.parametrize("tokens", [["Ann", "Bo"], ["Lee"], ["AnnLee"], ["Ann", "Lee", "ran"], ["Ann", "Leek"]])
def test_a_token_that_is_not_in_the_text_is_an_error_where_it_is_needed(tokens):
    text, sides = text_of(["x", "Ann Lee", "k ran"], [["x"], tokens, ["k"]]), {"pred": spans_of([[], [(0, 3, 0)], []])}
    with pytest.raises(InputError, match=r"sequence 1: Token .* is not in the text"):
        frame_of({"gold": tagged(*np.array([[0], [1], [0]])), **sides}, text)
    assert "1 sequence are not in the text" in warnings_of(frame_of(sides, text).suspicions)


def test_tokens_of_white_space_have_a_place():
    text = text_of(["Ann \n New York"], [["Ann", "\n", "New York", ""]])
    tags = tagged(*np.array([[0, 1, 2], [2, 2, 4], [0, 0, 0]]))
    frame = frame_of({"gold": tags, "pred": spans_of([[]])}, text)
    assert frame.strings(frame.sides["gold"]).tolist() == ["Ann", " \n ", "New York"]


@pytest.mark.parametrize("other", [["An", "##n"], ["An"], ["Ann", "a"], []])
def test_two_tokenisations_must_spell_the_same(other):
    none = np.zeros(0, int)
    side, own = tagged(none, none, none), pa.array([["x"], other])
    with pytest.raises(InputError, match="sequence 1: The tokens spell"):
        frame_of({"pred": side}, text_of(tokens=[["x"], ["Ann"]]), own_tokens={"pred": own})


def test_a_fifth_of_own_texts_is_judged_on_the_stored_total():
    def suspicions(own, first):
        frame = frame_of({"pred": spans_of([[(0, 3, 0)]], [own])}, text_of(["Ann"]), numbers=np.array([first]))
        return msgspec.json.decode(msgspec.json.encode(frame.suspicions), type=SuspiciousOffsets)

    assert "1 of 5 spans" in warnings_of(sum((suspicions("ANN", at) for at in range(1, 5)), suspicions("Bo", 0)))
    with pytest.raises(InputError, match=r"2 of 3 spans.*sequence 1"):
        (suspicions("Ann", 0) + suspicions("Bo", 1) + suspicions("Cy", 2)).judge()


def test_rows_without_text_keep_their_offsets_and_their_own_strings():
    spans = spans_of([[(2**30, 2**30 + 2, 0)], [(3, 7, 1)]], ["Bo", None])
    frame = frame_of({"gold": spans}, text_of([None, "in  Rom"]))
    assert listed(frame) == [(0, 2**30, 2**30 + 2, "PER"), (1, 4, 7, "LOC")]
    assert frame.strings(frame.sides["gold"]).tolist() == ["Bo", "Rom"]
    assert frame.context(frame.sides["gold"]).tolist() == [None, "in  [Rom]"]


def test_strings_are_absent_only_from_their_own_known_sequence():
    spans = spans_of([[(0, 0, 0)] * 3, [(0, 0, 0)]], ["Ko\u0308ln Bonn", "Ko", "Oslo", "Oslo"])
    frame = frame_of(
        {"pred": replace(spans, spans=spans.spans.without("start", "end"))}, text_of(["in KölnBonn", None])
    )
    assert frame.absent(frame.sides["pred"]).tolist() == [False, True, True, False]


@pytest.mark.parametrize(("unit", "spans"), [("tokens", [(0, 1, 0), (6, 8, 0)]), ("chars", [(0, 1, 0), (12, 15, 0)])])
def test_context_is_five_words_on_each_side_within_the_sequence(unit, spans):
    text = text_of(tokens=[["x"], list("abcdefghijklmn"), ["y"]])
    frame = frame_of({"gold": spans_of([[], spans, []])}, text, units={"gold": unit})
    assert frame.context(frame.sides["gold"]).tolist() == ["[a] b c d e f", "b c d e f [g h] i j k l m"]
