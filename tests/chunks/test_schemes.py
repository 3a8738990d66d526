from itertools import pairwise, product

import numpy as np
import pytest
from chunk_oracles import PREFIXES, as_sequences, names_of, read_chunks, strict_chunks, write_chunks

from seqeval_cli.chunks.schemes import paddle_names, scheme_name, tag_table
from seqeval_cli.chunks.tags import lenient_chunks, well_formed
from seqeval_cli.errors import InputError


def every_sequence(names, longest=4):
    return [list(tags) for length in range(longest + 1) for tags in product(names, repeat=length)]


def listed(chunks, tags, table):
    found = [[] for _ in range(len(tags))]
    columns = (chunks.with_sequences(tags.offsets).sequences, chunks.starts, chunks.ends, chunks.types)
    for sequence, start, end, number in zip(*(column.tolist() for column in columns), strict=True):
        origin = tags.offsets[sequence]
        found[sequence].append((start - origin, end - origin, table.types[number]))
    return found


def chunks_in(line, scheme=None, suffix=False):
    names = tuple(dict.fromkeys(line.split()))
    tags, table = as_sequences([line.split()], names), tag_table(names, scheme, suffix)
    return listed(lenient_chunks(tags, table), tags, table)[0]


@pytest.mark.parametrize("scheme", PREFIXES)
def test_every_short_sequence_reads_as_a_plain_loop_reads_it(scheme, device):
    names = names_of(scheme)
    rows, table = every_sequence(names), tag_table(names, scheme)
    tags = as_sequences(rows, names, device.arrays)
    chunks = lenient_chunks(tags, table)
    assert listed(chunks, tags, table) == [read_chunks(row) for row in rows]
    strict = chunks.take(well_formed(chunks, tags, table))
    assert listed(strict, tags, table) == [strict_chunks(row, scheme) for row in rows]


@pytest.mark.parametrize("scheme", PREFIXES)
def test_the_allowed_steps_spell_exactly_the_well_formed_sequences(scheme):
    names = names_of(scheme)
    starts, steps, ends = tag_table(names, scheme).allowed()
    for row in every_sequence(names)[1:]:
        ids = [names.index(tag) for tag in row]
        allowed = starts[ids[0]] and ends[ids[-1]] and all(steps[step] for step in pairwise(ids))
        assert allowed == (write_chunks(read_chunks(row), len(row), scheme) == row), row


def test_constraints_forbid_reserved_names_and_refuse_other_strays():
    starts, steps, ends = tag_table(("O", "B-A", "<pad>"), "IOB2").allowed()
    assert not (starts[2] or ends[2] or steps[2].any() or steps[:, 2].any())
    with pytest.raises(InputError, match="'S-A' is outside the scheme IOB2"):
        tag_table(("O", "B-A", "S-A"), "IOB2").allowed()
    with pytest.raises(InputError, match="needs --scheme"):
        tag_table(("O", "B-A"), None).allowed()


@pytest.mark.parametrize(
    ("line", "options", "chunks"),
    [
        ("B-WORK-OF-ART I-WORK-OF-ART", {}, [(0, 2, "WORK-OF-ART")]),
        ("WORK-OF-ART-B WORK-OF-ART-i O B", {"suffix": True}, [(0, 2, "WORK-OF-ART"), (3, 4, "_")]),
        ("B I B", {}, [(0, 2, "_"), (2, 3, "_")]),
        ("b-x i-x o i-X", {}, [(0, 2, "x"), (3, 4, "X")]),
        ("B-A M-A L-A I-A U-A", {}, [(0, 3, "A"), (3, 4, "A"), (4, 5, "A")]),
        ("B_WORK_OF-ART I-WORK_OF-ART i_X", {}, [(0, 2, "WORK_OF-ART"), (2, 3, "X")]),
        ("A_B_B A_B-I", {"suffix": True}, [(0, 2, "A_B")]),
        ("B-O O", {}, [(0, 1, "O")]),
        ("NP NP VP o NP", {"scheme": "plain"}, [(0, 2, "NP"), (2, 3, "VP"), (4, 5, "NP")]),
        ("NN NN -LRB- O", {"scheme": "Token"}, [(0, 1, "NN"), (1, 2, "NN"), (2, 3, "-LRB-")]),
    ],
)
def test_spellings_of_tags(line, options, chunks):
    assert chunks_in(line, **options) == chunks


@pytest.mark.parametrize(
    ("tag", "options", "words"),
    [
        ("PER", {}, "no prefix.*--scheme plain"),
        ("<PAD>", {}, "--outside '<PAD>'.*--ignore-tag '<PAD>'"),
        ("SpaceAfter=No|NE=B-PER", {}, "PATH.conllu:NE"),
        ("B.PER", {}, "as in B-PER"),
        ("BI-PER", {}, "no prefix"),
        ("-PER", {}, "no prefix"),
        ("O-PER", {}, "no prefix"),
        ("PER-B", {}, "add --suffix"),
        ("B-PER", {"suffix": True}, "leave out --suffix"),
        ("0", {}, "letter O"),
        ("3", {}, "--tags"),
        ("", {"scheme": "plain"}, "empty"),
        ("U-PER", {"scheme": "IOBES"}, "outside the scheme IOBES"),
        ("B-PER", {"scheme": "io"}, "outside the scheme IO,"),
    ],
)
def test_a_tag_that_cannot_be_read_is_refused_at_its_first_token(tag, options, words, device):
    tags = as_sequences([["O"], [], ["O", "O", tag, tag]], ("O", tag), device.arrays)
    with pytest.raises(InputError, match=words) as caught:
        lenient_chunks(tags, tag_table(tags.names, options.get("scheme"), options.get("suffix", False)), "gold")
    assert (caught.value.role, caught.value.sequence, caught.value.token) == ("gold", 2, 2)


@pytest.mark.parametrize("other", ["B-PER", "B_PER", "NE=B-PER", "B:PER", "PER-B"])
def test_plain_is_never_the_hint_beside_a_tag_with_a_prefix(other):
    table = tag_table(("O", "SpaceAfter=No", other), None)
    assert table.unreadable and not any("plain" in table.problem(tag)[1] for tag in table.unreadable)


def test_schemes_have_other_names_in_any_case():
    assert [scheme_name(name) for name in ("bio", "Iob", "ioe", "BIOES", "PLAIN")] == [
        *("IOB2", "IOB2", "IOE2", "IOBES", "plain")
    ]
    with pytest.raises(InputError, match="no scheme 'IOB3'"):
        scheme_name("IOB3")


def test_paddle_numbers_tags_by_type_and_then_position():
    assert paddle_names("IOB", 2) == ("B-0", "I-0", "B-1", "I-1", "O")
    assert paddle_names("IOE", 1) == ("I-0", "E-0", "O")
    assert paddle_names("IOBES", 1) == ("B-0", "I-0", "E-0", "S-0", "O")
    assert paddle_names("plain", 2) == ("0", "1", "O")


@pytest.mark.parametrize(("scheme", "types"), [(None, 2), ("BILOU", 2), ("IOB", 0), ("IOB", 10**12)])
def test_paddle_numbering_has_limits(scheme, types):
    with pytest.raises(InputError, match="--num-chunk-types"):
        paddle_names(scheme, types)


def test_the_table_of_many_tags_grows_with_the_tags_and_not_their_square():
    table = tag_table(paddle_names("IOB", 4_999), "IOB")
    assert {value.shape for value in vars(table).values() if isinstance(value, np.ndarray)} == {(9_999,)}
    assert table.joins(np.array([9_996, 9_997]), np.array([9_997, 9_996])).tolist() == [True, False]
