"""Every JSON key of 0.1.0 is still there, and signatures read as they did."""

import json
import re
from pathlib import Path

import numpy as np
import pytest

from seqeval_cli import __version__

pytestmark = pytest.mark.usefixtures("in_sample")

# The keys of each line's last result (under ""), and those that more options add. They are listed by the path of the
# object that holds them, where * is a name from the data and [] a list's items.
KEYS = {
    "chunk-eval test.conll": {
        "": {
            "": (
                "command version device inputs sequences tokens accuracy gold pred correct precision recall f1 macro"
                " weighted types signature"
            ),
            "inputs": "gold pred",
            "macro": "precision recall f1",
            "weighted": "precision recall f1",
            "types.*": "gold pred correct precision recall f1",
        },
        "--strict --scheme IOB2": {"": "dropped", "dropped": "gold pred"},
        "--match partial": {},
        "--match untyped": {},
        "--bootstrap 100": {"": "interval", "interval": "low high"},
        "--baseline baseline.conll": {
            "inputs": "baseline",
            "": "interval baseline",
            "interval": "low high",
            "baseline": "f1 delta low high p_value types",
            "baseline.types.*": "f1 delta",
        },
        "--errors errors.csv": {
            "": "errors confusion",
            "errors": "type boundary both missed spurious",
            "confusion.*": "*",
        },
        "--report page.html": {
            "": "errors confusion",
            "errors": "type boundary both missed spurious",
            "confusion.*": "*",
        },
        "--min f1=0": {"": "gates", "gates[]": "key value bound passed"},
    },
    "chunk-eval test.parquet test.conll": {
        "": {
            "": (
                "command version device inputs sequences tokens accuracy gold pred correct precision recall f1 macro"
                " weighted types signature"
            ),
            "inputs": "gold pred",
            "macro": "precision recall f1",
            "weighted": "precision recall f1",
            "types.*": "gold pred correct precision recall f1",
        },
        "--by domain --strict --scheme IOB2 --baseline baseline.conll --errors errors.csv": {
            "inputs": "baseline",
            "": "dropped groups interval baseline errors confusion",
            "dropped": "gold pred",
            "groups.*": "sequences tokens accuracy gold pred correct precision recall f1 macro weighted types dropped",
            "groups.*.macro": "precision recall f1",
            "groups.*.weighted": "precision recall f1",
            "groups.*.types.*": "gold pred correct precision recall f1",
            "groups.*.dropped": "gold pred",
            "interval": "low high",
            "baseline": "f1 delta low high p_value types",
            "baseline.types.*": "f1 delta",
            "errors": "type boundary both missed spurious",
            "confusion.*": "*",
        },
    },
    "chunk-eval test.conll:2 test.conll baseline.conll --summary": {
        "": {
            "": "command version device inputs summary",
            "inputs": "gold pred",
            "summary": "n precision recall f1 accuracy macro weighted types",
            "summary.precision": "mean std",
            "summary.recall": "mean std",
            "summary.f1": "mean std",
            "summary.accuracy": "mean std",
            "summary.macro": "precision recall f1",
            "summary.macro.precision": "mean std",
            "summary.macro.recall": "mean std",
            "summary.macro.f1": "mean std",
            "summary.weighted": "precision recall f1",
            "summary.weighted.precision": "mean std",
            "summary.weighted.recall": "mean std",
            "summary.weighted.f1": "mean std",
            "summary.types.*": "precision recall f1",
            "summary.types.*.precision": "mean std",
            "summary.types.*.recall": "mean std",
            "summary.types.*.f1": "mean std",
        },
        "--strict --scheme IOB2 --bootstrap 100": {},
    },
    "chunk-eval gold.npy emissions.npy --tags tags.txt --accept sequences": {
        "": {
            "": (
                "command version device inputs sequences tokens accuracy gold pred correct precision recall f1 macro"
                " weighted types signature"
            ),
            "inputs": "gold pred",
            "macro": "precision recall f1",
            "weighted": "precision recall f1",
            "types.*": "gold pred correct precision recall f1",
        },
        "--lod lod.npy": {"inputs": "lod"},
        "--lengths lengths.npy": {"inputs": "lengths"},
    },
    "chunk-eval padded.npz:gold padded.npz:gold --tags O,B-X --mask padded.npz:mask": {
        "": {
            "": (
                "command version device inputs sequences tokens accuracy gold pred correct precision recall f1 macro"
                " weighted types signature"
            ),
            "inputs": "gold pred mask",
            "macro": "precision recall f1",
            "weighted": "precision recall f1",
            "types.*": "gold pred correct precision recall f1",
        },
    },
    "crf-score test.parquet --transitions transitions.npy --tags tags.txt": {
        "": {
            "": "command version device inputs sequences tokens log_likelihood nll nll_per_token kernel impossible",
            "inputs": "emissions transitions",
        },
        "--worst 1": {"": "worst", "worst[]": "sequence nll"},
        "--worst 1 --id id --rank-by nll_per_token": {"": "worst", "worst[]": "sequence id nll nll_per_token"},
        "--per-sequence": {"": "rows", "rows[]": "id domain tokens gold length log_likelihood nll log_partition"},
        "--per-sequence --id id": {
            "": "rows",
            "rows[]": "id domain tokens gold length log_likelihood nll log_partition",
        },
        "--weights weights.npy --grad-transitions slopes.npy": {"inputs": "weights"},
        "--min tokens=0": {"": "gates", "gates[]": "key value bound passed"},
    },
    "crf-score emissions.npy gold.npy --transitions model.npz:square --start model.npz:edge --end model.npz:edge"
    " --accept sequences": {
        "": {
            "": "command version device inputs sequences tokens log_likelihood nll nll_per_token kernel impossible",
            "inputs": "emissions gold transitions start end",
        },
        "--lod lod.npy": {"inputs": "lod"},
        "--lengths lengths.npy": {"inputs": "lengths"},
    },
    "crf-decode test.parquet --transitions transitions.npy --tags tags.txt": {
        "": {"": "command version device inputs sequences tokens score kernel", "inputs": "emissions transitions"},
        "--worst 1 --id id": {"": "worst", "worst[]": "sequence id probability"},
        "--per-sequence": {"": "rows", "rows[]": "id domain tokens gold pred score"},
        "--per-sequence --top-k 2 --confidence --id id": {
            "": "rows",
            "rows[]": "id domain tokens gold sequence rank pred score probability entropy confidence",
        },
        "--min tokens=0": {"": "gates", "gates[]": "key value bound passed"},
    },
    "crf-decode emissions.npy --transitions model.npz:square --start model.npz:edge --end model.npz:edge"
    " --accept sequences": {
        "": {
            "": "command version device inputs sequences tokens score kernel",
            "inputs": "emissions transitions start end",
        },
        "gold.npy --lod lod.npy": {"inputs": "gold lod"},
        "--lengths lengths.npy": {"inputs": "lengths"},
    },
    "crf-decode padded.npz:scores --transitions none --mask padded.npz:mask": {
        "": {"": "command version device inputs sequences tokens score kernel", "inputs": "emissions mask"},
    },
    "einsum ij,jk->ik small.npz:x0 small.npz:x1": {
        "": {
            "": "command version device inputs shape dtype value flops naive_flops steps",
            "inputs": "x0 x1",
            "steps[]": "operands equation shape flops",
        },
        "--min flops=0": {"": "gates", "gates[]": "key value bound passed"},
    },
    "einsum ij,jk,kl->il chain.npz:x0 chain.npz:x1 chain.npz:x2 --explain": {
        "": {
            "": "command version device inputs shape dtype flops naive_flops steps",
            "inputs": "x0 x1 x2",
            "steps[]": "operands equation shape flops",
        },
    },
    "einsum th,hk->tk hidden.parquet:hidden head.npy -o out.parquet": {
        "": {
            "": "command version device inputs shape dtype flops naive_flops steps",
            "inputs": "x0 x1",
            "steps[]": "operands equation shape flops",
        },
    },
    "einsum tk->t emissions.npy --lod lod.npy -o out.parquet": {
        "": {
            "": "command version device inputs shape dtype value flops naive_flops steps",
            "inputs": "x0 lod",
            "steps[]": "operands equation shape flops",
        },
    },
    "multi-dot small.npz:x0 small.npz:x1": {
        "": {
            "": "command version device inputs shape dtype value order multiplications naive_multiplications",
            "inputs": "x0 x1",
        },
        "--grad grad.npz --upstream upstream.npy --tangents small.npz --grad-grad second.npz": {
            "inputs": "upstream tangents",
        },
        "--min shape.0=0": {"": "gates", "gates[]": "key value bound passed"},
    },
    "multi-dot chain.npz:x0 chain.npz:x1 --explain": {
        "": {
            "": "command version device inputs shape dtype order multiplications naive_multiplications",
            "inputs": "x0 x1",
        },
    },
    "multi-dot hidden.parquet:hidden head.npy -o out.parquet": {
        "": {
            "": "command version device inputs shape dtype order multiplications naive_multiplications",
            "inputs": "x0 x1",
        },
    },
    "compare small.npz:x0 small.npz:x1": {
        "": {
            "": "command version device inputs equal size mismatches max_abs_diff max_rel_diff worst broadcast",
            "inputs": "x y",
        },
        "--ulps 1 --allow 1": {},
        "--min size=0": {"": "gates", "gates[]": "key value bound passed"},
    },
    "compare head.npy small.npz:x0": {
        "": {
            "": "command version device inputs equal size mismatches max_abs_diff max_rel_diff worst broadcast reason",
            "inputs": "x y",
        },
    },
    "compare chain-half.npz chain.npz": {
        "": {
            "": (
                "command version device inputs equal size mismatches max_abs_diff max_rel_diff worst broadcast tensors"
            ),
            "inputs": "x y",
            "tensors.*": "equal size mismatches max_abs_diff max_rel_diff worst broadcast",
        },
        "--ulps 1": {},
    },
    "compare test.parquet hidden.parquet": {
        "": {
            "": (
                "command version device inputs equal size mismatches max_abs_diff max_rel_diff worst broadcast reason"
                " tensors"
            ),
            "inputs": "x y",
            "tensors.*": "equal size mismatches max_abs_diff max_rel_diff worst broadcast reason",
        },
    },
    "compare padded.npz:gold padded.npz:mask": {
        "": {
            "": "command version device inputs equal size mismatches max_abs_diff max_rel_diff worst broadcast",
            "inputs": "x y",
        },
        "--mask padded.npz:mask": {"inputs": "mask"},
        "--lengths padded.npz:lengths": {"inputs": "lengths"},
    },
}
SIGNATURES = {
    "test.conll": "scheme:any|mode:lenient|match:exact",
    "test.conll --strict --scheme bio --match overlap": "scheme:IOB2|mode:strict|match:overlap",
    "test.conll --types PER,LOC --exclude ORG --exclude MISC": (
        "scheme:any|mode:lenient|match:exact|types:LOC,PER|exclude:MISC,ORG"
    ),
    "test.conll --bootstrap 100 --seed 7": "scheme:any|mode:lenient|match:exact|bootstrap:100|seed:7",
    "test.conll --seed 7": "scheme:any|mode:lenient|match:exact",
    "test.conll --baseline baseline.conll": "scheme:any|mode:lenient|match:exact|bootstrap:1000|seed:0",
    "rows.csv --suffix --group-by a --group-by b": "scheme:any|mode:lenient|match:exact|suffix:yes|group-by:a,b",
    "ids.npy ids.npy --no-padding --scheme IOB --num-chunk-types 1": (
        "scheme:IOB2|mode:lenient|match:exact|num-chunk-types:1|no-padding:yes"
    ),
    "ids.npy ids.npy --ignore-id 2 --tags O,B-X --pred-tags B-X,O": (
        "scheme:any|mode:lenient|match:exact|tags:a0d67a60|pred-tags:ade650bc|ignore-id:2"
    ),
    "gold.npy gold.npy --lod lod.npy --tags tags.txt --baseline gold.npy --baseline-tags tags.txt": (
        "scheme:any|mode:lenient|match:exact|tags:1de5d831|baseline-tags:1de5d831|bootstrap:1000|seed:0"
    ),
}
NAMED_BY_DATA = ("types", "groups", "confusion", "confusion.*", "tensors")


def paths_in(value, path=""):
    if isinstance(value, list):
        for item in value:
            yield from paths_in(item, f"{path}[]")
    elif isinstance(value, dict):
        for key, item in value.items():
            name = "*" if f".{path}".endswith(tuple(f".{parent}" for parent in NAMED_BY_DATA)) else key
            yield path, name
            yield from paths_in(item, f"{path}.{name}".lstrip("."))


def write_inputs():
    np.save("lengths.npy", np.diff(np.load("lod.npy")))
    np.save("weights.npy", np.ones(len(np.load("lengths.npy"))))
    np.save("upstream.npy", np.ones((2, 2)))
    np.savez("small.npz", x0=np.eye(2), x1=np.ones((2, 2)))
    np.savez("model.npz", square=np.zeros((9, 9)), edge=np.zeros(9))
    np.savez("padded.npz", gold=[[1, 0], [0, 0]], mask=[[1, 1], [1, 0]], lengths=[2, 1], scores=np.ones((2, 2, 2)))


def last_result(cli, line):
    run = cli(f"{line} --json")
    assert run.status in (0, 1), run.stderr
    return json.loads(run.stdout.splitlines()[-1])


@pytest.mark.parametrize(("line", "options"), [(line, options) for line in KEYS for options in KEYS[line]])
def test_no_key_is_withdrawn(cli, line, options):
    write_inputs()
    groups = [*KEYS[line][""].items(), *KEYS[line][options].items()]
    expected = {(path, key) for path, keys in groups for key in keys.split()}
    assert expected - set(paths_in(last_result(cli, f"{line} {options}"))) == set()


@pytest.mark.parametrize("line", ["chunk-eval test.conll", "compare chain-half.npz chain.npz"])
def test_a_result_is_written_as_it_is_printed(cli, line):
    printed = cli(f"{line} -o result.json --json").json
    assert json.loads(Path("result.json").read_text()) == printed
    assert list(printed)[:4] == ["command", "version", "device", "inputs"]
    assert (printed["command"], printed["version"]) == (line.split()[0], __version__)


@pytest.mark.parametrize(("arguments", "expected"), SIGNATURES.items())
def test_a_signature_changes_only_by_its_version(cli, arguments, expected):
    Path("rows.csv").write_text("a,b,gold,pred\n0,0,X-B,X-B\n")
    np.save("ids.npy", [[0, 1], [2, 0]])
    signature = cli(f"chunk-eval {arguments} --json").json["signature"]
    assert re.fullmatch(r"(.*)\|version:[^|]+", signature)[1] == expected
