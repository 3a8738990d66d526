"""Every command gives on the stand-in for CuPy what it gives on the CPU: the same JSON, and the same files."""

import json
import shutil
from pathlib import Path

import pytest

from seqeval_cli.options import COMMANDS

MODEL = "test.parquet --tags tags.txt --dtype float64"
TWO = "test.conll --baseline baseline.conll"
LINES = [
    f"chunk-eval {TWO} --bootstrap 100 --errors out/errors.csv --report report.html",
    "chunk-eval test.parquet baseline.conll --by domain --match partial --strict --scheme IOB2 --exclude MISC",
    "chunk-eval gold.npy emissions.npy --lod lod.npy --tags tags.txt --match overlap --types PER,LOC",
    f"chunk-eval {TWO} --changes out/changes.csv --by-length --train test.conll:2 --top-errors 3 --rename ORG=LOC",
    "chunk-eval test.conll:2 baseline.conll --match token --by shard",
    "chunk-eval test.conll:2 baseline.conll --align text --errors out/errors.csv",
    "chunk-eval test.conll:2 baseline.conll --match distinct",
    "chunk-eval gold.jsonl pipeline.jsonl --match overlap --calibration --threshold 0.5 --by domain --bootstrap 100",
    "chunk-eval test.parquet pipeline.jsonl --snap --errors out/errors.csv",
    "chunk-eval gold.jsonl llm.jsonl --id id --join --allow-missing --parse json --match text --rename PERSON=PER",
    "check release.toml",
    "validate baseline.conll --scheme IOB2 -o out/problems.csv",
    "convert test.conll:2 --to BILOU -o out/bilou.conll",
    "convert test.parquet:gold --to spans -o out/spans.jsonl",
    "einsum th,hk->tk hidden.parquet:hidden head.npy -o out/emissions.parquet",
    "multi-dot chain.npz:x0 chain.npz:x1 chain.npz:x2 --grad out/grad.npz",
    "compare chain-half.npz chain.npz --ulps 1",
    "compare chain-half.npz chain.npz --rtol 1e-4",
]
CRF_LINES = [  # their kernels must first be compiled for the host
    f"crf-score {MODEL} --transitions transitions.npy --scale 0.5 --worst 2 --chunks out/c.csv --marginals out/m.npy",
    f"crf-decode {MODEL} --transitions none --constrain --scheme IOB2 --top-k 2 --confidence -o out/paths.parquet",
    f"crf-fit {MODEL} --fit-scale -o out/model.npz",
]


def test_no_command_is_left_out():
    assert {line.split()[0] for line in LINES + CRF_LINES} == set(COMMANDS)


@pytest.mark.parametrize("line", [*LINES, *(pytest.param(line, marks=pytest.mark.slow) for line in CRF_LINES)])
def test_the_stand_in_agrees_with_the_cpu(cli, sample, stand_in, line):
    shutil.copytree(sample, ".", dirs_exist_ok=True)
    results = []
    for device in ("cpu", stand_in):
        Path("out").mkdir()
        run = cli(f"{line} --device {device} --json")
        assert run.status < 2, run.stderr
        result = json.loads(run.stdout, parse_float=lambda text: round(float(text), 5))
        results.append((run.status, run.stderr, result | {"device": None, "kernel": None}))
        Path("out").rename(str(device)[:4])
    assert results[0] == results[1]
    for ours in Path("cpu").iterdir():
        theirs = Path("cuda", ours.name)
        assert ours.read_bytes() == theirs.read_bytes() or cli(f"compare {ours} {theirs} --atol 1e-6").status == 0
