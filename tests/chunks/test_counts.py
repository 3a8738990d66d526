from collections import Counter
from itertools import product

import numpy as np
import pytest
from chunk_oracles import (
    PREFIXES,
    as_sequences,
    best_credit,
    confusion_cells,
    list_mistakes,
    names_of,
    random_tags,
    read_chunks,
    strict_chunks,
)

from seqeval_cli.chunks.counts import Counts, Matched, figures, in_order
from seqeval_cli.chunks.groups import GroupCounts
from seqeval_cli.chunks.mistakes import KINDS, Mistakes
from seqeval_cli.chunks.rules import Rules
from seqeval_cli.chunks.schemes import paddle_names

MATCHES = ("exact", "untyped", "overlap", "partial")
NAMES = names_of("IOB2", "ABC")


def matched(gold, pred, names=NAMES, xp=np, **settings):
    rules = Rules.of(**settings)
    sides = (rules.read(as_sequences(rows, names, xp), "gold") for rows in (gold, pred))
    return Matched.of(*sides, rules.match)


@pytest.mark.parametrize("match", MATCHES)
def test_credit_is_that_of_the_best_of_all_matchings(match, device):
    gold, pred = random_tags(names_of("IOB2") + ("I-A",) * 4, 600, seed=1, longest=14, noise=0.5)
    halves, sizes = matched(gold, pred, xp=device.arrays, match=match).fractions()
    chunks = [(read_chunks(one), read_chunks(other)) for one, other in zip(gold, pred, strict=True)]
    assert (halves / 2).tolist() == [best_credit(*pair, match) for pair in chunks]
    assert sizes.tolist() == [len(one) + len(other) for one, other in chunks]


def test_overlap_is_best_on_every_pair_of_short_segmentations(device):
    cuts = [["B-A", *rest] for rest in product(["B-A", "I-A"], repeat=6)]
    gold, pred = zip(*product(cuts, cuts), strict=True)
    halves, _ = matched(gold, pred, xp=device.arrays, match="overlap").fractions()
    expected = [best_credit(read_chunks(a), read_chunks(b), "overlap") for a, b in zip(gold, pred, strict=True)]
    assert (halves / 2).tolist() == expected


def test_a_long_chain_of_overlaps_is_matched_whole(device):
    gold, pred = ["B-A", "I-A"] * 20_000 + ["O"], ["O"] + ["B-A", "I-A"] * 20_000
    assert matched([gold], [pred], xp=device.arrays, match="overlap").counts().halves == {"A": 40_000}


@pytest.mark.parametrize("scheme", PREFIXES)
@pytest.mark.parametrize("strict", [False, True])
def test_counts_by_type_are_a_plain_loops(scheme, strict, device):
    names = names_of(scheme, "ABC")
    gold, pred = random_tags(names, 200, seed=2)
    counts = matched(gold, pred, names, device.arrays, scheme=scheme, strict=strict, exclude=["B"]).counts()

    def chunks(rows, strict):
        found = (strict_chunks(row, scheme) if strict else read_chunks(row) for row in rows)
        return {(number, *chunk) for number, row in enumerate(found) for chunk in row if chunk[2] != "B"}

    in_gold, in_pred = chunks(gold, strict), chunks(pred, strict)
    assert counts == Counts(
        sequences=200,
        tokens=sum(map(len, gold)),
        right_tags=sum(a == b for rows in zip(gold, pred, strict=True) for a, b in zip(*rows, strict=True)),
        gold=Counter(chunk[-1] for chunk in in_gold),
        pred=Counter(chunk[-1] for chunk in in_pred),
        halves=Counter(chunk[-1] for chunk in [*in_gold & in_pred] * 2),
        dropped_gold=len(chunks(gold, False) - in_gold),
        dropped_pred=len(chunks(pred, False) - in_pred),
    )


@pytest.mark.parametrize("match", MATCHES)
@pytest.mark.parametrize("names", [NAMES, paddle_names("IOB", 4_999)], ids=["few", "many"])
def test_a_group_counts_as_its_sequences_would_alone(match, names, device):
    gold, pred = random_tags(names[-7:], 120, seed=3)
    group_of, groups = np.arange(120) % 4, ["a", "b", "c", "d"]
    settings = {"match": match, "strict": True, "scheme": "IOB2"}
    whole = matched(gold, pred, names, device.arrays, **settings)
    table = GroupCounts.of(whole, group_of, groups)
    found = {name: table.counts(at) for at, name in enumerate(groups)}
    assert found == {
        name: matched(gold[at::4], pred[at::4], names[-7:], **settings).counts() for at, name in enumerate("abcd")
    }
    assert sum(found.values(), Counts()) == whole.counts()


@pytest.mark.parametrize("match", MATCHES)
@pytest.mark.parametrize(
    ("gold", "pred"), [([[]], [[]]), ([["O"]], [["O"]]), ([["B-A"]], [["O"]]), ([["O"]], [["B-A"]])]
)
def test_a_side_without_chunks_scores_zero(gold, pred, match, device):
    batch = matched(gold, pred, xp=device.arrays, match=match, strict=True, scheme="IOB2")
    result = figures(batch.counts())
    assert [result.precision, result.recall, result.f1, result.macro.f1, result.weighted.f1] == [0] * 5
    assert GroupCounts.of(batch, np.zeros(1, int), ["all"]).counts(0) == batch.counts()
    assert len(Mistakes.of(batch.gold, batch.pred).kinds) == result.gold + result.pred == batch.fractions()[1].sum()


@pytest.mark.parametrize(
    ("scheme", "strict"), [*product(["IOB2", "IOE2", "IOBES"], [False, True]), ("BILOU", True), ("IOB1", False)]
)
def test_scores_are_seqevals(scheme, strict):
    from seqeval import scheme as schemes
    from seqeval.metrics import classification_report

    names = names_of(scheme, ("PER", "WORK-OF-ART", "X"))
    gold, pred = random_tags(names, 300, seed=4)
    mode = {"mode": "strict", "scheme": getattr(schemes, scheme)} if strict else {}
    report = classification_report(gold, pred, output_dict=True, **mode)
    result = figures(matched(gold, pred, names, scheme=scheme, strict=strict).counts())
    ours = {**result.types, "micro avg": result, "macro avg": result.macro, "weighted avg": result.weighted}
    assert ours.keys() == report.keys()
    for name, row in report.items():
        expected = [row["precision"], row["recall"], row["f1-score"]]
        assert [ours[name].precision, ours[name].recall, ours[name].f1] == pytest.approx(expected, abs=1e-12)


def test_an_average_that_is_exactly_a_round_number_equals_it():
    tenths = dict.fromkeys("ABC", 10)
    result = figures(Counts(gold=tenths, pred=tenths, halves=dict.fromkeys("ABC", 14)))
    assert result.f1 == result.macro.f1 == result.weighted.f1 == 0.7  # (0.7 + 0.7 + 0.7) / 3 is less


def test_types_are_listed_with_numbers_in_order():
    assert in_order(["10", "b", "2", "A", "2", "C"]) == ["2", "10", "A", "b", "C"]


def test_mistakes_and_confusion_are_a_plain_loops(device):
    gold, pred = random_tags(NAMES + ("O", "I-A") * 3, 400, seed=5)
    batch = matched(gold, pred, xp=device.arrays)
    mistakes, offsets = Mistakes.of(batch.gold, batch.pred), batch.gold.offsets

    def chunk(chunks, at, origin):
        return chunks.starts[at] - origin, chunks.ends[at] - origin, chunks.names[chunks.types[at]]

    found = [[] for _ in gold]
    for at, sequence in enumerate(mistakes.chunks.with_sequences(offsets).sequences):
        origin, other = offsets[sequence], mistakes.opposite[at]
        opposite = chunk(mistakes.pred, other, origin) if other >= 0 else None
        found[sequence].append((chunk(mistakes.chunks, at, origin), KINDS[mistakes.kinds[at]], opposite))
    pairs = [(read_chunks(one), read_chunks(other)) for one, other in zip(gold, pred, strict=True)]
    assert found == [list_mistakes(*pair) for pair in pairs]
    counts = mistakes.counts()
    assert counts.kinds == Counter(kind for row in found for _, kind, _ in row)
    assert counts.kinds.keys() == set(KINDS) - {"link"}
    cells = {(row, column): count for row, columns in counts.confusion.items() for column, count in columns.items()}
    assert cells == sum((confusion_cells(*pair) for pair in pairs), Counter())


def test_a_type_named_o_is_not_confused_with_no_chunk():
    batch = matched([["B-O", "B-O"]], [["B-O", "O"]], ("O", "B-O"))
    assert Mistakes.of(batch.gold, batch.pred).counts().confusion == {"O (type)": {"O (type)": 1, "O": 1}}
