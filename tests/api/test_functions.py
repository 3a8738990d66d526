import doctest
import importlib
import warnings
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from small_tables import read_table

import seqeval_cli
from seqeval_cli import chunk_eval, compare, crf_decode, crf_score, einsum, multi_dot
from seqeval_cli.records import plain

pytestmark = pytest.mark.usefixtures("either_way")


@pytest.fixture(scope="module")
def data(sample):
    arrays = {name: np.load(sample / f"{name}.npy") for name in ("emissions", "gold", "lod", "transitions")}
    found = SimpleNamespace(**arrays, table=read_table(sample / "test.parquet"))
    found.tags, found.lengths = (sample / "tags.txt").read_text().split(), np.diff(found.lod)
    found.mask = np.arange(found.lengths.max()) < found.lengths[:, None]
    found.logits, found.labels = np.full((*found.mask.shape, 9), -100, np.float32), np.full(found.mask.shape, -100)
    found.logits[found.mask], found.labels[found.mask] = found.emissions, found.gold
    return found


def figures(run):
    return {key: value for key, value in run.json.items() if key not in ("command", "version", "device", "inputs")}


def test_only_the_listed_functions_are_public():
    assert [name for name in dir(seqeval_cli) if not name.startswith("_")] == seqeval_cli.__all__
    assert [getattr(seqeval_cli, name).__name__ for name in seqeval_cli.__all__] == seqeval_cli.__all__


@pytest.mark.parametrize("name", seqeval_cli.__all__)
def test_the_examples_in_docstrings(name):
    failed, attempted = doctest.testmod(importlib.import_module(getattr(seqeval_cli, name).__module__))
    assert attempted and not failed


def test_chunk_eval_gives_the_commands_result(cli, sample, data):
    run = cli(
        f"chunk-eval {sample}/test.parquet {sample}/emissions.npy --tags {sample}/tags.txt --by domain "
        f"--baseline {sample}/test.parquet:gold --strict --scheme IOB2 --exclude MISC --errors e.parquet --json"
    )
    gold = data.table["gold"]
    options = {"by": data.table["domain"], "baseline": gold, "strict": True, "scheme": "IOB2", "exclude": "MISC"}
    result = chunk_eval(gold, data.emissions, tags=data.tags, errors=True, **options)
    assert result.to_dict() == figures(run)
    assert [row["start"] for row in result.mistakes] == read_table("e.parquet")["start"]


def test_chunk_eval_takes_what_a_trainer_gives(data):
    given = SimpleNamespace(predictions=(data.logits, "hidden states"), label_ids=data.labels)
    expected = chunk_eval(data.gold, data.emissions.argmax(1), lod=data.lod, tags=data.tags)
    assert chunk_eval(given, tags=dict(reversed(list(enumerate(data.tags))))) == expected
    assert chunk_eval(data.labels.tolist(), data.logits.tolist(), tags=data.tags) == expected


def test_every_form_of_sequences_scores_alike(cli, sample, data):
    run = cli(f"crf-score {sample}/test.parquet --transitions {sample}/transitions.npy --tags {sample}/tags.txt --json")
    pieces, table = np.split(data.emissions, data.lod[1:-1]), pq.read_table(sample / "test.parquet")
    forms = [
        (data.table["emissions"], data.table["gold"], {}),
        (table["emissions"], table["gold"], {}),
        (np.array(pieces, object), [np.array(tags) for tags in data.table["gold"]], {}),
        (data.emissions.tolist(), data.gold[:, None].tolist(), {"lod": data.lod.tolist()}),
        (data.emissions, data.gold, {"lengths": data.lengths}),
        (data.logits, data.labels, {}),
        (data.logits, np.maximum(data.labels, 0), {"mask": data.mask}),
        (data.logits.tolist(), np.maximum(data.labels, 0).tolist(), {"lengths": data.lengths}),
    ]
    for emissions, gold, cutting in forms:
        result = crf_score(emissions, gold, transitions=data.transitions, tags=data.tags, **cutting)
        assert result.nll == pytest.approx(run.json["nll"], rel=1e-5)
        assert result.columns["nll"].sum() == pytest.approx(result.nll) and list(result.length) == list(data.lengths)


def test_outputs_for_each_token_mirror_the_input(data):
    options = {"transitions": data.transitions, "marginals": True}
    flat = crf_decode(data.emissions, lod=data.lod, **options).marginals
    padded = crf_score(data.logits, data.labels, **options).marginals
    pieces = crf_decode(np.split(data.emissions, data.lod[1:-1]), **options).marginals
    np.testing.assert_allclose(padded[data.mask], flat, atol=1e-6)
    assert not padded[~data.mask].any() and list(map(len, pieces)) == list(data.lengths)


def test_crf_decode_has_the_commands_columns(cli, sample, data):
    model = f"--transitions {sample}/transitions.npy --tags {sample}/tags.txt"
    run = cli(f"crf-decode {sample}/test.parquet {model} --top-k 2 --confidence --chunks c.parquet -o p.parquet --json")
    options = {"top_k": 2, "confidence": True, "chunks": True, "tags": sample / "tags.txt", "lod": data.lod}
    result = crf_decode(data.emissions, transitions=data.transitions, **options)
    assert plain(result) == figures(run)
    for name in ("pred", "rank", "probability", "entropy", "confidence"):
        assert plain(getattr(result, name)) == read_table("p.parquet")[name]
    assert [chunk["probability"] for chunk in result.chunks] == read_table("c.parquet")["probability"]


def test_a_large_value_is_an_attribute_but_no_key():
    matrix = np.random.default_rng(0).normal(size=(40, 40))
    for result in (einsum("ij,jk", matrix, matrix), multi_dot([matrix, matrix])):
        np.testing.assert_allclose(result.value, matrix @ matrix)
        assert "value" not in result and result["shape"] == (40, 40)
    assert einsum("ij,jk", matrix, matrix, explain=True).value is None


def test_gradients_come_by_name():
    result = multi_dot([1, 2], [3, 4], upstream=10, tangents={"x1": [1, 0]})
    assert plain(result.grad) == {"x0": [30, 40], "x1": [10, 20]}
    assert plain(result.grad_grad) == {"x0": [10, 0], "x1": [0, 0], "upstream": 1}


def test_a_comparison_is_true_where_the_command_exits_0():
    assert compare([[1, 2], [3]], [[1.0, 2.0], [3.0]]) and not compare([[1, 2], [3]], [[1], [2, 3]])
    assert compare({"a": ["x", None], "b": 1}, {"b": 1.0, "a": ["x", None]}) and not compare({"a": 1}, {"b": 1})
    allowed = compare([1, 2], [1, 3], allow=1)
    assert allowed and not allowed.equal


def test_frames_are_compared_by_name_and_exactly():
    assert not compare(pa.table({"a": [1], "b": [2]}), pa.table({"b": [1], "a": [2]}))
    assert not compare(pa.table({"a": [1, 1]}), pa.table({"a": [1]}))
    assert not compare(pa.array([2**53 + 1, None]), pa.array([2**53, None]))
    assert compare(pa.table({"a": [[1], None]}), {"a": [[1.0], None]})


def test_a_columns_own_names_hold():
    class Column(list):  # as `datasets` has them
        features = SimpleNamespace(feature=SimpleNamespace(names=["O", "B-PER", "B-LOC"]))

    gold = Column([[1, -100, 0], [2]])
    assert chunk_eval(gold, [[2, 1, 0], [1]], tags=["O", "B-LOC", "B-PER"]).f1 == 1
    assert chunk_eval(gold, [[1, 1, 0], [2]]).to_dict()["types"]["LOC"]["correct"] == 1


def test_padding_that_may_be_misread_is_a_doubt(data):
    rows = np.pad(np.maximum(data.labels, 0), [(0, 0), (0, 8)]).tolist()
    with pytest.raises(ValueError, match="accept='padding'"):
        chunk_eval(rows, rows, tags=data.tags)
    with pytest.raises(ValueError, match="steps_first=True"):
        crf_decode(data.logits.swapaxes(0, 1), mask=data.mask.T, transitions=None)


def test_the_callers_arrays_are_left_alone(data):
    emissions, matrix = data.emissions.copy(), data.transitions.copy()
    emissions.flags.writeable = matrix.flags.writeable = False
    result = crf_score(emissions, data.gold, lod=data.lod, transitions=matrix, grad_emissions=True)
    assert result.grad_emissions.shape == emissions.shape


def test_a_second_reading_is_a_python_warning():
    with pytest.warns(UserWarning, match="one sequence"):
        assert chunk_eval(["B-X", "O"], ["B-X", "O"]).f1 == 1
    with warnings.catch_warnings(action="error"):
        assert chunk_eval([[], ["O"]], [[], ["O"]]).sequences == 2


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: chunk_eval([["O", "O"]], [["O"]]), "pred, sequence 0"),
        (lambda: chunk_eval([["O"], ["O"]], [["O"]]), "sequence 1"),
        (lambda: chunk_eval([["O", None]], [["O", "O"]]), "null"),
        (lambda: chunk_eval([["O", 1]], [["O", "O"]]), "mixes"),
        (lambda: chunk_eval([["O"], "B-X"], [["O"], ["O"]]), "gold"),
        (lambda: chunk_eval([], []), "no sequences"),
        (lambda: chunk_eval("gold.conll", "pred.conll"), "list or an array"),
        (lambda: chunk_eval([["O"]]), "no predictions"),
        (lambda: chunk_eval([[0]], [[0]], tags={"O": 0}), "id2label"),
        (lambda: chunk_eval([[0]], [[0]], tags={"O", "B-X"}), "order"),
        (lambda: chunk_eval([["O"]], [["O"]], by=["a", "b"]), "2 values"),
        (lambda: chunk_eval([["O"]] * 2, [["O"]] * 2, by=["a"]), "1 values"),
        (lambda: chunk_eval(np.zeros((2, 3), int), np.zeros((2, 3), int), tags="O,B-X"), "padding"),
        (lambda: crf_decode([[[0.0, 1.0], [0.0]]], transitions=None), "token 1"),
        (lambda: crf_score([[[0.0, 1.0]]], [[2]], transitions=None), "sequence 0, token 0"),
        (lambda: crf_score([[[0.0, 1.0]]], None, transitions=None), "gold"),
        (lambda: einsum("ij", [[1, 2], [3]]), "different lengths"),
        (lambda: einsum("i", np.ma.array([1, 2], mask=[0, 1])), "masked"),
        (lambda: compare([2**53 + 1, 0.5], [2**53, 0.5]), "mixes"),
        (lambda: einsum("i->", [2**63 + 1, -(2**63)]), "exactly"),
        (lambda: compare(1, 1, device="tpu"), "tpu"),
    ],
)
def test_trouble_is_a_value_error(call, words):
    with pytest.raises(ValueError, match=words):
        call()
