"""Object stores that refuse, fail or are slow. tests/run/test_s3.py has the ordinary runs."""

import gzip
import json
import signal
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import safetensors.numpy
from files.store import Store
from run.corpus import MODEL, figures, rows_in
from run.servers import wait_for

from seqeval_cli.files import storage
from seqeval_cli.files.outputs.targets import Folder

CONLL = b"Ann B-PER B-PER\nsat O B-LOC\n\n"


@pytest.fixture
def store(monkeypatch):
    with Store() as started:
        for name, value in started.environment.items():
            monkeypatch.setenv(name, value)
        started.objects["test.conll"] = CONLL
        yield started
        started.shutdown()


def gets(store):
    return sum(action == "GET" for action, _ in store.requests)


def test_compressed_text_is_fetched_in_megabytes(cli, store):
    words = np.random.default_rng(0).bytes(3 << 20).hex(" ", 500).split()
    store.objects["big.conll.gz"] = gzip.compress("".join(f"{word} B-X O\n\n" for word in words).encode(), 1)
    assert cli(f"chunk-eval {store.s3('big.conll.gz')} --json").json["gold"] == len(words)
    assert len(store.objects["big.conll.gz"]) > 3 << 20 and gets(store) <= 10


@pytest.mark.parametrize("layout", [pa.ipc.new_stream, pa.ipc.new_file])
def test_small_arrow_batches_are_fetched_in_megabytes(cli, store, layout):
    batch, sink = pa.record_batch({"gold": [[0] * 1000], "pred": [[0] * 1000]}), pa.BufferOutputStream()
    with layout(sink, batch.schema) as writer:
        for _ in range(400):
            writer.write_batch(batch)
    store.objects["big.arrow"] = sink.getvalue().to_pybytes()
    assert cli(f"chunk-eval {store.s3('big.arrow')} --tags B-X --no-padding --json").json["correct"] == 400_000
    assert gets(store) <= 12


def test_small_row_groups_are_fetched_in_megabytes(cli, store):
    rows = pa.table({"gold": [["B-X"]] * 60, "pred": [["O"]] * 60, "notes": [bytes(100_000)] * 60})
    pq.write_table(rows, "big.parquet", row_group_size=1, compression="none", use_dictionary=False)
    store.objects["big.parquet"] = Path("big.parquet").read_bytes()
    assert cli(f"chunk-eval {store.s3('big.parquet')} --json").json["gold"] == 60
    assert gets(store) <= 10


def test_an_array_is_fetched_in_megabytes(cli, store):
    np.save("big.npy", np.random.default_rng(0).normal(size=(500, 100, 32)))
    store.objects["big.npy"] = Path("big.npy").read_bytes()
    line = "crf-decode {} --no-padding --transitions none --json"
    assert figures(cli(line.format(store.s3("big.npy")))) == figures(cli(line.format("big.npy")))
    assert gets(store) <= 13  # of 12.8 MB


def test_safetensors_are_read(cli, store):
    store.objects["a.safetensors"] = safetensors.numpy.save({"x": np.arange(4.0)})
    assert cli(f"einsum i-> {store.s3('a.safetensors')} --json").json["value"] == 6


def test_a_file_is_read_without_the_right_to_list(cli, store):
    store.denied = {"LIST"}
    assert cli(f"chunk-eval {store.s3('test.conll:2')} {store.s3('test.conll:3')} --json").json["precision"] == 0.5
    assert "s3:ListBucket" in cli(f"chunk-eval {store.s3('folder')}").error


def test_a_refused_read_does_not_blame_the_file(cli, store):
    store.denied = {"GET"}
    error = cli(f"chunk-eval {store.s3('test.conll')}").error
    assert "s3:GetObject" in error and "damaged" not in error


@pytest.mark.parametrize(("right", "name"), [("PUT", "out.json"), ("DELETE", "out.json"), ("LIST", "out/")])
def test_a_right_that_writing_lacks_is_named_before_the_work(cli, store, right, name):
    store.denied = {right}
    Path("bad.conll").write_bytes(CONLL * 1000 + b"short\n")
    assert f"s3:{right.title()}" in cli(f"chunk-eval bad.conll -o {store.s3(name)}").error


def test_plain_azure_blob_is_written(cli, store, table):
    assert cli(f"crf-decode whole.parquet {MODEL} -o {store.azure('out.parquet')}").stderr == ""
    cli(f"crf-decode whole.parquet {MODEL} -o out.parquet")
    assert pq.read_table(pa.BufferReader(store.objects["out.parquet"])).to_pylist() == rows_in("out.parquet")
    assert store.objects.keys() == {"test.conll", "out.parquet"}


def test_a_folder_in_plain_azure_blob_is_written(cli, store, table):
    assert cli(f"chunk-eval whole.parquet -o {store.azure('out/')}").stderr == ""
    assert json.loads(store.objects["out/whole.json"])["gold"] == cli("chunk-eval whole.parquet --json").json["gold"]
    assert not [key for key in store.objects if key.endswith((".partial", "_unfinished"))]


def test_a_store_that_is_down_is_given_up(cli, store, monkeypatch):
    monkeypatch.setattr(storage, "RETRY_SECONDS", 0.2)
    store.down = True
    assert "gs://bucket/test.conll: cannot be reached" in cli(f"chunk-eval {store.gs('test.conll')}").error


@pytest.mark.slow
@pytest.mark.parametrize(("sent", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 143)])
@pytest.mark.parametrize("line", ["chunk-eval {}", "chunk-eval whole.parquet -o {}"])
def test_signals_end_the_wait_for_a_store(store, table, processes, line, sent, status):
    store.down = True
    heard = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"  # a background job ignores it
    process = processes.command(line.format(store.gs("out.json") + "&retry_limit_seconds=600"), heard)
    wait_for(lambda: store.requests)
    process.send_signal(sent)
    assert process.wait(30) == status


def test_a_run_fails_if_another_wrote_to_its_folder_in_a_store(cli, store, monkeypatch):
    Path("test.conll").write_bytes(CONLL)
    line, stage = f"chunk-eval test.conll -o {store.s3('out/')}", Folder.stage

    def meanwhile(self, shard):
        monkeypatch.setattr(Folder, "stage", stage)
        cli(line)
        return stage(self, shard)

    monkeypatch.setattr(Folder, "stage", meanwhile)
    assert "another run wrote to this folder" in cli(line).error
    assert "has not finished" in cli(f"chunk-eval {store.s3('out')}").error
    assert cli(line).status == 0 and json.loads(store.objects["out/test.json"])["correct"] == 1
    assert "out/_unfinished" not in store.objects


@pytest.mark.slow
def test_a_task_that_crashes_leaves_no_secret_in_dask_s_logs(cli, store, processes, dask):
    scheduler = processes.scheduler()
    crash = "from seqeval_cli.run.tasks import Work; Work.run = lambda self, task, *_: {}[task.shards[0].file]"
    (worker,) = processes.workers(scheduler, prelude=crash)
    failed = cli(f"chunk-eval {store.s3('test.conll', 'hush/hush')} --scheduler {scheduler.address}")
    assert "KeyError" in failed.stderr and "KeyError" in worker.log.read_text()
    assert "hush" not in failed.stderr + worker.log.read_text() + scheduler.log.read_text()
