"""On real `dask scheduler` and `dask worker` processes."""

import json
import socket
import sys
from contextlib import nullcontext
from pathlib import Path

import pyarrow as pa
import pytest
from run.corpus import JOBS, MODEL, changed, cut, everything, figures, files_below, nearly, rows_in, write
from run.servers import PATIENCE, STALL, Processes, wait_for
from span_oracles import in_chars, random_corpus, write_lines, write_spans

from seqeval_cli.files.outputs.targets import Folder

pytestmark = pytest.mark.usefixtures("dask")


@pytest.fixture(scope="module")
def on_dask(dask, tmp_path_factory):
    """The option for a cluster of two workers, which run in a folder of their own."""
    with Processes(tmp_path_factory.mktemp("cluster")) as processes:
        scheduler = processes.scheduler()
        processes.workers(scheduler, 2)
        yield f"--scheduler {scheduler.address}"


@pytest.fixture(scope="module")
def scheduler(dask, tmp_path_factory):
    """Without workers, but for those that a test brings."""
    with Processes(tmp_path_factory.mktemp("scheduler")) as processes:
        yield processes.scheduler()


@pytest.fixture
def bare(scheduler):
    """That scheduler, once it has seen the workers of earlier tests go."""
    from distributed import Client

    with Client(scheduler.address, set_as_default=False) as client:
        wait_for(lambda: not client.nthreads())
    return scheduler


def leftovers():
    return list(Path().rglob(".*"))


@pytest.mark.parametrize("pred", ["pred.jsonl --id id --join --allow-missing", "rows.jsonl"])
def test_spans_are_paired_on_workers_as_in_one_process(cli, on_dask, pred):
    rows = random_corpus(30, seed=3)
    for first in (0, 10, 20):
        write_spans(f"gold/{first}.jsonl", rows[first : first + 10], first)
    own = [[in_chars(row, span) for span in row["pred"]] for row in rows]
    write_lines("pred.jsonl", ({"pred": own[at], "id": f"s{at}"} for at in range(29, 2, -1)))
    keys = ("sequence", "start", "end", "type")
    write_lines("rows.jsonl", (dict(zip(keys, (at, *one), strict=True)) for at in range(30) for one in own[at]))
    here = cli(f"chunk-eval gold {pred} --errors here.csv --json").json
    assert cli(f"chunk-eval gold {pred} --errors there.csv --json {on_dask}").json == here and here["correct"]
    assert Path("there.csv").read_text() == Path("here.csv").read_text()


@pytest.mark.parametrize("command", JOBS)
@pytest.mark.parametrize("output", [".parquet", "/"])
def test_figures_and_rows_equal_those_of_one_process_on_one_file(cli, table, on_dask, command, output):
    assert everything(cli, command, "shards", output, on_dask) == nearly(everything(cli, command, "whole.parquet"))
    assert not leftovers()


@pytest.mark.parametrize("edges", [(0, 90), (0, 1, 50, 50, 89, 90)])
def test_gold_may_be_cut_differently(cli, table, on_dask, edges):
    cut(table.select(["gold"]), "gold", edges)
    line = f"crf-score {{}} {MODEL} --worst 5 --per-sequence --json"
    expected = figures(cli(line.format("whole.parquet")))
    assert figures(cli(f"{line.format('shards gold')} {on_dask}")) == nearly(expected)


def test_a_run_on_threads_is_resumed_on_the_cluster(cli, table, on_dask):
    expected = everything(cli, "crf-decode", "shards", "/")
    Path("rows/part-6.parquet").unlink()
    kept = {path: path.stat().st_mtime_ns for path in Path("rows").iterdir()}
    assert everything(cli, "crf-decode", "shards", "/", f"{on_dask} --resume") == nearly(expected)
    assert {path: path.stat().st_mtime_ns for path in kept} == kept


@pytest.mark.parametrize("output", ["out/", "out.parquet"])
def test_a_bad_shard_is_named(cli, table, on_dask, output):
    cut(changed(table, "gold", 60, ["B-ORG"]), "shards")
    error = cli(f"crf-score shards {MODEL} -o {output} {on_dask}").error
    assert "shards/part-9.parquet, sequence 60 (8 in this file), token 0" in error
    assert Path("out/part-8.parquet").exists() if output == "out/" else not Path("out.parquet").exists()


def test_a_worker_s_warnings_reach_the_user(cli, table, on_dask):
    write(changed(table, "tokens", 60, ["other"]), "gold.parquet")
    assert "gold.parquet, sequence 60, token 0 is 'other'" in cli(f"chunk-eval gold.parquet shards {on_dask}").stderr


def test_a_local_cluster_is_started_and_stopped(cli, table, processes):
    import psutil

    run = processes.command("chunk-eval shards --scheduler local --threads 2 --json")
    children = wait_for(lambda: psutil.Process(run.pid).children())
    assert run.wait(PATIENCE) == 0
    assert run.log.read_text() == cli("chunk-eval shards --json").stdout
    wait_for(lambda: all(not child.is_running() or child.status() == psutil.STATUS_ZOMBIE for child in children))


def test_a_worker_that_is_killed_mid_run_changes_nothing(cli, table, processes, bare):
    (victim,) = processes.workers(bare, prelude=STALL.format(after=5, signal=str(Path("stalled").absolute())))
    line = f"crf-score shards {MODEL} --worst 5 --json -o {{0}}/ --marginals {{0}}.npy"
    run = processes.command(f"{line.format('disturbed')} --scheduler {bare.address}")
    wait_for(Path("stalled").exists)
    victim.kill()
    processes.workers(bare)
    assert run.wait(PATIENCE) == 0, run.log.read_text()

    assert json.loads(run.log.read_text()) == nearly(cli(line.format("calm")).json)
    assert Path("disturbed.npy").read_bytes() == Path("calm.npy").read_bytes()
    assert files_below("disturbed") == files_below("calm")
    assert rows_in("disturbed") == rows_in("calm")
    assert not leftovers()


def test_the_tasks_of_a_killed_command_stop_and_the_run_is_resumed(cli, table, processes, bare):
    from distributed import Client

    cut(table, "many", range(0, 91, 2))
    processes.workers(bare, prelude=STALL.format(after=1, signal=str(Path("stalled").absolute())))
    line = f"crf-score many {MODEL} --json"
    run = processes.command(f"{line} -o out/ --scheduler {bare.address}")
    wait_for(Path("stalled").exists)
    run.kill()
    with Client(bare.address, set_as_default=False) as client:

        def states():
            found = client.run(lambda dask_worker: [task.state for task in dask_worker.state.tasks.values()])
            return {state for own in found.values() for state in own}

        wait_for(lambda: states() == {"cancelled"})
        Path("stalled-release").touch()
        wait_for(lambda: not states())
    assert len(list(Path("out").glob("part-*"))) == 2  # the one that was being put in place is the last

    assert cli(f"{line} -o out/ --scheduler {bare.address} --resume").json == nearly(cli(f"{line} -o calm/").json)
    assert files_below("out") == files_below("calm") and rows_in("out") == rows_in("calm")


def test_a_worker_of_another_version_is_refused_before_any_work(cli, table, processes, bare):
    processes.workers(bare, prelude="import seqeval_cli; seqeval_cli.__version__ = '0.0.1'")
    assert "has seqeval-cli version 0.0.1" in cli(f"chunk-eval shards -o out/ --scheduler {bare.address}").error
    assert not files_below("out")


def test_so_is_one_that_joins_later(cli, table, processes, bare):
    (first,) = processes.workers(bare, prelude=STALL.format(after=0, signal=str(Path("stalled").absolute())))
    run = processes.command(f"chunk-eval shards -o out/ --scheduler {bare.address}")
    wait_for(Path("stalled").exists)
    first.kill()
    processes.workers(bare, prelude="import seqeval_cli; seqeval_cli.__version__ = '0.0.1'")
    assert run.wait(PATIENCE) == 2
    assert "A worker that joined later has seqeval-cli version 0.0.1" in run.log.read_text()


def test_a_worker_that_does_not_share_the_output_s_disk_is_an_error(cli, table, on_dask, monkeypatch):
    monkeypatch.setattr(Folder, "unfinished", lambda _: nullcontext())  # as the worker would see it
    assert "does not see this" in cli(f"chunk-eval shards -o out/ {on_dask}").error


def test_a_scheduler_that_is_lost_mid_run_is_an_error(cli, table, processes):
    lost = processes.scheduler()
    processes.workers(lost, prelude=STALL.format(after=2, signal=str(Path("stalled").absolute())))
    run = processes.command(f"chunk-eval shards -o out/ --scheduler {lost.address}")
    wait_for(Path("stalled").exists)
    lost.kill()
    assert run.wait(PATIENCE) == 2
    assert run.log.read_text() == f"error: The connection to the Dask scheduler at {lost.address} was lost.\n"


def test_a_scheduler_without_workers_is_given_up(cli, table, bare, monkeypatch):
    monkeypatch.setattr("seqeval_cli.run.cluster.WORKERLESS_SECONDS", 0)
    assert "has had no workers" in cli(f"chunk-eval shards --scheduler {bare.address}").error


@pytest.mark.parametrize("listening", [False, True])
def test_a_scheduler_that_does_not_answer_is_given_up(cli, table, processes, monkeypatch, listening):
    monkeypatch.setattr("seqeval_cli.run.cluster.CONNECT_SECONDS", 0.5)
    held = processes.enter_context(socket.socket())
    held.bind(("127.0.0.1", 0))
    if listening:
        held.listen()
    address = f"tcp://127.0.0.1:{held.getsockname()[1]}"
    assert f"scheduler at {address} cannot be reached" in cli(f"chunk-eval shards --scheduler {address}").error


@pytest.mark.parametrize("address", ["loacl", "8786", "tcp://127.0.0.1", "tcp://127.0.0.1:99999"])
def test_what_is_no_address_is_refused(cli, table, address):
    assert "is no address" in cli(f"chunk-eval shards --scheduler {address}").error


def test_without_dask_the_extra_is_named(cli, table, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert "[dask]" in cli("chunk-eval shards --scheduler local").error


def test_evidence_and_skipped_rows_come_back_from_workers(cli, on_dask):
    for name, ids in {"gold": [0, 1, 2], "pred": [1, 0, 2]}.items():
        Path(name).mkdir()
        for at, id in enumerate(ids):
            columns = {"id": [id], name: [["B-X"]], "answer": ["reject" if at == 2 else "accept"]}
            write(pa.table(columns), f"{name}/{at}.parquet")
    assert "--accept ids" in cli(f"chunk-eval gold pred {on_dask}").error
    result = cli(f"chunk-eval gold pred --accept ids --json {on_dask}").json
    assert (result["correct"], result["skipped"]) == (2, 1)


def test_a_worker_finishes_a_document_from_the_next_shard(cli, on_dask):
    Path("windows").mkdir()
    for at, (document, start) in enumerate([(0, 0), (0, 1), (1, 0)]):
        columns = {"offset_mapping": [[[start, start + 1], [start + 1, start + 2]]], "gold": [["B-X"] * 2]}
        columns |= {"pred": columns["gold"], "overflow_to_sample_mapping": [document]}
        write(pa.table(columns), f"windows/{at}.parquet")
    result = cli(f"chunk-eval windows --windows --json {on_dask}").json
    assert (result["sequences"], result["correct"]) == (2, 5)
