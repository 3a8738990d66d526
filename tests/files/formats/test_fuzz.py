"""The parsers that we wrote, against plain ones. `pytest --hypothesis-profile fuzz` tries many more cases."""

import csv
import json
import re

import pytest
from files.corpus import conll, delimited, flat, json_lines, write
from hypothesis import given
from hypothesis import strategies as st

from seqeval_cli.errors import InputError
from seqeval_cli.files.dataset import open_table
from seqeval_cli.files.formats.conll import lines as conll_lines
from seqeval_cli.files.formats.tag_names import read_tag_names
from seqeval_cli.files.pieces import ReadOptions
from seqeval_cli.files.sources import Finder
from seqeval_cli.files.storage import File
from seqeval_cli.sequences import offsets_of, runs


def made_of(*parts, most=30):
    return st.lists(st.sampled_from(parts), max_size=most).map("".join)


WORDS = made_of(*"aé0,;'\"\\[]{}:# \t\n", "None", "nan", most=4)
SIZES = st.sampled_from([1, 16, 1 << 20])


def rows_of(name, size):
    table = open_table(File(name, name), ReadOptions(batch_bytes=size))
    return [row for batch in table.batches(table.schema.names) for row in batch.to_pylist()]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(params=["compiled", "arrays"])
def split_lines(request, monkeypatch, unavailable):
    if request.param == "arrays":
        monkeypatch.setattr(conll_lines, "scanner", lambda: None)
    elif conll_lines.scanner() is None:
        unavailable("the CoNLL scanner is not compiled")
    return conll_lines.split_lines


@given(text=made_of(*"aOé#  \t\n\0\x01\x0c\u00a0", "x" * 15, "x" * 61))
def test_fields_are_split_as_the_manual_says(split_lines, text):
    lines = split_lines((text + "\n").encode())
    trimmed = [line.rstrip(" \t\x0c") for line in text.split("\n")]
    expected = [line.split("\t") if "\t" in line else re.findall("[^ ]+", line) for line in trimmed]
    assert [lines.fields(line) for line in range(len(lines))] == [[cell.strip() for cell in row] for row in expected]
    assert lines.starting_with(b"#").tolist() == [n for n, row in enumerate(expected) if row and row[0][:1] == "#"]
    codes, names = lines.codes(runs(lines.firsts, offsets_of(lines.counts)))
    assert [names[code] for code in codes] == flat(expected) and len(names) == len(set(names))


def test_tags_that_differ_in_one_byte_are_told_apart(split_lines):
    tags = ["x" * at + last + "x" * rest for at in range(20) for rest in range(20) for last in "\0abcdef"] * 2
    lines = split_lines("".join(f"{tag}\n" for tag in tags).encode())
    codes, names = lines.codes(lines.firsts)
    assert [names[code] for code in codes] == tags


@given(
    sentences=st.lists(
        st.lists(st.tuples(made_of(*'a#"- é', most=3), st.sampled_from(["O", "B-X", "I-X"])), min_size=1), min_size=1
    ),
    size=SIZES,
)
def test_conll_gives_back_its_sentences(folder, sentences, size):
    write("a.conll", "\n# text = a\n".join("".join(f"{word}\t{tag}\n" for word, tag in one) for one in sentences))
    assert [list(zip(*row.values(), strict=True)) for row in rows_of("a.conll", size)] == sentences


@given(
    rows=st.lists(st.fixed_dictionaries({"a": st.lists(WORDS), "b": st.lists(st.none() | st.floats(allow_nan=False))})),
    indent=st.sampled_from([None, 1]),
    in_array=st.booleans(),
    size=SIZES,
)
def test_json_gives_back_its_objects(folder, rows, indent, in_array, size):
    rows = [{"a": ["x" * 4090], "b": []}, *rows]  # so that the first block ends among them
    write("a.json", "\n".join(json.dumps(one, indent=indent) for one in ([rows] if in_array else rows)))
    assert rows_of("a.json", size) == rows


@given(
    rows=st.lists(st.tuples(WORDS, st.lists(WORDS)), max_size=4), spell=st.sampled_from([json.dumps, repr]), size=SIZES
)
def test_csv_gives_back_its_cells(folder, rows, spell, size):
    rows = [(f"<{word}>", words) for word, words in rows]
    with open("a.csv", "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("id", "tokens"), *((word, spell(words)) for word, words in rows)])
    assert [tuple(row.values()) for row in rows_of("a.csv", size)] == rows


TEXTS = {"a.conll": conll(), "a.tsv": delimited("\t"), "a.csv": delimited(), "a.jsonl": json_lines()}
JUNK = made_of(*"\"'[]{},;:#\\ \t\n\r\0", "null", "1", "-100", "1e999", "gold", "pred", "-X-", "\\ud800", "²", most=4)


@given(name=st.sampled_from(list(TEXTS)), edits=st.lists(st.tuples(st.integers(0, 300), st.integers(0, 9), JUNK)))
def test_edited_text_is_read_or_refused_by_name(cli, name, edits):
    text = TEXTS[name]
    for start, length, junk in edits[:3]:
        text = text[:start] + junk + text[start + length :]
    write(name, text)
    run = cli(f"chunk-eval {name} --json --errors e.csv" + " --group-by sentence" * name.endswith("sv"))
    assert run.status == 0 or name in run.error


@given(text=made_of(*'[]{}",: \t\n01²', "O", "B-X", '"id2label":', "null"), in_file=st.booleans())
def test_tag_names_are_distinct_or_refused(folder, text, in_file):
    write("tags", text)
    try:
        names = read_tag_names("tags" if in_file else text)
    except InputError:
        return
    assert all(names) and len(set(names)) == len(names) > 0


@given(text=made_of("a", "a:b", ":", "*", "[", "]", "?", "-1", "\\", " ", "x" * 200, most=6))
def test_a_source_is_a_file_that_exists_or_is_refused(folder, text):
    write("a", "")
    write("a:b", "")
    with Finder() as finder:
        try:
            source = finder.find(text)
        except InputError:
            assert text not in ("a", "a:b")
        else:
            assert str(source) == text and {shard.relative for shard in source.shards} <= {"a", "a:b"}
