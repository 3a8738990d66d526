"""An output that is given as - goes to stdout, alone."""

import os
from pathlib import Path

import pytest


@pytest.mark.parametrize(
    ("line", "name"),
    [
        ("convert test.conll:2 --to IOBES -o", "out.conll"),
        ("convert test.conll:2 --to spans -o", "out.jsonl"),
        ("crf-decode test.parquet --transitions transitions.npy --tags tags.txt -o", "out.conll"),
        ("crf-score test.parquet --transitions transitions.npy --tags tags.txt -o", "out.jsonl"),
        ("chunk-eval test.conll -o", "out.json"),
        ("chunk-eval test.conll --errors", "out.jsonl"),
    ],
)
def test_stdout_has_what_the_file_would_and_the_table_goes_to_stderr(cli, line, name):
    before, piped = sorted(os.listdir()), cli(f"{line} -")
    assert sorted(os.listdir()) == before
    saved = cli(f"{line} {name}")
    assert (piped.status, piped.stdout) == (0, Path(name).read_text(encoding="utf-8"))
    assert piped.stderr == saved.stderr + saved.stdout


@pytest.mark.parametrize("format", ["json", "markdown"])
def test_a_result_is_not_printed_twice(cli, format):
    piped = cli(f"chunk-eval test.conll --format {format} -o -")
    assert (piped.stdout, piped.stderr) == (cli(f"chunk-eval test.conll --format {format}").stdout, "")


def test_stdout_takes_one_output_of_text_and_nothing_after_an_error(cli):
    assert "same place" in cli("chunk-eval test.conll -o - --errors -").error
    assert "no text" in cli("crf-fit test.parquet --tags tags.txt -o -").error
    Path("late.conll").write_text("a O\n\n" * 5000 + "b ?\n")
    assert "line 10001" in cli("convert late.conll --to IOB2 -o - --max-memory 1MB").error
