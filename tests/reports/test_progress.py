"""The progress bar, on a pseudo-terminal."""

import contextlib
import os
import re
import select
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from run.servers import PATIENCE, STALL

pty = pytest.importorskip("pty")


def test_a_terminal_sees_shards_speed_and_time_left_and_stdout_the_result_alone(cli, table, processes):
    ours, theirs = pty.openpty()
    processes.callback(os.close, ours)
    code = STALL.format(after=9, signal="stalled") + "from seqeval_cli.cli import main; main()"
    command = [sys.executable, "-c", code, "chunk-eval", "shards", "-o", "out/", "--threads", "1", "--json"]
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "80"}
    run = processes.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE, stderr=theirs, env=environment))
    processes.callback(run.kill)
    os.close(theirs)

    shown = b""
    while not re.search(rb"4/13 shards, [\d,]+ tokens, [\d,]+ tokens/s, \d+:\d\d:\d\d left", shown):
        assert select.select([ours], [], [], PATIENCE)[0] and len(shown) < 100_000, shown[-300:]
        shown += os.read(ours, 4096)
    Path("stalled-release").touch()
    with contextlib.suppress(OSError):  # how Linux ends a terminal's input
        while os.read(ours, 4096):
            pass
    assert run.stdout.read().decode() == cli("chunk-eval shards --json").stdout


@pytest.mark.parametrize("is_terminal", [True, False])
def test_a_pipe_sees_no_bar_where_a_terminal_does(cli, table, monkeypatch, is_terminal):
    class AtOnce(threading.Timer):
        def start(self):
            self.function()

    monkeypatch.setattr(threading, "Timer", AtOnce)  # so that even this short run is long enough
    monkeypatch.setenv("FORCE_COLOR", "1")  # as CI does, which makes Rich draw on anything
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys.stderr, "isatty", lambda: is_terminal)
    shown = cli("chunk-eval shards --json").stderr
    assert "13 shards" in shown if is_terminal else shown == ""
