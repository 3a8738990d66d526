"""A short cut gives what the general way gives, to the last bit, and leaves it every error and warning."""

import random
import warnings
from collections import Counter

import numpy as np
import pytest

from seqeval_cli import api, chunk_eval, crf_decode, crf_score
from seqeval_cli.commands.request import Request
from seqeval_cli.records import plain


def outcome(function, *arguments, **keywords):
    with warnings.catch_warnings(record=True, action="always") as heard:
        try:
            result = function(*arguments, **keywords)
        except ValueError as error:
            return str(error)
    fields = {name: value for name, value in vars(result).items() if not name.startswith("_")}
    arrays = fields | fields.get("columns", {})
    kinds = {name: (type(value), getattr(value, "dtype", None)) for name, value in arrays.items()}
    return repr(plain(fields)), kinds, [str(one.message) for one in heard]


@pytest.fixture
def took_the_short_cut(monkeypatch):
    """Makes a call both ways, and demands one outcome."""
    runs, run = [], Request.run
    monkeypatch.setattr(Request, "run", lambda request: runs.append(1) or run(request))

    def call(function, *arguments, **keywords):
        runs.clear()
        found = outcome(function, *arguments, **keywords)
        short = not runs and not isinstance(found, str)
        with monkeypatch.context() as patch:
            patch.setattr(api, "may_run", lambda device, threads: False)
            assert found == outcome(function, *arguments, **keywords), (arguments, keywords)
        return short

    return call


def test_calls_of_chunk_eval(took_the_short_cut):
    rng, usual = random.Random(0), ["O", "O", "B-X", "I-X", "B-Y", "I-Y", "B-10", "B-9"]
    odd = ["B-x", "S-X", "B_X", "b-X", "B-X|B-Y", "B-X ", "B-X/0.9", "-100", "X", "", None, 1]
    for names in [usual] * 15 + [[*usual, one] for one in odd] * 2:
        gold = [["B-X", "O", names[-1]], *(rng.choices(names, k=rng.randrange(6)) for _ in range(rng.randrange(3)))]
        pred = [[tag if rng.random() < 0.7 else rng.choice(names) for tag in row] for row in gold]
        keywords = rng.choice([{}, {}, {"scheme": "iob"}, {"scheme": "plain"}, {"scheme": "IOB2", "strict": True}])
        short = took_the_short_cut(chunk_eval, gold, pred, **keywords)
        if names is usual:  # under plain, their prefixes are a doubt
            assert short == (keywords != {"scheme": "plain"})
    assert not took_the_short_cut(chunk_eval, [["B-X"]], [["B-x"]])  # a doubt, either way
    for gold, pred in [([], []), ([[]], [[]]), ([["O"], []], [[], ["O"]]), ([["I-X"]], [["O"]])]:
        assert not took_the_short_cut(chunk_eval, gold, pred, scheme="IOB2", strict=True)


def forms(emissions, gold, lengths):
    keep = np.arange(gold.shape[1]) < lengths[:, None]
    yield emissions, gold, {"mask": keep}
    yield emissions, gold, {"mask": keep.astype(np.uint8)}
    yield emissions, gold, {"lengths": lengths.tolist()}
    yield emissions, gold, {"no_padding": True}
    yield emissions[:1], gold[:1], {}
    yield emissions.swapaxes(0, 1), gold.T, {"mask": keep.T, "steps_first": True}
    yield emissions[keep], gold[keep], {"lengths": lengths}
    yield emissions[keep], gold[keep], {"lod": np.r_[0, lengths.cumsum()]}
    yield *([row[:length] for row, length in zip(side, lengths, strict=True)] for side in (emissions, gold)), {}


def random_model(rng):
    matrix = rng.normal(size=(5, 3))
    models = [{"transitions": None}, {"transitions": matrix}, {"transitions": matrix[2:], "start": matrix[0]}]
    return models[rng.integers(3)] | [{}, {"tags": ["O", "B-X", "I-X"]}, {"threads": 1}][rng.integers(3)]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_plain_crf_calls(took_the_short_cut, dtype):
    rng = np.random.default_rng(0)
    batch = rng.normal(size=(4, 5, 3)).astype(dtype), rng.integers(0, 3, (4, 5)), np.array([3, 5, 0, 1])
    for emissions, gold, cut in forms(*batch):
        assert took_the_short_cut(crf_score, emissions, gold, **cut, **random_model(rng))
        assert took_the_short_cut(crf_decode, emissions, **cut, **random_model(rng))
    batch[1][0, 2:] = -100
    assert took_the_short_cut(crf_score, *batch[:2], transitions=None)


def test_odd_crf_calls(took_the_short_cut):
    rng, taken = np.random.default_rng(0), Counter()
    for _ in range(25):
        count, steps = rng.integers(1, 4, 2)
        emissions = rng.choice([0.5, 1, 2, -np.inf, np.nan], (count, steps, 3), p=[0.3, 0.3, 0.3, 0.09, 0.01])
        emissions = emissions.astype(rng.choice(["f2", "f4", ">f4", "f8"]))
        gold = rng.choice([0, 1, 2, 3, -100], (count, steps), p=[0.3, 0.3, 0.28, 0.02, 0.1])
        cases = list(forms(emissions, gold, rng.integers(0, steps + 1, count)))
        cuts = [
            {},
            {"steps_first": True},
            {"mask": rng.integers(-1, 3, gold.shape)},
            {"lengths": rng.integers(-1, steps + 2, count)},
        ]
        cases += [(emissions, gold, cut) for cut in cuts] + [(emissions[0], gold[0], {"lod": [0, 2]})]
        for scores, ids, cut in (cases[index] for index in rng.choice(len(cases), 3)):
            taken["score", took_the_short_cut(crf_score, scores, ids, **cut, **random_model(rng))] += 1
            taken["decode", took_the_short_cut(crf_decode, scores, **cut, **random_model(rng))] += 1
    # A call that takes no short cut is compared with itself, so each function must have gone both ways.
    assert len(taken) == 4 and min(taken.values()) >= 10, taken


def test_weights_that_change_in_place_are_read_again():
    emissions, matrix = np.zeros((1, 2, 2)), np.array([[0.0, 1.0], [0.0, 0.0]])
    assert crf_decode(emissions, transitions=matrix).pred == [[0, 1]]
    matrix[1, 0] = 2
    assert crf_decode(emissions, transitions=matrix).pred == [[1, 0]]


def test_probabilities_in_place_of_logits_are_a_doubt_either_way(took_the_short_cut):
    chances = np.random.default_rng(0).dirichlet(np.ones(4), (1, 9))
    with pytest.raises(ValueError, match=r"look like probabilities.*accept='probabilities'"):
        crf_decode(chances, transitions=None)
    assert crf_decode(chances, transitions=None, accept="probabilities").pred == chances.argmax(-1).tolist()
    for scores in (np.log(chances), np.eye(4)[chances.argmax(-1)], chances / 2):
        assert took_the_short_cut(crf_decode, scores, transitions=None)
