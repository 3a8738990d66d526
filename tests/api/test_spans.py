"""chunk_eval on spans, tokens and texts gives what the command gives for the same table."""

import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from small_tables import read_table

from seqeval_cli import chunk_eval

TEXT = ["Ann Lee left Rome", "Nothing here", "in Oslo"]
TOKENS = [text.split() for text in TEXT]
TAGS = [["B-PER", "I-PER", "O", "B-LOC"], ["O", "O"], ["O", "B-LOC"]]
TRIPLES = [[(0, 7, "PER"), (13, 17, "LOC")], [], [(3, 7, "LOC")]]
FOUND = [
    [{"start": 0, "end": 6, "label": "PERSON", "score": 0.9}, {"start": 13, "end": 17, "label": "LOC", "score": 0.2}],
    [{"start": 0, "end": 7, "label": "LOC", "score": 0.6}],
    [],
]

pytestmark = pytest.mark.filterwarnings("ignore::seqeval_cli.errors.Notice")


def write(path, **columns):
    rows = (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))
    Path(path).write_text("\n".join(map(json.dumps, rows)))


def figures(run):
    return {key: value for key, value in run.json.items() if key not in ("command", "version", "device", "inputs")}


def counts(result):
    return result.gold, result.pred, result.correct


@pytest.mark.parametrize("gold", [TAGS, TRIPLES], ids=["tags", "spans"])
def test_every_option_gives_the_commands_result(cli, gold):
    write("a.jsonl", text=TEXT, tokens=TOKENS, gold=gold, pred=FOUND, old=[[], *FOUND[1:]])
    write("train.jsonl", tokens=TOKENS[:1], gold=TAGS[:1])
    run = cli(
        "chunk-eval a.jsonl --baseline a.jsonl:old --snap --rename PERSON=PER --threshold 0.5 --calibration --json "
        "--by-length --train train.jsonl --top-errors 2 --changes c.parquet --errors e.parquet"
    )
    options = {"snap": True, "rename": {"PERSON": "PER"}, "threshold": 0.5, "calibration": True, "by_length": True}
    options |= {"train": TAGS[:1], "train_tokens": TOKENS[:1], "top_errors": 2, "changes": True, "errors": True}
    result = chunk_eval(gold, FOUND, baseline=[[], *FOUND[1:]], tokens=TOKENS, text=TEXT, **options)
    assert result.to_dict() == figures(run) and counts(result) == (3, 2, 1)
    assert pa.Table.from_pylist(result.changes).to_pydict() == read_table("c.parquet")
    assert pa.Table.from_pylist(result.mistakes).to_pydict() == read_table("e.parquet")


@pytest.mark.parametrize(
    ("pred", "keywords", "expected"),
    [
        ([set(row) for row in TRIPLES], {}, (3, 3, 3)),
        ((map(list, row) for row in TRIPLES), {"text": iter(TEXT)}, (3, 3, 3)),
        ([[{"start": np.int64(0), "end": 7, "entity_group": "PER", "score": np.float32(1)}], None, []], {}, (3, 1, 1)),
        (pa.array(FOUND), {"text": pa.array(TEXT)}, (3, 3, 1)),
        ([[], [], []], {}, (3, 0, 0)),
        ([[(0, 1, "PER")], [], []], {"pred_offsets": "tokens-inclusive", "tokens": TOKENS, "text": TEXT}, (3, 1, 1)),
        ([{"PER": ["Ann Lee"], "LOC": []}, {}, {"LOC": ["Rome"]}], {"match": "text", "text": TEXT}, (3, 2, 1)),
    ],
)
def test_forms_of_spans(pred, keywords, expected):
    assert counts(chunk_eval(TRIPLES, pred, **keywords)) == expected


def test_no_spans_beside_tags_are_no_predictions_only_where_spans_are_expected():
    assert counts(chunk_eval(TAGS, [[], [], []], offsets="tokens")) == (3, 0, 0)
    with pytest.raises(ValueError, match="pred has 0 tokens"):
        chunk_eval(TAGS, [[], [], []])


def test_each_side_may_have_tokens_of_its_own():
    pred, pieces = [["B-PER", "I-PER", "I-PER", "O", "O"]], [["An", "n", "Lee", "left", "Rome"]]
    assert counts(chunk_eval(TAGS[:1], pred, align="text", tokens=TOKENS[:1], pred_tokens=pieces)) == (2, 1, 1)


@pytest.mark.parametrize("tokens", [["[CLS]", "in", "Oslo"], ["in", "Oslo"]])
def test_tokens_may_have_the_ignored_positions_or_not(tokens):
    result = chunk_eval([[-100, 0, 1]], [[0, 0, 0]], tags="O,B-LOC", tokens=[tokens], errors=True)
    assert [row["text"] for row in result.mistakes] == ["Oslo"]


def test_a_pair_of_logits_and_labels():
    logits, labels = np.eye(2)[[[1, 0, 1], [1, 1, 1]]], np.array([[1, 1, -100], [1, -100, -100]])
    for pair in [(logits, labels), ((logits, "hidden states"), labels), (logits.tolist(), labels.tolist())]:
        assert counts(chunk_eval(pair, tags=["O", "B-X"])) == (3, 2, 2)


@pytest.mark.parametrize(
    ("gold", "keywords", "words"),
    [
        (TRIPLES[0], {}, "one list of spans"),
        (FOUND[0], {}, "one list of spans"),
        ([[("PER", 0, 7)], [], []], {}, "gold, sequence 0: span 0 has the start 'PER'"),
        ([[("Ann Lee", "PER")], [], []], {}, "match='text'"),
        (TAGS, {"text": TEXT}, "Give tokens="),
        (TAGS, {"tokens": TOKENS}, "offsets='chars'"),
        (TAGS, {"tokens": TOKENS[::-1], "text": TEXT}, "sequence 0: There are 2 tokens for 4 tags"),
        (TAGS, {"tokens": TEXT}, "go in text="),
        (TRIPLES, {"text": TOKENS}, "go in tokens="),
        (TRIPLES, {"text": TEXT[0]}, "an entry for each sequence"),
        (TRIPLES, {"text": TEXT[:2]}, "sequence 2"),
        (TRIPLES, {"by": "abc"}, "an entry for each sequence"),
        (TRIPLES, {"train_text": TEXT}, "needs train="),
        (TRIPLES, {"pred_tokens": TOKENS}, "lists of tags"),
    ],
)
def test_trouble_names_the_cure(gold, keywords, words):
    with pytest.raises(ValueError, match=words):
        chunk_eval(gold, TRIPLES, **keywords)
