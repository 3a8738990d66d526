import json
from pathlib import Path

import numpy as np
import pytest
from small_tables import read_table, save, write_table


@pytest.mark.parametrize(
    ("options", "status"),
    [("", 1), ("--atol 0.5", 0), ("--rtol 0.2", 1), ("--rtol 0.25", 0), ("--allow 1", 1), ("--allow 2", 0)],
)
def test_the_exit_status_follows_the_tolerance(cli, device, options, status):
    save(x=[[1, 2.5], [3, 4.25]], y=[[1, 2], [3, 4]])
    run = cli(f"compare x.npy y.npy {options} --device {device} --json")
    assert (run.status, run.json["max_abs_diff"], run.json["worst"]) == (status, 0.5, [0, 1])


def test_a_reason_is_never_allowed(cli):
    run = cli("compare emissions.npy head.npy --allow 1000000 --json")
    assert run.status == 1 and "[734, 9]" in run.json["reason"]


def test_the_table_places_and_sizes_the_mismatches(cli):
    changed = np.load("emissions.npy")
    changed[np.load("lod.npy")[2] + 1, 4] += 0.03
    write_table("x.parquet", emissions=np.split(changed, np.load("lod.npy")[1:-1]))
    table = cli("compare x.parquet:emissions test.parquet:emissions").stdout
    assert "(sequence 2, token 1)" in table and "0.01 to 0.1" in table


def test_values_that_print_alike_are_shown_to_differ(cli):
    save(x=np.float32([0.1]), y=[0.1])
    assert "0.10000000149011612 against 0.1" in cli("compare x.npy y.npy").stdout


def test_flat_meets_a_column_and_meets_padded(cli):
    lengths = np.diff(np.load("lod.npy"))
    mask = np.arange(lengths.max()) < lengths[:, None]
    padded = np.full((*mask.shape, 9), np.nan, np.float32)
    padded[mask] = np.load("emissions.npy")
    save(padded=padded, n=lengths, mask=mask)
    assert cli("compare emissions.npy test.parquet:emissions").status == 0
    for line in ("emissions.npy --lengths n.npy", "test.parquet:emissions --mask mask.npy"):
        found = cli(f"compare padded.npy {line} --json").json
        assert (found["equal"], found["size"]) == (True, 734 * 9)


def test_archives_are_compared_name_by_name(cli):
    assert cli("compare chain-half.npz chain.npz --ulps 0").status == 0
    np.savez("less.npz", x0=np.load("chain.npz")["x0"], x1=0)
    tensors = cli("compare less.npz chain.npz --json").json["tensors"]
    assert [one["equal"] for one in tensors.values()] == [True, False, False]
    assert tensors["x2"]["reason"] == "missing from X"


@pytest.mark.parametrize(
    ("tags", "equal"),
    [
        ([["a", None], [], ["b"]], True),
        ([["a", "None"], [], ["b"]], False),
        ([["a"], [None], ["b"]], False),
        ([["a", None], None, ["b"]], False),
        ([["a", None], [], ["b"], []], False),
    ],
)
def test_strings_nulls_and_offsets_are_compared_exactly(cli, tags, equal):
    write_table("y.parquet", tags=[["a", None], [], ["b"]])
    Path("x.jsonl").write_text("".join(json.dumps({"tags": row}) + "\n" for row in tags))
    assert cli("compare x.jsonl y.parquet --json").json["equal"] == equal


def test_a_partitioned_folder_equals_its_rows_in_one_file(cli):
    whole = {name: read_table("test.parquet")[name] for name in ("id", "gold", "domain")}
    write_table("whole.parquet", **{name: rows[:40] for name, rows in whole.items()})
    for domain, rows in (("science", slice(20)), ("travel", slice(20, 40))):
        Path(f"parts/domain={domain}").mkdir(parents=True)
        write_table(f"parts/domain={domain}/0.parquet", gold=whole["gold"][rows], id=whole["id"][rows])
    assert cli("compare parts whole.parquet --json").json["equal"]


def test_columns_of_conll_are_compared(cli):
    assert cli("compare test.conll:2 test.parquet:gold").status == 0
    wrong = sum(len(set(line.split()[1:])) > 1 for line in Path("test.conll").read_text("utf-8").splitlines())
    assert cli("compare test.conll:-1 test.conll:2 --json").json["mismatches"] == wrong > 0


def test_less_memory_gives_the_same_result(cli):
    values = np.random.default_rng(0).normal(size=(300, 200))
    save(x=np.asfortranarray(values.astype(np.float32)), y=values)
    assert cli("compare x.npy y.npy --max-memory 100KB --json").json == cli("compare x.npy y.npy --json").json


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("chain.npz head.npy", "'x0', 'x1', 'x2'"),
        ("empty.jsonl empty.jsonl", "empty.jsonl"),
        ("head.npy head.npy --atol nan", "--atol"),
        ("head.npy head.npy --atol -1", "--atol"),
        ("head.npy head.npy --atol inf", "--atol"),
        ("head.npy head.npy --rtol nan", "--rtol"),
        ("head.npy head.npy --ulps -1", "--ulps"),
        ("head.npy head.npy --axis -2", "--axis"),
        ("head.npy head.npy --broadcast x", "--broadcast"),
        ("head.npy head.npy --allow -1", "--allow"),
        ("head.npy head.npy --lengths lod.npy", "--lengths"),
        ("head.npy missing.npy", "missing.npy"),
    ],
)
def test_trouble_is_no_difference(cli, line, words):
    Path("empty.jsonl").touch()
    assert words in cli(f"compare {line}").error


def test_a_table_cut_to_one_row_is_not_broadcast(cli):
    write_table("x.parquet", score=[1, 1])
    write_table("y.parquet", score=[1])
    assert cli("compare x.parquet y.parquet --json").json["reason"] == "score: X has 2 rows, and Y has 1"


def test_a_key_that_first_appears_late_is_a_difference(cli):
    rows = '{"a": 1.5}\n' * 40_000
    Path("x.jsonl").write_text(rows + '{"a": 1.5, "b": 2}\n')
    Path("y.jsonl").write_text(rows + '{"a": 1.5}\n')
    assert cli("compare x.jsonl y.jsonl --json").json["reason"] == "b: missing from Y"
