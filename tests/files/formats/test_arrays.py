"""NumPy's files, safetensors, and a CRF's weights in a checkpoint."""

import json
import pickle
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from files.corpus import FIGURES, GOLD, GOLD_IDS, LENGTHS, LOGITS, TAGS, figures, flat, save, write
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from safetensors.numpy import save_file

from seqeval_cli.files.formats.arrays import open_array, open_arrays
from seqeval_cli.files.storage import File

SAVERS = {
    "a.npy": lambda path, values: np.save(path, values),
    "fortran.npy": lambda path, values: np.save(path, np.asfortranarray(values)),
    "big-endian.npy": lambda path, values: np.save(path, values.astype(">f4")),
    "a.npz": lambda path, values: np.savez(path, x=values),
    "compressed.npz": lambda path, values: np.savez_compressed(path, x=values),
    "a.safetensors": lambda path, values: save_file({"x": values}, path),
    "bfloat16.safetensors": lambda path, values: save_file({"x": values.astype(ml_dtypes.bfloat16)}, path),
}


@pytest.mark.parametrize("name", SAVERS)
def test_logits_in_every_container(cli, name):
    SAVERS[name](name, np.array(flat(LOGITS), np.float32))
    save(gold=flat(GOLD), lengths=LENGTHS)
    assert figures(cli(f"chunk-eval gold.npy {name} --lengths lengths.npy {TAGS} --json")) == FIGURES


@pytest.mark.parametrize("name", SAVERS)
@given(data=st.data(), shape=arrays.array_shapes(max_dims=3, min_side=0, max_side=6))
def test_any_box_reads_as_numpy_slices_it(tmp_path, name, data, shape):
    values, path = np.arange(np.prod(shape), dtype=np.float32).reshape(shape), str(tmp_path / name)
    SAVERS[name](path, values)
    box = tuple(slice(*data.draw(st.tuples(st.integers(0, size), st.integers(0, size)))) for size in shape)
    assert np.array_equal(open_array(File(path, name), None)[box], values[box])


@pytest.mark.parametrize("scheme", ["", "file://"])
def test_safetensors_of_mixed_types_are_each_found(tmp_path, scheme):
    stored = {name: np.arange(1, 4 + size).astype(name) for size, name in enumerate(["bool", "i8", "f2", "u1", "f8"])}
    save_file(stored | {"empty": np.zeros((0, 2))}, tmp_path / "a", metadata={"format": "pt"})
    found = open_arrays(File(f"{scheme}{tmp_path}/a", "a.safetensors"))
    assert all(np.array_equal(found[name].read(), values) for name, values in stored.items())


def test_an_archive_is_searched_for_the_usual_names(cli):
    np.savez("a.npz", label_ids=flat(GOLD_IDS), predictions=flat(LOGITS), lengths=LENGTHS)
    assert figures(cli(f"chunk-eval a.npz --lengths a.npz {TAGS} --json")) == FIGURES
    assert "'label_ids', 'predictions', 'lengths'" in cli("chunk-eval a.npz:gold a.npz").error


@pytest.mark.parametrize("prefix", ["", "crf.", "model.head._crf."])
def test_a_checkpoint_brings_its_start_and_end(cli, prefix):
    weights = np.random.default_rng(0).normal(size=(7, 5))
    parts = {"start_transitions": weights[0], "end_transitions": weights[1], "transitions": weights[2:]}
    save_file({prefix + name: part for name, part in parts.items()} | {"head.bias": weights[0]}, "m.safetensors")
    save(paddle=weights, emissions=flat(LOGITS), gold=flat(GOLD_IDS))
    sources = ["paddle.npy", "m.safetensors", f"m.safetensors:{prefix}transitions"]
    assert (
        len({cli(f"crf-score emissions.npy gold.npy --transitions {one} --json").json["nll"] for one in sources}) == 1
    )


def test_a_checkpoint_with_two_crfs_needs_a_name(cli):
    np.savez("m.npz", **{"ner.transitions": np.eye(5), "pos.transitions": np.eye(5)})
    save(emissions=flat(LOGITS))
    assert "several CRFs" in cli("crf-decode emissions.npy --transitions m.npz").error


class Bomb:
    def __reduce__(self):
        return Path.touch, (Path("loaded"),)


@pytest.mark.parametrize("name", ["m.pt", "m.pdparams", "m.pkl", "m.npy", "m.npz"])
def test_a_pickle_is_never_loaded(cli, name):
    if name.startswith("m.np"):
        (np.save if name == "m.npy" else np.savez)(name, np.array([Bomb()]))
    else:
        write(name, pickle.dumps(Bomb()))
    save(emissions=flat(LOGITS))
    assert "convert it in Python: import" in cli(f"crf-decode emissions.npy --transitions {name}").error
    assert not Path("loaded").exists()


def test_the_line_that_converts_an_object_array_works(cli):
    save(gold=np.array(GOLD_IDS, object), pred=flat(LOGITS))
    exec(cli("chunk-eval gold.npy pred.npy").error.partition("in Python: ")[2], {})
    run = cli(f"chunk-eval converted.npz:values pred.npy --lengths converted.npz:lengths {TAGS} --json")
    assert figures(run) == FIGURES


def test_a_header_that_claims_more_than_the_file_holds(cli):
    with open("a.npy", "wb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "<i8", "fortran_order": False, "shape": (10**12,)})
    header = json.dumps({"x": {"dtype": "I64", "shape": [10**12], "data_offsets": [0, 8 * 10**12]}}).encode()
    write("a.safetensors", len(header).to_bytes(8, "little") + header)
    assert "a.npy: its header claims" in cli("chunk-eval a.npy a.npy").error
    assert "a.safetensors: cannot be read" in cli("chunk-eval a.safetensors a.safetensors").error
