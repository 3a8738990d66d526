"""Inputs and outputs on moto's S3 server, on 127.0.0.1."""

import itertools
import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pyarrow.fs
import pytest
from run.corpus import MODEL, cut, figures, files_below, nearly, rows_in, write, write_conll
from run.servers import Processes, logged

SECRET = "dummy-secret"
_numbers = itertools.count()


class Bucket:
    def __init__(self, port):
        self.name = f"bucket-{next(_numbers)}"
        self._query = f"endpoint_override=127.0.0.1:{port}&scheme=http&region=us-east-1"
        # The AWS library in pyarrow does not accept moto's answer to an upload in parts.
        self.system, _ = pyarrow.fs.FileSystem.from_uri(
            f"{self('')}&allow_bucket_creation=true&allow_delayed_open=true"
        )
        self.system.create_dir(self.name)

    def __call__(self, path):
        return f"s3://dummy:{SECRET}@{self.name}/{path}?{self._query}"

    def upload(self, *paths):
        for path in paths:
            for name in [f"{path}/{name}" for name in files_below(path)] or [path]:
                with self.system.open_output_stream(f"{self.name}/{name}", compression=None) as stream:
                    stream.write(Path(name).read_bytes())

    def download(self, folder):
        shutil.rmtree(folder, ignore_errors=True)
        for entry in self.system.get_file_info(pyarrow.fs.FileSelector(f"{self.name}/{folder}", recursive=True)):
            if entry.is_file:
                (path := Path(entry.path.partition("/")[2])).parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(self.system.open_input_file(entry.path).read())


@pytest.fixture(scope="module")
def server(tmp_path_factory, unavailable):
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    program = shutil.which("moto_server", path=path) or unavailable("needs moto[server]")
    with Processes(tmp_path_factory.mktemp("s3")) as processes, pytest.MonkeyPatch.context() as patch:
        # So that nothing looks for credentials or a region anywhere else.
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("AWS_DEFAULT_REGION", "us-east-1")
        patch.setenv("AWS_CONFIG_FILE", os.devnull)
        patch.setenv("AWS_SHARED_CREDENTIALS_FILE", os.devnull)
        process = processes.start(program, "--host", "127.0.0.1", "--port", 0)
        process.port = logged(process, r"Running on http://127\.0\.0\.1:(\d+)")[1]
        yield process


@pytest.fixture
def s3(server, table):
    cut(table, "few", (0, 0, 40, 90))
    bucket = Bucket(server.port)
    bucket.upload("few")
    return bucket


@pytest.mark.parametrize("source", ["few", "few/", "few/part-?.parquet", "**/*.parquet"])
def test_folders_and_globs_are_read_and_credentials_are_not_shown(cli, s3, source):
    write(pyarrow.table({"junk": [1]}), "few/_temporary/part-0.parquet")
    s3.upload("few/_temporary")
    run = cli(f"chunk-eval {s3(source)} {s3(source)}:baseline --json")
    assert figures(run) == figures(cli("chunk-eval whole.parquet whole.parquet:baseline --json"))
    assert run.json["inputs"]["gold"] == f"s3://{s3.name}/{source}"


def test_every_kind_of_file_is_read(cli, s3, table):
    write_conll(table[:3], "test.conll", ("tokens", "gold", "pred"))
    with pyarrow.output_stream("test.conll.gz") as stream:
        stream.write(Path("test.conll").read_bytes())
    Path("test.jsonl").write_text('{"gold": ["B-X", "O"], "pred": ["B-X", "B-X"]}\n')
    Path("test.csv").write_text("n,gold,pred\n0,B-X,B-X\n1,O,B-X\n")
    Path("tags.txt").write_text("O\nB-PER\nI-PER\nB-LOC\nI-LOC\n")
    np.savez_compressed("weights.npz", transitions=np.load("transitions.npy"))
    lines = {
        "test.conll": "chunk-eval {}",
        "test.conll.gz": "chunk-eval {}",
        "test.jsonl": "chunk-eval {}",
        "test.csv": "chunk-eval {} --group-by n",
        "transitions.npy": "crf-decode whole.parquet --transitions {}",
        "weights.npz": "crf-decode whole.parquet --transitions {}",
        "tags.txt": "crf-score whole.parquet --transitions none --tags {}",
    }
    s3.upload(*lines)
    for name, line in lines.items():
        assert figures(cli(line.format(s3(name)) + " --json")) == figures(cli(line.format(name) + " --json")), name


def test_outputs_are_written_and_resumed(cli, s3, server, table):
    line = f"crf-score {s3('few')} {MODEL} -o {s3('out/')} --marginals {s3('marginals/')} --resume --json"
    local = f"crf-score few {MODEL} -o expected/ --json"
    assert figures(cli(line)) == figures(cli(local))

    write(table[5:9], "few/part-2.parquet")
    s3.upload("few/part-2.parquet")
    seen = len(server.log.read_text())
    assert figures(cli(line)) == figures(cli(local))
    written = [request for request in server.log.read_text()[seen:].splitlines() if "PUT" in request]
    assert [any(f"out/part-{index}" in request for request in written) for index in range(3)] == [False, False, True]
    s3.download("out")
    assert files_below("out") == files_below("few") and rows_in("out") == rows_in("expected")


def test_a_bad_shard_leaves_the_folder_marked(cli, s3):
    Path("few/part-2.parquet").write_text("damaged")
    s3.upload("few/part-2.parquet")
    error = cli(f"crf-decode {s3('few')} {MODEL} -o {s3('out/')}").error
    assert f"s3://{s3.name}/few/part-2.parquet" in error and SECRET not in error
    for source in ("out", "out/*.parquet"):
        assert "has not finished" in cli(f"chunk-eval {s3(source)}").error


def test_what_is_not_there_is_named(cli, s3):
    assert f"s3://{s3.name}/none: no such file" in cli(f"chunk-eval {s3('none')}").error
    error = cli(f"chunk-eval few -o {s3('out/').replace(s3.name, 'no-bucket')}").error
    assert "s3://no-bucket/out/: cannot be written" in error and SECRET not in error
    assert "somewhere else" in cli(f"crf-score {s3('few')} {MODEL} -o {s3('few/')}").error


def test_dask_workers_read_and_write_the_store(cli, s3, processes, dask):
    scheduler = processes.scheduler()
    processes.workers(scheduler)
    outputs = f"-o {s3('out/all.parquet')} --chunks {s3('chunks/')}"
    found = cli(f"crf-decode {s3('few')} {MODEL} {outputs} --scheduler {scheduler.address} --json")
    assert figures(found) == nearly(figures(cli(f"crf-decode few {MODEL} -o all.parquet --chunks expected/ --json")))
    s3.download("out")
    s3.download("chunks")
    assert files_below("out") == ["all.parquet"] and rows_in("out/all.parquet") == rows_in("all.parquet")
    assert rows_in("chunks") == rows_in("expected")
