"""The encoder against plain loops, and against the judgement of --strict."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from seqeval_cli.chunks.schemes import SCHEMES, tag_table
from seqeval_cli.chunks.tags import PREFIXED, Encoder, entangled, flattened, lenient_chunks, well_formed
from seqeval_cli.sequences import Sequences


def every_sequence(prefixes):
    names = ("O", *(f"{prefix}-{kind}" for prefix in prefixes for kind in "XY"))
    ids = np.array(list(product(range(len(names)), repeat=4)))
    return Sequences(ids.ravel(), np.arange(len(ids) + 1) * 4, names)


def read(tags):
    table = tag_table(tags.names, None)
    chunks = lenient_chunks(tags, table)
    return chunks, table.types, [chunks.starts.tolist(), chunks.ends.tolist(), chunks.types.tolist()]


@pytest.mark.parametrize("scheme", PREFIXED)
def test_strict_keeps_just_the_chunks_that_the_encoder_would_write_so(scheme):
    tags = every_sequence(SCHEMES[scheme].prefixes)
    chunks, *_ = read(tags)
    sound = well_formed(chunks, tags, tag_table(tags.names, scheme))
    assert Encoder.of(chunks, tags.offsets).ill_formed(tags, scheme).tolist() == np.flatnonzero(~sound).tolist()


@pytest.mark.parametrize("scheme", PREFIXED)
def test_what_is_written_fits_its_scheme_and_reads_back(scheme):
    tags = every_sequence("BIESMLU")
    chunks, _, listed = read(tags)
    encoder = Encoder.of(chunks, tags.offsets)
    written = encoder.tags(scheme)
    again, _, relisted = read(written)
    assert Encoder.of(again, tags.offsets).fitting(written) == (["IOB1", "IOE1", "IO"] if scheme == "IO" else [scheme])
    assert len(chunks) - len(again) == encoder.blurred(scheme)
    assert (relisted == listed) == (scheme != "IO")


@given(st.lists(st.tuples(st.integers(0, 20), st.integers(1, 4)), max_size=25))
def test_flattening_keeps_the_longest_then_the_earliest(pairs):
    spans = sorted((start, start + length) for start, length in pairs)

    def meet(one, other):
        return spans[one][0] < spans[other][1] and spans[other][0] < spans[one][1]

    each, kept = range(len(spans)), []
    for one in sorted(each, key=lambda one: spans[one][0] - spans[one][1]):
        if not any(meet(one, other) for other in kept):
            kept.append(one)
    starts, ends = np.array(spans, np.int64).reshape(-1, 2).T
    assert np.flatnonzero(flattened(starts, ends)).tolist() == sorted(kept)
    assert entangled(starts, ends).tolist() == [any(meet(one, other) for other in each if other != one) for one in each]
