"""An upgrade does not make users redo the shards that they have finished."""

import shutil
from pathlib import Path

import pytest
from shards.corpus import figures, nearly
from shards.stored_records import LINES, folder_of

from seqeval_cli.jobs import chunk_eval_request


@pytest.mark.parametrize("command", LINES)
def test_records_of_format_1_are_still_honoured(cli, monkeypatch, command):
    monkeypatch.setattr(chunk_eval_request, "__version__", "0.1.0")  # it is in the signature, and so in each output
    shutil.copytree(folder_of(1), ".", dirs_exist_ok=True)
    stored = {path: path.stat().st_ino for path in Path(command).iterdir()}

    found = figures(cli(f"{LINES[command]} -o {command}/ --resume --json"))
    assert {path: path.stat().st_ino for path in Path(command).iterdir()} == stored
    expected = figures(cli(f"{LINES[command]} --json"))
    assert found | {"kernel": None} == nearly(expected | {"kernel": None})
