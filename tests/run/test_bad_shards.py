"""A bad shard is named, and the total of the others is never printed."""

from pathlib import Path

import pyarrow as pa
import pytest
from run.corpus import MODEL, SPANS_LIKE_TAGS, changed, cut, figures, files_below, nearly, write

OUTPUTS = ["", "-o out/", "-o out.parquet", "--threads 1"]


@pytest.mark.parametrize("output", OUTPUTS)
@pytest.mark.parametrize("length", [0, 300])
def test_a_shard_that_was_cut_off_is_named(cli, table, output, length):
    bad = Path("shards/part-9.parquet")
    bad.write_bytes(bad.read_bytes()[:length])
    assert "shards/part-9.parquet" in cli(f"crf-score shards {MODEL} {output}").error
    assert not Path("out.parquet").exists()


@pytest.mark.parametrize("output", OUTPUTS)
def test_a_bad_value_is_placed_in_the_whole_and_in_its_shard(cli, table, output):
    scores = table["emissions"][60].as_py()
    scores[0][2] = float("nan")
    cut(changed(table, "emissions", 60, scores), "shards")
    error = cli(f"crf-score shards {MODEL} {output}").error
    assert "shards/part-9.parquet, sequence 60 (8 in this file), token 0:" in error


@pytest.mark.parametrize("index", range(5, 12))
def test_an_error_without_a_sequence_names_the_right_shard(cli, table, index):
    write(pa.table({"gold": [[0, 1]], "pred": [[0, 1]]}), f"shards/part-{index}.parquet")
    assert f"shards/part-{index}.parquet" in cli("chunk-eval shards").error


def test_numbers_too_large_for_the_type_name_the_right_shard(cli, table):
    cut(changed(table, "emissions", 60, [[1e300] * 5] * len(table["gold"][60])), "shards")
    assert "shards/part-9.parquet" in cli(f"crf-score shards {MODEL} --dtype float32").error


def test_a_shard_without_the_column_is_named(cli, table):
    write(table.drop_columns("pred"), "shards/part-7.parquet")
    assert "shards/part-7.parquet: has no pred column" in cli("chunk-eval shards").error


def test_the_first_of_several_bad_shards_is_named(cli, table):
    for index in (6, 11):
        Path(f"shards/part-{index}.parquet").write_text("damaged")
    assert "part-6.parquet" in cli("chunk-eval shards --threads 4").error


@pytest.mark.parametrize("bad", ["shards/part-9.parquet", "gold/part-2.parquet"])
def test_finished_outputs_stay_and_the_run_can_be_taken_up(cli, table, bad):
    cut(table.select(["gold"]), "gold", (0, 20, 52, 90))
    sound, line = Path(bad).read_bytes(), f"crf-score shards gold {MODEL} -o out/ --resume --json"
    Path(bad).write_text("damaged")
    assert bad in cli(line).error
    assert {"part-1.parquet", "part-3.parquet", "part-8.parquet"} <= set(files_below("out"))
    assert not [name for name in files_below("out") if name.startswith(".") or name == "part-9.parquet"]
    Path(bad).write_bytes(sound)
    assert figures(cli(line)) == nearly(figures(cli(f"crf-score whole.parquet {MODEL} --json")))


@pytest.mark.parametrize("source", ["out/pred", "out", "'out/pred/*.parquet'", "'out/*/part-1.parquet'"])
def test_the_outputs_of_an_unfinished_run_are_not_scored_as_a_whole(cli, table, source):
    Path("shards/part-9.parquet").write_text("damaged")
    assert cli(f"crf-decode shards {MODEL} -o out/pred/").status == 2
    assert "out/pred/_unfinished: the run that writes this folder has not finished" in cli(f"chunk-eval {source}").error
    cut(table, "shards")
    cli(f"crf-decode shards {MODEL} -o out/pred/ --resume")
    assert cli(f"chunk-eval {source}").status == 0


@pytest.mark.parametrize("output", ["", "-o out/"])
@pytest.mark.parametrize("edges", [(0, 30, 60, 89), (0, 10, 20), (0, 45, 90, 91)])
def test_gold_with_more_or_fewer_sequences_is_an_error(cli, table, edges, output):
    cut(pa.concat_tables([table, table]).select(["gold"]), "gold", edges)
    assert f"sequence {min(90, edges[-1])}: has no counterpart" in cli(f"chunk-eval gold shards {output}").error


def test_a_warning_that_holds_for_every_shard_is_given_a_few_times(cli):
    Path("text").mkdir()
    for shard in range(18):
        Path(f"text/{shard}.jsonl").write_text(SPANS_LIKE_TAGS)
    lines = cli("validate text").stderr.splitlines()
    assert len(lines) == 4 and lines[-1].endswith("not shown: 15.")
