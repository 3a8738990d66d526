import json
from pathlib import Path

import pytest


@pytest.fixture(autouse=True)
def tagged(cli):
    Path("a.conll").write_text("a B-PER.NAM B-PER.NAM\nb B-PER O\nc O O\nd B-PER.NAM O\ne B-PER B-PER\n")


@pytest.mark.parametrize(
    ("line", "status"),
    [
        ("chunk-eval a.conll --min recall=0.5", 0),
        ("chunk-eval a.conll --min recall=0.5001", 1),
        ("chunk-eval a.conll --min types.PER.NAM.recall=0.5 --max pred=1", 1),
        ("crf-score test.parquet --tags tags.txt --transitions none --max nll_per_token=1", 0),
        ("crf-decode emissions.npy --lod lod.npy --transitions none --min tokens=735", 1),
        ("einsum i-> lod.npy --min value=1", 0),
        ("multi-dot hidden.parquet:hidden head.npy --explain --max shape.0=1", 1),
        ("multi-dot chain.npz:x0 chain.npz:x1 --explain --max shape.0=1", 1),
        ("compare chain-half.npz chain.npz --atol 1 --max tensors.x0.max_abs_diff=1e-9", 1),
    ],
)
def test_any_figure_of_any_command_can_be_gated(cli, line, status):
    assert cli(line).status == status


def test_a_failed_gate_says_which_and_by_how_much(cli):
    line = "chunk-eval a.conll --min recall=0.75 --max gold=4"
    assert cli(f"{line} --json").json["gates"] == [
        {"key": "recall", "value": 0.5, "bound": 0.75, "passed": False},
        {"key": "gold", "value": 4, "bound": 4, "passed": True},
    ]
    assert "recall 50.00% >= 75% FAILED, by 25.00 points" in " ".join(cli(line).stdout.split())
    assert "FAILED, by 25.00 points" in cli(f"{line} --format conlleval").stderr


@pytest.mark.parametrize("gate", ["f2=0.5", "f1=high", "f1=nan", "f1", "types=1", "signature=1", "types.ORG.f1=0"])
def test_a_gate_that_means_nothing_is_trouble(cli, gate):
    assert gate.split("=")[0] in cli(f"chunk-eval a.conll --min {gate} -o r.json").error
    assert not Path("r.json").exists()


def test_the_result_is_saved_beside_the_table_even_if_a_gate_fails(cli):
    run = cli("chunk-eval a.conll --min f1=1 -o r.json")
    assert run.status == 1 and "micro" in run.stdout
    assert json.loads(Path("r.json").read_text()) == cli("chunk-eval a.conll --min f1=1 --json").json
    cli("chunk-eval a.conll -o r.md")
    assert Path("r.md").read_text() == cli("chunk-eval a.conll --format markdown").stdout


def test_tags_stay_text_in_markdown_and_in_the_terminal(cli):
    Path("b.conll").write_text("a B-<b>|[red]*x*\x1b[2J B-<b>|[red]*x*\x1b[2J\n")
    assert r"| &lt;b&gt;\|\[red\]\*x\*\\x1b\[2J | 1 | 1 |" in cli("chunk-eval b.conll --format markdown").stdout
    assert r"<b>|[red]*x*\x1b[2J" in cli("chunk-eval b.conll").stdout


@pytest.mark.parametrize("crash", [RuntimeError("boom"), EOFError(), SystemExit(1), MemoryError()])
def test_a_crash_never_looks_like_a_failed_gate(cli, monkeypatch, crash):
    def fail(*_):
        raise crash

    monkeypatch.setattr("seqeval_cli.commands.chunk_eval.ChunkEvalJob.run", fail)
    run = cli("chunk-eval a.conll --min f1=0")
    assert (run.status, run.stdout) == (2, "")


@pytest.mark.parametrize(
    "key",
    [
        *("f1", "accuracy", "macro.recall", "weighted.precision", "types.PER.f1", "types.*.f1", "interval.low"),
        *("groups.travel.f1", "groups.*.types.*.recall", "baseline.f1", "baseline.delta", "baseline.high"),
        *("baseline.p_value", "baseline.types.PER.delta"),
    ],
)
def test_a_bound_in_percent_is_trouble(cli, key):
    line = "chunk-eval test.parquet test.conll --by domain --baseline baseline.conll --bootstrap 40"
    error = cli(f"{line} --max {key}=40").error
    assert "fractions" in error and f"--max {key}=0.4." in error
    assert "fractions" in cli(f"{line} --min {key}=-1.5").error


def test_a_count_may_have_any_bound_whatever_its_type_is_called(cli):
    Path("b.conll").write_text("a B-f1 B-f1\nb B-f1 B-recall\n")
    gates = "--max types.f1.gold=5 --max types.f1.correct=5 --max confusion.f1.f1=5 --max confusion.f1.recall=5"
    assert cli(f"chunk-eval b.conll --errors e.csv {gates} --max f1=1 --min f1=-1").status == 0


def test_a_star_gives_a_gate_for_every_key_at_its_level(cli):
    gates = cli("chunk-eval a.conll --min types.*.recall=0.5 --max types.PER.*=0.9 --json").json["gates"]
    assert [(gate["key"], gate["passed"]) for gate in gates[:4]] == [
        ("types.PER.recall", True),
        ("types.PER.NAM.recall", True),
        ("types.PER.gold", False),
        ("types.PER.pred", False),
    ]
    assert len(gates) == 2 + 6
    assert "--by" in cli("chunk-eval a.conll --min groups.*.f1=0").error
    assert "types.*.f2" in cli("chunk-eval a.conll --min types.*.f2=0").error


def test_fail_if_worse_is_the_gate_on_the_upper_end_of_the_change(cli):
    line = "chunk-eval test.conll:2 baseline.conll --baseline test.conll:2 --json"
    run = cli(f"{line} --fail-if-worse")
    assert run.status == 1 and run.json == cli(f"{line} --min baseline.high=0").json
    assert cli("chunk-eval test.conll --baseline baseline.conll --fail-if-worse").status == 0
    assert "--baseline" in cli("chunk-eval test.conll --fail-if-worse").error


def test_a_fall_that_was_meant_in_points_is_a_warning(cli):
    line = "chunk-eval a.conll --baseline a.conll:3 --min baseline.delta="
    assert "write --min baseline.delta=-0.01" in cli(f"{line}-1").stderr
    assert "fall of" not in cli(f"{line}-0.05").stderr


def test_micro_f1_is_not_taken_for_macro_f1(cli):
    error = cli("chunk-eval a.conll --min micro.f1=0.5").error
    assert "at the top" in error and "macro" not in error
