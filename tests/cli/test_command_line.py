import importlib.util
import os
import re
import subprocess
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from seqeval_cli import __version__
from seqeval_cli.options import COMMANDS


def examples(command):
    return COMMANDS[command].load("options").examples


def in_a_process(line, *flags):
    command = [sys.executable, *flags, "-m", "seqeval_cli", *line.split()]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | {"COLUMNS": "80"})


@pytest.mark.parametrize("command", COMMANDS)
def test_help_groups_the_options_and_ends_with_examples_that_run(cli, command):
    text = cli(f"{command} --help").stdout
    assert text.index("Output") < text.index("Running") < text.index("Examples")
    for example in examples(command):
        run = cli(f"{command} {example}")
        assert (run.status, run.stderr) == (0, ""), example


def test_the_overview_groups_the_commands_and_puts_scoring_first(cli):
    text = cli("--help").stdout
    places = [text.index(word) for word in ("Score predictions", "chunk-eval", "a corpus", "validate", "crf-decode")]
    assert places == sorted(places)


def test_the_version_and_usage_errors(cli):
    assert cli("--version").stdout == f"seqeval-cli {__version__}\n"
    assert "--stirct" in cli("chunk-eval test.conll --stirct").error
    assert "evaluate" in cli("evaluate").error
    assert "--threads" in cli("chunk-eval test.conll --threads 0").error


def test_the_environment_chooses_the_device(cli, monkeypatch):
    monkeypatch.setenv("SEQEVAL_DEVICE", "numpy")
    found = cli("crf-decode emissions.npy --lod lod.npy --transitions none --json").json
    assert (found["device"], found["kernel"]) == ("numpy", "numpy")
    assert "cuda:999" in cli("chunk-eval test.conll --device cuda:999").error


@pytest.mark.parametrize(
    "line",
    [
        "chunk-eval gold.npy emissions.npy --lod lod.npy --tags tags.txt",
        "crf-score emissions.npy gold.npy --lod lod.npy --transitions transitions.npy -o s.npy",
        "crf-decode emissions.npy --lod lod.npy --tags tags.txt --transitions transitions.npy -o p.npy",
        "einsum tk,hk->th emissions.npy head.npy --lod lod.npy -o r.npy",
        "multi-dot chain.npz:x0 chain.npz:x1 --grad g.npz",
        "compare emissions.npy emissions.npy",
    ],
)
def test_arrays_need_no_pyarrow(cli, line):
    done = in_a_process(line, "-X", "importtime")
    imported = set(re.findall(r"\| +(\w+)", done.stderr))
    assert done.returncode == 0 and "numpy" in imported
    assert not imported & {"pyarrow", "cupy", "distributed", "concurrent", "hashlib", "msgspec", "psutil"}


def test_a_plain_run_imports_nothing_that_only_options_and_other_formats_need(cli):
    done = in_a_process("chunk-eval test.conll --json", "-X", "importtime")
    imported = {name.removeprefix("seqeval_cli.") for name in re.findall(r"\| +(\S+)", done.stderr)}
    libraries = {"rich", "concurrent.futures", "hashlib", "msgspec", "psutil", "numpy.ma", "numpy.random"}
    ours = {"commands.chunk_eval.uncertainty", "commands.gates", "chunks.text", "files.outputs.tables", "run.resume"}
    assert done.returncode == 0 and "chunks.counts" in imported and not imported & (libraries | ours)
    assert all(importlib.util.find_spec(f"seqeval_cli.{name}") for name in ours)


@pytest.mark.parametrize("flags", ["--match=untyped -o a.json", "-oa.json --match untyped --ignore-id -100"])
def test_a_flag_is_known_however_its_value_is_attached(cli, flags):
    assert cli(f"chunk-eval test.conll {flags}").status == 0
    assert "match:untyped" in Path("a.json").read_text()


def test_a_mistyped_flag_is_told_the_right_one(cli):
    assert "--strict" in cli("chunk-eval test.conll --json --stirct").error


@pytest.mark.parametrize("source", ["test.conll", "scored.parquet"])
def test_plain_scoring_does_not_wait_for_pyarrow_compute(cli, source):
    pq.write_table(pa.table({"gold": [["B-PER", "O"]], "pred": [["B-PER", "O"]]}), "scored.parquet")
    done = in_a_process(f"chunk-eval {source}", "-X", "importtime")
    imported = re.findall(r"\| +(\S+)", done.stderr)
    assert done.returncode == 0 and "pyarrow" in imported and "pyarrow.compute" not in imported


def test_a_table_is_written_in_a_real_process(cli):
    done = in_a_process("crf-decode test.parquet --transitions transitions.npy --tags tags.txt -o p.parquet")
    assert (done.returncode, done.stderr) == (0, "")
    assert cli("compare p.parquet:pred test.conll:-1").status == 0


@pytest.mark.parametrize("line", ["--help", "chunk-eval --help"])
def test_help_needs_no_numpy(line):
    done = in_a_process(line, "-X", "importtime")
    assert done.returncode == 0 and "numpy" not in re.findall(r"\| +(\w+)", done.stderr)


def test_an_option_of_one_value_that_is_given_twice_is_a_warning_and_the_last_wins(cli):
    run = cli("chunk-eval test.conll --match exact --match=untyped --json")
    assert "--match takes one value" in run.stderr and "match:untyped" in run.json["signature"]


@pytest.mark.parametrize("command", ["chunk-eval", "crf-score"])
def test_shards_from_an_unquoted_glob_are_told_to_quote_it(cli, command):
    for number in range(3):
        Path(f"part-{number}.conll").write_text("a O O\n" * (number + 1))
    assert "put the glob in quotes" in cli(f"{command} part-0.conll part-1.conll part-2.conll").error
    Path("part-0.conll").rename("gold.conll")
    assert "glob" not in cli(f"{command} gold.conll part-1.conll part-2.conll").error


def test_the_short_help_has_a_dozen_options_and_the_long_one_explains_each_rule(cli):
    short, long = (cli(f"chunk-eval {flag}").stdout for flag in ("-h", "--help"))
    usual, every = (set(re.findall(r"(?m)^[│|] (--[a-z-]+)", text)) - {"--help"} for text in (short, long))
    assert {"--match", "--baseline", "--output"} < usual < every and len(usual) == 12
    assert "chunk-eval --help" in short
    for rule in ("exact", "untyped", "overlap", "partial", "text", "distinct", "token", "link"):
        assert re.search(rf"(?m)^[│|] +{rule}: \w", long)
    assert "--transitions" in cli("crf-decode -h").stdout
