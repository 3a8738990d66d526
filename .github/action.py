"""The steps of action.yml. Its inputs arrive as environment variables, and no shell reads them."""

import json
import os
import shlex
import statistics
import subprocess
import sys
import tempfile
import textwrap
import venv
from pathlib import Path


def given(name: str) -> str:
    return os.environ.get(f"INPUT_{name.upper()}", "").strip()


def append(variable: str, text: str) -> None:
    """Add a line to the file that the runner names in this variable."""
    with open(os.environ[variable], "a", encoding="utf-8") as file:
        print(text, file=file)


def install() -> int:
    """Install the package into an environment of its own, so that the job's packages stay as they are."""
    if given("compile") not in ("true", "false"):
        raise ValueError("The input compile takes true or false.")
    folder = Path(tempfile.mkdtemp(prefix="seqeval-cli-", dir=os.environ["RUNNER_TEMP"]))
    venv.create(folder, with_pip=True)
    python = folder / ("Scripts" if os.name == "nt" else "bin") / "python"
    append("GITHUB_OUTPUT", f"python={python}")
    options = "-q", "--no-compile", f"--config-settings=wheel.cmake={given('compile')}"
    return subprocess.call([python, "-m", "pip", "install", *options, os.environ["GITHUB_ACTION_PATH"]])


def lines(name: str) -> list[str]:
    return [line.strip() for line in given(name).splitlines() if line.strip()]


def words(text: str) -> list[str]:
    """Split at spaces outside quotes. A backslash is itself, as in a Windows path or a regular expression."""
    lexer = shlex.shlex(text, posix=True)
    lexer.whitespace_split, lexer.commenters, lexer.escape = True, "", ""
    try:
        return list(lexer)
    except ValueError:
        raise ValueError("The input options has a quote that is not closed.") from None


def arguments(outputs: list[str]) -> list[str]:
    """Return the command and its arguments, given the options that name its outputs."""
    options = [*words(given("options")), *outputs]
    if given("config"):
        if both := [name for name in ("gold", "pred", "baseline", "min", "max") if given(name)]:
            raise ValueError(f"The input {both[0]} cannot go with config. Give it in that file.")
        return ["check", *options, "--", given("config")]
    if not given("gold"):
        raise ValueError("The input gold or config is required.")
    options += [f"--{name}={line}" for name in ("baseline", "min", "max") for line in lines(name)]
    return ["chunk-eval", *options, "--", given("gold"), *lines("pred")]


def set_outputs(result: Path) -> None:
    """Read a result, which has a line for each prediction and perhaps one for their summary."""
    append("GITHUB_OUTPUT", f"folder={result.parent}")
    records = [json.loads(line) for line in result.read_bytes().splitlines()]
    if (worst := records[0].get("worst")) is not None:
        records = [records[0]["sets"][worst]]
        append("GITHUB_OUTPUT", f"worst={' '.join(worst.splitlines())}")  # a second line would be another output
    append("GITHUB_OUTPUT", f"f1={statistics.mean(record['f1'] for record in records if 'f1' in record)}")


def evaluate() -> int:
    folder = Path(tempfile.mkdtemp(prefix="evaluation-", dir=os.environ["RUNNER_TEMP"]))
    result = folder / "result.json"
    # -P, lest a file of the checkout be imported in place of a library.
    command = [sys.executable, "-P", "-X", "utf8", "-m", "seqeval_cli"]
    command += arguments([f"--output={result}", f"--report={folder / 'report.html'}", "--format=markdown"])
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, encoding="utf-8")

    # Indented, messages are a block of code in the summary. In the log, a margin keeps the runner from obeying them.
    append("GITHUB_STEP_SUMMARY", f"{done.stdout}\n{textwrap.indent(done.stderr, '    ')}")
    sys.stdout.buffer.write(textwrap.indent(done.stdout + done.stderr, "> ").replace("##[", "## [").encode())
    if result.exists():
        set_outputs(result)
    return done.returncode


if __name__ == "__main__":
    try:
        sys.exit({"install": install, "evaluate": evaluate}[sys.argv[1]]())
    except ValueError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
