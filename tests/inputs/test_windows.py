"""Long documents in windows, held to a plain loop over every token."""

import csv
import json
from itertools import groupby, pairwise
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from seqeval_cli import chunk_eval, crf_decode, crf_fit, crf_score

TAGS = ["O", "B-A", "I-A", "B-B"]
NAMED = f"--tags {','.join(TAGS)}"
SAMPLE = "overflow_to_sample_mapping"


def make_windows(seed, documents=7, width=6, stride=2, longest=14):
    """Return the arrays of an archive, and the texts. Some words have several pieces, and some texts none."""
    random, rows, texts = np.random.default_rng(seed), [], []
    for document in range(documents):
        pieces, text = [], ""
        for word in range(random.integers(longest + 1)):
            label = random.integers(len(TAGS))
            for number in range(random.integers(1, 4)):
                pieces.append((len(text), len(text) + 3, word, -100 if number else label))
                text += "abé"
            text += " "
        texts.append(text)
        for start in range(0, max(1, len(pieces) - stride), width - stride):
            own, special = pieces[start : start + width], (0, 0, -1, -100)
            rows.append((document, [special, *own, *[special] * (width + 1 - len(own))]))
    cells = np.array([row for _, row in rows])
    return {
        "logits": random.normal(size=(*cells.shape[:2], len(TAGS))).astype(np.float32),
        "offset_mapping": cells[:, :, :2],
        "word_ids": cells[:, :, 2],
        "label_ids": cells[:, :, 3],
        SAMPLE: np.array([document for document, _ in rows]),
    }, texts


def without(arrays, *names):
    return {name: array for name, array in arrays.items() if name not in names}


def stitch(arrays):
    """For each document, each token's start, end, scores and label."""
    documents = []
    for _, rows in groupby(range(len(arrays["logits"])), arrays[SAMPLE].__getitem__):
        best = {}
        for row in rows:
            steps = [step for step, (start, end) in enumerate(arrays["offset_mapping"][row]) if start != end]
            for place, step in enumerate(steps):
                token, depth = tuple(arrays["offset_mapping"][row][step].tolist()), min(place, len(steps) - 1 - place)
                if token not in best or depth > best[token][0]:
                    best[token] = depth, row, step
        tokens, before = [], -1
        for (start, end), (_, row, step) in sorted(best.items()):
            word = arrays["word_ids"][row][step] if "word_ids" in arrays else -1
            if word >= 0 and word == before:
                tokens[-1][1] = end
            else:
                label = int(arrays["label_ids"][row][step]) if "label_ids" in arrays else None
                tokens.append([start, end, arrays["logits"][row][step], label])
            before = word
        documents.append(tokens)
    return documents


def spans(tokens, tags):
    found, before = [], "O"
    for (start, end, *_), tag in zip(tokens, tags, strict=True):
        if tag[0] == "I" and before[2:] == tag[2:]:
            found[-1] = (found[-1][0], end, tag[2:])
        elif tag != "O":
            found.append((start, end, tag[2:]))
        before = tag
    return found


def predicted(arrays):
    return [spans(tokens, [TAGS[token[2].argmax()] for token in tokens]) for tokens in stitch(arrays)]


def labelled(arrays):
    return [spans(tokens, [TAGS[token[3]] for token in tokens]) for tokens in stitch(arrays)]


def expected(gold, pred):
    correct = sum(len(set(one) & set(other)) for one, other in zip(gold, pred, strict=True))
    return [len(gold), sum(map(len, gold)), sum(map(len, pred)), correct]


def counts(result):
    return [result[key] for key in ("sequences", "gold", "pred", "correct")]


def as_table(arrays):
    """Without padding after the last special token, and with nulls for no word."""
    lengths = (arrays["word_ids"] >= 0).sum(axis=1) + 2
    columns = {
        name: [row[:length].tolist() for row, length in zip(array, lengths, strict=True)]
        for name, array in without(arrays, SAMPLE).items()
    }
    columns["word_ids"] = [[None if word < 0 else word for word in row] for row in columns["word_ids"]]
    return pa.table(columns | {SAMPLE: arrays[SAMPLE]})


@pytest.fixture
def corpus(cli):
    arrays, texts = make_windows(1)
    np.savez("windows.npz", **arrays)
    rows = ({"id": f"d{at}", "text": text, "spans": labelled(arrays)[at]} for at, text in enumerate(texts))
    Path("gold.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return arrays, texts


@pytest.mark.slow
@given(st.integers(0, 10**6), st.integers(1, 9), st.data(), st.booleans())
def test_each_token_has_the_scores_of_its_most_central_window(seed, width, data, words):
    arrays, _ = make_windows(seed, 4, width, data.draw(st.integers(0, width - 1)))
    gold, arrays = labelled(arrays), without(arrays, "label_ids", *["word_ids"] * (not words))
    if not any(documents := stitch(arrays)):
        return
    result = crf_decode(arrays, windows=True, transitions=None, tags=TAGS, chunks=True, marginals=True)
    for found, tokens in zip(result.marginals, documents, strict=True):
        weights = np.exp([token[2] for token in tokens]).reshape(-1, len(TAGS))
        np.testing.assert_allclose(found, weights / weights.sum(axis=1, keepdims=True), atol=1e-5)
    listed = [(row["sequence"], row["start"], row["end"], row["type"]) for row in result.chunks]
    assert listed == [(at, *span) for at, own in enumerate(predicted(arrays)) for span in own]
    result = chunk_eval(gold, arrays, windows=True, tags=TAGS, accept="types")
    assert counts(result) == expected(gold, predicted(arrays))


@pytest.mark.parametrize("kind", ["npz", "parquet", "jsonl"])
@pytest.mark.parametrize("rows", [pytest.param(1, marks=pytest.mark.slow), 5, 1000])
def test_a_document_may_straddle_row_groups_and_shards(cli, corpus, kind, rows):
    arrays, _ = corpus
    Path("shards").mkdir()
    for start in range(0, len(arrays[SAMPLE]), rows):
        part, path = {name: array[start : start + rows] for name, array in arrays.items()}, f"shards/{start}.{kind}"
        if kind == "npz":
            np.savez(path, **part)
        elif kind == "parquet":
            pq.write_table(as_table(part), path, row_group_size=2)
        else:
            Path(path).write_text("".join(json.dumps(row) + "\n" for row in as_table(part).to_pylist()))
    right = expected(labelled(arrays), predicted(arrays))
    for line in ("gold.jsonl shards", "shards -o out/", "shards -o out/ --resume"):
        assert counts(cli(f"chunk-eval {line} --windows {NAMED} --json").json) == right


def test_a_document_may_straddle_batches(cli, monkeypatch):
    arrays, _ = make_windows(2, documents=3, longest=400)
    np.savez("long.npz", **arrays)
    monkeypatch.setattr("seqeval_cli.resources.Resources.batch_bytes", 2000)
    result = cli(f"chunk-eval long.npz --windows {NAMED} --json").json
    assert counts(result) == expected(labelled(arrays), predicted(arrays))
    assert result["tokens"] == sum(map(len, stitch(arrays)))


def test_without_the_mapping_each_row_is_a_document():
    arrays, _ = make_windows(3)
    alone = arrays | {SAMPLE: np.arange(len(arrays[SAMPLE]))}
    result = crf_decode(without(arrays, SAMPLE), windows=True, transitions=None, tags=TAGS)
    assert result.pred == [[TAGS[token[2].argmax()] for token in tokens] for tokens in stitch(alone)]


def test_the_bytes_of_one_character_stay_tokens_of_their_own():
    offsets = [[(0, 1), (1, 2), (1, 2), (1, 2)], [(1, 2), (1, 2), (2, 3), (3, 4)]]
    logits = np.eye(8)[[[0, 1, 2, 3], [4, 5, 6, 7]]]
    arrays = {"logits": logits, "offset_mapping": offsets, SAMPLE: [0, 0]}
    assert crf_decode(arrays, windows=True, transitions=None).pred == [[0, 1, 2, 5, 6, 7]]


def test_scoring_and_fitting_see_the_stitched_documents():
    arrays, _ = make_windows(4)
    emissions = [np.array([token[2] for token in tokens]).reshape(-1, 4) for tokens in stitch(arrays)]
    gold = [[token[3] for token in tokens] for tokens in stitch(arrays)]
    model = crf_fit(emissions, gold)
    np.testing.assert_allclose(crf_fit(arrays, arrays, windows=True).transitions, model.transitions, atol=1e-6)
    nll = crf_score(emissions, gold, transitions=model).nll
    for windows, labels in [(arrays, arrays), (as_table(arrays), gold), (without(arrays, "word_ids"), gold)]:
        assert crf_score(windows, labels, windows=True, transitions=model).nll == pytest.approx(nll, rel=1e-5)


@pytest.mark.parametrize("gold", ["gold.jsonl", "windows.npz", "words.jsonl"])
def test_listings_count_characters(cli, corpus, gold):
    arrays, texts = corpus
    rows = (
        {"text": text, "gold": [TAGS[one[3]] for one in own]} for text, own in zip(texts, stitch(arrays), strict=True)
    )
    Path("words.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    assert cli(f"chunk-eval {gold} windows.npz --windows {NAMED} --errors e.csv --report page.html").status == 0
    with open("e.csv", encoding="utf-8-sig") as file:
        listed = [(int(row["sequence"]), int(row["start"]), int(row["end"]), row) for row in csv.DictReader(file)]
    pairs = enumerate(zip(labelled(arrays), predicted(arrays), strict=True))
    missed = {(at, *span[:2]) for at, (own, pred) in pairs for span in set(own) - set(pred)}
    assert {one[:3] for one in listed if one[3]["kind"] != "spurious"} == missed
    if gold != "windows.npz":
        assert all(row["text"] == texts[at][start:end] for at, start, end, row in listed)


def test_a_baseline_may_have_another_tokenizer(cli, corpus):
    arrays, _ = corpus
    np.savez("pieces.npz", **(pieces := without(arrays, "word_ids", "label_ids")))
    result = cli(f"chunk-eval gold.jsonl windows.npz --baseline pieces.npz --windows {NAMED} --json").json
    _, gold, pred, correct = expected(labelled(arrays), predicted(pieces))
    assert result["baseline"]["f1"] == pytest.approx(2 * correct / (gold + pred))
    assert counts(result) == expected(labelled(arrays), predicted(arrays))


def test_a_table_keeps_its_other_columns_and_can_be_scored_again(cli, corpus):
    arrays, texts = corpus
    table = as_table(arrays).append_column("id", [[f"d{at}" for at in arrays[SAMPLE]]])
    table = table.append_column("text", [[texts[at] for at in arrays[SAMPLE]]])
    pq.write_table(table.take(np.argsort(-arrays[SAMPLE], kind="stable")), "table.parquet")
    line = f"crf-decode table.parquet --windows --transitions none {NAMED} -o pred.parquet --chunks chunks.parquet"
    assert cli(line).status == 0
    written = pq.read_table("pred.parquet").to_pydict()
    assert written["label_ids"] == [[token[3] for token in tokens] for tokens in stitch(arrays)][::-1]
    for row in pq.read_table("chunks.parquet").to_pylist():
        assert row["text"] == written["text"][row["sequence"]][row["start"] : row["end"]]
    for pred in ("table.parquet", "pred.parquet"):
        result = cli(f"chunk-eval gold.jsonl {pred} --windows {NAMED} --id id --join --json").json
        assert counts(result) == expected(labelled(arrays), predicted(arrays))


@pytest.mark.parametrize("command", ["chunk-eval", "crf-score --transitions none", "crf-fit", "validate"])
def test_windows_that_are_not_joined_are_a_doubt(cli, corpus, command):
    arrays, _ = corpus
    pq.write_table(as_table(arrays), "table.parquet")
    for source in ("windows.npz", "table.parquet"):
        error = cli(f"{command} {source} {NAMED}").error
        assert "--windows" in error and "--accept repeats" in error
        assert cli(f"{command} {source} {NAMED} --accept repeats --json").json["sequences"] == len(arrays[SAMPLE])


@pytest.mark.parametrize(("keys", "status"), [([0, 1, 1, 2], 2), ([0, 1, 0, 1], 0)])
def test_windows_show_across_the_edge_of_a_shard(cli, keys, status):
    Path("shards").mkdir()
    for start, stop in pairwise([0, 2, 4]):
        columns = {"gold": [["B-A"]] * 2, "pred": [["B-A"]] * 2, SAMPLE: keys[start:stop]}
        pq.write_table(pa.table(columns), f"shards/{start}.parquet")
    assert cli("chunk-eval shards").status == status


@pytest.mark.parametrize(
    ("offsets", "message"),
    [
        ([[(0, 3), (0, 2)], [(0, 2), (0, 4)]], "one string"),
        ([[(0, 3), (4, 9)], [(0, 5), (6, 8)]], "not of one document"),
        ([[(0, 3), (4, 9), (10, 12)], [(10, 12)]], "fewer positions"),
        ([[0, 3], [4, 9]], "a start and an end"),
    ],
)
def test_offsets_that_cannot_be_a_document_s_are_refused(offsets, message):
    with pytest.raises(ValueError, match=message):
        arrays = {"logits": np.zeros((2, 2, 3)), "offset_mapping": offsets, SAMPLE: [0, 0]}
        crf_decode(arrays, windows=True, transitions=None)


def test_windows_need_their_offsets(cli, corpus):
    np.savez("bare.npz", **without(corpus[0], "offset_mapping"))
    assert "return_offsets_mapping" in cli(f"chunk-eval bare.npz --windows {NAMED}").error


@pytest.mark.parametrize("name", ["logits", "emissions"])
def test_a_prediction_with_only_emissions_is_their_argmax(cli, name):
    logits, gold = np.eye(4)[[[1, 2, 0, 3]]], [[1, 2, 0, 1]]
    np.savez("one.npz", **{name: logits, "labels": gold})
    pq.write_table(pa.table({name: logits.tolist(), "labels": gold, "spans": [[[0, 1, 1]]]}), "one.parquet")
    for line in ("one.npz", "one.parquet", "one.npz one.parquet"):
        assert counts(cli(f"chunk-eval {line} {NAMED} --json").json) == [1, 2, 2, 1]


def test_a_crf_takes_spans_as_the_tags_that_they_spell(cli):
    logits = np.random.default_rng(0).normal(size=(1, 4, 4))
    np.savez("one.npz", logits=logits, offset_mapping=[[(0, 3), (3, 7), (7, 11), (11, 14)]])

    def run(command, spans, more="--scheme IOB2"):
        Path("gold.jsonl").write_text(json.dumps({"text": "Ann Lee met Bo", "spans": spans}))
        return cli(f"{command} one.npz gold.jsonl --windows {NAMED} {more} --json")

    score, right = "crf-score --transitions none", [[12, 14, "B"], [0, 7, "A"]]
    nll = np.log(np.exp(logits).sum(axis=2)).sum() - logits[0, range(4), [1, 2, 0, 3]].sum()
    assert run(score, right).json["nll"] == pytest.approx(nll)
    assert run("crf-fit", right).json["nll_before"] == pytest.approx(nll)
    assert "--scheme" in run(score, right, "").error
    assert "--accept offsets" in run(score, [[0, 6, "A"]]).error
    assert run(score, [[0, 6, "A"], right[0]], "--scheme IOB2 --accept offsets").json["nll"] == pytest.approx(nll)
    assert "no tokens of its own" in run(score, [*right, [4, 7, "B"]]).error


def test_a_corpus_to_compare_with_needs_no_windows(cli, corpus):
    result = cli(f"chunk-eval gold.jsonl windows.npz --windows {NAMED} --train gold.jsonl --by-length --json").json
    assert counts(result) == expected(labelled(corpus[0]), predicted(corpus[0]))


def test_matching_tokens_counts_words_and_not_their_characters(cli, corpus):
    types = [(TAGS[token[3]][2:], TAGS[token[2].argmax()][2:]) for tokens in stitch(corpus[0]) for token in tokens]
    right = [sum(bool(gold) for gold, _ in types), sum(bool(pred) for _, pred in types)]
    right.append(sum(gold == pred != "" for gold, pred in types))
    assert counts(cli(f"chunk-eval windows.npz --windows {NAMED} --match token --json").json)[1:] == right
