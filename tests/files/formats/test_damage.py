"""Files that are empty, cut off, mislabelled or beyond a limit."""

import gzip
import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from files.corpus import (
    COLUMNS,
    GOLD_IDS,
    PRED_IDS,
    TAGS,
    conll,
    flat,
    json_lines,
    records,
    write,
    write_arrow,
    write_parquet,
)
from hypothesis import given
from hypothesis import strategies as st
from safetensors.numpy import save_file

from seqeval_cli.files.formats.conll.sample import MAX_FIELDS
from seqeval_cli.files.formats.json.parsing import MAX_DEPTH
from seqeval_cli.files.formats.text import MAX_LINE
from seqeval_cli.sequences import MAX_TAGS

ARRAYS = {"gold": np.array(flat(GOLD_IDS)), "pred": np.array(flat(PRED_IDS))}
# The formats that can tell when their end is missing.
WRITERS = {
    "a.parquet": write_parquet,
    "a.feather": lambda name: write_arrow(name, pa.table(COLUMNS)),
    "a.arrow": lambda name: write_arrow(name, pa.table(COLUMNS), pa.ipc.new_stream),
    "a.npy": lambda name: np.save(name, ARRAYS["gold"]),
    "a.npz": lambda name: np.savez_compressed(name, **ARRAYS),
    "a.safetensors": lambda name: save_file(ARRAYS, name),
    "a.json": lambda name: write(name, json.dumps(records(**COLUMNS))),
    "a.conll.gz": lambda name: write(name, gzip.compress(conll().encode(), mtime=0)),
    "a.jsonl.zst": lambda name: write(name, pa.compress(json_lines().encode(), "zstd", asbytes=True)),
}


def content_of(name):
    WRITERS[name](name)
    return Path(name).read_bytes()


@pytest.mark.parametrize("name", WRITERS)
def test_a_file_that_is_cut_off_or_empty_is_refused(cli, name):
    content = content_of(name)
    assert cli(f"chunk-eval {name} {name} {TAGS} --accept column").status == 0
    for size in (0, 3, len(content) // 2, len(content) - 8, len(content) - 1):
        write(name, content[:size])
        assert name in cli(f"chunk-eval {name} {name} {TAGS} --accept column").error


@pytest.mark.parametrize("name", ["b.conll", "b.csv", "b.jsonl", "b.arrow", "b.npz", "b.safetensors"])
@pytest.mark.parametrize("real", ["a.parquet", "a.npy", "a.conll.gz"])
@pytest.mark.parametrize("options", ["", "--encoding latin-1 --scheme plain"])
def test_a_mislabelled_file_is_refused_by_name(cli, name, real, options):
    write(name, content_of(real))
    error = cli(f"chunk-eval {name} {name} {options}").error
    assert name in error and "extension" in error


@pytest.mark.parametrize("name", ["a.parquet", "a.npy", "a.safetensors", "a.conll", "a.csv", "a.json"])
def test_a_git_lfs_pointer_is_never_scored(cli, name):
    write(name, "version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12345\n")
    assert name in cli(f"chunk-eval {name} {name} --scheme plain").error


@given(name=st.sampled_from(list(WRITERS)), edits=st.lists(st.tuples(st.floats(0, 1), st.integers(0, 255)), min_size=1))
def test_damaged_bytes_never_crash_a_reader(cli, name, edits):
    content = bytearray(content_of(name))
    for place, byte in edits[:3]:
        content[int(place * (len(content) - 1))] = byte
    write(name, content)
    run = cli(f"chunk-eval {name} {name} {TAGS} --json")
    assert run.status == 0 or name in run.error


BEYOND = {
    "line.conll": ("x" * MAX_LINE + " O O\n", f"line 1: has over {MAX_LINE:,} characters"),
    "wide.conll": ("O " * (MAX_FIELDS + 1), f"line 1: has over {MAX_FIELDS:,} fields"),
    "tags.conll": ("".join(f"a O B-{number}\n" for number in range(MAX_TAGS + 1)), f"more than {MAX_TAGS:,}"),
    "tags.jsonl": (json_lines(gold=[["O"]], pred=[[f"B-{n}" for n in range(MAX_TAGS + 1)]]), f"more than {MAX_TAGS:,}"),
    "deep.jsonl": ('{"gold":' + "[" * 100_000 + "]" * 100_000 + "}", f"nested over {MAX_DEPTH} deep"),
    "deep.csv": ("gold,pred\n[]," + "[" * 100_000 + "]" * 100_000, "row 1"),
}


@pytest.mark.parametrize("name", BEYOND)
def test_input_beyond_a_limit_is_refused(cli, name):
    write(name, BEYOND[name][0])
    assert BEYOND[name][1] in cli(f"chunk-eval {name}").error


def test_an_endless_sequence_is_refused_before_it_is_read_to_its_end(cli):
    write("a.conll", "a O O\n" * 100_000 + "ragged\n")
    assert "a.conll: has a sequence that does not fit" in cli("chunk-eval a.conll --max-memory 1MB").error


@pytest.mark.parametrize("options", ["", "--format markdown", "--format conlleval", "--scheme IOE2", "--exclude X"])
def test_tags_tokens_and_file_names_stay_text(cli, options):
    name = "[blink]\x1b[2J.conll"
    write(name, "\x1b]0;title\x07 B-[/bold]\x1b[31m\x9b I-[red]\n")
    run = cli(f"chunk-eval '{name}' {options}")
    printed = run.stdout + run.stderr
    assert not set(printed) & set("\x1b\x07\x9b")
    assert "[/bold]" in printed.replace("\\", "")
