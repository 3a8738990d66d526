"""An upgrade does not make users redo the shards that they have finished."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from released.stored_records import FORMAT_1, LINES, OPTIONS, line_of

from seqeval_cli import __version__

AS_A_LATER_VERSION = """
import sys, seqeval_cli
seqeval_cli.__version__ = "99.0.0"
from seqeval_cli.cli import run
sys.exit(max(run(line.split()) for line in sys.argv[1:]))
"""


def files_in(*folders):
    """Each file with what a rewrite would change, even one of the same bytes."""
    files = [path for folder in folders for path in Path(folder).rglob("*") if path.is_file()]
    assert files
    return {str(path): (path.stat().st_ino, path.stat().st_mtime_ns) for path in files}


def figures(result):
    """Without what depends on the installation."""
    kept = {key: value for key, value in result.items() if key not in ("version", "kernel")}
    if "signature" in kept:
        kept["signature"] = re.sub(r"\|version:[^|]*", "", kept["signature"])
    return kept


def nearly(value, tolerance):
    if isinstance(value, dict):
        return {key: nearly(one, tolerance) for key, one in value.items()}
    if isinstance(value, list):
        return [nearly(one, tolerance) for one in value]
    return pytest.approx(value, rel=tolerance, abs=1e-12) if isinstance(value, float) else value


def copy_run(name):
    shutil.copytree(FORMAT_1 / "options", ".", dirs_exist_ok=True, ignore=shutil.ignore_patterns("runs"))
    shutil.copytree(FORMAT_1 / "options/runs" / name, f"runs/{name}")


@pytest.mark.parametrize("command", LINES)
def test_records_of_format_1_are_still_honoured(cli, command):
    shutil.copytree(FORMAT_1, ".", dirs_exist_ok=True, ignore=shutil.ignore_patterns("options"))
    stored = files_in(command)

    found = cli(f"{LINES[command]} -o {command}/ --resume --json").json
    assert files_in(command) == stored
    assert figures(found) == nearly(figures(cli(f"{LINES[command]} --json").json), 1e-9)


@pytest.mark.parametrize("name", OPTIONS)
def test_records_of_format_1_are_honoured_under_every_option(cli, name):
    copy_run(name)
    stored = files_in("runs")

    found = cli(f"{line_of(name)} --resume --json").json
    assert files_in("runs") == stored
    Path("fresh", name).mkdir(parents=True)
    fresh = cli(f"{line_of(name, 'fresh')} --json").json
    assert figures(found) == nearly(figures(fresh), 1e-5)  # the emissions are float32


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("chunks-defaults", "--match overlap"),
        ("chunks-exclude", "--seed 8"),
        ("score-softmax", "--dtype float64"),
        ("decode-softmax", "--confidence"),
        ("einsum-steps", "--column scores"),
    ],
)
def test_records_of_format_1_are_not_honoured_under_other_settings(cli, name, change):
    copy_run(name)
    stored = files_in("runs")

    assert cli(f"{line_of(name)} {change} --resume").status == 0
    assert not files_in("runs").items() & stored.items()


def test_a_new_record_has_the_documented_keys_in_the_documented_places(cli):
    copy_run("chunks-errors")
    assert cli("chunk-eval named -o results/").status == cli("crf-decode ids --transitions none -o paths/").status == 0
    beside = Path("results/_resume/part-0.parquet.json").read_bytes()
    inside = pq.read_metadata("paths/part-0.parquet").metadata[b"seqeval-cli.resume"]
    keys = {"format", "version", "settings", "inputs", "outputs", "first", "sequences", "tokens", "total", "notices"}
    for text in (beside, inside):
        assert keys <= json.loads(text.splitlines()[0]).keys()


@pytest.mark.xfail(__version__ == "0.1.0", reason="0.1.0 has its version in the digest of chunk-eval's settings")
@pytest.mark.parametrize(
    ("source", "lines", "outputs"),
    [
        (FORMAT_1, [f"{line} -o {command}/" for command, line in LINES.items()], list(LINES)),
        (FORMAT_1 / "options", [line_of(name) for name in OPTIONS], ["runs"]),
    ],
    ids=["commands", "options"],
)
def test_a_later_version_redoes_nothing(tmp_path, source, lines, outputs):
    shutil.copytree(source, tmp_path, dirs_exist_ok=True)
    folders = [tmp_path / name for name in outputs]
    stored = files_in(*folders)

    command = [sys.executable, "-c", AS_A_LATER_VERSION, *(f"{line} --resume --json" for line in lines)]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert [json.loads(line)["version"] for line in done.stdout.splitlines()] == ["99.0.0"] * len(lines)
    assert files_in(*folders) == stored
