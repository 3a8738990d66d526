"""The steps of action.yml. Its inputs arrive as environment variables, and no shell reads them."""

import json
import os
import shlex
import subprocess
import sys
import tempfile
import textwrap
import venv
from pathlib import Path


def given(name: str) -> str:
    return os.environ.get(f"INPUT_{name.upper()}", "").strip()


def append(variable: str, text: str) -> None:
    """To the file that the runner names in this variable."""
    with open(os.environ[variable], "a", encoding="utf-8") as file:
        print(text, file=file)


def install() -> int:
    """Into an environment of its own, so that the job's packages stay as they are."""
    if given("compile") not in ("true", "false"):
        raise ValueError("The input compile takes true or false.")
    folder = Path(tempfile.mkdtemp(prefix="seqeval-cli-", dir=os.environ["RUNNER_TEMP"]))
    venv.create(folder, with_pip=True)
    python = folder / ("Scripts" if os.name == "nt" else "bin") / "python"
    append("GITHUB_OUTPUT", f"python={python}")
    options = "-q", "--no-compile", f"--config-settings=wheel.cmake={given('compile')}"
    return subprocess.call([python, "-m", "pip", "install", *options, os.environ["GITHUB_ACTION_PATH"]])


def evaluate() -> int:
    if not given("gold"):
        raise ValueError("The input gold is required.")
    folder = Path(tempfile.mkdtemp(prefix="evaluation-", dir=os.environ["RUNNER_TEMP"]))
    result = folder / "result.json"
    # -P, lest a file of the checkout be imported in place of a library.
    command = [sys.executable, "-P", "-X", "utf8", "-m", "seqeval_cli", "chunk-eval", *shlex.split(given("options"))]
    command += [f"--baseline={given('baseline')}"] if given("baseline") else []
    for gate in ("min", "max"):
        command += [f"--{gate}={line.strip()}" for line in given(gate).splitlines() if line.strip()]
    command += [f"--output={result}", f"--report={folder / 'report.html'}", "--format=markdown"]
    command += ["--", given("gold"), *([given("pred")] if given("pred") else [])]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, encoding="utf-8")

    # Indented, messages are a block of code in the summary. In the log, a margin keeps the runner from obeying them.
    append("GITHUB_STEP_SUMMARY", f"{done.stdout}\n{textwrap.indent(done.stderr, '    ')}")
    sys.stdout.buffer.write(textwrap.indent(done.stdout + done.stderr, "> ").replace("##[", "## [").encode())
    if result.exists():
        append("GITHUB_OUTPUT", f"folder={folder}\nf1={json.loads(result.read_bytes())['f1']}")
    return done.returncode


if __name__ == "__main__":
    try:
        sys.exit({"install": install, "evaluate": evaluate}[sys.argv[1]]())
    except ValueError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
