"""What the manual of 0.2.0 shows still holds, and the files that it wrote still open.

Version 0.2.0 itself made `version_0_2/`: its flags and parameters, the JSON of some command lines on the sample data,
and the files that those wrote.
"""

import inspect
import json
import re
import shutil
from pathlib import Path

import numpy as np
import pyarrow.csv
import pyarrow.json
import pyarrow.parquet
import pytest
import safetensors.numpy

import seqeval_cli
from seqeval_cli import convert, crf_decode, crf_fit, validate

pytestmark = pytest.mark.usefixtures("in_sample")

STORED = Path(__file__).parent / "version_0_2"
SURFACE = json.loads((STORED / "surface.json").read_text("utf-8"))
RUNS = [json.loads(line) for line in (STORED / "runs.jsonl").read_text("utf-8").splitlines()]
READERS = {
    ".conll": Path.read_bytes,
    ".csv": lambda path: pyarrow.csv.read_csv(path).to_pylist(),
    ".jsonl": lambda path: pyarrow.json.read_json(path).to_pylist(),
    ".parquet": lambda path: pyarrow.parquet.read_table(path).to_pylist(),
    ".npy": np.load,
    ".npz": lambda path: dict(np.load(path)),
    ".safetensors": safetensors.numpy.load_file,
}


def assert_holds(now, then, place="the result"):
    """Keys may be added, and a fit may stop a little elsewhere."""
    if isinstance(then, dict):
        for key, value in then.items():
            assert_holds(now[key], value, f"{place}.{key}")
    elif isinstance(then, list):
        for number, pair in enumerate(zip(now, then, strict=True)):
            assert_holds(*pair, f"{place}.{number}")
    elif isinstance(then, float | np.ndarray):
        np.testing.assert_allclose(now, then, rtol=1e-4, atol=1e-4, err_msg=place)
    else:
        assert now == then, place


@pytest.mark.parametrize("run", RUNS, ids=[run["line"] for run in RUNS])
def test_a_command_reads_the_stored_files_and_gives_what_it_gave(cli, run):
    shutil.copytree(STORED / "written", "written")
    outputs = re.findall(r" (?:-o|--errors|--changes|--chunks) (written/\S+)", run["line"])
    for output in outputs:
        Path(output).unlink()
    found = cli(f"{run['line']} --json")
    result = found.json
    if "signature" in result:
        result["signature"] = result["signature"].removesuffix(seqeval_cli.__version__)
    assert (found.status, found.stderr) == (run["status"], "")
    assert_holds(result, run["json"])
    for output in map(Path, outputs):
        read = READERS[output.suffix]
        assert_holds(read(output), read(STORED / output), str(output))


@pytest.mark.parametrize("command", SURFACE["flags"])
def test_no_flag_is_withdrawn(cli, command):
    assert set(SURFACE["flags"][command].split()) <= set(re.findall(r"--[a-z0-9-]+", cli(f"{command} --help").stdout))


@pytest.mark.parametrize("name", SURFACE["functions"])
def test_no_parameter_is_withdrawn_or_moved(name):
    found = {"positional": [], "keywords": []}
    for one in inspect.signature(getattr(seqeval_cli, name)).parameters.values():
        spelt = "*" * (one.kind is one.VAR_POSITIONAL) + one.name + f"={one.default!r}" * (one.default is not one.empty)
        found["keywords" if one.kind is one.KEYWORD_ONLY else "positional"].append(spelt)
    assert found["positional"] == SURFACE["functions"][name]["positional"].split()
    assert set(SURFACE["functions"][name]["keywords"].split()) <= set(found["keywords"])


def test_validate_and_convert_keep_their_attributes():
    tags, tokens = [["I-PER", "I-PER", "O", "B-LOC"]], [["Ann", "Lee", "in", "Oslo"]]
    checked = validate(tags, scheme="IOB2")
    assert (checked.valid, checked.ill_formed, len(checked.all_problems)) == (False, 1, 1)
    assert convert(tags, "IOB2").gold == [["B-PER", "I-PER", "O", "B-LOC"]]
    converted = convert(tags, "spans", tokens=tokens)
    assert converted.text == ["Ann Lee in Oslo"]
    assert converted.spans[0][1] == {"start": 11, "end": 15, "type": "LOC", "text": "Oslo"}


def test_a_fit_serves_as_transitions_and_so_do_the_arrays_of_a_stored_checkpoint():
    logits, gold, lod = (np.load(f"{name}.npy") for name in ("emissions", "gold", "lod"))
    model, stored = crf_fit(logits, gold, lod=lod, fit_scale=True), np.load(STORED / "written" / "model.npz")
    assert model.transitions.shape == (11, 9)
    arrays = {"start": stored["start_transitions"], "end": stored["end_transitions"], "scale": stored["emission_scale"]}
    from_file = crf_decode(logits, lod=lod, transitions=stored["transitions"], **arrays)
    assert crf_decode(logits, lod=lod, transitions=model).score == pytest.approx(from_file.score, rel=1e-4)
