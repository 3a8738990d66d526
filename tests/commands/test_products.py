from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file
from small_tables import read_table, save, write_table

RANDOM = np.random.default_rng(0)
LENGTHS = [3, 0, 4, 1, 2]
HIDDEN = [RANDOM.normal(size=(length, 6)) for length in LENGTHS]
FLAT = np.concatenate(HIDDEN)
A, B = RANDOM.normal(size=(6, 20)), RANDOM.normal(size=(20, 2))


@pytest.fixture(autouse=True)
def files(cli):
    write_table("h.parquet", 2, id=list("abcde"), hidden=HIDDEN, twice=[2 * rows for rows in HIDDEN])
    save(a=A, b=B, flat=FLAT, n=LENGTHS, scale=np.arange(10.0), tall=FLAT.T)


@pytest.fixture(params=["counted", "guessed"])
def planning(request, monkeypatch):
    """A long column is planned for without first counting its tokens."""
    if request.param == "guessed":
        monkeypatch.setattr("seqeval_cli.commands.products.factors._WORTH_A_PASS", 0)


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("einsum th,hk,kj->tj h.parquet:hidden a.npy b.npy", FLAT @ A @ B),
        ("einsum hk,th->tk a.npy h.parquet:hidden", FLAT @ A),
        ("einsum th,th->t h.parquet:hidden h.parquet:twice", 2 * (FLAT**2).sum(1)),
        ("einsum th,t->th h.parquet:hidden scale.npy", FLAT * np.arange(10)[:, None]),
        ("einsum th,sh->ts h.parquet:hidden h.parquet:twice", 2 * FLAT @ FLAT.T),
        ("einsum th,ht->t h.parquet:hidden tall.npy", (FLAT**2).sum(1)),
        ("einsum th,hk->tk flat.npy a.npy --lengths n.npy", FLAT @ A),
        ("multi-dot h.parquet:hidden a.npy b.npy", FLAT @ A @ B),
        ("multi-dot h.parquet:hidden a.npy --grad g.npz", FLAT @ A),
        ("multi-dot flat.npy a.npy --lengths n.npy --grad g.npz", FLAT @ A),
    ],
)
def test_a_result_that_tokens_lead_keeps_its_sequences(cli, device, planning, line, expected):
    found = cli(f"{line} --column out -o r.parquet --device {device} --json").json
    rows = read_table("r.parquet")
    assert list(map(len, rows["out"])) == LENGTHS
    np.testing.assert_allclose([token for row in rows["out"] for token in row], expected)
    np.testing.assert_allclose(found["value"], expected)
    assert found["shape"] == list(expected.shape)
    assert "hidden" not in rows and rows.get("id") == (list("abcde") if "h.parquet" in line else None)


@pytest.mark.parametrize("command", ["einsum th,hk,kj->tj", "multi-dot"])
def test_a_streamed_product_is_costed_for_its_true_tokens(cli, planning, command):
    streamed, whole = (cli(f"{command} {first} a.npy b.npy --json").json for first in ("h.parquet:hidden", "flat.npy"))
    assert streamed | {"inputs": 0, "value": 0} == whole | {"inputs": 0, "value": 0}


def test_a_column_streams_through_less_memory_than_it_fills(cli):
    write_table("long.parquet", 50, hidden=[np.full((20, 6), float(row)) for row in range(2000)])
    line = "einsum th,hk->{} long.parquet a.npy --max-memory 1MB -o r.npy --json"
    assert "memory" in cli(line.format("kt")).error
    assert "value" not in cli(line.format("tk")).json
    np.testing.assert_allclose(np.load("r.npy"), np.arange(2000).repeat(20)[:, None] * A.sum(0))


def test_columns_of_numbers_and_of_vectors_are_operands(cli):
    write_table("rows.parquet", id=list("abcdefghij"), weight=np.arange(10), vector=list(FLAT))
    cli("einsum n,nh,hk->nk rows.parquet:weight rows.parquet:vector a.npy -o r.parquet")
    rows = read_table("r.parquet")
    np.testing.assert_allclose(rows["result"], np.arange(10)[:, None] * FLAT @ A)
    assert list(rows) == ["id", "result"]


def test_a_row_per_token_is_grouped(cli):
    write_table("tokens.parquet", key=np.arange(5).repeat(LENGTHS), vector=list(FLAT))
    cli("multi-dot tokens.parquet:vector a.npy --group-by key -o r.parquet")
    rows = read_table("r.parquet")
    assert (rows["key"], list(map(len, rows["result"]))) == ([0, 2, 3, 4], [3, 4, 1, 2])


def test_a_folder_of_arrays_is_one_operand(cli):
    Path("parts").mkdir()
    save(**{f"parts/{number}": rows for number, rows in enumerate(HIDDEN)})
    np.testing.assert_allclose(cli("einsum th->ht parts --json").json["value"], FLAT.T)


@pytest.mark.parametrize(
    ("path", "read"),
    [
        ("r.npy", np.load),
        ("r.npz", lambda path: np.load(path)["result"]),
        ("r.safetensors", lambda path: load_file(path)["result"]),
    ],
)
@pytest.mark.parametrize("output", ["", "t", "ht"])
def test_arrays_of_any_rank_are_written(cli, path, read, output):
    cli(f"einsum th->{output} h.parquet:hidden -o {path}")
    np.testing.assert_allclose(read(path), np.einsum(f"th->{output}", FLAT), strict=True)


def test_explaining_reads_no_values_and_writes_nothing(cli):
    with open("huge.npy", "wb") as file:  # all holes, which take no disk
        np.lib.format.write_array_header_1_0(file, {"descr": "<f4", "fortran_order": False, "shape": (40_000, 40_000)})
        file.truncate(file.tell() + 4 * 40_000**2)
    save(v=np.ones(40_000, np.float32))
    found = cli("einsum ij,jk,k->i huge.npy huge.npy v.npy --explain -o r.npy --json").json
    assert [step["equation"] for step in found["steps"]] == ["jk,k->j", "ij,j->i"]
    assert found["flops"] == 4 * 40_000**2 and "value" not in found and not Path("r.npy").exists()
    assert "(0 (1 2))" in cli("multi-dot huge.npy huge.npy v.npy --explain").stdout
    assert "needs 19.2 GB of memory" in cli("multi-dot huge.npy huge.npy --max-memory 2GB").error


def test_both_orders_of_gradient_of_two_matrices(cli, device):
    upstream, tangent = RANDOM.normal(size=(6, 2)), RANDOM.normal(size=(6, 20))
    save(u=upstream)
    np.savez("t.npz", x0=tangent)
    cli(f"multi-dot a.npy b.npy --upstream u.npy --grad g.npz --tangents t.npz --grad-grad h.npz --device {device}")
    expected = {
        "g": {"x0": upstream @ B.T, "x1": A.T @ upstream},
        "h": {"x0": 0 * A, "x1": tangent.T @ upstream, "upstream": tangent @ B},
    }
    for name, arrays in expected.items():
        found = np.load(f"{name}.npz")
        assert list(found) == list(arrays)
        for key, array in arrays.items():
            np.testing.assert_allclose(found[key], array)


def test_a_float_upstream_leaves_an_integer_product_exact(cli):
    save(x=[2**53 + 1], y=[1], u=[0.5])
    assert cli("multi-dot x.npy y.npy --upstream u.npy --grad g.npz --json").json["value"] == 2**53 + 1
    assert np.load("g.npz")["x0"] == [0.5]


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("einsum th->t h.parquet", "'hidden', 'twice'"),
        ("einsum th->t odd.parquet:null_inside", "null"),
        ("einsum th->t odd.parquet:null_token", "null"),
        ("einsum n-> odd.parquet:null_number", "null"),
        ("einsum nh->n odd.parquet:uneven", "differ in length"),
        ("einsum th->t odd.parquet:uneven_vectors", "odd.parquet"),
        ("einsum n->n h.parquet:id", "not numbers"),
        ("einsum th,hk->tk h.parquet:hidden b.npy", "size 6 in operand 0 (h.parquet:hidden), but 20"),
        ("einsum th->t a.npy --lengths n.npy", "only 6"),
        ("einsum i->i complex.npy", "complex"),
        ("multi-dot a.npy", "two operands"),
        ("multi-dot a.npy b.npy --upstream a.npy --grad g.npz", "[6, 2] is needed"),
        ("multi-dot a.npy b.npy --tangents chain.npz --grad-grad g.npz", "'x2'"),
        ("multi-dot a.npy b.npy --grad-grad g.npz", "--tangents"),
        ("multi-dot a.npy b.npy --grad g.npy", ".npz"),
    ],
)
def test_what_cannot_be_multiplied_is_refused(cli, planning, line, words):
    nulls = {"null_inside": [[[1, 2]], [[None, 4]]], "null_token": [[[1.0, 2.0]], [None]], "null_number": [1, None]}
    write_table("odd.parquet", uneven=[[1], [1, 2]], uneven_vectors=[[[1]], [[1, 2]]], **nulls)
    save(complex=[1j])
    assert words in cli(f"{line} -o r.parquet").error
    assert not Path("r.parquet").exists()


def test_long_doubles_are_printed_as_doubles(cli):
    save(x=np.array([1, 2], np.longdouble))
    assert cli("einsum i,i x.npy x.npy --json").json["value"] == 5
