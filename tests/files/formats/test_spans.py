"""Every way to write spans down gives the spans that were written."""

import csv
import json
import random
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from files.corpus import opened, read_pieces, write
from hypothesis import given
from hypothesis import strategies as st

from seqeval_cli.errors import InputError, listening
from seqeval_cli.files.formats import spans
from seqeval_cli.files.formats.spans.values import spans_of
from seqeval_cli.files.pieces import Holding, Kind, ReadOptions, Wanted
from seqeval_cli.files.sources import Finder

TEXTS = ["Ann of Köln", "none", "😀 Bo"]
SPANS = [[(0, 11, "PER"), (7, 11, "LOC")], [], [(2, 4, "PER")]]
GOLD, PRED = Wanted("gold", Kind.GOLD), Wanted("pred", Kind.PRED)
DOCUMENT = Wanted("document", Kind.TEXT, required=False)
OPTIONS = ReadOptions(spans=True)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def listed(found):
    """As (start, end, type), or as (string, type) where there are no offsets."""
    if not len(found.spans):
        return [[]] * len(found)
    spans = found.spans
    parts = [spans.starts.tolist(), spans.ends.tolist()] if spans.located else [spans.strings.to_pylist()]
    flat = list(zip(*parts, [spans.names[code] for code in spans.types], strict=True))
    return [flat[start:stop] for start, stop in zip(found.offsets, found.offsets[1:], strict=False)]


def pieces(name, *wanted, size=1 << 20):
    return read_pieces(name, wanted or [GOLD], replace(OPTIONS, batch_bytes=size))


def read(name, *wanted, size=1 << 20):
    role = wanted[0].role if wanted else "gold"
    return [row for piece in pieces(name, *wanted, size=size) for row in listed(piece.spans[role])]


def error(name, *wanted, size=1 << 20):
    with pytest.raises(InputError) as raised:
        pieces(name, *wanted, size=size)
    return str(raised.value)


def store(name, rows, dumps=json.dumps):
    if name.endswith(".parquet"):
        pq.write_table(pa.Table.from_pylist(rows), name, row_group_size=2)
    elif name.endswith(".csv"):
        with open(name, "w", newline="", encoding="utf-8") as file:
            writer = csv.DictWriter(file, ["id", *dict.fromkeys(key for row in rows for key in row)])
            writer.writeheader()
            for number, row in enumerate(rows):
                cells = {key: dumps(cell) if isinstance(cell, list | dict) else cell for key, cell in row.items()}
                writer.writerow({"id": number} | cells)
    else:
        write(name, json.dumps(rows, indent=1) if name.endswith(".json") else "".join(f"{dumps(r)}\n" for r in rows))
    return name


def objects(start="start", end="end", kind="label", wrap=lambda kind: kind):
    return [[{start: s, end: e, kind: wrap(t)} for s, e, t in row] for row in SPANS]


FILES = ["a.jsonl", "a.json", "a.parquet", "a.csv"]
FORMS = {
    "plain": objects(),
    "doccano": objects("start_offset", "end_offset"),
    "Label Studio": objects(kind="labels", wrap=lambda kind: [kind]),
    "Comprehend": objects("BeginOffset", "EndOffset", "Type"),
    "Stanza": objects("start_char", "end_char", "type"),
    "Presidio": objects("begin", kind="entity_type"),
    "offsets that pandas made floats": [[s | {"start": float(s["start"])} for s in row] for row in objects()],
    "triples of strings": [[list(map(str, span)) for span in row] for row in SPANS],
    "lists side by side, as datasets has them": [
        {key: [span[at] for span in row] for at, key in enumerate(["start", "end", "label"])} for row in SPANS
    ],
}


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_spans(name, form):
    store(name, [{"text": text, "Entities": row} for text, row in zip(TEXTS, FORMS[form], strict=True)])
    assert opened(name, [GOLD], OPTIONS).holdings == {"gold": Holding.SPANS}
    assert read(name) == SPANS
    assert [text for piece in pieces(name, GOLD, DOCUMENT) for text in piece.fields["document"].to_pylist()] == TEXTS


TYPES = st.lists(st.sampled_from([*"Aé\"\\,[]{'\x7f", "2020-01-01"]), min_size=1, max_size=3).map("".join)
ROWS = st.lists(st.lists(st.tuples(st.integers(0, 2**31 - 1), st.integers(0, 99), TYPES), max_size=3), min_size=1)
WRITERS = {
    "a.jsonl": json.dumps,
    "b.jsonl": lambda row: json.dumps(row, separators=(",", ":"), ensure_ascii=False),
    "a.json": None,
    "a.csv": json.dumps,
    "b.csv": repr,
}


@given(rows=ROWS.filter(any), name=st.sampled_from(list(WRITERS)), size=st.sampled_from([1, 1 << 20]))
def test_any_triples_are_read_as_they_were_written(rows, name, size):
    store(name, [{"note": '[1, "x"]', "gold": row} for row in rows], WRITERS[name])
    assert read(name, size=size) == rows


def test_the_pipeline_s_words_are_not_meant_to_stand_at_their_offsets():
    found = [{"entity_group": "PER", "score": np.float32(0.5), "word": "##nn", "start": 1, "end": 3}]
    for name, dumps in [("a.csv", repr), ("a.jsonl", lambda row: json.dumps(row, default=float))]:
        own = pieces(store(name, [{"entities": found}], dumps))[0].spans["gold"]
        assert (own.spans.scores.tolist(), own.spans.columns["word"].to_pylist()) == ([0.5], ["##nn"])


def test_scores_go_under_any_key_and_one_that_is_no_number_is_none():
    store("a.jsonl", [{"spans": [GOOD | {"score": 0.25}, GOOD | {"Confidence": "0.5"}, GOOD | {"Confidence": "high"}]}])
    np.testing.assert_equal(pieces("a.jsonl")[0].spans["gold"].spans.scores, [0.25, 0.5, np.nan])


def test_spacy_s_tokens_are_objects_and_are_passed_over():
    tokens = [{"id": 0, "start": 0, "end": 3}]
    store("a.jsonl", [{"text": "Ann", "ents": [{"start": 0, "end": 3, "label": "PER"}], "tokens": tokens}])
    (piece,) = pieces("a.jsonl", GOLD, Wanted("tokens", Kind.TOKENS, required=False))
    assert (listed(piece.spans["gold"]), piece.fields) == ([[(0, 3, "PER")]], {})


@pytest.mark.parametrize("name", FILES)
def test_strings_without_offsets(name):
    expected = [[("Ann", "PER"), ("Bo", "PER"), ("Köln", "LOC")], [], [("Oslo", "LOC")]]
    store(name, [{"ner": [{"text": text, "type": kind} for text, kind in row]} for row in expected])
    assert read(name) == expected
    store(name, [{"ner": {"PER": ["Ann", "Bo"], "LOC": ["Köln"]}}, {"ner": {"PER": []}}, {"ner": {"LOC": ["Oslo"]}}])
    assert list(map(sorted, read(name))) == expected


def test_an_arrow_map_lists_strings_by_type():
    column = pa.array([[("PER", ["Ann", "Bo"]), ("LOC", [])], None], pa.map_(pa.string(), pa.list_(pa.string())))
    assert listed(spans_of(column)) == [[("Ann", "PER"), ("Bo", "PER")], []]


def test_python_values_of_several_kinds():
    rows = [[(np.int64(0), 11, "PER"), {"start": 7, "end": 11.0, "labels": ["LOC"]}], None, ([2, 4, "PER"],)]
    assert listed(found := spans_of(rows)) == SPANS and found.lacking.tolist() == [False, True, False]


@pytest.mark.parametrize("name", FILES)
def test_a_row_without_spans_is_marked(name):
    store(name, [{"spans": objects()[2]}, {"other": 1}, {"spans": None}, {"spans": []}])
    found = [piece.spans["gold"] for piece in pieces(name)]
    lacking = [flag for own in found for flag in (own.lacking if own.lacking is not None else [False] * len(own))]
    assert (lacking, read(name)) == ([False, True, True, False], [SPANS[2], [], [], []])


FILLER = {"text": "x" * 30_000}  # ten of these are more than is read to find the columns


@pytest.mark.parametrize("late", [objects()[0], SPANS[0]], ids=["objects", "triples"])
@pytest.mark.parametrize("early", [{}, {"pred": []}, {"pred": None}])
def test_a_column_may_first_be_filled_late(early, late):
    store("a.jsonl", [FILLER | {"spans": SPANS[2]} | early] * 10 + [{"spans": [], "pred": late}])
    assert read("a.jsonl", PRED, GOLD, size=50_000) == [[]] * 10 + [SPANS[0]]


def test_a_whole_shard_may_lack_the_column(cli, tmp_path):
    (tmp_path / "shards").mkdir()
    for number, row in enumerate([{}, {"pred": SPANS[0]}, {}]):
        store(f"shards/{number}.jsonl", [{"gold": SPANS[0]} | row])
    assert [cli("chunk-eval shards --json").json[key] for key in ("gold", "pred", "correct")] == [6, 2, 2]
    assert "no column 'guess'" in cli("chunk-eval shards shards:guess").error


def test_keys_and_types_may_first_appear_late():
    store("a.jsonl", [FILLER | {"ner": {"PER": []}}] * 10 + [{"ner": {"LOC": ["Oslo"]}}])
    assert read("a.jsonl", size=50_000)[-1] == [("Oslo", "LOC")]
    late = {"begin": 0, "end": 1, "type": "X", "confidence": 0.5}
    store("a.jsonl", [FILLER | {"ner": objects()[2]}] * 10 + [{"ner": [late]}])
    last = pieces("a.jsonl", size=50_000)[-1].spans["gold"]
    assert (listed(last)[-1], last.spans.scores[-1]) == ([(0, 1, "X")], 0.5)


def test_a_better_column_that_comes_late_is_not_overlooked():
    store("a.jsonl", [FILLER | {"spans": SPANS[2]}] * 10 + [{"spans": [], "pred": SPANS[0]}])
    assert "a.jsonl:pred" in error("a.jsonl", PRED)


def test_an_empty_column_beside_the_spans_is_a_warning(cli):
    store("a.jsonl", [{"label": [], "entities": objects()[0]}])
    assert "a.jsonl:entities" in cli(f"chunk-eval a.jsonl {store('b.jsonl', [{'pred': SPANS[0]}])}").stderr


def test_offsets_cannot_stop_halfway():
    store("a.jsonl", [FILLER | {"ner": objects()[2]}] * 2 + [{"ner": [{"text": "Bo", "type": "PER"}]}])
    assert all("sequence 2" in error("a.jsonl", size=size) for size in (1, 1 << 20))


def test_one_set_of_spans_is_not_scored_against_itself():
    store("a.jsonl", [{"spans": SPANS[0]}])
    assert "two sources" in error("a.jsonl", GOLD, PRED)
    assert read("a.jsonl", replace(GOLD, own_source=True), replace(PRED, own_source=True)) == SPANS[:1]


def test_whole_numbers_are_logits_unless_gold_has_such_triples():
    store("a.jsonl", [{"gold": [1], "pred": [[0, 3, 1]]}])
    assert opened("a.jsonl", [GOLD, PRED], OPTIONS).holdings == {}
    store("a.jsonl", [{"gold": [[0, 3, 1]], "pred": [[0, 3, 1]]}])
    assert read("a.jsonl", PRED, GOLD) == [[(0, 3, "1")]]


def test_types_take_their_class_label_names():
    label = {"names": ["LOC", "PER"], "_type": "ClassLabel"}
    features = {"spans": {"feature": {"start": {"_type": "Value"}, "label": label}, "_type": "List"}}
    table = pa.table({"spans": objects(wrap=["LOC", "PER"].index)})
    described = {"huggingface": json.dumps({"info": {"features": features}})}
    pq.write_table(table.replace_schema_metadata(described), "a.parquet")
    assert read("a.parquet") == SPANS


GOOD = {"start": 0, "end": 3, "label": "PER"}
BAD = [
    (GOOD | {"start": -1}, "has the start -1"),
    (GOOD | {"end": 2.5}, "has the end 2.5"),
    (GOOD | {"end": 2**70}, "has the end"),
    (GOOD | {"end": "three"}, "no number"),
    (GOOD | {"start": None}, "has no start"),
    (GOOD | {"start": True}, "True"),
    (GOOD | {"label": None}, "has no type"),
    (GOOD | {"label": ""}, "empty type"),
    (GOOD | {"label": ["A", "B"]}, "['A', 'B']"),
    (GOOD | {"start_char": 9}, "both 'start' (0) and 'start_char' (9)"),
    (None, "is null"),
    ("Ann", "is 'Ann'"),
    ([0, 3], "is [0, 3]"),
    ([0, 3, "PER", 0.5], "is [0, 3, 'PER', 0.5]"),
    (["PER", 0, 3], "has the start 'PER'"),
]


@pytest.mark.parametrize("first", [GOOD, [0, 3, "PER"]], ids=["object", "triple"])
@pytest.mark.parametrize(("span", "words"), BAD)
def test_a_bad_span_is_named(first, span, words):
    message = error(store("a.jsonl", [{"spans": [first]}, {"spans": [first, span]}]))
    assert message.startswith("a.jsonl, sequence 1: span 1 of column 'spans'") and words in message


@pytest.mark.parametrize(
    ("rows", "words"),
    [
        ([[GOOD], "[]"], "sequence 1: column 'spans' holds '[]', not a list"),
        ([json.dumps([GOOD])], "give --parse"),
        ([{"PER": ["Ann"]}, {"PER": "Bo", "LOC": ["Oslo"]}], "sequence 1"),
        ([{"PER": [[0, 3, "Ann"]]}], "span 0"),
        ([["Ann", "Bo"]], "lists of strings"),
        ([[{"entity_group": "PER", "score": 0.5}]], "The keys are 'entity_group', 'score'"),
        ([[{"entity": "B-PER", "index": 1, "start": 0, "end": 1}]], "aggregation_strategy"),
    ],
)
def test_what_is_no_list_of_spans_is_explained(rows, words):
    assert words in error(store("a.jsonl", [{"spans": row} for row in rows]))


def test_too_many_spans_in_one_sequence(monkeypatch):
    monkeypatch.setattr(spans, "MAX_SPANS", 1)
    for name in FILES:
        assert "the limit is 1" in error(store(name, [{"spans": row} for row in objects()]))


@pytest.mark.parametrize("name", FILES)
def test_a_row_for_each_span(name):
    rows = [{"sequence": at, "start": s, "end": e, "type": t} for at, row in enumerate(SPANS) for s, e, t in row]
    assert opened(store(name, rows), [GOLD], OPTIONS).holdings == {"gold": Holding.SPAN_ROWS}
    assert read(name) == [[span] for row in SPANS for span in row]
    assert [key for piece in pieces(name) for key in piece.fields["key"].to_pylist()] == [0, 0, 2]
    assert "row 2 has the end -1" in error(store(name, [rows[0], rows[1] | {"end": -1}]))
    assert "--id" in error(store(name, [GOOD]))
    assert "goes under one of type, label" in error(store(name, [{"start": 0, "end": 3, "class": "PER"}]))


def test_rows_of_spans_are_keyed_by_id(cli):
    store("gold.jsonl", [{"doc": f"d{at}", "spans": row} for at, row in enumerate(SPANS)])
    write("pred.csv", "doc,start,end,label\nd2,2,4,PER\nd0,0,3,PER\n")
    found = cli("chunk-eval gold.jsonl pred.csv --id doc --json").json
    assert [found[key] for key in ("gold", "pred", "correct")] == [3, 2, 1]


def test_a_table_of_no_spans_is_a_prediction():
    write("a.csv", "sequence,start,end,type\n")
    assert opened("a.csv", [PRED], OPTIONS).holdings == {"pred": Holding.SPAN_ROWS}


def test_a_cell_keeps_the_white_space_that_offsets_count():
    store("a.csv", [{"text": " a\r\nBo", "spans": [[4, 6, "PER"]]}])
    assert pieces("a.csv", GOLD, DOCUMENT)[0].fields["document"].to_pylist() == [" a\r\nBo"]


BRAT = "T1\tPER 0 3\tAnn\nR1\tKnows Arg1:T1 Arg2:T2\n#1\tAnnotatorNotes T1\tT9\nT2\tLOC 5 7;12 16\tof Köln\n"
PUBTATOR = (
    "7|t|ABC1 binds.\n7|a|So|t|.\n7\t0\t4\tABC1\tGene\t11\n7\tCID\tD1\tD2\n7\tBind\t11\t12\tNovel\n\n9|t|No.\n9|a|\n"
)


def test_brat_counts_its_text_as_it_is_stored():
    write("d.ann", BRAT.replace("\n", "\r\n"))
    write("d.txt", text := "\ufeffnn\r\nof old Köln")
    warnings = []
    with listening(warnings.append):
        (piece,) = pieces("d.ann", GOLD, DOCUMENT)
    assert (listed(piece.spans["gold"]), piece.spans["gold"].unit) == ([[(0, 3, "PER"), (5, 16, "LOC")]], "chars")
    assert {role: column.to_pylist() for role, column in piece.fields.items()} == {"key": ["d"], "document": [text]}
    assert piece.spans["gold"].spans.columns["gaps"].to_pylist() == [None, [2, 7]] and not warnings


def test_only_the_annotations_of_a_brat_folder_are_shards(tmp_path):
    for name in ("d.ann", "d.txt", "annotation.conf"):
        write(name, "")
    assert [shard.relative for shard in Finder().find(str(tmp_path)).shards] == ["d.ann"]
    assert read("d.ann") == [[]]


@pytest.mark.parametrize(("name", "wanted"), [("a.pubtator", GOLD), ("a.txt", replace(GOLD, name="pubtator"))])
def test_pubtator(name, wanted):
    write(name, PUBTATOR)
    (piece,) = pieces(name, wanted, DOCUMENT)
    assert listed(piece.spans["gold"]) == [[(0, 4, "Gene")], []]
    assert (piece.fields["key"].to_pylist(), piece.fields["document"][0].as_py()) == (["7", "9"], "ABC1 binds. So|t|.")


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("a.ann", "T1\tPER 0 3\tAnn\nT2\tPER -1 3\tAnn\n", "line 2"),
        ("a.ann", "T1\tPER 0\tAnn\n", "line 1"),
        ("a.pubtator", "7|t|A\n7\t0\t1.5\tA\tX\n", "line 2"),
        ("a.pubtator", "7|t|A\n7\t0\t1\tA\n", "no type"),
        ("a.pubtator", "7|t|A\n8\t0\t1\tA\tX\n", "document 8"),
        ("a.txt", PUBTATOR, "a.txt:pubtator"),
        ("a.txt", BRAT, ".ann"),
    ],
)
def test_a_bad_line_is_named(name, text, words):
    write(name, text)
    assert words in error(name)


def damaged(text, generator):
    pieces = [*'[]{}",:;|\t\n -.0', "null", "[]", "{}", "[null]", "1e99", "\\ud800", "\x7f", "true", ""]
    for _ in range(generator.randint(1, 3)):
        at = generator.randrange(len(text))
        text = text[:at] + generator.choice(pieces) + text[at + generator.choice([0, 1, 1, 5]) :]
    return text


@pytest.mark.parametrize("name", ["a.jsonl", "a.csv", "a.ann", "a.pubtator"])
def test_damage_is_refused_in_plain_words_or_read(name):
    generator = random.Random(name)
    forms = [SPANS, objects(), [{"PER": ["Ann"]}, {}]]
    for _ in range(120):
        text = {"a.ann": BRAT, "a.pubtator": PUBTATOR}.get(name)
        if text is None:
            with open(store(name, [{"spans": row} for row in generator.choice(forms)]), encoding="utf-8") as file:
                text = file.read()
        write(name, text := damaged(text, generator))
        try:
            with listening(lambda _: None):
                found = [row for piece in pieces(name) for own in piece.spans.values() for row in listed(own)]
        except InputError:
            continue
        if name == "a.jsonl" and found:  # the quick way agrees with plain JSON
            rows = [json.loads(line).get("spans") for line in text.replace("}{", "}\n{").split("\n") if line.strip()]
            assert list(map(sorted, found)) == list(map(sorted, listed(spans_of(rows)))), text
