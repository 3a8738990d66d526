"""Real processes for the tests to start and stop. Every server listens on 127.0.0.1 alone."""

import os
import re
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

PATIENCE = 60  # seconds; only a test that fails waits so long

# Makes a process stand still where it would put a file in place, after it has put some there, and say so.
STALL = """
import pathlib, threading
from seqeval_cli.files.outputs.staging import Staged
def stalling(self, commit=Staged.commit, commits=[]):
    commits.append(self)
    if len(commits) > {after}:
        pathlib.Path({signal!r}).touch()
        while not pathlib.Path({signal!r} + "-release").exists():
            threading.Event().wait(0.05)
    commit(self)
if Staged.commit.__name__ == "commit":  # Dask runs a preload twice
    Staged.commit = stalling
"""


def wait_for(condition):
    deadline = time.monotonic() + PATIENCE
    while not (found := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)
    return found


class Processes(ExitStack):
    def __init__(self, folder):
        super().__init__()
        self.folder = Path(folder)
        self._started = 0

    def start(self, *command, cwd=None, env=None):
        """Its stdout and stderr go to the file `log`."""
        self._started += 1
        log = self.folder / f"process-{self._started}.log"
        with log.open("w") as file:
            process = subprocess.Popen(
                list(map(str, command)), cwd=cwd or self.folder, env=os.environ | (env or {}), stdout=file, stderr=file
            )
        process.log = log
        self.callback(process.wait)
        self.callback(process.kill)
        return process

    def command(self, line, prelude=""):
        """seqeval-cli in the current folder, after some Python."""
        code = f"{prelude}\nfrom seqeval_cli.cli import main\nmain()"
        return self.start(sys.executable, "-c", code, *line.split(), cwd=Path.cwd())

    def scheduler(self):
        process = self._dask("scheduler", "--port", 0)
        process.address = logged(process, r"Scheduler at:\s+(tcp://127\.0\.0\.1:\d+)")[1]
        return process

    def workers(self, scheduler, count=1, prelude="pass", env=None):
        """Once the scheduler knows them."""
        (script := self.folder / f"prelude_{self._started}.py").write_text(prelude)
        options = ("--nthreads", 1, "--no-nanny", "--memory-limit", 0, "--local-directory", self.folder)
        started = [
            self._dask("worker", scheduler.address, *options, "--preload", script, env=env) for _ in range(count)
        ]
        for process in started:
            logged(process, "Registered to")
        return started

    def _dask(self, *arguments, env=None):
        private = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")
        return self.start(sys.executable, "-m", "dask", *arguments, *private, env=env)


def logged(process, pattern):
    def search():
        ended, text = process.poll() is not None, process.log.read_text()
        found = re.search(pattern, text)
        assert found or not ended, text
        return found

    return wait_for(search)
