"""Small Parquet shards that are read as one table."""

import pyarrow as pa
import pytest
from files.corpus import GOLD, GOLD_IDS, PRED, opened, write, write_parquet

from seqeval_cli.errors import InputError
from seqeval_cli.files.pieces import Kind, ReadOptions, Wanted

WANTED = [Wanted("pred", Kind.PRED), Wanted("gold", Kind.GOLD)]
LISTS = pa.list_(pa.string())


@pytest.fixture(autouse=True)
def four_shards(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in "abcd":
        write_parquet(f"{name}.parquet", gold=GOLD, pred=PRED)


def read_together(options=None, carry=False, first=0):
    return opened(".", WANTED, options or ReadOptions()).asking((), carry=carry).pieces_together(0, first)


@pytest.mark.parametrize("carry", [False, True])
def test_a_piece_knows_the_file_and_row_of_each_sequence(carry):
    write_parquet("b.parquet", gold=pa.array([], LISTS), pred=pa.array([], LISTS))
    (piece,), taken = read_together(carry=carry)
    places = [(f"./{name}.parquet", row) for name in "acd" for row in range(3)]
    gold = piece.tokens["gold"]
    assert taken == 4
    assert [gold.names[code] for code in gold.values] == [tag for row in GOLD * 3 for tag in row]
    assert [piece.place(index) for index in range(9)] == places
    assert [piece.between(2, 7).place(index) for index in range(5)] == places[2:7]


@pytest.mark.parametrize(
    "spoil",
    [lambda path: write(path, "no table"), lambda path: write_parquet(path, gold=GOLD_IDS, pred=PRED)],
    ids=["damaged", "different"],
)
def test_reading_stops_before_an_odd_shard(spoil):
    spoil("c.parquet")
    pieces, taken = read_together()
    assert (taken, sum(piece.count for piece in pieces)) == (2, 6)


def test_reading_stops_when_memory_is_used_up():
    pieces, taken = read_together(ReadOptions(batch_bytes=16))
    assert (taken, sum(piece.count for piece in pieces)) == (1, 3)


def test_a_damaged_first_shard_is_an_error():
    write("a.parquet", "no table")
    with pytest.raises(InputError, match=r"a\.parquet.* cannot be read as Parquet"):
        read_together()


@pytest.mark.parametrize("row", [None, [b"O", b"\xff", b"O"]], ids=["null", "undecodable"])
def test_an_error_names_its_own_shard(row):
    write_parquet("c.parquet", gold=pa.array([GOLD[0], row, GOLD[2]], pa.list_(pa.binary())).view(LISTS), pred=PRED)
    with pytest.raises(InputError) as together:
        read_together(first=100)
    with pytest.raises(InputError) as alone:
        dataset = opened(".", WANTED, ReadOptions())
        list(dataset.pieces(dataset.shards[2], first=106))
    for error in (together.value, alone.value):
        assert (error.file, error.row, error.sequence) == ("./c.parquet", 1, 107)


def test_a_small_shard_that_unpacks_to_much_is_read_a_batch_at_a_time():
    tags = pa.repeat(pa.scalar([0] * 1000), 1000)
    write_parquet("a.parquet", gold=tags, pred=tags)
    before = pa.total_allocated_bytes()
    pieces, taken = read_together(ReadOptions(batch_bytes=1 << 16))
    assert pa.total_allocated_bytes() - before < 4 << 20  # of 16 MB
    assert (taken, sum(piece.count for piece in pieces)) == (1, 1000)
