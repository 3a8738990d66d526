"""The folders of outputs that earlier versions wrote still open, and resuming one gives a fresh run's result.

`folders/VERSION/NAME/` was written by that release itself, with the line of that name and `-o NAME/`.
"""

import shutil
from pathlib import Path

import pyarrow.parquet as pq
import pytest

STORED = Path(__file__).parent / "folders"
TAGS = "--tags O,B-PER,I-PER,B-LOC,I-LOC"
MODEL = f"--transitions transitions.npy {TAGS}"
LINES = {
    "crf-score": f"crf-score shards {MODEL} --id id --worst 2 --grad-transitions gradient.npy",
    "crf-decode": f"crf-decode shards {MODEL} --worst 2 --top-k 2",
    "chunk-eval": "chunk-eval gold shards --by domain --baseline shards:baseline --report page.html",
    "einsum": "einsum tk,kj->tj shards:emissions head.npy",
    "multi-dot": "multi-dot shards:emissions head.npy tail.npy",
    "nested-tags": "chunk-eval nested",
}


@pytest.fixture(autouse=True, params=["0.1.0", "0.2.0"])
def version(request, cli):
    shutil.copytree(STORED, ".", dirs_exist_ok=True)
    return request.param


def contents(folder):
    """Each output, without its record."""
    return {
        path.name: pq.read_table(path).to_pylist() if path.suffix == ".parquet" else path.read_text()
        for path in Path(folder).glob("part-*")
    }


@pytest.mark.parametrize("name", LINES)
def test_every_shard_is_redone_and_then_trusted(cli, version, name):
    line, fresh = f"{LINES[name]} -o {version}/{name}/ --resume --json", cli(f"{LINES[name]} -o fresh/ --json").json
    shards = len(contents("fresh"))
    for skipped in (0, shards):
        run = cli(line)
        assert f"skipped {skipped} of {shards} shard" in run.stderr
        assert run.json == fresh and contents(f"{version}/{name}") == contents("fresh")


def test_nested_tags_get_today_s_score_whatever_was_stored(cli, version):
    """Two of three gold chunks are found, and nothing else. 0.1.0 took `ORG|B-LOC` for a type."""
    assert '"f1": 0.4,' in Path("0.1.0/nested-tags/part-0.json").read_text()
    assert cli(f"chunk-eval nested -o {version}/nested-tags/ --resume --json").json["f1"] == pytest.approx(0.8)


@pytest.mark.parametrize("name", ["crf-score", "crf-decode", "einsum", "multi-dot"])
def test_a_stored_folder_opens_with_every_row_and_column(cli, version, name):
    assert cli(f"{LINES[name]} -o fresh/").status == 0
    found = cli(f"compare {version}/{name} fresh --rtol 1e-9 --atol 1e-12 --json").json
    assert found["equal"] and list(found["tensors"]) == pq.read_table(f"{version}/{name}").column_names
