"""Which files are shards, in what order, and what their folders say."""

import os
from pathlib import Path

import pyarrow as pa
import pytest
from run.corpus import MODEL, cut, figures, rows_in, write


def ids(cli, source):
    return [row["id"] for row in cli(f"crf-score {source} {MODEL} --per-sequence --json").json["rows"]]


def test_folders_are_read_recursively_in_natural_order(cli, table):
    names = ["a2/part-9", "a2/part-10", "a2/part-011", "a2/z/1", "a2-b/1", "a10/0", "b"]
    for index, name in enumerate(names):
        write(table[index : index + 1], f"nested/{name}.parquet")
    assert ids(cli, "nested") == [f"s{index}" for index in range(len(names))]


@pytest.mark.parametrize("source", ["shards", "shards/", "'shards/*'", "'shards/**/*.parquet'", "'sha*'"])
def test_names_that_start_with_a_dot_or_an_underscore_are_skipped(cli, table, source):
    for name in ("_SUCCESS", ".part-1.parquet.crc", "_temporary/0/part-1.parquet", ".cache/part-1.parquet"):
        write(table, f"shards/{name}")
    assert ids(cli, source) == table["id"].to_pylist()


def test_a_glob_takes_only_what_it_matches(cli, table):
    assert ids(cli, "'shards/part-[12].parquet'") == table["id"].to_pylist()[:8]
    assert "no file matches" in cli("chunk-eval 'shards/*.csv'").error


def test_a_folder_without_sequences_is_an_error(cli, table):
    Path("bare").mkdir()
    cut(table, "empty", (0, 0, 0))
    assert "holds no shards" in cli("chunk-eval bare").error
    assert "holds no sequences" in cli("chunk-eval empty").error


@pytest.mark.parametrize("source", ["days", "'days/*/*.parquet'", "'days/*'", "'days/**/*.parquet'"])
def test_a_link_to_a_folder_that_is_read_anyway_is_an_error(cli, table, source):
    write(table, "days/1/part.parquet")
    Path("days/latest").symlink_to("1")
    assert "count twice" in cli(f"chunk-eval {source}").error


@pytest.mark.parametrize("link", [os.symlink, os.link])
def test_a_link_to_another_shard_is_a_doubt(cli, table, link):
    once, again = (cli(f"chunk-eval {source} --json").json["gold"] for source in ("shards", "shards/part-1.parquet"))
    link(os.path.abspath("shards/part-1.parquet"), "shards/previous.parquet")
    assert "previous.parquet: is a link to the shard part-1.parquet" in cli("chunk-eval shards").error
    run = cli("chunk-eval shards --accept repeats --json")
    assert (run.json["gold"], run.stderr) == (once + again, "")


@pytest.mark.parametrize("source", ["parts", "'parts/domain=*/*.parquet'"])
def test_partition_folders_are_columns(cli, table, source):
    for domain in ("mail", "news", "web"):
        own = table.filter([value == domain for value in table["domain"].to_pylist()]).drop_columns("domain")
        cut(own, f"parts/domain={domain}", (0, 5, 90))
    options = "--by domain --json"
    assert figures(cli(f"chunk-eval {source} {options}")) == figures(cli(f"chunk-eval whole.parquet {options}"))


def test_partition_values_are_carried_into_one_file_with_their_types(cli, table):
    folders = ["day=2/site=__HIVE_DEFAULT_PARTITION__", "day=2/site=a%2Fb", "day=10/site=007"]
    for index, folder in enumerate(folders):
        write(table[index : index + 1], f"parts/{folder}/part.parquet")
    cli(f"crf-score parts {MODEL} -o out.parquet")
    assert [(row["day"], row["site"]) for row in rows_in("out.parquet")] == [(2, None), (2, "a/b"), (10, "007")]


def test_sequence_keys_may_start_again_in_each_partition(cli):
    for day in (1, 2):
        write(pa.table({"n": [0, 0], "gold": ["B-X", "I-X"], "pred": ["B-X", "I-X"]}), f"parts/day={day}/0.parquet")
    assert cli("chunk-eval parts --group-by day --group-by n --json").json["sequences"] == 2
