"""--links and --match link, against plain loops over sets of ids."""

import csv
import json
import math
import re
from collections import Counter
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

import seqeval_cli

pytestmark = pytest.mark.filterwarnings("ignore")
TEXT = "aabab"
LINKS = ["Q1", "Q2", "kb:Q1", "Q1|Q2", "Q2; Q1", "Q1,Q1", "Q2|Q3", "Q1|-1", "NIL", "-1", "kb:-1", "", None]
ANY_INPUT = {"accept": ["links", "offsets", "types"], "link_prefix": "kb:"}


def span(start, end, label, link):
    return {"start": start, "end": end, "label": label, "kb_id": link}


spans = st.builds(
    lambda start, length, label, link: span(start, start + length, label, link),
    *(st.integers(0, 2), st.integers(1, 2), st.sampled_from("AB"), st.sampled_from(LINKS)),
)
corpora = st.lists(st.tuples(st.lists(spans, max_size=5), st.lists(spans, max_size=5)), min_size=1, max_size=3)


def chunks(spans):
    def ids(link):
        return frozenset(one.strip().removeprefix("kb:") for one in re.split("[|;,]", link or "")) - {"NIL", "-1", ""}

    return {(one["start"], one["end"], one["label"], ids(one["kb_id"])) for one in spans}


COUNTED = {
    "exact": Counter,
    "untyped": lambda own: Counter((start, end, ids) for start, end, _, ids in own),
    "text": lambda own: Counter((TEXT[start:end], *rest) for start, end, *rest in own),
    "distinct": lambda own: Counter({(TEXT[start:end], *rest) for start, end, *rest in own}),
    "link": lambda own: Counter({(label, one) for _, _, label, ids in own for one in ids}),
}


def evaluate(corpus, **options):
    return seqeval_cli.chunk_eval(*zip(*corpus, strict=True), text=[TEXT] * len(corpus), **ANY_INPUT, **options)


@pytest.mark.parametrize(
    "match", [match if match == "exact" else pytest.param(match, marks=pytest.mark.slow) for match in COUNTED]
)
@given(corpora)
def test_a_chunk_is_right_only_with_its_set_of_ids(match, corpus):
    sides = [[COUNTED[match](chunks(side)) for side in row] for row in corpus]
    counts = [(gold.total(), pred.total(), (gold & pred).total()) for gold, pred in sides]
    result = evaluate(corpus, links=True, match=match, whole=True, by=range(len(corpus)))
    assert [(one.gold, one.pred, one.correct) for one in result.groups.values()] == counts
    assert result.whole.correct == sum(gold == pred for gold, pred in sides)


@pytest.mark.slow
@given(corpora)
def test_overlaps_are_paired_only_within_a_link(corpus):
    def most(gold, pred):
        if not gold:
            return 0
        (start, end, *kind), *rest = gold
        partners = [one for one in pred if list(one[2:]) == kind and one[0] < end and start < one[1]]
        return max([most(rest, pred), *(1 + most(rest, pred - {one}) for one in partners)])

    expected = sum(most(list(chunks(gold)), chunks(pred)) for gold, pred in corpus)
    assert evaluate(corpus, links=True, match="overlap").correct == expected


@pytest.mark.slow
@given(corpora)
def test_a_mistake_is_of_the_link_where_all_else_is_right(corpus):
    expected = 0
    for gold, pred in ([chunks(side) for side in row] for row in corpus):
        expected += sum(one[:3] in {other[:3] for other in pred - gold} for one in gold - pred)
    assert evaluate(corpus, links=True, errors=True).errors["link"] == expected


def save(name, *rows):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text("".join(json.dumps({"gold": gold, "pred": pred}) + "\n" for gold, pred in rows))


def test_the_listing_has_both_links_and_only_when_they_are_compared(cli):
    save("a.jsonl", ([span(0, 1, "A", "Q1"), span(2, 3, "A", "Q2")], [span(0, 1, "A", "Q1"), span(2, 3, "A", "Q3")]))
    assert "wrong link" in cli("chunk-eval a.jsonl --links --errors e.csv").stdout
    (row,) = csv.DictReader(Path("e.csv").read_text().splitlines())
    assert (row["kind"], row["link"], row["opposite_link"]) == ("link", "Q2", "Q3")
    plain = cli("chunk-eval a.jsonl --errors e.csv --json").json
    assert plain["f1"] == 1 and "link" not in plain["errors"] and "link" not in Path("e.csv").read_text()


def test_ids_in_two_namespaces_are_a_doubt_whose_cure_is_the_prefix(cli):
    save("a.jsonl", ([span(0, 1, "A", "D1")], [span(0, 1, "A", "MESH:D1")]))
    assert "--link-prefix MESH:" in cli("chunk-eval a.jsonl --links").error
    assert cli("chunk-eval a.jsonl --links --accept links --json").json["f1"] == 0
    cured = cli("chunk-eval a.jsonl --links --link-prefix MESH: --json").json
    assert cured["f1"] == 1 and "|links:yes|link-prefix:MESH:|" in cured["signature"]


@pytest.mark.parametrize(("later", "status"), [("Q1", 0), ("Q4", 2)])
def test_the_doubt_is_of_the_whole_input_also_when_it_is_resumed(cli, later, status):
    save("shards/0.jsonl", ([span(0, 1, "A", "Q1")], [span(0, 1, "A", "Q2")]))
    save("shards/1.jsonl", ([span(0, 1, "A", "Q3")], [span(0, 1, "A", later)]))
    assert [cli("chunk-eval shards/ --links -o out/ --resume").status for _ in range(2)] == [status] * 2


def test_nan_is_no_link_as_pandas_means_it(cli):
    gold, pred = [span(0, 1, "A", None), span(2, 3, "A", 5)], [span(0, 1, "A", math.nan), span(2, 3, "A", 5)]
    assert seqeval_cli.chunk_eval([gold], [pred], links=True).correct == 2
    pq.write_table(pa.table({"gold": [gold], "pred": [pred]}), "t.parquet")
    assert cli("chunk-eval t.parquet --links --json").json["correct"] == 2


def test_a_side_with_chunks_needs_a_key_for_links(cli):
    save("none.jsonl", ([span(0, 1, "A", "Q1")], []))
    save("null.jsonl", ([span(0, 1, "A", "Q1")], [span(0, 1, "A", None)]))
    assert [cli(f"chunk-eval {name}.jsonl --links --json").json["f1"] for name in ("none", "null")] == [0, 0]
    save("bare.jsonl", ([span(0, 1, "A", "Q1")], [[0, 1, "A"]]))
    assert "(pred): has no links" in cli("chunk-eval bare.jsonl --links --accept links").error
    save("tags.jsonl", (["B-A"], ["B-A"]))
    assert "(gold): has no links, which --match link needs" in cli("chunk-eval tags.jsonl --match link").error
