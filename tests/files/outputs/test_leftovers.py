"""What a killed run leaves behind does not outlast the next run, nor hinder it."""

import errno
import os
import subprocess
import sys

import pytest
from files.corpus import conll, write

fcntl = pytest.importorskip("fcntl")

STAGING = """
import os, sys
from seqeval_cli.files.outputs.staging import Staged, partial_beside
staged = Staged("out.json")
staged.close()
os.mkdir(partial_beside(staged.target.path))
print(flush=True)
sys.stdin.read()
"""


def hidden():
    return [name for name in os.listdir() if name.startswith(".")]


def test_a_temporary_file_is_removed_once_its_run_is_dead(cli):
    write("a.conll", conll())
    with subprocess.Popen([sys.executable, "-c", STAGING], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:
        other.stdout.readline()
        assert cli("chunk-eval a.conll -o out.json").status == 0 and len(hidden()) == 2
        other.kill()
    assert cli("chunk-eval a.conll -o out.json").status == 0 and hidden() == []


def test_without_flock_an_old_lock_does_not_bar_the_folder(cli, monkeypatch):
    def missing(*_):
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr(fcntl, "flock", missing)
    write("a.conll", conll())
    write("out/.seqeval-cli.lock", "1\nanother-host\n")
    run = cli("chunk-eval a.conll -o out/ --resume --json")
    assert run.json["correct"] == 3 and "cannot be locked" in run.stderr
