"""What other tools and models write gives the score that a plain count gives, in every format and in any shards."""

import csv
import json
from collections import Counter
from pathlib import Path

import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq
import pytest

from seqeval_cli import chunk_eval, convert
from seqeval_cli.files.formats.spans.values import as_spans, spans_of
from seqeval_cli.files.pieces import SpanStyle

TEXTS = [" Ann saw Köln", "none", "😀 Bo 😀 met Ann", "in Oslo"]
GOLD = [[(1, 4, "PER"), (9, 13, "LOC")], [], [(2, 4, "PER"), (11, 14, "PER")], [(3, 7, "LOC")]]
PRED = [[(1, 4, "PER"), (9, 13, "ORG")], [], [(2, 4, "PER"), (7, 10, "LOC"), (11, 14, "PER")], [(3, 7, "LOC")]]
COUNTS = (5, 6, 4)
FORMATS = ["jsonl", "json", "csv", "parquet", "arrow"]


def store(name, rows):
    Path(name).parent.mkdir(exist_ok=True)
    if name.endswith((".parquet", ".arrow")):
        write = pq.write_table if name.endswith(".parquet") else pyarrow.feather.write_feather
        write(pa.Table.from_struct_array(pa.array(rows)), name)
    elif name.endswith(".csv"):
        with open(name, "w", newline="", encoding="utf-8") as file:
            writer = csv.DictWriter(file, list(dict.fromkeys(key for row in rows for key in row)))
            writer.writeheader()
            for row in rows:
                writer.writerow({key: own if isinstance(own, str) else json.dumps(own) for key, own in row.items()})
    else:
        lines = [json.dumps(rows, indent=1)] if name.endswith(".json") else map(json.dumps, rows)
        Path(name).write_text("".join(f"{line}\n" for line in lines))
    return name


def shards(rows, extension):
    for number, row in enumerate(rows):
        store(f"{extension}/{number}.{extension}", [row])
    return extension


def written(item, sides=PRED):
    """Each sequence's spans, as `item` writes one from its start, end, type and string."""
    return [[item(*span, text[span[0] : span[1]]) for span in row] for text, row in zip(TEXTS, sides, strict=True)]


def column(cells, name="pred"):
    return [{name: cell} for cell in cells]


def counts(result):
    found = result if isinstance(result, dict) else vars(result)
    return found["gold"], found["pred"], found["correct"]


@pytest.fixture
def score(cli):
    store("gold.jsonl", [{"text": text, "spans": spans} for text, spans in zip(TEXTS, GOLD, strict=True)])
    return lambda arguments: cli(f"chunk-eval gold.jsonl {arguments} --json")


def sometimes(start, value):
    return None if start in (1, 7, 3) else value


def interval(start, end):
    return {"start_pos": start, "end_pos": end}


STRINGS = {"match": "text"}
FORMS = {
    "pairs": (written(lambda a, b, kind, string: [string, kind]), STRINGS),
    "type first": (written(lambda a, b, kind, string: [kind, string]), STRINGS | {"type_first": True}),
    "objects of one string": (written(lambda a, b, kind, string: {string: kind}), STRINGS),
    "an object of strings": ([dict(row) for row in written(lambda a, b, kind, string: (string, kind))], STRINGS),
    "under entities": (
        [{"entities": row, "note": "x"} for row in written(lambda a, b, kind, _: {"start": a, "end": b, "type": kind})],
        {},
    ),
    "Presidio": (
        written(
            lambda a, b, kind, own: {"start_position": a, "end_position": b, "entity_type": kind, "entity_value": own}
        ),
        {},
    ),
    "Rasa": (written(lambda a, b, kind, _: {"start": a, "end": b, "entity": kind, "value": {"to": "a synonym"}}), {}),
    "LangExtract, not all aligned": (
        written(
            lambda a, b, kind, own: {
                "extraction_class": kind,
                "extraction_text": own,
                "char_interval": sometimes(a, interval(a, b)),
            }
        ),
        {"locate": "once"},
    ),
    "some without offsets, others without strings": (
        written(lambda a, b, kind, own: dict(type=kind, **sometimes(a, {"start": a, "end": b}) or {"mention": own})),
        STRINGS,
    ),
    "entity as the string or the type": (
        written(lambda a, b, kind, own: sometimes(a, {"entity": own, "label": kind}) or {"entity": kind, "value": own}),
        STRINGS,
    ),
    "own keys": (
        written(lambda a, b, kind, _: dict(at={"lo": a, "hi": b}, label="x", **{sometimes(a, "cat") or "kind": kind})),
        {"key": ["start=at.lo", "end=at.hi", "type=cat", "type=kind"]},
    ),
    "made-up offsets": (
        written(lambda a, b, kind, own: {"start": -5, "end": 900, "text": own, "type": kind}),
        STRINGS | {"pred_offsets": "none"},
    ),
    "UTF-16": (
        [
            [{"start": units(a), "end": units(b), "type": kind} for a, b, kind in row]
            for text, row in zip(TEXTS, PRED, strict=True)
            for units in [lambda at, text=text: len(text[:at].encode("utf-16-le")) // 2]
        ],
        {"pred_offsets": "utf16"},
    ),
    "incomplete items": (
        [
            [{"text": "x"}, {"type": "PER"}, *row, {"text": " ", "type": "PER"}, {"text": "x", "type": ""}, None]
            for row in written(lambda a, b, kind, own: {"text": own, "type": kind})
        ],
        STRINGS,
    ),
    "incomplete pairs": (
        [[["x"], *row, ["", "PER"], ["x", None], []] for row in written(lambda a, b, kind, own: [own, kind])],
        STRINGS,
    ),
}


def flags(keywords):
    pairs = ((name, one) for name, own in keywords.items() for one in (own if isinstance(own, list) else [own]))
    return " ".join(f"--{name.replace('_', '-')} {'' if value is True else value}" for name, value in pairs)


@pytest.mark.parametrize("form", FORMS)
def test_a_form_scores_alike_in_every_format(score, form):
    cells, keywords = FORMS[form]
    assert counts(chunk_eval(GOLD, cells, text=TEXTS, **keywords)) == COUNTS
    rows = column(cells)
    for source in [*(store(f"a.{extension}", rows) for extension in FORMATS), shards(rows, "jsonl")]:
        assert counts(score(f"{source} {flags(keywords)}").json) == COUNTS, source


def test_the_mistakes_of_mixed_spans_do_not_depend_on_shards(score):
    rows = column(
        written(lambda a, b, kind, own: dict(type=kind, text=own, **{"start": a, "end": b} if a != 3 else {}))
    )
    rows[0]["pred"].append({"type": "PER", "start": 1, "end": 8})
    listings = []
    for source in (store("a.jsonl", rows), shards(rows, "jsonl")):
        assert counts(score(f"{source} --match text --errors e.csv").json) == (5, 7, 4)
        listings.append([row["kind"] for row in csv.DictReader(Path("e.csv").read_text().splitlines())])
    assert listings[0] == listings[1] != []


def test_offsets_cannot_mix_where_boundaries_are_compared(cli, score):
    cells = FORMS["some without offsets, others without strings"][0]
    assert "--locate" in score(store("a.jsonl", column(cells))).error
    store("late.jsonl", [{"text": "Ann Bo", "spans": [[0, 3, "PER"], ["Bo", "PER"]]}])
    assert "without offsets" in cli("chunk-eval late.jsonl late.jsonl --locate once").error
    with pytest.raises(ValueError, match="locate="):
        chunk_eval(GOLD, cells, text=TEXTS)


@pytest.mark.parametrize("item", [{"text": "Ann"}, {"type": "PER"}, {"text": "", "type": "PER"}, ["Ann", ""], ["Ann"]])
def test_an_incomplete_item_is_an_error_in_gold_only(item):
    whole = [[["Bo", "PER"]]]
    assert counts(chunk_eval(whole, [[item]], match="text")) == (1, 0, 0)
    with pytest.raises(ValueError, match="sequence 0: span 1"):
        chunk_eval([[*whole[0], item]], whole, match="text")


@pytest.mark.parametrize(
    "item",
    [
        lambda a, b, kind, own: {"start": a, "end": b, "cat": kind},
        lambda a, b, kind, own: {"surface": own, "type": kind},
        lambda a, b, kind, own: {"surface": own, "cat": kind},
    ],
)
def test_predictions_whose_keys_are_unknown_are_not_all_passed_over(score, item):
    for extension in ("jsonl", "parquet"):
        assert "--key" in score(f"{store(f'a.{extension}', column(written(item)))} --match text").error
    with pytest.raises(ValueError, match="key="):
        chunk_eval(GOLD, written(item), text=TEXTS, match="text")


def test_dropping_offsets_needs_strings(score):
    assert "has no text" in score(f"{store('a.jsonl', column(PRED))} --pred-offsets none --match text").error


def test_pairs_the_wrong_way_round_are_a_doubt_in_any_shards(score):
    rows = column(FORMS["type first"][0])
    rows[0], rows[1] = rows[1], rows[0]  # so that gold has their types only in other shards
    for source in (store("a.jsonl", rows), shards(rows, "jsonl")):
        error = score(f"{source} --match text").error
        assert "5 of its 6 strings" in error and "give --type-first" in error
    assert counts(score("a.jsonl --match text --accept replies").json) == (5, 6, 0)
    assert "leave out" in score(f"{store('b.jsonl', column(FORMS['pairs'][0]))} --match text --type-first").error


@pytest.mark.parametrize("form", ["pairs", "objects of one string", "Rasa", "triples"])
def test_a_row_may_be_the_list_itself(score, form):
    cells, keywords = FORMS.get(form, (PRED, {}))
    for source in (store("a.jsonl", cells), store("a.json", cells), shards(cells, "jsonl")):
        assert counts(score(f"{source} {flags(keywords)}").json) == COUNTS, source


def test_an_array_of_objects_on_one_line_is_still_a_table(score):
    Path("a.jsonl").write_text(
        json.dumps([{"text": text, "label": row} for text, row in zip(TEXTS, GOLD, strict=True)])
    )
    assert counts(score("a.jsonl:label").json) == (5, 5, 5)


def test_spacy_s_training_pairs_bring_their_text(cli):
    pairs = [(text, {"entities": row}) for text, row in zip(TEXTS, GOLD, strict=True)]
    strings = FORMS["pairs"][0]
    store("pred.jsonl", strings)
    for source in (store("a.json", pairs), store("a.jsonl", pairs), shards(pairs, "jsonl")):
        assert counts(cli(f"chunk-eval {source} pred.jsonl --locate once --json").json) == COUNTS
    assert counts(chunk_eval(pairs, strings, locate="once")) == COUNTS


def region(start, end, kind, string):
    return {"type": "labels", "score": 0.5, "value": {"start": start, "end": end, "text": string, "labels": [kind]}}


def tasks():
    """An export with a cancelled annotation, results that are no spans, and two tasks that nobody annotated."""
    others = [{"type": "choices", "value": {"choices": ["news"]}}, {"type": "relation", "from_id": "a"}]
    cancelled = {"was_cancelled": True, "result": [region(0, 1, "LOC", "x")]}
    found = [
        {
            "data": {"text": text},
            "annotations": [cancelled, {"was_cancelled": False, "result": [*gold, *others]}],
            "predictions": [{"score": 0.9, "result": pred}] if pred else [],
        }
        for text, gold, pred in zip(TEXTS, written(region, GOLD), written(region), strict=True)
    ]
    found[0]["annotations"][1]["result"].append({"type": "choices", "value": {"start": 1, "end": 4, "choices": ["a"]}})
    unseen = {"data": {"text": "x"}, "predictions": [{"result": [region(0, 1, "LOC", "x")]}]}
    return [unseen | {"annotations": []}, *found, unseen | {"annotations": [cancelled]}]


def test_label_studio_s_full_export(cli):
    rows = tasks()
    for source in [
        *(store(f"a.{extension}", rows) for extension in FORMATS),
        shards(rows, "json"),
        shards(rows, "parquet"),
    ]:
        found = cli(f"chunk-eval {source} --match text --json").json
        assert (counts(found), found["skipped"], found["absent"]) == (COUNTS, 2, 0), source
    result = chunk_eval(rows, rows)
    assert (counts(result), result.skipped) == (COUNTS, 2)


def test_a_task_that_nobody_annotated_is_not_converted(cli):
    assert cli(f"convert {store('a.json', tasks())} --locate once --to spans -o b.jsonl").status == 0
    assert [json.loads(line)["text"] for line in Path("b.jsonl").read_text().splitlines()] == TEXTS
    assert convert(tasks(), "spans", locate="once").text == TEXTS


@pytest.mark.parametrize("name", ["a.json", "a.parquet"])
@pytest.mark.parametrize("side", ["annotations", "predictions"])
def test_several_annotations_are_a_doubt(cli, name, side):
    rows = tasks()
    rows[3][side].append({"result": []})
    error = cli(f"chunk-eval {store(name, rows)}").error
    assert "sequence 3" in error and "--accept column" in error
    assert counts(cli(f"chunk-eval {name} --accept column --json").json) == COUNTS


def test_the_ids_of_label_studio_s_predictions_are_no_tags(cli):
    store("a.json", [task | {"predictions": [7]} for task in tasks()])
    assert "only their ids" in cli("chunk-eval a.json").error


@pytest.mark.parametrize("extension", FORMATS)
def test_dots_lead_into_objects(cli, extension):
    gold, pred = (written(lambda a, b, kind, _: {"start": a, "end": b, "label": kind}, side) for side in (GOLD, PRED))
    rows = [
        {"doc": {"body": text, "meta": {"genre": f"g{at % 2}"}}, "spans": {"sc": ours, "model": theirs}}
        for at, (text, ours, theirs) in enumerate(zip(TEXTS, gold, pred, strict=True))
    ]
    name = store(f"a.{extension}", rows)
    found = cli(
        f"chunk-eval {name}:spans.sc {name}:spans.model --text doc.body --by doc.meta.genre --match text --json"
    ).json
    assert counts(found) == COUNTS and counts(found["groups"]["g1"]) == (1, 1, 1)
    assert "no column 'spans.other'" in cli(f"chunk-eval {name}:spans.sc {name}:spans.other").error


@pytest.mark.parametrize("extension", ["jsonl", "csv", "parquet"])
def test_a_column_with_the_dotted_name_comes_first(score, extension):
    pred = FORMS["Rasa"][0]
    store(name := f"a.{extension}", [{"a": {"b": pred[3]}, "a.b": row} for row in pred])
    assert counts(score(f"{name}:a.b").json) == COUNTS


@pytest.mark.parametrize("extension", ["jsonl", "csv", "parquet"])
def test_the_text_may_be_named_in_any_input(cli, extension):
    store("gold.jsonl", [{"spans": row, "text": "a title"} for row in GOLD])
    rows = [{"sentence": text, "pred": row} for text, row in zip(TEXTS, FORMS["pairs"][0], strict=True)]
    run = f"chunk-eval gold.jsonl {store(f'a.{extension}', rows)} --locate once --json"
    found = cli(f"{run} --text sentence").json
    assert counts(found) == COUNTS and "text:sentence" in found["signature"]
    assert "no column 'body'" in cli(f"{run} --text body").error


def test_the_named_text_is_read_from_training_data_that_has_it(cli):
    for name, key in (("a.jsonl", "sentence"), ("b.jsonl", "text")):
        store(name, [{key: text, "gold": row, "pred": row} for text, row in zip(TEXTS, GOLD, strict=True)])
        found = cli(f"chunk-eval a.jsonl --text sentence --train {name} --json").json
        assert tuple(found["slices"]["train"][key]["gold"] for key in ("seen", "unseen")) == (5, 0)


def test_predictions_that_all_lack_a_type_are_not_passed_over():
    with pytest.raises(ValueError, match="has no type"):
        chunk_eval(GOLD, written(lambda a, b, *_: {"start": a, "end": b}), match="untyped")


def test_utf16_needs_the_text_and_whole_characters():
    spans = [[(3, 5, "PER")]]
    assert chunk_eval(spans, spans, offsets="utf16").f1 == 1
    assert convert(spans, "spans", text=["😀 Bo"], offsets="utf16").spans[0][0]["start"] == 2
    with pytest.raises(ValueError, match="text is unknown"):
        chunk_eval(spans, spans, pred_offsets="utf16")
    with pytest.raises(ValueError, match="offset 1 lies inside a character"):
        chunk_eval([[(2, 4, "PER")]], [[(1, 5, "PER")]], text=["😀 Bo"], pred_offsets="utf16")


def test_links_are_read_under_any_of_their_keys():
    span = {"start": 0, "end": 1, "type": "X"}
    links = [{"kb_id": "Q1"}, {"link": 7}, {"concept_id": ["a", "b"]}, {"kb": {"id": "Q2"}}, {}]
    style = SpanStyle(keys=(("link", "kb.id"),), links=True)
    cells = [[span | link for link in links]]
    for own in (cells, pa.array(cells)):
        assert spans_of(own, style=style).spans.columns["link"].to_pylist() == ["Q1", "7", "a|b", "Q2", None]


def test_convert_writes_a_part_once_and_keeps_the_other_keys(cli):
    big = 2**63 + 1
    spans = [
        {"entity": "PER", "start": 0, "end": 3, "value": "Anna", "id": big},
        {"label": "PER", "char_interval": interval(4, 6), "id": 1},
    ]
    store("a.jsonl", [{"text": "Ann Bo", "spans": spans}])
    assert cli("convert a.jsonl --to spans -o b.jsonl").status == 0
    first, second = json.loads(Path("b.jsonl").read_text())["spans"]
    assert first == {"start": 0, "end": 3, "type": "PER", "text": "Ann", "value": "Anna", "id": first["id"]}
    assert (str(first["id"]), second["text"]) == (str(big), "Bo")


@pytest.mark.slow
def test_thousands_of_strings_as_keys_are_not_made_columns(cli):
    cells = [[{f"word{row}": "X"}, {f"other{row}": "Y"}] for row in range(4000)]
    store("a.jsonl", column(cells, "spans"))
    before = pa.default_memory_pool().total_bytes_allocated()
    assert counts(cli("chunk-eval a.jsonl a.jsonl:spans --match text --json").json) == (8000, 8000, 8000)
    assert pa.default_memory_pool().total_bytes_allocated() - before < 200 << 20


@pytest.mark.parametrize(
    ("value", "found"),
    [
        ([], []),
        ({}, []),
        ({"name": "Ann", "type": "PER"}, [("Ann", "PER")]),
        ({"why": "so", "entities": [["Ann", "PER"]]}, [("Ann", "PER")]),
        ({"entities": {"PER": ["Ann", None]}}, [("Ann", "PER")]),
        ([{"text": ["a", "b"], "type": "PER"}, 7, {"text": 1984, "type": "DATE", "start": "?"}], [("1984", "DATE")]),
        ([1], None),
        ([[1, 2]], None),
        (["Ann"], None),
        ({"a": {"b": 1}}, None),
    ],
    ids=str,
)
def test_a_value_in_a_reply_is_spans_or_not_but_never_an_error(value, found):
    style = SpanStyle(predicted=True, reply=True)
    if (items := as_spans(value, style)) is None or not items:
        assert items == found
    else:
        spans = spans_of([items], style=style).spans
        assert Counter(zip(spans.strings.to_pylist(), [spans.names[at] for at in spans.types], strict=True)) == Counter(
            found
        )


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("a.spacy", "x", "DocBin"),
        ("a.xml", '<?xml version="1.0"?>\n<collection><source>x</source></collection>\n', "BioC"),
        ("a.json", '{"source": "x", "documents": [{"id": "1", "passages": []}]}', "BioC"),
        ("a.jsonl", '{"doc_key": "a", "sentences": [["Ann"], ["x"]], "ner": [[], [[1, 1, "PER"]]]}', "DyGIE"),
    ],
)
def test_a_format_that_is_not_read_is_named(cli, name, content, words):
    Path(name).write_text(content)
    for command in ("chunk-eval", "validate"):
        assert words in cli(f"{command} {name}").error
