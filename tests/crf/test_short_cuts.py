"""The CPU's short cuts change no bit: a sequence in each lane for few tags, and passing over the beaten among many."""

import numpy as np
import pytest
from crf_cases import KINDS, draw_case, pieces

from seqeval_cli.chunks.schemes import tag_table
from seqeval_cli.crf.decode import decode
from seqeval_cli.crf.model import build_model
from seqeval_cli.crf.score import score
from seqeval_cli.devices import Device
from seqeval_cli.errors import InputError
from seqeval_cli.sequences import Sequences

# Full groups, one that the longest sequence would leave idle, and a last one with lanes to spare.
LENGTHS = [40, *[11, 10, 9, 10] * 7, 0, 9, 9, 9]
# Every mix of blocks, and each side of each limit on K.
CASES = [*((kind, 9) for kind in KINDS), *(("ties", tags) for tags in (2, 3, 6, 7, 14, 16, 17, 24, 25, 32, 33, 48, 49))]


def paths_on(device, model, emissions, **options):
    try:
        decoded = decode(model, emissions, device, **options)
    except InputError as error:
        return str(error)
    return decoded.paths.values.tolist()


@pytest.mark.parametrize(("kind", "tag_count"), CASES)
def test_sequences_in_company_get_what_they_get_alone(simd_kernel, kind, tag_count):
    model, emissions, gold = draw_case(kind, tag_count, LENGTHS, "float32")
    alone = [emissions.between(number, number + 1) for number in range(len(emissions))]
    scores = [score(model, *one, simd_kernel) for one in zip(alone, pieces(gold, emissions.offsets), strict=True)]
    together = score(model, emissions, gold, simd_kernel)
    assert together.log_likelihood.tolist() == [one.log_likelihood[0] for one in scores]
    assert together.log_partition.tolist() == [one.log_partition[0] for one in scores]

    possible = np.flatnonzero(together.log_partition > -np.inf)
    best = decode(model, emissions.take(possible), simd_kernel)
    assert best.score.tolist() == [decode(model, alone[number], simd_kernel).score[0] for number in possible]
    assert best.paths.values.tolist() == paths_on(Device("numpy"), model, emissions.take(possible))


@pytest.mark.parametrize(("kind", "tag_count"), CASES)
def test_the_way_back_gives_in_company_what_it_gives_alone(simd_kernel, kind, tag_count):
    """A transition's gradient is a sum over the sequences, in float64, and only its order differs."""
    model, emissions, gold = draw_case(
        kind, tag_count, [*LENGTHS, *[1] * 16, *[70] * 16 * (kind == "plain")], "float32"
    )
    weights, golds = np.linspace(-1, 2, len(emissions)), pieces(gold, emissions.offsets)
    wanted = {"marginals": True, "grad_emissions": True, "grad_transitions": True}
    alone = [emissions.between(number, number + 1) for number in range(len(emissions))]
    each = [score(model, one, golds[n], simd_kernel, weights=weights[[n]], **wanted) for n, one in enumerate(alone)]
    together = score(model, emissions, gold, simd_kernel, weights=weights, **wanted)
    for name in ("log_likelihood", "marginals", "grad_emissions"):
        assert np.array_equal(getattr(together, name), np.concatenate([getattr(one, name) for one in each])), name
    np.testing.assert_allclose(together.grad_transitions, sum(one.grad_transitions for one in each), 1e-11, 1e-11)

    possible = np.flatnonzero(together.log_partition > -np.inf)
    table = tag_table(("O", *(f"{'BI'[tag % 2]}-{tag // 2}" for tag in range(tag_count - 1))), None)
    wanted = {"top_k": 2, "confidence": True, "chunks": table}
    sure = decode(model, emissions.take(possible), simd_kernel, **wanted)
    each = [decode(model, alone[number], simd_kernel, **wanted) for number in possible]
    assert sure.entropy.tolist() == [value for one in each for value in one.entropy]
    assert sure.confidence.tolist() == [value for one in each for value in one.confidence]
    assert sure.chunks.scores.tolist() == [value for one in each for value in one.chunks.scores]


@pytest.mark.parametrize(("tag_count", "token"), [(9, 41), (9, -1), (70, 55)])
def test_bad_input_is_named_in_company(simd_kernel, tag_count, token):
    model, emissions, gold = draw_case("plain", tag_count, LENGTHS, "float32")
    with pytest.raises(InputError, match=f"The gold id is {tag_count},"):
        score(model, emissions, np.where(np.arange(len(gold)) == token % len(gold), tag_count, gold), simd_kernel)
    for value, message in ((np.nan, "is NaN"), (np.inf, "is +inf"), (-np.inf, "No path is legal")):
        emissions.values[token, 0 if value < 0 else -1 :] = value
        assert message in paths_on(simd_kernel, model, emissions)
        emissions.values[token] = 0


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("forbidden", [0, 0.001, 0.3])
@pytest.mark.parametrize("unit", [1, 0.1])
def test_a_tag_that_trails_by_all_it_can_gain_still_ties(simd_kernel, dtype, forbidden, unit):
    """Few tags contend, and in whole units many are exactly on the edge. Tenths put rounding there too."""
    rng, offsets = np.random.default_rng(0), np.array([0, 40, 60, 75, 80, 83])
    values = np.where(rng.random((83, 70)) < 0.1, rng.integers(0, 4, (83, 70)), -9) * unit
    matrix = np.where(rng.random((72, 70)) < forbidden, -np.inf, rng.integers(0, 3, (72, 70)) * unit)
    case = build_model(matrix, 70), Sequences(values.astype(dtype), offsets)
    assert paths_on(simd_kernel, *case) == paths_on(Device("numpy"), *case)
    if unit == 1:
        assert paths_on(simd_kernel, *case, top_k=3) == paths_on(Device("numpy"), *case, top_k=3)
