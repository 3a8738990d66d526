"""A command can be run and judged without being printed."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from seqeval_cli.evaluation import Evaluation

GIVEN = {"gold": "a.conll", "min": ["recall=1", "f1=0.9"], "errors": "errors.csv"}


@pytest.fixture(autouse=True)
def corpus(cli):
    Path("a.conll").write_text("a B-X B-X\nb O B-Y\n")


def test_an_outcome_has_the_verdicts_and_the_json_that_the_command_prints(cli, capsys):
    with Evaluation() as evaluation:
        evaluation.prepare("chunk-eval", GIVEN)
        outcome = evaluation.run()
    assert capsys.readouterr() == ("", "")
    assert not outcome.passed and [(one.key, one.value) for one in outcome.failures] == [("f1", pytest.approx(2 / 3))]
    assert outcome.records()[0].keys() == cli("chunk-eval a.conll --min f1=0.9 --errors e.csv --json").json.keys()


@pytest.mark.parametrize("commit", [True, False])
def test_outputs_appear_only_when_they_are_committed(commit):
    with Evaluation() as evaluation:
        evaluation.prepare("chunk-eval", GIVEN)
        evaluation.run()
        assert not Path("errors.csv").exists()
        if commit:
            evaluation.commit()
    assert sorted(os.listdir()) == ["a.conll", "errors.csv"][: 1 + commit]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"min": ["f1"]}, "KEY=NUMBER"),
        ({"strict": True}, "needs --scheme"),
        ({"baseline": ["b.conll"]}, "no such file"),
    ],
)
def test_options_are_refused_before_any_work(given, message):
    with Evaluation() as evaluation, pytest.raises(ValueError, match=message):
        evaluation.prepare("chunk-eval", GIVEN | given)


@pytest.mark.slow
def test_judging_loads_no_front_end_and_no_report():
    code = (
        "import sys; from seqeval_cli.evaluation import Evaluation; one = Evaluation();"
        "one.prepare('chunk-eval', {'gold': 'a.conll', 'min': ['f1=0']}); print(one.run().passed, *sys.modules)"
    )
    passed, *modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout.split()
    assert passed == "True" and not {"seqeval_cli.reports", "seqeval_cli.cli", "typer", "rich"} & set(modules)
