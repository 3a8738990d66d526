"""What --parse reads from a reply in each form, and which replies it leaves unparsed."""

import re

import pyarrow as pa
import pytest

from seqeval_cli.errors import InputError
from seqeval_cli.files.formats.columns import UNNAMED
from seqeval_cli.files.formats.replies import decode_replies
from seqeval_cli.files.formats.replies.markup import unmarker
from seqeval_cli.files.pieces import SpanStyle

ANN = [("Ann", "PER")]
ITEM = '{"text": "Ann", "type": "PER"}'


def parsed(reply, form="json", predicted=True):
    """The strings and their types, or why there are none."""
    lists = decode_replies(pa.array([reply], pa.string()), form, UNNAMED, SpanStyle(predicted=predicted))
    strings = lists.spans.strings.to_pylist() if len(lists.spans) else []
    return lists.replies[0]["failure"].as_py() or [
        (string, lists.spans.names[number]) for string, number in zip(strings, lists.spans.types, strict=True)
    ]


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        (f"[{ITEM}]", ANN),
        (ITEM, ANN),
        (f'{{"note": "one", "entities": [{ITEM}]}}', ANN),
        ('{"PER": ["Ann"], "LOC": []}', ANN),
        ('{"Ann": "PER"}', ANN),
        ("[('Ann', 'PER')]", ANN),
        ("[{'text': 'Ann', 'type': 'PER', 'note': None},]", ANN),
        (f'Like [["Bo", "PER"]]:\n```JSON\n[{ITEM}]\n```\n```\n[]\n```', ANN),
        (f"```json\n[{ITEM}]", ANN),
        (f"[{ITEM}]\n```", ANN),
        (f'See [2, 3, 4], [Ann\'s note] and ["PER"]. So: [{ITEM}] or [', ANN),
        (f'<think>[["Bo", "PER"]]</think> <think>```</think>[{ITEM}]', ANN),
        (f'[{ITEM}, {{"text": "", "type": "X"}}, {{"text": "Bo"}}, {{"type": "X"}}, null]', ANN),
        ('So [{"text": "a ] \\" {", "type": "X"}]', [('a ] " {', "X")]),
        ('[["```[]```", "X"]]', [("```[]```", "X")]),
        ('```\n[["```", "X"]]\n```', [("```", "X")]),
        (f"None: [], unlike [{ITEM}]", []),
        ("{}", []),
    ],
)
def test_json_is_the_first_outermost_value_in_a_form_of_spans(reply, expected):
    assert parsed(reply) == expected


@pytest.mark.parametrize(
    ("reply", "failure"),
    [
        (None, "is null"),
        ("", "no JSON"),
        ("There are none.", "no JSON"),
        (f'[{ITEM}, {{"text": "B', "never closes"),
        (f"[ see {ITEM}", "never closes"),
        (f"```\n[{ITEM}\n```]", "never closes"),
        (f"```\nnone\n```\n[{ITEM}]", "no JSON"),
        (f"[{ITEM} {ITEM}]", "no JSON"),
        ('[{text: "Ann", type: "PER"}]', "no JSON"),
        (f'{{"result": {{"found": [{ITEM}]}}}}', "no JSON"),
        ("[(str(1), 'PER')]", "no JSON"),
        (f"<think>[{ITEM}]", "<think>"),
        pytest.param("[" * 900_000, "nested", id="brackets"),
        pytest.param('[{"text": "a", "type": "X", "more": ' + "[" * 99 + "]" * 99 + "}]", "nested", id="deep"),
        pytest.param("[" + "(" * 5000 + ")" * 5000 + "]", "no JSON", id="parentheses"),
        pytest.param("[" + "-1" * 100_000 + "]", "no JSON", id="a sum"),
        pytest.param("[[]" + "[0]" * 20_000 + "]", "no JSON", id="subscripts"),
        pytest.param(f"[{ITEM}]" + " " * 1_000_000, "characters", id="long"),
    ],
)
def test_nothing_is_repaired_and_gold_must_parse(reply, failure):
    assert failure in parsed(reply)
    with pytest.raises(InputError, match=failure):
        parsed(reply, predicted=False)


@pytest.mark.parametrize(
    ("form", "reply", "text", "expected"),
    [
        ("xml", "<p><PER> Ann </PER><br>x<b>y</b></p>", " Ann xy", ANN),
        ("xml", "<answer><e id='1' label=PER>Ann</e></answer>", "Ann", ANN),
        ("xml", '<i class="x" type="PER">Ann</i>', "Ann", ANN),
        (
            "xml",
            "<A>x <A>y</A></A> <TITLE><B>z</B></TITLE>",
            "x y z",
            [("x y", "A"), ("y", "A"), ("z", "B"), ("z", "TITLE")],
        ),
        ("xml", '<e type="R&amp;D">&lt;&#233;&gt;</e> & a<b &notice', "<é> & a<b &notice", [("<é>", "R&D")]),
        ("xml", '<!DOCTYPE a [<!ENTITY x "Ann">]><PER>&x;</PER>', "<!DOCTYPE a []>&x;", [("&x;", "PER")]),
        ("xml", "<think><LOC>x</LOC></think><PER>Ann</PER>", "Ann", ANN),
        ("brackets", "[PER : Ann] at [time : 9:30] [sic] [9:30]", "Ann at 9:30 [sic] [9:30]", [*ANN, ("9:30", "time")]),
        ("brackets", "[Ann](PER) at [a : b](X) [http://c]", "Ann at a : b [http://c]", [*ANN, ("a : b", "X")]),
        ("brackets", "[A : x [y](B) [1]] [C:z]", "x y [1] z", [("x y [1]", "A"), ("y", "B"), ("z", "C")]),
        ("@@(?P<text>.*?)##", "é @@Zoë## x", "é Zoë x", [("Zoë", "_")]),
        (r"(?P<text>\w+)/(?P<type>[\w-]+)", "in Köln/Städte-1", "in Köln", [("Köln", "Städte-1")]),
        (r"<(?P<type>\w+)\|(?P<text>.*?)\|(?P=type)>", "<PER|Ann|PER>.", "Ann.", ANN),
    ],
)
def test_marks_come_off_and_leave_their_chunks(form, reply, text, expected):
    assert parsed(reply, form) == parsed(reply, form, predicted=False) == expected
    assert decode_replies(pa.array([reply]), form, UNNAMED, SpanStyle()).unmarked.to_pylist() == [text]


@pytest.mark.parametrize(
    ("form", "reply"),
    [
        ("xml", "<LOC>x <PER>Ann</PER>"),
        ("xml", "<PER>x <PER>Ann</PER>"),
        ("xml", "x</LOC> <PER>Ann</PER>"),
        ("xml", "<LOC/><PER>Ann</PER>"),
        ("xml", '<e type="">x</e> <PER>Ann</PER>'),
        ("brackets", "[LOC : x [PER : Ann]"),
        ("brackets", "[LOC : ] [PER : Ann]"),
        ("brackets", "[x]() [Ann](PER)"),
        ("brackets", "[Ann](PER) [x](LOC"),
        ("@(?P<text>[a-zA-Z]*)#(?P<type>PER)?", "@Ann#PER @x#"),
    ],
)
def test_a_flawed_mark_is_passed_over_but_not_in_gold(form, reply):
    assert parsed(reply, form) == ANN
    with pytest.raises(InputError, match="has the mark"):
        parsed(reply, form, predicted=False)


@pytest.mark.parametrize(
    ("form", "reply"), [("xml", "<A>" * 65 + "x" + "</A>" * 65), ("brackets", "[A : " * 65 + "x" + "]" * 65)]
)
def test_marks_that_nest_too_deep_are_unparsed(form, reply):
    assert "nested" in parsed(reply, form)


@pytest.mark.slow
@pytest.mark.parametrize("form", ["xml", "brackets", "@@(?P<text>(.*?)*)##"])
@pytest.mark.parametrize("part", ["<", "<a b='", "<!", "&", "[", "[a ", "](", "@@"])
def test_a_long_run_of_openings_holds_no_chunk(form, part):
    """With any backtracking, these would take hours."""
    assert parsed(part * (600_000 // len(part)), form) == []


@pytest.mark.parametrize(
    "pattern", [r"\w+", r"\W+", r"[^\s\d]+", r"\S\D", r"[\s\S]{2}", r"[^\W\d]+", r"\b.{,2}$", r"[]\w]+"]
)
def test_a_pattern_means_what_it_does_in_python(pattern):
    reply = "Zoë\u00a0٣4_]\v北 x\n"
    plain = unmarker(f"(?P<text>{pattern})")(reply)
    assert [chunk[:2] for chunk in plain.chunks] == [found.span() for found in re.finditer(pattern, reply) if found[0]]


@pytest.mark.parametrize(
    "other", [None, "[]", '[{"text": " ", "type": "X"}]', '[["Bo", "X"]]', '[{"text": 7, "type": "X"}]']
)
def test_a_reply_reads_the_same_alone_as_among_others(other):
    replies = [f"[{ITEM}]", other, '```json\n[{"type": "LOC", "text": "Oslo"}]```']
    lists = decode_replies(pa.array(replies), "json", UNNAMED, SpanStyle(predicted=True))
    alone = [[] if reply is None else parsed(reply) for reply in replies]
    types = [lists.spans.names[number] for number in lists.spans.types]
    assert lists.lengths.tolist() == list(map(len, alone))
    assert list(zip(lists.spans.strings.to_pylist(), types, strict=True)) == [one for own in alone for one in own]
