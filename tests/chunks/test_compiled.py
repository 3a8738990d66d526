from dataclasses import replace

import numpy as np
import pytest
from chunk_oracles import PREFIXES, as_sequences, names_of, random_tags

from seqeval_cli.chunks.counts import Matched, count_compiled, counter
from seqeval_cli.chunks.rules import Rules
from seqeval_cli.chunks.schemes import paddle_names


@pytest.fixture(autouse=True)
def compiled(unavailable):
    if counter() is None:
        unavailable("the chunk counter is not compiled")


def assert_same_as_array_code(gold, pred, rules, by_sequence=True):
    found = count_compiled(gold, pred, rules, by_sequence)
    expected = Matched.of(rules.read(gold, "gold"), rules.read(pred, "pred"), "exact").counted(by_sequence)
    assert (found.counts, found.seen) == (expected.counts, expected.seen)
    assert np.array_equal(found.fractions, expected.fractions)


@pytest.mark.parametrize("scheme", [*PREFIXES, "plain", "token"])
@pytest.mark.parametrize(("sequences", "longest"), [(1, 0), (3_000, 1), (1_500, 12), (4, 6_000)])
def test_it_counts_as_the_array_code_does(scheme, sequences, longest):
    names = names_of(scheme) if scheme in PREFIXES else ("A", "O", "B", "o")
    sides = random_tags(names, sequences, seed=7, longest=longest, noise=0.2)
    gold, pred = (as_sequences(rows, names) for rows in sides)
    assert_same_as_array_code(gold, pred, Rules.of(scheme))
    assert_same_as_array_code(gold, pred, Rules.of(scheme, exclude=["A"]), by_sequence=False)


@pytest.mark.parametrize("length", [63, 64, 65, 2_047, 2_048, 2_049, 4_096])
def test_a_chunk_or_a_sequence_may_end_at_a_blocks_edge(length):
    names = paddle_names("IOB", 4_999)
    run = ["I-4998"] * length
    gold, pred = as_sequences([run, [], [*run, "I-4998"]], names), as_sequences([run, [], [*run, "O"]], names)
    assert_same_as_array_code(gold, pred, Rules())
    assert count_compiled(gold, pred, Rules(), False).counts.halves == {"4998": 2}


def test_a_tag_that_cannot_be_read_is_left_to_the_array_code_only_if_it_is_used():
    clean, stray = (as_sequences([["B-A", tag]], ("<pad>", "O", "B-A")) for tag in ("O", "<pad>"))
    assert_same_as_array_code(clean, clean, Rules())
    assert count_compiled(clean, stray, Rules(), False) is count_compiled(stray, clean, Rules(), False) is None


@pytest.mark.parametrize(
    "damage",
    [
        *({"offsets": np.array(offsets)} for offsets in ([0, 9], [0, 2], [1, 3], [-1, 3], [0, 2**62, 3], [0, 2, 1, 3])),
        *({"values": np.array(ids, np.int16)} for ids in ([0, -1, 0], [0, 5, 0], [0, 32_767, 0], [0, 0])),
    ],
)
def test_hostile_ids_and_offsets_are_refused(damage):
    tags = as_sequences([["B-A", "I-A", "O"]], names_of("IOB2"))
    with pytest.raises(ValueError, match=r"do not fit|out of range"):
        count_compiled(replace(tags, **damage), tags, Rules(), True)
