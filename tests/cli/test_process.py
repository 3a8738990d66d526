"""What only a real process shows: pipes, signals and a full disk."""

import json
import os
import resource
import signal
import subprocess
import sys

import numpy as np
import pytest
from files.corpus import FIGURES, GOLD, PRED, TOKENS, conll

COMMAND = [sys.executable, "-m", "seqeval_cli"]


def shell(line, folder, text=""):
    """`$@` is the command."""
    command = ["bash", "-c", line, "bash", *COMMAND]
    return subprocess.run(command, cwd=folder, input=text, capture_output=True, encoding="utf-8", timeout=120)


def test_stdin_and_process_substitution(tmp_path):
    (tmp_path / "pred").write_text(conll(TOKENS, PRED), encoding="utf-8")
    run = shell('TMPDIR=. "$@" chunk-eval - <(cat pred) --json', tmp_path, conll(TOKENS, GOLD))
    assert FIGURES.items() <= json.loads(run.stdout).items()
    assert os.listdir(tmp_path) == ["pred"]


def test_a_closed_pipe_is_quiet():
    reader, writer = os.pipe()
    os.close(reader)
    run = subprocess.run([*COMMAND, "chunk-eval", "-"], input=b"a O O\n", stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (run.returncode, run.stderr) == (0, b"")


@pytest.mark.parametrize("output", ["old.parquet", "old.npy", "old.conll"])
def test_a_full_disk_spares_the_old_output(tmp_path, output):
    np.save(tmp_path / "a.npy", np.random.default_rng(0).normal(size=(1, 50_000, 4)))
    (tmp_path / output).write_text("old")
    run = subprocess.run(
        [*COMMAND, "crf-decode", "a.npy", "--transitions", "none", "-o", output],
        cwd=tmp_path,
        env=os.environ | {"PYTHONDONTWRITEBYTECODE": "1"},
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096)),
    )
    assert (run.returncode, run.stdout) == (2, "")
    assert run.stderr == f"error: {output}: cannot be written: File too large.\n"
    assert sorted(os.listdir(tmp_path)) == ["a.npy", output] and (tmp_path / output).read_text() == "old"


def test_ctrl_c_exits_130_and_spares_the_old_output(tmp_path):
    np.save(tmp_path / "a.npy", np.zeros((2_000_000, 2), np.float32))
    (tmp_path / "old.npy").write_text("old")
    arguments = ["crf-decode", "a.npy", "--transitions", "none", "--device", "numpy", "-o", "old.npy"]
    with subprocess.Popen(
        [*COMMAND, *arguments],
        cwd=tmp_path,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        assert b"one sequence" in process.stderr.readline()  # so the output is staged, and the work has begun
        process.send_signal(signal.SIGINT)
        assert (process.wait(), process.stderr.read()) == (130, b"")
    assert sorted(os.listdir(tmp_path)) == ["a.npy", "old.npy"] and (tmp_path / "old.npy").read_text() == "old"


@pytest.mark.parametrize("line", ["chunk-eval - >&-", "chunk-eval - >/dev/full", "--version >/dev/full"])
def test_a_result_that_cannot_be_printed_is_an_error(tmp_path, line):
    run = shell(f'"$@" {line}', tmp_path, conll())
    assert run.returncode == 2 and "cannot be printed" in run.stderr


@pytest.mark.parametrize("redirection", ["2>&-", "2>/dev/full"])
def test_a_lost_message_changes_nothing(tmp_path, redirection):
    run = shell(f'"$@" chunk-eval - --json --match exact --match exact -o a.json {redirection}', tmp_path, conll())
    assert run.returncode == 0 and FIGURES.items() <= json.loads(run.stdout).items()
    assert (tmp_path / "a.json").read_text() == run.stdout
    assert shell(f'"$@" chunk-eval absent {redirection}', tmp_path).returncode == 2
