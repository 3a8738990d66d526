"""Every flag, positional and exit status of 0.1.0 is still there."""

import re
from pathlib import Path

import numpy as np
import pytest

import seqeval_cli

pytestmark = pytest.mark.usefixtures("in_sample")

# A flag, its short form, and the name of its value if it takes one.
FLAGS = {
    "chunk-eval": (
        "--help -h; --scheme SCHEME; --strict; --match RULE; --types A,B; --exclude TYPE; --by COLUMN; --tags NAMES;"
        " --pred-tags NAMES; --baseline-tags NAMES; --num-chunk-types N; --suffix; --lod SOURCE; --lengths SOURCE;"
        " --mask SOURCE; --group-by COLUMN; --encoding NAME; --ignore-id ID; --no-padding; --id COLUMN;"
        " --baseline SOURCE; --bootstrap N; --seed N; --min KEY=VALUE; --max KEY=VALUE; --output -o FILE; --summary;"
        " --errors FILE; --report FILE.html; --format FORMAT; --json; --device DEVICE; --threads N; --max-memory SIZE;"
        " --scheduler ADDRESS; --resume"
    ),
    "crf-score": (
        "--help -h; --transitions SOURCE; --start SOURCE; --end SOURCE; --layout LAYOUT; --constrain;"
        " --scheme SCHEME; --dtype TYPE; --tags NAMES; --suffix; --lod SOURCE; --lengths SOURCE; --mask SOURCE;"
        " --group-by COLUMN; --encoding NAME; --ignore-id ID; --no-padding; --id COLUMN; --output -o FILE;"
        " --per-sequence; --marginals FILE; --grad-emissions FILE; --grad-transitions FILE; --weights SOURCE;"
        " --worst N; --rank-by KEY; --format FORMAT; --json; --min KEY=VALUE; --max KEY=VALUE; --device DEVICE;"
        " --threads N; --max-memory SIZE; --scheduler ADDRESS; --resume"
    ),
    "crf-decode": (
        "--help -h; --transitions SOURCE; --start SOURCE; --end SOURCE; --layout LAYOUT; --constrain;"
        " --scheme SCHEME; --dtype TYPE; --tags NAMES; --suffix; --lod SOURCE; --lengths SOURCE; --mask SOURCE;"
        " --group-by COLUMN; --encoding NAME; --ignore-id ID; --no-padding; --id COLUMN; --output -o FILE;"
        " --per-sequence; --marginals FILE; --top-k N; --confidence; --chunks FILE; --worst N; --format FORMAT;"
        " --json; --min KEY=VALUE; --max KEY=VALUE; --device DEVICE; --threads N; --max-memory SIZE;"
        " --scheduler ADDRESS; --resume"
    ),
    "einsum": (
        "--help -h; --case CASE; --dtype TYPE; --lod SOURCE; --lengths SOURCE; --group-by COLUMN; --encoding NAME;"
        " --output -o FILE; --column NAME; --explain; --format FORMAT; --json; --min KEY=VALUE; --max KEY=VALUE;"
        " --device DEVICE; --threads N; --max-memory SIZE; --scheduler ADDRESS; --resume"
    ),
    "multi-dot": (
        "--help -h; --lod SOURCE; --lengths SOURCE; --group-by COLUMN; --encoding NAME; --upstream SOURCE;"
        " --tangents FILE.npz; --dtype TYPE; --output -o FILE; --column NAME; --explain; --grad FILE.npz;"
        " --grad-grad FILE.npz; --format FORMAT; --json; --min KEY=VALUE; --max KEY=VALUE; --device DEVICE;"
        " --threads N; --max-memory SIZE; --scheduler ADDRESS; --resume"
    ),
    "compare": (
        "--help -h; --atol A; --rtol R; --ulps N; --equal-nan; --allow N; --axis N; --broadcast SIDE; --squeeze;"
        " --lengths SOURCE; --mask SOURCE; --group-by COLUMN; --encoding NAME; --output -o FILE; --format FORMAT;"
        " --json; --min KEY=VALUE; --max KEY=VALUE; --device DEVICE; --threads N; --max-memory SIZE"
    ),
}
POSITIONALS = {
    "chunk-eval": "GOLD [PRED]...",
    "crf-score": "EMISSIONS [GOLD]",
    "crf-decode": "EMISSIONS [GOLD]",
    "einsum": "EQUATION SOURCE...",
    "multi-dot": "SOURCE...",
    "compare": "X Y",
}
# Each command, and a number in its JSON that lies between 1 and a million.
RUNS = {
    "chunk-eval test.conll": "tokens",
    "crf-score test.parquet --transitions transitions.npy --tags tags.txt": "tokens",
    "crf-decode test.parquet --transitions none": "tokens",
    "einsum ij->j head.npy": "shape.0",
    "multi-dot hidden.parquet:hidden head.npy": "shape.0",
    "compare head.npy head.npy": "size",
}


def flags_in(help):
    rows = re.findall(r"^[│|][ *]{1,4}(--[a-z-]+)(?: +(-[a-z])\b)?(?: +([A-Z]\S*)(?=  +\w| +\[))?", help, re.MULTILINE)
    return [" ".join(filter(None, row)) for row in rows]


@pytest.mark.parametrize("command", FLAGS)
def test_no_flag_is_withdrawn(cli, command):
    found = flags_in(cli(f"{command} --help").stdout)
    assert [flag for flag in re.split(r";\s+", FLAGS[command].strip()) if flag not in found] == []


@pytest.mark.parametrize("command", POSITIONALS)
def test_positionals_keep_their_order(cli, command):
    usage = " ".join(re.sub("[{}]", "", cli(f"{command} -h").stdout).split())
    assert f"seqeval-cli {command} [OPTIONS] {POSITIONALS[command]} " in usage
    assert command in cli("--help").stdout


def test_the_version_is_printed(cli):
    assert cli("--version").stdout == f"seqeval-cli {seqeval_cli.__version__}\n"


@pytest.mark.parametrize(("line", "key"), RUNS.items())
def test_gates_repeat_and_a_failed_one_exits_1(cli, line, key):
    run = cli(f"{line} --min {key}=1e6 --min {key}=1 --max {key}=1 --max {key}=1e6 --json")
    assert run.status == 1
    assert [gate["passed"] for gate in run.json["gates"]] == [False, True, False, True]


def test_exclude_repeats(cli):
    types = cli("chunk-eval test.conll --json").json["types"].keys()
    assert {"PER", "LOC"} < types
    assert cli("chunk-eval test.conll --exclude PER --exclude LOC --json").json["types"].keys() == types - {
        "PER",
        "LOC",
    }


@pytest.mark.parametrize(
    "line",
    [
        "chunk-eval rows.jsonl",
        "crf-score rows.jsonl --transitions none --tags O,B-X",
        "crf-decode rows.jsonl --transitions none",
        "einsum tk->tk rows.jsonl:emissions -o out.parquet",
        "multi-dot rows.jsonl:emissions vector.npy -o out.parquet",
        "compare rows.jsonl rows.jsonl",
    ],
)
def test_group_by_repeats(cli, line):
    """Either key alone returns to a value that it had, which is an error."""
    row = '{{"a": {}, "b": {}, "gold": "O", "pred": "O", "emissions": [1.0, 2.0]}}\n'
    Path("rows.jsonl").write_text("".join(row.format(*keys) for keys in ((0, 0), (1, 0), (0, 1), (1, 1), (2, 0))))
    np.save("vector.npy", np.ones(2))
    assert cli(f"{line} --group-by a --group-by b").status == 0
    assert cli(f"{line} --group-by a").status == cli(f"{line} --group-by b").status == 2


@pytest.mark.parametrize(
    ("line", "values"),
    [
        (
            "chunk-eval bare.conll --scheme",
            "IOB2 IOB BIO IOB1 IOE2 IOE IOE1 IOBES BIOES BILOU BMES IO plain token iob2",
        ),
        ("chunk-eval bare.conll --match", "exact untyped overlap partial"),
        ("chunk-eval bare.conll --format", "table json markdown conlleval"),
        ("chunk-eval bare.conll --max-memory", "2GB 512MiB"),
        ("crf-score emissions.npy gold.npy --lod lod.npy --transitions none --worst 1 --rank-by", "nll nll_per_token"),
        ("crf-decode emissions.npy --transitions none --dtype", "float32 float64"),
        ("crf-decode emissions.npy --lod lod.npy --transitions square.npy --layout", "from-to to-from paddle-viterbi"),
        (
            "crf-decode emissions.npy --lod lod.npy --transitions square.npy "
            "--tags a,b,c,d,e,f,g,<START>,<STOP> --layout",
            "flair",
        ),
        ("einsum ij->j head.npy --case", "fold keep"),
        ("compare head.npy head.npy --broadcast", "y both none BOTH"),
    ],
)
def test_no_value_of_a_choice_is_withdrawn(cli, line, values):
    Path("bare.conll").write_text("a O O\n")
    np.save("square.npy", np.zeros((9, 9)))
    assert [value for value in values.split() if cli(f"{line} {value}").status != 0] == []


@pytest.mark.parametrize("line", RUNS)
def test_success_exits_0_and_trouble_2(cli, line):
    assert [cli(f"{line} --format {format}").status for format in ("table", "json", "markdown")] == [0, 0, 0]
    assert "--no-such-flag" in cli(f"{line} --no-such-flag").error
    assert "absent" in cli(re.sub(r"\w+(?=\.[a-z])", "absent", line, count=1)).error


@pytest.mark.parametrize(("options", "status"), [("", 1), ("--atol 1", 0), ("--allow 1000000", 0)])
def test_a_difference_exits_1(cli, options, status):
    assert cli(f"compare chain-half.npz chain.npz {options}").status == status


@pytest.mark.parametrize("line", RUNS)
def test_the_environment_sets_the_default_device(cli, monkeypatch, line):
    monkeypatch.delenv("SEQEVAL_DEVICE", raising=False)
    assert cli(f"{line} --json").json["device"] == "cpu"
    monkeypatch.setenv("SEQEVAL_DEVICE", "numpy")
    assert cli(f"{line} --json").json["device"] == "numpy"
    assert cli(f"{line} --device cpu --json").json["device"] == "cpu"
    monkeypatch.setenv("SEQEVAL_DEVICE", "abacus")
    assert "abacus" in cli(line).error
