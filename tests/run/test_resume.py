"""--resume skips what is finished with the same inputs and settings, and nothing else."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from run.corpus import (
    JOBS,
    MODEL,
    SPANS_LIKE_TAGS,
    changed,
    cut,
    everything,
    figures,
    files_below,
    nearly,
    rows_in,
    write,
)
from run.servers import STALL, wait_for

SCORE = f"crf-score shards {MODEL} --worst 5"
EVERY = list(range(13))


def resumed(cli, line, folder="out"):
    """The numbers of the shards that --resume redoes. Its figures and outputs must be those of a fresh run."""

    def identities():
        return {path: (path.stat().st_ino, path.stat().st_mtime_ns) for path in Path(folder).glob("part-*")}

    def contents(folder):
        return (
            rows_in(folder)
            if any(Path(folder).glob("*.parquet"))
            else [p.read_text() for p in sorted(Path(folder).glob("part-*"))]
        )

    before = identities()
    found = figures(run := cli(f"{line} -o {folder}/ --resume --json"))
    redone = sorted(int(path.stem[5:]) for path, now in identities().items() if before.get(path) != now)
    assert f"skipped {len(identities()) - len(redone)} of {len(identities())} shards" in run.stderr
    shutil.rmtree("fresh", ignore_errors=True)
    assert found == nearly(figures(cli(f"{line} -o fresh/ --json")))
    assert contents(folder) == contents("fresh")
    return redone


@pytest.mark.parametrize("command", JOBS)
def test_a_finished_run_is_reported_whole_and_nothing_is_rewritten(cli, table, command):
    first = everything(cli, command, "shards", "/")
    written = {path: path.stat().st_mtime_ns for path in Path("rows").iterdir()}
    assert everything(cli, command, "shards", "/", "--resume") == first
    assert {path: path.stat().st_mtime_ns for path in Path("rows").iterdir()} == written


@pytest.mark.parametrize("line", [SCORE, "chunk-eval shards --bootstrap 20 --by domain --report page.html"])
def test_only_a_changed_shard_is_redone_even_if_it_moves_the_others_numbers(cli, table, line):
    assert resumed(cli, line) == EVERY
    assert resumed(cli, line) == []
    write(table[10:13], "shards/part-3.parquet")
    assert resumed(cli, line) == [3]
    write(table[:9], "shards/part-13.parquet")
    assert resumed(cli, line) == [13]


def test_outputs_that_show_sequence_numbers_are_redone_when_those_move(cli, table):
    line = f"crf-decode shards {MODEL} --top-k 2"
    resumed(cli, line)
    write(table[:3], "shards/part-9.parquet")
    assert resumed(cli, line) == [9, 10, 11, 12]


def test_a_change_that_keeps_size_and_time_is_seen(cli, table):
    path = Path("shards/part-3.parquet")
    pq.write_table(table[8:20], path, compression="none")
    resumed(cli, SCORE)
    status, score = path.stat(), np.float64(table["emissions"][9][0][0].as_py())
    path.write_bytes(path.read_bytes().replace(score.tobytes(), (score + 1).tobytes()))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert resumed(cli, SCORE) == [3]


def test_copies_of_the_inputs_and_outputs_are_as_good(cli, table):
    resumed(cli, SCORE)
    shutil.copytree("shards", "copied", copy_function=shutil.copy)
    shutil.copytree("out", "copy", copy_function=shutil.copy)
    assert resumed(cli, SCORE.replace("shards", "copied") + " --threads 1", "copy") == []


@pytest.mark.slow
@pytest.mark.parametrize(
    ("line", "change"),
    [
        (SCORE, "--dtype float32"),
        (SCORE, "--worst 7"),
        (SCORE, "--rank-by nll_per_token"),
        (SCORE, "--constrain --scheme IOB2"),
        (SCORE, "--id id"),
        (SCORE, "shards:pred"),
        (SCORE, "--tags O,B-LOC,I-LOC,B-PER,I-PER"),
        (SCORE, "--grad-transitions gradient.npy"),
        (SCORE, "--marginals marginals/"),
        ("chunk-eval shards", "shards:baseline"),
        ("chunk-eval shards", "--match overlap"),
        ("chunk-eval shards", "--exclude PER"),
        ("chunk-eval shards", "--by domain"),
        ("einsum tk,kj->tj shards:emissions head.npy", "--column other"),
    ],
)
def test_other_settings_redo_everything(cli, table, line, change):
    resumed(cli, line)
    assert resumed(cli, f"{line} {change}") == EVERY


@pytest.mark.parametrize(
    ("line", "file"), [(SCORE, "transitions.npy"), ("multi-dot shards:emissions head.npy tail.npy", "tail.npy")]
)
def test_other_weights_under_the_same_name_redo_everything(cli, table, line, file):
    resumed(cli, line)
    np.save(file, np.load(file) + 1e-6)
    assert resumed(cli, line) == EVERY


def test_a_changed_shard_of_gold_redoes_the_shards_that_it_serves(cli, table):
    cut(table.select(["gold"]), "gold", (0, 10, 45, 50, 90))
    line = "chunk-eval gold shards"
    resumed(cli, line)
    assert resumed(cli, line) == []
    write(table[45:50].select(["baseline"]).rename_columns(["gold"]), "gold/part-2.parquet")
    assert resumed(cli, line) == [7, 8]


def test_a_new_night_s_shards_leave_the_old_ones_alone(cli, table):
    for side in ("gold", "pred"):
        cut(table.select([side]), side, (0, 30, 60))
    resumed(cli, "chunk-eval gold pred")
    for side in ("gold", "pred"):
        write(table[60:].select([side]), f"{side}/part-2.parquet")
    assert resumed(cli, "chunk-eval gold pred") == [2]


def test_a_shard_that_comes_to_face_other_gold_is_redone(cli):
    rows = [["B-X"], ["O"], ["B-X"], ["B-Y"]]
    write(pa.table({"gold": rows}), "gold.parquet")
    for index, own in enumerate([rows[:1], rows[1:2], rows[2:]]):
        write(pa.table({"pred": own}), f"pred/part-{index}.parquet")
    resumed(cli, "chunk-eval gold.parquet pred")
    for index, own in ((0, rows[:2]), (2, rows[3:])):
        write(pa.table({"pred": own}), f"pred/part-{index}.parquet")
    assert resumed(cli, "chunk-eval gold.parquet pred") == [0, 1, 2]


def test_one_changed_file_of_gold_redoes_everything(cli, table):
    line = "chunk-eval whole.parquet shards"
    resumed(cli, line)
    assert resumed(cli, line) == []
    write(changed(table, "gold", 0, ["O"] * len(table["gold"][0])), "whole.parquet")
    assert resumed(cli, line) == EVERY


def test_a_shard_is_redone_when_the_rest_of_its_last_sequence_changes(cli):
    rows = pa.table({"n": [0, 1, 1, 2, 3], "gold": ["B-X"] * 5, "pred": ["B-X"] * 5})
    cut(rows, "cut", (0, 2, 4, 5))
    resumed(cli, "chunk-eval cut --group-by n")
    write(changed(rows, "pred", 2, "O")[2:4], "cut/part-1.parquet")
    assert resumed(cli, "chunk-eval cut --group-by n") == [0, 1]


def flip_a_bit(path):
    content = bytearray(path.read_bytes())
    content[40] ^= 1
    path.write_bytes(content)


HARMS = {
    "removed": Path.unlink,
    "cut off": lambda path: path.write_bytes(path.read_bytes()[:-9]),
    "a bit flipped": flip_a_bit,
    "another's": lambda path: shutil.copy(path.with_stem("part-1"), path),
}


@pytest.mark.slow
@pytest.mark.parametrize("harm", HARMS)
@pytest.mark.parametrize(("line", "output"), [(SCORE, "part-6.parquet"), ("chunk-eval shards", "part-6.json")])
def test_a_harmed_output_is_redone(cli, table, line, output, harm):
    resumed(cli, line)
    HARMS[harm](Path("out", output))
    assert resumed(cli, line) == [6]


def test_an_output_that_was_edited_as_a_table_is_redone(cli, table):
    resumed(cli, SCORE)
    write(pq.read_table("out/part-6.parquet")[1:], "out/part-6.parquet")
    assert resumed(cli, SCORE) == [6]


def test_a_shard_is_redone_when_its_second_output_is_missing(cli, table):
    resumed(cli, line := f"{SCORE} --marginals marginals/")
    Path("marginals/part-6.parquet").unlink()
    assert resumed(cli, line) == [6]


@pytest.mark.parametrize("text", ["", "{", "[]", '{"version": 1}'])
def test_a_damaged_record_vouches_for_nothing(cli, table, text):
    resumed(cli, "chunk-eval shards")
    Path("out/_resume/part-6.parquet.json").write_text(text)
    assert resumed(cli, "chunk-eval shards") == [6]


@pytest.mark.parametrize("version", ["0.1.0", "99.0.0"])
def test_a_record_of_another_version_vouches_for_nothing(cli, table, version):
    resumed(cli, "chunk-eval shards")
    record = Path("out/_resume/part-6.parquet.json")
    record.write_text(json.dumps(json.loads(record.read_text()) | {"version": version}))
    assert resumed(cli, "chunk-eval shards") == [6]


def test_impossible_gold_stays_impossible(cli, table):
    line = f"{SCORE} --constrain --scheme IOB2"
    resumed(cli, line)
    assert resumed(cli, line) == []
    assert cli(f"{line} -o out/ --resume --json").json["nll"] is None


def test_warnings_of_skipped_shards_are_given_again(cli):
    Path("text").mkdir()
    Path("text/0.jsonl").write_text(SPANS_LIKE_TAGS)
    first = cli("chunk-eval text text:spans -o out/").stderr
    again = cli("chunk-eval text text:spans -o out/ --resume").stderr
    assert first.startswith("warning") and again == first + "warning: --resume skipped 1 of 1 shard.\n"


def test_a_total_that_is_refused_leaves_its_folder_unfinished_even_when_resumed(cli):
    for index in range(3):
        write(pa.table({"gold": [["I-X"]] * 9, "pred": [["S-X"]] * 9}), f"in/{index}.parquet")
    for resume in ("", "--resume"):
        assert "--strict" in cli(f"chunk-eval in --strict --scheme IOBES -o out/ {resume}").error
        assert Path("out/_unfinished").exists()


def test_resume_needs_a_folder_and_says_when_it_cannot_skip(cli, table):
    assert "-o FOLDER/" in cli(f"{SCORE} -o out.parquet --resume").error
    cli("chunk-eval shards -o out/ --errors first.parquet")
    assert "skips nothing" in cli("chunk-eval shards -o out/ --errors second.parquet --resume").stderr
    assert rows_in("second.parquet") == rows_in("first.parquet")


@pytest.mark.parametrize("command", ["crf-score", "crf-decode"])
def test_a_run_that_was_killed_and_resumed_equals_an_undisturbed_one(cli, table, processes, command):
    line = JOBS[command].format(input="shards", output="/")
    killed = processes.command(f"{line} --threads 1", STALL.format(after=12, signal="stalled"))
    wait_for(Path("stalled").exists)
    killed.kill()
    killed.wait()
    finished = {path: path.stat().st_ino for path in Path("rows").glob("part-*")}
    assert 0 < len(finished) < 10 and any(Path("rows").glob(".*.partial"))

    found = everything(cli, command, "shards", "/", "--resume")
    assert {path: path.stat().st_ino for path in finished} == finished
    assert files_below("rows") == files_below("shards")
    assert found == nearly(everything(cli, command, "shards", "/"))
