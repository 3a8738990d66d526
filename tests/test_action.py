"""The steps of action.yml, run as GitHub's runner would, less those that call other actions."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml

ROOT = Path(__file__).parent.parent
ACTION = yaml.safe_load((ROOT / "action.yml").read_text("utf-8"))
STEPS = {step.get("id"): step for step in ACTION["runs"]["steps"]}


@pytest.fixture
def action(sample, tmp_path, unavailable):
    """Unless it is installing, this Python stands for the one that the action would have made."""
    bash = shutil.which("bash") or unavailable("needs bash")
    checkout = shutil.copytree(sample, tmp_path / "checkout")
    summary, output = tmp_path / "summary", tmp_path / "output"
    runner = {"GITHUB_ACTION_PATH": ROOT, "RUNNER_TEMP": tmp_path, "GITHUB_STEP_SUMMARY": summary}

    def run(installing=False, **inputs):
        known = {
            f"inputs.{name}": inputs.get(name, about.get("default", "")) for name, about in ACTION["inputs"].items()
        }
        known |= dict.fromkeys(["steps.python.outputs.python-path", "steps.install.outputs.python"], sys.executable)

        def filled(text):
            return re.sub(r"\$\{\{ (\S+) \}\}", lambda found: known.get(found[1], ""), text)

        summary.write_text("")
        for name in ["install", "evaluate"] if installing else ["evaluate"]:
            output.write_text("")
            environment = os.environ | runner | {"GITHUB_OUTPUT": output}
            environment |= {variable: filled(text) for variable, text in STEPS[name]["env"].items()}
            command = [bash, "--noprofile", "--norc", "-eo", "pipefail", "-c", STEPS[name]["run"]]
            done = subprocess.run(command, cwd=checkout, env=environment, capture_output=True, encoding="utf-8")
            known |= dict(f"steps.{name}.outputs.{line}".split("=", 1) for line in output.read_text().splitlines())
            if done.returncode:
                break
        return SimpleNamespace(
            status=done.returncode,
            log=done.stdout + done.stderr,
            summary=summary.read_text("utf-8"),
            kept=filled(STEPS[None]["with"]["path"]),
            f1=filled(ACTION["outputs"]["f1"]["value"]),
            worst=filled(ACTION["outputs"]["worst"]["value"]),
        )

    run.checkout = checkout
    return run


def test_no_script_holds_an_expression():
    assert [step["id"] for step in STEPS.values() if "${{" in step.get("run", "")] == []


def test_a_failed_gate_fails_the_step_and_still_leaves_the_summary_and_the_report(action, cli, sample):
    gates = {"min": "f1=0.5\n\ntypes.*.f1=0.1\n", "max": "f1=0.6", "options": "--strict --scheme 'IOB2'"}
    done = action(gold="test.parquet", pred="test.conll", baseline="baseline.conll", **gates)
    want = cli(f"chunk-eval '{sample}/test.conll' --strict --scheme IOB2 --json").json["f1"]
    result = json.loads(Path(done.kept, "result.json").read_text("utf-8"))
    assert (done.status, float(done.f1), result["f1"]) == (1, want, want)
    assert [gate["key"] for gate in result["gates"] if not gate["passed"]] == ["f1"]
    assert "baseline" in result and "| PER" in done.summary
    assert Path(done.kept, "report.html").stat().st_size > 1000


@pytest.mark.parametrize(
    ("page", "verdict"), [("reference/action.md", "not significantly worse"), ("guides/release.md", "release passed")]
)
def test_the_job_in_the_manual_passes(action, page, verdict):
    job = yaml.safe_load(re.search(r"```yaml\n(.*?)```", (ROOT / "docs" / page).read_text("utf-8"), re.S)[1])
    inputs = job["jobs"]["tagger"]["steps"][-1]["with"]
    assert inputs.keys() <= ACTION["inputs"].keys()
    done = action(**inputs)
    assert done.status == 0, done.log
    assert verdict in done.summary


def test_a_release_is_checked_and_its_page_is_kept(action):
    done = action(config="release.toml")
    result = json.loads(Path(done.kept, "result.json").read_text("utf-8"))
    assert (done.status, done.worst, float(done.f1)) == (0, "tags", result["sets"]["tags"]["f1"])
    assert done.summary.startswith("### The release passed") and Path(done.kept, "report.html").exists()


@pytest.mark.parametrize("inputs", [{}, {"config": "release.toml", "min": "f1=1"}, {"gold": "a", "options": "'"}])
def test_inputs_that_do_not_fit_are_refused(action, inputs):
    done = action(**inputs)
    assert done.status == 2 and done.log.startswith("error: The input")


def test_a_result_of_several_lines_is_kept(action):
    done = action(gold="test.parquet", pred="test.conll:3\nbaseline.conll\n", options="--summary")
    *each, last = map(json.loads, Path(done.kept, "result.json").read_text("utf-8").splitlines())
    assert (done.status, len(each), float(done.f1)) == (0, 2, pytest.approx(last["summary"]["f1"]["mean"]))


def test_a_backslash_in_the_options_stays(action):
    assert r"data\train.conll: no such file" in action(gold="test.conll", options=r"--train data\train.conll").log


@pytest.mark.parametrize("step", ["install", "evaluate"])
def test_python_is_told_where_its_library_is(step, tmp_path):
    (python := tmp_path / "bin" / "python").parent.mkdir()
    python.write_text('#!/bin/sh\necho "$LD_LIBRARY_PATH"\n')
    python.chmod(0o755)
    environment = os.environ | {"BASE_PYTHON": str(python), "PYTHON": str(python), "LD_LIBRARY_PATH": "/own"}
    done = subprocess.run(["bash", "-c", STEPS[step]["run"]], env=environment, capture_output=True, text=True)
    assert done.stdout == f"{tmp_path}/lib:/own\n"
    assert STEPS[step]["env"]["BASE_PYTHON"] == "${{ steps.python.outputs.python-path }}"


def test_inputs_stay_text(action):
    name = "--a $(touch ran) `touch ran`; touch ran '\".conll"
    shutil.copy(action.checkout / "test.conll", action.checkout / name)
    done = action(gold=name, options="--exclude '$(touch ran)' --exclude $HOME --exclude *")
    assert done.status == 0, done.log
    assert not (action.checkout / "ran").exists()


def test_an_error_is_in_the_summary_and_gives_the_runner_no_orders(action):
    done = action(gold="absent\n::error::order\n##[error]order")
    assert (done.status, done.kept, done.f1) == (2, "", "")
    assert "    error: " in done.summary
    assert not re.search(r"^\s*::|##\[", done.log, re.M)


@pytest.mark.slow
def test_it_installs_and_evaluates(action):
    done = action(installing=True, gold="test.conll", min="f1=0.9")
    assert done.status == 0, done.log
    assert 0.9 < float(done.f1) < 1
