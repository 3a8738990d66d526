"""-o FOLDER/: an output for each shard."""

import importlib.util
import json
from pathlib import Path

import numpy as np
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
from run.corpus import EDGES, MODEL, cut, figures, files_below, write, write_conll
from run.servers import STALL, wait_for


@pytest.fixture
def days(table):
    for day, edges in ((1, (0, 0, 40)), (2, (40, 60, 90))):
        cut(table, f"days/day={day}", edges)


def test_the_folder_holds_a_file_for_each_shard_and_nothing_else(cli, days):
    cli(f"crf-decode days {MODEL} -o out/")
    assert files_below("out") == files_below("days")
    found = pq.read_table("out")
    assert found["day"].to_pylist() == [1] * 40 + [2] * 50
    assert not found.schema.metadata


def test_polars_opens_the_folder_as_it_is(cli, days, table, unavailable):
    if not importlib.util.find_spec("polars"):
        unavailable("needs polars")
    import polars

    cli(f"crf-decode days {MODEL} --confidence -o out/")
    assert polars.read_parquet("out/")["id"].to_list() == table["id"].to_pylist()


def test_decoded_shards_are_scored_as_they_are(cli, days):
    cli(f"crf-decode days {MODEL} -o out/")
    cli(f"crf-decode whole.parquet {MODEL} -o out.parquet")
    assert figures(cli("chunk-eval out --json")) == figures(cli("chunk-eval out.parquet --json"))


def test_chunk_eval_writes_each_shard_s_own_result(cli, table):
    cli("chunk-eval shards --by domain --bootstrap 50 -o out/")
    own = cli("chunk-eval shards/part-9.parquet --by domain --bootstrap 50 --json").json
    found = json.loads(Path("out/part-9.json").read_text())
    assert found | {"inputs": None} == own | {"inputs": None}
    assert found["inputs"]["pred"] == "shards/part-9.parquet"
    assert json.loads(Path("out/part-0.json").read_text())["sequences"] == 0


def test_a_shard_s_output_keeps_its_format_where_it_can(cli, table):
    cut(table, "text", (0, 0, 40, 90), "{}.conll", lambda own, path: write_conll(own, path, ("tokens", "gold", "pred")))
    cli("chunk-eval text --errors errors/")
    assert files_below("errors") == ["0.parquet", "1.parquet", "2.parquet"]


def test_an_empty_csv_output_has_its_header(cli):
    rows = pyarrow.table({"n": [0, 0, 1], "gold": ["B-X", "O", "B-X"], "pred": ["O", "O", "O"]})
    cut(rows, "cut", (0, 0, 3), "{}.csv", pyarrow.csv.write_csv)
    cli("chunk-eval cut --group-by n --errors out/")
    assert Path("out/0.csv").read_text().splitlines() == Path("out/1.csv").read_text().splitlines()[:1]


def test_padded_arrays_give_padded_arrays_even_where_empty(cli):
    emissions = np.random.default_rng(0).normal(size=(EDGES[-1], 4, 3)).astype(np.float32)
    cut(emissions, "padded", name="{}.npy", write=lambda own, path: np.save(path, own))
    assert cli("crf-decode padded --no-padding --transitions none -o out/").status == 0
    found = np.concatenate([np.load(f"out/{index}.npy") for index in range(len(EDGES) - 1)])
    assert found.dtype == np.int64 and np.array_equal(found, emissions.argmax(axis=2))


@pytest.mark.parametrize("resume", ["", "--resume"])
def test_an_output_that_matches_no_shard_is_an_error(cli, table, resume):
    cli(f"crf-score shards {MODEL} -o out/")
    Path("shards/part-3.parquet").unlink()
    assert "out/part-3.parquet: matches no shard" in cli(f"crf-score shards {MODEL} -o out/ {resume}").error


def test_two_shards_cannot_share_an_output(cli, table):
    write_conll(table, "shards/part-1.conll", ("tokens", "gold", "pred"))
    assert "would both be written to part-1.json" in cli("chunk-eval shards -o out/").error


@pytest.mark.parametrize("output", ["shards/", "./", "shards/out/", "shards/all.parquet", "link/", "file://{}/shards/"])
def test_outputs_never_land_among_the_inputs(cli, table, output):
    Path("link").symlink_to("shards")
    before = files_below("shards")
    assert "somewhere else" in cli(f"crf-score shards {MODEL} -o {output.format(Path.cwd())}").error
    assert files_below("shards") == before


def test_an_output_is_not_written_through_a_link_to_an_input(cli, table):
    Path("out").mkdir()
    Path("out/part-1.parquet").symlink_to("../shards/part-1.parquet")
    assert "would overwrite an input" in cli(f"crf-score shards {MODEL} -o out/").error


def test_a_file_in_the_folder_s_place_is_an_error(cli, table):
    write(table, "out")
    assert "a file is in the way" in cli(f"crf-score shards {MODEL} -o out/").error


def test_a_second_run_is_refused_and_a_killed_one_leaves_no_lock(cli, table, processes):
    line = f"crf-score shards {MODEL} -o out/"
    first = processes.command(line, STALL.format(after=3, signal="stalled"))
    wait_for(Path("stalled").exists)
    written = files_below("out")
    assert "another run is writing" in cli(line).error
    assert files_below("out") == written and any(name.endswith(".partial") for name in written)
    first.kill()
    first.wait()
    assert cli(f"{line} --resume").status == 0
    assert files_below("out") == files_below("shards")


@pytest.mark.parametrize("empty", [(4, 0), (0, 2)])
def test_an_empty_shard_s_array_has_its_steps_first_too(cli, empty):
    Path("padded").mkdir()
    for index, shape in enumerate([(4, 3), empty]):
        np.save(f"padded/{index}.npy", np.zeros((*shape, 2), np.float32))
    line = "crf-decode padded --steps-first --no-padding --transitions none -o out/ --marginals marginals/"
    assert cli(line).status == 0
    assert (np.load("out/1.npy").shape, np.load("marginals/1.npy").shape) == (empty, (*empty, 2))
