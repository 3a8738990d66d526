"""What --constrain allows is what --strict keeps."""

import itertools

import numpy as np
import pytest
from crf_cases import draw_case, pieces

from seqeval_cli.chunks.schemes import SCHEMES
from seqeval_cli.crf import kernels
from seqeval_cli.crf.decode import decode
from seqeval_cli.crf.model import constrain
from seqeval_cli.crf.score import score
from seqeval_cli.sequences import Sequences

RULED = [name for name, scheme in SCHEMES.items() if len(scheme.prefixes) > 1]


def names_of(scheme, types="AB"):
    return ("O", *(f"{prefix}-{type_}" for type_ in types for prefix in SCHEMES[scheme].prefixes))


def written(chunks, scheme):
    """The tags of (type, length) pieces, where the type None is O."""
    tags, types = [], [None, *(type_ for type_, _ in chunks), None]
    for before, (type_, length), after in zip(types, chunks, types[2:], strict=False):
        prefixes = ["I"] * length
        if scheme == "IOB2" or (scheme == "IOB1" and before == type_):
            prefixes[0] = "B"
        elif scheme == "IOE2" or (scheme == "IOE1" and after == type_):
            prefixes[-1] = "E"
        elif len(SCHEMES[scheme].prefixes) == 4:
            begin, inside, end, single = SCHEMES[scheme].prefixes
            prefixes = [begin, *inside * (length - 2), end] if length > 1 else [single]
        tags += [f"{prefix}-{type_}" if type_ else "O" for prefix in prefixes]
    return tuple(tags)


def chunkings(length):
    if not length:
        yield ()
    for size in range(1, length + 1):
        for type_, rest in itertools.product([None, "A", "B"], chunkings(length - size)):
            yield ((type_, size), *rest)


@pytest.mark.parametrize("scheme", RULED)
@pytest.mark.parametrize("kind", ["plain", "softmax"])
def test_the_possible_paths_are_exactly_the_ways_to_write_chunks(kernel, scheme, kind):
    """Strict reading keeps a chunk if writing it gives back its tags, so none of these paths loses one."""
    names = names_of(scheme)
    free, emissions, _ = draw_case(kind, len(names), [1, 2, 4], "float32")
    decoded = decode(constrain(free, names, scheme), emissions, kernel, top_k=200)
    paths = [tuple(names[tag] for tag in path) for path in pieces(decoded.paths.values, decoded.paths.offsets)]
    assert sorted(paths) == sorted({written(chunks, scheme) for size in (1, 2, 4) for chunks in chunkings(size)})


@pytest.mark.parametrize("scheme", RULED)
def test_a_well_formed_path_keeps_its_score_and_another_is_impossible(kernel, scheme):
    names = names_of(scheme)
    free, one, _ = draw_case("plain", len(names), [2], "float32")
    paths = list(itertools.product(range(len(names)), repeat=2))
    emissions, gold = one.take(np.zeros(len(paths), np.int64)), np.ravel(paths)
    before, after = (score(model, emissions, gold, kernel) for model in (free, constrain(free, names, scheme)))
    well_formed = {written(chunks, scheme) for chunks in chunkings(2)}
    legal = [tuple(names[tag] for tag in path) in well_formed for path in paths]
    want = np.where(legal, before.log_likelihood + before.log_partition, -np.inf)
    np.testing.assert_allclose(after.log_likelihood + after.log_partition, want, atol=1e-5)


@pytest.mark.parametrize("scheme", ["IOB2", "IOBES"])
def test_confident_constrained_sentences_need_no_rescue(kernel, scheme, monkeypatch):
    names = names_of(scheme)
    free, noise, _ = draw_case("plain", len(names), [25] * 8, "float32")
    model = constrain(free, names, scheme)
    gold = decode(model, noise, kernel).paths.values
    emissions = Sequences(noise.values + 15 * np.eye(len(names), dtype=np.float32)[gold], noise.offsets)
    rescues = []
    monkeypatch.setattr(kernels, "require_scores", rescues.append)  # which precedes every rescue
    assert score(model, emissions, gold, kernel, marginals=True).log_likelihood.min() > -0.01
    assert decode(model, emissions, kernel).paths.values.tolist() == gold.tolist()
    assert not rescues
