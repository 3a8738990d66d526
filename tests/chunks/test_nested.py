import random

import numpy as np
import pytest
from chunk_oracles import best_credit
from span_oracles import random_corpus

from seqeval_cli.chunks import matching
from seqeval_cli.chunks.counts import Matched
from seqeval_cli.chunks.rules import Side
from seqeval_cli.errors import InputError
from seqeval_cli.sequences import Spans


def side(rows, room=10):
    """Each sequence has `room` positions."""
    spans = [
        (at * room + start, at * room + end, "AB".index(name))
        for at, row in enumerate(rows)
        for start, end, name in row
    ]
    starts, ends, types = np.array(sorted(spans), np.int64).reshape(-1, 3).T
    chunks = Spans.of(("A", "B"), start=starts, end=ends, type=types)
    return Side(np.arange(len(rows) + 1) * room, chunks, frozenset(), np.zeros(0, np.int64))


@pytest.mark.parametrize("match", ["exact", "untyped", "overlap", "partial"])
@pytest.mark.parametrize("most_pairs", [40, matching.MAX_PAIRS])
def test_credit_is_that_of_the_best_of_all_matchings(match, most_pairs, monkeypatch):
    monkeypatch.setattr(matching, "MAX_PAIRS", most_pairs)
    rows = random_corpus(300, seed=1, most=5)
    gold, pred = ([row[name] for row in rows] for name in ("gold", "pred"))
    halves, sizes = Matched.of(side(gold), side(pred), match).fractions()
    assert (halves / 2).tolist() == [best_credit(*pair, match) for pair in zip(gold, pred, strict=True)]
    assert sizes.tolist() == [len(row["gold"]) + len(row["pred"]) for row in rows]


def test_an_equal_pair_gives_way_to_two_overlaps():
    gold, pred = [(0, 1, "A"), (0, 4, "A")], [(0, 4, "A"), (3, 4, "A")]
    assert Matched.of(side([gold]), side([pred]), "overlap").counts().halves == {"A": 4}


def test_offsets_too_large_for_one_key_still_match():
    gold, pred = [(0, 2**40, "A"), (5, 6, "B")], [(0, 2**40, "A"), (5, 6, "A")]
    assert Matched.of(side([gold] * 3, 2**41), side([pred] * 3, 2**41), "exact").counts().halves == {"A": 6}


def by_earliest_end(gold, pred):
    """Of the spans left, the one that ends first takes the first to end of those opposite that overlap it."""
    left, count = sorted([(end, start, 0) for start, end, _ in gold] + [(end, start, 1) for start, end, _ in pred]), 0
    while left:
        end, _, own = left.pop(0)
        if other := next((one for one in left if one[2] != own and one[1] < end), None):
            left.remove(other)
            count += 1
    return count


@pytest.mark.parametrize("longest", [3, 12, 60])
def test_a_large_cluster_is_matched_as_a_greedy_loop_matches_it(longest):
    chance = random.Random(longest)
    gold, pred = (
        {(at, at + chance.randint(1, longest), "A") for at in chance.choices(range(2_000), k=900)} for _ in "gp"
    )
    found = Matched.of(side([gold], 3_000), side([pred], 3_000), "overlap").counts().halves
    assert found == {"A": 2 * by_earliest_end(gold, pred)}


def test_a_cluster_past_the_limit_is_refused_before_its_pairs_are_made():
    rows = [[(0, 1, "A")], [(at, 50_000, "A") for at in range(30_000)]]
    with pytest.raises(InputError, match=r"900,000,000 pairs.*limit is 1,000,000") as caught:
        Matched.of(side(rows, 50_000), side(rows, 50_000), "overlap", "baseline")
    assert (caught.value.role, caught.value.sequence) == ("baseline", 1)
