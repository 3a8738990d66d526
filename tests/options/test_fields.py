"""An option is stated once, and all else follows from its field."""

import inspect
from pathlib import Path

import pytest

from seqeval_cli import __version__, api, chunk_eval
from seqeval_cli.commands.chunk_eval import ChunkEvalRequest
from seqeval_cli.evaluation import Evaluation
from seqeval_cli.files.sources import Source
from seqeval_cli.options import COMMANDS, chunks
from seqeval_cli.options.fields import Panel, number

pytestmark = pytest.mark.usefixtures("files")


@pytest.fixture
def files(cli):
    Path("a.conll").write_text("a B-X B-X\nb O B-Y\n")
    Path("tags.txt").write_text("O\nB-X\nB-Y\n")


def request_for(**given):
    with Evaluation() as evaluation:
        evaluation.prepare("chunk-eval", {"gold": "a.conll", **given})
        return evaluation.request


def test_one_new_field_is_a_flag_a_keyword_a_check_a_part_of_the_signature_and_a_setting(cli, monkeypatch):
    class Options(chunks.ChunkEvalOptions):
        """One more option."""

        __module__ = chunks.__name__
        extra_weight: float = number(Panel.SCORING, "W", "Weighs nothing.", 0, default=1.0)

    class Request(Options, ChunkEvalRequest):
        pass

    monkeypatch.setattr(chunks, "ChunkEvalOptions", Options)
    monkeypatch.setattr("seqeval_cli.commands.chunk_eval.ChunkEvalRequest", Request)
    assert "--extra-weight W Weighs nothing. Default: 1.0." in " ".join(cli("chunk-eval --help").stdout.split())
    assert "extra-weight" not in cli("chunk-eval a.conll --json").json["signature"]
    signature = cli("chunk-eval a.conll --extra-weight 2 --json").json["signature"]
    assert signature.endswith(f"|extra-weight:2.0|version:{__version__}")
    assert "--extra-weight takes a number from 0" in cli("chunk-eval a.conll --extra-weight -1").error
    assert request_for(extra_weight=2).settings()["extra_weight"] == 2

    @api.public(Request)
    def function(gold, pred, **keywords):
        return Request(**api.fields_from(Request, keywords, gold=Source("gold")))

    assert inspect.signature(function).parameters["extra_weight"].default == 1
    assert function([], [], extra_weight=3).extra_weight == 3
    with pytest.raises(ValueError, match=r"^extra_weight= takes a number from 0"):
        function([], [], extra_weight=-1)


# As version 0.2.0 printed them.
@pytest.mark.parametrize(
    ("options", "signature"),
    [
        ("", "scheme:any|mode:lenient|match:exact"),
        ("--seed 3 --ignore-id -100 --by-length --threads 1", "scheme:any|mode:lenient|match:exact"),
        ("--baseline a.conll", "scheme:any|mode:lenient|match:exact|bootstrap:1000|seed:0"),
        ("--offsets chars --pred-offsets CHARS", "scheme:any|mode:lenient|match:exact|offsets:chars"),
        (
            "--scheme bio --strict --match OVERLAP --types Y,X --types X --exclude Z --tags tags.txt --ignore-id 7 "
            "--ignore-id 10 --no-padding --bootstrap 50 --seed 2 --outside P --ignore-tag Q --rename B=C --rename A=D "
            "--pred-offsets tokens --snap",
            "scheme:IOB2|mode:strict|match:overlap|types:X,Y|exclude:Z|tags:b3f020f3|ignore-id:7,10|no-padding:yes"
            "|bootstrap:50|seed:2|outside:P|ignore-tag:Q|rename:A=D,B=C|pred-offsets:tokens|snap:yes",
        ),
    ],
)
def test_a_signature_is_the_released_one(cli, options, signature):
    assert cli(f"chunk-eval a.conll {options} --json").json["signature"] == f"{signature}|version:{__version__}"


def test_a_threshold_of_0_is_in_the_signature():
    spans = [[{"start": 0, "end": 1, "type": "X", "score": 0.5}]]
    assert "|threshold:0.0|" in chunk_eval(spans, spans, threshold=0).signature


def test_settings_are_equal_where_only_spelling_or_resources_differ():
    one = request_for(scheme="bio", types=["Y,X"], tags="tags.txt", encoding="UTF8", threads=1, min=["f1=0"], json=True)
    other = request_for(scheme="IOB2", types=["X", "Y"], tags="O,B-X,B-Y")
    assert one.settings() == other.settings() == other.detached().settings()


@pytest.mark.parametrize(
    "given", [{"by_length": True}, {"match": "overlap"}, {"tags": "B-X,O"}, {"errors": "e.csv"}, {"id": "key"}], ids=str
)
def test_settings_differ_under_the_name_of_the_option(given):
    plain = request_for().settings()
    assert {name for name, value in request_for(**given).settings().items() if value != plain[name]} == given.keys()


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"top_errors": 0}, "top_errors= takes a whole number from 1, not 0."),
        ({"top_errors": 1.5}, "top_errors= takes a whole number from 1, not 1.5."),
        ({"bootstrap": 10**7}, "bootstrap= takes a whole number from 1 to 1,000,000"),
        ({"threshold": "high"}, "threshold= takes a number, not 'high'."),
        ({"match": "fuzzy"}, "match= takes exact, untyped, .*, not .fuzzy"),
    ],
)
def test_a_value_is_checked_as_its_field_says(keywords, message):
    with pytest.raises(ValueError, match=message):
        chunk_eval([["O"]], [["O"]], **keywords)


@pytest.mark.parametrize("name", COMMANDS)
def test_a_request_has_the_options_that_its_help_shows(name):
    options = COMMANDS[name].load("options")
    request = COMMANDS[name].load("request")
    assert request.declared is options.declared and request.command == name
