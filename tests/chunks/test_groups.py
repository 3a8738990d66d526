import json
import random

import numpy as np
import pytest

from seqeval_cli.chunks.counts import Counts, figures, in_order
from seqeval_cli.chunks.groups import _SIZES, GroupCounts, Groups


def random_groups(seed, most):
    chance = random.Random(seed)

    def counts():
        gold, pred = (
            {name: chance.randint(1, most) for name in chance.sample("ABCDEFG", chance.randrange(8))} for _ in "gp"
        )
        halves = {name: n for name in gold.keys() & pred if (n := chance.randint(0, 2 * min(gold[name], pred[name])))}
        return Counts(1, 9, chance.randrange(10), gold, pred, halves, chance.randrange(3), chance.randrange(3))

    return {f"g{number}é😀": counts() for number in chance.sample(range(60), 40)}


def as_columns(groups):
    types = list("ABCDEFG")
    cells = [
        [group, types.index(name), *(side.get(name, 0) for side in (one.gold, one.pred, one.halves))]
        for group, one in enumerate(groups.values())
        for name in one.gold | one.pred
    ]
    sizes = [[getattr(one, size) for one in groups.values()] for size in _SIZES]
    return GroupCounts(list(groups), types, np.array(sizes), np.array(sorted(cells)).T)


@pytest.mark.parametrize("most", [5, 10**6])
@pytest.mark.parametrize("listed", [(), ("A", "unseen")])
def test_columns_add_and_give_each_group_the_very_figures_that_it_has_alone(most, listed, monkeypatch):
    monkeypatch.setattr("seqeval_cli.chunks.groups._BLOCK", 7)
    one, other = random_groups(0, most), random_groups(1, most)
    table = as_columns(one) + as_columns(other)
    groups = Groups(table, None, listed, strict=True)
    sums = {name: one.get(name, Counts()) + other.get(name, Counts()) for name in in_order(one | other)}
    expected = {name: figures(counts, listed, strict=True).to_dict() for name, counts in sums.items()}
    assert repr(groups.to_dict()) == repr({name: group.to_dict() for name, group in groups.items()}) == repr(expected)
    assert "".join(groups.json_parts()) == json.dumps(expected)
