import gzip
import json
import shutil
import subprocess
import sysconfig
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import seqeval_cli
from seqeval_cli import scheme
from seqeval_cli.chunks.tags import PREFIXED
from seqeval_cli.errors import InputError, Notice
from seqeval_cli.files.outputs import conll as conll_output

TAGS = st.sampled_from(["O", "O", "B-X", "I-X", "E-X", "S-X", "I-Y-Z", "B-Y-Z"])
WORDS = st.sampled_from(["a", "北京", "😀", "#", "O", "New York", '"', "=1", "word"])
CORPORA = st.lists(st.lists(st.tuples(WORDS, TAGS), min_size=1, max_size=6), min_size=1, max_size=4)


def write_rows(name, *rows):
    Path(name).write_text("".join(json.dumps(row) + "\n" for row in rows))


def rows_in(name):
    return [json.loads(line) for line in Path(name).read_text().splitlines()]


@settings(max_examples=8)
@given(
    CORPORA,
    st.lists(st.sampled_from([*PREFIXED[:-1], "spans"]), min_size=3, max_size=3),
    st.lists(st.sampled_from(["conll", "jsonl", "parquet", "csv", "arrow", "json"]), min_size=3, max_size=3),
)
def test_any_route_keeps_the_chunks_and_validate_accepts_each_step(cli, corpus, targets, formats):
    words, tags = ([[pair[side] for pair in row] for row in corpus] for side in (0, 1))
    pq.write_table(pa.table({"tokens": words, "ner_tags": tags}), source := "0.parquet")
    for step, (to, format) in enumerate(zip(targets, formats, strict=True), 1):
        output = f"{step}.{'jsonl' if (to, format) == ('spans', 'conll') else format}"
        assert cli(f"convert {source} --to {to} -o {output}").stderr == ""
        assert cli(f"validate {output} {'' if to == 'spans' else f'--scheme {to}'}").status == 0
        source = output
    cli(f"convert {source} --to IOB2 -o last.parquet")
    assert pq.read_table("last.parquet")["tokens"].to_pylist() == words
    found = cli("chunk-eval 0.parquet last.parquet:" + pq.read_schema("last.parquet").names[-1] + " --json").json
    assert found["gold"] == found["pred"] == found["correct"]


# The input has the first of each pair, and the output the second.
TEMPLATE = "-DOCSTART- -X- O{n}{n}# é = I-X{n}Köln  NN   {0} {n}#\tNN\t{1}\t{n} {n}{n}x y\tNN\t{2}{n}z NN {3}"
CHANGES = [("I-X", "B-X"), ("I-X", "E-X"), ("o", "O"), ("B_Long", "S-Long")]


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("mark", "codec", "option"),
    [
        ("", "utf-8", "utf-8"),
        ("\ufeff", "utf-8", "utf-8"),
        ("\ufeff", "utf-16-be", "utf-16"),
        ("\ufeff", "utf-16-le", "utf-16"),
        ("", "utf-16-le", "utf-16-le"),
        ("", "cp1252", "cp1252"),
    ],
)
def test_conll_changes_only_in_its_tags(cli, monkeypatch, newline, mark, codec, option):
    monkeypatch.setattr(conll_output, "_BLOCK", 17)  # which cuts a CRLF
    before, after = ((mark + TEMPLATE.format(*side, n=newline)).encode(codec) for side in zip(*CHANGES, strict=True))
    Path("a.conll.gz").write_bytes(gzip.compress(before))
    assert cli(f"convert a.conll.gz --to IOBES --encoding {option} -o b.conll.gz --json").json["changed"] == 4
    assert gzip.decompress(Path("b.conll.gz").read_bytes()) == after


def conllu(*miscs):
    return "# text = a\n" + "".join(f"{id}\tw\t_\t_\t_\t_\t0\t_\t_\t{misc}\n" for id, misc in miscs) + "\n"


@pytest.mark.parametrize(
    ("source", "options", "before", "after"),
    [
        ("a.txt", "--ignore-tag X", "a I-P\n##b X\nc I-P\n", "a B-P\n##b X\nc E-P\n"),
        ("a.txt", "--tags O,B-P,I-P", "a 1\nb -100\nc 2\n", "a B-P\nb -100\nc E-P\n"),
        ("a.txt", "--outside [SEP]", "a I-P\nb [SEP]\n", "a S-P\nb O\n"),
        ("a.txt", "--suffix", "a P-I\nb P-I\n", "a P-B\nb P-E\n"),
        ("a.txt", "--scheme plain", "a P\nb P\nc O\n", "a B-P\nb E-P\nc O\n"),
        ("a.txt", "--strict --scheme IOB2", "a I-P\nb I-P\n", "a O\nb O\n"),
        ("a.txt", "--rename Q=P --types P", "a I-P\nb I-Q\nc I-R\n", "a S-P\nb S-P\nc O\n"),
        ("a.txt", "--flatten", "a B-P|B-Q\nb I-P\nc O|B-Q\n", "a B-P\nb E-P\nc S-Q\n"),
        ("a.txt", "", "a B\nb I\n", "a B\nb E\n"),
        ("a.txt", "", "a B-P/0.9\nb O/0.25\n", "a S-P/0.9\nb O/0.25\n"),
        ("a.txt", "", "a B-P 0.9\nb O 0.25\n", "a S-P 0.9\nb O 0.25\n"),
        ("a.tsv", "", '"token"\t"label"\n"a"\t "B-P"\n', '"token"\t"label"\n"a"\t "S-P"\n'),
        ("a.tsv:2", "", "a\tB-P\t\nb\tO\tx\n", "a\tS-P\t\nb\tO\tx\n"),
        ("a.tsv", "--group-by 1", "s1\ta\tI-P\ns2\tb\tI-P\n", "s1\ta\tS-P\ns2\tb\tS-P\n"),
        ("a.txt:lines", "--ignore-tag X", "O  B-P\tX I-P\r\n\r\n B-Q", "O  B-P\tX E-P\r\n\r\n S-Q"),
        (
            "a.conllu:NE",
            "--exclude Q",
            conllu(("1-2", "NE=B-P"), (1, "XNE=B-P|NE=B-P|A=b"), (2, "_"), (3, "NE=B-Q")),
            conllu(("1-2", "NE=B-P"), (1, "XNE=B-P|NE=S-P|A=b"), (2, "_"), (3, "NE=O")),
        ),
    ],
)
def test_each_way_of_reading_conll_is_written_back(cli, source, options, before, after):
    name = source.partition(":")[0]
    Path(name).write_bytes(before.encode())
    run = cli(f"convert {source} --to IOBES {options} -o new-{name}")
    assert (run.status, Path(f"new-{name}").read_bytes().decode()) == (0, after), run.stderr


def test_conll_shards_go_to_a_folder_or_end_to_end(cli):
    Path("in").mkdir()
    shards = ["\ufefftoken label\na I-X", "# nothing\n", "\ufefftoken label\nb I-X\n", "token label\nc I-X\n"]
    for number, text in enumerate(shards):
        Path(f"in/{number}.conll").write_text(text)
    for options in ("-o out/", "-o out/ --resume", "-o one.conll"):
        assert cli(f"convert in --to IOB2 {options} --json").json["changed"] == 3
    assert [Path(f"out/{at}.conll").read_text() for at in range(4)] == [one.replace("I-", "B-") for one in shards]
    assert Path("one.conll").read_text() == "\ufefftoken label\na B-X\n\nb B-X\n\nc B-X\n"
    cli("convert in --to IOBES -o out/ --resume")
    assert Path("out/3.conll").read_text() == "token label\nc S-X\n"


def test_a_large_file_is_changed_across_batches_and_blocks(cli):
    Path("a.conll").write_text("a I-X\nb I-X\n\n" * 60_000)
    cli("convert a.conll --to IOB2 -o b.conll --max-memory 200MB --threads 2")
    assert Path("b.conll").read_text() == "a B-X\nb I-X\n\n" * 60_000


def test_a_table_keeps_its_columns_and_its_ignored_positions(cli):
    write_rows("a.jsonl", {"id": 7, "words": ["A", "##n", "B"], "labels": [1, -100, 2], "pred": [0, 0, 0]})
    assert cli("convert a.jsonl --tags O,B-P,I-P --to BILOU -o b.jsonl --json").json["changed"] == 1
    assert rows_in("b.jsonl") == [rows_in("a.jsonl")[0] | {"labels": ["B-P", "-100", "L-P"]}]
    assert cli("validate b.jsonl --json").json["schemes"] == ["BILOU"]
    cli("convert a.jsonl --tags O,B-P,I-P --to BILOU -o b.conll")
    assert Path("b.conll").read_text() == "A\tB-P\n##n\t-100\nB\tL-P\n\n"


def test_words_go_to_the_first_subwords(cli):
    write_rows("a.jsonl", {"tokens": ["Ann", "Lee"], "labels": ["B-P", "-100", "I-P"]})
    cli("convert a.jsonl --to IOBES -o b.conll")
    assert Path("b.conll").read_text() == "Ann\tB-P\n_\t-100\nLee\tE-P\n\n"


@pytest.mark.parametrize("target", ["IOB2 -o b.conll", "spans -o b.jsonl"])
def test_tokens_that_do_not_fit_their_tags_are_not_dropped(cli, target):
    write_rows("a.jsonl", {"tokens": ["a"], "gold": ["O"]}, {"tokens": ["a", "b"], "gold": ["I-P"]})
    assert "a.jsonl, sequence 1: There are 2 tokens for 1 tags" in cli(f"convert a.jsonl --to {target}").error


@pytest.mark.parametrize("last", ["O", "-100"])
def test_the_new_tags_stand_where_the_old_did(cli, last):
    write_rows("a.jsonl", {"id": 7, "Tags": ["I-P", last], "tokens": ["a", "b"]})
    cli("convert a.jsonl --to IOB2 -o b.jsonl")
    assert list(rows_in("b.jsonl")[0].items()) == [("id", 7), ("Tags", ["B-P", last]), ("tokens", ["a", "b"])]


@pytest.mark.parametrize(
    ("read", "others", "written"), [("ents", {}, "gold"), ("ents", {"gold": ["O"]}, "ents"), ("pred", {}, "pred")]
)
def test_tags_from_spans_are_gold_unless_that_would_mislead(cli, read, others, written):
    row = {"text": "a", "tokens": ["a"]} | others
    write_rows("a.jsonl", row | {read: [[0, 1, "P"]]})
    cli(f"convert a.jsonl:{read} --to IOB2 -o b.jsonl")
    assert rows_in("b.jsonl") == [row | {written: ["B-P"]}]


def test_python_takes_a_class_as_the_scheme():
    assert seqeval_cli.convert([["I-P"]], scheme.BILOU).gold == [["U-P"]]


def test_a_row_per_span_keeps_its_keys(cli):
    Path("a.csv").write_text("sequence,start,end,type\n0,0,3,P\n2,1,4,Q\n")
    cli("convert a.csv --to spans -o b.jsonl")
    assert [str(row["id"]) for row in rows_in("b.jsonl")] == ["0", "2"]


def test_masked_positions_stay_only_beside_their_mask(cli):
    write_rows("a.jsonl", {"tokens": ["a", "b"], "gold": ["I-P", "I-Q"], "mask": [1, 0]})
    cli("convert a.jsonl --mask a.jsonl --to IOB2 -o b.jsonl")
    cli("convert a.jsonl --mask a.jsonl --to IOB2 -o b.conll")
    assert (rows_in("b.jsonl")[0]["gold"], Path("b.conll").read_text()) == (["B-P", "I-Q"], "a\tB-P\n\n")


def test_an_array_of_ids_keeps_its_shape(cli):
    np.save("a.npy", [[2, 2, -100], [-100, 0, 2]])
    cli("convert a.npy --tags O,B-P,I-P --to IOB2 -o b.npy")
    assert np.load("b.npy").tolist() == [[1, 2, -100], [-100, 0, 1]]
    assert "'E-P'" in cli("convert a.npy --tags O,B-P,I-P --to IOBES -o c.npy").error


def test_spans_count_characters_of_the_text_that_came_with_the_tags(cli):
    row = {"id": "a", "text": "😀  New\nYork!", "tokens": ["😀", "New", "York", "!"]}
    write_rows("a.jsonl", row | {"gold": ["O", "B-L", "I-L", "O"]})
    assert "changed" not in cli("convert a.jsonl --to spans -o b.jsonl --json").json
    assert rows_in("b.jsonl") == [row | {"spans": [{"start": 3, "end": 11, "type": "L", "text": "New\nYork"}]}]


def test_brat_becomes_a_table_with_the_files_names(cli):
    Path("in").mkdir()
    Path("in/one.txt").write_text("in Oslo")
    Path("in/one.ann").write_text("T1\tLOC 3 7\tOslo\n")
    assert cli("convert in --to spans -o b.jsonl").stderr == ""
    spans = [{"start": 3, "end": 7, "type": "LOC", "text": "Oslo", "id": "T1"}]
    assert rows_in("b.jsonl") == [{"id": "one", "text": "in Oslo", "spans": spans}]
    assert "no tokens" in cli("convert in --to IOB2 -o b.conll").error


def test_flatten_keeps_the_longest_then_the_leftmost_then_the_first_type():
    spans = [[(1, 3, "A"), (0, 2, "C"), (0, 2, "B"), (2, 3, "D"), (3, 4, "A"), (3, 6, "E")]]
    options = {"tokens": [list("abcdef")], "offsets": "tokens"}
    result = seqeval_cli.convert(spans, "IOB2", flatten=True, **options)
    assert (result.gold, result.chunks, result.dropped) == ([["B-B", "I-B", "B-D", "B-E", "I-E", "I-E"]], 3, 3)
    with pytest.raises(InputError, match="flatten=True"):
        seqeval_cli.convert(spans, "IOB2", **options)


@pytest.mark.parametrize(("span", "said"), [((0, 2, "P"), "snap=True"), ((0, 7, "P"), "in no token")])
def test_a_span_must_be_whole_tokens(span, said):
    with pytest.raises(InputError, match=said):
        seqeval_cli.convert([[span]], "IOB2", text=["Ann Lee"], tokens=[["Ann"]])


def test_io_counts_the_chunks_that_it_joins():
    with pytest.warns(Notice, match="2 of them run into"):
        result = seqeval_cli.convert([["B-X", "B-X", "B-X", "B-Y"], ["B-Y"]], "IO")
    assert (result.chunks, result.merged) == (5, 2)


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ("--to IOB2 -o a.conll", "input"),
        ("--to IOB3 -o b.conll", "or spans"),
        ("--to spans -o b.conll", ".jsonl"),
        ("--to IOB2 -o b.ann", "extension"),
        ("--to IOB2 --rename 'X=two words' -o b.conll", "read as two"),
        ("--to IOB2 --rename X=北 --encoding latin-1 -o b.conll", "encoding"),
        ("--to plain --rename X=o -o b.conll", "type O"),
        ("--to IOB2 --rename X -o b.conll", "--rename"),
    ],
)
def test_what_cannot_be_written_is_refused_and_leaves_nothing(cli, options, said):
    Path("a.conll").write_text("a I-X\n")
    before = set(Path().iterdir())
    assert said in cli(f"convert a.conll {options}").error
    assert (set(Path().iterdir()), Path("a.conll").read_text()) == (before, "a I-X\n")


@pytest.mark.slow
@pytest.mark.parametrize(("method", "options"), [("conlleval", ""), ("discard", "--strict --scheme IOB2")])
def test_both_repairs_are_seqscores(cli, unavailable, method, options):
    seqscore = shutil.which("seqscore", path=sysconfig.get_path("scripts")) or shutil.which("seqscore")
    if seqscore is None:
        unavailable("needs seqscore")
    rows = np.random.default_rng(0).choice(["O", "B-X", "I-X", "B-Y", "I-Y"], (500, 6))
    Path("a.conll").write_text("".join("".join(f"w\t{tag}\n" for tag in row) + "\n" for row in rows))
    subprocess.run(
        [seqscore, "repair", "-q", "--labels", "BIO", "--repair-method", method, "a.conll", "theirs"], check=True
    )
    cli(f"convert a.conll --to IOB2 {options} -o ours")
    assert Path("ours").read_text().split() == Path("theirs").read_text().split() != Path("a.conll").read_text().split()


@pytest.mark.slow
def test_dask_writes_the_same_bytes(cli, dask):
    Path("in").mkdir()
    for number in range(3):
        Path(f"in/{number}.conll").write_text("a I-X\r\n\r\n" * 5)
    assert cli("convert in --to IOB2 -o b.conll --scheduler local --threads 1").status == 0
    assert Path("b.conll").read_bytes() == b"a B-X\r\n\r\n" * 15


def test_dropping_most_chunks_is_a_warning(cli):
    Path("iob1.conll").write_text("a I-P\nb B-P\nc O\nd I-P\n")
    line = "convert iob1.conll --to IOB2 -o out.conll --strict --scheme"
    assert "drops 2 of 3 chunks" in cli(f"{line} IOB2").stderr
    assert cli(f"{line} IOB1").stderr == ""


@pytest.mark.parametrize("to", ["IOBES", "spans"])
@pytest.mark.parametrize("shards", [1, 2])
def test_every_other_column_keeps_its_values(cli, to, shards):
    own = [{"mixed": 1, "pred": [[0, 1, "Y"]], "Spans": "mine"}, {"mixed": "x", "pred": [], "Spans": "yours"}]
    own = [own[0], own[1], own[0] | {"mixed": 2.5}, own[0] | {"mixed": None}]
    lines = [json.dumps({"tokens": ["a"], "tags": ["B-X"]} | row) + "\n" for row in own]
    Path("in").mkdir()
    for shard in range(shards):
        Path(f"in/{shard}.jsonl").write_text("".join(lines[4 * shard // shards : 4 * (shard + 1) // shards]))
    for output in ("o.jsonl", "o.parquet", "o.csv"):
        assert cli(f"convert in:tags --to {to} -o {output}").status == 0
    rows = [json.loads(line) for line in Path("o.jsonl").read_text().splitlines()]
    kept = "original_Spans" if to == "spans" else "Spans"
    assert [{"mixed": row["mixed"], "pred": row["pred"], "Spans": row[kept]} for row in rows] == own


@pytest.mark.parametrize(
    "token, kind, output, words",
    [("a", "A|B-C", "o.jsonl", "the bar"), ("a", "x/0.5", "o.csv", "probability"), ("a\tb", "X", "o.conll", "tab")],
)
def test_what_would_be_read_back_as_another_is_refused(cli, token, kind, output, words):
    Path("a.jsonl").write_text(json.dumps({"tokens": [token], "spans": [[0, 1, kind]]}))
    assert words in cli(f"convert a.jsonl --offsets tokens --to IOB2 -o {output}").error and not Path(output).exists()
    cli("convert a.jsonl --offsets tokens --to spans -o spans.jsonl")
    assert cli("validate spans.jsonl --json").json["types"] == {kind: 1}


def test_the_other_columns_of_a_row_for_each_span_become_its_keys(cli):
    Path("a.csv").write_text("doc,start,end,label,score,note\nd,2,3,Y,0.5,late\nd,0,1,X,0.25,\n")
    cli("convert a.csv --id doc --to spans -o o.jsonl")
    spans = json.loads(Path("o.jsonl").read_text())["spans"]
    assert [(one["type"], one["score"], one["note"]) for one in spans] == [("X", 0.25, None), ("Y", 0.5, "late")]
    rows = [{"sequence": 0, "start": at, "end": 3, "type": "X", "note": note} for at, note in enumerate(["x", 1])]
    Path("a.json").write_text(json.dumps(rows))
    cli("convert a.json --to spans -o o.jsonl")
    assert [one["note"] for one in json.loads(Path("o.jsonl").read_text())["spans"]] == ["x", 1]


def test_a_first_token_keeps_its_byte_order_mark(cli):
    tokens = ["\ufeffAnn", "ran"]
    Path("a.jsonl").write_text(json.dumps({"tokens": tokens, "tags": ["B-PER", "O"]}))
    assert cli("convert a.jsonl --to IOB2 -o b.conll").status == cli("convert b.conll --to IOB2 -o c.jsonl").status == 0
    assert json.loads(Path("c.jsonl").read_text(encoding="utf-8"))["tokens"] == tokens


@pytest.mark.parametrize("output", ["b.jsonl", "b.csv", "b.parquet", "b.arrow"])
@pytest.mark.parametrize("source", ["a.jsonl", "shards"])
def test_a_span_s_key_of_mixed_kinds_keeps_its_values(cli, source, output):
    values = [5, "5", {"from": 1}, True, None]
    spans = [[{"start": 0, "end": 3, "type": "X", "text": "Ann", "value": value}] for value in values]
    lines = [json.dumps({"text": "Ann", "spans": own}) + "\n" for own in spans]
    Path("a.jsonl").write_text("".join(lines))
    Path("shards").mkdir()
    for number, line in enumerate(lines):
        Path(f"shards/{number}.jsonl").write_text(line)
    assert cli(f"convert {source} --to spans -o {output}").status == 0
    assert cli(f"convert {output} --to spans -o c.jsonl").status == 0
    assert [json.loads(line)["spans"] for line in Path("c.jsonl").read_text().splitlines()] == spans
    assert seqeval_cli.convert(spans, "spans", text=["Ann"] * 5).spans == spans
